// SPDX-License-Identifier: GPL-2.0
/*
 * RDMA Read and Write, on the kernel's rdma_rw.
 *
 * A transfer is cut into operations, each within one descriptor and small enough
 * for one MR and half the transfers' share of the send queue. They are posted as
 * room allows and reaped in order, so no transfer is too large. Nothing here
 * waits: a transfer's driver, which is its caller or async.c, advances it each
 * time that it is woken.
 *
 * The driver counts as a user of the QP only while it prepares an operation, and
 * from its success until it is reaped. Once nothing may be posted, those still
 * posted are the teardown's, which ends them when the device has stopped.
 */

#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "../core/counters.h"
#include "../core/internals.h"
#include "../core/quirks.h"
#include "../core/trace.h"
#include "queue.h"
#include "sg.h"
#include "transfer.h"

/* The most that rdma_rw puts in one of its MRs. */
#define MAX_OP_PAGES	256U

/* With an MR: invalidate it, register it, transfer. */
#define MR_OP_WRS	3U

/* Beside 0 and an errno: the transfer will be woken. */
#define MUST_WAIT	1

static bool is_read(const struct smbdirect_transfer *t)
{
	return t->dir == DMA_FROM_DEVICE;
}

static void end_op(struct smbdirect_op *op)
{
	lockdep_assert_held(&op->transfer->conn->lock);
	list_del(&op->posted_node);
	op->done = true;
	op->transfer->wake(op->transfer);
}

static void op_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct smbdirect_op *op = container_of(wc->wr_cqe, struct smbdirect_op, cqe);
	struct smbdirect_conn *conn = cq->cq_context;

	guard(spinlock_irqsave)(&conn->lock);
	op->succeeded = smbdirect_queue_check(conn, wc, "an RDMA Read or Write");
	if (!smbdirect_may_post(conn))
		return;

	conn->transfers->completed++;
	conn->users++;
	end_op(op);
}

/*
 * With no user left, before the QP goes, which wants its MRs back. The device may
 * still be running, so the buffers stay mapped: the count of entries is 0.
 */
void smbdirect_transfers_detach(struct smbdirect_conn *conn)
{
	struct smbdirect_op *op;

	list_for_each_entry(op, &conn->transfers->posted, posted_node)
		rdma_rw_ctx_destroy(&op->ctx, conn->qp, conn->cm_id->port_num, op->sg, 0,
				    op->transfer->dir);
}

/* After the QP and the CQ have gone. */
void smbdirect_transfers_abort(struct smbdirect_conn *conn)
{
	struct smbdirect_op *op, *next;

	list_for_each_entry_safe(op, next, &conn->transfers->posted, posted_node) {
		ib_dma_unmap_sg(conn->device, op->sg, op->nents, op->transfer->dir);
		guard(spinlock_irq)(&conn->lock);
		op->aborted = true;
		end_op(op);
	}
}

/* Room has come back, or the connection has ended. Each that stops waiting wakes the next. */
void smbdirect_transfers_kick(struct smbdirect_conn *conn)
{
	struct smbdirect_transfer *t;

	lockdep_assert_held(&conn->lock);
	t = list_first_entry_or_null(&conn->transfers->waiting, typeof(*t), waiting_node);
	if (t)
		t->wake(t);
}

/* The teardown does not wait for one to wake the next. */
void smbdirect_transfers_wake_all(struct smbdirect_conn *conn)
{
	struct smbdirect_transfer *t;

	lockdep_assert_held(&conn->lock);
	list_for_each_entry(t, &conn->transfers->waiting, waiting_node)
		t->wake(t);
}

static void stop_waiting(struct smbdirect_transfer *t)
{
	lockdep_assert_held(&t->conn->lock);
	if (list_empty(&t->waiting_node))
		return;
	list_del_init(&t->waiting_node);
	if (list_empty(&t->conn->transfers->waiting))
		smbdirect_wait_ends(t->conn, SMBDIRECT_WAIT_TRANSFER);
	smbdirect_transfers_kick(t->conn);
}

/* The rule of rdma_rw_io_needs_mr(). */
static bool may_use_mr(const struct smbdirect_transfer *t, const struct smbdirect_op *op)
{
	const struct smbdirect_conn *conn = t->conn;
	u32 most = conn->device->attrs.max_sgl_rd;

	lockdep_assert_held(&conn->lock);
	if (conn->transfers->all_use_mrs)
		return true;
	return is_read(t) &&
	       (conn->params.fabric == SMBDIRECT_FABRIC_IWARP || (most && op->nents > most));
}

/* On success the caller holds conn->users, which keeps the QP alive. */
static int reserve_op(struct smbdirect_transfer *t, struct smbdirect_op *op)
{
	struct smbdirect_conn *conn = t->conn;
	struct smbdirect_transfers *left = conn->transfers;

	guard(spinlock_irq)(&conn->lock);
	if (conn->error)
		return conn->error;

	op->uses_mr = may_use_mr(t, op);
	op->wrs = t->sge ? DIV_ROUND_UP(op->nents, t->sge) : 1;
	if (op->uses_mr)
		op->wrs = max(op->wrs, MR_OP_WRS);
	if ((!list_empty(&left->waiting) && !list_is_first(&t->waiting_node, &left->waiting)) ||
	    left->wrs < op->wrs || left->contexts < op->uses_mr ||
	    (is_read(t) && (!left->reads || left->ahead_of_reads))) {
		if (list_empty(&t->waiting_node))
			list_add_tail(&t->waiting_node, &left->waiting);
		smbdirect_wait_begins(conn, SMBDIRECT_WAIT_TRANSFER);
		return MUST_WAIT;
	}
	left->wrs -= op->wrs;
	left->contexts -= op->uses_mr;
	left->reads -= is_read(t);
	left->reads_begun += is_read(t);
	conn->users++;
	stop_waiting(t);
	return 0;
}

static void unreserve_op(struct smbdirect_transfer *t, const struct smbdirect_op *op)
{
	struct smbdirect_conn *conn = t->conn;
	struct smbdirect_transfers *left = conn->transfers;

	lockdep_assert_held(&conn->lock);
	left->wrs += op->wrs;
	left->contexts += op->uses_mr;
	left->reads += is_read(t);
	left->reads_begun -= is_read(t);
	if (left->ahead_of_reads)
		left->ahead_of_reads(conn);
	if (op->succeeded && is_read(t))
		conn->stats.rdma_read_bytes += op->length;
	else if (op->succeeded)
		conn->stats.rdma_write_bytes += op->length;
	if (!op->aborted)
		smbdirect_conn_leave(conn);
	smbdirect_transfers_kick(conn);
	smbdirect_conn_review_linger(conn);
}

static void free_op(struct smbdirect_transfer *t, struct smbdirect_op *op)
{
	if (op == &t->own_op)
		op->transfer = NULL;
	else
		kfree(op);
}

static void reap_ops(struct smbdirect_transfer *t)
{
	struct smbdirect_conn *conn = t->conn;
	struct smbdirect_op *op, *next;

	if (list_empty(&t->ops))
		return;

	guard(spinlock_irq)(&conn->lock);
	list_for_each_entry_safe(op, next, &t->ops, node) {
		if (!op->done)
			break;
		if (!op->aborted) {
			spin_unlock_irq(&conn->lock);
			rdma_rw_ctx_destroy(&op->ctx, conn->qp, conn->cm_id->port_num, op->sg,
					    op->nents, t->dir);
			spin_lock_irq(&conn->lock);
		}
		if (!op->succeeded && !t->error)
			t->error = conn->error;
		unreserve_op(t, op);
		list_del(&op->node);
		free_op(t, op);
	}
	if (list_empty(&t->ops) && !t->error && !iov_iter_count(&t->iter))
		smbdirect_latency_note(&conn->stats.transfer_latency, t->began_ns);
}

static int fill_op(struct smbdirect_transfer *t, struct smbdirect_op *op, struct scatterlist *sg,
		   u32 entries)
{
	*op = (struct smbdirect_op) {
		.transfer = t, .length = t->piece.length, .sg = sg, .cqe.done = op_done,
	};
	t->next = op;
	t->rest = t->iter;
	op->nents = smbdirect_sg_fill(t->conn, &t->rest, sg, entries, t->max_pages, &op->length);
	return min(op->nents, 0);
}

/* Makes @t->next. With no memory, it has to wait for the transfer's own operation. */
static int build_op(struct smbdirect_transfer *t)
{
	u32 entries = min_t(u32, DIV_ROUND_UP(t->piece.length, PAGE_SIZE) + 1, t->max_pages);
	struct smbdirect_op *own = &t->own_op, *op;
	bool own_is_free = !own->transfer;
	int ret;

	if (own_is_free) {
		ret = fill_op(t, own, t->own_sg, SMBDIRECT_OWN_OP_ENTRIES);
		if (ret || own->length == t->piece.length ||
		    own->nents < SMBDIRECT_OWN_OP_ENTRIES || entries <= SMBDIRECT_OWN_OP_ENTRIES)
			return ret;
	}
	for (;;) {
		op = kmalloc(sizeof(*op) + entries * sizeof(*op->sg), GFP_KERNEL | __GFP_NOWARN);
		if (op)
			break;
		if (entries <= SMBDIRECT_OWN_OP_ENTRIES)
			return own_is_free ? 0 : MUST_WAIT;
		entries /= 2;
		t->max_pages = entries;
	}
	if (own_is_free)
		free_op(t, own);
	return fill_op(t, op, (struct scatterlist *)(op + 1), entries);
}

static int post_op(struct smbdirect_transfer *t, struct smbdirect_op *op)
{
	struct smbdirect_conn *conn = t->conn;
	struct ib_send_wr *first, *wr;

	first = rdma_rw_ctx_wrs(&op->ctx, conn->qp, conn->cm_id->port_num, &op->cqe, NULL);
	list_add_tail(&op->node, &t->ops);

	guard(spinlock_irq)(&conn->lock);
	if (!is_read(t) && first->opcode == IB_WR_RDMA_WRITE)
		conn->transfers->all_use_mrs = false;
	for (wr = first; wr->next; wr = wr->next) {
		/* The first to fail knows why; the last is only flushed. */
		wr->wr_cqe = &conn->queue->unsignalled_cqe;
		if (conn->quirks->keeps_unsignalled_pages && wr->opcode == IB_WR_RDMA_WRITE)
			wr->send_flags |= IB_SEND_SIGNALED;
		/* An iWARP Read Request shows the peer the address of our MR. */
		if (wr->opcode == IB_WR_REG_MR) {
			smbdirect_queue_assign_iova(conn, reg_wr(wr)->mr);
			wr->next->sg_list->addr = reg_wr(wr)->mr->iova;
		}
	}
	list_add_tail(&op->posted_node, &conn->transfers->posted);
	smbdirect_conn_leave(conn);
	/* During a close too: the last probe waits for every Read that has begun. */
	if (!smbdirect_may_post(conn))
		return conn->error;
	return smbdirect_queue_post_send(conn, first);
}

/*
 * rdma_rw has refused @op with @error. Returns 0 to try again with less, MUST_WAIT
 * to try @op again when another has ended, or else the error.
 */
static int back_out_op(struct smbdirect_transfer *t, struct smbdirect_op *op, int error)
{
	struct smbdirect_conn *conn = t->conn;
	struct smbdirect_transfers *left = conn->transfers;

	guard(spinlock_irq)(&conn->lock);
	unreserve_op(t, op);
	if (op->nents > 1 && (error == -ENOMEM || (error == -EINVAL && op->uses_mr))) {
		/* One entry may need no memory. An MR ends at a gap, and we are not told where. */
		t->max_pages = op->nents / 2;
		error = 0;
	} else if (error == -EIO && op->length > PAGE_SIZE) {
		/* Where DMA is bounced, this says that the bounce space is full. */
		t->max_pages = PFN_UP(op->length) / 2;
		error = 0;
	} else if (error == -EIO && left->wrs < conn->queue->transfer_wrs && !conn->error) {
		/* At the front, or those who wait would wake each other in turn. */
		list_add(&t->waiting_node, &left->waiting);
		smbdirect_wait_begins(conn, SMBDIRECT_WAIT_TRANSFER);
		t->next = op;
		return MUST_WAIT;
	}
	free_op(t, op);
	return error;
}

/* Starts one operation at the front of the piece, and takes that off it. */
static int start_op(struct smbdirect_transfer *t)
{
	struct smbdirect_conn *conn = t->conn;
	struct smbdirect_op *op;
	int ret;

	ret = t->next ? 0 : build_op(t);
	if (!ret)
		ret = reserve_op(t, t->next);
	if (ret)
		return ret;

	op = t->next;
	t->next = NULL;
	ret = rdma_rw_ctx_init(&op->ctx, conn->qp, conn->cm_id->port_num, op->sg, op->nents,
			       0, t->piece.address, t->piece.token, t->dir);
	if (ret < 0)
		return back_out_op(t, op, ret);
	t->iter = t->rest;
	t->piece.address += op->length;
	t->piece.length -= op->length;
	return post_op(t, op);
}

static bool has_more(struct smbdirect_transfer *t)
{
	return !t->error && (t->piece.length || smbdirect_walk_next(&t->walk, &t->piece));
}

/* If any of it is still to be posted, it never will be. */
void smbdirect_transfer_cut_short(struct smbdirect_transfer *t, int error)
{
	if (has_more(t))
		t->error = error;
}

/* Does what it can. Returns true once it is over, and the device has let go. */
bool smbdirect_transfer_advance(struct smbdirect_transfer *t)
{
	int ret;

	reap_ops(t);
	while (has_more(t)) {
		ret = start_op(t);
		if (ret == MUST_WAIT)
			return false;
		t->error = ret;
	}
	if (t->next) {
		free_op(t, t->next);
		t->next = NULL;
		guard(spinlock_irq)(&t->conn->lock);
		stop_waiting(t);
	}
	if (!list_empty(&t->ops))
		return false;
	trace_smbdirect_transfer(t->conn->id, is_read(t), t->length, t->count, t->error);
	return true;
}

/* Fills in all of @t but its callback. @descs has to last as long. */
int smbdirect_transfer_prepare(struct smbdirect_transfer *t, struct smbdirect_conn *conn,
			       const struct iov_iter *iter,
			       const struct smbdirect_descriptor *descs, unsigned int count,
			       u64 offset, enum dma_data_direction dir)
{
	const struct smbdirect_transfers *limits = conn->transfers;
	bool read = dir == DMA_FROM_DEVICE;
	int ret;

	if (!smbdirect_iter_supported(iter) || (iov_iter_rw(iter) == READ) != read)
		return -EINVAL;
	ret = smbdirect_conn_unusable(conn);
	if (ret)
		return ret;
	if (iov_iter_count(iter) > conn->params.max_transfer_size)
		return -EMSGSIZE;
	if (read && !conn->params.initiator_depth)
		return -EOPNOTSUPP;

	*t = (struct smbdirect_transfer) {
		.conn = conn,
		.dir = dir,
		.length = iov_iter_count(iter),
		.count = count,
		.began_ns = ktime_get_ns(),
		.sge = read ? limits->max_read_sge : limits->max_write_sge,
		.max_pages = min(conn->params.max_region_pages, MAX_OP_PAGES),
		.iter = *iter,
		.ops = LIST_HEAD_INIT(t->ops),
		.waiting_node = LIST_HEAD_INIT(t->waiting_node),
	};
	t->max_pages = min_not_zero(t->max_pages, read ? conn->quirks->max_read_pages :
							 conn->quirks->max_write_pages);
	if (t->sge)
		t->max_pages = min(t->max_pages, t->sge * limits->max_op_wrs);
	return smbdirect_walk_init(&t->walk, descs, count, offset, t->length);
}

struct awaited {
	struct smbdirect_transfer transfer;
	struct completion woken;
};

static void wake_caller(struct smbdirect_transfer *t)
{
	complete(&container_of(t, struct awaited, transfer)->woken);
}

static int transfer_and_wait(struct smbdirect_conn *conn, struct iov_iter *iter,
			     const struct smbdirect_descriptor *descs, unsigned int count,
			     u64 offset, enum dma_data_direction dir)
{
	struct awaited awaited;
	struct smbdirect_transfer *t = &awaited.transfer;
	unsigned int noio;
	int ret;

	ret = smbdirect_transfer_prepare(t, conn, iter, descs, count, offset, dir);
	if (ret)
		return ret;
	init_completion(&awaited.woken);
	t->wake = wake_caller;

	noio = memalloc_noio_save();
	while (!smbdirect_transfer_advance(t))
		wait_for_completion(&awaited.woken);
	memalloc_noio_restore(noio);
	if (!t->error)
		*iter = t->iter;
	return t->error;
}

int smbdirect_conn_rdma_read(struct smbdirect_conn *conn, struct iov_iter *to,
			     const struct smbdirect_descriptor *descs,
			     unsigned int count, u64 offset)
{
	return transfer_and_wait(conn, to, descs, count, offset, DMA_FROM_DEVICE);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_rdma_read);

int smbdirect_conn_rdma_write(struct smbdirect_conn *conn,
			      struct iov_iter *from,
			      const struct smbdirect_descriptor *descs,
			      unsigned int count, u64 offset)
{
	return transfer_and_wait(conn, from, descs, count, offset, DMA_TO_DEVICE);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_rdma_write);

void smbdirect_transfers_init(struct smbdirect_conn *conn)
{
	conn->transfers->reads = U32_MAX;
	INIT_LIST_HEAD(&conn->transfers->posted);
	INIT_LIST_HEAD(&conn->transfers->waiting);
}

void smbdirect_transfers_create(struct smbdirect_conn *conn)
{
	struct smbdirect_transfers *transfers = conn->transfers;

	transfers->wrs = conn->queue->transfer_wrs;
	transfers->max_op_wrs = transfers->wrs / 2;
	transfers->contexts = conn->queue->rw_contexts;
	transfers->max_write_sge = conn->qp->max_write_sge;
	/* An iWARP Read always goes through an MR. */
	if (conn->params.fabric != SMBDIRECT_FABRIC_IWARP)
		transfers->max_read_sge = conn->qp->max_read_sge;
	transfers->all_use_mrs = smbdirect_qp_has_rw_mrs(conn->qp);
}

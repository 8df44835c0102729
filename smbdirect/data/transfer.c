// SPDX-License-Identifier: GPL-2.0
/*
 * RDMA Read and Write, on the kernel's rdma_rw.
 *
 * A transfer is cut into operations, each within one descriptor and small enough
 * for one memory region and half the transfers' share of the send queue. They
 * are posted as room allows and reaped in order, so no transfer is too large.
 *
 * The caller counts as a user of the QP only while it prepares an operation, and
 * from its success until it is reaped. Once nothing may be posted, those still
 * posted are the teardown's, which ends them when the device has stopped.
 */

#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <rdma/rw.h>

#include "../core/internals.h"
#include "../core/quirks.h"
#include "../core/trace.h"
#include "../protocol/descriptors.h"
#include "queue.h"
#include "sg.h"
#include "transfer.h"

/* The most that rdma_rw puts in one of its regions. */
#define MAX_OP_PAGES	256U

/* With a region: invalidate it, register it, transfer. */
#define MR_OP_WRS	3U

struct transfer {
	struct smbdirect_conn *conn;
	enum dma_data_direction dir;
	u32 sge;			/* entries in each request; 0 if no limit */
	u32 max_pages;			/* in each operation */
	struct list_head ops;		/* posted and not yet reaped */
};

struct op {
	struct list_head node;		/* on the transfer's list */
	struct list_head posted_node;	/* on the connection's, until complete */
	struct completion done;
	bool succeeded;
	bool aborted;			/* the teardown has destroyed @ctx */
	enum dma_data_direction dir;
	struct ib_cqe cqe;
	struct rdma_rw_ctx ctx;
	u32 wrs;
	u32 length;
	int nents;
	struct scatterlist sg[];
};

static bool is_read(const struct transfer *t)
{
	return t->dir == DMA_FROM_DEVICE;
}

static void op_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct smbdirect_conn *conn = cq->cq_context;
	struct op *op = container_of(wc->wr_cqe, struct op, cqe);

	guard(spinlock_irqsave)(&conn->lock);
	op->succeeded = smbdirect_queue_check(conn, wc, "an RDMA Read or Write");
	if (!smbdirect_may_post(conn))
		return;

	conn->transfers->completed++;
	conn->users++;
	list_del(&op->posted_node);
	complete(&op->done);
}

/*
 * With no user left, before the QP goes, which wants its MRs back. The device may
 * still be running, so the buffers stay mapped: the count of entries is 0.
 */
void smbdirect_transfers_detach(struct smbdirect_conn *conn)
{
	struct op *op;

	list_for_each_entry(op, &conn->transfers->posted, posted_node)
		rdma_rw_ctx_destroy(&op->ctx, conn->qp, conn->cm_id->port_num, op->sg, 0, op->dir);
}

/* After the QP and the CQ have gone. */
void smbdirect_transfers_abort(struct smbdirect_conn *conn)
{
	struct op *op, *next;

	list_for_each_entry_safe(op, next, &conn->transfers->posted, posted_node) {
		ib_dma_unmap_sg(conn->device, op->sg, op->nents, op->dir);
		list_del(&op->posted_node);
		op->aborted = true;
		complete(&op->done);
	}
}

static bool reserve_op(struct transfer *t, const struct op *op)
{
	struct smbdirect_transfers *left = t->conn->transfers;

	lockdep_assert_held(&t->conn->lock);
	if (left->wrs < op->wrs || left->contexts < left->use_mrs || left->reads < is_read(t))
		return false;
	left->wrs -= op->wrs;
	left->contexts -= left->use_mrs;
	left->reads -= is_read(t);
	t->conn->users++;
	return true;
}

static void unreserve_op(struct transfer *t, const struct op *op)
{
	struct smbdirect_conn *conn = t->conn;
	struct smbdirect_transfers *left = conn->transfers;

	guard(spinlock_irq)(&conn->lock);
	left->wrs += op->wrs;
	left->contexts += left->use_mrs;
	left->reads += is_read(t);
	if (op->succeeded && is_read(t))
		conn->stats.rdma_read_bytes += op->length;
	else if (op->succeeded)
		conn->stats.rdma_write_bytes += op->length;
	if (!op->aborted)
		smbdirect_conn_leave(conn);
	smbdirect_wake(conn, &conn->wait);
	/* The probe may have been waiting for a Read's place. */
	smbdirect_conn_review_linger(conn);
}

/* Waits for the oldest operation, and frees it. */
static int reap_op(struct transfer *t)
{
	struct op *op = list_first_entry(&t->ops, struct op, node);
	struct smbdirect_conn *conn = t->conn;
	int ret;

	wait_for_completion(&op->done);
	ret = op->succeeded ? 0 : smbdirect_conn_error(conn);
	if (!op->aborted)
		rdma_rw_ctx_destroy(&op->ctx, conn->qp, conn->cm_id->port_num, op->sg,
				    op->nents, t->dir);
	unreserve_op(t, op);
	list_del(&op->node);
	kfree(op);
	return ret;
}

/*
 * Room comes back only when it is reaped, so never sleep on any of our own. On
 * success the caller is a user.
 */
static int wait_for_op_room(struct transfer *t, const struct op *op)
{
	struct smbdirect_conn *conn = t->conn;

	guard(spinlock_irq)(&conn->lock);
	while (!conn->error && !reserve_op(t, op)) {
		if (list_empty(&t->ops)) {
			smbdirect_wait(conn);
			continue;
		}
		spin_unlock_irq(&conn->lock);
		reap_op(t);
		spin_lock_irq(&conn->lock);
	}
	return conn->error;
}

static struct op *build_op(struct transfer *t, struct iov_iter *iter, u32 length)
{
	u32 pages = min_t(u32, DIV_ROUND_UP(length, PAGE_SIZE) + 1, t->max_pages);
	struct op *op = kmalloc(struct_size(op, sg, pages), GFP_KERNEL | __GFP_NOWARN);

	if (!op)
		return ERR_PTR(-ENOMEM);

	memset(op, 0, sizeof(*op));
	op->dir = t->dir;
	op->length = length;
	op->nents = smbdirect_sg_fill(t->conn, iter, op->sg, pages, &op->length);
	if (op->nents < 0) {
		kfree(op);
		return ERR_PTR(-EFAULT);
	}
	op->wrs = t->sge ? DIV_ROUND_UP(op->nents, t->sge) : 1;
	if (t->conn->transfers->use_mrs)
		op->wrs = max(op->wrs, MR_OP_WRS);
	op->cqe.done = op_done;
	init_completion(&op->done);
	return op;
}

static int post_op(struct transfer *t, struct op *op)
{
	struct smbdirect_conn *conn = t->conn;
	struct ib_send_wr *first, *wr;

	first = rdma_rw_ctx_wrs(&op->ctx, conn->qp, conn->cm_id->port_num, &op->cqe, NULL);
	list_add_tail(&op->node, &t->ops);

	guard(spinlock_irq)(&conn->lock);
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
	if (conn->error)
		return conn->error;
	return smbdirect_queue_post_send(conn, first);
}

/* Starts one operation at the front of @piece, and takes that off it. */
static int start_op(struct transfer *t, struct iov_iter *iter, struct smbdirect_piece *piece)
{
	struct smbdirect_conn *conn = t->conn;
	struct iov_iter before = *iter;
	struct op *op;
	int ret;

	op = build_op(t, iter, piece->length);
	if (IS_ERR(op))
		return PTR_ERR(op);

	ret = wait_for_op_room(t, op);
	if (ret)
		goto out_free;
	ret = rdma_rw_ctx_init(&op->ctx, conn->qp, conn->cm_id->port_num, op->sg, op->nents,
			       0, piece->address, piece->token, t->dir);
	/* An MR ends at a gap, and rdma_rw does not say where. Try again with less. */
	if (ret == -EINVAL && conn->transfers->use_mrs && op->nents > 1) {
		t->max_pages = op->nents / 2;
		*iter = before;
		ret = 0;
		goto out_unreserve;
	}
	if (ret < 0)
		goto out_unreserve;

	piece->address += op->length;
	piece->length -= op->length;
	return post_op(t, op);

out_unreserve:
	unreserve_op(t, op);
out_free:
	kfree(op);
	return ret;
}

static int run_transfer(struct transfer *t, struct iov_iter *iter, struct smbdirect_walk *walk)
{
	struct smbdirect_conn *conn = t->conn;
	struct smbdirect_piece piece = {};
	int ret = 0;

	t->sge = is_read(t) ? conn->transfers->max_read_sge : conn->transfers->max_write_sge;
	t->max_pages = min(conn->params.max_region_pages, MAX_OP_PAGES);
	t->max_pages = min_not_zero(t->max_pages, is_read(t) ? conn->quirks->max_read_pages :
							       conn->quirks->max_write_pages);
	if (t->sge)
		t->max_pages = min(t->max_pages, t->sge * conn->transfers->max_op_wrs);

	while (!ret && (piece.length || smbdirect_walk_next(walk, &piece)))
		ret = start_op(t, iter, &piece);
	while (!list_empty(&t->ops)) {
		int error = reap_op(t);

		ret = ret ?: error;
	}
	return ret;
}

static int transfer(struct smbdirect_conn *conn, struct iov_iter *iter,
		    const struct smbdirect_descriptor *descs, unsigned int count,
		    u64 offset, enum dma_data_direction dir)
{
	struct transfer t = { .conn = conn, .dir = dir, .ops = LIST_HEAD_INIT(t.ops) };
	size_t length = iov_iter_count(iter);
	struct iov_iter rest = *iter;
	struct smbdirect_walk walk;
	unsigned int noio;
	int ret;

	if (!smbdirect_iter_supported(iter) || (iov_iter_rw(iter) == READ) != is_read(&t))
		return -EINVAL;
	ret = smbdirect_conn_error(conn);
	if (ret)
		return ret;
	if (length > conn->params.max_transfer_size)
		return -EMSGSIZE;
	if (is_read(&t) && !conn->params.initiator_depth)
		return -EOPNOTSUPP;
	ret = smbdirect_walk_init(&walk, descs, count, offset, length);
	if (ret)
		return ret;

	noio = memalloc_noio_save();
	ret = run_transfer(&t, &rest, &walk);
	memalloc_noio_restore(noio);
	trace_smbdirect_transfer(conn->id, is_read(&t), length, count, ret);
	if (!ret)
		*iter = rest;
	return ret;
}

int smbdirect_conn_rdma_read(struct smbdirect_conn *conn, struct iov_iter *to,
			     const struct smbdirect_descriptor *descs,
			     unsigned int count, u64 offset)
{
	return transfer(conn, to, descs, count, offset, DMA_FROM_DEVICE);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_rdma_read);

int smbdirect_conn_rdma_write(struct smbdirect_conn *conn,
			      struct iov_iter *from,
			      const struct smbdirect_descriptor *descs,
			      unsigned int count, u64 offset)
{
	return transfer(conn, from, descs, count, offset, DMA_TO_DEVICE);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_rdma_write);

void smbdirect_transfers_init(struct smbdirect_conn *conn)
{
	conn->transfers->reads = U32_MAX;
	INIT_LIST_HEAD(&conn->transfers->posted);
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
	transfers->use_mrs = smbdirect_qp_has_rw_mrs(conn->qp);
}

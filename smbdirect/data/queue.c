// SPDX-License-Identifier: GPL-2.0
/*
 * The PD, the QP and its one CQ.
 *
 * Sends, regions and transfers each own a share of the send queue, and the
 * handshake, the probe and the drain a place each, so posting never fails for lack
 * of room and no user waits for another.
 */

#include <linux/delay.h>
#include <linux/random.h>
#include <linux/sizes.h>

#include "../core/device.h"
#include "../core/internals.h"
#include "../core/quirks.h"
#include "buffer.h"
#include "cost.h"
#include "queue.h"

/* With the Sends these make 511, and drivers round a queue up to a power of two. */
#define MAX_REGION_WRS		64U
#define MAX_TRANSFER_WRS	157U
#define MAX_TRANSFER_CONTEXTS	32U
#define RESERVED_WRS		3

/* Larger entries would spread every request over more cache lines. */
#define MAX_SGE			16U

#define MAX_SEGMENT		SZ_1M

#define PROBE_OVERDUE		(3 * HZ)
#define LONG_ROUND_TRIP_NS	(200 * NSEC_PER_MSEC)

/*
 * The key of a Read or Write of no bytes should not matter. But Chelsio's cards end
 * the connection for 0, and their driver takes a response with 1 for its own.
 */
#define EMPTY_KEY		2

#define STOP_TRIES		100
#define STOP_PAUSE_MS		20

/* 8 MiB at any alignment, with 4 KiB pages. */
#define MAX_REGION_PAGES	2049U

/* The addresses that each registration owns, clear of any that look like a pointer. */
#define IOVA_BASE		BIT_ULL(40)
#define IOVA_SPREAD		BIT_ULL(47)
#define IOVA_SHIFT		(PAGE_SHIFT + order_base_2(MAX_REGION_PAGES))

/*
 * An iWARP QP is flushed when the peer closes. Otherwise the peer's close leaves
 * ours alone, so a flush that we did not ask for is a failure of the QP.
 */
static void fail_flushed(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	smbdirect_queue_blame_path(conn);
	if (!conn->error && conn->state == SMBDIRECT_CONNECTED &&
	    conn->params.fabric == SMBDIRECT_FABRIC_IB)
		smbdirect_fail_locked(conn, -ECONNRESET, SMBDIRECT_CAUSE_RDMA_ERROR,
				      "the QP went into its error state, and the device gave no reason");
	else
		smbdirect_fail_locked(conn, -ECONNRESET, SMBDIRECT_CAUSE_PEER_CLOSED,
				      "the peer closed the connection");
}

void smbdirect_queue_fail_lost(struct smbdirect_conn *conn, const char *what)
{
	bool was_up = (conn->error ? conn->stage : conn->state) == SMBDIRECT_CONNECTED;

	lockdep_assert_held(&conn->lock);
	smbdirect_fail_locked(conn, -ETIMEDOUT,
			      was_up ? SMBDIRECT_CAUSE_PACKET_LOSS : SMBDIRECT_CAUSE_UNREACHABLE,
			      "%s was never acknowledged: the peer is gone, or packets are lost (check MTU and flow control)",
			      what);
}

/* Where packets are lost one way only, the peer may give up first, and be heard. */
void smbdirect_queue_blame_path(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (smbdirect_may_post(conn) && conn->queue->probed_at &&
	    time_after(jiffies, conn->queue->probed_at + PROBE_OVERDUE))
		smbdirect_queue_fail_lost(conn, "a probe of the path");
}

void smbdirect_queue_fail_wc(struct smbdirect_conn *conn, const struct ib_wc *wc, const char *what)
{
	lockdep_assert_held(&conn->lock);

	/* A rejection flushes the QP, and that can overtake the event that says why. */
	if (wc->status == IB_WC_WR_FLUSH_ERR && !conn->passive &&
	    conn->state == SMBDIRECT_CONNECTING)
		return;

	if (wc->status == IB_WC_WR_FLUSH_ERR)
		fail_flushed(conn);
	else if (wc->status == IB_WC_RETRY_EXC_ERR)
		smbdirect_queue_fail_lost(conn, what);
	else
		smbdirect_fail_locked(conn, -EIO, SMBDIRECT_CAUSE_RDMA_ERROR,
				      "%s failed: %s (vendor code %#x)", what,
				      ib_wc_status_msg(wc->status), wc->vendor_err);
}

/* A signalled WR has completed. Where that says nothing of the path, take it to be long. */
void smbdirect_queue_note_round_trip(struct smbdirect_conn *conn, u64 posted_ns, bool is_read)
{
	u64 trip = ktime_get_ns() - posted_ns;
	bool early = conn->quirks->completes_early;

	lockdep_assert_held(&conn->lock);
	smbdirect_window_sample(&conn->window, early ? LONG_ROUND_TRIP_NS : trip);
	if (is_read || !early)
		conn->queue->least_trip_us = min_not_zero(conn->queue->least_trip_us,
							  (u32)div_u64(trip, NSEC_PER_USEC) + 1);
}

/* The shortest round trip since the last call, in microseconds; or 0. */
u32 smbdirect_queue_take_round_trip(struct smbdirect_conn *conn)
{
	u32 least = conn->queue->least_trip_us;

	lockdep_assert_held(&conn->lock);
	conn->queue->least_trip_us = 0;
	return least;
}

/* For the requests that nobody waits for, which matter only if they fail. */
static void unsignalled_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct smbdirect_conn *conn = cq->cq_context;

	guard(spinlock_irqsave)(&conn->lock);
	smbdirect_queue_check(conn, wc, "a work request");
}

/*
 * Gives a mapped MR an address that says nothing of ours, cannot wrap, and is
 * new. An rkey comes round after 256 uses, so it is the address that keeps a
 * stale descriptor out of a later registration.
 */
void smbdirect_queue_assign_iova(struct smbdirect_conn *conn, struct ib_mr *mr)
{
	lockdep_assert_held(&conn->lock);
	mr->iova = ((IOVA_BASE + (conn->queue->iovas++ << IOVA_SHIFT)) & S64_MAX) |
		   offset_in_page(mr->iova);
}

/* Makes @wr a signalled RDMA Read or Write of no bytes. The caller sets its wr_cqe. */
void smbdirect_queue_make_empty(const struct smbdirect_conn *conn, struct ib_rdma_wr *wr,
				struct ib_sge *sge, bool read)
{
	*sge = (struct ib_sge) { .lkey = conn->pd->local_dma_lkey ?: EMPTY_KEY };
	*wr = (struct ib_rdma_wr) {
		.wr.opcode = read ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.sg_list = sge,
		/* erdma demands an entry for a Read. To mlx4, a length of 0 in one is 2 GiB. */
		.wr.num_sge = read || conn->quirks->needs_an_sge,
		.rkey = EMPTY_KEY,
	};
}

/* A part of the chain may have been taken, so only the drain frees any of it. */
static int post_failed(struct smbdirect_conn *conn, int error)
{
	lockdep_assert_held(&conn->lock);
	if (error == -ENOTCONN)
		fail_flushed(conn);
	else
		smbdirect_fail_locked(conn, -EIO, SMBDIRECT_CAUSE_LOCAL_ERROR,
				      "cannot post a work request: %pe", ERR_PTR(error));
	return conn->error;
}

int smbdirect_queue_post_on(struct smbdirect_conn *conn, struct ib_qp *qp, struct ib_send_wr *wr)
{
	int ret;

	lockdep_assert_held(&conn->lock);
	smbdirect_conn_watch(conn);
	ret = ib_post_send(qp, wr, NULL);
	return unlikely(ret) ? post_failed(conn, ret) : 0;
}

/*
 * Has @wr go to the device with the next post, which saves it a doorbell. Whoever
 * is about to wait for it calls smbdirect_queue_ring(), and so does the timer.
 */
void smbdirect_queue_defer(struct smbdirect_conn *conn, struct ib_send_wr *wr)
{
	struct smbdirect_queue *queue = conn->queue;

	lockdep_assert_held(&conn->lock);
	smbdirect_conn_watch(conn);
	if (queue->deferred)
		queue->last_deferred->next = wr;
	else
		queue->deferred = wr;
	while (wr->next)
		wr = wr->next;
	queue->last_deferred = wr;
}

/* Posts what has been deferred, unless the queue is held. */
int smbdirect_queue_ring(struct smbdirect_conn *conn)
{
	struct smbdirect_queue *queue = conn->queue;
	struct ib_send_wr *first = queue->deferred;

	lockdep_assert_held(&conn->lock);
	if (!first || queue->held || !smbdirect_may_post(conn))
		return 0;
	queue->deferred = NULL;
	queue->batches++;
	return smbdirect_queue_post_on(conn, conn->qp, first);
}

/* Once regions are in use, @wr has to stay where it is until it has completed. */
int smbdirect_queue_post_send(struct smbdirect_conn *conn, struct ib_send_wr *wr)
{
	lockdep_assert_held(&conn->lock);
	if (!conn->queue->deferred && !conn->queue->held)
		return smbdirect_queue_post_on(conn, conn->qp, wr);
	smbdirect_queue_defer(conn, wr);
	return smbdirect_queue_ring(conn);
}

/* Keeps every WR from the send queue, until smbdirect_queue_resume(). */
void smbdirect_queue_hold(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	conn->queue->held = true;
}

void smbdirect_queue_resume(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	conn->queue->held = false;
	smbdirect_queue_ring(conn);
}

int smbdirect_queue_post_recv(struct smbdirect_conn *conn, struct ib_recv_wr *wr)
{
	int ret;

	lockdep_assert_held(&conn->lock);
	ret = ib_post_recv(conn->qp, wr, NULL);
	return unlikely(ret) ? post_failed(conn, ret) : 0;
}

static void qp_event(struct ib_event *event, void *context)
{
	struct smbdirect_conn *conn = context;

	guard(spinlock_irqsave)(&conn->lock);
	switch (event->event) {
	case IB_EVENT_QP_FATAL:
		smbdirect_queue_blame_path(conn);
		fallthrough;
	case IB_EVENT_QP_REQ_ERR:
	case IB_EVENT_QP_ACCESS_ERR:
		smbdirect_fail_locked(conn, -EIO, SMBDIRECT_CAUSE_RDMA_ERROR,
				      "the device reported: %s", ib_event_msg(event->event));
		break;
	default:
		break;
	}
}

static struct ib_qp_cap plan_queues(const struct ib_device *device,
				    const struct smbdirect_options *options,
				    struct smbdirect_queue *queue)
{
	u32 depth = smbdirect_device_queue_depth(device);
	u32 spare = depth - RESERVED_WRS;

	queue->send_wrs = min(spare / 4, SMBDIRECT_MAX_SENDS);
	queue->region_wrs = min(spare / 4, MAX_REGION_WRS);
	queue->transfer_wrs = min(spare / 2, MAX_TRANSFER_WRS);
	queue->rw_contexts = min(queue->transfer_wrs / 3, MAX_TRANSFER_CONTEXTS);
	queue->splits_buffers = min(device->attrs.max_send_sge, device->attrs.max_recv_sge) >=
				SMBDIRECT_BUFFER_PARTS;

	return (struct ib_qp_cap) {
		.max_send_wr = queue->send_wrs + queue->region_wrs +
			       queue->transfer_wrs + RESERVED_WRS,
		.max_recv_wr = min_t(u32, options->recv_credits + SMBDIRECT_SPARE_RECEIVES + 1,
				     depth),
		.max_send_sge = min_t(u32, device->attrs.max_send_sge, MAX_SGE),
		.max_recv_sge = queue->splits_buffers ? SMBDIRECT_BUFFER_PARTS : 1,
		.max_rdma_ctxs = queue->rw_contexts,
	};
}

size_t smbdirect_queue_cost(const struct ib_device *device,
			    const struct smbdirect_options *options)
{
	struct smbdirect_queue queue;
	struct ib_qp_cap cap = plan_queues(device, options, &queue);

	return smbdirect_cost_queues(device, &cap);
}

static void size_queues(struct smbdirect_conn *conn, struct ib_qp_cap *cap)
{
	const struct ib_device_attr *attrs = &conn->device->attrs;
	struct smbdirect_params *params = &conn->params;
	struct smbdirect_queue *queue = conn->queue;

	*cap = plan_queues(conn->device, &conn->options, queue);
	queue->max_segment = min_t(u32, ib_dma_max_seg_size(conn->device), MAX_SEGMENT);
	/* swiotlb maps its largest size only in a segment that is wholly free, so stay below. */
	if (!ib_uses_virt_dma(conn->device))
		queue->max_segment = min_t(size_t, queue->max_segment,
					   dma_max_mapping_size(conn->device->dma_device) / 2);
	queue->max_segment = max_t(u32, queue->max_segment & PAGE_MASK, PAGE_SIZE);

	params->recv_credits = cap->max_recv_wr - SMBDIRECT_SPARE_RECEIVES - 1;
	params->max_region_pages = min_t(u32, attrs->max_fast_reg_page_list_len, MAX_REGION_PAGES);
	params->max_region_pages = min_not_zero(params->max_region_pages,
						conn->quirks->max_mr_pages);
	params->initiator_depth = min_t(u32, params->initiator_depth,
					attrs->max_qp_init_rd_atom);
	params->responder_resources = min_t(u32, params->responder_resources,
					    attrs->max_qp_rd_atom);
}

struct ib_cq *smbdirect_queue_alloc_cq(struct smbdirect_conn *conn, const struct ib_qp_cap *cap)
{
	static const enum ib_poll_context contexts[] = {
		[SMBDIRECT_POLL_UNBOUND_WORKQUEUE] = IB_POLL_UNBOUND_WORKQUEUE,
		[SMBDIRECT_POLL_WORKQUEUE] = IB_POLL_WORKQUEUE,
		[SMBDIRECT_POLL_SOFTIRQ] = IB_POLL_SOFTIRQ,
	};

	return ib_alloc_cq_any(conn->device, conn, cap->max_send_wr + cap->max_recv_wr,
			       contexts[conn->options.poll_context]);
}

void smbdirect_queue_free_cq(struct ib_cq *cq)
{
	if (!cq)
		return;
	smbdirect_cq_await_softirq(cq);
	ib_free_cq(cq);
}

/*
 * No attribute says how much inline data a device takes. Ask for what the scatter
 * entries have room for, less a length, so that the queue grows no larger.
 */
static int create_qp(struct smbdirect_conn *conn, struct ib_qp_init_attr *plain)
{
	u32 wanted = plain->cap.max_send_sge * sizeof(struct ib_sge) - sizeof(u32);
	struct ib_qp_init_attr attr = *plain;
	int ret;

	if (!smbdirect_quirks_allow_inline(conn->device))
		wanted = 0;
	attr.cap.max_inline_data = wanted;
	ret = rdma_create_qp(conn->cm_id, conn->pd, &attr);
	if (!ret)
		conn->queue->max_inline = min(wanted, attr.cap.max_inline_data);
	else if (wanted && ret != -ENOMEM)
		ret = rdma_create_qp(conn->cm_id, conn->pd, plain);
	return ret;
}

/* As every step of setting up, this ends the connection if it fails. */
int smbdirect_queue_create(struct smbdirect_conn *conn)
{
	const char *unusable = smbdirect_device_unusable(conn->device);
	struct ib_qp_init_attr attr = {
		.event_handler = qp_event,
		.qp_context = conn,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_pd *pd;
	struct ib_cq *cq;
	int ret;

	if (unusable)
		return smbdirect_fail(conn, -EOPNOTSUPP, SMBDIRECT_CAUSE_UNUSABLE_DEVICE,
				      "%s", unusable);
	size_queues(conn, &attr.cap);
	conn->queue->unsignalled_cqe.done = unsignalled_done;
	/* A descriptor from before a reconnect must not fit a region of this connection. */
	conn->queue->iovas = get_random_u64() & ((IOVA_SPREAD >> IOVA_SHIFT) - 1);

	/* A domain of its own keeps each peer away from the others' keys. */
	pd = ib_alloc_pd(conn->device, 0);
	if (IS_ERR(pd))
		return smbdirect_fail_local(conn, PTR_ERR(pd), "create a protection domain");
	conn->pd = pd;

	cq = smbdirect_queue_alloc_cq(conn, &attr.cap);
	if (IS_ERR(cq))
		return smbdirect_fail_local(conn, PTR_ERR(cq), "create a completion queue");
	conn->cq = cq;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	ret = create_qp(conn, &attr);
	if (ret)
		return smbdirect_fail_local(conn, ret, "create a queue pair");
	conn->qp = conn->cm_id->qp;
	conn->queue->cost = smbdirect_queue_cost(conn->device, &conn->options);
	smbdirect_budget_charge(&conn->account, conn->queue->cost);
	return 0;
}

/*
 * Lets the completions that are due arrive, if the device will. cxgb4 refuses
 * the move to ERROR while it is terminating, and any card's command can fail.
 * So only smbdirect_queue_destroy() is sure to have stopped it.
 */
void smbdirect_queue_drain(struct smbdirect_conn *conn)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	int tries = STOP_TRIES;

	while (ib_modify_qp(conn->qp, &attr, IB_QP_STATE)) {
		if (!--tries)
			return;
		msleep(STOP_PAUSE_MS);
	}
	ib_drain_qp(conn->qp);
}

/* After this the device touches no memory, and no completion handler runs. */
void smbdirect_queue_destroy(struct smbdirect_conn *conn)
{
	if (conn->qp)
		rdma_destroy_qp(conn->cm_id);
	smbdirect_queue_free_cq(conn->cq);
	smbdirect_budget_uncharge(&conn->account, conn->queue->cost);
	conn->qp = NULL;
	conn->cq = NULL;
	conn->queue->cost = 0;
}

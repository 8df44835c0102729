// SPDX-License-Identifier: GPL-2.0
/*
 * The Negotiate exchange, and the step from there to a working connection.
 * Until the peer has passed it, a connection owns two small buffers.
 */

#include <linux/sched/mm.h>

#include "../core/trace.h"
#include "../data/cost.h"
#include "../data/queue.h"
#include "../data/recv.h"
#include "../data/region.h"
#include "../data/send.h"
#include "../data/timer.h"
#include "../data/transfer.h"
#include "../protocol/negotiate.h"
#include "backlog.h"
#include "handshake.h"

/* [MS-SMBD] 3.1.4.1 and 3.1.7.2 ask for 512 bytes or more. */
#define RECEIVE_SIZE	1024

/* The first message and the established event come in either order. */
void smbdirect_handshake_progress(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (conn->passive && conn->handshake->received && !conn->error)
		queue_work(smbdirect_wq, &conn->handshake->answer_work);
	else if (conn->state == SMBDIRECT_NEGOTIATING)
		smbdirect_wakeup_start(&conn->handshake->wakeup);
	smbdirect_wake(conn, &conn->wait);
}

/* Returns true if the response is one that ends the connection. */
static bool take_refusal(struct smbdirect_conn *conn)
{
	struct smbdirect_handshake *hs = conn->handshake;
	struct smbdirect_response rsp;

	lockdep_assert_held(&conn->lock);
	if (smbdirect_response_decode(&rsp, smbdirect_buffer_start(&hs->in), hs->length) ||
	    !rsp.status)
		return false;

	if (rsp.status == SMBDIRECT_STATUS_NOT_SUPPORTED)
		smbdirect_fail_locked(conn, -EPROTONOSUPPORT, SMBDIRECT_CAUSE_VERSION,
				      "the peer refused version 1.0; it offers %#06x to %#06x",
				      rsp.min_version, rsp.max_version);
	else
		smbdirect_fail_locked(conn, -ECONNREFUSED, SMBDIRECT_CAUSE_REFUSED,
				      "the peer refused to negotiate, with Status %#010x",
				      rsp.status);
	return true;
}

static void negotiate_received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct smbdirect_conn *conn = cq->cq_context;
	struct smbdirect_handshake *hs = conn->handshake;

	guard(spinlock_irqsave)(&conn->lock);
	if (!smbdirect_recv_check(conn, wc, &hs->in))
		return;

	hs->length = wc->byte_len;
	hs->received = true;
	hs->wakeup.answered = true;
	/*
	 * An InfiniBand QP can send from the accept on, and a repeated REP mends a
	 * lost RTU. rdma_notify() can leave that REP uncancelled, for a minute.
	 */
	if (conn->passive && conn->params.fabric == SMBDIRECT_FABRIC_IB)
		smbdirect_conn_advance(conn, SMBDIRECT_NEGOTIATING);
	if (conn->passive || !take_refusal(conn))
		smbdirect_handshake_progress(conn);
}

static void negotiate_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct smbdirect_conn *conn = cq->cq_context;

	guard(spinlock_irqsave)(&conn->lock);
	if (smbdirect_queue_check(conn, wc, "the Negotiate message"))
		smbdirect_queue_note_round_trip(conn, conn->handshake->posted_ns, false);
	conn->tx->negotiating = false;
	smbdirect_conn_review_linger(conn);
}

size_t smbdirect_handshake_cost(void)
{
	return smbdirect_cost_buffer(RECEIVE_SIZE) + smbdirect_cost_buffer(SMBDIRECT_RESPONSE_SIZE);
}

/* Posts the first receive, which has to be there before the peer is. */
int smbdirect_handshake_prepare(struct smbdirect_conn *conn)
{
	struct smbdirect_handshake *hs = conn->handshake;
	struct ib_sge sge;
	struct ib_recv_wr wr = { .wr_cqe = &hs->in_cqe, .sg_list = &sge, .num_sge = 1 };
	int ret;

	ret = smbdirect_buffer_alloc(conn, &hs->in, RECEIVE_SIZE, DMA_FROM_DEVICE, GFP_KERNEL);
	if (!ret)
		ret = smbdirect_buffer_alloc(conn, &hs->out, SMBDIRECT_RESPONSE_SIZE,
					     DMA_TO_DEVICE, GFP_KERNEL);
	if (ret)
		return smbdirect_fail_local(conn, ret, "allocate buffers");

	hs->in_cqe.done = negotiate_received;
	hs->out_cqe.done = negotiate_sent;
	smbdirect_buffer_describe(conn, &hs->in, RECEIVE_SIZE, &sge);

	guard(spinlock_irq)(&conn->lock);
	return conn->error ?: smbdirect_queue_post_recv(conn, &wr);
}

void smbdirect_handshake_destroy(struct smbdirect_conn *conn)
{
	smbdirect_buffer_free(conn, &conn->handshake->in, DMA_FROM_DEVICE);
	smbdirect_buffer_free(conn, &conn->handshake->out, DMA_TO_DEVICE);
}

static int post_negotiate(struct smbdirect_conn *conn, u32 length)
{
	struct smbdirect_handshake *hs = conn->handshake;
	struct ib_sge sge;
	struct ib_send_wr wr = {
		.wr_cqe = &hs->out_cqe,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
		.send_flags = IB_SEND_SIGNALED,
	};

	lockdep_assert_held(&conn->lock);
	if (conn->error)
		return conn->error;
	smbdirect_buffer_describe(conn, &hs->out, length, &sge);
	smbdirect_buffer_to_device(conn, &hs->out, length, DMA_TO_DEVICE);
	hs->posted_ns = ktime_get_ns();
	conn->tx->negotiating = true;
	return smbdirect_queue_post_send(conn, &wr);
}

static int negotiate_violation(struct smbdirect_conn *conn, const char *fault)
{
	return smbdirect_fail(conn, -EPROTO, SMBDIRECT_CAUSE_PROTOCOL, "%s", fault);
}

static int allocate_buffers(struct smbdirect_conn *conn)
{
	int ret;

	smbdirect_transfers_create(conn);
	ret = smbdirect_recv_create(conn);
	if (ret)
		return ret;
	ret = smbdirect_slots_create(conn);
	if (ret)
		return ret;
	return smbdirect_regions_create(conn);
}

static int start_traffic(struct smbdirect_conn *conn, u16 requested, u16 granted)
{
	lockdep_assert_held(&conn->lock);
	smbdirect_budget_set_floor(&conn->account, &conn->trim_work);
	smbdirect_credits_init(&conn->credits, conn->rx->floor, requested, granted);
	smbdirect_recv_repost(conn);
	if (conn->error)
		return conn->error;

	trace_smbdirect_negotiated(conn->id, &conn->params);
	smbdirect_conn_advance(conn, SMBDIRECT_CONNECTED);
	smbdirect_timer_start(conn);
	return 0;
}

int smbdirect_handshake_request(struct smbdirect_conn *conn)
{
	struct smbdirect_request req;

	smbdirect_negotiate_request(&conn->params, &req);
	smbdirect_request_encode(smbdirect_buffer_start(&conn->handshake->out), &req);

	guard(spinlock_irq)(&conn->lock);
	return post_negotiate(conn, SMBDIRECT_REQUEST_SIZE);
}

/* The connecting side, once the response has arrived. */
int smbdirect_handshake_finish(struct smbdirect_conn *conn)
{
	struct smbdirect_handshake *hs = conn->handshake;
	struct smbdirect_response rsp;
	const char *fault;
	int ret;

	fault = smbdirect_response_decode(&rsp, smbdirect_buffer_start(&hs->in), hs->length);
	if (!fault)
		fault = smbdirect_negotiate_take_response(&conn->params, &rsp);
	if (fault)
		return negotiate_violation(conn, fault);

	ret = allocate_buffers(conn);
	if (ret)
		return smbdirect_fail_local(conn, ret, "allocate buffers");

	guard(spinlock_irq)(&conn->lock);
	start_traffic(conn, rsp.credits_requested, rsp.credits_granted);
	/* The listener cannot send, not even a keepalive, until we grant. */
	smbdirect_send_kick(conn, false);
	return conn->error;
}

/* Returns true if it is on its way. */
static bool post_refusal(struct smbdirect_conn *conn, u32 status)
{
	struct smbdirect_response rsp;

	lockdep_assert_held(&conn->lock);
	smbdirect_negotiate_refusal(status, &rsp);
	smbdirect_response_encode(smbdirect_buffer_start(&conn->handshake->out), &rsp);
	return !post_negotiate(conn, SMBDIRECT_RESPONSE_SIZE);
}

static void refuse_request(struct smbdirect_conn *conn, const struct smbdirect_request *req,
			   int error)
{
	guard(spinlock_irq)(&conn->lock);
	if (error == -EPROTONOSUPPORT) {
		if (!post_refusal(conn, SMBDIRECT_STATUS_NOT_SUPPORTED))
			return;
		smbdirect_fail_locked(conn, error, SMBDIRECT_CAUSE_VERSION,
				      "the peer offers versions %#06x to %#06x, which leave out 1.0",
				      req->min_version, req->max_version);
	} else {
		if (!post_refusal(conn, SMBDIRECT_STATUS_INSUFFICIENT_RESOURCES))
			return;
		smbdirect_fail_locked(conn, error, SMBDIRECT_CAUSE_LOCAL_ERROR,
				      "cannot allocate buffers: %pe", ERR_PTR(error));
	}
	conn->linger = true;
}

/* The listening side, once the request has arrived and the link is up. */
static void answer_request(struct smbdirect_conn *conn)
{
	struct smbdirect_handshake *hs = conn->handshake;
	struct smbdirect_response rsp;
	struct smbdirect_request req;
	const char *fault;
	u16 granted;
	int ret;

	fault = smbdirect_request_decode(&req, smbdirect_buffer_start(&hs->in), hs->length);
	if (!fault && !smbdirect_negotiate_version_ok(&req)) {
		refuse_request(conn, &req, -EPROTONOSUPPORT);
		return;
	}
	if (!fault)
		fault = smbdirect_negotiate_take_request(&conn->params, &req);
	if (fault) {
		negotiate_violation(conn, fault);
		return;
	}
	ret = allocate_buffers(conn);
	if (ret) {
		refuse_request(conn, &req, ret);
		return;
	}

	guard(spinlock_irq)(&conn->lock);
	if (start_traffic(conn, req.credits_requested, 0))
		return;
	granted = smbdirect_credits_first_grant(&conn->credits, req.credits_requested);
	smbdirect_negotiate_response(&conn->params, granted, &rsp);
	smbdirect_response_encode(smbdirect_buffer_start(&hs->out), &rsp);
	post_negotiate(conn, SMBDIRECT_RESPONSE_SIZE);
}

static void answer_work(struct work_struct *work)
{
	struct smbdirect_conn *conn =
		container_of(work, struct smbdirect_handshake, answer_work)->conn;
	unsigned int noio;

	if (READ_ONCE(conn->state) != SMBDIRECT_NEGOTIATING)
		return;

	noio = memalloc_noio_save();
	answer_request(conn);
	memalloc_noio_restore(noio);
	smbdirect_backlog_wake(conn->backlog);
}

void smbdirect_handshake_init(struct smbdirect_conn *conn)
{
	struct smbdirect_handshake *hs = conn->handshake;

	hs->conn = conn;
	INIT_WORK(&hs->answer_work, answer_work);
	smbdirect_wakeup_init(&hs->wakeup, conn);
}

/* After the error, which keeps any of these from starting again. */
void smbdirect_handshake_stop(struct smbdirect_conn *conn)
{
	struct smbdirect_handshake *hs = conn->handshake;

	cancel_work_sync(&hs->answer_work);
	timer_shutdown_sync(&hs->wakeup.timer);
}

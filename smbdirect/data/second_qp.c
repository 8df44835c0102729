// SPDX-License-Identifier: GPL-2.0
/*
 * A second QP in the connection's PD, for a driver that would run a REG_MR again
 * when it retransmits. This QP never transmits. The two are not ordered, so WRs
 * for the first are held back while a registration is pending here.
 *
 * It is made when regions are first used side by side, and can be done without.
 */

#include <linux/sched/mm.h>

#include "cost.h"
#include "queue.h"
#include "second_qp.h"

/* Each of its queues keeps one more place, for the drain. */
#define MAX_DEPTH	63U

static u32 second_qp_depth(const struct smbdirect_conn *conn)
{
	return min(conn->queue->region_wrs, MAX_DEPTH);
}

static void second_qp_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct smbdirect_conn *conn = cq->cq_context;

	guard(spinlock_irqsave)(&conn->lock);
	if (smbdirect_queue_check(conn, wc, "a registration") && !--conn->second_qp->pending)
		smbdirect_queue_resume(conn);
}

bool smbdirect_second_qp_has_room(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return conn->second_qp->qp && conn->second_qp->pending < second_qp_depth(conn);
}

int smbdirect_second_qp_post(struct smbdirect_conn *conn, struct ib_send_wr *wr)
{
	struct smbdirect_second_qp *second_qp = conn->second_qp;

	lockdep_assert_held(&conn->lock);
	wr->wr_cqe = &second_qp->cqe;
	wr->send_flags = IB_SEND_SIGNALED;
	if (!second_qp->pending++)
		smbdirect_queue_hold(conn);
	return smbdirect_queue_post_on(conn, second_qp->qp, wr);
}

/* Only a QP that is ready to send takes WRs, so it borrows the other's path. */
static int make_ready(struct smbdirect_conn *conn, struct ib_qp *qp)
{
	enum ib_qp_state state;
	int mask, ret = 0;

	for (state = IB_QPS_INIT; !ret && state <= IB_QPS_RTS; state++) {
		struct ib_qp_attr attr = { .qp_state = state };

		ret = rdma_init_qp_attr(conn->cm_id, &attr, &mask);
		attr.qp_access_flags = 0;
		if (!ret)
			ret = ib_modify_qp(qp, &attr, mask);
	}
	return ret;
}

static struct ib_qp *create_second_qp(struct smbdirect_conn *conn)
{
	struct ib_qp_init_attr attr = {
		.cap.max_send_wr = second_qp_depth(conn) + 1,
		.cap.max_recv_wr = 1,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_qp *qp;
	struct ib_cq *cq;

	cq = smbdirect_queue_alloc_cq(conn, &attr.cap);
	if (IS_ERR(cq))
		return NULL;
	conn->second_qp->cq = cq;
	conn->second_qp->cqe.done = second_qp_done;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	qp = ib_create_qp(conn->pd, &attr);
	if (IS_ERR(qp))
		return NULL;
	if (make_ready(conn, qp)) {
		ib_destroy_qp(qp);
		return NULL;
	}
	conn->second_qp->cost = smbdirect_cost_queues(conn->device, &attr.cap);
	smbdirect_budget_move_floor(&conn->account, conn->second_qp->cost);
	return qp;
}

/* The caller holds conn->users, which keeps the PD alive. */
void smbdirect_second_qp_open(struct smbdirect_conn *conn)
{
	struct smbdirect_second_qp *second_qp = conn->second_qp;
	unsigned int noio;
	struct ib_qp *qp;

	if (READ_ONCE(second_qp->tried))
		return;
	scoped_guard(spinlock_irq, &conn->lock) {
		if (second_qp->tried)
			return;
		WRITE_ONCE(second_qp->tried, true);
	}
	noio = memalloc_noio_save();
	qp = create_second_qp(conn);
	memalloc_noio_restore(noio);

	guard(spinlock_irq)(&conn->lock);
	second_qp->qp = qp;
}

/* With no user left, and before the MRs go. */
void smbdirect_second_qp_close(struct smbdirect_conn *conn)
{
	struct smbdirect_second_qp *second_qp = conn->second_qp;

	if (second_qp->qp) {
		ib_drain_qp(second_qp->qp);
		ib_destroy_qp(second_qp->qp);
	}
	smbdirect_queue_free_cq(second_qp->cq);
	smbdirect_budget_move_floor(&conn->account, -(s64)second_qp->cost);
}

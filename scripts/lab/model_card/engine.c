// SPDX-License-Identifier: GPL-2.0
/* The order in which WRs start and complete, their retries, and the interrupts. */

#include "card.h"

static uint ack_us;
module_param(ack_us, uint, 0644);
MODULE_PARM_DESC(ack_us, "How long acknowledgements and Read responses take");

DEFINE_SPINLOCK(card_lock);
static LIST_HEAD(rung_qps);
static LIST_HEAD(raised_cqs);
static void run_engine(struct tasklet_struct *unused);
static DECLARE_TASKLET(engine, run_engine);

void card_wake_engine(struct card_qp *qp)
{
	if (list_empty(&qp->rung))
		list_add_tail(&qp->rung, &rung_qps);
	tasklet_schedule(&engine);
}

void card_break_qp(struct card_qp *qp, enum ib_event_type event)
{
	qp->state = IB_QPS_ERR;
	qp->event = event;
	qp->has_event = true;
	card_wake_engine(qp);
}

void card_raise(struct card_cq *cq)
{
	if (list_empty(&cq->raised))
		list_add_tail(&cq->raised, &raised_cqs);
}

/* Fails the WR at @index, or has it tried again. Those before it may have had their effect. */
static void fail_wqe(struct card_qp *qp, u32 index, enum ib_wc_status status)
{
	if (status == IB_WC_RETRY_EXC_ERR) {
		if (!qp->give_up)
			qp->give_up = ktime_get() + (4096ULL << qp->timeout) * (qp->retries + 1);
		if (!qp->timeout || ktime_get() < qp->give_up) {
			hrtimer_start(&qp->timer, ms_to_ktime(1), HRTIMER_MODE_REL);
			return;
		}
		COUNT(qp, lost)++;
	}
	qp->state = IB_QPS_ERR;
	while (qp->sq.done != index)
		card_complete_send(qp, IB_WC_WR_FLUSH_ERR);
	card_complete_send(qp, status);
}

/* Starts the next WR, if it may start. A Read only asks: see finish_wqe(). */
static bool start_wqe(struct card_qp *qp)
{
	struct card_wqe *wqe = wqe_at(&qp->sq, qp->sq.next);
	enum ib_wc_status status = IB_WC_SUCCESS;

	if (qp->sq.next == qp->sq.head || (qp->reads && wqe->flags & IB_SEND_FENCE))
		return false;
	if (qp->ib.qp_type != IB_QPT_RC) {
		status = card_run_datagram(qp, wqe);
	} else if (wqe->opcode == IB_WR_REG_MR) {
		status = card_run_reg_mr(qp, wqe);
	} else if (wqe->opcode == IB_WR_LOCAL_INV) {
		if (!card_invalidate(qp, wqe->key)) {
			fault(qp, "LOCAL_INV of key %#x, which is no MR's", wqe->key);
			status = IB_WC_MW_BIND_ERR;
		}
	} else if (wqe->opcode != IB_WR_RDMA_READ) {
		status = card_run_connected(qp, wqe);
	} else if (!qp->max_reads) {
		fault(qp, "a Read, with an initiator depth of 0");
		status = IB_WC_LOC_QP_OP_ERR;
	} else if (qp->reads < qp->max_reads) {
		qp->reads++;
	} else {
		return false;
	}
	if (status) {
		/* Earlier WRs complete first, unless the failure has stopped the peer. */
		if (status != IB_WC_RETRY_EXC_ERR || qp->sq.done == qp->sq.next)
			fail_wqe(qp, qp->sq.next, status);
		return false;
	}
	if (qp->sq.done == qp->sq.next) {
		qp->ack_due = ack_us ? ktime_add_us(ktime_get(), ack_us) : 0;
		if (wqe->opcode != IB_WR_RDMA_READ)
			qp->give_up = 0;
	}
	qp->sq.next++;
	return true;
}

/* A Read's data moves as late as it may, so that a missing fence shows. */
static bool finish_wqe(struct card_qp *qp)
{
	struct card_wqe *wqe = wqe_at(&qp->sq, qp->sq.done);
	enum ib_wc_status status;

	if (qp->sq.done == qp->sq.next)
		return false;
	if (qp->ack_due && ktime_get() < qp->ack_due) {
		hrtimer_start(&qp->timer, qp->ack_due, HRTIMER_MODE_ABS);
		return false;
	}
	if (wqe->opcode == IB_WR_RDMA_READ) {
		status = card_run_connected(qp, wqe);
		if (status) {
			fail_wqe(qp, qp->sq.done, status);
			return false;
		}
		qp->reads--;
		qp->give_up = 0;
	}
	card_complete_send(qp, IB_WC_SUCCESS);
	return true;
}

static void run_qp(struct card_qp *qp)
{
	while (qp->state == IB_QPS_RTS &&
	       (start_wqe(qp) || (qp->state == IB_QPS_RTS && finish_wqe(qp))))
		;
	if (qp->state != IB_QPS_ERR)
		return;
	while (qp->sq.done != qp->sq.head)
		card_complete_send(qp, IB_WC_WR_FLUSH_ERR);
	while (qp->rq.done != qp->rq.head)
		card_complete_recv(qp, &(struct ib_wc){ .status = IB_WC_WR_FLUSH_ERR }, false);
}

/* Handlers run as from a card's interrupt: with interrupts off, and none of our locks. */
static void run_engine(struct tasklet_struct *unused)
{
	u64 began = ktime_get_ns();
	struct card_qp *qp;
	struct card_cq *cq;

	spin_lock_irq(&card_lock);
	while ((qp = list_first_entry_or_null(&rung_qps, struct card_qp, rung))) {
		list_del_init(&qp->rung);
		run_qp(qp);
		if (qp->has_event) {
			struct ib_event event = {
				.device = qp->ib.device, .element.qp = &qp->ib, .event = qp->event,
			};

			qp->has_event = false;
			spin_unlock(&card_lock);
			if (qp->ib.event_handler)
				qp->ib.event_handler(&event, qp->ib.qp_context);
			spin_lock(&card_lock);
		}
	}
	/* What an interrupt sets off is the host's work, not the card's. */
	card_count_engine_run(ktime_get_ns() - began);
	while ((cq = list_first_entry_or_null(&raised_cqs, struct card_cq, raised))) {
		list_del_init(&cq->raised);
		spin_unlock(&card_lock);
		if (cq->ib.comp_handler)
			cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
		spin_lock(&card_lock);
	}
	spin_unlock_irq(&card_lock);
}

enum hrtimer_restart card_timer_expired(struct hrtimer *timer)
{
	struct card_qp *qp = container_of(timer, struct card_qp, timer);

	guard(spinlock_irqsave)(&card_lock);
	if (qp->state == IB_QPS_RTS)
		card_wake_engine(qp);
	return HRTIMER_NORESTART;
}

/* Waits for a run that may have found an object before it was taken out. */
void card_await_engine(void)
{
	tasklet_unlock_wait(&engine);
}

void card_stop_engine(void)
{
	tasklet_kill(&engine);
}

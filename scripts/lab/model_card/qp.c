// SPDX-License-Identifier: GPL-2.0
/* Queue pairs and their states. */

#include "card.h"

bool card_roomy;
module_param_named(roomy, card_roomy, bool, 0644);
MODULE_PARM_DESC(roomy, "Round queues up to a power of two, as most drivers do");

DEFINE_XARRAY_ALLOC(card_qps);

/* Nothing promises a consumer more places than it asked for. */
static bool create_ring(struct card_ring *ring, u32 size, u32 bytes)
{
	ring->mask = roundup_pow_of_two(size ?: 1) - 1;
	ring->size = card_roomy ? ring->mask + 1 : size;
	ring->stride = sizeof(struct card_wqe) + ALIGN(bytes, 8);
	ring->entries = kvmalloc_array(ring->mask + 1, ring->stride, GFP_KERNEL);
	return ring->entries;
}

int card_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	struct card_qp *qp = to_card(qp, ibqp);
	struct ib_qp_cap *cap = &attr->cap;
	u32 sge_bytes = cap->max_send_sge * sizeof(struct ib_sge);
	static u32 next;
	int ret = -ENOMEM;

	if (attr->srq || attr->create_flags || (attr->qp_type != IB_QPT_RC &&
	    attr->qp_type != IB_QPT_UD && attr->qp_type != IB_QPT_GSI))
		return -EOPNOTSUPP;
	if (max(cap->max_send_wr, cap->max_recv_wr) > MAX_WR ||
	    max(cap->max_send_sge, cap->max_recv_sge) > MAX_SGE ||
	    cap->max_inline_data > MAX_INLINE)
		return -EINVAL;

	card_command(ibqp->pd, C_create_qp);
	INIT_LIST_HEAD(&qp->rung);
	hrtimer_setup(&qp->timer, card_timer_expired, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	qp->cap = *cap;
	qp->signal_all = attr->sq_sig_type == IB_SIGNAL_ALL_WR;
	/* Numbers go round, or the connection manager would take a new QP for a stale one. */
	if (create_ring(&qp->sq, cap->max_send_wr, max(sge_bytes, cap->max_inline_data)) &&
	    create_ring(&qp->rq, cap->max_recv_wr, cap->max_recv_sge * sizeof(struct ib_sge)))
		ret = xa_alloc_cyclic(&card_qps, &qp->index, qp, XA_LIMIT(GSI_QPN + 1, 0xffffff),
				      &next, GFP_KERNEL);
	if (ret < 0) {
		kvfree(qp->sq.entries);
		kvfree(qp->rq.entries);
		return ret;
	}
	ibqp->qp_num = attr->qp_type == IB_QPT_GSI ? GSI_QPN : qp->index;
	return 0;
}

/* As drivers do, this takes the QP's completions out of its CQs, unreported. */
static void reset_qp(struct card_qp *qp)
{
	struct card_cq *cqs[] = { to_card(cq, qp->ib.send_cq), to_card(cq, qp->ib.recv_cq) };

	for (int i = 0; i < ARRAY_SIZE(cqs); i++)
		for (u32 at = cqs[i]->tail; at != cqs[i]->head; at++)
			if (cqs[i]->entries[at & cqs[i]->mask].wc.qp == &qp->ib)
				cqs[i]->entries[at & cqs[i]->mask].ring = NULL;
	list_del_init(&qp->rung);
	qp->sq.tail = qp->sq.done = qp->sq.next = qp->sq.head;
	qp->rq.tail = qp->rq.done = qp->rq.head;
	qp->state = IB_QPS_RESET;
	qp->reads = 0;
	qp->give_up = 0;
}

int card_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		   struct ib_udata *udata)
{
	struct card_qp *qp = to_card(qp, ibqp);
	enum ib_qp_state state;

	card_command(ibqp->pd, C_modify_qp);
	guard(spinlock_irqsave)(&card_lock);
	state = mask & IB_QP_STATE ? attr->qp_state : qp->state;
	if (!ib_modify_qp_is_ok(qp->state, state, ibqp->qp_type, mask) || state == IB_QPS_SQD ||
	    (mask & IB_QP_MAX_QP_RD_ATOMIC && attr->max_rd_atomic > MAX_READS) ||
	    (mask & IB_QP_MAX_DEST_RD_ATOMIC && attr->max_dest_rd_atomic > MAX_READS))
		return -EINVAL;
	if (mask & IB_QP_ACCESS_FLAGS)
		qp->access = attr->qp_access_flags;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		qp->max_reads = attr->max_rd_atomic;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		qp->max_peer_reads = attr->max_dest_rd_atomic;
	if (mask & IB_QP_TIMEOUT)
		qp->timeout = attr->timeout & 31;
	if (mask & IB_QP_RETRY_CNT)
		qp->retries = attr->retry_cnt & 7;
	if (mask & IB_QP_DEST_QPN) {
		qp->peer = attr->dest_qp_num;
		/* The end that accepts is the first to be ready. */
		card_settle_counts(to_card(pd, ibqp->pd),
				   is_receiving(xa_load(&card_qps, qp->peer)) ? ACTIVE : PASSIVE);
	} else if (ibqp->qp_type != IB_QPT_RC) {
		card_settle_counts(to_card(pd, ibqp->pd), OTHER);
	}
	qp->state = state;
	if (state == IB_QPS_RESET)
		reset_qp(qp);
	else if (state == IB_QPS_ERR)
		card_wake_engine(qp);
	return 0;
}

int card_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		  struct ib_qp_init_attr *init)
{
	struct card_qp *qp = to_card(qp, ibqp);

	*init = (struct ib_qp_init_attr){ .cap = qp->cap, .qp_type = ibqp->qp_type };
	*attr = (struct ib_qp_attr){
		.qp_state = qp->state, .cur_qp_state = qp->state, .cap = qp->cap, .port_num = 1,
		.dest_qp_num = qp->peer, .qp_access_flags = qp->access, .path_mtu = IB_MTU_4096,
		.max_rd_atomic = qp->max_reads, .max_dest_rd_atomic = qp->max_peer_reads,
		.timeout = qp->timeout, .retry_cnt = qp->retries,
	};
	return 0;
}

int card_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct card_qp *qp = to_card(qp, ibqp);

	card_command(ibqp->pd, C_destroy_qp);
	xa_erase(&card_qps, qp->index);
	scoped_guard(spinlock_irqsave, &card_lock)
		reset_qp(qp);
	hrtimer_cancel(&qp->timer);
	card_await_engine();
	kvfree(qp->sq.entries);
	kvfree(qp->rq.entries);
	return 0;
}

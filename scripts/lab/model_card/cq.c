// SPDX-License-Identifier: GPL-2.0
/* Completion queues. */

#include "card.h"

static void put_cqe(struct card_qp *qp, struct card_ring *ring, struct ib_wc *wc, bool solicited)
{
	struct card_cq *cq = to_card(cq, ring == &qp->sq ? qp->ib.send_cq : qp->ib.recv_cq);

	if (cq->overrun || cq->head - cq->tail == cq->ib.cqe) {
		if (!cq->overrun)
			fault(qp, "its CQ of %d has overflowed", cq->ib.cqe);
		cq->overrun = true;
		if (qp->state != IB_QPS_ERR)
			card_break_qp(qp, IB_EVENT_QP_FATAL);
		return;
	}
	wc->qp = &qp->ib;
	/* A failed completion has only an ID and a status: nobody may rely on more. */
	if (wc->status) {
		wc->opcode = 0x5a;
		wc->byte_len = 0x5a5a5a5a;
		COUNT(qp, flushed)++;
	} else if (ring == &qp->sq) {
		COUNT(qp, send_cqes)++;
	} else {
		COUNT(qp, recv_cqes)++;
	}
	cq->entries[cq->head++ & cq->mask] = (struct card_cqe){ *wc, ring, ring->done };
	if (cq->armed && (!cq->solicited_only || solicited || wc->status)) {
		cq->armed = false;
		COUNT(qp, interrupts)++;
		card_raise(cq);
	}
}

void card_complete_send(struct card_qp *qp, enum ib_wc_status status)
{
	static const enum ib_wc_opcode opcodes[] = {
		[IB_WR_SEND] = IB_WC_SEND, [IB_WR_SEND_WITH_INV] = IB_WC_SEND,
		[IB_WR_RDMA_WRITE] = IB_WC_RDMA_WRITE, [IB_WR_RDMA_READ] = IB_WC_RDMA_READ,
		[IB_WR_LOCAL_INV] = IB_WC_LOCAL_INV, [IB_WR_REG_MR] = IB_WC_REG_MR,
	};
	struct card_wqe *wqe = wqe_at(&qp->sq, qp->sq.done++);

	if (status || qp->signal_all || wqe->flags & IB_SEND_SIGNALED)
		put_cqe(qp, &qp->sq, &(struct ib_wc){ .wr_id = wqe->id, .status = status,
			.opcode = opcodes[wqe->opcode], .byte_len = wqe->length }, false);
}

void card_complete_recv(struct card_qp *qp, struct ib_wc *wc, bool solicited)
{
	wc->wr_id = wqe_at(&qp->rq, qp->rq.done++)->id;
	wc->opcode = IB_WC_RECV;
	put_cqe(qp, &qp->rq, wc, solicited);
}

/* Only this gives places back to a queue: those of unsignalled WRs go with a later one. */
int card_poll_cq(struct ib_cq *ibcq, int most, struct ib_wc *wc)
{
	struct card_cq *cq = to_card(cq, ibcq);
	int count = 0;

	guard(spinlock_irqsave)(&card_lock);
	while (count < most && cq->tail != cq->head) {
		struct card_cqe *cqe = &cq->entries[cq->tail++ & cq->mask];

		if (!cqe->ring)
			continue;
		cqe->ring->tail = cqe->tail;
		wc[count++] = cqe->wc;
	}
	if (count)
		COUNT(to_card(qp, wc->qp), polls)++;
	return count;
}

int card_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	struct card_cq *cq = to_card(cq, ibcq);

	guard(spinlock_irqsave)(&card_lock);
	cq->solicited_only = (flags & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED &&
			     (!cq->armed || cq->solicited_only);
	cq->armed = true;
	return flags & IB_CQ_REPORT_MISSED_EVENTS && cq->tail != cq->head;
}

int card_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		   struct uverbs_attr_bundle *attrs)
{
	struct card_cq *cq = to_card(cq, ibcq);

	if (attr->flags || !attr->cqe || attr->cqe > ibcq->device->attrs.max_cqe)
		return -EINVAL;
	INIT_LIST_HEAD(&cq->raised);
	cq->mask = roundup_pow_of_two(attr->cqe) - 1;
	ibcq->cqe = card_roomy ? cq->mask + 1 : attr->cqe;
	cq->entries = kvcalloc(cq->mask + 1, sizeof(*cq->entries), GFP_KERNEL);
	return cq->entries ? 0 : -ENOMEM;
}

int card_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct card_cq *cq = to_card(cq, ibcq);

	scoped_guard(spinlock_irqsave, &card_lock)
		list_del_init(&cq->raised);
	card_await_engine();
	kvfree(cq->entries);
	return 0;
}

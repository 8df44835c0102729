// SPDX-License-Identifier: GPL-2.0
/* Posting: the driver's part, which checks a WR and copies it into the queue. */

#include "card.h"

/* Clearing all of it would show in a profile. */
static void begin_wqe(struct card_wqe *wqe, u64 id, u32 flags)
{
	wqe->id = id;
	wqe->flags = flags;
	wqe->length = 0;
}

/* Drivers leave out empty SGEs, because to a card a length of 0 means 2 GiB. */
static void copy_sges(struct card_wqe *wqe, const struct ib_sge *sge, int count)
{
	for (struct ib_sge *to = wqe->sge; count; count--, sge++) {
		if (sge->length)
			*to++ = *sge;
		wqe->length += sge->length;
	}
}

static const char *build_send(struct card_qp *qp, const struct ib_send_wr *wr)
{
	struct card_wqe *wqe = wqe_at(&qp->sq, qp->sq.head);
	struct card_mr *mr;

	begin_wqe(wqe, wr->wr_id, wr->send_flags);
	wqe->opcode = wr->opcode;
	if (qp->state != IB_QPS_RTS && qp->state != IB_QPS_ERR)
		return "the QP is not ready to send";
	COUNT(qp, fenced) += !!(wr->send_flags & IB_SEND_FENCE);
	switch (wr->opcode) {
	case IB_WR_REG_MR:
		mr = to_card(mr, reg_wr(wr)->mr);
		wqe->key = reg_wr(wr)->key;
		wqe->address = mr->ib.iova;
		wqe->length = mr->ib.length;
		wqe->reg.access = reg_wr(wr)->access;
		wqe->reg.page_shift = ilog2(mr->ib.page_size);
		wqe->reg.nr_pages = mr->nr_staged;
		COUNT(qp, reg_mr)++;
		return wqe->key >> 8 == mr->key >> 8 ? NULL : "the key is another MR's";
	case IB_WR_LOCAL_INV:
		wqe->key = wr->ex.invalidate_rkey;
		COUNT(qp, local_inv)++;
		return NULL;
	case IB_WR_SEND_WITH_INV:
		wqe->key = wr->ex.invalidate_rkey;
		COUNT(qp, send_inv)++;
		break;
	case IB_WR_SEND:
		if (qp->ib.qp_type != IB_QPT_RC) {
			wqe->ud.from = to_card(ah, ud_wr(wr)->ah)->from;
			wqe->ud.to = to_card(ah, ud_wr(wr)->ah)->to;
			wqe->ud.vlan = to_card(ah, ud_wr(wr)->ah)->vlan;
			wqe->ud.index = ud_wr(wr)->remote_qpn;
			if (wqe->ud.index == GSI_QPN)
				wqe->ud.index = to_card(ah, ud_wr(wr)->ah)->gsi;
		}
		COUNT(qp, send)++;
		break;
	case IB_WR_RDMA_READ:
	case IB_WR_RDMA_WRITE:
		wqe->key = rdma_wr(wr)->rkey;
		wqe->address = rdma_wr(wr)->remote_addr;
		COUNT(qp, read) += wr->opcode == IB_WR_RDMA_READ;
		COUNT(qp, write) += wr->opcode == IB_WR_RDMA_WRITE;
		break;
	default:
		return "an unknown opcode";
	}
	if (wr->num_sge > qp->cap.max_send_sge)
		return "too many SGEs";
	if (!(wr->send_flags & IB_SEND_INLINE)) {
		copy_sges(wqe, wr->sg_list, wr->num_sge);
		return NULL;
	}
	for (struct ib_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
		if (wr->opcode == IB_WR_RDMA_READ ||
		    wqe->length + sge->length > qp->cap.max_inline_data)
			return "that cannot be inline";
		/* The driver copies it, so this is a CPU address and the lkey is not used. */
		memcpy((void *)wqe->sge + wqe->length, (void *)(uintptr_t)sge->addr, sge->length);
		wqe->length += sge->length;
	}
	COUNT(qp, inlined)++;
	return NULL;
}

int card_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		   const struct ib_send_wr **bad)
{
	struct card_qp *qp = to_card(qp, ibqp);

	guard(spinlock_irqsave)(&card_lock);
	COUNT(qp, send_doorbells)++;
	card_wake_engine(qp);
	for (; wr; wr = wr->next, qp->sq.head++) {
		bool full = qp->sq.head - qp->sq.tail == qp->sq.size;
		const char *why = full ? "the queue is full" : build_send(qp, wr);

		if (why) {
			fault(qp, "cannot post opcode %d: %s", wr->opcode, why);
			*bad = wr;
			return full ? -ENOMEM : -EINVAL;
		}
	}
	return 0;
}

int card_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		   const struct ib_recv_wr **bad)
{
	struct card_qp *qp = to_card(qp, ibqp);

	guard(spinlock_irqsave)(&card_lock);
	COUNT(qp, recv_doorbells)++;
	if (qp->state == IB_QPS_ERR)
		card_wake_engine(qp);
	for (; wr; wr = wr->next, qp->rq.head++) {
		bool full = qp->rq.head - qp->rq.tail == qp->rq.size;
		struct card_wqe *wqe = wqe_at(&qp->rq, qp->rq.head);

		if (full || qp->state == IB_QPS_RESET || wr->num_sge > qp->cap.max_recv_sge) {
			fault(qp, "cannot post a receive%s", full ? ": the queue is full" : "");
			*bad = wr;
			return full ? -ENOMEM : -EINVAL;
		}
		begin_wqe(wqe, wr->wr_id, 0);
		copy_sges(wqe, wr->sg_list, wr->num_sge);
		COUNT(qp, recv)++;
	}
	return 0;
}

// SPDX-License-Identifier: GPL-2.0
/* What a Send, an RDMA Read or an RDMA Write does at the other end. */

#include "card.h"

#include <linux/if_vlan.h>
#include <net/ipv6.h>

static bool unplugged;
module_param(unplugged, bool, 0644);
MODULE_PARM_DESC(unplugged, "Lose all that is sent, while the ports stay up");

/* The engine's alone, and too large for its stack. One more, for a datagram's header. */
static struct card_span near[MAX_SGE + 1], far[MAX_SGE];

/* Puts what near[] holds in the next receive of @peer, and completes that with @wc. */
static enum ib_wc_status deliver(struct card_qp *peer, struct card_wqe *wqe, struct ib_wc *wc)
{
	struct card_wqe *recv = wqe_at(&peer->rq, peer->rq.done);

	if (wc->byte_len > recv->length) {
		refuse(peer, "%u bytes came for a receive of %llu", wc->byte_len, recv->length);
		wc->status = IB_WC_LOC_LEN_ERR;
	} else if (!card_check_sges(peer, recv, wc->byte_len, IB_ACCESS_LOCAL_WRITE, far,
				    &COUNT(peer, recv_sges))) {
		wc->status = IB_WC_LOC_PROT_ERR;
	} else if (wqe->opcode == IB_WR_SEND_WITH_INV && !card_invalidate(peer, wqe->key)) {
		refuse(peer, "key %#x cannot be invalidated", wqe->key);
		wc->status = IB_WC_LOC_ACCESS_ERR;
	} else {
		card_copy_spans(far, near, wc->byte_len);
	}
	if (wqe->opcode == IB_WR_SEND_WITH_INV) {
		wc->wc_flags |= IB_WC_WITH_INVALIDATE;
		wc->ex.invalidate_rkey = wqe->key;
	}
	card_complete_recv(peer, wc, wqe->flags & IB_SEND_SOLICITED);
	if (!wc->status)
		return IB_WC_SUCCESS;
	peer->state = IB_QPS_ERR;
	card_wake_engine(peer);
	return wc->status == IB_WC_LOC_LEN_ERR ? IB_WC_REM_INV_REQ_ERR : IB_WC_REM_OP_ERR;
}

enum ib_wc_status card_run_datagram(struct card_qp *qp, struct card_wqe *wqe)
{
	struct card_qp *peer = xa_load(&card_qps, wqe->ud.index);
	union rdma_network_hdr header = {};
	struct ib_wc wc = {
		.byte_len = sizeof(header) + wqe->length, .src_qp = qp->ib.qp_num, .port_num = 1,
		.wc_flags = IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE,
	};

	if (!card_check_sges(qp, wqe, wqe->length, 0, near + 1, &COUNT(qp, send_sges)))
		return IB_WC_LOC_PROT_ERR;
	if (unplugged || !is_receiving(peer) || peer->ib.qp_type == IB_QPT_RC ||
	    peer->rq.done == peer->rq.head)
		return IB_WC_SUCCESS;

	if (wqe->ud.vlan < VLAN_N_VID) {
		wc.wc_flags |= IB_WC_WITH_VLAN;
		wc.vlan_id = wqe->ud.vlan;
	}
	/* The connection manager answers to the addresses that it finds here. */
	if (ipv6_addr_v4mapped((struct in6_addr *)&wqe->ud.to)) {
		wc.network_hdr_type = RDMA_NETWORK_IPV4;
		header.roce4grh.version = 4;
		memcpy(&header.roce4grh.saddr, wqe->ud.from.raw + 12, 4);
		memcpy(&header.roce4grh.daddr, wqe->ud.to.raw + 12, 4);
	} else {
		wc.network_hdr_type = RDMA_NETWORK_IPV6;
		header.ibgrh.version_tclass_flow = cpu_to_be32(6 << 28);
		header.ibgrh.sgid = wqe->ud.from;
		header.ibgrh.dgid = wqe->ud.to;
	}
	near[0] = (struct card_span){ NULL, (uintptr_t)&header, sizeof(header) };
	deliver(peer, wqe, &wc);
	return IB_WC_SUCCESS;
}

/* IB_WC_RETRY_EXC_ERR only means that nobody answered this try. */
enum ib_wc_status card_run_connected(struct card_qp *qp, struct card_wqe *wqe)
{
	bool read = wqe->opcode == IB_WR_RDMA_READ;
	u32 access = read ? IB_ACCESS_REMOTE_READ : IB_ACCESS_REMOTE_WRITE;
	struct card_qp *peer = xa_load(&card_qps, qp->peer);
	const char *why;

	if (unplugged || !is_receiving(peer) || peer->peer != qp->ib.qp_num)
		return IB_WC_RETRY_EXC_ERR;
	if (!card_check_sges(qp, wqe, wqe->length, read ? IB_ACCESS_LOCAL_WRITE : 0, near,
			     &COUNT(qp, send_sges)))
		return IB_WC_LOC_PROT_ERR;
	COUNT(qp, bytes) += wqe->length;

	if (!read && wqe->opcode != IB_WR_RDMA_WRITE) {
		if (peer->rq.done != peer->rq.head)
			return deliver(peer, wqe, &(struct ib_wc){ .byte_len = wqe->length });
		refuse(qp, "a Send found no receive");
		return IB_WC_RNR_RETRY_EXC_ERR;
	}
	if (!(peer->access & access) || (read && qp->reads > peer->max_peer_reads)) {
		refuse(qp, "the peer's QP allows access %#x and %u Reads, not %#x and %u",
		       peer->access, peer->max_peer_reads, access, qp->reads);
		card_break_qp(peer, IB_EVENT_QP_REQ_ERR);
		return IB_WC_REM_INV_REQ_ERR;
	}
	far[0] = (struct card_span){ NULL, wqe->address, wqe->length };
	why = wqe->length ? card_check_key(peer, wqe->key, access, far) : NULL;
	if (why) {
		refuse(peer, "rkey %#x %s (%llu bytes)", wqe->key, why, wqe->length);
		card_break_qp(peer, IB_EVENT_QP_ACCESS_ERR);
		return IB_WC_REM_ACCESS_ERR;
	}
	card_copy_spans(read ? near : far, read ? far : near, wqe->length);
	return IB_WC_SUCCESS;
}

/* SPDX-License-Identifier: GPL-2.0 */
/* Every use of the RDMA core's private members, and why there is no other way. */
#ifndef _SMBDIRECT_CORE_INTERNALS_H
#define _SMBDIRECT_CORE_INTERNALS_H

#include <linux/irq_poll.h>
#include <rdma/rdma_cm.h>

#include "addr.h"

/* The connection manager has no calls to read an id's addresses. */
static inline union smbdirect_addr smbdirect_id_local(const struct rdma_cm_id *id)
{
	union smbdirect_addr addr = { .storage = id->route.addr.src_addr };

	/* An InfiniBand or RoCE request carries no scope, and interfaces can share fe80::1. */
	if (addr.sa.sa_family == AF_INET6 && !addr.v6.sin6_scope_id)
		addr.v6.sin6_scope_id = ipv6_iface_scope_id(&addr.v6.sin6_addr,
							    id->route.addr.dev_addr.bound_dev_if);
	return addr;
}

static inline union smbdirect_addr smbdirect_id_peer(const struct rdma_cm_id *id)
{
	return (union smbdirect_addr) { .storage = id->route.addr.dst_addr };
}

/*
 * Where a connect request comes from. On RoCE its sender may name any address,
 * but our packets go to the path's GID, which is an address too.
 */
static inline union smbdirect_addr smbdirect_id_source(const struct rdma_cm_id *id)
{
	union smbdirect_addr addr = smbdirect_id_peer(id);
	struct sa_path_rec *path = id->route.path_rec;
	__be16 port = *smbdirect_addr_port(&addr);

	if (path && sa_path_is_roce(path)) {
		rdma_gid2ip((struct sockaddr *)&addr.storage, &path->dgid);
		*smbdirect_addr_port(&addr) = port;
	}
	if (addr.sa.sa_family == AF_INET6)
		addr.v6.sin6_scope_id = ipv6_iface_scope_id(&addr.v6.sin6_addr,
							    id->route.addr.dev_addr.bound_dev_if);
	return addr;
}

/* Nor for the interface and GID that it has bound an id to. */
static inline const struct rdma_dev_addr *smbdirect_id_binding(const struct rdma_cm_id *id)
{
	return &id->route.addr.dev_addr;
}

/* Nor for the path that it has resolved or been sent. NULL on iWARP. */
static inline struct sa_path_rec *smbdirect_id_path(const struct rdma_cm_id *id)
{
	return id->route.path_rec;
}

/*
 * It gives an accepted QP the client's traffic class, with no way to ask for
 * another. But it leaves a QP to its owner if the id does not know of it.
 */
static inline struct ib_qp *smbdirect_id_swap_qp(struct rdma_cm_id *id, struct ib_qp *qp)
{
	swap(id->qp, qp);
	return qp;
}

/*
 * The port depends on the fabric, which only resolving the address reveals. The
 * connection manager first uses it for the route.
 */
static inline void smbdirect_id_set_peer_port(struct rdma_cm_id *id, __be16 port)
{
	*smbdirect_addr_port((union smbdirect_addr *)&id->route.addr.dst_addr) = port;
}

/* rdma_rw does not export its rule for using MRs, which force_mr overrides. */
static inline bool smbdirect_qp_has_rw_mrs(const struct ib_qp *qp)
{
	return !list_empty(&qp->rdma_mrs);
}

/*
 * The softirq declares a poll over and only then rearms the CQ, which
 * ib_free_cq() does not wait for. A server may be closing thousands, each in a worker
 * that others need, so a normal grace period would be too slow.
 */
static inline void smbdirect_cq_await_softirq(struct ib_cq *cq)
{
	if (cq->poll_ctx != IB_POLL_SOFTIRQ)
		return;
	irq_poll_disable(&cq->iop);
	synchronize_rcu_expedited();
	irq_poll_enable(&cq->iop);
}

#endif /* _SMBDIRECT_CORE_INTERNALS_H */

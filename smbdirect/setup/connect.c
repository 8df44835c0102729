// SPDX-License-Identifier: GPL-2.0
/* The connecting side, step by step in the caller's thread. */

#include <linux/sched/mm.h>
#include <net/net_namespace.h>

#include "../core/device.h"
#include "../core/internals.h"
#include "../core/options.h"
#include "../data/queue.h"
#include "cm.h"
#include "dial.h"
#include "handshake.h"
#include "lifetime.h"
#include "route.h"

#define ADDR_EVENTS	(BIT(RDMA_CM_EVENT_ADDR_RESOLVED) | BIT(RDMA_CM_EVENT_ADDR_ERROR))
#define FIRST_SLICE_MS	50
#define PORT_TRIES	16

/* @ret is from the call that should lead to one of @events. */
static int await_cm_event(struct smbdirect_conn *conn, int ret, unsigned long events)
{
	/* Let the connection manager's own time-out speak first. */
	long timeout = conn->options.connect_timeout + (events & ADDR_EVENTS ? HZ : 0);

	scoped_guard(spinlock_irq, &conn->lock) {
		while (!ret && !conn->error && !(conn->cm_events & events))
			ret = smbdirect_sleep(conn, &conn->wait, TASK_INTERRUPTIBLE,
					      &timeout);
		if (conn->error)
			return conn->error;
	}
	if (ret == -ERESTARTSYS)
		return smbdirect_fail_interrupted(conn);
	return ret ? smbdirect_route_fail(conn, ret == -EAGAIN ? -ETIMEDOUT : ret) : 0;
}

/*
 * The RDMA core misses a neighbour's answer that comes very quickly, and looks
 * again only when its time is up. So give it the time in growing slices.
 */
static int resolve_address(struct smbdirect_conn *conn, struct sockaddr *peer)
{
	unsigned int left = jiffies_to_msecs(conn->options.connect_timeout);
	unsigned int slice;
	int ret;

	for (slice = FIRST_SLICE_MS; left; left -= slice, slice *= 2) {
		slice = min(slice, left);
		ret = rdma_resolve_addr(conn->cm_id, NULL, peer, slice);
		ret = await_cm_event(conn, ret, ADDR_EVENTS);
		if (ret || conn->cm_events & BIT(RDMA_CM_EVENT_ADDR_RESOLVED))
			return ret;
		scoped_guard(spinlock_irq, &conn->lock)
			conn->cm_events = 0;
	}
	return smbdirect_route_fail(conn, -ETIMEDOUT);
}

static int resolve_peer(struct smbdirect_conn *conn)
{
	unsigned int ms = jiffies_to_msecs(conn->options.connect_timeout);
	enum smbdirect_fabric fabric = conn->options.fabric;
	union smbdirect_addr local = conn->local;
	union smbdirect_addr peer = conn->peer;
	struct rdma_cm_id *id;
	int ret;

	/* Spare the caller a wait for ARP that cannot lead anywhere. */
	if (!smbdirect_device_exists(conn->net, fabric))
		return smbdirect_route_fail(conn, -ENODEV);

	id = smbdirect_cm_create_id(conn->net, smbdirect_cm_event, conn, fabric);
	if (IS_ERR(id))
		return smbdirect_fail_local(conn, PTR_ERR(id), "create an RDMA endpoint");
	conn->cm_id = id;

	if (local.sa.sa_family) {
		ret = rdma_bind_addr(id, &local.sa);
		if (ret)
			return smbdirect_fail_local(conn, ret, "use the local address");
	}
	ret = resolve_address(conn, &peer.sa);
	if (ret)
		return ret;
	if (!smbdirect_device_is(id->device, fabric))
		return smbdirect_route_fail(conn, -ENODEV);

	fabric = smbdirect_device_fabric(id->device);
	if (!*smbdirect_addr_port(&peer))
		smbdirect_id_set_peer_port(id, smbdirect_fabric_port(fabric));
	smbdirect_cm_bind_device(conn);

	ret = rdma_resolve_route(id, ms);
	return await_cm_event(conn, ret, BIT(RDMA_CM_EVENT_ROUTE_RESOLVED));
}

static int await_response(struct smbdirect_conn *conn)
{
	long timeout = conn->options.negotiate_timeout;
	int ret = 0;

	scoped_guard(spinlock_irq, &conn->lock) {
		while (!ret && !conn->error && !conn->handshake->received)
			ret = smbdirect_sleep(conn, &conn->wait, TASK_INTERRUPTIBLE,
					      &timeout);
		if (conn->error)
			return conn->error;
	}
	if (ret == -ERESTARTSYS)
		return smbdirect_fail_interrupted(conn);
	if (ret)
		return smbdirect_fail(conn, -ETIMEDOUT, SMBDIRECT_CAUSE_NEGOTIATE_TIMEOUT,
				      "no Negotiate Response within %u ms",
				      jiffies_to_msecs(conn->options.negotiate_timeout));
	return 0;
}

/* Each step ends the connection if it fails. */
static int set_up_client(struct smbdirect_conn *conn)
{
	int ret;

	ret = resolve_peer(conn);
	if (!ret)
		ret = smbdirect_queue_create(conn);
	if (!ret)
		ret = smbdirect_handshake_prepare(conn);
	if (!ret)
		ret = smbdirect_dial(conn);
	if (!ret)
		ret = await_cm_event(conn, 0, BIT(RDMA_CM_EVENT_ESTABLISHED));
	if (!ret)
		ret = smbdirect_handshake_request(conn);
	if (!ret)
		ret = await_response(conn);
	if (!ret)
		ret = smbdirect_handshake_finish(conn);
	return ret;
}

static struct smbdirect_conn *try_connect(struct net *net, const union smbdirect_addr *local,
					  const union smbdirect_addr *peer,
					  const struct smbdirect_options *options, bool redial)
{
	struct smbdirect_conn *conn = smbdirect_conn_alloc(net, options, NULL);
	int ret;

	if (!conn)
		return ERR_PTR(-ENOMEM);

	smbdirect_conn_get(conn);
	scoped_guard(spinlock_irq, &conn->lock) {
		conn->local = *local;
		conn->peer = *peer;
		conn->redial = redial;
	}
	conn->quiet = options->flags & SMBDIRECT_OPT_TRIES_BOTH &&
		      !smbdirect_route_suits(conn);

	ret = set_up_client(conn);
	complete(&conn->setup_done);
	if (!ret)
		return conn;

	/* Teardown is quick, unless a driver is still waiting for the peer. */
	wait_for_completion_timeout(&conn->released, HZ);
	ret = smbdirect_conn_error(conn);
	smbdirect_conn_put(conn);
	return ERR_PTR(ret);
}

struct smbdirect_conn *
smbdirect_conn_connect(struct net *net, const struct sockaddr *local,
		       const struct sockaddr *peer,
		       const struct smbdirect_options *options)
{
	union smbdirect_addr from = {}, to;
	struct smbdirect_options resolved;
	struct smbdirect_conn *conn;
	unsigned int noio, tries;
	int ret;

	ret = smbdirect_options_resolve(&resolved, options, false);
	if (!ret)
		ret = smbdirect_addr_copy(&to, peer);
	if (!ret && local)
		ret = local->sa_family == peer->sa_family ?
		      smbdirect_addr_copy(&from, local) : -EAFNOSUPPORT;
	if (ret)
		return ERR_PTR(ret);

	/*
	 * The connection manager picks a port without asking TCP, whose ports
	 * iWARP shares. Only a new id can have another.
	 */
	tries = from.v4.sin_port ? 1 : PORT_TRIES;

	/* This may be a reconnect that writeback is waiting for. */
	noio = memalloc_noio_save();
	do {
		conn = try_connect(net, &from, &to, &resolved, --tries);
	} while (tries && conn == ERR_PTR(-EADDRINUSE));
	memalloc_noio_restore(noio);
	return conn;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_connect);

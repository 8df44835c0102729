// SPDX-License-Identifier: GPL-2.0
/* The connecting side, step by step, in the caller's thread or in one of its own. */

#include <linux/kthread.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <net/net_namespace.h>

#include "../core/device.h"
#include "../core/internals.h"
#include "../core/options.h"
#include "../core/tuning.h"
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
	if (conn->options.tos)
		rdma_set_service_type(id, conn->options.tos);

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
static int reach_peer(struct smbdirect_conn *conn)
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
		ret = await_cm_event(conn, 0,
				     BIT(RDMA_CM_EVENT_ESTABLISHED) | SMBDIRECT_PORT_TAKEN);
	return ret;
}

/* Undoes a reach_peer() of which the peer has seen nothing. */
static void start_over(struct smbdirect_conn *conn, const union smbdirect_addr *local,
		       const union smbdirect_addr *peer)
{
	smbdirect_dial_stop(conn);
	smbdirect_queue_drain(conn);
	smbdirect_queue_destroy(conn);
	smbdirect_handshake_destroy(conn);
	ib_dealloc_pd(conn->pd);
	conn->pd = NULL;
	smbdirect_cm_destroy_id(conn->cm_id);
	conn->cm_id = NULL;

	guard(spinlock_irq)(&conn->lock);
	conn->cm_events = 0;
	conn->local = *local;
	conn->peer = *peer;
}

/*
 * The connection manager picks a port without asking TCP, whose ports iWARP
 * shares. Only a new id can have another.
 */
static int reach_peer_from_free_port(struct smbdirect_conn *conn)
{
	union smbdirect_addr local = conn->local, peer = conn->peer;
	unsigned int tries = local.v4.sin_port ? 1 : PORT_TRIES;
	int ret;

	for (;;) {
		conn->redial = --tries;
		ret = reach_peer(conn);
		if (ret || !(READ_ONCE(conn->cm_events) & SMBDIRECT_PORT_TAKEN))
			return ret;
		start_over(conn, &local, &peer);
	}
}

static int set_up_client(void *data)
{
	/* This may be a reconnect that writeback is waiting for. */
	unsigned int noio = memalloc_noio_save();
	struct smbdirect_conn *conn = data;
	int ret;

	conn->quiet = conn->options.flags & SMBDIRECT_OPT_TRIES_BOTH &&
		      !smbdirect_route_suits(conn);
	ret = reach_peer_from_free_port(conn);
	if (!ret)
		ret = smbdirect_handshake_request(conn);
	if (!ret)
		ret = await_response(conn);
	if (!ret)
		ret = smbdirect_handshake_finish(conn);
	memalloc_noio_restore(noio);
	complete(&conn->setup_done);
	return ret;
}

/* With a reference for the caller. */
static struct smbdirect_conn *create_client(struct net *net, const struct sockaddr *local,
					    const struct sockaddr *peer,
					    const struct smbdirect_options *options)
{
	union smbdirect_addr from = {}, to;
	struct smbdirect_options resolved;
	struct smbdirect_conn *conn;
	unsigned int noio;
	int ret;

	ret = smbdirect_options_resolve(&resolved, options, false);
	if (!ret)
		ret = smbdirect_addr_copy(&to, peer);
	if (!ret && local)
		ret = local->sa_family == peer->sa_family ?
		      smbdirect_addr_copy(&from, local) : -EAFNOSUPPORT;
	if (ret)
		return ERR_PTR(ret);

	smbdirect_tuning_apply(&resolved);
	noio = memalloc_noio_save();
	conn = smbdirect_conn_alloc(net, &resolved, NULL);
	memalloc_noio_restore(noio);
	if (!conn)
		return ERR_PTR(-ENOMEM);

	guard(spinlock_irq)(&conn->lock);
	conn->local = from;
	conn->peer = to;
	return smbdirect_conn_get(conn);
}

struct smbdirect_conn *
smbdirect_conn_connect(struct net *net, const struct sockaddr *local,
		       const struct sockaddr *peer,
		       const struct smbdirect_options *options)
{
	struct smbdirect_conn *conn = create_client(net, local, peer, options);
	int ret;

	if (IS_ERR(conn) || !set_up_client(conn))
		return conn;

	/* Teardown is quick, unless a driver is still waiting for the peer. */
	wait_for_completion_timeout(&conn->released, HZ);
	ret = smbdirect_conn_error(conn);
	smbdirect_conn_put(conn);
	return ERR_PTR(ret);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_connect);

/* A thread, since a work item would wait behind other connects to a hung server. */
struct smbdirect_conn *
smbdirect_conn_connect_async(struct net *net, const struct sockaddr *local,
			     const struct sockaddr *peer,
			     const struct smbdirect_options *options)
{
	struct smbdirect_conn *conn = create_client(net, local, peer, options);
	struct task_struct *task;

	if (IS_ERR(conn))
		return conn;

	task = kthread_create(set_up_client, conn, "smbdirect-conn");
	if (IS_ERR(task)) {
		smbdirect_fail_local(conn, PTR_ERR(task), "start a thread");
		complete(&conn->setup_done);
		return conn;
	}
	conn->connector = get_task_struct(task);
	wake_up_process(task);
	return conn;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_connect_async);

// SPDX-License-Identifier: GPL-2.0
/* The listening side, from a connect request to accept. */

#include <linux/slab.h>
#include <net/net_namespace.h>

#include "../compat.h"
#include "../core/options.h"
#include "../core/pernet.h"
#include "../data/queue.h"
#include "../protocol/depths.h"
#include "../data/timer.h"
#include "admission.h"
#include "backlog.h"
#include "cm.h"
#include "handshake.h"
#include "listen.h"

#define DEFAULT_BACKLOG	128
#define MAX_BACKLOG	1024

static struct smbdirect_backlog *backlog_of(struct smbdirect_endpoints *set)
{
	return container_of(set, struct smbdirect_listener, endpoints)->backlog;
}

static void accept_rdma(struct smbdirect_conn *conn, const struct rdma_conn_param *request)
{
	u8 header[SMBDIRECT_DEPTHS_SIZE];
	struct rdma_conn_param reply;
	int ret;

	if (smbdirect_queue_create(conn) || smbdirect_handshake_prepare(conn))
		return;
	ret = smbdirect_cm_take_request(conn, request);
	if (ret < 0)
		return;

	smbdirect_cm_param(conn, &reply, ret ? header : NULL);
	smbdirect_timer_await_request(conn);
	ret = smbdirect_cm_accept(conn, &reply);
	if (ret)
		smbdirect_fail_local(conn, ret, "accept the RDMA connection");
}

static int take_connect_request(struct smbdirect_endpoints *set, struct rdma_cm_id *id,
				const struct rdma_conn_param *param)
{
	struct smbdirect_backlog *backlog = backlog_of(set);
	struct smbdirect_conn *conn = smbdirect_admit(backlog, set->net, id);

	if (IS_ERR(conn))
		return PTR_ERR(conn);

	/* The teardown outlasts this handler: it destroys the id. */
	conn->cm_id = id;
	id->context = conn;
	id->event_handler = smbdirect_cm_event;
	smbdirect_cm_bind_device(conn);
	smbdirect_backlog_add(backlog, conn);
	accept_rdma(conn, param);
	complete(&conn->setup_done);
	return 0;
}

static void endpoints_gone(struct smbdirect_endpoints *set)
{
	smbdirect_backlog_stop(backlog_of(set), -ENODEV);
}

static const struct smbdirect_endpoint_ops endpoint_ops = {
	.request = take_connect_request,
	.gone = endpoints_gone,
};

struct smbdirect_conn *
smbdirect_listener_accept(struct smbdirect_listener *listener, long timeout)
{
	struct smbdirect_backlog *backlog = listener->backlog;
	struct smbdirect_conn *conn;
	long ret;

	ret = wait_event_interruptible_timeout(backlog->wait,
					       (conn = smbdirect_backlog_take(backlog)),
					       max(timeout, 0L));
	if (conn)
		return conn;
	return ERR_PTR(ret ?: -EAGAIN);
}
EXPORT_SYMBOL_GPL(smbdirect_listener_accept);

__poll_t smbdirect_listener_poll(struct smbdirect_listener *listener)
{
	return smbdirect_backlog_poll(listener->backlog);
}
EXPORT_SYMBOL_GPL(smbdirect_listener_poll);

void smbdirect_listener_set_notify(struct smbdirect_listener *listener,
				   smbdirect_notify_t notify, void *context)
{
	struct smbdirect_backlog *backlog = listener->backlog;

	guard(spinlock_irqsave)(&backlog->lock);
	backlog->notify = notify;
	backlog->notify_context = context;
}
EXPORT_SYMBOL_GPL(smbdirect_listener_set_notify);

int smbdirect_listener_set_options(struct smbdirect_listener *listener,
				   const struct smbdirect_options *options)
{
	struct smbdirect_backlog *backlog = listener->backlog;
	struct smbdirect_options resolved;
	int ret;

	ret = smbdirect_options_resolve(&resolved, options, true);
	if (ret)
		return ret;

	guard(spinlock_irqsave)(&backlog->lock);
	resolved.flags = backlog->options.flags;
	resolved.fabric = backlog->options.fabric;
	resolved.tos = backlog->options.tos;
	backlog->options = resolved;
	return 0;
}
EXPORT_SYMBOL_GPL(smbdirect_listener_set_options);

void smbdirect_listener_shutdown(struct smbdirect_listener *listener)
{
	smbdirect_backlog_stop(listener->backlog, -ESHUTDOWN);
}
EXPORT_SYMBOL_GPL(smbdirect_listener_shutdown);

void smbdirect_listener_close(struct smbdirect_listener *listener)
{
	struct net *net = listener->endpoints.net;

	smbdirect_listener_shutdown(listener);
	smbdirect_listener_set_notify(listener, NULL, NULL);
	smbdirect_pernet_del_listener(net, &listener->net_node);
	smbdirect_endpoints_destroy(&listener->endpoints);
	smbdirect_backlog_destroy(listener->backlog);
	put_net(net);
	kfree(listener);
}
EXPORT_SYMBOL_GPL(smbdirect_listener_close);

struct smbdirect_listener *
smbdirect_listener_create(struct net *net, const struct sockaddr *addr,
			  unsigned int backlog,
			  const struct smbdirect_options *options)
{
	static atomic_t last_id;
	struct smbdirect_listener *listener;
	struct smbdirect_options resolved;
	union smbdirect_addr local;
	int ret;

	ret = smbdirect_options_resolve(&resolved, options, true);
	if (!ret)
		ret = smbdirect_addr_copy(&local, addr);
	if (ret)
		return ERR_PTR(ret);

	listener = kzalloc_obj(*listener, GFP_KERNEL);
	if (!listener)
		return ERR_PTR(-ENOMEM);
	backlog = min_t(unsigned int, backlog ?: DEFAULT_BACKLOG, MAX_BACKLOG);
	listener->backlog = smbdirect_backlog_create(backlog, &resolved);
	if (!listener->backlog) {
		kfree(listener);
		return ERR_PTR(-ENOMEM);
	}

	INIT_LIST_HEAD(&listener->net_node);
	listener->id = atomic_inc_return(&last_id);
	listener->endpoints.ops = &endpoint_ops;
	listener->endpoints.net = get_net(net);
	listener->endpoints.backlog = backlog;
	listener->endpoints.fabric = resolved.fabric;
	listener->endpoints.tos = resolved.tos;
	listener->endpoints.dual_stack = resolved.flags & SMBDIRECT_OPT_DUAL_STACK;
	listener->endpoints.keep_trying = resolved.flags & SMBDIRECT_OPT_KEEP_TRYING;

	ret = smbdirect_endpoints_create(&listener->endpoints, &local);
	if (ret) {
		smbdirect_listener_close(listener);
		return ERR_PTR(ret);
	}
	smbdirect_pernet_add_listener(net, &listener->net_node);
	return listener;
}
EXPORT_SYMBOL_GPL(smbdirect_listener_create);

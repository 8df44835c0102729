// SPDX-License-Identifier: GPL-2.0
/* The kernel's <linux/smbdirect.h> on the public API: setting up and ending. */

#include <linux/module.h>
#include <linux/slab.h>
#include <rdma/ib_addr.h>

#include "../compat.h"
#include "../consumers/upper.h"
#include "socket.h"

/*
 * ksmbd asks for 10, which one multichannel client can exceed: here a place is
 * taken from the connect request on, and a refused client does not try again.
 */
#define MIN_BACKLOG	64

#define STOCK_FRAGMENT	1364
#define STOCK_MESSAGE	173910

static bool raise_defaults = true;
module_param(raise_defaults, bool, 0644);
MODULE_PARM_DESC(raise_defaults,
		 "Use larger sizes where cifs or ksmbd asks for its stock ones (default: on)");

static bool dual_stack = true;
module_param(dual_stack, bool, 0644);
MODULE_PARM_DESC(dual_stack, "Make ksmbd's IPv4 listeners serve IPv6 too (default: on)");

static struct smbdirect_socket *alloc_socket(void)
{
	struct smbdirect_socket *sock = kzalloc_obj(*sock, GFP_KERNEL);

	if (sock) {
		kref_init(&sock->ref);
		spin_lock_init(&sock->lock);
	}
	return sock;
}

static void free_socket(struct kref *ref)
{
	struct smbdirect_socket *sock = container_of(ref, struct smbdirect_socket, ref);

	if (sock->conn)
		smbdirect_conn_put(sock->conn);
	kfree_rcu(sock, rcu);
}

/*
 * cifs does not keep its reconnects apart from registrations or from DebugData.
 * Only cifs can close that race; with this, a task that gets in is safe.
 */
struct smbdirect_conn *smbdirect_socket_hold_conn(struct smbdirect_socket *sock)
{
	struct smbdirect_conn *conn;

	guard(rcu)();
	if (!sock || !kref_get_unless_zero(&sock->ref))
		return NULL;
	conn = sock->conn ? smbdirect_conn_get(sock->conn) : NULL;
	kref_put(&sock->ref, free_socket);
	return conn;
}

static bool is_fresh(const struct smbdirect_socket *sock)
{
	return !sock->conn && !sock->listener && !sock->peer.ss_family && !sock->error;
}

/* Those of ksmbd, which cannot be set, and of an unedited cifs that nobody has tuned. */
static bool has_stock_sizes(const struct smbdirect_socket_parameters *p)
{
	return p->max_send_size == STOCK_FRAGMENT && p->max_recv_size == STOCK_FRAGMENT &&
	       p->max_fragmented_recv_size == STOCK_MESSAGE;
}

static void to_options(const struct smbdirect_socket *sock, struct smbdirect_options *o)
{
	const struct smbdirect_socket_parameters *p = &sock->parameters;

	*o = (struct smbdirect_options) {
		.poll_context = sock->poll_context,
		.send_size = p->max_send_size,
		.recv_size = p->max_recv_size,
		.max_message_size = p->max_fragmented_recv_size,
		.max_transfer_size = p->max_read_write_size,
		.send_credits = p->send_credit_target,
		.recv_credits = p->recv_credit_max,
		.initiator_depth = p->initiator_depth,
		.responder_resources = p->responder_resources,
		.connect_timeout = msecs_to_jiffies(max3(p->resolve_addr_timeout_msec,
							 p->resolve_route_timeout_msec,
							 p->rdma_connect_timeout_msec)),
		.negotiate_timeout = msecs_to_jiffies(p->negotiate_timeout_msec),
		.keepalive_interval = msecs_to_jiffies(p->keepalive_interval_msec),
		.keepalive_timeout = msecs_to_jiffies(p->keepalive_timeout_msec),
	};
	if (p->flags & SMBDIRECT_FLAG_PORT_RANGE_ONLY_IB)
		o->fabric = SMBDIRECT_FABRIC_IB;
	if (p->flags & SMBDIRECT_FLAG_PORT_RANGE_ONLY_IW)
		o->fabric = SMBDIRECT_FABRIC_IWARP;

	if (READ_ONCE(raise_defaults) && has_stock_sizes(p)) {
		o->send_size = 0;
		o->recv_size = 0;
		o->max_message_size = 0;
	} else if (!READ_ONCE(raise_defaults)) {
		o->send_size = o->send_size ?: STOCK_FRAGMENT;
		o->recv_size = o->recv_size ?: STOCK_FRAGMENT;
		o->max_message_size = o->max_message_size ?: STOCK_MESSAGE;
	}
	smbdirect_upper_settle(o);
}

/* Takes over the caller's handle, and shows what was negotiated. */
static void attach(struct smbdirect_socket *sock, struct smbdirect_conn *conn)
{
	const struct smbdirect_params *agreed = smbdirect_conn_params(conn);
	struct smbdirect_socket_parameters *p = &sock->parameters;

	p->initiator_depth = agreed->initiator_depth;
	p->responder_resources = agreed->responder_resources;
	p->recv_credit_max = agreed->recv_credits;
	p->send_credit_target = agreed->send_credits;
	p->max_send_size = agreed->send_size;
	p->max_recv_size = agreed->recv_size;
	/* cifs keeps some of these in an int. */
	p->max_fragmented_send_size = min_t(u32, agreed->max_send_message, INT_MAX);
	p->max_fragmented_recv_size = agreed->max_recv_message;
	p->max_read_write_size = agreed->max_transfer_size;
	p->keepalive_interval_msec = jiffies_to_msecs(agreed->keepalive_interval);
	p->keepalive_timeout_msec = jiffies_to_msecs(agreed->keepalive_timeout);
	if (!sock->accepted) {
		p->max_read_write_size = smbdirect_upper_io_size(agreed, p->max_frmr_depth);
		p->max_frmr_depth = DIV_ROUND_UP(p->max_read_write_size, PAGE_SIZE);
	}

	guard(spinlock_irqsave)(&sock->lock);
	sock->conn = smbdirect_conn_get(conn);
	if (sock->error)
		smbdirect_conn_shutdown(conn);
}

int smbdirect_socket_create_kern(struct net *net, struct smbdirect_socket **result)
{
	struct smbdirect_socket *sock = alloc_socket();

	if (!sock)
		return -ENOMEM;
	sock->net = get_net(net);
	*result = sock;
	return 0;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_create_kern, "SMBDIRECT");

/* No export could go on to accept such a socket, so nobody can be using this. */
int smbdirect_socket_create_accepting(struct rdma_cm_id *id, struct smbdirect_socket **result)
{
	return -EOPNOTSUPP;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_create_accepting, "SMBDIRECT");

/* Failures are logged by the core, and all else has a tracepoint. */
void smbdirect_socket_set_logging(struct smbdirect_socket *sock, void *context,
				  bool (*filter)(struct smbdirect_socket *, void *,
						 unsigned int, unsigned int),
				  void (*print)(struct smbdirect_socket *, const char *,
						unsigned int, void *, unsigned int,
						unsigned int, struct va_format *))
{
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_set_logging, "SMBDIRECT");

static bool may_have_iwarp(struct net *net)
{
	struct smbdirect_device_info *ports __free(kfree) = NULL;
	unsigned int count = smbdirect_device_list(net, NULL, 0);

	ports = kcalloc(count, sizeof(*ports), GFP_NOIO);
	if (!ports)
		return true;
	count = min(count, smbdirect_device_list(net, ports, count));
	while (count--)
		if (ports[count].fabric == SMBDIRECT_FABRIC_IWARP)
			return true;
	return false;
}

int smbdirect_socket_set_initial_parameters(struct smbdirect_socket *sock,
					    const struct smbdirect_socket_parameters *p)
{
	if (!is_fresh(sock) || p->flags & ~SMBDIRECT_FLAG_PORT_RANGE_MASK ||
	    p->flags == SMBDIRECT_FLAG_PORT_RANGE_MASK ||
	    p->initiator_depth > U8_MAX || p->responder_resources > U8_MAX)
		return -EINVAL;

	/*
	 * cifs always tries iWARP first, and logs an error if the connect fails,
	 * but not if this does. Only a client resolves addresses; a listener has
	 * to wait for devices that appear later.
	 */
	if (p->flags == SMBDIRECT_FLAG_PORT_RANGE_ONLY_IW && p->resolve_addr_timeout_msec &&
	    !may_have_iwarp(sock->net))
		return -ENODEV;

	sock->parameters = *p;
	return 0;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_set_initial_parameters, "SMBDIRECT");

const struct smbdirect_socket_parameters *
smbdirect_socket_get_current_parameters(struct smbdirect_socket *sock)
{
	return &sock->parameters;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_get_current_parameters, "SMBDIRECT");

/* Messages allocate nothing, so @gfp has no use. */
int smbdirect_socket_set_kernel_settings(struct smbdirect_socket *sock,
					 enum ib_poll_context context, gfp_t gfp)
{
	if (!is_fresh(sock))
		return -EINVAL;

	switch (context) {
	/* ksmbd asks for a worker. Our handlers never sleep, so that would only add a wake-up. */
	case IB_POLL_WORKQUEUE:
	case IB_POLL_SOFTIRQ:
		sock->poll_context = SMBDIRECT_POLL_SOFTIRQ;
		return 0;
	case IB_POLL_UNBOUND_WORKQUEUE:
		sock->poll_context = SMBDIRECT_POLL_UNBOUND_WORKQUEUE;
		return 0;
	default:
		return -EINVAL;
	}
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_set_kernel_settings, "SMBDIRECT");

static int note_address(struct sockaddr_storage *to, const struct sockaddr *addr)
{
	if (addr->sa_family != AF_INET && addr->sa_family != AF_INET6)
		return -EAFNOSUPPORT;
	memcpy(to, addr, rdma_addr_size(addr));
	return 0;
}

/* Deferred: an address that cannot be had fails the listen or the connect. */
int smbdirect_socket_bind(struct smbdirect_socket *sock, struct sockaddr *addr)
{
	if (!is_fresh(sock) || sock->local.ss_family)
		return -EINVAL;
	return note_address(&sock->local, addr);
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_bind, "SMBDIRECT");

/* Deferred: the work is done by whoever waits for it. */
int smbdirect_connect(struct smbdirect_socket *sock, const struct sockaddr *peer)
{
	if (sock->error)
		return -ENOTCONN;
	return is_fresh(sock) ? note_address(&sock->peer, peer) : -EALREADY;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connect, "SMBDIRECT");

int smbdirect_connection_wait_for_connected(struct smbdirect_socket *sock)
{
	struct smbdirect_options options;
	struct smbdirect_conn *conn;

	if (sock->conn)
		return smbdirect_conn_error(sock->conn);
	if (sock->error || !sock->peer.ss_family)
		return sock->error ?: -ENOTCONN;

	to_options(sock, &options);
	if (options.fabric != SMBDIRECT_FABRIC_ANY)
		options.flags |= SMBDIRECT_OPT_TRIES_BOTH;
	conn = smbdirect_upper_connect(sock->net, &sock->local, &sock->peer, &options);
	if (IS_ERR(conn)) {
		cmpxchg(&sock->error, 0, conn == ERR_PTR(-EINTR) ? -ERESTARTSYS : PTR_ERR(conn));
		return sock->error;
	}
	attach(sock, conn);
	return smbdirect_conn_error(conn);
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connection_wait_for_connected, "SMBDIRECT");

int smbdirect_connect_sync(struct smbdirect_socket *sock, const struct sockaddr *peer)
{
	return smbdirect_connect(sock, peer) ?: smbdirect_connection_wait_for_connected(sock);
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connect_sync, "SMBDIRECT");

int smbdirect_socket_listen(struct smbdirect_socket *sock, int backlog)
{
	struct smbdirect_listener *listener;
	struct smbdirect_options options;

	if (!is_fresh(sock) || !sock->local.ss_family || backlog < 0)
		return -EINVAL;

	to_options(sock, &options);
	if (READ_ONCE(dual_stack))
		options.flags |= SMBDIRECT_OPT_DUAL_STACK;
	listener = smbdirect_listener_create(sock->net, (struct sockaddr *)&sock->local,
					     max(backlog, MIN_BACKLOG), &options);
	if (IS_ERR(listener))
		return PTR_ERR(listener);

	guard(spinlock_irqsave)(&sock->lock);
	sock->listener = listener;
	if (sock->error)
		smbdirect_listener_shutdown(listener);
	return 0;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_listen, "SMBDIRECT");

struct smbdirect_socket *smbdirect_socket_accept(struct smbdirect_socket *parent, long timeout,
						 struct proto_accept_arg *arg)
{
	struct smbdirect_conn *conn = ERR_PTR(-EINVAL);
	struct smbdirect_socket *sock;

	if (parent->listener)
		conn = smbdirect_listener_accept(parent->listener, timeout);
	if (IS_ERR(conn)) {
		/* ksmbd tries again at once on anything but -EINVAL. */
		if (conn == ERR_PTR(-EAGAIN))
			arg->err = timeout ? -ETIMEDOUT : -EAGAIN;
		else
			arg->err = conn == ERR_PTR(-ERESTARTSYS) ? -ERESTARTSYS : -EINVAL;
		return NULL;
	}

	sock = alloc_socket();
	if (!sock) {
		smbdirect_conn_close(conn);
		arg->err = -ENOMEM;
		return NULL;
	}
	sock->parameters = parent->parameters;
	sock->accepted = true;
	attach(sock, conn);
	arg->err = 0;
	arg->is_empty = !(smbdirect_listener_poll(parent->listener) & EPOLLIN);
	return sock;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_accept, "SMBDIRECT");

/* For the socket's owner, so it takes no reference. */
struct smbdirect_conn *smbdirect_socket_conn(struct smbdirect_socket *sock)
{
	return sock->conn;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_conn, "SMBDIRECT");

bool smbdirect_connection_is_connected(struct smbdirect_socket *sock)
{
	struct smbdirect_conn *conn = smbdirect_socket_hold_conn(sock);
	bool connected = conn && !smbdirect_conn_error(conn);

	if (conn)
		smbdirect_conn_put(conn);
	return connected;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connection_is_connected, "SMBDIRECT");

void smbdirect_socket_shutdown(struct smbdirect_socket *sock)
{
	guard(spinlock_irqsave)(&sock->lock);
	cmpxchg(&sock->error, 0, -ESHUTDOWN);
	if (sock->conn)
		smbdirect_conn_shutdown(sock->conn);
	if (sock->listener)
		smbdirect_listener_shutdown(sock->listener);
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_shutdown, "SMBDIRECT");

void smbdirect_socket_release(struct smbdirect_socket *sock)
{
	if (sock->conn)
		smbdirect_conn_close(sock->conn);
	if (sock->listener)
		smbdirect_listener_close(sock->listener);
	if (sock->net)
		put_net(sock->net);
	kref_put(&sock->ref, free_socket);
}
EXPORT_SYMBOL_NS_GPL(smbdirect_socket_release, "SMBDIRECT");

bool smbdirect_frwr_is_supported(const struct ib_device_attr *attrs)
{
	return attrs->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS &&
	       attrs->max_fast_reg_page_list_len;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_frwr_is_supported, "SMBDIRECT");

u8 smbdirect_netdev_rdma_capable_node_type(struct net_device *netdev)
{
	struct smbdirect_device_info info;

	if (!smbdirect_device_is_advertised(netdev, &info))
		return RDMA_NODE_UNSPECIFIED;
	return info.fabric == SMBDIRECT_FABRIC_IWARP ? RDMA_NODE_RNIC : RDMA_NODE_IB_CA;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_netdev_rdma_capable_node_type, "SMBDIRECT");

// SPDX-License-Identifier: GPL-2.0
/* Listening and accepting: for RDMA, and for a TCP socket that stands behind the same file. */

#include <linux/in.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/security.h>
#include <net/ip.h>
#include <net/ipv6.h>

#include "sock.h"

/* Here a place is taken from the connect request on, and a refused client does not try again. */
#define MIN_BACKLOG	64

static void listener_ready(void *context)
{
	struct sock *sk = context;

	sk->sk_data_ready(sk);
}

static bool is_loopback(const union sds_addr *addr)
{
	if (addr->sa.sa_family == AF_INET6)
		return ipv6_addr_loopback(&addr->v6.sin6_addr);
	return ipv4_is_loopback(addr->v4.sin_addr.s_addr);
}

static int listen_for_rdma(struct sds_sock *sds, int backlog)
{
	struct smbdirect_options options = sds_options(sds);
	struct smbdirect_listener *listener;
	struct sock *sk = sk_of(sds);
	struct net *net = sock_net(sk);

	/* Port 0 stands for 445. */
	if (!sds->local.v4.sin_port && inet_port_requires_bind_service(net, SMBDIRECT_PORT_IB) &&
	    !ns_capable(net->user_ns, CAP_NET_BIND_SERVICE))
		return -EACCES;
	/* The connection manager would take it for a wildcard, and keep the port from others. */
	if (sds->tcp && is_loopback(&sds->local))
		return 0;
	if (sk->sk_family == AF_INET6 && sds->local.sa.sa_family == AF_INET6 && !ipv6_only_sock(sk))
		options.flags |= SMBDIRECT_OPT_DUAL_STACK;
	if (sds->tcp) {
		options.flags |= SMBDIRECT_OPT_KEEP_TRYING;
		/* What suits TCP, such as IPTOS_LOWDELAY, would take RoCE out of its lossless class. */
		options.tos = 0;
	}
	listener = smbdirect_listener_create(net, &sds->local.sa, max(backlog, MIN_BACKLOG),
					     &options);
	if (IS_ERR(listener))
		return PTR_ERR(listener);

	smbdirect_listener_set_notify(listener, listener_ready, sk);
	/* Pairs with sds_listener_poll(). */
	smp_store_release(&sds->listener, listener);
	return 0;
}

int sds_listen(struct socket *sock, int backlog)
{
	struct sock *sk = sock->sk;
	struct sds_sock *sds = sds_sk(sk);
	int ret;

	guard(sds_lock)(sk);
	if (sk->sk_state == TCP_LISTEN)
		return sds->tcp ? kernel_listen(sds->tcp, backlog) : 0;
	if (sock->state != SS_UNCONNECTED || sds->conn || sds->listener)
		return -EINVAL;
	if (sk->sk_bound_dev_if)
		return -EOPNOTSUPP;

	sds->local.sa.sa_family = sds->local.sa.sa_family ?: sk->sk_family;
	ret = sds->tcp ? kernel_listen(sds->tcp, backlog) : 0;
	if (ret)
		return ret;
	ret = listen_for_rdma(sds, backlog);
	if (ret && !sds->tcp)
		return ret;
	if (ret)
		pr_warn_ratelimited("smbdirect: cannot listen on %pISc (%pe); serving TCP only\n",
				    &sds->local, ERR_PTR(ret));
	WRITE_ONCE(sk->sk_state, TCP_LISTEN);
	return 0;
}

static int accept_rdma(struct sds_sock *sds, struct socket *child, bool kern)
{
	struct sock *sk = sk_of(sds), *new;
	struct smbdirect_conn *conn;

	if (!sds->listener)
		return -EAGAIN;
	conn = smbdirect_listener_accept(sds->listener, 0);
	if (IS_ERR(conn))
		return PTR_ERR(conn);

	new = sk_alloc(sock_net(sk), sk->sk_family, GFP_KERNEL, sk->sk_prot, kern);
	if (!new) {
		smbdirect_conn_close(conn);
		return -ENOMEM;
	}
	sock_init_data(child, new);
	security_sk_clone(sk, new);
	new->sk_protocol = sk->sk_protocol;
	new->sk_rcvtimeo = sk->sk_rcvtimeo;
	new->sk_sndtimeo = sk->sk_sndtimeo;
	new->sk_rcvlowat = sk->sk_rcvlowat;
	new->sk_lingertime = sk->sk_lingertime;
	sock_valbool_flag(new, SOCK_LINGER, sock_flag(sk, SOCK_LINGER));
	new->sk_rcvbuf = sk->sk_rcvbuf;
	new->sk_sndbuf = sk->sk_sndbuf;
	new->sk_state = TCP_ESTABLISHED;
#if IS_ENABLED(CONFIG_IPV6)
	if (new->sk_family == AF_INET6)
		inet_sk(new)->pinet6 = &sds_sk(new)->inet6;
#endif
	sds_pump_init(sds_sk(new));
	sds_sk(new)->server = sds->server;
	child->state = SS_CONNECTED;

	lock_sock(new);
	sds_pump_attach(sds_sk(new), conn);
	sds_note_addresses(sds_sk(new));
	release_sock(new);
	sds_status_add(sds_sk(new));
	return 0;
}

/* The child becomes a true TCP socket, and no longer holds this module. */
static int accept_tcp(struct sds_sock *sds, struct socket *child, bool kern)
{
	struct proto_accept_arg arg = { .flags = O_NONBLOCK, .kern = kern };
	int ret;

	if (!sds->tcp)
		return -EAGAIN;
	ret = compat_accept(sds->tcp, child, &arg);
	if (ret)
		return ret;
	__module_get(sds->tcp->ops->owner);
	WRITE_ONCE(child->ops, sds->tcp->ops);
	module_put(THIS_MODULE);
	return 0;
}

/* Each kind goes first in turn, so that neither can keep the other out. */
static int accept_either(struct sds_sock *sds, struct socket *child, bool kern)
{
	bool tcp_first = atomic_inc_return(&sds->accepts) & 1;
	int ret;

	if (READ_ONCE(sk_of(sds)->sk_state) != TCP_LISTEN)
		return -EINVAL;
	ret = tcp_first ? accept_tcp(sds, child, kern) : accept_rdma(sds, child, kern);
	if (ret == -EAGAIN)
		ret = tcp_first ? accept_rdma(sds, child, kern) : accept_tcp(sds, child, kern);
	return ret == -ESHUTDOWN ? -EINVAL : ret;
}

/* Passes the TCP listener's wake-ups on, so that everyone has only our queue to wait on. */
static int relay_wake(struct wait_queue_entry *entry, unsigned int mode, int flags, void *key)
{
	__wake_up(entry->private, mode, key ? 1 : 0, key);
	return 0;
}

/* Takes over the reference to @file. */
void sds_listener_attach_tcp(struct sds_sock *sds, struct socket *tcp, struct file *file)
{
	init_waitqueue_func_entry(&sds->tcp_relay, relay_wake);
	sds->tcp_relay.private = sk_sleep(sk_of(sds));
	add_wait_queue(&tcp->wq.wait, &sds->tcp_relay);
	sds->tcp_file = file;
	/* Pairs with sds_listener_poll(). */
	smp_store_release(&sds->tcp, tcp);
}

void sds_listener_release(struct sds_sock *sds)
{
	if (sds->listener)
		smbdirect_listener_close(sds->listener);
	if (sds->tcp) {
		remove_wait_queue(&sds->tcp->wq.wait, &sds->tcp_relay);
		fput(sds->tcp_file);
	}
}

/* Takes no lock: once it listens, its two listeners stay until it is freed. */
int sds_accept(struct socket *sock, struct socket *child, struct proto_accept_arg *arg)
{
	DEFINE_WAIT_FUNC(wait, woken_wake_function);
	struct sock *sk = sock->sk;
	struct sds_sock *sds = sds_sk(sk);
	long timeout = sock_rcvtimeo(sk, arg->flags & O_NONBLOCK);
	int ret;

	scoped_guard(sds_lock, sk)
		if (sk->sk_state != TCP_LISTEN)
			return -EINVAL;

	add_wait_queue(sk_sleep(sk), &wait);
	for (;;) {
		ret = accept_either(sds, child, arg->kern);
		if (ret != -EAGAIN || !timeout)
			break;
		if (signal_pending(current)) {
			ret = sock_intr_errno(timeout);
			break;
		}
		timeout = wait_woken(&wait, TASK_INTERRUPTIBLE, timeout);
	}
	remove_wait_queue(sk_sleep(sk), &wait);
	return ret;
}

__poll_t sds_listener_poll(struct sds_sock *sds)
{
	/* Pairs with listen_for_rdma(). */
	struct smbdirect_listener *listener = smp_load_acquire(&sds->listener);
	/* Pairs with sds_listener_attach_tcp(). */
	struct socket *tcp = smp_load_acquire(&sds->tcp);
	__poll_t events = listener ? smbdirect_listener_poll(listener) : 0;

	if (events & EPOLLIN)
		return EPOLLIN | EPOLLRDNORM;
	if (tcp)
		return tcp->ops->poll(sds->tcp_file, tcp, NULL);
	/* With no device left, accept() has an error to return. */
	return events ? EPOLLIN | EPOLLRDNORM | EPOLLHUP : 0;
}

void sds_listener_stop(struct sds_sock *sds)
{
	WRITE_ONCE(sk_of(sds)->sk_state, TCP_CLOSE);
	if (sds->listener)
		smbdirect_listener_shutdown(sds->listener);
	if (sds->tcp)
		kernel_sock_shutdown(sds->tcp, SHUT_RDWR);
}

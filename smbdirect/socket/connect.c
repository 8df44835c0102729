// SPDX-License-Identifier: GPL-2.0
/* Addresses, and connecting. */

#include <linux/in.h>
#include <linux/sched/signal.h>
#include <net/addrconf.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/route.h>

#include "sock.h"

/* An IPv4 address that an IPv6 socket has mapped comes out as itself. */
static int take_address(const struct sock *sk, union sds_addr *to, const void *from, int length)
{
	union sds_addr given = {};

	if (length < (int)sizeof(sa_family_t))
		return -EINVAL;
	memcpy(&given, from, min_t(size_t, length, sizeof(given.v6)));
	if (given.sa.sa_family != sk->sk_family)
		return -EAFNOSUPPORT;
	if (length < (int)(sk->sk_family == AF_INET ? sizeof(given.v4) : SIN6_LEN_RFC2133))
		return -EINVAL;

	*to = given;
	if (sk->sk_family == AF_INET6 && ipv6_addr_v4mapped(&given.v6.sin6_addr)) {
		if (ipv6_only_sock(sk))
			return -ENETUNREACH;
		*to = (union sds_addr) { .v4 = {
			.sin_family = AF_INET,
			.sin_port = given.v6.sin6_port,
			.sin_addr.s_addr = given.v6.sin6_addr.s6_addr32[3],
		} };
	}
	return 0;
}

static bool is_ours(struct net *net, const union sds_addr *addr)
{
	if (addr->sa.sa_family == AF_INET)
		return !addr->v4.sin_addr.s_addr ||
		       inet_addr_type(net, addr->v4.sin_addr.s_addr) == RTN_LOCAL;
	return IS_ENABLED(CONFIG_IPV6) &&
	       (ipv6_addr_any(&addr->v6.sin6_addr) ||
		ipv6_chk_addr(net, &addr->v6.sin6_addr, NULL, 0));
}

/* Only notes the address: whether its port is free shows at listen() or connect(). */
int sds_bind(struct socket *sock, struct sockaddr_unsized *addr, int length)
{
	struct sock *sk = sock->sk;
	struct sds_sock *sds = sds_sk(sk);
	struct net *net = sock_net(sk);
	union sds_addr local;
	u16 port;
	int ret;

	ret = take_address(sk, &local, addr, length);
	if (ret)
		return ret;
	port = ntohs(local.v4.sin_port);
	if (port && inet_port_requires_bind_service(net, port) &&
	    !ns_capable(net->user_ns, CAP_NET_BIND_SERVICE))
		return -EACCES;
	/* With a TCP listener, TCP has judged it: the address may be yet to come. */
	if (!READ_ONCE(sds->tcp) && !is_ours(net, &local))
		return -EADDRNOTAVAIL;

	guard(sds_lock)(sk);
	if (sk->sk_state != TCP_CLOSE || sds->conn || sds->local.sa.sa_family)
		return -EINVAL;
	sds->local = local;
	return 0;
}

static int start_connect(struct sds_sock *sds, const union sds_addr *peer)
{
	struct smbdirect_options options = sds_options(sds);
	struct sock *sk = sk_of(sds);
	struct smbdirect_conn *conn;

	if (sk->sk_bound_dev_if)
		return -EOPNOTSUPP;
	conn = smbdirect_conn_connect_async(sock_net(sk),
					    sds->local.sa.sa_family ? &sds->local.sa : NULL,
					    &peer->sa, &options);
	if (IS_ERR(conn))
		return PTR_ERR(conn);
	/* After a connect that failed. Nobody else looks at it in that state. */
	if (sds->conn)
		smbdirect_conn_close(sds->conn);
	sds->server = false;
	WRITE_ONCE(sk->sk_err, 0);
	WRITE_ONCE(sk->sk_state, TCP_SYN_SENT);
	sds_pump_attach(sds, conn);
	return 0;
}

int sds_connect(struct socket *sock, struct sockaddr_unsized *addr, int length, int flags)
{
	struct sock *sk = sock->sk;
	long timeout = sock_sndtimeo(sk, flags & O_NONBLOCK);
	int unfinished = -EALREADY, ret;
	union sds_addr peer;

	guard(sds_lock)(sk);
	if (sock->state == SS_CONNECTED || sk->sk_state == TCP_LISTEN)
		return -EISCONN;
	if (sock->state == SS_UNCONNECTED) {
		ret = take_address(sk, &peer, addr, length);
		if (!ret)
			ret = sds_sk(sk)->listener ? -EINVAL : start_connect(sds_sk(sk), &peer);
		if (ret)
			return ret;
		sock->state = SS_CONNECTING;
		unfinished = -EINPROGRESS;
	}

	while (sk->sk_state == TCP_SYN_SENT) {
		ret = sds_wait_once(sk, &timeout);
		if (ret)
			return ret == -EAGAIN ? unfinished : ret;
	}
	if (sk->sk_state == TCP_ESTABLISHED) {
		sock->state = SS_CONNECTED;
		return 0;
	}
	sock->state = SS_UNCONNECTED;
	return sock_error(sk) ?: -ECONNABORTED;
}

int sds_getname(struct socket *sock, struct sockaddr *addr, int peer)
{
	union sds_addr found, *out = (union sds_addr *)addr;
	struct sock *sk = sock->sk;
	struct sds_sock *sds = sds_sk(sk);

	/* accept() asks the listener's operations about a TCP socket that it hands out. */
	if (sock->ops->getname != sds_getname)
		return sock->ops->getname(sock, addr, peer);

	guard(sds_lock)(sk);
	if (peer && sk->sk_state != TCP_ESTABLISHED)
		return -ENOTCONN;
	if (sds->tcp)
		return kernel_getsockname(sds->tcp, addr);

	found = peer ? sds->peer : sds->local;
	if (sk->sk_family == AF_INET) {
		out->v4 = found.v4;
		out->v4.sin_family = AF_INET;
		return sizeof(out->v4);
	}
	out->v6 = found.v6;
	if (found.sa.sa_family == AF_INET) {
		out->v6 = (struct sockaddr_in6) { .sin6_port = found.v4.sin_port };
		ipv6_addr_set_v4mapped(found.v4.sin_addr.s_addr, &out->v6.sin6_addr);
	}
	out->v6.sin6_family = AF_INET6;
	return sizeof(out->v6);
}

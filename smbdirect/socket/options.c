// SPDX-License-Identifier: GPL-2.0
/* Our own options, and those of TCP that a server sets or reads without thinking. */

#include <linux/file.h>
#include <linux/tcp.h>
#include <net/ipv6.h>

#include "sock.h"

static bool is_fresh(struct sds_sock *sds)
{
	return sk_of(sds)->sk_state == TCP_CLOSE && !sds->conn && !sds->listener;
}

static int attach_tcp(struct sds_sock *sds, int fd)
{
	struct socket *tcp;
	struct file *file;

	if (!is_fresh(sds) || sds->tcp)
		return -EISCONN;
	file = fget(fd);
	if (!file)
		return -EBADF;
	tcp = sock_from_file(file);
	if (!tcp || !sk_is_tcp(tcp->sk) || tcp->sk->sk_family != sk_of(sds)->sk_family ||
	    READ_ONCE(tcp->sk->sk_state) != TCP_CLOSE || !inet_sk(tcp->sk)->inet_num) {
		fput(file);
		return tcp ? -EINVAL : -ENOTSOCK;
	}
	sds_listener_attach_tcp(sds, tcp, file);
	return 0;
}

static int set_own_option(struct sds_sock *sds, int name, int value)
{
	switch (name) {
	case SMBDIRECT_SMB2_SERVER:
		if (!is_fresh(sds))
			return -EISCONN;
		sds->server = value;
		return 0;
	case SMBDIRECT_TCP_LISTENER:
		return attach_tcp(sds, value);
	default:
		return -ENOPROTOOPT;
	}
}

static bool is_tos(int level, int name)
{
	return (level == SOL_IP && name == IP_TOS) || (level == SOL_IPV6 && name == IPV6_TCLASS);
}

/* RDMA would go without, even beside a TCP listener that has them. */
static bool promises_security(int name)
{
	switch (name) {
	case TCP_MD5SIG:
	case TCP_MD5SIG_EXT:
	case TCP_AO_ADD_KEY:
	case TCP_AO_DEL_KEY:
	case TCP_AO_INFO:
	case TCP_AO_REPAIR:
	case TCP_ULP:
		return true;
	default:
		return false;
	}
}

static bool is_v6only(const struct sock *sk, int level, int name)
{
	return sk->sk_family == AF_INET6 && level == SOL_IPV6 && name == IPV6_V6ONLY;
}

int sds_setsockopt(struct socket *sock, int level, int name, sockptr_t from, unsigned int size)
{
	struct sock *sk = sock->sk;
	struct sds_sock *sds = sds_sk(sk);
	int value;

	guard(sds_lock)(sk);
	if (level == SOL_TCP && promises_security(name))
		return -ENOPROTOOPT;
	/* TCP's tuning means nothing to RDMA, but does to the connections that TCP accepts. */
	if (level == SOL_TCP)
		return sds->tcp ? sds->tcp->ops->setsockopt(sds->tcp, level, name, from, size) : 0;
	if (size < sizeof(value))
		return -EINVAL;
	if (copy_from_sockptr(&value, from, sizeof(value)))
		return -EFAULT;

	if (level == SOL_SMBDIRECT)
		return set_own_option(sds, name, value);
	if (is_tos(level, name)) {
		sds->tos = max(value, 0);
		return sds->tcp ? sds->tcp->ops->setsockopt(sds->tcp, level, name, from, size) : 0;
	}
	if (!is_v6only(sk, level, name))
		return -ENOPROTOOPT;
	if (!is_fresh(sds) || sds->local.sa.sa_family)
		return -EINVAL;
	sk->sk_ipv6only = !!value;
	return 0;
}

static struct smbdirect_socket_info describe(struct smbdirect_conn *conn)
{
	const struct smbdirect_params *params = smbdirect_conn_params(conn);

	return (struct smbdirect_socket_info) {
		.max_send_message = min_t(u32, params->max_send_message, SMBDIRECT_MAX_FRAME),
		.max_recv_message = params->max_recv_message,
		.max_transfer_size = params->max_transfer_size,
		.max_region_size = max(params->max_region_pages - 1, 1U) * PAGE_SIZE,
	};
}

int sds_getsockopt(struct socket *sock, int level, int name, char __user *to, int __user *size)
{
	struct sock *sk = sock->sk;
	struct sds_sock *sds = sds_sk(sk);
	union {
		int number;
		struct tcp_info tcp;
		struct smbdirect_socket_info info;
	} value;
	int room, length = sizeof(value.number);

	memset(&value, 0, sizeof(value));
	if (get_user(room, size))
		return -EFAULT;
	if (room < 0)
		return -EINVAL;

	guard(sds_lock)(sk);
	if (level == SOL_TCP && name == TCP_INFO) {
		/* smbd drops a client whose break has not left within six of these. */
		value.tcp.tcpi_rto = USEC_PER_SEC;
		value.tcp.tcpi_state = sk->sk_state;
		length = sizeof(value.tcp);
	} else if (level == SOL_TCP && name == TCP_NODELAY) {
		value.number = 1;
	} else if (level == SOL_SMBDIRECT && name == SMBDIRECT_SMB2_SERVER) {
		value.number = sds->server;
	} else if (level == SOL_SMBDIRECT && name == SMBDIRECT_INFO) {
		if (sk->sk_state != TCP_ESTABLISHED)
			return -ENOTCONN;
		value.info = describe(sds->conn);
		length = sizeof(value.info);
	} else if (is_tos(level, name)) {
		value.number = sk->sk_state == TCP_ESTABLISHED ?
			       smbdirect_conn_params(sds->conn)->tos : sds->tos;
	} else if (is_v6only(sk, level, name)) {
		value.number = sk->sk_ipv6only;
	} else {
		return -ENOPROTOOPT;
	}
	length = min(length, room);
	return put_user(length, size) || copy_to_user(to, &value, length) ? -EFAULT : 0;
}

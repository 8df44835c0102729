/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The settings by which ksmbd admits and ends a TCP connection, applied to RDMA. The
 * two kinds count against the same limits. This is built into the RDMA transport of
 * ksmbd, whichever kernel it is from.
 */
#ifndef _SMBDIRECT_CONSUMERS_SETTINGS_H
#define _SMBDIRECT_CONSUMERS_SETTINGS_H

#include <linux/freezer.h>
#include <linux/inetdevice.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>

#include "compat.h"
#include "upper.h"

#include "glob.h"
#include "connection.h"
#include "server.h"
#include "transport_tcp.h"

/* The listeners are wildcards, so ask whether ksmbd serves TCP there too. */
static inline bool settings_serve_interface(struct smbdirect_conn *conn)
{
	struct sockaddr_storage local;
	struct sockaddr_in6 *local6 = (struct sockaddr_in6 *)&local;
	struct sockaddr_in *local4 = (struct sockaddr_in *)&local;
	struct net_device *netdev;
	bool served;

	smbdirect_conn_getsockname(conn, &local);
	rtnl_lock();
	rcu_read_lock();
	if (!IS_ENABLED(CONFIG_IPV6) || local.ss_family != AF_INET6)
		netdev = __ip_dev_find(&init_net, local4->sin_addr.s_addr, false);
	else if (local6->sin6_scope_id)
		netdev = dev_get_by_index_rcu(&init_net, local6->sin6_scope_id);
	else
		netdev = ipv6_dev_find(&init_net, &local6->sin6_addr, NULL);
	served = netdev && ksmbd_iface_of(netdev);
	rcu_read_unlock();
	rtnl_unlock();
	return served;
}

/* A client as ksmbd files it. With IPv6 on, its TCP sockets map IPv4 addresses. */
struct settings_host {
	union {
		__be32 v4;
		struct in6_addr v6;
	};
	size_t size;
	u32 hash;
};

static inline struct settings_host settings_host_of(const struct sockaddr_storage *peer)
{
	__be32 v4 = ((const struct sockaddr_in *)peer)->sin_addr.s_addr;
	struct settings_host host;

	if (!ipv6_mod_enabled())
		return (struct settings_host) {
			.v4 = v4, .size = sizeof(v4), .hash = ipv4_addr_hash(v4),
		};

	if (peer->ss_family == AF_INET6)
		host.v6 = ((const struct sockaddr_in6 *)peer)->sin6_addr;
	else
		ipv6_addr_set_v4mapped(v4, &host.v6);
	host.size = sizeof(host.v6);
	host.hash = ipv6_addr_hash(&host.v6);
	return host;
}

static inline unsigned int settings_count_from(const struct sockaddr_storage *peer)
{
	struct settings_host host = settings_host_of(peer);
	struct ksmbd_conn *other;
	unsigned int count = 0;

	guard(rwsem_read)(&conn_list_lock);
	glue_for_each_like(other, host.hash)
		count += !memcmp(glue_address_in(other), &host.v6, host.size);
	return count;
}

/* Return: whether @conn may be served. If so, it has a place until settings_leave(). */
static inline bool settings_admit(struct smbdirect_conn *conn)
{
	unsigned int most = server_conf.max_connections, held;
	struct sockaddr_storage peer;
	const char *setting;

	smbdirect_conn_getpeername(conn, &peer);
	held = settings_count_from(&peer);
	if (!settings_serve_interface(conn)) {
		setting = "interfaces";
	} else if (glue_ip_limit() && held >= glue_ip_limit()) {
		setting = "max ip connections";
	} else if (most && atomic_inc_return(&active_num_conn) + held / 4 > most) {
		/* No firewall stops a crowd from one address, so that has to leave room. */
		atomic_dec(&active_num_conn);
		setting = "max connections";
	} else {
		return true;
	}
	smbdirect_conn_abort(conn, "ksmbd refused it, by its setting '%s'", setting);
	return false;
}

static inline void settings_leave(void)
{
	if (server_conf.max_connections)
		atomic_dec(&active_num_conn);
}

/* Puts @smb on ksmbd's list, with the address that the limits and "hosts allow" go by. */
static inline void settings_enlist(struct ksmbd_conn *smb, struct smbdirect_conn *conn)
{
	struct settings_host host;

	smbdirect_conn_getpeername(conn, &smb->peer_addr);
	host = settings_host_of(&smb->peer_addr);
	memcpy(glue_address_in(smb), &host.v6, host.size);
	glue_set_ipv6(smb, ipv6_mod_enabled());

	guard(rwsem_write)(&conn_list_lock);
	glue_enlist(smb, host.hash);
}

/* Wakes as often as a TCP reader does, for the freezer and for "deadtime". */
static inline int settings_read(struct ksmbd_conn *smb, struct smbdirect_conn *conn,
				bool *prefixed, char *buf, unsigned int size, int max_retries)
{
	struct kvec vec = { .iov_base = buf, .iov_len = size };
	struct iov_iter to;
	int ret;

	iov_iter_kvec(&to, ITER_DEST, &vec, 1, size);
	while (iov_iter_count(&to)) {
		try_to_freeze();
		if (!ksmbd_conn_alive(smb))
			return -ESHUTDOWN;

		ret = smbdirect_upper_recv(conn, prefixed, &to, SMBDIRECT_UPPER_IDLE_TIMEOUT);
		if (ret < 0 && (ret != -EAGAIN || !max_retries))
			return ret;
		/* A negative max_retries has no limit. */
		if (ret < 0 && max_retries > 0)
			max_retries--;
	}
	return size;
}

#endif /* _SMBDIRECT_CONSUMERS_SETTINGS_H */

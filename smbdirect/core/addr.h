/* SPDX-License-Identifier: GPL-2.0 */
/* IPv4 and IPv6 socket addresses, treated alike. */
#ifndef _SMBDIRECT_CORE_ADDR_H
#define _SMBDIRECT_CORE_ADDR_H

#include <linux/in.h>
#include <net/ipv6.h>
#include <smbdirect/smbdirect.h>

union smbdirect_addr {
	struct sockaddr sa;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_storage storage;
};

static inline int smbdirect_addr_copy(union smbdirect_addr *to,
				      const struct sockaddr *from)
{
	memset(to, 0, sizeof(*to));
	if (from->sa_family == AF_INET)
		to->v4 = *(const struct sockaddr_in *)from;
	else if (from->sa_family == AF_INET6)
		to->v6 = *(const struct sockaddr_in6 *)from;
	else
		return -EAFNOSUPPORT;
	return 0;
}

static inline bool smbdirect_addr_is_any(const union smbdirect_addr *addr)
{
	if (addr->sa.sa_family == AF_INET6)
		return ipv6_addr_any(&addr->v6.sin6_addr);
	return !addr->v4.sin_addr.s_addr;
}

/* Ports are not compared. */
static inline bool smbdirect_addr_equal(const union smbdirect_addr *a,
					const union smbdirect_addr *b)
{
	if (a->sa.sa_family != b->sa.sa_family)
		return false;
	if (a->sa.sa_family == AF_INET6)
		return ipv6_addr_equal(&a->v6.sin6_addr, &b->v6.sin6_addr);
	return a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
}

/* IPv4 comes out mapped. */
static inline struct in6_addr smbdirect_addr_as_v6(const union smbdirect_addr *addr)
{
	struct in6_addr mapped;

	if (addr->sa.sa_family == AF_INET6)
		return addr->v6.sin6_addr;
	ipv6_addr_set_v4mapped(addr->v4.sin_addr.s_addr, &mapped);
	return mapped;
}

/* Both families keep the port in the same place. */
static inline __be16 *smbdirect_addr_port(union smbdirect_addr *addr)
{
	return &addr->v4.sin_port;
}

static inline __be16 smbdirect_fabric_port(enum smbdirect_fabric fabric)
{
	return htons(fabric == SMBDIRECT_FABRIC_IWARP ? SMBDIRECT_PORT_IWARP :
							SMBDIRECT_PORT_IB);
}

#endif /* _SMBDIRECT_CORE_ADDR_H */

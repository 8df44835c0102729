// SPDX-License-Identifier: GPL-2.0
/*
 * Why a peer cannot be reached. The connection manager's errors say little, so
 * the chain is walked again afterwards. Nothing here keeps a connect from being
 * tried.
 */

#include <linux/inetdevice.h>
#include <net/ip6_route.h>
#include <net/route.h>

#include "../core/device.h"
#include "route.h"

static struct dst_entry *route_lookup(struct smbdirect_conn *conn)
{
	const union smbdirect_addr *peer = &conn->peer;
	struct dst_entry *dst = NULL;

	if (peer->sa.sa_family == AF_INET) {
		struct flowi4 flow = { .daddr = peer->v4.sin_addr.s_addr };
		struct rtable *rt;

		if (conn->local.sa.sa_family == AF_INET)
			flow.saddr = conn->local.v4.sin_addr.s_addr;
		rt = ip_route_output_key(conn->net, &flow);
		return IS_ERR(rt) ? NULL : &rt->dst;
	}
	if (IS_ENABLED(CONFIG_IPV6)) {
		struct flowi6 flow = {
			.daddr = peer->v6.sin6_addr,
			.flowi6_oif = peer->v6.sin6_scope_id,
		};

		dst = ip6_route_output(conn->net, NULL, &flow);
		if (dst->error) {
			dst_release(dst);
			dst = NULL;
		}
	}
	return dst;
}

/* An interface that is down has lost its routes, but keeps its IPv4 subnets. */
static struct net_device *downed_netdev(struct smbdirect_conn *conn)
{
	const struct in_ifaddr *ifa;
	struct net_device *netdev;
	struct in_device *in_dev;

	if (conn->peer.sa.sa_family != AF_INET)
		return NULL;

	guard(rcu)();
	for_each_netdev_rcu(conn->net, netdev) {
		in_dev = __in_dev_get_rcu(netdev);
		if (!in_dev || netif_running(netdev))
			continue;
		in_dev_for_each_ifa_rcu(ifa, in_dev) {
			if (inet_ifa_match(conn->peer.v4.sin_addr.s_addr, ifa)) {
				dev_hold(netdev);
				return netdev;
			}
		}
	}
	return NULL;
}

/* The interface that leads to the peer, or would if it were up; held. */
static struct net_device *route_netdev(struct smbdirect_conn *conn)
{
	struct net_device *netdev, *downed;
	struct dst_entry *dst;

	netdev = smbdirect_netdev_by_addr(conn->net, &conn->peer);
	if (netdev)
		return netdev;

	dst = route_lookup(conn);
	if (dst) {
		scoped_guard(rcu) {
			netdev = READ_ONCE(dst->dev);
			dev_hold(netdev);
		}
		dst_release(dst);
		if (smbdirect_device_by_netdev(netdev, SMBDIRECT_FABRIC_ANY, NULL) != -ENODEV)
			return netdev;
	}

	/* The route may be a default one that stands in for the RDMA link. */
	downed = downed_netdev(conn);
	if (!downed)
		return netdev;
	dev_put(netdev);
	return downed;
}

/* A port that works ranks above one that does not, and that above none. */
static int fitness(struct net_device *netdev, enum smbdirect_fabric fabric)
{
	int ret = smbdirect_device_by_netdev(netdev, fabric, NULL);

	return !ret + (ret != -ENODEV);
}

/* Of a caller's two attempts, one for each fabric, is this the one that counts? */
bool smbdirect_route_suits(struct smbdirect_conn *conn)
{
	struct net_device *netdev = route_netdev(conn);
	int ib = 0, iwarp = 0;

	if (netdev) {
		ib = fitness(netdev, SMBDIRECT_FABRIC_IB);
		iwarp = fitness(netdev, SMBDIRECT_FABRIC_IWARP);
		dev_put(netdev);
	}
	if (!ib && !iwarp) {
		ib = smbdirect_device_exists(conn->net, SMBDIRECT_FABRIC_IB);
		iwarp = smbdirect_device_exists(conn->net, SMBDIRECT_FABRIC_IWARP);
	}
	return (conn->options.fabric == SMBDIRECT_FABRIC_IWARP) == (iwarp > ib);
}

static int fail_on_netdev(struct smbdirect_conn *conn, struct net_device *netdev,
			  const char *family, int error)
{
	struct smbdirect_device_info port = {};
	int found = smbdirect_device_by_netdev(netdev, conn->options.fabric, &port);

	if (!netif_running(netdev) || !netif_carrier_ok(netdev))
		return smbdirect_fail(conn, -ENETDOWN, SMBDIRECT_CAUSE_LINK_DOWN,
				      "the link on %s is down", netdev->name);
	if (port.unusable == smbdirect_device_misplaced)
		return smbdirect_fail(conn, -ENODEV, SMBDIRECT_CAUSE_NO_DEVICE,
				      "the route leads through %s; %s", netdev->name,
				      port.unusable);
	if (error == -ENODEV || (found == -ENODEV && !conn->device))
		return smbdirect_fail(conn, -ENODEV, SMBDIRECT_CAUSE_NO_DEVICE,
				      "the route leads through %s, which has no %s device",
				      netdev->name, family);
	if (conn->state == SMBDIRECT_RESOLVING)
		return smbdirect_fail(conn, -EHOSTUNREACH, SMBDIRECT_CAUSE_UNREACHABLE,
				      "the address does not answer on %s", netdev->name);
	return smbdirect_fail(conn, -EHOSTUNREACH, SMBDIRECT_CAUSE_UNREACHABLE,
			      "no answer to the RDMA connect through %s: the peer may lack RDMA, or a firewall drops it (%pe)",
			      netdev->name, ERR_PTR(error));
}

/* Ends a connection that @error kept from its peer, with the likeliest cause. */
int smbdirect_route_fail(struct smbdirect_conn *conn, int error)
{
	static const char * const families[] = {
		[SMBDIRECT_FABRIC_ANY] = "RDMA",
		[SMBDIRECT_FABRIC_IB] = "InfiniBand or RoCE",
		[SMBDIRECT_FABRIC_IWARP] = "iWARP",
	};
	enum smbdirect_fabric fabric = conn->options.fabric;
	struct net_device *netdev;

	if (error == -ENOMEM)
		return smbdirect_fail_local(conn, error, "connect");
	if (error == -ECONNREFUSED)
		return smbdirect_fail(conn, error, SMBDIRECT_CAUSE_NO_LISTENER,
				      "nothing listens for RDMA on that port");
	if (conn->options.flags & SMBDIRECT_OPT_TRIES_BOTH && !conn->quiet)
		fabric = SMBDIRECT_FABRIC_ANY;
	if (!smbdirect_device_exists(conn->net, fabric))
		return smbdirect_fail(conn, -ENODEV, SMBDIRECT_CAUSE_NO_DEVICE,
				      "this host has no %s device", families[fabric]);

	netdev = route_netdev(conn);
	if (!netdev)
		return smbdirect_fail(conn, -ENETUNREACH, SMBDIRECT_CAUSE_NO_ROUTE,
				      "no route leads to the address");
	error = fail_on_netdev(conn, netdev, families[fabric], error);
	dev_put(netdev);
	return error;
}

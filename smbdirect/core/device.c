// SPDX-License-Identifier: GPL-2.0
/*
 * Which RDMA ports there are, and which interfaces and addresses each serves.
 * Connections do not depend on this list: the connection manager tells each of
 * them when its device goes. Nothing here takes the RTNL, so callers may hold it.
 */

#include <linux/if_arp.h>
#include <linux/if_infiniband.h>
#include <linux/if_vlan.h>
#include <linux/inetdevice.h>
#include <linux/nsproxy.h>
#include <linux/slab.h>
#include <net/addrconf.h>
#include <rdma/ib_cache.h>

#include "../compat.h"
#include "device.h"
#include "pernet.h"
#include "quirks.h"

#define MIN_QUEUE_DEPTH	16

struct known_device {
	struct list_head node;
	struct ib_device *device;
	struct ib_event_handler events;
	char name[SMBDIRECT_DEVICE_NAME_MAX];	/* as connections and records have it */
};

struct port {
	struct ib_device *device;
	u32 number;
	struct net_device *netdev;	/* its own, if it has one */
};

struct address_list {
	struct net *net;
	const struct smbdirect_device_info *only;
	struct sockaddr_storage *addrs;
	unsigned int max, count;
	bool found;
};

struct port_list {
	struct net *net;
	struct smbdirect_device_info *info;
	unsigned int max, count;
};

struct port_search {
	struct net_device *netdev;
	struct smbdirect_device_info *info;
	int result;
};

static LIST_HEAD(devices);
static DEFINE_MUTEX(devices_lock);
static ATOMIC_NOTIFIER_HEAD(watchers);

const char smbdirect_device_misplaced[] =
	"iWARP and rxe can serve a VLAN on top of their interface, but not a bridge, a bond or the like";

const char *smbdirect_device_unusable(const struct ib_device *device)
{
	const struct ib_device_attr *attrs = &device->attrs;

	if (!(attrs->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) ||
	    !attrs->max_fast_reg_page_list_len)
		return "the device has no fast memory registration (FRWR)";
	if (smbdirect_device_queue_depth(device) < MIN_QUEUE_DEPTH)
		return "the device's max_qp_wr is below 16, or its max_cqe below 32";
	if (!attrs->max_send_sge || !attrs->max_recv_sge || !attrs->max_sge_rd)
		return "the device's max_send_sge, max_recv_sge or max_sge_rd is 0";
	/* rdma_rw maps with this size too, and a card may silently take another. */
	if (!(attrs->page_size_cap & PAGE_SIZE))
		return "the device's page_size_cap lacks this kernel's page size";
	if (smbdirect_quirks_of(device)->needs_true_iova)
		return "the device's driver would have to reveal bus addresses to peers";
	return NULL;
}

/* Can the calling task connect or listen through @device, for @net? */
bool smbdirect_device_can_open(const struct ib_device *device, struct net *net)
{
	return !smbdirect_quirks_of(device)->uses_task_netns ||
	       net_eq(net, current->nsproxy->net_ns);
}

/* Calls @visit under RCU for each port, until it returns true. */
static bool visit_ports(struct net *net, enum smbdirect_fabric fabric,
			bool (*visit)(const struct port *port, void *arg), void *arg)
{
	struct known_device *known;
	struct port port;
	bool stop;

	guard(mutex)(&devices_lock);
	list_for_each_entry(known, &devices, node) {
		port.device = known->device;
		if (!smbdirect_device_is(port.device, fabric) ||
		    !rdma_dev_access_netns(port.device, net))
			continue;
		rdma_for_each_port(port.device, port.number) {
			port.netdev = ib_device_get_netdev(port.device, port.number);
			rcu_read_lock();
			stop = visit(&port, arg);
			rcu_read_unlock();
			dev_put(port.netdev);
			if (stop)
				return true;
		}
	}
	return false;
}

/* An IPoIB hardware address ends with the GUID in one of its port's GIDs. */
static bool serves_ipoib(const struct port *port, const struct net_device *netdev)
{
	int entries = ib_port_immutable_read(port->device, port->number)->gid_tbl_len;
	union ib_gid gid;
	int i;

	if (netdev->type != ARPHRD_INFINIBAND || netdev->addr_len != INFINIBAND_ALEN)
		return false;
	for (i = 0; i < entries; i++)
		if (!rdma_query_gid(port->device, port->number, i, &gid) &&
		    !memcmp(&gid.global.interface_id,
			    netdev->dev_addr + INFINIBAND_ALEN - sizeof(__be64), sizeof(__be64)))
			return true;
	return false;
}

/* The RDMA core gives a port the addresses of all the interfaces above it. */
static bool is_beneath(const struct port *port, struct net_device *netdev)
{
	if (port->netdev && (port->netdev == netdev ||
			     netdev_has_upper_dev_all_rcu(port->netdev, netdev)))
		return true;
	return serves_ipoib(port, netdev);
}

/* Can connections through @netdev use the port, which is beneath it? */
static bool receives_for(const struct port *port, const struct net_device *netdev)
{
	/* The connection manager has the same limit for every iWARP device. */
	bool limited = smbdirect_quirks_of(port->device)->only_beneath_vlans ||
		       smbdirect_device_is(port->device, SMBDIRECT_FABRIC_IWARP);

	if (!limited || serves_ipoib(port, netdev))
		return true;
	if (netif_is_any_bridge_port(netdev) || netif_is_lag_port(netdev))
		return false;
	return port->netdev == netdev ||
	       (is_vlan_dev(netdev) && port->netdev == vlan_dev_real_dev(netdev));
}

static bool has_ipv4_above(const struct port *port, void *net)
{
	struct net_device *netdev;
	struct in_device *in_dev;

	for_each_netdev_rcu((struct net *)net, netdev) {
		in_dev = __in_dev_get_rcu(netdev);
		if (netdev != port->netdev && in_dev && rcu_access_pointer(in_dev->ifa_list) &&
		    is_beneath(port, netdev) && receives_for(port, netdev))
			return true;
	}
	return false;
}

/* Does an iWARP port serve an IPv4 address that is not on its own interface? */
bool smbdirect_iwarp_serves_vlan(struct net *net)
{
	return visit_ports(net, SMBDIRECT_FABRIC_IWARP, has_ipv4_above, net);
}

/* Devices are usually shared by all namespaces, but interfaces are not. */
static bool is_visible(const struct port *port, void *net)
{
	struct net_device *netdev;

	if (!port->netdev)
		return true;
	for_each_netdev_rcu((struct net *)net, netdev)
		if (is_beneath(port, netdev))
			return true;
	return false;
}

bool smbdirect_device_exists(struct net *net, enum smbdirect_fabric fabric)
{
	return visit_ports(net, fabric, is_visible, net);
}

static void describe_port(const struct port *port, struct smbdirect_device_info *info)
{
	const struct ib_device_attr *attrs = &port->device->attrs;
	enum ib_port_state state = IB_PORT_DOWN;

	*info = (struct smbdirect_device_info) {
		.port = port->number,
		.fabric = smbdirect_device_fabric(port->device),
		.unusable = smbdirect_device_unusable(port->device),
		.vendor_id = attrs->vendor_id,
		.vendor_part_id = attrs->vendor_part_id,
		.max_queue_depth = attrs->max_qp_wr,
		.max_completions = attrs->max_cqe,
		.max_send_sge = attrs->max_send_sge,
		.max_read_sge = attrs->max_sge_rd,
		.max_regions = attrs->max_mr,
		.max_region_pages = attrs->max_fast_reg_page_list_len,
		.max_initiator_depth = attrs->max_qp_init_rd_atom,
		.max_responder_resources = attrs->max_qp_rd_atom,
	};
	strscpy(info->name, port->device->name, sizeof(info->name));
	if (port->netdev) {
		strscpy(info->netdev, port->netdev->name, sizeof(info->netdev));
		info->active = netif_running(port->netdev) && netif_carrier_ok(port->netdev);
	} else {
		ib_get_cached_port_state(port->device, port->number, &state);
		info->active = state == IB_PORT_ACTIVE;
	}
}

static bool list_port(const struct port *port, void *arg)
{
	struct port_list *list = arg;

	if (is_visible(port, list->net) && list->count++ < list->max)
		describe_port(port, &list->info[list->count - 1]);
	return false;
}

unsigned int smbdirect_device_list(struct net *net,
				   struct smbdirect_device_info *info,
				   unsigned int max)
{
	struct port_list list = { .net = net, .info = info, .max = max };

	visit_ports(net, SMBDIRECT_FABRIC_ANY, list_port, &list);
	return list.count;
}
EXPORT_SYMBOL_GPL(smbdirect_device_list);

static void add_address(struct address_list *list, const union smbdirect_addr *addr)
{
	if (list->count++ < list->max)
		list->addrs[list->count - 1] = addr->storage;
}

static void add_addresses(struct address_list *list, struct net_device *netdev)
{
	struct in_device *in_dev = __in_dev_get_rcu(netdev);
	struct inet6_dev *in6_dev = IS_ENABLED(CONFIG_IPV6) ? __in6_dev_get(netdev) : NULL;
	const struct inet6_ifaddr *ifa6;
	const struct in_ifaddr *ifa;
	union smbdirect_addr addr;

	memset(&addr, 0, sizeof(addr));
	if (in_dev) {
		addr.v4.sin_family = AF_INET;
		in_dev_for_each_ifa_rcu(ifa, in_dev) {
			addr.v4.sin_addr.s_addr = ifa->ifa_local;
			add_address(list, &addr);
		}
	}
	if (in6_dev) {
		addr.v6 = (struct sockaddr_in6) { .sin6_family = AF_INET6 };
		list_for_each_entry_rcu(ifa6, &in6_dev->addr_list, if_list) {
			addr.v6.sin6_addr = ifa6->addr;
			addr.v6.sin6_scope_id = ipv6_iface_scope_id(&ifa6->addr, netdev->ifindex);
			add_address(list, &addr);
		}
	}
}

static bool list_addresses(const struct port *port, void *arg)
{
	struct address_list *list = arg;
	struct net_device *netdev;
	/* Any RoCE port can be bound to all that is above it, working or not. */
	bool all = !list->only && smbdirect_device_is(port->device, SMBDIRECT_FABRIC_IB);

	if (list->only && (list->only->port != port->number ||
			   strncmp(list->only->name, port->device->name,
				   sizeof(list->only->name))))
		return false;

	list->found = true;
	for_each_netdev_rcu(list->net, netdev)
		if (is_beneath(port, netdev) && (all || receives_for(port, netdev)))
			add_addresses(list, netdev);
	return false;
}

int smbdirect_device_addresses(struct net *net,
			       const struct smbdirect_device_info *info,
			       struct sockaddr_storage *addrs,
			       unsigned int max)
{
	struct address_list list = { .net = net, .only = info, .addrs = addrs, .max = max };

	visit_ports(net, SMBDIRECT_FABRIC_ANY, list_addresses, &list);
	return list.found ? list.count : -ENODEV;
}
EXPORT_SYMBOL_GPL(smbdirect_device_addresses);

/* All that might be bound on its ports. One on a bond comes once for each port. */
int smbdirect_fabric_addresses(struct net *net, enum smbdirect_fabric fabric,
			       struct sockaddr_storage *addrs, unsigned int max)
{
	struct address_list list = { .net = net, .addrs = addrs, .max = max };

	visit_ports(net, fabric, list_addresses, &list);
	return list.count;
}

static bool match_port(const struct port *port, void *arg)
{
	const char *unusable = smbdirect_device_unusable(port->device);
	struct port_search *search = arg;

	if (!is_beneath(port, search->netdev))
		return false;
	if (!unusable && !receives_for(port, search->netdev))
		unusable = smbdirect_device_misplaced;
	if (search->info) {
		describe_port(port, search->info);
		search->info->unusable = unusable;
	}
	search->result = unusable ? -EOPNOTSUPP : 0;
	return !unusable;
}

int smbdirect_device_by_netdev(struct net_device *netdev,
			       enum smbdirect_fabric fabric,
			       struct smbdirect_device_info *info)
{
	struct port_search search = { .netdev = netdev, .info = info, .result = -ENODEV };

	visit_ports(dev_net(netdev), fabric, match_port, &search);
	return search.result;
}
EXPORT_SYMBOL_GPL(smbdirect_device_by_netdev);

/* The interface that has a local address, held; or NULL. */
struct net_device *smbdirect_netdev_by_addr(struct net *net, const union smbdirect_addr *addr)
{
	struct net_device *netdev = NULL;

	if (addr->sa.sa_family == AF_INET)
		return ip_dev_find(net, addr->v4.sin_addr.s_addr);

	if (IS_ENABLED(CONFIG_IPV6)) {
		guard(rcu)();
		netdev = ipv6_dev_find(net, &addr->v6.sin6_addr,
				       dev_get_by_index_rcu(net, addr->v6.sin6_scope_id));
		dev_hold(netdev);
	}
	return netdev;
}

int smbdirect_device_by_addr(struct net *net, const struct sockaddr *addr,
			     enum smbdirect_fabric fabric,
			     struct smbdirect_device_info *info)
{
	union smbdirect_addr local;
	struct net_device *netdev;
	int ret;

	ret = smbdirect_addr_copy(&local, addr);
	if (ret)
		return ret;
	netdev = smbdirect_netdev_by_addr(net, &local);
	if (!netdev)
		return -EADDRNOTAVAIL;
	ret = smbdirect_device_by_netdev(netdev, fabric, info);
	dev_put(netdev);
	return ret;
}
EXPORT_SYMBOL_GPL(smbdirect_device_by_addr);

/* @watcher is called, atomically, whenever a port may serve other addresses. */
void smbdirect_device_watch(struct notifier_block *watcher)
{
	atomic_notifier_chain_register(&watchers, watcher);
}

void smbdirect_device_unwatch(struct notifier_block *watcher)
{
	atomic_notifier_chain_unregister(&watchers, watcher);
}

void smbdirect_device_tell_watchers(void)
{
	atomic_notifier_call_chain(&watchers, 0, NULL);
}

static int tell_watchers(struct notifier_block *block, unsigned long event, void *data)
{
	smbdirect_device_tell_watchers();
	return NOTIFY_DONE;
}

static struct notifier_block netdev_notifier = { .notifier_call = tell_watchers };
static struct notifier_block inet_notifier = { .notifier_call = tell_watchers };
static struct notifier_block inet6_notifier = { .notifier_call = tell_watchers };
static struct ib_client client;

/* A RoCE port gains or loses an address some time after the interfaces change. */
static void device_event(struct ib_event_handler *handler, struct ib_event *event)
{
	if (event->event == IB_EVENT_GID_CHANGE)
		smbdirect_device_tell_watchers();
}

static int add_device(struct ib_device *device)
{
	struct known_device *known = kzalloc_obj(*known, GFP_KERNEL);

	if (!known)
		return -ENOMEM;

	known->device = device;
	strscpy(known->name, device->name, sizeof(known->name));
	ib_set_client_data(device, &client, known);
	INIT_IB_EVENT_HANDLER(&known->events, device, device_event);
	ib_register_event_handler(&known->events);
	scoped_guard(mutex, &devices_lock)
		list_add_tail(&known->node, &devices);
	smbdirect_device_tell_watchers();
	return 0;
}

static void remove_device(struct ib_device *device, void *data)
{
	struct known_device *known = data;

	scoped_guard(mutex, &devices_lock)
		list_del(&known->node);
	ib_unregister_event_handler(&known->events);
	kfree(known);
}

static void rename_device(struct ib_device *device, void *data)
{
	struct known_device *known = data;

	smbdirect_pernet_rename_device(known->name, device->name);
	strscpy(known->name, device->name, sizeof(known->name));
}

static struct ib_client client = {
	.name = "smbdirect",
	.add = add_device,
	.remove = remove_device,
	.rename = rename_device,
};

int smbdirect_device_init(void)
{
	int ret;

	ret = register_netdevice_notifier(&netdev_notifier);
	if (ret)
		return ret;
	ret = ib_register_client(&client);
	if (ret) {
		unregister_netdevice_notifier(&netdev_notifier);
		return ret;
	}
	/* These two only link a block into a list. */
	register_inetaddr_notifier(&inet_notifier);
	register_inet6addr_notifier(&inet6_notifier);
	return 0;
}

void smbdirect_device_exit(void)
{
	unregister_inet6addr_notifier(&inet6_notifier);
	unregister_inetaddr_notifier(&inet_notifier);
	ib_unregister_client(&client);
	unregister_netdevice_notifier(&netdev_notifier);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * The addresses and ports that a listener is bound to. It has a target for each
 * fabric and address family that it serves, and after any change to the network
 * a worker makes the endpoints match the targets again.
 */

#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <rdma/ib_cache.h>

#include "../compat.h"
#include "../core/conn.h"
#include "../core/device.h"
#include "../core/internals.h"
#include "../core/tuning.h"
#include "cm.h"
#include "endpoint.h"

/* A bind that fails is tried for ever, after 0.1 s at first and 3.2 s at most. */
#define RETRY_DELAY	(HZ / 10)
#define MAX_DOUBLINGS	5

static void review_endpoints(struct smbdirect_endpoints *set)
{
	WRITE_ONCE(set->retries, 0);
	mod_delayed_work(smbdirect_wq, &set->rebind_work, 0);
}

static int endpoint_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct smbdirect_endpoint *endpoint = id->context;
	union smbdirect_addr dialled = smbdirect_id_local(id);
	unsigned int noio;
	int ret;

	switch (event->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		/* The connection manager takes a loopback address for a wildcard. */
		if (!smbdirect_device_is(id->device, endpoint->fabric) ||
		    (!smbdirect_addr_is_any(&endpoint->addr) &&
		     !smbdirect_addr_equal(&endpoint->addr, &dialled)))
			return -ECONNREFUSED;
		/* A client's teardown may wait for this thread, and writeback for that. */
		noio = memalloc_noio_save();
		ret = endpoint->set->ops->request(endpoint->set, id, &event->param.conn);
		memalloc_noio_restore(noio);
		/* For -ENOMEM the connection manager would send no rejection. */
		return ret ? -ECONNREFUSED : 0;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		WRITE_ONCE(endpoint->removed, true);
		review_endpoints(endpoint->set);
		return 0;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		WRITE_ONCE(endpoint->moved, true);
		review_endpoints(endpoint->set);
		return 0;
	default:
		return 0;
	}
}

static void remove_endpoint(struct smbdirect_endpoint *endpoint)
{
	smbdirect_cm_destroy_id(endpoint->cm_id);
	list_del(&endpoint->node);
	kfree(endpoint);
}

static bool is_bound(struct smbdirect_endpoints *set, const struct smbdirect_target *target,
		     const union smbdirect_addr *addr)
{
	struct smbdirect_endpoint *endpoint;

	lockdep_assert_held(&set->lock);
	list_for_each_entry(endpoint, &set->list, node)
		if (endpoint->target == target && smbdirect_addr_equal(&endpoint->addr, addr) &&
		    endpoint->addr.v6.sin6_scope_id == addr->v6.sin6_scope_id)
			return true;
	return false;
}

/*
 * The connection manager has one error for an address that it cannot use, and for a port
 * that clashes with a wildcard. Port 0 never clashes, and so tells the two apart.
 */
static int bind_endpoint(struct smbdirect_endpoint *endpoint)
{
	int ret = rdma_bind_addr(endpoint->cm_id, &endpoint->addr.sa);
	union smbdirect_addr any_port = endpoint->addr;

	*smbdirect_addr_port(&any_port) = 0;
	if (ret == -EADDRNOTAVAIL && !rdma_bind_addr(endpoint->cm_id, &any_port.sa))
		return -EADDRINUSE;
	return ret;
}

static int ensure_endpoint(struct smbdirect_endpoints *set, struct smbdirect_target *target,
			   const union smbdirect_addr *addr)
{
	enum smbdirect_fabric fabric = target->fabric;
	struct smbdirect_endpoint *endpoint;
	struct rdma_cm_id *id;
	int ret;

	if (is_bound(set, target, addr))
		return 0;
	endpoint = kzalloc_obj(*endpoint, GFP_KERNEL);
	if (!endpoint)
		return -ENOMEM;
	endpoint->set = set;
	endpoint->target = target;
	endpoint->addr = *addr;
	endpoint->fabric = fabric;

	id = smbdirect_cm_create_id(set->net, endpoint_event, endpoint, fabric);
	if (IS_ERR(id)) {
		kfree(endpoint);
		return PTR_ERR(id);
	}
	endpoint->cm_id = id;
	list_add(&endpoint->node, &set->list);
	endpoint->tos = smbdirect_tuning_tos(set->tos);
	if (endpoint->tos)
		rdma_set_service_type(id, endpoint->tos);

	ret = bind_endpoint(endpoint);
	if (!ret && id->device && !smbdirect_device_is(id->device, fabric))
		ret = -ENODEV;
	if (!ret && id->device && !smbdirect_device_can_open(id->device, set->net))
		ret = -EOPNOTSUPP;
	if (!ret)
		ret = rdma_listen(id, set->backlog);
	if (ret)
		remove_endpoint(endpoint);
	return ret;
}

/* Would a wildcard do harm, or miss an address, so that each has to be bound? */
static bool binds_each_address(struct net *net, const struct smbdirect_target *target)
{
	if (!smbdirect_addr_is_any(&target->addr))
		return false;
	/* It would attach to iWARP devices too, where port 445 is the TCP server's. */
	if (target->fabric == SMBDIRECT_FABRIC_IB)
		return !SMBDIRECT_CM_CAN_RESTRICT;
	/*
	 * One card that refuses IPv6 fails the wildcard on all; and if that card
	 * comes later, the connection manager drops it, for every user.
	 */
	if (target->addr.sa.sa_family == AF_INET6)
		return true;
	/* A driver may tie the wildcard's socket to the port's own interface. */
	return smbdirect_iwarp_serves_vlan(net);
}

static bool is_loopback(const union smbdirect_addr *addr)
{
	if (addr->sa.sa_family == AF_INET6)
		return ipv6_addr_loopback(&addr->v6.sin6_addr);
	return ipv4_is_loopback(addr->v4.sin_addr.s_addr);
}

/* The others pass by themselves, as when an address is too new to be bound. */
static bool is_grave(int error)
{
	return error == -EADDRINUSE || error == -ENOMEM;
}

/* Skips what a device refuses; returns the worst error of the rest. */
static int bind_each_address(struct smbdirect_endpoints *set, struct smbdirect_target *target)
{
	struct sockaddr_storage *addrs __free(kfree) = NULL;
	int count, i, ret = 0, error;

	count = smbdirect_fabric_addresses(set->net, target->fabric, NULL, 0);
	if (!count)
		return 0;
	addrs = kcalloc(count, sizeof(*addrs), GFP_KERNEL);
	if (!addrs)
		return -ENOMEM;
	count = min(count, smbdirect_fabric_addresses(set->net, target->fabric, addrs, count));

	for (i = 0; i < count; i++) {
		union smbdirect_addr addr = { .storage = addrs[i] };

		/* The connection manager would take a loopback address for a wildcard. */
		if (addr.sa.sa_family != target->addr.sa.sa_family || is_loopback(&addr))
			continue;
		*smbdirect_addr_port(&addr) = *smbdirect_addr_port(&target->addr);
		error = ensure_endpoint(set, target, &addr);
		if (error && error != -EAFNOSUPPORT && error != -EOPNOTSUPP && !is_grave(ret))
			ret = error;
	}
	return ret;
}

/* The index of the interface that has @addr, or 0. */
static int interface_of(struct net *net, const union smbdirect_addr *addr)
{
	struct net_device *netdev = smbdirect_netdev_by_addr(net, addr);
	int index = netdev ? netdev->ifindex : 0;

	dev_put(netdev);
	return index;
}

static bool is_out_of_date(const struct smbdirect_endpoint *endpoint, bool each)
{
	const struct rdma_cm_id *id = endpoint->cm_id;
	const struct rdma_dev_addr *bound = smbdirect_id_binding(id);
	union smbdirect_addr here = endpoint->addr;
	struct net *net = endpoint->set->net;
	union ib_gid gid;

	if (READ_ONCE(endpoint->removed) || READ_ONCE(endpoint->moved))
		return true;
	/* An iWARP connection has its listener's. */
	if (endpoint->fabric != SMBDIRECT_FABRIC_IB &&
	    endpoint->tos != smbdirect_tuning_tos(endpoint->set->tos))
		return true;
	if (smbdirect_addr_is_any(&endpoint->addr))
		return each;
	if (smbdirect_addr_is_any(&endpoint->target->addr) && !each)
		return true;
	if (!id->device)
		return false;

	if (here.sa.sa_family == AF_INET6)
		here.v6.sin6_scope_id = bound->bound_dev_if;
	/* An address that the caller named keeps its place until it turns up elsewhere. */
	if (interface_of(net, &here) != bound->bound_dev_if)
		return each || interface_of(net, &endpoint->addr);

	/* A bond that keeps its MAC address fails over with no event but this. */
	return rdma_query_gid(id->device, id->port_num, bound->sgid_attr->index, &gid);
}

static bool has_device(struct net *net, const struct smbdirect_target *target)
{
	int ret = smbdirect_device_by_addr(net, &target->addr.sa, target->fabric, NULL);

	return !ret || ret == -EOPNOTSUPP;
}

/* Trying again is useless until the network changes, and then the watcher is told. */
static bool lacks_device(struct smbdirect_endpoints *set, const struct smbdirect_target *target)
{
	return set->keep_trying && !smbdirect_addr_is_any(&target->addr) &&
	       !has_device(set->net, target);
}

const char *smbdirect_target_obstacle(const struct smbdirect_target *target)
{
	switch (target->error) {
	case -EADDRINUSE:
		return "the port is in use";
	case -ENODEV:
		return "no RDMA device of this kind has the address";
	case -EADDRNOTAVAIL:
		return "the address is not ready";
	case -ENOMEM:
		return "memory is short";
	default:
		return "the RDMA device refuses";
	}
}

static void log_obstacle(struct smbdirect_target *target)
{
	if (target->error && target->error != target->logged)
		pr_warn_ratelimited("smbdirect: cannot listen on %pISpc: %s (%pe); will keep trying\n",
				    &target->addr, smbdirect_target_obstacle(target),
				    ERR_PTR(target->error));
	target->logged = target->error;
}

/*
 * Gives up a named address only if the last device beneath it has been removed, and the
 * owner has not asked to keep trying.
 */
static int rebind_target(struct smbdirect_endpoints *set, struct smbdirect_target *target)
{
	bool each = binds_each_address(set->net, target), removed = false;
	struct smbdirect_endpoint *endpoint, *next;

	lockdep_assert_held(&set->lock);
	list_for_each_entry_safe(endpoint, next, &set->list, node) {
		if (endpoint->target != target || !is_out_of_date(endpoint, each))
			continue;
		removed |= READ_ONCE(endpoint->removed);
		remove_endpoint(endpoint);
	}

	if (each)
		return bind_each_address(set, target);
	if (lacks_device(set, target))
		return -ENODEV;
	if (removed && !smbdirect_addr_is_any(&target->addr) && !has_device(set->net, target)) {
		target->addr.sa.sa_family = AF_UNSPEC;
		return 0;
	}
	return ensure_endpoint(set, target, &target->addr);
}

static void retry_later(struct smbdirect_endpoints *set)
{
	unsigned int retries = min_t(unsigned int, READ_ONCE(set->retries), MAX_DOUBLINGS);

	WRITE_ONCE(set->retries, retries + 1);
	queue_delayed_work(smbdirect_wq, &set->rebind_work, RETRY_DELAY << retries);
}

static void rebind_targets(struct smbdirect_endpoints *set)
{
	bool any = false, failed = false;
	int i, ret;

	guard(mutex)(&set->lock);
	for (i = 0; i < ARRAY_SIZE(set->targets); i++) {
		struct smbdirect_target *target = &set->targets[i];

		if (!target->addr.sa.sa_family)
			continue;
		ret = rebind_target(set, target);
		target->error = ret;
		any |= !!target->addr.sa.sa_family;
		if (ret && lacks_device(set, target))
			continue;
		failed |= !!ret;
		/* Most errors pass within moments, and are not worth a line. */
		if (!ret || ret == -EADDRINUSE ||
		    (READ_ONCE(set->retries) == MAX_DOUBLINGS &&
		     (is_grave(ret) || !smbdirect_addr_is_any(&target->addr))))
			log_obstacle(target);
	}

	if (!any)
		set->ops->gone(set);
	else if (failed)
		retry_later(set);
}

/* It shares a workqueue with teardowns, which writeback may be waiting for. */
static void rebind_work(struct work_struct *work)
{
	unsigned int noio = memalloc_noio_save();

	rebind_targets(container_of(work, struct smbdirect_endpoints, rebind_work.work));
	memalloc_noio_restore(noio);
}

static int addresses_changed(struct notifier_block *watcher, unsigned long event, void *data)
{
	review_endpoints(container_of(watcher, struct smbdirect_endpoints, watcher));
	return NOTIFY_OK;
}

static int add_target(struct smbdirect_endpoints *set, union smbdirect_addr addr,
		      enum smbdirect_fabric fabric)
{
	struct smbdirect_target *target = set->targets;
	__be16 *port = smbdirect_addr_port(&addr);
	int ret;

	if (!*port)
		*port = smbdirect_fabric_port(fabric);
	while (target->addr.sa.sa_family)
		target++;
	*target = (struct smbdirect_target) { .addr = addr, .fabric = fabric };
	if (set->keep_trying) {
		target->error = rebind_target(set, target);
		if (target->error == -EADDRINUSE)
			log_obstacle(target);
		if (target->error)
			retry_later(set);
		return 0;
	}

	if (binds_each_address(set->net, target)) {
		ret = bind_each_address(set, target);
		if (ret)
			retry_later(set);
		return is_grave(ret) ? ret : 0;
	}
	ret = ensure_endpoint(set, target, &addr);
	if (ret)
		target->addr.sa.sa_family = AF_UNSPEC;
	return ret;
}

static int add_family(struct smbdirect_endpoints *set, union smbdirect_addr addr)
{
	enum smbdirect_fabric fabric = set->fabric;
	int ib, iwarp;

	if (fabric != SMBDIRECT_FABRIC_ANY || *smbdirect_addr_port(&addr))
		return add_target(set, addr, fabric);

	/* An address need only have a device of one of the two. */
	ib = add_target(set, addr, SMBDIRECT_FABRIC_IB);
	if (ib && ib != -ENODEV)
		return ib;
	iwarp = add_target(set, addr, SMBDIRECT_FABRIC_IWARP);
	return iwarp == -ENODEV ? ib : iwarp;
}

static int add_families(struct smbdirect_endpoints *set, const union smbdirect_addr *addr)
{
	union smbdirect_addr other = {};
	int ret;

	guard(mutex)(&set->lock);
	set->watcher.notifier_call = addresses_changed;
	smbdirect_device_watch(&set->watcher);
	ret = add_family(set, *addr);
	if (ret || !IS_ENABLED(CONFIG_IPV6) || !set->dual_stack || !smbdirect_addr_is_any(addr))
		return ret;

	other.sa.sa_family = addr->sa.sa_family == AF_INET ? AF_INET6 : AF_INET;
	*smbdirect_addr_port(&other) = addr->v4.sin_port;
	return add_family(set, other);
}

/* Whether or not this fails, smbdirect_endpoints_destroy() undoes it. */
int smbdirect_endpoints_create(struct smbdirect_endpoints *set,
			       const union smbdirect_addr *addr)
{
	unsigned int noio;
	int ret;

	mutex_init(&set->lock);
	INIT_LIST_HEAD(&set->list);
	INIT_DELAYED_WORK(&set->rebind_work, rebind_work);

	/* The worker may be waiting for the lock. */
	noio = memalloc_noio_save();
	ret = add_families(set, addr);
	memalloc_noio_restore(noio);
	return ret;
}

void smbdirect_endpoints_destroy(struct smbdirect_endpoints *set)
{
	struct smbdirect_endpoint *endpoint, *next;

	smbdirect_device_unwatch(&set->watcher);
	disable_delayed_work_sync(&set->rebind_work);
	list_for_each_entry_safe(endpoint, next, &set->list, node)
		remove_endpoint(endpoint);
}

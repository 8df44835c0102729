// SPDX-License-Identifier: GPL-2.0
/*
 * The addresses and ports that a listener is bound to: one for each fabric and
 * address family that it serves.
 *
 * A wildcard attaches to every device, unless the kernel can restrict it to one
 * fabric. On an iWARP device, port 445 is the TCP server's, and the clash would
 * make the device useless to everyone. So on such kernels an InfiniBand wildcard
 * "follows" the addresses of the InfiniBand and RoCE ports, and binds to each.
 */

#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "../compat.h"
#include "../core/conn.h"
#include "../core/device.h"
#include "../core/internals.h"
#include "cm.h"
#include "endpoint.h"

/* A new address takes a moment to reach the device's GID table. */
#define FOLLOW_DELAY	(HZ / 10)
#define FOLLOW_RETRIES	7
#define FAILOVER_DELAY	HZ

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
	case RDMA_CM_EVENT_ADDR_CHANGE:
		WRITE_ONCE(endpoint->stale, true);
		mod_delayed_work(smbdirect_wq, &endpoint->set->rebind_work,
				 event->event == RDMA_CM_EVENT_ADDR_CHANGE ? FAILOVER_DELAY : 0);
		return 0;
	default:
		return 0;
	}
}

static void remove_endpoint(struct smbdirect_endpoint *endpoint)
{
	rdma_destroy_id(endpoint->cm_id);
	list_del(&endpoint->node);
	kfree(endpoint);
}

static int add_endpoint(struct smbdirect_endpoints *set, const union smbdirect_addr *addr,
			enum smbdirect_fabric fabric, bool followed)
{
	struct smbdirect_endpoint *endpoint;
	struct rdma_cm_id *id;
	int ret;

	lockdep_assert_held(&set->lock);
	endpoint = kzalloc_obj(*endpoint, GFP_KERNEL);
	if (!endpoint)
		return -ENOMEM;
	endpoint->set = set;
	endpoint->addr = *addr;
	endpoint->fabric = fabric;
	endpoint->followed = followed;

	id = smbdirect_cm_create_id(set->net, endpoint_event, endpoint, fabric);
	if (IS_ERR(id)) {
		kfree(endpoint);
		return PTR_ERR(id);
	}
	endpoint->cm_id = id;
	list_add(&endpoint->node, &set->list);

	ret = rdma_bind_addr(id, &endpoint->addr.sa);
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

static bool is_bound(struct smbdirect_endpoints *set, const union smbdirect_addr *addr)
{
	struct smbdirect_endpoint *endpoint;

	lockdep_assert_held(&set->lock);
	list_for_each_entry(endpoint, &set->list, node)
		if (endpoint->followed && smbdirect_addr_equal(&endpoint->addr, addr) &&
		    endpoint->addr.v6.sin6_scope_id == addr->v6.sin6_scope_id)
			return true;
	return false;
}

static bool follows(const struct smbdirect_endpoints *set)
{
	return set->follow_port[0] || set->follow_port[1];
}

static int follow_addresses(struct smbdirect_endpoints *set)
{
	struct sockaddr_storage *addrs __free(kfree) = NULL;
	int count, i, ret = 0, error;

	lockdep_assert_held(&set->lock);
	count = smbdirect_fabric_addresses(set->net, SMBDIRECT_FABRIC_IB, NULL, 0);
	addrs = kcalloc(count, sizeof(*addrs), GFP_KERNEL);
	if (!addrs)
		return -ENOMEM;
	count = min(count, smbdirect_fabric_addresses(set->net, SMBDIRECT_FABRIC_IB,
						      addrs, count));

	for (i = 0; i < count; i++) {
		union smbdirect_addr addr = { .storage = addrs[i] };
		__be16 port = set->follow_port[addr.sa.sa_family == AF_INET6];

		if (!port || is_bound(set, &addr))
			continue;
		*smbdirect_addr_port(&addr) = port;
		error = add_endpoint(set, &addr, SMBDIRECT_FABRIC_IB, true);
		if (error && ret != -EADDRINUSE)
			ret = error;
	}
	return ret;
}

static bool address_is_gone(struct smbdirect_endpoint *endpoint)
{
	int ret;

	if (!endpoint->followed)
		return false;
	ret = smbdirect_device_by_addr(endpoint->set->net, &endpoint->addr.sa,
				       SMBDIRECT_FABRIC_IB, NULL);
	return ret && ret != -EOPNOTSUPP;
}

static void rebind_endpoints(struct smbdirect_endpoints *set)
{
	struct smbdirect_endpoint *endpoint, *next;
	unsigned int retries = READ_ONCE(set->retries);

	guard(mutex)(&set->lock);
	list_for_each_entry_safe(endpoint, next, &set->list, node) {
		struct smbdirect_endpoint old = *endpoint;

		if (!READ_ONCE(endpoint->stale) && !address_is_gone(endpoint))
			continue;
		remove_endpoint(endpoint);
		/* After a bond's failover the address is on another port. */
		if (!old.followed)
			add_endpoint(set, &old.addr, old.fabric, false);
	}

	if (!follows(set)) {
		if (list_empty(&set->list))
			set->ops->gone(set);
	} else if (follow_addresses(set) && retries < FOLLOW_RETRIES) {
		WRITE_ONCE(set->retries, retries + 1);
		queue_delayed_work(smbdirect_wq, &set->rebind_work, FOLLOW_DELAY << retries);
	}
}

/* It shares a workqueue with teardowns, which writeback may be waiting for. */
static void rebind_work(struct work_struct *work)
{
	unsigned int noio = memalloc_noio_save();

	rebind_endpoints(container_of(work, struct smbdirect_endpoints, rebind_work.work));
	memalloc_noio_restore(noio);
}

static int addresses_changed(struct notifier_block *watcher, unsigned long event, void *data)
{
	struct smbdirect_endpoints *set =
		container_of(watcher, struct smbdirect_endpoints, watcher);

	WRITE_ONCE(set->retries, 0);
	mod_delayed_work(smbdirect_wq, &set->rebind_work, 0);
	return NOTIFY_OK;
}

static int add_fabric(struct smbdirect_endpoints *set, union smbdirect_addr addr,
		      enum smbdirect_fabric fabric)
{
	__be16 *port = smbdirect_addr_port(&addr);

	if (!*port)
		*port = smbdirect_fabric_port(fabric);
	if (SMBDIRECT_CM_CAN_RESTRICT || fabric != SMBDIRECT_FABRIC_IB ||
	    !smbdirect_addr_is_any(&addr))
		return add_endpoint(set, &addr, fabric, false);

	set->follow_port[addr.sa.sa_family == AF_INET6] = *port;
	return 0;
}

static int add_family(struct smbdirect_endpoints *set, union smbdirect_addr addr)
{
	enum smbdirect_fabric fabric = set->fabric;
	int ib, iwarp;

	if (fabric != SMBDIRECT_FABRIC_ANY || *smbdirect_addr_port(&addr))
		return add_fabric(set, addr, fabric);

	/* An address need only have a device of one of the two. */
	ib = add_fabric(set, addr, SMBDIRECT_FABRIC_IB);
	if (ib && ib != -ENODEV)
		return ib;
	iwarp = add_fabric(set, addr, SMBDIRECT_FABRIC_IWARP);
	return iwarp == -ENODEV ? ib : iwarp;
}

/* Whether or not this fails, smbdirect_endpoints_destroy() undoes it. */
int smbdirect_endpoints_create(struct smbdirect_endpoints *set,
			       const union smbdirect_addr *addr)
{
	union smbdirect_addr other = {};
	int ret;

	mutex_init(&set->lock);
	INIT_LIST_HEAD(&set->list);
	INIT_DELAYED_WORK(&set->rebind_work, rebind_work);

	guard(mutex)(&set->lock);
	ret = add_family(set, *addr);
	if (!ret && IS_ENABLED(CONFIG_IPV6) && smbdirect_addr_is_any(addr) &&
	    set->dual_stack) {
		other.sa.sa_family = addr->sa.sa_family == AF_INET ? AF_INET6 : AF_INET;
		*smbdirect_addr_port(&other) = addr->v4.sin_port;
		ret = add_family(set, other);
		/* IPv6 can be switched off at boot. */
		if (ret == -EAFNOSUPPORT)
			ret = 0;
	}
	if (ret || !follows(set))
		return ret;

	set->watcher.notifier_call = addresses_changed;
	smbdirect_device_watch(&set->watcher);
	ret = follow_addresses(set);
	if (ret == -EADDRINUSE || ret == -ENOMEM)
		return ret;
	if (ret)
		queue_delayed_work(smbdirect_wq, &set->rebind_work, FOLLOW_DELAY);
	return 0;
}

void smbdirect_endpoints_destroy(struct smbdirect_endpoints *set)
{
	struct smbdirect_endpoint *endpoint, *next;

	if (set->watcher.notifier_call)
		smbdirect_device_unwatch(&set->watcher);
	disable_delayed_work_sync(&set->rebind_work);
	list_for_each_entry_safe(endpoint, next, &set->list, node)
		remove_endpoint(endpoint);
}

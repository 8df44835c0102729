/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_DEVICE_H
#define _SMBDIRECT_CORE_DEVICE_H

#include <linux/notifier.h>
#include <rdma/ib_verbs.h>

#include "addr.h"

static inline enum smbdirect_fabric smbdirect_device_fabric(const struct ib_device *device)
{
	return device->node_type == RDMA_NODE_RNIC ? SMBDIRECT_FABRIC_IWARP :
						     SMBDIRECT_FABRIC_IB;
}

static inline bool smbdirect_device_is(const struct ib_device *device,
				       enum smbdirect_fabric fabric)
{
	return fabric == SMBDIRECT_FABRIC_ANY || fabric == smbdirect_device_fabric(device);
}

/* Of each of the two queues, which share one completion queue. */
static inline u32 smbdirect_device_queue_depth(const struct ib_device *device)
{
	return min_t(u32, device->attrs.max_qp_wr, device->attrs.max_cqe / 2);
}

/* Why a sound port is of no use to an interface above it. */
extern const char smbdirect_device_misplaced[];

const char *smbdirect_device_unusable(const struct ib_device *device);
bool smbdirect_device_can_open(const struct ib_device *device, struct net *net);
bool smbdirect_device_exists(struct net *net, enum smbdirect_fabric fabric);
bool smbdirect_iwarp_serves_vlan(struct net *net);
int smbdirect_fabric_addresses(struct net *net, enum smbdirect_fabric fabric,
			       struct sockaddr_storage *addrs, unsigned int max);
struct net_device *smbdirect_netdev_by_addr(struct net *net, const union smbdirect_addr *addr);

void smbdirect_device_watch(struct notifier_block *watcher);
void smbdirect_device_unwatch(struct notifier_block *watcher);
void smbdirect_device_tell_watchers(void);

int smbdirect_device_init(void);
void smbdirect_device_exit(void);

#endif /* _SMBDIRECT_CORE_DEVICE_H */

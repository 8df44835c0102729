/* SPDX-License-Identifier: GPL-2.0 */
/* Every difference between kernels, here or in compat/. Kbuild sets SMBDIRECT_HAVE_*. */
#ifndef _SMBDIRECT_COMPAT_H
#define _SMBDIRECT_COMPAT_H

#include <linux/slab.h>
#include <rdma/rdma_cm.h>

#include "compat/older.h"
#ifdef SMBDIRECT_LACKS_DISABLE_WORK
#include "compat/work.h"
#endif

#ifndef kzalloc_obj
#define kzalloc_obj(object, gfp)	kzalloc(sizeof(object), gfp)
#endif

#ifdef SMBDIRECT_HAVE_SIZED_SOCKADDR
#define sockaddr_unsized		sockaddr
#endif

#ifdef SMBDIRECT_HAVE_RESTRICT_NODE_TYPE
#define SMBDIRECT_CM_CAN_RESTRICT	true
#else
#define SMBDIRECT_CM_CAN_RESTRICT	false

/* Callers check the device's family once they know it. */
static inline int rdma_restrict_node_type(struct rdma_cm_id *id, u8 node_type)
{
	return 0;
}
#endif

#ifdef SMBDIRECT_LACKS_GET_NETDEV
static inline struct net_device *compat_get_netdev(struct ib_device *device, u32 port)
{
	struct net_device *netdev;

	if (device->ops.get_netdev) {
		netdev = device->ops.get_netdev(device, port);
	} else {
		guard(spinlock_irqsave)(&device->port_data[port].netdev_lock);
		netdev = rcu_dereference_protected(device->port_data[port].netdev, true);
		dev_hold(netdev);
	}
	if (!netdev || netdev->reg_state == NETREG_REGISTERED)
		return netdev;
	/* Our reference would hold up its removal. */
	dev_put(netdev);
	return NULL;
}

#define ib_device_get_netdev		compat_get_netdev
#endif

#ifdef SMBDIRECT_HAVE_MAINLINE
int smbdirect_mainline_init(void);
void smbdirect_mainline_exit(void);
#else
static inline int smbdirect_mainline_init(void)
{
	return 0;
}

static inline void smbdirect_mainline_exit(void)
{
}
#endif

#endif /* _SMBDIRECT_COMPAT_H */

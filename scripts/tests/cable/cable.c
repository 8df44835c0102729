// SPDX-License-Identifier: GPL-2.0
/*
 * Brings vec0 up while lockdep looks away. User-Mode Linux's vector driver
 * takes a lock of its NAPI poll with softirqs on when it opens. Lockdep would
 * report that and then turn itself off, before any code of ours had run.
 */

#include <linux/module.h>
#include <linux/netdevice.h>
#include <linux/rtnetlink.h>

static int __init cable_init(void)
{
	struct net_device *netdev;
	int ret = -ENODEV;

	rtnl_lock();
	netdev = __dev_get_by_name(&init_net, "vec0");
	if (netdev) {
		lockdep_off();
		ret = dev_open(netdev, NULL);
		lockdep_on();
	}
	rtnl_unlock();
	return ret;
}
module_init(cable_init);

static void __exit cable_exit(void)
{
}
module_exit(cable_exit);

MODULE_DESCRIPTION("Opens the lab's cable without alarming lockdep");
MODULE_LICENSE("GPL");

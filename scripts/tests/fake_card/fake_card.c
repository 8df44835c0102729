// SPDX-License-Identifier: GPL-2.0
/* While this is loaded, a software device bears a card's driver id. */

#include <linux/module.h>
#include <linux/netdevice.h>
#include <rdma/ib_verbs.h>

static char *netdev = "";
module_param(netdev, charp, 0444);
MODULE_PARM_DESC(netdev, "The device's interface");

static struct ib_device *device;
static enum rdma_driver_id real_id;

static int __init fake_card_init(void)
{
	struct net_device *own = dev_get_by_name(&init_net, netdev);

	if (own)
		device = ib_device_get_by_netdev(own, RDMA_DRIVER_UNKNOWN);
	dev_put(own);
	if (!device)
		return -ENODEV;
	real_id = device->ops.driver_id;
	device->ops.driver_id = RDMA_DRIVER_MLX5;
	return 0;
}
module_init(fake_card_init);

static void __exit fake_card_exit(void)
{
	device->ops.driver_id = real_id;
	ib_device_put(device);
}
module_exit(fake_card_exit);

MODULE_DESCRIPTION("Makes rxe or siw pose as a card, for tests");
MODULE_LICENSE("GPL");

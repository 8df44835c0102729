// SPDX-License-Identifier: GPL-2.0
/*
 * An interface that looks like IPoIB and carries nothing. Its 20-byte address,
 * which `ip link set` can change, is a queue pair number and a port's GID.
 */

#include <linux/if_arp.h>
#include <linux/if_infiniband.h>
#include <linux/module.h>
#include <linux/netdevice.h>

static struct net_device *fake;

static netdev_tx_t fake_xmit(struct sk_buff *skb, struct net_device *dev)
{
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

static int fake_set_address(struct net_device *dev, void *addr)
{
	dev_addr_set(dev, ((struct sockaddr_storage *)addr)->__data);
	return 0;
}

static const struct net_device_ops fake_ops = {
	.ndo_start_xmit = fake_xmit,
	.ndo_set_mac_address = fake_set_address,
};

static void fake_setup(struct net_device *dev)
{
	dev->netdev_ops = &fake_ops;
	dev->type = ARPHRD_INFINIBAND;
	dev->addr_len = INFINIBAND_ALEN;
	dev->mtu = 2044;
	dev->flags = IFF_NOARP;
	dev->needs_free_netdev = true;
}

static int __init fake_init(void)
{
	int ret;

	fake = alloc_netdev(0, "ib%d", NET_NAME_ENUM, fake_setup);
	if (!fake)
		return -ENOMEM;
	ret = register_netdev(fake);
	if (ret)
		free_netdev(fake);
	return ret;
}
module_init(fake_init);

static void __exit fake_exit(void)
{
	unregister_netdev(fake);
}
module_exit(fake_exit);

MODULE_DESCRIPTION("A stand-in for an IPoIB interface, for tests");
MODULE_LICENSE("GPL");

// SPDX-License-Identifier: GPL-2.0
/* The device, its port, and the module. */

#include "card.h"

#include <net/addrconf.h>
#include <rdma/ib_addr.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/rdma_netlink.h>

static uint max_sgl_rd = 3;
module_param(max_sgl_rd, uint, 0444);
MODULE_PARM_DESC(max_sgl_rd, "rdma_rw uses an MR for a Read with more entries; 0 for never");

/* The core serves no kernel consumer from a device without these two. */
static struct ib_mr *card_get_dma_mr(struct ib_pd *pd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static struct ib_mr *card_reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 iova,
				      int access, struct ib_dmah *dmah, struct ib_udata *udata)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static int card_alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	to_card(pd, pd)->counts = to_card(pd, pd)->early;
	return 0;
}

static int card_dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	guard(spinlock_irqsave)(&card_lock);
	card_settle_counts(to_card(pd, pd), OTHER);
	return 0;
}

/* Datagrams go to the card that has the address: the sender's, or that of another interface. */
static u32 find_gsi(struct ib_device *own, const union ib_gid *gid)
{
	const struct ib_gid_attr *found;
	struct card_qp *qp;
	unsigned long index;
	u32 gsi = 0;

	guard(spinlock_irqsave)(&card_lock);
	xa_for_each(&card_qps, index, qp) {
		if (qp->ib.qp_type != IB_QPT_GSI || qp->state != IB_QPS_RTS)
			continue;
		found = rdma_find_gid(qp->ib.device, gid, IB_GID_TYPE_ROCE_UDP_ENCAP, NULL);
		if (IS_ERR(found))
			continue;
		rdma_put_gid_attr(found);
		if (qp->ib.device == own)
			return qp->index;
		gsi = qp->index;
	}
	return gsi;
}

static int card_create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	to_card(ah, ah)->from = init->ah_attr->grh.sgid_attr->gid;
	to_card(ah, ah)->to = init->ah_attr->grh.dgid;
	to_card(ah, ah)->gsi = find_gsi(ah->device, &init->ah_attr->grh.dgid);
	return rdma_read_gid_l2_fields(init->ah_attr->grh.sgid_attr, &to_card(ah, ah)->vlan, NULL);
}

static int card_destroy_ah(struct ib_ah *ah, u32 flags)
{
	return 0;
}

static int card_query_device(struct ib_device *device, struct ib_device_attr *attr,
			     struct ib_udata *udata)
{
	*attr = (struct ib_device_attr){
		.sys_image_guid = device->node_guid, .max_mr_size = U64_MAX,
		.device_cap_flags = IB_DEVICE_MEM_MGT_EXTENSIONS | IB_DEVICE_RC_RNR_NAK_GEN,
		.kernel_cap_flags = IBK_LOCAL_DMA_LKEY | IBK_ALLOW_USER_UNREG,
		.page_size_cap = ~(u64)(SZ_4K - 1),
		.max_qp = SZ_128K, .max_qp_wr = MAX_WR, .max_cq = SZ_16M, .max_cqe = SZ_4M - 1,
		.max_send_sge = MAX_SGE, .max_recv_sge = MAX_SGE, .max_sge_rd = MAX_SGE,
		.max_sgl_rd = max_sgl_rd, .max_fast_reg_page_list_len = MAX_MR_PAGES,
		.max_qp_rd_atom = MAX_READS, .max_qp_init_rd_atom = MAX_READS,
		.max_res_rd_atom = MAX_READS * SZ_128K, .max_mr = SZ_16M, .max_pd = SZ_8M,
		.max_ah = INT_MAX, .max_pkeys = 1, .local_ca_ack_delay = 16,
	};
	return 0;
}

static int card_query_port(struct ib_device *device, u32 port, struct ib_port_attr *attr)
{
	struct net_device *dev = ib_device_get_netdev(device, port);

	*attr = (struct ib_port_attr){
		.state = dev ? ib_get_curr_port_state(dev) : IB_PORT_DOWN,
		.max_mtu = IB_MTU_4096, .active_mtu = dev ? iboe_get_mtu(dev->mtu) : IB_MTU_256,
		.gid_tbl_len = 255, .pkey_tbl_len = 1, .ip_gids = true, .max_msg_sz = SZ_1G,
		.port_cap_flags = IB_PORT_CM_SUP,
		.active_speed = IB_SPEED_EDR, .active_width = IB_WIDTH_4X,
	};
	attr->phys_state = attr->state == IB_PORT_ACTIVE ? IB_PORT_PHYS_STATE_LINK_UP :
							   IB_PORT_PHYS_STATE_DISABLED;
	dev_put(dev);
	return 0;
}

static int card_port_immutable(struct ib_device *device, u32 port, struct ib_port_immutable *fixed)
{
	*fixed = (struct ib_port_immutable){
		.gid_tbl_len = 255, .pkey_tbl_len = 1, .max_mad_size = IB_MGMT_MAD_SIZE,
		.core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
	};
	return 0;
}

static int card_query_pkey(struct ib_device *device, u32 port, u16 index, u16 *pkey)
{
	*pkey = IB_DEFAULT_PKEY_FULL;
	return index ? -EINVAL : 0;
}

static enum rdma_link_layer card_link_layer(struct ib_device *device, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

/* With this the core frees the device when it is unregistered. There is nothing more to free. */
static void card_dealloc(struct ib_device *device)
{
}

static const struct ib_device_ops card_ops = {
	.owner = THIS_MODULE, .driver_id = RDMA_DRIVER_UNKNOWN, .dealloc_driver = card_dealloc,
	.query_device = card_query_device, .query_port = card_query_port,
	.query_pkey = card_query_pkey, .get_port_immutable = card_port_immutable,
	.get_link_layer = card_link_layer,
	.alloc_pd = card_alloc_pd, .dealloc_pd = card_dealloc_pd,
	.create_ah = card_create_ah, .destroy_ah = card_destroy_ah,
	.create_cq = card_create_cq, .destroy_cq = card_destroy_cq,
	.poll_cq = card_poll_cq, .req_notify_cq = card_req_notify_cq,
	.create_qp = card_create_qp, .modify_qp = card_modify_qp,
	.query_qp = card_query_qp, .destroy_qp = card_destroy_qp,
	.post_send = card_post_send, .post_recv = card_post_recv,
	.alloc_mr = card_alloc_mr, .map_mr_sg = card_map_mr_sg, .dereg_mr = card_dereg_mr,
	.get_dma_mr = card_get_dma_mr, .reg_user_mr = card_reg_user_mr,
	INIT_RDMA_OBJ_SIZE(ib_pd, card_pd, ib),
	INIT_RDMA_OBJ_SIZE(ib_ah, card_ah, ib),
	INIT_RDMA_OBJ_SIZE(ib_cq, card_cq, ib),
	INIT_RDMA_OBJ_SIZE(ib_qp, card_qp, ib),
};

static int card_newlink(const char *name, struct net_device *dev)
{
	struct card *card = ib_alloc_device(card, ib);
	int ret;

	if (!card)
		return -ENOMEM;
	card->ib.node_type = RDMA_NODE_IB_CA;
	card->ib.phys_port_cnt = 1;
	card->ib.num_comp_vectors = num_possible_cpus();
	card->ib.local_dma_lkey = DMA_LKEY;
	addrconf_addr_eui48((u8 *)&card->ib.node_guid, dev->dev_addr);
	ib_set_device_ops(&card->ib, &card_ops);
	ret = ib_device_set_netdev(&card->ib, dev, 1) ?: ib_register_device(&card->ib, name, NULL);
	if (ret)
		ib_dealloc_device(&card->ib);
	return ret;
}

static struct rdma_link_ops link_ops = { .type = "card", .newlink = card_newlink };

/* A card goes with its interface, which the core would otherwise hold for ever. */
static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct ib_device *device;

	if (event != NETDEV_UNREGISTER)
		return NOTIFY_DONE;
	device = ib_device_get_by_netdev(netdev_notifier_info_to_dev(info), RDMA_DRIVER_UNKNOWN);
	if (!device)
		return NOTIFY_DONE;
	if (device->ops.owner == THIS_MODULE)
		ib_unregister_device_queued(device);
	ib_device_put(device);
	return NOTIFY_DONE;
}

static struct notifier_block netdev_watcher = { .notifier_call = netdev_event };

static int __init card_init(void)
{
	int ret = register_netdevice_notifier(&netdev_watcher);

	if (ret)
		return ret;
	card_counts_init();
	rdma_link_register(&link_ops);
	return 0;
}

static void __exit card_exit(void)
{
	rdma_link_unregister(&link_ops);
	/* No other driver of the lab's kernels is without an id. */
	ib_unregister_driver(RDMA_DRIVER_UNKNOWN);
	unregister_netdevice_notifier(&netdev_watcher);
	card_counts_exit();
	card_stop_engine();
}

module_init(card_init);
module_exit(card_exit);
MODULE_DESCRIPTION("A model of a hardware RoCE v2 card");
MODULE_LICENSE("GPL");

// SPDX-License-Identifier: GPL-2.0
/*
 * The memory that each part of a connection takes, for the budget. No verb tells
 * what a driver allocates, so that is estimated from above, by rxe's and siw's
 * sizes. The tests compare the sum with what a server really loses.
 */

#include <linux/log2.h>
#include <linux/slab.h>

#include "../core/device.h"
#include "cost.h"

#define BUFFER_HEAD	256	/* the structure that describes one */
#define MR_HEAD		512
#define MR_PAGE		24

#define QUEUE_HEADS	SZ_32K	/* PD, QP, CQ, the connection manager's id */
#define SEND_SGE	32
#define RECV_ENTRY	128
#define CQ_ENTRY	128
#define RW_MR_PAGES	256	/* rdma_rw_fr_page_list_len() */

size_t smbdirect_cost_buffer(u32 size)
{
	return kmalloc_size_roundup(size) + BUFFER_HEAD;
}

static size_t cost_of_mr(u32 pages)
{
	return kmalloc_size_roundup(pages * MR_PAGE) + MR_HEAD;
}

size_t smbdirect_cost_region(u32 pages)
{
	return smbdirect_cost_buffer(pages * sizeof(struct scatterlist)) + cost_of_mr(pages);
}

static size_t cost_of_ring(u32 entries, u32 entry_size)
{
	return roundup_pow_of_two(entries + 1) * entry_size;
}

size_t smbdirect_cost_queues(const struct ib_device *device, const struct ib_qp_cap *cap)
{
	/* Then each rdma_rw context has an MR, and WRs to register and invalidate it. */
	bool rw_mrs = smbdirect_device_is(device, SMBDIRECT_FABRIC_IWARP) ||
		      device->attrs.max_sgl_rd;
	u32 sends = cap->max_send_wr + cap->max_rdma_ctxs * (rw_mrs ? 3 : 1);

	return QUEUE_HEADS + cost_of_ring(sends, cap->max_send_sge * SEND_SGE) +
	       cost_of_ring(cap->max_recv_wr, RECV_ENTRY) +
	       cost_of_ring(cap->max_send_wr + cap->max_recv_wr, CQ_ENTRY) +
	       (rw_mrs ? cap->max_rdma_ctxs * cost_of_mr(RW_MR_PAGES) : 0);
}

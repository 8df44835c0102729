/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_COST_H
#define _SMBDIRECT_DATA_COST_H

#include <linux/sizes.h>
#include <rdma/ib_verbs.h>

/* A connection's own structure, and its consumer's thread and structures. */
#define SMBDIRECT_COST_CONSUMER	SZ_64K

size_t smbdirect_cost_buffer(u32 size);
size_t smbdirect_cost_region(u32 pages);
size_t smbdirect_cost_queues(const struct ib_device *device, const struct ib_qp_cap *cap);

#endif /* _SMBDIRECT_DATA_COST_H */

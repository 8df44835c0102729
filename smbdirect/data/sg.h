/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_SG_H
#define _SMBDIRECT_DATA_SG_H

#include <linux/uio.h>
#include <rdma/ib_verbs.h>

bool smbdirect_iter_supported(const struct iov_iter *iter);
int smbdirect_sg_fill(struct ib_device *device, struct iov_iter *iter,
		      struct scatterlist *sg, u32 max_pages, u32 *length);

#endif /* _SMBDIRECT_DATA_SG_H */

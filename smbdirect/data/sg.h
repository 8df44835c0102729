/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_SG_H
#define _SMBDIRECT_DATA_SG_H

#include <linux/uio.h>

#include "../core/conn.h"

bool smbdirect_iter_supported(const struct iov_iter *iter);
int smbdirect_sg_fill(const struct smbdirect_conn *conn, struct iov_iter *iter,
		      struct scatterlist *sg, u32 entries, u32 max_pages, u32 *length);

#endif /* _SMBDIRECT_DATA_SG_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_REGION_H
#define _SMBDIRECT_DATA_REGION_H

#include "queue.h"

/* The WRs for registration and invalidation; under conn->lock once the connection is up. */
struct smbdirect_regions {
	struct smbdirect_share share;
	struct smbdirect_mark *marks;
	u32 next;			/* the mark to use next */
};

int smbdirect_regions_create(struct smbdirect_conn *conn);
void smbdirect_regions_destroy(struct smbdirect_conn *conn);
void smbdirect_regions_invalidated(struct smbdirect_conn *conn, u32 token);

#endif /* _SMBDIRECT_DATA_REGION_H */

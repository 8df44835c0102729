/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_REGION_H
#define _SMBDIRECT_DATA_REGION_H

#include <linux/hashtable.h>

#include "queue.h"

/* Under conn->lock, once the connection is up. */
struct smbdirect_regions {
	struct smbdirect_share share;
	struct smbdirect_mark *marks;
	u32 next;			/* the mark to use next */
	struct list_head free[2];	/* small, large */
	DECLARE_HASHTABLE(used, 7);	/* by rkey */
};

void smbdirect_regions_init(struct smbdirect_conn *conn);
int smbdirect_regions_create(struct smbdirect_conn *conn);
void smbdirect_regions_destroy(struct smbdirect_conn *conn);
void smbdirect_regions_invalidated(struct smbdirect_conn *conn, u32 token);

#endif /* _SMBDIRECT_DATA_REGION_H */

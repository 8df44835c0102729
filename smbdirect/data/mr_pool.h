/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_MR_POOL_H
#define _SMBDIRECT_DATA_MR_POOL_H

#include <linux/hashtable.h>

#include "../core/conn.h"

/* An MR of each size holds twice as much as the one below, from 16 pages on. */
#define SMBDIRECT_MR_SIZES	8

/* One MR, and so one descriptor. A buffer that needs more is a chain of them. */
struct smbdirect_region {
	struct smbdirect_conn *conn;
	struct smbdirect_region *next;
	struct list_head free_node;
	struct hlist_node used_node;
	struct ib_mr *mr;		/* NULL once destroyed to lock the peer out */
	u8 size;
	bool reserve;			/* made in advance, and never trimmed */
	bool valid;			/* registered, and not heard to be invalid */
	bool exposed;			/* needs a LOCAL_INV */
	unsigned long used_at;		/* in jiffies */
	u32 place;			/* of its REG_MR, in the share */
	u32 batch;			/* the queue's count, when that was deferred */
	enum dma_data_direction dir;
	int nents;			/* mapped for DMA unless 0 */
	struct scatterlist *sg;
	/* Not on the stack, since the queue may hold them back. */
	struct ib_send_wr fence_wr, inv_wr;
	struct ib_reg_wr reg_wr;
};

/* Under conn->lock, once the connection is up. */
struct smbdirect_mrs {
	struct list_head free[SMBDIRECT_MR_SIZES];
	DECLARE_HASHTABLE(used, 6);	/* by rkey */
};

void smbdirect_mrs_init(struct smbdirect_conn *conn);
size_t smbdirect_mrs_cost(void);
int smbdirect_mrs_create(struct smbdirect_conn *conn);
void smbdirect_mrs_destroy(struct smbdirect_conn *conn);
void smbdirect_mrs_trim(struct smbdirect_conn *conn, bool all);

struct smbdirect_region *smbdirect_mr_acquire(struct smbdirect_conn *conn, size_t length);
bool smbdirect_mr_is_outgrown(const struct smbdirect_region *region);
int smbdirect_mr_map(struct smbdirect_region *region, struct iov_iter *iter,
		     enum dma_data_direction dir);
struct smbdirect_region *smbdirect_mr_find(struct smbdirect_conn *conn, u32 rkey);
void smbdirect_mr_release(struct smbdirect_conn *conn, struct smbdirect_region *first);

#endif /* _SMBDIRECT_DATA_MR_POOL_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_BUFFER_H
#define _SMBDIRECT_DATA_BUFFER_H

#include "../core/conn.h"

/* Growth is a bonus, so it neither waits nor takes from the reserves. */
#define SMBDIRECT_GFP_GROWTH	(GFP_NOWAIT | __GFP_NOWARN | __GFP_NOMEMALLOC)

#define SMBDIRECT_BUFFER_PARTS	2

/* The first part holds at least a page's worth, or all. The second may be empty. */
struct smbdirect_buffer {
	struct smbdirect_part {
		void *data;
		u64 dma;
		u32 size;
	} part[SMBDIRECT_BUFFER_PARTS];
};

static inline u32 smbdirect_buffer_size(const struct smbdirect_buffer *buf)
{
	return buf->part[0].size + buf->part[1].size;
}

static inline void *smbdirect_buffer_start(const struct smbdirect_buffer *buf)
{
	return buf->part[0].data;
}

int smbdirect_buffer_alloc(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			   u32 size, enum dma_data_direction dir, gfp_t gfp);
void smbdirect_buffer_unmap(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			    enum dma_data_direction dir);
void smbdirect_buffer_release(struct smbdirect_conn *conn, struct smbdirect_buffer *buf);
void smbdirect_buffer_free(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			   enum dma_data_direction dir);

int smbdirect_buffer_describe(const struct smbdirect_conn *conn, const struct smbdirect_buffer *buf,
			      u32 length, struct ib_sge *sge);
void smbdirect_buffer_to_device(struct smbdirect_conn *conn, const struct smbdirect_buffer *buf,
				u32 length, enum dma_data_direction dir);
void smbdirect_buffer_to_cpu(struct smbdirect_conn *conn, const struct smbdirect_buffer *buf,
			     u32 length);
u32 smbdirect_buffer_copy(const struct smbdirect_buffer *buf, u32 offset, u32 length,
			  struct iov_iter *iter);

#endif /* _SMBDIRECT_DATA_BUFFER_H */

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

/* Visits the parts that hold the first @length bytes; @bytes is each one's share. */
#define smbdirect_for_each_part(p, buf, length, bytes)				\
	for (p = (buf)->part; (bytes = length ? min(length, p->size) : 0);	\
	     length -= bytes, p++)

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

/* These run for every fragment, so they are inline. */

/* Fills in @sge for the first @length bytes, and returns the number of entries. */
static inline int smbdirect_buffer_describe(const struct smbdirect_conn *conn,
					    const struct smbdirect_buffer *buf, u32 length,
					    struct ib_sge *sge)
{
	const struct smbdirect_part *part;
	u32 bytes;

	smbdirect_for_each_part(part, buf, length, bytes)
		*sge++ = (struct ib_sge) {
			.addr = part->dma, .length = bytes, .lkey = conn->pd->local_dma_lkey,
		};
	return part - buf->part;
}

static inline void smbdirect_buffer_to_device(struct smbdirect_conn *conn,
					      const struct smbdirect_buffer *buf, u32 length,
					      enum dma_data_direction dir)
{
	const struct smbdirect_part *part;
	u32 bytes;

	smbdirect_for_each_part(part, buf, length, bytes)
		ib_dma_sync_single_for_device(conn->device, part->dma, bytes, dir);
}

static inline void smbdirect_buffer_to_cpu(struct smbdirect_conn *conn,
					   const struct smbdirect_buffer *buf, u32 length)
{
	const struct smbdirect_part *part;
	u32 bytes;

	smbdirect_for_each_part(part, buf, length, bytes)
		ib_dma_sync_single_for_cpu(conn->device, part->dma, bytes, DMA_FROM_DEVICE);
}

/* In from a source, or out to a destination. Returns the bytes copied. */
static inline u32 smbdirect_buffer_copy(const struct smbdirect_buffer *buf, u32 offset, u32 length,
					struct iov_iter *iter)
{
	u32 end = offset + length, done = 0, bytes, copied;
	const struct smbdirect_part *part;

	smbdirect_for_each_part(part, buf, end, bytes) {
		if (offset >= bytes) {
			offset -= bytes;
			continue;
		}
		if (iov_iter_rw(iter) == WRITE)
			copied = copy_from_iter(part->data + offset, bytes - offset, iter);
		else
			copied = copy_to_iter(part->data + offset, bytes - offset, iter);
		done += copied;
		if (copied < bytes - offset)
			break;
		offset = 0;
	}
	return done;
}

#endif /* _SMBDIRECT_DATA_BUFFER_H */

// SPDX-License-Identifier: GPL-2.0
/*
 * Slab memory that stays mapped for the device. A buffer above a page comes in
 * two parts, so that the usual 8 KiB can be had when memory is fragmented.
 */

#include <linux/slab.h>

#include "buffer.h"
#include "cost.h"
#include "queue.h"

static int alloc_part(struct smbdirect_conn *conn, struct smbdirect_part *part, u32 size,
		      enum dma_data_direction dir, gfp_t gfp)
{
	/* Zeroed, so that no slip can ever send the kernel's old bytes. */
	void *data = kzalloc_node(size, gfp | __GFP_NOWARN, ibdev_to_node(conn->device));

	if (!data)
		return -ENOMEM;

	part->dma = ib_dma_map_single(conn->device, data, size, dir);
	if (ib_dma_mapping_error(conn->device, part->dma)) {
		kfree(data);
		return -ENOMEM;
	}
	part->data = data;
	part->size = size;
	return 0;
}

static void free_parts(struct smbdirect_buffer *buf)
{
	kfree(buf->part[0].data);
	kfree(buf->part[1].data);
	*buf = (struct smbdirect_buffer) {};
}

/* @buf starts empty. On failure it is left so, and freeing it does nothing. */
int smbdirect_buffer_alloc(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			   u32 size, enum dma_data_direction dir, gfp_t gfp)
{
	u32 first = size;
	int ret;

	if (size > PAGE_SIZE && conn->queue->splits_buffers)
		first = roundup_pow_of_two(size) / 2;
	ret = alloc_part(conn, &buf->part[0], first, dir, gfp);
	if (!ret && first < size)
		ret = alloc_part(conn, &buf->part[1], size - first, dir, gfp);
	if (ret) {
		smbdirect_buffer_unmap(conn, buf, dir);
		free_parts(buf);
		return ret;
	}
	smbdirect_budget_charge(&conn->account, smbdirect_cost_buffer(size));
	return 0;
}

void smbdirect_buffer_unmap(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			    enum dma_data_direction dir)
{
	u32 length = smbdirect_buffer_size(buf), bytes;
	const struct smbdirect_part *part;

	smbdirect_for_each_part(part, buf, length, bytes)
		ib_dma_unmap_single(conn->device, part->dma, bytes, dir);
}

/* For one that has been unmapped. */
void smbdirect_buffer_release(struct smbdirect_conn *conn, struct smbdirect_buffer *buf)
{
	u32 size = smbdirect_buffer_size(buf);

	if (size)
		smbdirect_budget_uncharge(&conn->account, smbdirect_cost_buffer(size));
	free_parts(buf);
}

void smbdirect_buffer_free(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			   enum dma_data_direction dir)
{
	smbdirect_buffer_unmap(conn, buf, dir);
	smbdirect_buffer_release(conn, buf);
}

// SPDX-License-Identifier: GPL-2.0
/* Slab memory that stays mapped for the device. */

#include <linux/slab.h>

#include "buffer.h"
#include "cost.h"

/* On failure @buf is left empty, and freeing it does nothing. */
int smbdirect_buffer_alloc(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			   u32 size, enum dma_data_direction dir)
{
	/* Zeroed, so that no slip can ever send the kernel's old bytes. */
	void *data = kzalloc_node(size, GFP_KERNEL | __GFP_NOWARN,
				  ibdev_to_node(conn->device));

	if (!data)
		return -ENOMEM;

	buf->dma = ib_dma_map_single(conn->device, data, size, dir);
	if (ib_dma_mapping_error(conn->device, buf->dma)) {
		kfree(data);
		return -ENOMEM;
	}
	buf->data = data;
	buf->size = size;
	smbdirect_budget_charge(&conn->account, smbdirect_cost_buffer(size));
	return 0;
}

void smbdirect_buffer_unmap(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			    enum dma_data_direction dir)
{
	if (buf->data)
		ib_dma_unmap_single(conn->device, buf->dma, buf->size, dir);
}

/* For one that has been unmapped. */
void smbdirect_buffer_release(struct smbdirect_conn *conn, struct smbdirect_buffer *buf)
{
	if (buf->data)
		smbdirect_budget_uncharge(&conn->account, smbdirect_cost_buffer(buf->size));
	kfree(buf->data);
	buf->data = NULL;
}

void smbdirect_buffer_free(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			   enum dma_data_direction dir)
{
	smbdirect_buffer_unmap(conn, buf, dir);
	smbdirect_buffer_release(conn, buf);
}

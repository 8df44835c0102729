/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_BUFFER_H
#define _SMBDIRECT_DATA_BUFFER_H

#include "../core/conn.h"

struct smbdirect_buffer {
	void *data;
	u64 dma;
	u32 size;
};

int smbdirect_buffer_alloc(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			   u32 size, enum dma_data_direction dir);
void smbdirect_buffer_unmap(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			    enum dma_data_direction dir);
void smbdirect_buffer_release(struct smbdirect_conn *conn, struct smbdirect_buffer *buf);
void smbdirect_buffer_free(struct smbdirect_conn *conn, struct smbdirect_buffer *buf,
			   enum dma_data_direction dir);

#endif /* _SMBDIRECT_DATA_BUFFER_H */

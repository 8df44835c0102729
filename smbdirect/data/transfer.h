/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_TRANSFER_H
#define _SMBDIRECT_DATA_TRANSFER_H

#include "../core/conn.h"

/* What is left for RDMA Reads and Writes; under conn->lock once the connection is up. */
struct smbdirect_transfers {
	u32 wrs;
	u32 contexts;
	u32 reads;
	u32 max_op_wrs;
	u32 max_write_sge;
	u32 max_read_sge;		/* 0 if a Read is always one WR */
	u32 completed;
	bool use_mrs;			/* rdma_rw may register memory here */
	struct list_head posted;
};

void smbdirect_transfers_init(struct smbdirect_conn *conn);
void smbdirect_transfers_create(struct smbdirect_conn *conn);
void smbdirect_transfers_detach(struct smbdirect_conn *conn);
void smbdirect_transfers_abort(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_DATA_TRANSFER_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_TRANSFER_H
#define _SMBDIRECT_DATA_TRANSFER_H

#include <rdma/rw.h>

#include "../core/conn.h"
#include "../protocol/descriptors.h"

/* What is left for RDMA Reads and Writes; under conn->lock once the connection is up. */
struct smbdirect_transfers {
	u32 wrs;
	u32 contexts;
	u32 reads;
	u32 reads_begun;		/* reserved, and not yet reaped */
	/* While this is set, no Read begins, and it is called as each operation ends. */
	void (*ahead_of_reads)(struct smbdirect_conn *conn);
	u32 max_op_wrs;
	u32 max_write_sge;
	u32 max_read_sge;		/* 0 if a Read is always one WR */
	u32 completed;
	bool all_use_mrs;		/* as far as we know: force_mr does not show */
	struct list_head posted;	/* operations */
	struct list_head waiting;	/* transfers that need room, first come first */
};

struct smbdirect_op {
	struct list_head node;		/* on the transfer's list */
	struct list_head posted_node;	/* on the connection's, until complete */
	struct smbdirect_transfer *transfer;
	bool done;			/* under conn->lock */
	bool succeeded;
	bool aborted;			/* the teardown has destroyed @ctx */
	bool uses_mr;
	u32 wrs;
	u32 length;
	int nents;
	struct scatterlist *sg;
	struct ib_cqe cqe;
	struct rdma_rw_ctx ctx;
};

/* Enough for one page at any alignment, and for contiguous memory. */
#define SMBDIRECT_OWN_OP_ENTRIES	2

/* Its driver's alone, but for @waiting_node, which is under conn->lock. */
struct smbdirect_transfer {
	struct smbdirect_conn *conn;
	/* Asks for smbdirect_transfer_advance(). Called under conn->lock. */
	void (*wake)(struct smbdirect_transfer *transfer);
	int error;
	enum dma_data_direction dir;
	u32 length;
	u32 count;			/* of descriptors */
	u64 began_ns;
	u32 sge;			/* entries in each WR; 0 if no limit */
	u32 max_pages;			/* in each operation */
	struct iov_iter iter;		/* what is not yet posted */
	struct iov_iter rest;		/* what follows @next */
	struct smbdirect_walk walk;
	struct smbdirect_piece piece;
	struct smbdirect_op *next;	/* built, and not yet posted */
	struct list_head ops;		/* posted, and not yet reaped */
	struct list_head waiting_node;
	/* For a transfer of few entries, and for any when memory has run out. */
	struct smbdirect_op own_op;
	struct scatterlist own_sg[SMBDIRECT_OWN_OP_ENTRIES];
};

void smbdirect_transfers_init(struct smbdirect_conn *conn);
void smbdirect_transfers_create(struct smbdirect_conn *conn);
void smbdirect_transfers_kick(struct smbdirect_conn *conn);
void smbdirect_transfers_wake_all(struct smbdirect_conn *conn);
void smbdirect_transfers_detach(struct smbdirect_conn *conn);
void smbdirect_transfers_abort(struct smbdirect_conn *conn);

int smbdirect_transfer_prepare(struct smbdirect_transfer *t, struct smbdirect_conn *conn,
			       const struct iov_iter *iter,
			       const struct smbdirect_descriptor *descs, unsigned int count,
			       u64 offset, enum dma_data_direction dir);
void smbdirect_transfer_cut_short(struct smbdirect_transfer *t, int error);
bool smbdirect_transfer_advance(struct smbdirect_transfer *t);

#endif /* _SMBDIRECT_DATA_TRANSFER_H */

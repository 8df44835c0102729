/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_PATH_H
#define _SMBDIRECT_DATA_PATH_H

#include "slots.h"

/* Under conn->lock. */
struct smbdirect_path {
	u32 answers;
	bool peer_answers_reads;	/* it has said that its IRD is above 0 */
	u32 covered;			/* the last slot ahead of the probe */
	u64 posted_ns;
	struct smbdirect_tally probed;	/* what had been sent when the probe was posted */
	struct smbdirect_tally delivered;	/* the same, for the last that was answered */
	struct ib_cqe cqe;
	struct ib_sge sge;
	struct ib_rdma_wr wr;
};

void smbdirect_path_init(struct smbdirect_conn *conn);
void smbdirect_path_probe(struct smbdirect_conn *conn);
struct smbdirect_tally smbdirect_path_delivered(const struct smbdirect_conn *conn);
bool smbdirect_path_confirm(struct smbdirect_conn *conn, u64 payloads);

#endif /* _SMBDIRECT_DATA_PATH_H */

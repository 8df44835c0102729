/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_PATH_H
#define _SMBDIRECT_DATA_PATH_H

#include <linux/timer.h>

#include "../core/conn.h"

/* Under conn->lock. */
struct smbdirect_path {
	struct smbdirect_conn *conn;
	struct timer_list timer;
	u32 seen;			/* signs of life, at the last tick */
	u32 silent_ticks;
	u32 answers;
	bool peer_answers_reads;	/* it has said that its IRD is above 0 */
	bool wanted;			/* notify when the probe is answered */
	u32 covered;			/* the last slot ahead of the probe */
	u64 posted_ns;
	u64 probed;			/* payloads, when the probe was posted */
	u64 delivered;			/* of them, known to have reached the peer */
	struct ib_cqe cqe;
	struct ib_sge sge;
	struct ib_rdma_wr wr;
};

void smbdirect_path_init(struct smbdirect_conn *conn);
void smbdirect_path_start(struct smbdirect_conn *conn);
bool smbdirect_path_confirm(struct smbdirect_conn *conn, u64 payloads);
void smbdirect_path_stop(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_DATA_PATH_H */

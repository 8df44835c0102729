/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_BYPASS_H
#define _SMBDIRECT_DATA_BYPASS_H

#include "../core/conn.h"

/* Under conn->lock, until the teardown. */
struct smbdirect_bypass {
	struct ib_cq *cq;
	struct ib_qp *qp;		/* NULL until it is ready */
	struct ib_cqe cqe;
	size_t cost;
	u32 pending;
	bool tried;
};

void smbdirect_bypass_open(struct smbdirect_conn *conn);
bool smbdirect_bypass_has_room(struct smbdirect_conn *conn);
int smbdirect_bypass_post(struct smbdirect_conn *conn, struct ib_send_wr *wr);
void smbdirect_bypass_close(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_DATA_BYPASS_H */

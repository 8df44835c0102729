/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_SECOND_QP_H
#define _SMBDIRECT_DATA_SECOND_QP_H

#include "../core/conn.h"

/* Under conn->lock, until the teardown. */
struct smbdirect_second_qp {
	struct ib_cq *cq;
	struct ib_qp *qp;		/* NULL until it is ready */
	struct ib_cqe cqe;
	size_t cost;
	u32 pending;
	bool tried;
};

void smbdirect_second_qp_open(struct smbdirect_conn *conn);
bool smbdirect_second_qp_has_room(struct smbdirect_conn *conn);
int smbdirect_second_qp_post(struct smbdirect_conn *conn, struct ib_send_wr *wr);
void smbdirect_second_qp_close(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_DATA_SECOND_QP_H */

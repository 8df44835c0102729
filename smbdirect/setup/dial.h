/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SETUP_DIAL_H
#define _SMBDIRECT_SETUP_DIAL_H

#include "../core/conn.h"

/* The thread that connects for us, where the driver would block. */
struct smbdirect_dialler {
	struct task_struct *task;
	struct completion done;
};

/* In conn->cm_events, which never holds this event otherwise. */
#define SMBDIRECT_PORT_TAKEN	BIT(RDMA_CM_EVENT_CONNECT_ERROR)

int smbdirect_dial(struct smbdirect_conn *conn);
void smbdirect_dial_stop(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_SETUP_DIAL_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SETUP_ADMISSION_H
#define _SMBDIRECT_SETUP_ADMISSION_H

#include "backlog.h"

struct smbdirect_conn *smbdirect_admit(struct smbdirect_backlog *backlog, struct net *net,
				       const struct rdma_cm_id *id);

#endif /* _SMBDIRECT_SETUP_ADMISSION_H */

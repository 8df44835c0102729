/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_FAILURE_H
#define _SMBDIRECT_CORE_FAILURE_H

#include <smbdirect/smbdirect.h>

#include "cause.h"

struct rdma_cm_id;

/* Why a connect request was turned away. */
struct smbdirect_refusal {
	enum smbdirect_cause cause;
	char reason[SMBDIRECT_REASON_MAX];
};

__printf(3, 4)
int smbdirect_refuse(struct smbdirect_refusal *refusal, enum smbdirect_cause cause,
		     const char *fmt, ...);

void smbdirect_failure_report(struct smbdirect_conn *conn);
void smbdirect_failure_report_refusal(struct net *net, const struct rdma_cm_id *id,
				      const struct smbdirect_refusal *refusal);

extern const char * const smbdirect_cause_names[SMBDIRECT_CAUSES];

#endif /* _SMBDIRECT_CORE_FAILURE_H */

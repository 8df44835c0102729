/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_BUDGET_H
#define _SMBDIRECT_CORE_BUDGET_H

#include "addr.h"
#include "failure.h"

/* Bytes that have been allocated, and bytes that are promised but not yet. */
struct smbdirect_holding {
	u64 used;
	u64 reserved;
};

/* One connection's part, under the budget's lock. All zero is an outgoing one's start. */
struct smbdirect_account {
	struct smbdirect_holding memory;
	struct smbdirect_peer *peer;
};

struct smbdirect_usage {
	struct smbdirect_holding memory;
	unsigned int connections;	/* incoming */
	unsigned int peers;
};

int smbdirect_budget_admit(struct smbdirect_account *account, const struct net *net,
			   const union smbdirect_addr *addr, u64 bytes,
			   struct smbdirect_refusal *refusal);

/* These may be called in any context, and under any lock. */
void smbdirect_budget_charge(struct smbdirect_account *account, u64 bytes);
void smbdirect_budget_uncharge(struct smbdirect_account *account, u64 bytes);
void smbdirect_budget_settle(struct smbdirect_account *account);
void smbdirect_budget_close(struct smbdirect_account *account);
u64 smbdirect_budget_held(const struct smbdirect_account *account);
struct smbdirect_usage smbdirect_budget_usage(void);

#endif /* _SMBDIRECT_CORE_BUDGET_H */

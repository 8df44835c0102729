/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_BUDGET_H
#define _SMBDIRECT_CORE_BUDGET_H

#include <linux/workqueue.h>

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
	u64 floor;			/* what is used beyond this is growth */
	struct delayed_work *trim;	/* gives growth back; NULL until the floor is known */
	struct list_head grown_node;
	u64 lean_until;			/* no growth before these jiffies */
	bool squeezed;			/* the shrinker wants it all back */
};

struct smbdirect_usage {
	struct smbdirect_holding memory;
	u64 grown;			/* the part of it that can be given back */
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
void smbdirect_budget_set_floor(struct smbdirect_account *account, struct delayed_work *trim);
void smbdirect_budget_move_floor(struct smbdirect_account *account, s64 bytes);
bool smbdirect_budget_may_grow(struct smbdirect_account *account, u64 bytes);
void smbdirect_budget_back_off(struct smbdirect_account *account);
bool smbdirect_budget_wants_all(struct smbdirect_account *account);
void smbdirect_budget_trimmed(struct smbdirect_account *account);
void smbdirect_budget_close(struct smbdirect_account *account);
u64 smbdirect_budget_held(const struct smbdirect_account *account);
struct smbdirect_usage smbdirect_budget_usage(void);

int smbdirect_budget_init(void);
void smbdirect_budget_exit(void);

#endif /* _SMBDIRECT_CORE_BUDGET_H */

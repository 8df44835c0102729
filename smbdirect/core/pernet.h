/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_PERNET_H
#define _SMBDIRECT_CORE_PERNET_H

#include <linux/mutex.h>

#include "addr.h"
#include "cause.h"

enum smbdirect_failure_kind {
	SMBDIRECT_FAILURE_ORDINARY,
	/* Any stranger can make any number of these. */
	SMBDIRECT_FAILURE_UNNEGOTIATED,
	SMBDIRECT_FAILURE_REFUSED,
};

struct smbdirect_failure {
	struct list_head node;
	u32 id;
	int error;
	time64_t time;
	u64 count;	/* the other members describe the latest */
	enum smbdirect_failure_kind kind;
	bool passive;
	const char *stage;
	enum smbdirect_cause cause;
	union smbdirect_addr local, peer;
	char device[SMBDIRECT_DEVICE_NAME_MAX];
	char reason[SMBDIRECT_REASON_MAX];
};

/* Of the connections in one role that came up. */
struct smbdirect_total {
	u64 connects;
	struct smbdirect_stats stats;
};

struct smbdirect_pernet {
	/* Under smbdirect_conns_lock. */
	struct list_head node;
	struct smbdirect_total departed[2];	/* by conn->passive */
	u64 causes[SMBDIRECT_CAUSES];
	struct list_head conns;
	struct list_head failures;

	struct mutex listeners_lock;	/* outside their endpoints' lock */
	struct list_head listeners;
};

/*
 * One for all namespaces, since a connection that has ended can outlive its own.
 * Teardown takes it, so nothing may allocate under it.
 */
extern struct mutex smbdirect_conns_lock;

struct smbdirect_pernet *smbdirect_pernet(struct net *net);
void smbdirect_pernet_add_conn(struct smbdirect_conn *conn);
void smbdirect_pernet_del_conn(struct smbdirect_conn *conn);
void smbdirect_pernet_add_listener(struct net *net, struct list_head *node);
void smbdirect_pernet_del_listener(struct net *net, struct list_head *node);
bool smbdirect_pernet_add_failure(struct net *net, const struct smbdirect_failure *failure);
void smbdirect_pernet_total(struct net *net, bool passive, struct smbdirect_total *total);
void smbdirect_pernet_rename_device(const char *old, const char *new);

int smbdirect_pernet_init(void);
void smbdirect_pernet_exit(void);

#endif /* _SMBDIRECT_CORE_PERNET_H */

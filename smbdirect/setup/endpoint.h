/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SETUP_ENDPOINT_H
#define _SMBDIRECT_SETUP_ENDPOINT_H

#include <linux/notifier.h>
#include <linux/workqueue.h>
#include <rdma/rdma_cm.h>

#include "../core/addr.h"

struct smbdirect_endpoints;

struct smbdirect_endpoint_ops {
	/* If this fails, the connection manager rejects the request and destroys @id. */
	int (*request)(struct smbdirect_endpoints *set, struct rdma_cm_id *id,
		       const struct rdma_conn_param *param);
	/* No endpoint is left, and none will come. */
	void (*gone)(struct smbdirect_endpoints *set);
};

/* What a listener has to serve, for one fabric and address family. */
struct smbdirect_target {
	union smbdirect_addr addr;	/* perhaps a wildcard; AF_UNSPEC if unused */
	enum smbdirect_fabric fabric;
	int error;			/* why the last attempt did not bind all of it */
	int logged;			/* the error that the log already has */
};

/* One address and port that a listener is bound to. */
struct smbdirect_endpoint {
	struct list_head node;
	struct smbdirect_endpoints *set;
	struct smbdirect_target *target;
	struct rdma_cm_id *cm_id;
	union smbdirect_addr addr;
	enum smbdirect_fabric fabric;
	u8 tos;
	bool moved;			/* its interface has failed over */
	bool removed;			/* its device is leaving */
};

struct smbdirect_endpoints {
	/* The owner fills in these. */
	const struct smbdirect_endpoint_ops *ops;
	struct net *net;
	unsigned int backlog;
	enum smbdirect_fabric fabric;
	bool dual_stack;
	bool keep_trying;
	u8 tos;				/* 0 follows the module's parameter */

	struct mutex lock;		/* covers @list and @targets */
	struct list_head list;
	struct smbdirect_target targets[4];
	struct delayed_work rebind_work;
	struct notifier_block watcher;
	unsigned int retries;
};

int smbdirect_endpoints_create(struct smbdirect_endpoints *set,
			       const union smbdirect_addr *addr);
void smbdirect_endpoints_destroy(struct smbdirect_endpoints *set);
const char *smbdirect_target_obstacle(const struct smbdirect_target *target);

#endif /* _SMBDIRECT_SETUP_ENDPOINT_H */

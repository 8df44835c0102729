/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SETUP_BACKLOG_H
#define _SMBDIRECT_SETUP_BACKLOG_H

#include "../core/conn.h"

struct smbdirect_backlog {
	spinlock_t lock;		/* covers the members down to the gap */
	int error;
	struct smbdirect_options options;
	struct list_head children;	/* not yet accepted, oldest first */
	unsigned int nr_children;
	u64 accepted;
	u64 refused;
	smbdirect_notify_t notify;
	void *notify_context;

	unsigned int limit;
	wait_queue_head_t wait;
	struct kref ref;		/* the listener's, and each child's */
};

struct smbdirect_backlog *smbdirect_backlog_create(unsigned int limit,
						   const struct smbdirect_options *options);
void smbdirect_backlog_stop(struct smbdirect_backlog *backlog, int error);
void smbdirect_backlog_destroy(struct smbdirect_backlog *backlog);

int smbdirect_backlog_options(struct smbdirect_backlog *backlog, struct smbdirect_options *options);
int smbdirect_backlog_reserve(struct smbdirect_backlog *backlog, const struct smbdirect_peer *peer);
void smbdirect_backlog_unreserve(struct smbdirect_backlog *backlog);
void smbdirect_backlog_count_refusal(struct smbdirect_backlog *backlog);
void smbdirect_backlog_add(struct smbdirect_backlog *backlog, struct smbdirect_conn *conn);
void smbdirect_backlog_wake(struct smbdirect_backlog *backlog);
void smbdirect_backlog_forget(struct smbdirect_conn *conn);
struct smbdirect_conn *smbdirect_backlog_take(struct smbdirect_backlog *backlog);
__poll_t smbdirect_backlog_poll(struct smbdirect_backlog *backlog);

#endif /* _SMBDIRECT_SETUP_BACKLOG_H */

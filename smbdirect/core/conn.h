/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_CONN_H
#define _SMBDIRECT_CORE_CONN_H

#include <linux/completion.h>
#include <linux/kref.h>
#include <linux/timer.h>
#include <linux/workqueue.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>
#include <smbdirect/smbdirect.h>

#include "../compat.h"
#include "../protocol/credits.h"
#include "../protocol/keepalive.h"
#include "../protocol/window.h"
#include "addr.h"
#include "budget.h"
#include "cause.h"

/* How often the path is checked while somebody waits on the peer. */
#define SMBDIRECT_TICK	HZ

/* In order: a connection only moves forward. */
enum smbdirect_state {
	SMBDIRECT_RESOLVING,
	SMBDIRECT_CONNECTING,
	SMBDIRECT_NEGOTIATING,
	SMBDIRECT_CONNECTED,
	SMBDIRECT_CLOSING,	/* conn->error is set and teardown is queued */
	SMBDIRECT_CLOSED,	/* the QP has gone: the device touches no more memory */
};

enum smbdirect_wait {
	SMBDIRECT_WAIT_CREDIT,
	SMBDIRECT_WAIT_SLOT,
	SMBDIRECT_WAIT_TRANSFER,	/* for room in the send queue */
	SMBDIRECT_WAIT_REGION,
	SMBDIRECT_WAIT_READER,		/* the peer's, for our reader */
	SMBDIRECT_WAITS
};

struct smbdirect_conn {
	/*
	 * Covers the members down to the next gap, and the parts as their own
	 * headers say. WRs are posted only under it, and only while
	 * smbdirect_may_post(). A backlog's lock nests outside it.
	 */
	spinlock_t lock;
	enum smbdirect_state state;
	int error;
	struct smbdirect_credits credits;
	struct smbdirect_keepalive keepalive;
	struct smbdirect_window window;
	struct smbdirect_stats stats;
	u64 waiting_since[SMBDIRECT_WAITS];	/* or 0 */
	u64 asked_ns;			/* a keepalive is unanswered since; or 0 */
	unsigned long tick_at;		/* the path is checked next; or 0 */
	struct timer_list alarm;	/* data/timer.c has its rules */
	smbdirect_notify_t notify;
	void *notify_context;
	unsigned int users;		/* using the hardware outside the lock */
	unsigned long cm_events;	/* a bit for each that has been seen */
	bool linger;			/* the teardown is waiting for sends to arrive */
	bool flush_wanted;		/* notify when more is known to have arrived */
	bool unexplained;		/* the first error may be a mere symptom */
	bool shut_down;			/* by the consumer: discard what is unread */
	enum smbdirect_state stage;	/* the state that it failed in */
	unsigned long failed_at;
	enum smbdirect_cause cause;
	wait_queue_head_t tx_wait;	/* for room to send */
	wait_queue_head_t rx_wait;	/* for payload */
	wait_queue_head_t wait;		/* for all else */

	/* The parts. Each is opaque to a file that does not include its header. */
	struct smbdirect_queue *queue;
	struct smbdirect_slots *slots;
	struct smbdirect_tx *tx;
	struct smbdirect_rx *rx;
	struct smbdirect_regions *regions;
	struct smbdirect_mrs *mrs;
	struct smbdirect_second_qp *second_qp;
	struct smbdirect_transfers *transfers;
	struct smbdirect_async *async;
	struct smbdirect_timer *timer;
	struct smbdirect_path *path;
	struct smbdirect_handshake *handshake;
	struct smbdirect_dialler *dialler;

	/* Written by one step of setting up at a time, and then only read. */
	struct smbdirect_params params;
	const struct smbdirect_quirks *quirks;
	struct ib_device *device;
	struct rdma_cm_id *cm_id;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	u32 id;
	bool passive;
	bool quiet;			/* not reaching the peer is routine */
	bool redial;			/* a local port that is taken is no failure */
	unsigned long born;
	struct net *net;
	struct smbdirect_backlog *backlog;
	struct smbdirect_options options;

	/* Written under the lock, for /proc's sake. */
	union smbdirect_addr local, peer;
	char device_name[SMBDIRECT_DEVICE_NAME_MAX];
	char reason[SMBDIRECT_REASON_MAX];

	struct smbdirect_account account;
	struct kref ref;
	void (*destruct)(struct smbdirect_conn *conn);
	struct delayed_work teardown_work;
	struct delayed_work trim_work;
	struct task_struct *connector;	/* sets it up, if its caller does not */
	struct completion setup_done;	/* its creator has let go of cm_id */
	struct completion released;	/* teardown has finished */
	struct smbdirect_pernet *pernet;	/* valid while it is on that list */
	struct list_head net_node;	/* under smbdirect_conns_lock */
	struct list_head backlog_node;	/* under the backlog's lock */
	bool parked;			/* the same: torn down, and kept for accept */
};

extern struct workqueue_struct *smbdirect_wq;

static inline const char *smbdirect_state_name(enum smbdirect_state state)
{
	static const char * const names[] = {
		[SMBDIRECT_RESOLVING] = "resolving",
		[SMBDIRECT_CONNECTING] = "connecting",
		[SMBDIRECT_NEGOTIATING] = "negotiating",
		[SMBDIRECT_CONNECTED] = "connected",
		[SMBDIRECT_CLOSING] = "closing",
		[SMBDIRECT_CLOSED] = "closing",
	};

	return names[state];
}

/* Every sleeper tests its condition under the lock, so no barrier is due. */
static inline void smbdirect_wake(struct smbdirect_conn *conn, wait_queue_head_t *wait)
{
	lockdep_assert_held(&conn->lock);
	if (waitqueue_active(wait))	/* ordered by conn->lock */
		wake_up_all(wait);
}

static inline void smbdirect_notify(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (conn->notify)
		conn->notify(conn->notify_context);
}

/* Never true again once the teardown has begun to stop the device. */
static inline bool smbdirect_may_post(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return !conn->error || conn->linger;
}

/* With or without the lock. Once this has been 0, the parts have been created. */
static inline int smbdirect_conn_unusable(const struct smbdirect_conn *conn)
{
	/* Pairs with smbdirect_conn_advance(), which follows the error. */
	enum smbdirect_state state = smp_load_acquire(&conn->state);

	return READ_ONCE(conn->error) ?: state < SMBDIRECT_CONNECTED ? -ENOTCONN : 0;
}

/* How long a peer may give no sign of life, or of progress. */
static inline unsigned long smbdirect_stall_limit(const struct smbdirect_conn *conn)
{
	return conn->params.keepalive_interval + conn->params.keepalive_timeout;
}

/* Has the timer fire by @when. The timer wheel may be an eighth late, so this aims short. */
static inline void smbdirect_conn_look_by(struct smbdirect_conn *conn, unsigned long when)
{
	lockdep_assert_held(&conn->lock);
	timer_reduce(&conn->alarm, when - max_t(long, when - jiffies, 0) / 7);
}

/* Somebody may have begun to wait on the peer. */
static inline void smbdirect_conn_watch(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (likely(conn->tick_at))
		return;
	conn->tick_at = jiffies + SMBDIRECT_TICK ?: 1;
	smbdirect_conn_look_by(conn, conn->tick_at);
}

u32 smbdirect_next_id(void);
void smbdirect_conn_advance(struct smbdirect_conn *conn, enum smbdirect_state state);
void smbdirect_conn_review_linger(struct smbdirect_conn *conn);
void smbdirect_conn_note_delivery(struct smbdirect_conn *conn);
__printf(4, 5)
int smbdirect_fail_locked(struct smbdirect_conn *conn, int error,
			  enum smbdirect_cause cause, const char *fmt, ...);
__printf(4, 5)
int smbdirect_fail(struct smbdirect_conn *conn, int error,
		   enum smbdirect_cause cause, const char *fmt, ...);
int smbdirect_fail_local(struct smbdirect_conn *conn, int error, const char *what);
int smbdirect_fail_interrupted(struct smbdirect_conn *conn);
int smbdirect_sleep(struct smbdirect_conn *conn, wait_queue_head_t *wait,
		    unsigned int task_state, long *timeout);
void smbdirect_wait(struct smbdirect_conn *conn);
void smbdirect_conn_leave(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_CORE_CONN_H */

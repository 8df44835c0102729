// SPDX-License-Identifier: GPL-2.0
/*
 * The timer of a connection that is up. Traffic never touches it: each receive
 * leaves a time stamp, and the timer works out what is left when it fires.
 */

#include "recv.h"
#include "region.h"
#include "send.h"
#include "transfer.h"
#include "watchdog.h"

/*
 * An iWARP peer can leave a Read unanswered, or its TCP window shut,
 * while it satisfies the keepalive; and callers wait for those uninterruptibly.
 */
static bool requests_are_stuck(struct smbdirect_conn *conn, unsigned long limit)
{
	const struct smbdirect_share *sends = &conn->slots->share;
	const struct smbdirect_share *regions = &conn->regions->share;
	u32 completions = sends->tail + regions->tail + conn->transfers->completed;

	lockdep_assert_held(&conn->lock);
	if (sends->tail == sends->signalled && regions->tail == regions->signalled &&
	    list_empty(&conn->transfers->posted)) {
		conn->watchdog->stuck_since = 0;
		return false;
	}
	if (!conn->watchdog->stuck_since || conn->watchdog->stuck_at != completions) {
		conn->watchdog->stuck_since = jiffies ?: 1;
		conn->watchdog->stuck_at = completions;
	}
	return time_after_eq(jiffies, conn->watchdog->stuck_since + limit);
}

static void watchdog_tick(struct smbdirect_conn *conn)
{
	unsigned long limit = smbdirect_stall_limit(conn);
	unsigned long delay;

	lockdep_assert_held(&conn->lock);
	smbdirect_recv_repost(conn);
	delay = smbdirect_keepalive_tick(&conn->keepalive,
					 smbdirect_credits_starving(&conn->credits),
					 jiffies);
	if (!delay) {
		smbdirect_fail_locked(conn, -ETIMEDOUT, SMBDIRECT_CAUSE_KEEPALIVE_TIMEOUT,
				      "the peer was silent for %u ms and answered no keepalive",
				      jiffies_to_msecs(limit));
		return;
	}
	if (requests_are_stuck(conn, limit)) {
		smbdirect_fail_locked(conn, -ETIMEDOUT, SMBDIRECT_CAUSE_RDMA_ERROR,
				      "the peer let no work request complete for %u ms",
				      jiffies_to_msecs(limit));
		return;
	}
	smbdirect_send_kick(conn, true);
	/* The timer wheel may be an eighth late, so aim short and try again. */
	mod_timer(&conn->watchdog->timer, jiffies + delay - delay / 7);
}

void smbdirect_watchdog_start(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	smbdirect_keepalive_init(&conn->keepalive, conn->params.keepalive_interval,
				 conn->params.keepalive_timeout, jiffies);
	mod_timer(&conn->watchdog->timer, jiffies + conn->keepalive.interval / 2);
}

static void watchdog_expired(struct timer_list *timer)
{
	struct smbdirect_conn *conn = container_of(timer, struct smbdirect_watchdog, timer)->conn;

	guard(spinlock_irqsave)(&conn->lock);
	if (conn->state == SMBDIRECT_CONNECTED)
		watchdog_tick(conn);
}

void smbdirect_watchdog_init(struct smbdirect_conn *conn)
{
	conn->watchdog->conn = conn;
	timer_setup(&conn->watchdog->timer, watchdog_expired, 0);
}

void smbdirect_watchdog_stop(struct smbdirect_conn *conn)
{
	timer_shutdown_sync(&conn->watchdog->timer);
}

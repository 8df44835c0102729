// SPDX-License-Identifier: GPL-2.0
/*
 * A connection's one timer, and every rule by which it gives up on a peer.
 *
 * A connection holds its user's locks and leases, so ending it has a price. An idle
 * one therefore sends nothing but the protocol's keepalive, and only that ends it.
 *
 * - Negotiation: a client that has sent no Negotiate Request within the negotiate
 *   time-out is dropped.
 * - Keepalive: a peer that has sent no message for the keepalive interval is asked
 *   for one, and dropped after the keepalive time-out. See protocol/keepalive.c.
 * - Path: while somebody waits on the peer, we look each second for a sign of its
 *   device. After a third of path_timeout without one, the path is probed, and after
 *   all of it the connection ends. On InfiniBand and RoCE the device may run out of
 *   retries first.
 * - Stuck WRs: if WRs are posted and none completes for the stall limit, which is the
 *   two keepalive times together, the connection ends. An iWARP peer can leave a Read
 *   unanswered while it sends messages, and callers wait for that uninterruptibly.
 * - Stalled message: if a message is half sent and gets no room for the stall limit,
 *   the connection ends. A sender who has yet to begin only gets an error.
 * - Transfer deadline: an asynchronous transfer past its caller's deadline is cut
 *   short. If it is on the wire, the connection ends, since a WR cannot be taken back.
 *
 * The timer also lets a grant interrupt a sender who has paused inside a message, posts
 * WRs that are still waiting to share a doorbell, and has a reader look at its time-out.
 *
 * Traffic does not move the timer. It leaves counts and time stamps, and each rule
 * works out what is left when the timer fires, and says when to look again.
 */

#include "async.h"
#include "path.h"
#include "recv.h"
#include "region.h"
#include "send.h"
#include "timer.h"
#include "transfer.h"

/* Returns true if @when has come. Otherwise the timer will fire again by then. */
static bool is_due(struct smbdirect_conn *conn, unsigned long when)
{
	lockdep_assert_held(&conn->lock);
	if (time_after_eq(jiffies, when))
		return true;
	smbdirect_conn_look_by(conn, when);
	return false;
}

static void check_negotiation(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (conn->timer->negotiate_by && is_due(conn, conn->timer->negotiate_by))
		smbdirect_fail_locked(conn, -ETIMEDOUT, SMBDIRECT_CAUSE_NEGOTIATE_TIMEOUT,
				      "no Negotiate Request within %u ms",
				      jiffies_to_msecs(conn->options.negotiate_timeout));
}

static void check_keepalive(struct smbdirect_conn *conn)
{
	unsigned long delay;

	lockdep_assert_held(&conn->lock);
	if (!is_due(conn, conn->timer->keepalive_at))
		return;

	smbdirect_recv_repost(conn);
	delay = smbdirect_keepalive_tick(&conn->keepalive,
					 smbdirect_credits_starving(&conn->credits), jiffies);
	if (!delay) {
		smbdirect_fail_locked(conn, -ETIMEDOUT, SMBDIRECT_CAUSE_KEEPALIVE_TIMEOUT,
				      "the peer was silent for %u ms and answered no keepalive",
				      jiffies_to_msecs(smbdirect_stall_limit(conn)));
		return;
	}
	smbdirect_send_kick(conn, true);
	conn->timer->keepalive_at = jiffies + delay;
	smbdirect_conn_look_by(conn, conn->timer->keepalive_at);
}

static bool device_wrs_are_awaited(const struct smbdirect_conn *conn)
{
	const struct smbdirect_share *regions = &conn->regions->share;

	lockdep_assert_held(&conn->lock);
	return regions->tail != regions->signalled || !list_empty(&conn->transfers->posted);
}

/* A reader between two messages does not count: cifs and ksmbd always have one. */
static bool somebody_waits(const struct smbdirect_conn *conn)
{
	const struct smbdirect_rx *rx = conn->rx;

	lockdep_assert_held(&conn->lock);
	if (list_empty(&rx->unread) && (rx->replies_due || rx->reassembly.due))
		return true;
	return conn->linger || conn->flush_wanted || conn->queue->probed_at ||
	       smbdirect_send_is_blocked(conn) || device_wrs_are_awaited(conn);
}

/* Counts ticks and not time, so that a host that was itself stopped does not blame the path. */
static void check_path(struct smbdirect_conn *conn)
{
	u32 limit = conn->params.path_timeout / SMBDIRECT_TICK;
	struct smbdirect_timer *timer = conn->timer;
	bool waits;
	u32 signs;

	lockdep_assert_held(&conn->lock);
	if (!conn->tick_at || !is_due(conn, conn->tick_at))
		return;

	conn->stats.round_trip_us = smbdirect_queue_take_round_trip(conn) ?:
				    conn->stats.round_trip_us;
	signs = conn->stats.recv_fragments + conn->stats.recv_empty + conn->slots->signs_of_life +
		conn->transfers->completed + conn->path->answers;
	waits = limit && somebody_waits(conn);
	timer->silent_ticks = waits && signs == timer->signs ? timer->silent_ticks + 1 : 0;
	timer->signs = signs;
	conn->tick_at = 0;
	smbdirect_wake(conn, &conn->rx_wait);
	if (!waits)
		return;

	/* The probe always gets a whole tick for its answer. */
	if (timer->silent_ticks >= max(limit, 2U)) {
		smbdirect_queue_fail_lost(conn, "a probe of the path");
		return;
	}
	if (timer->silent_ticks >= max(limit / 3, 1U) || conn->flush_wanted)
		smbdirect_path_probe(conn);
	smbdirect_conn_watch(conn);
}

static void check_stuck_wrs(struct smbdirect_conn *conn)
{
	const struct smbdirect_share *sends = &conn->slots->share;
	u32 completions = sends->tail + conn->regions->share.tail + conn->transfers->completed;
	unsigned long limit = smbdirect_stall_limit(conn);
	struct smbdirect_timer *timer = conn->timer;

	lockdep_assert_held(&conn->lock);
	if (sends->tail == sends->signalled && !device_wrs_are_awaited(conn)) {
		timer->stuck_since = 0;
		return;
	}
	if (!timer->stuck_since || timer->completions != completions) {
		timer->stuck_since = jiffies ?: 1;
		timer->completions = completions;
	}
	if (is_due(conn, timer->stuck_since + limit))
		smbdirect_fail_locked(conn, -ETIMEDOUT, SMBDIRECT_CAUSE_RDMA_ERROR,
				      "the peer let no work request complete for %u ms",
				      jiffies_to_msecs(limit));
}

static void check_senders(struct smbdirect_conn *conn)
{
	unsigned long limit = smbdirect_stall_limit(conn);
	const struct smbdirect_tx *tx = conn->tx;

	lockdep_assert_held(&conn->lock);
	if (tx->stuck_at && is_due(conn, tx->stuck_at + limit))
		smbdirect_fail_locked(conn, -ETIMEDOUT, SMBDIRECT_CAUSE_CREDIT_TIMEOUT,
				      "the peer took no more of a message for %u ms",
				      jiffies_to_msecs(limit));
	/* One who relies on the callback has to call again to get the error. */
	else if (tx->turn_wanted && is_due(conn, smbdirect_send_deadline(conn)))
		smbdirect_notify(conn);

	if (tx->interrupt_at && is_due(conn, tx->interrupt_at))
		smbdirect_send_kick(conn, true);
}

static void timer_expired(struct timer_list *alarm)
{
	struct smbdirect_conn *conn = container_of(alarm, struct smbdirect_conn, alarm);

	guard(spinlock_irqsave)(&conn->lock);
	if (!conn->timer->up) {
		if (!conn->error)
			check_negotiation(conn);
		return;
	}
	smbdirect_queue_ring(conn);
	if (!conn->error)
		check_keepalive(conn);
	if (!conn->error)
		check_senders(conn);
	/* These go on while a close waits for its last messages to arrive. */
	if (smbdirect_may_post(conn))
		check_path(conn);
	if (smbdirect_may_post(conn))
		check_stuck_wrs(conn);
	smbdirect_async_check_deadlines(conn);
}

/* The listening side: the peer's time to negotiate starts now. */
void smbdirect_timer_await_request(struct smbdirect_conn *conn)
{
	guard(spinlock_irq)(&conn->lock);
	conn->timer->negotiate_by = jiffies + conn->options.negotiate_timeout ?: 1;
	smbdirect_conn_look_by(conn, conn->timer->negotiate_by);
}

void smbdirect_timer_start(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	smbdirect_keepalive_init(&conn->keepalive, conn->params.keepalive_interval,
				 conn->params.keepalive_timeout, jiffies);
	conn->timer->up = true;
	conn->timer->keepalive_at = jiffies + conn->keepalive.interval / 2;
	smbdirect_conn_look_by(conn, conn->timer->keepalive_at);
	conn->tick_at = 0;
	smbdirect_conn_watch(conn);
}

void smbdirect_timer_init(struct smbdirect_conn *conn)
{
	timer_setup(&conn->alarm, timer_expired, 0);
}

void smbdirect_timer_stop(struct smbdirect_conn *conn)
{
	timer_shutdown_sync(&conn->alarm);
}

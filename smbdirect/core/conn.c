// SPDX-License-Identifier: GPL-2.0
/*
 * A connection's state, its first error, and sleeping on either.
 *
 * Whatever ends one calls smbdirect_fail(), which keeps the first error, wakes
 * everyone and queues the teardown. The structure stays until the last reference
 * goes: one is the teardown's, one the consumer's, and each region has one.
 */

#include <linux/sched/signal.h>

#include "conn.h"
#include "trace.h"

struct workqueue_struct *smbdirect_wq;

/* For a connection, or for a request that was refused. */
u32 smbdirect_next_id(void)
{
	static atomic_t last_id;

	return atomic_inc_return(&last_id);
}

/* The only place where the state changes. */
void smbdirect_conn_advance(struct smbdirect_conn *conn, enum smbdirect_state state)
{
	lockdep_assert_held(&conn->lock);
	if (state <= conn->state)
		return;

	/* Pairs with smbdirect_conn_unusable(). */
	smp_store_release(&conn->state, state);
	trace_smbdirect_state(conn);
	smbdirect_wake(conn, &conn->wait);
	smbdirect_wake(conn, &conn->tx_wait);
	smbdirect_wake(conn, &conn->rx_wait);
	smbdirect_notify(conn);
}

/* Has a teardown that is waiting look again. */
void smbdirect_conn_review_linger(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (conn->linger)
		mod_delayed_work(smbdirect_wq, &conn->teardown_work, 0);
}

/* More of what was sent is known to have arrived: tell the flushes, and a close. */
void smbdirect_conn_note_delivery(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	smbdirect_wake(conn, &conn->wait);
	smbdirect_conn_review_linger(conn);
	if (conn->flush_wanted) {
		conn->flush_wanted = false;
		smbdirect_notify(conn);
	}
}

/* Does a later failure say more than the first? */
static bool explains_end(const struct smbdirect_conn *conn, enum smbdirect_cause cause)
{
	lockdep_assert_held(&conn->lock);

	/* A close that loses data is no longer routine. */
	if (conn->cause == SMBDIRECT_CAUSE_SHUTDOWN)
		return conn->linger && cause != SMBDIRECT_CAUSE_PEER_CLOSED;

	/* A disconnect or a flush can overtake the completion that explains it. */
	return conn->unexplained &&
	       (cause == SMBDIRECT_CAUSE_RDMA_ERROR || cause == SMBDIRECT_CAUSE_PROTOCOL ||
		cause == SMBDIRECT_CAUSE_VERSION || cause == SMBDIRECT_CAUSE_REFUSED ||
		cause == SMBDIRECT_CAUSE_PACKET_LOSS);
}

static __printf(4, 0) int vfail(struct smbdirect_conn *conn, int error,
				enum smbdirect_cause cause, const char *fmt,
				va_list args)
{
	lockdep_assert_held(&conn->lock);
	if (!conn->error || explains_end(conn, cause)) {
		conn->unexplained = error == -ECONNRESET;
		conn->cause = cause;
		vsnprintf(conn->reason, sizeof(conn->reason), fmt, args);
		/* The error stands once a consumer can have seen it. */
		if (conn->error && conn->stage < SMBDIRECT_CONNECTED)
			WRITE_ONCE(conn->error, error);
	}
	if (conn->error) {
		smbdirect_conn_review_linger(conn);
		conn->linger = false;
		return conn->error;
	}

	conn->stage = conn->state;
	conn->failed_at = jiffies;
	conn->linger = cause == SMBDIRECT_CAUSE_SHUTDOWN && conn->stage == SMBDIRECT_CONNECTED;
	WRITE_ONCE(conn->error, error);
	smbdirect_conn_advance(conn, SMBDIRECT_CLOSING);
	queue_delayed_work(smbdirect_wq, &conn->teardown_work, 0);
	return error;
}

/* Returns the connection's error, which may be an earlier one. */
int smbdirect_fail_locked(struct smbdirect_conn *conn, int error,
			  enum smbdirect_cause cause, const char *fmt, ...)
{
	va_list args;

	lockdep_assert_held(&conn->lock);
	va_start(args, fmt);
	error = vfail(conn, error, cause, fmt, args);
	va_end(args);
	return error;
}

int smbdirect_fail(struct smbdirect_conn *conn, int error,
		   enum smbdirect_cause cause, const char *fmt, ...)
{
	va_list args;

	guard(spinlock_irqsave)(&conn->lock);
	va_start(args, fmt);
	error = vfail(conn, error, cause, fmt, args);
	va_end(args);
	return error;
}

int smbdirect_fail_local(struct smbdirect_conn *conn, int error, const char *what)
{
	return smbdirect_fail(conn, error, SMBDIRECT_CAUSE_LOCAL_ERROR,
			      "cannot %s: %pe", what, ERR_PTR(error));
}

int smbdirect_fail_interrupted(struct smbdirect_conn *conn)
{
	return smbdirect_fail(conn, -EINTR, SMBDIRECT_CAUSE_SHUTDOWN,
			      "interrupted by a signal");
}

/*
 * Drops the lock to sleep once. Returns 0 to have the caller test its condition
 * again, -EAGAIN if no time is left, or -ERESTARTSYS.
 */
int smbdirect_sleep(struct smbdirect_conn *conn, wait_queue_head_t *wait,
		    unsigned int task_state, long *timeout)
{
	DEFINE_WAIT(entry);

	lockdep_assert_held(&conn->lock);
	if (*timeout <= 0)
		return -EAGAIN;
	if (signal_pending_state(task_state, current))
		return -ERESTARTSYS;

	prepare_to_wait(wait, &entry, task_state);
	spin_unlock_irq(&conn->lock);
	*timeout = schedule_timeout(*timeout);
	finish_wait(wait, &entry);
	spin_lock_irq(&conn->lock);
	return 0;
}

/* Sleeps once for something that the device or the teardown will do. */
void smbdirect_wait(struct smbdirect_conn *conn)
{
	long timeout = MAX_SCHEDULE_TIMEOUT;

	lockdep_assert_held(&conn->lock);
	smbdirect_sleep(conn, &conn->wait, TASK_UNINTERRUPTIBLE, &timeout);
}

/* Undoes conn->users++, which is allowed only while smbdirect_may_post(). */
void smbdirect_conn_leave(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (!--conn->users && conn->error)
		smbdirect_wake(conn, &conn->wait);
}

static void release_conn(struct kref *ref)
{
	struct smbdirect_conn *conn = container_of(ref, struct smbdirect_conn, ref);

	conn->destruct(conn);
}

struct smbdirect_conn *smbdirect_conn_get(struct smbdirect_conn *conn)
{
	kref_get(&conn->ref);
	return conn;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_get);

void smbdirect_conn_put(struct smbdirect_conn *conn)
{
	kref_put(&conn->ref, release_conn);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_put);

void smbdirect_conn_shutdown(struct smbdirect_conn *conn)
{
	guard(spinlock_irqsave)(&conn->lock);
	conn->shut_down = true;
	if (!conn->error)
		smbdirect_fail_locked(conn, -ESHUTDOWN, SMBDIRECT_CAUSE_SHUTDOWN,
				      "shut down by this end");
	smbdirect_wake(conn, &conn->rx_wait);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_shutdown);

void smbdirect_conn_abort(struct smbdirect_conn *conn, const char *fmt, ...)
{
	va_list args;

	guard(spinlock_irqsave)(&conn->lock);
	conn->shut_down = true;
	va_start(args, fmt);
	if (!conn->error)
		vfail(conn, -ECONNABORTED, SMBDIRECT_CAUSE_ABORTED, fmt, args);
	va_end(args);
	smbdirect_conn_review_linger(conn);
	conn->linger = false;
	smbdirect_wake(conn, &conn->rx_wait);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_abort);

int smbdirect_conn_error(const struct smbdirect_conn *conn)
{
	return READ_ONCE(conn->error);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_error);

bool smbdirect_conn_ended_cleanly(struct smbdirect_conn *conn)
{
	guard(spinlock_irqsave)(&conn->lock);
	return conn->error && (conn->cause == SMBDIRECT_CAUSE_SHUTDOWN ||
			       conn->cause == SMBDIRECT_CAUSE_PEER_CLOSED);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_ended_cleanly);

void smbdirect_conn_reason(struct smbdirect_conn *conn, char *buf, size_t size)
{
	guard(spinlock_irqsave)(&conn->lock);
	strscpy(buf, conn->reason, size);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_reason);

const struct smbdirect_params *
smbdirect_conn_params(const struct smbdirect_conn *conn)
{
	return &conn->params;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_params);

void smbdirect_conn_getsockname(const struct smbdirect_conn *conn,
				struct sockaddr_storage *addr)
{
	*addr = conn->local.storage;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_getsockname);

void smbdirect_conn_getpeername(const struct smbdirect_conn *conn,
				struct sockaddr_storage *addr)
{
	*addr = conn->peer.storage;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_getpeername);

void smbdirect_conn_set_notify(struct smbdirect_conn *conn,
			       smbdirect_notify_t notify, void *context)
{
	guard(spinlock_irqsave)(&conn->lock);
	conn->notify = notify;
	conn->notify_context = context;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_set_notify);

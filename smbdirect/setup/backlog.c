// SPDX-License-Identifier: GPL-2.0
/*
 * A listener's children. Each negotiates by itself, as a socket completes its
 * handshake. It counts against the limit until it is accepted or its teardown
 * has finished, which bounds the memory that strangers can tie up. One whose peer
 * sent something and left keeps its place, so that it can be accepted and read.
 * The list holds a reference to each.
 */

#include <linux/slab.h>

#include "../compat.h"
#include "backlog.h"

static void free_backlog(struct kref *ref)
{
	kfree(container_of(ref, struct smbdirect_backlog, ref));
}

static void wake_acceptors(struct smbdirect_backlog *backlog)
{
	lockdep_assert_held(&backlog->lock);
	wake_up_all(&backlog->wait);
	if (backlog->notify)
		backlog->notify(backlog->notify_context);
}

/* The list's reference becomes the caller's. */
static void unlink_child(struct smbdirect_backlog *backlog, struct smbdirect_conn *conn)
{
	lockdep_assert_held(&backlog->lock);
	list_del_init(&conn->backlog_node);
	backlog->nr_children--;
}

/*
 * One peer that never negotiates can fill the backlog. So there are as many places
 * again for peers that have no child waiting.
 */
static bool has_place_for(struct smbdirect_backlog *backlog, const struct smbdirect_peer *peer)
{
	struct smbdirect_conn *conn;

	lockdep_assert_held(&backlog->lock);
	if (backlog->nr_children < backlog->limit)
		return true;
	list_for_each_entry(conn, &backlog->children, backlog_node)
		if (conn->account.peer == peer)
			return false;
	return backlog->nr_children < 2 * backlog->limit;
}

/* Gives the @options for a new child, or returns the listener's error. */
int smbdirect_backlog_options(struct smbdirect_backlog *backlog, struct smbdirect_options *options)
{
	guard(spinlock_irq)(&backlog->lock);
	*options = backlog->options;
	return backlog->error;
}

/* Takes a place for a child. Returns -EBUSY if full. */
int smbdirect_backlog_reserve(struct smbdirect_backlog *backlog, const struct smbdirect_peer *peer)
{
	guard(spinlock_irq)(&backlog->lock);
	if (!has_place_for(backlog, peer))
		return -EBUSY;
	backlog->nr_children++;
	return 0;
}

void smbdirect_backlog_unreserve(struct smbdirect_backlog *backlog)
{
	guard(spinlock_irq)(&backlog->lock);
	backlog->nr_children--;
}

void smbdirect_backlog_count_refusal(struct smbdirect_backlog *backlog)
{
	guard(spinlock_irq)(&backlog->lock);
	backlog->refused++;
}

/* Puts @conn in the place that was reserved. */
void smbdirect_backlog_add(struct smbdirect_backlog *backlog, struct smbdirect_conn *conn)
{
	kref_get(&backlog->ref);
	conn->backlog = backlog;

	guard(spinlock_irq)(&backlog->lock);
	list_add_tail(&smbdirect_conn_get(conn)->backlog_node, &backlog->children);
	if (backlog->error)
		smbdirect_conn_shutdown(conn);
}

/* A child may have become ready. */
void smbdirect_backlog_wake(struct smbdirect_backlog *backlog)
{
	guard(spinlock_irq)(&backlog->lock);
	wake_acceptors(backlog);
}

static bool left_messages(struct smbdirect_conn *conn)
{
	guard(spinlock_irqsave)(&conn->lock);
	return conn->error == -ECONNRESET && conn->stats.unread_fragments && !conn->shut_down;
}

/* The end of every teardown. */
void smbdirect_backlog_forget(struct smbdirect_conn *conn)
{
	struct smbdirect_backlog *backlog = conn->backlog;

	if (!backlog)
		return;
	scoped_guard(spinlock_irq, &backlog->lock) {
		if (list_empty(&conn->backlog_node))
			break;
		if (left_messages(conn)) {
			conn->parked = true;
			wake_acceptors(backlog);
		} else {
			unlink_child(backlog, conn);
			smbdirect_conn_put(conn);
			if (backlog->error)
				wake_up_all(&backlog->wait);
		}
	}
	kref_put(&backlog->ref, free_backlog);
}

static struct smbdirect_conn *first_ready(struct smbdirect_backlog *backlog)
{
	struct smbdirect_conn *conn;

	lockdep_assert_held(&backlog->lock);
	list_for_each_entry(conn, &backlog->children, backlog_node) {
		enum smbdirect_state state = READ_ONCE(conn->state);

		if (state == SMBDIRECT_CONNECTED ||
		    (state > SMBDIRECT_CONNECTED && left_messages(conn)))
			return conn;
	}
	return NULL;
}

/* Returns the oldest child that is ready, NULL, or the listener's error. */
struct smbdirect_conn *smbdirect_backlog_take(struct smbdirect_backlog *backlog)
{
	struct smbdirect_conn *conn;

	guard(spinlock_irq)(&backlog->lock);
	if (backlog->error)
		return ERR_PTR(backlog->error);

	conn = first_ready(backlog);
	if (!conn)
		return NULL;
	unlink_child(backlog, conn);
	backlog->accepted++;
	return conn;
}

__poll_t smbdirect_backlog_poll(struct smbdirect_backlog *backlog)
{
	guard(spinlock_irqsave)(&backlog->lock);
	if (backlog->error)
		return EPOLLHUP;
	return first_ready(backlog) ? EPOLLIN : 0;
}

struct smbdirect_backlog *smbdirect_backlog_create(unsigned int limit,
						   const struct smbdirect_options *options)
{
	struct smbdirect_backlog *backlog = kzalloc_obj(*backlog, GFP_KERNEL);

	if (!backlog)
		return NULL;

	spin_lock_init(&backlog->lock);
	kref_init(&backlog->ref);
	init_waitqueue_head(&backlog->wait);
	INIT_LIST_HEAD(&backlog->children);
	backlog->options = *options;
	backlog->limit = limit;
	return backlog;
}

void smbdirect_backlog_stop(struct smbdirect_backlog *backlog, int error)
{
	struct smbdirect_conn *conn, *next;

	guard(spinlock_irqsave)(&backlog->lock);
	if (backlog->error)
		return;

	backlog->error = error;
	list_for_each_entry_safe(conn, next, &backlog->children, backlog_node) {
		smbdirect_conn_shutdown(conn);
		if (conn->parked) {
			unlink_child(backlog, conn);
			smbdirect_conn_put(conn);
		}
	}
	wake_acceptors(backlog);
}

/* Once it has stopped and no request can come. Waits for the children to go. */
void smbdirect_backlog_destroy(struct smbdirect_backlog *backlog)
{
	scoped_guard(spinlock_irq, &backlog->lock)
		wait_event_lock_irq(backlog->wait, !backlog->nr_children, backlog->lock);
	kref_put(&backlog->ref, free_backlog);
}

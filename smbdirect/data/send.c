// SPDX-License-Identifier: GPL-2.0
/*
 * Sending: copy into mapped slots, post, and return.
 *
 * One message is open from its first byte to its last, and others wait. Its
 * credits only grow while nobody else sends, so its sender takes slots under the
 * lock, fills them outside it, and spends the credits as it posts. Nothing waits
 * unposted but one partly filled slot between two calls.
 */

#include "../core/counters.h"
#include "../core/quirks.h"
#include "../core/trace.h"
#include "send.h"
#include "sg.h"

/* Fragments for each doorbell: the device starts while the rest are copied. */
#define CHAIN		16U
#define PAUSE_DELAY	(HZ / 10)
#define KILL_GRACE	(2L * HZ)

static struct smbdirect_pool *pool_for(const struct smbdirect_conn *conn, size_t length)
{
	bool small = length <= SMBDIRECT_SMALL_SLOT - SMBDIRECT_PAYLOAD_OFFSET;

	return &conn->slots->pools[small ? SMBDIRECT_SLOT_SMALL : SMBDIRECT_SLOT_LARGE];
}

static u32 fragment_capacity(const struct smbdirect_conn *conn)
{
	return conn->params.send_size - SMBDIRECT_PAYLOAD_OFFSET;
}

/* The bytes that an earlier call left in a slot. */
static u32 bytes_held(const struct smbdirect_tx *tx)
{
	if (list_empty(&tx->filling))
		return 0;
	return list_first_entry(&tx->filling, struct smbdirect_slot, node)->filled;
}

/* In fragments. */
static u32 room_in(const struct smbdirect_conn *conn, const struct smbdirect_pool *pool)
{
	lockdep_assert_held(&conn->lock);
	return min(smbdirect_slots_room(conn, pool) + !list_empty(&conn->tx->filling),
		   smbdirect_credits_usable(&conn->credits));
}

/* For the open message or, with none, for one of any length. */
static bool has_room(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (conn->tx->msg)
		return room_in(conn, conn->tx->pool);
	return room_in(conn, pool_for(conn, 0)) && room_in(conn, pool_for(conn, SIZE_MAX));
}

/* Makes @slot, with whatever is in it, a WR. */
static struct ib_send_wr *prepare_send(struct smbdirect_conn *conn, struct smbdirect_slot *slot,
				       bool ends_chain)
{
	struct smbdirect_tx *tx = conn->tx;
	struct smbdirect_header hdr = {
		.credits_requested = conn->params.send_credits,
		.flags = smbdirect_keepalive_send(&conn->keepalive),
		.remaining_length = tx->due - slot->filled,
		.data_offset = slot->filled ? SMBDIRECT_PAYLOAD_OFFSET : 0,
		.data_length = slot->filled,
	};
	bool last = hdr.data_length && !hdr.remaining_length;
	struct ib_send_wr *wr = &slot->wr.wr;
	u32 length;

	lockdep_assert_held(&conn->lock);
	hdr.credits_granted = smbdirect_credits_spend(&conn->credits, hdr.data_length,
						      hdr.remaining_length);
	tx->due = hdr.remaining_length;
	tx->interrupt_at = 0;
	if (unlikely(hdr.flags) && !conn->asked_ns)
		conn->asked_ns = ktime_get_ns();
	length = smbdirect_header_encode(smbdirect_buffer_start(&slot->buf), &hdr);

	slot->ends_message = last;
	slot->mark.cqe.done = smbdirect_send_done;
	wr->opcode = last && tx->invalidate ? IB_WR_SEND_WITH_INV : IB_WR_SEND;
	wr->ex.invalidate_rkey = tx->token;
	/* An end that only grants, or that has run dry, has to measure the path too. */
	smbdirect_slot_commit(conn, slot, length, ends_chain,
			      !hdr.data_length || !smbdirect_credits_usable(&conn->credits));

	if (hdr.data_length) {
		conn->stats.sent_fragments++;
		tx->stalled_at = 0;
		tx->stuck_at = 0;
	} else {
		conn->stats.sent_empty++;
	}
	conn->stats.sent_bytes += hdr.data_length;
	conn->stats.sent_messages += last;
	trace_smbdirect_send(conn, &hdr);
	return wr;
}

static void take_slot(struct smbdirect_conn *conn, struct smbdirect_pool *pool)
{
	lockdep_assert_held(&conn->lock);
	list_add_tail(&smbdirect_slot_take(conn, pool)->node, &conn->tx->filling);
}

/* Posts the first @count slots that have been taken, as one chain. */
static int post_slots(struct smbdirect_conn *conn, u32 count)
{
	struct ib_send_wr *first, **link = &first;
	struct smbdirect_slot *slot;

	lockdep_assert_held(&conn->lock);
	while (count--) {
		slot = list_first_entry(&conn->tx->filling, struct smbdirect_slot, node);
		*link = prepare_send(conn, slot, !count);
		link = &(*link)->next;
	}
	return smbdirect_queue_post_send(conn, first);
}

/* Is there anything for wake_senders() to end? This is asked for every fragment. */
static bool was_blocked(const struct smbdirect_conn *conn)
{
	const struct smbdirect_tx *tx = conn->tx;

	lockdep_assert_held(&conn->lock);
	return tx->wanted || tx->turn_wanted || tx->stalled_at || tx->stuck_at ||
	       conn->waiting_since[SMBDIRECT_WAIT_SLOT];
}

static void wake_senders(struct smbdirect_conn *conn)
{
	struct smbdirect_tx *tx = conn->tx;

	lockdep_assert_held(&conn->lock);
	if (tx->waiters)
		smbdirect_wake(conn, &conn->tx_wait);
	if (!was_blocked(conn) || !has_room(conn))
		return;

	smbdirect_wait_ends(conn, SMBDIRECT_WAIT_SLOT);
	tx->stuck_at = 0;
	if (!tx->msg || tx->wanted)
		tx->stalled_at = 0;
	if (tx->wanted && !tx->busy) {
		tx->wanted = false;
		smbdirect_notify(conn);
	}
	if (tx->turn_wanted && !tx->msg) {
		tx->turn_wanted = false;
		smbdirect_notify(conn);
	}
}

/*
 * Called whenever room may have appeared or a grant or a keepalive may
 * have become due. These ride on data if a sender is at hand.
 *
 * An empty message must not come between fragments. If the owner has paused
 * between two calls, wait a little; then @interrupt sends what it has filled so
 * far, perhaps nothing, as a fragment of its message.
 */
void smbdirect_send_kick(struct smbdirect_conn *conn, bool interrupt)
{
	struct smbdirect_tx *tx = conn->tx;
	struct smbdirect_pool *pool = tx->msg ? tx->pool : pool_for(conn, 0);

	lockdep_assert_held(&conn->lock);
	if (interrupt)
		tx->interrupt_at = 0;
	if (conn->error || !smbdirect_credits_usable(&conn->credits))
		return;
	smbdirect_wait_ends(conn, SMBDIRECT_WAIT_CREDIT);
	wake_senders(conn);

	if (!conn->keepalive.message_due && !smbdirect_credits_grant_due(&conn->credits))
		return;
	if ((tx->msg ? tx->busy : tx->waiters) || !room_in(conn, pool))
		return;
	if (!tx->msg || interrupt) {
		if (list_empty(&tx->filling))
			take_slot(conn, pool);
		post_slots(conn, 1);
	} else if (!tx->interrupt_at) {
		tx->interrupt_at = jiffies + PAUSE_DELAY ?: 1;
		smbdirect_conn_look_by(conn, tx->interrupt_at);
	}
}

void smbdirect_send_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct smbdirect_slot *slot = container_of(wc->wr_cqe, struct smbdirect_slot, mark.cqe);
	struct smbdirect_conn *conn = cq->cq_context;

	guard(spinlock_irqsave)(&conn->lock);
	if (!smbdirect_queue_check(conn, wc, slot->wr.wr.opcode == IB_WR_RDMA_WRITE ?
				   "an RDMA Write" : "a Send"))
		return;

	/* A Send that completes early shows life only if it had to wait for the peer. */
	if (!conn->quirks->completes_early || ktime_get_ns() - slot->posted_ns > NSEC_PER_SEC)
		conn->slots->signs_of_life++;
	smbdirect_queue_note_round_trip(conn, slot->posted_ns, false);
	smbdirect_slots_retire(conn, slot->place);
	if (!conn->params.path_timeout)
		smbdirect_conn_note_delivery(conn);
	smbdirect_send_kick(conn, false);
}

/* A sender has found no room. @inside says that its message is half sent. */
static void note_blocked(struct smbdirect_conn *conn, bool inside)
{
	lockdep_assert_held(&conn->lock);
	if (inside && !conn->tx->stuck_at)
		conn->tx->stuck_at = jiffies ?: 1;
	/* The next expiry sees to the stall limit. */
	smbdirect_conn_watch(conn);
}

bool smbdirect_send_writable(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (!conn->tx->busy && has_room(conn))
		return true;
	conn->tx->wanted = true;
	note_blocked(conn, false);
	return false;
}

/* Returns how many slots are ready to post. Only the last can be left out. */
static int fill_slots(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
		      struct iov_iter *from)
{
	u32 capacity = fragment_capacity(conn), count;
	struct smbdirect_slot *slot;
	int ready = 0;

	list_for_each_entry(slot, &conn->tx->filling, node) {
		count = min_t(size_t, capacity - slot->filled, iov_iter_count(from));
		if (smbdirect_buffer_copy(&slot->buf, SMBDIRECT_PAYLOAD_OFFSET + slot->filled,
					  count, from) < count)
			return -EFAULT;
		slot->filled += count;
		msg->done += count;
		ready += slot->filled == capacity || msg->done == msg->length;
	}
	return ready;
}

/* The slots that @count more bytes of the open message, or of a new one, can use now. */
static u32 slots_wanted(const struct smbdirect_conn *conn, size_t count)
{
	u32 capacity = fragment_capacity(conn);

	lockdep_assert_held(&conn->lock);
	count += bytes_held(conn->tx);
	if (likely(count <= capacity))
		return min(smbdirect_credits_usable(&conn->credits), 1U);
	return min3(DIV_ROUND_UP((u32)count, capacity), smbdirect_credits_usable(&conn->credits),
		    CHAIN);
}

/* Can @msg go on, with @count more bytes? May drop the lock, to make slots. */
static bool find_way(struct smbdirect_conn *conn, const struct smbdirect_msg *msg, size_t count)
{
	struct smbdirect_pool *pool = pool_for(conn, msg->length ?: count);
	struct smbdirect_tx *tx = conn->tx;
	u32 wanted;

	lockdep_assert_held(&conn->lock);
	if (!msg->done && tx->msg)
		return false;
	wanted = slots_wanted(conn, count);
	if (wanted)
		smbdirect_slots_grow(conn, pool, wanted - !list_empty(&tx->filling));
	if (conn->error || (!msg->done && tx->msg))
		return false;
	if (likely(room_in(conn, pool)))
		return true;
	note_blocked(conn, msg->done);
	smbdirect_wait_begins(conn, smbdirect_credits_usable(&conn->credits) ?
			      SMBDIRECT_WAIT_SLOT : SMBDIRECT_WAIT_CREDIT);
	return false;
}

/* The deadline for a sender that is blocked before the start of its message. */
unsigned long smbdirect_send_deadline(struct smbdirect_conn *conn)
{
	struct smbdirect_tx *tx = conn->tx;

	lockdep_assert_held(&conn->lock);
	if (!tx->stalled_at)
		tx->stalled_at = jiffies ?: 1;
	return tx->stalled_at + smbdirect_stall_limit(conn);
}

/* Waits for the turn of @msg, which has not begun, and for room. */
static int wait_to_begin(struct smbdirect_conn *conn, const struct smbdirect_msg *msg,
			 size_t count, long *timeout)
{
	unsigned long deadline = smbdirect_send_deadline(conn);
	u64 progress = conn->stats.sent_fragments;
	struct smbdirect_tx *tx = conn->tx;
	int ret = 0;

	lockdep_assert_held(&conn->lock);
	/* One who can wait out the whole limit does not inherit an earlier stall. */
	if (*timeout > (long)smbdirect_stall_limit(conn))
		deadline = jiffies + smbdirect_stall_limit(conn);

	while (!ret && !find_way(conn, msg, count) && !conn->error) {
		long allowed, unused;

		if (progress != conn->stats.sent_fragments) {
			progress = conn->stats.sent_fragments;
			deadline = smbdirect_send_deadline(conn);
		}
		allowed = min_t(long, *timeout, deadline - jiffies);
		unused = allowed;
		ret = smbdirect_sleep(conn, &conn->tx_wait, TASK_KILLABLE, &unused);
		if (*timeout != MAX_SCHEDULE_TIMEOUT)
			*timeout -= allowed - unused;
	}
	if (ret != -EAGAIN)
		return ret ? -EINTR : 0;
	if (time_before(jiffies, deadline)) {
		tx->turn_wanted = true;
		smbdirect_conn_look_by(conn, smbdirect_send_deadline(conn));
		return -EAGAIN;
	}
	/* The caller has been told, so its next try gets the full time. */
	tx->stalled_at = 0;
	return -ETIMEDOUT;
}

/* Waits for room for more of the open message. The timer ends a wait that is too long. */
static int wait_to_go_on(struct smbdirect_conn *conn, const struct smbdirect_msg *msg,
			 size_t count, long *timeout)
{
	long grace = KILL_GRACE;
	int ret = 0;

	lockdep_assert_held(&conn->lock);
	while (!ret && !find_way(conn, msg, count) && !conn->error)
		ret = smbdirect_sleep(conn, &conn->tx_wait, TASK_KILLABLE, timeout);
	if (ret == -EAGAIN)
		conn->tx->wanted = true;
	if (ret != -ERESTARTSYS)
		return ret;

	/* One user's Ctrl-C should not cost everyone the connection. */
	while (!find_way(conn, msg, count) && !conn->error)
		if (smbdirect_sleep(conn, &conn->tx_wait, TASK_UNINTERRUPTIBLE, &grace))
			return smbdirect_fail_locked(conn, -ECONNABORTED, SMBDIRECT_CAUSE_LOCAL_ERROR,
						     "a sender was killed in the middle of a message");
	return 0;
}

static int wait_for_send_room(struct smbdirect_conn *conn, const struct smbdirect_msg *msg,
			      size_t count, long *timeout)
{
	int ret;

	lockdep_assert_held(&conn->lock);
	if (!smbdirect_credits_usable(&conn->credits)) {
		conn->stats.credit_stalls++;
		trace_smbdirect_credit_wait(conn);
	}
	conn->tx->waiters++;
	ret = (msg->done ? wait_to_go_on : wait_to_begin)(conn, msg, count, timeout);
	conn->tx->waiters--;
	return conn->error ?: ret;
}

static int fail_unreadable(struct smbdirect_conn *conn)
{
	return smbdirect_fail_locked(conn, -ECONNABORTED, SMBDIRECT_CAUSE_LOCAL_ERROR,
				     "a sender's buffer could not be read");
}

/* Drops the lock while it copies. */
static int send_some(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
		     struct iov_iter *from)
{
	struct smbdirect_tx *tx = conn->tx;
	u32 slots;
	int ready;

	lockdep_assert_held(&conn->lock);
	if (!msg->done) {
		/* Only now: a call that takes nothing leaves @msg as it was. */
		msg->length = msg->length ?: iov_iter_count(from);
		tx->msg = msg;
		tx->due = msg->length;
		tx->pool = pool_for(conn, msg->length);
	}
	tx->busy = true;
	tx->invalidate = msg->invalidate;
	tx->token = msg->token;

	/* Half of a pool is filled while the other half is on its way. */
	slots = min3(slots_wanted(conn, iov_iter_count(from)), room_in(conn, tx->pool),
		     max(tx->pool->owned / 2, 1U));
	for (slots -= !list_empty(&tx->filling); slots; slots--)
		take_slot(conn, tx->pool);

	spin_unlock_irq(&conn->lock);
	ready = fill_slots(conn, msg, from);
	spin_lock_irq(&conn->lock);

	if (conn->error)
		return conn->error;
	if (ready < 0)
		return fail_unreadable(conn);
	return ready ? post_slots(conn, ready) : 0;
}

/* Is @msg whole in these @count bytes, and is a small slot at hand for them? */
static bool is_short(const struct smbdirect_conn *conn, const struct smbdirect_msg *msg,
		     size_t count)
{
	lockdep_assert_held(&conn->lock);
	return !conn->tx->msg && (msg->length ?: count) == count &&
	       count <= min(SMBDIRECT_SMALL_SLOT, conn->params.send_size) -
			SMBDIRECT_PAYLOAD_OFFSET &&
	       smbdirect_slots_room(conn, pool_for(conn, 0)) &&
	       smbdirect_credits_usable(&conn->credits);
}

/* Most requests and responses. They are sent in one hold of the lock, so are never open. */
static ssize_t send_short(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
			  struct iov_iter *from)
{
	struct smbdirect_slot *slot = smbdirect_slot_take(conn, pool_for(conn, 0));
	struct smbdirect_tx *tx = conn->tx;
	u32 length = iov_iter_count(from);

	lockdep_assert_held(&conn->lock);
	slot->filled = smbdirect_buffer_copy(&slot->buf, SMBDIRECT_PAYLOAD_OFFSET, length, from);
	if (unlikely(slot->filled < length)) {
		smbdirect_slot_return(conn, slot);
		return fail_unreadable(conn);
	}
	msg->length = length;
	msg->done = length;
	tx->due = length;
	tx->invalidate = msg->invalidate;
	tx->token = msg->token;
	return smbdirect_queue_post_send(conn, prepare_send(conn, slot, true)) ?: (ssize_t)length;
}

static int check_msg(const struct smbdirect_conn *conn, const struct smbdirect_msg *msg,
		     size_t count)
{
	const struct smbdirect_tx *tx = conn->tx;
	size_t length = msg->length ?: count;
	int ret = smbdirect_conn_unusable(conn);

	lockdep_assert_held(&conn->lock);
	if (ret)
		return ret;
	if (msg->done) {
		if (tx->msg != msg || tx->busy ||
		    msg->length - msg->done != tx->due - bytes_held(tx))
			return -EINVAL;
	} else if (length > conn->params.max_send_message) {
		return -EMSGSIZE;
	}
	return length && count <= length - msg->done ? 0 : -EINVAL;
}

ssize_t smbdirect_conn_send(struct smbdirect_conn *conn,
			    struct smbdirect_msg *msg, struct iov_iter *from,
			    int flags, long timeout)
{
	struct smbdirect_tx *tx = conn->tx;
	u32 before = msg->done;
	bool owner = before;
	int ret;

	if (flags & ~MSG_DONTWAIT || !smbdirect_iter_supported(from) ||
	    iov_iter_rw(from) != WRITE)
		return -EINVAL;
	if (flags & MSG_DONTWAIT)
		timeout = 0;

	guard(spinlock_irq)(&conn->lock);
	ret = check_msg(conn, msg, iov_iter_count(from));
	if (ret)
		return ret;
	if (is_short(conn, msg, iov_iter_count(from)))
		return send_short(conn, msg, from);

	if (owner)
		tx->busy = true;
	while (!ret && iov_iter_count(from)) {
		if (!find_way(conn, msg, iov_iter_count(from)))
			ret = wait_for_send_room(conn, msg, iov_iter_count(from), &timeout);
		if (!ret) {
			owner = true;
			ret = send_some(conn, msg, from);
		}
	}
	if (owner) {
		tx->busy = false;
		if (!tx->due)
			tx->msg = NULL;
		if (unlikely(conn->error))
			smbdirect_wake(conn, &conn->wait);
	}
	smbdirect_send_kick(conn, false);

	if (ret && (ret != -EAGAIN || msg->done == before))
		return ret;
	return msg->done - before;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_send);

/* After the error. Waits for the last sender to leave. */
void smbdirect_send_stop(struct smbdirect_conn *conn)
{
	struct smbdirect_slot *slot, *next;

	guard(spinlock_irq)(&conn->lock);
	while (conn->tx->busy)
		smbdirect_wait(conn);
	list_for_each_entry_safe(slot, next, &conn->tx->filling, node)
		smbdirect_slot_return(conn, slot);
}

void smbdirect_send_init(struct smbdirect_conn *conn)
{
	INIT_LIST_HEAD(&conn->tx->filling);
}

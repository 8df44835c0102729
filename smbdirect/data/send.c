// SPDX-License-Identifier: GPL-2.0
/*
 * Sending: copy into a ring of mapped slots, post, and return.
 *
 * Each slot has a little buffer, which holds most SMB requests and responses. A
 * longer message borrows from a shorter ring of full-sized ones.
 *
 * One message owns the ring from its first byte to its last. Room, which is a
 * slot and a credit, only grows while nobody else posts, so the owner finds it
 * under the lock, fills slots outside it, and spends the credits as it posts.
 * Nothing waits unposted but one partly filled slot between two calls.
 */

#include <linux/slab.h>

#include "../compat.h"
#include "../core/trace.h"
#include "buffer.h"
#include "cost.h"
#include "send.h"
#include "sg.h"

/* Fragments for each doorbell: the device starts while the rest are copied. */
#define CHAIN		16U
#define MIN_SLOTS	2U
#define SMALL_SIZE	256U
#define PAUSE_DELAY	(HZ / 10)
#define KILL_GRACE	(2L * HZ)

struct smbdirect_slot {
	struct smbdirect_buffer buf;
	u32 filled;	/* payload bytes */
	u32 large_tail;	/* the other ring's tail, once this has completed */
	struct smbdirect_mark mark;
	struct ib_sge sge;
	struct ib_send_wr wr;
};

static u32 wrap(u32 index, u32 size)
{
	return index < size ? index : index - size;
}

static struct smbdirect_slot *slot_at(const struct smbdirect_tx *tx, u32 ahead)
{
	return &tx->slots[wrap(tx->next + ahead, tx->share.size)];
}

static struct smbdirect_buffer *buffer_at(const struct smbdirect_tx *tx, u32 ahead)
{
	if (!tx->use_large)
		return &slot_at(tx, ahead)->buf;
	return &tx->buffers[wrap(tx->next_buffer + ahead, tx->large.size)];
}

/* In fragments, of any size. */
static u32 send_room(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return min3(smbdirect_share_room(&conn->tx->share), smbdirect_share_room(&conn->tx->large),
		    smbdirect_credits_usable(&conn->credits));
}

/* Counts @slot's request, and decides whether it is signalled. */
static void count_send(struct smbdirect_conn *conn, struct smbdirect_slot *slot, bool signal)
{
	struct smbdirect_tx *tx = conn->tx;
	struct smbdirect_share *large = &tx->large;

	lockdep_assert_held(&conn->lock);
	if (tx->use_large) {
		tx->next_buffer = wrap(tx->next_buffer + 1, large->size);
		large->head++;
		signal |= large->head - large->signalled >= large->size / 2;
	}
	tx->next = wrap(tx->next + 1, tx->share.size);
	slot->large_tail = large->head;

	/* Signal before room runs out, so that it comes back. */
	signal |= !send_room(conn) || smbdirect_share_room(&tx->share) == 1;
	smbdirect_share_take(conn, &tx->share, &slot->wr, &slot->mark, signal);
	if (slot->wr.send_flags & IB_SEND_SIGNALED)
		large->signalled = large->head;
}

/* Makes the next slot, with whatever is in it, a work request. */
static struct ib_send_wr *prepare_send(struct smbdirect_conn *conn)
{
	struct smbdirect_tx *tx = conn->tx;
	struct smbdirect_slot *slot = slot_at(tx, 0);
	struct smbdirect_buffer *buf = buffer_at(tx, 0);
	struct smbdirect_header hdr = {
		.credits_requested = conn->params.send_credits,
		.flags = smbdirect_keepalive_send(&conn->keepalive),
		.remaining_length = tx->due - slot->filled,
		.data_offset = slot->filled ? SMBDIRECT_PAYLOAD_OFFSET : 0,
		.data_length = slot->filled,
	};
	bool last = hdr.data_length && !hdr.remaining_length;

	lockdep_assert_held(&conn->lock);
	hdr.credits_granted = smbdirect_credits_spend(&conn->credits, hdr.data_length,
						      hdr.remaining_length);
	tx->due = hdr.remaining_length;
	slot->filled = 0;
	slot->sge.addr = buf->dma;
	slot->sge.length = smbdirect_header_encode(buf->data, &hdr);
	ib_dma_sync_single_for_device(conn->device, buf->dma, slot->sge.length, DMA_TO_DEVICE);

	slot->wr.opcode = last && tx->invalidate ? IB_WR_SEND_WITH_INV : IB_WR_SEND;
	slot->wr.ex.invalidate_rkey = tx->token;
	/*
	 * siw hands TCP the very pages of an unsignalled Send, to keep after it
	 * has completed, unless they are slab.
	 */
	count_send(conn, slot, buf->size > KMALLOC_MAX_CACHE_SIZE);

	if (hdr.data_length) {
		conn->stats.sent_fragments++;
		tx->stalled_at = 0;
	} else {
		conn->stats.sent_empty++;
	}
	conn->stats.sent_bytes += hdr.data_length;
	conn->stats.sent_messages += last;
	trace_smbdirect_send(conn, &hdr);
	return &slot->wr;
}

/* Posts the next @count slots as one chain. */
static int post_slots(struct smbdirect_conn *conn, u32 count)
{
	struct ib_send_wr *first, **link = &first;

	lockdep_assert_held(&conn->lock);
	while (count--) {
		*link = prepare_send(conn);
		link = &(*link)->next;
	}
	*link = NULL;
	return smbdirect_queue_post_send(conn, first);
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

	lockdep_assert_held(&conn->lock);
	if (conn->error || !send_room(conn))
		return;

	if (!tx->msg || tx->wanted)
		tx->stalled_at = 0;
	if (tx->waiters)
		smbdirect_wake(conn, &conn->tx_wait);
	if (tx->wanted && !tx->busy) {
		tx->wanted = false;
		smbdirect_notify(conn);
	}
	if (tx->turn_wanted && !tx->msg) {
		tx->turn_wanted = false;
		smbdirect_notify(conn);
	}

	if (!conn->keepalive.message_due && !smbdirect_credits_grant_due(&conn->credits))
		return;
	if (tx->msg ? tx->busy : tx->waiters)
		return;
	if (!tx->msg || interrupt)
		post_slots(conn, 1);
	else if (!timer_pending(&tx->pause_timer))
		mod_timer(&tx->pause_timer, jiffies + PAUSE_DELAY);
}

static void send_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct smbdirect_slot *slot = container_of(wc->wr_cqe, struct smbdirect_slot, mark.cqe);
	struct smbdirect_conn *conn = cq->cq_context;

	guard(spinlock_irqsave)(&conn->lock);
	if (!smbdirect_queue_check(conn, wc, "a Send"))
		return;

	conn->tx->share.tail = slot->mark.tail;
	conn->tx->large.tail = slot->large_tail;
	smbdirect_send_kick(conn, false);
}

bool smbdirect_send_writable(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (send_room(conn) && !conn->tx->busy)
		return true;
	conn->tx->wanted = true;
	return false;
}

/* Returns how many slots are ready to post. */
static int fill_slots(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
		      struct iov_iter *from, u32 slots)
{
	u32 capacity = conn->params.send_size - SMBDIRECT_PAYLOAD_OFFSET;
	u32 ready;

	for (ready = 0; ready < slots && iov_iter_count(from); ready++) {
		struct smbdirect_slot *slot = slot_at(conn->tx, ready);
		void *payload = buffer_at(conn->tx, ready)->data + SMBDIRECT_PAYLOAD_OFFSET;
		u32 count = min_t(size_t, capacity - slot->filled, iov_iter_count(from));

		if (!copy_from_iter_full(payload + slot->filled, count, from))
			return -EFAULT;
		slot->filled += count;
		msg->done += count;
		if (slot->filled < capacity && msg->done < msg->length)
			break;
	}
	return ready;
}

static bool may_go(const struct smbdirect_conn *conn, const struct smbdirect_msg *msg)
{
	lockdep_assert_held(&conn->lock);
	return (msg->done || !conn->tx->msg) && send_room(conn);
}

/* When a sender who finds no way now is to give up. */
static unsigned long stall_deadline(struct smbdirect_conn *conn)
{
	struct smbdirect_tx *tx = conn->tx;

	lockdep_assert_held(&conn->lock);
	if (!tx->stalled_at)
		tx->stalled_at = jiffies ?: 1;
	return tx->stalled_at + smbdirect_stall_limit(conn);
}

/* Is a message half sent, and its sender waiting for the callback? */
static bool owner_is_stuck(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return conn->tx->msg && conn->tx->wanted && !send_room(conn);
}

static int fail_stalled(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return smbdirect_fail_locked(conn, -ETIMEDOUT, SMBDIRECT_CAUSE_CREDIT_TIMEOUT,
				     "the peer took no more of a message for %u ms",
				     jiffies_to_msecs(smbdirect_stall_limit(conn)));
}

/* A sender who was told -EAGAIN may be waiting for the callback. */
static void stall_expired(struct timer_list *timer)
{
	struct smbdirect_tx *tx = container_of(timer, struct smbdirect_tx, stall_timer);
	struct smbdirect_conn *conn = tx->conn;

	guard(spinlock_irqsave)(&conn->lock);
	if (conn->error || !(tx->stalled_at || tx->wanted || tx->turn_wanted))
		return;
	if (time_before(jiffies, stall_deadline(conn)))
		mod_timer(timer, stall_deadline(conn));
	else if (owner_is_stuck(conn))
		fail_stalled(conn);
	else
		smbdirect_notify(conn);
}

/* Waits until @msg may use the ring and there is room in it. */
static int wait_for_send_room(struct smbdirect_conn *conn, const struct smbdirect_msg *msg,
			      long *timeout)
{
	unsigned long deadline = stall_deadline(conn);
	u64 progress = conn->stats.sent_fragments;
	unsigned int state = TASK_KILLABLE;
	struct smbdirect_tx *tx = conn->tx;
	int ret = 0;

	lockdep_assert_held(&conn->lock);
	if (!smbdirect_credits_usable(&conn->credits)) {
		conn->stats.credit_stalls++;
		trace_smbdirect_credit_wait(conn);
	}

	/* One who can wait out the whole limit does not inherit an earlier stall. */
	if (*timeout > (long)smbdirect_stall_limit(conn))
		deadline = jiffies + smbdirect_stall_limit(conn);

	tx->waiters++;
	while (!ret && !conn->error && !may_go(conn, msg)) {
		long allowed, unused;

		if (progress != conn->stats.sent_fragments) {
			progress = conn->stats.sent_fragments;
			deadline = stall_deadline(conn);
		}
		allowed = min_t(long, *timeout, deadline - jiffies);
		unused = allowed;
		ret = smbdirect_sleep(conn, &conn->tx_wait, state, &unused);
		if (*timeout != MAX_SCHEDULE_TIMEOUT)
			*timeout -= allowed - unused;
		/* One user's Ctrl-C should not cost everyone the connection. */
		if (ret == -ERESTARTSYS && msg->done) {
			state = TASK_UNINTERRUPTIBLE;
			if (time_after(deadline, jiffies + KILL_GRACE))
				deadline = jiffies + KILL_GRACE;
			ret = 0;
		}
	}
	tx->waiters--;

	if (conn->error || !ret)
		return conn->error;
	if (ret == -ERESTARTSYS)
		return -EINTR;
	if (time_before(jiffies, deadline)) {
		if (msg->done)
			tx->wanted = true;
		else
			tx->turn_wanted = true;
		timer_reduce(&tx->stall_timer, stall_deadline(conn));
		return -EAGAIN;
	}
	if (!msg->done) {
		if (owner_is_stuck(conn))
			return fail_stalled(conn);
		/* The caller has been told, so its next try gets the full time. */
		tx->stalled_at = 0;
		return -ETIMEDOUT;
	}
	if (state == TASK_KILLABLE)
		return fail_stalled(conn);
	return smbdirect_fail_locked(conn, -ECONNABORTED, SMBDIRECT_CAUSE_LOCAL_ERROR,
				     "a sender was killed in the middle of a message");
}

/* Drops the lock while it copies. */
static int send_some(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
		     struct iov_iter *from)
{
	struct smbdirect_tx *tx = conn->tx;
	u32 slots = min(send_room(conn), CHAIN);
	int ready;

	lockdep_assert_held(&conn->lock);
	if (!msg->done) {
		/* Only now: a call that takes nothing leaves @msg as it was. */
		msg->length = msg->length ?: iov_iter_count(from);
		tx->msg = msg;
		tx->due = msg->length;
		tx->use_large = msg->length > SMALL_SIZE - SMBDIRECT_PAYLOAD_OFFSET;
	}
	tx->busy = true;
	tx->invalidate = msg->invalidate;
	tx->token = msg->token;

	spin_unlock_irq(&conn->lock);
	ready = fill_slots(conn, msg, from, slots);
	spin_lock_irq(&conn->lock);

	if (conn->error)
		return conn->error;
	if (ready < 0)
		return smbdirect_fail_locked(conn, -ECONNABORTED, SMBDIRECT_CAUSE_LOCAL_ERROR,
					     "a sender's buffer could not be read");
	return ready ? post_slots(conn, ready) : 0;
}

static int check_msg(const struct smbdirect_conn *conn, const struct smbdirect_msg *msg,
		     size_t count)
{
	const struct smbdirect_tx *tx = conn->tx;
	size_t length = msg->length ?: count;

	lockdep_assert_held(&conn->lock);
	if (conn->error)
		return conn->error;
	if (msg->done) {
		if (tx->msg != msg || tx->busy ||
		    msg->length - msg->done != tx->due - slot_at(tx, 0)->filled)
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

	if (owner)
		tx->busy = true;
	while (!ret && iov_iter_count(from)) {
		if (!may_go(conn, msg))
			ret = wait_for_send_room(conn, msg, &timeout);
		if (!ret) {
			owner = true;
			ret = send_some(conn, msg, from);
		}
	}
	if (owner) {
		tx->busy = false;
		if (!tx->due) {
			tx->msg = NULL;
			tx->use_large = false;
		}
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
	timer_shutdown_sync(&conn->tx->pause_timer);
	timer_shutdown_sync(&conn->tx->stall_timer);

	guard(spinlock_irq)(&conn->lock);
	while (conn->tx->busy)
		smbdirect_wait(conn);
}

static void pause_expired(struct timer_list *timer)
{
	struct smbdirect_conn *conn = container_of(timer, struct smbdirect_tx, pause_timer)->conn;

	guard(spinlock_irqsave)(&conn->lock);
	smbdirect_send_kick(conn, true);
}

void smbdirect_send_init(struct smbdirect_conn *conn)
{
	conn->tx->conn = conn;
	timer_setup(&conn->tx->pause_timer, pause_expired, 0);
	timer_setup(&conn->tx->stall_timer, stall_expired, 0);
}

/* An eighth of the budget goes to the slots, and the rest to large buffers. */
static u32 count_slots(u32 budget, u32 most)
{
	return clamp(budget / 8 / SMALL_SIZE, MIN_SLOTS, most);
}

static u32 count_large(u32 budget, u32 size, u32 slots)
{
	return clamp_t(u32, (budget - budget / 8) / kmalloc_size_roundup(size), MIN_SLOTS, slots);
}

u64 smbdirect_send_cost(const struct smbdirect_options *options)
{
	u32 slots = count_slots(options->send_buffer_size, SMBDIRECT_MAX_SENDS);
	u32 large = count_large(options->send_buffer_size, options->send_size, slots);

	return slots * smbdirect_cost_buffer(SMALL_SIZE) +
	       large * smbdirect_cost_buffer(options->send_size);
}

int smbdirect_send_create(struct smbdirect_conn *conn)
{
	u32 budget = conn->options.send_buffer_size;
	u32 size = conn->params.send_size;
	struct smbdirect_tx *tx = conn->tx;
	int ret = 0;
	u32 i;

	tx->share.size = count_slots(budget, conn->queue->send_wrs);
	tx->large.size = count_large(budget, size, tx->share.size);
	tx->slots = kvcalloc(tx->share.size, sizeof(*tx->slots), GFP_KERNEL);
	tx->buffers = kvcalloc(tx->large.size, sizeof(*tx->buffers), GFP_KERNEL);
	if (!tx->slots || !tx->buffers)
		return -ENOMEM;

	for (i = 0; !ret && i < tx->share.size; i++) {
		struct smbdirect_slot *slot = &tx->slots[i];

		slot->mark.cqe.done = send_done;
		slot->sge.lkey = conn->pd->local_dma_lkey;
		slot->wr.sg_list = &slot->sge;
		slot->wr.num_sge = 1;
		ret = smbdirect_buffer_alloc(conn, &slot->buf, SMALL_SIZE, DMA_TO_DEVICE);
	}
	for (i = 0; !ret && i < tx->large.size; i++)
		ret = smbdirect_buffer_alloc(conn, &tx->buffers[i], size, DMA_TO_DEVICE);
	return ret;
}

void smbdirect_send_destroy(struct smbdirect_conn *conn)
{
	struct smbdirect_tx *tx = conn->tx;
	u32 i;

	for (i = 0; tx->slots && i < tx->share.size; i++)
		smbdirect_buffer_free(conn, &tx->slots[i].buf, DMA_TO_DEVICE);
	for (i = 0; tx->buffers && i < tx->large.size; i++)
		smbdirect_buffer_free(conn, &tx->buffers[i], DMA_TO_DEVICE);
	kvfree(tx->slots);
	kvfree(tx->buffers);
}

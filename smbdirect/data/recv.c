// SPDX-License-Identifier: GPL-2.0
/*
 * Receiving. Headers are handled at completion. Payload stays in its buffer
 * until the reader copies it out, and buffers go back to the device in batches,
 * so a message may have any number of fragments, and a slow reader holds the
 * peer back through credits.
 *
 * The reader makes more buffers when the window has become the limit, and a work
 * item does while the reader is away, as it may be sending. A credit cannot be
 * taken back, so the window shrinks as the peer spends them: a buffer above the
 * limit is freed instead of posted, and the peer is asked for an answer until
 * none is left. Unless memory is short, that waits until the peer has just been
 * heard, because a Send into an outage would end an idle connection.
 *
 * An end that is not reading can still send. It needs grants for that, and the peer
 * may put payload in the message that carries one. So each window that we send can
 * fill one of the spare receives, and a work item replaces it, up to MAX_REPLACED.
 */

#include <linux/slab.h>

#include "../compat.h"
#include "../core/counters.h"
#include "../core/trace.h"
#include "cost.h"
#include "queue.h"
#include "recv.h"
#include "region.h"
#include "send.h"
#include "sg.h"

/* The floor: a peer with small fragments may count on 64 KiB in one go. */
#define FLOOR_CREDITS	16U
#define FLOOR_BYTES	SZ_128K
/* What a reader that is away may have waiting, and how long it takes to be away. */
#define HOLD_BYTES	SZ_1M
#define HOLD_DELAY	(HZ / 50)
/* A spare that let fewer fragments out than this was wasted: the peer is not reading either. */
#define WORTH_A_SPARE	4
#define MAX_REPLACED	SZ_8M
#define MAX_SPARE_DELAY	(1UL * HZ)

/* The reader takes the lock once for this much, however small the fragments. */
#define COPY_BYTES	SZ_32K
/* To copy this much under the lock costs less than to drop the lock and take it again. */
#define SHORT_COPY	256U

struct smbdirect_fragment {
	struct list_head node;		/* on rx.unread or rx.idle, or posted */
	struct list_head all_node;
	struct smbdirect_buffer buf;
	u32 used;			/* bytes that the device wrote */
	u32 offset;			/* of the first unread byte */
	u32 unread;
	struct smbdirect_reassembly message;
	struct ib_cqe cqe;
	struct ib_sge sge[SMBDIRECT_BUFFER_PARTS];
	struct ib_recv_wr wr;
};

/* Posts every idle buffer. */
void smbdirect_recv_repost(struct smbdirect_conn *conn)
{
	struct smbdirect_rx *rx = conn->rx;
	struct smbdirect_fragment *frag;
	struct ib_recv_wr *chain = NULL;

	lockdep_assert_held(&conn->lock);
	if (conn->error || !rx->nr_idle)
		return;

	list_for_each_entry_reverse(frag, &rx->idle, node) {
		smbdirect_buffer_to_device(conn, &frag->buf, frag->used, DMA_FROM_DEVICE);
		frag->wr.next = chain;
		chain = &frag->wr;
	}
	if (!smbdirect_queue_post_recv(conn, chain))
		conn->credits.posted += rx->nr_idle;
	INIT_LIST_HEAD(&rx->idle);
	rx->nr_idle = 0;
}

static void make_idle(struct smbdirect_rx *rx, struct smbdirect_fragment *frag)
{
	list_add_tail(&frag->node, &rx->idle);
	rx->nr_idle++;
}

static void free_fragment(struct smbdirect_conn *conn, struct smbdirect_fragment *frag)
{
	list_del(&frag->all_node);
	smbdirect_buffer_release(conn, &frag->buf);
	kfree(frag);
}

static bool has_surplus(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return conn->rx->owned > conn->credits.limit + SMBDIRECT_SPARE_RECEIVES;
}

static bool fits_in_queue(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return conn->credits.posted + conn->rx->nr_idle <
	       conn->params.recv_credits + SMBDIRECT_SPARE_RECEIVES;
}

/* For a buffer that has been read, and is on no list. Returns true if it was freed. */
static bool recycle_fragment(struct smbdirect_conn *conn, struct smbdirect_fragment *frag)
{
	struct smbdirect_rx *rx = conn->rx;

	lockdep_assert_held(&conn->lock);
	if (likely(!has_surplus(conn)) || conn->error ||
	    (smbdirect_credits_lack_spares(&conn->credits, rx->nr_idle) && fits_in_queue(conn))) {
		make_idle(rx, frag);
		return false;
	}
	rx->owned--;
	smbdirect_buffer_unmap(conn, &frag->buf, DMA_FROM_DEVICE);
	free_fragment(conn, frag);
	return true;
}

/* Do not ask for messages to shrink the window while data is unread. */
static void draw_surplus(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (unlikely(has_surplus(conn)) && list_empty(&conn->rx->unread))
		smbdirect_keepalive_ask(&conn->keepalive);
}

/* The answer to a keepalive should return the credit that it used. */
static void replenish(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (conn->keepalive.message_due ||
	    smbdirect_credits_repost_due(&conn->credits, conn->rx->nr_idle))
		smbdirect_recv_repost(conn);
	smbdirect_send_kick(conn, false);
}

static u16 credits_within(u32 bytes, u32 size, u16 most)
{
	return clamp_t(u32, bytes / kmalloc_size_roundup(size),
		       SMBDIRECT_MIN_WINDOW + SMBDIRECT_SPARE_RECEIVES,
		       most + SMBDIRECT_SPARE_RECEIVES) - SMBDIRECT_SPARE_RECEIVES;
}

static u64 fragments_read(const struct smbdirect_conn *conn)
{
	return conn->stats.recv_fragments - conn->stats.unread_fragments;
}

static bool could_hold_more(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return smbdirect_credits_starving(&conn->credits) && !conn->error &&
	       conn->rx->owned < conn->rx->hold + SMBDIRECT_SPARE_RECEIVES;
}

static void watch_reader(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (could_hold_more(conn) &&
	    queue_delayed_work(smbdirect_wq, &conn->rx->hold_work, HOLD_DELAY))
		conn->rx->read_before = fragments_read(conn);
}

static bool needs_spare(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return unlikely(smbdirect_credits_out_of_spares(&conn->credits)) && !conn->error &&
	       !conn->options.recv_buffer_size && fits_in_queue(conn) &&
	       conn->rx->owned < conn->params.recv_credits + SMBDIRECT_SPARE_RECEIVES +
				 MAX_REPLACED / kmalloc_size_roundup(conn->params.recv_size);
}

/* If neither end reads, this backs off, as TCP does when it probes a closed window. */
static void watch_spares(struct smbdirect_conn *conn)
{
	struct smbdirect_rx *rx = conn->rx;

	lockdep_assert_held(&conn->lock);
	if (!needs_spare(conn))
		return;
	if (conn->slots->sent.payloads - rx->sent_before >= WORTH_A_SPARE)
		rx->spare_delay = 0;
	else
		rx->spare_delay = min(2 * rx->spare_delay + HOLD_DELAY, MAX_SPARE_DELAY);
	rx->sent_before = conn->slots->sent.payloads;
	queue_delayed_work(smbdirect_wq, &rx->spare_work, rx->spare_delay);
}

static void recv_violation(struct smbdirect_conn *conn, const char *fault)
{
	lockdep_assert_held(&conn->lock);
	conn->rx->broken = true;
	smbdirect_fail_locked(conn, -EPROTO, SMBDIRECT_CAUSE_PROTOCOL, "%s", fault);
}

/* Returns true if @buf holds a plain Send, and now belongs to the CPU. */
bool smbdirect_recv_check(struct smbdirect_conn *conn, const struct ib_wc *wc,
			  struct smbdirect_buffer *buf)
{
	lockdep_assert_held(&conn->lock);
	if (unlikely(wc->status == IB_WC_LOC_LEN_ERR))
		recv_violation(conn, "message is longer than our MaxReceiveSize");
	if (!smbdirect_queue_check(conn, wc, "a receive"))
		return false;
	if (unlikely(wc->opcode != IB_WC_RECV || wc->wc_flags & IB_WC_WITH_IMM ||
		     wc->byte_len > smbdirect_buffer_size(buf))) {
		recv_violation(conn, "message is not a plain Send: it has immediate data");
		return false;
	}
	smbdirect_buffer_to_cpu(conn, buf, wc->byte_len);
	return true;
}

static void queue_payload(struct smbdirect_conn *conn, struct smbdirect_fragment *frag,
			  const struct smbdirect_header *hdr)
{
	struct smbdirect_stats *stats = &conn->stats;

	lockdep_assert_held(&conn->lock);
	frag->offset = hdr->data_offset;
	frag->unread = hdr->data_length;
	frag->message = conn->rx->reassembly;
	list_add_tail(&frag->node, &conn->rx->unread);

	stats->recv_fragments++;
	stats->recv_bytes += hdr->data_length;
	stats->recv_messages += !hdr->remaining_length;
	stats->unread_fragments++;
	stats->unread_bytes += hdr->data_length;
	if (stats->unread_fragments > conn->credits.target / 2U)
		smbdirect_wait_begins(conn, SMBDIRECT_WAIT_READER);
	smbdirect_wake(conn, &conn->rx_wait);
	smbdirect_notify(conn);
}

/* This goes on after the peer has left: its last words may still be queued. */
static void recv_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct smbdirect_fragment *frag =
		container_of(wc->wr_cqe, struct smbdirect_fragment, cqe);
	const u32 *token = wc->wc_flags & IB_WC_WITH_INVALIDATE ?
			   &wc->ex.invalidate_rkey : NULL;
	struct smbdirect_conn *conn = cq->cq_context;
	struct smbdirect_header hdr;
	const char *fault;

	guard(spinlock_irqsave)(&conn->lock);
	if (!smbdirect_recv_check(conn, wc, &frag->buf) || conn->rx->broken)
		return;

	frag->used = wc->byte_len;
	fault = smbdirect_header_decode(&hdr, smbdirect_buffer_start(&frag->buf), wc->byte_len);
	if (!fault)
		fault = smbdirect_credits_receive(&conn->credits, &hdr);
	if (!fault)
		fault = smbdirect_reassembly_add(&conn->rx->reassembly, &hdr,
						 conn->params.max_recv_message, token);
	if (unlikely(fault)) {
		recv_violation(conn, fault);
		return;
	}
	trace_smbdirect_recv(conn, &hdr);
	smbdirect_keepalive_receive(&conn->keepalive, hdr.flags, jiffies);
	if (unlikely(conn->asked_ns)) {
		smbdirect_latency_note(&conn->stats.keepalive_latency, conn->asked_ns);
		conn->asked_ns = 0;
	}
	if (token)
		smbdirect_regions_invalidated(conn, *token);

	if (hdr.data_length) {
		queue_payload(conn, frag, &hdr);
	} else {
		conn->stats.recv_empty++;
		/* A peer that hands back one credit at a time would be asked for ever. */
		if (recycle_fragment(conn, frag))
			draw_surplus(conn);
	}
	replenish(conn);
	watch_reader(conn);
	watch_spares(conn);
}

static int make_fragments(struct smbdirect_conn *conn, u32 count, gfp_t gfp, struct list_head *made)
{
	u32 size = conn->params.recv_size;
	struct smbdirect_fragment *frag;

	while (count--) {
		frag = kzalloc_node(sizeof(*frag), gfp, ibdev_to_node(conn->device));
		if (!frag)
			return -ENOMEM;
		if (smbdirect_buffer_alloc(conn, &frag->buf, size, DMA_FROM_DEVICE, gfp)) {
			kfree(frag);
			return -ENOMEM;
		}
		frag->cqe.done = recv_done;
		frag->wr.wr_cqe = &frag->cqe;
		frag->wr.sg_list = frag->sge;
		frag->wr.num_sge = smbdirect_buffer_describe(conn, &frag->buf, size, frag->sge);
		list_add(&frag->all_node, made);
	}
	return 0;
}

static void adopt_fragments(struct smbdirect_conn *conn, struct list_head *made)
{
	struct smbdirect_fragment *frag;

	lockdep_assert_held(&conn->lock);
	list_for_each_entry(frag, made, all_node) {
		make_idle(conn->rx, frag);
		conn->rx->owned++;
	}
	list_splice(made, &conn->rx->all);
}

/* Drops the lock. Returns false if memory ran out, though some may have been made. */
static bool add_fragments(struct smbdirect_conn *conn, u32 count, gfp_t gfp)
{
	LIST_HEAD(made);
	int ret;

	lockdep_assert_held(&conn->lock);
	conn->users++;
	conn->rx->growing = true;
	spin_unlock_irq(&conn->lock);
	ret = make_fragments(conn, count, gfp, &made);
	spin_lock_irq(&conn->lock);
	conn->rx->growing = false;
	adopt_fragments(conn, &made);
	smbdirect_conn_leave(conn);
	return !ret;
}

/* The budget cannot refuse a sender: what it sends may be all that can free memory. */
static bool may_replace_spare(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return !conn->rx->growing &&
	       (smbdirect_send_is_blocked(conn) ||
		smbdirect_budget_may_grow(&conn->account,
					  smbdirect_cost_buffer(conn->params.recv_size)));
}

static void replace_spare(struct work_struct *work)
{
	struct smbdirect_rx *rx = container_of(work, struct smbdirect_rx, spare_work.work);
	struct smbdirect_conn *conn = rx->conn;
	struct smbdirect_fragment *frag;

	guard(spinlock_irq)(&conn->lock);
	if (!needs_spare(conn))
		return;
	if (may_replace_spare(conn) &&
	    add_fragments(conn, 1, GFP_NOIO | __GFP_NORETRY | __GFP_NOWARN)) {
		/* The reader may have come back meanwhile, and filled the receive queue. */
		frag = list_last_entry(&rx->idle, struct smbdirect_fragment, node);
		list_del(&frag->node);
		rx->nr_idle--;
		recycle_fragment(conn, frag);
		replenish(conn);
	}
	watch_spares(conn);
}

/* Towards @limit, as far as that can be done. May drop the lock. */
static void grow_window(struct smbdirect_conn *conn, u32 limit)
{
	struct smbdirect_credits *credits = &conn->credits;
	struct smbdirect_rx *rx = conn->rx;
	u32 count;

	lockdep_assert_held(&conn->lock);
	limit = min_t(u32, limit, conn->params.recv_credits);
	if (limit <= credits->limit || conn->error || rx->growing)
		return;
	count = limit + SMBDIRECT_SPARE_RECEIVES;
	count -= min(count, rx->owned);
	if (!smbdirect_budget_may_grow(&conn->account,
				       count * smbdirect_cost_buffer(conn->params.recv_size)))
		return;

	if (!add_fragments(conn, count, SMBDIRECT_GFP_GROWTH))
		smbdirect_budget_back_off(&conn->account);
	smbdirect_credits_set_limit(credits, min(limit, rx->owned - SMBDIRECT_SPARE_RECEIVES));
	smbdirect_recv_repost(conn);
}

static void hold_more(struct work_struct *work)
{
	struct smbdirect_rx *rx = container_of(work, struct smbdirect_rx, hold_work.work);
	struct smbdirect_conn *conn = rx->conn;

	guard(spinlock_irq)(&conn->lock);
	if (fragments_read(conn) != rx->read_before) {
		watch_reader(conn);
	} else if (could_hold_more(conn)) {
		grow_window(conn, min_t(u32, 2 * rx->owned, rx->hold));
		replenish(conn);
	}
}

/* Lowers the window to what has been of use lately or, if @all, to the floor. */
void smbdirect_recv_trim(struct smbdirect_conn *conn, bool all)
{
	u32 need = smbdirect_window_review(&conn->window);

	lockdep_assert_held(&conn->lock);
	need = all || !need ? 0 : roundup_pow_of_two(need);
	smbdirect_credits_set_limit(&conn->credits,
				    clamp_t(u32, need, conn->rx->floor, conn->credits.limit));
	if (all)
		draw_surplus(conn);
	replenish(conn);
}

/* Would a receive return, with payload or with the error? */
bool smbdirect_recv_readable(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return !list_empty(&conn->rx->unread) || conn->shut_down ||
	       conn->state == SMBDIRECT_CLOSED;
}

/*
 * Sleeps once. The connection's next tick wakes the reader too. If that comes in time,
 * the reader need not start and stop a timer of its own for each message.
 */
static int await_payload(struct smbdirect_conn *conn, long *timeout)
{
	long forever = MAX_SCHEDULE_TIMEOUT;
	unsigned long began = jiffies;
	bool ticks;
	int ret;

	lockdep_assert_held(&conn->lock);
	ticks = conn->state == SMBDIRECT_CONNECTED && conn->tick_at && *timeout != forever &&
		*timeout > max_t(long, conn->tick_at - began, 0);
	ret = smbdirect_sleep(conn, &conn->rx_wait, TASK_INTERRUPTIBLE, ticks ? &forever : timeout);
	if (ticks)
		*timeout -= min_t(unsigned long, *timeout, jiffies - began);
	return ret;
}

/* Returns the oldest unread fragment, or an ERR_PTR(). */
static struct smbdirect_fragment *next_fragment(struct smbdirect_conn *conn, long *timeout)
{
	int ret;

	lockdep_assert_held(&conn->lock);
	while (!smbdirect_recv_readable(conn)) {
		ret = await_payload(conn, timeout);
		if (ret)
			return ERR_PTR(ret);
	}
	if (conn->shut_down || list_empty(&conn->rx->unread))
		return ERR_PTR(conn->error);
	return list_first_entry(&conn->rx->unread, struct smbdirect_fragment, node);
}

static void describe_message(const struct smbdirect_fragment *frag, struct smbdirect_msg *msg)
{
	*msg = (struct smbdirect_msg) {
		.length = frag->message.length,
		.done = frag->message.length - frag->message.due - frag->unread,
		.token = frag->message.token,
		.invalidate = frag->message.invalidated,
	};
}

int smbdirect_conn_peek(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
			long timeout)
{
	struct smbdirect_fragment *frag;

	guard(spinlock_irq)(&conn->lock);
	frag = next_fragment(conn, &timeout);
	if (IS_ERR(frag))
		return PTR_ERR(frag);
	describe_message(frag, msg);
	return 0;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_peek);

/* Without the lock: only the reader takes fragments off the list, and it has @count. */
static u32 copy_payload(const struct smbdirect_fragment *frag, u32 count, struct iov_iter *to)
{
	u32 total = 0, copied;

	for (;; frag = list_next_entry(frag, node)) {
		copied = smbdirect_buffer_copy(&frag->buf, frag->offset, frag->unread, to);
		total += copied;
		if (!--count || copied < frag->unread || !frag->message.due || total >= COPY_BYTES)
			return total;
	}
}

/* Returns true if it is time to measure the window. */
static bool finish_fragment(struct smbdirect_conn *conn, struct smbdirect_fragment *frag)
{
	struct smbdirect_rx *rx = conn->rx;

	lockdep_assert_held(&conn->lock);
	list_del(&frag->node);
	if (!frag->message.due && rx->replies_due)
		rx->replies_due--;
	recycle_fragment(conn, frag);
	return smbdirect_window_read(&conn->window, conn->stats.unread_fragments--);
}

/* Reads from @frag on, within its message. May drop the lock to copy. Returns the bytes. */
static u32 read_fragments(struct smbdirect_conn *conn, struct smbdirect_fragment *frag,
			  struct smbdirect_msg *msg, struct iov_iter *to)
{
	/* Their credits wait until all have been copied, so leave the peer most of its window. */
	u32 count = min_t(u32, conn->stats.unread_fragments, conn->credits.target / 4U + 1);
	bool finished = false, measure = false;
	u32 total, left, part;

	lockdep_assert_held(&conn->lock);
	if (iov_iter_count(to) <= SHORT_COPY) {
		total = smbdirect_buffer_copy(&frag->buf, frag->offset, frag->unread, to);
	} else {
		spin_unlock_irq(&conn->lock);
		total = copy_payload(frag, count, to);
		spin_lock_irq(&conn->lock);
	}

	conn->stats.unread_bytes -= total;
	for (left = total; left; left -= part) {
		frag = list_first_entry(&conn->rx->unread, struct smbdirect_fragment, node);
		part = min(left, frag->unread);
		frag->offset += part;
		frag->unread -= part;
		describe_message(frag, msg);
		if (!frag->unread) {
			measure |= finish_fragment(conn, frag);
			finished = true;
		}
	}
	if (!finished)
		return total;

	draw_surplus(conn);
	if (conn->stats.unread_fragments <= conn->credits.target / 4U)
		smbdirect_wait_ends(conn, SMBDIRECT_WAIT_READER);
	if (measure &&
	    smbdirect_window_measure(&conn->window, ktime_get_ns()) > conn->credits.limit)
		grow_window(conn, min(2U * conn->credits.limit, conn->credits.requested));
	replenish(conn);
	return total;
}

ssize_t smbdirect_conn_recv(struct smbdirect_conn *conn,
			    struct smbdirect_msg *msg, struct iov_iter *to,
			    int flags, long timeout)
{
	struct smbdirect_fragment *frag;
	struct smbdirect_msg unwanted;
	size_t copied = 0;
	int ret = 0;
	u32 count;

	if (flags & ~(MSG_DONTWAIT | MSG_WAITALL) || iov_iter_rw(to) != READ ||
	    !(smbdirect_iter_supported(to) || iov_iter_is_discard(to)))
		return -EINVAL;
	if (flags & MSG_DONTWAIT)
		timeout = 0;
	msg = msg ?: &unwanted;

	guard(spinlock_irq)(&conn->lock);
	if (conn->rx->reading)
		return -EBUSY;
	if (!iov_iter_count(to))
		return conn->error;

	conn->rx->reading = true;
	do {
		frag = next_fragment(conn, &timeout);
		if (IS_ERR(frag)) {
			ret = PTR_ERR(frag);
			break;
		}
		count = read_fragments(conn, frag, msg, to);
		if (!count) {
			ret = -EFAULT;
			break;
		}
		copied += count;
		if (!(flags & MSG_WAITALL))
			timeout = 0;
	} while (iov_iter_count(to) && msg->done < msg->length);
	conn->rx->reading = false;
	/* With nothing left unread, the reader may now be waiting on the peer. */
	if (copied)
		smbdirect_conn_watch(conn);

	return copied ? (ssize_t)copied : ret;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_recv);

void smbdirect_conn_expect_reply(struct smbdirect_conn *conn)
{
	guard(spinlock_irqsave)(&conn->lock);
	conn->rx->replies_due++;
	smbdirect_conn_watch(conn);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_expect_reply);

void smbdirect_recv_init(struct smbdirect_conn *conn)
{
	conn->rx->conn = conn;
	INIT_DELAYED_WORK(&conn->rx->hold_work, hold_more);
	INIT_DELAYED_WORK(&conn->rx->spare_work, replace_spare);
	INIT_LIST_HEAD(&conn->rx->all);
	INIT_LIST_HEAD(&conn->rx->unread);
	INIT_LIST_HEAD(&conn->rx->idle);
}

void smbdirect_recv_stop(struct smbdirect_conn *conn)
{
	disable_delayed_work_sync(&conn->rx->hold_work);
	disable_delayed_work_sync(&conn->rx->spare_work);
}

/* Returns the credits to start with, and lowers *@most to what a budget pays for. */
static u16 plan_window(const struct smbdirect_options *options, u32 size, u16 *most)
{
	u32 each = kmalloc_size_roundup(size);

	if (!options->recv_buffer_size)
		return min_t(u32, max(FLOOR_BYTES / each, FLOOR_CREDITS), *most);

	*most = credits_within(options->recv_buffer_size, size, *most);
	return *most;
}

u64 smbdirect_recv_cost(const struct smbdirect_options *options)
{
	u16 most = options->recv_credits;

	return (u64)(plan_window(options, options->recv_size, &most) + SMBDIRECT_SPARE_RECEIVES) *
	       smbdirect_cost_buffer(options->recv_size);
}

/* Makes the floor, and leaves its buffers idle. */
int smbdirect_recv_create(struct smbdirect_conn *conn)
{
	struct smbdirect_params *params = &conn->params;
	u16 floor = plan_window(&conn->options, params->recv_size, &params->recv_credits);
	LIST_HEAD(made);
	int ret;

	ret = make_fragments(conn, floor + SMBDIRECT_SPARE_RECEIVES, GFP_KERNEL, &made);

	guard(spinlock_irq)(&conn->lock);
	conn->rx->floor = floor;
	conn->rx->hold = credits_within(HOLD_BYTES, params->recv_size, params->recv_credits);
	adopt_fragments(conn, &made);
	return ret;
}

/* Unread payload outlives the device, until smbdirect_recv_free(). */
void smbdirect_recv_destroy(struct smbdirect_conn *conn)
{
	struct smbdirect_fragment *frag, *next;
	LIST_HEAD(kept);

	list_for_each_entry(frag, &conn->rx->all, all_node)
		smbdirect_buffer_unmap(conn, &frag->buf, DMA_FROM_DEVICE);

	scoped_guard(spinlock_irq, &conn->lock) {
		INIT_LIST_HEAD(&conn->rx->idle);
		list_for_each_entry(frag, &conn->rx->unread, node)
			list_move(&frag->all_node, &kept);
	}
	list_for_each_entry_safe(frag, next, &conn->rx->all, all_node)
		free_fragment(conn, frag);
	list_splice(&kept, &conn->rx->all);
}

void smbdirect_recv_free(struct smbdirect_conn *conn)
{
	struct smbdirect_fragment *frag, *next;

	list_for_each_entry_safe(frag, next, &conn->rx->all, all_node)
		free_fragment(conn, frag);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Receiving. Headers are handled at completion. Payload stays in its buffer
 * until the reader copies it out, and buffers go back to the device in batches,
 * so a message may have any number of fragments, and a slow reader holds the
 * peer back through credits.
 */

#include <linux/slab.h>

#include "../compat.h"
#include "../core/trace.h"
#include "cost.h"
#include "queue.h"
#include "recv.h"
#include "region.h"
#include "send.h"
#include "sg.h"

struct smbdirect_fragment {
	struct list_head node;		/* on rx.unread or rx.idle, or posted */
	struct list_head all_node;
	struct smbdirect_buffer buf;
	u32 used;			/* bytes that the device wrote */
	u32 offset;			/* of the first unread byte */
	u32 unread;
	struct smbdirect_reassembly message;
	struct ib_cqe cqe;
	struct ib_sge sge;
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
		if (frag->used)
			ib_dma_sync_single_for_device(conn->device, frag->buf.dma,
						      frag->used, DMA_FROM_DEVICE);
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

/* The answer to a keepalive should return the credit that it used. */
static void replenish(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (conn->keepalive.message_due ||
	    smbdirect_credits_repost_due(&conn->credits, conn->rx->nr_idle))
		smbdirect_recv_repost(conn);
	smbdirect_send_kick(conn, false);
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
		     wc->byte_len > buf->size)) {
		recv_violation(conn, "message is not a plain Send: it has immediate data");
		return false;
	}
	if (wc->byte_len)
		ib_dma_sync_single_for_cpu(conn->device, buf->dma, wc->byte_len,
					   DMA_FROM_DEVICE);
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
	fault = smbdirect_header_decode(&hdr, frag->buf.data, wc->byte_len);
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
	if (token)
		smbdirect_regions_invalidated(conn, *token);

	if (hdr.data_length) {
		queue_payload(conn, frag, &hdr);
	} else {
		conn->stats.recv_empty++;
		make_idle(conn->rx, frag);
	}
	replenish(conn);
}

/* Would a receive return, with payload or with the error? */
bool smbdirect_recv_readable(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return !list_empty(&conn->rx->unread) || conn->shut_down ||
	       conn->state == SMBDIRECT_CLOSED;
}

/* Returns the oldest unread fragment, or an ERR_PTR(). */
static struct smbdirect_fragment *next_fragment(struct smbdirect_conn *conn, long *timeout)
{
	int ret;

	lockdep_assert_held(&conn->lock);
	while (!smbdirect_recv_readable(conn)) {
		ret = smbdirect_sleep(conn, &conn->rx_wait, TASK_INTERRUPTIBLE, timeout);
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

/* Drops the lock while it copies. Returns the bytes taken. */
static u32 copy_fragment(struct smbdirect_conn *conn, struct smbdirect_fragment *frag,
			 struct smbdirect_msg *msg, struct iov_iter *to)
{
	u32 count;

	lockdep_assert_held(&conn->lock);
	spin_unlock_irq(&conn->lock);
	count = copy_to_iter(frag->buf.data + frag->offset, frag->unread, to);
	spin_lock_irq(&conn->lock);

	frag->offset += count;
	frag->unread -= count;
	conn->stats.unread_bytes -= count;
	describe_message(frag, msg);
	if (!frag->unread) {
		conn->stats.unread_fragments--;
		list_del(&frag->node);
		make_idle(conn->rx, frag);
		replenish(conn);
	}
	return count;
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
		count = copy_fragment(conn, frag, msg, to);
		if (!count) {
			ret = -EFAULT;
			break;
		}
		copied += count;
		if (!(flags & MSG_WAITALL))
			timeout = 0;
	} while (iov_iter_count(to) && msg->done < msg->length);
	conn->rx->reading = false;

	return copied ? (ssize_t)copied : ret;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_recv);

void smbdirect_recv_init(struct smbdirect_conn *conn)
{
	INIT_LIST_HEAD(&conn->rx->all);
	INIT_LIST_HEAD(&conn->rx->unread);
	INIT_LIST_HEAD(&conn->rx->idle);
}

static u32 count_receives(const struct smbdirect_options *options, u32 size, u32 credits)
{
	return clamp_t(u32, options->recv_buffer_size / kmalloc_size_roundup(size),
		       SMBDIRECT_MIN_WINDOW + SMBDIRECT_SPARE_RECEIVES,
		       credits + SMBDIRECT_SPARE_RECEIVES);
}

u64 smbdirect_recv_cost(const struct smbdirect_options *options)
{
	return (u64)count_receives(options, options->recv_size, options->recv_credits) *
	       smbdirect_cost_buffer(options->recv_size);
}

/* Settles how many credits the budget pays for, and leaves the buffers idle. */
int smbdirect_recv_create(struct smbdirect_conn *conn)
{
	struct smbdirect_params *params = &conn->params;
	u32 count = count_receives(&conn->options, params->recv_size, params->recv_credits);
	struct smbdirect_fragment *frag;
	int ret;

	params->recv_credits = count - SMBDIRECT_SPARE_RECEIVES;

	while (count--) {
		frag = kzalloc_obj(*frag, GFP_KERNEL);
		if (!frag)
			return -ENOMEM;
		list_add(&frag->all_node, &conn->rx->all);

		ret = smbdirect_buffer_alloc(conn, &frag->buf, params->recv_size,
					     DMA_FROM_DEVICE);
		if (ret)
			return ret;
		frag->cqe.done = recv_done;
		frag->sge.addr = frag->buf.dma;
		frag->sge.length = frag->buf.size;
		frag->sge.lkey = conn->pd->local_dma_lkey;
		frag->wr.wr_cqe = &frag->cqe;
		frag->wr.sg_list = &frag->sge;
		frag->wr.num_sge = 1;
		make_idle(conn->rx, frag);
	}
	return 0;
}

static void free_fragment(struct smbdirect_conn *conn, struct smbdirect_fragment *frag)
{
	list_del(&frag->all_node);
	smbdirect_buffer_release(conn, &frag->buf);
	kfree(frag);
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

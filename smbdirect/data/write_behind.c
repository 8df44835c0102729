// SPDX-License-Identifier: GPL-2.0
/*
 * A short RDMA Write that nobody waits for, which saves its response a round trip.
 *
 * The bytes are copied into a slot, and go to the device with the next post, which
 * is usually that response. If the Write fails, the QP does, so no later Send is
 * delivered.
 */

#include "../core/trace.h"
#include "../protocol/descriptors.h"
#include "send.h"
#include "sg.h"
#include "slots.h"

/*
 * A Write is signalled when half of the pool is used, and that costs an interrupt.
 * For each CLOSE_RUN of those that come this close together, the pool grows by one,
 * up to BUSY_SLOTS. A short burst should leave nothing behind.
 */
#define CLOSE_NS	(250 * NSEC_PER_USEC)
#define CLOSE_RUN	16
#define BUSY_SLOTS	16

static void note_signal(struct smbdirect_pool *pool, u64 now)
{
	if (now - pool->signalled_ns < CLOSE_NS && pool->owned < BUSY_SLOTS)
		pool->close_signals++;
	else
		pool->close_signals = 0;
	pool->signalled_ns = now;
}

/* Returns -EAGAIN, with nothing done, if there is no slot. */
static int post_copy(struct smbdirect_conn *conn, struct iov_iter *from,
		     const struct smbdirect_piece *piece)
{
	struct smbdirect_pool *pool = &conn->slots->pools[SMBDIRECT_SLOT_WRITE];
	struct smbdirect_slot *slot;

	guard(spinlock_irq)(&conn->lock);
	if (pool->close_signals >= CLOSE_RUN) {
		pool->close_signals = 0;
		smbdirect_slots_grow(conn, pool, pool->nr_free + 1);
	}
	smbdirect_slots_grow(conn, pool, 1);
	/* The last place is for the response. */
	if (conn->error || !smbdirect_slots_room(conn, pool) ||
	    smbdirect_share_room(&conn->slots->share) < conn->slots->taken + 2)
		return -EAGAIN;

	slot = smbdirect_slot_take(conn, pool);
	conn->users++;
	spin_unlock_irq(&conn->lock);
	slot->filled = smbdirect_buffer_copy(&slot->buf, 0, piece->length, from);
	spin_lock_irq(&conn->lock);
	smbdirect_conn_leave(conn);

	if (conn->error || slot->filled < piece->length) {
		iov_iter_revert(from, slot->filled);
		smbdirect_slot_return(conn, slot);
		smbdirect_send_kick(conn, false);
		return conn->error ?: -EFAULT;
	}
	slot->mark.cqe.done = smbdirect_send_done;
	slot->wr.wr.opcode = IB_WR_RDMA_WRITE;
	slot->wr.remote_addr = piece->address;
	slot->wr.rkey = piece->token;
	smbdirect_slot_commit(conn, slot, piece->length, true, false);
	if (slot->wr.wr.send_flags & IB_SEND_SIGNALED)
		note_signal(pool, slot->posted_ns);
	conn->stats.rdma_write_bytes += piece->length;
	smbdirect_queue_defer(conn, &slot->wr.wr);
	return 0;
}

int smbdirect_conn_rdma_write_behind(struct smbdirect_conn *conn, struct iov_iter *from,
				     const struct smbdirect_descriptor *descs,
				     unsigned int count, u64 offset)
{
	size_t length = iov_iter_count(from);
	struct smbdirect_piece piece;
	struct smbdirect_walk walk;
	int ret = -EAGAIN;

	if (length <= SMBDIRECT_WRITE_BEHIND_MAX && !smbdirect_conn_unusable(conn) &&
	    length <= conn->params.max_transfer_size &&
	    smbdirect_iter_supported(from) && iov_iter_rw(from) == WRITE &&
	    !smbdirect_walk_init(&walk, descs, count, offset, length) &&
	    smbdirect_walk_next(&walk, &piece) && piece.length == length)
		ret = post_copy(conn, from, &piece);
	if (ret == -EAGAIN)
		return smbdirect_conn_rdma_write(conn, from, descs, count, offset);

	trace_smbdirect_transfer(conn->id, false, length, count, ret);
	return ret;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_rdma_write_behind);

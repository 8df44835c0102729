// SPDX-License-Identifier: GPL-2.0
/*
 * Frames are charged to the transport's budget, and to the memory cgroup.
 *
 * The budget may refuse a frame only while its queue has another, which will leave
 * and make room. So a socket goes on, one frame at a time, however short memory is.
 *
 * The budget has one lock for the whole host. A socket therefore keeps the charge of
 * a frame that it frees for the next, and gives back what is left over a little later.
 * It keeps a large frame itself in the same way, as a spare.
 */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "sock.h"

/* In each direction, unless there is only one frame. */
#define MAX_QUEUED	SZ_16M
#define MIN_SPARE	SZ_32K
#define MEMORY_RETRY	(HZ / 10)
#define REFUND_DELAY	(HZ / 4)

struct workqueue_struct *sds_wq;

/* In any context. */
void sds_wake_pump(void *context)
{
	struct sds_sock *sds = context;

	mod_delayed_work(sds_wq, &sds->pump, 0);
}

/* Nothing says when memory is back. */
void sds_starve(struct sds_sock *sds, struct sds_queue *queue)
{
	queue->starved = true;
	queue_delayed_work(sds_wq, &sds->pump, MEMORY_RETRY);
}

bool sds_queue_has_room(const struct sds_queue *queue, u32 length)
{
	return list_empty(&queue->frames) || queue->bytes + length <= MAX_QUEUED;
}

bool sds_charge(struct sds_sock *sds, size_t bytes, bool force)
{
	size_t lacking = bytes - min(bytes, sds->prepaid);

	if (lacking && force)
		smbdirect_conn_force_charge(sds->conn, lacking);
	else if (lacking && smbdirect_conn_charge(sds->conn, lacking))
		return false;
	sds->prepaid -= bytes - lacking;
	return true;
}

void sds_uncharge(struct sds_sock *sds, size_t bytes)
{
	sds->prepaid += bytes;
	queue_delayed_work(sds_wq, &sds->refund, REFUND_DELAY);
}

static bool is_small(u32 length)
{
	return length <= PAGE_SIZE - sizeof(struct sds_frame);
}

static void destroy_frame(struct sds_frame *frame)
{
	list_del(&frame->node);
	sds_uncharge(frame->sds, frame->cost);
	if (!is_small(frame->length))
		kvfree(frame->data);
	kfree(frame);
}

void sds_refund(struct work_struct *work)
{
	struct sds_sock *sds = container_of(work, struct sds_sock, refund.work);
	struct sds_frame *frame, *next;

	guard(sds_lock)(sk_of(sds));
	list_for_each_entry_safe(frame, next, &sds->spares, node)
		if (sds->orphan || time_after_eq(jiffies, frame->spare_since + REFUND_DELAY))
			destroy_frame(frame);
	smbdirect_conn_uncharge(sds->conn, sds->prepaid);
	sds->prepaid = 0;
	if (!list_empty(&sds->spares))
		queue_delayed_work(sds_wq, &sds->refund, REFUND_DELAY);
}

/* If none fits, the oldest pay for a new one. So spares do not pile up. */
static struct sds_frame *take_spare(struct sds_sock *sds, u32 room, u32 cost)
{
	struct sds_frame *frame, *next;

	list_for_each_entry(frame, &sds->spares, node) {
		if (frame->cost == cost && frame->room >= room) {
			list_del(&frame->node);
			return frame;
		}
	}
	list_for_each_entry_safe_reverse(frame, next, &sds->spares, node)
		if (sds->prepaid < cost)
			destroy_frame(frame);
	return NULL;
}

/* It has been charged. */
static struct sds_frame *make_frame(struct sds_sock *sds, u32 length, u32 room, u32 cost)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;
	struct sds_frame *frame = kmalloc(is_small(length) ? cost : sizeof(*frame), gfp);

	if (!frame)
		return NULL;
	frame->data = is_small(length) ? (u8 *)(frame + 1) : kvmalloc(room ?: length, gfp);
	if (!frame->data) {
		kfree(frame);
		return NULL;
	}
	frame->room = room;
	frame->scrubbed = 0;
	WRITE_ONCE(sds->allocated, sds->allocated + length);
	return frame;
}

/* Returns NULL if it has to wait, and then the pump will run again. */
struct sds_frame *sds_frame_alloc(struct sds_sock *sds, struct sds_queue *queue, u32 length)
{
	u32 room = length > MIN_SPARE && !is_small(length) ? PAGE_ALIGN(length) : 0;
	u32 cost = kmalloc_size_roundup(is_small(length) ? sizeof(struct sds_frame) + length :
					room ?: length);
	struct sds_frame *frame;

	if (!sds_queue_has_room(queue, length))
		return NULL;
	frame = room ? take_spare(sds, room, cost) : NULL;
	if (!frame && sds_charge(sds, cost, list_empty(&queue->frames))) {
		frame = make_frame(sds, length, room, cost);
		if (!frame)
			sds_uncharge(sds, cost);
	}
	if (!frame) {
		sds_starve(sds, queue);
		return NULL;
	}

	*frame = (struct sds_frame) {
		.sds = sds, .cost = cost, .length = length, .wire = { frame->data, length },
		.data = frame->data, .room = frame->room, .scrubbed = frame->scrubbed,
	};
	INIT_LIST_HEAD(&frame->node);
	queue->bytes += cost;
	return frame;
}

/*
 * For a frame that an RDMA Read is to fill. An iWARP peer can end a Read early, which would
 * leak kernel memory. In a reused frame it finds only what it has sent or been sent itself.
 */
void sds_frame_scrub(struct sds_frame *frame)
{
	if (frame->length <= frame->scrubbed)
		return;
	memset(frame->data + frame->scrubbed, 0, frame->length - frame->scrubbed);
	WRITE_ONCE(frame->sds->zeroed, frame->sds->zeroed + frame->length - frame->scrubbed);
	frame->scrubbed = frame->length;
}

/* For what is held on its behalf, until it is freed. */
bool sds_frame_charge(struct sds_queue *queue, struct sds_frame *frame, u32 bytes, bool force)
{
	if (!sds_charge(frame->sds, bytes, force))
		return false;
	frame->cost += bytes;
	queue->bytes += bytes;
	return true;
}

/* None of its transfers is left. */
void sds_frame_free(struct sds_queue *queue, struct sds_frame *frame)
{
	u32 own_cost = kmalloc_size_roundup(frame->room);

	queue->bytes -= frame->cost;
	if (frame->wire.iov_base != frame->data)
		kvfree(frame->wire.iov_base);
	kvfree(frame->vecs);
	if (!frame->room) {
		destroy_frame(frame);
		return;
	}
	sds_uncharge(frame->sds, frame->cost - own_cost);
	frame->cost = own_cost;
	frame->spare_since = jiffies;
	list_move(&frame->node, &frame->sds->spares);
}

void sds_queue_purge(struct sds_queue *queue)
{
	struct sds_frame *frame, *next;

	list_for_each_entry_safe(frame, next, &queue->frames, node)
		sds_frame_free(queue, frame);
	if (queue->open)
		sds_frame_free(queue, queue->open);
	queue->open = NULL;
}

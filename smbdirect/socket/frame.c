// SPDX-License-Identifier: GPL-2.0
/*
 * Frames are charged to the transport's budget, and to the memory cgroup.
 *
 * The budget may refuse a frame only while its queue has another, which will leave
 * and make room. So a socket goes on, one frame at a time, however short memory is.
 *
 * The budget has one lock for the whole host. A socket therefore keeps the charge of
 * a frame that it frees for the next, and gives back what is left over a little later.
 */

#include <linux/sizes.h>
#include <linux/slab.h>

#include "sock.h"

/* In each direction, unless there is only one frame. */
#define MAX_QUEUED	SZ_16M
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

void sds_refund(struct work_struct *work)
{
	struct sds_sock *sds = container_of(work, struct sds_sock, refund.work);

	guard(sds_lock)(sk_of(sds));
	smbdirect_conn_uncharge(sds->conn, sds->prepaid);
	sds->prepaid = 0;
}

static bool is_small(u32 length)
{
	return length <= PAGE_SIZE - sizeof(struct sds_frame);
}

/* Returns NULL if it has to wait, and then the pump will run again. */
struct sds_frame *sds_frame_alloc(struct sds_sock *sds, struct sds_queue *queue, u32 length)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;
	u32 cost = kmalloc_size_roundup(length + (is_small(length) ? sizeof(struct sds_frame) : 0));
	struct sds_frame *frame;
	u8 *data;

	if (!sds_queue_has_room(queue, length))
		return NULL;
	if (!sds_charge(sds, cost, list_empty(&queue->frames)))
		goto starved;

	frame = kmalloc(is_small(length) ? cost : sizeof(*frame), gfp);
	if (!frame)
		goto uncharge;
	data = is_small(length) ? (u8 *)(frame + 1) : kvmalloc(length, gfp);
	if (!data)
		goto free;

	*frame = (struct sds_frame) {
		.sds = sds, .cost = cost, .length = length, .data = data, .wire = { data, length },
	};
	INIT_LIST_HEAD(&frame->node);
	queue->bytes += cost;
	return frame;

free:
	kfree(frame);
uncharge:
	sds_uncharge(sds, cost);
starved:
	sds_starve(sds, queue);
	return NULL;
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
	list_del(&frame->node);
	queue->bytes -= frame->cost;
	sds_uncharge(frame->sds, frame->cost);
	if (frame->wire.iov_base != frame->data)
		kvfree(frame->wire.iov_base);
	if (frame->data != (u8 *)(frame + 1) || !is_small(frame->length))
		kvfree(frame->data);
	kvfree(frame->vecs);
	kfree(frame);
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

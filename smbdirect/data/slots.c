// SPDX-License-Identifier: GPL-2.0
/*
 * The mapped buffers that outgoing bytes are copied into.
 *
 * Each pool starts at a floor, which is enough to make progress: for Writes that is
 * none, since they can be awaited instead. A sender who finds too few makes more, if
 * that needs no waiting, and a trim frees those that nobody has needed since the last.
 * Few WRs are signalled: one completion brings back every slot that was posted before it.
 */

#include <linux/slab.h>

#include "../core/quirks.h"
#include "cost.h"
#include "slots.h"

#define MIN_SLOTS	2U
#define SMALL_FLOOR	32U
#define MAX_UNSIGNALLED	16U

static void add_free(struct smbdirect_slot *slot)
{
	list_move(&slot->node, &slot->pool->free);
	slot->pool->nr_free++;
}

static int make_slots(struct smbdirect_conn *conn, struct smbdirect_pool *pool, u32 count,
		      gfp_t gfp, struct list_head *made)
{
	struct smbdirect_slot *slot;

	while (count--) {
		slot = kzalloc_node(sizeof(*slot), gfp, ibdev_to_node(conn->device));
		if (!slot)
			return -ENOMEM;
		if (smbdirect_buffer_alloc(conn, &slot->buf, pool->size, DMA_TO_DEVICE, gfp)) {
			kfree(slot);
			return -ENOMEM;
		}
		slot->pool = pool;
		slot->wr.wr.sg_list = slot->sge;
		list_add(&slot->node, made);
	}
	return 0;
}

static void adopt_slots(struct smbdirect_conn *conn, struct list_head *made)
{
	struct smbdirect_slot *slot, *next;

	lockdep_assert_held(&conn->lock);
	list_for_each_entry_safe(slot, next, made, node) {
		slot->pool->owned++;
		add_free(slot);
	}
}

static void free_slots(struct smbdirect_conn *conn, struct list_head *list)
{
	struct smbdirect_slot *slot, *next;

	list_for_each_entry_safe(slot, next, list, node) {
		smbdirect_buffer_free(conn, &slot->buf, DMA_TO_DEVICE);
		kfree(slot);
	}
}

/* Tries to have @wanted free. Drops the lock while it allocates. */
void smbdirect_slots_grow(struct smbdirect_conn *conn, struct smbdirect_pool *pool, u32 wanted)
{
	struct smbdirect_slots *slots = conn->slots;
	LIST_HEAD(made);
	u32 count;

	lockdep_assert_held(&conn->lock);
	wanted = min(wanted, smbdirect_share_room(&slots->share) - slots->taken);
	if (likely(wanted <= pool->nr_free) || conn->error)
		return;
	count = min(wanted - pool->nr_free, pool->ceiling - pool->owned);
	if (!count ||
	    !smbdirect_budget_may_grow(&conn->account, count * smbdirect_cost_buffer(pool->size)))
		return;

	/* Others may grow it meanwhile, and must count these. */
	pool->owned += count;
	conn->users++;
	spin_unlock_irq(&conn->lock);
	if (make_slots(conn, pool, count, SMBDIRECT_GFP_GROWTH, &made))
		smbdirect_budget_back_off(&conn->account);
	spin_lock_irq(&conn->lock);
	pool->owned -= count;
	adopt_slots(conn, &made);
	smbdirect_conn_leave(conn);
}

/* The caller holds conn->users. Frees the slots that were never needed or, if @all, any. */
void smbdirect_slots_trim(struct smbdirect_conn *conn, bool all)
{
	struct smbdirect_pool *pool = conn->slots->pools;
	LIST_HEAD(surplus);
	u32 count;

	scoped_guard(spinlock_irq, &conn->lock) {
		for (; pool < conn->slots->pools + SMBDIRECT_SLOT_KINDS; pool++) {
			/* Those that are posted come back only behind a signalled WR. */
			conn->slots->signal_next |= pool->unsignalled && pool->owned > pool->floor;
			count = pool->nr_free - min(pool->nr_free, pool->floor);
			if (!all)
				count = min(count, pool->least_free);
			pool->owned -= count;
			pool->nr_free -= count;
			pool->least_free = pool->nr_free;
			while (count--)
				list_move(pool->free.prev, &surplus);
		}
	}
	free_slots(conn, &surplus);
}

/* For one that was taken and will not be posted. */
void smbdirect_slot_return(struct smbdirect_conn *conn, struct smbdirect_slot *slot)
{
	lockdep_assert_held(&conn->lock);
	conn->slots->taken--;
	add_free(slot);
}

/* A signalled WR follows all the slots that are posted. Returns the place of the last. */
u32 smbdirect_slots_cover(struct smbdirect_conn *conn)
{
	struct smbdirect_slots *slots = conn->slots;
	int kind;

	lockdep_assert_held(&conn->lock);
	for (kind = 0; kind < SMBDIRECT_SLOT_KINDS; kind++)
		slots->pools[kind].unsignalled = 0;
	slots->signal_next = false;
	slots->share.signalled = slots->share.head;
	return slots->share.head;
}

static void count_slot(struct smbdirect_tally *tally, const struct smbdirect_slot *slot)
{
	tally->payloads += !!slot->filled;
	tally->messages += slot->ends_message;
}

/* Counts @slot, with its first @length bytes, as posted. The caller then posts it. */
void smbdirect_slot_commit(struct smbdirect_conn *conn, struct smbdirect_slot *slot, u32 length,
			   bool ends_chain, bool signal)
{
	struct smbdirect_slots *slots = conn->slots;
	struct smbdirect_pool *pool = slot->pool;
	struct ib_send_wr *wr = &slot->wr.wr;

	lockdep_assert_held(&conn->lock);
	wr->num_sge = smbdirect_buffer_describe(conn, &slot->buf, length, slot->sge);
	wr->next = NULL;

	/* Signal before the pool runs out, so that it comes back. */
	pool->unsignalled++;
	signal |= ends_chain && (!pool->nr_free || slots->signal_next ||
				 pool->unsignalled >= min(pool->owned / 2, MAX_UNSIGNALLED));
	/* Without a probe, only a completion can tell a flush that this has arrived. */
	signal |= ends_chain && !conn->params.path_timeout;
	/* siw would splice it: a segment for each part, and TCP might keep the pages. */
	signal |= conn->quirks->keeps_unsignalled_pages && length >= PAGE_SIZE;
	smbdirect_share_take(conn, &slots->share, wr, &slot->mark, signal);
	if (length <= conn->queue->max_inline && wr->opcode != IB_WR_RDMA_WRITE) {
		/* The driver copies it from this CPU address, which saves the device a bus read. */
		slot->sge->addr = (uintptr_t)smbdirect_buffer_start(&slot->buf);
		wr->send_flags |= IB_SEND_INLINE;
	} else {
		smbdirect_buffer_to_device(conn, &slot->buf, length, DMA_TO_DEVICE);
	}
	if (wr->send_flags & IB_SEND_SIGNALED) {
		smbdirect_slots_cover(conn);
		slot->posted_ns = ktime_get_ns();
	}
	slot->place = slots->share.head;
	slots->taken--;
	count_slot(&slots->sent, slot);
	list_move_tail(&slot->node, &slots->posted);
}

/* All up to @place have completed. */
void smbdirect_slots_retire(struct smbdirect_conn *conn, u32 place)
{
	struct smbdirect_slots *slots = conn->slots;
	struct smbdirect_slot *slot, *next;

	lockdep_assert_held(&conn->lock);
	list_for_each_entry_safe(slot, next, &slots->posted, node) {
		if ((s32)(slot->place - place) > 0)
			break;
		slots->share.tail = slot->place;
		count_slot(&slots->completed, slot);
		add_free(slot);
	}
}

/* With a budget from the caller, an eighth goes to small slots, and nothing changes. */
static void plan_pools(struct smbdirect_pool *pools, const struct smbdirect_options *options,
		       u32 send_size, u32 places)
{
	struct smbdirect_pool *small = &pools[SMBDIRECT_SLOT_SMALL];
	struct smbdirect_pool *large = &pools[SMBDIRECT_SLOT_LARGE];
	struct smbdirect_pool *write = &pools[SMBDIRECT_SLOT_WRITE];
	u32 budget = options->send_buffer_size;

	small->size = SMBDIRECT_SMALL_SLOT;
	large->size = send_size;
	write->size = SMBDIRECT_WRITE_BEHIND_MAX;
	if (budget) {
		small->floor = clamp(budget / 8 / small->size, MIN_SLOTS, places);
		large->floor = clamp_t(u32, (budget - budget / 8) / kmalloc_size_roundup(send_size),
				       MIN_SLOTS, small->floor);
		small->ceiling = small->floor;
		large->ceiling = large->floor;
		return;
	}
	small->floor = min(SMALL_FLOOR, places);
	large->floor = MIN_SLOTS;
	small->ceiling = places;
	large->ceiling = clamp_t(u32, options->send_credits, MIN_SLOTS, places);
	write->ceiling = places / 2;
}

u64 smbdirect_slots_cost(const struct smbdirect_options *options)
{
	struct smbdirect_pool pools[SMBDIRECT_SLOT_KINDS] = {};
	u64 cost = 0;
	int kind;

	plan_pools(pools, options, options->send_size, SMBDIRECT_MAX_SENDS);
	for (kind = 0; kind < SMBDIRECT_SLOT_KINDS; kind++)
		cost += pools[kind].floor * smbdirect_cost_buffer(pools[kind].size);
	return cost;
}

void smbdirect_slots_init(struct smbdirect_conn *conn)
{
	int kind;

	INIT_LIST_HEAD(&conn->slots->posted);
	for (kind = 0; kind < SMBDIRECT_SLOT_KINDS; kind++)
		INIT_LIST_HEAD(&conn->slots->pools[kind].free);
}

int smbdirect_slots_create(struct smbdirect_conn *conn)
{
	struct smbdirect_slots *slots = conn->slots;
	struct smbdirect_pool *pool = slots->pools;
	LIST_HEAD(made);
	int ret = 0;

	plan_pools(pool, &conn->options, conn->params.send_size, conn->queue->send_wrs);
	for (; !ret && pool < slots->pools + SMBDIRECT_SLOT_KINDS; pool++)
		ret = make_slots(conn, pool, pool->floor, GFP_KERNEL, &made);

	guard(spinlock_irq)(&conn->lock);
	slots->share.size = conn->queue->send_wrs;
	adopt_slots(conn, &made);
	return ret;
}

/* After the QP, with none taken. */
void smbdirect_slots_destroy(struct smbdirect_conn *conn)
{
	int kind;

	free_slots(conn, &conn->slots->posted);
	for (kind = 0; kind < SMBDIRECT_SLOT_KINDS; kind++)
		free_slots(conn, &conn->slots->pools[kind].free);
}

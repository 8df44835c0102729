/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_SLOTS_H
#define _SMBDIRECT_DATA_SLOTS_H

#include "buffer.h"
#include "queue.h"

#define SMBDIRECT_SMALL_SLOT	256U

enum smbdirect_slot_kind {
	SMBDIRECT_SLOT_SMALL,	/* holds most SMB requests and responses */
	SMBDIRECT_SLOT_LARGE,	/* a whole fragment */
	SMBDIRECT_SLOT_WRITE,	/* the copy for an RDMA Write that nobody awaits */
	SMBDIRECT_SLOT_KINDS
};

struct smbdirect_pool {
	struct list_head free;		/* the latest to come back is the first to go */
	u32 size;			/* of each buffer */
	u32 floor, ceiling;
	u32 owned;
	u32 nr_free;
	u32 least_free;			/* since the last trim */
	u32 unsignalled;		/* posted since the last signalled WR */
	u64 signalled_ns;		/* the last of its own; for Writes only, as is the next */
	u32 close_signals;		/* in a row */
};

/* One WR and its bytes. */
struct smbdirect_slot {
	struct list_head node;
	struct smbdirect_pool *pool;
	struct smbdirect_buffer buf;
	u32 filled : 31;		/* payload bytes */
	u32 ends_message : 1;
	u32 place;			/* in the share */
	u64 posted_ns;			/* if it is signalled */
	struct smbdirect_mark mark;
	struct ib_sge sge[SMBDIRECT_BUFFER_PARTS];
	struct ib_rdma_wr wr;
};

/* With the WR that is 192 bytes. Any more would take 256, and an idle connection has dozens. */
static_assert(offsetof(struct smbdirect_slot, wr) <= 136);

struct smbdirect_tally {
	u64 payloads;			/* fragments and Writes */
	u64 messages;
};

/* Under conn->lock once the connection is up, but for a slot that has been taken. */
struct smbdirect_slots {
	struct smbdirect_share share;
	u32 taken;			/* and not yet posted */
	bool signal_next;		/* a trim wants the posted slots back */
	u32 signs_of_life;		/* completions that the peer must have caused */
	struct smbdirect_tally sent, completed;
	struct list_head posted;
	struct smbdirect_pool pools[SMBDIRECT_SLOT_KINDS];
};

/* How many can be taken. Each has its place in the send queue. */
static inline u32 smbdirect_slots_room(const struct smbdirect_conn *conn,
				       const struct smbdirect_pool *pool)
{
	lockdep_assert_held(&conn->lock);
	return min(pool->nr_free, smbdirect_share_room(&conn->slots->share) - conn->slots->taken);
}

void smbdirect_slots_init(struct smbdirect_conn *conn);
u64 smbdirect_slots_cost(const struct smbdirect_options *options);
int smbdirect_slots_create(struct smbdirect_conn *conn);
void smbdirect_slots_destroy(struct smbdirect_conn *conn);

void smbdirect_slots_grow(struct smbdirect_conn *conn, struct smbdirect_pool *pool, u32 wanted);
void smbdirect_slots_trim(struct smbdirect_conn *conn, bool all);

void smbdirect_slot_return(struct smbdirect_conn *conn, struct smbdirect_slot *slot);
void smbdirect_slot_commit(struct smbdirect_conn *conn, struct smbdirect_slot *slot, u32 length,
			   bool ends_chain, bool signal);
u32 smbdirect_slots_cover(struct smbdirect_conn *conn);
void smbdirect_slots_retire(struct smbdirect_conn *conn, u32 place);

/* The caller has seen smbdirect_slots_room() above 0. */
static inline struct smbdirect_slot *smbdirect_slot_take(struct smbdirect_conn *conn,
							 struct smbdirect_pool *pool)
{
	struct smbdirect_slot *slot = list_first_entry(&pool->free, struct smbdirect_slot, node);

	lockdep_assert_held(&conn->lock);
	list_del_init(&slot->node);
	pool->nr_free--;
	pool->least_free = min(pool->least_free, pool->nr_free);
	conn->slots->taken++;
	slot->filled = 0;
	slot->ends_message = false;
	return slot;
}

#endif /* _SMBDIRECT_DATA_SLOTS_H */

// SPDX-License-Identifier: GPL-2.0
/* A connection's pool of fast-registration MRs, and mapping a buffer into one. */

#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "../compat.h"
#include "../core/quirks.h"
#include "cost.h"
#include "mr_pool.h"
#include "region.h"
#include "sg.h"

#define SMALLEST_PAGES	16U

/* Made in advance, so that I/O goes on when memory has run out. A server seldom registers. */
#define FLOOR_SMALL	4
#define FLOOR_LARGEST	2
#define FLOOR_PASSIVE	2

/* How long an unused MR stays. A card's firmware would make each anew in the I/O path. */
#define KEEP		(300 * HZ)
#define KEEP_CHEAP	(5 * HZ)

/* One more, for a buffer that starts within a page. */
static u32 pages_of(const struct smbdirect_conn *conn, u8 size)
{
	return min((SMALLEST_PAGES << size) + 1, conn->params.max_region_pages);
}

static u8 size_for(const struct smbdirect_conn *conn, size_t length)
{
	u8 size = 0;

	while (length > (size_t)(SMALLEST_PAGES << size) * PAGE_SIZE &&
	       pages_of(conn, size) < conn->params.max_region_pages)
		size++;
	return size;
}

/* Would a larger MR have held more of the buffer that it has just mapped? */
bool smbdirect_mr_is_outgrown(const struct smbdirect_region *region)
{
	return size_for(region->conn, region->mr->length) > region->size;
}

static struct ib_mr *alloc_mr(struct smbdirect_conn *conn, u8 size)
{
	struct ib_mr *mr = ib_alloc_mr(conn->pd, IB_MR_TYPE_MEM_REG, pages_of(conn, size));

	return IS_ERR(mr) ? NULL : mr;
}

static struct smbdirect_region *create_region(struct smbdirect_conn *conn, u8 size)
{
	u32 pages = pages_of(conn, size);
	struct smbdirect_region *region;
	int ret = -ENOMEM;

	region = kzalloc_node(sizeof(*region), GFP_KERNEL | __GFP_NOWARN,
			      ibdev_to_node(conn->device));
	if (!region)
		return ERR_PTR(ret);
	region->sg = kvmalloc_array(pages, sizeof(*region->sg), GFP_KERNEL | __GFP_NOWARN);
	if (!region->sg)
		goto err_region;
	region->mr = alloc_mr(conn, size);
	if (!region->mr)
		goto err_sg;

	region->conn = conn;
	region->size = size;
	smbdirect_budget_charge(&conn->account, smbdirect_cost_region(pages));
	return region;

err_sg:
	kvfree(region->sg);
err_region:
	kfree(region);
	return ERR_PTR(ret);
}

static void unmap_region(struct smbdirect_region *region)
{
	if (region->nents)
		ib_dma_unmap_sg(region->conn->device, region->sg, region->nents, region->dir);
	region->nents = 0;
}

/* Leaves only the structure itself. */
static void strip_region(struct smbdirect_region *region)
{
	struct smbdirect_conn *conn = region->conn;

	if (region->mr)
		ib_dereg_mr(region->mr);
	unmap_region(region);
	kvfree(region->sg);
	smbdirect_budget_uncharge(&conn->account,
				  smbdirect_cost_region(pages_of(conn, region->size)));
}

static void add_free(struct smbdirect_conn *conn, struct smbdirect_region *region)
{
	lockdep_assert_held(&conn->lock);
	list_add(&region->free_node, &conn->mrs->free[region->size]);
	conn->stats.regions_free++;
}

static struct smbdirect_region *take_free(struct smbdirect_conn *conn, u8 size)
{
	struct smbdirect_region *region;

	lockdep_assert_held(&conn->lock);
	region = list_first_entry_or_null(&conn->mrs->free[size],
					  struct smbdirect_region, free_node);
	if (region) {
		list_del(&region->free_node);
		conn->stats.regions_free--;
	}
	return region;
}

/* The low byte of a key changes with each use; the rest names the region. */
static u32 hash_of(u32 key)
{
	return key >> 8;
}

/* The caller holds conn->users. Never waits for a region: fails with -ENOBUFS or -ENOMEM. */
struct smbdirect_region *smbdirect_mr_acquire(struct smbdirect_conn *conn, size_t length)
{
	u8 size = size_for(conn, length);
	struct smbdirect_region *region;
	unsigned int noio;

	guard(spinlock_irq)(&conn->lock);
	if (conn->error)
		return ERR_PTR(conn->error);
	if (conn->stats.regions_used >= conn->options.max_regions)
		return ERR_PTR(-ENOBUFS);

	conn->stats.regions_used++;
	region = take_free(conn, size);
	if (!region) {
		spin_unlock_irq(&conn->lock);
		noio = memalloc_noio_save();
		region = create_region(conn, size);
		memalloc_noio_restore(noio);
		spin_lock_irq(&conn->lock);
	}
	for (; IS_ERR_OR_NULL(region) && size < SMBDIRECT_MR_SIZES; size++)
		region = take_free(conn, size);
	if (!region) {
		conn->stats.regions_used--;
		return ERR_PTR(-ENOMEM);
	}
	region->next = NULL;
	region->used_at = jiffies;
	hash_add(conn->mrs->used, &region->used_node, hash_of(region->mr->rkey));
	return region;
}

/*
 * Points @region at as much of @iter as it can hold. Only the driver knows how
 * much that is: an MR ends at a gap, and DMA mapping can close one or open one.
 */
int smbdirect_mr_map(struct smbdirect_region *region, struct iov_iter *iter,
		     enum dma_data_direction dir)
{
	struct smbdirect_conn *conn = region->conn;
	u32 pages = pages_of(conn, region->size);
	struct ib_mr *mr = region->mr;
	struct iov_iter rest;
	u32 length = U32_MAX;
	int nents, mapped, taken;
	unsigned int noio;

	for (;;) {
		rest = *iter;
		nents = smbdirect_sg_fill(conn, &rest, region->sg, pages, pages, &length);
		if (nents < 0)
			return nents;

		mapped = ib_dma_map_sg(conn->device, region->sg, nents, dir);
		if (mapped <= 0)
			return -EIO;
		region->nents = nents;
		region->dir = dir;

		/* hns allocates here. If it fails, it returns 0 and keeps the previous pages. */
		mr->length = 0;
		noio = memalloc_noio_save();
		taken = ib_map_mr_sg(mr, region->sg, mapped, NULL, PAGE_SIZE);
		memalloc_noio_restore(noio);
		if (taken == mapped && mr->length >= length)
			break;
		if (taken < 0 || !mr->length || mr->length >= length)
			return -EIO;
		/* A bounce buffer for the rest would later be copied over newer data. */
		unmap_region(region);
		length = mr->length;
	}
	*iter = rest;
	return 0;
}

/* The region that is valid under @rkey, or NULL. */
struct smbdirect_region *smbdirect_mr_find(struct smbdirect_conn *conn, u32 rkey)
{
	struct smbdirect_region *region;

	lockdep_assert_held(&conn->lock);
	hash_for_each_possible(conn->mrs->used, region, used_node, hash_of(rkey))
		if (region->valid && region->mr->rkey == rkey)
			return region;
	return NULL;
}

/* The caller holds conn->users, and the peer can reach none of the chain. */
void smbdirect_mr_release(struct smbdirect_conn *conn, struct smbdirect_region *first)
{
	struct smbdirect_region *region, *next;
	unsigned int noio;

	for (region = first; region; region = region->next) {
		unmap_region(region);
		if (unlikely(!region->mr)) {
			noio = memalloc_noio_save();
			region->mr = alloc_mr(conn, region->size);
			memalloc_noio_restore(noio);
			if (!region->mr)
				strip_region(region);
		}
	}

	guard(spinlock_irq)(&conn->lock);
	for (region = first; region; region = next) {
		next = region->next;
		hash_del(&region->used_node);
		conn->stats.regions_used--;
		if (region->mr)
			add_free(conn, region);
		else
			kfree(region);
	}
	smbdirect_wake(conn, &conn->wait);
}

void smbdirect_mrs_init(struct smbdirect_conn *conn)
{
	u8 size;

	for (size = 0; size < SMBDIRECT_MR_SIZES; size++)
		INIT_LIST_HEAD(&conn->mrs->free[size]);
}

/* Of those that an incoming connection makes in advance. */
size_t smbdirect_mrs_cost(void)
{
	return FLOOR_PASSIVE * smbdirect_cost_region(SMALLEST_PAGES + 1);
}

int smbdirect_mrs_create(struct smbdirect_conn *conn)
{
	int i = conn->passive ? FLOOR_PASSIVE : FLOOR_SMALL + FLOOR_LARGEST;
	struct smbdirect_region *region;

	while (i--) {
		region = create_region(conn, i < FLOOR_SMALL ? 0 : size_for(conn, SIZE_MAX));
		if (IS_ERR(region))
			return PTR_ERR(region);
		region->reserve = true;
		scoped_guard(spinlock_irq, &conn->lock)
			add_free(conn, region);
	}
	return 0;
}

enum sweep { SWEEP_UNUSED, SWEEP_GROWTH, SWEEP_ALL };

static bool is_kept(const struct smbdirect_region *region, enum sweep sweep)
{
	struct smbdirect_conn *conn = region->conn;
	unsigned long keep = conn->quirks->cheap_mrs ? KEEP_CHEAP : KEEP;

	lockdep_assert_held(&conn->lock);
	if (sweep == SWEEP_ALL)
		return false;
	if (conn->quirks->touches_mr_late &&
	    !smbdirect_share_has_passed(&conn->regions->share, region->place))
		return true;
	return region->reserve ||
	       (sweep == SWEEP_UNUSED && time_before(jiffies, region->used_at + keep));
}

static void sweep_free(struct smbdirect_conn *conn, enum sweep sweep)
{
	struct smbdirect_region *region, *next;
	LIST_HEAD(swept);
	u8 size;

	for (size = 0; size < SMBDIRECT_MR_SIZES; size++) {
		guard(spinlock_irq)(&conn->lock);
		list_for_each_entry_safe(region, next, &conn->mrs->free[size], free_node) {
			if (is_kept(region, sweep))
				continue;
			list_move(&region->free_node, &swept);
			conn->stats.regions_free--;
		}
	}
	list_for_each_entry_safe(region, next, &swept, free_node) {
		strip_region(region);
		kfree(region);
		cond_resched();
	}
}

/* The caller holds conn->users. Frees those that have long been unused or, if @all, any. */
void smbdirect_mrs_trim(struct smbdirect_conn *conn, bool all)
{
	sweep_free(conn, all ? SWEEP_GROWTH : SWEEP_UNUSED);
}

/* After the QP, with no user left. Those in use stay their owners' to free. */
void smbdirect_mrs_destroy(struct smbdirect_conn *conn)
{
	struct smbdirect_region *region;
	unsigned int bucket;

	hash_for_each(conn->mrs->used, bucket, region, used_node)
		strip_region(region);
	sweep_free(conn, SWEEP_ALL);
}

// SPDX-License-Identifier: GPL-2.0
/* A connection's pool of fast-registration MRs, and mapping a buffer into one. */

#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "../compat.h"
#include "cost.h"
#include "mr.h"
#include "sg.h"

/* Made in advance, so that I/O goes on when memory has run out. */
#define FLOOR_SMALL	4
#define FLOOR_LARGE	2

static u32 pages_of(const struct smbdirect_conn *conn, bool large)
{
	u32 most = conn->params.max_region_pages;

	return large ? most : min(most, SMBDIRECT_SMALL_MR_PAGES);
}

static struct ib_mr *alloc_mr(struct smbdirect_conn *conn, bool large)
{
	struct ib_mr *mr = ib_alloc_mr(conn->pd, IB_MR_TYPE_MEM_REG, pages_of(conn, large));

	return IS_ERR(mr) ? NULL : mr;
}

static struct smbdirect_region *create_region(struct smbdirect_conn *conn, bool large)
{
	u32 pages = pages_of(conn, large);
	struct smbdirect_region *region;
	int ret = -ENOMEM;

	region = kzalloc_obj(*region, GFP_KERNEL | __GFP_NOWARN);
	if (!region)
		return ERR_PTR(ret);
	region->sg = kvmalloc_array(pages, sizeof(*region->sg), GFP_KERNEL | __GFP_NOWARN);
	if (!region->sg)
		goto err_region;
	region->mr = alloc_mr(conn, large);
	if (!region->mr)
		goto err_sg;

	region->conn = conn;
	region->large = large;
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
				  smbdirect_cost_region(pages_of(conn, region->large)));
}

static void add_free(struct smbdirect_conn *conn, struct smbdirect_region *region)
{
	lockdep_assert_held(&conn->lock);
	list_add(&region->free_node, &conn->mrs->free[region->large]);
	conn->stats.regions_free++;
}

static struct smbdirect_region *take_free(struct smbdirect_conn *conn, bool large)
{
	struct smbdirect_region *region;

	lockdep_assert_held(&conn->lock);
	region = list_first_entry_or_null(&conn->mrs->free[large],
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

/* As a user. Never waits for another's region: fails with -ENOBUFS or -ENOMEM. */
struct smbdirect_region *smbdirect_mr_acquire(struct smbdirect_conn *conn, bool large)
{
	struct smbdirect_region *region;
	unsigned int noio;

	guard(spinlock_irq)(&conn->lock);
	if (conn->error)
		return ERR_PTR(conn->error);
	if (conn->stats.regions_used >= conn->options.max_regions)
		return ERR_PTR(-ENOBUFS);

	conn->stats.regions_used++;
	region = take_free(conn, large);
	if (!region) {
		spin_unlock_irq(&conn->lock);
		noio = memalloc_noio_save();
		region = create_region(conn, large);
		memalloc_noio_restore(noio);
		spin_lock_irq(&conn->lock);
	}
	if (IS_ERR(region))
		region = take_free(conn, large) ?: take_free(conn, true);
	if (!region) {
		conn->stats.regions_used--;
		return ERR_PTR(-ENOMEM);
	}
	region->next = NULL;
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
	struct ib_mr *mr = region->mr;
	struct iov_iter rest;
	u32 length = U32_MAX;
	int nents, mapped;

	for (;;) {
		rest = *iter;
		nents = smbdirect_sg_fill(conn, &rest, region->sg,
					  pages_of(conn, region->large), &length);
		if (nents < 0)
			return nents;

		mapped = ib_dma_map_sg(conn->device, region->sg, nents, dir);
		if (mapped <= 0)
			return -EIO;
		region->nents = nents;
		region->dir = dir;

		if (ib_map_mr_sg(mr, region->sg, mapped, NULL, PAGE_SIZE) < 0 || !mr->length)
			return -EIO;
		if (mr->length >= length)
			break;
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

/* As a user, once the peer can reach none of the chain. */
void smbdirect_mr_release(struct smbdirect_conn *conn, struct smbdirect_region *first)
{
	struct smbdirect_region *region, *next;
	unsigned int noio;

	for (region = first; region; region = region->next) {
		unmap_region(region);
		if (unlikely(!region->mr)) {
			noio = memalloc_noio_save();
			region->mr = alloc_mr(conn, region->large);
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
	INIT_LIST_HEAD(&conn->mrs->free[0]);
	INIT_LIST_HEAD(&conn->mrs->free[1]);
}

/* Of those that are made in advance, where a large one holds @pages. */
size_t smbdirect_mrs_cost(u32 pages)
{
	return FLOOR_LARGE * smbdirect_cost_region(pages) +
	       FLOOR_SMALL * smbdirect_cost_region(SMBDIRECT_SMALL_MR_PAGES);
}

int smbdirect_mrs_create(struct smbdirect_conn *conn)
{
	struct smbdirect_region *region;
	int i;

	for (i = 0; i < FLOOR_LARGE + FLOOR_SMALL; i++) {
		region = create_region(conn, i < FLOOR_LARGE);
		if (IS_ERR(region))
			return PTR_ERR(region);
		scoped_guard(spinlock_irq, &conn->lock)
			add_free(conn, region);
	}
	return 0;
}

/* After the QP, with no user left. Those in use stay their owners' to free. */
void smbdirect_mrs_destroy(struct smbdirect_conn *conn)
{
	struct smbdirect_region *region, *next;
	unsigned int bucket;
	LIST_HEAD(unused);

	hash_for_each(conn->mrs->used, bucket, region, used_node)
		strip_region(region);

	scoped_guard(spinlock_irq, &conn->lock) {
		list_splice_init(&conn->mrs->free[0], &unused);
		list_splice_init(&conn->mrs->free[1], &unused);
		conn->stats.regions_free = 0;
	}
	list_for_each_entry_safe(region, next, &unused, free_node) {
		strip_region(region);
		kfree(region);
	}
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Opening local memory to the peer, with fast registration work requests.
 *
 * A struct smbdirect_region is one memory region, and so one descriptor. A
 * buffer that needs more is a chain of them, and the first is the handle.
 *
 * REG_MR is posted at once and not waited for: it is ahead of any Send that
 * carries its key. Deregistering posts LOCAL_INV and waits, unless a receive
 * completion has named that very key. Once the connection has failed, nothing
 * is posted: the teardown unmaps every region after the drain, and
 * deregistering waits for that and frees what is left.
 */

#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "../compat.h"
#include "../core/pernet.h"
#include "../core/quirks.h"
#include "../core/trace.h"
#include "region.h"
#include "sg.h"

/* 64 KiB at any alignment, with 4 KiB pages. */
#define SMALL_PAGES	17U
#define SMALL_BYTES	((SMALL_PAGES - 1) * PAGE_SIZE)

/* Made in advance, so that I/O goes on when memory has run out. */
#define FLOOR_SMALL	4
#define FLOOR_LARGE	2

struct smbdirect_region {
	struct smbdirect_conn *conn;
	struct smbdirect_region *next;
	struct list_head free_node;
	struct hlist_node used_node;
	struct ib_mr *mr;
	bool large;
	bool valid;			/* registered, and not heard to be invalid */
	bool exposed;			/* needs a LOCAL_INV */
	u32 place;			/* of its REG_MR, in the share */
	enum dma_data_direction dir;
	int nents;			/* mapped for DMA unless 0 */
	struct scatterlist *sg;
};

static u32 pages_of(const struct smbdirect_conn *conn, bool large)
{
	u32 most = conn->params.max_region_pages;

	return large ? most : min(most, SMALL_PAGES);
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
	region->mr = ib_alloc_mr(conn->pd, IB_MR_TYPE_MEM_REG, pages);
	if (IS_ERR(region->mr))
		goto err_sg;

	region->conn = conn;
	region->large = large;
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
	ib_dereg_mr(region->mr);
	unmap_region(region);
	kvfree(region->sg);
}

static void add_free(struct smbdirect_conn *conn, struct smbdirect_region *region)
{
	list_add(&region->free_node, &conn->regions->free[region->large]);
	conn->stats.regions_free++;
}

static struct smbdirect_region *take_free(struct smbdirect_conn *conn, bool large)
{
	struct smbdirect_region *region;

	region = list_first_entry_or_null(&conn->regions->free[large],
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

/* Drops the lock while it allocates. */
static struct smbdirect_region *try_acquire(struct smbdirect_conn *conn, bool large)
{
	struct smbdirect_region *region;
	unsigned int noio;

	lockdep_assert_held(&conn->lock);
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
		region = take_free(conn, large) ?: take_free(conn, true) ?: region;
	if (IS_ERR(region)) {
		conn->stats.regions_used--;
		return region;
	}
	region->next = NULL;
	hash_add(conn->regions->used, &region->used_node, hash_of(region->mr->rkey));
	return region;
}

static struct smbdirect_region *acquire_region(struct smbdirect_conn *conn, bool large,
					       long timeout)
{
	struct smbdirect_region *region;
	int ret;

	guard(spinlock_irq)(&conn->lock);
	while (!conn->error) {
		region = try_acquire(conn, large);
		if (!IS_ERR(region) || conn->error)
			return region;
		ret = smbdirect_sleep(conn, &conn->wait, TASK_KILLABLE, &timeout);
		if (ret)
			return ret == -EAGAIN ? region : ERR_PTR(-EINTR);
	}
	return ERR_PTR(conn->error);
}

/*
 * Points @region at as much of @iter as it can hold. Only the driver knows how
 * much that is: an MR ends at a gap, and DMA mapping can close one or open one.
 */
static int map_region(struct smbdirect_region *region, struct iov_iter *iter,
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

static void region_wr_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct smbdirect_mark *mark = container_of(wc->wr_cqe, struct smbdirect_mark, cqe);
	struct smbdirect_conn *conn = cq->cq_context;

	guard(spinlock_irqsave)(&conn->lock);
	if (smbdirect_queue_check(conn, wc, "a registration or invalidation")) {
		conn->regions->share.tail = mark->tail;
		smbdirect_wake(conn, &conn->wait);
	}
}

static int wait_for_region_room(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	while (!conn->error && !smbdirect_share_room(&conn->regions->share))
		smbdirect_wait(conn);
	return conn->error;
}

/* There is room. */
static int post_region_wr(struct smbdirect_conn *conn, struct ib_send_wr *wr, bool signal)
{
	struct smbdirect_regions *regions = conn->regions;

	lockdep_assert_held(&conn->lock);
	smbdirect_share_take(conn, &regions->share, wr, &regions->marks[regions->next], signal);
	if (++regions->next == regions->share.size)
		regions->next = 0;
	return smbdirect_queue_post_send(conn, wr);
}

static bool has_completed(const struct smbdirect_conn *conn, u32 place)
{
	const struct smbdirect_share *share = &conn->regions->share;

	lockdep_assert_held(&conn->lock);
	return share->head - place >= share->head - share->tail;
}

static int post_reg_mr(struct smbdirect_region *region, unsigned int access,
		       struct smbdirect_descriptor *desc)
{
	struct smbdirect_conn *conn = region->conn;
	struct ib_mr *mr = region->mr;
	struct ib_reg_wr reg = { .wr.opcode = IB_WR_REG_MR, .mr = mr };
	int ret;

	lockdep_assert_held(&conn->lock);
	ret = wait_for_region_room(conn);
	if (ret)
		return ret;

	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	reg.key = mr->rkey;
	smbdirect_queue_assign_iova(conn, mr);
	if (access & SMBDIRECT_REMOTE_READ) {
		reg.access |= IB_ACCESS_REMOTE_READ;
		conn->stats.readable_bytes += mr->length;
	}
	if (access & SMBDIRECT_REMOTE_WRITE) {
		reg.access |= IB_ACCESS_REMOTE_WRITE | IB_ACCESS_LOCAL_WRITE;
		conn->stats.writable_bytes += mr->length;
	}
	conn->stats.registrations++;
	trace_smbdirect_register(conn->id, mr->rkey, mr->length, access);

	desc->offset = cpu_to_le64(mr->iova);
	desc->token = cpu_to_le32(mr->rkey);
	desc->length = cpu_to_le32(mr->length);
	WRITE_ONCE(region->valid, true);
	region->exposed = true;
	region->place = conn->regions->share.head + 1;
	return post_region_wr(conn, &reg.wr, conn->quirks->replays_reg_mr);
}

/* Does the peer's invalidation lock it out for good? */
static bool stays_invalid(const struct smbdirect_region *region)
{
	struct smbdirect_conn *conn = region->conn;

	lockdep_assert_held(&conn->lock);
	if (conn->quirks->replays_reg_mr)
		return has_completed(conn, region->place);
	return !conn->quirks->weak_remote_invalidation;
}

/* A receive completion says that the device has invalidated @token. */
void smbdirect_regions_invalidated(struct smbdirect_conn *conn, u32 token)
{
	struct smbdirect_region *region;

	lockdep_assert_held(&conn->lock);
	hash_for_each_possible(conn->regions->used, region, used_node, hash_of(token)) {
		if (!region->valid || region->mr->rkey != token)
			continue;
		WRITE_ONCE(region->valid, false);
		region->exposed = !stays_invalid(region);
		conn->stats.remote_invalidations++;
		trace_smbdirect_invalidate(conn->id, token, true);
	}
}

/* Returns 0 once the peer can reach none of the chain. */
static int invalidate_chain(struct smbdirect_conn *conn, struct smbdirect_region *region)
{
	bool posted = false;
	u32 last = 0;

	lockdep_assert_held(&conn->lock);
	for (; region && !conn->error; region = region->next) {
		struct ib_send_wr wr = { .opcode = IB_WR_LOCAL_INV };

		if (!region->exposed || wait_for_region_room(conn))
			continue;
		wr.ex.invalidate_rkey = region->mr->rkey;
		WRITE_ONCE(region->valid, false);
		region->exposed = false;
		conn->stats.local_invalidations++;
		trace_smbdirect_invalidate(conn->id, region->mr->rkey, false);
		post_region_wr(conn, &wr, true);
		last = conn->regions->share.head;
		posted = true;
	}
	while (posted && !conn->error && !has_completed(conn, last))
		smbdirect_wait(conn);
	return conn->error;
}

/* As a user, once the peer can reach none of it. */
static void release_chain(struct smbdirect_conn *conn, struct smbdirect_region *first)
{
	struct smbdirect_region *region;

	for (region = first; region; region = region->next)
		unmap_region(region);

	guard(spinlock_irq)(&conn->lock);
	for (region = first; region; region = region->next) {
		hash_del(&region->used_node);
		conn->stats.regions_used--;
		add_free(conn, region);
	}
	smbdirect_wake(conn, &conn->wait);
}

/* Ends its caller's time as a user. Returns false if the teardown has to act. */
static bool recycle_chain(struct smbdirect_conn *conn, struct smbdirect_region *first)
{
	bool locked_out;

	lockdep_assert_held(&conn->lock);
	locked_out = !invalidate_chain(conn, first);
	if (locked_out) {
		spin_unlock_irq(&conn->lock);
		release_chain(conn, first);
		spin_lock_irq(&conn->lock);
	}
	smbdirect_conn_leave(conn);
	return locked_out;
}

static void free_after_teardown(struct smbdirect_conn *conn, struct smbdirect_region *region)
{
	struct smbdirect_region *next;

	wait_for_completion(&conn->released);
	scoped_guard(spinlock_irq, &conn->lock) {
		for (; region; region = next) {
			next = region->next;
			kfree(region);
			conn->stats.regions_used--;
		}
		if (conn->stats.regions_used)
			return;
	}
	smbdirect_pernet_del_conn(conn);
}

/* Maps all of @iter into a chain at *@first, which is left there on failure. */
static int map_chain(struct smbdirect_conn *conn, struct smbdirect_region **first,
		     struct iov_iter *iter, unsigned int access, unsigned int most,
		     long timeout)
{
	static const enum dma_data_direction dirs[] = {
		[SMBDIRECT_REMOTE_READ] = DMA_TO_DEVICE,
		[SMBDIRECT_REMOTE_WRITE] = DMA_FROM_DEVICE,
		[SMBDIRECT_REMOTE_READ | SMBDIRECT_REMOTE_WRITE] = DMA_BIDIRECTIONAL,
	};
	bool large = iov_iter_count(iter) > SMALL_BYTES;
	struct smbdirect_region **link = first, *region;
	struct iov_iter before;
	int ret;

	while (iov_iter_count(iter)) {
		if (!most)
			return -EMSGSIZE;
		/* Two who waited while holding some could wait for each other. */
		region = acquire_region(conn, large, *first ? 0 : timeout);
		if (IS_ERR(region))
			return PTR_ERR(region);
		*link = region;
		before = *iter;
		ret = map_region(region, iter, dirs[access]);
		if (ret)
			return ret;

		/* Expect the next run to be like this one: gaps come in numbers. */
		large = region->mr->length > SMALL_BYTES && iov_iter_count(iter);
		if (large && !region->large) {
			*link = NULL;
			*iter = before;
			release_chain(conn, region);
		} else {
			large = large && iov_iter_count(iter) > SMALL_BYTES;
			link = &region->next;
			most--;
		}
	}
	return 0;
}

struct smbdirect_region *
smbdirect_region_register(struct smbdirect_conn *conn, struct iov_iter *iter,
			  unsigned int access,
			  struct smbdirect_descriptor *descs,
			  unsigned int *count, long timeout)
{
	struct smbdirect_region *first = NULL, *region;
	struct iov_iter rest = *iter;
	unsigned int used = 0;
	int ret;

	if (!access || access & ~(SMBDIRECT_REMOTE_READ | SMBDIRECT_REMOTE_WRITE) ||
	    !smbdirect_iter_supported(iter) || !iov_iter_count(iter))
		return ERR_PTR(-EINVAL);

	scoped_guard(spinlock_irq, &conn->lock) {
		if (conn->error)
			return ERR_PTR(conn->error);
		conn->users++;
	}
	ret = map_chain(conn, &first, &rest, access, *count, timeout);

	scoped_guard(spinlock_irq, &conn->lock) {
		for (region = first; region && !ret; region = region->next)
			ret = post_reg_mr(region, access, &descs[used++]);
		if (!ret) {
			smbdirect_conn_leave(conn);
			smbdirect_conn_get(conn);
			*iter = rest;
			*count = used;
			return first;
		}
		if (recycle_chain(conn, first) || !first)
			return ERR_PTR(ret);
	}
	free_after_teardown(conn, first);
	return ERR_PTR(ret);
}
EXPORT_SYMBOL_GPL(smbdirect_region_register);

bool smbdirect_region_is_valid(const struct smbdirect_region *region)
{
	if (smbdirect_conn_error(region->conn))
		return false;
	for (; region; region = region->next)
		if (!READ_ONCE(region->valid))
			return false;
	return true;
}
EXPORT_SYMBOL_GPL(smbdirect_region_is_valid);

void smbdirect_region_deregister(struct smbdirect_region *region)
{
	struct smbdirect_conn *conn = region->conn;
	bool recycled = false;

	scoped_guard(spinlock_irq, &conn->lock) {
		if (!conn->error) {
			conn->users++;
			recycled = recycle_chain(conn, region);
		}
	}
	if (!recycled)
		free_after_teardown(conn, region);
	smbdirect_conn_put(conn);
}
EXPORT_SYMBOL_GPL(smbdirect_region_deregister);

void smbdirect_regions_init(struct smbdirect_conn *conn)
{
	INIT_LIST_HEAD(&conn->regions->free[0]);
	INIT_LIST_HEAD(&conn->regions->free[1]);
}

int smbdirect_regions_create(struct smbdirect_conn *conn)
{
	struct smbdirect_regions *regions = conn->regions;
	struct smbdirect_region *region;
	u32 i;

	regions->share.size = conn->queue->region_wrs;
	regions->marks = kcalloc(regions->share.size, sizeof(*regions->marks), GFP_KERNEL);
	if (!regions->marks)
		return -ENOMEM;
	for (i = 0; i < regions->share.size; i++)
		regions->marks[i].cqe.done = region_wr_done;

	for (i = 0; i < FLOOR_LARGE + FLOOR_SMALL; i++) {
		region = create_region(conn, i < FLOOR_LARGE);
		if (IS_ERR(region))
			return PTR_ERR(region);
		add_free(conn, region);
	}
	return 0;
}

/* After the drain, with no user left. Those in use stay their owners' to free. */
void smbdirect_regions_destroy(struct smbdirect_conn *conn)
{
	struct smbdirect_region *region;
	unsigned int bucket;

	hash_for_each(conn->regions->used, bucket, region, used_node)
		strip_region(region);
	while ((region = take_free(conn, false) ?: take_free(conn, true))) {
		strip_region(region);
		kfree(region);
	}
	kfree(conn->regions->marks);
}

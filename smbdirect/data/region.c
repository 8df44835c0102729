// SPDX-License-Identifier: GPL-2.0
/*
 * Opening local memory to the peer, with fast registration WRs.
 *
 * REG_MR is not waited for. It goes to the device with the next post, which is at
 * the latest the Send that carries its rkey. Deregistering posts LOCAL_INV and
 * waits, unless a receive completion has named that very rkey. Once the connection
 * has failed, none of these is posted: the teardown unmaps every region when the
 * QP has gone, and deregistering waits for that and frees what is left.
 */

#include <linux/slab.h>

#include "../core/counters.h"
#include "../core/pernet.h"
#include "../core/quirks.h"
#include "../core/trace.h"
#include "mr_pool.h"
#include "region.h"
#include "second_qp.h"
#include "sg.h"

/* Nothing says when memory is back. */
#define MEMORY_RETRY	(HZ / 10)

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

/* WRs in the share that each registration takes. */
static u32 wrs_to_register(const struct smbdirect_conn *conn)
{
	return 1 + conn->quirks->replays_reg_mr;
}

/* For an MR, or for room for its WRs. */
static int sleep_for_regions(struct smbdirect_conn *conn, long *timeout)
{
	int ret;

	lockdep_assert_held(&conn->lock);
	if (smbdirect_queue_ring(conn))
		return 0;
	smbdirect_wait_begins(conn, SMBDIRECT_WAIT_REGION);
	ret = smbdirect_sleep(conn, &conn->wait, TASK_KILLABLE, timeout);
	smbdirect_wait_ends(conn, SMBDIRECT_WAIT_REGION);
	return ret;
}

/* Sleeps once, for the completion of a WR that may still be deferred. */
static void wait_for_device(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (!smbdirect_queue_ring(conn))
		smbdirect_wait(conn);
}

static int wait_for_region_room(struct smbdirect_conn *conn, u32 wrs)
{
	lockdep_assert_held(&conn->lock);
	while (!conn->error && smbdirect_share_room(&conn->regions->share) < wrs)
		wait_for_device(conn);
	return conn->error;
}

/*
 * Waits for room for all of a chain, while the caller can still back out. Half
 * the share is the most that is sure to come: the rest may be unsignalled.
 */
static int reserve_chain(struct smbdirect_conn *conn, u32 count, long *timeout)
{
	const struct smbdirect_share *share = &conn->regions->share;
	u32 wrs = min(count * wrs_to_register(conn), share->size - share->size / 2);
	int ret = 0;

	lockdep_assert_held(&conn->lock);
	while (!ret && !conn->error && smbdirect_share_room(share) < wrs)
		ret = sleep_for_regions(conn, timeout);
	if (conn->error || !ret)
		return conn->error;
	return ret == -EAGAIN ? -ENOBUFS : -EINTR;
}

/* The caller has made sure of room. Returns the place of @wr in the share. */
static u32 count_region_wr(struct smbdirect_conn *conn, struct ib_send_wr *wr, bool signal)
{
	struct smbdirect_regions *regions = conn->regions;

	lockdep_assert_held(&conn->lock);
	smbdirect_share_take(conn, &regions->share, wr, &regions->marks[regions->next], signal);
	if (++regions->next == regions->share.size)
		regions->next = 0;
	return regions->share.head;
}

static bool has_completed(const struct smbdirect_conn *conn, u32 place)
{
	lockdep_assert_held(&conn->lock);
	return smbdirect_share_has_passed(&conn->regions->share, place);
}

/*
 * A REG_MR that is run again finds its MR valid, and fails the QP. That cannot
 * happen once all before it have completed, which is what a LOCAL_INV waits for.
 * On a @busy connection that would cost a round trip, so it takes the second QP.
 */
static int post_reg_mr(struct smbdirect_region *region, u32 old_rkey, bool busy)
{
	struct smbdirect_conn *conn = region->conn;
	const struct smbdirect_quirks *quirks = conn->quirks;
	struct ib_send_wr *first = &region->reg_wr.wr;

	lockdep_assert_held(&conn->lock);
	if (busy && smbdirect_second_qp_has_room(conn)) {
		region->place = conn->regions->share.tail;
		return smbdirect_second_qp_post(conn, first);
	}
	if (quirks->replays_reg_mr) {
		region->fence_wr = (struct ib_send_wr) {
			.next = first,
			.opcode = IB_WR_LOCAL_INV,
			.ex.invalidate_rkey = old_rkey,
		};
		first = &region->fence_wr;
		count_region_wr(conn, first, false);
	}
	region->place = count_region_wr(conn, &region->reg_wr.wr,
					quirks->replays_reg_mr || quirks->lacks_local_inv ||
					quirks->touches_mr_late);
	region->batch = conn->queue->batches;
	smbdirect_queue_defer(conn, first);
	return quirks->replays_reg_mr ? smbdirect_queue_ring(conn) : 0;
}

static int expose_region(struct smbdirect_region *region, unsigned int access,
			 struct smbdirect_descriptor *desc, bool busy)
{
	struct smbdirect_conn *conn = region->conn;
	struct ib_reg_wr *reg = &region->reg_wr;
	struct ib_mr *mr = region->mr;
	u32 old_rkey = mr->rkey;
	int ret;

	lockdep_assert_held(&conn->lock);
	ret = wait_for_region_room(conn, wrs_to_register(conn));
	if (ret)
		return ret;

	ib_update_fast_reg_key(mr, ib_inc_rkey(old_rkey));
	smbdirect_queue_assign_iova(conn, mr);
	*reg = (struct ib_reg_wr) { .wr.opcode = IB_WR_REG_MR, .mr = mr, .key = mr->rkey };
	if (access & SMBDIRECT_REMOTE_READ) {
		reg->access |= IB_ACCESS_REMOTE_READ;
		conn->stats.readable_bytes += mr->length;
	}
	if (access & SMBDIRECT_REMOTE_WRITE) {
		reg->access |= IB_ACCESS_REMOTE_WRITE | IB_ACCESS_LOCAL_WRITE;
		conn->stats.writable_bytes += mr->length;
	}
	conn->stats.registrations++;
	trace_smbdirect_register(conn->id, mr->rkey, mr->length, access);

	desc->offset = cpu_to_le64(mr->iova);
	desc->token = cpu_to_le32(mr->rkey);
	desc->length = cpu_to_le32(mr->length);
	WRITE_ONCE(region->valid, true);
	region->exposed = true;
	return post_reg_mr(region, old_rkey, busy);
}

/* Does the peer's invalidation lock it out for good? */
static bool stays_invalid(const struct smbdirect_region *region)
{
	struct smbdirect_conn *conn = region->conn;

	lockdep_assert_held(&conn->lock);
	if (conn->quirks->replays_reg_mr)
		return has_completed(conn, region->place);
	/* A peer that guesses the rkey can invalidate it before the REG_MR has been posted. */
	return region->batch != conn->queue->batches && !conn->quirks->weak_remote_invalidation;
}

/* A receive completion says that the device has invalidated @token. */
void smbdirect_regions_invalidated(struct smbdirect_conn *conn, u32 token)
{
	struct smbdirect_region *region = smbdirect_mr_find(conn, token);

	lockdep_assert_held(&conn->lock);
	if (!region)
		return;
	WRITE_ONCE(region->valid, false);
	region->exposed = !stays_invalid(region);
	conn->stats.remote_invalidations++;
	trace_smbdirect_invalidate(conn->id, token, true);
}

static void await_place(struct smbdirect_conn *conn, u32 place)
{
	lockdep_assert_held(&conn->lock);
	while (!conn->error && !has_completed(conn, place))
		wait_for_device(conn);
}

/* In place of a LOCAL_INV. Drops the lock. */
static void destroy_mr(struct smbdirect_region *region)
{
	struct smbdirect_conn *conn = region->conn;
	int ret;

	lockdep_assert_held(&conn->lock);
	await_place(conn, region->place);
	if (conn->error)
		return;

	spin_unlock_irq(&conn->lock);
	ret = ib_dereg_mr(region->mr);
	if (ret)
		smbdirect_fail_local(conn, ret, "destroy an MR");
	else
		region->mr = NULL;
	spin_lock_irq(&conn->lock);
}

/* Returns 0 once the peer can reach none of the chain. */
static int invalidate_chain(struct smbdirect_conn *conn, struct smbdirect_region *region)
{
	struct smbdirect_region *last = NULL;

	lockdep_assert_held(&conn->lock);
	for (; region && !conn->error; region = region->next) {
		if (!region->exposed || wait_for_region_room(conn, 1))
			continue;
		WRITE_ONCE(region->valid, false);
		region->exposed = false;
		conn->stats.local_invalidations++;
		trace_smbdirect_invalidate(conn->id, region->mr->rkey, false);
		if (conn->quirks->lacks_local_inv) {
			destroy_mr(region);
			continue;
		}
		region->inv_wr = (struct ib_send_wr) {
			.opcode = IB_WR_LOCAL_INV,
			.ex.invalidate_rkey = region->mr->rkey,
		};
		region->place = count_region_wr(conn, &region->inv_wr, true);
		smbdirect_queue_post_send(conn, &region->inv_wr);
		last = region;
	}
	if (last)
		await_place(conn, last->place);
	return conn->error;
}

/* Drops the caller's hold on conn->users. Returns false if the teardown has to act. */
static bool recycle_chain(struct smbdirect_conn *conn, struct smbdirect_region *first)
{
	bool locked_out;

	lockdep_assert_held(&conn->lock);
	locked_out = !invalidate_chain(conn, first);
	if (locked_out) {
		spin_unlock_irq(&conn->lock);
		smbdirect_mr_release(conn, first);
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

/* Maps all of @iter into *@count regions at *@first, which stay there on failure. */
static int map_chain(struct smbdirect_conn *conn, struct smbdirect_region **first,
		     unsigned int *count, struct iov_iter *iter, unsigned int access,
		     unsigned int most)
{
	static const enum dma_data_direction dirs[] = {
		[SMBDIRECT_REMOTE_READ] = DMA_TO_DEVICE,
		[SMBDIRECT_REMOTE_WRITE] = DMA_FROM_DEVICE,
		[SMBDIRECT_REMOTE_READ | SMBDIRECT_REMOTE_WRITE] = DMA_BIDIRECTIONAL,
	};
	struct smbdirect_region **link = first, *region;
	size_t run = SIZE_MAX;
	struct iov_iter before;
	int ret;

	while (iov_iter_count(iter)) {
		if (*count == most)
			return -EMSGSIZE;
		region = smbdirect_mr_acquire(conn, min(run, iov_iter_count(iter)));
		if (IS_ERR(region))
			return PTR_ERR(region);
		*link = region;
		before = *iter;
		ret = smbdirect_mr_map(region, iter, dirs[access]);
		if (ret)
			return ret;

		if (iov_iter_count(iter) && smbdirect_mr_is_outgrown(region)) {
			run = SIZE_MAX;
			*link = NULL;
			*iter = before;
			smbdirect_mr_release(conn, region);
		} else {
			/* Expect the next run to be like this one: gaps come in numbers. */
			run = region->mr->length;
			link = &region->next;
			++*count;
		}
	}
	return 0;
}

/* After @error, with @held regions given back. Returns 0 if another try is due. */
static int wait_for_regions(struct smbdirect_conn *conn, int error, unsigned int held,
			    long *timeout)
{
	u32 most = conn->options.max_regions;
	int ret = 0;

	guard(spinlock_irq)(&conn->lock);
	if (error == -ENOBUFS && held < most) {
		while (!ret && !conn->error && conn->stats.regions_used + held >= most)
			ret = sleep_for_regions(conn, timeout);
		/* Do not go round for ever against others who are trying too. */
		if (*timeout <= 0)
			ret = -EAGAIN;
	} else if (error == -ENOMEM && *timeout > 0) {
		long slice = min_t(long, *timeout, MEMORY_RETRY), left = slice;

		/* A single region may come free; but a chain given back wakes us too. */
		do {
			ret = sleep_for_regions(conn, &left);
		} while (!ret && !conn->error && held && left);
		if (*timeout != MAX_SCHEDULE_TIMEOUT)
			*timeout -= slice - left;
	} else {
		return error;
	}
	if (conn->error || !ret)
		return conn->error;
	return ret == -EAGAIN ? error : -EINTR;
}

struct smbdirect_region *
smbdirect_region_register(struct smbdirect_conn *conn, struct iov_iter *iter,
			  unsigned int access,
			  struct smbdirect_descriptor *descs,
			  unsigned int *count, long timeout)
{
	struct smbdirect_region *first, *region;
	struct iov_iter rest;
	unsigned int used;
	bool busy;
	int ret;

	if (!access || access & ~(SMBDIRECT_REMOTE_READ | SMBDIRECT_REMOTE_WRITE) ||
	    !smbdirect_iter_supported(iter) || !iov_iter_count(iter))
		return ERR_PTR(-EINVAL);

	scoped_guard(spinlock_irq, &conn->lock) {
		ret = smbdirect_conn_unusable(conn);
		if (ret)
			return ERR_PTR(ret);
		conn->users++;
		busy = conn->quirks->replays_reg_mr && conn->stats.regions_used;
	}
	if (busy)
		smbdirect_second_qp_open(conn);

	/* Two who waited while holding some could wait for each other. */
	do {
		first = NULL;
		used = 0;
		rest = *iter;
		ret = map_chain(conn, &first, &used, &rest, access, *count);
		if (!ret)
			break;
		smbdirect_mr_release(conn, first);
		first = NULL;
		ret = wait_for_regions(conn, ret, used, &timeout);
	} while (!ret);

	scoped_guard(spinlock_irq, &conn->lock) {
		if (!ret)
			ret = reserve_chain(conn, used, &timeout);
		for (region = first; region && !ret; region = region->next)
			ret = expose_region(region, access, descs++, busy);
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

int smbdirect_regions_create(struct smbdirect_conn *conn)
{
	struct smbdirect_regions *regions = conn->regions;
	u32 i;

	regions->share.size = conn->queue->region_wrs;
	regions->marks = kcalloc(regions->share.size, sizeof(*regions->marks), GFP_KERNEL);
	if (!regions->marks)
		return -ENOMEM;
	for (i = 0; i < regions->share.size; i++)
		regions->marks[i].cqe.done = region_wr_done;
	return smbdirect_mrs_create(conn);
}

void smbdirect_regions_destroy(struct smbdirect_conn *conn)
{
	smbdirect_second_qp_close(conn);
	smbdirect_mrs_destroy(conn);
	kfree(conn->regions->marks);
}

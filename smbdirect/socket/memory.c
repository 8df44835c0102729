// SPDX-License-Identifier: GPL-2.0
/*
 * Pinning and registering user memory. Pages are pinned for as long as the
 * device may use them, and count against their user's RLIMIT_MEMLOCK.
 */

#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "memory.h"

#define MAX_REGION	SZ_1G
#define GRACE		(2 * HZ)

static_assert(sizeof(struct smbdirect_socket_descriptor) == sizeof(struct smbdirect_descriptor));
static_assert(SMBDIRECT_PEER_READS == SMBDIRECT_REMOTE_READ);
static_assert(SMBDIRECT_PEER_WRITES == SMBDIRECT_REMOTE_WRITE);

/* For the user and not the process, since a socket outlives both fork and exit. */
static int charge_user(struct user_struct **user, unsigned long count)
{
	unsigned long limit = rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT;

	*user = NULL;
	if (capable(CAP_IPC_LOCK))
		return 0;
	if (atomic_long_add_return(count, &current_user()->locked_vm) > limit) {
		atomic_long_sub(count, &current_user()->locked_vm);
		return -ENOMEM;
	}
	*user = get_current_user();
	return 0;
}

static void uncharge_user(struct user_struct *user, unsigned long count)
{
	if (user) {
		atomic_long_sub(count, &user->locked_vm);
		free_uid(user);
	}
}

static int pin_pages(struct pinned *pinned, unsigned long address, size_t length)
{
	size_t offset = offset_in_page(address), left = length, bytes;
	unsigned long i;
	int got;

	got = pin_user_pages_fast(address & PAGE_MASK, pinned->count,
				  FOLL_LONGTERM | (pinned->written ? FOLL_WRITE : 0), pinned->pages);
	if (got != pinned->count) {
		unpin_user_pages(pinned->pages, max(got, 0));
		return got < 0 ? got : -EFAULT;
	}
	for (i = 0; i < pinned->count; i++, left -= bytes, offset = 0) {
		bytes = min_t(size_t, left, PAGE_SIZE - offset);
		bvec_set_page(&pinned->vecs[i], pinned->pages[i], bytes, offset);
	}
	iov_iter_bvec(&pinned->iter, pinned->written ? ITER_DEST : ITER_SOURCE, pinned->vecs,
		      pinned->count, length);
	return 0;
}

struct pinned *sds_pin(u64 address, u64 length, bool written)
{
	unsigned long count = DIV_ROUND_UP(offset_in_page(address) + (size_t)length, PAGE_SIZE);
	struct user_struct *user;
	struct pinned *pinned;
	int ret;

	if (!length || length > MAX_REGION)
		return ERR_PTR(-EINVAL);
	if (address != (unsigned long)address || !access_ok(u64_to_user_ptr(address), length))
		return ERR_PTR(-EFAULT);
	ret = charge_user(&user, count);
	if (ret)
		return ERR_PTR(ret);

	ret = -ENOMEM;
	pinned = kvzalloc(struct_size(pinned, vecs, count) + count * sizeof(*pinned->pages),
			  GFP_KERNEL_ACCOUNT);
	if (pinned) {
		pinned->user = user;
		pinned->count = count;
		pinned->written = written;
		pinned->pages = (struct page **)&pinned->vecs[count];
		ret = pin_pages(pinned, untagged_addr((unsigned long)address), length);
		if (!ret)
			return pinned;
	}
	kvfree(pinned);
	uncharge_user(user, count);
	return ERR_PTR(ret);
}

void sds_unpin(struct pinned *pinned)
{
	if (pinned->region)
		smbdirect_region_deregister(pinned->region);
	unpin_user_pages_dirty_lock(pinned->pages, pinned->count, pinned->written);
	uncharge_user(pinned->user, pinned->count);
	kvfree(pinned);
}

static u64 progress_of(struct smbdirect_conn *conn)
{
	struct smbdirect_stats stats;

	smbdirect_conn_stats(conn, &stats);
	return stats.sent_fragments + stats.sent_empty - stats.sends_pending +
	       stats.local_invalidations + stats.rdma_read_bytes + stats.rdma_write_bytes;
}

/*
 * Waits until the device has let go of user memory. On a dead path only the end of the
 * connection brings that about. A caller who is @leaving waits for as long as anything
 * moves. One who has been killed waits only a moment, since others may share the socket.
 */
void sds_await_device(struct sds_sock *sds, struct completion *done, bool leaving)
{
	u64 progress;

	if (!leaving && !wait_for_completion_killable(done))
		return;
	do {
		progress = progress_of(sds->conn);
		if (wait_for_completion_timeout(done, GRACE))
			return;
	} while (progress != progress_of(sds->conn) && !fatal_signal_pending(current));

	smbdirect_conn_abort(sds->conn, "%s while the peer could still reach its memory",
			     leaving ? "the socket was closed" : "a process was killed");
	wait_for_completion(done);
}

/* Deregistering cannot be interrupted, so a work item does it. */
struct withdrawal {
	struct work_struct work;
	struct completion done;
	struct sds_sock *sds;
	struct pinned *only;	/* NULL for all that the socket has */
};

static void do_withdraw(struct work_struct *work)
{
	struct withdrawal *w = container_of(work, struct withdrawal, work);
	struct pinned *pinned;
	unsigned long handle;

	if (w->only)
		sds_unpin(w->only);
	else
		xa_for_each(&w->sds->regions, handle, pinned)
			sds_unpin(pinned);
	complete(&w->done);
}

static void withdraw(struct sds_sock *sds, struct pinned *only)
{
	struct withdrawal w = { .sds = sds, .only = only };

	init_completion(&w.done);
	INIT_WORK_ONSTACK(&w.work, do_withdraw);
	queue_work(sds_wq, &w.work);
	sds_await_device(sds, &w.done, !only);
	flush_work(&w.work);
	destroy_work_on_stack(&w.work);
}

static int expose_memory(struct sds_sock *sds, struct pinned *pinned,
			 struct smbdirect_socket_region *arg)
{
	struct smbdirect_descriptor *descs __free(kvfree) = NULL;
	struct smbdirect_region *region;

	arg->count = min_t(u32, arg->count, SMBDIRECT_MAX_DESCRIPTORS);
	descs = kvmalloc_array(arg->count, sizeof(*descs), GFP_KERNEL_ACCOUNT);
	if (!descs)
		return -ENOMEM;
	/* Only this socket's own deregistering frees an MR, so there is nothing to wait long for. */
	region = smbdirect_region_register(sds->conn, &pinned->iter, arg->access, descs,
					   &arg->count, HZ);
	if (IS_ERR(region))
		return PTR_ERR(region);
	pinned->region = region;
	return copy_to_user(u64_to_user_ptr(arg->descriptors), descs,
			    arg->count * sizeof(*descs)) ? -EFAULT : 0;
}

int sds_register(struct sds_sock *sds, void __user *user_arg)
{
	struct smbdirect_socket_region arg;
	struct pinned *pinned;
	int ret;

	if (copy_from_user(&arg, user_arg, sizeof(arg)))
		return -EFAULT;
	if (arg.reserved)
		return -EINVAL;
	pinned = sds_pin(arg.address, arg.length, arg.access & SMBDIRECT_PEER_WRITES);
	if (IS_ERR(pinned))
		return PTR_ERR(pinned);

	/* The handle is reserved first, so that no other thread can use it too soon. */
	ret = xa_alloc(&sds->regions, &arg.handle, NULL, xa_limit_31b, GFP_KERNEL);
	if (!ret) {
		ret = expose_memory(sds, pinned, &arg);
		if (!ret && copy_to_user(user_arg, &arg, sizeof(arg)))
			ret = -EFAULT;
		if (!ret)
			ret = xa_err(xa_store(&sds->regions, arg.handle, pinned, GFP_KERNEL));
		if (ret)
			xa_release(&sds->regions, arg.handle);
	}
	if (ret)
		withdraw(sds, pinned);
	return ret;
}

int sds_deregister(struct sds_sock *sds, u32 __user *user_handle)
{
	struct pinned *pinned;
	u32 handle;

	if (get_user(handle, user_handle))
		return -EFAULT;
	xa_lock(&sds->regions);
	pinned = xa_load(&sds->regions, handle);
	if (pinned)
		__xa_erase(&sds->regions, handle);
	xa_unlock(&sds->regions);
	if (!pinned)
		return -ENOENT;
	withdraw(sds, pinned);
	return 0;
}

void sds_memory_release(struct sds_sock *sds)
{
	if (!xa_empty(&sds->regions))
		withdraw(sds, NULL);
	xa_destroy(&sds->regions);
}

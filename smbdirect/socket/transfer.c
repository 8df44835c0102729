// SPDX-License-Identifier: GPL-2.0
/*
 * RDMA Read and Write on user memory. The caller either waits, or starts the transfer
 * and collects its outcome later. The pages stay pinned and charged until then.
 */

#include <linux/slab.h>

#include "memory.h"

struct transfer {
	struct pinned *pinned;
	int error;
	struct completion done;
	/* The rest is for one that is not waited for. */
	struct sds_sock *sds;
	struct list_head node;
	u64 cookie;
};

/* On success @done will be called, and the caller has to unpin. */
static int begin_transfer(struct sds_sock *sds, struct transfer *t,
			  const struct smbdirect_socket_transfer *arg, bool read,
			  smbdirect_done_t done)
{
	struct smbdirect_descriptor *descs __free(kvfree) = NULL;
	struct pinned *pinned;
	int ret;

	if (arg->reserved || arg->count > SMBDIRECT_MAX_DESCRIPTORS)
		return -EINVAL;
	if (arg->length > smbdirect_conn_params(sds->conn)->max_transfer_size)
		return -EMSGSIZE;
	descs = vmemdup_array_user(u64_to_user_ptr(arg->descriptors), arg->count, sizeof(*descs));
	if (IS_ERR(descs))
		return PTR_ERR(no_free_ptr(descs));
	pinned = sds_pin(arg->address, arg->length, read);
	if (IS_ERR(pinned))
		return PTR_ERR(pinned);

	t->pinned = pinned;
	ret = (read ? smbdirect_conn_rdma_read_async : smbdirect_conn_rdma_write_async)
		(sds->conn, &pinned->iter, descs, arg->count, arg->offset, 0, done, t);
	if (ret)
		sds_unpin(pinned);
	return ret;
}

static void wake_caller(void *context, int error)
{
	struct transfer *t = context;

	t->error = error;
	complete(&t->done);
}

int sds_transfer(struct sds_sock *sds, void __user *user_arg, bool read)
{
	struct smbdirect_socket_transfer arg;
	struct transfer t;
	int ret;

	if (copy_from_user(&arg, user_arg, sizeof(arg)))
		return -EFAULT;
	init_completion(&t.done);
	ret = begin_transfer(sds, &t, &arg, read, wake_caller);
	if (ret)
		return ret;
	sds_await_device(sds, &t.done, false);
	sds_unpin(t.pinned);
	return t.error;
}

/* Under the lock, because the last close may go on as soon as that is dropped. */
static void offer_outcome(struct sds_sock *sds, struct transfer *t)
{
	struct sds_started *started = &sds->started;

	lockdep_assert_held(&started->lock);
	list_add_tail(&t->node, &started->ended);
	started->nr_ended++;
	wake_up_interruptible_poll(sk_sleep(sk_of(sds)), EPOLLPRI);
	if (started->all_ended && started->nr_ended == started->count)
		complete(started->all_ended);
}

static void note_outcome(void *context, int error)
{
	struct transfer *t = context;

	t->error = error;
	guard(spinlock_irqsave)(&t->sds->started.lock);
	offer_outcome(t->sds, t);
}

static void forget_transfer(struct sds_started *started, struct transfer *t)
{
	kfree(t);
	guard(spinlock_irq)(&started->lock);
	started->count--;
}

int sds_start_transfer(struct sds_sock *sds, void __user *user_arg, bool read)
{
	struct sds_started *started = &sds->started;
	struct smbdirect_socket_start arg;
	struct transfer *t;
	int ret = -ENOMEM;

	if (copy_from_user(&arg, user_arg, sizeof(arg)))
		return -EFAULT;
	scoped_guard(spinlock_irq, &started->lock) {
		if (started->count == SMBDIRECT_MAX_STARTED)
			return -ENOBUFS;
		started->count++;
	}
	t = kzalloc_obj(*t, GFP_KERNEL_ACCOUNT);
	if (t) {
		t->sds = sds;
		t->cookie = arg.cookie;
		ret = begin_transfer(sds, t, &arg.transfer, read, note_outcome);
	}
	if (ret)
		forget_transfer(started, t);
	return ret;
}

static struct transfer *take_ended(struct sds_started *started)
{
	struct transfer *t;

	guard(spinlock_irq)(&started->lock);
	t = list_first_entry_or_null(&started->ended, struct transfer, node);
	if (t) {
		list_del(&t->node);
		started->nr_ended--;
	}
	return t;
}

int sds_collect(struct sds_sock *sds, void __user *user_arg)
{
	struct transfer *t = take_ended(&sds->started);
	struct smbdirect_socket_outcome outcome;

	if (!t)
		return -EAGAIN;
	outcome = (struct smbdirect_socket_outcome) { .cookie = t->cookie, .error = -t->error };
	if (copy_to_user(user_arg, &outcome, sizeof(outcome))) {
		guard(spinlock_irq)(&sds->started.lock);
		offer_outcome(sds, t);
		return -EFAULT;
	}
	sds_unpin(t->pinned);
	forget_transfer(&sds->started, t);
	return 0;
}

__poll_t sds_transfers_poll(struct sds_sock *sds)
{
	return data_race(sds->started.nr_ended) ? EPOLLPRI : 0;	/* a change wakes us again */
}

/* At the last close, so no call is starting or collecting one. */
void sds_transfers_release(struct sds_sock *sds)
{
	struct sds_started *started = &sds->started;
	DECLARE_COMPLETION_ONSTACK(all_ended);
	struct transfer *t;

	scoped_guard(spinlock_irq, &started->lock) {
		if (started->nr_ended == started->count)
			complete(&all_ended);
		else
			started->all_ended = &all_ended;
	}
	if (!try_wait_for_completion(&all_ended))
		sds_await_device(sds, &all_ended, true);
	while ((t = take_ended(started))) {
		sds_unpin(t->pinned);
		forget_transfer(started, t);
	}
}

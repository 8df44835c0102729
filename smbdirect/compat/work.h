/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Disabling a work item, for kernels before Linux 6.10. A disabled item has its
 * function replaced, and the calls that queue one look at that under a lock.
 * Nothing enables an item again, except initialising it.
 */
#ifndef _SMBDIRECT_COMPAT_WORK_H
#define _SMBDIRECT_COMPAT_WORK_H

#include <linux/hash.h>
#include <linux/spinlock.h>
#include <linux/workqueue.h>

#define COMPAT_WORK_LOCK_BITS	6
/* Not ARRAY_SIZE(), which would divide by zero on a kernel for one CPU. */
#define COMPAT_WORK_LOCKS	(1 << COMPAT_WORK_LOCK_BITS)

struct compat_work_lock {
	spinlock_t lock;	/* for the items that hash to it */
} ____cacheline_aligned_in_smp;

/* Weak, so that all files of a module share one of each. */
extern struct compat_work_lock compat_work_locks[COMPAT_WORK_LOCKS];
struct compat_work_lock compat_work_locks[] __weak = {
	[0 ... COMPAT_WORK_LOCKS - 1].lock = __SPIN_LOCK_UNLOCKED(compat_work_locks)
};

void compat_work_disabled(struct work_struct *work);
void __weak compat_work_disabled(struct work_struct *work)
{
}

static inline spinlock_t *compat_work_lock(struct work_struct *work)
{
	return &compat_work_locks[hash_ptr(work, COMPAT_WORK_LOCK_BITS)].lock;
}

static inline bool compat_queue_work_on(int cpu, struct workqueue_struct *wq,
					struct work_struct *work)
{
	guard(spinlock_irqsave)(compat_work_lock(work));
	return work->func != compat_work_disabled && queue_work_on(cpu, wq, work);
}

static inline bool compat_queue_delayed_work(struct workqueue_struct *wq,
					     struct delayed_work *dwork, unsigned long delay)
{
	guard(spinlock_irqsave)(compat_work_lock(&dwork->work));
	return dwork->work.func != compat_work_disabled && queue_delayed_work(wq, dwork, delay);
}

static inline bool compat_mod_delayed_work(struct workqueue_struct *wq,
					   struct delayed_work *dwork, unsigned long delay)
{
	guard(spinlock_irqsave)(compat_work_lock(&dwork->work));
	return dwork->work.func != compat_work_disabled && mod_delayed_work(wq, dwork, delay);
}

#define queue_work_on		compat_queue_work_on
#define queue_work(wq, work)	compat_queue_work_on(WORK_CPU_UNBOUND, wq, work)
#define queue_delayed_work	compat_queue_delayed_work
#define mod_delayed_work	compat_mod_delayed_work

/* The kernel knows a running item by its function too, so that may change only while it is idle. */
static inline bool compat_disable_if_idle(struct work_struct *work)
{
	guard(spinlock_irqsave)(compat_work_lock(work));
	if (work_busy(work))
		return false;
	work->func = compat_work_disabled;
	return true;
}

static inline void disable_work_sync(struct work_struct *work)
{
	do {
		cancel_work_sync(work);
	} while (!compat_disable_if_idle(work));
}

static inline void disable_delayed_work_sync(struct delayed_work *dwork)
{
	do {
		cancel_delayed_work_sync(dwork);
	} while (!compat_disable_if_idle(&dwork->work));
}

/* Only for the item's own function, and nobody may wait for the item afterwards. */
static inline void disable_delayed_work(struct delayed_work *dwork)
{
	guard(spinlock_irqsave)(compat_work_lock(&dwork->work));
	cancel_delayed_work(dwork);
	dwork->work.func = compat_work_disabled;
}

#endif /* _SMBDIRECT_COMPAT_WORK_H */

// SPDX-License-Identifier: GPL-2.0
/* The trap that fails or stalls a call, the counters, and the allocator. */

#include <linux/xarray.h>

#include "wrappers.h"

struct trap {
	unsigned int calls;
	enum seam_caller caller;
	struct task_struct *task;
	unsigned int left;	/* 0 catches every call */
	bool stall;
	unsigned int caught;
	unsigned long where;
};

static struct trap trap;
static DEFINE_SPINLOCK(trap_lock);
static DECLARE_WAIT_QUEUE_HEAD(stalled);
static atomic_t counters[SEAM_NR_COUNTERS];
static char first_violation[160];
static DEFINE_XARRAY_FLAGS(allocations, XA_FLAGS_LOCK_IRQ);

static void arm(unsigned int calls, enum seam_caller caller, unsigned int nth, bool stall)
{
	guard(spinlock_irqsave)(&trap_lock);
	trap = (struct trap) { calls, caller, current, nth, stall };
}

void seam_fail(unsigned int calls, enum seam_caller caller, unsigned int nth)
{
	arm(calls, caller, nth, false);
}
EXPORT_SYMBOL_GPL(seam_fail);

void seam_fail_all(unsigned int calls)
{
	arm(calls, SEAM_ANYONE, 0, false);
}
EXPORT_SYMBOL_GPL(seam_fail_all);

void seam_stall(unsigned int calls, enum seam_caller caller, unsigned int nth)
{
	arm(calls, caller, nth, true);
}
EXPORT_SYMBOL_GPL(seam_stall);

unsigned int seam_caught(void)
{
	return READ_ONCE(trap.caught);
}
EXPORT_SYMBOL_GPL(seam_caught);

void *seam_caught_at(void)
{
	return (void *)READ_ONCE(trap.where);
}
EXPORT_SYMBOL_GPL(seam_caught_at);

unsigned int seam_disarm(void)
{
	guard(spinlock_irqsave)(&trap_lock);
	WRITE_ONCE(trap.calls, 0);
	WRITE_ONCE(trap.stall, false);
	wake_up_all(&stalled);
	return trap.caught;
}
EXPORT_SYMBOL_GPL(seam_disarm);

bool seam_trips(enum seam_call call, unsigned long where)
{
	bool myself;

	if (!(READ_ONCE(trap.calls) & call))
		return false;

	scoped_guard(spinlock_irqsave, &trap_lock) {
		myself = in_task() && current == trap.task;
		if (!(trap.calls & call) || trap.caller == (myself ? SEAM_OTHERS : SEAM_MYSELF))
			return false;
		if (trap.left) {
			if (--trap.left)
				return false;
			trap.calls = 0;
		}
		trap.where = where;
		WRITE_ONCE(trap.caught, call);
		if (!trap.stall)
			return true;
	}
	wait_event(stalled, !READ_ONCE(trap.stall));
	return false;
}

void seam_add(enum seam_counter counter, int amount)
{
	atomic_add(amount, &counters[counter]);
}

void seam_peak(enum seam_counter counter, int value)
{
	int old = atomic_read(&counters[counter]);

	while (old < value && !atomic_try_cmpxchg(&counters[counter], &old, value))
		;
}

int seam_count(enum seam_counter counter)
{
	return atomic_read(&counters[counter]);
}
EXPORT_SYMBOL_GPL(seam_count);

void seam_clear(void)
{
	int i;

	for (i = SEAM_NR_LEVELS; i < SEAM_NR_COUNTERS; i++)
		atomic_set(&counters[i], 0);
	first_violation[0] = '\0';
}
EXPORT_SYMBOL_GPL(seam_clear);

void seam_violated(const char *fmt, ...)
{
	va_list args;

	if (atomic_inc_return(&counters[SEAM_VIOLATIONS]) > 1)
		return;
	va_start(args, fmt);
	vsnprintf(first_violation, sizeof(first_violation), fmt, args);
	va_end(args);
}

const char *seam_violation(void)
{
	return first_violation;
}
EXPORT_SYMBOL_GPL(seam_violation);

static void *note(void *data)
{
	unsigned long flags;

	if (ZERO_OR_NULL_PTR(data))
		return data;
	xa_lock_irqsave(&allocations, flags);
	if (!xa_is_err(__xa_store(&allocations, seam_key(data), xa_mk_value(1), GFP_ATOMIC)))
		seam_add(SEAM_ALLOCATIONS, 1);
	xa_unlock_irqrestore(&allocations, flags);
	return data;
}

void *seam_kmalloc(size_t size, gfp_t gfp)
{
	seam_add(SEAM_CONTIGUOUS, size > PAGE_SIZE);
	return seam_fails(SEAM_ALLOC) ? NULL : note(kmalloc(size, gfp));
}

void *seam_kvmalloc(size_t size, gfp_t gfp)
{
	return seam_fails(SEAM_ALLOC) ? NULL : note(kvmalloc(size, gfp));
}

void seam_kfree(const void *data)
{
	unsigned long flags;

	xa_lock_irqsave(&allocations, flags);
	if (__xa_erase(&allocations, seam_key(data)))
		seam_add(SEAM_ALLOCATIONS, -1);
	xa_unlock_irqrestore(&allocations, flags);
	kvfree(data);
}

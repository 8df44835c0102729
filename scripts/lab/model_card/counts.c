// SPDX-License-Identifier: GPL-2.0
/*
 * What the cards have been asked to do, by the end that asked: the one that
 * connected, the one that accepted, or neither. The debugfs file model_card has a
 * line for each count, and writing to it clears them all.
 */

#include "card.h"

#include <linux/debugfs.h>
#include <linux/delay.h>

static uint command_us;
module_param(command_us, uint, 0644);
MODULE_PARM_DESC(command_us, "How long each firmware command sleeps");

static const char *const names[NR_COUNTS] = {
	[C_send_doorbells] = "send_doorbells",
	[C_recv_doorbells] = "recv_doorbells",
	[C_recv] = "recv",
	[C_send] = "send",
	[C_send_inv] = "send_inv",
	[C_write] = "write",
	[C_read] = "read",
	[C_reg_mr] = "reg_mr",
	[C_local_inv] = "local_inv",
	[C_inlined] = "inlined",
	[C_fenced] = "fenced",
	[C_send_cqes] = "send_cqes",
	[C_recv_cqes] = "recv_cqes",
	[C_flushed] = "flushed",
	[C_interrupts] = "interrupts",
	[C_polls] = "polls",
	[C_send_sges] = "send_sges",
	[C_recv_sges] = "recv_sges",
	[C_mr_pages] = "mr_pages",
	[C_bytes] = "bytes",
	[C_alloc_mr] = "alloc_mr",
	[C_dereg_mr] = "dereg_mr",
	[C_create_qp] = "create_qp",
	[C_modify_qp] = "modify_qp",
	[C_destroy_qp] = "destroy_qp",
	[C_lost] = "lost",
	[C_faults] = "faults",
};

static u64 counts[NR_ENDS][NR_COUNTS], engine_ns, engine_runs;
static struct dentry *counts_file;

/* On a card these go through the firmware, and take a thousand times as long as a WR. */
void card_command(struct ib_pd *pd, enum card_count which)
{
	might_sleep();
	if (command_us)
		fsleep(command_us);
	guard(spinlock_irqsave)(&card_lock);
	to_card(pd, pd)->counts[which]++;
}

void card_settle_counts(struct card_pd *pd, enum card_end end)
{
	if (pd->counts != pd->early)
		return;
	pd->counts = counts[end];
	for (int i = 0; i < NR_COUNTS; i++)
		pd->counts[i] += pd->early[i];
}

void card_count_engine_run(u64 ns)
{
	engine_ns += ns;
	engine_runs++;
}

static int counts_show(struct seq_file *m, void *unused)
{
	guard(spinlock_irqsave)(&card_lock);
	seq_puts(m, "count client server other\n");
	for (int i = 0; i < NR_COUNTS; i++)
		seq_printf(m, "%s %llu %llu %llu\n", names[i], counts[ACTIVE][i],
			   counts[PASSIVE][i], counts[OTHER][i]);
	seq_printf(m, "engine_runs 0 0 %llu\nengine_ns 0 0 %llu\n", engine_runs, engine_ns);
	return 0;
}

static ssize_t counts_write(struct file *file, const char __user *text, size_t size, loff_t *at)
{
	guard(spinlock_irqsave)(&card_lock);
	memset(counts, 0, sizeof(counts));
	engine_runs = 0;
	engine_ns = 0;
	return size;
}
DEFINE_SHOW_STORE_ATTRIBUTE(counts);

void card_counts_init(void)
{
	counts_file = debugfs_create_file(KBUILD_MODNAME, 0600, NULL, NULL, &counts_fops);
}

void card_counts_exit(void)
{
	debugfs_remove(counts_file);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * The module serves both transports as soon as it is loaded. Its client takes
 * commands through the debugfs file smbdirect_bench:
 *
 *	open socket|verbs ADDRESS inline|write|read SIZE DEPTH CONNECTIONS
 *	run MILLISECONDS
 *	close
 *
 * Reading the file gives the totals of the latest run, as one line of JSON.
 */
#include "bench.h"

#include <linux/debugfs.h>
#include <linux/hash.h>
#include <linux/inet.h>
#include <linux/module.h>
#include <linux/seq_file.h>

#define MAX_CONNECTIONS	500
#define MAX_RUN_MSECS	600000

static ushort port = 445;
module_param(port, ushort, 0444);
MODULE_PARM_DESC(port, "445, or 5445 for iWARP; bare verbs use the next one");

static uint spoil;
module_param(spoil, uint, 0644);
MODULE_PARM_DESC(spoil, "Get one bit wrong in buffers of this size, to test the check");

static bool patterns = true;
module_param(patterns, bool, 0644);
MODULE_PARM_DESC(patterns, "Fill and check the data; off, to time the transport alone");

static DEFINE_MUTEX(control_lock);
/* Not control_lock: a run holds that while it reads other seq_files. */
static DEFINE_MUTEX(latest_lock);
static struct bench_result latest;
static struct dentry *control;

static int thread_main(void *arg)
{
	struct bench_thread *thread = arg;

	thread->function(thread);
	kthread_complete_and_exit(&thread->ended, 0);
}

int bench_start(struct bench_thread *thread, void (*function)(struct bench_thread *thread))
{
	thread->function = function;
	init_completion(&thread->ended);
	if (!IS_ERR(kthread_run(thread_main, thread, KBUILD_MODNAME)))
		return 0;
	thread->function = NULL;
	return -ENOMEM;
}

void bench_join(struct bench_thread *thread)
{
	if (thread->function)
		wait_for_completion(&thread->ended);
	thread->function = NULL;
}

/* Each word depends on its place and on the operation, so stale data shows. */
void bench_fill(void *buf, size_t len, u64 seed)
{
	u64 *word = buf;

	if (!patterns)
		return;
	for (; word < (u64 *)(buf + len); seed += GOLDEN_RATIO_64)
		*word++ = seed;
	if (unlikely(len && len == spoil))
		word[-1] ^= 1;
}

int bench_check(const void *buf, size_t len, u64 seed)
{
	const u64 *word = buf;
	u64 wrong = 0;

	if (!patterns)
		return 0;
	for (; word < (const u64 *)(buf + len); seed += GOLDEN_RATIO_64)
		wrong |= *word++ ^ seed;
	return wrong ? -EBADMSG : 0;
}

static int open_command(const char *line)
{
	static const char *const kinds[] = { "inline", "write", "read" };
	struct sockaddr_in peer = { .sin_family = AF_INET };
	char name[8], address[16], kind[8];
	struct bench_load load;
	unsigned int count;
	bool verbs;

	if (sscanf(line, "open %7s %15s %7s %u %u %u", name, address, kind, &load.size,
		   &load.depth, &count) != 6)
		return -EINVAL;
	load.kind = match_string(kinds, ARRAY_SIZE(kinds), kind);
	verbs = !strcmp(name, bench_verbs.name);
	if (!bench_valid(&load) || !count || count * (u64)load.depth > MAX_CONNECTIONS ||
	    (!verbs && strcmp(name, bench_socket.name)) ||
	    !in4_pton(address, -1, (u8 *)&peer.sin_addr, -1, NULL))
		return -EINVAL;

	peer.sin_port = htons(port + verbs);
	return bench_open(verbs ? &bench_verbs : &bench_socket, peer, &load, count);
}

static int command(char *line)
{
	struct bench_result result;
	unsigned int msecs;
	int err;

	if (!strcmp(line, "close")) {
		bench_close();
		return 0;
	}
	if (!str_has_prefix(line, "run "))
		return open_command(line);
	if (kstrtouint(line + strlen("run "), 10, &msecs) || msecs > MAX_RUN_MSECS)
		return -EINVAL;
	err = bench_run(msecs, &result);
	scoped_guard(mutex, &latest_lock)
		latest = result;
	return err;
}

static ssize_t control_write(struct file *file, const char __user *text, size_t len, loff_t *pos)
{
	char line[96] = "";
	int err;

	if (len >= sizeof(line))
		return -EINVAL;
	if (copy_from_user(line, text, len))
		return -EFAULT;

	guard(mutex)(&control_lock);
	err = command(strim(line));
	if (err)
		pr_err("\"%*pE\" failed: %pe\n", (int)strlen(line), line, ERR_PTR(err));
	return err ?: len;
}

static void show_counters(struct seq_file *m, const char *name, struct bench_counters *counters)
{
	seq_printf(m, ", \"%s\": {\"packets\": %llu, \"switches\": %llu, \"cpu_us\": %llu}",
		   name, counters->packets, counters->switches, counters->cpu_us);
}

static int control_show(struct seq_file *m, void *unused)
{
	guard(mutex)(&latest_lock);
	seq_printf(m, "{\"operations\": %llu, \"elapsed_us\": %llu",
		   latest.operations, latest.elapsed_us);
	show_counters(m, "client", &latest.client);
	show_counters(m, "server", &latest.server);
	seq_puts(m, "}\n");
	return 0;
}
DEFINE_SHOW_STORE_ATTRIBUTE(control);

static int __init bench_init(void)
{
	int err;

	err = bench_counters_init();
	if (err)
		return err;
	err = bench_server_init();
	if (err)
		goto no_server;
	err = bench_socket.listen(port);
	if (err)
		goto no_socket;
	err = bench_verbs.listen(port + 1);
	if (err)
		goto no_verbs;

	control = debugfs_create_file(KBUILD_MODNAME, 0600, NULL, NULL, &control_fops);
	return 0;

no_verbs:
	bench_socket.unlisten();
no_socket:
	bench_server_exit();
no_server:
	bench_counters_exit();
	return err;
}
module_init(bench_init);

static void __exit bench_exit(void)
{
	debugfs_remove(control);
	bench_close();
	bench_verbs.unlisten();
	bench_socket.unlisten();
	bench_server_exit();
	bench_counters_exit();
}
module_exit(bench_exit);

MODULE_DESCRIPTION("Benchmark load for SMB Direct transports");
MODULE_IMPORT_NS("SMBDIRECT");
MODULE_LICENSE("GPL");

// SPDX-License-Identifier: GPL-2.0
/*
 * The module parameters that bound what peers may take. 0 asks for the default,
 * which follows the host's memory as that is added or removed.
 */

#include <linux/ctype.h>
#include <linux/math64.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>
#include <linux/sizes.h>
#include <linux/string.h>
#include <linux/sysfs.h>

#include "limits.h"

#define MAX_TEXT	64

struct limit {
	atomic64_t chosen;
	u64 most;
	bool has_units;
	/* The default is this fraction of the host's memory, up to a ceiling. */
	struct u32_fract share;
	u64 ceiling;
};

/* A server has a thread for each connection, and there may be only 32768 pids. */
static struct limit max_connections = {
	.most = INT_MAX, .share = { 1, SZ_1M }, .ceiling = 16384,
};

static struct limit max_connections_per_peer = {
	.most = INT_MAX, .share = { 1, SZ_2M }, .ceiling = 4096,
};

static struct limit max_memory = {
	.most = S64_MAX, .has_units = true, .share = { 2, 3 }, .ceiling = S64_MAX,
};

static u64 host_memory(void)
{
	return (u64)totalram_pages() << PAGE_SHIFT;
}

static u64 in_force(const struct limit *limit)
{
	u64 share = div_u64(host_memory() * limit->share.numerator, limit->share.denominator);

	return atomic64_read(&limit->chosen) ?: min(share, limit->ceiling);
}

unsigned int smbdirect_max_connections(void)
{
	return in_force(&max_connections);
}

unsigned int smbdirect_max_connections_per_peer(void)
{
	return in_force(&max_connections_per_peer);
}

u64 smbdirect_max_memory(void)
{
	return in_force(&max_memory);
}

/* What stays available for the I/O of those who are connected, and for the host. */
u64 smbdirect_spare_memory(void)
{
	return min_t(u64, host_memory() / 16, SZ_256M);
}

/* Returns the power of two that "K", "MB", "GiB" and the like stand for, or -EINVAL. */
static int unit_shift(const char *unit)
{
	static const char letters[] = "kmgt";
	const char *letter = strchr(letters, tolower(*unit));

	if (!*unit || !strcasecmp(unit, "b"))
		return 0;
	if (!letter || (unit[1] && strcasecmp(unit + 1, "b") && strcasecmp(unit + 1, "ib")))
		return -EINVAL;
	return 10 * (letter - letters + 1);
}

/* Returns NULL, or what is wrong. memparse() would take 010 for 8, and may wrap. */
static const char *parse_limit(const struct limit *limit, const char *text, u64 *value)
{
	char copy[MAX_TEXT], *number, *end;
	int shift;

	if (strscpy(copy, text) < 0)
		return "is too long";
	number = strim(copy);
	if (*number == '-')
		return "is negative; 0 restores the default";
	number += *number == '+';

	end = number + strspn(number, "0123456789");
	shift = unit_shift(skip_spaces(end));
	if (!limit->has_units && (end == number || *end))
		return "is not a whole number";
	if (end == number || shift < 0)
		return "is not a whole number of bytes, or of K, M, G or T";

	*end = '\0';
	if (kstrtou64(number, 10, value) || *value > limit->most >> shift)
		return "is too large";
	*value <<= shift;
	return NULL;
}

static int set_limit(const char *text, const struct kernel_param *param)
{
	struct limit *limit = param->arg;
	const char *fault;
	u64 value;

	text = skip_spaces(text);
	fault = parse_limit(limit, text, &value);
	if (fault) {
		pr_err("smbdirect: %s is unchanged: \"%*pEhp\" %s\n", param->name,
		       min_t(int, strcspn(text, "\r\n"), MAX_TEXT), text, fault);
		return -EINVAL;
	}
	atomic64_set(&limit->chosen, value);
	return 0;
}

static int get_limit(char *page, const struct kernel_param *param)
{
	return sysfs_emit(page, "%llu\n", in_force(param->arg));
}

static const struct kernel_param_ops limit_ops = {
	.set = set_limit,
	.get = get_limit,
};

module_param_cb(max_connections, &limit_ops, &max_connections, 0644);
MODULE_PARM_DESC(max_connections,
		 "Incoming connections, over all listeners (0, the default: 1 for each MiB of memory, up to 16384)");
module_param_cb(max_connections_per_peer, &limit_ops, &max_connections_per_peer, 0644);
MODULE_PARM_DESC(max_connections_per_peer,
		 "Incoming connections from one address (0, the default: 1 for each 2 MiB of memory, up to 4096)");
module_param_cb(max_memory, &limit_ops, &max_memory, 0644);
MODULE_PARM_DESC(max_memory,
		 "Bytes, or K, M or G, that connections may hold before new ones are refused (0, the default: two thirds of memory)");

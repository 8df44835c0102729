// SPDX-License-Identifier: GPL-2.0
/*
 * The module parameters that bound what peers may take. 0 asks for the default,
 * which follows the host's memory as that is added or removed.
 */

#include <linux/math64.h>
#include <linux/mm.h>
#include <linux/sizes.h>
#include <linux/sysfs.h>

#include "limits.h"
#include "param.h"

struct limit {
	struct smbdirect_param param;
	/* The default is this fraction of the host's memory, up to a ceiling. */
	struct u32_fract share;
	u64 ceiling;
};

/* A server has a thread for each connection, and there may be only 32768 pids. */
static struct limit max_connections = {
	.param.most = INT_MAX, .share = { 1, SZ_1M }, .ceiling = 16384,
};

static struct limit max_connections_per_peer = {
	.param.most = INT_MAX, .share = { 1, SZ_2M }, .ceiling = 4096,
};

static struct limit max_memory = {
	.param = { .most = S64_MAX, .has_units = true }, .share = { 2, 3 }, .ceiling = S64_MAX,
};

static u64 host_memory(void)
{
	return (u64)totalram_pages() << PAGE_SHIFT;
}

static u64 in_force(const struct limit *limit)
{
	u64 share = div_u64(host_memory() * limit->share.numerator, limit->share.denominator);

	return smbdirect_param_chosen(&limit->param) ?: min(share, limit->ceiling);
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

static int get_limit(char *page, const struct kernel_param *param)
{
	return sysfs_emit(page, "%llu\n", in_force(param->arg));
}

static const struct kernel_param_ops limit_ops = {
	.set = smbdirect_param_set,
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

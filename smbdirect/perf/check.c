// SPDX-License-Identifier: GPL-2.0
/* The client's side of the operations that check every byte. */

#include <linux/highmem.h>
#include <linux/prandom.h>
#include <linux/random.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "perf.h"

/* Between pieces. It leaves them at odd addresses, each with a descriptor of its own. */
#define GAP	61

struct check {
	struct smbdirect_conn *conn;
	struct perf_header header;
	long timeout;
	u32 size;
	size_t span;
	u8 *memory;		/* what the peer is given, gaps and all */
	u8 *expected;		/* what that must hold afterwards */
	struct kvec pieces[2 * PERF_MAX_PIECES];
	struct smbdirect_descriptor descs[PERF_MAX_DESCRIPTORS];
};

static int exchange(struct check *c, void *body, size_t size, void *answer, size_t answer_size)
{
	struct smbdirect_msg msg = {};
	struct perf_header header;
	int ret;

	ret = perf_send(c->conn, &msg, &c->header, body, size, c->timeout) ?:
	      perf_recv(c->conn, &msg, &header, sizeof(header), c->timeout);
	if (ret)
		return ret;
	if (memcmp(&header, &c->header, sizeof(header)) || msg.length - msg.done != answer_size)
		return -EBADMSG;
	return perf_recv(c->conn, &msg, answer, answer_size, c->timeout);
}

static int check_hash(struct check *c)
{
	__le32 hash;
	int ret;

	ret = exchange(c, c->memory, c->size, &hash, sizeof(hash));
	if (ret)
		return ret;
	return le32_to_cpu(hash) == perf_hash(c->memory, c->size, 0) ? 0 : -EILSEQ;
}

static struct smbdirect_region *offer(struct check *c, unsigned int pieces, size_t length,
				      unsigned int *count)
{
	struct iov_iter iter;

	*count = ARRAY_SIZE(c->descs);
	iov_iter_kvec(&iter, ITER_DEST, c->pieces, pieces, length);
	return smbdirect_region_register(c->conn, &iter,
					 SMBDIRECT_REMOTE_READ | SMBDIRECT_REMOTE_WRITE,
					 c->descs, count, c->timeout);
}

static int check_mirror(struct check *c, unsigned int pieces)
{
	size_t half = c->span / 2, at = 0, length;
	struct smbdirect_region *region;
	unsigned int i, count;
	int ret;

	for (i = 0; i < pieces; i++) {
		length = c->size / pieces + (i < c->size % pieces);
		c->pieces[i] = (struct kvec) { c->memory + at, length };
		c->pieces[pieces + i] = (struct kvec) { c->memory + half + at, length };
		memcpy(c->expected + half + at, c->memory + at, length);
		at += length + GAP;
	}
	region = offer(c, 2 * pieces, 2 * c->size, &count);
	if (IS_ERR(region))
		return PTR_ERR(region);
	ret = exchange(c, c->descs, count * sizeof(c->descs[0]), NULL, 0);
	smbdirect_region_deregister(region);
	return ret;
}

static int check_stale(struct check *c)
{
	struct smbdirect_region *region;
	unsigned int count;
	int ret;

	c->pieces[0] = (struct kvec) { c->memory, c->size };
	region = offer(c, 1, c->size, &count);
	if (IS_ERR(region))
		return PTR_ERR(region);
	smbdirect_region_deregister(region);
	ret = smbdirect_conn_error(c->conn);
	if (ret)
		return ret;

	c->header.operation = cpu_to_le32(PERF_WRITE);
	ret = exchange(c, c->descs, count * sizeof(c->descs[0]), NULL, 0);
	if (!ret)
		return -EACCES;
	return smbdirect_conn_error(c->conn) ? 0 : ret;
}

static int run_check(struct check *c, const struct perf_run *run)
{
	struct rnd_state random;
	int ret;

	prandom_seed_state(&random, get_random_u64());
	prandom_bytes_state(&random, c->memory, c->span);
	memcpy(c->expected, c->memory, c->span);

	flush_kernel_vmap_range(c->memory, c->span);
	if (run->operation == PERF_HASH)
		ret = check_hash(c);
	else if (run->operation == PERF_MIRROR)
		ret = check_mirror(c, run->pieces);
	else
		ret = check_stale(c);
	invalidate_kernel_vmap_range(c->memory, c->span);
	return ret ?: memcmp(c->memory, c->expected, c->span) ? -EILSEQ : 0;
}

/* For a @run that is valid. */
int perf_check_run(struct smbdirect_conn *conn, struct perf_run *run)
{
	struct check *c = kvzalloc(sizeof(*c), GFP_KERNEL);
	int ret = -ENOMEM;

	if (!c)
		return -ENOMEM;
	c->conn = conn;
	c->header.magic = cpu_to_le32(PERF_MAGIC);
	c->header.operation = cpu_to_le32(run->operation);
	c->header.size = cpu_to_le32(run->size);
	c->timeout = msecs_to_jiffies(run->timeout_ms);
	c->size = run->size;
	c->span = run->pieces ? 2 * (run->size + run->pieces * GAP) : run->size;
	c->memory = vmalloc(c->span);
	c->expected = vmalloc(c->span);
	if (c->memory && c->expected)
		ret = run_check(c, run);
	if (ret)
		smbdirect_conn_shutdown(conn);
	run->completed = !ret;

	vfree(c->expected);
	vfree(c->memory);
	kvfree(c);
	return ret == -ERESTARTSYS ? -EINTR : ret;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * The client: one task keeps a window of requests in flight. As an SMB client
 * does, it registers its buffer for each read or write, and deregisters it
 * when the answer comes.
 */

#include <linux/bitops.h>
#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/timekeeping.h>
#include <linux/vmalloc.h>

#include "perf.h"

struct perf_slot {
	struct perf_header header;
	struct smbdirect_region *region;
	u64 start_ns;
	bool busy;
};

struct perf_client {
	struct smbdirect_conn *conn;
	struct perf_run *run;
	long timeout;
	void *buf;		/* shared by all slots */
	void *echo;
	struct perf_slot slots[PERF_MAX_DEPTH];
	struct smbdirect_descriptor descs[PERF_MAX_DESCRIPTORS];
};

static int expose_buffer(struct perf_client *client, struct perf_slot *slot,
			 unsigned int *count)
{
	bool read = client->run->operation == PERF_READ;
	struct kvec vec = { client->buf, client->run->size };
	struct smbdirect_region *region;
	struct iov_iter iter;

	iov_iter_kvec(&iter, read ? ITER_SOURCE : ITER_DEST, &vec, 1, vec.iov_len);
	region = smbdirect_region_register(client->conn, &iter,
					   read ? SMBDIRECT_REMOTE_READ :
						  SMBDIRECT_REMOTE_WRITE,
					   client->descs, count, client->timeout);
	if (IS_ERR(region))
		return PTR_ERR(region);
	slot->region = region;
	return 0;
}

static void release_slot(struct perf_slot *slot)
{
	if (slot->region)
		smbdirect_region_deregister(slot->region);
	slot->region = NULL;
	slot->busy = false;
}

static int send_request(struct perf_client *client, unsigned int tag)
{
	struct perf_slot *slot = &client->slots[tag];
	unsigned int count = ARRAY_SIZE(client->descs);
	struct perf_run *run = client->run;
	struct smbdirect_msg msg = {};
	int ret;

	slot->header = (struct perf_header) {
		.magic = cpu_to_le32(PERF_MAGIC),
		.operation = cpu_to_le32(run->operation),
		.size = cpu_to_le32(run->size),
		.tag = cpu_to_le32(tag),
	};
	slot->busy = true;
	slot->start_ns = ktime_get_ns();

	if (run->operation == PERF_ECHO || run->operation == PERF_SEND)
		return perf_send(client->conn, &msg, &slot->header, client->buf,
				 run->size, client->timeout);

	ret = expose_buffer(client, slot, &count);
	if (ret)
		return ret;
	return perf_send(client->conn, &msg, &slot->header, client->descs,
			 count * sizeof(client->descs[0]), client->timeout);
}

static void count_latency(struct perf_run *run, u64 ns)
{
	unsigned int shift = max(fls64(ns) - PERF_BUCKET_BITS - 1, 0);
	unsigned int bucket = (shift << PERF_BUCKET_BITS) + (ns >> shift);

	run->latency[min_t(unsigned int, bucket, PERF_BUCKETS - 1)]++;
	run->completed++;
}

/* Returns the tag of the request that was answered. */
static int take_answer(struct perf_client *client)
{
	struct perf_run *run = client->run;
	u32 size = run->operation == PERF_ECHO ? run->size : 0;
	struct perf_header header;
	struct smbdirect_msg msg;
	struct perf_slot *slot;
	u32 tag;
	int ret;

	ret = perf_recv(client->conn, &msg, &header, sizeof(header), client->timeout);
	if (ret)
		return ret;
	tag = le32_to_cpu(header.tag);
	if (tag >= run->depth || msg.length - msg.done != size)
		return -EBADMSG;
	slot = &client->slots[tag];
	if (!slot->busy || memcmp(&header, &slot->header, sizeof(header)))
		return -EBADMSG;

	ret = perf_recv(client->conn, &msg, client->echo, size, client->timeout);
	if (ret)
		return ret;
	release_slot(slot);
	count_latency(run, ktime_get_ns() - slot->start_ns);
	return size && memcmp(client->echo, client->buf, size) ? -EILSEQ : tag;
}

static int run_window(struct perf_client *client)
{
	struct perf_run *run = client->run;
	u64 start = ktime_get_ns();
	unsigned int in_flight;
	int ret;

	for (in_flight = 0; in_flight < run->depth; in_flight++) {
		ret = send_request(client, in_flight);
		if (ret)
			return ret;
	}

	while (in_flight) {
		ret = take_answer(client);
		if (ret < 0)
			return ret;
		run->elapsed_ns = ktime_get_ns() - start;
		if (run->elapsed_ns >= (u64)run->duration_ms * NSEC_PER_MSEC ||
		    signal_pending(current)) {
			in_flight--;
			continue;
		}
		ret = send_request(client, ret);
		if (ret)
			return ret;
		cond_resched();
	}

	if (run->operation == PERF_WRITE && memchr_inv(client->buf, 0, run->size))
		return -EILSEQ;
	return 0;
}

static bool run_is_valid(const struct perf_run *run)
{
	if (run->operation > PERF_STALE || run->duration_ms > PERF_MAX_MS ||
	    !run->timeout_ms || run->timeout_ms > PERF_MAX_MS)
		return false;
	if (run->operation == PERF_MIRROR ?
	    !run->pieces || run->pieces > min(run->size, PERF_MAX_PIECES) : run->pieces)
		return false;
	if (run->operation > PERF_WRITE && run->depth != 1)
		return false;
	/* We read only between sends, so the answers must fit our receives. */
	if (run->operation == PERF_ECHO)
		return run->depth == 1 && run->size <= PERF_MAX_ECHO;
	return run->depth && run->depth <= PERF_MAX_DEPTH &&
	       run->size && run->size <= PERF_MAX_SIZE;
}

int perf_client_run(struct smbdirect_conn *conn, struct perf_run *run)
{
	struct perf_client *client;
	int ret = -ENOMEM;
	unsigned int i;

	if (!run_is_valid(run))
		return -EINVAL;
	run->completed = 0;
	memset(run->latency, 0, sizeof(run->latency));
	if (run->operation > PERF_WRITE)
		return perf_check_run(conn, run);

	client = kzalloc_obj(*client, GFP_KERNEL);
	if (!client)
		return -ENOMEM;
	client->conn = conn;
	client->run = run;
	client->timeout = msecs_to_jiffies(run->timeout_ms);
	client->buf = vzalloc(run->size ?: 1);
	if (!client->buf)
		goto out;
	if (run->operation == PERF_ECHO) {
		client->echo = kvmalloc(run->size, GFP_KERNEL);
		if (!client->echo)
			goto out;
		get_random_bytes(client->buf, run->size);
	} else {
		memset(client->buf, 0xa5, run->size);
	}

	ret = run_window(client);
	/* Answers may still be on their way, and the next run would get them. */
	if (ret)
		smbdirect_conn_shutdown(conn);
	for (i = 0; i < run->depth; i++)
		release_slot(&client->slots[i]);
out:
	kvfree(client->echo);
	vfree(client->buf);
	kfree(client);
	return ret == -ERESTARTSYS ? -EINTR : ret;
}

// SPDX-License-Identifier: GPL-2.0
/* Times that a connection keeps, and sums of connections' counters. */

#include <linux/math64.h>

#include "counters.h"

#define COUNTER(member)	{ #member, offsetof(struct smbdirect_stats, member) }

const struct smbdirect_counter smbdirect_counters[] = {
	COUNTER(sent_messages), COUNTER(sent_bytes),
	COUNTER(sent_fragments), COUNTER(sent_empty),
	COUNTER(recv_messages), COUNTER(recv_bytes),
	COUNTER(recv_fragments), COUNTER(recv_empty),
	COUNTER(rdma_read_bytes), COUNTER(rdma_write_bytes),
	COUNTER(readable_bytes), COUNTER(writable_bytes),
	COUNTER(registrations), COUNTER(remote_invalidations),
	COUNTER(local_invalidations), COUNTER(credit_stalls),
	COUNTER(credit_wait_us), COUNTER(queue_wait_us),
	COUNTER(region_wait_us), COUNTER(reader_wait_us),
	{}
};

/* Counts a wait up to now. What is short of a microsecond stays for the next time. */
void smbdirect_wait_add(struct smbdirect_conn *conn, enum smbdirect_wait what)
{
	u64 *const totals[] = {
		[SMBDIRECT_WAIT_CREDIT] = &conn->stats.credit_wait_us,
		[SMBDIRECT_WAIT_SLOT] = &conn->stats.queue_wait_us,
		[SMBDIRECT_WAIT_TRANSFER] = &conn->stats.queue_wait_us,
		[SMBDIRECT_WAIT_REGION] = &conn->stats.region_wait_us,
		[SMBDIRECT_WAIT_READER] = &conn->stats.reader_wait_us,
	};
	u64 us = div_u64(ktime_get_ns() - conn->waiting_since[what], NSEC_PER_USEC);

	lockdep_assert_held(&conn->lock);
	*totals[what] += us;
	conn->waiting_since[what] += us * NSEC_PER_USEC;
}

/* Counts the waits that go on. None does after the error. */
void smbdirect_counters_update(struct smbdirect_conn *conn)
{
	enum smbdirect_wait what;

	lockdep_assert_held(&conn->lock);
	for (what = 0; what < SMBDIRECT_WAITS; what++) {
		if (conn->error)
			smbdirect_wait_ends(conn, what);
		else if (conn->waiting_since[what])
			smbdirect_wait_add(conn, what);
	}
}

void smbdirect_latency_note(struct smbdirect_latency *latency, u64 since_ns)
{
	u64 us = max(div_u64(ktime_get_ns() - since_ns, NSEC_PER_USEC), 1ULL);

	latency->counts[min(max(fls64(us - 1) - 1, 0) / 2, SMBDIRECT_LATENCY_BUCKETS - 1)]++;
	latency->sum_us += us;
}

static void add_latency(struct smbdirect_latency *total, const struct smbdirect_latency *latency)
{
	int i;

	for (i = 0; i < SMBDIRECT_LATENCY_BUCKETS; i++)
		total->counts[i] += latency->counts[i];
	total->sum_us += latency->sum_us;
}

void smbdirect_counters_add(struct smbdirect_stats *total, const struct smbdirect_stats *stats)
{
	const struct smbdirect_counter *counter;

	for (counter = smbdirect_counters; counter->name; counter++)
		*(u64 *)((void *)total + counter->offset) += smbdirect_counter_in(stats, counter);
	add_latency(&total->transfer_latency, &stats->transfer_latency);
	add_latency(&total->keepalive_latency, &stats->keepalive_latency);
}

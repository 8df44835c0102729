/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_COUNTERS_H
#define _SMBDIRECT_CORE_COUNTERS_H

#include "conn.h"

/* The members of struct smbdirect_stats that only go up, but for its histograms. */
#define SMBDIRECT_COUNTERS(X)								\
	X(sent_messages) X(sent_bytes) X(sent_fragments) X(sent_empty)			\
	X(recv_messages) X(recv_bytes) X(recv_fragments) X(recv_empty)			\
	X(rdma_read_bytes) X(rdma_write_bytes) X(readable_bytes) X(writable_bytes)	\
	X(registrations) X(remote_invalidations) X(local_invalidations) X(credit_stalls)	\
	X(credit_wait_us) X(queue_wait_us) X(region_wait_us) X(reader_wait_us)

void smbdirect_wait_add(struct smbdirect_conn *conn, enum smbdirect_wait what);

/* A wait is timed once, however many share it. */
static inline void smbdirect_wait_begins(struct smbdirect_conn *conn, enum smbdirect_wait what)
{
	lockdep_assert_held(&conn->lock);
	if (!conn->waiting_since[what] && !conn->error)
		conn->waiting_since[what] = ktime_get_ns();
}

static inline void smbdirect_wait_ends(struct smbdirect_conn *conn, enum smbdirect_wait what)
{
	lockdep_assert_held(&conn->lock);
	if (unlikely(conn->waiting_since[what])) {
		smbdirect_wait_add(conn, what);
		conn->waiting_since[what] = 0;
	}
}

void smbdirect_latency_note(struct smbdirect_latency *latency, u64 since_ns);
void smbdirect_counters_update(struct smbdirect_conn *conn);
void smbdirect_counters_add(struct smbdirect_stats *total, const struct smbdirect_stats *stats);

#endif /* _SMBDIRECT_CORE_COUNTERS_H */

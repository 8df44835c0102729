/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_COUNTERS_H
#define _SMBDIRECT_CORE_COUNTERS_H

#include "conn.h"

/* The members of struct smbdirect_stats that only go up, but for its histograms. */
struct smbdirect_counter {
	const char *name;	/* NULL after the last */
	size_t offset;
};

extern const struct smbdirect_counter smbdirect_counters[];

static inline u64 smbdirect_counter_in(const struct smbdirect_stats *stats,
				       const struct smbdirect_counter *counter)
{
	return *(const u64 *)((const void *)stats + counter->offset);
}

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

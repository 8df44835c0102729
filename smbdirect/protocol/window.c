// SPDX-License-Identifier: GPL-2.0
/*
 * How many credits the peer can use.
 *
 * A receiver cannot see that its peer has run dry, since the grants that it
 * counts may still be on their way. So, as TCP does, it counts what the reader
 * takes in one round trip, and leaves room for more. Where the hosts delay a grant
 * more than the network does, the backlog that builds up before the reader
 * runs says the same. A reader that never runs dry is itself the limit.
 */

#include <linux/minmax.h>

#include "window.h"

/* Fragments for each look at the clock. */
#define STRIDE	4

/* One late completion is no longer path. */
void smbdirect_window_sample(struct smbdirect_window *w, u64 round_trip)
{
	w->round_trip = w->sample ? min(w->sample, round_trip) : round_trip;
	w->sample = round_trip;
}

/* One of @unread fragments has been read. Returns true if it is time to measure. */
bool smbdirect_window_read(struct smbdirect_window *w, u32 unread)
{
	w->backlog = max(w->backlog, unread);
	w->ran_dry |= unread == 1;
	return !(++w->count % STRIDE);
}

/* Returns the credits that are worth growing to, or 0. */
u32 smbdirect_window_measure(struct smbdirect_window *w, u64 now)
{
	u32 need;

	if (now - w->since > w->round_trip) {
		w->since = now;
		w->count = 0;
	}
	/* Grants come in batches, so half of a window may lie idle. */
	need = 3 * w->count;
	if (w->ran_dry)
		need = max(need, 2 * w->backlog);
	w->need = max(w->need, need);
	if (!w->ran_dry)
		return 0;

	w->ran_dry = false;
	w->backlog = 0;
	return need;
}

/* Returns the credits that were of use since the last call. */
u32 smbdirect_window_review(struct smbdirect_window *w)
{
	u32 need = w->need;

	w->need = 0;
	/* What a burst left behind must not grow the window after a pause. */
	if (!need)
		w->backlog = 0;
	return need;
}

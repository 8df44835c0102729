/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_PROTOCOL_WINDOW_H
#define _SMBDIRECT_PROTOCOL_WINDOW_H

#include <linux/types.h>

/* Zeroed at the start. Times are in any one unit. */
struct smbdirect_window {
	u64 round_trip;
	u64 sample;	/* the latest */
	u64 since;	/* this round began */
	u32 count;	/* fragments read in it */
	u32 backlog;	/* the most that were unread since the reader last ran dry */
	u32 need;	/* the most credits of use since the last review */
	bool ran_dry;
};

void smbdirect_window_sample(struct smbdirect_window *w, u64 round_trip);
bool smbdirect_window_read(struct smbdirect_window *w, u32 unread);
u32 smbdirect_window_measure(struct smbdirect_window *w, u64 now);
u32 smbdirect_window_review(struct smbdirect_window *w);

#endif /* _SMBDIRECT_PROTOCOL_WINDOW_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_TIMER_H
#define _SMBDIRECT_DATA_TIMER_H

#include "../core/conn.h"

/* What the rules remember between two expiries. Under conn->lock; times are in jiffies. */
struct smbdirect_timer {
	bool up;			/* the connection has been negotiated */
	unsigned long negotiate_by;	/* or 0 */
	unsigned long keepalive_at;
	u32 signs;			/* of the peer's life, at the last tick */
	u32 silent_ticks;
	u32 completions;		/* when WRs were first seen waiting */
	unsigned long stuck_since;	/* and when that was; 0 if none are */
};

void smbdirect_timer_init(struct smbdirect_conn *conn);
void smbdirect_timer_await_request(struct smbdirect_conn *conn);
void smbdirect_timer_start(struct smbdirect_conn *conn);
void smbdirect_timer_stop(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_DATA_TIMER_H */

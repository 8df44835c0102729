/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_WATCHDOG_H
#define _SMBDIRECT_DATA_WATCHDOG_H

#include <linux/timer.h>

#include "../core/conn.h"

/* Under conn->lock. */
struct smbdirect_watchdog {
	struct smbdirect_conn *conn;
	struct timer_list timer;
	u32 stuck_at;			/* completions, when WRs were seen waiting */
	unsigned long stuck_since;	/* and when that was; 0 if none were */
};

void smbdirect_watchdog_init(struct smbdirect_conn *conn);
void smbdirect_watchdog_start(struct smbdirect_conn *conn);
void smbdirect_watchdog_stop(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_DATA_WATCHDOG_H */

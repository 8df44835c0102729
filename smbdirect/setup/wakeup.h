/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SETUP_WAKEUP_H
#define _SMBDIRECT_SETUP_WAKEUP_H

#include <linux/timer.h>

#include "../core/conn.h"

/* Under conn->lock. */
struct smbdirect_wakeup {
	struct smbdirect_conn *conn;
	struct timer_list timer;
	u8 count;
	bool answered;			/* the peer's Negotiate message has come */
};

void smbdirect_wakeup_init(struct smbdirect_wakeup *wakeup, struct smbdirect_conn *conn);
void smbdirect_wakeup_start(struct smbdirect_wakeup *wakeup);

#endif /* _SMBDIRECT_SETUP_WAKEUP_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SETUP_PROD_H
#define _SMBDIRECT_SETUP_PROD_H

#include <linux/timer.h>

#include "../core/conn.h"

/* Under conn->lock. */
struct smbdirect_prod {
	struct smbdirect_conn *conn;
	struct timer_list timer;
	u8 count;
	bool answered;			/* the peer's Negotiate message has come */
};

void smbdirect_prod_init(struct smbdirect_prod *prod, struct smbdirect_conn *conn);
void smbdirect_prod_start(struct smbdirect_prod *prod);

#endif /* _SMBDIRECT_SETUP_PROD_H */

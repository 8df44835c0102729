/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_ASYNC_H
#define _SMBDIRECT_DATA_ASYNC_H

#include "../core/conn.h"

/* Under conn->lock. */
struct smbdirect_async {
	struct smbdirect_conn *conn;
	struct work_struct work;
	struct list_head woken;
	struct list_head timed;	/* those with a deadline, the earliest first */
	u32 pending;		/* whose callback has not returned */
};

void smbdirect_async_init(struct smbdirect_conn *conn);
void smbdirect_async_check_deadlines(struct smbdirect_conn *conn);
void smbdirect_async_take_over(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_DATA_ASYNC_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_RECV_H
#define _SMBDIRECT_DATA_RECV_H

#include "../protocol/reassembly.h"
#include "buffer.h"

/* Under conn->lock. After an error, @all is the teardown's once no user is left. */
struct smbdirect_rx {
	struct list_head all;
	struct list_head unread;
	struct list_head idle;		/* read, and not yet posted again */
	u32 nr_idle;
	u32 owned;			/* above the limit and the spares while it shrinks */
	u32 replies_due;		/* messages that the consumer is waiting for */
	u16 floor;			/* in credits */
	u16 hold;			/* the most for a reader that is away */
	bool growing;
	bool reading;
	bool broken;			/* the peer erred: believe no more */
	struct smbdirect_reassembly reassembly;
	struct smbdirect_conn *conn;
	struct delayed_work hold_work;
	u64 read_before;		/* fragments, when that was queued */
	struct delayed_work spare_work;
	unsigned long spare_delay;
	u64 sent_before;		/* payloads, when a spare was last replaced */
};

void smbdirect_recv_init(struct smbdirect_conn *conn);
void smbdirect_recv_stop(struct smbdirect_conn *conn);
u64 smbdirect_recv_cost(const struct smbdirect_options *options);
int smbdirect_recv_create(struct smbdirect_conn *conn);
void smbdirect_recv_destroy(struct smbdirect_conn *conn);
void smbdirect_recv_free(struct smbdirect_conn *conn);
bool smbdirect_recv_check(struct smbdirect_conn *conn, const struct ib_wc *wc,
			  struct smbdirect_buffer *buf);
void smbdirect_recv_trim(struct smbdirect_conn *conn, bool all);
void smbdirect_recv_repost(struct smbdirect_conn *conn);
bool smbdirect_recv_readable(const struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_DATA_RECV_H */

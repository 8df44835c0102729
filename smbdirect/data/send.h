/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_SEND_H
#define _SMBDIRECT_DATA_SEND_H

#include "slots.h"

/* Under conn->lock, but for the slots that a busy sender is filling. */
struct smbdirect_tx {
	struct smbdirect_pool *pool;	/* of the open message */
	struct list_head filling;	/* between two calls, at most one slot */
	const struct smbdirect_msg *msg;	/* is open; only compared */
	u32 due;			/* its bytes not yet posted */
	u32 token;
	bool invalidate;
	bool busy;			/* its sender is inside the call */
	bool wanted;			/* notify when there is room */
	bool turn_wanted;		/* the same, for a new message */
	bool negotiating;		/* the Negotiate message has not completed */
	unsigned int waiters;
	unsigned long stalled_at;	/* a sender has found no way since; or 0 */
	unsigned long stuck_at;		/* the same, for the open message's sender */
	unsigned long interrupt_at;	/* it has paused, and holds up a grant; or 0 */
};

static inline bool smbdirect_send_is_blocked(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return conn->tx->waiters || conn->tx->wanted || conn->tx->turn_wanted;
}

void smbdirect_send_init(struct smbdirect_conn *conn);
void smbdirect_send_done(struct ib_cq *cq, struct ib_wc *wc);
bool smbdirect_send_writable(struct smbdirect_conn *conn);
unsigned long smbdirect_send_deadline(struct smbdirect_conn *conn);
void smbdirect_send_kick(struct smbdirect_conn *conn, bool interrupt);
void smbdirect_send_stop(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_DATA_SEND_H */

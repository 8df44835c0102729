// SPDX-License-Identifier: GPL-2.0
/*
 * For a listener that overlooks the Negotiate Request until more data comes. The
 * client may send no more messages, so make some data: an empty RDMA Write from
 * the client, or its response to an empty Read. The shares are still unused.
 */

#include "../core/quirks.h"
#include "../data/path.h"
#include "../data/queue.h"
#include "wakeup.h"

#define WAKEUP_DELAY	(HZ / 4)
#define CLIENT_WAKEUPS	4

static void post_wakeup(struct smbdirect_conn *conn)
{
	struct ib_rdma_wr empty;
	struct ib_sge nothing;

	lockdep_assert_held(&conn->lock);
	smbdirect_queue_make_empty(conn, &empty, &nothing, conn->passive);
	empty.wr.wr_cqe = &conn->queue->unsignalled_cqe;
	smbdirect_queue_post_send(conn, &empty.wr);
}

static void wakeup_expired(struct timer_list *timer)
{
	struct smbdirect_wakeup *wakeup = container_of(timer, struct smbdirect_wakeup, timer);
	struct smbdirect_conn *conn = wakeup->conn;

	guard(spinlock_irqsave)(&conn->lock);
	if (conn->state != SMBDIRECT_NEGOTIATING || wakeup->answered ||
	    (conn->passive && !conn->path->peer_answers_reads))
		return;
	post_wakeup(conn);
	if (!conn->passive && ++wakeup->count < CLIENT_WAKEUPS)
		mod_timer(timer, jiffies + (WAKEUP_DELAY << wakeup->count));
}

void smbdirect_wakeup_init(struct smbdirect_wakeup *wakeup, struct smbdirect_conn *conn)
{
	wakeup->conn = conn;
	timer_setup(&wakeup->timer, wakeup_expired, 0);
}

void smbdirect_wakeup_start(struct smbdirect_wakeup *wakeup)
{
	lockdep_assert_held(&wakeup->conn->lock);
	if (wakeup->conn->quirks->overlooks_first_message)
		mod_timer(&wakeup->timer, jiffies + WAKEUP_DELAY);
}

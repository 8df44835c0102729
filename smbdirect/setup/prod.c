// SPDX-License-Identifier: GPL-2.0
/*
 * For a listener that overlooks the Negotiate Request until more data comes. The
 * client may send no more messages, so make some data: an empty RDMA Write from
 * the client, or its response to an empty Read. The shares are still unused.
 */

#include "../core/quirks.h"
#include "../data/path.h"
#include "../data/queue.h"
#include "prod.h"

#define PROD_DELAY	(HZ / 4)
#define CLIENT_PRODS	4

static void post_prod(struct smbdirect_conn *conn)
{
	struct ib_rdma_wr empty;
	struct ib_sge nothing;

	lockdep_assert_held(&conn->lock);
	smbdirect_queue_make_empty(conn, &empty, &nothing, conn->passive);
	empty.wr.wr_cqe = &conn->queue->unsignalled_cqe;
	smbdirect_queue_post_send(conn, &empty.wr);
}

static void prod_expired(struct timer_list *timer)
{
	struct smbdirect_prod *prod = container_of(timer, struct smbdirect_prod, timer);
	struct smbdirect_conn *conn = prod->conn;

	guard(spinlock_irqsave)(&conn->lock);
	if (conn->state != SMBDIRECT_NEGOTIATING || prod->answered ||
	    (conn->passive && !conn->path->peer_answers_reads))
		return;
	post_prod(conn);
	if (!conn->passive && ++prod->count < CLIENT_PRODS)
		mod_timer(timer, jiffies + (PROD_DELAY << prod->count));
}

void smbdirect_prod_init(struct smbdirect_prod *prod, struct smbdirect_conn *conn)
{
	prod->conn = conn;
	timer_setup(&prod->timer, prod_expired, 0);
}

void smbdirect_prod_start(struct smbdirect_prod *prod)
{
	lockdep_assert_held(&prod->conn->lock);
	if (prod->conn->quirks->overlooks_first_message)
		mod_timer(&prod->timer, jiffies + PROD_DELAY);
}

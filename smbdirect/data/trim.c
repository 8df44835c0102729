// SPDX-License-Identifier: GPL-2.0
/*
 * Giving back what a connection has grown by. The budget has this run every few
 * seconds for as long as there is any, and at once when memory is short.
 */

#include <linux/sched/mm.h>

#include "mr_pool.h"
#include "recv.h"
#include "slots.h"
#include "trim.h"

static void trim_conn(struct work_struct *work)
{
	struct smbdirect_conn *conn = container_of(work, struct smbdirect_conn, trim_work.work);
	bool all = smbdirect_budget_wants_all(&conn->account);
	unsigned int noio;

	scoped_guard(spinlock_irq, &conn->lock) {
		if (conn->error)
			return;
		conn->users++;
		smbdirect_recv_trim(conn, all);
	}
	smbdirect_slots_trim(conn, all);
	noio = memalloc_noio_save();
	smbdirect_mrs_trim(conn, all);
	memalloc_noio_restore(noio);
	smbdirect_budget_trimmed(&conn->account);

	guard(spinlock_irq)(&conn->lock);
	smbdirect_conn_leave(conn);
}

void smbdirect_trim_init(struct smbdirect_conn *conn)
{
	INIT_DELAYED_WORK(&conn->trim_work, trim_conn);
}

void smbdirect_trim_stop(struct smbdirect_conn *conn)
{
	disable_delayed_work_sync(&conn->trim_work);
}

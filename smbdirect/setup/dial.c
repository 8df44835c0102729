// SPDX-License-Identifier: GPL-2.0
/* Calling rdma_connect(), in a way that lets our time-out hold. */

#include <linux/kthread.h>
#include <linux/nsproxy.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>

#include "../core/device.h"
#include "../core/quirks.h"
#include "../protocol/depths.h"
#include "cm.h"
#include "dial.h"
#include "route.h"

#define DIAL_GRACE	(HZ / 2)

static void note_port_taken(struct smbdirect_conn *conn)
{
	guard(spinlock_irq)(&conn->lock);
	if (!conn->redial)
		smbdirect_fail_locked(conn, -EADDRINUSE, SMBDIRECT_CAUSE_LOCAL_ERROR,
				      "a TCP socket holds the local port");
	conn->cm_events |= SMBDIRECT_PORT_TAKEN;
	smbdirect_wake(conn, &conn->wait);
}

static void request_connection(struct smbdirect_conn *conn)
{
	bool iwarp = conn->params.fabric == SMBDIRECT_FABRIC_IWARP;
	u8 header[SMBDIRECT_DEPTHS_SIZE];
	struct rdma_conn_param param;
	int ret;

	smbdirect_cm_param(conn, &param, iwarp ? header : NULL);
	ret = rdma_connect(conn->cm_id, &param);
	if (ret == -ERESTARTSYS || ret == -EINTR)
		smbdirect_fail_interrupted(conn);
	else if (ret == -EADDRINUSE || ret == -EADDRNOTAVAIL)
		note_port_taken(conn);
	else if (ret)
		smbdirect_route_fail(conn, ret);
}

/*
 * Kernel threads live in the first network namespace, and a module has no call to
 * move one. So this one borrows a set of namespaces; its own pins all the others.
 */
static void request_from_namespace(struct smbdirect_conn *conn)
{
	struct nsproxy *own = current->nsproxy, borrowed = *own;
	refcount_t *users = (refcount_t *)&borrowed.count;	/* an atomic_t in older kernels */

	refcount_set(users, 1);
	borrowed.net_ns = conn->net;
	task_lock(current);
	current->nsproxy = &borrowed;
	task_unlock(current);

	request_connection(conn);

	task_lock(current);
	current->nsproxy = own;
	task_unlock(current);
	/* setns() on a pidfd of this thread holds the set for a moment. */
	while (!refcount_dec_if_one(users))
		schedule_timeout_uninterruptible(1);
}

static int dial_thread(void *data)
{
	struct smbdirect_conn *conn = data;

	memalloc_noio_save();
	if (smbdirect_device_can_open(conn->device, conn->net))
		request_connection(conn);
	else
		request_from_namespace(conn);
	complete(&conn->dialler->done);
	return 0;
}

/*
 * Where the driver blocks, or takes its socket's namespace from the calling task,
 * leave the call to a thread of our own, which the teardown can interrupt.
 */
int smbdirect_dial(struct smbdirect_conn *conn)
{
	struct smbdirect_dialler *dialler = conn->dialler;
	struct task_struct *task;

	if (!conn->quirks->connect_blocks && !conn->quirks->uses_task_netns) {
		request_connection(conn);
		return 0;
	}

	init_completion(&dialler->done);
	task = kthread_create(dial_thread, conn, "smbdirect-dial");
	if (task == ERR_PTR(-EINTR))
		return smbdirect_fail_interrupted(conn);
	if (IS_ERR(task))
		return smbdirect_fail_local(conn, PTR_ERR(task), "start a thread");
	dialler->task = get_task_struct(task);
	wake_up_process(task);
	return 0;
}

/*
 * A stream that closes as soon as it has opened can take an unedited siw's
 * listener down with it. So interrupt only a dial that gets no answer.
 */
void smbdirect_dial_stop(struct smbdirect_conn *conn)
{
	struct smbdirect_dialler *dialler = conn->dialler;

	if (!dialler->task)
		return;
	wait_for_completion_timeout(&dialler->done, DIAL_GRACE);
	kthread_stop_put(dialler->task);
	dialler->task = NULL;
}

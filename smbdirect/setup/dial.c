// SPDX-License-Identifier: GPL-2.0
/* Calling rdma_connect(), in a way that lets our time-out hold. */

#include <linux/kthread.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <net/net_namespace.h>

#include "../core/device.h"
#include "../core/quirks.h"
#include "../protocol/depths.h"
#include "cm.h"
#include "dial.h"
#include "route.h"

#define DIAL_GRACE	(HZ / 2)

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
		smbdirect_fail(conn, -EADDRINUSE, SMBDIRECT_CAUSE_LOCAL_ERROR,
			       "a TCP socket holds the local port");
	else if (ret)
		smbdirect_route_fail(conn, ret);
}

static int dial_thread(void *data)
{
	struct smbdirect_conn *conn = data;

	memalloc_noio_save();
	request_connection(conn);
	complete(&conn->dialler->done);
	return 0;
}

/*
 * Where the driver blocks, leave the call to a thread that the teardown can
 * interrupt. But such a driver takes its socket's namespace from the calling
 * task, and kernel threads live in the first one.
 */
int smbdirect_dial(struct smbdirect_conn *conn)
{
	struct smbdirect_dialler *dialler = conn->dialler;
	struct task_struct *task;

	if (conn->quirks->connect_blocks && net_eq(conn->net, &init_net)) {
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
	if (!smbdirect_device_can_open(conn->device, conn->net))
		return smbdirect_fail(conn, -EOPNOTSUPP, SMBDIRECT_CAUSE_UNUSABLE_DEVICE,
				      "siw can connect only for a task in the same network namespace");
	request_connection(conn);
	return 0;
}

/*
 * A stream that closes as soon as it has opened can take a listening siw down
 * with it. So interrupt only a dial that gets no answer.
 */
void smbdirect_dial_stop(struct smbdirect_conn *conn)
{
	struct smbdirect_dialler *dialler = conn->dialler;

	if (!dialler->task)
		return;
	wait_for_completion_timeout(&dialler->done, DIAL_GRACE);
	kthread_stop_put(dialler->task);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Transfers that nobody waits for. One work item drives all of a connection's,
 * and makes their callbacks, until the teardown takes over.
 */

#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "async.h"
#include "transfer.h"

struct request {
	struct smbdirect_transfer transfer;
	struct list_head node;		/* under conn->lock, as are the next two */
	struct list_head timed_node;
	bool expired;
	long timeout;
	unsigned long deadline;
	smbdirect_done_t done;
	void *context;
	struct smbdirect_descriptor descs[];
};

static void wake_request(struct smbdirect_transfer *t)
{
	struct request *req = container_of(t, struct request, transfer);
	struct smbdirect_async *async = t->conn->async;

	lockdep_assert_held(&t->conn->lock);
	if (!list_empty(&req->node))
		return;
	list_add_tail(&req->node, &async->woken);
	queue_work(smbdirect_wq, &async->work);
}

/* For the connection's timer. */
void smbdirect_async_check_deadlines(struct smbdirect_conn *conn)
{
	struct request *req, *next;

	lockdep_assert_held(&conn->lock);
	list_for_each_entry_safe(req, next, &conn->async->timed, timed_node) {
		if (time_before(jiffies, req->deadline)) {
			smbdirect_conn_look_by(conn, req->deadline);
			return;
		}
		list_del_init(&req->timed_node);
		req->expired = true;
		wake_request(&req->transfer);
	}
}

/* Most callers use one time-out throughout, so the search from the end is short. */
static void add_deadline(struct smbdirect_conn *conn, struct request *req)
{
	struct request *earlier;

	lockdep_assert_held(&conn->lock);
	req->deadline = jiffies + req->timeout;
	list_for_each_entry_reverse(earlier, &conn->async->timed, timed_node)
		if (time_before_eq(earlier->deadline, req->deadline))
			break;
	list_add(&req->timed_node, &earlier->timed_node);
	smbdirect_conn_look_by(conn, req->deadline);
}

static void finish_request(struct request *req)
{
	struct smbdirect_conn *conn = req->transfer.conn;

	/* The teardown waits for this, so have a callback that sleeps found out. */
	local_bh_disable();
	req->done(req->context, req->transfer.error);
	local_bh_enable();

	scoped_guard(spinlock_irq, &conn->lock) {
		list_del(&req->node);
		list_del(&req->timed_node);
		conn->async->pending--;
		smbdirect_conn_review_linger(conn);
	}
	kvfree(req);
}

static void drive_request(struct request *req, bool expired)
{
	struct smbdirect_transfer *t = &req->transfer;

	if (expired)
		smbdirect_transfer_cut_short(t, -ETIMEDOUT);
	if (smbdirect_transfer_advance(t)) {
		finish_request(req);
	} else if (expired) {
		/* A WR cannot be taken back. */
		t->error = -ETIMEDOUT;
		smbdirect_fail(t->conn, -ETIMEDOUT, SMBDIRECT_CAUSE_RDMA_ERROR,
			       "the peer let an RDMA Read or Write run past its deadline of %u ms",
			       jiffies_to_msecs(req->timeout));
	}
}

static void drive_woken(struct work_struct *work)
{
	struct smbdirect_async *async = container_of(work, struct smbdirect_async, work);
	unsigned int noio = memalloc_noio_save();
	struct smbdirect_conn *conn = async->conn;
	struct request *req;
	bool expired;

	spin_lock_irq(&conn->lock);
	while (!list_empty(&async->woken)) {
		req = list_first_entry(&async->woken, struct request, node);
		list_del_init(&req->node);
		expired = req->expired;
		spin_unlock_irq(&conn->lock);
		drive_request(req, expired);
		cond_resched();
		spin_lock_irq(&conn->lock);
	}
	spin_unlock_irq(&conn->lock);
	memalloc_noio_restore(noio);
}

/* For the teardown, which may have the only thread that memory allows. */
void smbdirect_async_take_over(struct smbdirect_conn *conn)
{
	disable_work_sync(&conn->async->work);
	drive_woken(&conn->async->work);
}

static int submit_request(struct smbdirect_conn *conn, struct request *req)
{
	guard(spinlock_irq)(&conn->lock);
	if (conn->error)
		return conn->error;
	conn->async->pending++;
	if (req->timeout && req->timeout != MAX_SCHEDULE_TIMEOUT)
		add_deadline(conn, req);
	wake_request(&req->transfer);
	return 0;
}

static int start_request(struct smbdirect_conn *conn, const struct iov_iter *iter,
			 const struct smbdirect_descriptor *descs, unsigned int count,
			 u64 offset, long timeout, smbdirect_done_t done, void *context,
			 enum dma_data_direction dir)
{
	struct request *req;
	unsigned int noio;
	int ret;

	if (!done || timeout < 0)
		return -EINVAL;
	noio = memalloc_noio_save();
	req = kvmalloc(struct_size(req, descs, count), GFP_KERNEL | __GFP_NOWARN);
	memalloc_noio_restore(noio);
	if (!req)
		return -ENOMEM;

	memcpy(req->descs, descs, flex_array_size(req, descs, count));
	ret = smbdirect_transfer_prepare(&req->transfer, conn, iter, req->descs, count, offset,
					 dir);
	if (!ret) {
		req->transfer.wake = wake_request;
		INIT_LIST_HEAD(&req->node);
		INIT_LIST_HEAD(&req->timed_node);
		req->expired = false;
		req->timeout = timeout;
		req->done = done;
		req->context = context;
		ret = submit_request(conn, req);
	}
	if (ret)
		kvfree(req);
	return ret;
}

int smbdirect_conn_rdma_read_async(struct smbdirect_conn *conn, const struct iov_iter *to,
				   const struct smbdirect_descriptor *descs,
				   unsigned int count, u64 offset, long timeout,
				   smbdirect_done_t done, void *context)
{
	return start_request(conn, to, descs, count, offset, timeout, done, context,
			     DMA_FROM_DEVICE);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_rdma_read_async);

int smbdirect_conn_rdma_write_async(struct smbdirect_conn *conn, const struct iov_iter *from,
				    const struct smbdirect_descriptor *descs,
				    unsigned int count, u64 offset, long timeout,
				    smbdirect_done_t done, void *context)
{
	return start_request(conn, from, descs, count, offset, timeout, done, context,
			     DMA_TO_DEVICE);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_rdma_write_async);

void smbdirect_async_init(struct smbdirect_conn *conn)
{
	conn->async->conn = conn;
	INIT_WORK(&conn->async->work, drive_woken);
	INIT_LIST_HEAD(&conn->async->woken);
	INIT_LIST_HEAD(&conn->async->timed);
}

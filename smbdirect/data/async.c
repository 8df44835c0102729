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
	struct list_head node;		/* under conn->lock, as is @expired */
	bool expired;
	long timeout;
	struct timer_list deadline;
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

static void request_expired(struct timer_list *timer)
{
	struct request *req = container_of(timer, struct request, deadline);

	guard(spinlock_irqsave)(&req->transfer.conn->lock);
	req->expired = true;
	wake_request(&req->transfer);
}

static void finish_request(struct request *req)
{
	struct smbdirect_conn *conn = req->transfer.conn;

	timer_shutdown_sync(&req->deadline);
	/* The teardown waits for this, so have a callback that sleeps found out. */
	local_bh_disable();
	req->done(req->context, req->transfer.error);
	local_bh_enable();

	scoped_guard(spinlock_irq, &conn->lock) {
		list_del(&req->node);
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
		mod_timer(&req->deadline, jiffies + req->timeout);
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
		req->expired = false;
		req->timeout = timeout;
		timer_setup(&req->deadline, request_expired, 0);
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
}

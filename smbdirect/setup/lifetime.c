// SPDX-License-Identifier: GPL-2.0
/*
 * A connection as a whole: putting its parts together, and taking them apart.
 *
 * There is one teardown, for every cause. It gives back all that belongs to the
 * device, without help from the peer or the consumer.
 *
 * After a shutdown it first lingers, until what was sent has reached the peer or
 * the path is found dead. It does not sleep for that: whatever ends the wait
 * queues it again.
 */

#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <net/net_namespace.h>

#include "../compat.h"
#include "../core/counters.h"
#include "../core/failure.h"
#include "../core/pernet.h"
#include "../core/quirks.h"
#include "../data/async.h"
#include "../data/cost.h"
#include "../data/mr_pool.h"
#include "../data/path.h"
#include "../data/queue.h"
#include "../data/recv.h"
#include "../data/region.h"
#include "../data/second_qp.h"
#include "../data/send.h"
#include "../data/timer.h"
#include "../data/transfer.h"
#include "../data/trim.h"
#include "backlog.h"
#include "cm.h"
#include "dial.h"
#include "handshake.h"
#include "lifetime.h"

/* The longest that a close, or a caller who wants its memory back, waits for the peer. */
#define CLOSE_WAIT	(2 * HZ)
#define RTU_WAIT	(HZ / 2)

struct whole_conn {
	struct smbdirect_conn conn;
	struct smbdirect_slots slots;
	struct smbdirect_tx tx;
	struct smbdirect_rx rx;
	struct smbdirect_queue queue;
	struct smbdirect_transfers transfers;
	struct smbdirect_async async;
	struct smbdirect_regions regions;
	struct smbdirect_mrs mrs;
	struct smbdirect_second_qp second_qp;
	struct smbdirect_timer timer;
	struct smbdirect_path path;
	struct smbdirect_handshake handshake;
	struct smbdirect_dialler dialler;
	bool holds_module;	/* set under the lock, while it lingers */
};

/* Past CLOSE_WAIT, only while none of the consumer's memory is at stake. */
static bool may_linger_on(struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return conn->linger &&
	       smbdirect_path_delivered(conn).payloads < conn->slots->sent.payloads &&
	       !conn->stats.regions_used && !conn->users && !conn->async->pending &&
	       list_empty(&conn->transfers->posted);
}

/* Once this has returned false, nothing is posted or queues the teardown again. */
static bool keeps_lingering(struct smbdirect_conn *conn)
{
	long left = conn->failed_at + CLOSE_WAIT - jiffies;
	bool delivered;

	guard(spinlock_irq)(&conn->lock);
	smbdirect_counters_update(conn);
	smbdirect_transfers_wake_all(conn);
	delivered = smbdirect_path_confirm(conn, conn->slots->sent.payloads);
	if (conn->linger && (!delivered || conn->queue->probed_at || conn->tx->negotiating)) {
		if (left > 0) {
			queue_delayed_work(smbdirect_wq, &conn->teardown_work, left);
			return true;
		}
		if (may_linger_on(conn))
			return true;
		if (!delivered)
			smbdirect_fail_locked(conn, -ESHUTDOWN, SMBDIRECT_CAUSE_LOCAL_ERROR,
					      "closed before the peer acknowledged all messages, because registered memory had to be released");
	}
	conn->linger = false;
	cancel_delayed_work(&conn->teardown_work);
	return false;
}

/* A listener answers ahead of the RTU. To leave before that would be a rejection. */
static void await_established(struct smbdirect_conn *conn)
{
	long timeout = RTU_WAIT;

	lockdep_assert_held(&conn->lock);
	while (conn->stage >= SMBDIRECT_NEGOTIATING && conn->error != -ECONNRESET &&
	       !(conn->cm_events & BIT(RDMA_CM_EVENT_ESTABLISHED)) &&
	       !smbdirect_sleep(conn, &conn->wait, TASK_UNINTERRUPTIBLE, &timeout))
		;
}

/*
 * On InfiniBand and RoCE, it is destroying the id that tells the peer. The DREQ of
 * rdma_disconnect() expects a reply, so the MAD layer may queue it behind others that
 * do. Destroying the id would then cancel it unsent, and the peer would never know.
 */
static void disconnect_qp(struct smbdirect_conn *conn)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	bool reads_posted;

	scoped_guard(spinlock_irq, &conn->lock) {
		await_established(conn);
		reads_posted = conn->queue->probed_at || !list_empty(&conn->transfers->posted);
	}
	if (reads_posted && conn->quirks->close_strands_reads)
		ib_modify_qp(conn->qp, &attr, IB_QP_STATE);
	if (conn->params.fabric == SMBDIRECT_FABRIC_IWARP)
		rdma_disconnect(conn->cm_id);
}

static void stop_device(struct smbdirect_conn *conn)
{
	smbdirect_async_take_over(conn);
	if (conn->qp) {
		disconnect_qp(conn);
		smbdirect_queue_drain(conn);
	}
	scoped_guard(spinlock_irq, &conn->lock)
		while (conn->users)
			smbdirect_wait(conn);

	smbdirect_transfers_detach(conn);
	smbdirect_queue_destroy(conn);
	smbdirect_transfers_abort(conn);
	smbdirect_async_take_over(conn);

	guard(spinlock_irq)(&conn->lock);
	smbdirect_conn_advance(conn, SMBDIRECT_CLOSED);
	conn->notify = NULL;
}

static void tear_down_conn(struct work_struct *work)
{
	struct whole_conn *whole = container_of(work, struct whole_conn, conn.teardown_work.work);
	struct smbdirect_conn *conn = &whole->conn;
	bool reached = conn->stage >= SMBDIRECT_NEGOTIATING;
	unsigned int noio;

	if (keeps_lingering(conn))
		return;
	noio = memalloc_noio_save();

	/* A connect may be stuck in the driver, and its caller wants to know. */
	if (!reached)
		smbdirect_failure_report(conn);

	wait_for_completion(&conn->setup_done);
	if (conn->connector)
		kthread_stop_put(conn->connector);
	smbdirect_dial_stop(conn);
	smbdirect_handshake_stop(conn);
	smbdirect_timer_stop(conn);
	smbdirect_trim_stop(conn);
	smbdirect_recv_stop(conn);
	smbdirect_send_stop(conn);
	stop_device(conn);
	if (reached)
		smbdirect_failure_report(conn);

	smbdirect_regions_destroy(conn);
	smbdirect_slots_destroy(conn);
	smbdirect_recv_destroy(conn);
	smbdirect_handshake_destroy(conn);
	smbdirect_budget_settle(&conn->account);
	if (conn->pd)
		ib_dealloc_pd(conn->pd);
	/* Last, because it is what holds up the removal of the device. */
	if (conn->cm_id)
		smbdirect_cm_destroy_id(conn->cm_id);

	smbdirect_backlog_forget(conn);
	/* It stays in view for as long as a caller holds, or has forgotten, a region. */
	if (!conn->stats.regions_used)
		smbdirect_pernet_del_conn(conn);
	put_net(conn->net);
	memalloc_noio_restore(noio);
	/* Unloading waits for the workqueue. */
	if (whole->holds_module)
		module_put(THIS_MODULE);
	complete_all(&conn->released);
	smbdirect_conn_put(conn);
}

static void free_conn(struct smbdirect_conn *conn)
{
	smbdirect_recv_free(conn);
	smbdirect_budget_close(&conn->account);
	kfree(container_of(conn, struct whole_conn, conn));
}

static struct smbdirect_conn *assemble_conn(struct whole_conn *whole)
{
	struct smbdirect_conn *conn = &whole->conn;

	conn->slots = &whole->slots;
	conn->tx = &whole->tx;
	conn->rx = &whole->rx;
	conn->queue = &whole->queue;
	conn->transfers = &whole->transfers;
	conn->async = &whole->async;
	conn->regions = &whole->regions;
	conn->mrs = &whole->mrs;
	conn->second_qp = &whole->second_qp;
	conn->timer = &whole->timer;
	conn->path = &whole->path;
	conn->handshake = &whole->handshake;
	conn->dialler = &whole->dialler;

	smbdirect_slots_init(conn);
	smbdirect_send_init(conn);
	smbdirect_recv_init(conn);
	smbdirect_transfers_init(conn);
	smbdirect_async_init(conn);
	smbdirect_mrs_init(conn);
	smbdirect_trim_init(conn);
	smbdirect_timer_init(conn);
	smbdirect_path_init(conn);
	smbdirect_handshake_init(conn);
	return conn;
}

/*
 * The one reference is the teardown's. The caller completes setup_done, and
 * from here on gives up only by failing the connection. An incoming one takes
 * over the @account that it was admitted with.
 */
struct smbdirect_conn *
smbdirect_conn_alloc(struct net *net, const struct smbdirect_options *options,
		     const struct smbdirect_account *account)
{
	struct smbdirect_conn *conn;
	struct whole_conn *whole;

	whole = kzalloc_obj(*whole, GFP_KERNEL);
	if (!whole)
		return NULL;

	conn = assemble_conn(whole);
	spin_lock_init(&conn->lock);
	kref_init(&conn->ref);
	init_waitqueue_head(&conn->wait);
	init_waitqueue_head(&conn->tx_wait);
	init_waitqueue_head(&conn->rx_wait);
	INIT_DELAYED_WORK(&conn->teardown_work, tear_down_conn);
	conn->destruct = free_conn;
	init_completion(&conn->setup_done);
	init_completion(&conn->released);

	if (account)
		conn->account = *account;
	smbdirect_budget_charge(&conn->account, SMBDIRECT_COST_CONSUMER);

	conn->passive = account;
	conn->id = smbdirect_next_id();
	conn->born = jiffies;
	conn->net = get_net(net);
	conn->options = *options;
	conn->params = (struct smbdirect_params) {
		.fabric = options->fabric,
		.send_size = options->send_size,
		.recv_size = options->recv_size,
		.max_recv_message = options->max_message_size,
		.max_transfer_size = options->max_transfer_size,
		.send_credits = options->send_credits,
		.recv_credits = options->recv_credits,
		.initiator_depth = options->initiator_depth,
		.responder_resources = options->responder_resources,
		.keepalive_interval = options->keepalive_interval,
		.keepalive_timeout = options->keepalive_timeout,
	};
	smbdirect_pernet_add_conn(conn);
	return conn;
}

void smbdirect_conn_close(struct smbdirect_conn *conn)
{
	struct whole_conn *whole = container_of(conn, struct whole_conn, conn);
	bool in_background = false;

	smbdirect_conn_shutdown(conn);
	if (!wait_for_completion_timeout(&conn->released, CLOSE_WAIT)) {
		guard(spinlock_irq)(&conn->lock);
		in_background = may_linger_on(conn);
		/* The consumer may be unloaded before the teardown has finished. */
		if (in_background) {
			__module_get(THIS_MODULE);
			whole->holds_module = true;
		}
	}
	if (!in_background)
		wait_for_completion(&conn->released);
	smbdirect_conn_set_notify(conn, NULL, NULL);
	smbdirect_conn_put(conn);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_close);

void smbdirect_conn_stats(struct smbdirect_conn *conn,
			  struct smbdirect_stats *stats)
{
	int kind;

	guard(spinlock_irqsave)(&conn->lock);
	smbdirect_counters_update(conn);
	*stats = conn->stats;
	stats->send_credits = conn->credits.send;
	stats->recv_credits = conn->credits.peer;
	stats->recv_credit_target = conn->credits.target;
	stats->sends_pending = conn->slots->share.head - conn->slots->share.tail;
	stats->delivered_messages = smbdirect_path_delivered(conn).messages;
	stats->recv_buffers = conn->rx->owned;
	for (kind = 0; kind < SMBDIRECT_SLOT_KINDS; kind++)
		stats->send_buffers += conn->slots->pools[kind].owned;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_stats);

__poll_t smbdirect_conn_poll(struct smbdirect_conn *conn)
{
	__poll_t events = 0;

	guard(spinlock_irqsave)(&conn->lock);
	if (smbdirect_recv_readable(conn))
		events |= EPOLLIN;
	/* Until it is closed, the error of a connect may give way to a better one. */
	if (conn->error && (conn->stage >= SMBDIRECT_CONNECTED || !conn->unexplained ||
			    conn->state == SMBDIRECT_CLOSED))
		events |= EPOLLHUP;
	else if (conn->state == SMBDIRECT_CONNECTED && smbdirect_send_writable(conn))
		events |= EPOLLOUT;
	return events;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_poll);

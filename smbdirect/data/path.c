// SPDX-License-Identifier: GPL-2.0
/*
 * Asking the peer's device whether it has all that we sent.
 *
 * The probe is an RDMA Write of no bytes. It needs no credit, receive or rkey,
 * and the peer's software never sees it, so a peer that is merely slow answers
 * at once. An iWARP Write completes without an answer, so there it is a Read.
 * At most one is posted, in a place of its own.
 *
 * A connection that shows no sign of life for a tick is probed, which gives the
 * device something to retry. Most then give up by themselves. iWARP does not, and
 * rxe starts its time again at each post, so there is a limit here too. It counts
 * ticks, so that a host that was itself stopped does not blame the path.
 */

#include "../core/counters.h"
#include "path.h"
#include "send.h"
#include "transfer.h"

#define TICK		(3 * HZ / 2)
#define IB_TICKS	6
/* TCP backs off, and the probe waits behind a whole socket buffer. */
#define IWARP_TICKS	14
/* An unedited siw fails a probe that it gets in the middle of a long transfer. */
#define READ_AFTER	6

static bool probes_by_read(const struct smbdirect_conn *conn)
{
	return conn->params.fabric == SMBDIRECT_FABRIC_IWARP && conn->path->peer_answers_reads;
}

static void probe_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct smbdirect_conn *conn = cq->cq_context;
	struct smbdirect_path *path = conn->path;

	guard(spinlock_irqsave)(&conn->lock);
	if (!smbdirect_queue_check(conn, wc, "a probe of the path"))
		return;

	conn->queue->probed_at = 0;
	path->answers++;
	path->delivered = path->probed;
	conn->transfers->reads += probes_by_read(conn);
	smbdirect_transfers_kick(conn);
	smbdirect_latency_note(&conn->stats.keepalive_latency, path->posted_ns);
	smbdirect_queue_note_round_trip(conn, path->posted_ns, probes_by_read(conn));
	smbdirect_slots_retire(conn, path->covered);
	smbdirect_send_kick(conn, false);
	smbdirect_wake(conn, &conn->wait);
	smbdirect_conn_review_linger(conn);
	if (path->wanted) {
		path->wanted = false;
		smbdirect_notify(conn);
	}
}

static void post_probe(struct smbdirect_conn *conn)
{
	struct smbdirect_path *path = conn->path;
	bool read = probes_by_read(conn);

	lockdep_assert_held(&conn->lock);
	if (conn->queue->probed_at || !smbdirect_may_post(conn) || conn->transfers->reads < read)
		return;

	conn->transfers->reads -= read;
	conn->queue->probed_at = jiffies ?: 1;
	path->posted_ns = ktime_get_ns();
	path->covered = smbdirect_slots_cover(conn);
	path->probed = conn->slots->payloads;
	path->sge.lkey = conn->pd->local_dma_lkey;
	path->wr.wr = (struct ib_send_wr) {
		.wr_cqe = &path->cqe,
		.opcode = read ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE,
		.send_flags = IB_SEND_SIGNALED,
		.sg_list = &path->sge,
		.num_sge = read,
	};
	smbdirect_queue_post_send(conn, &path->wr.wr);
}

/* Have the first @payloads reached the peer? If that is not known, asks. */
bool smbdirect_path_confirm(struct smbdirect_conn *conn, u64 payloads)
{
	lockdep_assert_held(&conn->lock);
	if (conn->path->delivered >= payloads)
		return true;
	post_probe(conn);
	return false;
}

int smbdirect_conn_flush(struct smbdirect_conn *conn, long timeout)
{
	u64 payloads;
	int ret;

	guard(spinlock_irq)(&conn->lock);
	payloads = conn->slots->payloads;
	while (!smbdirect_path_confirm(conn, payloads)) {
		/* Until then, the answer may be behind the error. */
		if (conn->state == SMBDIRECT_CLOSED)
			return conn->error;
		ret = smbdirect_sleep(conn, &conn->wait, TASK_KILLABLE, &timeout);
		if (ret) {
			conn->path->wanted = true;
			return ret == -EAGAIN ? ret : -EINTR;
		}
	}
	return 0;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_flush);

static void path_tick(struct timer_list *timer)
{
	struct smbdirect_path *path = container_of(timer, struct smbdirect_path, timer);
	struct smbdirect_conn *conn = path->conn;
	u32 limit = conn->params.fabric == SMBDIRECT_FABRIC_IWARP ? IWARP_TICKS : IB_TICKS;
	u32 signs;

	guard(spinlock_irqsave)(&conn->lock);
	if (!smbdirect_may_post(conn))
		return;

	conn->stats.round_trip_us = conn->queue->least_trip_us ?: conn->stats.round_trip_us;
	conn->queue->least_trip_us = 0;

	signs = conn->stats.recv_fragments + conn->stats.recv_empty + conn->slots->signs_of_life +
		conn->transfers->completed + path->answers;
	path->silent_ticks = signs == path->seen ? path->silent_ticks + 1 : 0;
	path->seen = signs;
	if (path->silent_ticks > limit) {
		smbdirect_queue_fail_lost(conn, "a probe of the path");
		return;
	}
	if (path->silent_ticks >= (probes_by_read(conn) ? READ_AFTER : 1) || path->wanted)
		post_probe(conn);
	mod_timer(timer, jiffies + TICK);
}

void smbdirect_path_init(struct smbdirect_conn *conn)
{
	conn->path->conn = conn;
	conn->path->cqe.done = probe_done;
	timer_setup(&conn->path->timer, path_tick, 0);
}

void smbdirect_path_start(struct smbdirect_conn *conn)
{
	mod_timer(&conn->path->timer, jiffies + TICK);
}

void smbdirect_path_stop(struct smbdirect_conn *conn)
{
	timer_shutdown_sync(&conn->path->timer);
}

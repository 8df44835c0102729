// SPDX-License-Identifier: GPL-2.0
/*
 * Asking the peer's device whether it has all that we sent.
 *
 * The probe is an RDMA Write of no bytes. It needs no credit, receive or rkey,
 * and the peer's software never sees it, so a peer that is merely slow answers
 * at once. An iWARP Write completes without an answer, so there it is a Read.
 * At most one is posted, in a place of its own.
 *
 * It tells a flush that all has arrived, and gives the device something to retry
 * when timer.c suspects the path. With path_timeout off, none is sent: every chain
 * of Sends is signalled instead, and a flush waits for those completions.
 */

#include "../core/counters.h"
#include "path.h"
#include "send.h"
#include "transfer.h"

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
	smbdirect_conn_note_delivery(conn);
}

/*
 * A Read needs a place. A Write waits for all Reads, since an unedited rxe fails one that
 * is repeated after an empty Write. A fence will not do: when rxe retransmits a fenced
 * WR, it waits for the Reads behind it too, for ever.
 */
static bool must_wait_for_reads(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (probes_by_read(conn))
		return !conn->transfers->reads;
	return conn->params.fabric == SMBDIRECT_FABRIC_IB && conn->transfers->reads_begun;
}

void smbdirect_path_probe(struct smbdirect_conn *conn)
{
	struct smbdirect_path *path = conn->path;
	bool read = probes_by_read(conn);

	lockdep_assert_held(&conn->lock);
	conn->transfers->ahead_of_reads = NULL;
	if (!conn->params.path_timeout || conn->queue->probed_at || !smbdirect_may_post(conn))
		return;
	if (must_wait_for_reads(conn)) {
		conn->transfers->ahead_of_reads = smbdirect_path_probe;
		return;
	}

	conn->transfers->reads -= read;
	conn->queue->probed_at = jiffies ?: 1;
	path->posted_ns = ktime_get_ns();
	path->covered = smbdirect_slots_cover(conn);
	path->probed = conn->slots->sent;
	smbdirect_queue_make_empty(conn, &path->wr, &path->sge, read);
	path->wr.wr.wr_cqe = &path->cqe;
	smbdirect_queue_post_send(conn, &path->wr.wr);
}

struct smbdirect_tally smbdirect_path_delivered(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	return conn->params.path_timeout ? conn->path->delivered : conn->slots->completed;
}

/* Have the first @payloads reached the peer? If that is not known, asks. */
bool smbdirect_path_confirm(struct smbdirect_conn *conn, u64 payloads)
{
	lockdep_assert_held(&conn->lock);
	if (smbdirect_path_delivered(conn).payloads >= payloads)
		return true;
	smbdirect_path_probe(conn);
	smbdirect_queue_ring(conn);
	return false;
}

int smbdirect_conn_flush(struct smbdirect_conn *conn, long timeout)
{
	u64 payloads;
	int ret;

	guard(spinlock_irq)(&conn->lock);
	payloads = conn->slots->sent.payloads;
	while (!smbdirect_path_confirm(conn, payloads)) {
		/* Until then, the answer may be behind the error. */
		if (conn->state == SMBDIRECT_CLOSED)
			return conn->error;
		ret = smbdirect_sleep(conn, &conn->wait, TASK_KILLABLE, &timeout);
		if (ret) {
			conn->flush_wanted = true;
			return ret == -EAGAIN ? ret : -EINTR;
		}
	}
	return 0;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_flush);

void smbdirect_path_init(struct smbdirect_conn *conn)
{
	conn->path->cqe.done = probe_done;
}

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_QUEUE_H
#define _SMBDIRECT_DATA_QUEUE_H

#include "../core/conn.h"

#define SMBDIRECT_MAX_SENDS	255U

struct smbdirect_queue {
	/* How the send queue is shared out; fixed once the QP exists. */
	u32 send_wrs;
	u32 region_wrs;
	u32 transfer_wrs;
	u32 rw_contexts;
	u32 max_segment;		/* bytes in one scatter entry; whole pages */
	u32 max_inline;			/* bytes of a Send that go in the WR itself */
	bool splits_buffers;		/* a Send and a receive take two entries */
	size_t cost;			/* charged to the budget */

	struct ib_cqe unsignalled_cqe;

	/* Under conn->lock. */
	unsigned long probed_at;	/* 0 unless the path's probe is posted */
	u32 least_trip_us;		/* since the path's last tick; or 0 */
	u64 iovas;			/* handed out */
	struct ib_send_wr *deferred, *last_deferred;	/* for the next doorbell */
	u32 batches;			/* of deferred WRs that have been posted */
	bool held;			/* every WR is deferred */
};

/*
 * One user's part of the send queue. An unsignalled WR keeps its place until a
 * later one completes, so WRs are counted in sequence.
 */
struct smbdirect_share {
	u32 size;
	u32 head;	/* WRs posted */
	u32 signalled;	/* of them, up to the last that was signalled */
	u32 tail;	/* of them, known to be complete */
};

/* The completion of a signalled WR: its share's new tail. */
struct smbdirect_mark {
	struct ib_cqe cqe;
	u32 tail;
};

static inline u32 smbdirect_share_room(const struct smbdirect_share *share)
{
	return share->size - (share->head - share->tail);
}

/* Has the WR at @place, or a later one, been seen to complete? */
static inline bool smbdirect_share_has_passed(const struct smbdirect_share *share, u32 place)
{
	return share->head - place >= share->head - share->tail;
}

/* Counts one WR. A full share always has a signalled one in flight. */
static inline void smbdirect_share_take(struct smbdirect_conn *conn,
					struct smbdirect_share *share,
					struct ib_send_wr *wr,
					struct smbdirect_mark *mark, bool signal)
{
	lockdep_assert_held(&conn->lock);
	share->head++;
	if (signal || share->head - share->signalled >= share->size / 2) {
		share->signalled = share->head;
		mark->tail = share->head;
		wr->wr_cqe = &mark->cqe;
		wr->send_flags = IB_SEND_SIGNALED;
	} else {
		wr->wr_cqe = &conn->queue->unsignalled_cqe;
		wr->send_flags = 0;
	}
}

struct ib_cq *smbdirect_queue_alloc_cq(struct smbdirect_conn *conn, const struct ib_qp_cap *cap);
void smbdirect_queue_free_cq(struct ib_cq *cq);
size_t smbdirect_queue_cost(const struct ib_device *device,
			    const struct smbdirect_options *options);
int smbdirect_queue_create(struct smbdirect_conn *conn);
void smbdirect_queue_drain(struct smbdirect_conn *conn);
void smbdirect_queue_destroy(struct smbdirect_conn *conn);
void smbdirect_queue_fail_lost(struct smbdirect_conn *conn, const char *what);
void smbdirect_queue_blame_path(struct smbdirect_conn *conn);
void smbdirect_queue_fail_wc(struct smbdirect_conn *conn, const struct ib_wc *wc, const char *what);
void smbdirect_queue_note_round_trip(struct smbdirect_conn *conn, u64 posted_ns, bool is_read);
u32 smbdirect_queue_take_round_trip(struct smbdirect_conn *conn);
void smbdirect_queue_assign_iova(struct smbdirect_conn *conn, struct ib_mr *mr);
void smbdirect_queue_make_empty(const struct smbdirect_conn *conn, struct ib_rdma_wr *wr,
				struct ib_sge *sge, bool read);
void smbdirect_queue_hold(struct smbdirect_conn *conn);
void smbdirect_queue_resume(struct smbdirect_conn *conn);
int smbdirect_queue_post_on(struct smbdirect_conn *conn, struct ib_qp *qp, struct ib_send_wr *wr);
void smbdirect_queue_defer(struct smbdirect_conn *conn, struct ib_send_wr *wr);
int smbdirect_queue_ring(struct smbdirect_conn *conn);
int smbdirect_queue_post_send(struct smbdirect_conn *conn, struct ib_send_wr *wr);
int smbdirect_queue_post_recv(struct smbdirect_conn *conn, struct ib_recv_wr *wr);

/* Returns true for a good completion; a bad one means the end of the connection. */
static inline bool smbdirect_queue_check(struct smbdirect_conn *conn, const struct ib_wc *wc,
					 const char *what)
{
	lockdep_assert_held(&conn->lock);
	if (likely(wc->status == IB_WC_SUCCESS))
		return true;
	smbdirect_queue_fail_wc(conn, wc, what);
	return false;
}

#endif /* _SMBDIRECT_DATA_QUEUE_H */

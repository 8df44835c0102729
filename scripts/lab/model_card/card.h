/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A model of a RoCE v2 card, for kernel consumers within one guest:
 *
 *	rdma link add card0 type card netdev dummy0
 *
 * Posting only queues a WR and rings a doorbell. The engine, a tasklet, runs the
 * queues later with memcpy() and raises the interrupts. Where the verbs leave a
 * card a choice, this one takes the less forgiving. It has no packets, and a
 * doorbell, a bus access or an interrupt costs nothing: it counts them instead.
 */
#ifndef _MODEL_CARD_H
#define _MODEL_CARD_H

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <rdma/ib_verbs.h>

#define MAX_WR		32768
#define MAX_SGE		30
#define MAX_INLINE	512
#define MAX_READS	16
#define MAX_MR_PAGES	65536
#define DMA_LKEY	0x100
#define GSI_QPN		1

enum card_count {
	C_send_doorbells, C_recv_doorbells, C_recv, C_send, C_send_inv, C_write, C_read, C_reg_mr,
	C_local_inv, C_inlined, C_fenced, C_send_cqes, C_recv_cqes, C_flushed, C_interrupts,
	C_polls, C_send_sges, C_recv_sges, C_mr_pages, C_bytes, C_alloc_mr, C_dereg_mr,
	C_create_qp, C_modify_qp, C_destroy_qp, C_lost, C_faults, NR_COUNTS
};

enum card_end { ACTIVE, PASSIVE, OTHER, NR_ENDS };

struct card {
	struct ib_device ib;
};

/* Which end a PD serves shows only when a QP connects: until then it counts by itself. */
struct card_pd {
	struct ib_pd ib;
	u64 *counts, early[NR_COUNTS];
};

struct card_ah {
	struct ib_ah ib;
	union ib_gid from, to;
	u16 vlan;
	u32 gsi;	/* the index of QP 1 on the card that has @to; or 0 */
};

/* The driver fills @staged. The card sees none of it until a REG_MR runs. */
struct card_mr {
	struct ib_mr ib;
	u32 room, nr_staged, key, access, page_shift;
	u64 iova, length, *staged, *pages;
	bool valid;
};

struct card_cqe {
	struct ib_wc wc;
	struct card_ring *ring;
	u32 tail;	/* what polling this makes the ring's */
};

struct card_cq {
	struct ib_cq ib;
	struct list_head raised;
	struct card_cqe *entries;
	u32 head, tail, mask;
	bool armed, solicited_only, overrun;
};

struct card_wqe {
	u64 id, address, length;
	enum ib_wr_opcode opcode;
	u32 flags, key;
	union {
		struct { u32 access, page_shift, nr_pages; } reg;
		struct { union ib_gid from, to; u32 index; u16 vlan; } ud;
	};
	struct ib_sge sge[];	/* or inline data */
};

/* tail <= done <= next <= head: polled, acknowledged, started, posted. */
struct card_ring {
	void *entries;
	u32 head, next, done, tail, size, mask, stride;
};

struct card_qp {
	struct ib_qp ib;
	struct list_head rung;
	struct card_ring sq, rq;
	struct ib_qp_cap cap;
	struct hrtimer timer;
	enum ib_qp_state state;
	enum ib_event_type event;
	u32 index, peer, access, reads, max_reads, max_peer_reads, timeout, retries;
	ktime_t give_up, ack_due;
	bool signal_all, has_event;
};

/* Memory that has passed its checks. With no MR, @address is a kernel address. */
struct card_span {
	struct card_mr *mr;
	u64 address, length;
};

/* Guards the state of every card: this is a model for counting, not for scaling. */
extern spinlock_t card_lock;
/* By index, which is the QP's number unless that is 1. */
extern struct xarray card_qps;
extern bool card_roomy;

#define to_card(kind, p)	container_of(p, struct card_##kind, ib)
#define COUNT(object, name)	(to_card(pd, (object)->ib.pd)->counts[C_##name])

#define card_complain(qp, level, format, ...) do {					\
	struct card_qp *__qp = (qp);							\
											\
	COUNT(__qp, faults)++;								\
	pr_err_ratelimited(level " on QP %u: " format "\n", __qp->ib.qp_num, ##__VA_ARGS__);	\
} while (0)

/* What a correct consumer never causes, whatever its peer does. The lab fails the test. */
#define fault(qp, ...)		card_complain(qp, "BUG: fault", __VA_ARGS__)
/* What a peer can cause, so that a test may do it on purpose. */
#define refuse(qp, ...)		card_complain(qp, "refusal", __VA_ARGS__)

static inline struct card_wqe *wqe_at(struct card_ring *ring, u32 index)
{
	return ring->entries + (size_t)(index & ring->mask) * ring->stride;
}

static inline bool is_receiving(const struct card_qp *qp)
{
	return qp && (qp->state == IB_QPS_RTR || qp->state == IB_QPS_RTS);
}

/* engine.c: under card_lock, but for the last three */
void card_wake_engine(struct card_qp *qp);
void card_break_qp(struct card_qp *qp, enum ib_event_type event);
void card_raise(struct card_cq *cq);
enum hrtimer_restart card_timer_expired(struct hrtimer *timer);
void card_await_engine(void);
void card_stop_engine(void);

/* wire.c: under card_lock */
enum ib_wc_status card_run_datagram(struct card_qp *qp, struct card_wqe *wqe);
enum ib_wc_status card_run_connected(struct card_qp *qp, struct card_wqe *wqe);

/* mr.c: the verbs, and then what runs under card_lock */
struct ib_mr *card_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 pages);
int card_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata);
int card_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int nents, unsigned int *offset);
enum ib_wc_status card_run_reg_mr(struct card_qp *qp, struct card_wqe *wqe);
bool card_invalidate(struct card_qp *qp, u32 key);
const char *card_check_key(struct card_qp *qp, u32 key, u32 access, struct card_span *span);
bool card_check_sges(struct card_qp *qp, struct card_wqe *wqe, u64 length, u32 access,
		     struct card_span *span, u64 *fetched);
void card_copy_spans(struct card_span *to, struct card_span *from, u64 length);

/* cq.c: the same */
int card_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
		   struct uverbs_attr_bundle *attrs);
int card_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata);
int card_poll_cq(struct ib_cq *ibcq, int most, struct ib_wc *wc);
int card_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags);
void card_complete_send(struct card_qp *qp, enum ib_wc_status status);
void card_complete_recv(struct card_qp *qp, struct ib_wc *wc, bool solicited);

/* qp.c */
int card_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *attr, struct ib_udata *udata);
int card_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata);
int card_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
		  struct ib_qp_init_attr *init);
int card_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata);

/* post.c */
int card_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr, const struct ib_send_wr **bad);
int card_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad);

/* counts.c */
void card_command(struct ib_pd *pd, enum card_count which);
void card_settle_counts(struct card_pd *pd, enum card_end end);
void card_count_engine_run(u64 ns);
void card_counts_init(void);
void card_counts_exit(void);

#endif /* _MODEL_CARD_H */

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The controls of the seam, which only the fault tests' build of smbdirect.ko
 * has. It stands between the transport and the kernel, where it fails or stalls
 * calls, holds back completions and events, and audits what passes. On a device
 * that bears the id of a card's driver, it also does what that driver would.
 */
#ifndef _SMBDIRECT_SEAM_H
#define _SMBDIRECT_SEAM_H

#include <rdma/rdma_cm.h>

enum seam_call {
	SEAM_ALLOC		= BIT(0),
	SEAM_CREATE_ID		= BIT(1),
	SEAM_SET_UP_ID		= BIT(2),	/* options, bind and listen */
	SEAM_RESOLVE_ADDR	= BIT(3),
	SEAM_RESOLVE_ROUTE	= BIT(4),
	SEAM_CONNECT		= BIT(5),
	SEAM_ACCEPT		= BIT(6),
	SEAM_CREATE_QUEUE	= BIT(7),	/* PD, CQ and QP */
	SEAM_ALLOC_MR		= BIT(8),
	SEAM_MAP_MR		= BIT(9),
	SEAM_MAP_SINGLE		= BIT(10),
	SEAM_MAP_SG		= BIT(11),
	SEAM_RW_INIT		= BIT(12),
	SEAM_POST_SEND		= BIT(13),	/* once for each request of a chain */
	SEAM_POST_RECV		= BIT(14),
	SEAM_ANY_CALL		= BIT(15) - 1,
	SEAM_DESTROY_CLIENT_QP	= BIT(15),	/* cannot fail, but can stall */
};

/* Whose calls count: those of the task that sets the trap, or the rest. */
enum seam_caller { SEAM_ANYONE, SEAM_MYSELF, SEAM_OTHERS };

enum seam_side {
	SEAM_CLIENT	= BIT(0),
	SEAM_SERVER	= BIT(1),
	SEAM_LISTENER	= BIT(2),
};

/* The @nth of @calls, counted from 1, fails for lack of memory. */
void seam_fail(unsigned int calls, enum seam_caller caller, unsigned int nth);

/* Every one of @calls fails. */
void seam_fail_all(unsigned int calls);

/* The @nth of @calls, which must be able to sleep, waits for seam_disarm(). */
void seam_stall(unsigned int calls, enum seam_caller caller, unsigned int nth);

/* The call that the trap has caught, or 0; and the code that made it. */
unsigned int seam_caught(void);
void *seam_caught_at(void);

/* Removes the trap, and returns seam_caught(). */
unsigned int seam_disarm(void);

/* Holds back completions on these sides, and delivers all others in order. */
void seam_hold_completions(unsigned int send_sides, unsigned int recv_sides);

/* Holds back @event on @sides; with no side, delivers what was held. */
void seam_hold_event(unsigned int sides, enum rdma_cm_event_type event);

/* Makes connect requests name this IPv4 address as their source; 0 stops that. */
void seam_rename_peers(__be32 address);

/* Returns how many endpoints were given the event. */
unsigned int seam_inject_event(unsigned int sides, enum rdma_cm_event_type event,
			       int status);

/* Makes the next completion on a send queue of @sides report @status. */
void seam_spoil_completion(unsigned int sides, enum ib_wc_status status);

/*
 * Refuses the next @times moves of a client's QP to ERROR. Meanwhile a drain does
 * nothing, and held completions come as the QP is destroyed.
 */
void seam_refuse_stop(unsigned int times);

/* Maps as swiotlb can: nothing is merged, and each entry starts a page. */
void seam_bounce(bool on);

/* As a full swiotlb: transfers can have only this many bytes mapped at once. 0 for no limit. */
void seam_limit_mappings(size_t bytes);

/* Refuses a QP that asks for inline data. */
void seam_refuse_inline(bool on);

/* Has a mapping that fails on hns set the MR's length first. */
void seam_fail_mapping_late(bool on);

enum seam_counter {
	/* What the transport holds now. */
	SEAM_ALLOCATIONS,
	SEAM_IDS,
	SEAM_PDS,
	SEAM_CQS,
	SEAM_QPS,
	SEAM_MRS,
	SEAM_MAPPINGS,
	SEAM_RW_CONTEXTS,
	SEAM_HELD_COMPLETIONS,
	SEAM_HELD_EVENTS,
	SEAM_NR_LEVELS,

	/* What has happened since seam_clear(). */
	SEAM_VIOLATIONS = SEAM_NR_LEVELS,
	SEAM_REQUESTS,		/* Negotiate Requests posted */
	SEAM_RESPONSES,
	SEAM_SERVER_SENDS,	/* its responses among them */
	SEAM_SERVER_RECEIVES,	/* completions delivered */
	SEAM_CREDITS_GRANTED,
	SEAM_MERGED_ENTRIES,
	SEAM_INLINE_SENDS,
	SEAM_UNFLUSHED,		/* signalled requests that outlived the drain */
	SEAM_PEAK_PERCENT,	/* how full a send queue has been */
	SEAM_PEAK_SGE,
	SEAM_LATEST_MR_PAGES,
	SEAM_CONTIGUOUS,	/* allocations that need pages side by side */
	SEAM_NR_COUNTERS,
};

int seam_count(enum seam_counter counter);
void seam_clear(void);

/* The first rule that the transport broke since seam_clear(), or "". */
const char *seam_violation(void);

#endif /* _SMBDIRECT_SEAM_H */

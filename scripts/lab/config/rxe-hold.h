/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Goes ahead of rxe_recv.c and rxe_pool.c in the preemptible kernels. rxe queues a
 * packet, which has its only reference to the QP, and then wakes that QP. If it is
 * preempted in between, as it can be in loopback, the QP may be gone.
 */
#include "rxe.h"

static inline void queue_holding(void (*queue)(struct rxe_qp *qp, struct sk_buff *skb),
				 struct rxe_qp *qp, struct sk_buff *skb)
{
	rxe_get(qp);
	queue(qp, skb);
	rxe_put(qp);
}

#define rxe_resp_queue_pkt(qp, skb)	queue_holding(rxe_resp_queue_pkt, qp, skb)
#define rxe_comp_queue_pkt(qp, skb)	queue_holding(rxe_comp_queue_pkt, qp, skb)

/* It also looks objects up under RCU, but frees them with no grace period. */
#define rcu_read_lock()		rcu_read_lock_sched()
#define rcu_read_unlock()	rcu_read_unlock_sched()

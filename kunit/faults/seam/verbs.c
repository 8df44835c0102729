// SPDX-License-Identifier: GPL-2.0
/*
 * Queues as strict as a card's. Every request is followed from its post to its
 * completion, and keeps its place in the queue until then; an unsignalled one,
 * until a later one has completed.
 */

#include <linux/unaligned.h>
#include <linux/xarray.h>

#include "wrappers.h"

/* From [MS-SMBD] 2.2, and not from the code under test. */
#define RESPONSE_SIZE		32
#define RESPONSE_GRANT_AT	10
#define DATA_GRANT_AT		2
#define VERSION			0x0100

struct queue {
	struct list_head posted;
	struct list_head held;
	struct list_head failed;	/* kept, as they may complete again */
	unsigned int depth;
	unsigned int capacity;
	unsigned int *held_sides;
};

/* A queue pair, and the completion queue that it has to itself. */
struct pair {
	struct ib_cq *cq;
	unsigned int cq_capacity;
	u32 max_inline;
	enum seam_side side;
	spinlock_t delivery;	/* one handler at a time; outside the transport's lock */
	spinlock_t lock;	/* covers the rest; inside the transport's lock */
	struct queue send, recv;
	bool draining;
	bool refused_stop;
	u64 sends, receives, granted;
};

/* What is mapped for a Send or a receive. */
struct buffers {
	int count;
	u64 addr[2];
};

struct request {
	struct list_head node;
	struct list_head held_node;
	struct pair *pair;
	struct queue *queue;
	struct ib_cqe cqe, *real_cqe;
	struct ib_wc wc;
	bool signalled;
	struct buffers buffers;
	const struct ib_mr *mr;		/* of a REG_MR */
};

static DEFINE_XARRAY(pairs);
static DEFINE_MUTEX(walk_lock);		/* keeps pairs from being freed */
static unsigned int held_sends, held_receives, spoiled_sides;
static enum ib_wc_status spoiled_status;
static atomic_t stop_refusals;
static bool refusing_inline;

static struct pair *pair_of(struct ib_cq *cq)
{
	return xa_load(&pairs, seam_key(cq));
}

static void end_buffers(struct buffers *buffers)
{
	while (buffers->count)
		seam_dma_end(buffers->addr[--buffers->count]);
}

static bool begin_buffers(struct buffers *buffers, const struct ib_sge *sge, int count,
			  enum dma_data_direction dir)
{
	for (; buffers->count < count; sge++) {
		if (buffers->count == ARRAY_SIZE(buffers->addr) || !seam_dma_begin(sge, dir)) {
			end_buffers(buffers);
			return false;
		}
		buffers->addr[buffers->count++] = sge->addr;
	}
	return true;
}

/* Under the pair's lock. */
static void retire(struct request *request)
{
	end_buffers(&request->buffers);
	request->queue->depth--;
	if (request->wc.status != IB_WC_SUCCESS) {
		list_move(&request->node, &request->queue->failed);
		return;
	}
	list_del(&request->node);
	kfree(request);
}

/* Under the pair's lock. siw may complete a Send ahead of an earlier Read. */
static void retire_unsignalled(struct request *last)
{
	struct request *request, *next;

	list_for_each_entry_safe(request, next, &last->queue->posted, node) {
		if (request == last)
			break;
		if (!request->signalled)
			retire(request);
	}
}

static void deliver(struct request *request)
{
	struct pair *pair = request->pair;
	bool is_send = request->queue == &pair->send;
	struct ib_wc wc = request->wc;

	wc.wr_cqe = request->real_cqe;
	scoped_guard(spinlock_irqsave, &pair->lock) {
		if (is_send && wc.status == IB_WC_SUCCESS)
			retire_unsignalled(request);
		retire(request);
	}
	if (is_send && READ_ONCE(spoiled_sides) & pair->side && xchg(&spoiled_sides, 0))
		wc.status = spoiled_status;
	if (wc.status != IB_WC_SUCCESS) {
		/* Of a failed completion, a card defines little but the status. */
		wc.opcode = is_send ? IB_WC_RECV : IB_WC_SEND;
		wc.byte_len = U32_MAX;
		wc.wc_flags = ~0;
	} else if (!is_send && pair->side == SEAM_SERVER) {
		seam_add(SEAM_SERVER_RECEIVES, 1);
	}
	wc.wr_cqe->done(pair->cq, &wc);
}

static void completed(struct ib_cq *cq, struct ib_wc *wc)
{
	struct request *request = container_of(wc->wr_cqe, struct request, cqe);
	struct queue *queue = request->queue;
	struct pair *pair = request->pair;

	guard(spinlock_irqsave)(&pair->delivery);
	/* siw flushes a Read twice if it has taken it up, but not begun to send it. */
	if (request->wc.status != IB_WC_SUCCESS) {
		wc->wr_cqe = request->real_cqe;
		if (list_empty(&queue->held))
			wc->wr_cqe->done(cq, wc);
		return;
	}
	request->wc = *wc;
	if (list_empty(&queue->held) && !(READ_ONCE(*queue->held_sides) & pair->side)) {
		deliver(request);
		return;
	}
	request->signalled = true;
	list_add_tail(&request->held_node, &queue->held);
	seam_add(SEAM_HELD_COMPLETIONS, 1);
}

static void release(struct pair *pair, struct queue *queue)
{
	struct request *request, *next;

	guard(spinlock_irqsave)(&pair->delivery);
	list_for_each_entry_safe(request, next, &queue->held, held_node) {
		list_del(&request->held_node);
		deliver(request);
		seam_add(SEAM_HELD_COMPLETIONS, -1);
	}
}

void seam_hold_completions(unsigned int send_sides, unsigned int recv_sides)
{
	unsigned long key;
	struct pair *pair;

	guard(mutex)(&walk_lock);
	WRITE_ONCE(held_sends, send_sides);
	WRITE_ONCE(held_receives, recv_sides);
	xa_for_each(&pairs, key, pair) {
		if (!(send_sides & pair->side))
			release(pair, &pair->send);
		if (!(recv_sides & pair->side))
			release(pair, &pair->recv);
	}
}
EXPORT_SYMBOL_GPL(seam_hold_completions);

void seam_spoil_completion(unsigned int sides, enum ib_wc_status status)
{
	spoiled_status = status;
	xchg(&spoiled_sides, sides);
}
EXPORT_SYMBOL_GPL(seam_spoil_completion);

/* Puts our completion in the place of *@cqe. */
static struct request *admit(struct pair *pair, struct queue *queue, struct ib_cqe **cqe,
			     bool signalled, struct buffers *buffers)
{
	struct request *request = kzalloc_obj(*request, GFP_ATOMIC);

	if (!request) {
		end_buffers(buffers);
		return NULL;
	}
	request->pair = pair;
	request->queue = queue;
	request->signalled = signalled;
	request->buffers = *buffers;
	request->real_cqe = *cqe;
	request->cqe.done = completed;
	*cqe = &request->cqe;

	guard(spinlock_irqsave)(&pair->lock);
	list_add_tail(&request->node, &queue->posted);
	if (pair->draining)
		seam_violated("a request was posted after the drain");
	if (++queue->depth >= queue->capacity)
		seam_violated("%u requests in a queue of %u leave no room for the drain",
			      queue->depth, queue->capacity);
	if (queue == &pair->send)
		seam_peak(SEAM_PEAK_PERCENT, queue->depth * 100 / queue->capacity);
	return request;
}

static void withdraw(struct request *request)
{
	guard(spinlock_irqsave)(&request->pair->lock);
	retire(request);
}

/* Reads a Send as the device would. */
static void audit_message(struct pair *pair, const struct ib_sge *sge)
{
	const void *message = ib_virt_dma_to_ptr(sge->addr);
	u16 granted = 0;

	guard(spinlock_irqsave)(&pair->lock);
	if (pair->sends++) {
		granted = get_unaligned_le16(message + DATA_GRANT_AT);
	} else if (pair->side == SEAM_CLIENT) {
		seam_add(SEAM_REQUESTS, 1);
	} else if (sge->length == RESPONSE_SIZE && get_unaligned_le16(message) == VERSION) {
		granted = get_unaligned_le16(message + RESPONSE_GRANT_AT);
		seam_add(SEAM_RESPONSES, 1);
	} else {
		seam_violated("a listener's first message is not the Negotiate Response");
	}
	seam_add(SEAM_SERVER_SENDS, pair->side == SEAM_SERVER);
	seam_add(SEAM_CREDITS_GRANTED, granted);

	/* The first receive is for the Negotiate message. */
	pair->granted += granted;
	if (pair->granted >= pair->receives)
		seam_violated("%llu credits were granted for %llu receives",
			      pair->granted, pair->receives - 1);
}

static void audit_entries(const struct ib_device_attr *attrs, const struct ib_send_wr *wr)
{
	bool is_read = wr->opcode == IB_WR_RDMA_READ || wr->opcode == IB_WR_RDMA_READ_WITH_INV;
	int most = is_read ? attrs->max_sge_rd : attrs->max_send_sge;

	if (wr->num_sge > most)
		seam_violated("a request has %d scatter entries, and the device %d",
			      wr->num_sge, most);
	seam_peak(SEAM_PEAK_SGE, wr->num_sge);
}

static void audit_empty(const struct ib_device *device, const struct ib_send_wr *wr)
{
	bool is_read = wr->opcode == IB_WR_RDMA_READ;

	if ((!is_read && wr->opcode != IB_WR_RDMA_WRITE) || (wr->num_sge && wr->sg_list->length))
		return;
	if (rdma_wr(wr)->rkey < 2 || (is_read && wr->sg_list->lkey < 2))
		seam_violated("an empty Read or Write has a key that Chelsio's cards mistake");
	if (!is_read && wr->num_sge != (device->ops.driver_id == RDMA_DRIVER_BNXT_RE))
		seam_violated("an empty Write needs an entry on bnxt_re, and none elsewhere");
}

static bool takes_inline(const struct pair *pair, const struct ib_qp *qp,
			 const struct ib_send_wr *wr)
{
	enum rdma_driver_id driver = qp->device->ops.driver_id;

	if (driver == RDMA_DRIVER_BNXT_RE || driver == RDMA_DRIVER_HNS)
		seam_violated("this driver would corrupt inline data");
	if (wr->num_sge != 1 || wr->sg_list->length > pair->max_inline) {
		seam_violated("%u bytes are too many to be inline", wr->sg_list->length);
		return false;
	}
	if (seam_is_dma_address(wr->sg_list->addr))
		seam_violated("inline data has a DMA address, which the driver cannot read");
	seam_add(SEAM_INLINE_SENDS, 1);
	return true;
}

static int post_one_send(struct pair *pair, struct ib_qp *qp, struct ib_send_wr *wr)
{
	struct ib_send_wr *next = wr->next;
	struct ib_cqe *cqe = wr->wr_cqe;
	struct buffers buffers = {};
	struct request *request;
	int ret;

	audit_entries(&qp->device->attrs, wr);
	audit_empty(qp->device, wr);
	if (wr->opcode == IB_WR_REG_MR && virt_addr_valid((void *)(uintptr_t)reg_wr(wr)->mr->iova))
		seam_violated("an MR shows the peer a kernel address");
	if (wr->opcode == IB_WR_LOCAL_INV && qp->device->ops.driver_id == RDMA_DRIVER_HNS)
		return -EINVAL;
	if (wr->opcode == IB_WR_SEND || wr->opcode == IB_WR_SEND_WITH_INV) {
		if (wr->send_flags & IB_SEND_INLINE ? !takes_inline(pair, qp, wr) :
		    !begin_buffers(&buffers, wr->sg_list, wr->num_sge, DMA_TO_DEVICE))
			return -EFAULT;
		audit_message(pair, wr->sg_list);
	}
	request = admit(pair, &pair->send, &wr->wr_cqe, wr->send_flags & IB_SEND_SIGNALED,
			&buffers);
	if (!request)
		return -ENOMEM;
	if (wr->opcode == IB_WR_REG_MR)
		request->mr = reg_wr(wr)->mr;

	wr->next = NULL;
	ret = ib_post_send(qp, wr, NULL);
	wr->next = next;
	wr->wr_cqe = cqe;
	if (ret)
		withdraw(request);
	return ret;
}

int seam_post_send(struct ib_qp *qp, struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct pair *pair = pair_of(qp->send_cq);
	int ret = 0;

	for (; wr && !ret; wr = wr->next) {
		ret = seam_fails(SEAM_POST_SEND) ? -ENOMEM : post_one_send(pair, qp, wr);
		if (ret && bad)
			*bad = wr;
	}
	return ret;
}
EXPORT_SYMBOL_GPL(seam_post_send);

static int post_one_recv(struct pair *pair, struct ib_qp *qp, struct ib_recv_wr wr)
{
	struct buffers buffers = {};
	struct request *request;
	int ret;

	if (wr.num_sge > qp->device->attrs.max_recv_sge)
		seam_violated("a receive has more scatter entries than the device");
	if (!begin_buffers(&buffers, wr.sg_list, wr.num_sge, DMA_FROM_DEVICE))
		return -EFAULT;
	request = admit(pair, &pair->recv, &wr.wr_cqe, true, &buffers);
	if (!request)
		return -ENOMEM;

	wr.next = NULL;
	ret = ib_post_recv(qp, &wr, NULL);
	if (ret) {
		withdraw(request);
		return ret;
	}
	guard(spinlock_irqsave)(&pair->lock);
	pair->receives++;
	return 0;
}

int seam_post_recv(struct ib_qp *qp, struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	struct pair *pair = pair_of(qp->recv_cq);
	int ret = 0;

	for (; wr && !ret; wr = wr->next) {
		ret = seam_fails(SEAM_POST_RECV) ? -ENOMEM : post_one_recv(pair, qp, *wr);
		if (ret && bad)
			*bad = wr;
	}
	return ret;
}
EXPORT_SYMBOL_GPL(seam_post_recv);

void seam_refuse_stop(unsigned int times)
{
	atomic_set(&stop_refusals, times);
}
EXPORT_SYMBOL_GPL(seam_refuse_stop);

static bool refuses_stop(struct pair *pair)
{
	pair->refused_stop = pair->side == SEAM_CLIENT &&
			     atomic_dec_if_positive(&stop_refusals) >= 0;
	return pair->refused_stop;
}

int seam_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask)
{
	if (attr->qp_state == IB_QPS_ERR && refuses_stop(pair_of(qp->send_cq)))
		return -EINVAL;
	return ib_modify_qp(qp, attr, mask);
}

void seam_drain_qp(struct ib_qp *qp)
{
	struct pair *pair = pair_of(qp->send_cq);
	struct request *request;

	if (refuses_stop(pair)) {
		seam_violated("a drain that cannot work would draw the RDMA core's warning");
		return;
	}
	scoped_guard(spinlock_irqsave, &pair->lock)
		pair->draining = true;
	ib_drain_qp(qp);
	/* The drain's own completions came after these. */
	release(pair, &pair->send);
	release(pair, &pair->recv);

	guard(spinlock_irqsave)(&pair->lock);
	list_for_each_entry(request, &pair->send.posted, node)
		seam_add(SEAM_UNFLUSHED, request->signalled);
}
EXPORT_SYMBOL_GPL(seam_drain_qp);

static struct pair *audit_qp(const struct ib_device *device, const struct ib_qp_init_attr *attr)
{
	const struct ib_device_attr *attrs = &device->attrs;
	struct pair *pair = pair_of(attr->send_cq);
	const struct ib_qp_cap cap = attr->cap;

	if (max(cap.max_send_wr, cap.max_recv_wr) > attrs->max_qp_wr ||
	    cap.max_send_sge > attrs->max_send_sge || cap.max_recv_sge > attrs->max_recv_sge)
		seam_violated("the queue pair is larger than the device allows");
	if (cap.max_send_wr + cap.max_recv_wr > pair->cq_capacity)
		seam_violated("the completion queue is smaller than the queues that feed it");

	/* Not what the driver rounds them up to. */
	pair->send.capacity = cap.max_send_wr;
	pair->recv.capacity = cap.max_recv_wr;
	return pair;
}

/* One that no connection manager knows, and that is on neither side. */
struct ib_qp *seam_create_lone_qp(struct ib_pd *pd, struct ib_qp_init_attr *attr)
{
	struct ib_qp *qp;

	audit_qp(pd->device, attr);
	qp = seam_fails(SEAM_CREATE_QUEUE) ? ERR_PTR(-ENOMEM) : ib_create_qp(pd, attr);
	seam_add(SEAM_QPS, !IS_ERR(qp));
	return qp;
}

void seam_destroy_lone_qp(struct ib_qp *qp)
{
	seam_add(SEAM_QPS, -!ib_destroy_qp(qp));
}

void seam_refuse_inline(bool on)
{
	refusing_inline = on;
}
EXPORT_SYMBOL_GPL(seam_refuse_inline);

int seam_create_qp(struct rdma_cm_id *id, struct ib_pd *pd, struct ib_qp_init_attr *attr)
{
	struct pair *pair = audit_qp(id->device, attr);
	int ret;

	pair->side = seam_side_of(id);
	if (refusing_inline && attr->cap.max_inline_data)
		return -EINVAL;
	ret = seam_fails(SEAM_CREATE_QUEUE) ? -ENOMEM : rdma_create_qp(id, pd, attr);
	pair->max_inline = attr->cap.max_inline_data;
	seam_add(SEAM_QPS, !ret);
	return ret;
}
EXPORT_SYMBOL_GPL(seam_create_qp);

void seam_destroy_qp(struct rdma_cm_id *id)
{
	struct pair *pair = pair_of(id->qp->send_cq);

	if (pair->side == SEAM_CLIENT)
		seam_fails(SEAM_DESTROY_CLIENT_QP);
	if (pair->refused_stop) {
		ib_drain_qp(id->qp);
		release(pair, &pair->send);
		release(pair, &pair->recv);
	} else if (!pair->draining) {
		seam_violated("a queue pair was destroyed without a drain");
	}
	rdma_destroy_qp(id);
	seam_add(SEAM_QPS, -1);
}
EXPORT_SYMBOL_GPL(seam_destroy_qp);

static void init_queue(struct queue *queue, unsigned int *held_sides)
{
	INIT_LIST_HEAD(&queue->posted);
	INIT_LIST_HEAD(&queue->held);
	INIT_LIST_HEAD(&queue->failed);
	queue->held_sides = held_sides;
}

struct ib_cq *seam_alloc_cq(struct ib_device *device, void *context, int entries,
			    enum ib_poll_context poll)
{
	struct pair *pair;
	struct ib_cq *cq;

	if (entries > device->attrs.max_cqe)
		seam_violated("the completion queue is larger than the device allows");
	if (seam_fails(SEAM_CREATE_QUEUE))
		return ERR_PTR(-ENOMEM);
	cq = ib_alloc_cq_any(device, context, entries, poll);
	if (IS_ERR(cq))
		return cq;

	pair = kzalloc_obj(*pair, GFP_KERNEL | __GFP_NOFAIL);
	pair->cq = cq;
	pair->cq_capacity = entries;
	spin_lock_init(&pair->delivery);
	spin_lock_init(&pair->lock);
	init_queue(&pair->send, &held_sends);
	init_queue(&pair->recv, &held_receives);
	xa_store(&pairs, seam_key(cq), pair, GFP_KERNEL | __GFP_NOFAIL);
	seam_add(SEAM_CQS, 1);
	return cq;
}
EXPORT_SYMBOL_GPL(seam_alloc_cq);

static void empty_queue(struct pair *pair, struct queue *queue)
{
	struct request *request, *next;

	guard(spinlock_irqsave)(&pair->lock);
	list_for_each_entry(request, &queue->held, held_node) {
		seam_violated("a completion came after the drain");
		seam_add(SEAM_HELD_COMPLETIONS, -1);
	}
	list_for_each_entry_safe(request, next, &queue->posted, node)
		retire(request);
	list_for_each_entry_safe(request, next, &queue->failed, node)
		kfree(request);
}

void seam_free_cq(struct ib_cq *cq)
{
	struct pair *pair;

	scoped_guard(mutex, &walk_lock)
		pair = xa_erase(&pairs, seam_key(cq));
	ib_free_cq(cq);
	empty_queue(pair, &pair->send);
	empty_queue(pair, &pair->recv);
	kfree(pair);
	seam_add(SEAM_CQS, -1);
}
EXPORT_SYMBOL_GPL(seam_free_cq);

struct ib_pd *seam_alloc_pd(struct ib_device *device, unsigned int flags)
{
	struct ib_pd *pd;

	if (flags & IB_PD_UNSAFE_GLOBAL_RKEY)
		seam_violated("a protection domain has a key to all memory");
	pd = seam_fails(SEAM_CREATE_QUEUE) ? ERR_PTR(-ENOMEM) : ib_alloc_pd(device, flags);
	seam_add(SEAM_PDS, !IS_ERR(pd));
	return pd;
}

void seam_dealloc_pd(struct ib_pd *pd)
{
	ib_dealloc_pd(pd);
	seam_add(SEAM_PDS, -1);
}

struct ib_mr *seam_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 pages)
{
	struct ib_mr *mr;

	if (pages > pd->device->attrs.max_fast_reg_page_list_len)
		seam_violated("a region of %u pages is larger than the device allows", pages);
	if (pages > 512 && pd->device->ops.driver_id == RDMA_DRIVER_IRDMA)
		seam_violated("irdma may give a region of %u pages a list of two levels", pages);
	mr = seam_fails(SEAM_ALLOC_MR) ? ERR_PTR(-ENOMEM) : ib_alloc_mr(pd, type, pages);
	seam_add(SEAM_MRS, !IS_ERR(mr));
	seam_add(SEAM_LATEST_MR_PAGES, pages - seam_count(SEAM_LATEST_MR_PAGES));
	return mr;
}

static bool is_in_a_send_queue(const struct ib_mr *mr)
{
	struct request *request;
	unsigned long key;
	struct pair *pair;

	guard(mutex)(&walk_lock);
	xa_for_each(&pairs, key, pair) {
		guard(spinlock_irqsave)(&pair->lock);
		list_for_each_entry(request, &pair->send.posted, node)
			if (request->mr == mr)
				return true;
	}
	return false;
}

int seam_dereg_mr(struct ib_mr *mr)
{
	int ret;

	if (mr->device->ops.driver_id == RDMA_DRIVER_QEDR && is_in_a_send_queue(mr))
		seam_violated("qedr would write to a freed region when its REG_MR completes");
	ret = ib_dereg_mr(mr);
	seam_add(SEAM_MRS, -!ret);
	return ret;
}

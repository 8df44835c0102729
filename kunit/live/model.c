// SPDX-License-Identifier: GPL-2.0
/* The model card itself, on bare verbs: one QP that is connected to itself. */

#include <rdma/ib_cache.h>
#include <rdma/ib_verbs.h>

#include "live.h"

#define SIZE	64

enum { OLD = 1, NEW };	/* seeds */

struct loop {
	struct ib_qp *qp;
	struct ib_mr *mr;
	u8 remote[SIZE], local[SIZE], received[SIZE];
};

KUNIT_DEFINE_ACTION_WRAPPER(free_pd, ib_dealloc_pd, struct ib_pd *);
KUNIT_DEFINE_ACTION_WRAPPER(free_cq, ib_free_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(free_qp, ib_destroy_qp, struct ib_qp *);
KUNIT_DEFINE_ACTION_WRAPPER(free_mr, ib_dereg_mr, struct ib_mr *);

static void connect_to_itself(struct kunit *test, struct ib_qp *qp)
{
	struct ib_qp_attr *attr = kunit_kzalloc(test, sizeof(*attr), GFP_KERNEL);
	static const int masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_SQ_PSN |
			       IB_QP_MAX_QP_RD_ATOMIC,
	};
	union ib_gid gid;

	KUNIT_ASSERT_NOT_NULL(test, attr);
	KUNIT_ASSERT_EQ(test, rdma_query_gid(qp->device, 1, 0, &gid), 0);
	attr->port_num = 1;
	attr->qp_access_flags = IB_ACCESS_REMOTE_READ;
	attr->dest_qp_num = qp->qp_num;
	attr->max_rd_atomic = 1;
	attr->max_dest_rd_atomic = 1;
	attr->ah_attr.type = RDMA_AH_ATTR_TYPE_ROCE;
	rdma_ah_set_port_num(&attr->ah_attr, 1);
	rdma_ah_set_grh(&attr->ah_attr, &gid, 0, 0, 1, 0);
	for (attr->qp_state = IB_QPS_INIT; attr->qp_state <= IB_QPS_RTS; attr->qp_state++)
		KUNIT_ASSERT_EQ(test, ib_modify_qp(qp, attr, IB_QP_STATE | masks[attr->qp_state]),
				0);
}

static struct ib_sge sge_of(const struct loop *loop, void *data)
{
	return (struct ib_sge) { (uintptr_t)data, SIZE, loop->qp->pd->local_dma_lkey };
}

/* @local holds the old pattern, @remote the new one, and a receive is posted. */
static struct loop *make_loop(struct kunit *test)
{
	struct ib_device *device = fx_device(test, fx_port(test).netdev);
	struct loop *loop = kunit_kzalloc(test, sizeof(*loop), GFP_KERNEL);
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_RC,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.cap = { 4, 1, 1, 1, .max_inline_data = SIZE },
	};
	struct ib_sge sge;
	struct ib_recv_wr recv = { .sg_list = &sge, .num_sge = 1 };
	struct ib_pd *pd;

	if (!fx_on_model_card(test))
		kunit_skip(test, "this is not the model card");
	KUNIT_ASSERT_NOT_NULL(test, loop);
	pd = fx_own(test, ib_alloc_pd(device, 0), free_pd);
	loop->mr = fx_own(test, ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, 2), free_mr);
	attr.send_cq = fx_own(test, ib_alloc_cq(device, NULL, 8, 0, IB_POLL_DIRECT), free_cq);
	attr.recv_cq = attr.send_cq;
	loop->qp = fx_own(test, ib_create_qp(pd, &attr), free_qp);
	connect_to_itself(test, loop->qp);

	fx_fill(loop->local, SIZE, OLD, 0);
	fx_fill(loop->remote, SIZE, NEW, 0);
	sge = sge_of(loop, loop->received);
	KUNIT_ASSERT_EQ(test, ib_post_recv(loop->qp, &recv, NULL), 0);
	return loop;
}

static void expect_received(struct kunit *test, const struct loop *loop, u32 seed)
{
	struct ib_wc wc;

	fx_wait_until(test, ib_poll_cq(loop->qp->recv_cq, 1, &wc));
	KUNIT_EXPECT_EQ(test, wc.status, IB_WC_SUCCESS);
	KUNIT_EXPECT_TRUE(test, fx_matches(loop->received, SIZE, seed, 0));
}

static const struct flag_case {
	const char *desc;
	bool set;
} flag_cases[] = { { "with the flag", true }, { "without it" } };

KUNIT_ARRAY_PARAM_DESC(flag, flag_cases, desc);

static void inline_data_is_copied_at_the_post(struct kunit *test)
{
	const struct flag_case *flag = test->param_value;
	struct loop *loop = make_loop(test);
	struct ib_sge sge = sge_of(loop, loop->local);
	struct ib_send_wr send = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };
	int ret;

	if (flag->set) {
		send.send_flags = IB_SEND_INLINE;
		sge.lkey = 0;
	}
	/* This keeps the engine from running. */
	local_bh_disable();
	ret = ib_post_send(loop->qp, &send, NULL);
	fx_fill(loop->local, SIZE, NEW, 0);
	local_bh_enable();
	KUNIT_ASSERT_EQ(test, ret, 0);
	expect_received(test, loop, flag->set ? OLD : NEW);
}

static void fence_holds_a_send_until_the_read_is_done(struct kunit *test)
{
	const struct flag_case *flag = test->param_value;
	struct loop *loop = make_loop(test);
	struct ib_sge sge = sge_of(loop, loop->local);
	struct ib_send_wr send = {
		.opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1,
		.send_flags = flag->set ? IB_SEND_FENCE : 0,
	};
	struct ib_rdma_wr read = {
		.wr = { .next = &send, .opcode = IB_WR_RDMA_READ, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = (uintptr_t)loop->remote, .rkey = loop->mr->rkey,
	};
	struct ib_reg_wr reg = {
		.wr = { .next = &read.wr, .opcode = IB_WR_REG_MR },
		.mr = loop->mr, .key = loop->mr->rkey, .access = IB_ACCESS_REMOTE_READ,
	};
	struct scatterlist sg;

	sg_init_one(&sg, loop->remote, SIZE);
	KUNIT_ASSERT_EQ(test, ib_dma_map_sg(loop->qp->device, &sg, 1, DMA_TO_DEVICE), 1);
	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(loop->mr, &sg, 1, NULL, PAGE_SIZE), 1);
	KUNIT_ASSERT_EQ(test, ib_post_send(loop->qp, &reg.wr, NULL), 0);
	expect_received(test, loop, flag->set ? NEW : OLD);
}

static struct kunit_case model_cases[] = {
	KUNIT_CASE_PARAM(inline_data_is_copied_at_the_post, flag_gen_params),
	KUNIT_CASE_PARAM(fence_holds_a_send_until_the_read_is_done, flag_gen_params),
	{}
};

static struct kunit_suite model_suite = {
	.name = "smbdirect_model",
	.test_cases = model_cases,
};

kunit_test_suite(model_suite);

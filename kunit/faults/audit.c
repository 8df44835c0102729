// SPDX-License-Identifier: GPL-2.0
/* The seam's own checks can fail: each mistake that is made here is reported. */

#include "faults.h"
#include "seam/wrappers.h"

#define SIZE	64

static void expect_report(struct kunit *test, const char *text)
{
	KUNIT_EXPECT_STREQ(test, seam_violation(), text);
	seam_clear();
}

static void mistakes_with_a_buffer_are_reported(struct kunit *test)
{
	u8 *data = kunit_kzalloc(test, SIZE, GFP_KERNEL);
	struct ib_sge sge = { .length = SIZE };

	KUNIT_ASSERT_NOT_NULL(test, data);
	sge.addr = seam_map_single(NULL, data, SIZE, DMA_TO_DEVICE);
	seam_sync_for_device(NULL, sge.addr, SIZE, DMA_BIDIRECTIONAL);
	expect_report(test, "sync for the device in the wrong direction");
	data[SIZE - 1] = 1;
	seam_sync_for_device(NULL, sge.addr, SIZE - 1, DMA_TO_DEVICE);
	seam_dma_begin(&sge, DMA_TO_DEVICE);
	expect_report(test, "post without a sync for the device");
	seam_unmap_single(NULL, sge.addr, SIZE, DMA_TO_DEVICE);
	expect_report(test, "unmap of a buffer that the device is using");
	seam_unmap_single(NULL, sge.addr, SIZE, DMA_TO_DEVICE);
	expect_report(test, "unmap of what is not mapped");

	sge.addr = seam_map_single(NULL, data, SIZE, DMA_FROM_DEVICE);
	memset(ib_virt_dma_to_ptr(sge.addr), 7, SIZE);
	seam_sync_for_cpu(NULL, sge.addr, 1, DMA_FROM_DEVICE);
	KUNIT_EXPECT_EQ(test, data[0], 7);
	KUNIT_EXPECT_EQ(test, data[1], 0);
	seam_unmap_single(NULL, sge.addr, SIZE - 1, DMA_FROM_DEVICE);
	expect_report(test, "unmap of the wrong size");
}

static void mistakes_with_a_list_are_reported(struct kunit *test)
{
	struct scatterlist sg[2];
	int mapped;

	sg_init_table(sg, 2);
	sg_set_page(&sg[0], ZERO_PAGE(0), PAGE_SIZE, 0);
	sg_set_page(&sg[1], ZERO_PAGE(0), 1, 0);
	mapped = seam_map_sg(NULL, sg, 2, DMA_TO_DEVICE);
	KUNIT_EXPECT_EQ(test, mapped, 1);
	seam_unmap_sg(NULL, sg, mapped, DMA_TO_DEVICE);
	expect_report(test, "unmap of a list with the wrong count");

	seam_map_sg(NULL, sg, 2, DMA_TO_DEVICE);
	seam_unmap_sg(NULL, sg, 2, DMA_FROM_DEVICE);
	expect_report(test, "unmap of a list in the wrong direction");
	seam_unmap_sg(NULL, sg, 2, DMA_TO_DEVICE);
	expect_report(test, "unmap of a list that is not mapped");
}

static int ignore_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	return 0;
}

static void ignore_completion(struct ib_cq *cq, struct ib_wc *wc)
{
}

static struct ib_cqe ignored = { ignore_completion };

KUNIT_DEFINE_ACTION_WRAPPER(destroy_id, seam_destroy_id, struct rdma_cm_id *);
KUNIT_DEFINE_ACTION_WRAPPER(dealloc_pd, ib_dealloc_pd, struct ib_pd *);
KUNIT_DEFINE_ACTION_WRAPPER(free_cq, seam_free_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_qp, seam_destroy_qp, struct rdma_cm_id *);

/* An endpoint that is not connected, whose two queues have two places each. */
static struct rdma_cm_id *open_queues(struct kunit *test, int completions)
{
	struct ib_qp_init_attr attr = { .cap = { 2, 2, 1, 1 }, .qp_type = IB_QPT_RC };
	struct rdma_cm_id *id;
	struct ib_pd *pd;

	id = fx_own(test, seam_create_id(&init_net, ignore_event, NULL, RDMA_PS_TCP, IB_QPT_RC),
		    destroy_id);
	KUNIT_ASSERT_EQ(test, rdma_bind_addr(id, fx_address(test)), 0);
	pd = fx_own(test, ib_alloc_pd(id->device, 0), dealloc_pd);
	attr.send_cq = fx_own(test,
			      seam_alloc_cq(id->device, NULL, completions, IB_POLL_WORKQUEUE),
			      free_cq);
	attr.recv_cq = attr.send_cq;
	KUNIT_ASSERT_EQ(test, seam_create_qp(id, pd, &attr), 0);
	return fx_own(test, id, destroy_qp);
}

static void mistakes_with_queues_are_reported(struct kunit *test)
{
	u8 *data = kunit_kzalloc(test, SIZE, GFP_KERNEL);
	struct ib_sge sge[3] = {};
	struct ib_recv_wr recv = { .wr_cqe = &ignored, .sg_list = sge, .num_sge = 1 };
	struct ib_send_wr send = {
		.wr_cqe = &ignored, .sg_list = &sge[2], .num_sge = 1, .opcode = IB_WR_SEND,
	};
	struct ib_rdma_wr write = {
		.wr = { .wr_cqe = &ignored, .opcode = IB_WR_RDMA_WRITE }, .rkey = 2,
	};
	struct rdma_cm_id *id;
	int i;

	KUNIT_ASSERT_NOT_NULL(test, data);
	id = open_queues(test, 3);
	expect_report(test, "the completion queue is smaller than the queues that feed it");
	kunit_release_action(test, destroy_qp, id);
	expect_report(test, "a queue pair was destroyed without a drain");

	id = open_queues(test, 8);
	memset(data, 1, SIZE);
	for (i = 0; i < ARRAY_SIZE(sge); i++)
		sge[i] = (struct ib_sge) {
			seam_map_single(NULL, data, SIZE, i < 2 ? DMA_FROM_DEVICE : DMA_TO_DEVICE),
			SIZE,
		};
	seam_post_recv(id->qp, &recv, NULL);
	seam_post_send(id->qp, &send, NULL);
	expect_report(test, "");
	seam_post_send(id->qp, &send, NULL);
	expect_report(test, "257 credits were granted for 0 receives");
	recv.sg_list++;
	seam_post_recv(id->qp, &recv, NULL);
	expect_report(test, "2 requests in a queue of 2 leave no room for the drain");

	seam_drain_qp(id->qp);
	seam_post_send(id->qp, &write.wr, NULL);
	expect_report(test, "a request was posted after the drain");
	for (i = 0; i < ARRAY_SIZE(sge); i++)
		seam_unmap_single(NULL, sge[i].addr, SIZE, i < 2 ? DMA_FROM_DEVICE : DMA_TO_DEVICE);
}

static struct kunit_case audit_cases[] = {
	KUNIT_CASE(mistakes_with_a_buffer_are_reported),
	KUNIT_CASE(mistakes_with_a_list_are_reported),
	KUNIT_CASE(mistakes_with_queues_are_reported),
	{}
};

static struct kunit_suite audit_suite = {
	.name = "fault_audit",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = audit_cases,
};

kunit_test_suite(audit_suite);

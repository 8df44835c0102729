// SPDX-License-Identifier: GPL-2.0
/* What some cards and DMA layers do that the software drivers never would. */

#include "faults.h"

static const struct refusal {
	const char *desc;
	unsigned int times;
} refusals[] = {
	{ "for a while", 3 },
	{ "for good", INT_MAX },
};

KUNIT_ARRAY_PARAM_DESC(refusal, refusals, desc);

static void transfer_outlasts_a_qp_that_will_not_stop(struct kunit *test)
{
	const struct refusal *refusal = test->param_value;
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct read_job job = {
		.conn = pair.client,
		.local = fx_buffer(test, NULL, SZ_8K, 0),
		.remote = fx_register(test, pair.server, fx_buffer(test, NULL, SZ_8K, 1),
				      READ_WRITE),
	};
	struct fx_worker *reader;

	KUNIT_ASSERT_EQ(test, await_registrations(pair.server), 0);
	/* So that the completion which is held can only be the Read's. */
	KUNIT_ASSERT_EQ(test, smbdirect_conn_flush(pair.client, FX_PATIENCE), 0);
	seam_hold_completions(SEAM_CLIENT, 0);
	reader = spawn_read(test, &job);
	fx_wait_until(test, seam_count(SEAM_RW_CONTEXTS) && seam_count(SEAM_HELD_COMPLETIONS));

	seam_refuse_stop(refusal->times);
	seam_stall(SEAM_DESTROY_CLIENT_QP, SEAM_OTHERS, 1);
	smbdirect_conn_shutdown(pair.client);
	fx_wait_until(test, seam_caught());
	schedule_timeout_uninterruptible(FX_MOMENT);
	KUNIT_EXPECT_FALSE(test, fx_finished(reader));

	seam_disarm();
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), 0);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(job.local, 1));
}

static void bounce_buffers_may_open_gaps(struct kunit *test)
{
	static const struct fx_layout unaligned = { .memory = FX_VMALLOC, .offset = 100 };
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct bulk bulk = make_bulk(test, &unaligned, 200000);
	struct iov_iter iter = fx_iter(bulk.remote, ITER_DEST);
	unsigned int count = 1;

	seam_bounce(true);
	KUNIT_EXPECT_PTR_EQ(test, smbdirect_region_register(pair.client, &iter, READ_WRITE,
							    bulk.descs, &count, 0),
			    (struct smbdirect_region *)ERR_PTR(-EMSGSIZE));
	bulk.owner = pair.client;
	bulk.mover = pair.server;
	KUNIT_EXPECT_EQ(test, run_bulk(&bulk), 0);
}

static void card_without_local_inv_keeps_its_connection(struct kunit *test)
{
	struct fx_buffer *buffer = fx_buffer(test, NULL, SZ_8K, 1);
	struct fx_region region;
	struct fx_pair pair;
	int i;

	/* rdma_rw's own MRs need one. */
	if (!fx_run("grep -q ib_core.force_mr /proc/cmdline"))
		pose_as(test, RDMA_DRIVER_UNKNOWN);
	else
		pose_as(test, RDMA_DRIVER_HNS);
	pair = fx_pair(test, &small, &small);
	for (i = 2; i < 20; i++) {
		region = fx_register(test, pair.client, buffer, READ_WRITE);
		fx_ping(test, pair.client, pair.server);
		KUNIT_ASSERT_EQ(test, fx_write(pair.server, fx_buffer(test, NULL, SZ_8K, i),
					       &region), 0);
		fx_deregister(test, region.handle);
		KUNIT_ASSERT_EQ(test, smbdirect_conn_error(pair.client), 0);
	}
	KUNIT_EXPECT_LT(test, fx_write(pair.server, fx_buffer(test, NULL, SZ_8K, 0), &region), 0);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(buffer, i - 1));
}

struct register_job {
	struct smbdirect_conn *conn;
	struct fx_buffer *buffer;
	long timeout;
};

static int run_register(void *arg)
{
	struct register_job *job = arg;
	struct iov_iter iter = fx_iter(job->buffer, ITER_DEST);
	struct smbdirect_descriptor descs[4];
	unsigned int count = ARRAY_SIZE(descs);
	struct smbdirect_region *region;

	region = smbdirect_region_register(job->conn, &iter, READ_WRITE, descs, &count,
					   job->timeout);
	if (IS_ERR(region))
		return PTR_ERR(region);
	smbdirect_region_deregister(region);
	return count;
}

/* Of a buffer that takes @pieces descriptors. */
static struct fx_worker *spawn_chain(struct kunit *test, struct smbdirect_conn *conn,
				     unsigned int pieces, long timeout)
{
	static const struct fx_layout gapped = { .memory = FX_BVEC, .offset = 8, .piece = 1000 };
	struct register_job job = { conn, fx_buffer(test, &gapped, pieces * 1000, 1), timeout };

	return fx_spawn(test, run_register, &job, sizeof(job));
}

static void chain_waits_for_all_its_regions(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .max_regions = 2);
	struct fx_region held = fx_register(test, pair.client, fx_buffer(test, NULL, SZ_4K, 1),
					    READ_WRITE);
	struct fx_worker *chain = spawn_chain(test, pair.client, 2, MAX_SCHEDULE_TIMEOUT);

	fx_wait_blocked(test, chain);
	fx_deregister(test, held.handle);
	KUNIT_EXPECT_EQ(test, fx_join(test, chain), 2);

	chain = spawn_chain(test, pair.client, 3, MAX_SCHEDULE_TIMEOUT);
	KUNIT_EXPECT_EQ(test, fx_join(test, chain), -ENOBUFS);
}

static void full_send_queue_obeys_the_time_out_and_signals(struct kunit *test)
{
	struct fx_buffer *buffer = fx_buffer(test, NULL, SZ_4K, 1);
	struct fx_worker *chain;
	struct fx_pair pair;
	int i;

	pose_as(test, RDMA_DRIVER_UNKNOWN);
	fit_card(test, &(struct card) { .queue = 19 });
	pair = fx_pair(test, &small, &small);
	seam_hold_completions(SEAM_CLIENT, 0);
	/* Regions have a quarter of what is not reserved. */
	for (i = 0; i < 4; i++)
		fx_register(test, pair.client, buffer, READ_WRITE);

	KUNIT_EXPECT_EQ(test, fx_join(test, spawn_chain(test, pair.client, 1, 0)), -ENOBUFS);
	chain = spawn_chain(test, pair.client, 2, MAX_SCHEDULE_TIMEOUT);
	fx_wait_blocked(test, chain);
	fx_kill(chain);
	KUNIT_EXPECT_EQ(test, fx_join(test, chain), -EINTR);
	KUNIT_EXPECT_EQ(test, fx_stat(pair.client, regions_used), 4);
}

static void register_sees_memory_come_back(struct kunit *test)
{
	struct fx_buffer *buffer = fx_buffer(test, NULL, SZ_4K, 1);
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct fx_worker *chain;
	u64 before;

	seam_fail_all(SEAM_ALLOC_MR);
	while (fx_stat(pair.client, regions_free))
		fx_register(test, pair.client, buffer, READ_WRITE);
	/* Let no completion be left to wake it. */
	schedule_timeout_uninterruptible(FX_MOMENT);
	before = fx_stat(pair.client, registrations);
	chain = spawn_chain(test, pair.client, 1, MAX_SCHEDULE_TIMEOUT);
	fx_wait_blocked(test, chain);

	/* Nor the answer to a probe. */
	seam_hold_completions(SEAM_CLIENT, 0);
	seam_disarm();
	fx_wait_until(test, fx_stat(pair.client, registrations) > before);
	seam_hold_completions(0, 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, chain), 1);
}

/* As rxe shows a WR that failed locally. */
static void unasked_flush_is_on_record(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);

	seam_spoil_completion(SEAM_CLIENT, IB_WC_WR_FLUSH_ERR);
	KUNIT_EXPECT_EQ(test, await_registrations(pair.client), -ECONNRESET);
	fx_close(test, pair.client);
	fx_shell(test, "grep role=client /proc/net/smbdirect/failures | tail -1 | grep -q '%s'",
		 "stage=connected error=-104 cause=rdma-error");
}

static struct kunit_case hardware_cases[] = {
	KUNIT_CASE_PARAM(transfer_outlasts_a_qp_that_will_not_stop, refusal_gen_params),
	KUNIT_CASE(bounce_buffers_may_open_gaps),
	KUNIT_CASE(card_without_local_inv_keeps_its_connection),
	KUNIT_CASE(chain_waits_for_all_its_regions),
	KUNIT_CASE(full_send_queue_obeys_the_time_out_and_signals),
	KUNIT_CASE(register_sees_memory_come_back),
	KUNIT_CASE(unasked_flush_is_on_record),
	{}
};

static struct kunit_suite hardware_suite = {
	.name = "fault_hardware",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = hardware_cases,
};

kunit_test_suite(hardware_suite);

// SPDX-License-Identifier: GPL-2.0
/*
 * What the drivers of particular cards do, as their source shows. The model card
 * poses as each, and the seam then behaves as that driver would.
 */

#include "faults.h"

enum { OLD = 1, NEW };	/* seeds */

/* The server answers with a Send with Invalidate, and the client deregisters. */
static void invalidate_remotely(struct kunit *test, const struct fx_pair *pair,
				const struct fx_region *region)
{
	struct iov_iter iter = fx_iter(fx_buffer(test, NULL, 64, 0), ITER_SOURCE);
	struct smbdirect_msg msg = {
		.invalidate = true, .token = le32_to_cpu(region->descs->token),
	};

	KUNIT_ASSERT_EQ(test, smbdirect_conn_send(pair->server, &msg, &iter, 0, FX_PATIENCE), 64);
	KUNIT_ASSERT_EQ(test, fx_recv(pair->client, 64, 0), 0);
	fx_deregister(test, region->handle);
}

static void squeeze(struct kunit *test)
{
	fx_shell(test, "echo 2 >/proc/sys/vm/drop_caches");
}

/* qedr writes to an MR when a completion passes its REG_MR, even if the MR has been freed. */
static void qedr_mr_outlasts_its_registration(struct kunit *test)
{
	struct fx_region region;
	struct fx_pair pair;
	u32 reserve;

	pose_as(test, RDMA_DRIVER_QEDR);
	pair = fx_pair(test, &small, &small);
	reserve = fx_stat(pair.client, regions_free);
	seam_hold_completions(SEAM_CLIENT, 0);
	region = fx_register(test, pair.client, fx_buffer(test, NULL, SZ_256K, OLD), READ_WRITE);
	fx_ping(test, pair.client, pair.server);
	invalidate_remotely(test, &pair, &region);

	squeeze(test);
	schedule_timeout_uninterruptible(FX_MOMENT);
	KUNIT_EXPECT_EQ(test, fx_stat(pair.client, regions_free), reserve + 1);
	seam_hold_completions(0, 0);
	fx_wait_until(test, (squeeze(test), fx_stat(pair.client, regions_free) == reserve));
}

static const struct map_failure {
	const char *desc;
	bool late;
} map_failures[] = {
	{ "the MR keeps its old length" },
	{ "the MR gets the new length", true },
};

KUNIT_ARRAY_PARAM_DESC(map_failure, map_failures, desc);

/* hns returns 0 when it cannot map, and leaves the MR with its previous pages. */
static void hns_failure_to_map_is_no_success(struct kunit *test)
{
	const struct map_failure *failure = test->param_value;
	struct fx_buffer *earlier = fx_buffer(test, NULL, SZ_8K, OLD);
	struct iov_iter iter = fx_iter(fx_buffer(test, NULL, SZ_8K, OLD), ITER_DEST);
	struct smbdirect_descriptor desc;
	struct smbdirect_region *result;
	struct fx_region region;
	unsigned int count = 1;
	struct fx_pair pair;

	pose_as(test, RDMA_DRIVER_HNS);
	pair = fx_pair(test, &small, &small);
	region = fx_register(test, pair.client, earlier, READ_WRITE);
	fx_ping(test, pair.client, pair.server);
	invalidate_remotely(test, &pair, &region);

	seam_fail_mapping_late(failure->late);
	seam_fail(SEAM_MAP_MR, SEAM_MYSELF, 1);
	result = smbdirect_region_register(pair.client, &iter, READ_WRITE, &desc, &count, 0);
	KUNIT_EXPECT_EQ(test, seam_disarm(), SEAM_MAP_MR);
	KUNIT_EXPECT_EQ(test, PTR_ERR_OR_ZERO(result), -EIO);
	if (!IS_ERR(result))
		smbdirect_region_deregister(result);
	fx_ping(test, pair.client, pair.server);
}

/* irdma may give a larger MR a page list of two levels, which its REG_MR cannot describe. */
static void irdma_mrs_have_one_level(struct kunit *test)
{
	struct fx_buffer *remote = fx_buffer(test, NULL, SZ_4M, OLD);
	struct fx_region region;
	struct fx_pair pair;

	pose_as(test, RDMA_DRIVER_IRDMA);
	pair = fx_pair(test, &small, &small);
	region = fx_register(test, pair.client, remote, READ_WRITE);
	KUNIT_EXPECT_EQ(test, region.count, DIV_ROUND_UP(SZ_4M, 512 * PAGE_SIZE));
	fx_ping(test, pair.client, pair.server);
	KUNIT_EXPECT_EQ(test, fx_write(pair.server, fx_buffer(test, NULL, SZ_4M, NEW), &region), 0);
	fx_deregister(test, region.handle);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, NEW));
}

static int read_into_sink(void *arg)
{
	struct bulk *bulk = arg;
	struct fx_region remote = { .descs = bulk->descs, .count = bulk->max_descs };

	return fx_read(bulk->mover, bulk->sink, &remote);
}

/* Where all DMA is bounced, a mapping fails while the bounce space is in use. */
static void transfers_share_scarce_bounce_space(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct fx_region region = fx_register(test, pair.client,
					      fx_buffer(test, NULL, SZ_256K, NEW), READ_WRITE);
	struct bulk job = { .mover = pair.server, .descs = region.descs, .max_descs = 1 };
	struct fx_buffer *sinks[3];
	struct fx_worker *workers[3];
	int i;

	fx_ping(test, pair.client, pair.server);
	seam_limit_mappings(3 * PAGE_SIZE);
	seam_hold_completions(SEAM_SERVER, 0);
	for (i = 0; i < ARRAY_SIZE(workers); i++) {
		sinks[i] = fx_buffer(test, NULL, SZ_256K, OLD);
		job.sink = sinks[i];
		workers[i] = fx_spawn(test, read_into_sink, &job, sizeof(job));
	}
	schedule_timeout_uninterruptible(FX_MOMENT);
	seam_hold_completions(0, 0);
	for (i = 0; i < ARRAY_SIZE(workers); i++) {
		KUNIT_EXPECT_EQ(test, fx_join(test, workers[i]), 0);
		KUNIT_EXPECT_TRUE(test, fx_buffer_is(sinks[i], NEW));
	}

	/* With nothing of its own to wait for, a transfer fails, and the connection stays. */
	seam_limit_mappings(1);
	KUNIT_EXPECT_EQ(test, fx_read(pair.server, sinks[0], &region), -EIO);
	fx_ping(test, pair.client, pair.server);
}

/* A RoCE client gets this event whenever its server's MAC address changes. */
static void moved_peer_is_not_blamed_on_a_firewall(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	char reason[SMBDIRECT_REASON_MAX];

	KUNIT_ASSERT_EQ(test, seam_inject_event(SEAM_CLIENT, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT),
			1);
	KUNIT_EXPECT_EQ(test, fx_wait_ended(test, pair.client), -EHOSTUNREACH);
	smbdirect_conn_reason(pair.client, reason, sizeof(reason));
	KUNIT_EXPECT_NOT_NULL_MSG(test, strstr(reason, "MAC address"), "%s", reason);
}

static const struct inline_case {
	const char *desc;
	enum rdma_driver_id driver;
	u32 most;
	bool refused;
} inline_cases[] = {
	{ "what 16 scatter entries leave room for", RDMA_DRIVER_MLX5, 252 },
	{ "bnxt_re would send no bytes", RDMA_DRIVER_BNXT_RE },
	{ "hns would overwrite the last few", RDMA_DRIVER_HNS },
	{ "the driver refuses the QP", RDMA_DRIVER_UNKNOWN, .refused = true },
};

KUNIT_ARRAY_PARAM_DESC(inline, inline_cases, desc);

static void sends_are_inline_if_they_fit(struct kunit *test)
{
	const struct inline_case *c = test->param_value;
	struct fx_pair pair;
	u32 length;
	int before;

	pose_as(test, c->driver);
	seam_refuse_inline(c->refused);
	pair = fx_pair(test, NULL, NULL);
	for (length = 1; length < 300; length++) {
		/* The answer carries the credit back, so that no empty message is sent. */
		KUNIT_ASSERT_EQ(test, fx_send(pair.server, 1000, 0), 0);
		KUNIT_ASSERT_EQ(test, fx_recv(pair.client, 1000, 0), 0);
		before = seam_count(SEAM_INLINE_SENDS);
		KUNIT_ASSERT_EQ(test, fx_send(pair.client, length, length), 0);
		KUNIT_ASSERT_EQ(test, fx_recv(pair.server, length, length), 0);
		KUNIT_ASSERT_EQ_MSG(test, seam_count(SEAM_INLINE_SENDS) - before,
				    24 + length <= c->most, "%u bytes", length);
	}
}

/* The REG_MR waits for a Send to share its doorbell, and would then make the rkey valid. */
static void invalidation_ahead_of_the_registration_does_not_count(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct fx_buffer *remote = fx_buffer(test, NULL, SZ_4K, OLD);
	struct fx_region region;

	fx_ping(test, pair.client, pair.server);
	region = fx_register(test, pair.client, remote, READ_WRITE);
	invalidate_remotely(test, &pair, &region);
	fx_ping(test, pair.client, pair.server);
	KUNIT_EXPECT_LT(test, fx_write(pair.server, fx_buffer(test, NULL, SZ_4K, NEW), &region), 0);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, OLD));
}

/* Or the timer would take a signalled one for a WR that is stuck. */
static void write_that_no_message_follows_still_leaves(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_region region = fx_register(test, pair.client,
					      fx_buffer(test, NULL, SZ_4K, OLD), READ_WRITE);
	struct iov_iter iter = fx_iter(fx_buffer(test, NULL, SZ_4K, NEW), ITER_SOURCE);

	fx_ping(test, pair.client, pair.server);
	KUNIT_ASSERT_EQ(test, smbdirect_conn_rdma_write_behind(pair.server, &iter, region.descs, 1,
							       0), 0);
	fx_wait_until(test, !fx_stat(pair.server, sends_pending));
}

/* The seam checks the Write of no bytes that a flush posts. */
static void bnxt_re_gets_an_entry_in_an_empty_write(struct kunit *test)
{
	struct fx_pair pair;

	pose_as(test, RDMA_DRIVER_BNXT_RE);
	pair = fx_pair(test, &small, &small);
	KUNIT_ASSERT_EQ(test, fx_send(pair.client, 1, 0), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(pair.client, FX_PATIENCE), 0);
}

static struct kunit_case driver_cases[] = {
	KUNIT_CASE(bnxt_re_gets_an_entry_in_an_empty_write),
	KUNIT_CASE(write_that_no_message_follows_still_leaves),
	KUNIT_CASE_PARAM(sends_are_inline_if_they_fit, inline_gen_params),
	KUNIT_CASE(invalidation_ahead_of_the_registration_does_not_count),
	KUNIT_CASE(qedr_mr_outlasts_its_registration),
	KUNIT_CASE_PARAM(hns_failure_to_map_is_no_success, map_failure_gen_params),
	KUNIT_CASE(irdma_mrs_have_one_level),
	KUNIT_CASE(transfers_share_scarce_bounce_space),
	KUNIT_CASE(moved_peer_is_not_blamed_on_a_firewall),
	{}
};

static struct kunit_suite driver_suite = {
	.name = "fault_drivers",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = driver_cases,
};

kunit_test_suite(driver_suite);

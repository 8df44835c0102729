// SPDX-License-Identifier: GPL-2.0
/* Regions whose completions are late, and regions that outlive their connection. */

#include "faults.h"

static int run_deregister(void *region)
{
	smbdirect_region_deregister(*(struct smbdirect_region **)region);
	return 0;
}

struct exposed {
	struct fx_buffer *buffer;
	struct smbdirect_descriptor desc;
	struct smbdirect_region *handle;
};

/* Unlike fx_register(), this leaves the region for a worker to release. */
static struct exposed expose(struct kunit *test, const struct fx_pair *pair)
{
	struct exposed it = { fx_buffer(test, NULL, SZ_8K, 1) };
	struct iov_iter iter = fx_iter(it.buffer, ITER_DEST);
	unsigned int count = 1;

	it.handle = smbdirect_region_register(pair->client, &iter, READ_WRITE, &it.desc, &count, 0);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, it.handle);
	fx_ping(test, pair->client, pair->server);
	return it;
}

static struct fx_worker *spawn_deregister(struct kunit *test, struct exposed *it)
{
	return fx_spawn(test, run_deregister, &it->handle, sizeof(struct smbdirect_region *));
}

static int write_to(struct kunit *test, const struct fx_pair *pair, struct exposed *it, u32 seed)
{
	struct fx_region region = { .descs = &it->desc, .count = 1 };

	return fx_write(pair->server, fx_buffer(test, NULL, SZ_8K, seed), &region);
}

/* iWARP acknowledges no Write, so only the end of the connection shows the refusal. */
static void expect_locked_out(struct kunit *test, const struct fx_pair *pair, struct exposed *it,
			      u32 seed)
{
	write_to(test, pair, it, ~seed);
	fx_wait_ended(test, pair->server);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(it->buffer, seed));
}

static void deregister_waits_for_the_invalidation(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct fx_worker *worker;
	struct exposed it;
	int mappings;

	seam_hold_completions(SEAM_CLIENT, 0);
	it = expose(test, &pair);
	KUNIT_EXPECT_EQ(test, write_to(test, &pair, &it, 2), 0);
	fx_ping(test, pair.server, pair.client);

	mappings = seam_count(SEAM_MAPPINGS);
	worker = spawn_deregister(test, &it);
	fx_wait_until(test, fx_stat(pair.client, local_invalidations));
	schedule_timeout_uninterruptible(FX_MOMENT);
	KUNIT_EXPECT_FALSE(test, fx_finished(worker));
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_MAPPINGS), mappings);

	seam_hold_completions(0, 0);
	fx_join(test, worker);
	expect_locked_out(test, &pair, &it, 2);
}

static void invalidated_before_the_registration_completes(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct smbdirect_msg msg = { .invalidate = true };
	struct iov_iter iter = fx_iter(fx_buffer(test, NULL, 64, 3), ITER_SOURCE);
	struct exposed first, second;
	struct fx_worker *worker;

	seam_hold_completions(SEAM_CLIENT, 0);
	first = expose(test, &pair);
	KUNIT_EXPECT_EQ(test, write_to(test, &pair, &first, 2), 0);
	msg.token = le32_to_cpu(first.desc.token);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_send(pair.server, &msg, &iter, 0, FX_PATIENCE), 64);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.client, 64, 3), 0);

	/* rxe could yet repeat the registration, so the peer's word is not enough. */
	worker = spawn_deregister(test, &first);
	schedule_timeout_uninterruptible(FX_MOMENT);
	KUNIT_EXPECT_FALSE(test, fx_finished(worker));
	seam_hold_completions(0, 0);
	fx_join(test, worker);

	/* The same memory region serves again, and the late completion has not marked it. */
	second = expose(test, &pair);
	fx_own_region(test, second.handle);
	KUNIT_EXPECT_EQ(test, le32_to_cpu(second.desc.token) >> 8, msg.token >> 8);
	KUNIT_EXPECT_TRUE(test, smbdirect_region_is_valid(second.handle));
	expect_locked_out(test, &pair, &first, 2);
	fx_deregister(test, second.handle);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(second.buffer, 1));
}

static void failed_invalidation_ends_the_connection(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct exposed it = expose(test, &pair);

	schedule_timeout_uninterruptible(FX_MOMENT);
	seam_spoil_completion(SEAM_CLIENT, IB_WC_MW_BIND_ERR);
	smbdirect_region_deregister(it.handle);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(pair.client), -EIO);
	KUNIT_EXPECT_LE(test, seam_count(SEAM_QPS), 1);
	expect_locked_out(test, &pair, &it, 1);
}

/* The peer answers keepalives all the while. */
static void completions_that_never_come(struct kunit *test)
{
	struct smbdirect_options options = small;
	struct fx_worker *worker;
	struct fx_region remote;
	struct fx_pair pair;
	struct exposed it;

	options.keepalive_interval = HZ / 2;
	options.keepalive_timeout = HZ;
	pair = fx_pair(test, &options, &small);
	remote = fx_register(test, pair.server, fx_buffer(test, NULL, SZ_8K, 1), READ_WRITE);
	it = expose(test, &pair);

	seam_hold_completions(SEAM_CLIENT, 0);
	worker = spawn_deregister(test, &it);
	KUNIT_EXPECT_EQ(test, fx_read(pair.client, fx_buffer(test, NULL, SZ_8K, 0), &remote) ?:
			smbdirect_conn_error(pair.client), -ETIMEDOUT);
	fx_join(test, worker);
}

static void regions_held_and_awaited_at_a_disconnect(struct kunit *test)
{
	struct smbdirect_options options = small;
	struct fx_worker *waiters[2];
	struct fx_region held[2];
	struct fx_pair pair;
	int i;

	options.max_regions = ARRAY_SIZE(held);
	pair = fx_pair(test, &options, &small);
	for (i = 0; i < 2; i++)
		held[i] = fx_register(test, pair.client, fx_buffer(test, NULL, SZ_8K, 1),
				      READ_WRITE);
	for (i = 0; i < 2; i++) {
		waiters[i] = spawn_register(test, pair.client);
		fx_wait_blocked(test, waiters[i]);
	}

	fx_close(test, pair.server);
	for (i = 0; i < 2; i++)
		KUNIT_EXPECT_EQ(test, fx_join(test, waiters[i]), -ECONNRESET);
	fx_close(test, pair.client);
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_MRS) + seam_count(SEAM_MAPPINGS), 0);
	for (i = 0; i < 2; i++) {
		KUNIT_EXPECT_FALSE(test, smbdirect_region_is_valid(held[i].handle));
		fx_deregister(test, held[i].handle);
	}
}

static void disconnect_inside_each_step(struct kunit *test)
{
	static const enum seam_call steps[] = {
		SEAM_ALLOC, SEAM_ALLOC_MR, SEAM_MAP_SG, SEAM_MAP_MR,
	};
	struct smbdirect_listener *listener = fx_listen(test, &small);
	struct fx_buffer *buffer = fx_buffer(test, NULL, SZ_4K, 1);
	int i;

	for (i = 0; i < ARRAY_SIZE(steps); i++) {
		struct fx_pair pair = pair_on(test, listener, &small);
		struct fx_worker *worker;
		u32 free;

		/* Use up the small regions, so that the next one has to be made. */
		do {
			free = fx_stat(pair.client, regions_free);
			fx_register(test, pair.client, buffer, SMBDIRECT_REMOTE_READ);
		} while (fx_stat(pair.client, regions_free) < free);

		seam_stall(steps[i], SEAM_OTHERS, 1);
		worker = spawn_register(test, pair.client);
		fx_wait_until(test, seam_caught());
		fx_close(test, pair.server);
		fx_wait_ended(test, pair.client);
		schedule_timeout_uninterruptible(FX_MOMENT);
		seam_disarm();
		KUNIT_EXPECT_EQ(test, fx_join(test, worker), smbdirect_conn_error(pair.client));
		fx_close(test, pair.client);
		KUNIT_EXPECT_EQ(test, seam_count(SEAM_MRS), 0);
	}
}

static void disconnect_during_an_invalidation(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct exposed it = expose(test, &pair);
	struct fx_worker *worker;

	seam_hold_completions(SEAM_CLIENT, 0);
	worker = spawn_deregister(test, &it);
	fx_wait_until(test, fx_stat(pair.client, local_invalidations));
	fx_close(test, pair.server);
	fx_join(test, worker);
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_QPS), 0);
}

static struct kunit_case region_cases[] = {
	KUNIT_CASE(deregister_waits_for_the_invalidation),
	KUNIT_CASE(invalidated_before_the_registration_completes),
	KUNIT_CASE(failed_invalidation_ends_the_connection),
	KUNIT_CASE(completions_that_never_come),
	KUNIT_CASE(regions_held_and_awaited_at_a_disconnect),
	KUNIT_CASE(disconnect_inside_each_step),
	KUNIT_CASE(disconnect_during_an_invalidation),
	{}
};

static struct kunit_suite region_suite = {
	.name = "fault_region",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = region_cases,
};

kunit_test_suite(region_suite);

// SPDX-License-Identifier: GPL-2.0
/* Regions and transfers. As in SMB, the client registers and the server moves. */

#include "live.h"

enum { OLD = 1, NEW, JUNK };	/* seeds */

static const struct access_case {
	const char *desc;
	unsigned int access;
	bool write, allowed;
} access_cases[] = {
	{ "read from a readable region", SMBDIRECT_REMOTE_READ, false, true },
	{ "write to a writable region", SMBDIRECT_REMOTE_WRITE, true, true },
	{ "read from a region that allows both", READ_WRITE, false, true },
	{ "write to a region that allows both", READ_WRITE, true, true },
	{ "write to a readable region", SMBDIRECT_REMOTE_READ, true, false },
	{ "read from a writable region", SMBDIRECT_REMOTE_WRITE, false, false },
};

KUNIT_ARRAY_PARAM_DESC(access, access_cases, desc);

/* An iWARP Write completes once it has left, so its refusal may come later. */
static void expect_refused(struct kunit *test, struct fx_pair *pair, int result, bool write)
{
	if (!write || smbdirect_conn_params(pair->server)->fabric != SMBDIRECT_FABRIC_IWARP)
		KUNIT_EXPECT_TRUE_MSG(test, result == -EIO || result == -ECONNRESET, "%d", result);
	fx_wait_ended(test, pair->server);
	fx_wait_ended(test, pair->client);
}

static void region_allows_just_the_access_asked_for(struct kunit *test)
{
	const struct access_case *c = test->param_value;
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *remote = fx_buffer(test, NULL, 10000, OLD);
	struct fx_buffer *local = fx_buffer(test, NULL, 10000, NEW);
	struct fx_region region = offer(test, &pair, remote, c->access);
	int ret = (c->write ? fx_write : fx_read)(pair.server, local, &region);
	struct smbdirect_stats client, server;

	if (!c->allowed) {
		expect_refused(test, &pair, ret, c->write);
		KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, OLD) && fx_buffer_is(local, NEW));
		pair.client = fx_connect(test, NULL);
		fx_ping(test, pair.client, fx_accept(test, pair.listener));
		return;
	}

	KUNIT_EXPECT_EQ(test, ret, 0);
	withdraw(test, &pair, &region);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, c->write ? NEW : OLD));
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(local, c->write ? NEW : OLD));

	client = fx_stats(pair.client);
	server = fx_stats(pair.server);
	KUNIT_EXPECT_EQ(test, server.rdma_write_bytes, c->write ? 10000 : 0);
	KUNIT_EXPECT_EQ(test, server.rdma_read_bytes, c->write ? 0 : 10000);
	KUNIT_EXPECT_EQ(test, client.readable_bytes, c->access & SMBDIRECT_REMOTE_READ ? 10000 : 0);
	KUNIT_EXPECT_EQ(test, client.writable_bytes,
			c->access & SMBDIRECT_REMOTE_WRITE ? 10000 : 0);
	KUNIT_EXPECT_EQ(test, client.registrations, 1);
	KUNIT_EXPECT_EQ(test, client.local_invalidations, 1);
	KUNIT_EXPECT_EQ(test, client.regions_used, 0);
}

static const struct forgery_case {
	const char *desc;
	int offset, token;
	bool deregistered, replaced;
} forgery_cases[] = {
	{ "one byte before the start", .offset = -1 },
	{ "one byte past the end", .offset = 1 },
	{ "another token", .token = 1 },
	{ "after deregistration", .deregistered = true },
	{ "after the same memory was registered again", .deregistered = true, .replaced = true },
};

KUNIT_ARRAY_PARAM_DESC(forgery, forgery_cases, desc);

static void wrong_descriptor_reaches_nothing(struct kunit *test)
{
	const struct forgery_case *c = test->param_value;
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *remote = fx_buffer(test, &(struct fx_layout) { .offset = 99 }, 500, OLD);
	struct fx_region region = offer(test, &pair, remote, READ_WRITE);

	le64_add_cpu(&region.descs->offset, c->offset);
	le32_add_cpu(&region.descs->token, c->token);
	if (c->deregistered)
		fx_deregister(test, region.handle);
	if (c->replaced)
		offer(test, &pair, remote, READ_WRITE);

	expect_refused(test, &pair, fx_write(pair.server, fx_buffer(test, NULL, 500, NEW), &region),
		       true);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, OLD));
}

static void reply_may_invalidate_a_region(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *remote = fx_buffer(test, NULL, 5000, OLD);
	struct fx_buffer *local = fx_buffer(test, NULL, 5000, NEW);
	struct fx_region region = offer(test, &pair, remote, READ_WRITE);
	struct fx_region other = offer(test, &pair, local, READ_WRITE);
	struct iov_iter from = pattern_iter(test, ITER_SOURCE, 20000, 0), to;
	struct smbdirect_msg in, out = {
		.invalidate = true,
		.token = le32_to_cpu(region.descs->token),
	};

	KUNIT_ASSERT_EQ(test, fx_write(pair.server, local, &region), 0);
	KUNIT_EXPECT_TRUE(test, smbdirect_region_is_valid(region.handle));
	KUNIT_ASSERT_EQ(test, send_part(pair.server, &out, &from, 20000, FX_PATIENCE), 20000);
	iov_iter_discard(&to, ITER_DEST, 20000);
	KUNIT_ASSERT_EQ(test, recv_part(pair.client, &in, &to, 20000), 20000);

	KUNIT_EXPECT_TRUE(test, in.invalidate);
	KUNIT_EXPECT_EQ(test, in.token, out.token);
	KUNIT_EXPECT_FALSE(test, smbdirect_region_is_valid(region.handle));
	KUNIT_EXPECT_TRUE(test, smbdirect_region_is_valid(other.handle));
	fx_deregister(test, region.handle);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, NEW));
	KUNIT_EXPECT_EQ(test, fx_stat(pair.client, remote_invalidations), 1);
	/* siw's word for it is not enough, so there we invalidate as well. */
	if (smbdirect_conn_params(pair.client)->fabric != SMBDIRECT_FABRIC_IWARP)
		KUNIT_EXPECT_EQ(test, fx_stat(pair.client, local_invalidations), 0);

	expect_refused(test, &pair, fx_read(pair.server, local, &region), false);
}

static void region_outlives_its_connection(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *remote = fx_buffer(test, NULL, 5000, OLD);
	struct fx_region region = offer(test, &pair, remote, READ_WRITE);

	fx_close(test, pair.client);
	KUNIT_EXPECT_FALSE(test, smbdirect_region_is_valid(region.handle));
	fx_write(pair.server, fx_buffer(test, NULL, 5000, NEW), &region);
	fx_wait_ended(test, pair.server);
	fx_deregister(test, region.handle);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, OLD));
}

static const struct fx_layout gapped = { .memory = FX_BVEC, .offset = 100, .piece = 1000 };

static long register_error(struct smbdirect_conn *conn, const struct fx_buffer *buffer,
			   unsigned int access, unsigned int room, long timeout)
{
	struct iov_iter iter = fx_iter(buffer, ITER_DEST);
	struct smbdirect_descriptor descs[8];
	struct smbdirect_region *region;

	region = smbdirect_region_register(conn, &iter, access, descs, &room, timeout);
	if (!IS_ERR(region))
		smbdirect_region_deregister(region);
	return PTR_ERR_OR_ZERO(region);
}

static void registration_is_all_or_nothing(struct kunit *test)
{
	struct smbdirect_conn *conn = fx_pair(test, NULL, NULL).client;
	struct fx_buffer *five = fx_buffer(test, &gapped, 5000, OLD);

	KUNIT_EXPECT_EQ(test, register_error(conn, five, READ_WRITE, 4, 0), -EMSGSIZE);
	KUNIT_EXPECT_EQ(test, register_error(conn, five, 0, 5, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, register_error(conn, five, BIT(2) | READ_WRITE, 5, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, register_error(conn, fx_buffer(test, NULL, 0, 0), READ_WRITE, 5, 0),
			-EINVAL);
	KUNIT_EXPECT_EQ(test, fx_stat(conn, regions_used), 0);
	KUNIT_EXPECT_EQ(test, register_error(conn, five, READ_WRITE, 5, FX_PATIENCE), 0);
}

struct registrant {
	struct smbdirect_conn *conn;
	struct fx_buffer *buffer;
};

static int run_registrant(void *arg)
{
	struct registrant *r = arg;

	return register_error(r->conn, r->buffer, READ_WRITE, 8, MAX_SCHEDULE_TIMEOUT);
}

static struct fx_worker *spawn_registrant(struct kunit *test, struct registrant r)
{
	struct fx_worker *worker = fx_spawn(test, run_registrant, &r, sizeof(r));

	fx_wait_blocked(test, worker);
	return worker;
}

static void limit_on_regions_is_enforced(struct kunit *test)
{
	struct smbdirect_conn *conn = PAIR_WITH(test, .max_regions = 5).client;
	struct registrant one = { conn, fx_buffer(test, NULL, 100, OLD) };
	struct fx_buffer *five = fx_buffer(test, &gapped, 5000, OLD);
	struct fx_region held = fx_register(test, conn, five, READ_WRITE);
	unsigned long start = jiffies;
	struct fx_worker *worker;

	KUNIT_EXPECT_EQ(test, fx_stat(conn, regions_used), 5);
	KUNIT_EXPECT_EQ(test, register_error(conn, one.buffer, READ_WRITE, 1, 0), -ENOBUFS);
	KUNIT_EXPECT_EQ(test, register_error(conn, one.buffer, READ_WRITE, 1, FX_MOMENT), -ENOBUFS);
	KUNIT_EXPECT_GE(test, jiffies - start, FX_MOMENT);

	worker = spawn_registrant(test, one);
	fx_kill(worker);
	KUNIT_EXPECT_EQ(test, fx_join(test, worker), -EINTR);

	worker = spawn_registrant(test, one);
	fx_deregister(test, held.handle);
	KUNIT_EXPECT_EQ(test, fx_join(test, worker), 0);

	/* What can never fit must not wait for room. */
	start = jiffies;
	KUNIT_EXPECT_EQ(test, register_error(conn, fx_buffer(test, &gapped, 6000, OLD), READ_WRITE,
					     6, FX_PATIENCE), -ENOBUFS);
	KUNIT_EXPECT_LT(test, jiffies - start, FX_PATIENCE);

	fx_register(test, conn, five, READ_WRITE);
	worker = spawn_registrant(test, one);
	smbdirect_conn_shutdown(conn);
	KUNIT_EXPECT_EQ(test, fx_join(test, worker), -ESHUTDOWN);
}

static const struct window_case {
	const char *desc;
	u64 offset;
	u32 length;
	int error;
} window_cases[] = {
	{ "all five descriptors", 0, 5000 },
	{ "fewer bytes than they hold", 0, 1500 },
	{ "inside one", 1200, 300 },
	{ "from a boundary to a boundary", 2000, 2000 },
	{ "across three", 999, 1002 },
	{ "the last byte", 4999, 1 },
	{ "one byte more than they hold", 0, 5001, -ERANGE },
	{ "one byte too far", 4000, 1001, -ERANGE },
	{ "an offset of 2^32", 1ULL << 32, 1, -ERANGE },
};

KUNIT_ARRAY_PARAM_DESC(window, window_cases, desc);

static void transfer_moves_just_its_window_or_nothing(struct kunit *test)
{
	const struct window_case *c = test->param_value;
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *remote = fx_buffer(test, &gapped, 5000, OLD);
	struct fx_buffer *sink = fx_buffer(test, NULL, c->length, JUNK);
	struct iov_iter from = pattern_iter(test, ITER_SOURCE, c->length, NEW);
	struct iov_iter to = fx_iter(sink, ITER_DEST);
	struct fx_region region = offer(test, &pair, remote, READ_WRITE);
	void *odd = kunit_kmalloc(test, 1 + 5 * sizeof(*region.descs), GFP_KERNEL);
	size_t end = c->offset + c->length;

	KUNIT_ASSERT_NOT_NULL(test, odd);
	KUNIT_ASSERT_EQ(test, region.count, 5);
	odd = memcpy(odd + 1, region.descs, 5 * sizeof(*region.descs));

	KUNIT_EXPECT_EQ(test, smbdirect_conn_rdma_read(pair.server, &to, odd, 5, c->offset),
			c->error);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_rdma_write(pair.server, &from, odd, 5, c->offset),
			c->error);
	KUNIT_EXPECT_EQ(test, iov_iter_count(&to), c->error ? c->length : 0);
	KUNIT_EXPECT_EQ(test, iov_iter_count(&from), c->error ? c->length : 0);
	KUNIT_EXPECT_MEMEQ(test, odd, region.descs, 5 * sizeof(*region.descs));
	withdraw(test, &pair, &region);

	if (c->error) {
		KUNIT_EXPECT_TRUE(test, fx_buffer_is(sink, JUNK) && fx_buffer_is(remote, OLD));
		return;
	}
	KUNIT_EXPECT_TRUE(test, fx_buffer_part_is(sink, 0, c->length, OLD, c->offset));
	KUNIT_EXPECT_TRUE(test, fx_buffer_part_is(remote, 0, c->offset, OLD, 0));
	KUNIT_EXPECT_TRUE(test, fx_buffer_part_is(remote, c->offset, c->length, NEW, 0));
	KUNIT_EXPECT_TRUE(test, fx_buffer_part_is(remote, end, 5000 - end, OLD, end));
}

static void impossible_transfers_are_refused_and_harm_nothing(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .max_transfer_size = SZ_64K);
	struct fx_buffer *large = fx_buffer(test, NULL, SZ_64K + 1, OLD);
	struct fx_buffer *small = fx_buffer(test, NULL, 100, NEW);
	struct fx_region region = offer(test, &pair, large, READ_WRITE);
	struct smbdirect_descriptor wraps = { cpu_to_le64(-50), 0, cpu_to_le32(100) };
	struct iov_iter from = fx_iter(small, ITER_SOURCE), to = fx_iter(small, ITER_DEST);

	KUNIT_EXPECT_EQ(test, fx_read(pair.server, large, &region), -EMSGSIZE);
	KUNIT_EXPECT_EQ(test, fx_write(pair.server, large, &region), -EMSGSIZE);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_rdma_write(pair.server, &from, NULL, 0, 0), -ERANGE);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_rdma_write(pair.server, &from, &wraps, 1, 0), -ERANGE);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_rdma_write(pair.server, &to, region.descs, 1, 0),
			-EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_rdma_read(pair.server, &from, region.descs, 1, 0),
			-EINVAL);
	KUNIT_EXPECT_EQ(test, fx_read(pair.server, fx_buffer(test, NULL, SZ_64K, JUNK), &region),
			0);
}

/* Each is a registration of its own, of 1 MiB / 4095 + 1 bytes. */
static void one_write_and_one_read_pass_through_4095_regions(struct kunit *test)
{
	const unsigned int count = 4095, each = 257, size = count * each;
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *remote = fx_buffer(test, NULL, size, OLD);
	struct fx_buffer *sink = fx_buffer(test, NULL, size, JUNK);
	struct iov_iter iter = fx_iter(remote, ITER_DEST);
	struct fx_region all = {
		.descs = kunit_kcalloc(test, count, sizeof(*all.descs), GFP_KERNEL),
	};

	KUNIT_ASSERT_NOT_NULL(test, all.descs);
	for (; all.count < count; all.count++) {
		unsigned int room = 1;

		iov_iter_reexpand(&iter, each);
		fx_own_region(test, smbdirect_region_register(pair.client, &iter, READ_WRITE,
							      &all.descs[all.count], &room,
							      FX_PATIENCE));
	}
	KUNIT_EXPECT_EQ(test, fx_stat(pair.client, regions_used), count);
	fx_ping(test, pair.client, pair.server);

	KUNIT_EXPECT_EQ(test, fx_write(pair.server, fx_buffer(test, NULL, size, NEW), &all), 0);
	KUNIT_EXPECT_EQ(test, fx_read(pair.server, sink, &all), 0);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(sink, NEW));
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, NEW));

	/* Closing first spares us 4095 invalidations, one after the other. */
	fx_close(test, pair.client);
}

static void eight_unaligned_mebibytes_go_there_and_back(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	u32 most = smbdirect_conn_params(pair.client)->max_region_pages;
	struct fx_buffer *remote = fx_buffer(test, &(struct fx_layout) { .offset = 1 }, SZ_8M, OLD);
	struct fx_buffer *source = fx_buffer(test, &(struct fx_layout) { .offset = 7 }, SZ_8M, NEW);
	struct fx_buffer *sink = fx_buffer(test, &(struct fx_layout) { .offset = 4093 }, SZ_8M,
					   JUNK);
	struct fx_region region = offer(test, &pair, remote, READ_WRITE);

	KUNIT_EXPECT_EQ(test, region.count, DIV_ROUND_UP(SZ_8M / PAGE_SIZE + 1, most));
	KUNIT_EXPECT_EQ(test, fx_write(pair.server, source, &region), 0);
	KUNIT_EXPECT_EQ(test, fx_read(pair.server, sink, &region), 0);
	withdraw(test, &pair, &region);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, NEW));
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(sink, NEW));
}

struct mover {
	struct smbdirect_conn *conn;
	struct fx_buffer *source, *sink;
	struct fx_region region;
	unsigned int rounds;
};

static int run_mover(void *arg)
{
	struct mover *m = arg;
	int ret = 0;

	while (m->rounds-- && !ret)
		ret = fx_write(m->conn, m->source, &m->region) ?:
		      fx_read(m->conn, m->sink, &m->region);
	return ret;
}

#define MOVERS	6

static void spawn_movers(struct kunit *test, struct fx_pair *pair, unsigned int rounds,
			 struct fx_worker **workers, struct fx_buffer **sinks)
{
	struct mover movers[MOVERS];
	int i;

	for (i = 0; i < MOVERS; i++) {
		sinks[i] = fx_buffer(test, NULL, 17000, JUNK);
		movers[i] = (struct mover) {
			pair->server, fx_buffer(test, NULL, 17000, 100 + i), sinks[i],
			offer(test, pair, fx_buffer(test, &gapped, 17000, OLD), READ_WRITE), rounds,
		};
	}
	for (i = 0; i < MOVERS; i++)
		workers[i] = fx_spawn(test, run_mover, &movers[i], sizeof(*movers));
}

static void transfers_run_side_by_side_at_read_depth_one(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .initiator_depth = 1);
	struct fx_worker *workers[MOVERS];
	struct fx_buffer *sinks[MOVERS];
	int i;

	spawn_movers(test, &pair, 2, workers, sinks);
	fx_ping(test, pair.server, pair.client);
	for (i = 0; i < MOVERS; i++) {
		KUNIT_EXPECT_EQ(test, fx_join(test, workers[i]), 0);
		KUNIT_EXPECT_TRUE(test, fx_buffer_is(sinks[i], 100 + i));
	}
}

static void shutdown_ends_transfers(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_worker *workers[MOVERS];
	struct fx_buffer *sinks[MOVERS];
	int i;

	spawn_movers(test, &pair, 10000, workers, sinks);
	fx_wait_until(test, fx_stat(pair.server, rdma_read_bytes));
	smbdirect_conn_shutdown(pair.server);
	for (i = 0; i < MOVERS; i++)
		KUNIT_EXPECT_EQ(test, fx_join(test, workers[i]), -ESHUTDOWN);
}

static struct kunit_case rdma_cases[] = {
	KUNIT_CASE_PARAM(region_allows_just_the_access_asked_for, access_gen_params),
	KUNIT_CASE_PARAM(wrong_descriptor_reaches_nothing, forgery_gen_params),
	KUNIT_CASE(reply_may_invalidate_a_region),
	KUNIT_CASE(region_outlives_its_connection),
	KUNIT_CASE(registration_is_all_or_nothing),
	KUNIT_CASE(limit_on_regions_is_enforced),
	KUNIT_CASE_PARAM(transfer_moves_just_its_window_or_nothing, window_gen_params),
	KUNIT_CASE(impossible_transfers_are_refused_and_harm_nothing),
	KUNIT_CASE_SLOW(one_write_and_one_read_pass_through_4095_regions),
	KUNIT_CASE_SLOW(eight_unaligned_mebibytes_go_there_and_back),
	KUNIT_CASE(transfers_run_side_by_side_at_read_depth_one),
	KUNIT_CASE(shutdown_ends_transfers),
	{}
};

static struct kunit_suite rdma_suite = {
	.name = "smbdirect_rdma",
	.test_cases = rdma_cases,
};

kunit_test_suite(rdma_suite);

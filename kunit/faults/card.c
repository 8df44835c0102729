// SPDX-License-Identifier: GPL-2.0
/* The limits that real cards have, and software devices do not. */

#include "faults.h"

static const struct card cards[] = {
	{ "2 scatter entries", .sge = 2 },
	{ "3 scatter entries", .sge = 3 },
	{ "4 scatter entries", .sge = 4 },
	{ "6 scatter entries", .sge = 6 },
	{ "16 pages a region", .pages = 16 },
	{ "queues of 32", .queue = 32 },
	{ "64 completions", .completions = 64 },
	{ "read depth 1", .read_depth = 1 },
	{ "3 entries, 16 pages, queues of 16, depth 1", 3, 16, 16, 32, 1 },
	{ "the least of everything", 1, 1, 16, 32, 1 },
};

KUNIT_ARRAY_PARAM_DESC(card, cards, desc);

static const struct fx_layout tiny_pieces = { .offset = PAGE_SIZE - 5, .piece = 13 };
static const struct fx_layout odd_folios = { .memory = FX_BVEC, .order = 1, .offset = 4001 };

static void check_bulk(struct kunit *test, const struct fx_pair *pair,
		       const struct fx_layout *layout, size_t size)
{
	struct bulk bulk = make_bulk(test, layout, size);

	bulk.owner = pair->client;
	bulk.mover = pair->server;
	KUNIT_EXPECT_EQ_MSG(test, run_bulk(&bulk), 0, "%zu bytes", size);
}

static void data_is_right_on_small_cards(struct kunit *test)
{
	const struct card *card = test->param_value;
	struct smbdirect_msg msg = {};
	struct fx_worker *reader;
	struct iov_iter iter;
	struct fx_pair pair;

	fit_card(test, card);
	pair = fx_pair(test, &small, &small);
	if (card->pages)
		KUNIT_EXPECT_EQ(test, smbdirect_conn_params(pair.client)->max_region_pages,
				card->pages);
	if (card->read_depth)
		KUNIT_EXPECT_EQ(test, smbdirect_conn_params(pair.server)->initiator_depth, 1);

	reader = fx_spawn_reader(test, pair.server, 1, 1300, 9);
	iter = fx_iter(fx_buffer(test, &tiny_pieces, 1300, 9), ITER_SOURCE);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_send(pair.client, &msg, &iter, 0, FX_PATIENCE), 1300);
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), 0);

	check_bulk(test, &pair, &tiny_pieces, 260);
	check_bulk(test, &pair, &odd_folios, SZ_64K + 3);
	check_bulk(test, &pair, NULL, card->sge && !card->pages ? SZ_512K : SZ_128K);
	kunit_info(test, "up to %d entries in a request", seam_count(SEAM_PEAK_SGE));
}

static void expect_refusal(struct kunit *test, const char *limit)
{
	struct sockaddr *addr = fx_address(test);
	struct smbdirect_device_info info;

	KUNIT_EXPECT_PTR_EQ(test, smbdirect_conn_connect(&init_net, NULL, addr, &small),
			    ERR_PTR(-EOPNOTSUPP));
	KUNIT_ASSERT_EQ(test, smbdirect_device_by_addr(&init_net, addr, SMBDIRECT_FABRIC_ANY,
						       &info), -EOPNOTSUPP);
	KUNIT_EXPECT_NOT_NULL_MSG(test, strstr(info.unusable, limit), "%s", info.unusable);
	fx_shell(test, "tail -n 1 /proc/net/smbdirect/failures | grep -q %s", limit);
}

static void too_small_a_card_is_refused(struct kunit *test)
{
	struct ib_device_attr *attrs = fit_card(test, &(struct card) {});
	struct smbdirect_listener *listener = fx_listen(test, &small);
	struct ib_device_attr real = *attrs;

	attrs->max_qp_wr = 15;
	expect_refusal(test, "max_qp_wr");
	*attrs = real;
	attrs->max_cqe = 31;
	expect_refusal(test, "max_cqe");
	*attrs = real;
	attrs->max_sge_rd = 0;
	expect_refusal(test, "max_sge_rd");
	*attrs = real;
	attrs->device_cap_flags &= ~IB_DEVICE_MEM_MGT_EXTENSIONS;
	expect_refusal(test, "FRWR");
	*attrs = real;
	attrs->page_size_cap = ~(u64)PAGE_SIZE;
	expect_refusal(test, "page_size_cap");
	attrs->page_size_cap = PAGE_SIZE;
	assert_serves(test, listener);
}

static void ocrdma_is_refused(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	enum rdma_driver_id real = pose_as(test, RDMA_DRIVER_OCRDMA);

	expect_refusal(test, "bus");
	pose_as(test, real);
	assert_serves(test, listener);
}

static const struct card queues[] = {
	{ "queues of 16", .sge = 3, .pages = 16, .queue = 16, .read_depth = 1 },
	{ "queues of 64", .sge = 2, .queue = 64 },
	{ "the device's own queues" },
};

KUNIT_ARRAY_PARAM_DESC(queue, queues, desc);

struct transfer {
	struct smbdirect_conn *conn;
	struct fx_buffer *local;
	struct fx_region remote;
	typeof(fx_read) *call;
	unsigned int rounds;
};

static int run_transfer(void *arg)
{
	struct transfer *job = arg;
	int ret = 0;

	while (!ret && job->rounds-- && !signal_pending(current))
		ret = job->call(job->conn, job->local, &job->remote);
	return ret;
}

/* Gives a server that sees no completion more of each kind of request than fits. */
static struct load fill_queues(struct kunit *test, unsigned int rounds)
{
	static const struct fx_layout crumbs = { .memory = FX_SLAB, .offset = 1, .piece = 8 };
	struct smbdirect_options options = small;
	struct bulk bulk = make_bulk(test, &crumbs, 66 * 8);
	struct transfer job;
	struct fx_pair pair;
	struct load load;
	int held;

	options.recv_credits = 140;
	options.send_buffer_size = SZ_1M;
	fit_card(test, test->param_value);
	pair = fx_pair(test, &options, &options);
	job.conn = pair.server;
	job.rounds = rounds;
	job.remote = fx_register(test, pair.client, fx_buffer(test, NULL, SZ_4K, 1), READ_WRITE);
	fx_ping(test, pair.client, pair.server);

	seam_hold_completions(SEAM_SERVER, 0);
	load = start_load(test, &pair, rounds, 0);
	job.local = fx_buffer(test, &crumbs, 260 * 8, 1);
	job.call = fx_write;
	load.workers[load.count++] = fx_spawn(test, run_transfer, &job, sizeof(job));
	job.local = fx_buffer(test, &crumbs, 40 * 8, 0);
	job.call = fx_read;
	load.workers[load.count++] = fx_spawn(test, run_transfer, &job, sizeof(job));
	bulk.owner = pair.server;
	bulk.mover = pair.client;
	bulk.rounds = rounds;
	load.workers[load.count++] = fx_spawn(test, run_bulk, &bulk, sizeof(bulk));

	/* Where transfers need regions, those run out before the queue does. */
	fx_wait_until(test, seam_count(SEAM_PEAK_PERCENT) >= 45 && seam_count(SEAM_RW_CONTEXTS) &&
		      fx_stat(pair.server, registrations));
	do {
		held = seam_count(SEAM_HELD_COMPLETIONS);
		schedule_timeout_uninterruptible(FX_MOMENT);
	} while (held != seam_count(SEAM_HELD_COMPLETIONS));
	kunit_info(test, "the send queue was %d%% full", seam_count(SEAM_PEAK_PERCENT));
	return load;
}

/* The seam fails the case if a queue ever lacks room for the drain. */
static void full_queues_make_callers_wait(struct kunit *test)
{
	struct load load = fill_queues(test, 1);

	seam_hold_completions(0, 0);
	finish_load(test, &load);
}

static void close_with_full_queues(struct kunit *test)
{
	struct load load = fill_queues(test, ENDLESS);

	/* The server lingers only until it sees the client go. */
	smbdirect_conn_shutdown(load.pair.server);
	close_ends(test, &load.pair);
	finish_broken_load(test, &load);
}

/* The seam merges entries, and tells the transport that the device address is ~0. */
static void descriptors_hide_device_addresses(struct kunit *test)
{
	static const struct fx_layout layout = { .offset = 123 };
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct fx_buffer *remote = fx_buffer(test, &layout, SZ_512K, 1);
	struct fx_region region = fx_register(test, pair.client, remote, SMBDIRECT_REMOTE_WRITE);

	KUNIT_EXPECT_GT(test, seam_count(SEAM_MERGED_ENTRIES), 0);
	KUNIT_EXPECT_EQ(test, region.count, 1);
	KUNIT_EXPECT_EQ(test, le32_to_cpu(region.descs->length), SZ_512K);
	KUNIT_EXPECT_LT(test, le64_to_cpu(region.descs->offset), BIT_ULL(48));
	KUNIT_EXPECT_EQ(test, le64_to_cpu(region.descs->offset) & (SZ_16M - 1), 123);

	fx_ping(test, pair.client, pair.server);
	KUNIT_EXPECT_EQ(test, fx_write(pair.server, fx_buffer(test, NULL, SZ_512K, 2), &region), 0);
	fx_ping(test, pair.server, pair.client);
	/* Only the unmap brings the bytes from the shadow. */
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, 1));
	fx_deregister(test, region.handle);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, 2));
}

static struct kunit_case card_cases[] = {
	KUNIT_CASE_PARAM(data_is_right_on_small_cards, card_gen_params),
	KUNIT_CASE(too_small_a_card_is_refused),
	KUNIT_CASE(ocrdma_is_refused),
	KUNIT_CASE_PARAM(full_queues_make_callers_wait, queue_gen_params),
	KUNIT_CASE_PARAM(close_with_full_queues, queue_gen_params),
	KUNIT_CASE(descriptors_hide_device_addresses),
	{}
};

static struct kunit_suite card_suite = {
	.name = "fault_card",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = card_cases,
};

kunit_test_suite(card_suite);

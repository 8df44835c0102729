// SPDX-License-Identifier: GPL-2.0
/* Events and completions that come late, twice, or in the less usual order. */

#include "faults.h"

#define CROWD	12

static void negotiate_before_established(struct kunit *test, unsigned int peers)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	struct fx_worker *clients[CROWD];
	unsigned int i;

	seam_hold_event(SEAM_SERVER, RDMA_CM_EVENT_ESTABLISHED);
	for (i = 0; i < peers; i++)
		clients[i] = spawn_connect(test, fx_address(test), &small);
	/* An InfiniBand QP can answer from the accept on; an iWARP one has to wait. */
	if (fx_port(test).fabric == SMBDIRECT_FABRIC_IB) {
		fx_wait_until(test, seam_count(SEAM_RESPONSES) == peers);
	} else {
		fx_wait_until(test, seam_count(SEAM_SERVER_RECEIVES) == peers &&
			      seam_count(SEAM_HELD_EVENTS) == peers);
		schedule_timeout_uninterruptible(FX_MOMENT);
		KUNIT_EXPECT_EQ(test, smbdirect_listener_poll(listener), 0);
	}

	seam_hold_event(0, 0);
	for (i = 0; i < peers; i++)
		KUNIT_EXPECT_EQ(test, fx_join(test, clients[i]), 0);
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_RESPONSES), peers);
}

static void request_before_established(struct kunit *test)
{
	negotiate_before_established(test, 1);
}

static void many_requests_before_established(struct kunit *test)
{
	negotiate_before_established(test, CROWD);
}

static void established_before_request(struct kunit *test)
{
	struct fx_worker *client;

	fx_listen(test, &small);
	seam_hold_completions(0, SEAM_SERVER);
	seam_hold_event(SEAM_SERVER, RDMA_CM_EVENT_ESTABLISHED);
	client = spawn_connect(test, fx_address(test), &small);
	fx_wait_until(test, seam_count(SEAM_HELD_COMPLETIONS) && seam_count(SEAM_HELD_EVENTS));
	seam_hold_event(0, 0);
	schedule_timeout_uninterruptible(FX_MOMENT);
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_SERVER_SENDS), 0);

	seam_hold_completions(0, 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, client), 0);
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_RESPONSES), 1);
}

static void repeated_events_change_nothing(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct census before = take_census();
	u8 depth = smbdirect_conn_params(pair.client)->initiator_depth;

	KUNIT_EXPECT_EQ(test, seam_inject_event(BOTH_SIDES, RDMA_CM_EVENT_ESTABLISHED, 0), 2);
	seam_inject_event(BOTH_SIDES, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	seam_inject_event(BOTH_SIDES, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	schedule_timeout_uninterruptible(FX_MOMENT);
	fx_ping(test, pair.client, pair.server);
	await_census(test, &before);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_params(pair.client)->initiator_depth, depth);
}

/* The seam also fails any case in which a listener's first message is another. */
static void response_comes_first(struct kunit *test)
{
	struct smbdirect_options eager = small;
	struct smbdirect_listener *listener;
	struct fx_worker *client;

	eager.keepalive_interval = 1;
	eager.keepalive_timeout = FX_PATIENCE;
	listener = fx_listen(test, &eager);

	/* By then it has all its buffers, and a keepalive would be overdue. */
	seam_stall(SEAM_ALLOC_MR, SEAM_OTHERS, 1);
	client = spawn_connect(test, fx_address(test), &small);
	fx_wait_until(test, seam_caught());
	schedule_timeout_uninterruptible(FX_MOMENT);
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_SERVER_SENDS), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_listener_poll(listener), 0);

	seam_disarm();
	KUNIT_EXPECT_EQ(test, fx_join(test, client), 0);
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_RESPONSES), 1);
}

static void data_before_a_late_accept(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	struct smbdirect_conn *client;
	struct fx_worker *sender;

	/* The server does not even learn that its response has left. */
	seam_hold_completions(SEAM_SERVER, 0);
	client = fx_connect(test, &small);
	sender = fx_spawn_sender(test, client, 1, 50 * SMALL_PAYLOAD, 7);
	fx_wait_blocked(test, sender);
	seam_hold_completions(0, 0);

	KUNIT_EXPECT_EQ(test, fx_recv(fx_accept(test, listener), 50 * SMALL_PAYLOAD, 7), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, sender), 0);
}

static const u16 windows[] = { 2, 5, 255 };

static void describe_window(const u16 *credits, char *desc)
{
	snprintf(desc, KUNIT_PARAM_DESC_SIZE, "%u credits", *credits);
}

KUNIT_ARRAY_PARAM(window, windows, describe_window);

/* The seam compares each grant with the receives posted. There are no RNR retries. */
static void credits_with_late_completions(struct kunit *test)
{
	struct smbdirect_options options = small;
	unsigned long end = jiffies + FX_PATIENCE;
	struct fx_pair pair;
	struct load load;
	int held = 0;

	options.recv_credits = *(const u16 *)test->param_value;
	pair = fx_pair(test, &options, &options);
	load = start_load(test, &pair, 2, 0);
	while (!load_finished(&load) && time_before(jiffies, end)) {
		seam_hold_completions(get_random_u8() & BOTH_SIDES, get_random_u8() & BOTH_SIDES);
		usleep_range(100, 200);
		held += seam_count(SEAM_HELD_COMPLETIONS);
	}
	seam_hold_completions(0, 0);
	finish_load(test, &load);
	KUNIT_EXPECT_GT(test, held, 0);
	KUNIT_EXPECT_GE(test, seam_count(SEAM_CREDITS_GRANTED),
			2 * fx_stat(pair.client, sent_fragments));
}

/* The probe that confirms the last message waits for every Read that has begun. */
static void shutdown_before_a_read_is_posted(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct read_job job = {
		.conn = pair.server,
		.local = fx_buffer(test, NULL, SZ_4K, 0),
		.remote = fx_register(test, pair.client, fx_buffer(test, NULL, SZ_4K, 1),
				      SMBDIRECT_REMOTE_READ),
	};
	struct fx_worker *reader;

	KUNIT_ASSERT_EQ(test, await_registrations(pair.client), 0);

	seam_stall(SEAM_RW_INIT, SEAM_OTHERS, 1);
	reader = spawn_read(test, &job);
	fx_wait_until(test, seam_caught());
	KUNIT_EXPECT_EQ(test, fx_send(pair.server, 100, 1), 0);
	smbdirect_conn_shutdown(pair.server);
	seam_disarm();

	fx_join(test, reader);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(pair.server, FX_PATIENCE), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.client, 100, 1), 0);
}

static struct kunit_case order_cases[] = {
	KUNIT_CASE(request_before_established),
	KUNIT_CASE(many_requests_before_established),
	KUNIT_CASE(established_before_request),
	KUNIT_CASE(repeated_events_change_nothing),
	KUNIT_CASE(response_comes_first),
	KUNIT_CASE(data_before_a_late_accept),
	KUNIT_CASE(shutdown_before_a_read_is_posted),
	KUNIT_CASE_PARAM(credits_with_late_completions, window_gen_params),
	{}
};

static struct kunit_suite order_suite = {
	.name = "fault_order",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = order_cases,
};

kunit_test_suite(order_suite);

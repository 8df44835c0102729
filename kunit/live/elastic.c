// SPDX-License-Identifier: GPL-2.0
/* Buffers that follow the load. */

#include "live.h"

#define FLOOR		16
#define SPARES		4
#define IDLE_SEND_BUFFERS	34
#define MAX_MEMORY	"/sys/module/smbdirect/parameters/max_memory"

static u32 window_of(struct smbdirect_conn *conn)
{
	return fx_stat(conn, recv_credit_target);
}

/* The reader wakes to a full window each time, as at the far end of a long path. */
static void burst(struct kunit *test, const struct fx_pair *pair, unsigned int round_trips)
{
	unsigned int count, i;

	while (round_trips--) {
		count = fill_at_least(test, pair->client, pair->server, 0);
		for (i = 0; i < count; i++)
			KUNIT_ASSERT_EQ(test, fx_recv(pair->server, FILLER_SIZE, i), 0);
	}
}

static void use_regions(struct kunit *test, const struct fx_pair *pair)
{
	struct fx_buffer *buffer = fx_buffer(test, NULL, SZ_128K, 1);
	struct fx_region regions[20];
	int i;

	for (i = 0; i < ARRAY_SIZE(regions); i++)
		regions[i] = fx_register(test, pair->client, buffer, READ_WRITE);
	for (i = 0; i < ARRAY_SIZE(regions); i++)
		fx_deregister(test, regions[i].handle);
}

struct holding {
	u32 recv_buffers, send_buffers, regions_free;
};

static struct holding held_by(struct smbdirect_conn *conn)
{
	struct smbdirect_stats stats = fx_stats(conn);

	return (struct holding) { stats.recv_buffers, stats.send_buffers, stats.regions_free };
}

static bool is_back_at(struct smbdirect_conn *conn, const struct holding *idle)
{
	struct holding now = held_by(conn);

	return now.recv_buffers == idle->recv_buffers && now.regions_free == idle->regions_free &&
	       now.send_buffers <= 2 * idle->send_buffers;
}

static void burst_gets_all_that_was_asked_and_idleness_gives_it_back(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct holding client = held_by(pair.client), server = held_by(pair.server);
	u64 empties;

	KUNIT_EXPECT_EQ(test, server.recv_buffers, FLOOR + SPARES);
	burst(test, &pair, 8);
	use_regions(test, &pair);
	KUNIT_EXPECT_EQ(test, window_of(pair.server), 255);
	KUNIT_EXPECT_GT(test, fx_stat(pair.client, regions_free), client.regions_free);

	/* Credits come back only through messages, and an idle connection sends none. */
	schedule_timeout_uninterruptible(4 * FX_MOMENT);
	empties = fx_stat(pair.server, sent_empty);
	fx_wait_until(test, window_of(pair.server) == FLOOR);
	schedule_timeout_uninterruptible(FX_MOMENT);
	KUNIT_EXPECT_LE(test, fx_stat(pair.server, sent_empty), empties + 1);
	fx_ping(test, pair.client, pair.server);
	/* A card's MRs are dear to make, and stay for minutes. */
	if (fx_on_model_card(test))
		client.regions_free = fx_stat(pair.client, regions_free);
	fx_wait_until(test, is_back_at(pair.client, &client) && is_back_at(pair.server, &server));
	burst(test, &pair, 8);
	KUNIT_EXPECT_EQ(test, window_of(pair.server), 255);
}

static bool trimmed_to(struct kunit *test, struct smbdirect_conn *conn, u32 send_buffers)
{
	fx_shell(test, "echo 2 >/proc/sys/vm/drop_caches");
	schedule_timeout_uninterruptible(FX_MOMENT);
	return fx_stat(conn, send_buffers) == send_buffers;
}

/* The last Writes of a burst are not signalled, so only a later Send can bring them back. */
static void idle_connection_keeps_no_buffer_for_writes(struct kunit *test)
{
	struct fx_buffer *data = fx_buffer(test, NULL, 100, 1);
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_region region = fx_register(test, pair.client, data, READ_WRITE);
	struct iov_iter iter;
	int i;

	fx_need_user_space(test);
	KUNIT_EXPECT_EQ(test, fx_stat(pair.server, send_buffers), IDLE_SEND_BUFFERS);
	fx_ping(test, pair.client, pair.server);
	for (i = 12; i >= 0; i--) {
		if (!i)
			KUNIT_ASSERT_EQ(test, smbdirect_conn_flush(pair.server, FX_PATIENCE), 0);
		iter = fx_iter(data, ITER_SOURCE);
		KUNIT_ASSERT_EQ(test, 0, smbdirect_conn_rdma_write_behind(pair.server, &iter,
									  region.descs, 1, 0));
	}
	fx_ping(test, pair.server, pair.client);
	trimmed_to(test, pair.server, IDLE_SEND_BUFFERS);
	fx_ping(test, pair.server, pair.client);
	fx_wait_until(test, trimmed_to(test, pair.server, IDLE_SEND_BUFFERS));
}

static void window_stops_at_what_the_peer_asks_for(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, OPTIONS(.send_credits = 40), NULL);

	burst(test, &pair, 5);
	KUNIT_EXPECT_EQ(test, window_of(pair.server), 40);
	KUNIT_EXPECT_LE(test, fx_stat(pair.server, recv_buffers), HELD_UNREAD + SPARES);
}

static void reader_that_lags_gets_no_more_than_one_that_is_away(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	int i;

	fx_spawn_sender(test, pair.client, 600, 100, 0);
	for (i = 0; i < 400; i++) {
		fx_wait_until(test, fx_stat(pair.server, unread_fragments) > 1);
		KUNIT_ASSERT_EQ(test, fx_recv(pair.server, 100, i), 0);
	}
	KUNIT_EXPECT_LE(test, fx_stat(pair.server, recv_buffers), HELD_UNREAD + SPARES);
}

static void both_ends_can_send_before_either_reads(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	int i;

	KUNIT_ASSERT_EQ(test, fx_send(pair.server, 900000, 1), 0);
	for (i = 0; i < 120; i++)
		KUNIT_ASSERT_EQ(test, fx_send(pair.client, 100, i), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.client, 900000, 1), 0);
	for (i = 0; i < 120; i++)
		KUNIT_ASSERT_EQ(test, fx_recv(pair.server, 100, i), 0);
}

/* The server sends all the time, so each of its grants comes with payload. */
static void send_without_reading(struct kunit *test, const struct fx_pair *pair)
{
	struct fx_worker *talker = fx_spawn_sender(test, pair->server, 1500, 100, 1);
	struct fx_worker *reader, *sender;
	int i;

	fx_wait_until(test, !fx_stat(pair->client, recv_credits));
	reader = fx_spawn_reader(test, pair->server, 1000, 100, 1);
	sender = fx_spawn_sender(test, pair->client, 1000, 100, 1);
	KUNIT_ASSERT_EQ(test, fx_join(test, sender), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), 0);
	KUNIT_EXPECT_FALSE(test, fx_finished(talker));

	for (i = 1; i <= 1500; i++)
		KUNIT_ASSERT_EQ(test, fx_recv(pair->client, 100, i), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, talker), 0);
}

static void end_that_is_not_reading_can_send(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .recv_credits = 64);

	send_without_reading(test, &pair);
	KUNIT_EXPECT_LE(test, fx_stat(pair.client, recv_buffers), 64 + SPARES);
}

static void two_ends_that_are_not_reading_grow_slowly(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .recv_credits = FLOOR);
	struct fx_worker *up = fx_spawn_sender(test, pair.client, 300, 100, 1);
	struct fx_worker *down = fx_spawn_sender(test, pair.server, 300, 100, 1);
	struct fx_worker *reader;

	schedule_timeout_uninterruptible(HZ);
	KUNIT_EXPECT_LE(test, fx_stat(pair.client, recv_buffers), 2 * FLOOR);
	KUNIT_EXPECT_LE(test, fx_stat(pair.server, recv_buffers), 2 * FLOOR);

	/* Either direction goes on as soon as its reader does. */
	reader = fx_spawn_reader(test, pair.server, 300, 100, 1);
	KUNIT_ASSERT_EQ(test, fx_join(test, up), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, fx_spawn_reader(test, pair.client, 300, 100, 1)), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, down), 0);
}

static void shrinker_takes_growth_back(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct holding client = held_by(pair.client), server = held_by(pair.server);

	fx_need_user_space(test);
	use_regions(test, &pair);
	burst(test, &pair, 6);
	KUNIT_ASSERT_GT(test, window_of(pair.server), FLOOR);
	fx_shell(test, "echo 2 >/proc/sys/vm/drop_caches");
	/* Under this load, a trim by the clock would keep it all. */
	fx_wait_until(test, window_of(pair.server) == FLOOR || (burst(test, &pair, 1), false));
	fx_wait_until(test, is_back_at(pair.client, &client) && is_back_at(pair.server, &server));
	fx_ping(test, pair.client, pair.server);
}

static void buffers_that_the_caller_sized_stay_as_they_are(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .send_buffer_size = SZ_256K,
					.recv_buffer_size = SZ_1M);

	KUNIT_EXPECT_EQ(test, smbdirect_conn_params(pair.server)->recv_credits, 124);
	KUNIT_EXPECT_EQ(test, window_of(pair.server), 124);
	burst(test, &pair, 2);
	KUNIT_EXPECT_EQ(test, fx_stat(pair.server, recv_buffers), 128);
	KUNIT_EXPECT_EQ(test, fx_stat(pair.client, send_buffers), 128 + 28);
}

/* Leaves about @kib for growth, which gets three quarters of the limit. */
static void leave_room(struct kunit *test, unsigned int kib)
{
	fx_shell_at_end(test, "echo 0 >" MAX_MEMORY);
	fx_shell(test, "held=$(grep -o ' memory=[0-9]*' /proc/net/smbdirect/budget); echo $(((${held#*=} + %u) * 4 / 3)) >"
		 MAX_MEMORY, kib * SZ_1K);
}

static void floor_serves_when_the_budget_is_used_up(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	u32 buffers = fx_stat(pair.client, send_buffers);
	struct fx_worker *sender;

	leave_room(test, 0);
	burst(test, &pair, 3);
	sender = fx_spawn_sender(test, pair.client, 1, SZ_1M, 7);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.server, SZ_1M, 7), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, sender), 0);
	KUNIT_EXPECT_EQ(test, window_of(pair.server), FLOOR);
	KUNIT_EXPECT_EQ(test, fx_stat(pair.client, send_buffers), buffers);
}

static void sending_without_reading_needs_no_budget(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);

	leave_room(test, 0);
	send_without_reading(test, &pair);
}

static void busy_connection_leaves_room_for_another(struct kunit *test)
{
	struct fx_pair greedy = fx_pair(test, NULL, NULL), late;

	late.client = fx_connect(test, NULL);
	late.server = fx_accept(test, greedy.listener);
	leave_room(test, 1800);
	burst(test, &greedy, 8);
	burst(test, &late, 8);
	KUNIT_EXPECT_GT(test, window_of(greedy.server), FLOOR);
	KUNIT_EXPECT_LT(test, window_of(greedy.server), 255);
	KUNIT_EXPECT_GT(test, window_of(late.server), FLOOR);
}

static struct kunit_case elastic_cases[] = {
	KUNIT_CASE_SLOW(burst_gets_all_that_was_asked_and_idleness_gives_it_back),
	KUNIT_CASE(idle_connection_keeps_no_buffer_for_writes),
	KUNIT_CASE(window_stops_at_what_the_peer_asks_for),
	KUNIT_CASE(reader_that_lags_gets_no_more_than_one_that_is_away),
	KUNIT_CASE(both_ends_can_send_before_either_reads),
	KUNIT_CASE(end_that_is_not_reading_can_send),
	KUNIT_CASE(two_ends_that_are_not_reading_grow_slowly),
	KUNIT_CASE(shrinker_takes_growth_back),
	KUNIT_CASE(buffers_that_the_caller_sized_stay_as_they_are),
	KUNIT_CASE(floor_serves_when_the_budget_is_used_up),
	KUNIT_CASE(sending_without_reading_needs_no_budget),
	KUNIT_CASE(busy_connection_leaves_room_for_another),
	{}
};

static struct kunit_suite elastic_suite = {
	.name = "smbdirect_elastic",
	.test_cases = elastic_cases,
};

kunit_test_suite(elastic_suite);

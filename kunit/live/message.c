// SPDX-License-Identifier: GPL-2.0
/* Sending and receiving. */

#include "live.h"

static const struct size_case {
	const char *desc;
	u32 send_size;
} size_cases[] = {
	{ "the smallest fragments", 128 },
	{ "Windows's fragments", 1364 },
	{ "our fragments", 8136 },
};

KUNIT_ARRAY_PARAM_DESC(size, size_cases, desc);

static void every_length_near_a_boundary_arrives_in_full_fragments(struct kunit *test)
{
	const struct size_case *c = test->param_value;
	struct fx_pair pair = PAIR_WITH(test, .send_size = c->send_size);
	u32 room = c->send_size - 24, i;
	const u32 lengths[] = {
		1, 2, 3, 4, 5, 231, 232, 233,	/* a sender's small buffers hold 232 */
		room - 1, room, room + 1, 2 * room - 1, 2 * room, 2 * room + 1, 7 * room,
	};
	struct smbdirect_stats sent, got;
	u64 bytes = 0, fragments = 0;

	for (i = 0; i < ARRAY_SIZE(lengths); i++) {
		KUNIT_ASSERT_EQ(test, fx_send(pair.client, lengths[i], i), 0);
		bytes += lengths[i];
		fragments += DIV_ROUND_UP(lengths[i], room);
	}
	for (i = 0; i < ARRAY_SIZE(lengths); i++)
		KUNIT_ASSERT_EQ_MSG(test, fx_recv(pair.server, lengths[i], i), 0, "%u", lengths[i]);

	sent = fx_stats(pair.client);
	got = fx_stats(pair.server);
	KUNIT_EXPECT_EQ(test, sent.sent_messages, ARRAY_SIZE(lengths));
	KUNIT_EXPECT_EQ(test, got.recv_messages, ARRAY_SIZE(lengths));
	KUNIT_EXPECT_EQ(test, sent.sent_bytes, bytes);
	KUNIT_EXPECT_EQ(test, got.recv_bytes, bytes);
	KUNIT_EXPECT_EQ(test, sent.sent_fragments, fragments);
	KUNIT_EXPECT_EQ(test, got.recv_fragments, fragments);
	KUNIT_EXPECT_EQ(test, got.unread_bytes, 0);
}

static void largest_message_passes_and_one_more_byte_does_not(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_worker *reader = fx_spawn_reader(test, pair.server, 1, SZ_1M, 7);
	struct iov_iter iter = pattern_iter(test, ITER_SOURCE, 1, 0);
	struct smbdirect_msg msg = { .length = SZ_1M + 1 };

	KUNIT_EXPECT_EQ(test, fx_send(pair.client, SZ_1M + 1, 0), -EMSGSIZE);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_send(pair.client, &msg, &iter, 0, 0), -EMSGSIZE);
	KUNIT_EXPECT_EQ(test, fx_send(pair.client, SZ_1M, 7), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), 0);
}

static void message_may_need_far_more_buffers_than_there_are(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .recv_size = 128, .recv_credits = 8,
					.max_message_size = SZ_128K);
	struct fx_worker *reader = fx_spawn_reader(test, pair.server, 1, SZ_128K, 7);

	KUNIT_EXPECT_EQ(test, fx_send(pair.client, SZ_128K, 7), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), 0);
	KUNIT_EXPECT_GT(test, fx_stat(pair.client, credit_stalls), 0);
}

static void listener_side_may_speak_first(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);

	fx_ping(test, pair.server, pair.client);
}

static void misuse_is_refused_and_harms_nothing(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct iov_iter from = pattern_iter(test, ITER_SOURCE, 100, 0);
	struct iov_iter to = pattern_iter(test, ITER_DEST, 100, 0);
	struct smbdirect_msg whole = {}, declared = { .length = 99 };

	KUNIT_EXPECT_EQ(test, send_part(pair.client, &whole, &from, 0, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, send_part(pair.client, &declared, &from, 100, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_send(pair.client, &whole, &to, 0, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_send(pair.client, &whole, &from, MSG_OOB, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_recv(pair.server, NULL, &from, 0, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_recv(pair.server, NULL, &to, MSG_PEEK, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, iov_iter_count(&from), 100);
	fx_ping(test, pair.client, pair.server);
}

static void parts_are_packed_and_may_be_read_in_other_parts(struct kunit *test)
{
	static const u32 sent[] = { 1, 63, 936, 1, 999, 2500, 500 };
	static const u32 taken[] = { 4, 0, 996, 1001, 2998, 1 };
	struct fx_pair pair = PAIR_WITH(test, .send_size = 1024);
	struct fx_buffer *sink = fx_buffer(test, NULL, 5000, 0);
	struct iov_iter from = pattern_iter(test, ITER_SOURCE, 5000, 1);
	struct iov_iter to = fx_iter(sink, ITER_DEST);
	struct smbdirect_msg out = { .length = 5000 }, in;
	u32 i, done = 0;

	for (i = 0; i < ARRAY_SIZE(sent); i++)
		KUNIT_ASSERT_EQ(test, send_part(pair.client, &out, &from, sent[i], FX_PATIENCE),
				sent[i]);
	KUNIT_EXPECT_EQ(test, out.done, 5000);
	KUNIT_EXPECT_EQ(test, fx_stat(pair.client, sent_fragments), 5);

	for (i = 0; i < ARRAY_SIZE(taken); i++) {
		KUNIT_ASSERT_EQ(test, smbdirect_conn_peek(pair.server, &in, FX_PATIENCE), 0);
		KUNIT_EXPECT_EQ(test, in.length, 5000);
		KUNIT_EXPECT_EQ(test, in.done, done);
		KUNIT_ASSERT_EQ(test, recv_part(pair.server, &in, &to, taken[i]), taken[i]);
		done += taken[i];
	}
	KUNIT_EXPECT_EQ(test, in.done, 5000);
	KUNIT_EXPECT_FALSE(test, in.invalidate);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(sink, 1));
}

static void receive_stops_at_the_end_of_a_message(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct iov_iter to = pattern_iter(test, ITER_DEST, 1000, 0);
	struct smbdirect_stats stats;

	KUNIT_ASSERT_EQ(test, fx_send(pair.client, 10, 1), 0);
	KUNIT_ASSERT_EQ(test, fx_send(pair.client, 20, 2), 0);
	KUNIT_ASSERT_EQ(test, fx_send(pair.client, 30, 3), 0);
	fx_wait_until(test, fx_stat(pair.server, recv_messages) == 3);
	stats = fx_stats(pair.server);
	KUNIT_EXPECT_EQ(test, stats.unread_fragments, 3);
	KUNIT_EXPECT_EQ(test, stats.unread_bytes, 60);

	KUNIT_EXPECT_EQ(test, smbdirect_conn_recv(pair.server, NULL, &to, MSG_WAITALL, 0), 10);
	iov_iter_discard(&to, ITER_DEST, 1000);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_recv(pair.server, NULL, &to, 0, 0), 20);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.server, 30, 3), 0);
}

static void receive_waits_as_long_as_it_is_told(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .send_size = 1024);
	struct iov_iter from = pattern_iter(test, ITER_SOURCE, 3000, 0);
	struct iov_iter to = pattern_iter(test, ITER_DEST, 3000, 0);
	struct smbdirect_msg out = { .length = 3000 }, in;
	struct smbdirect_conn *conn = pair.server;
	unsigned long start = jiffies;

	KUNIT_EXPECT_EQ(test, smbdirect_conn_peek(conn, &in, 0), -EAGAIN);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_recv(conn, &in, &to, MSG_DONTWAIT,
						  MAX_SCHEDULE_TIMEOUT), -EAGAIN);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_peek(conn, &in, FX_MOMENT), -EAGAIN);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_recv(conn, &in, &to, 0, FX_MOMENT), -EAGAIN);
	KUNIT_EXPECT_GE(test, jiffies - start, 2 * FX_MOMENT);

	/* By default a receive takes what there is. */
	KUNIT_ASSERT_EQ(test, send_part(pair.client, &out, &from, 1000, FX_PATIENCE), 1000);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_recv(conn, &in, &to, 0, FX_PATIENCE), 1000);

	/* With MSG_WAITALL it does so only when the time is up. */
	KUNIT_ASSERT_EQ(test, send_part(pair.client, &out, &from, 1000, FX_PATIENCE), 1000);
	KUNIT_ASSERT_EQ(test, smbdirect_conn_peek(conn, &in, FX_PATIENCE), 0);
	start = jiffies;
	KUNIT_EXPECT_EQ(test, smbdirect_conn_recv(conn, &in, &to, MSG_WAITALL, FX_MOMENT), 1000);
	KUNIT_EXPECT_GE(test, jiffies - start, FX_MOMENT);
	KUNIT_EXPECT_EQ(test, in.done, 2000);
}

#define PAST_A_TICK	(HZ + 2 * FX_MOMENT)

static int peek_past_a_tick(void *arg)
{
	struct smbdirect_msg msg;

	return smbdirect_conn_peek(*(struct smbdirect_conn **)arg, &msg, PAST_A_TICK);
}

/* After traffic, a reader begins its sleep on the connection's timer. */
static void long_wait_after_traffic_ends_too(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_worker *reader;
	unsigned long start;

	fx_ping(test, pair.client, pair.server);
	start = jiffies;
	reader = fx_spawn(test, peek_past_a_tick, &pair.server, sizeof(pair.server));
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), -EAGAIN);
	KUNIT_EXPECT_GE(test, jiffies - start, PAST_A_TICK);
}

static void one_task_reads_at_a_time_and_may_be_interrupted(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_worker *reader = fx_spawn_reader(test, pair.server, 1, 1, 0);

	fx_wait_blocked(test, reader);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.server, 1, 0), -EBUSY);
	fx_kill(reader);
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), -ERESTARTSYS);
	fx_ping(test, pair.client, pair.server);
}

static void timed_send_stops_part_way_and_resumes(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .send_size = 1024, .recv_credits = 4);
	struct iov_iter from = pattern_iter(test, ITER_SOURCE, 50000, 9);
	struct smbdirect_msg msg = {};
	struct fx_worker *reader;
	unsigned long start = jiffies;
	ssize_t taken;

	taken = smbdirect_conn_send(pair.client, &msg, &from, 0, FX_MOMENT);
	KUNIT_EXPECT_GE(test, jiffies - start, FX_MOMENT);
	KUNIT_ASSERT_TRUE_MSG(test, taken > 0 && taken < 50000, "took %zd", taken);
	KUNIT_EXPECT_EQ(test, msg.length, 50000);
	KUNIT_EXPECT_EQ(test, msg.done, taken);
	KUNIT_EXPECT_EQ(test, iov_iter_count(&from), 50000 - taken);
	fx_wait_until(test, smbdirect_conn_send(pair.client, &msg, &from, MSG_DONTWAIT,
						MAX_SCHEDULE_TIMEOUT) == -EAGAIN);

	reader = fx_spawn_reader(test, pair.server, 1, 50000, 9);
	KUNIT_EXPECT_GT(test, smbdirect_conn_send(pair.client, &msg, &from, 0, FX_PATIENCE), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), 0);
}

static void other_messages_wait_for_an_unfinished_one(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct iov_iter from = pattern_iter(test, ITER_SOURCE, 100, 1);
	struct iov_iter other = pattern_iter(test, ITER_SOURCE, 10, 0);
	struct smbdirect_msg msg = { .length = 100 }, second = {};
	struct fx_worker *sender;

	KUNIT_ASSERT_EQ(test, send_part(pair.client, &msg, &from, 40, FX_PATIENCE), 40);
	KUNIT_EXPECT_EQ(test, send_part(pair.client, &second, &other, 10, 0), -EAGAIN);
	sender = fx_spawn_sender(test, pair.client, 1, 50, 2);
	fx_wait_blocked(test, sender);

	KUNIT_ASSERT_EQ(test, send_part(pair.client, &msg, &from, 60, FX_PATIENCE), 60);
	KUNIT_EXPECT_EQ(test, fx_join(test, sender), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.server, 100, 1), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.server, 50, 2), 0);
}

#define SENDERS		8
#define EACH		12
#define LENGTH(sender)	(1 + (sender) * 1500)

/* A message's length names its sender. Traffic the other way forces grants. */
static void concurrent_senders_never_interleave(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .send_size = 1024, .recv_credits = 6);
	struct fx_worker *workers[SENDERS + 2];
	u32 next[SENDERS] = {}, i;

	for (i = 0; i < SENDERS; i++)
		workers[i] = fx_spawn_sender(test, pair.client, EACH, LENGTH(i), 0);
	workers[SENDERS] = fx_spawn_sender(test, pair.server, 100, 200, 0);
	workers[SENDERS + 1] = fx_spawn_reader(test, pair.client, 100, 200, 0);

	for (i = 0; i < SENDERS * EACH; i++) {
		struct smbdirect_msg msg;
		u32 sender;

		KUNIT_ASSERT_EQ(test, smbdirect_conn_peek(pair.server, &msg, FX_PATIENCE), 0);
		sender = msg.length / 1500;
		KUNIT_ASSERT_LT(test, sender, SENDERS);
		KUNIT_ASSERT_EQ(test, fx_recv(pair.server, LENGTH(sender), next[sender]++), 0);
	}
	for (i = 0; i < ARRAY_SIZE(workers); i++)
		KUNIT_EXPECT_EQ(test, fx_join(test, workers[i]), 0);
}

static struct kunit_case message_cases[] = {
	KUNIT_CASE_PARAM(every_length_near_a_boundary_arrives_in_full_fragments, size_gen_params),
	KUNIT_CASE(largest_message_passes_and_one_more_byte_does_not),
	KUNIT_CASE(message_may_need_far_more_buffers_than_there_are),
	KUNIT_CASE(listener_side_may_speak_first),
	KUNIT_CASE(misuse_is_refused_and_harms_nothing),
	KUNIT_CASE(parts_are_packed_and_may_be_read_in_other_parts),
	KUNIT_CASE(receive_stops_at_the_end_of_a_message),
	KUNIT_CASE(receive_waits_as_long_as_it_is_told),
	KUNIT_CASE(long_wait_after_traffic_ends_too),
	KUNIT_CASE(one_task_reads_at_a_time_and_may_be_interrupted),
	KUNIT_CASE(timed_send_stops_part_way_and_resumes),
	KUNIT_CASE(other_messages_wait_for_an_unfinished_one),
	KUNIT_CASE(concurrent_senders_never_interleave),
	{}
};

static struct kunit_suite message_suite = {
	.name = "smbdirect_message",
	.test_cases = message_cases,
};

kunit_test_suite(message_suite);

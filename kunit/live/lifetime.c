// SPDX-License-Identifier: GPL-2.0
/* How connections end, and when they must not. */

#include "live.h"

static const struct last_case {
	const char *desc;
	u32 length;
	bool close, by_client;
} last_cases[] = {
	{ "small, then shutdown", 80 },
	{ "small, then close", 80, true },
	{ "small, from the connector, then close", 80, true, true },
	{ "large, then shutdown", 300000 },
	{ "large, then close", 300000, true },
	{ "large, from the connector, then close", 300000, true, true },
};

KUNIT_ARRAY_PARAM_DESC(last, last_cases, desc);

static void last_message_arrives_and_outlives_the_connection(struct kunit *test)
{
	const struct last_case *c = test->param_value;
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct smbdirect_conn *from = c->by_client ? pair.client : pair.server;
	struct smbdirect_conn *to = c->by_client ? pair.server : pair.client;

	KUNIT_ASSERT_EQ(test, fx_send(from, c->length, 1), 0);
	if (c->close)
		fx_close(test, from);
	else
		smbdirect_conn_shutdown(from);

	KUNIT_EXPECT_EQ(test, fx_wait_ended(test, to), -ECONNRESET);
	/* The disconnect can overtake the message's completion. */
	fx_wait_until(test, smbdirect_conn_poll(to) & EPOLLIN);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_poll(to) & (EPOLLIN | EPOLLHUP), EPOLLIN | EPOLLHUP);
	KUNIT_EXPECT_EQ(test, fx_recv(to, c->length, 1), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(to, 1, 0), -ECONNRESET);
}

static void expect_every_call_fails(struct kunit *test, struct smbdirect_conn *conn, int error)
{
	struct smbdirect_descriptor desc = { .length = cpu_to_le32(100) };
	struct fx_buffer *buffer = fx_buffer(test, NULL, 100, 0);
	struct iov_iter iter = fx_iter(buffer, ITER_SOURCE);
	struct fx_region remote = { .descs = &desc, .count = 1 };
	char reason[SMBDIRECT_REASON_MAX], cut[4];
	struct smbdirect_msg msg;

	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(conn), error);
	KUNIT_EXPECT_EQ(test, fx_send(conn, 1, 0), error);
	KUNIT_EXPECT_EQ(test, fx_recv(conn, 1, 0), error);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_peek(conn, &msg, 0), error);
	KUNIT_EXPECT_EQ(test, fx_read(conn, buffer, &remote), error);
	KUNIT_EXPECT_EQ(test, fx_write(conn, buffer, &remote), error);
	KUNIT_EXPECT_EQ(test, PTR_ERR(smbdirect_region_register(conn, &iter, SMBDIRECT_REMOTE_READ,
								&desc, &remote.count, 0)), error);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_poll(conn) & (EPOLLIN | EPOLLHUP), EPOLLIN | EPOLLHUP);

	smbdirect_conn_reason(conn, reason, sizeof(reason));
	smbdirect_conn_reason(conn, cut, sizeof(cut));
	KUNIT_EXPECT_GT(test, strlen(reason), 3);
	reason[3] = '\0';
	KUNIT_EXPECT_STREQ(test, cut, reason);
}

static void shutdown_may_be_repeated_and_the_first_error_stays(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	int i;

	KUNIT_ASSERT_EQ(test, fx_send(pair.server, 1, 0), 0);
	fx_wait_until(test, fx_stat(pair.client, unread_bytes));

	for (i = 0; i < 3; i++) {
		smbdirect_conn_shutdown(pair.client);
		expect_every_call_fails(test, pair.client, -ESHUTDOWN);
		fx_wait_ended(test, pair.server);
		expect_every_call_fails(test, pair.server, -ECONNRESET);
		smbdirect_conn_shutdown(pair.server);
	}
}

static void reference_keeps_a_closed_handle_usable(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct smbdirect_conn *conn = pair.client;
	struct sockaddr_storage before, after;

	fx_keep(test, conn);
	fx_ping(test, conn, pair.server);
	smbdirect_conn_getpeername(conn, &before);
	fx_close(test, pair.client);

	smbdirect_conn_shutdown(conn);
	expect_every_call_fails(test, conn, -ESHUTDOWN);
	smbdirect_conn_getpeername(conn, &after);
	KUNIT_EXPECT_STREQ(test, addr_text(test, &after), addr_text(test, &before));
	KUNIT_EXPECT_EQ(test, smbdirect_conn_params(conn)->send_size, 8136);
	KUNIT_EXPECT_EQ(test, fx_stat(conn, sent_messages), 1);
}

static const struct ending_case {
	const char *desc;
	bool close, by_peer;
} ending_cases[] = {
	{ "our shutdown" },
	{ "our close", true },
	{ "the peer's close", true, true },
};

KUNIT_ARRAY_PARAM_DESC(ending, ending_cases, desc);

static void ending_wakes_every_blocked_caller(struct kunit *test)
{
	const struct ending_case *c = test->param_value;
	struct fx_pair pair = PAIR_WITH(test, .recv_credits = 4);
	struct fx_worker *workers[4];
	int i;

	fill_window(test, pair.client, pair.server);
	for (i = 0; i < ARRAY_SIZE(workers); i++) {
		workers[i] = i ? fx_spawn_sender(test, pair.client, 1, 99999, 0) :
				 fx_spawn_reader(test, pair.client, 1, 1, 0);
		fx_wait_blocked(test, workers[i]);
	}
	if (c->close)
		fx_close(test, c->by_peer ? pair.server : pair.client);
	else
		smbdirect_conn_shutdown(pair.client);
	for (i = 0; i < ARRAY_SIZE(workers); i++)
		KUNIT_EXPECT_EQ(test, fx_join(test, workers[i]),
				c->by_peer ? -ECONNRESET : -ESHUTDOWN);
}

static void sender_killed_before_its_message_harms_nothing(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .recv_credits = 4);
	unsigned int count = fill_window(test, pair.client, pair.server), i;
	struct fx_worker *sender = fx_spawn_sender(test, pair.client, 1, 100, 0);

	fx_wait_blocked(test, sender);
	fx_kill(sender);
	KUNIT_EXPECT_EQ(test, fx_join(test, sender), -EINTR);
	for (i = 0; i < count; i++)
		KUNIT_ASSERT_EQ(test, fx_recv(pair.server, FILLER_SIZE, i), 0);
	fx_ping(test, pair.client, pair.server);
}

static void sender_killed_inside_its_message_ends_the_connection(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .recv_credits = 4);
	struct fx_worker *sender = fx_spawn_sender(test, pair.client, 1, 200000, 0);

	fx_wait_until(test, fx_stat(pair.server, unread_bytes));
	fx_kill(sender);
	KUNIT_EXPECT_LT(test, fx_join(test, sender), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(pair.client), -ECONNABORTED);
	KUNIT_EXPECT_EQ(test, fx_wait_ended(test, pair.server), -ECONNRESET);
}

static void abandoned_message_never_looks_complete(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .send_size = 1024);
	struct iov_iter from = pattern_iter(test, ITER_SOURCE, 5000, 0);
	struct iov_iter to = pattern_iter(test, ITER_DEST, 5000, 0);
	struct smbdirect_msg out = { .length = 5000 }, in;

	KUNIT_ASSERT_EQ(test, send_part(pair.client, &out, &from, 2500, FX_PATIENCE), 2500);
	KUNIT_ASSERT_EQ(test, recv_part(pair.server, &in, &to, 2000), 2000);
	smbdirect_conn_shutdown(pair.client);
	KUNIT_EXPECT_EQ(test, send_part(pair.client, &out, &from, 2500, 0), -ESHUTDOWN);

	/* The rest of what was taken may or may not have left. */
	KUNIT_EXPECT_LE(test, recv_part(pair.server, &in, &to, 3000), 500);
	KUNIT_EXPECT_EQ(test, recv_part(pair.server, &in, &to, 1), -ECONNRESET);
	KUNIT_EXPECT_EQ(test, in.length, 5000);
	KUNIT_EXPECT_LE(test, in.done, 2500);
}

#define INTERVAL	(HZ / 5)
#define TIMEOUT		HZ	/* enough for an answer on a busy host */
#define BRISK		OPTIONS(.keepalive_interval = INTERVAL, .keepalive_timeout = TIMEOUT, \
				.recv_credits = 64, .send_credits = 64)

/* One wait serves three connections, since it is what takes the time. */
static void paused_readers_and_idle_links_are_kept(struct kunit *test)
{
	struct fx_pair idle = fx_pair(test, BRISK, BRISK);
	struct smbdirect_conn *from[2], *to[2];
	unsigned int count[2], i, j;
	unsigned long start = jiffies;
	u64 empties;

	from[0] = fx_connect(test, BRISK);
	to[0] = fx_accept(test, idle.listener);
	to[1] = fx_connect(test, BRISK);
	from[1] = fx_accept(test, idle.listener);
	for (i = 0; i < 2; i++)
		count[i] = fill_window(test, from[i], to[i]);

	schedule_timeout_idle(2 * (INTERVAL + TIMEOUT));

	empties = fx_stat(idle.client, sent_empty) + fx_stat(idle.server, sent_empty);
	KUNIT_EXPECT_GE(test, empties, 3);
	KUNIT_EXPECT_LE(test, empties, 4 * ((jiffies - start) / INTERVAL + 1));
	fx_ping(test, idle.client, idle.server);
	for (i = 0; i < 2; i++) {
		for (j = 0; j < count[i]; j++)
			KUNIT_ASSERT_EQ(test, fx_recv(to[i], FILLER_SIZE, j), 0);
		fx_ping(test, from[i], to[i]);
	}
}

/* The reader's signs of life keep the connection, but bring no credit. */
static void wait_for_credit_is_bounded(struct kunit *test)
{
	struct fx_pair between = fx_pair(test, BRISK, BRISK);
	struct smbdirect_conn *inside = fx_connect(test, BRISK);
	struct fx_worker *sender = fx_spawn_sender(test, inside, 1, SZ_1M, 0);
	unsigned long start;
	int ret;

	fx_accept(test, between.listener);
	do {
		start = jiffies;
		ret = fx_send(between.client, 1, 0);
	} while (!ret);
	KUNIT_EXPECT_EQ(test, ret, -ETIMEDOUT);
	KUNIT_EXPECT_GE(test, jiffies - start, INTERVAL + TIMEOUT);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(between.client), 0);

	KUNIT_EXPECT_EQ(test, fx_join(test, sender), -ETIMEDOUT);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(inside), -ETIMEDOUT);
}

static struct kunit_case lifetime_cases[] = {
	KUNIT_CASE_PARAM(last_message_arrives_and_outlives_the_connection, last_gen_params),
	KUNIT_CASE(shutdown_may_be_repeated_and_the_first_error_stays),
	KUNIT_CASE(reference_keeps_a_closed_handle_usable),
	KUNIT_CASE_PARAM(ending_wakes_every_blocked_caller, ending_gen_params),
	KUNIT_CASE(sender_killed_before_its_message_harms_nothing),
	KUNIT_CASE_SLOW(sender_killed_inside_its_message_ends_the_connection),
	KUNIT_CASE(abandoned_message_never_looks_complete),
	KUNIT_CASE_SLOW(paused_readers_and_idle_links_are_kept),
	KUNIT_CASE_SLOW(wait_for_credit_is_bounded),
	{}
};

static struct kunit_suite lifetime_suite = {
	.name = "smbdirect_lifetime",
	.test_cases = lifetime_cases,
};

kunit_test_suite(lifetime_suite);

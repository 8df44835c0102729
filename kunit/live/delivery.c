// SPDX-License-Identifier: GPL-2.0
/* What becomes of a message or a request that one end gives up on. */

#include "live.h"

#define BRISK	OPTIONS(.keepalive_interval = HZ / 5, .keepalive_timeout = HZ, \
			.recv_credits = 64, .send_credits = 64, .recv_buffer_size = SZ_1M)

static void send_and_leave(struct kunit *test)
{
	struct smbdirect_conn *client = fx_connect(test, NULL);

	KUNIT_ASSERT_EQ(test, fx_send(client, 100, 1), 0);
	KUNIT_ASSERT_EQ(test, fx_send(client, 50000, 2), 0);
	fx_close(test, client);
	schedule_timeout_uninterruptible(4 * FX_MOMENT);
}

static void messages_wait_for_a_late_accept(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, NULL);
	struct smbdirect_conn *server;

	send_and_leave(test);
	KUNIT_ASSERT_EQ(test, smbdirect_listener_poll(listener), EPOLLIN);
	server = fx_accept(test, listener);
	KUNIT_EXPECT_EQ(test, fx_recv(server, 100, 1), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(server, 50000, 2), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(server, 1, 0), -ECONNRESET);
	KUNIT_EXPECT_EQ(test, smbdirect_listener_poll(listener), 0);
}

static void unaccepted_messages_count_against_the_backlog(struct kunit *test)
{
	struct sockaddr *addr = fx_address(test);

	fx_own_listener(test, smbdirect_listener_create(&init_net, addr, 1, NULL));
	send_and_leave(test);
	KUNIT_EXPECT_LT(test, fx_connect_error(&init_net, NULL, addr, NULL), 0);
}

static void flush_confirms_what_was_sent(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);

	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(pair.client, 0), 0);
	KUNIT_ASSERT_EQ(test, fx_send(pair.client, 100000, 1), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(pair.client, 0), -EAGAIN);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(pair.client, FX_PATIENCE), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.server, 100000, 1), 0);

	KUNIT_ASSERT_EQ(test, fx_send(pair.server, 100, 2), 0);
	smbdirect_conn_shutdown(pair.server);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(pair.server, FX_PATIENCE), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.client, 100, 2), 0);
}

static u64 probes_answered(struct smbdirect_conn *conn)
{
	return fx_stat(conn, keepalive_latency.sum_us);
}

static void set_path_timeout(struct kunit *test, const char *value)
{
	static const char * const file = "/sys/module/smbdirect/parameters/path_timeout";

	fx_shell_at_end(test, "echo 0 >%s", file);
	fx_shell(test, "echo %s >%s", value, file);
}

static void path_is_probed_only_while_a_reply_is_awaited(struct kunit *test)
{
	struct smbdirect_conn *asking;
	struct fx_pair idle;

	set_path_timeout(test, "5");
	idle = fx_pair(test, NULL, NULL);
	asking = fx_connect(test, NULL);
	fx_accept(test, idle.listener);

	smbdirect_conn_expect_reply(idle.client);
	fx_ping(test, idle.client, idle.server);
	fx_register(test, idle.client, fx_buffer(test, NULL, SZ_4K, 1), READ_WRITE);
	fx_wait_blocked(test, fx_spawn_reader(test, idle.server, 1, 1, 0));

	smbdirect_conn_expect_reply(asking);
	KUNIT_ASSERT_EQ(test, fx_send(asking, 100, 1), 0);
	fx_wait_until(test, probes_answered(asking));
	schedule_timeout_uninterruptible(4 * FX_MOMENT);
	KUNIT_EXPECT_EQ(test, probes_answered(idle.client), 0);
	KUNIT_EXPECT_EQ(test, probes_answered(idle.server), 0);
}

static void flush_and_close_need_no_probe(struct kunit *test)
{
	struct fx_pair pair;

	set_path_timeout(test, "off");
	pair = fx_pair(test, NULL, NULL);
	KUNIT_ASSERT_EQ(test, fx_send(pair.client, 100, 1), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(pair.client, FX_PATIENCE), 0);
	KUNIT_EXPECT_EQ(test, fx_stat(pair.client, delivered_messages), 1);

	KUNIT_ASSERT_EQ(test, fx_send(pair.client, 50000, 2), 0);
	fx_keep(test, pair.client);
	fx_close(test, pair.client);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(pair.client, FX_PATIENCE), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.server, 100, 1), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.server, 50000, 2), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.server, 1, 0), -ECONNRESET);
	KUNIT_EXPECT_TRUE(test, smbdirect_conn_ended_cleanly(pair.server));
	KUNIT_EXPECT_EQ(test, probes_answered(pair.client), 0);
}

static void flush_works_while_the_peer_transmits(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_worker *sender = fx_spawn_sender(test, pair.server, 20, SZ_512K, 1);
	struct fx_worker *reader = fx_spawn_reader(test, pair.client, 20, SZ_512K, 1);
	int i;

	for (i = 0; i < 100; i++) {
		KUNIT_ASSERT_EQ(test, fx_send(pair.client, 100, i), 0);
		KUNIT_ASSERT_EQ(test, smbdirect_conn_flush(pair.client, FX_PATIENCE), 0);
		KUNIT_ASSERT_EQ(test, fx_recv(pair.server, 100, i), 0);
	}
	KUNIT_EXPECT_EQ(test, fx_join(test, sender), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), 0);
}

static void refused_send_changes_nothing(struct kunit *test)
{
	struct fx_pair pair = PAIR_WITH(test, .recv_credits = 4);
	struct iov_iter longer = pattern_iter(test, ITER_SOURCE, 200, 0);
	struct iov_iter shorter = pattern_iter(test, ITER_SOURCE, 16, 7);
	unsigned int i, count = fill_window(test, pair.client, pair.server);
	struct smbdirect_msg msg = {};

	KUNIT_EXPECT_EQ(test, smbdirect_conn_send(pair.client, &msg, &longer, 0, 0), -EAGAIN);
	KUNIT_EXPECT_EQ(test, iov_iter_count(&longer), 200);
	KUNIT_ASSERT_EQ(test, msg.length, 0);

	for (i = 0; i < count; i++)
		KUNIT_ASSERT_EQ(test, fx_recv(pair.server, FILLER_SIZE, i), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_send(pair.client, &msg, &shorter, 0, FX_PATIENCE), 16);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.server, 16, 7), 0);
}

static void count_call(void *calls)
{
	atomic_inc(calls);
}

/* The reader keeps the connection alive, and reads nothing. */
static void senders_that_never_wait_time_out(struct kunit *test)
{
	struct fx_pair between = fx_pair(test, BRISK, BRISK);
	struct smbdirect_conn *inside = fx_connect(test, BRISK);
	struct iov_iter part = pattern_iter(test, ITER_SOURCE, SZ_1M, 1);
	struct iov_iter whole = pattern_iter(test, ITER_SOURCE, 100, 1);
	atomic_t *calls = kunit_kzalloc(test, sizeof(*calls), GFP_KERNEL);
	struct smbdirect_msg partial = {}, fresh = {};
	unsigned long end = jiffies + FX_PATIENCE / 6;
	ssize_t ret;

	KUNIT_ASSERT_NOT_NULL(test, calls);
	fx_accept(test, between.listener);
	fill_window(test, between.client, between.server);
	while (smbdirect_conn_send(inside, &partial, &part, 0, HZ / 2) > 0)
		;

	/* One tries again and again. */
	do {
		schedule_timeout_uninterruptible(FX_MOMENT);
		ret = smbdirect_conn_send(between.client, &fresh, &whole, MSG_DONTWAIT, 0);
		/* The receive of an empty message comes back as a credit a little later. */
		if (ret > 0) {
			iov_iter_revert(&whole, ret);
			fresh = (struct smbdirect_msg) {};
		}
	} while ((ret > 0 || ret == -EAGAIN) && time_before(jiffies, end));
	KUNIT_ASSERT_EQ(test, ret, -ETIMEDOUT);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(between.client), 0);

	/* One waits for the callback. */
	smbdirect_conn_set_notify(between.client, count_call, calls);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_send(between.client, &fresh, &whole, 0, 0), -EAGAIN);
	fx_wait_until(test, atomic_read(calls));
	smbdirect_conn_set_notify(between.client, NULL, NULL);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_send(between.client, &fresh, &whole, 0, 0),
			-ETIMEDOUT);

	/* And one, in the middle of a message, has made no call since. */
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(inside), -ETIMEDOUT);
}

static void stale_descriptor_is_an_access_error(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *buffer = fx_buffer(test, NULL, SZ_8K, 1);
	struct fx_region stale = offer(test, &pair, buffer, READ_WRITE), now = stale;
	unsigned int uses = 0;

	do {
		fx_deregister(test, now.handle);
		now = offer(test, &pair, buffer, READ_WRITE);
		KUNIT_ASSERT_LE(test, ++uses, 256);
	} while (now.descs->token != stale.descs->token);

	/* iWARP acknowledges no Write, so only the end of the connection shows the refusal. */
	KUNIT_ASSERT_NE(test, le64_to_cpu(now.descs->offset), le64_to_cpu(stale.descs->offset));
	fx_write(pair.server, fx_buffer(test, NULL, SZ_8K, 2), &stale);
	fx_wait_ended(test, pair.server);
	fx_deregister(test, now.handle);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(buffer, 1));
}

/* After a reconnect, cifs can send a descriptor that it got before. */
static void connections_use_different_addresses(struct kunit *test)
{
	struct fx_buffer *buffer = fx_buffer(test, NULL, SZ_8K, 1);
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_region one = fx_register(test, pair.client, buffer, READ_WRITE);
	struct fx_region other = fx_register(test, pair.server, buffer, READ_WRITE);

	KUNIT_EXPECT_NE(test, le64_to_cpu(one.descs->offset), le64_to_cpu(other.descs->offset));
}

static void forgotten_region_stays_in_view(struct kunit *test)
{
	static const char * const file = "/proc/net/smbdirect/connections";
	struct fx_region region;
	struct fx_pair pair;

	fx_need_user_space(test);
	pair = fx_pair(test, NULL, NULL);
	region = offer(test, &pair, fx_buffer(test, NULL, SZ_8K, 1), READ_WRITE);
	fx_keep(test, pair.client);
	fx_close(test, pair.client);
	fx_shell(test, "grep -q 'state=closing role=client.* regions_used=1 ' %s", file);

	fx_deregister(test, region.handle);
	KUNIT_EXPECT_EQ(test, fx_stat(pair.client, regions_used), 0);
	fx_shell(test, "! grep -q role=client %s", file);
}

static struct kunit_case delivery_cases[] = {
	KUNIT_CASE(messages_wait_for_a_late_accept),
	KUNIT_CASE(unaccepted_messages_count_against_the_backlog),
	KUNIT_CASE(flush_confirms_what_was_sent),
	KUNIT_CASE(path_is_probed_only_while_a_reply_is_awaited),
	KUNIT_CASE(flush_and_close_need_no_probe),
	KUNIT_CASE(flush_works_while_the_peer_transmits),
	KUNIT_CASE(refused_send_changes_nothing),
	KUNIT_CASE(senders_that_never_wait_time_out),
	KUNIT_CASE(stale_descriptor_is_an_access_error),
	KUNIT_CASE(connections_use_different_addresses),
	KUNIT_CASE(forgotten_region_stays_in_view),
	{}
};

static struct kunit_suite delivery_suite = {
	.name = "smbdirect_delivery",
	.test_cases = delivery_cases,
};

kunit_test_suite(delivery_suite);

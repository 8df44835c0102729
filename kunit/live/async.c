// SPDX-License-Identifier: GPL-2.0
/* The calls that do not wait: transfers with a callback, Writes behind, and connects. */

#include "live.h"

/* More than the send queue has room for. */
#define MANY	200
#define PIECE	5000

static struct iov_iter piece_of(const struct fx_buffer *buffer, unsigned int direction, int i)
{
	struct iov_iter iter = fx_iter(buffer, direction);

	iov_iter_advance(&iter, i * PIECE);
	iov_iter_truncate(&iter, PIECE);
	return iter;
}

static void start_pieces(struct kunit *test, struct smbdirect_conn *conn, unsigned int direction,
			 const struct fx_buffer *local, const struct fx_region *remote,
			 struct fx_outcome *outcomes)
{
	typeof(smbdirect_conn_rdma_read_async) *start = direction == ITER_DEST ?
		smbdirect_conn_rdma_read_async : smbdirect_conn_rdma_write_async;
	int i;

	for (i = 0; i < MANY; i++) {
		struct iov_iter iter = piece_of(local, direction, i);
		struct smbdirect_descriptor desc = remote->descs[0];

		KUNIT_ASSERT_EQ(test, 0, start(conn, &iter, &desc, 1, i * PIECE, FX_PATIENCE,
					       fx_done, &outcomes[i]));
		memset(&desc, 0xff, sizeof(desc));
		barrier_data(&desc);
	}
}

static void one_thread_has_many_transfers_pending(struct kunit *test)
{
	struct fx_buffer *source = fx_buffer(test, NULL, MANY * PIECE, 1);
	struct fx_buffer *remote = fx_buffer(test, NULL, MANY * PIECE, 0);
	struct fx_buffer *sink = fx_buffer(test, NULL, MANY * PIECE, 0);
	struct fx_outcome *outcomes = fx_outcomes(test, 2 * MANY);
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_region region = offer(test, &pair, remote, READ_WRITE);

	KUNIT_ASSERT_EQ(test, region.count, 1);
	start_pieces(test, pair.server, ITER_SOURCE, source, &region, outcomes);
	fx_expect_outcomes(test, outcomes, MANY, 0);
	start_pieces(test, pair.server, ITER_DEST, sink, &region, outcomes + MANY);
	fx_expect_outcomes(test, outcomes, 2 * MANY, 0);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(sink, 1));
}

static void close_returns_after_the_last_callback(struct kunit *test)
{
	struct fx_buffer *remote = fx_buffer(test, NULL, MANY * PIECE, 1);
	struct fx_buffer *sink = fx_buffer(test, NULL, MANY * PIECE, 0);
	struct fx_outcome *outcomes = fx_outcomes(test, MANY);
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_region region = offer(test, &pair, remote, READ_WRITE);
	int i;

	start_pieces(test, pair.server, ITER_DEST, sink, &region, outcomes);
	fx_close(test, pair.server);
	for (i = 0; i < MANY; i++) {
		KUNIT_ASSERT_EQ(test, atomic_read(&outcomes[i].calls), 1);
		if (outcomes[i].error)
			KUNIT_EXPECT_EQ(test, outcomes[i].error, -ESHUTDOWN);
		else
			KUNIT_EXPECT_TRUE(test, fx_buffer_part_is(sink, i * PIECE, PIECE, 1,
								  i * PIECE));
	}
}

static void refused_transfer_has_no_callback(struct kunit *test)
{
	struct iov_iter iter = pattern_iter(test, ITER_DEST, 101, 0);
	struct fx_outcome *outcome = fx_outcomes(test, 1);
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_region region = offer(test, &pair, fx_buffer(test, NULL, 100, 1), READ_WRITE);
	struct smbdirect_conn *conn = pair.server;

	KUNIT_EXPECT_EQ(test, -ERANGE, smbdirect_conn_rdma_read_async(conn, &iter, region.descs, 1,
								      0, 0, fx_done, outcome));
	iov_iter_truncate(&iter, 100);
	KUNIT_EXPECT_EQ(test, -EINVAL, smbdirect_conn_rdma_write_async(conn, &iter, region.descs, 1,
								       0, 0, fx_done, outcome));
	KUNIT_EXPECT_EQ(test, -EINVAL, smbdirect_conn_rdma_read_async(conn, &iter, region.descs, 1,
								      0, 0, NULL, NULL));
	smbdirect_conn_shutdown(conn);
	KUNIT_EXPECT_EQ(test, -ESHUTDOWN, smbdirect_conn_rdma_read_async(conn, &iter, region.descs,
									 1, 0, 0, fx_done, outcome));
	fx_close(test, conn);
	KUNIT_EXPECT_EQ(test, atomic_read(&outcome->calls), 0);
}

static void write_behind_lands_ahead_of_the_next_message(struct kunit *test)
{
	static const u32 sizes[] = { 1, PAGE_SIZE, PAGE_SIZE + 1, SMBDIRECT_WRITE_BEHIND_MAX,
				     SMBDIRECT_WRITE_BEHIND_MAX + 1 };
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	int i;

	for (i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct fx_buffer *source = fx_buffer(test, NULL, sizes[i], 1);
		struct fx_buffer *remote = fx_buffer(test, NULL, sizes[i], 0);
		struct fx_region region = offer(test, &pair, remote, READ_WRITE);
		struct iov_iter iter = fx_iter(source, ITER_SOURCE);

		KUNIT_EXPECT_EQ(test, 0, smbdirect_conn_rdma_write_behind(pair.server, &iter,
									  region.descs, 1, 0));
		KUNIT_EXPECT_EQ(test, iov_iter_count(&iter), 0);
		/* Only a copy is safe from this on iWARP, whose Writes complete early. */
		iter = fx_iter(source, ITER_DEST);
		if (sizes[i] <= SMBDIRECT_WRITE_BEHIND_MAX)
			iov_iter_zero(sizes[i], &iter);
		withdraw(test, &pair, &region);
		KUNIT_EXPECT_TRUE_MSG(test, fx_buffer_is(remote, 1), "%u bytes", sizes[i]);
	}
}

static void failed_write_behind_keeps_the_next_message_back(struct kunit *test)
{
	struct iov_iter iter = pattern_iter(test, ITER_SOURCE, 100, 1);
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_region region = offer(test, &pair, fx_buffer(test, NULL, 100, 0),
					SMBDIRECT_REMOTE_READ);

	KUNIT_EXPECT_EQ(test, 0, smbdirect_conn_rdma_write_behind(pair.server, &iter, region.descs,
								  1, 0));
	fx_send(pair.server, 10, 2);
	fx_wait_ended(test, pair.server);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.client, 10, 2), fx_wait_ended(test, pair.client));
}

static void count_call(void *calls)
{
	atomic_inc(calls);
}

static __poll_t connect_and_poll(struct kunit *test, struct smbdirect_conn **conn)
{
	atomic_t *calls = kunit_kzalloc(test, sizeof(*calls), GFP_KERNEL);
	struct sockaddr *addr = fx_address(test);
	__poll_t events;
	int seen;

	KUNIT_ASSERT_NOT_NULL(test, calls);
	*conn = fx_own_conn(test, smbdirect_conn_connect_async(&init_net, NULL, addr, NULL));
	smbdirect_conn_set_notify(*conn, count_call, calls);
	for (;;) {
		seen = atomic_read(calls);
		events = smbdirect_conn_poll(*conn) & (EPOLLOUT | EPOLLHUP);
		if (events)
			return events;
		fx_wait_until(test, atomic_read(calls) != seen);
	}
}

static void connect_reports_through_readiness(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, NULL);
	struct smbdirect_conn *conn;

	KUNIT_ASSERT_EQ(test, connect_and_poll(test, &conn), EPOLLOUT);
	fx_ping(test, conn, fx_accept(test, listener));

	fx_close_listener(test, listener);
	KUNIT_EXPECT_EQ(test, connect_and_poll(test, &conn), EPOLLHUP);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(conn), -ECONNREFUSED);
}

static struct kunit_case async_cases[] = {
	KUNIT_CASE(one_thread_has_many_transfers_pending),
	KUNIT_CASE(close_returns_after_the_last_callback),
	KUNIT_CASE(refused_transfer_has_no_callback),
	KUNIT_CASE(write_behind_lands_ahead_of_the_next_message),
	KUNIT_CASE(failed_write_behind_keeps_the_next_message_back),
	KUNIT_CASE(connect_reports_through_readiness),
	{}
};

static struct kunit_suite async_suite = {
	.name = "smbdirect_async",
	.test_cases = async_cases,
};

kunit_test_suite(async_suite);

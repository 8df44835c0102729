// SPDX-License-Identifier: GPL-2.0
/* The kernel's own <linux/smbdirect.h>, called as cifs and ksmbd call it. */

#include <linux/seq_file.h>
#include <linux/unaligned.h>

#include "../fixture/mainline.h"
#include "live.h"

struct sockets {
	struct smbdirect_socket *listener, *client, *server;
};

static struct smbdirect_socket *fresh_socket(struct kunit *test)
{
	struct smbdirect_socket *sock;

	KUNIT_ASSERT_EQ(test, smbdirect_socket_create_kern(&init_net, &sock), 0);
	smbdirect_socket_set_logging(sock, NULL, NULL, NULL);
	return fx_own(test, sock, release);
}

static bool on_iwarp(struct kunit *test)
{
	return fx_port(test).fabric == SMBDIRECT_FABRIC_IWARP;
}

static struct sockaddr *with_port(struct kunit *test, bool iwarp)
{
	return fx_parse(test, host_text(test, fx_address(test)), iwarp ? 5445 : 445);
}

/* @size is 1364 when nobody has tuned it. */
static struct smbdirect_socket_parameters stock_parameters(bool server, bool iwarp, u32 size)
{
	return (struct smbdirect_socket_parameters) {
		.flags = iwarp ? SMBDIRECT_FLAG_PORT_RANGE_ONLY_IW :
				 SMBDIRECT_FLAG_PORT_RANGE_ONLY_IB,
		.resolve_addr_timeout_msec = server ? 0 : 5000,
		.resolve_route_timeout_msec = server ? 0 : 5000,
		.rdma_connect_timeout_msec = server ? 0 : 5000,
		.negotiate_timeout_msec = server ? 5000 : 120000,
		.initiator_depth = server ? 8 : 1,
		.responder_resources = server ? 1 : 32,
		.recv_credit_max = 255,
		.send_credit_target = 255,
		.max_send_size = size,
		.max_recv_size = size,
		.max_fragmented_recv_size = size * 255 / 2,
		.max_read_write_size = server ? SZ_8M : 0,
		.max_frmr_depth = server ? 0 : 2048,
		.keepalive_interval_msec = 120000,
		.keepalive_timeout_msec = 5000,
	};
}

static struct smbdirect_socket *consumer(struct kunit *test, bool server, bool iwarp, u32 size)
{
	const struct smbdirect_socket_parameters asked = stock_parameters(server, iwarp, size);
	struct smbdirect_socket *sock = fresh_socket(test);

	KUNIT_ASSERT_EQ(test, smbdirect_socket_set_initial_parameters(sock, &asked), 0);
	KUNIT_ASSERT_EQ(test, 0, smbdirect_socket_set_kernel_settings(sock,
			server ? IB_POLL_WORKQUEUE : IB_POLL_SOFTIRQ, GFP_KERNEL));
	return sock;
}

static struct smbdirect_socket *listening(struct kunit *test, bool iwarp, u32 size)
{
	struct smbdirect_socket *sock = consumer(test, true, iwarp, size);

	KUNIT_ASSERT_EQ(test, 0, smbdirect_socket_bind(sock,
			fx_parse(test, "0.0.0.0", iwarp ? 5445 : 445)));
	KUNIT_ASSERT_EQ(test, smbdirect_socket_listen(sock, 10), 0);
	return sock;
}

static struct sockets connected_with(struct kunit *test, u32 size)
{
	bool iwarp = on_iwarp(test);
	struct proto_accept_arg arg = {};
	struct sockets s;

	s.listener = listening(test, iwarp, size);
	s.client = consumer(test, false, iwarp, size);
	KUNIT_ASSERT_EQ(test, smbdirect_connect_sync(s.client, with_port(test, iwarp)), 0);
	s.server = fx_own(test, smbdirect_socket_accept(s.listener, FX_PATIENCE, &arg), release);
	KUNIT_EXPECT_TRUE(test, arg.is_empty);
	return s;
}

static struct sockets connected(struct kunit *test)
{
	return connected_with(test, 1364);
}

static int read_into(struct smbdirect_socket *sock, void *buf, size_t length)
{
	struct kvec vec = { buf, length };
	struct msghdr msg = {};

	iov_iter_kvec(&msg.msg_iter, ITER_DEST, &vec, 1, length);
	return smbdirect_connection_recvmsg(sock, &msg, 0);
}

static void expect_prefix(struct kunit *test, struct smbdirect_socket *sock, u32 length)
{
	__be32 prefix;

	KUNIT_ASSERT_EQ(test, read_into(sock, &prefix, 4), 4);
	KUNIT_ASSERT_EQ(test, be32_to_cpu(prefix), length);
}

static void expect_bytes(struct kunit *test, struct smbdirect_socket *sock, u32 length,
			 u32 seed, u32 position)
{
	struct fx_buffer *sink = fx_buffer(test, NULL, length, ~seed);
	struct msghdr msg = { .msg_iter = fx_iter(sink, ITER_DEST) };

	KUNIT_ASSERT_EQ(test, smbdirect_connection_recvmsg(sock, &msg, 0), length);
	KUNIT_EXPECT_TRUE(test, fx_buffer_part_is(sink, 0, length, seed, position));
}

/* As ksmbd does, behind a length that @claimed may get wrong. */
static int send_claiming(struct smbdirect_socket *sock, u32 claimed, u32 length, u32 seed,
			 const __le32 *token)
{
	struct kvec vec = { kvmalloc(4 + length, GFP_KERNEL), 4 + length };
	struct iov_iter iter;
	int ret;

	if (!vec.iov_base)
		return -ENOMEM;
	put_unaligned_be32(claimed, vec.iov_base);
	fx_fill(vec.iov_base + 4, length, seed, 0);
	iov_iter_kvec(&iter, ITER_SOURCE, &vec, 1, vec.iov_len);
	ret = smbdirect_connection_send_iter(sock, &iter, 0, token,
					     token ? le32_to_cpup(token) : 0);
	kvfree(vec.iov_base);
	return ret;
}

static void pass_message(struct kunit *test, struct smbdirect_socket *from,
			 struct smbdirect_socket *to, u32 length, const __le32 *token)
{
	KUNIT_ASSERT_EQ(test, send_claiming(from, length, length, length, token), 4 + length);
	expect_prefix(test, to, length);
	expect_bytes(test, to, length, length, 0);
}

static void settings_are_checked_and_only_for_fresh_sockets(struct kunit *test)
{
	static const struct smbdirect_socket_parameters good = { .max_send_size = 4321 }, bad[] = {
		{ .flags = 4 },
		{ .flags = SMBDIRECT_FLAG_PORT_RANGE_MASK },
		{ .initiator_depth = 256 },
		{ .responder_resources = 256 },
	};
	struct smbdirect_socket *sock = fresh_socket(test), *used = connected(test).client;
	int i;

	for (i = 0; i < ARRAY_SIZE(bad); i++)
		KUNIT_EXPECT_EQ(test, smbdirect_socket_set_initial_parameters(sock, &bad[i]),
				-EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_socket_set_initial_parameters(sock, &good), 0);
	KUNIT_EXPECT_MEMEQ(test, smbdirect_socket_get_current_parameters(sock), &good,
			   sizeof(good));
	KUNIT_EXPECT_EQ(test, smbdirect_socket_listen(sock, -1), -EINVAL);
	KUNIT_EXPECT_FALSE(test, smbdirect_connection_is_connected(sock));
	KUNIT_EXPECT_FALSE(test, smbdirect_connection_is_connected(NULL));
	KUNIT_EXPECT_EQ(test, smbdirect_socket_create_accepting(NULL, &sock), -EOPNOTSUPP);

	KUNIT_EXPECT_EQ(test, smbdirect_socket_set_initial_parameters(used, &good), -EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_socket_set_kernel_settings(used, IB_POLL_SOFTIRQ, 0),
			-EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_socket_bind(used, fx_address(test)), -EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_socket_listen(used, 1), -EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_connect(used, fx_address(test)), -EALREADY);
}

static const struct tuning_case {
	const char *desc;
	u32 asked, fragment, message;
} tuning_cases[] = {
	{ "stock sizes are raised", 1364, 8136, SZ_8M + SZ_64K },
	{ "tuned sizes are kept", 2000, 2000, 255000 },
	{ "tiny ones are brought within bounds", 1, 128, SZ_128K },
	{ "so are huge ones", SZ_1M, SZ_64K, SZ_16M - 1 },
};

KUNIT_ARRAY_PARAM_DESC(tuning, tuning_cases, desc);

static void parameters_show_what_was_agreed(struct kunit *test)
{
	const struct tuning_case *c = test->param_value;
	const struct smbdirect_socket_parameters *client, *server;
	struct sockets s = connected_with(test, c->asked);

	client = smbdirect_socket_get_current_parameters(s.client);
	server = smbdirect_socket_get_current_parameters(s.server);
	KUNIT_EXPECT_EQ(test, client->max_send_size, c->fragment);
	KUNIT_EXPECT_EQ(test, server->max_recv_size, c->fragment);
	KUNIT_EXPECT_EQ(test, client->max_fragmented_send_size, c->message);
	KUNIT_EXPECT_EQ(test, client->max_fragmented_recv_size, c->message);
	KUNIT_EXPECT_EQ(test, server->max_read_write_size, SZ_8M);
	KUNIT_EXPECT_EQ(test, client->max_frmr_depth,
			min_t(u32, fx_port(test).max_region_pages, SZ_8M / PAGE_SIZE));
	KUNIT_EXPECT_EQ(test, client->max_read_write_size, client->max_frmr_depth * PAGE_SIZE);
	KUNIT_EXPECT_EQ(test, client->keepalive_interval_msec, 120000);
}

static void both_listeners_open_and_only_the_right_port_connects(struct kunit *test)
{
	bool iwarp = on_iwarp(test);
	struct smbdirect_socket *sock = fresh_socket(test);
	struct smbdirect_socket *early = consumer(test, false, iwarp, 1364);
	struct smbdirect_socket_parameters asked;
	struct sockaddr *wrong = with_port(test, !iwarp), *right = with_port(test, iwarp);

	KUNIT_EXPECT_EQ(test, smbdirect_connect_sync(early, right), -ECONNREFUSED);
	KUNIT_EXPECT_EQ(test, smbdirect_connect(early, right), -ENOTCONN);
	listening(test, false, 1364);
	listening(test, true, 1364);

	/* cifs goes on to its other port if either of these fails. */
	asked = stock_parameters(false, !iwarp, 1364);
	KUNIT_EXPECT_EQ(test, smbdirect_socket_set_initial_parameters(sock, &asked) ?:
			      smbdirect_connect_sync(sock, wrong), -ENODEV);

	sock = consumer(test, false, iwarp, 1364);
	KUNIT_EXPECT_EQ(test, smbdirect_socket_bind(sock, fx_address(test)), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_connect(sock, right), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_connection_wait_for_connected(sock), 0);
	KUNIT_EXPECT_TRUE(test, smbdirect_connection_is_connected(sock));
}

static int accept_error(struct smbdirect_socket *listener, long timeout)
{
	struct proto_accept_arg arg = {};

	return smbdirect_socket_accept(listener, timeout, &arg) ? 0 : arg.err;
}

static int accept_for_ever(void *arg)
{
	return accept_error(*(struct smbdirect_socket **)arg, MAX_SCHEDULE_TIMEOUT);
}

static int read_for_ever(void *arg)
{
	u8 bytes[100];

	return read_into(*(struct smbdirect_socket **)arg, bytes, sizeof(bytes));
}

static struct fx_worker *blocked_in(struct kunit *test, int (*fn)(void *),
				    struct smbdirect_socket *sock)
{
	struct fx_worker *worker = fx_spawn(test, fn, &sock, sizeof(sock));

	fx_wait_blocked(test, worker);
	return worker;
}

/* ksmbd leaves its loop on -EINVAL, and tries again at once on anything else. */
static void accept_tells_retry_from_stop(struct kunit *test)
{
	struct smbdirect_socket *listener = listening(test, on_iwarp(test), 1364);
	struct fx_worker *worker;

	KUNIT_EXPECT_EQ(test, accept_error(fresh_socket(test), 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, accept_error(listener, 0), -EAGAIN);
	KUNIT_EXPECT_EQ(test, accept_error(listener, 1), -ETIMEDOUT);
	worker = blocked_in(test, accept_for_ever, listener);
	fx_kill(worker);
	KUNIT_EXPECT_EQ(test, fx_join(test, worker), -ERESTARTSYS);

	worker = blocked_in(test, accept_for_ever, listener);
	smbdirect_socket_shutdown(listener);
	KUNIT_EXPECT_EQ(test, fx_join(test, worker), -EINVAL);
	KUNIT_EXPECT_EQ(test, accept_error(listener, 0), -EINVAL);
}

static void only_a_first_read_of_four_bytes_gets_the_length(struct kunit *test)
{
	struct sockets s = connected(test);
	struct msghdr msg = {};
	u32 length;

	for (length = 1; length <= 5; length++)
		pass_message(test, s.server, s.client, length, NULL);

	KUNIT_ASSERT_EQ(test, send_claiming(s.server, 20000, 20000, 1, NULL), 20004);
	KUNIT_ASSERT_EQ(test, send_claiming(s.server, 10, 10, 2, NULL), 14);
	expect_prefix(test, s.client, 20000);
	KUNIT_EXPECT_EQ(test, read_into(s.client, NULL, 0), 0);
	expect_bytes(test, s.client, 4, 1, 0);
	expect_bytes(test, s.client, 4, 1, 4);
	iov_iter_discard(&msg.msg_iter, ITER_DEST, 19000);
	KUNIT_EXPECT_EQ(test, smbdirect_connection_recvmsg(s.client, &msg, MSG_PEEK), -EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_connection_recvmsg(s.client, &msg, 0), 19000);
	expect_bytes(test, s.client, 992, 1, 19008);

	expect_bytes(test, s.client, 6, 2, 0);
	expect_bytes(test, s.client, 4, 2, 6);
	pass_message(test, s.server, s.client, 64, NULL);
}

static int send_largest(void *arg)
{
	return send_claiming(*(struct smbdirect_socket **)arg, SZ_128K, SZ_128K, 1, NULL);
}

static void whole_message_has_to_match_its_length(struct kunit *test)
{
	struct sockets s = connected_with(test, 1000);
	struct fx_worker *sender;

	KUNIT_EXPECT_EQ(test, send_claiming(s.server, 0, 0, 0, NULL), -EINVAL);
	KUNIT_EXPECT_EQ(test, send_claiming(s.server, 99, 100, 0, NULL), -EINVAL);
	KUNIT_EXPECT_EQ(test, send_claiming(s.server, 101, 100, 0, NULL), -EINVAL);
	KUNIT_EXPECT_EQ(test, send_claiming(s.server, SZ_128K + 1, SZ_128K + 1, 0, NULL),
			-EMSGSIZE);
	sender = fx_spawn(test, send_largest, &s.server, sizeof(s.server));
	expect_prefix(test, s.client, SZ_128K);
	expect_bytes(test, s.client, SZ_128K, 1, 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, sender), 4 + SZ_128K);
}

static void batch_makes_one_message_of_its_parts(struct kunit *test)
{
	struct iov_iter head = pattern_iter(test, ITER_SOURCE, 112, 1);
	struct fx_layout pages = { .memory = FX_FOLIOQ, .offset = 5 };
	struct iov_iter data = fx_iter(fx_buffer(test, &pages, 30000, 2), ITER_SOURCE);
	struct smbdirect_send_batch_storage storage;
	struct smbdirect_send_batch *batch = smbdirect_init_send_batch_storage(&storage, false, 0);
	struct sockets s = connected(test);

	KUNIT_EXPECT_EQ(test, smbdirect_connection_send_batch_flush(s.client, batch, true), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_connection_send_single_iter(s.client, batch, &head, 0, 111),
			-EINVAL);
	KUNIT_EXPECT_EQ(test,
			smbdirect_connection_send_single_iter(s.client, batch, &head, 0, 30112),
			112);
	KUNIT_EXPECT_EQ(test, smbdirect_connection_send_batch_flush(s.client, batch, false), 0);
	KUNIT_EXPECT_EQ(test,
			smbdirect_connection_send_single_iter(s.client, batch, &data, 0, 30000),
			30000);
	KUNIT_EXPECT_EQ(test, iov_iter_count(&head) + iov_iter_count(&data), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_connection_send_batch_flush(s.client, batch, true), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_connection_send_wait_zero_pending(s.client), 0);

	expect_prefix(test, s.server, 30112);
	expect_bytes(test, s.server, 112, 1, 0);
	expect_bytes(test, s.server, 30000, 2, 0);
}

static void batch_that_ends_early_ends_the_connection(struct kunit *test)
{
	struct iov_iter head = pattern_iter(test, ITER_SOURCE, 64, 1);
	struct smbdirect_send_batch_storage storage;
	struct smbdirect_send_batch *batch = smbdirect_init_send_batch_storage(&storage, false, 0);
	struct sockets s = connected(test);

	KUNIT_EXPECT_EQ(test, smbdirect_connection_send_single_iter(s.client, batch, &head, 0, 100),
			64);
	KUNIT_EXPECT_EQ(test, smbdirect_connection_send_batch_flush(s.client, batch, true),
			-ENOTCONN);
	KUNIT_EXPECT_EQ(test, read_for_ever(&s.server), -ENOTCONN);
}

static void reader_is_woken_by_a_signal_or_by_shutdown(struct kunit *test)
{
	struct sockets s = connected(test);
	struct fx_worker *worker = blocked_in(test, read_for_ever, s.server);
	struct iov_iter iter = pattern_iter(test, ITER_SOURCE, 1, 0);

	fx_kill(worker);
	KUNIT_EXPECT_EQ(test, fx_join(test, worker), -ERESTARTSYS);

	worker = blocked_in(test, read_for_ever, s.server);
	smbdirect_socket_shutdown(s.server);
	smbdirect_socket_shutdown(s.server);
	KUNIT_EXPECT_EQ(test, fx_join(test, worker), -ENOTCONN);
	KUNIT_EXPECT_EQ(test, read_for_ever(&s.client), -ENOTCONN);

	KUNIT_EXPECT_FALSE(test, smbdirect_connection_is_connected(s.client));
	KUNIT_EXPECT_EQ(test, send_claiming(s.server, 1, 1, 0, NULL), -ENOTCONN);
	KUNIT_EXPECT_EQ(test, smbdirect_connection_send_wait_zero_pending(s.client), -ENOTCONN);
	KUNIT_EXPECT_NULL(test, smbdirect_connection_register_mr_io(s.client, &iter, false, false));
}

/* Sends the first part of a message, which has to fill a fragment to be posted. */
static struct smbdirect_send_batch *send_half(struct kunit *test, struct smbdirect_socket *sock,
					      struct iov_iter *rest)
{
	struct smbdirect_send_batch_storage *storage;
	struct smbdirect_send_batch *batch;
	struct iov_iter half;

	storage = kunit_kzalloc(test, sizeof(*storage), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, storage);
	batch = smbdirect_init_send_batch_storage(storage, false, 0);
	*rest = pattern_iter(test, ITER_SOURCE, SZ_64K, 1);
	half = *rest;
	iov_iter_truncate(&half, SZ_32K);
	iov_iter_advance(rest, SZ_32K);
	KUNIT_ASSERT_EQ(test, smbdirect_connection_send_single_iter(sock, batch, &half, 0, SZ_64K),
			SZ_32K);
	return batch;
}

struct read_job {
	struct smbdirect_socket *sock;
	struct msghdr *msg;
};

static int read_job(void *arg)
{
	struct read_job *job = arg;

	return smbdirect_connection_recvmsg(job->sock, job->msg, 0);
}

static int read_prefix(void *arg)
{
	__be32 prefix;

	return read_into(*(struct smbdirect_socket **)arg, &prefix, 4);
}

static struct sockets another_pair(struct kunit *test, struct sockets s)
{
	struct proto_accept_arg arg = {};

	s.client = consumer(test, false, on_iwarp(test), 1364);
	KUNIT_ASSERT_EQ(test, smbdirect_connect_sync(s.client, with_port(test, on_iwarp(test))), 0);
	s.server = fx_own(test, smbdirect_socket_accept(s.listener, FX_PATIENCE, &arg), release);
	return s;
}

/* The four readers wait side by side, as the wait is long. */
static void silence_ends_a_read_of_the_client_alone(struct kunit *test)
{
	struct sockets idle = connected(test), paused = another_pair(test, idle);
	struct smbdirect_socket *ends[] = { paused.server, paused.client };
	struct fx_worker *idle_server, *idle_client, *readers[2];
	struct smbdirect_send_batch *batches[2];
	struct fx_buffer *sinks[2];
	struct read_job jobs[2];
	struct iov_iter rest[2];
	int i, got;

	idle_server = blocked_in(test, read_prefix, idle.server);
	for (i = 0; i < 2; i++) {
		batches[i] = send_half(test, ends[!i], &rest[i]);
		expect_prefix(test, ends[i], SZ_64K);
		sinks[i] = fx_buffer(test, NULL, SZ_64K, 2);
		jobs[i].sock = ends[i];
		jobs[i].msg = kunit_kzalloc(test, sizeof(struct msghdr), GFP_KERNEL);
		KUNIT_ASSERT_NOT_NULL(test, jobs[i].msg);
		jobs[i].msg->msg_iter = fx_iter(sinks[i], ITER_DEST);
		readers[i] = fx_spawn(test, read_job, &jobs[i], sizeof(jobs[i]));
	}
	idle_client = blocked_in(test, read_prefix, idle.client);

	KUNIT_EXPECT_EQ(test, fx_join(test, idle_client), -EAGAIN);
	got = fx_join(test, readers[1]);
	KUNIT_ASSERT_TRUE_MSG(test, got > 0 && got <= SZ_32K, "the client read %d", got);
	msleep(jiffies_to_msecs(FX_MOMENT));
	KUNIT_EXPECT_FALSE(test, fx_finished(idle_server));
	KUNIT_EXPECT_FALSE(test, fx_finished(readers[0]));

	for (i = 0; i < 2; i++)
		KUNIT_ASSERT_EQ(test, SZ_32K,
				smbdirect_connection_send_single_iter(ends[!i], batches[i],
								      &rest[i], 0, SZ_32K));
	KUNIT_EXPECT_EQ(test, fx_join(test, readers[0]), SZ_64K);
	KUNIT_EXPECT_EQ(test, read_job(&jobs[1]), SZ_64K - got);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(sinks[0], 1) && fx_buffer_is(sinks[1], 1));

	pass_message(test, idle.server, idle.client, 64, NULL);
	KUNIT_ASSERT_EQ(test, send_claiming(idle.client, 64, 64, 0, NULL), 68);
	KUNIT_EXPECT_EQ(test, fx_join(test, idle_server), 4);
}

static struct smbdirect_mr_io *expose(struct kunit *test, struct sockets *s,
				      struct fx_buffer *buffer, bool writing,
				      struct smbdirect_buffer_descriptor_v1 *desc)
{
	struct iov_iter iter = fx_iter(buffer, writing ? ITER_DEST : ITER_SOURCE);
	struct smbdirect_mr_io *mr;

	mr = smbdirect_connection_register_mr_io(s->client, &iter, writing, false);
	smbdirect_mr_io_fill_buffer_descriptor(fx_own(test, mr, deregister), desc);
	KUNIT_EXPECT_EQ(test, iov_iter_count(&iter), 0);
	pass_message(test, s->client, s->server, 112, NULL);
	return mr;
}

static const struct fx_layout io_layouts[] = {
	{ "the page cache", FX_FOLIOQ, .order = 2, .offset = 5000 },
	{ "direct I/O", FX_BVEC, .offset = 512 },
	{ "direct I/O with gaps", FX_BVEC, .offset = 512, .piece = 1024 },
};

KUNIT_ARRAY_PARAM_DESC(io, io_layouts, desc);

static void write_and_read_each_take_one_descriptor(struct kunit *test)
{
	const u32 size = 20000;
	struct fx_buffer *source = fx_buffer(test, test->param_value, size, 1);
	struct fx_buffer *sink = fx_buffer(test, test->param_value, size, 2);
	void *file = kunit_kzalloc(test, size, GFP_KERNEL);
	struct smbdirect_buffer_descriptor_v1 desc;
	struct sockets s = connected(test);
	struct smbdirect_mr_io *mr;
	__le32 token;

	KUNIT_ASSERT_NOT_NULL(test, file);
	mr = expose(test, &s, source, false, &desc);
	KUNIT_EXPECT_EQ(test, le32_to_cpu(desc.length), size);
	KUNIT_EXPECT_EQ(test, smbdirect_connection_rdma_xmit(s.server, file, size, &desc, 15, true),
			-EINVAL);
	KUNIT_EXPECT_EQ(test,
			smbdirect_connection_rdma_xmit(s.server, file, size + 1, &desc, 16, true),
			-EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_connection_rdma_xmit(s.server, file, size, &desc, 16, true),
			0);
	kunit_release_action(test, deregister, mr);

	mr = expose(test, &s, sink, true, &desc);
	KUNIT_EXPECT_EQ(test,
			smbdirect_connection_rdma_xmit(s.server, file, size, &desc, 16, false), 0);
	token = desc.token;
	pass_message(test, s.server, s.client, 80, &token);
	smbdirect_mr_io_fill_buffer_descriptor(mr, &desc);
	KUNIT_EXPECT_NULL(test, memchr_inv(&desc, 0xff, sizeof(desc)));
	kunit_release_action(test, deregister, mr);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(sink, 1));
}

/* cifs says that the server will invalidate, and this server does not. */
static void deregistration_locks_the_peer_out_regardless(struct kunit *test)
{
	struct fx_buffer *buffer = fx_buffer(test, NULL, 100, 1);
	void *file = kunit_kzalloc(test, 100, GFP_KERNEL);
	struct smbdirect_buffer_descriptor_v1 desc;
	struct sockets s = connected(test);

	KUNIT_ASSERT_NOT_NULL(test, file);
	kunit_release_action(test, deregister, expose(test, &s, buffer, false, &desc));
	KUNIT_EXPECT_LT(test, smbdirect_connection_rdma_xmit(s.server, file, 100, &desc, 16, true),
			0);
	KUNIT_EXPECT_NULL(test, memchr_inv(file, 0, 100));
}

static void registration_outlives_its_socket(struct kunit *test)
{
	struct fx_buffer *buffer = fx_buffer(test, NULL, 100, 1);
	struct smbdirect_buffer_descriptor_v1 desc;
	struct sockets s = connected(test);
	struct smbdirect_mr_io *mr = expose(test, &s, buffer, true, &desc);

	kunit_release_action(test, release, s.client);
	smbdirect_mr_io_fill_buffer_descriptor(mr, &desc);
	KUNIT_EXPECT_NULL(test, memchr_inv(&desc, 0xff, sizeof(desc)));
}

static void debug_data_has_its_ten_lines_and_does_not_sleep(struct kunit *test)
{
	static const char *const starts[] = {
		"\nSMBDirect protocol version: 0x100 transport status: CONNECTED (14)\n",
		"\nConn receive_credit_max: 255 send_credit_target: 255 max_send_size: 2000\n",
		"\nConn max_fragmented_recv_size: 255000 max_fragmented_send_size: 255000 ",
		"\nConn keep_alive_interval: 120 max_readwrite_size: ",
		"\nDebug count_get_receive_buffer: ",
		"\nRead Queue count_enqueue_reassembly_queue: 0 ",
		"\nCurrent Credits send_credits: ",
		"\nPending send_pending: ",
		"\nMR responder_resources: ",
		"\nMR mr_ready_count: ",
	};
	struct seq_file m = { .buf = kunit_kzalloc(test, SZ_4K, GFP_KERNEL), .size = SZ_4K - 1 };
	struct sockets s = connected_with(test, 2000);
	const char *line = m.buf;
	int i;

	KUNIT_ASSERT_NOT_NULL(test, m.buf);
	rcu_read_lock();
	smbdirect_connection_legacy_debug_proc_show(NULL, 4096, &m);
	smbdirect_connection_legacy_debug_proc_show(s.client, 4096, &m);
	rcu_read_unlock();

	for (i = 0; i < ARRAY_SIZE(starts); i++, line = strchrnul(line + 1, '\n'))
		KUNIT_ASSERT_TRUE_MSG(test, strstarts(line, starts[i]), "line %d: %s", i, line);
	KUNIT_EXPECT_STREQ(test, line, "");
	KUNIT_EXPECT_NOT_NULL(test, strstr(m.buf, " max_receive_size:2000\n"));
	KUNIT_EXPECT_NOT_NULL(test, strstr(m.buf, " rdma_readwrite_threshold: 4096\n"));
}

static void interfaces_and_devices_are_classified(struct kunit *test)
{
	struct smbdirect_device_info info = fx_port(test);
	struct ib_device_attr attrs = { .max_fast_reg_page_list_len = 1 };
	struct net_device *netdev;
	u8 own_type, loopback_type;

	rtnl_lock();
	netdev = __dev_get_by_name(&init_net, info.netdev);
	own_type = smbdirect_netdev_rdma_capable_node_type(netdev);
	loopback_type = smbdirect_netdev_rdma_capable_node_type(init_net.loopback_dev);
	rtnl_unlock();
	KUNIT_EXPECT_EQ(test, own_type, on_iwarp(test) ? RDMA_NODE_RNIC : RDMA_NODE_IB_CA);
	KUNIT_EXPECT_EQ(test, loopback_type, RDMA_NODE_UNSPECIFIED);

	KUNIT_EXPECT_FALSE(test, smbdirect_frwr_is_supported(&attrs));
	attrs.device_cap_flags = IB_DEVICE_MEM_MGT_EXTENSIONS;
	KUNIT_EXPECT_TRUE(test, smbdirect_frwr_is_supported(&attrs));
	attrs.max_fast_reg_page_list_len = 0;
	KUNIT_EXPECT_FALSE(test, smbdirect_frwr_is_supported(&attrs));
}

static struct kunit_case mainline_cases[] = {
	KUNIT_CASE(settings_are_checked_and_only_for_fresh_sockets),
	KUNIT_CASE_PARAM(parameters_show_what_was_agreed, tuning_gen_params),
	KUNIT_CASE(both_listeners_open_and_only_the_right_port_connects),
	KUNIT_CASE(accept_tells_retry_from_stop),
	KUNIT_CASE(only_a_first_read_of_four_bytes_gets_the_length),
	KUNIT_CASE(whole_message_has_to_match_its_length),
	KUNIT_CASE(batch_makes_one_message_of_its_parts),
	KUNIT_CASE(batch_that_ends_early_ends_the_connection),
	KUNIT_CASE(reader_is_woken_by_a_signal_or_by_shutdown),
	KUNIT_CASE_SLOW(silence_ends_a_read_of_the_client_alone),
	KUNIT_CASE_PARAM(write_and_read_each_take_one_descriptor, io_gen_params),
	KUNIT_CASE(deregistration_locks_the_peer_out_regardless),
	KUNIT_CASE(registration_outlives_its_socket),
	KUNIT_CASE(debug_data_has_its_ten_lines_and_does_not_sleep),
	KUNIT_CASE(interfaces_and_devices_are_classified),
	{}
};

static struct kunit_suite mainline_suite = {
	.name = "smbdirect_mainline",
	.test_cases = mainline_cases,
};

kunit_test_suite(mainline_suite);

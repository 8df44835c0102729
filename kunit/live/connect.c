// SPDX-License-Identifier: GPL-2.0
/* Listening, connecting, accepting, and what the two ends agree. */

#include <linux/in.h>

#include "live.h"

#define ONE_DAY		(24UL * 60 * 60 * HZ)

static void defaults_are_as_documented(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct smbdirect_conn *ends[] = { pair.client, pair.server };
	u32 depth = min(fx_port(test).max_initiator_depth, 32);
	char reason[SMBDIRECT_REASON_MAX] = "stale";
	int i;

	for (i = 0; i < 2; i++) {
		const struct smbdirect_params *params = smbdirect_conn_params(ends[i]);

		KUNIT_EXPECT_EQ(test, params->fabric, fx_port(test).fabric);
		KUNIT_EXPECT_EQ(test, params->send_size, 8136);
		KUNIT_EXPECT_EQ(test, params->recv_size, 8136);
		KUNIT_EXPECT_EQ(test, params->max_send_message, SZ_1M);
		KUNIT_EXPECT_EQ(test, params->max_recv_message, SZ_1M);
		KUNIT_EXPECT_EQ(test, params->max_transfer_size, SZ_8M);
		KUNIT_EXPECT_EQ(test, params->send_credits, 255);
		KUNIT_EXPECT_EQ(test, params->recv_credits, 255);
		KUNIT_EXPECT_EQ(test, params->initiator_depth, depth);
		KUNIT_EXPECT_EQ(test, params->responder_resources, depth);
		KUNIT_EXPECT_EQ(test, params->keepalive_interval, 120 * HZ);
		KUNIT_EXPECT_EQ(test, params->keepalive_timeout, 5 * HZ);
		KUNIT_EXPECT_EQ(test, smbdirect_conn_error(ends[i]), 0);
	}
	smbdirect_conn_reason(pair.client, reason, sizeof(reason));
	KUNIT_EXPECT_STREQ(test, reason, "");
}

static void each_direction_is_agreed_by_itself(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test,
		OPTIONS(.send_size = 1000, .recv_size = 65536, .max_message_size = SZ_128K,
			.initiator_depth = 2, .responder_resources = 16, .recv_credits = 7),
		OPTIONS(.send_size = 65536, .recv_size = 128, .max_message_size = SZ_1G,
			.initiator_depth = 8, .responder_resources = 4, .send_credits = 9,
			.max_transfer_size = SZ_2M));
	const struct smbdirect_params *client = smbdirect_conn_params(pair.client);
	const struct smbdirect_params *server = smbdirect_conn_params(pair.server);

	KUNIT_EXPECT_EQ(test, client->send_size, 128);
	KUNIT_EXPECT_EQ(test, server->recv_size, 128);
	KUNIT_EXPECT_EQ(test, server->send_size, 65536);
	KUNIT_EXPECT_EQ(test, client->recv_size, 65536);
	KUNIT_EXPECT_EQ(test, client->max_send_message, SZ_1G);
	KUNIT_EXPECT_EQ(test, server->max_send_message, SZ_128K);
	KUNIT_EXPECT_EQ(test, client->max_transfer_size, SZ_2M);
	KUNIT_EXPECT_EQ(test, client->recv_credits, 7);
	KUNIT_EXPECT_EQ(test, server->send_credits, 9);
	KUNIT_EXPECT_EQ(test, client->initiator_depth, 2);
	KUNIT_EXPECT_EQ(test, server->responder_resources,
			server->fabric == SMBDIRECT_FABRIC_IWARP ? 8 : 2);
	KUNIT_EXPECT_EQ(test, server->initiator_depth, 8);
	KUNIT_EXPECT_GE(test, client->responder_resources, 8);

	KUNIT_EXPECT_EQ(test, fx_send(pair.server, SZ_128K, 1), 0);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.client, SZ_128K, 1), 0);
	fx_ping(test, pair.client, pair.server);
}

static const struct options_case {
	const char *desc;
	struct smbdirect_options options;
} bad_options_cases[] = {
	{ "an unknown flag", { .flags = BIT(31) } },
	{ "an unknown fabric", { .fabric = SMBDIRECT_FABRIC_IWARP + 1 } },
	{ "an unknown poll context", { .poll_context = SMBDIRECT_POLL_SOFTIRQ + 1 } },
	{ "send size 127", { .send_size = 127 } },
	{ "send size 65537", { .send_size = 65537 } },
	{ "receive size 127", { .recv_size = 127 } },
	{ "receive size 65537", { .recv_size = 65537 } },
	{ "messages under 128 KiB", { .max_message_size = SZ_128K - 1 } },
	{ "messages over 1 GiB", { .max_message_size = SZ_1G + 1 } },
	{ "transfers over 1 GiB", { .max_transfer_size = SZ_1G + 1 } },
	{ "over a day to connect", { .connect_timeout = ONE_DAY + 1 } },
	{ "over a day to negotiate", { .negotiate_timeout = ONE_DAY + 1 } },
	{ "over a day of silence", { .keepalive_interval = ONE_DAY + 1 } },
	{ "over a day to answer", { .keepalive_timeout = ONE_DAY + 1 } },
};

KUNIT_ARRAY_PARAM_DESC(bad_options, bad_options_cases, desc);

static void bad_options_are_refused(struct kunit *test)
{
	const struct smbdirect_options *bad = &((struct options_case *)test->param_value)->options;
	struct sockaddr *addr = fx_address(test);

	KUNIT_EXPECT_EQ(test, fx_listen_error(&init_net, addr, 0, bad), -EINVAL);
	KUNIT_EXPECT_EQ(test, fx_connect_error(&init_net, NULL, addr, bad), -EINVAL);
	if (!bad->flags && !bad->fabric)
		KUNIT_EXPECT_EQ(test, smbdirect_listener_set_options(fx_listen(test, NULL), bad),
				-EINVAL);
}

static const struct options_case odd_options_cases[] = {
	{ "completions on any CPU", { .poll_context = SMBDIRECT_POLL_UNBOUND_WORKQUEUE } },
	{ "completions on the interrupted CPU", { .poll_context = SMBDIRECT_POLL_WORKQUEUE } },
	{ "completions in a softirq", { .poll_context = SMBDIRECT_POLL_SOFTIRQ } },
	{ "one credit", { .send_credits = 1, .recv_credits = 1 } },
	{ "two credits", { .send_credits = 2, .recv_credits = 2 } },
	{ "budgets of one byte", { .send_buffer_size = 1, .recv_buffer_size = 1 } },
	{ "read depths of one", { .initiator_depth = 1, .responder_resources = 1 } },
	{ "read depths of 255", { .initiator_depth = 255, .responder_resources = 255 } },
	{ "every credit, and every time a day",
	  { .send_credits = U16_MAX, .recv_credits = U16_MAX, .connect_timeout = ONE_DAY,
	    .negotiate_timeout = ONE_DAY, .keepalive_interval = ONE_DAY,
	    .keepalive_timeout = ONE_DAY } },
};

KUNIT_ARRAY_PARAM_DESC(odd_options, odd_options_cases, desc);

static void traffic_flows_both_ways_at_once(struct kunit *test)
{
	const struct options_case *c = test->param_value;
	struct fx_pair pair = fx_pair(test, &c->options, &c->options);
	struct fx_buffer *remote = fx_buffer(test, NULL, 50000, 1);
	struct fx_buffer *local = fx_buffer(test, NULL, 50000, 2);
	struct fx_region region = fx_register(test, pair.client, remote, SMBDIRECT_REMOTE_READ);
	struct fx_worker *workers[] = {
		fx_spawn_sender(test, pair.client, 5, 30000, 100),
		fx_spawn_sender(test, pair.server, 5, 30000, 200),
		fx_spawn_reader(test, pair.server, 5, 30000, 100),
		fx_spawn_reader(test, pair.client, 5, 30000, 200),
	};
	int i;

	/* A message that follows the registration proves that it has taken effect. */
	for (i = 0; i < ARRAY_SIZE(workers); i++)
		KUNIT_EXPECT_EQ(test, fx_join(test, workers[i]), 0);
	KUNIT_EXPECT_EQ(test, fx_read(pair.server, local, &region), 0);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(local, 1));
}

static void listener_options_apply_to_later_connections(struct kunit *test)
{
	struct fx_pair old = fx_pair(test, NULL, OPTIONS(.recv_size = 1024));
	struct smbdirect_conn *client, *server;

	KUNIT_ASSERT_EQ(test, 0, smbdirect_listener_set_options(old.listener,
			OPTIONS(.recv_size = 2048, .max_message_size = SZ_2M)));
	KUNIT_ASSERT_EQ(test, -EINVAL, smbdirect_listener_set_options(old.listener,
			OPTIONS(.recv_size = 4096, .send_size = 1)));
	client = fx_connect(test, NULL);
	server = fx_accept(test, old.listener);

	KUNIT_EXPECT_EQ(test, smbdirect_conn_params(server)->recv_size, 2048);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_params(client)->max_send_message, SZ_2M);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_params(old.server)->recv_size, 1024);
	fx_ping(test, client, server);
	fx_ping(test, old.client, old.server);
}

static void expect_names_agree(struct kunit *test, struct smbdirect_conn *a,
			       struct smbdirect_conn *b)
{
	struct sockaddr_storage own, seen;

	smbdirect_conn_getsockname(a, &own);
	smbdirect_conn_getpeername(b, &seen);
	KUNIT_EXPECT_STREQ(test, addr_text(test, &own), addr_text(test, &seen));
}

static void port_zero_is_the_port_of_the_fabric(struct kunit *test)
{
	bool iwarp = fx_port(test).fabric == SMBDIRECT_FABRIC_IWARP;
	const char *host = host_text(test, fx_address(test));
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct sockaddr_storage addr;

	smbdirect_conn_getpeername(pair.client, &addr);
	KUNIT_EXPECT_STREQ(test, addr_text(test, &addr),
			   addr_text(test, fx_parse(test, host, iwarp ? 5445 : 445)));
	expect_names_agree(test, pair.client, pair.server);
	expect_names_agree(test, pair.server, pair.client);
}

static void any_other_port_can_be_named(struct kunit *test)
{
	struct sockaddr *addr = fx_parse(test, host_text(test, fx_address(test)), 4450);
	struct smbdirect_listener *listener;
	struct smbdirect_conn *client;

	listener = fx_own_listener(test, smbdirect_listener_create(&init_net, addr, 0, NULL));
	client = fx_own_conn(test, smbdirect_conn_connect(&init_net, NULL, addr, NULL));
	fx_ping(test, client, fx_accept(test, listener));
	KUNIT_EXPECT_EQ(test, fx_connect_error(&init_net, NULL, fx_address(test), NULL),
			-ECONNREFUSED);
}

static void bad_addresses_are_refused(struct kunit *test)
{
	struct sockaddr *foreign = fx_parse(test, "203.0.113.1", 0), *own = fx_address(test);
	struct sockaddr_storage storage = { .ss_family = AF_UNIX };
	struct sockaddr *odd = (struct sockaddr *)&storage;

	KUNIT_EXPECT_EQ(test, fx_listen_error(&init_net, odd, 0, NULL), -EAFNOSUPPORT);
	KUNIT_EXPECT_EQ(test, fx_listen_error(&init_net, foreign, 0, NULL), -EADDRNOTAVAIL);
	KUNIT_EXPECT_EQ(test, fx_connect_error(&init_net, NULL, odd, NULL), -EAFNOSUPPORT);
	KUNIT_EXPECT_EQ(test, fx_connect_error(&init_net, foreign, own, NULL), -EADDRNOTAVAIL);
	KUNIT_EXPECT_EQ(test, smbdirect_device_by_addr(&init_net, odd, 0, NULL), -EAFNOSUPPORT);
	KUNIT_EXPECT_EQ(test, smbdirect_device_by_addr(&init_net, foreign, 0, NULL),
			-EADDRNOTAVAIL);
}

static void fabric_option_selects_the_devices(struct kunit *test)
{
	enum smbdirect_fabric right = fx_port(test).fabric;
	enum smbdirect_fabric wrong = SMBDIRECT_FABRIC_IB + SMBDIRECT_FABRIC_IWARP - right;
	struct sockaddr *addr = fx_address(test);
	struct fx_pair pair;

	KUNIT_EXPECT_EQ(test, fx_listen_error(&init_net, addr, 0, OPTIONS(.fabric = wrong)),
			-ENODEV);
	pair = PAIR_WITH(test, .fabric = right);
	fx_ping(test, pair.client, pair.server);
	KUNIT_EXPECT_EQ(test, -ENODEV, fx_connect_error(&init_net, NULL, addr,
			OPTIONS(.fabric = wrong, .flags = SMBDIRECT_OPT_TRIES_BOTH)));
}

static void port_is_taken_until_close(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct sockaddr *addr = fx_address(test);

	KUNIT_EXPECT_EQ(test, fx_listen_error(&init_net, addr, 0, NULL), -EADDRINUSE);
	fx_close_listener(test, pair.listener);
	KUNIT_EXPECT_EQ(test, fx_connect_error(&init_net, NULL, addr, NULL), -ECONNREFUSED);
	fx_ping(test, pair.client, pair.server);

	pair = fx_pair(test, NULL, NULL);
	fx_ping(test, pair.client, pair.server);
}

static void accept_waits_as_long_as_it_is_told(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, NULL);
	unsigned long start = jiffies;
	struct smbdirect_conn *conn;
	struct fx_worker *worker;

	KUNIT_EXPECT_EQ(test, PTR_ERR(smbdirect_listener_accept(listener, 0)), -EAGAIN);
	KUNIT_EXPECT_EQ(test, PTR_ERR(smbdirect_listener_accept(listener, FX_MOMENT)), -EAGAIN);
	KUNIT_EXPECT_GE(test, jiffies - start, FX_MOMENT);

	worker = fx_spawn_acceptor(test, listener);
	fx_kill(worker);
	KUNIT_EXPECT_EQ(test, fx_join(test, worker), -ERESTARTSYS);

	/* The worker closes at once, perhaps before our connect has returned. */
	worker = fx_spawn_acceptor(test, listener);
	conn = smbdirect_conn_connect(&init_net, NULL, fx_address(test), NULL);
	/* Stay until then: one that has left with nothing said is not accepted. */
	KUNIT_EXPECT_EQ(test, fx_join(test, worker), 0);
	if (!IS_ERR(conn))
		smbdirect_conn_close(conn);
}

/* On siw, the stream's end can overtake the rejection. */
static void expect_rejection(struct kunit *test, struct sockaddr *addr)
{
	int error = fx_connect_error(&init_net, NULL, addr, NULL);
	bool iwarp = !smbdirect_device_by_addr(&init_net, addr, SMBDIRECT_FABRIC_IWARP, NULL);

	KUNIT_EXPECT_TRUE_MSG(test, error == -ECONNREFUSED || (iwarp && error == -ECONNRESET),
			      "the client got %d", error);
}

static void listener_shutdown_wakes_every_acceptor(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, NULL);
	struct fx_worker *first = fx_spawn_acceptor(test, listener);
	struct fx_worker *second = fx_spawn_acceptor(test, listener);

	smbdirect_listener_shutdown(listener);
	smbdirect_listener_shutdown(listener);
	KUNIT_EXPECT_EQ(test, fx_join(test, first), -ESHUTDOWN);
	KUNIT_EXPECT_EQ(test, fx_join(test, second), -ESHUTDOWN);
	KUNIT_EXPECT_EQ(test, PTR_ERR(smbdirect_listener_accept(listener, 0)), -ESHUTDOWN);
	KUNIT_EXPECT_TRUE(test, smbdirect_listener_poll(listener) & EPOLLHUP);
	expect_rejection(test, fx_address(test));
}

static void listener_shutdown_ends_only_the_unaccepted(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct smbdirect_conn *waiting = fx_connect(test, NULL);

	smbdirect_listener_shutdown(pair.listener);
	KUNIT_EXPECT_EQ(test, fx_wait_ended(test, waiting), -ECONNRESET);
	fx_ping(test, pair.client, pair.server);
}

static void backlog_is_enforced_and_served_in_order(struct kunit *test)
{
	struct sockaddr *addr = fx_address(test);
	struct smbdirect_conn *first, *second, *third;
	struct smbdirect_listener *listener;

	KUNIT_EXPECT_EQ(test, fx_listen_error(&init_net, addr, 1024, NULL), 0);
	listener = fx_own_listener(test, smbdirect_listener_create(&init_net, addr, 2, NULL));
	first = fx_connect(test, NULL);
	second = fx_connect(test, NULL);
	expect_rejection(test, addr);

	fx_ping(test, first, fx_accept(test, listener));
	third = fx_connect(test, NULL);
	fx_ping(test, second, fx_accept(test, listener));
	fx_ping(test, third, fx_accept(test, listener));
}

struct dialer {
	struct sockaddr *addr;
	struct smbdirect_conn **conn;
};

static int dial(void *arg)
{
	struct dialer *dialer = arg;

	*dialer->conn = smbdirect_conn_connect(&init_net, NULL, dialer->addr,
					       OPTIONS(.connect_timeout = FX_PATIENCE));
	return PTR_ERR_OR_ZERO(*dialer->conn);
}

static const struct channels_case {
	const char *desc;
	unsigned int count;
} channels_cases[] = { { "2", 2 }, { "8", 8 }, { "16", 16 } };

KUNIT_ARRAY_PARAM_DESC(channels, channels_cases, desc);

/* Two more than the count: one to stall and one to drop, while the rest work. */
static void channels_open_together_and_fail_alone(struct kunit *test)
{
	unsigned int count = ((struct channels_case *)test->param_value)->count + 2, i, filled;
	struct smbdirect_conn **clients = kunit_kcalloc(test, count, sizeof(*clients), GFP_KERNEL);
	struct smbdirect_listener *listener = fx_listen(test, OPTIONS(.recv_credits = 4,
						.negotiate_timeout = FX_PATIENCE));
	struct fx_worker *senders[18], *readers[18];
	struct smbdirect_conn *servers[18];
	struct sockaddr *addr = fx_address(test);

	KUNIT_ASSERT_NOT_NULL(test, clients);
	for (i = 0; i < count; i++)
		senders[i] = fx_spawn(test, dial, &(struct dialer) { addr, &clients[i] },
				      sizeof(struct dialer));
	for (i = 0; i < count; i++) {
		KUNIT_ASSERT_EQ(test, fx_join(test, senders[i]), 0);
		KUNIT_ASSERT_EQ(test, fx_send(fx_own_conn(test, clients[i]), i + 1, 0), 0);
	}
	for (i = 0; i < count; i++) {
		struct smbdirect_conn *server = fx_accept(test, listener);
		struct smbdirect_msg msg;

		KUNIT_ASSERT_EQ(test, smbdirect_conn_peek(server, &msg, FX_PATIENCE), 0);
		KUNIT_ASSERT_EQ(test, fx_recv(server, msg.length, 0), 0);
		servers[msg.length - 1] = server;
	}

	filled = fill_window(test, clients[0], servers[0]);
	for (i = 1; i < count; i++)
		senders[i] = fx_spawn_sender(test, clients[i], i == 1 ? UINT_MAX : 8, 9000, i << 8);
	for (i = 1; i < count; i++)
		readers[i] = fx_spawn_reader(test, servers[i], i == 1 ? UINT_MAX : 8, 9000, i << 8);
	fx_wait_until(test, fx_stat(servers[1], recv_messages) > 2);
	smbdirect_conn_shutdown(servers[1]);

	KUNIT_EXPECT_LT(test, fx_join(test, senders[1]), 0);
	for (i = 2; i < count; i++) {
		KUNIT_EXPECT_EQ(test, fx_join(test, senders[i]), 0);
		KUNIT_EXPECT_EQ(test, fx_join(test, readers[i]), 0);
	}
	for (i = 0; i < filled; i++)
		KUNIT_EXPECT_EQ(test, fx_recv(servers[0], FILLER_SIZE, i), 0);
}

static struct kunit_case connect_cases[] = {
	KUNIT_CASE(defaults_are_as_documented),
	KUNIT_CASE(each_direction_is_agreed_by_itself),
	KUNIT_CASE_PARAM(bad_options_are_refused, bad_options_gen_params),
	KUNIT_CASE_PARAM(traffic_flows_both_ways_at_once, odd_options_gen_params),
	KUNIT_CASE(listener_options_apply_to_later_connections),
	KUNIT_CASE(port_zero_is_the_port_of_the_fabric),
	KUNIT_CASE(any_other_port_can_be_named),
	KUNIT_CASE(bad_addresses_are_refused),
	KUNIT_CASE(fabric_option_selects_the_devices),
	KUNIT_CASE(port_is_taken_until_close),
	KUNIT_CASE(accept_waits_as_long_as_it_is_told),
	KUNIT_CASE(listener_shutdown_wakes_every_acceptor),
	KUNIT_CASE(listener_shutdown_ends_only_the_unaccepted),
	KUNIT_CASE(backlog_is_enforced_and_served_in_order),
	KUNIT_CASE_PARAM(channels_open_together_and_fail_alone, channels_gen_params),
	{}
};

static struct kunit_suite connect_suite = {
	.name = "smbdirect_connect",
	.test_cases = connect_cases,
};

kunit_test_suite(connect_suite);

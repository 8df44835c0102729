// SPDX-License-Identifier: GPL-2.0
/* Connections and listeners that end at awkward moments, many times over. */

#include <linux/module.h>

#include "faults.h"

static unsigned int cycles = 24;
module_param(cycles, uint, 0444);
MODULE_PARM_DESC(cycles, "Connections that each of the cycle tests makes");

static void orderly_cycles(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	struct bulk bulk = make_bulk(test, NULL, 5000);
	struct census before = take_census();
	unsigned int i;

	for (i = 0; i < cycles; i++) {
		struct fx_pair pair = pair_on(test, listener, &small);

		bulk.owner = pair.client;
		bulk.mover = pair.server;
		KUNIT_ASSERT_EQ(test, run_bulk(&bulk), 0);
		fx_ping(test, pair.client, pair.server);
		if (i % 2)
			swap(pair.client, pair.server);
		close_ends(test, &pair);
	}
	await_census(test, &before);
}

/* Leaves half a message, so that the timer for paused senders is armed too. */
static void chatter(struct smbdirect_conn *conn, const struct fx_buffer *buffer)
{
	struct smbdirect_msg msg = { .length = SZ_64K };
	struct iov_iter iter = fx_iter(buffer, ITER_SOURCE);

	smbdirect_conn_send(conn, &msg, &iter, MSG_DONTWAIT, 0);
	dawdle(get_random_u32_below(16) ? 500 : 30000);
}

/* Every timer is a tick or two, and clients are killed while they connect. */
static void rough_cycles(struct kunit *test)
{
	struct fx_buffer *buffer = fx_buffer(test, NULL, 2500, 1);
	struct smbdirect_listener *listener = fx_listen(test, &small);
	struct smbdirect_options hasty = small;
	struct census before = take_census();
	struct sockaddr *addr = fx_address(test);
	unsigned int i, connected = 0;

	hasty.keepalive_interval = 1;
	for (i = 0; i < cycles; i++) {
		struct smbdirect_conn *client, *server;
		struct fx_worker *worker;

		hasty.keepalive_timeout = i % 8 ? 1 : FX_PATIENCE;
		hasty.negotiate_timeout = i % 4 == 1 ? 1 : FX_PATIENCE;
		hasty.connect_timeout = i % 8 == 3 ? 1 : FX_PATIENCE;
		KUNIT_ASSERT_EQ(test, smbdirect_listener_set_options(listener, &hasty), 0);
		if (i % 4 == 2) {
			worker = spawn_connect(test, addr, &hasty);
			dawdle(1 << get_random_u32_inclusive(6, 14));
			fx_kill(worker);
			fx_join(test, worker);
			continue;
		}
		client = smbdirect_conn_connect(&init_net, NULL, addr, &hasty);
		if (IS_ERR(client))
			continue;
		connected++;
		server = smbdirect_listener_accept(listener, 0);
		chatter(client, buffer);
		if (!IS_ERR(server)) {
			chatter(server, buffer);
			if (i & 4)
				swap(client, server);
			smbdirect_conn_close(server);
		}
		smbdirect_conn_close(client);
	}
	kunit_info(test, "%u of %u connected", connected, cycles);
	KUNIT_EXPECT_GT(test, connected, 0);
	fx_shell(test, "! grep 'start a thread' /proc/net/smbdirect/failures");
	fx_close_listener(test, listener);
	listener = fx_listen(test, &small);
	await_census(test, &before);
	assert_serves(test, listener);
}

static const struct context {
	const char *desc;
	enum smbdirect_poll_context poll;
} contexts[] = {
	{ "unbound workqueue", SMBDIRECT_POLL_UNBOUND_WORKQUEUE },
	{ "workqueue", SMBDIRECT_POLL_WORKQUEUE },
	{ "softirq", SMBDIRECT_POLL_SOFTIRQ },
};

KUNIT_ARRAY_PARAM_DESC(context, contexts, desc);

/*
 * The seam poisons a buffer that goes back to the device, and objects to one
 * that is posted twice, or touched while it is posted.
 */
static void buffers_have_one_owner(struct kunit *test)
{
	const struct context *context = test->param_value;
	struct smbdirect_options options = small;
	struct smbdirect_listener *listener;
	struct fx_pair pair;
	struct load load;
	unsigned int i;

	options.poll_context = context->poll;
	listener = fx_listen(test, &options);
	pair = pair_on(test, listener, &options);
	load = start_load(test, &pair, 2, 2);
	finish_load(test, &load);

	for (i = 0; i < 4; i++) {
		pair = pair_on(test, listener, &options);
		load = start_load(test, &pair, ENDLESS, 2);
		await_traffic(test, &load);
		seam_hold_completions(0, i & 2 ? BOTH_SIDES : 0);
		dawdle(3000);
		fx_close(test, i & 1 ? pair.client : pair.server);
		finish_broken_load(test, &load);
		seam_hold_completions(0, 0);
	}
}

static void listener_stops_with_peers_in_every_state(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	struct fx_pair idle = pair_on(test, listener, &small);
	struct fx_pair busy = pair_on(test, listener, &small);
	struct load load = start_load(test, &busy, ENDLESS, 2);
	struct smbdirect_conn *unaccepted = fx_connect(test, &small);
	/* There the server would answer a request without its event. */
	bool ib = fx_port(test).fabric == SMBDIRECT_FABRIC_IB;
	struct fx_worker *negotiating;

	seam_hold_event(ib ? BOTH_SIDES : SEAM_SERVER, RDMA_CM_EVENT_ESTABLISHED);
	negotiating = spawn_connect(test, fx_address(test), &small);
	/* The server's event for the connection before can be late enough to be held too. */
	fx_wait_until(test, seam_count(SEAM_HELD_EVENTS) >= 1 + ib);

	fx_close_listener(test, listener);
	seam_hold_event(0, 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, negotiating), -ECONNRESET);
	KUNIT_EXPECT_EQ(test, fx_wait_ended(test, unaccepted), -ECONNRESET);

	/* The port is free at once, and accepted connections never needed it. */
	assert_serves(test, fx_listen(test, &small));
	fx_ping(test, idle.client, idle.server);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(busy.server), 0);
	close_ends(test, &busy);
	finish_broken_load(test, &load);
}

/* Each client leaves as soon as it can, so that its goodbye chases its RTU. */
static void abandoned_connects_never_hold_the_listener(struct kunit *test)
{
	struct sockaddr *addr = fx_address(test);
	unsigned long start, longest = 0;
	struct fx_worker *clients[4];
	unsigned int done, i;

	for (done = 0; done < cycles; done += 2 * ARRAY_SIZE(clients)) {
		struct smbdirect_listener *listener = fx_listen(test, &small);

		for (i = 0; i < ARRAY_SIZE(clients); i++)
			clients[i] = spawn_connect(test, addr, &small);
		for (i = 0; i < ARRAY_SIZE(clients); i++) {
			dawdle(4000);
			fx_kill(clients[i]);
			fx_join(test, clients[i]);
			KUNIT_EXPECT_EQ(test, fx_connect_error(&init_net, NULL, addr, &small), 0);
		}
		start = jiffies;
		fx_close_listener(test, listener);
		longest = max(longest, jiffies - start);
	}
	kunit_info(test, "the longest close took %u ms", jiffies_to_msecs(longest));
	KUNIT_EXPECT_LE(test, longest, 5 * HZ);
}

static struct kunit_case lifetime_cases[] = {
	KUNIT_CASE(orderly_cycles),
	KUNIT_CASE(rough_cycles),
	KUNIT_CASE(abandoned_connects_never_hold_the_listener),
	KUNIT_CASE_PARAM(buffers_have_one_owner, context_gen_params),
	KUNIT_CASE(listener_stops_with_peers_in_every_state),
	{}
};

static struct kunit_suite lifetime_suite = {
	.name = "fault_lifetime",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = lifetime_cases,
};

kunit_test_suite(lifetime_suite);

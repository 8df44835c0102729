// SPDX-License-Identifier: GPL-2.0
/* Rare connection manager events, and a device that goes away. */

#include "faults.h"

static const struct event {
	const char *desc;
	enum rdma_cm_event_type type;
	int status;
	int error;
} events[] = {
	{ "time-wait exit", RDMA_CM_EVENT_TIMEWAIT_EXIT, 0, -ECONNRESET },
	{ "disconnected", RDMA_CM_EVENT_DISCONNECTED, 0, -ECONNRESET },
	{ "address change", RDMA_CM_EVENT_ADDR_CHANGE, 0, -ENETDOWN },
	{ "device removal", RDMA_CM_EVENT_DEVICE_REMOVAL, 0, -ENODEV },
	{ "unreachable", RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT, -EHOSTUNREACH },
	{ "connect error", RDMA_CM_EVENT_CONNECT_ERROR, -EINVAL, -EHOSTUNREACH },
};

KUNIT_ARRAY_PARAM_DESC(event, events, desc);

static void event_while_connecting(struct kunit *test)
{
	static const enum rdma_cm_event_type awaited[] = {
		RDMA_CM_EVENT_ADDR_RESOLVED, RDMA_CM_EVENT_ROUTE_RESOLVED,
		RDMA_CM_EVENT_ESTABLISHED,
	};
	struct smbdirect_listener *listener = fx_listen(test, &small);
	const struct event *event = test->param_value;
	struct census before = take_census();
	struct fx_worker *client;
	int i;

	for (i = 0; i < ARRAY_SIZE(awaited); i++) {
		seam_hold_event(SEAM_CLIENT, awaited[i]);
		client = spawn_connect(test, fx_address(test), &small);
		fx_wait_until(test, seam_count(SEAM_HELD_EVENTS));
		KUNIT_EXPECT_EQ(test, seam_inject_event(SEAM_CLIENT, event->type, event->status), 1);
		seam_hold_event(0, 0);
		KUNIT_EXPECT_EQ(test, fx_join(test, client), event->error);
		await_census(test, &before);
	}

	/* And to a server whose client waits for the Negotiate Response. */
	seam_hold_completions(0, SEAM_SERVER);
	client = spawn_connect(test, fx_address(test), &small);
	fx_wait_until(test, seam_count(SEAM_HELD_COMPLETIONS));
	KUNIT_EXPECT_EQ(test, seam_inject_event(SEAM_SERVER, event->type, event->status), 1);
	KUNIT_EXPECT_EQ(test, fx_join(test, client), -ECONNRESET);
	seam_hold_completions(0, 0);
	assert_serves(test, listener);
}

struct waiters {
	struct fx_region region;
	struct fx_worker *workers[4];
};

struct stuck_read {
	struct smbdirect_conn *conn;
	struct fx_buffer *buffer;
	struct fx_region region;
};

static int read_until_error(void *arg)
{
	struct stuck_read *job = arg;
	int ret;

	do {
		ret = fx_read(job->conn, job->buffer, &job->region);
	} while (!ret && !signal_pending(current));
	return ret;
}

/* Leaves a task in each call that can block, on a client that may have one region. */
static struct waiters block_everything(struct kunit *test, const struct fx_pair *pair)
{
	struct stuck_read job = { pair->client, fx_buffer(test, NULL, SZ_8K, 0) };
	struct waiters waiters;
	int i;

	waiters.region = fx_register(test, pair->client, fx_buffer(test, NULL, SZ_8K, 1),
				     READ_WRITE);
	job.region = fx_register(test, pair->server, fx_buffer(test, NULL, SZ_8K, 1), READ_WRITE);
	fx_ping(test, pair->client, pair->server);

	waiters.workers[0] = fx_spawn_reader(test, pair->client, 1, 1, 0);
	waiters.workers[1] = fx_spawn_sender(test, pair->client, 1, SZ_64K, 0);
	waiters.workers[2] = spawn_register(test, pair->client);
	for (i = 0; i < 3; i++)
		fx_wait_blocked(test, waiters.workers[i]);

	seam_hold_completions(SEAM_CLIENT, 0);
	waiters.workers[3] = fx_spawn(test, read_until_error, &job, sizeof(job));
	fx_wait_until(test, seam_count(SEAM_RW_CONTEXTS));
	return waiters;
}

static struct smbdirect_options one_region(void)
{
	struct smbdirect_options options = small;

	options.max_regions = 1;
	return options;
}

static void expect_woken(struct kunit *test, const struct waiters *waiters, int error)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(waiters->workers); i++)
		KUNIT_EXPECT_EQ_MSG(test, fx_join(test, waiters->workers[i]), error, "waiter %d", i);
	KUNIT_EXPECT_FALSE(test, smbdirect_region_is_valid(waiters->region.handle));
}

static void event_wakes_every_waiter(struct kunit *test)
{
	struct smbdirect_options options = one_region();
	struct fx_pair pair = fx_pair(test, &options, &small);
	struct waiters waiters = block_everything(test, &pair);
	const struct event *event = test->param_value;

	KUNIT_EXPECT_EQ(test, seam_inject_event(SEAM_CLIENT, event->type, event->status), 1);
	expect_woken(test, &waiters, event->error);
	fx_wait_ended(test, pair.server);
}

static void listener_survives_an_address_change(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	struct sockaddr *addr = fx_address(test);
	struct smbdirect_conn *client;

	seam_stall(SEAM_CREATE_ID, SEAM_OTHERS, 1);
	KUNIT_EXPECT_EQ(test, seam_inject_event(SEAM_LISTENER, RDMA_CM_EVENT_ADDR_CHANGE, 0), 1);
	fx_wait_until(test, seam_caught());
	seam_disarm();
	fx_wait_until(test, !IS_ERR(client = smbdirect_conn_connect(&init_net, NULL, addr,
								     &small)));
	fx_ping(test, fx_own_conn(test, client), fx_accept(test, listener));
}

/* No event says when to try again. */
static void failed_rebind_is_repeated(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	struct sockaddr *addr = fx_address(test);
	struct smbdirect_conn *client;

	seam_fail_all(SEAM_SET_UP_ID);
	KUNIT_EXPECT_EQ(test, seam_inject_event(SEAM_LISTENER, RDMA_CM_EVENT_ADDR_CHANGE, 0), 1);
	fx_wait_until(test, seam_caught());
	KUNIT_ASSERT_PTR_EQ(test, smbdirect_listener_accept(listener, HZ / 2), ERR_PTR(-EAGAIN));
	seam_disarm();
	fx_wait_until(test, !IS_ERR(client = smbdirect_conn_connect(&init_net, NULL, addr,
								     &small)));
	fx_ping(test, fx_own_conn(test, client), fx_accept(test, listener));
}

static bool can_connect(struct sockaddr *addr)
{
	struct smbdirect_listener *listener;
	long error;

	listener = smbdirect_listener_create(&init_net, addr, 0, &small);
	if (IS_ERR(listener))
		return false;
	error = fx_connect_error(&init_net, NULL, addr, &small);
	smbdirect_listener_close(listener);
	return !error;
}

static void restore_link(struct kunit *test, const struct smbdirect_device_info *port)
{
	struct sockaddr *addr = fx_address(test);

	fx_shell(test, "rdma link add %s type %.3s netdev %s",
		 port->name, port->name, port->netdev);
	fx_wait_until(test, can_connect(addr));
}

static void device_removal_with_handles_held(struct kunit *test)
{
	struct smbdirect_device_info port = fx_port(test);
	struct smbdirect_options options = one_region();
	struct fx_pair pair = fx_pair(test, &options, &small);
	struct fx_pair busy = pair_on(test, pair.listener, &small);
	struct load load = start_load(test, &busy, ENDLESS, 2);
	struct smbdirect_listener *wildcard;
	struct fx_worker *acceptor, *client;
	struct waiters waiters;
	struct sockaddr *other;

	other = fx_parse(test, "0.0.0.0", 4445);
	wildcard = fx_own_listener(test, smbdirect_listener_create(&init_net, other, 0, &small));
	await_traffic(test, &load);
	waiters = block_everything(test, &pair);
	acceptor = fx_spawn_acceptor(test, pair.listener);
	seam_hold_event(SEAM_CLIENT, RDMA_CM_EVENT_ESTABLISHED);
	client = spawn_connect(test, fx_address(test), &small);
	fx_wait_until(test, seam_count(SEAM_HELD_EVENTS));

	/* This returns while every handle is still open. */
	KUNIT_ASSERT_EQ(test, 0,
			fx_join(test, fx_spawn_shell(test, "rdma link delete %s", port.name)));
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_PDS) + seam_count(SEAM_MAPPINGS), 0);
	expect_woken(test, &waiters, fx_wait_ended(test, pair.client));
	finish_broken_load(test, &load);
	KUNIT_EXPECT_LT(test, fx_join(test, client), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, acceptor), -ENODEV);
	faults_exit(test);

	/* The wildcard serves the device when it returns. */
	restore_link(test, &port);
	other = fx_address(test);
	((struct sockaddr_in *)other)->sin_port = htons(4445);
	pair.client = fx_own_conn(test, smbdirect_conn_connect(&init_net, NULL, other, &small));
	fx_ping(test, pair.client, fx_accept(test, wildcard));
}

static const struct step {
	const char *desc;
	enum seam_call call;
	unsigned int nth;
} steps[] = {
	{ "between the client's queues", SEAM_CREATE_QUEUE, 3 },
	{ "before the connect", SEAM_CONNECT, 1 },
	{ "before the accept", SEAM_ACCEPT, 1 },
	{ "among the server's regions", SEAM_ALLOC_MR, 2 },
	{ "among the client's regions", SEAM_ALLOC_MR, 8 },
};

KUNIT_ARRAY_PARAM_DESC(step, steps, desc);

static void device_removal_while_connecting(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	struct smbdirect_device_info port = fx_port(test);
	const struct step *step = test->param_value;
	struct fx_worker *client, *removal;

	seam_stall(step->call, SEAM_ANYONE, step->nth);
	client = spawn_connect(test, fx_address(test), &small);
	fx_wait_until(test, seam_caught());
	removal = fx_spawn_shell(test, "rdma link delete %s", port.name);
	fx_wait_until(test, !smbdirect_device_list(&init_net, NULL, 0));
	schedule_timeout_uninterruptible(FX_MOMENT);
	seam_disarm();

	KUNIT_EXPECT_EQ(test, fx_join(test, removal), 0);
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_PDS), 0);
	fx_join(test, client);		/* which may just have made it */
	fx_close_listener(test, listener);
	restore_link(test, &port);
}

static struct kunit_case events_cases[] = {
	KUNIT_CASE_PARAM(event_while_connecting, event_gen_params),
	KUNIT_CASE_PARAM(event_wakes_every_waiter, event_gen_params),
	KUNIT_CASE(listener_survives_an_address_change),
	KUNIT_CASE(failed_rebind_is_repeated),
	KUNIT_CASE(device_removal_with_handles_held),
	KUNIT_CASE_PARAM(device_removal_while_connecting, step_gen_params),
	{}
};

static struct kunit_suite events_suite = {
	.name = "fault_events",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = events_cases,
};

kunit_test_suite(events_suite);

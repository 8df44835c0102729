// SPDX-License-Identifier: GPL-2.0
/* A network that loses packets, with smbdirect_faults_echo on another host. */

#include <linux/module.h>

#include "faults.h"

/* What a busy host may add to a stated time. */
#define SLACK		(3 * HZ)
#define LINGER		(2 * HZ)
#define MESSAGE		30011
#define TRANSFER	SZ_256K

static char *peer;
module_param(peer, charp, 0444);
MODULE_PARM_DESC(peer, "The IP address of a host that runs smbdirect_faults_echo");

static unsigned int pause_seconds = 13;
module_param(pause_seconds, uint, 0444);
MODULE_PARM_DESC(pause_seconds, "How long the reader pauses on a slow link");

static struct smbdirect_conn *connect_to_peer(struct kunit *test,
					      const struct smbdirect_options *options)
{
	struct sockaddr *addr = fx_parse(test, peer, 0);

	return fx_own_conn(test, smbdirect_conn_connect(&init_net, NULL, addr, options));
}

static int echo(struct smbdirect_conn *conn, u32 length, u32 seed)
{
	return fx_send(conn, length, seed) ?: fx_recv(conn, length, seed);
}

static void impair_cable(struct kunit *test, const char *netem)
{
	struct smbdirect_device_info port = fx_port(test);

	fx_shell_at_end(test, "tc qdisc delete dev %s root", port.netdev);
	fx_shell(test, "tc qdisc add dev %s root netem %s", port.netdev, netem);
}

static void cut_cable(struct kunit *test)
{
	impair_cable(test, "loss 100%");
}

static void expect_within(struct kunit *test, unsigned long start, unsigned long limit)
{
	kunit_info(test, "took %u ms", jiffies_to_msecs(jiffies - start));
	KUNIT_EXPECT_LE(test, jiffies - start, limit + SLACK);
}

static const struct stage {
	const char *desc;
	enum seam_call call;	/* the cable is cut before this, or else before negotiating */
	int error;
} stages[] = {
	{ "resolving", SEAM_RESOLVE_ADDR, -EHOSTUNREACH },
	{ "connecting", SEAM_CONNECT, -EHOSTUNREACH },
	{ "negotiating", 0, -ETIMEDOUT },
};

KUNIT_ARRAY_PARAM_DESC(stage, stages, desc);

static struct fx_worker *lose_connect(struct kunit *test, unsigned long timeout)
{
	const struct stage *stage = test->param_value;
	struct sockaddr *addr = fx_parse(test, peer, 0);
	struct smbdirect_options options = small;
	struct fx_worker *client;

	options.connect_timeout = timeout;
	options.negotiate_timeout = timeout;
	if (stage->call == SEAM_RESOLVE_ADDR)
		fx_shell(test, "ip neighbour flush all");
	if (stage->call)
		seam_stall(stage->call, SEAM_ANYONE, 1);
	else
		seam_hold_event(SEAM_CLIENT, RDMA_CM_EVENT_ESTABLISHED);

	client = spawn_connect(test, addr, &options);
	fx_wait_until(test, stage->call ? seam_caught() : seam_count(SEAM_HELD_EVENTS));
	cut_cable(test);
	faults_exit(test);
	return client;
}

static void connect_gives_up(struct kunit *test)
{
	const struct stage *stage = test->param_value;
	struct fx_worker *client = lose_connect(test, 2 * HZ);
	unsigned long start = jiffies;

	KUNIT_EXPECT_EQ(test, fx_join(test, client), stage->error);
	expect_within(test, start, 3 * HZ);
}

static void connect_can_be_killed(struct kunit *test)
{
	struct fx_worker *client = lose_connect(test, FX_PATIENCE);
	unsigned long start;

	schedule_timeout_uninterruptible(FX_MOMENT);
	fx_wait_blocked(test, client);
	start = jiffies;
	fx_kill(client);
	KUNIT_EXPECT_EQ(test, fx_join(test, client), -EINTR);
	expect_within(test, start, HZ);
}

/* A long chain of Sends, most of them unsignalled, is being retried, and is flushed. */
static void close_needs_no_answer(struct kunit *test)
{
	struct smbdirect_conn *conn = connect_to_peer(test, NULL);
	struct fx_region region = fx_register(test, conn, fx_buffer(test, NULL, SZ_8K, 1),
					      READ_WRITE);
	struct fx_worker *sender;
	unsigned long start;

	KUNIT_ASSERT_EQ(test, echo(conn, MESSAGE, 1), 0);
	cut_cable(test);
	sender = fx_spawn_sender(test, conn, ENDLESS, SZ_512K, 1);
	fx_wait_blocked(test, sender);

	start = jiffies;
	fx_close(test, conn);
	fx_deregister(test, region.handle);
	expect_within(test, start, LINGER);
	KUNIT_EXPECT_LT(test, fx_join(test, sender), 0);
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_QPS), 0);
}

/* Returns the error that a reader gets once @command has run, with $d and $a set. */
static int outage(struct kunit *test, const char *command)
{
	struct smbdirect_device_info port = fx_port(test);
	struct sockaddr *addr = fx_parse(test, peer, 0);
	struct smbdirect_options options = small;
	char reason[SMBDIRECT_REASON_MAX];
	struct smbdirect_conn *conn;
	struct fx_worker *reader;
	unsigned long start;
	int error;

	options.keepalive_interval = HZ;
	options.keepalive_timeout = HZ;
	/* An earlier outage may still be mending. */
	fx_wait_until(test, !IS_ERR(conn = smbdirect_conn_connect(&init_net, NULL, addr,
								   &options)));
	KUNIT_ASSERT_EQ(test, echo(fx_own_conn(test, conn), 100, 1), 0);
	reader = fx_spawn_reader(test, conn, 1, 1, 0);
	fx_wait_blocked(test, reader);

	fx_shell(test, "d=%s a=%pISc; %s", port.netdev, fx_address(test), command);
	start = jiffies;
	error = fx_join(test, reader);
	expect_within(test, start, 2 * HZ);
	KUNIT_EXPECT_EQ(test, error, smbdirect_conn_error(conn));
	smbdirect_conn_reason(conn, reason, sizeof(reason));
	kunit_info(test, "%d: %s", error, reason);
	return error;
}

static void dead_peer_is_noticed(struct kunit *test)
{
	struct smbdirect_device_info port = fx_port(test);

	fx_shell_at_end(test, "tc qdisc delete dev %s root", port.netdev);
	KUNIT_EXPECT_EQ(test, outage(test, "tc qdisc add dev $d root netem loss 100%"), -ETIMEDOUT);
}

static void removed_address_is_noticed(struct kunit *test)
{
	struct smbdirect_device_info port = fx_port(test);

	fx_shell_at_end(test, "ip address add %pISc/24 dev %s", fx_address(test), port.netdev);
	KUNIT_EXPECT_LT(test, outage(test, "ip address delete $a/24 dev $d"), 0);
}

/* This leaves it down: the lab's cable does not survive it. */
static void downed_link_is_noticed(struct kunit *test)
{
	KUNIT_EXPECT_LT(test, outage(test, "ip link set $d down"), 0);
}

static ssize_t send_request(struct smbdirect_conn *conn, struct copy_request *request)
{
	struct kvec vec = { request, sizeof(*request) };
	struct smbdirect_msg msg = {};
	struct iov_iter iter;

	iov_iter_kvec(&iter, ITER_SOURCE, &vec, 1, vec.iov_len);
	return smbdirect_conn_send(conn, &msg, &iter, 0, FX_PATIENCE);
}

static ssize_t await_reply(struct smbdirect_conn *conn, struct copy_request *request)
{
	struct kvec vec = { request, sizeof(*request) };
	struct iov_iter iter;

	iov_iter_kvec(&iter, ITER_DEST, &vec, 1, vec.iov_len);
	return smbdirect_conn_recv(conn, NULL, &iter, MSG_WAITALL, FX_PATIENCE);
}

/* Has the peer read one region and write it to another. */
static int copy_through_peer(struct kunit *test, struct smbdirect_conn *conn, u32 seed)
{
	struct fx_buffer *buffers[] = {
		fx_buffer(test, NULL, TRANSFER, seed), fx_buffer(test, NULL, TRANSFER, 0),
	};
	struct fx_region from = fx_register(test, conn, buffers[0], SMBDIRECT_REMOTE_READ);
	struct fx_region to = fx_register(test, conn, buffers[1], SMBDIRECT_REMOTE_WRITE);
	struct copy_request request = { *from.descs, *to.descs };
	ssize_t ret = send_request(conn, &request);

	if (ret > 0)
		ret = await_reply(conn, &request);
	fx_deregister(test, from.handle);
	fx_deregister(test, to.handle);
	if (ret < 0)
		return ret;
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(buffers[1], seed));
	return 0;
}

/* Whoever runs this has damaged the network: the data is right, or the reason is. */
static void traffic_is_right_or_ends(struct kunit *test)
{
	struct smbdirect_options options = {
		.recv_credits = 16,
		.connect_timeout = FX_PATIENCE / 2,
		.keepalive_interval = 4 * HZ,
		.keepalive_timeout = 4 * HZ,
	};
	struct smbdirect_conn *conn = connect_to_peer(test, &options);
	unsigned long end = jiffies + HZ;
	char reason[SMBDIRECT_REASON_MAX];
	int round = 0, ret;

	do {
		round++;
		ret = copy_through_peer(test, conn, round) ?: echo(conn, MESSAGE, round);
	} while (!ret && round < 8 && time_before(jiffies, end));

	smbdirect_conn_reason(conn, reason, sizeof(reason));
	kunit_info(test, "%d rounds, then: %s", round - !!ret, ret ? reason : "still connected");
	if (!ret)
		return;
	KUNIT_EXPECT_NE(test, smbdirect_conn_error(conn), 0);
	KUNIT_EXPECT_NE(test, smbdirect_conn_error(conn), -EPROTO);
	KUNIT_EXPECT_NULL(test, strstr(reason, "flush"));
}

/* With default timers. Only the connections on which somebody waits are given up. */
static void dead_path_ends_all_but_the_idle(struct kunit *test)
{
	struct smbdirect_device_info port = fx_port(test);
	struct smbdirect_conn *idle = connect_to_peer(test, NULL);
	struct smbdirect_conn *asking = connect_to_peer(test, NULL);
	struct smbdirect_conn *chatty = connect_to_peer(test, NULL);
	struct smbdirect_conn *closed = connect_to_peer(test, NULL);
	unsigned long start;
	int i;

	/* Its window grows, and will be trimmed during the outage. */
	for (i = 0; i < 4; i++)
		KUNIT_ASSERT_EQ(test, echo(idle, 2 * MESSAGE, i), 0);
	KUNIT_ASSERT_EQ(test, smbdirect_conn_flush(idle, FX_PATIENCE), 0);
	KUNIT_ASSERT_EQ(test, echo(chatty, 100, 1), 0);
	/* It has nothing for the device to retry. */
	KUNIT_ASSERT_EQ(test, echo(asking, 100, 1), 0);
	schedule_timeout_uninterruptible(HZ / 2);
	fx_keep(test, closed);
	cut_cable(test);
	start = jiffies;
	smbdirect_conn_expect_reply(asking);
	KUNIT_ASSERT_EQ(test, fx_send(closed, 100, 1), 0);
	fx_close(test, closed);
	expect_within(test, start, LINGER);

	do {
		smbdirect_conn_expect_reply(chatty);
		schedule_timeout_uninterruptible(HZ / 2);
	} while (!fx_send(chatty, 100, 1) && time_before(jiffies, start + FX_PATIENCE / 2));
	KUNIT_ASSERT_EQ(test, smbdirect_conn_error(chatty), -ETIMEDOUT);
	KUNIT_EXPECT_EQ(test, fx_wait_ended(test, asking), -ETIMEDOUT);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(closed, FX_PATIENCE), -ESHUTDOWN);
	expect_within(test, start, port.fabric == SMBDIRECT_FABRIC_IWARP ? 25 * HZ : 13 * HZ);

	fx_close(test, asking);
	fx_close(test, chatty);
	fx_wait_until(test, seam_count(SEAM_IDS) == 1);
	fx_shell(test, "[ $(tail -3 /proc/net/smbdirect/failures | grep -c '%s') = 3 ]",
		 "cause=packet-loss.*MTU");

	schedule_timeout_uninterruptible(3 * HZ);
	fx_shell(test, "tc qdisc change dev %s root netem loss 0%%", port.netdev);
	KUNIT_EXPECT_EQ(test, echo(idle, MESSAGE, 1), 0);
}

static void close_delivers_over_a_slow_link(struct kunit *test)
{
	struct smbdirect_conn *conn = connect_to_peer(test, NULL);
	unsigned long start;

	fx_keep(test, conn);
	impair_cable(test, "rate 200kbit");
	start = jiffies;
	KUNIT_ASSERT_EQ(test, fx_send(conn, 100000, 1), 0);
	fx_close(test, conn);
	expect_within(test, start, LINGER);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(conn, FX_PATIENCE), 0);
	KUNIT_EXPECT_GT(test, jiffies - start, LINGER);
}

/* The peer fills our window, and then neither end has anything that it may send. */
static void paused_reader_on_a_slow_link_is_kept(struct kunit *test)
{
	struct smbdirect_conn *conn = connect_to_peer(test, OPTIONS(.recv_credits = 4));

	impair_cable(test, "delay 100ms");
	KUNIT_ASSERT_EQ(test, fx_send(conn, 2 * MESSAGE, 1), 0);
	schedule_timeout_idle(pause_seconds * HZ);
	KUNIT_EXPECT_EQ(test, fx_recv(conn, 2 * MESSAGE, 1), 0);
	KUNIT_EXPECT_EQ(test, copy_through_peer(test, conn, 2), 0);
}

/* The first region has the connection to itself, and the second has not. */
static void registrations_survive_a_retransmission(struct kunit *test)
{
	struct smbdirect_conn *conn = connect_to_peer(test, NULL);
	struct fx_buffer *buffer = fx_buffer(test, NULL, SZ_8K, 1);
	int i;

	cut_cable(test);
	for (i = 0; i < 2; i++) {
		KUNIT_ASSERT_EQ(test, fx_send(conn, 100, i), 0);
		fx_register(test, conn, buffer, READ_WRITE);
	}
	fx_shell(test, "tc qdisc change dev %s root netem loss 0%%", fx_port(test).netdev);
	for (i = 0; i < 2; i++)
		KUNIT_EXPECT_EQ(test, fx_recv(conn, 100, i), 0);
	KUNIT_EXPECT_EQ(test, copy_through_peer(test, conn, 2), 0);
}

/* For iWARP, where the response waits in TCP's queue. */
static void deregistered_pages_are_not_sent(struct kunit *test)
{
	struct smbdirect_conn *conn = connect_to_peer(test, NULL);
	struct fx_buffer *source = fx_buffer(test, NULL, SZ_8K, 1);
	struct fx_buffer *sink = fx_buffer(test, NULL, SZ_8K, 0);
	struct fx_region from = fx_register(test, conn, source, SMBDIRECT_REMOTE_READ);
	struct fx_region to = fx_register(test, conn, sink, SMBDIRECT_REMOTE_WRITE);
	struct copy_request request = { *from.descs, *to.descs };

	impair_cable(test, "delay 2s");
	KUNIT_ASSERT_GT(test, send_request(conn, &request), 0);
	fx_shell(test, "for i in $(seq 600); do %s && exit; sleep 0.05; done; false",
		 "ss -Htn | awk '$3 > 8192' | grep -q .");
	/* The seam poisons what it unmaps. */
	fx_deregister(test, from.handle);

	KUNIT_ASSERT_GT(test, await_reply(conn, &request), 0);
	fx_deregister(test, to.handle);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(sink, 1));
}

static struct kunit_case loss_cases[] = {
	KUNIT_CASE_PARAM(connect_gives_up, stage_gen_params),
	KUNIT_CASE_PARAM(connect_can_be_killed, stage_gen_params),
	KUNIT_CASE(close_needs_no_answer),
	KUNIT_CASE(close_delivers_over_a_slow_link),
	KUNIT_CASE(paused_reader_on_a_slow_link_is_kept),
	KUNIT_CASE(registrations_survive_a_retransmission),
	KUNIT_CASE(deregistered_pages_are_not_sent),
	KUNIT_CASE(dead_path_ends_all_but_the_idle),
	KUNIT_CASE(dead_peer_is_noticed),
	KUNIT_CASE(removed_address_is_noticed),
	KUNIT_CASE(downed_link_is_noticed),
	KUNIT_CASE(traffic_is_right_or_ends),
	{}
};

static struct kunit_suite loss_suite = {
	.name = "fault_loss",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = loss_cases,
};

kunit_test_suite(loss_suite);

// SPDX-License-Identifier: GPL-2.0
/* Calls that do not wait, against a peer that does not answer. */

#include "faults.h"

#define IN_FLIGHT	32
/* More than the send queue has room for. */
#define PENDING		200

struct scene {
	struct fx_pair pair;
	struct fx_region region;
	struct fx_buffer *local;
	struct fx_outcome *outcomes;
};

/* The server's completions are held, as if its client had fallen silent. */
static struct scene set_scene(struct kunit *test)
{
	struct fx_buffer *remote = fx_buffer(test, NULL, SZ_1K, 1);
	struct scene scene = {
		.local = fx_buffer(test, NULL, SZ_1K, 0),
		.outcomes = fx_outcomes(test, PENDING + 1),
	};

	scene.pair = fx_pair(test, NULL, NULL);
	scene.region = fx_register(test, scene.pair.client, remote, READ_WRITE);
	fx_ping(test, scene.pair.client, scene.pair.server);
	seam_hold_completions(SEAM_SERVER, 0);
	return scene;
}

static void start_reads(struct kunit *test, const struct scene *scene, int first, int count,
			long timeout)
{
	struct iov_iter iter = fx_iter(scene->local, ITER_DEST);
	struct fx_outcome *outcome = scene->outcomes + first;

	while (count--)
		KUNIT_ASSERT_EQ(test, 0,
				smbdirect_conn_rdma_read_async(scene->pair.server, &iter,
							       scene->region.descs, 1, 0, timeout,
							       fx_done, outcome++));
}

static void thread_goes_on_with_32_in_flight(struct kunit *test)
{
	struct scene scene = set_scene(test);
	struct fx_pair other;

	start_reads(test, &scene, 0, IN_FLIGHT, 0);
	fx_wait_until(test, seam_count(SEAM_RW_CONTEXTS) == IN_FLIGHT);
	other = pair_on(test, scene.pair.listener, NULL);
	fx_ping(test, other.client, other.server);
	KUNIT_EXPECT_EQ(test, atomic_read(&scene.outcomes->calls), 0);

	seam_hold_completions(0, 0);
	fx_expect_outcomes(test, scene.outcomes, IN_FLIGHT, 0);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(scene.local, 1));
}

static void deadline_on_the_wire_ends_the_connection(struct kunit *test)
{
	struct scene scene = set_scene(test);

	start_reads(test, &scene, 0, 1, 0);
	start_reads(test, &scene, 1, 1, 2 * HZ);
	fx_expect_outcomes(test, scene.outcomes + 1, 1, -ETIMEDOUT);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(scene.pair.server), -ETIMEDOUT);
}

static void deadline_in_the_queue_ends_only_that_transfer(struct kunit *test)
{
	struct scene scene = set_scene(test);

	start_reads(test, &scene, 0, PENDING, 0);
	start_reads(test, &scene, PENDING, 1, FX_MOMENT);
	fx_expect_outcomes(test, scene.outcomes + PENDING, 1, -ETIMEDOUT);
	seam_hold_completions(0, 0);
	fx_expect_outcomes(test, scene.outcomes, PENDING, 0);
}

static void note_queue_pairs(void *outcome, int error)
{
	fx_done(outcome, seam_count(SEAM_QPS));
}

static const struct ending {
	const char *desc;
	int event;
	int error;
} endings[] = {
	{ "the peer leaves", RDMA_CM_EVENT_DISCONNECTED, -ECONNRESET },
	{ "the device leaves", RDMA_CM_EVENT_DEVICE_REMOVAL, -ENODEV },
	{ "a close", 0, -ESHUTDOWN },
};

KUNIT_ARRAY_PARAM_DESC(ending, endings, desc);

static void each_completes_once_when_the_device_has_let_go(struct kunit *test)
{
	const struct ending *ending = test->param_value;
	struct scene scene = set_scene(test);
	struct iov_iter iter = fx_iter(scene.local, ITER_DEST);
	struct fx_outcome *posted = scene.outcomes + PENDING;
	int i;

	KUNIT_ASSERT_EQ(test, 0, smbdirect_conn_rdma_read_async(scene.pair.server, &iter,
								scene.region.descs, 1, 0, 0,
								note_queue_pairs, posted));
	start_reads(test, &scene, 0, PENDING, FX_PATIENCE);
	fx_wait_until(test, seam_count(SEAM_RW_CONTEXTS) >= IN_FLIGHT);
	if (ending->event)
		seam_inject_event(SEAM_SERVER, ending->event, 0);
	fx_close(test, scene.pair.server);

	KUNIT_EXPECT_EQ(test, atomic_read(&posted->calls), 1);
	KUNIT_EXPECT_LE_MSG(test, posted->error, 1, "the server's QP was still there");
	/* The drain shows that those on the wire had got through. */
	for (i = 0; i < PENDING - 1 && !scene.outcomes[i].error; i++)
		;
	fx_expect_outcomes(test, scene.outcomes, i, 0);
	fx_expect_outcomes(test, scene.outcomes + i, PENDING - i, ending->error);
}

static void short_write_behind_awaits_nothing(struct kunit *test)
{
	struct scene scene = set_scene(test);
	struct iov_iter iter;
	int i;

	for (i = 0; i < 8; i++) {
		iter = fx_iter(scene.local, ITER_SOURCE);
		KUNIT_ASSERT_EQ(test, 0, smbdirect_conn_rdma_write_behind(scene.pair.server, &iter,
									  scene.region.descs, 1, 0));
	}
	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(scene.pair.server, FX_MOMENT), -EAGAIN);
	seam_hold_completions(0, 0);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_flush(scene.pair.server, FX_PATIENCE), 0);
}

static void connect_to_a_hung_server_can_be_closed(struct kunit *test)
{
	struct iov_iter iter = fx_iter(fx_buffer(test, NULL, 100, 0), ITER_SOURCE);
	struct smbdirect_descriptor desc = { .length = cpu_to_le32(100) };
	struct smbdirect_conn *conn;
	unsigned int count = 1;

	fx_listen(test, &small);
	seam_hold_completions(0, SEAM_SERVER);
	conn = fx_own_conn(test, smbdirect_conn_connect_async(&init_net, NULL, fx_address(test),
							      NULL));
	fx_keep(test, conn);
	fx_wait_until(test, seam_count(SEAM_REQUESTS));
	KUNIT_EXPECT_EQ(test, smbdirect_conn_poll(conn), 0);
	KUNIT_EXPECT_EQ(test, fx_send(conn, 100, 0), -ENOTCONN);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_rdma_write_behind(conn, &iter, &desc, 1, 0),
			-ENOTCONN);
	KUNIT_EXPECT_PTR_EQ(test, smbdirect_region_register(conn, &iter, READ_WRITE, &desc, &count,
							    0), ERR_PTR(-ENOTCONN));
	count = jiffies;
	fx_close(test, conn);
	kunit_info(test, "closed in %u ms", jiffies_to_msecs((unsigned int)jiffies - count));
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(conn), -ESHUTDOWN);
}

static void connect_can_be_closed_at_any_moment(struct kunit *test)
{
	struct smbdirect_conn *conn;
	int i;

	fx_listen(test, &small);
	for (i = 0; i < 30; i++) {
		conn = fx_own_conn(test, smbdirect_conn_connect_async(&init_net, NULL,
								      fx_address(test), &small));
		dawdle(1 + i * 500);
		fx_close(test, conn);
	}
}

static struct kunit_case async_cases[] = {
	KUNIT_CASE(thread_goes_on_with_32_in_flight),
	KUNIT_CASE(deadline_on_the_wire_ends_the_connection),
	KUNIT_CASE(deadline_in_the_queue_ends_only_that_transfer),
	KUNIT_CASE_PARAM(each_completes_once_when_the_device_has_let_go, ending_gen_params),
	KUNIT_CASE(short_write_behind_awaits_nothing),
	KUNIT_CASE(connect_to_a_hung_server_can_be_closed),
	KUNIT_CASE(connect_can_be_closed_at_any_moment),
	{}
};

static struct kunit_suite async_suite = {
	.name = "fault_async",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = async_cases,
};

kunit_test_suite(async_suite);

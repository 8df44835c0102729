// SPDX-License-Identifier: GPL-2.0
/* Every call that can fail, failed in turn, until a run makes no more of them. */

#include "faults.h"

/* Repeats @attempt, which returns the call that the trap caught, with N = 1, 2... */
static void sweep(struct kunit *test, unsigned int (*attempt)(struct kunit *, unsigned int, void *),
		  void *arg, unsigned int expected_calls)
{
	struct census before = take_census();
	unsigned int n = 0, calls = 0, call;

	do {
		call = attempt(test, ++n, arg);
		calls |= call;
		await_census(test, &before);
		KUNIT_ASSERT_NE_MSG(test, test->status, KUNIT_FAILURE, "call %u, in %pS",
				    n, seam_caught_at());
	} while (call);
	kunit_info(test, "failed %u calls in turn", n - 1);
	KUNIT_EXPECT_EQ(test, calls & expected_calls, expected_calls);
}

static int error_of(unsigned int call)
{
	if (call & (SEAM_POST_SEND | SEAM_POST_RECV | SEAM_MAP_SG | SEAM_MAP_MR))
		return -EIO;
	return call ? -ENOMEM : 0;
}

static unsigned int try_listen(struct kunit *test, unsigned int n, void *addr)
{
	struct smbdirect_options options = { .flags = SMBDIRECT_OPT_DUAL_STACK };
	struct smbdirect_listener *listener;
	unsigned int call;

	seam_fail(SEAM_ANY_CALL, SEAM_MYSELF, n);
	listener = smbdirect_listener_create(&init_net, addr, 0, &options);
	call = seam_disarm();
	KUNIT_EXPECT_EQ(test, PTR_ERR_OR_ZERO(listener), error_of(call));
	if (!IS_ERR(listener)) {
		assert_serves(test, fx_own_listener(test, listener));
		fx_close_listener(test, listener);
	}
	return call;
}

static void every_call_in_listen(struct kunit *test)
{
	unsigned int calls = SEAM_ALLOC | SEAM_CREATE_ID | SEAM_SET_UP_ID;

	sweep(test, try_listen, fx_address(test), calls);
	sweep(test, try_listen, fx_parse(test, "0.0.0.0", 0), calls);
}

#define SET_UP_CALLS	(SEAM_ALLOC | SEAM_CREATE_QUEUE | SEAM_ALLOC_MR | SEAM_MAP_SINGLE | \
			 SEAM_POST_SEND | SEAM_POST_RECV)

static unsigned int dial(struct kunit *test, int *error)
{
	struct sockaddr *addr = fx_address(test);
	struct smbdirect_conn *conn = smbdirect_conn_connect(&init_net, addr, addr, &small);
	unsigned int call = seam_disarm();

	*error = PTR_ERR_OR_ZERO(conn);
	if (!IS_ERR(conn))
		smbdirect_conn_close(conn);
	return call;
}

static unsigned int try_connect(struct kunit *test, unsigned int n, void *unused)
{
	unsigned int call;
	int error;

	seam_fail(SEAM_ANY_CALL, SEAM_MYSELF, n);
	call = dial(test, &error);
	KUNIT_EXPECT_EQ(test, error, error_of(call));
	return call;
}

static void every_call_in_connect(struct kunit *test)
{
	int error;

	fx_listen(test, &small);
	sweep(test, try_connect, NULL, SET_UP_CALLS | SEAM_CREATE_ID | SEAM_SET_UP_ID |
	      SEAM_RESOLVE_ADDR | SEAM_RESOLVE_ROUTE);

	/* On siw, a worker makes this one. */
	seam_fail(SEAM_CONNECT, SEAM_ANYONE, 1);
	KUNIT_EXPECT_EQ(test, dial(test, &error), SEAM_CONNECT);
	KUNIT_EXPECT_EQ(test, error, -ENOMEM);
}

static unsigned int try_accept(struct kunit *test, unsigned int n, void *unused)
{
	unsigned int call;
	int error;

	seam_fail(SEAM_ANY_CALL & ~SEAM_CONNECT, SEAM_OTHERS, n);
	call = dial(test, &error);
	if (call && error)
		KUNIT_EXPECT_TRUE_MSG(test, error == -ECONNREFUSED || error == -ECONNRESET,
				      "the client got %d", error);
	else if (call != SEAM_POST_SEND && call != SEAM_POST_RECV)	/* after the response */
		KUNIT_EXPECT_EQ(test, error | call, 0);
	return call;
}

static void every_call_in_accept(struct kunit *test)
{
	struct smbdirect_listener *listener =
		fx_own_listener(test, smbdirect_listener_create(&init_net, fx_address(test),
								2, &small));

	/* With a backlog of two, places that were not given back would soon show. */
	sweep(test, try_accept, NULL, SET_UP_CALLS | SEAM_ACCEPT);
	KUNIT_EXPECT_PTR_EQ(test, smbdirect_listener_accept(listener, 0), ERR_PTR(-EAGAIN));
	assert_serves(test, listener);
}

struct job {
	struct smbdirect_listener *listener;
	struct fx_buffer *local, *remote;
	bool read;
};

/* A fault that leaves the connection up must leave it usable. */
static void end_attempt(struct kunit *test, struct fx_pair *pair, struct smbdirect_conn *struck,
			unsigned int call)
{
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(struck), call == SEAM_POST_SEND ? -EIO : 0);
	if (call != SEAM_POST_SEND)
		fx_ping(test, pair->client, pair->server);
}

static unsigned int try_register(struct kunit *test, unsigned int n, void *arg)
{
	struct job *job = arg;
	struct fx_pair pair = pair_on(test, job->listener, &small);
	struct iov_iter iter = fx_iter(job->remote, ITER_DEST);
	size_t size = iov_iter_count(&iter);
	struct smbdirect_descriptor descs[8];
	unsigned int call, count = ARRAY_SIZE(descs);
	struct smbdirect_region *region;

	seam_fail(SEAM_ANY_CALL, SEAM_MYSELF, n);
	region = smbdirect_region_register(pair.client, &iter, READ_WRITE, descs, &count, 0);
	call = seam_caught();
	if (IS_ERR(region)) {
		KUNIT_EXPECT_EQ(test, PTR_ERR(region), error_of(call));
		KUNIT_EXPECT_EQ(test, iov_iter_count(&iter), size);
	} else {
		/* A region made in advance may stand in for one that cannot be made. */
		KUNIT_EXPECT_EQ(test, call & ~(SEAM_ALLOC | SEAM_ALLOC_MR), 0);
		smbdirect_region_deregister(region);
	}
	call = seam_disarm();
	if (call != SEAM_POST_SEND)
		KUNIT_EXPECT_EQ(test, fx_stat(pair.client, regions_used), 0);
	end_attempt(test, &pair, pair.client, call);
	close_ends(test, &pair);
	return call;
}

static void every_call_in_register(struct kunit *test)
{
	/* Seven descriptors: one more than a new connection has regions. */
	static const struct fx_layout gapped = { .offset = 8, .piece = 9000 };
	struct job job = { fx_listen(test, &small), NULL, fx_buffer(test, &gapped, 7 * 9000, 1) };

	sweep(test, try_register, &job,
	      SEAM_ALLOC | SEAM_ALLOC_MR | SEAM_MAP_SG | SEAM_MAP_MR | SEAM_POST_SEND);
}

/* When nothing can be allocated, the regions made in advance still serve. */
static void register_without_memory(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	unsigned int floor = fx_stat(pair.client, regions_free);
	struct fx_buffer *buffer = fx_buffer(test, NULL, SZ_4K, 1);
	struct iov_iter iter = fx_iter(buffer, ITER_SOURCE);
	struct fx_region last = {};
	struct fx_worker *waiter;

	seam_fail_all(SEAM_ALLOC | SEAM_ALLOC_MR);
	KUNIT_ASSERT_GT(test, floor, 0);
	while (floor--)
		last = fx_register(test, pair.client, buffer, SMBDIRECT_REMOTE_READ);
	KUNIT_EXPECT_PTR_EQ(test, smbdirect_region_register(pair.client, &iter, READ_WRITE,
							    last.descs, &last.count, 0),
			    ERR_PTR(-ENOMEM));

	waiter = spawn_register(test, pair.client);
	fx_wait_blocked(test, waiter);
	fx_deregister(test, last.handle);
	KUNIT_EXPECT_EQ(test, fx_join(test, waiter), 0);
}

static unsigned int try_transfer(struct kunit *test, unsigned int n, void *arg)
{
	struct job *job = arg;
	typeof(fx_read) *transfer = job->read ? fx_read : fx_write;
	struct fx_pair pair = pair_on(test, job->listener, &small);
	struct fx_region region = fx_register(test, pair.client, job->remote, READ_WRITE);
	unsigned int call;
	int ret;

	fx_ping(test, pair.client, pair.server);
	seam_fail(SEAM_ANY_CALL, SEAM_MYSELF, n);
	ret = transfer(pair.server, job->local, &region);
	call = seam_disarm();
	/* Short of memory it goes on in smaller steps, if there are any. */
	if (call != SEAM_RW_INIT || ret)
		KUNIT_EXPECT_EQ(test, ret, call == SEAM_ALLOC ? 0 : error_of(call));
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_RW_CONTEXTS), 0);
	if (call != SEAM_POST_SEND)
		KUNIT_EXPECT_EQ(test, transfer(pair.server, job->local, &region), 0);

	end_attempt(test, &pair, pair.server, call);
	fx_deregister(test, region.handle);
	close_ends(test, &pair);
	return call;
}

static void every_call_in_transfer(struct kunit *test)
{
	/* Several operations, each a chain of requests. */
	static const struct card card = { .sge = 2, .pages = 8 };
	unsigned int calls = SEAM_ALLOC | SEAM_RW_INIT | SEAM_POST_SEND;
	struct job job;

	fit_card(test, &card);
	job = (struct job) {
		.listener = fx_listen(test, &small),
		.local = fx_buffer(test, NULL, SZ_64K + 1, 1),
		.remote = fx_buffer(test, NULL, SZ_64K + 1, 2),
	};
	sweep(test, try_transfer, &job, calls);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(job.remote, 1));

	job.local = fx_buffer(test, NULL, SZ_64K + 1, 3);
	job.read = true;
	sweep(test, try_transfer, &job, calls);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(job.local, 1));
}

static struct kunit_case nth_cases[] = {
	KUNIT_CASE(every_call_in_listen),
	KUNIT_CASE(every_call_in_connect),
	KUNIT_CASE(every_call_in_accept),
	KUNIT_CASE(every_call_in_register),
	KUNIT_CASE(register_without_memory),
	KUNIT_CASE(every_call_in_transfer),
	{}
};

static struct kunit_suite nth_suite = {
	.name = "fault_nth",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = nth_cases,
};

kunit_test_suite(nth_suite);

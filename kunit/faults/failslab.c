// SPDX-License-Identifier: GPL-2.0
/*
 * The calls of cifs and ksmbd, with the kernel failing each of the caller's slab
 * allocations in turn. Unlike the seam, that reaches the RDMA core and the driver.
 */

#include "../fixture/mainline.h"
#include "faults.h"

#define IO_SIZE		20000

struct scene {
	struct sockaddr *addr;
	struct smbdirect_socket *listener, *client, *server;
	unsigned int nth;
	bool struck;
};

/* Evaluates @call with the Nth allocation failing. */
#define starved(scene, call) ({					\
	typeof(call) __result;					\
								\
	WRITE_ONCE(current->fail_nth, (scene)->nth);		\
	__result = (call);					\
	(scene)->struck = !xchg(&current->fail_nth, 0);		\
	__result;						\
})

static int open_socket(struct scene *scene, struct smbdirect_socket **sock, bool server)
{
	const struct smbdirect_socket_parameters asked = {
		.negotiate_timeout_msec = jiffies_to_msecs(FX_PATIENCE),
		.rdma_connect_timeout_msec = jiffies_to_msecs(FX_PATIENCE),
		.recv_credit_max = small.recv_credits,
		.max_send_size = small.send_size,
		.max_recv_size = small.recv_size,
	};
	int ret;

	*sock = NULL;
	ret = smbdirect_socket_create_kern(&init_net, sock) ?:
	      smbdirect_socket_set_initial_parameters(*sock, &asked);
	if (!server)
		return ret ?: smbdirect_connect_sync(*sock, scene->addr);
	return ret ?: smbdirect_socket_bind(*sock, scene->addr) ?:
	       smbdirect_socket_listen(*sock, 1);
}

static int accept_socket(struct scene *scene)
{
	struct proto_accept_arg arg = {};

	scene->server = smbdirect_socket_accept(scene->listener, FX_PATIENCE, &arg);
	return arg.err;
}

/* Takes the result of the call that made *@sock, which is there even after most errors. */
static int own(struct kunit *test, struct smbdirect_socket **sock, int ret)
{
	if (*sock)
		fx_own(test, *sock, release);
	return ret;
}

static void drop(struct kunit *test, struct smbdirect_socket **sock)
{
	if (*sock)
		kunit_release_action(test, release, *sock);
	*sock = NULL;
}

static void add_client(struct kunit *test, struct scene *scene)
{
	KUNIT_ASSERT_EQ(test, own(test, &scene->client, open_socket(scene, &scene->client, false)),
			0);
}

/* A message shows that the two are connected, and makes registrations take effect. */
static void greet(struct kunit *test, struct scene *scene)
{
	u8 sent[] = { 0, 0, 0, 1, scene->nth }, got = ~scene->nth;
	struct kvec vec = { sent, sizeof(sent) };
	struct msghdr msg = {};

	if (!scene->server)
		KUNIT_ASSERT_EQ(test, own(test, &scene->server, accept_socket(scene)), 0);
	iov_iter_kvec(&msg.msg_iter, ITER_SOURCE, &vec, 1, vec.iov_len);
	KUNIT_ASSERT_EQ(test, sizeof(sent),
			smbdirect_connection_send_iter(scene->client, &msg.msg_iter, 0, false, 0));
	vec = (struct kvec) { &got, 1 };
	iov_iter_kvec(&msg.msg_iter, ITER_DEST, &vec, 1, 1);
	KUNIT_ASSERT_EQ(test, smbdirect_connection_recvmsg(scene->server, &msg, 0), 1);
	KUNIT_EXPECT_EQ(test, got, sent[4]);
}

static int try_listen(struct kunit *test, struct scene *scene)
{
	int ret;

	ret = starved(scene, open_socket(scene, &scene->listener, true));
	if (!own(test, &scene->listener, ret)) {
		add_client(test, scene);
		greet(test, scene);
	}
	drop(test, &scene->listener);
	return ret;
}

static int try_connect(struct kunit *test, struct scene *scene)
{
	int ret = starved(scene, open_socket(scene, &scene->client, false));

	if (!own(test, &scene->client, ret))
		greet(test, scene);
	return ret;
}

static int try_accept(struct kunit *test, struct scene *scene)
{
	int ret;

	add_client(test, scene);
	ret = starved(scene, accept_socket(scene));
	if (own(test, &scene->server, ret))
		fx_wait_until(test, !smbdirect_connection_is_connected(scene->client));
	else
		greet(test, scene);
	return ret;
}

static int read_remote(struct scene *scene, void *file, struct smbdirect_buffer_descriptor_v1 *desc)
{
	return smbdirect_connection_rdma_xmit(scene->server, file, IO_SIZE, desc, sizeof(*desc),
					      true);
}

/* Gaps make the registration go through a copy. */
static int try_write(struct kunit *test, struct scene *scene, bool in_transfer)
{
	static const struct fx_layout gapped = { .memory = FX_BVEC, .offset = 512, .piece = 1024 };
	struct iov_iter iter = fx_iter(fx_buffer(test, &gapped, IO_SIZE, scene->nth), ITER_SOURCE);
	void *file = kunit_kzalloc(test, IO_SIZE, GFP_KERNEL);
	struct smbdirect_buffer_descriptor_v1 desc;
	struct smbdirect_mr_io *mr = NULL;
	int ret = 0;

	KUNIT_ASSERT_NOT_NULL(test, file);
	add_client(test, scene);
	if (!in_transfer) {
		mr = starved(scene, smbdirect_connection_register_mr_io(scene->client, &iter,
									false, false));
		ret = mr ? 0 : -ENOMEM;
	}

	/* A failure that leaves the connection up must leave it usable. */
	if (ret && !smbdirect_connection_is_connected(scene->client))
		return ret;
	mr = mr ?: smbdirect_connection_register_mr_io(scene->client, &iter, false, false);
	fx_own(test, mr, deregister);
	smbdirect_mr_io_fill_buffer_descriptor(mr, &desc);
	greet(test, scene);

	if (in_transfer)
		ret = starved(scene, read_remote(scene, file, &desc));
	if (!ret || smbdirect_connection_is_connected(scene->server)) {
		if (ret || !in_transfer)
			KUNIT_EXPECT_EQ(test, read_remote(scene, file, &desc), 0);
		KUNIT_EXPECT_TRUE(test, fx_matches(file, IO_SIZE, scene->nth, 0));
	}
	kunit_release_action(test, deregister, mr);
	return ret;
}

static int try_register(struct kunit *test, struct scene *scene)
{
	return try_write(test, scene, false);
}

static int try_transfer(struct kunit *test, struct scene *scene)
{
	return try_write(test, scene, true);
}

static const struct step {
	const char *desc;
	int (*attempt)(struct kunit *test, struct scene *scene);
} steps[] = {
	{ "listen", try_listen },
	{ "connect", try_connect },
	{ "accept", try_accept },
	{ "register", try_register },
	{ "transfer", try_transfer },
};

KUNIT_ARRAY_PARAM_DESC(step, steps, desc);

/* A call may do without an allocation; then it has to work. */
static void every_slab_allocation_fails_in_turn(struct kunit *test)
{
	const struct step *step = test->param_value;
	struct scene scene = { fx_address(test) };
	unsigned int errors = 0;
	struct census before;
	int ret;

	/* Short queues need few buffers. */
	fit_card(test, &(struct card) { .queue = 16 });
	if (step->attempt != try_listen) {
		ret = open_socket(&scene, &scene.listener, true);
		KUNIT_ASSERT_EQ(test, own(test, &scene.listener, ret), 0);
	}

	before = take_census();
	do {
		scene.nth++;
		ret = step->attempt(test, &scene);
		errors += ret != 0;
		drop(test, &scene.client);
		drop(test, &scene.server);
		await_census(test, &before);
		KUNIT_ASSERT_NE_MSG(test, test->status, KUNIT_FAILURE, "allocation %u", scene.nth);
	} while (scene.struck);

	kunit_info(test, "failed %u allocations in turn, and %u calls", scene.nth - 1, errors);
	KUNIT_EXPECT_EQ(test, ret, 0);
	KUNIT_EXPECT_GT(test, scene.nth, 1);
	/* A transfer that cannot grow its pool goes on with what it has. */
	if (step->attempt != try_transfer)
		KUNIT_EXPECT_GT(test, errors, 0);
}

/* Every cache but those of the kernel's own checks, which would double the work. */
static int set_up_failslab(struct kunit_suite *suite)
{
	return fx_run("cd /sys/kernel/debug/failslab; echo 0 >verbose; "
		      "echo N >ignore-gfp-wait; echo Y >cache-filter; cd /sys/kernel/slab; "
		      "for cache in *; do echo 1 >$cache/failslab; done; "
		      "for cache in kmemleak_* debug_objects_*; do echo 0 >$cache/failslab; done");
}

static struct kunit_case failslab_cases[] = {
	KUNIT_CASE_PARAM(every_slab_allocation_fails_in_turn, step_gen_params),
	{}
};

static struct kunit_suite failslab_suite = {
	.name = "fault_failslab",
	.suite_init = set_up_failslab,
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = failslab_cases,
};

kunit_test_suite(failslab_suite);

// SPDX-License-Identifier: GPL-2.0
/* Sends that fail or are interrupted, with other senders waiting. */

#include "faults.h"

#define SENDERS		4
#define FRAGMENTS	6
#define LONG_MESSAGE	(40 * SMALL_PAYLOAD)

/* Each sends the same one message, which is more than the peer has credits for. */
static void block_senders(struct kunit *test, struct smbdirect_conn *conn,
			  struct fx_worker **senders)
{
	int i;

	for (i = 0; i < SENDERS; i++) {
		senders[i] = fx_spawn_sender(test, conn, 1, LONG_MESSAGE, 5);
		fx_wait_blocked(test, senders[i]);
	}
}

static void expect_senders(struct kunit *test, struct fx_worker **senders, int first, int error)
{
	for (; first < SENDERS; first++)
		KUNIT_EXPECT_EQ(test, fx_join(test, senders[first]), error);
}

static void failed_post_wakes_every_sender(struct kunit *test)
{
	struct smbdirect_options roomy = small;
	struct fx_worker *senders[SENDERS];
	struct fx_pair pair;

	roomy.recv_credits = 255;
	pair = fx_pair(test, &small, &roomy);
	seam_hold_completions(SEAM_CLIENT, 0);
	block_senders(test, pair.client, senders);
	fx_wait_until(test, seam_count(SEAM_HELD_COMPLETIONS));

	seam_fail(SEAM_POST_SEND, SEAM_ANYONE, 2);
	seam_hold_completions(0, 0);
	expect_senders(test, senders, 0, -EIO);
}

static void failed_completion_wakes_every_sender(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct fx_worker *senders[SENDERS];
	char reason[SMBDIRECT_REASON_MAX];

	fx_keep(test, pair.client);
	seam_hold_completions(SEAM_CLIENT, 0);
	block_senders(test, pair.client, senders);
	fx_wait_until(test, seam_count(SEAM_HELD_COMPLETIONS));
	seam_spoil_completion(SEAM_CLIENT, IB_WC_LOC_PROT_ERR);
	seam_hold_completions(0, 0);
	expect_senders(test, senders, 0, -EIO);

	/* The flushes that follow do not bury it. */
	fx_close(test, pair.client);
	smbdirect_conn_reason(pair.client, reason, sizeof(reason));
	KUNIT_EXPECT_NOT_NULL_MSG(test, strstr(reason, ib_wc_status_msg(IB_WC_LOC_PROT_ERR)),
				  "%s", reason);
}

static void failed_repost_wakes_every_sender(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct fx_worker *senders[SENDERS];

	block_senders(test, pair.client, senders);
	seam_fail(SEAM_POST_RECV, SEAM_MYSELF, 1);
	KUNIT_EXPECT_NE(test, fx_recv(pair.server, LONG_MESSAGE, 5), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(pair.server), -EIO);
	expect_senders(test, senders, 0, fx_wait_ended(test, pair.client));
}

static void sending_needs_no_memory(struct kunit *test)
{
	struct smbdirect_options fixed = small;
	struct fx_pair pair;
	struct load load;

	/* Otherwise a reader that lags may have a spare receive replaced. */
	fixed.recv_buffer_size = SZ_64K;
	pair = fx_pair(test, &fixed, &fixed);
	seam_fail_all(SEAM_ANY_CALL & ~(SEAM_POST_SEND | SEAM_POST_RECV));
	load = start_load(test, &pair, 1, 0);
	finish_load(test, &load);
	KUNIT_EXPECT_EQ(test, seam_caught(), 0);
}

static void killed_before_the_first_fragment(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct fx_worker *senders[SENDERS];
	int i;

	block_senders(test, pair.client, senders);
	fx_kill(senders[1]);
	KUNIT_EXPECT_EQ(test, fx_join(test, senders[1]), -EINTR);

	for (i = 1; i < SENDERS; i++)
		KUNIT_ASSERT_EQ(test, fx_recv(pair.server, LONG_MESSAGE, 5), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, senders[0]), 0);
	expect_senders(test, senders, 2, 0);
	fx_ping(test, pair.client, pair.server);
}

static void killed_sender_finishes_a_moving_message(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, &small, &small);
	struct fx_worker *sender = fx_spawn_sender(test, pair.client, 1, LONG_MESSAGE, 5);

	fx_wait_blocked(test, sender);
	fx_kill(sender);
	schedule_timeout_uninterruptible(FX_MOMENT);
	KUNIT_EXPECT_EQ(test, fx_recv(pair.server, LONG_MESSAGE, 5), 0);
	KUNIT_EXPECT_EQ(test, fx_join(test, sender), 0);
	fx_ping(test, pair.client, pair.server);
}

/* The peer may get a part of the message, but never an end to it. */
static void expect_no_whole_message(struct kunit *test, struct smbdirect_conn *conn)
{
	struct smbdirect_msg msg = {};
	struct iov_iter iter;
	ssize_t ret;

	do {
		iov_iter_discard(&iter, ITER_DEST, SZ_1M);
		ret = smbdirect_conn_recv(conn, &msg, &iter, 0, FX_PATIENCE);
	} while (ret > 0);
	KUNIT_EXPECT_EQ(test, ret, smbdirect_conn_error(conn));
	KUNIT_EXPECT_EQ(test, fx_stat(conn, recv_messages), 0);
}

static void killed_inside_a_message(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	u32 length = LONG_MESSAGE;
	int round;

	/* First in the middle; then with all but the last byte gone. */
	for (round = 0; round < 2; round++) {
		struct fx_pair pair = pair_on(test, listener, &small);
		struct fx_worker *owner, *next;

		owner = fx_spawn_sender(test, pair.client, 1, length, 1);
		fx_wait_blocked(test, owner);
		next = fx_spawn_sender(test, pair.client, 1, 1, 2);
		fx_wait_blocked(test, next);
		fx_kill(owner);

		KUNIT_EXPECT_EQ(test, fx_join(test, owner), -ECONNABORTED);
		KUNIT_EXPECT_EQ(test, fx_join(test, next), -ECONNABORTED);
		expect_no_whole_message(test, pair.server);
		length = fx_stat(pair.client, sent_bytes) + 1;
	}
}

static void post_fails_at_each_fragment(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	int n;

	for (n = 1; n <= FRAGMENTS; n++) {
		struct fx_pair pair = pair_on(test, listener, &small);

		seam_fail(SEAM_POST_SEND, SEAM_MYSELF, n);
		KUNIT_EXPECT_EQ(test, fx_send(pair.client, FRAGMENTS * SMALL_PAYLOAD, 1), -EIO);
		KUNIT_EXPECT_EQ(test, fx_send(pair.client, SMALL_PAYLOAD, 2), -EIO);
		expect_no_whole_message(test, pair.server);
		close_ends(test, &pair);
	}
}

/* The seam fills a failed completion with nonsense, but for its status. */
static void any_completion_may_fail(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	int round;

	for (round = 0; round < 6; round++) {
		struct fx_pair pair = pair_on(test, listener, &small);
		struct load load = start_load(test, &pair, ENDLESS, 2);

		await_traffic(test, &load);
		usleep_range(round * 500, round * 500 + 100);
		if (round % 2)
			seam_spoil_completion(SEAM_SERVER, IB_WC_GENERAL_ERR);
		else
			seam_fail(SEAM_POST_SEND | SEAM_POST_RECV, SEAM_ANYONE, 1 + round);
		finish_broken_load(test, &load);
		KUNIT_EXPECT_TRUE(test, smbdirect_conn_error(pair.client) == -EIO ||
				  smbdirect_conn_error(pair.server) == -EIO);
		close_ends(test, &pair);
	}
}

static struct kunit_case send_cases[] = {
	KUNIT_CASE(failed_post_wakes_every_sender),
	KUNIT_CASE(failed_completion_wakes_every_sender),
	KUNIT_CASE(failed_repost_wakes_every_sender),
	KUNIT_CASE(sending_needs_no_memory),
	KUNIT_CASE(killed_before_the_first_fragment),
	KUNIT_CASE(killed_sender_finishes_a_moving_message),
	KUNIT_CASE(killed_inside_a_message),
	KUNIT_CASE(post_fails_at_each_fragment),
	KUNIT_CASE(any_completion_may_fail),
	{}
};

static struct kunit_suite send_suite = {
	.name = "fault_send",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = send_cases,
};

kunit_test_suite(send_suite);

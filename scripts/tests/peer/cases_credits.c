// SPDX-License-Identifier: GPL-2.0
/* Flow control: 3.1.5.1 and 3.1.5.9. take() enforces the last-credit rule throughout. */

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "upper.h"

#define FILE_BYTES	65536U

static struct conn *with_credits(u32 credits)
{
	const struct offer offer = { credits, 1364, 8192, MIN_MESSAGE };

	return establish(&offer);
}

/* arg: credits */
static void few_credits(const u32 *arg)
{
	struct conn *c = with_credits(arg[0]);

	send_message(c, build_store(REQUEST_SIZE + FILE_BYTES), REQUEST_SIZE + FILE_BYTES);
	check_stored(c, REQUEST_SIZE + FILE_BYTES);
}

/*
 * Microsoft's client posts a receive again as soon as it is used, grants it at once
 * while a request waits, and never spends its last credit without a grant.
 */
static bool may_send(const struct conn *c)
{
	return c->credits > 1 || (c->credits && top_up(c));
}

static void ask_sparingly(struct conn *c, const u8 *bytes, u32 total)
{
	for (u32 done = 0, length; done < total; done += length) {
		while (!may_send(c))
			check(take(c, PATIENCE));
		length = MIN(total - done, 1364U - PAYLOAD_OFFSET);
		put(c, (struct header) { c->target, top_up(c), 0, 0, total - done - length,
					 PAYLOAD_OFFSET, length }, bytes + done);
	}
	while (!c->inbox) {
		check(take(c, PATIENCE));
		while (c->credits && top_up(c))
			put_empty(c, 1, 0);
	}
}

/* arg: the receives that we keep posted */
static void few_receives(const u32 *arg)
{
	struct conn *c = with_credits(1);

	c->window = arg[0];
	for (u32 length = 100; length < 10000; length += 1500) {
		step("an echo of %u bytes", length);
		ask_sparingly(c, pattern(length, length), length);
		check(is_pattern(receive_message(c)->bytes, length, length));
	}
	ask_sparingly(c, build_store(REQUEST_SIZE + FILE_BYTES), REQUEST_SIZE + FILE_BYTES);
	check_stored(c, REQUEST_SIZE + FILE_BYTES);
}

/* arg: credits, the pause after each message, and how often to run dry */
static void spend_on_empties(const u32 *arg)
{
	struct conn *c = with_credits(arg[0]);

	for (u32 round = 0; round < arg[2]; round++) {
		while (c->credits > 0) {
			put_empty(c, 1, 0);
			nap(arg[1]);
		}
		take_grant_if_dry(c);
	}
	check_echo(c, 100);
}

/* Leaves the module nine credits for a reply of 64 KiB; @send_size 0 is its default. */
static struct conn *ask_for_long_reply(u32 send_size)
{
	struct agent_request request = { .tag = 3, .padding = FILE_BYTES };
	struct conn *c;

	options.send_size = send_size;
	c = with_credits(10);
	check_echo(c, 100);
	check_that(c->granted, ==, 9);
	put(c, (struct header) { 10, 0, 0, 0, 0, PAYLOAD_OFFSET, REQUEST_SIZE },
	    build_request(request, NULL, 0));
	return c;
}

static void take_burst(struct conn *c)
{
	while (c->granted && !c->inbox) {
		check(take(c, PATIENCE));
		check_that(c->last.length, >, 0);
	}
	check_that(c->last.granted, >, 0);
}

/* arg: the module's fragment size */
static void reply_in_bursts(const u32 *arg)
{
	struct conn *c = ask_for_long_reply(arg[0]);

	for (take_burst(c); !c->inbox; take_burst(c)) {
		check(!take(c, 20));
		put_empty(c, 10, 0);
	}
	check(is_pattern(check_reply(c->inbox)->data, FILE_BYTES, 3));
}

/* arg: the keepalive interval and time-out, or 0 for the default 120 s and 5 s */
static void credit_never_comes(const u32 *arg)
{
	long limit = arg[0] + arg[1] ?: 125000;
	struct conn *c;

	options.keepalive_interval = arg[0];
	options.keepalive_timeout = arg[1];
	c = ask_for_long_reply(1364);
	take_burst(c);
	settled();
	check(!take(c, limit + LATE));
	check_that(now() - c->last_sent, >=, limit - EARLY);
	expect_drop(c, -ETIMEDOUT, NULL);
}

static void requests_nothing(const u32 *arg)
{
	struct conn *c = with_credits(10);

	put(c, (struct header) {}, NULL);
	expect_drop(c, -EPROTO, "CreditsRequested");
}

static void check_falls_quiet(struct conn *c)
{
	u32 empties;

	idle(c, QUIET / 3);
	empties = c->empties;
	idle(c, QUIET);
	/* On a busy machine the last grant, and the answer to ours, may be late. */
	check_that(c->empties - empties, <=, 2);
}

/* arg: our credits, and the module's */
static void long_messages_both_ways(const u32 *arg)
{
	struct agent_request request = { .flags = AGENT_PARALLEL, .tag = 5, .padding = 40000 };
	const u32 length = 40000, rounds = 3;
	struct conn *c;

	options.credits = arg[1];
	options.send_size = 1364;
	c = with_credits(arg[0]);
	for (u32 i = 0; i < rounds; i++)
		send_request(c, request, pattern(length, i), length);
	for (u32 i = 0; i < rounds; i++) {
		struct agent_reply *reply = check_reply(receive_message(c));

		check_that(reply->count, ==, length);
		check(is_pattern(reply->data, request.padding, request.tag));
	}
	check_falls_quiet(c);
}

static void target_changes(const u32 *arg)
{
	const u32 total = 100000, fragment = 200;
	const u8 *bytes = build_store(total);
	struct conn *c = with_credits(255);

	for (u32 done = 0; done < total; done += fragment) {
		struct header header = { 0, 0, 0, 0, total - done - fragment, 24, fragment };

		header.requested = done < total / 10 ? 255 : 1;
		await_credit(c);
		header.granted = top_up(c);
		put(c, header, bytes + done);
	}
	c->target = 1;
	check_stored(c, total);
	while (take(c, 0))
		;
	check_that(c->credits, <, 10);

	c->target = 100;
	check_echo(c, 100);
	check_echo(c, 100);
	check_that(c->credits, >, 50);
}

static void grants_overflow(const u32 *arg)
{
	struct conn *c = with_credits(255);

	for (long long sum = 1LL << 31; sum <= 1LL << 32; sum *= 2) {
		step("%lld credits", sum);
		while (c->granted < sum + 1000) {
			take_grant_if_dry(c);
			put_empty(c, 65535, 0);
		}
		check_echo(c, 20000);
		check_that(agent_status().send_credits, >, 1 << 30);
	}
}

/* A paused reader holds the buffers, so that no credit comes back. */
static u32 exhaust(struct conn *c)
{
	u32 sent = 0;

	must(agent_call(AGENT_PAUSE, true));
	do {
		for (; c->credits > 0; sent++)
			send_message(c, pattern(100, sent), 100);
		check_that(sent, <=, 20);
	} while (take(c, QUIET));
	return sent;
}

/* arg: how long, with a keepalive period of 2 s */
static void paused_reader(const u32 *arg)
{
	struct conn *c;
	u32 sent;

	options.credits = 10;
	if (arg[0]) {
		options.keepalive_interval = 2000;
		options.keepalive_timeout = 3000;
	}
	c = with_credits(63);
	sent = exhaust(c);
	idle(c, arg[0]);
	check_that(agent_status().messages, ==, 0);
	check_that(agent_status().unread_bytes, ==, sent * 100);

	must(agent_call(AGENT_PAUSE, false));
	for (u32 i = 0; i < sent; i++)
		check(is_pattern(receive_message(c)->bytes, 100, i));
	check_echo(c, 20000);
}

static void sends_without_credit(const u32 *arg)
{
	struct conn *c;

	options.credits = 10;
	c = with_credits(10);
	/* A grant that was on its way would make the message legal. */
	do {
		exhaust(c);
		put(c, (struct header) { 10, 0, 0, 0, 0, 24, 100 }, pattern(100, 0));
	} while (take(c, DROP_WAIT));
	expect_drop(c, -EPROTO, "credit");
}

static void kill_blocked_sender(struct conn *c)
{
	pid_t sender = fork();
	int status;

	if (!sender)
		_exit(agent_call(AGENT_SEND, MIN_MESSAGE));
	while (c->granted)
		check(take(c, PATIENCE));
	check(!take(c, QUIET));
	check_that(waitpid(sender, &status, WNOHANG), ==, 0);
	kill(sender, SIGKILL);
	eventually(waitpid(sender, &status, WNOHANG) == sender);
}

static void sender_killed_before_start(const u32 *arg)
{
	struct conn *c = with_credits(10);

	kill_blocked_sender(c);
	check_echo(c, 100);
}

static void sender_killed_halfway(const u32 *arg)
{
	struct conn *c = with_credits(10);

	check_echo(c, 100);
	kill_blocked_sender(c);
	check(c->partial);
	expect_drop(c, -ECONNABORTED, NULL);
}

const struct test_case credit_cases[] = {
	{ "ms37_one_credit", BOTH, few_receives, { 1 } },
	{ "ms38_ten_credits", BOTH, few_credits, { 10 } },
	{ "ms39_all_credits_spent", BOTH, spend_on_empties, { 10, 0, 1 } },
	{ "ms40_reply_in_bursts", BOTH, reply_in_bursts, {} },
	{ "ms40_reply_in_bursts_of_1364", BOTH, reply_in_bursts, { 1364 } },
	{ "ms40_reply_in_bursts_of_4096", BOTH, reply_in_bursts, { 4096 } },
	{ "ms41_credit_never_comes", BOTH | WAITS, credit_never_comes, { 4000, 2000 } },
	{ "default_credit_never_comes", LISTENER | WAITS, credit_never_comes, {} },
	{ "ms42_zero_credits_requested", BOTH, requests_nothing, {} },
	{ "credits_two_receives", BOTH, few_receives, { 2 } },
	{ "credits_five_receives", BOTH, few_receives, { 5 } },
	{ "credits_target_1", BOTH, long_messages_both_ways, { 1, 1 } },
	{ "credits_target_2", BOTH, long_messages_both_ways, { 2, 2 } },
	{ "credits_target_255", BOTH, long_messages_both_ways, { 255, 255 } },
	{ "credits_target_drops_to_1", BOTH, target_changes, {} },
	{ "credits_spent_slowly", BOTH | WAITS, spend_on_empties, { 10, 100, 3 } },
	{ "credits_grants_overflow", BOTH | BULK, grants_overflow, {} },
	{ "credits_paused_reader", BOTH | WAITS, paused_reader, { 0 } },
	{ "credits_overspent", BOTH | WAITS, sends_without_credit, {} },
	{ "credits_sender_killed_before_start", LISTENER, sender_killed_before_start, {} },
	{ "credits_sender_killed_halfway", BOTH, sender_killed_halfway, {} },
	{ "keepalive_paused_reader", BOTH | WAITS, paused_reader, { 16000 } },
	{}
};

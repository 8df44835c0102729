// SPDX-License-Identifier: GPL-2.0
/*
 * The negotiation and idle timers: 3.1.6. A timer may fire late on a busy
 * machine, but never early. A time of 0 leaves the module's default.
 */

#include "upper.h"

#define LISTEN_DEFAULT		5000
#define CONNECT_DEFAULT		120000
#define INTERVAL_DEFAULT	120000
#define TIMEOUT_DEFAULT		5000
#define ATTEMPTS		5

static void check_elapsed(long since, long period)
{
	check_that(now() - since, >=, period - EARLY);
	check_that(now() - since, <=, period + LATE);
}

/* We have to be late, but not too late: so try again if we overslept. */
static void slow_request(const u32 *arg)
{
	options.negotiate_timeout = 0;
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		long began = now();
		struct conn *c = dial(&windows_offer);

		nap(began + 4000 - now());
		link_send(&c->link, &c->request, sizeof(c->request));
		link_flush(&c->link);
		if (now() - began < 4500) {
			check_response(c);
			return;
		}
		hang_up(c);
	}
	fail(__FILE__, __LINE__, "the peer", "never woke in time");
}

/* arg: the time-out */
static void no_negotiation(const u32 *arg)
{
	long period = arg[0] ?: module_listens ? LISTEN_DEFAULT : CONNECT_DEFAULT;
	long began = now();
	struct conn *c;

	options.negotiate_timeout = arg[0];
	c = module_listens ? dial(&usual_offer) : answer(&usual_offer);
	expect_disconnect(c, period + LATE);
	check_that(now() - began, >=, period - EARLY);
	if (module_listens)
		check_that(agent_call(AGENT_ACCEPT, 0), ==, -EAGAIN);
	else
		check_that(agent_finish_connect(), ==, -ETIMEDOUT);
}

static struct conn *with_keepalive(const struct offer *offer, u32 interval, u32 timeout)
{
	options.keepalive_interval = interval;
	options.keepalive_timeout = timeout;
	return log_on(offer);
}

static void check_probe(struct conn *c, long interval)
{
	check(take(c, interval + LATE));
	check_elapsed(c->last_sent, interval);
	check_that(c->last.length, ==, 0);
	check_that(c->last.flags, ==, RESPONSE_REQUESTED);
}

static void check_is_answer(struct conn *c)
{
	check_that(c->last.length, ==, 0);
	check_that(c->last.flags, ==, 0);
}

/* arg: the interval, and how long before its end we probe */
static void we_probe(const u32 *arg)
{
	struct conn *c = with_keepalive(&usual_offer, arg[0], 0);
	long due = c->last_sent + (arg[0] ?: INTERVAL_DEFAULT);
	bool spoke = take(c, due - arg[1] - now());

	put_empty(c, 0, RESPONSE_REQUESTED);
	check(spoke || take(c, TIMEOUT_DEFAULT));
	/* Only if we overslept may the module's own probe come first. */
	if (spoke || c->last.flags) {
		check_that(now(), >=, due - EARLY);
		check_that(c->last.flags, ==, RESPONSE_REQUESTED);
		check(take(c, TIMEOUT_DEFAULT));
	}
	check_is_answer(c);
	check_that(c->last.granted, >, 0);
}

/* arg: the interval */
static void module_probes(const u32 *arg)
{
	struct conn *c = with_keepalive(&usual_offer, arg[0], 0);

	check_probe(c, arg[0] ?: INTERVAL_DEFAULT);
	nap(2000);
	put_empty(c, 1, RESPONSE_REQUESTED);
	check(take(c, TIMEOUT_DEFAULT));
	check_is_answer(c);
	check_probe(c, arg[0] ?: INTERVAL_DEFAULT);
}

/* arg: the interval and the time-out */
static void probe_ignored(const u32 *arg)
{
	long interval = arg[0] ?: INTERVAL_DEFAULT, timeout = arg[1] ?: TIMEOUT_DEFAULT;
	struct conn *c = with_keepalive(&usual_offer, arg[0], arg[1]);
	long probed;

	check_probe(c, interval);
	probed = now();
	check(!take(c, timeout + LATE));
	note("dropped %ld ms after the probe", now() - probed);
	check_elapsed(c->last_sent, interval + timeout);
	expect_drop(c, -ETIMEDOUT, NULL);
}

/* The listener cannot even send its probe. */
static void never_granted(const u32 *arg)
{
	long began = now();
	struct conn *c;

	options.keepalive_interval = 2000;
	options.keepalive_timeout = 2000;
	c = establish(&usual_offer);
	settled();
	check(!take(c, 4000 + LATE));
	check_that(now() - began, >=, 4000 - EARLY);
	expect_drop(c, -ETIMEDOUT, NULL);
}

/* A queue pair in error drops every packet, and tells nobody. */
static void lose_every_packet(struct conn *c)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	must(ibv_modify_qp(c->link.id->qp, &attr, IBV_QP_STATE));
}

static void total_loss(const u32 *arg)
{
	struct conn *c = with_keepalive(&usual_offer, 2000, 2000);

	lose_every_packet(c);
	expect_disconnect(c, 4000 + LATE);
	check_that(agent_status().error, <, 0);
}

/* Nothing is acknowledged, so only the module's own limit stops its sender. */
static void huge_grant_then_loss(const u32 *arg)
{
	struct conn *c = with_keepalive(&usual_offer, 4000, 4000);
	u32 sent = 0;

	put_empty(c, 65535, 0);
	eventually(agent_status().send_credits >= 65535);
	lose_every_packet(c);
	while (!agent_call(AGENT_SEND, 100))
		check_that(++sent, <=, 255);
	check_that(sent, >, 0);
	expect_disconnect(c, 8000 + LATE);
}

/* Sending is no proof that the peer lives. */
static void only_module_talks(const u32 *arg)
{
	struct conn *c = with_keepalive(&usual_offer, 2000, 2000);

	while (!agent_call(AGENT_SEND, 10)) {
		check_that(now() - c->last_sent, <, 4000 + LATE);
		nap(500);
	}
	check_elapsed(c->last_sent, 4000);
	check_that(agent_status().error, ==, -ETIMEDOUT);
}

/* arg: our credits */
static void idle_link(const u32 *arg)
{
	const struct offer offer = { arg[0], 1364, 8192, MIN_MESSAGE };
	struct conn *c;
	u32 others;
	long began;

	options.credits = arg[0];
	c = with_keepalive(&offer, 2000, 0);
	check_echo(c, 10000);
	while (!c->probes) {
		behave(c);
		check(take(c, 2000 + LATE));
	}

	began = now();
	c->probes = 0;
	others = c->empties;
	idle(c, 9000);
	check_that(c->probes, >, 0);
	check_that(c->probes, <=, (now() - began) / (2000 - EARLY));
	check_that(c->empties - others, ==, c->probes);
	check_echo(c, 100);
}

const struct test_case timer_cases[] = {
	{ "default_probe_at_120s_drop_5s_later", BOTH | WAITS, probe_ignored, {} },
	{ "default_idle_for_119s", LISTENER | WAITS, we_probe, { 0, 1000 } },
	{ "default_probes_twice", LISTENER | WAITS, module_probes, {} },
	{ "default_negotiation_120s", CONNECTOR | WAITS, no_negotiation, {} },
	{ "default_negotiation_5s", LISTENER | WAITS, no_negotiation, {} },
	{ "ms17_slow_request", LISTENER | WAITS, slow_request, {} },
	{ "ms18_no_negotiation", BOTH | WAITS, no_negotiation, { 3000 } },
	{ "ms34_peer_probes", BOTH | WAITS, we_probe, { 8000, 4000 } },
	{ "ms35_module_probes", BOTH | WAITS, module_probes, { 4000 } },
	{ "ms36_probe_ignored", BOTH | WAITS, probe_ignored, { 3000, 2000 } },
	{ "keepalive_never_granted", LISTENER | WAITS, never_granted, {} },
	{ "keepalive_total_loss", BOTH | WAITS | ROCE, total_loss, {} },
	{ "credits_queue_stays_short", BOTH | WAITS | ROCE, huge_grant_then_loss, {} },
	{ "keepalive_only_module_talks", BOTH | WAITS, only_module_talks, {} },
	{ "idle_link_1_credit", BOTH | WAITS, idle_link, { 1 } },
	{ "idle_link_2_credits", BOTH | WAITS, idle_link, { 2 } },
	{ "idle_link_255_credits", BOTH | WAITS, idle_link, { 255 } },
	{}
};

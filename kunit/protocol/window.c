// SPDX-License-Identifier: GPL-2.0
/* The estimate of what a peer can use, and a window whose limit changes. */

#include "rules.h"

#define TRIP	1000

/* Reads @count fragments, @gap apart, that arrive in bursts. Returns the largest verdict. */
static u32 read_fragments(struct smbdirect_window *w, u64 *now, u32 count, u32 burst, u64 gap)
{
	u32 need = 0, i;

	for (i = 0; i < count; i++) {
		*now += gap;
		if (smbdirect_window_read(w, burst - i % burst))
			need = max(need, smbdirect_window_measure(w, *now));
	}
	return need;
}

static const struct flow {
	const char *desc;
	u32 burst;
	u64 gap;
	u32 least, most;
} flows[] = {
	{ "one in flight", 1, TRIP, 0, 4 },
	{ "4 in flight, evenly spread", 1, TRIP / 4, 0, 16 },
	{ "16 in flight, evenly spread", 1, TRIP / 16, 32, 64 },
	{ "a reader that wakes to 16", 16, TRIP, 32, 32 },
	{ "a reader that never runs dry", 1000, TRIP / 100, 0, 0 },
};

KUNIT_ARRAY_PARAM_DESC(flow, flows, desc);

static void need_follows_the_flow(struct kunit *test)
{
	const struct flow *flow = test->param_value;
	struct smbdirect_window w = {};
	u64 now = 0;
	u32 need;

	smbdirect_window_sample(&w, TRIP);
	need = read_fragments(&w, &now, 500, flow->burst, flow->gap);
	KUNIT_EXPECT_GE(test, need, flow->least);
	KUNIT_EXPECT_LE(test, need, flow->most);
	KUNIT_EXPECT_GE(test, smbdirect_window_review(&w), need);
	KUNIT_EXPECT_EQ(test, smbdirect_window_review(&w), 0);
}

static void one_late_completion_is_not_believed(struct kunit *test)
{
	struct smbdirect_window w = {};
	u64 now = 0;

	smbdirect_window_sample(&w, TRIP);
	smbdirect_window_sample(&w, 100 * TRIP);
	KUNIT_EXPECT_LE(test, read_fragments(&w, &now, 500, 1, TRIP), 4);
	smbdirect_window_sample(&w, 100 * TRIP);
	KUNIT_EXPECT_GE(test, read_fragments(&w, &now, 500, 1, TRIP), 255);
}

static void limit_moves_the_target_but_takes_no_credit_back(struct kunit *test)
{
	struct smbdirect_credits c;

	smbdirect_credits_init(&c, 16, 100, 255);
	c.posted = 255 + SMBDIRECT_SPARE_RECEIVES;
	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 0, 0), 16);
	smbdirect_credits_set_limit(&c, 255);
	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 0, 0), 100 - 16);
	smbdirect_credits_set_limit(&c, 16);
	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 0, 0), 0);
	KUNIT_EXPECT_EQ(test, c.peer, 100);
}

static void drawing_a_message_sets_no_deadline_and_spoils_no_answer(struct kunit *test)
{
	struct smbdirect_keepalive k;

	smbdirect_keepalive_init(&k, 120, 5, 0);
	smbdirect_keepalive_ask(&k);
	KUNIT_EXPECT_EQ(test, smbdirect_keepalive_send(&k), SMBDIRECT_RESPONSE_REQUESTED);
	KUNIT_EXPECT_NE(test, smbdirect_keepalive_tick(&k, false, 60), 0);

	smbdirect_keepalive_receive(&k, SMBDIRECT_RESPONSE_REQUESTED, 61);
	smbdirect_keepalive_ask(&k);
	KUNIT_EXPECT_EQ(test, smbdirect_keepalive_send(&k), 0);
}

static struct kunit_case window_cases[] = {
	KUNIT_CASE_PARAM(need_follows_the_flow, flow_gen_params),
	KUNIT_CASE(one_late_completion_is_not_believed),
	KUNIT_CASE(limit_moves_the_target_but_takes_no_credit_back),
	KUNIT_CASE(drawing_a_message_sets_no_deadline_and_spoils_no_answer),
	{}
};

static struct kunit_suite window_suite = {
	.name = "smbdirect_window",
	.test_cases = window_cases,
};

kunit_test_suite(window_suite);

// SPDX-License-Identifier: GPL-2.0
/* Flow control, one decision at a time. simulation.c plays whole exchanges. */

#include "rules.h"

static struct smbdirect_credits fully_posted(u16 limit, u16 requested, u16 granted)
{
	struct smbdirect_credits c;

	smbdirect_credits_init(&c, limit, requested, granted);
	c.posted = limit + SMBDIRECT_SPARE_RECEIVES;
	return c;
}

/* One message from the peer, whose buffer is posted again at once. */
static void arrive(struct kunit *test, struct smbdirect_credits *c,
		   u16 requested, u16 granted, u32 payload)
{
	struct smbdirect_header hdr = { requested, granted, .data_length = payload };

	KUNIT_ASSERT_NULL(test, smbdirect_credits_receive(c, &hdr));
	c->posted++;
}

static const struct first_case {
	const char *desc;
	u16 limit, requested, granted;
} first_cases[] = {
	{ "one", 255, 1, 1 },
	{ "fewer than we allow", 255, 10, 10 },
	{ "all that we allow", 255, 255, 255 },
	{ "more than we allow", 255, 65535, 255 },
	{ "the smallest window", 3, 255, 3 },
};

KUNIT_ARRAY_PARAM_DESC(first, first_cases, desc);

static void first_grant_is_within_request_and_limit(struct kunit *test)
{
	const struct first_case *row = test->param_value;
	struct smbdirect_credits c = fully_posted(row->limit, row->requested, 0);

	KUNIT_EXPECT_EQ(test, smbdirect_credits_first_grant(&c, row->requested), row->granted);
	KUNIT_EXPECT_EQ(test, smbdirect_credits_usable(&c), 0);
}

static void only_posted_receives_are_granted(struct kunit *test)
{
	struct smbdirect_credits c = fully_posted(255, 255, 10);

	c.posted = SMBDIRECT_SPARE_RECEIVES + 3;
	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 1, 0), 3);
	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 1, 0), 0);
}

static void overspending_is_a_fault(struct kunit *test)
{
	struct smbdirect_credits c = fully_posted(255, 1, 0);
	struct smbdirect_header hdr = { 1 };

	smbdirect_credits_first_grant(&c, 1);
	EXPECT_VERDICT(test, smbdirect_credits_receive(&c, &hdr), NULL);
	EXPECT_VERDICT(test, smbdirect_credits_receive(&c, &hdr), "without a credit");
	KUNIT_EXPECT_EQ(test, c.peer, 0);
}

static void last_credit_grants_beyond_the_target(struct kunit *test)
{
	struct smbdirect_credits c = fully_posted(10, 10, 3);

	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 1, 0), 10);
	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 1, 0), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 1, 0), 1);
	KUNIT_EXPECT_EQ(test, smbdirect_credits_usable(&c), 0);
}

static void last_fragment_has_a_grant_kept_for_it(struct kunit *test)
{
	struct smbdirect_credits c = fully_posted(10, 10, 10);

	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 1, 2), 9);
	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 1, 1), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 1, 0), 1);
}

static void last_credit_waits_for_something_to_grant(struct kunit *test)
{
	struct smbdirect_credits c = { .send = 2, .peer = 3, .posted = 3, .target = 3 };

	KUNIT_EXPECT_EQ(test, smbdirect_credits_usable(&c), 1);
	smbdirect_credits_spend(&c, 1, 0);
	KUNIT_EXPECT_EQ(test, smbdirect_credits_usable(&c), 0);
	c.posted++;
	KUNIT_EXPECT_EQ(test, smbdirect_credits_usable(&c), 1);
}

static void grants_past_two_to_the_32_do_not_wrap(struct kunit *test)
{
	struct smbdirect_credits c = fully_posted(10, 10, 1);
	u32 i;

	for (i = 0; i < 70000; i++) {
		smbdirect_credits_spend(&c, 0, 0);
		arrive(test, &c, 10, U16_MAX, 0);
		KUNIT_ASSERT_GE(test, smbdirect_credits_usable(&c), min(i, 30000U) * 65000);
	}
}

static void lower_target_revokes_nothing(struct kunit *test)
{
	struct smbdirect_credits c = fully_posted(255, 100, 0);
	int i;

	smbdirect_credits_first_grant(&c, 100);
	for (i = 0; i < 99; i++) {
		KUNIT_EXPECT_FALSE(test, smbdirect_credits_grant_due(&c));
		arrive(test, &c, 1, 1, 1);
	}
	KUNIT_EXPECT_TRUE(test, smbdirect_credits_grant_due(&c));
	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 0, 0), SMBDIRECT_MIN_WINDOW - 1);
}

static const struct due_case {
	const char *desc;
	u16 target;
	u32 payload;
	u32 messages;
} due_cases[] = {
	{ "payload takes a batch of 255", 255, 1, 32 },
	{ "payload takes 40 below half", 40, 1, 21 },
	{ "payload takes 10 below half", 10, 1, 6 },
	{ "payload leaves one of 3", 3, 1, 2 },
	{ "empty messages leave one of 255", 255, 0, 254 },
	{ "empty messages leave one of 10", 10, 0, 9 },
};

KUNIT_ARRAY_PARAM_DESC(due, due_cases, desc);

static void grant_goes_alone_at_low_water_or_the_last_credit(struct kunit *test)
{
	const struct due_case *row = test->param_value;
	struct smbdirect_credits c = fully_posted(255, row->target, 0);
	u32 i;

	smbdirect_credits_first_grant(&c, row->target);
	for (i = 0; i < row->messages; i++) {
		KUNIT_ASSERT_FALSE_MSG(test, smbdirect_credits_grant_due(&c), "after %u", i);
		arrive(test, &c, row->target, 1, row->payload);
	}
	KUNIT_EXPECT_TRUE(test, smbdirect_credits_grant_due(&c));
	KUNIT_EXPECT_EQ(test, smbdirect_credits_spend(&c, 0, 0), row->messages);
	KUNIT_EXPECT_FALSE(test, smbdirect_credits_grant_due(&c));
}

/* It would answer with an empty message, and be given the same again, for ever. */
static void last_credit_is_not_topped_up_by_just_one(struct kunit *test)
{
	struct smbdirect_credits c = fully_posted(10, 10, 5);

	c.peer = 1;
	c.posted = c.peer + SMBDIRECT_SPARE_RECEIVES + 1;
	KUNIT_EXPECT_FALSE(test, smbdirect_credits_grant_due(&c));
	c.posted++;
	KUNIT_EXPECT_TRUE(test, smbdirect_credits_grant_due(&c));
}

static void reposts_are_batched_unless_spares_run_short(struct kunit *test)
{
	struct smbdirect_credits c = fully_posted(255, 255, 0);

	KUNIT_EXPECT_FALSE(test, smbdirect_credits_repost_due(&c, 15));
	KUNIT_EXPECT_TRUE(test, smbdirect_credits_repost_due(&c, 16));
	c.posted = SMBDIRECT_SPARE_RECEIVES - 1;
	KUNIT_EXPECT_FALSE(test, smbdirect_credits_repost_due(&c, 0));
	KUNIT_EXPECT_TRUE(test, smbdirect_credits_repost_due(&c, 1));
}

static void peer_starves_only_while_the_reader_holds_the_buffers(struct kunit *test)
{
	struct smbdirect_credits c = fully_posted(10, 10, 0);
	struct smbdirect_header hdr = { 10, .data_length = 1 };

	smbdirect_credits_first_grant(&c, 10);
	KUNIT_EXPECT_FALSE(test, smbdirect_credits_starving(&c));
	while (c.peer)
		KUNIT_ASSERT_NULL(test, smbdirect_credits_receive(&c, &hdr));
	KUNIT_EXPECT_TRUE(test, smbdirect_credits_starving(&c));
	KUNIT_EXPECT_FALSE(test, smbdirect_credits_grant_due(&c));
	c.posted += 10;
	KUNIT_EXPECT_FALSE(test, smbdirect_credits_starving(&c));
}

static struct kunit_case credits_cases[] = {
	KUNIT_CASE_PARAM(first_grant_is_within_request_and_limit, first_gen_params),
	KUNIT_CASE(only_posted_receives_are_granted),
	KUNIT_CASE(overspending_is_a_fault),
	KUNIT_CASE(last_credit_grants_beyond_the_target),
	KUNIT_CASE(last_fragment_has_a_grant_kept_for_it),
	KUNIT_CASE(last_credit_waits_for_something_to_grant),
	KUNIT_CASE(grants_past_two_to_the_32_do_not_wrap),
	KUNIT_CASE(lower_target_revokes_nothing),
	KUNIT_CASE_PARAM(grant_goes_alone_at_low_water_or_the_last_credit, due_gen_params),
	KUNIT_CASE(last_credit_is_not_topped_up_by_just_one),
	KUNIT_CASE(reposts_are_batched_unless_spares_run_short),
	KUNIT_CASE(peer_starves_only_while_the_reader_holds_the_buffers),
	{}
};

static struct kunit_suite credits_suite = {
	.name = "smbdirect_credits",
	.test_cases = credits_cases,
};

kunit_test_suite(credits_suite);

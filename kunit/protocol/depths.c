// SPDX-License-Identifier: GPL-2.0
/* Read depths. Every pair here is { IRD, ORD }. */

#include "rules.h"

static void expect_depths(struct kunit *test, struct smbdirect_depths got,
			  struct smbdirect_depths want)
{
	KUNIT_EXPECT_EQ(test, got.ird, want.ird);
	KUNIT_EXPECT_EQ(test, got.ord, want.ord);
}

static void private_data_is_sent_big_endian(struct kunit *test)
{
	static const u8 want[] = { 0, 0, 0, 32, 0, 0, 0, 1 };
	u8 got[SMBDIRECT_DEPTHS_SIZE];

	smbdirect_depths_encode(got, (struct smbdirect_depths) { 32, 1 });
	KUNIT_EXPECT_MEMEQ(test, got, want, sizeof(want));
}

static const struct private_case {
	const char *desc;
	u8 data[12];
	size_t size;
	struct smbdirect_depths depths;		/* zeroes: there is no header */
} private_cases[] = {
	{ "big-endian", { 0, 0, 0, 32, 0, 0, 0, 1 }, 8, { 32, 1 } },
	{ "little-endian", { 32, 0, 0, 0, 1, 0, 0, 0 }, 8, { 32, 1 } },
	{ "followed by more", { 0, 0, 0, 8, 0, 0, 0, 4, 9, 9, 9, 9 }, 12, { 8, 4 } },
	{ "255 and 256", { 0, 0, 0, 255, 0, 0, 1, 0 }, 8, { 255, 255 } },
	{ "all ones", { 255, 255, 255, 255, 255, 255, 255, 255 }, 8, { 255, 255 } },
	{ "an ORD of 0", { 0, 0, 0, 10 }, 8, { 10, 0 } },
	{ "nothing but padding", {}, 12 },
	{ "one byte short", { 0, 0, 0, 32, 0, 0, 1 }, 7 },
	{ "empty", {}, 0 },
};

KUNIT_ARRAY_PARAM_DESC(private, private_cases, desc);

static void private_data_is_read_in_either_order(struct kunit *test)
{
	const struct private_case *c = test->param_value;
	struct smbdirect_depths got = {};

	KUNIT_EXPECT_FALSE(test, smbdirect_depths_decode(&got, NULL, c->size));
	KUNIT_EXPECT_EQ(test, smbdirect_depths_decode(&got, c->data, c->size), !!c->depths.ird);
	expect_depths(test, got, c->depths);
}

static const struct agree_case {
	const char *desc;
	struct smbdirect_depths ours, peer, agreed;
} agree_cases[] = {
	{ "equal", { 32, 32 }, { 32, 32 }, { 32, 32 } },
	{ "its IRD caps our ORD and the reverse", { 32, 32 }, { 8, 1 }, { 1, 8 } },
	{ "a deeper peer changes nothing", { 4, 2 }, { 128, 128 }, { 4, 2 } },
	{ "a peer that never reads", { 32, 32 }, { 10, 0 }, { 1, 10 } },
	{ "a peer that allows no reads", { 32, 32 }, { 0, 16 }, { 16, 0 } },
};

KUNIT_ARRAY_PARAM_DESC(agree, agree_cases, desc);

static void depths_are_lowered_crosswise(struct kunit *test)
{
	const struct agree_case *c = test->param_value;
	struct smbdirect_depths ours = c->ours;

	smbdirect_depths_agree(&ours, c->peer);
	expect_depths(test, ours, c->agreed);
}

#define NONE	SMBDIRECT_DEPTHS_NO_HEADER
#define AGREES	SMBDIRECT_DEPTHS_HEADER_AGREES
#define DIFFERS	SMBDIRECT_DEPTHS_HEADER_DIFFERS

/* Our own depths are { 32, 16 }. */
static const struct iwarp_case {
	const char *desc;
	struct smbdirect_depths reported, header, agreed;
	int result;
} iwarp_cases[] = {
	{ "nothing known of the peer", {}, {}, { 32, 16 }, NONE },
	{ "the connection manager alone", { 8, 4 }, {}, { 4, 8 }, NONE },
	{ "a header that says the same", { 8, 4 }, { 8, 4 }, { 8, 8 }, AGREES },
	{ "a header alone", {}, { 8, 4 }, { 8, 8 }, DIFFERS },
	{ "cifs, and the device's own maxima", { 128, 128 }, { 32, 1 }, { 16, 16 }, DIFFERS },
	{ "a peer that reads more than we may", { 128, 128 }, { 2, 64 }, { 32, 2 }, DIFFERS },
	{ "a header above what was reported", { 3, 3 }, { 64, 64 }, { 32, 3 }, DIFFERS },
	{ "a header, and only an IRD reported", { 128, 0 }, { 8, 4 }, { 8, 8 }, DIFFERS },
	{ "a header with ORD 0", {}, { 10, 0 }, { 10, 10 }, DIFFERS },
	{ "a header with IRD 0", {}, { 0, 10 }, { 32, 16 }, -EINVAL },
};

KUNIT_ARRAY_PARAM_DESC(iwarp, iwarp_cases, desc);

static void iwarp_header_is_answered_with_one(struct kunit *test)
{
	const struct iwarp_case *c = test->param_value;
	struct smbdirect_depths ours = { 32, 16 };
	u8 data[SMBDIRECT_DEPTHS_SIZE];

	smbdirect_depths_encode(data, c->header);
	KUNIT_EXPECT_EQ(test, c->result,
			smbdirect_depths_accept_iwarp(&ours, 128, c->reported, data,
						      sizeof(data)));
	expect_depths(test, ours, c->agreed);
}

/* With ksmbd's depths and cifs's. */
static void ird_is_raised_as_far_as_the_device_allows(struct kunit *test)
{
	struct smbdirect_depths maxima = { 128, 128 };
	u8 data[SMBDIRECT_DEPTHS_SIZE], max_ird;

	smbdirect_depths_encode(data, (struct smbdirect_depths) { 32, 1 });
	for (max_ird = 4; max_ird <= 16; max_ird *= 4) {
		struct smbdirect_depths ours = { 1, 8 };

		smbdirect_depths_accept_iwarp(&ours, max_ird, maxima, data, sizeof(data));
		expect_depths(test, ours, (struct smbdirect_depths) { max_ird == 4 ? 4 : 8, 8 });
	}
}

static struct kunit_case depths_cases[] = {
	KUNIT_CASE(private_data_is_sent_big_endian),
	KUNIT_CASE_PARAM(private_data_is_read_in_either_order, private_gen_params),
	KUNIT_CASE_PARAM(depths_are_lowered_crosswise, agree_gen_params),
	KUNIT_CASE_PARAM(iwarp_header_is_answered_with_one, iwarp_gen_params),
	KUNIT_CASE(ird_is_raised_as_far_as_the_device_allows),
	{}
};

static struct kunit_suite depths_suite = {
	.name = "smbdirect_depths",
	.test_cases = depths_cases,
};

kunit_test_suite(depths_suite);

// SPDX-License-Identifier: GPL-2.0
/* The RDMA transforms' format. The bytes are written out from [MS-SMB2] 2.2.3.1.6 and 2.2.43. */

#include "rules.h"

/* Only cifs and ksmbd have it. */
#include "../../smbdirect/protocol/transform.c"

/* For AES-GCM, with one descriptor and remote invalidation. */
static const u8 write_info[72] = {
	56, 0, 16, 0, 2, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0,
	1, 0, 16, 0, 12, 0, 0, 0,
	't', 'a', 'g', [39] = 'T',
	'n', 'o', 'n', 'c', 'e', [51] = 'N',
};

static void write_is_decoded_and_encoded(struct kunit *test)
{
	struct smbdirect_transform transform = { .type = 1, .nonce_size = 12 };
	u8 out[56];

	EXPECT_VERDICT(test, smbdirect_transform_decode(&transform, write_info, 72, true), NULL);
	KUNIT_EXPECT_EQ(test, transform.channel, 2);
	KUNIT_EXPECT_EQ(test, transform.descriptors_at, 56);
	KUNIT_EXPECT_EQ(test, transform.descriptors_size, 16);
	KUNIT_EXPECT_MEMEQ(test, transform.tag, write_info + 24, 16);
	KUNIT_EXPECT_MEMEQ(test, transform.nonce, write_info + 40, 12);
	memset(out, 0xff, sizeof(out));
	KUNIT_EXPECT_EQ(test, smbdirect_transform_encode(&transform, out), 56);
	KUNIT_EXPECT_MEMEQ(test, out, write_info, 56);
}

static void read_may_lack_its_padding_and_no_more(struct kunit *test)
{
	struct smbdirect_transform transform = { .type = 1, .nonce_size = 12 };

	for (u32 size = 0; size <= 56; size++)
		KUNIT_EXPECT_EQ(test, !smbdirect_transform_decode(&transform, write_info, size, false),
				size >= 52);
}

static void bad_write_is_refused(struct kunit *test)
{
	static const struct {
		u8 at, value;
		const char *verdict;
	} faults[] = {
		{ 0, 48, "outside their place" }, { 0, 52, "misaligned" },
		{ 0, 64, "outside their place" }, { 2, 0, "RdmaDescriptorLength" },
		{ 2, 15, "RdmaDescriptorLength" }, { 4, 0, "Channel" }, { 4, 3, "Channel" },
		{ 8, 0, "TransformCount" }, { 8, 2, "TransformCount" }, { 16, 2, "TransformType" },
		{ 18, 15, "SignatureLength" }, { 18, 17, "SignatureLength" },
		{ 19, 0xff, "outside the transform" }, { 20, 11, "NonceLength" },
		{ 20, 13, "NonceLength" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		struct smbdirect_transform transform = { .type = 1, .nonce_size = 12 };
		u8 in[sizeof(write_info)];

		memcpy(in, write_info, sizeof(in));
		in[faults[i].at] = faults[i].value;
		EXPECT_VERDICT(test, smbdirect_transform_decode(&transform, in, sizeof(in), true),
			       faults[i].verdict);
		KUNIT_EXPECT_EQ(test, transform.bad_sizes, faults[i].at == 18 || faults[i].at == 20);
	}
}

static void context_is_appended_and_found(struct kunit *test)
{
	static const u8 both[] = { 7, 0, 12, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 1, 0, 2, 0 };
	static const u8 none[] = { 7, 0, 10, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0 };
	struct smbdirect_context found;
	u8 message[64], set;

	memset(message, 0xff, sizeof(message));
	KUNIT_EXPECT_EQ(test, smbdirect_context_append(message, 1, BIT(1) | BIT(2)), 28);
	KUNIT_EXPECT_MEMEQ(test, message + 8, both, sizeof(both));
	KUNIT_EXPECT_EQ(test, smbdirect_context_append(message, 28, 0), 50);
	KUNIT_EXPECT_MEMEQ(test, message + 32, none, sizeof(none));

	EXPECT_VERDICT(test, smbdirect_context_find(&found, 7, message, 50, 8, 2), "twice");
	EXPECT_VERDICT(test, smbdirect_context_find(&found, 7, message, 49, 8, 2), NULL);
	EXPECT_VERDICT(test, smbdirect_context_transforms(&found, &set), NULL);
	KUNIT_EXPECT_EQ(test, set, BIT(1) | BIT(2));
	found.size--;
	EXPECT_VERDICT(test, smbdirect_context_transforms(&found, &set), "cut short");
}

static struct kunit_case transform_cases[] = {
	KUNIT_CASE(write_is_decoded_and_encoded),
	KUNIT_CASE(read_may_lack_its_padding_and_no_more),
	KUNIT_CASE(bad_write_is_refused),
	KUNIT_CASE(context_is_appended_and_found),
	{}
};

static struct kunit_suite transform_suite = {
	.name = "smbdirect_transform",
	.test_cases = transform_cases,
};

kunit_test_suite(transform_suite);

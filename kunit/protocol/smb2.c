// SPDX-License-Identifier: GPL-2.0
/* The SMB2 translation. Offsets are written out from [MS-SMB2], not taken from its structs. */

#include <linux/sizes.h>
#include <linux/unaligned.h>

#include "rules.h"

/* Only smbdirect_socket.ko has it. */
#include "../../smbdirect/protocol/smb2.c"

#define REQUEST	128	/* with one descriptor */
#define LENGTH	1001

struct change {
	u8 at, width;
	u32 value;
};

static void put(u8 *message, struct change change)
{
	__le32 value = cpu_to_le32(change.value);

	memcpy(message + change.at, &value, change.width);
}

static void put_header(u8 *message, u16 command, u32 id)
{
	memcpy(message, "\xfeSMB\x40", 5);
	put(message, (struct change) { 12, 2, command });
	put(message, (struct change) { 24, 4, id });
}

/* A READ and a WRITE have their channel fields four bytes apart. */
static void put_request(u8 *message, bool write, u32 id)
{
	u8 *channel = message + (write ? 96 : 100);

	put_header(message, write ? 9 : 8, id);
	put_unaligned_le32(LENGTH, write ? channel + 4 : message + 68);
	put_unaligned_le32(2, channel);
	put_unaligned_le16(112, channel + 8);
	put_unaligned_le16(16, channel + 10);
	put_unaligned_le32(LENGTH, message + 124);
}

static const struct request_case {
	const char *desc;
	bool write;
	struct change change;
	const char *verdict;
	u32 size;
	bool invalid;
	u16 dialect;
} request_cases[] = {
	{ "a READ" },
	{ "a WRITE", true },
	{ "RDMA_V1", false, { 100, 4, 1 } },
	{ "a transform channel", false, { 100, 4, 3 }, .invalid = true },
	{ "signed", true, { 16, 4, 8 }, "signed" },
	{ "descriptors in the body", true, { 104, 2, 111 }, .invalid = true },
	{ "descriptors past the end", true, { 104, 2, 113 }, .invalid = true },
	{ "no descriptor", false, { 110, 2, 0 }, .invalid = true },
	{ "part of one", false, { 110, 2, 15 }, .invalid = true },
	{ "a descriptor one byte short", true, { 124, 4, LENGTH - 1 }, .invalid = true },
	{ "too long a transfer", false, { 68, 4, SZ_1M + 1 }, .invalid = true },
	{ "data as well", true, { 68, 4, 1 }, .invalid = true },
	{ "an invalidation on SMB 3.0", false, {}, .invalid = true, .dialect = 0x300 },
	{ "RDMA_V1 on SMB 3.0", true, { 96, 4, 1 }, .dialect = 0x300 },
	{ "half a header", false, {}, "header is cut short", 63 },
	{ "half a body", false, {}, "request is cut short", 111 },
	{ "a next part in the header", false, { 20, 4, 56 }, "NextCommand" },
	{ "a next part out of line", false, { 20, 4, 116 }, "NextCommand" },
	{ "a next part of no bytes", false, { 20, 4, REQUEST }, "NextCommand" },
};

KUNIT_ARRAY_PARAM_DESC(request, request_cases, desc);

static void request_is_judged(struct kunit *test)
{
	const struct request_case *c = test->param_value;
	struct smbdirect_smb2_part part = {};
	u8 message[REQUEST] = {};

	put_request(message, c->write, 7);
	put(message, c->change);
	EXPECT_VERDICT(test, smbdirect_smb2_next_request(&part, message, c->size ?: REQUEST, SZ_1M),
		       c->verdict);
	if (c->verdict)
		return;
	smbdirect_smb2_spoil_if_invalid(&part, message, c->dialect);
	KUNIT_EXPECT_EQ(test, message[64] == 48, c->invalid);
	if (c->invalid) {
		KUNIT_EXPECT_TRUE(test, part.kind == SMBDIRECT_SMB2_PLAIN && !part.count);
		KUNIT_EXPECT_NULL(test, memchr_inv(message + (c->write ? 96 : 100), 0, 12));
		return;
	}
	KUNIT_EXPECT_EQ(test, part.kind, c->write ? SMBDIRECT_SMB2_WRITE : SMBDIRECT_SMB2_READ);
	KUNIT_EXPECT_TRUE(test, part.id == 7 && part.length == LENGTH && part.last);
	KUNIT_EXPECT_TRUE(test, part.data_at == 112 && part.count == 1);
	KUNIT_EXPECT_EQ(test, part.invalidate, !c->change.width);
}

static void compound_is_padded_and_chained_anew(struct kunit *test)
{
	u8 message[2 * REQUEST] = {}, *out = kunit_kmalloc(test, SZ_2K, GFP_KERNEL);
	struct smbdirect_smb2_part part = {};

	KUNIT_ASSERT_NOT_NULL(test, out);
	memset(out, 0xff, SZ_2K);
	put_request(message, true, 1);
	put(message, (struct change) { 20, 4, REQUEST });
	put_request(message + REQUEST, false, 2);

	KUNIT_ASSERT_NULL(test, smbdirect_smb2_next_request(&part, message, sizeof(message), SZ_1M));
	KUNIT_EXPECT_EQ(test, smbdirect_smb2_request_size(&part), 1120);
	smbdirect_smb2_rewrite_request(&part, message, out);
	KUNIT_EXPECT_EQ(test, get_unaligned_le32(out + 20), 1120);
	KUNIT_EXPECT_EQ(test, get_unaligned_le16(out + 66), 112);
	KUNIT_EXPECT_EQ(test, get_unaligned_le32(out + 68), LENGTH);
	KUNIT_EXPECT_NULL(test, memchr_inv(out + 96, 0, 12));
	KUNIT_EXPECT_NULL(test, memchr_inv(out + 112 + LENGTH, 0, 7));
	KUNIT_EXPECT_EQ(test, out[1120], 0xff);

	KUNIT_ASSERT_NULL(test, smbdirect_smb2_next_request(&part, message, sizeof(message), SZ_1M));
	KUNIT_EXPECT_TRUE(test, part.id == 2 && part.last && part.data_at == REQUEST + 112);
	smbdirect_smb2_rewrite_request(&part, message, out);
	KUNIT_EXPECT_MEMEQ(test, out, message + REQUEST, 100);
	KUNIT_EXPECT_NULL(test, memchr_inv(out + 100, 0, 12));
}

static const struct response_case {
	const char *desc;
	struct change changes[2];
	enum smbdirect_smb2_kind kind;
	const char *verdict;
} response_cases[] = {
	{ "data", {}, SMBDIRECT_SMB2_READ },
	{ "data with a warning", { { 8, 4, 0x80000005 } }, SMBDIRECT_SMB2_READ },
	{ "an error", { { 8, 4, 0xc0000011 }, { 64, 2, 9 } }, SMBDIRECT_SMB2_PLAIN },
	{ "an interim one", { { 8, 4, 0x103 }, { 16, 4, 2 } }, SMBDIRECT_SMB2_INTERIM },
	{ "a login", { { 12, 2, 1 } }, SMBDIRECT_SMB2_LOGIN },
	{ "half a login", { { 12, 2, 1 }, { 8, 4, 0xc0000016 } }, SMBDIRECT_SMB2_PLAIN },
	{ "sealed", { { 0, 1, 0xfd } }, SMBDIRECT_SMB2_OPAQUE },
	{ "data past the end", { { 68, 4, 11 } }, SMBDIRECT_SMB2_READ, "outside" },
	{ "data in the body", { { 66, 1, 79 } }, SMBDIRECT_SMB2_READ, "outside" },
};

KUNIT_ARRAY_PARAM_DESC(response, response_cases, desc);

static void response_is_judged(struct kunit *test)
{
	const struct response_case *c = test->param_value;
	struct smbdirect_smb2_part part = {};
	u8 message[90] = { [64] = 17, [66] = 80, [68] = 10 }, out[80];

	put_header(message, 8, 7);
	put(message, c->changes[0]);
	put(message, c->changes[1]);
	EXPECT_VERDICT(test, smbdirect_smb2_next_response(&part, message, sizeof(message)),
		       c->verdict);
	KUNIT_EXPECT_EQ(test, part.kind, c->kind);
	if (c->verdict || c->kind != SMBDIRECT_SMB2_READ)
		return;
	KUNIT_EXPECT_TRUE(test, part.data_at == 80 && part.length == 10);
	smbdirect_smb2_rewrite_response(&part, message, out);
	KUNIT_EXPECT_MEMEQ(test, out, message, 68);
	KUNIT_EXPECT_EQ(test, get_unaligned_le32(out + 68), 0);
	KUNIT_EXPECT_EQ(test, get_unaligned_le32(out + 72), 10);
}

static struct kunit_case smb2_cases[] = {
	KUNIT_CASE_PARAM(request_is_judged, request_gen_params),
	KUNIT_CASE(compound_is_padded_and_chained_anew),
	KUNIT_CASE_PARAM(response_is_judged, response_gen_params),
	{}
};

static struct kunit_suite smb2_suite = {
	.name = "smbdirect_smb2",
	.test_cases = smb2_cases,
};

kunit_test_suite(smb2_suite);

// SPDX-License-Identifier: GPL-2.0
/* Agreeing on the RDMA Reads in flight, and iWARP's private data: section 6. */

#include <endian.h>

#include "upper.h"

#define DEFAULT_DEPTH	32U
#define READS		40U
#define PIECE		64U

/* What our @ird leaves the module. When siw accepts, it raises that to the request. */
static u32 allowed(u32 ird, u32 limit)
{
	return iwarp && !module_listens ? limit : MIN(ird, limit);
}

/* More Reads at once than we allow would break the connection. */
static void check_depth(struct conn *c, u32 depth)
{
	struct agent_request request = { .op = AGENT_PULL, .length = READS * PIECE };
	u8 *data = pattern(request.length, 1);
	struct ibv_mr *mr = link_register(&c->link, data, request.length, IBV_ACCESS_REMOTE_READ);
	struct descriptor descs[READS];

	check_that(agent_status().initiator_depth, ==, depth);
	for (u32 i = 0; i < READS; i++)
		descs[i] = (struct descriptor) { (uintptr_t)data + i * PIECE, mr->rkey, PIECE };
	check_that(call(c, request, descs, sizeof(descs))->error, ==, depth ? 0 : -EOPNOTSUPP);
	check_file(c, 0, depth ? data : zalloc(request.length), request.length);
}

/* arg: our IRD and ORD, and both of the module's limits or 0 */
static void unequal_depths(const u32 *arg)
{
	u32 limit = arg[2] ?: DEFAULT_DEPTH;
	struct conn *c;

	handshake = (struct handshake) { .ird = arg[0], .ord = arg[1] };
	options.credits = FEW_CREDITS;
	options.initiator_depth = arg[2];
	options.responder_resources = arg[2];
	c = establish(&usual_offer);
	check_that(c->link.theirs.ird, >=, MIN(arg[1], limit));
	if (module_listens)
		check_that(c->link.theirs.ird, <=, MAX(arg[1], 1));
	check_that(c->link.theirs.ord, ==, module_listens ? MIN(arg[0], limit) : limit);
	check_depth(c, allowed(arg[0], limit));
}

static u32 their_word(const struct conn *c, int index)
{
	u32 word;

	check_that(c->link.theirs.length, ==, 8);
	memcpy(&word, c->link.theirs.data + 4 * index, 4);
	return be32toh(word);
}

enum order { BIG, LITTLE };

/* arg: the length of the private data, and its byte order, IRD and ORD */
static void set_private_data(const u32 *arg)
{
	options.credits = FEW_CREDITS;
	handshake = (struct handshake) { .ird = 16, .ord = 8, .length = arg[0] };
	memset(handshake.data, 0xa5, sizeof(handshake.data));
	for (int i = 0; i < 2; i++) {
		u32 word = arg[1] == BIG ? htobe32(arg[2 + i]) : htole32(arg[2 + i]);

		memcpy(handshake.data + 4 * i, &word, 4);
	}
}

/* The connection manager's depths stand, and a listener's reply has no header. */
static void header_changes_nothing(const u32 *arg)
{
	struct conn *c;

	set_private_data(arg);
	c = establish(&usual_offer);
	if (!iwarp)
		check(!memcmp(c->link.theirs.data, zalloc(8), 8));
	else if (module_listens)
		check_that(c->link.theirs.length, ==, 0);
	check_depth(c, allowed(16, DEFAULT_DEPTH));
}

/* arg[4]: the ORD that must come of it. With no lower an IRD, a reply suits 6.1 and 6.2. */
static void header_rules(const u32 *arg)
{
	struct conn *c;

	set_private_data(arg);
	c = establish(&usual_offer);
	if (module_listens) {
		check_that(their_word(c, 0), ==, MAX(arg[4], MIN(arg[3], DEFAULT_DEPTH)));
		check_that(their_word(c, 1), ==, arg[4]);
	}
	check_depth(c, arg[4]);
}

static void header_rejected(const u32 *arg)
{
	struct handshake usual = handshake;
	struct link link;

	set_private_data(arg);
	agent_listen();
	check(!link_dial(&link, &handshake, 0, 0));
	handshake = usual;
	drops_seen = true;
}

static void header_sent(const u32 *arg)
{
	struct conn *c;

	options.responder_resources = 20;
	options.initiator_depth = 6;
	c = establish(&usual_offer);
	check_that(their_word(c, 0), ==, 20);
	check_that(their_word(c, 1), ==, 6);
	check_that(c->link.theirs.ird, ==, 20);
	check_that(c->link.theirs.ord, ==, 6);
	check_depth(c, 6);
}

const struct test_case depth_cases[] = {
	{ "depths_0_and_1", BOTH, unequal_depths, { 0, 1 } },
	{ "depths_1_and_0", BOTH, unequal_depths, { 1, 0 } },
	{ "depths_1_and_128", BOTH, unequal_depths, { 1, 128 } },
	{ "depths_128_and_1", BOTH, unequal_depths, { 128, 1 } },
	{ "depths_device_limit", BOTH, unequal_depths, { 128, 128, 128 } },
	{ "private_data_sent_big_endian", CONNECTOR | IWARP, header_sent, {} },
	{ "private_data_none", BOTH | IWARP, header_changes_nothing, { 0 } },
	{ "private_data_short", BOTH | IWARP, header_changes_nothing, { 7, BIG, 2, 2 } },
	{ "private_data_zeroes", BOTH | IWARP, header_changes_nothing, { 8, BIG, 0, 0 } },
	{ "private_data_agrees", LISTENER | IWARP, header_rules, { 8, BIG, 16, 8, 16 } },
	{ "private_data_agrees_little_endian", LISTENER | IWARP, header_rules,
	  { 8, LITTLE, 16, 8, 16 } },
	{ "private_data_big_endian", BOTH | IWARP, header_rules, { 8, BIG, 4, 4, 4 } },
	{ "private_data_little_endian", BOTH | IWARP, header_rules, { 8, LITTLE, 4, 4, 4 } },
	{ "private_data_long", BOTH | IWARP, header_rules, { 40, BIG, 4, 4, 4 } },
	{ "private_data_unequal", LISTENER | IWARP, header_rules, { 8, BIG, 6, 3, 6 } },
	{ "private_data_one_read", LISTENER | IWARP, header_rules, { 8, BIG, 32, 1, 16 } },
	{ "private_data_reads_more", LISTENER | IWARP, header_rules, { 8, BIG, 3, 6, 3 } },
	{ "private_data_huge", LISTENER | IWARP, header_rules, { 8, BIG, -1U, -1U, 16 } },
	{ "private_data_huge_reply", CONNECTOR | IWARP, header_rules, { 8, BIG, -1U, -1U, 32 } },
	{ "private_data_no_reads", LISTENER | IWARP, header_rejected, { 8, BIG, 0, 4 } },
	{ "private_data_ignored_on_roce", BOTH | ROCE, header_changes_nothing, { 8, BIG, 2, 2 } },
	{}
};

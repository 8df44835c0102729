// SPDX-License-Identifier: GPL-2.0
/* What a connection with default options can do when memory has run out. */

#include "faults.h"

#define GROWTH	(SEAM_ALLOC | SEAM_MAP_SINGLE | SEAM_ALLOC_MR)

static void floor_needs_no_two_pages_side_by_side(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);

	fx_ping(test, pair.client, pair.server);
	/* lockdep's maps take each end's own structure past a page. */
	KUNIT_EXPECT_LE(test, seam_count(SEAM_CONTIGUOUS), IS_ENABLED(CONFIG_LOCKDEP) ? 2 : 0);
}

static void floor_serves_with_no_memory_at_all(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct bulk bulk = make_bulk(test, NULL, SZ_256K);
	struct load load;

	bulk.owner = pair.client;
	bulk.mover = pair.server;
	seam_fail_all(GROWTH);
	load = start_load(test, &pair, 3, 0);
	KUNIT_EXPECT_EQ(test, run_bulk(&bulk), 0);
	finish_load(test, &load);
	KUNIT_EXPECT_NE(test, seam_caught(), 0);
}

static void growth_may_fail_halfway(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, NULL);
	int n;

	for (n = 1; n < 100; n += 9) {
		struct fx_pair pair = pair_on(test, listener, NULL);
		struct load load;

		seam_fail(GROWTH, SEAM_ANYONE, n);
		load = start_load(test, &pair, 2, 0);
		finish_load(test, &load);
		if (n == 1)
			KUNIT_EXPECT_NE(test, seam_caught(), 0);
		seam_disarm();
		close_ends(test, &pair);
	}
}

static void mr_is_sized_by_what_it_maps(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *buffer = fx_buffer(test, NULL, 32 * PAGE_SIZE, 1);
	u32 reserve = fx_stat(pair.client, regions_free);

	fx_register(test, pair.client, buffer, READ_WRITE);
	KUNIT_EXPECT_EQ(test, fx_stat(pair.client, regions_free), reserve);
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_LATEST_MR_PAGES), 33);
}

static struct kunit_case memory_cases[] = {
	KUNIT_CASE(floor_needs_no_two_pages_side_by_side),
	KUNIT_CASE(floor_serves_with_no_memory_at_all),
	KUNIT_CASE(growth_may_fail_halfway),
	KUNIT_CASE(mr_is_sized_by_what_it_maps),
	{}
};

static struct kunit_suite memory_suite = {
	.name = "fault_memory",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = memory_cases,
};

kunit_test_suite(memory_suite);

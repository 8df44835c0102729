// SPDX-License-Identifier: GPL-2.0
/* A connect request whose header names another address than the one that it comes from. */

#include "faults.h"

#define PARAMETERS	"/sys/module/smbdirect/parameters"

static long dial(struct kunit *test)
{
	return fx_connect_error(&init_net, NULL, fx_address(test), &small);
}

static void name_truly(void *unused)
{
	seam_rename_peers(0);
}

static void name_falsely(struct kunit *test, u32 address)
{
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, name_truly, NULL), 0);
	seam_rename_peers(htonl(address));
}

static void allow_goes_by_the_gid(struct kunit *test)
{
	fx_shell_at_end(test, "echo >" PARAMETERS "/allow");
	fx_listen(test, &small);
	name_falsely(test, 0xc6336401);

	fx_shell(test, "echo 198.51.100.1 >" PARAMETERS "/allow");
	KUNIT_EXPECT_EQ(test, dial(test), -ECONNREFUSED);
	fx_shell(test, "echo %pISc >" PARAMETERS "/allow", fx_address(test));
	KUNIT_EXPECT_EQ(test, dial(test), 0);
}

static void peers_are_counted_by_the_gid(struct kunit *test)
{
	fx_shell_at_end(test, "echo 0 >" PARAMETERS "/max_connections_per_peer");
	fx_shell(test, "echo 1 >" PARAMETERS "/max_connections_per_peer");
	fx_pair(test, &small, &small);

	name_falsely(test, 0xc6336401);
	KUNIT_EXPECT_EQ(test, dial(test), -ECONNREFUSED);
}

static struct kunit_case admission_cases[] = {
	KUNIT_CASE(allow_goes_by_the_gid),
	KUNIT_CASE(peers_are_counted_by_the_gid),
	{}
};

static struct kunit_suite admission_suite = {
	.name = "fault_admission",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = admission_cases,
};

kunit_test_suite(admission_suite);

// SPDX-License-Identifier: GPL-2.0
/*
 * A listener that goes while clients connect. It is a suite of its own because
 * siw can then draw a lockdep report, after which lockdep watches no more.
 */

#include "faults.h"

#define ROUNDS	6

static void listener_restarts_under_a_crowd(struct kunit *test)
{
	bool iwarp = fx_port(test).fabric == SMBDIRECT_FABRIC_IWARP;
	struct smbdirect_options options = small;
	struct sockaddr *addr = fx_address(test);
	struct fx_worker *clients[4];
	unsigned int round, i;

	/* iWARP's connection manager can drop a request that meets the listener's end. */
	if (iwarp)
		options.connect_timeout = HZ;

	for (round = 0; round < ROUNDS; round++) {
		struct smbdirect_listener *listener = fx_listen(test, &small);

		for (i = 0; i < ARRAY_SIZE(clients); i++)
			clients[i] = spawn_connect(test, addr, &options);
		dawdle(1 << get_random_u32_inclusive(8, 15));
		fx_close_listener(test, listener);
		for (i = 0; i < ARRAY_SIZE(clients); i++) {
			int ret = fx_join(test, clients[i]);

			KUNIT_EXPECT_TRUE_MSG(test, !ret || ret == -ECONNREFUSED ||
					      ret == -ECONNRESET || (iwarp && ret == -EHOSTUNREACH),
					      "a client got %d", ret);
		}
	}
}

static struct kunit_case crowd_cases[] = {
	KUNIT_CASE(listener_restarts_under_a_crowd),
	{}
};

static struct kunit_suite crowd_suite = {
	.name = "fault_crowd",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = crowd_cases,
};

kunit_test_suite(crowd_suite);

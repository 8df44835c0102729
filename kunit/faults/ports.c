// SPDX-License-Identifier: GPL-2.0
/* RoCE and iWARP on one host, beside a TCP server. */

#include "faults.h"

#define ROCE_ADDRESS	"198.51.100.1"
#define IWARP_ADDRESS	"203.0.113.1"

static void add_device(struct kunit *test, bool iwarp)
{
	const char *driver = iwarp ? "siw" : "rxe";

	fx_shell_at_end(test, "rdma link delete %s9; ip link delete for-%s", driver, driver);
	fx_shell(test,
		 "d=%s; ip link add for-$d up type dummy; ip address add %s/24 dev for-$d; %s",
		 driver, iwarp ? IWARP_ADDRESS : ROCE_ADDRESS,
		 "rdma link add ${d}9 type $d netdev for-$d");
}

static struct smbdirect_listener *listen_on(struct kunit *test, enum smbdirect_fabric fabric)
{
	struct smbdirect_options options = small;

	options.fabric = fabric;
	return smbdirect_listener_create(&init_net, fx_parse(test, "0.0.0.0", 0), 0, &options);
}

static void expect_reachable(struct kunit *test, struct smbdirect_listener *listener, bool iwarp)
{
	struct sockaddr *addr = fx_parse(test, iwarp ? IWARP_ADDRESS : ROCE_ADDRESS, 0);
	struct sockaddr_storage name;
	struct fx_pair pair;

	/* A new address takes a moment to reach the device. */
	fx_wait_until(test, !IS_ERR(pair.client = smbdirect_conn_connect(&init_net, NULL, addr,
									  &small)));
	fx_own_conn(test, pair.client);
	pair.server = fx_accept(test, listener);
	fx_ping(test, pair.client, pair.server);
	smbdirect_conn_getsockname(pair.server, &name);
	KUNIT_EXPECT_EQ(test, ntohs(((struct sockaddr_in *)&name)->sin_port), iwarp ? 5445 : 445);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_params(pair.server)->fabric,
			iwarp ? SMBDIRECT_FABRIC_IWARP : SMBDIRECT_FABRIC_IB);
	close_ends(test, &pair);
}

static const struct order {
	const char *desc;
	bool iwarp_first;
	int before_listening;
} orders[] = {
	{ "RoCE, iWARP, listen", false, 2 },
	{ "iWARP, listen, RoCE", true, 1 },
	{ "listen, RoCE, iWARP", false, 0 },
	{ "listen, iWARP, RoCE", true, 0 },
};

KUNIT_ARRAY_PARAM_DESC(order, orders, desc);

static void each_fabric_has_its_port(struct kunit *test)
{
	const struct order *order = test->param_value;
	struct smbdirect_listener *listener;
	int i;

	fx_occupy_tcp(test, 445);
	for (i = 0; i < order->before_listening; i++)
		add_device(test, order->iwarp_first ^ i);
	listener = fx_own_listener(test, listen_on(test, SMBDIRECT_FABRIC_ANY));
	for (; i < 2; i++)
		add_device(test, order->iwarp_first ^ i);
	expect_reachable(test, listener, false);
	expect_reachable(test, listener, true);
}

static void one_listener_fails_alone(struct kunit *test)
{
	struct smbdirect_listener *roce;

	add_device(test, false);
	add_device(test, true);
	fx_occupy_tcp(test, 5445);
	roce = fx_own_listener(test, listen_on(test, SMBDIRECT_FABRIC_IB));
	KUNIT_EXPECT_PTR_EQ(test, listen_on(test, SMBDIRECT_FABRIC_IWARP), ERR_PTR(-EADDRINUSE));
	expect_reachable(test, roce, false);
}

#define PORT_RANGE	"/proc/sys/net/ipv4/ip_local_port_range"

/* With one port in four taken, 16 tries all but never fail. */
static void connect_avoids_ports_that_tcp_holds(struct kunit *test)
{
	struct sockaddr *addr = fx_parse(test, IWARP_ADDRESS, 0);
	struct smbdirect_listener *listener;
	struct smbdirect_conn *conn;
	int i;

	add_device(test, true);
	listener = fx_own_listener(test, listen_on(test, SMBDIRECT_FABRIC_IWARP));
	expect_reachable(test, listener, true);
	fx_shell(test, "cat " PORT_RANGE " >/tmp/ports; echo 20000 20255 >" PORT_RANGE);
	fx_shell_at_end(test, "cat /tmp/ports >" PORT_RANGE);
	for (i = 0; i < 256; i += 4)
		fx_occupy_tcp(test, 20000 + i);

	for (i = 0; i < 32; i++) {
		conn = fx_own_conn(test, smbdirect_conn_connect(&init_net, NULL, addr, &small));
		fx_close(test, fx_accept(test, listener));
		fx_close(test, conn);
	}
	fx_shell(test, "! grep -q 'holds the local port' /proc/net/smbdirect/failures");

	conn = smbdirect_conn_connect(&init_net, fx_parse(test, IWARP_ADDRESS, 20000), addr, &small);
	KUNIT_EXPECT_PTR_EQ(test, conn, ERR_PTR(-EADDRINUSE));
	fx_shell(test, "grep -q 'holds the local port' /proc/net/smbdirect/failures");
}

static struct kunit_case ports_cases[] = {
	KUNIT_CASE_PARAM(each_fabric_has_its_port, order_gen_params),
	KUNIT_CASE(one_listener_fails_alone),
	KUNIT_CASE(connect_avoids_ports_that_tcp_holds),
	{}
};

static struct kunit_suite ports_suite = {
	.name = "fault_ports",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = ports_cases,
};

kunit_test_suite(ports_suite);

// SPDX-License-Identifier: GPL-2.0
/*
 * Addresses, namespaces and devices. These cases add interfaces and software
 * devices of their own with ip(8) and rdma(8), so they run only on request.
 */

#include <linux/module.h>
#include <linux/netdevice.h>
#include <linux/nsproxy.h>
#include <linux/rtnetlink.h>
#include <net/ipv6.h>
#include <rdma/ib_verbs.h>
#include <rdma/iw_cm.h>

#include "live.h"

static char *driver;
module_param(driver, charp, 0444);
MODULE_PARM_DESC(driver, "rxe, siw or card: lets the tests change this host's network");

#define FIRST		"198.51.100.1"
#define SECOND		"198.51.100.2"
#define NOBODY		"198.51.100.99"
#define GLOBAL		"2001:db8:1::1"
#define LINK_LOCAL	"fe80::1"
#define OTHER		"198.51.100.129"
#define OTHER_PEER	"198.51.100.130"
#define OTHER_GLOBAL	"2001:db8:2::1"
#define ON_VLAN		"203.0.113.129"
#define UNROUTED	"203.0.113.1"

/* The suite's interfaces: kunit0 has a device, kunit1 has none. */
#define SET_UP \
	"ip -batch - <<END\n" \
	"link add kunit0 type dummy\n link set kunit0 addrgenmode none\n link set kunit0 up\n" \
	"address add " FIRST "/25 dev kunit0\n address add " SECOND "/25 dev kunit0\n" \
	"address add " GLOBAL "/64 dev kunit0 nodad\n" \
	"address add " LINK_LOCAL "/64 dev kunit0 nodad\n" \
	"link add kunit1 up type dummy\n address add " OTHER "/25 dev kunit1\n" \
	"END\n" \
	"rdma link add kunit0 type $1 netdev kunit0"
#define TEAR_DOWN	"rdma link delete kunit0; ip link delete kunit0; ip link delete kunit1"

/* The script gets the driver as $1. */
static int run_script(const char *script)
{
	return fx_run("set -- %s; %s", driver, script);
}

KUNIT_DEFINE_ACTION_WRAPPER(run_later, run_script, const char *);

/* Runs @script now, and @undo at the end or on undo_now(). */
static void change(struct kunit *test, const char *script, const char *undo)
{
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, run_later, (void *)undo), 0);
	KUNIT_ASSERT_EQ_MSG(test, run_script(script), 0, "%s", script);
}

static void undo_now(struct kunit *test, const char *undo)
{
	kunit_release_action(test, run_later, (void *)undo);
}

static const char add_device[] = "rdma link add kunit1 type $1 netdev kunit1";
static const char delete_device[] = "rdma link delete kunit1";

static enum smbdirect_fabric own_fabric(void)
{
	return strcmp(driver, "siw") ? SMBDIRECT_FABRIC_IB : SMBDIRECT_FABRIC_IWARP;
}

/* siw listens only in the namespace of the calling task. */
#define CALL_IN(net, call) ({					\
	struct nsproxy *__home = current->nsproxy, __away = *__home;\
	void *__result;						\
								\
	__away.net_ns = (net);					\
	if (own_fabric() == SMBDIRECT_FABRIC_IWARP)		\
		current->nsproxy = &__away;			\
	__result = (call);					\
	current->nsproxy = __home;				\
	__result;						\
})

static struct smbdirect_listener *listen_on(struct kunit *test, struct net *net,
					    const char *host, u32 flags)
{
	struct smbdirect_options options = { .flags = flags };
	struct sockaddr *addr = fx_parse(test, host, 0);

	return fx_own_listener(test,
			       CALL_IN(net, smbdirect_listener_create(net, addr, 0, &options)));
}

static long try_host(struct kunit *test, struct net *net, const char *host)
{
	return fx_connect_error(net, NULL, fx_parse(test, host, 0), NULL);
}

/* RoCE learns of a new address in a work item, so the first tries may fail. */
static struct fx_pair reach(struct kunit *test, struct net *net,
			    struct smbdirect_listener *listener, const char *from, const char *host)
{
	struct sockaddr *local = from ? fx_parse(test, from, 0) : NULL;
	struct sockaddr *peer = fx_parse(test, host, 0);
	struct fx_pair pair = { listener };
	struct sockaddr_storage seen;
	int tries = 20;

	for (;;) {
		pair.client = smbdirect_conn_connect(net, local, peer, NULL);
		if (!IS_ERR(pair.client) || !--tries)
			break;
		msleep(100);
	}
	fx_own_conn(test, pair.client);
	pair.server = fx_accept(test, listener);
	fx_ping(test, pair.client, pair.server);
	smbdirect_conn_getsockname(pair.server, &seen);
	KUNIT_EXPECT_STREQ(test, host_text(test, &seen), host_text(test, peer));
	return pair;
}

static const char *const hosts[] = { FIRST, SECOND, GLOBAL, LINK_LOCAL "%kunit0" };

static const struct scope_case {
	const char *desc;
	const char *bound;
	u32 flags;
	bool reached[ARRAY_SIZE(hosts)];
} scope_cases[] = {
	{ "one IPv4 address of two", SECOND, 0, { 0, 1, 0, 0 } },
	{ "a global IPv6 address", GLOBAL, 0, { 0, 0, 1, 0 } },
	{ "a link-local IPv6 address", LINK_LOCAL "%kunit0", 0, { 0, 0, 0, 1 } },
	{ "the IPv4 wildcard", "0.0.0.0", 0, { 1, 1, 0, 0 } },
	{ "the IPv6 wildcard", "::", 0, { 0, 0, 1, 1 } },
	{ "the IPv4 wildcard, dual stack", "0.0.0.0", SMBDIRECT_OPT_DUAL_STACK, { 1, 1, 1, 1 } },
	{ "the IPv6 wildcard, dual stack", "::", SMBDIRECT_OPT_DUAL_STACK, { 1, 1, 1, 1 } },
};

KUNIT_ARRAY_PARAM_DESC(scope, scope_cases, desc);

static void listener_serves_exactly_its_addresses(struct kunit *test)
{
	const struct scope_case *c = test->param_value;
	struct smbdirect_listener *listener = listen_on(test, &init_net, c->bound, c->flags);
	int i;

	for (i = 0; i < ARRAY_SIZE(hosts); i++) {
		if (c->reached[i])
			reach(test, &init_net, listener, NULL, hosts[i]);
		else
			KUNIT_EXPECT_EQ_MSG(test, try_host(test, &init_net, hosts[i]),
					    -ECONNREFUSED,
					    "%s", hosts[i]);
	}
}

static void connection_comes_from_the_chosen_address(struct kunit *test)
{
	struct smbdirect_listener *listener = listen_on(test, &init_net, FIRST, 0);
	struct sockaddr_storage seen;
	int i;

	for (i = 0; i < 2; i++) {
		smbdirect_conn_getpeername(reach(test, &init_net, listener, hosts[i], FIRST).server,
					   &seen);
		KUNIT_EXPECT_STREQ(test, host_text(test, &seen), hosts[i]);
	}
	KUNIT_EXPECT_EQ(test, fx_connect_error(&init_net, fx_parse(test, GLOBAL, 0),
					       fx_parse(test, FIRST, 0), NULL), -EAFNOSUPPORT);
}

static int connect_to_nobody(void *arg)
{
	struct sockaddr **peer = arg;

	return fx_connect_error(&init_net, NULL, *peer, OPTIONS(.connect_timeout = FX_PATIENCE));
}

static void unreachable_peers_give_their_own_errors(struct kunit *test)
{
	struct sockaddr *nobody = fx_parse(test, NOBODY, 0);
	struct fx_worker *worker;

	KUNIT_EXPECT_EQ(test, try_host(test, &init_net, UNROUTED), -ENETUNREACH);
	KUNIT_EXPECT_EQ(test, try_host(test, &init_net, OTHER), -ENODEV);
	KUNIT_EXPECT_EQ(test, fx_listen_error(&init_net, fx_parse(test, OTHER, 0), 0, NULL),
			-ENODEV);

	worker = fx_spawn(test, connect_to_nobody, &nobody, sizeof(nobody));
	fx_wait_blocked(test, worker);
	fx_kill(worker);
	KUNIT_EXPECT_EQ(test, fx_join(test, worker), -EINTR);
}

/* siw's own TCP connect would go on for two minutes, and hold the device. */
static void abandoned_connect_lets_go_of_its_device(struct kunit *test)
{
	unsigned long start;

	change(test, add_device, delete_device);
	KUNIT_EXPECT_EQ(test, fx_connect_error(&init_net, NULL, fx_parse(test, OTHER_PEER, 0),
					       OPTIONS(.connect_timeout = HZ / 4)), -EHOSTUNREACH);
	start = jiffies;
	undo_now(test, delete_device);
	KUNIT_EXPECT_LT(test, jiffies - start, FX_PATIENCE);
}

static void link_that_is_down_is_named_as_the_cause(struct kunit *test)
{
	struct sockaddr *own = fx_parse(test, OTHER, 0);
	struct smbdirect_device_info info;

	change(test, add_device, delete_device);
	change(test, "ip link set kunit1 down", "ip link set kunit1 up");
	KUNIT_EXPECT_EQ(test, try_host(test, &init_net, OTHER_PEER), -ENETDOWN);
	fx_wait_until(test, !smbdirect_device_by_addr(&init_net, own, 0, &info) && !info.active);
}

static void devices_are_listed_with_limits_and_addresses(struct kunit *test)
{
	struct smbdirect_device_info *infos = kunit_kcalloc(test, 8, sizeof(*infos), GFP_KERNEL);
	struct sockaddr_storage *addrs = kunit_kcalloc(test, 8, sizeof(*addrs), GFP_KERNEL);
	unsigned int count = smbdirect_device_list(&init_net, NULL, 0), i, j;
	struct smbdirect_device_info *info = infos;
	struct ib_device_attr attrs;

	KUNIT_ASSERT_TRUE(test, infos && addrs && count >= 2 && count < 8);
	KUNIT_EXPECT_EQ(test, smbdirect_device_list(&init_net, infos, 1), count);
	KUNIT_EXPECT_STREQ(test, infos[1].name, "");
	KUNIT_EXPECT_EQ(test, smbdirect_device_list(&init_net, infos, 8), count);
	while (strcmp(info->name, "kunit0"))
		KUNIT_ASSERT_LT(test, ++info - infos, count);

	attrs = fx_device(test, "kunit0")->attrs;
	KUNIT_EXPECT_STREQ(test, info->netdev, "kunit0");
	KUNIT_EXPECT_EQ(test, info->port, 1);
	KUNIT_EXPECT_EQ(test, info->fabric, own_fabric());
	KUNIT_EXPECT_TRUE(test, info->active);
	KUNIT_EXPECT_NULL(test, info->unusable);
	KUNIT_EXPECT_EQ(test, info->vendor_id, attrs.vendor_id);
	KUNIT_EXPECT_EQ(test, info->vendor_part_id, attrs.vendor_part_id);
	KUNIT_EXPECT_EQ(test, info->max_queue_depth, attrs.max_qp_wr);
	KUNIT_EXPECT_EQ(test, info->max_completions, attrs.max_cqe);
	KUNIT_EXPECT_EQ(test, info->max_send_sge, attrs.max_send_sge);
	KUNIT_EXPECT_EQ(test, info->max_read_sge, attrs.max_sge_rd);
	KUNIT_EXPECT_EQ(test, info->max_regions, attrs.max_mr);
	KUNIT_EXPECT_EQ(test, info->max_region_pages, attrs.max_fast_reg_page_list_len);
	KUNIT_EXPECT_EQ(test, info->max_initiator_depth, attrs.max_qp_init_rd_atom);
	KUNIT_EXPECT_EQ(test, info->max_responder_resources, attrs.max_qp_rd_atom);

	KUNIT_EXPECT_EQ(test, smbdirect_device_addresses(&init_net, info, NULL, 0), 4);
	KUNIT_EXPECT_EQ(test, smbdirect_device_addresses(&init_net, info, addrs, 1), 4);
	KUNIT_EXPECT_EQ(test, addrs[1].ss_family, AF_UNSPEC);
	KUNIT_ASSERT_EQ(test, smbdirect_device_addresses(&init_net, info, addrs, 8), 4);
	for (i = 0; i < ARRAY_SIZE(hosts); i++) {
		struct sockaddr *want = fx_parse(test, hosts[i], 0);

		for (j = 0; memcmp(&addrs[j], want, sizeof(struct sockaddr_in6)); j++)
			KUNIT_ASSERT_LT_MSG(test, j, 4, "%s is not listed", hosts[i]);
	}

	strscpy(info->name, "missing");
	KUNIT_EXPECT_EQ(test, smbdirect_device_addresses(&init_net, info, addrs, 8), -ENODEV);
}

static int look_up_under_rtnl(const char *name, enum smbdirect_fabric fabric,
			      struct smbdirect_device_info *info)
{
	int ret;

	rtnl_lock();
	ret = smbdirect_device_by_netdev(__dev_get_by_name(&init_net, name), fabric, info);
	rtnl_unlock();
	return ret;
}

static void devices_are_found_by_address_and_interface(struct kunit *test)
{
	enum smbdirect_fabric wrong = SMBDIRECT_FABRIC_IB + SMBDIRECT_FABRIC_IWARP - own_fabric();
	struct smbdirect_device_info info;
	int i;

	for (i = 0; i < ARRAY_SIZE(hosts); i++) {
		struct sockaddr *addr = fx_parse(test, hosts[i], 0);

		KUNIT_ASSERT_EQ(test, smbdirect_device_by_addr(&init_net, addr, 0, &info), 0);
		KUNIT_EXPECT_STREQ(test, info.name, "kunit0");
		KUNIT_EXPECT_EQ(test, smbdirect_device_by_addr(&init_net, addr, wrong, NULL),
				-ENODEV);
	}
	KUNIT_EXPECT_EQ(test,
			smbdirect_device_by_addr(&init_net, fx_parse(test, OTHER, 0), 0, NULL),
			-ENODEV);

	memset(&info, 0, sizeof(info));
	KUNIT_EXPECT_EQ(test, look_up_under_rtnl("kunit0", own_fabric(), &info), 0);
	KUNIT_EXPECT_STREQ(test, info.name, "kunit0");
	KUNIT_EXPECT_EQ(test, look_up_under_rtnl("kunit0", SMBDIRECT_FABRIC_ANY, NULL), 0);
	KUNIT_EXPECT_EQ(test, look_up_under_rtnl("kunit0", wrong, NULL), -ENODEV);
	KUNIT_EXPECT_EQ(test, look_up_under_rtnl("kunit1", SMBDIRECT_FABRIC_ANY, NULL), -ENODEV);
}

static void device_may_leave_while_its_handles_are_held(struct kunit *test)
{
	struct fx_worker *acceptor, *reader;
	struct fx_region region;
	struct fx_pair pair;

	change(test, add_device, delete_device);
	pair = reach(test, &init_net, listen_on(test, &init_net, OTHER, 0), NULL, OTHER);
	region = offer(test, &pair, fx_buffer(test, NULL, 100, 0), READ_WRITE);
	acceptor = fx_spawn_acceptor(test, pair.listener);
	reader = fx_spawn_reader(test, pair.server, 1, 1, 0);
	fx_wait_blocked(test, reader);

	undo_now(test, delete_device);
	KUNIT_EXPECT_EQ(test, look_up_under_rtnl("kunit1", SMBDIRECT_FABRIC_ANY, NULL), -ENODEV);
	KUNIT_EXPECT_EQ(test, fx_join(test, acceptor), -ENODEV);
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), smbdirect_conn_error(pair.server));
	KUNIT_EXPECT_FALSE(test, smbdirect_region_is_valid(region.handle));

	/* One end may hear of the other's departure first. */
	KUNIT_EXPECT_TRUE(test, fx_wait_ended(test, pair.client) == -ENODEV ||
				fx_wait_ended(test, pair.server) == -ENODEV);
}

KUNIT_DEFINE_ACTION_WRAPPER(release_net, put_net, struct net *);

static struct net *namespace_with(struct kunit *test, const char *interface)
{
	struct net *net, *found = NULL;

	rcu_read_lock();
	for_each_net_rcu(net)
		if (!found && dev_get_by_name_rcu(net, interface))
			found = maybe_get_net(net);
	rcu_read_unlock();
	KUNIT_ASSERT_NOT_NULL(test, found);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release_net, found), 0);
	return found;
}

/* It has the same address as the first, so only the namespace tells them apart. */
static void second_namespace_is_a_world_of_its_own(struct kunit *test)
{
	struct smbdirect_listener *inner, *outer;
	struct smbdirect_device_info info;
	struct net *net;

	change(test, "ip netns add kunit; ip -n kunit -batch - <<END\n"
		     "link set lo up\n link add kunit2 up type dummy\n"
		     "address add " FIRST "/25 dev kunit2\n"
		     "END\n"
		     "nsenter -n/run/netns/kunit rdma link add kunit2 type $1 netdev kunit2",
	       "nsenter -n/run/netns/kunit rdma link delete kunit2; ip netns delete kunit");
	net = namespace_with(test, "kunit2");
	KUNIT_ASSERT_EQ(test, smbdirect_device_by_addr(net, fx_parse(test, FIRST, 0), 0, &info), 0);
	KUNIT_EXPECT_STREQ(test, info.name, "kunit2");

	KUNIT_EXPECT_EQ(test, try_host(test, net, FIRST), -ECONNREFUSED);
	if (own_fabric() == SMBDIRECT_FABRIC_IWARP) {
		KUNIT_EXPECT_EQ(test, fx_listen_error(net, fx_parse(test, FIRST, 0), 0, NULL),
				-EOPNOTSUPP);
	}

	inner = listen_on(test, net, FIRST, 0);
	reach(test, net, inner, NULL, FIRST);
	KUNIT_EXPECT_EQ(test, try_host(test, &init_net, FIRST), -ECONNREFUSED);

	outer = listen_on(test, &init_net, FIRST, 0);
	reach(test, &init_net, outer, NULL, FIRST);
	reach(test, net, inner, NULL, FIRST);
	KUNIT_EXPECT_EQ(test, smbdirect_listener_poll(outer), 0);
}

static void expect_fabric(struct kunit *test, struct smbdirect_listener *listener,
			  const char *host, bool iwarp)
{
	struct fx_pair pair = reach(test, &init_net, listener, NULL, host);
	struct sockaddr_storage addr;

	smbdirect_conn_getpeername(pair.client, &addr);
	KUNIT_EXPECT_STREQ(test, addr_text(test, &addr),
			   addr_text(test, fx_parse(test, host, iwarp ? 5445 : 445)));
	KUNIT_EXPECT_EQ(test, smbdirect_conn_params(pair.server)->fabric,
			iwarp ? SMBDIRECT_FABRIC_IWARP : SMBDIRECT_FABRIC_IB);
	fx_close(test, pair.client);
	fx_close(test, pair.server);
}

static void each_fabric_has_its_port_beside_a_tcp_server(struct kunit *test)
{
	bool iwarp = own_fabric() == SMBDIRECT_FABRIC_IWARP;
	struct smbdirect_listener *listener;
	int round;

	fx_occupy_tcp(test, 445);
	listener = listen_on(test, &init_net, "0.0.0.0", 0);
	change(test, iwarp ? "rdma link add kunit1 type rxe netdev kunit1" :
			     "rdma link add kunit1 type siw netdev kunit1", delete_device);

	/* The other fabric's device came after the first listener, and before the next. */
	for (round = 0; round < 2; round++) {
		expect_fabric(test, listener, FIRST, iwarp);
		expect_fabric(test, listener, OTHER, !iwarp);
		fx_close_listener(test, listener);
		listener = listen_on(test, &init_net, "0.0.0.0", 0);
	}

	undo_now(test, delete_device);
	expect_fabric(test, listener, FIRST, iwarp);
}

static void tcp_server_may_start_after_us(struct kunit *test)
{
	struct smbdirect_listener *listener = listen_on(test, &init_net, "0.0.0.0", 0);

	fx_occupy_tcp(test, 445);
	reach(test, &init_net, listener, NULL, FIRST);
}

static int (*real_create_listen)(struct iw_cm_id *id, int backlog);
static unsigned int refused_wildcards;

/* As erdma does. */
static int listen_on_ipv4_alone(struct iw_cm_id *id, int backlog)
{
	const struct sockaddr_in6 *addr = (void *)&id->local_addr;

	if (addr->sin6_family == AF_INET)
		return real_create_listen(id, backlog);
	refused_wildcards += ipv6_addr_any(&addr->sin6_addr);
	return -EAFNOSUPPORT;
}

static void restore_listen(void *device)
{
	WRITE_ONCE(((struct ib_device *)device)->ops.iw_create_listen, real_create_listen);
}

static void card_without_ipv6_costs_no_other_address(struct kunit *test)
{
	struct smbdirect_listener *listener;
	struct ib_device *card;

	change(test, "rdma link add kunit1 type siw netdev kunit1", delete_device);
	change(test, "ip address add " OTHER_GLOBAL "/64 dev kunit1 nodad",
	       "ip address delete " OTHER_GLOBAL "/64 dev kunit1");
	card = fx_device(test, "kunit1");
	real_create_listen = card->ops.iw_create_listen;
	KUNIT_ASSERT_EQ(test, kunit_add_action(test, restore_listen, card), 0);
	WRITE_ONCE(card->ops.iw_create_listen, listen_on_ipv4_alone);

	KUNIT_EXPECT_EQ(test, fx_listen_error(&init_net, fx_parse(test, OTHER_GLOBAL, 0), 0, NULL),
			-EAFNOSUPPORT);
	KUNIT_EXPECT_EQ(test, fx_listen_error(&init_net, fx_parse(test, "::", 4445), 0, NULL), 0);
	listener = listen_on(test, &init_net, "0.0.0.0", SMBDIRECT_OPT_DUAL_STACK);
	reach(test, &init_net, listener, NULL, OTHER);
	reach(test, &init_net, listener, NULL, GLOBAL);
	/* Each wildcard would also be put to such a card that came later, and lose it. */
	KUNIT_EXPECT_EQ(test, refused_wildcards, 0);
}

static void wildcard_serves_a_vlan(struct kunit *test)
{
	static const char delete_vlan[] = "ip link delete kunit7";
	struct smbdirect_listener *listener;
	struct fx_pair before;

	listener = listen_on(test, &init_net, "0.0.0.0", SMBDIRECT_OPT_DUAL_STACK);
	before = reach(test, &init_net, listener, NULL, FIRST);
	change(test, "ip link add link kunit0 name kunit7 up type vlan id 7; "
		     "ip address add " ON_VLAN "/25 dev kunit7; "
		     "ip address add " OTHER_GLOBAL "/64 dev kunit7 nodad", delete_vlan);
	reach(test, &init_net, listener, NULL, ON_VLAN);
	reach(test, &init_net, listener, NULL, OTHER_GLOBAL);
	reach(test, &init_net, listener, NULL, FIRST);

	undo_now(test, delete_vlan);
	reach(test, &init_net, listener, NULL, FIRST);
	fx_ping(test, before.client, before.server);
}

#define MOVE(address, from, to) \
	"ip address delete " address " dev " from "; ip address add " address " dev " to

static void listener_follows_its_address(struct kunit *test)
{
	static const char back[] = MOVE(SECOND "/25", "kunit1", "kunit0") ";"
				   MOVE(GLOBAL "/64", "kunit1", "kunit0") " nodad";
	struct smbdirect_listener *named = listen_on(test, &init_net, SECOND, 0);
	struct smbdirect_listener *wildcard = listen_on(test, &init_net, "::", 0);

	/* For a while they are where no device is. */
	change(test, MOVE(SECOND "/25", "kunit0", "kunit1") ";"
		     MOVE(GLOBAL "/64", "kunit0", "kunit1") " nodad", back);
	KUNIT_EXPECT_PTR_EQ(test, smbdirect_listener_accept(named, FX_MOMENT), ERR_PTR(-EAGAIN));
	change(test, add_device, delete_device);
	reach(test, &init_net, named, NULL, SECOND);
	reach(test, &init_net, wildcard, NULL, GLOBAL);

	undo_now(test, back);
	reach(test, &init_net, named, NULL, SECOND);
	reach(test, &init_net, wildcard, NULL, GLOBAL);
}

static int set_up_network(struct kunit_suite *suite)
{
	return driver && run_script(SET_UP) ? -EIO : 0;
}

static void tear_down_network(struct kunit_suite *suite)
{
	if (driver)
		run_script(TEAR_DOWN);
}

static int need_driver(struct kunit *test)
{
	fx_need_user_space(test);
	if (!driver)
		kunit_skip(test, "the driver parameter is unset");
	return 0;
}

static struct kunit_case network_cases[] = {
	KUNIT_CASE(devices_are_listed_with_limits_and_addresses),
	KUNIT_CASE(devices_are_found_by_address_and_interface),
	KUNIT_CASE(connection_comes_from_the_chosen_address),
	KUNIT_CASE_PARAM(listener_serves_exactly_its_addresses, scope_gen_params),
	KUNIT_CASE(unreachable_peers_give_their_own_errors),
	KUNIT_CASE(abandoned_connect_lets_go_of_its_device),
	KUNIT_CASE(link_that_is_down_is_named_as_the_cause),
	KUNIT_CASE(device_may_leave_while_its_handles_are_held),
	KUNIT_CASE(second_namespace_is_a_world_of_its_own),
	KUNIT_CASE(each_fabric_has_its_port_beside_a_tcp_server),
	KUNIT_CASE(tcp_server_may_start_after_us),
	KUNIT_CASE(card_without_ipv6_costs_no_other_address),
	KUNIT_CASE(wildcard_serves_a_vlan),
	KUNIT_CASE(listener_follows_its_address),
	{}
};

static struct kunit_suite network_suite = {
	.name = "smbdirect_network",
	.suite_init = set_up_network,
	.suite_exit = tear_down_network,
	.init = need_driver,
	.test_cases = network_cases,
};

kunit_test_suite(network_suite);

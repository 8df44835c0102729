// SPDX-License-Identifier: GPL-2.0
/* /proc/net/smbdirect/, whose format Documentation/proc.rst promises. */

#include <linux/proc_fs.h>
#include <linux/rtnetlink.h>
#include <linux/seq_file.h>
#include <linux/seq_file_net.h>
#include <linux/slab.h>
#include <linux/string_choices.h>
#include <linux/string_helpers.h>

#include "../core/allow.h"
#include "../core/counters.h"
#include "../core/limits.h"
#include "../core/pernet.h"
#include "../core/quirks.h"
#include "../setup/backlog.h"
#include "../setup/listen.h"
#include "control.h"
#include "proc.h"

static const char * const fabric_names[] = {
	[SMBDIRECT_FABRIC_ANY] = "any",
	[SMBDIRECT_FABRIC_IB] = "ib",
	[SMBDIRECT_FABRIC_IWARP] = "iwarp",
};

/* @key brings its own leading space, unless it starts the line. */
static void put_text(struct seq_file *m, const char *key, const char *text)
{
	seq_printf(m, "%s=\"", key);
	seq_escape_str(m, text, ESCAPE_OCTAL | ESCAPE_NAP | ESCAPE_APPEND, "\"\\");
	seq_putc(m, '"');
}

static void put_ends(struct seq_file *m, bool passive, const union smbdirect_addr *local,
		     const union smbdirect_addr *peer, const char *device)
{
	seq_printf(m, " role=%s", passive ? "server" : "client");
	if (local->sa.sa_family)
		seq_printf(m, " local=%pISpc", local);
	else
		seq_puts(m, peer->sa.sa_family == AF_INET6 ? " local=[::]:0" : " local=0.0.0.0:0");
	if (peer->sa.sa_family)
		seq_printf(m, " peer=%pISpc", peer);
	put_text(m, " device", device);
}

#define PUT(m, from, member)	seq_put_decimal_ull(m, " " #member "=", (from)->member)

static int put_addresses(struct seq_file *m, const struct smbdirect_device_info *info)
{
	struct sockaddr_storage *addrs __free(kvfree) = NULL;
	struct net *net = seq_file_single_net(m);
	int count, i;

	count = max(smbdirect_device_addresses(net, info, NULL, 0), 0);
	addrs = kvcalloc(count, sizeof(*addrs), GFP_KERNEL);
	if (!addrs)
		return -ENOMEM;
	count = min(count, smbdirect_device_addresses(net, info, addrs, count));

	seq_puts(m, " addresses=\"");
	for (i = 0; i < count; i++)
		seq_printf(m, "%s%pISc", i ? "," : "", &addrs[i]);
	seq_putc(m, '"');
	return 0;
}

static int show_devices(struct seq_file *m, void *unused)
{
	struct smbdirect_device_info *all __free(kvfree) = NULL;
	struct net *net = seq_file_single_net(m);
	struct smbdirect_device_info *info;
	unsigned int count;
	int ret;

	count = smbdirect_device_list(net, NULL, 0);
	all = kvcalloc(count, sizeof(*all), GFP_KERNEL);
	if (!all)
		return -ENOMEM;
	count = min(count, smbdirect_device_list(net, all, count));

	for (info = all; count--; info++) {
		put_text(m, "device", info->name);
		seq_printf(m, " port=%u fabric=%s", info->port, fabric_names[info->fabric]);
		put_text(m, " netdev", info->netdev);
		seq_printf(m, " link=%s usable=%s", info->active ? "up" : "down",
			   str_yes_no(!info->unusable));
		put_text(m, " reason", info->unusable ?: "");
		ret = put_addresses(m, info);
		if (ret)
			return ret;
		PUT(m, info, max_queue_depth);
		PUT(m, info, max_completions);
		PUT(m, info, max_send_sge);
		PUT(m, info, max_read_sge);
		PUT(m, info, max_regions);
		PUT(m, info, max_region_pages);
		PUT(m, info, max_initiator_depth);
		PUT(m, info, max_responder_resources);
		seq_putc(m, '\n');
	}
	return 0;
}

static int show_interfaces(struct seq_file *m, void *unused)
{
	struct smbdirect_device_info info;
	struct net_device *netdev;
	int ret;

	rtnl_lock();
	for_each_netdev(seq_file_single_net(m), netdev) {
		ret = smbdirect_device_by_netdev(netdev, SMBDIRECT_FABRIC_ANY, &info);
		put_text(m, "netdev", netdev->name);
		seq_printf(m, " rdma=%s", str_yes_no(!ret));
		put_text(m, " device", ret == -ENODEV ? "" : info.name);
		put_text(m, " reason", ret == -ENODEV ?
			 "no RDMA device is bound to it or to an interface beneath it" :
			 info.unusable ?: "");
		seq_putc(m, '\n');
	}
	rtnl_unlock();
	return 0;
}

static int show_listeners(struct seq_file *m, void *unused)
{
	struct smbdirect_pernet *sn = smbdirect_pernet(seq_file_single_net(m));
	struct smbdirect_listener *listener;
	struct smbdirect_endpoint *endpoint;

	guard(mutex)(&sn->listeners_lock);
	list_for_each_entry(listener, &sn->listeners, net_node) {
		struct smbdirect_backlog *backlog = listener->backlog;

		guard(mutex)(&listener->endpoints.lock);
		guard(spinlock_irq)(&backlog->lock);
		if (backlog->error)
			continue;
		list_for_each_entry_reverse(endpoint, &listener->endpoints.list, node)
			seq_printf(m, "id=%u local=%pISpc fabric=%s backlog=%u pending=%u accepted=%llu refused=%llu\n",
				   listener->id, &endpoint->addr, fabric_names[endpoint->fabric],
				   backlog->limit, backlog->nr_children,
				   backlog->accepted, backlog->refused);
	}
	return 0;
}

static int show_waiting(struct seq_file *m, void *unused)
{
	struct smbdirect_pernet *sn = smbdirect_pernet(seq_file_single_net(m));
	struct smbdirect_listener *listener;
	struct smbdirect_target *target;
	int i;

	guard(mutex)(&sn->listeners_lock);
	list_for_each_entry(listener, &sn->listeners, net_node) {
		guard(mutex)(&listener->endpoints.lock);
		for (i = 0; i < ARRAY_SIZE(listener->endpoints.targets); i++) {
			target = &listener->endpoints.targets[i];
			if (!target->addr.sa.sa_family || !target->error)
				continue;
			seq_printf(m, "id=%u local=%pISpc fabric=%s error=%d", listener->id,
				   &target->addr, fabric_names[target->fabric], target->error);
			put_text(m, " reason", smbdirect_target_obstacle(target));
			seq_putc(m, '\n');
		}
	}
	return 0;
}

static void put_latency(struct seq_file *m, const char *name,
			const struct smbdirect_latency *latency)
{
	int i;

	seq_printf(m, " %s_sum_us=%llu %s=\"", name, latency->sum_us, name);
	for (i = 0; i < SMBDIRECT_LATENCY_BUCKETS; i++)
		seq_put_decimal_ull(m, i ? "," : "", latency->counts[i]);
	seq_putc(m, '"');
}

static void put_counters(struct seq_file *m, const struct smbdirect_stats *stats)
{
	const struct smbdirect_counter *counter;

	for (counter = smbdirect_counters; counter->name; counter++)
		seq_printf(m, " %s=%llu", counter->name, smbdirect_counter_in(stats, counter));
	put_latency(m, "transfer_latency", &stats->transfer_latency);
	put_latency(m, "keepalive_latency", &stats->keepalive_latency);
}

static void put_stats(struct seq_file *m, const struct smbdirect_stats *stats)
{
	put_counters(m, stats);
	PUT(m, stats, round_trip_us);
	PUT(m, stats, send_credits);
	PUT(m, stats, recv_credits);
	PUT(m, stats, recv_credit_target);
	PUT(m, stats, sends_pending);
	PUT(m, stats, delivered_messages);
	PUT(m, stats, unread_fragments);
	PUT(m, stats, unread_bytes);
	PUT(m, stats, regions_used);
	PUT(m, stats, regions_free);
	PUT(m, stats, send_buffers);
	PUT(m, stats, recv_buffers);
}

static void put_quirks(struct seq_file *m, const struct smbdirect_quirks *quirks)
{
	seq_puts(m, " quirks=\"");
	if (quirks)
		smbdirect_quirks_show(m, quirks);
	seq_putc(m, '"');
}

static int show_connections(struct seq_file *m, void *unused)
{
	struct smbdirect_pernet *sn = smbdirect_pernet(seq_file_single_net(m));
	struct smbdirect_stats stats;
	struct smbdirect_conn *conn;

	guard(mutex)(&smbdirect_conns_lock);
	list_for_each_entry(conn, &sn->conns, net_node) {
		const struct smbdirect_params *params = &conn->params;

		scoped_guard(spinlock_irq, &conn->lock) {
			seq_printf(m, "id=%u state=%s", conn->id,
				   smbdirect_state_name(conn->state));
			put_ends(m, conn->passive, &conn->local, &conn->peer, conn->device_name);
			put_quirks(m, conn->quirks);
		}
		seq_printf(m, " fabric=%s age_ms=%llu", fabric_names[params->fabric],
			   jiffies64_to_msecs(jiffies - conn->born));
		PUT(m, params, send_size);
		PUT(m, params, recv_size);
		PUT(m, params, max_send_message);
		PUT(m, params, max_recv_message);
		PUT(m, params, max_transfer_size);
		PUT(m, params, initiator_depth);
		PUT(m, params, responder_resources);
		PUT(m, params, tos);
		PUT(m, params, path_mtu);
		seq_put_decimal_ull(m, " keepalive_ms=",
				    jiffies_to_msecs(params->keepalive_interval));
		seq_put_decimal_ull(m, " path_timeout_ms=", jiffies_to_msecs(params->path_timeout));
		seq_put_decimal_ull(m, " max_recv_credits=", params->recv_credits);
		seq_put_decimal_ull(m, " memory=", smbdirect_budget_held(&conn->account));
		smbdirect_conn_stats(conn, &stats);
		put_stats(m, &stats);
		seq_putc(m, '\n');
	}
	return 0;
}

static int show_failures(struct seq_file *m, void *unused)
{
	struct smbdirect_pernet *sn = smbdirect_pernet(seq_file_single_net(m));
	struct smbdirect_failure *failure;

	guard(mutex)(&smbdirect_conns_lock);
	list_for_each_entry(failure, &sn->failures, node) {
		seq_printf(m, "id=%u time=%lld", failure->id, failure->time);
		put_ends(m, failure->passive, &failure->local, &failure->peer, failure->device);
		PUT(m, failure, count);
		seq_printf(m, " stage=%s error=%d cause=%s", failure->stage, failure->error,
			   smbdirect_cause_names[failure->cause]);
		put_text(m, " reason", failure->reason);
		seq_putc(m, '\n');
	}
	return 0;
}

static int show_totals(struct seq_file *m, void *unused)
{
	struct net *net = seq_file_single_net(m);
	struct smbdirect_total total;
	int i;

	guard(mutex)(&smbdirect_conns_lock);
	for (i = 0; i < 2; i++) {
		smbdirect_pernet_total(net, i, &total);
		seq_printf(m, "role=%s connects=%llu", i ? "server" : "client", total.connects);
		put_counters(m, &total.stats);
		seq_putc(m, '\n');
	}
	for (i = SMBDIRECT_CAUSE_SHUTDOWN + 1; i < SMBDIRECT_CAUSES; i++)
		seq_printf(m, "cause=%s %s=%llu\n", smbdirect_cause_names[i],
			   i < SMBDIRECT_FIRST_REFUSAL ? "failures" : "refusals",
			   smbdirect_pernet(net)->causes[i]);
	return 0;
}

/* The host's, and so the same in every namespace. */
static int show_budget(struct seq_file *m, void *unused)
{
	struct smbdirect_usage usage = smbdirect_budget_usage();

	seq_printf(m, "connections=%u max_connections=%u peers=%u max_connections_per_peer=%u",
		   usage.connections, smbdirect_max_connections(), usage.peers,
		   smbdirect_max_connections_per_peer());
	seq_printf(m, " memory=%llu reserved=%llu grown=%llu max_memory=%llu allow=\"",
		   usage.memory.used + usage.memory.reserved, usage.memory.reserved,
		   usage.grown, smbdirect_max_memory());
	smbdirect_allow_show(m);
	seq_puts(m, "\"\n");
	return 0;
}

static int __net_init proc_net_init(struct net *net)
{
	struct proc_dir_entry *dir = proc_net_mkdir(net, "smbdirect", net->proc_net);

	if (!dir)
		return -ENOMEM;
	if (proc_create_net_single("devices", 0444, dir, show_devices, NULL) &&
	    proc_create_net_single("interfaces", 0444, dir, show_interfaces, NULL) &&
	    proc_create_net_single("listeners", 0444, dir, show_listeners, NULL) &&
	    proc_create_net_single("waiting", 0444, dir, show_waiting, NULL) &&
	    proc_create_net_single("connections", 0444, dir, show_connections, NULL) &&
	    proc_create_net_single("budget", 0444, dir, show_budget, NULL) &&
	    proc_create_net_single("failures", 0444, dir, show_failures, NULL) &&
	    proc_create_net_single("totals", 0444, dir, show_totals, NULL) &&
	    smbdirect_control_create(dir))
		return 0;

	proc_remove(dir);
	return -ENOMEM;
}

static void __net_exit proc_net_exit(struct net *net)
{
	remove_proc_subtree("smbdirect", net->proc_net);
}

static struct pernet_operations net_ops = {
	.init = proc_net_init,
	.exit = proc_net_exit,
};

int smbdirect_proc_init(void)
{
	return register_pernet_subsys(&net_ops);
}

void smbdirect_proc_exit(void)
{
	unregister_pernet_subsys(&net_ops);
}

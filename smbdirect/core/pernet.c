// SPDX-License-Identifier: GPL-2.0
/* What each network namespace has: connections, listeners, recent failures and totals. */

#include <linux/slab.h>
#include <net/netns/generic.h>

#include "counters.h"
#include "pernet.h"

#define MAX_FAILURES	32
#define MAX_REFUSALS	8
#define REPEAT_SECONDS	60

DEFINE_MUTEX(smbdirect_conns_lock);

static unsigned int net_id;
static LIST_HEAD(namespaces);

struct smbdirect_pernet *smbdirect_pernet(struct net *net)
{
	return net_generic(net, net_id);
}

void smbdirect_pernet_add_conn(struct smbdirect_conn *conn)
{
	struct smbdirect_pernet *sn = smbdirect_pernet(conn->net);

	guard(mutex)(&smbdirect_conns_lock);
	conn->pernet = sn;
	list_add_tail(&conn->net_node, &sn->conns);
}

static void add_to_total(struct smbdirect_total *total, struct smbdirect_conn *conn)
{
	guard(spinlock_irq)(&conn->lock);
	smbdirect_counters_update(conn);
	total->connects += (conn->error ? conn->stage : conn->state) == SMBDIRECT_CONNECTED;
	smbdirect_counters_add(&total->stats, &conn->stats);
}

/* Its namespace may have gone, and then it is on no list. */
void smbdirect_pernet_del_conn(struct smbdirect_conn *conn)
{
	guard(mutex)(&smbdirect_conns_lock);
	if (list_empty(&conn->net_node))
		return;
	add_to_total(&conn->pernet->departed[conn->passive], conn);
	list_del_init(&conn->net_node);
}

/* Past connections and present ones, so that it never goes down. */
void smbdirect_pernet_total(struct net *net, bool passive, struct smbdirect_total *total)
{
	struct smbdirect_pernet *sn = smbdirect_pernet(net);
	struct smbdirect_conn *conn;

	lockdep_assert_held(&smbdirect_conns_lock);
	*total = sn->departed[passive];
	list_for_each_entry(conn, &sn->conns, net_node)
		if (conn->passive == passive)
			add_to_total(total, conn);
}

void smbdirect_pernet_rename_device(const char *old, const char *new)
{
	struct smbdirect_failure *failure;
	struct smbdirect_pernet *sn;
	struct smbdirect_conn *conn;

	guard(mutex)(&smbdirect_conns_lock);
	list_for_each_entry(sn, &namespaces, node) {
		list_for_each_entry(failure, &sn->failures, node)
			if (!strcmp(failure->device, old))
				strscpy(failure->device, new, sizeof(failure->device));
		list_for_each_entry(conn, &sn->conns, net_node) {
			guard(spinlock_irq)(&conn->lock);
			if (!strcmp(conn->device_name, old))
				strscpy(conn->device_name, new, sizeof(conn->device_name));
		}
	}
}

void smbdirect_pernet_add_listener(struct net *net, struct list_head *node)
{
	struct smbdirect_pernet *sn = smbdirect_pernet(net);

	guard(mutex)(&sn->listeners_lock);
	list_add_tail(node, &sn->listeners);
}

void smbdirect_pernet_del_listener(struct net *net, struct list_head *node)
{
	guard(mutex)(&smbdirect_pernet(net)->listeners_lock);
	list_del(node);
}

/* A failure can only displace one of its kind, and a refusal only one of its cause. */
static bool competes(const struct smbdirect_failure *old, const struct smbdirect_failure *new)
{
	return old->kind == new->kind &&
	       (new->kind != SMBDIRECT_FAILURE_REFUSED || old->cause == new->cause);
}

static bool is_repeated(const struct smbdirect_failure *old, const struct smbdirect_failure *new)
{
	return new->kind == SMBDIRECT_FAILURE_REFUSED && new->time - old->time < REPEAT_SECONDS &&
	       smbdirect_addr_equal(&old->peer, &new->peer);
}

static void drop_failure(struct smbdirect_failure *failure)
{
	lockdep_assert_held(&smbdirect_conns_lock);
	list_del(&failure->node);
	kfree(failure);
}

/* Returns false for a refusal that only adds to the count of an earlier one. */
bool smbdirect_pernet_add_failure(struct net *net, const struct smbdirect_failure *failure)
{
	int room = failure->kind == SMBDIRECT_FAILURE_REFUSED ? MAX_REFUSALS : MAX_FAILURES;
	struct smbdirect_pernet *sn = smbdirect_pernet(net);
	struct smbdirect_failure *copy, *old, *next;

	copy = kmemdup(failure, sizeof(*failure), GFP_KERNEL | __GFP_NOWARN);

	guard(mutex)(&smbdirect_conns_lock);
	sn->causes[failure->cause]++;
	if (!copy)
		return true;
	list_for_each_entry_safe_reverse(old, next, &sn->failures, node) {
		if (!competes(old, copy))
			continue;
		if (is_repeated(old, copy))
			copy->count += old->count;
		else if (--room > 0)
			continue;
		drop_failure(old);
	}
	list_add_tail(&copy->node, &sn->failures);
	return copy->count == 1;
}

static int __net_init lists_init(struct net *net)
{
	struct smbdirect_pernet *sn = smbdirect_pernet(net);

	mutex_init(&sn->listeners_lock);
	INIT_LIST_HEAD(&sn->conns);
	INIT_LIST_HEAD(&sn->failures);
	INIT_LIST_HEAD(&sn->listeners);

	guard(mutex)(&smbdirect_conns_lock);
	list_add(&sn->node, &namespaces);
	return 0;
}

/* Listeners and live connections hold their namespace, so none is left. */
static void __net_exit lists_exit(struct net *net)
{
	struct smbdirect_pernet *sn = smbdirect_pernet(net);
	struct smbdirect_failure *failure, *next;

	guard(mutex)(&smbdirect_conns_lock);
	list_del(&sn->node);
	while (!list_empty(&sn->conns))
		list_del_init(sn->conns.next);
	list_for_each_entry_safe(failure, next, &sn->failures, node)
		drop_failure(failure);
}

static struct pernet_operations net_ops = {
	.init = lists_init,
	.exit = lists_exit,
	.id = &net_id,
	.size = sizeof(struct smbdirect_pernet),
};

int smbdirect_pernet_init(void)
{
	return register_pernet_subsys(&net_ops);
}

void smbdirect_pernet_exit(void)
{
	unregister_pernet_subsys(&net_ops);
}

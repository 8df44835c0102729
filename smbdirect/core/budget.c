// SPDX-License-Identifier: GPL-2.0
/*
 * What connections hold: each, each peer's, and the whole host's.
 *
 * An incoming connection is admitted with a reservation. What it allocates is
 * charged, out of the reservation while that lasts, and settling gives back the
 * rest. A charge never fails, so an outgoing connection, which writeback may be
 * waiting for, only makes the room smaller for others.
 */

#include <linux/mm.h>
#include <linux/rbtree.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <net/net_namespace.h>

#include "../compat.h"
#include "budget.h"
#include "limits.h"

/* The most that a peer has to leave for others. */
#define MAX_COURTESY	SZ_256M

/*
 * A peer is one address, in IPv6 too. All the clients on a storage network share
 * a /64, so to count by prefix would let one of them shut out the rest.
 */
struct peer_key {
	struct in6_addr addr;
	u64 net;
	u64 link;	/* of a link-local address */
};

struct smbdirect_peer {
	struct rb_node node;
	struct peer_key key;
	unsigned int connections;
	u64 held;
};

/* Covers the two below, every peer and every account. */
static DEFINE_SPINLOCK(budget_lock);
static struct rb_root peers;
static struct smbdirect_usage host;

static struct smbdirect_peer *peer_of(const struct rb_node *node)
{
	return rb_entry(node, struct smbdirect_peer, node);
}

static int compare_peers(struct rb_node *a, const struct rb_node *b)
{
	return memcmp(&peer_of(a)->key, &peer_of(b)->key, sizeof(struct peer_key));
}

static u64 total(const struct smbdirect_holding *memory)
{
	return memory->used + memory->reserved;
}

static void adjust(struct smbdirect_account *account, s64 used, s64 reserved)
{
	lockdep_assert_held(&budget_lock);
	account->memory.used += used;
	account->memory.reserved += reserved;
	host.memory.used += used;
	host.memory.reserved += reserved;
	if (account->peer)
		account->peer->held += used + reserved;
}

void smbdirect_budget_charge(struct smbdirect_account *account, u64 bytes)
{
	guard(spinlock_irqsave)(&budget_lock);
	adjust(account, bytes, -min(bytes, account->memory.reserved));
}

void smbdirect_budget_uncharge(struct smbdirect_account *account, u64 bytes)
{
	guard(spinlock_irqsave)(&budget_lock);
	adjust(account, -bytes, 0);
}

/* Gives back what was reserved and not needed. */
void smbdirect_budget_settle(struct smbdirect_account *account)
{
	guard(spinlock_irqsave)(&budget_lock);
	adjust(account, 0, -account->memory.reserved);
}

/* Gives back all that is left, and the connection's place in the counts. */
void smbdirect_budget_close(struct smbdirect_account *account)
{
	struct smbdirect_peer *peer = account->peer;

	guard(spinlock_irqsave)(&budget_lock);
	adjust(account, -account->memory.used, -account->memory.reserved);
	if (!peer)
		return;

	host.connections--;
	if (--peer->connections)
		return;
	host.peers--;
	rb_erase(&peer->node, &peers);
	kfree(peer);
}

u64 smbdirect_budget_held(const struct smbdirect_account *account)
{
	guard(spinlock_irqsave)(&budget_lock);
	return total(&account->memory);
}

struct smbdirect_usage smbdirect_budget_usage(void)
{
	guard(spinlock_irqsave)(&budget_lock);
	return host;
}

static int check_counts(const struct smbdirect_peer *peer, struct smbdirect_refusal *refusal)
{
	unsigned int per_peer = smbdirect_max_connections_per_peer();
	unsigned int most = smbdirect_max_connections();

	lockdep_assert_held(&budget_lock);
	if (peer->connections >= per_peer)
		return smbdirect_refuse(refusal, SMBDIRECT_CAUSE_MAX_CONNECTIONS_PER_PEER,
					"max_connections_per_peer is %u, and this peer has %u",
					per_peer, peer->connections);
	if (host.connections >= most)
		return smbdirect_refuse(refusal, SMBDIRECT_CAUSE_MAX_CONNECTIONS,
					"max_connections is %u, and peers have %u",
					most, host.connections);
	return 0;
}

/*
 * The more a peer holds, the more room it has to leave, so that there is still
 * some for a newcomer when it is refused: a quarter as much of max_memory, and as
 * much again of what the host has available.
 */
static int check_memory(const struct smbdirect_peer *peer, u64 bytes,
			struct smbdirect_refusal *refusal)
{
	u64 available = (u64)si_mem_available() << PAGE_SHIFT;
	u64 most = smbdirect_max_memory();
	u64 room;

	lockdep_assert_held(&budget_lock);
	room = bytes + min_t(u64, peer->held / 4, MAX_COURTESY);
	if (total(&host.memory) + room > most)
		return smbdirect_refuse(refusal, SMBDIRECT_CAUSE_MAX_MEMORY,
					"max_memory is %llu KiB and %llu are held; this peer holds %llu, and needs %llu free",
					most >> 10, total(&host.memory) >> 10,
					peer->held >> 10, room >> 10);

	/* The rest of the host may have taken what max_memory would allow. */
	available -= min(available, host.memory.reserved);
	room = bytes + min_t(u64, peer->held, MAX_COURTESY) + smbdirect_spare_memory();
	if (available < room)
		return smbdirect_refuse(refusal, SMBDIRECT_CAUSE_LOW_MEMORY,
					"memory is short before max_memory: %llu KiB are available; this peer holds %llu, and needs %llu free",
					available >> 10, peer->held >> 10, room >> 10);
	return 0;
}

/*
 * Opens @account for a connection from @addr, with @bytes reserved. Returns
 * -EBUSY with the @refusal if a limit is in the way.
 */
int smbdirect_budget_admit(struct smbdirect_account *account, const struct net *net,
			   const union smbdirect_addr *addr, u64 bytes,
			   struct smbdirect_refusal *refusal)
{
	struct smbdirect_peer *fresh __free(kfree) = kzalloc_obj(*fresh, GFP_KERNEL);
	struct smbdirect_peer *peer;
	struct rb_node *known;
	int ret;

	if (!fresh)
		return -ENOMEM;
	fresh->key.addr = smbdirect_addr_as_v6(addr);
	fresh->key.net = net->net_cookie;
	if (addr->sa.sa_family == AF_INET6)
		fresh->key.link = addr->v6.sin6_scope_id;

	guard(spinlock_irqsave)(&budget_lock);
	known = rb_find_add(&fresh->node, &peers, compare_peers);
	peer = known ? peer_of(known) : fresh;
	ret = check_counts(peer, refusal) ?: check_memory(peer, bytes, refusal);
	if (ret) {
		if (!known)
			rb_erase(&fresh->node, &peers);
		return ret;
	}

	host.peers += !known;
	host.connections++;
	peer->connections++;
	*account = (struct smbdirect_account) { .peer = known ? peer : no_free_ptr(fresh) };
	adjust(account, 0, bytes);
	return 0;
}

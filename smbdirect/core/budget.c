// SPDX-License-Identifier: GPL-2.0
/*
 * What connections hold: each, each peer's, and the whole host's.
 *
 * An incoming connection is admitted with a reservation. What it allocates is
 * charged, out of the reservation while that lasts, and settling gives back the
 * rest. A charge never fails, so an outgoing connection, which writeback may be
 * waiting for, only makes the room smaller for others.
 *
 * What a connection holds once it is up is its floor. Beyond that it may hold as
 * much as is still free for growth, and no more. So each of n busy connections
 * gets 1/(n+1) of that room, and some is always left for the next.
 */

#include <linux/mm.h>
#include <linux/rbtree.h>
#include <linux/shrinker.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <net/net_namespace.h>

#include "../compat.h"
#include "budget.h"
#include "conn.h"
#include "limits.h"

/* The most that a peer has to leave for others. */
#define MAX_COURTESY	SZ_256M

#define TRIM_PERIOD	(5 * HZ)
#define GROWTH_PAUSE	(HZ / 10)
#define SQUEEZE_PAUSE	HZ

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

/* Covers the three below, every peer and every account. */
static DEFINE_SPINLOCK(budget_lock);
static struct rb_root peers;
static struct smbdirect_usage host;
static LIST_HEAD(grown_accounts);

static struct shrinker *shrinker;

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

static u64 growth_of(const struct smbdirect_account *account)
{
	lockdep_assert_held(&budget_lock);
	return account->trim ? account->memory.used - min(account->memory.used, account->floor) : 0;
}

static void note_growth(struct smbdirect_account *account, u64 before)
{
	u64 now = growth_of(account);

	lockdep_assert_held(&budget_lock);
	host.grown += now - before;
	if (before && !now)
		list_del(&account->grown_node);
	if (now && !before) {
		list_add_tail(&account->grown_node, &grown_accounts);
		queue_delayed_work(smbdirect_wq, account->trim, TRIM_PERIOD);
	}
}

static void adjust(struct smbdirect_account *account, s64 used, s64 reserved)
{
	u64 before = growth_of(account);

	lockdep_assert_held(&budget_lock);
	account->memory.used += used;
	account->memory.reserved += reserved;
	host.memory.used += used;
	host.memory.reserved += reserved;
	if (account->peer)
		account->peer->held += used + reserved;
	note_growth(account, before);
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

/* The connection is up, with no more than it needs. */
void smbdirect_budget_set_floor(struct smbdirect_account *account, struct delayed_work *trim)
{
	guard(spinlock_irqsave)(&budget_lock);
	adjust(account, 0, -account->memory.reserved);
	account->floor = account->memory.used;
	account->trim = trim;
}

static void move_floor(struct smbdirect_account *account, s64 bytes)
{
	lockdep_assert_held(&budget_lock);
	account->floor += bytes;
	account->memory.used += bytes;
	host.memory.used += bytes;
	if (account->peer)
		account->peer->held += bytes;
}

/* Charges, or gives back, memory that no trim can free. */
void smbdirect_budget_move_floor(struct smbdirect_account *account, s64 bytes)
{
	guard(spinlock_irqsave)(&budget_lock);
	move_floor(account, bytes);
}

static u64 available_memory(void)
{
	u64 available = (u64)si_mem_available() << PAGE_SHIFT;

	lockdep_assert_held(&budget_lock);
	return available - min(available, host.memory.reserved);
}

/* What is left of @most, and of the host's memory, once the peer has left its part to others. */
static u64 room_for(const struct smbdirect_account *account, u64 most, unsigned int shares)
{
	u64 held = account->peer ? account->peer->held : 0, available = available_memory();

	lockdep_assert_held(&budget_lock);
	most -= min(most, total(&host.memory) + min_t(u64, held / 4, MAX_COURTESY));
	available -= min(available, smbdirect_spare_memory() + min_t(u64, held, MAX_COURTESY));
	return min(most, div_u64(available, shares));
}

int smbdirect_conn_charge(struct smbdirect_conn *conn, size_t bytes)
{
	u64 most = smbdirect_max_memory();

	guard(spinlock_irqsave)(&budget_lock);
	/* A host that is short of memory must still be able to answer. */
	if (bytes > (bytes <= PAGE_SIZE ? most - min(most, total(&host.memory)) :
					  room_for(&conn->account, most, 1)))
		return -ENOBUFS;
	move_floor(&conn->account, bytes);
	return 0;
}
EXPORT_SYMBOL_GPL(smbdirect_conn_charge);

void smbdirect_conn_force_charge(struct smbdirect_conn *conn, size_t bytes)
{
	smbdirect_budget_move_floor(&conn->account, bytes);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_force_charge);

void smbdirect_conn_uncharge(struct smbdirect_conn *conn, size_t bytes)
{
	smbdirect_budget_move_floor(&conn->account, -(s64)bytes);
}
EXPORT_SYMBOL_GPL(smbdirect_conn_uncharge);

/* Growth leaves a quarter of max_memory to newcomers, and half of the host's room to the next. */
static u64 room_for_growth(const struct smbdirect_account *account)
{
	u64 most = smbdirect_max_memory();

	return room_for(account, most - most / 4, 2);
}

void smbdirect_budget_back_off(struct smbdirect_account *account)
{
	WRITE_ONCE(account->lean_until, get_jiffies_64() + GROWTH_PAUSE);
}

/* Reserves nothing: the room that growth leaves covers those who ask at once. */
bool smbdirect_budget_may_grow(struct smbdirect_account *account, u64 bytes)
{
	if (time_before64(get_jiffies_64(), READ_ONCE(account->lean_until)))
		return false;

	guard(spinlock_irqsave)(&budget_lock);
	if (growth_of(account) + bytes <= room_for_growth(account))
		return true;
	smbdirect_budget_back_off(account);
	return false;
}

/* Should a trim go down to the floor? Above its share, it then grows to that again. */
bool smbdirect_budget_wants_all(struct smbdirect_account *account)
{
	bool squeezed;

	guard(spinlock_irqsave)(&budget_lock);
	squeezed = account->squeezed;
	account->squeezed = false;
	return squeezed || growth_of(account) / 2 > room_for_growth(account);
}

void smbdirect_budget_trimmed(struct smbdirect_account *account)
{
	guard(spinlock_irqsave)(&budget_lock);
	if (growth_of(account))
		queue_delayed_work(smbdirect_wq, account->trim, TRIM_PERIOD);
}

static unsigned long count_growth(struct shrinker *unused, struct shrink_control *sc)
{
	guard(spinlock_irqsave)(&budget_lock);
	return host.grown >> PAGE_SHIFT ?: SHRINK_EMPTY;
}

/* Frees nothing itself: MRs need a card's firmware, and receives the peer. */
static unsigned long squeeze_growth(struct shrinker *unused, struct shrink_control *sc)
{
	struct smbdirect_account *account;
	unsigned long pages = 0;

	guard(spinlock_irqsave)(&budget_lock);
	if (list_empty(&grown_accounts))
		return SHRINK_STOP;
	while (pages < sc->nr_to_scan) {
		account = list_first_entry(&grown_accounts, typeof(*account), grown_node);
		list_rotate_left(&grown_accounts);
		pages += PFN_UP(growth_of(account));
		WRITE_ONCE(account->lean_until, get_jiffies_64() + SQUEEZE_PAUSE);
		if (!account->squeezed)
			mod_delayed_work(smbdirect_wq, account->trim, 0);
		account->squeezed = true;
	}
	sc->nr_scanned = pages;
	return 0;
}

int smbdirect_budget_init(void)
{
	shrinker = shrinker_alloc(0, KBUILD_MODNAME);
	if (!shrinker)
		return -ENOMEM;
	shrinker->count_objects = count_growth;
	shrinker->scan_objects = squeeze_growth;
	shrinker_register(shrinker);
	return 0;
}

void smbdirect_budget_exit(void)
{
	shrinker_free(shrinker);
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
	u64 available = available_memory();
	u64 most = smbdirect_max_memory();
	u64 room;

	lockdep_assert_held(&budget_lock);
	room = bytes + min_t(u64, peer->held / 4, MAX_COURTESY);
	if (total(&host.memory) + room > most)
		return smbdirect_refuse(refusal, SMBDIRECT_CAUSE_MAX_MEMORY,
					"max_memory is %llu KiB: %llu are in use, %llu of them by this client, which needs %llu free",
					most >> 10, total(&host.memory) >> 10,
					peer->held >> 10, room >> 10);

	/* The rest of the host may have taken what max_memory would allow. */
	room = bytes + min_t(u64, peer->held, MAX_COURTESY) + smbdirect_spare_memory();
	if (available < room)
		return smbdirect_refuse(refusal, SMBDIRECT_CAUSE_LOW_MEMORY,
					"the host is short of memory, whatever max_memory allows: %llu KiB are available; this client has %llu, and needs %llu free",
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

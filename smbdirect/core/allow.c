// SPDX-License-Identifier: GPL-2.0
/* The module parameters "allow" and "closed": from whom listeners take connections. */

#include <linux/inet.h>
#include <linux/moduleparam.h>
#include <linux/seq_file.h>
#include <linux/spinlock.h>
#include <linux/sysfs.h>

#include "allow.h"

#define MAX_PREFIXES	256
/* Below a page, at which sysfs cuts a write short without a word. */
#define MAX_TEXT	4000
#define MAX_ENTRY	(INET6_ADDRSTRLEN + sizeof("/128"))
#define SEPARATORS	", \t\r\n"
#define MAPPED_BITS	96
#define MAX_CLOSED	256

/* IPv4 is kept in its mapped form. */
struct prefix {
	struct in6_addr addr;
	u8 bits;
};

/* Nothing is allocated: built in, parameters are set before the slab is up. */
struct allow_list {
	unsigned int count;
	struct prefix prefixes[MAX_PREFIXES];
	char text[MAX_TEXT + 2];	/* one over, to show that it did not fit */
};

static DEFINE_SPINLOCK(allow_lock);
static struct allow_list allowed;	/* written under both this lock and the parameters' */
static char closed[MAX_CLOSED];		/* the same */

bool smbdirect_is_closed(void)
{
	guard(spinlock)(&allow_lock);
	return *closed;
}

bool smbdirect_allowed(const union smbdirect_addr *peer)
{
	struct in6_addr addr = smbdirect_addr_as_v6(peer);
	const struct prefix *prefix;

	guard(spinlock)(&allow_lock);
	for (prefix = allowed.prefixes; prefix < allowed.prefixes + allowed.count; prefix++)
		/* ::/0 is all of IPv6, and none of IPv4. */
		if (ipv6_addr_v4mapped(&addr) == ipv6_addr_v4mapped(&prefix->addr) &&
		    ipv6_prefix_equal(&addr, &prefix->addr, prefix->bits))
			return true;
	return !allowed.count;
}

void smbdirect_allow_show(struct seq_file *m)
{
	guard(spinlock)(&allow_lock);
	seq_puts(m, allowed.text);
}

/* Returns NULL, or what is wrong with @entry. */
static const char *parse_prefix(char *entry, struct prefix *prefix)
{
	const char *address = strsep(&entry, "/"), *end;
	struct in6_addr addr;
	u8 most = 128, bits;
	__be32 v4;

	if (in4_pton(address, -1, (u8 *)&v4, -1, &end) && !*end) {
		ipv6_addr_set_v4mapped(v4, &addr);
		most -= MAPPED_BITS;
	} else if (!in6_pton(address, -1, addr.s6_addr, -1, &end) || *end) {
		return "is not an IPv4 or IPv6 address or prefix";
	}

	bits = most;
	if (entry && (kstrtou8(entry, 10, &bits) || bits > most))
		return "needs a prefix length from 0 to 32 for IPv4, or to 128 for IPv6";
	prefix->bits = 128 - most + bits;
	if (ipv6_addr_v4mapped(&addr) && prefix->bits < MAPPED_BITS)
		return "is IPv4-mapped, and so needs a prefix length from 96 to 128";
	ipv6_addr_prefix(&prefix->addr, &addr, prefix->bits);
	return NULL;
}

static void append_text(struct allow_list *list, const struct prefix *prefix)
{
	bool v4 = ipv6_addr_v4mapped(&prefix->addr);
	char *end = list->text + sizeof(list->text);
	char *at = list->text + strlen(list->text);

	if (list->count)
		at += scnprintf(at, end - at, ",");
	if (v4)
		at += scnprintf(at, end - at, "%pI4", &prefix->addr.s6_addr32[3]);
	else
		at += scnprintf(at, end - at, "%pI6c", &prefix->addr);
	if (prefix->bits < 128)
		scnprintf(at, end - at, "/%u", prefix->bits - (v4 ? MAPPED_BITS : 0));
}

static const char *add_entry(struct allow_list *list, const char *text, size_t length)
{
	char entry[MAX_ENTRY] = "";
	struct prefix prefix;
	const char *fault;

	if (length >= sizeof(entry))
		return "is too long for an address; put commas between addresses";
	memcpy(entry, text, length);
	fault = parse_prefix(entry, &prefix);
	if (fault)
		return fault;

	append_text(list, &prefix);
	if (list->count == MAX_PREFIXES || strlen(list->text) > MAX_TEXT)
		return "is past the limit of " __stringify(MAX_PREFIXES) " entries or "
		       __stringify(MAX_TEXT) " characters";
	list->prefixes[list->count++] = prefix;
	return NULL;
}

static int set_allow(const char *text, const struct kernel_param *param)
{
	static struct allow_list list;	/* under the parameters' lock */
	bool blank = !*skip_spaces(text);
	const char *fault;
	size_t length;

	if (strlen(text) > MAX_TEXT + strlen("\r\n")) {
		pr_err("smbdirect: allow is unchanged: the list is past the limit of %u characters\n",
		       MAX_TEXT);
		return -EINVAL;
	}

	memset(&list, 0, sizeof(list));
	for (; *(text += strspn(text, SEPARATORS)); text += length) {
		length = strcspn(text, SEPARATORS);
		fault = add_entry(&list, text, length);
		if (fault) {
			pr_err("smbdirect: allow is unchanged: \"%*pEhp\" %s\n",
			       (int)min(length, MAX_ENTRY), text, fault);
			return -EINVAL;
		}
	}
	/* A script's "$A,$B" with neither set must not open the door. */
	if (!list.count && !blank) {
		pr_err("smbdirect: allow is unchanged: the list has commas but no address\n");
		return -EINVAL;
	}

	guard(spinlock)(&allow_lock);
	allowed = list;
	return 0;
}

static int get_allow(char *page, const struct kernel_param *param)
{
	return sysfs_emit(page, "%s\n", allowed.text);
}

static const struct kernel_param_ops allow_ops = {
	.set = set_allow,
	.get = get_allow,
};

module_param_cb(allow, &allow_ops, NULL, 0644);
MODULE_PARM_DESC(allow,
		 "IPv4 and IPv6 addresses or prefixes that may connect, with commas between them (default: empty, which allows all)");

static int set_closed(const char *text, const struct kernel_param *param)
{
	text = skip_spaces(text);
	guard(spinlock)(&allow_lock);
	/* A reason that is too long is cut short, since it must close RDMA all the same. */
	strscpy(closed, text, min(strcspn(text, "\r\n") + 1, sizeof(closed)));
	return 0;
}

static int get_closed(char *page, const struct kernel_param *param)
{
	return sysfs_emit(page, "%s\n", closed);
}

static const struct kernel_param_ops closed_ops = {
	.set = set_closed,
	.get = get_closed,
};

module_param_cb(closed, &closed_ops, NULL, 0644);
MODULE_PARM_DESC(closed,
		 "A reason to refuse every RDMA client; the loader sets it if an option is mistyped (default: empty)");

// SPDX-License-Identifier: GPL-2.0
/* /proc/net/smbdirect/sockets: what the transport cannot see of a connection's socket. */

#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/seq_file_net.h>

#include "sock.h"

#define NAME	"smbdirect/sockets"

/* Those that have a file. */
static LIST_HEAD(sockets);
static DEFINE_MUTEX(sockets_lock);

void sds_set_unread(struct sds_sock *sds, u32 bytes)
{
	if (bytes && !sds->unread)
		WRITE_ONCE(sds->unread_since, ktime_to_us(ktime_get()));
	else if (!bytes && sds->unread)
		WRITE_ONCE(sds->unread_wait,
			   sds->unread_wait + ktime_to_us(ktime_get()) - sds->unread_since);
	WRITE_ONCE(sds->unread, bytes);
}

void sds_status_add(struct sds_sock *sds)
{
	guard(mutex)(&sockets_lock);
	list_add_tail(&sds->status_node, &sockets);
}

void sds_status_remove(struct sds_sock *sds)
{
	guard(mutex)(&sockets_lock);
	list_del(&sds->status_node);
}

/* Takes no socket's lock, which a process can hold for as long as a page fault lasts. */
static int show_sockets(struct seq_file *m, void *unused)
{
	struct sds_sock *sds;
	u32 unread;
	u64 wait;

	guard(mutex)(&sockets_lock);
	list_for_each_entry(sds, &sockets, status_node) {
		struct sock *sk = sk_of(sds);

		if (!net_eq(sock_net(sk), seq_file_single_net(m)) ||
		    inet_sk_state_load(sk) != TCP_ESTABLISHED)
			continue;
		unread = READ_ONCE(sds->unread);
		wait = READ_ONCE(sds->unread_wait);
		if (unread)
			wait += ktime_to_us(ktime_get()) - READ_ONCE(sds->unread_since);
		seq_printf(m, "local=%pISpc peer=%pISpc inode=%llu unread=%u unread_wait_us=%llu",
			   &sds->local, &sds->peer, (u64)sock_i_ino(sk), unread, wait);
		seq_printf(m, " copied_bytes=%llu zeroed_bytes=%llu allocated_bytes=%llu\n",
			   READ_ONCE(sds->copied), READ_ONCE(sds->zeroed),
			   READ_ONCE(sds->allocated));
	}
	return 0;
}

static int __net_init status_net_init(struct net *net)
{
	return proc_create_net_single(NAME, 0444, net->proc_net, show_sockets, NULL) ? 0 : -ENOMEM;
}

static void __net_exit status_net_exit(struct net *net)
{
	remove_proc_entry(NAME, net->proc_net);
}

static struct pernet_operations net_ops = {
	.init = status_net_init,
	.exit = status_net_exit,
};

int sds_status_init(void)
{
	return register_pernet_subsys(&net_ops);
}

void sds_status_exit(void)
{
	unregister_pernet_subsys(&net_ops);
}

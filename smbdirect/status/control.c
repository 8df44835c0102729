// SPDX-License-Identifier: GPL-2.0
/* /proc/net/smbdirect/disconnect, which ends the connection whose id is written to it. */

#include <linux/capability.h>
#include <linux/seq_file.h>
#include <linux/seq_file_net.h>
#include <net/net_namespace.h>

#include "../core/conn.h"
#include "../core/pernet.h"
#include "control.h"

static int write_disconnect(struct file *file, char *text, size_t size)
{
	struct net *net = seq_file_single_net(file->private_data);
	struct smbdirect_conn *conn;
	u32 id;

	/* Of the opener, so that nobody can have a privileged program write for them. */
	if (!file_ns_capable(file, net->user_ns, CAP_NET_ADMIN))
		return -EPERM;
	if (kstrtou32(strim(text), 10, &id))
		return -EINVAL;

	guard(mutex)(&smbdirect_conns_lock);
	list_for_each_entry(conn, &smbdirect_pernet(net)->conns, net_node) {
		if (conn->id != id)
			continue;
		guard(spinlock_irq)(&conn->lock);
		if (!smbdirect_may_post(conn))
			return -EALREADY;
		smbdirect_fail_locked(conn, -ECONNABORTED, SMBDIRECT_CAUSE_DISCONNECTED,
				      "an administrator ended it (process %d)",
				      task_tgid_nr(current));
		return 0;
	}
	return -ENOENT;
}

static int show_nothing(struct seq_file *m, void *unused)
{
	return 0;
}

bool smbdirect_control_create(struct proc_dir_entry *dir)
{
	return proc_create_net_single_write("disconnect", 0666, dir, show_nothing,
					    write_disconnect, NULL);
}

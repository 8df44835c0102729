// SPDX-License-Identifier: GPL-2.0
/*
 * smbdirect_perf: ping and load between two hosts, for smbdirectctl. It uses
 * only the public API, and is meant to be read as an example of it.
 */

#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/nsproxy.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "perf.h"

struct perf_file {
	struct mutex lock;	/* one ioctl at a time */
	struct perf_server *server;
	struct smbdirect_conn *conn;
};

static int perf_listen(struct perf_file *pf, struct perf_ends *ends)
{
	struct perf_server *server;

	if (pf->server || pf->conn)
		return -EISCONN;

	server = perf_server_start(current->nsproxy->net_ns, &ends->local);
	if (IS_ERR(server))
		return PTR_ERR(server);
	pf->server = server;
	return 0;
}

static int perf_connect(struct perf_file *pf, struct perf_ends *ends)
{
	struct sockaddr *local = (struct sockaddr *)&ends->local;
	struct smbdirect_conn *conn;

	if (pf->server || pf->conn)
		return -EISCONN;

	conn = smbdirect_conn_connect(current->nsproxy->net_ns,
				      local->sa_family ? local : NULL,
				      (struct sockaddr *)&ends->peer,
				      &perf_options);
	if (IS_ERR(conn))
		return PTR_ERR(conn);
	pf->conn = conn;
	smbdirect_conn_getsockname(conn, &ends->local);
	return 0;
}

static int perf_dispatch(struct perf_file *pf, unsigned int cmd, void *arg)
{
	switch (cmd) {
	case PERF_LISTEN:
		return perf_listen(pf, arg);
	case PERF_ACCEPT:
		return pf->server ? perf_server_accept(pf->server, arg) : -EINVAL;
	case PERF_CONNECT:
		return perf_connect(pf, arg);
	case PERF_RUN:
		return pf->conn ? perf_client_run(pf->conn, arg) : -ENOTCONN;
	default:
		return -ENOTTY;
	}
}

static long perf_ioctl(struct file *file, unsigned int cmd, unsigned long addr)
{
	struct perf_file *pf = file->private_data;
	void __user *user = (void __user *)addr;
	void *arg;
	int ret;

	arg = memdup_user(user, _IOC_SIZE(cmd));
	if (IS_ERR(arg))
		return PTR_ERR(arg);

	ret = mutex_lock_interruptible(&pf->lock);
	if (!ret) {
		ret = perf_dispatch(pf, cmd, arg);
		mutex_unlock(&pf->lock);
	}
	if (!ret && copy_to_user(user, arg, _IOC_SIZE(cmd)))
		ret = -EFAULT;
	kfree(arg);
	return ret;
}

static int perf_open(struct inode *inode, struct file *file)
{
	struct perf_file *pf;

	if (!capable(CAP_NET_ADMIN))
		return -EPERM;

	pf = kzalloc_obj(*pf, GFP_KERNEL);
	if (!pf)
		return -ENOMEM;
	mutex_init(&pf->lock);
	file->private_data = pf;
	return nonseekable_open(inode, file);
}

static int perf_release(struct inode *inode, struct file *file)
{
	struct perf_file *pf = file->private_data;

	if (pf->server)
		perf_server_stop(pf->server);
	if (pf->conn)
		smbdirect_conn_close(pf->conn);
	mutex_destroy(&pf->lock);
	kfree(pf);
	return 0;
}

static const struct file_operations perf_fops = {
	.owner = THIS_MODULE,
	.open = perf_open,
	.release = perf_release,
	.unlocked_ioctl = perf_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice perf_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &perf_fops,
	.mode = 0600,
};
module_misc_device(perf_device);

MODULE_DESCRIPTION("SMB Direct ping and load test");
MODULE_LICENSE("GPL");

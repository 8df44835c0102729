// SPDX-License-Identifier: GPL-2.0
/* While this is loaded, ksmbd receives requests and handles none. Its transport stays well. */
#include <linux/module.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

static unsigned long ksmbd_wq;
module_param(ksmbd_wq, ulong, 0);
MODULE_PARM_DESC(ksmbd_wq, "The address of ksmbd's variable of that name");

static DECLARE_WAIT_QUEUE_HEAD(unloading);
static bool leaving;

static void occupy(struct work_struct *work)
{
	wait_event_idle(unloading, READ_ONCE(leaving));
}

static DECLARE_WORK(occupant, occupy);

static struct workqueue_struct *queue(void)
{
	return *(struct workqueue_struct **)ksmbd_wq;
}

/* The limit is for each CPU, so this needs a guest with one. */
static int __init hang_init(void)
{
	if (!ksmbd_wq || num_online_cpus() > 1)
		return -EINVAL;
	workqueue_set_max_active(queue(), 1);
	queue_work(queue(), &occupant);
	return 0;
}
module_init(hang_init);

static void __exit hang_exit(void)
{
	WRITE_ONCE(leaving, true);
	wake_up(&unloading);
	flush_work(&occupant);
	workqueue_set_max_active(queue(), WQ_DFL_ACTIVE);
}
module_exit(hang_exit);

MODULE_DESCRIPTION("Hangs ksmbd's SMB layer, for tests");
MODULE_LICENSE("GPL");

// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading. */

#include <linux/module.h>

#include "compat.h"
#include "core/conn.h"
#include "core/device.h"
#include "core/pernet.h"
#include "status/proc.h"

static int __init smbdirect_init(void)
{
	int ret;

	ret = smbdirect_pernet_init();
	if (ret)
		return ret;
	ret = smbdirect_proc_init();
	if (ret)
		goto err_pernet;

	/* Writeback may be waiting for a reconnect. */
	smbdirect_wq = alloc_workqueue("smbdirect", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!smbdirect_wq) {
		ret = -ENOMEM;
		goto err_proc;
	}
	ret = smbdirect_budget_init();
	if (ret)
		goto err_wq;
	ret = smbdirect_device_init();
	if (ret)
		goto err_budget;
	ret = smbdirect_mainline_init();
	if (ret)
		goto err_device;
	return 0;

err_device:
	smbdirect_device_exit();
err_budget:
	smbdirect_budget_exit();
err_wq:
	destroy_workqueue(smbdirect_wq);
err_proc:
	smbdirect_proc_exit();
err_pernet:
	smbdirect_pernet_exit();
	return ret;
}

static void __exit smbdirect_exit(void)
{
	smbdirect_mainline_exit();
	smbdirect_budget_exit();
	/* This waits for the teardowns that nobody else waited for. */
	destroy_workqueue(smbdirect_wq);
	smbdirect_device_exit();
	smbdirect_proc_exit();
	smbdirect_pernet_exit();
}

/* Built in, start after rdma_cm: it must hear of a new device before we do. */
late_initcall(smbdirect_init);
module_exit(smbdirect_exit);

MODULE_DESCRIPTION("SMB Direct (SMB over RDMA) transport");
MODULE_VERSION("1.2.0");
MODULE_LICENSE("GPL");

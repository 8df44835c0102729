// SPDX-License-Identifier: GPL-2.0
/* Sets "max ip connections" in a running ksmbd: Debian 12's ksmbd-tools lack the setting. */
#include <linux/module.h>

#include "server.h"

static unsigned long conf;
module_param(conf, ulong, 0);
MODULE_PARM_DESC(conf, "The address of ksmbd's server_conf");

static unsigned int limit;
module_param(limit, uint, 0);
MODULE_PARM_DESC(limit, "The most connections from one address");

static int __init ip_limit_init(void)
{
	if (!conf)
		return -EINVAL;
	((struct ksmbd_server_config *)conf)->max_ip_connections = limit;
	return 0;
}
module_init(ip_limit_init);

static void __exit ip_limit_exit(void)
{
}
module_exit(ip_limit_exit);

MODULE_DESCRIPTION("Sets ksmbd's limit for one address, for tests");
MODULE_LICENSE("GPL");

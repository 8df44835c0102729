// SPDX-License-Identifier: GPL-2.0
/*
 * The server runs until the module is removed, the client while it loads:
 *
 *	server# insmod smbdirect_echo.ko
 *	client# insmod smbdirect_echo.ko server=192.0.2.1 text=hello
 */

#include <linux/inet.h>
#include <linux/module.h>

#include "echo.h"

static char *server;
module_param(server, charp, 0);
MODULE_PARM_DESC(server, "The server's IPv4 address; without it, be the server");

static char *text = "hello";
module_param(text, charp, 0);
MODULE_PARM_DESC(text, "What the client sends, at most 256 bytes");

static int __init echo_init(void)
{
	struct sockaddr_storage addr = {};

	if (!server)
		return echo_server_start(&init_net);

	return inet_pton_with_scope(&init_net, AF_INET, server, NULL, &addr) ?:
	       echo_client(&init_net, (struct sockaddr *)&addr, text);
}
module_init(echo_init);

static void __exit echo_exit(void)
{
	if (!server)
		echo_server_stop();
}
module_exit(echo_exit);

MODULE_DESCRIPTION("An SMB Direct echo client and server");
MODULE_LICENSE("GPL");

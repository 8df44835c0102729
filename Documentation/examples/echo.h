/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _ECHO_H
#define _ECHO_H

#include <net/net_namespace.h>
#include <smbdirect/smbdirect.h>

#define ECHO_MAX	256

/* The server copies source to sink. Its reply is the length, as a __le32. */
struct echo_request {
	struct smbdirect_descriptor source;
	struct smbdirect_descriptor sink;
} __packed;

int echo_client(struct net *net, const struct sockaddr *server, const char *text);
int echo_server_start(struct net *net);
void echo_server_stop(void);

#endif /* _ECHO_H */

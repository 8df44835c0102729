/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_MAINLINE_SOCKET_H
#define _SMBDIRECT_MAINLINE_SOCKET_H

#include <linux/kref.h>
#include <linux/seq_file.h>
#include <net/sock.h>
#include <linux/smbdirect.h>
#include <smbdirect/smbdirect.h>

/* Only a record of settings, until it connects or listens. */
struct smbdirect_socket {
	struct smbdirect_conn *conn;
	bool accepted;			/* it came from a listener */
	bool prefixed;			/* the reader has had its length */
	struct smbdirect_socket_parameters parameters;

	struct kref ref;
	struct rcu_head rcu;
	spinlock_t lock;		/* orders shutdown with getting a handle */
	int error;			/* from before there was a handle */
	struct smbdirect_listener *listener;
	struct net *net;
	enum smbdirect_poll_context poll_context;
	struct sockaddr_storage local, peer;
};

struct smbdirect_conn *smbdirect_socket_hold_conn(struct smbdirect_socket *sock);

#endif /* _SMBDIRECT_MAINLINE_SOCKET_H */

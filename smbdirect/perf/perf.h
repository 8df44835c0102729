/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The test protocol. A request is a header and a body: the payload of an echo
 * or a send or a hash, or the descriptors of the others. Its answer is the same
 * header, followed by an echo's payload or the hash. Answers come in any order.
 * Whoever sees anything else ends the connection.
 */
#ifndef _SMBDIRECT_PERF_H
#define _SMBDIRECT_PERF_H

#include <smbdirect/smbdirect.h>

#include "../compat.h"
#include "ioctl.h"

#define PERF_MAGIC		0x31465250	/* "PRF1" */
#define PERF_MAX_DESCRIPTORS	256

struct perf_header {
	__le32 magic;
	__le32 operation;
	__le32 size;
	__le32 tag;
};

struct perf_server;

extern const struct smbdirect_options perf_options;

int perf_send(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
	      struct perf_header *header, void *body, size_t size, long timeout);
int perf_recv(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
	      void *buf, size_t size, long timeout);

u32 perf_hash(const void *buf, size_t size, u32 hash);

int perf_check_run(struct smbdirect_conn *conn, struct perf_run *run);
int perf_client_run(struct smbdirect_conn *conn, struct perf_run *run);

struct perf_server *perf_server_start(struct net *net,
				      struct sockaddr_storage *addr);
int perf_server_accept(struct perf_server *server, struct perf_ends *ends);
void perf_server_stop(struct perf_server *server);

#endif /* _SMBDIRECT_PERF_H */

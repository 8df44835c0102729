/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Takes the place of fs/smb/client/smbdirect.h before Linux 7.1. The names are
 * those that the rest of cifs uses, down to the members that it reaches for.
 */
#ifndef _SMBDIRECT_CONSUMERS_CIFS_H
#define _SMBDIRECT_CONSUMERS_CIFS_H

#include "cifsglob.h"
#include "compat.h"

#define cifs_rdma_enabled(server) ((server)->rdma)

/* The files of /proc/fs/cifs. They apply to later connections. */
extern int smbd_max_send_size, smbd_max_receive_size;
extern int smbd_send_credit_target, smbd_receive_credit_max;
extern int smbd_max_fragmented_recv_size, smbd_max_frmr_depth;
extern int smbd_keep_alive_interval, rdma_readwrite_threshold;

/* Lives as long as its server, through any number of connections. */
struct smbd_connection {
	/* The ceilings on rsize and wsize, in each place where some cifs looks. */
	struct {
		struct smbdirect_socket_parameters parameters;
	} socket;
	u32 max_fragmented_send_size, max_fragmented_recv_size, max_readwrite_size;
	u32 max_frmr_depth;
	u32 rdma_readwrite_threshold;

	spinlock_t lock;		/* for conn */
	struct smbdirect_conn *conn;	/* NULL between connections */
	bool prefixed;			/* the reader's place in a message */
};

struct smbd_buffer_descriptor_v1 {
	__le64 offset;
	__le32 token;
	__le32 length;
} __packed;

/* cifs fills a descriptor from what it takes for a struct ib_mr. */
struct smbd_mr {
	struct smbd_mr_keys {
		u64 iova;
		u32 rkey;
		u32 length;
	} *mr;
};

static inline void smbd_mr_fill_buffer_descriptor(const struct smbd_mr *mr,
						  struct smbd_buffer_descriptor_v1 *descriptor)
{
	descriptor->offset = cpu_to_le64(mr->mr->iova);
	descriptor->token = cpu_to_le32(mr->mr->rkey);
	descriptor->length = cpu_to_le32(mr->mr->length);
}

static inline const struct smbdirect_socket_parameters *
smbd_get_parameters(struct smbd_connection *smbd)
{
	return &smbd->socket.parameters;
}

struct smbd_connection *smbd_get_connection(struct TCP_Server_Info *server,
					    struct sockaddr *peer);
int smbd_reconnect(struct TCP_Server_Info *server);
void smbd_disconnect(struct TCP_Server_Info *server);
void smbd_destroy(struct TCP_Server_Info *server);

int smbd_recv(struct smbd_connection *smbd, struct msghdr *msg);
int smbd_send(struct TCP_Server_Info *server, int count,
	      struct smb_rqst *requests);

struct smbd_mr *smbd_register_mr(struct smbd_connection *smbd,
				 const struct iov_iter *iter, bool peer_writes,
				 bool local_invalidate);
void smbd_deregister_mr(struct smbd_mr *mr);

void smbd_show(struct seq_file *m, struct smbd_connection *smbd);

#endif /* _SMBDIRECT_CONSUMERS_CIFS_H */

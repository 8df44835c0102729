// SPDX-License-Identifier: GPL-2.0
/*
 * cifs before Linux 7.1, on the public API. This takes the place of
 * fs/smb/client/smbdirect.c; the edits in glue/ have the other changes.
 *
 * cifs registers memory and reads /proc while its reader thread may be
 * reconnecting, so each call works on its own reference to the connection.
 */
#include <linux/seq_file.h>
#include <smbdirect/smbdirect.h>

#include "upper.h"

#include "smbdirect.h"
#include "cifsproto.h"

/* 0 leaves a size to the transport. */
int smbd_max_send_size;
int smbd_max_receive_size;
int smbd_max_fragmented_recv_size;
int smbd_send_credit_target = 255;
int smbd_receive_credit_max = 255;
int smbd_keep_alive_interval = 120;	/* seconds */
int smbd_max_frmr_depth = 2048;		/* pages */
int rdma_readwrite_threshold = SZ_4K;

struct glue_region {
	struct smbd_mr handle;
	struct smbd_mr_keys keys;
	struct smbdirect_upper_region upper;
};

static struct smbdirect_conn *get_conn(struct smbd_connection *smbd)
{
	guard(spinlock)(&smbd->lock);
	return smbd->conn ? smbdirect_conn_get(smbd->conn) : NULL;
}

static void set_conn(struct smbd_connection *smbd, struct smbdirect_conn *conn)
{
	scoped_guard(spinlock, &smbd->lock)
		swap(smbd->conn, conn);
	if (conn)
		smbdirect_conn_close(conn);
}

static void set_limits(struct smbd_connection *smbd,
		       const struct smbdirect_params *params)
{
	u32 io_size = smbdirect_upper_io_size(params, max(smbd_max_frmr_depth, 0));

	smbd->max_fragmented_send_size = params->max_send_message;
	smbd->max_fragmented_recv_size = params->max_recv_message;
	smbd->max_readwrite_size = io_size;
	smbd->socket.parameters.max_fragmented_send_size = params->max_send_message;
	smbd->socket.parameters.max_fragmented_recv_size = params->max_recv_message;
	smbd->socket.parameters.max_read_write_size = io_size;
	smbd->max_frmr_depth = DIV_ROUND_UP(io_size, PAGE_SIZE);
	/* What is not offloaded has to fit in a message. */
	smbd->rdma_readwrite_threshold =
		min_t(u32, rdma_readwrite_threshold,
		      min(params->max_send_message, params->max_recv_message) - SZ_1K);
}

/* Each fabric has its own port. */
static struct smbdirect_conn *dial(struct TCP_Server_Info *server, const struct sockaddr *addr,
				   struct smbdirect_options *options)
{
	struct sockaddr_storage storage = {};
	struct sockaddr *peer = (struct sockaddr *)&storage;
	struct smbdirect_conn *conn;

	memcpy(&storage, addr, addr->sa_family == AF_INET6 ?
	       sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in));
	cifs_set_port(peer, 0);
	conn = smbdirect_upper_connect(cifs_net_ns(server), &server->srcaddr, &storage, options);
	if (conn != ERR_PTR(-ECONNREFUSED))
		return conn;

	/* Once it has any iWARP device, 6.12's own ksmbd serves every fabric on iWARP's port. */
	options->fabric = SMBDIRECT_FABRIC_IB;
	options->flags |= SMBDIRECT_OPT_TRIES_BOTH;
	cifs_set_port(peer, SMBDIRECT_PORT_IWARP);
	conn = smbdirect_upper_connect(cifs_net_ns(server), &server->srcaddr, &storage, options);
	return conn == ERR_PTR(-ENODEV) ? ERR_PTR(-ECONNREFUSED) : conn;
}

static int open_conn(struct smbd_connection *smbd,
		     struct TCP_Server_Info *server, const struct sockaddr *addr)
{
	struct smbdirect_options options = {
		.poll_context = SMBDIRECT_POLL_SOFTIRQ,
		.send_size = smbd_max_send_size,
		.recv_size = smbd_max_receive_size,
		.max_message_size = smbd_max_fragmented_recv_size,
		.send_credits = clamp(smbd_send_credit_target, 0, U16_MAX),
		.recv_credits = clamp(smbd_receive_credit_max, 0, U16_MAX),
		.keepalive_interval = clamp(smbd_keep_alive_interval, 0, INT_MAX / HZ) * HZ,
	};
	struct smbdirect_conn *conn;

	smbdirect_upper_settle(&options);
	conn = dial(server, addr, &options);
	if (IS_ERR(conn))
		return PTR_ERR(conn);

	set_limits(smbd, smbdirect_conn_params(conn));
	glue_publish_limits(server, smbd);
	smbd->prefixed = false;
	set_conn(smbd, conn);
	return 0;
}

struct smbd_connection *smbd_get_connection(struct TCP_Server_Info *server,
					    struct sockaddr *peer)
{
	struct smbd_connection *smbd = kzalloc_obj(*smbd, GFP_KERNEL);
	int err;

	if (!smbd)
		return ERR_PTR(-ENOMEM);

	spin_lock_init(&smbd->lock);
	err = open_conn(smbd, server, peer);
	if (err) {
		kfree(smbd);
		return ERR_PTR(err);
	}
	return smbd;
}

int smbd_reconnect(struct TCP_Server_Info *server)
{
	return open_conn(server->smbd_conn, server,
			 (struct sockaddr *)&server->dstaddr);
}

void smbd_disconnect(struct TCP_Server_Info *server)
{
	set_conn(server->smbd_conn, NULL);
}

/* Also called for a server that never had a connection, or uses TCP. */
void smbd_destroy(struct TCP_Server_Info *server)
{
	if (!server->smbd_conn)
		return;

	smbd_disconnect(server);
	kfree(xchg(&server->smbd_conn, NULL));
}

int smbd_recv(struct smbd_connection *smbd, struct msghdr *msg)
{
	struct smbdirect_conn *conn = get_conn(smbd);
	int ret;

	if (!conn)
		return -ENOTCONN;

	ret = smbdirect_upper_recv_response(conn, &smbd->prefixed, &msg->msg_iter);
	smbdirect_conn_put(conn);
	return ret;
}

static size_t header_size(const struct smb_rqst *request)
{
	size_t size = 0;

	for (unsigned int i = 0; i < request->rq_nvec; i++)
		size += request->rq_iov[i].iov_len;
	return size;
}

static int send_request(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
			const struct smb_rqst *request)
{
	struct iov_iter part;
	int ret = 0;

	iov_iter_kvec(&part, ITER_SOURCE, request->rq_iov, request->rq_nvec,
		      header_size(request));
	if (iov_iter_count(&part))
		ret = smbdirect_upper_request(conn, msg, &part);

	part = request->rq_iter;
	if (ret >= 0 && iov_iter_count(&part))
		ret = smbdirect_upper_request(conn, msg, &part);
	return min(ret, 0);
}

/* The requests of a compound make one message. */
int smbd_send(struct TCP_Server_Info *server, int count,
	      struct smb_rqst *requests)
{
	struct smbdirect_conn *conn = get_conn(server->smbd_conn);
	struct smbdirect_msg msg = {};
	int err = 0;

	if (!conn)
		return -EAGAIN;

	for (int i = 0; i < count; i++)
		msg.length += header_size(&requests[i]) +
			      iov_iter_count(&requests[i].rq_iter);
	for (int i = 0; i < count && !err; i++)
		err = send_request(conn, &msg, &requests[i]);

	if (err && msg.done)
		smbdirect_conn_shutdown(conn);
	smbdirect_conn_put(conn);
	/* The reader sees the end too, and reconnects. */
	return err == -ENOTCONN ? -EAGAIN : err;
}

/*
 * The iterator stays where it is, as with TCP. The transport knows whether the
 * server invalidated a region, so it does not need to be told what to expect.
 */
struct smbd_mr *smbd_register_mr(struct smbd_connection *smbd,
				 const struct iov_iter *iter, bool peer_writes,
				 bool local_invalidate)
{
	struct smbdirect_conn *conn = get_conn(smbd);
	struct iov_iter buffer = *iter;
	struct glue_region *region;
	int err = -ENOMEM;

	if (!conn)
		return NULL;

	region = kmalloc_obj(*region, GFP_NOIO);
	if (region)
		err = smbdirect_upper_register(conn, &region->upper, &buffer,
					       peer_writes);
	smbdirect_conn_put(conn);
	if (err) {
		kfree(region);
		return NULL;
	}

	region->keys.iova = le64_to_cpu(region->upper.desc.offset);
	region->keys.rkey = le32_to_cpu(region->upper.desc.token);
	region->keys.length = le32_to_cpu(region->upper.desc.length);
	region->handle.mr = &region->keys;
	return &region->handle;
}

void smbd_deregister_mr(struct smbd_mr *mr)
{
	struct glue_region *region = container_of(mr, struct glue_region, handle);

	smbdirect_upper_deregister(&region->upper);
	kfree(region);
}

/* Under a spinlock. The counters are in /proc/net/smbdirect/connections. */
void smbd_show(struct seq_file *m, struct smbd_connection *smbd)
{
	const struct smbdirect_socket_parameters *limits = &smbd->socket.parameters;
	struct smbdirect_conn *conn = get_conn(smbd);

	seq_printf(m, "\nSMBDirect protocol version: 0x100 transport status: %s",
		   conn && !smbdirect_conn_error(conn) ? "connected" : "disconnected");
	seq_printf(m, "\nConn max_fragmented_recv_size: %u max_fragmented_send_size: %u",
		   limits->max_fragmented_recv_size, limits->max_fragmented_send_size);
	seq_printf(m, "\nConn max_readwrite_size: %u rdma_readwrite_threshold: %u",
		   limits->max_read_write_size, smbd->rdma_readwrite_threshold);
	if (conn)
		smbdirect_conn_put(conn);
}

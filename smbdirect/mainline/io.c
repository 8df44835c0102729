// SPDX-License-Identifier: GPL-2.0
/* The kernel's <linux/smbdirect.h> on the public API: messages and bulk data. */

#include <linux/freezer.h>
#include <linux/mempool.h>

#include "../compat.h"
#include "../consumers/upper.h"
#include "socket.h"

/* Handles that writeback can count on. */
#define RESERVED_HANDLES	16

struct smbdirect_send_batch {
	struct smbdirect_msg msg;
};

static_assert(sizeof(struct smbdirect_send_batch) <= sizeof(struct smbdirect_send_batch_storage));
static_assert(sizeof(struct smbdirect_descriptor) ==
	      sizeof(struct smbdirect_buffer_descriptor_v1));

struct smbdirect_mr_io {
	struct smbdirect_upper_region upper;
};

static mempool_t *handles;

/* ksmbd gives up on a short read, so its thread has to freeze in here. */
static int recv_all(struct smbdirect_socket *sock, struct iov_iter *to)
{
	size_t wanted = iov_iter_count(to);
	int ret;

	do {
		try_to_freeze();
		ret = smbdirect_upper_recv(sock->conn, &sock->prefixed, to,
					   SMBDIRECT_UPPER_IDLE_TIMEOUT);
	} while (ret == -EAGAIN || (ret >= 0 && iov_iter_count(to)));

	if (ret >= 0 || (ret == -ERESTARTSYS && iov_iter_count(to) < wanted))
		return wanted - iov_iter_count(to);
	return ret;
}

/* cifs looks at its echo timer, a wish to reconnect and the freezer only between calls. */
int smbdirect_connection_recvmsg(struct smbdirect_socket *sock, struct msghdr *msg,
				 unsigned int flags)
{
	if (flags || iov_iter_rw(&msg->msg_iter) != READ)
		return -EINVAL;
	if (!sock->conn)
		return -ENOTCONN;
	if (sock->accepted)
		return recv_all(sock, &msg->msg_iter);
	return smbdirect_upper_recv_response(sock->conn, &sock->prefixed, &msg->msg_iter);
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connection_recvmsg, "SMBDIRECT");

int smbdirect_connection_send_iter(struct smbdirect_socket *sock, struct iov_iter *from,
				   unsigned int flags, bool invalidate, unsigned int token)
{
	if (flags || iov_iter_rw(from) != WRITE)
		return -EINVAL;
	if (!sock->conn)
		return -ENOTCONN;
	return smbdirect_upper_respond(sock->conn, from, invalidate, token);
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connection_send_iter, "SMBDIRECT");

struct smbdirect_send_batch *
smbdirect_init_send_batch_storage(struct smbdirect_send_batch_storage *storage,
				  bool invalidate, unsigned int token)
{
	struct smbdirect_send_batch *batch = (struct smbdirect_send_batch *)storage;

	batch->msg = (struct smbdirect_msg) { .invalidate = invalidate, .token = token };
	return batch;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_init_send_batch_storage, "SMBDIRECT");

/* cifs's way: a message in parts. @left counts this part and those to come. */
int smbdirect_connection_send_single_iter(struct smbdirect_socket *sock,
					  struct smbdirect_send_batch *batch,
					  struct iov_iter *from, unsigned int flags, u32 left)
{
	struct smbdirect_msg single = {};
	struct smbdirect_msg *msg = batch ? &batch->msg : &single;

	if (!sock->conn)
		return -ENOTCONN;
	/* Empty messages are the core's business. */
	if (!from)
		return flags || left ? -EINVAL : 0;
	if (flags || !left || (!batch && left != iov_iter_count(from)))
		return -EINVAL;

	if (msg->done && msg->done == msg->length)
		*msg = single;
	if (!msg->done)
		msg->length = left;
	if (left != msg->length - msg->done)
		return -EINVAL;
	return smbdirect_upper_request(sock->conn, msg, from);
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connection_send_single_iter, "SMBDIRECT");

/* A message is posted with its last byte; one that never got there is fatal. */
int smbdirect_connection_send_batch_flush(struct smbdirect_socket *sock,
					  struct smbdirect_send_batch *batch, bool is_last)
{
	if (is_last && batch && batch->msg.done && batch->msg.done < batch->msg.length)
		smbdirect_socket_shutdown(sock);
	return smbdirect_connection_send_wait_zero_pending(sock);
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connection_send_batch_flush, "SMBDIRECT");

/* Callers wait to get their buffers back, and those were copied. */
int smbdirect_connection_send_wait_zero_pending(struct smbdirect_socket *sock)
{
	return sock->conn && !smbdirect_conn_error(sock->conn) ? 0 : -ENOTCONN;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connection_send_wait_zero_pending, "SMBDIRECT");

int smbdirect_connection_rdma_xmit(struct smbdirect_socket *sock, void *buf, size_t length,
				   struct smbdirect_buffer_descriptor_v1 *descs,
				   size_t desc_bytes, bool is_read)
{
	if (!sock->conn)
		return -ENOTCONN;
	return smbdirect_upper_transfer(sock->conn, buf, length, descs, desc_bytes, is_read);
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connection_rdma_xmit, "SMBDIRECT");

/* @invalidate is cifs's guess at what the server will do; the core looks. */
struct smbdirect_mr_io *
smbdirect_connection_register_mr_io(struct smbdirect_socket *sock, struct iov_iter *iter,
				    bool peer_writes, bool invalidate)
{
	struct smbdirect_conn *conn = smbdirect_socket_hold_conn(sock);
	struct smbdirect_mr_io *handle;

	if (!conn)
		return NULL;

	/* The reserve may be refilled only by a reconnect, which waits for us. */
	while (!(handle = mempool_alloc(handles, GFP_NOWAIT)) && !smbdirect_conn_error(conn))
		memalloc_retry_wait(GFP_NOIO);
	if (handle && smbdirect_upper_register(conn, &handle->upper, iter, peer_writes)) {
		mempool_free(handle, handles);
		handle = NULL;
	}
	smbdirect_conn_put(conn);
	return handle;
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connection_register_mr_io, "SMBDIRECT");

void smbdirect_mr_io_fill_buffer_descriptor(struct smbdirect_mr_io *handle,
					    struct smbdirect_buffer_descriptor_v1 *desc)
{
	if (smbdirect_region_is_valid(handle->upper.region))
		memcpy(desc, &handle->upper.desc, sizeof(*desc));
	else
		memset(desc, 0xff, sizeof(*desc));
}
EXPORT_SYMBOL_NS_GPL(smbdirect_mr_io_fill_buffer_descriptor, "SMBDIRECT");

void smbdirect_connection_deregister_mr_io(struct smbdirect_mr_io *handle)
{
	smbdirect_upper_deregister(&handle->upper);
	mempool_free(handle, handles);
}
EXPORT_SYMBOL_NS_GPL(smbdirect_connection_deregister_mr_io, "SMBDIRECT");

int smbdirect_mainline_init(void)
{
	handles = mempool_create_kmalloc_pool(RESERVED_HANDLES, sizeof(struct smbdirect_mr_io));
	return handles ? 0 : -ENOMEM;
}

void smbdirect_mainline_exit(void)
{
	mempool_destroy(handles);
}

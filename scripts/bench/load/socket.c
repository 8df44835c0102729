// SPDX-License-Identifier: GPL-2.0
/*
 * The load over <linux/smbdirect.h>, whichever module provides it, with the
 * values that cifs and ksmbd pass and the calls that they make.
 */
#include "bench.h"

#include <net/sock.h>

#define STOCK_VALUES						\
	.keepalive_timeout_msec = 5 * MSEC_PER_SEC,		\
	.keepalive_interval_msec = 120 * MSEC_PER_SEC,		\
	.send_credit_target = 255, .recv_credit_max = 255,	\
	.max_recv_size = 1364, .max_send_size = 1364,		\
	.max_fragmented_recv_size = 173910

static const struct smbdirect_socket_parameters like_cifs = {
	STOCK_VALUES,
	.max_frmr_depth = 2048,
	.responder_resources = 32,
	.initiator_depth = 1,
	.negotiate_timeout_msec = 120 * MSEC_PER_SEC,
	.rdma_connect_timeout_msec = 5 * MSEC_PER_SEC,
	.resolve_route_timeout_msec = 5 * MSEC_PER_SEC,
	.resolve_addr_timeout_msec = 5 * MSEC_PER_SEC,
};

static const struct smbdirect_socket_parameters like_ksmbd = {
	STOCK_VALUES,
	.max_read_write_size = SZ_8M,
	.responder_resources = 1,
	.initiator_depth = 8,
	.negotiate_timeout_msec = 5 * MSEC_PER_SEC,
};

static struct smbdirect_socket *listener;
static struct bench_thread acceptor;

/* ksmbd asks for most informational lines and then drops them; cifs declines. */
static bool wanted(struct smbdirect_socket *sc, void *server, unsigned int level, unsigned int cls)
{
	return level == SMBDIRECT_LOG_ERR ||
	       (server && !(cls & (SMBDIRECT_LOG_INCOMING | SMBDIRECT_LOG_KEEP_ALIVE)));
}

static void print(struct smbdirect_socket *sc, const char *func, unsigned int line, void *server,
		  unsigned int level, unsigned int cls, struct va_format *text)
{
	if (level == SMBDIRECT_LOG_ERR)
		pr_err_ratelimited("%pV", text);
}

static struct smbdirect_socket *create(struct sockaddr_in *address, bool server)
{
	struct smbdirect_socket_parameters values = server ? like_ksmbd : like_cifs;
	struct smbdirect_socket *sc;
	int err;

	values.flags = address->sin_port == htons(BENCH_IWARP_PORT) ?
		       SMBDIRECT_FLAG_PORT_RANGE_ONLY_IW : SMBDIRECT_FLAG_PORT_RANGE_ONLY_IB;
	err = smbdirect_socket_create_kern(&init_net, &sc);
	if (err)
		return ERR_PTR(err);

	smbdirect_socket_set_logging(sc, server ? &listener : NULL, wanted, print);
	err = smbdirect_socket_set_initial_parameters(sc, &values);
	if (!err && server)
		err = smbdirect_socket_set_kernel_settings(sc, IB_POLL_WORKQUEUE,
							   GFP_KERNEL | __GFP_RETRY_MAYFAIL) ?:
		      smbdirect_socket_bind(sc, (struct sockaddr *)address) ?:
		      smbdirect_socket_listen(sc, 10);
	else if (!err)
		err = smbdirect_socket_set_kernel_settings(sc, IB_POLL_SOFTIRQ, GFP_KERNEL) ?:
		      smbdirect_connect_sync(sc, (struct sockaddr *)address);
	if (!err)
		return sc;
	smbdirect_socket_release(sc);
	return ERR_PTR(err);
}

static void accept_thread(struct bench_thread *thread)
{
	struct proto_accept_arg arg = {};

	while (arg.err != -EINVAL) {
		void *link = smbdirect_socket_accept(listener, MAX_SCHEDULE_TIMEOUT, &arg);

		if (link)
			bench_serve(&bench_socket, link);
	}
}

static int socket_listen(u16 port)
{
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(port) };

	listener = create(&any, true);
	if (IS_ERR(listener))
		return PTR_ERR(listener);
	if (!bench_start(&acceptor, accept_thread))
		return 0;
	smbdirect_socket_release(listener);
	return -ENOMEM;
}

static void socket_unlisten(void)
{
	smbdirect_socket_shutdown(listener);
	bench_join(&acceptor);
	smbdirect_socket_release(listener);
}

static void *socket_connect(struct sockaddr_in peer, const struct bench_load *load)
{
	return create(&peer, false);
}

static void socket_shutdown(void *link)
{
	smbdirect_socket_shutdown(link);
}

static void socket_release(void *link)
{
	smbdirect_socket_release(link);
}

static int socket_recv(void *link, void *buf, size_t len)
{
	struct kvec vec = { buf, len };
	struct msghdr msg = {};
	int got;

	iov_iter_kvec(&msg.msg_iter, ITER_DEST, &vec, 1, len);
	got = smbdirect_connection_recvmsg(link, &msg, 0);
	if (got < 0)
		return got;
	return got == len ? 0 : -EPROTO;
}

static int socket_next(void *link)
{
	__be32 len;
	int err;

	/* As cifs does, wait again when an idle connection's receive times out. */
	do {
		err = socket_recv(link, &len, sizeof(len));
	} while (err == -EAGAIN);
	return err ?: be32_to_cpu(len);
}

static int socket_request(void *link, struct bench_message *msg)
{
	struct smbdirect_send_batch_storage storage;
	struct kvec vec = { msg, sizeof(*msg) };
	struct smbdirect_send_batch *batch;
	struct iov_iter iter;
	int sent, err;

	if (!smbdirect_connection_is_connected(link))
		return -ENOTCONN;
	iov_iter_kvec(&iter, ITER_SOURCE, &vec, 1, vec.iov_len);
	batch = smbdirect_init_send_batch_storage(&storage, false, 0);
	do {
		sent = smbdirect_connection_send_single_iter(link, batch, &iter, 0, iter.count);
	} while (sent > 0 && iter.count);
	err = smbdirect_connection_send_batch_flush(link, batch, true);
	return smbdirect_connection_send_wait_zero_pending(link) ?: err ?: min(sent, 0);
}

static void *socket_expose(void *link, struct iov_iter *pages, bool writable,
			   struct smbdirect_buffer_descriptor_v1 *descriptor)
{
	void *region = smbdirect_connection_register_mr_io(link, pages, writable, false);

	if (region)
		smbdirect_mr_io_fill_buffer_descriptor(region, descriptor);
	return region;
}

static void socket_withdraw(void *link, void *region)
{
	smbdirect_connection_deregister_mr_io(region);
}

static int socket_transfer(void *link, void *buf, size_t len,
			   struct smbdirect_buffer_descriptor_v1 *descriptor, bool read)
{
	return smbdirect_connection_rdma_xmit(link, buf, len, descriptor, sizeof(*descriptor),
					      read);
}

static int socket_respond(void *link, struct bench_message *msg, void *data, size_t len)
{
	__be32 prefix = cpu_to_be32(sizeof(*msg) + len);
	struct kvec vecs[] = { { &prefix, sizeof(prefix) }, { msg, sizeof(*msg) }, { data, len } };
	struct iov_iter iter;
	int sent;

	iov_iter_kvec(&iter, ITER_SOURCE, vecs, len ? 3 : 2, sizeof(prefix) + sizeof(*msg) + len);
	sent = smbdirect_connection_send_iter(link, &iter, 0, bench_uses_rdma(msg->kind),
					      le32_to_cpu(msg->descriptor.token));
	return min(sent, 0);
}

const struct bench_transport bench_socket = {
	.name		= "socket",
	.listen		= socket_listen,
	.unlisten	= socket_unlisten,
	.connect	= socket_connect,
	.shutdown	= socket_shutdown,
	.release	= socket_release,
	.next		= socket_next,
	.recv		= socket_recv,
	.request	= socket_request,
	.expose		= socket_expose,
	.withdraw	= socket_withdraw,
	.transfer	= socket_transfer,
	.respond	= socket_respond,
};

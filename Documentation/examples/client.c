// SPDX-License-Identifier: GPL-2.0
/* Register two buffers, and ask the server to copy one to the other. */

#include <linux/slab.h>

#include "echo.h"

#define TIMEOUT		(60 * HZ)

static struct smbdirect_region *expose(struct smbdirect_conn *conn, void *buf, size_t len,
				       unsigned int access, struct smbdirect_descriptor *desc)
{
	struct kvec vec = { buf, len };
	unsigned int count = 1;
	struct iov_iter iter;

	iov_iter_kvec(&iter, access == SMBDIRECT_REMOTE_READ ? ITER_SOURCE : ITER_DEST,
		      &vec, 1, len);
	return smbdirect_region_register(conn, &iter, access, desc, &count, TIMEOUT);
}

/* Send the request, and wait for its reply. */
static int call(struct smbdirect_conn *conn, struct echo_request *request)
{
	__le32 reply;
	struct kvec out = { request, sizeof(*request) }, in = { &reply, sizeof(reply) };
	struct smbdirect_msg msg = {};
	struct iov_iter iter;
	ssize_t ret;

	iov_iter_kvec(&iter, ITER_SOURCE, &out, 1, out.iov_len);
	ret = smbdirect_conn_send(conn, &msg, &iter, 0, MAX_SCHEDULE_TIMEOUT);
	if (ret < 0)
		return ret;

	iov_iter_kvec(&iter, ITER_DEST, &in, 1, in.iov_len);
	ret = smbdirect_conn_recv(conn, NULL, &iter, MSG_WAITALL, TIMEOUT);
	if (ret < 0)
		return ret == -EAGAIN ? -ETIMEDOUT : ret;
	return ret == sizeof(reply) && reply == request->sink.length ? 0 : -EPROTO;
}

static int echo(struct smbdirect_conn *conn, char *from, char *to, size_t len)
{
	struct smbdirect_region *source, *sink;
	struct echo_request request;
	int ret;

	source = expose(conn, from, len, SMBDIRECT_REMOTE_READ, &request.source);
	if (IS_ERR(source))
		return PTR_ERR(source);

	sink = expose(conn, to, len, SMBDIRECT_REMOTE_WRITE, &request.sink);
	ret = PTR_ERR_OR_ZERO(sink);
	if (!ret) {
		ret = call(conn, &request);
		/* Answered or given up: only now are the buffers ours again. */
		smbdirect_region_deregister(sink);
	}
	smbdirect_region_deregister(source);
	return ret;
}

int echo_client(struct net *net, const struct sockaddr *server, const char *text)
{
	size_t len = strlen(text);
	/* The device uses these, so they cannot be on the stack. */
	char *from __free(kfree) = kstrdup(text, GFP_KERNEL);
	char *to __free(kfree) = kzalloc(len, GFP_KERNEL);
	struct smbdirect_conn *conn;
	int ret;

	if (!from || !to)
		return -ENOMEM;

	conn = smbdirect_conn_connect(net, NULL, server, NULL);
	if (IS_ERR(conn))
		return PTR_ERR(conn);

	ret = echo(conn, from, to, len);
	if (!ret)
		pr_info("the server said: %*pEhp\n", (int)len, to);
	smbdirect_conn_close(conn);
	return ret;
}

// SPDX-License-Identifier: GPL-2.0
/* Sending and receiving, as both ends do it. */

#include <linux/jhash.h>

#include "perf.h"

const struct smbdirect_options perf_options = {
	.max_message_size = sizeof(struct perf_header) + PERF_MAX_SIZE,
	.max_transfer_size = PERF_MAX_SIZE,
	/* Someone is watching, so notice a dead peer soon. */
	.negotiate_timeout = 10 * HZ,
	.keepalive_interval = 10 * HZ,
	.keepalive_timeout = 10 * HZ,
};

/* Send a header and a body as one message. */
int perf_send(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
	      struct perf_header *header, void *body, size_t size, long timeout)
{
	struct kvec parts[] = { { header, sizeof(*header) }, { body, size } };
	struct iov_iter from;
	ssize_t ret;

	iov_iter_kvec(&from, ITER_SOURCE, parts, size ? 2 : 1,
		      sizeof(*header) + size);
	ret = smbdirect_conn_send(conn, msg, &from, 0, timeout);
	if (ret < 0)
		return ret;
	if (iov_iter_count(&from)) {
		/* Half a message cannot be taken back. */
		smbdirect_conn_shutdown(conn);
		return -EAGAIN;
	}
	return 0;
}

/* Take the next @size bytes of a message; without @buf, drop them. */
int perf_recv(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
	      void *buf, size_t size, long timeout)
{
	struct kvec room = { buf, size };
	struct iov_iter to;
	ssize_t ret;

	/* With nothing left of this message, a receive would start the next. */
	if (!size)
		return 0;

	if (buf)
		iov_iter_kvec(&to, ITER_DEST, &room, 1, size);
	else
		iov_iter_discard(&to, ITER_DEST, size);
	ret = smbdirect_conn_recv(conn, msg, &to, MSG_WAITALL, timeout);
	if (ret < 0)
		return ret;
	if (ret == size)
		return 0;
	if (msg->done == msg->length)
		return -EBADMSG;
	return smbdirect_conn_error(conn) ?: -EAGAIN;
}

/* By blocks, so that a server can take a payload in parts of that size. */
u32 perf_hash(const void *buf, size_t size, u32 hash)
{
	size_t done;

	for (done = 0; done < size; done += PERF_MAX_ECHO)
		hash = jhash(buf + done, min_t(size_t, size - done, PERF_MAX_ECHO), hash);
	return hash;
}

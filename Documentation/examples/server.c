// SPDX-License-Identifier: GPL-2.0
/* Serve a few clients at once, each from a work item that a callback queues. */

#include <linux/in.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "echo.h"

static struct smbdirect_listener *listener;

static struct session {
	struct work_struct work;
	struct smbdirect_conn *conn;	/* NULL while the session is free */
	struct echo_request request;
	u32 received;			/* bytes of the request so far */
} sessions[4];

/* The callbacks are atomic, and may not call the API. */
static void conn_ready(void *context)
{
	struct session *session = context;

	queue_work(system_long_wq, &session->work);
}

static void listener_ready(void *context)
{
	for (int i = 0; i < ARRAY_SIZE(sessions); i++)
		conn_ready(&sessions[i]);
}

/* RDMA Read, RDMA Write, then Send with Invalidate. */
static int answer(struct smbdirect_conn *conn, const struct echo_request *request)
{
	void *buf __free(kfree) = kmalloc(ECHO_MAX, GFP_KERNEL);
	struct kvec vec = { buf, le32_to_cpu(request->source.length) };
	struct smbdirect_msg msg = {
		.invalidate = true,
		.token = le32_to_cpu(request->sink.token),
	};
	__le32 reply = request->source.length;
	struct iov_iter iter;
	ssize_t ret;

	if (!buf)
		return -ENOMEM;
	if (vec.iov_len > ECHO_MAX)	/* the peer chose it */
		return -EMSGSIZE;

	iov_iter_kvec(&iter, ITER_DEST, &vec, 1, vec.iov_len);
	ret = smbdirect_conn_rdma_read(conn, &iter, &request->source, 1, 0);
	if (ret)
		return ret;

	iov_iter_kvec(&iter, ITER_SOURCE, &vec, 1, vec.iov_len);
	ret = smbdirect_conn_rdma_write(conn, &iter, &request->sink, 1, 0);
	if (ret)
		return ret;

	vec = (struct kvec){ &reply, sizeof(reply) };
	iov_iter_kvec(&iter, ITER_SOURCE, &vec, 1, vec.iov_len);
	ret = smbdirect_conn_send(conn, &msg, &iter, 0, MAX_SCHEDULE_TIMEOUT);
	return ret < 0 ? ret : 0;
}

/* Take what has arrived, which may be only a part of a request. */
static int receive(struct session *session)
{
	struct kvec vec = { &session->request, sizeof(session->request) };
	struct smbdirect_msg msg;
	struct iov_iter iter;
	ssize_t ret;

	iov_iter_kvec(&iter, ITER_DEST, &vec, 1, vec.iov_len);
	iov_iter_advance(&iter, session->received);
	ret = smbdirect_conn_recv(session->conn, &msg, &iter, MSG_DONTWAIT, 0);
	if (ret < 0)
		return ret;
	if (msg.length != sizeof(session->request))
		return -EPROTO;

	session->received = msg.done < msg.length ? msg.done : 0;
	return session->received ? 0 : answer(session->conn, &session->request);
}

static void serve(struct work_struct *work)
{
	struct session *session = container_of(work, struct session, work);
	int ret;

	if (!session->conn) {
		struct smbdirect_conn *conn = smbdirect_listener_accept(listener, 0);

		if (IS_ERR(conn))
			return;
		session->conn = conn;
		session->received = 0;
		smbdirect_conn_set_notify(conn, conn_ready, session);
	}

	ret = receive(session);
	if (ret == -EAGAIN)
		return;		/* only after this is a callback certain to come */
	if (ret) {
		smbdirect_conn_close(session->conn);
		session->conn = NULL;
	}
	conn_ready(session);
}

int echo_server_start(struct net *net)
{
	/* Every IPv4 address; port 0 is the standard port of each fabric. */
	struct sockaddr_in any = { .sin_family = AF_INET };

	listener = smbdirect_listener_create(net, (struct sockaddr *)&any, 0, NULL);
	if (IS_ERR(listener))
		return PTR_ERR(listener);

	for (int i = 0; i < ARRAY_SIZE(sessions); i++)
		INIT_WORK(&sessions[i].work, serve);
	smbdirect_listener_set_notify(listener, listener_ready, NULL);
	listener_ready(NULL);	/* for a client that came before the callback */
	return 0;
}

void echo_server_stop(void)
{
	for (int i = 0; i < ARRAY_SIZE(sessions); i++) {
		disable_work_sync(&sessions[i].work);
		if (sessions[i].conn)
			smbdirect_conn_close(sessions[i].conn);
	}
	smbdirect_listener_close(listener);
}

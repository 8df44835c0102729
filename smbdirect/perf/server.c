// SPDX-License-Identifier: GPL-2.0
/*
 * The server. Transfers block, so each client has several workers, which take
 * turns to read a request and then serve it alongside the others.
 *
 * Clients are not authenticated. The server registers no memory, so they can
 * reach none; they get back only zeros and their own bytes; and what they can
 * make it allocate is fixed by the limits below.
 */

#include <linux/list.h>
#include <linux/mutex.h>
#include <linux/refcount.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>
#include <net/ipv6.h>

#include "perf.h"

#define PERF_MAX_CLIENTS	8
#define PERF_WORKERS		8
#define PERF_IDLE_TIMEOUT	(60 * HZ)

struct perf_server {
	struct smbdirect_listener *listener;
	struct workqueue_struct *wq;
	void *zeros;		/* never written */
	void *sink;		/* never read */
	void *mirror;		/* zeros, but while mirror_lock is held */
	struct mutex mirror_lock;
	struct mutex lock;	/* for sessions */
	struct list_head sessions;
};

struct perf_worker {
	struct work_struct work;
	struct perf_session *session;
	struct perf_header header;
	u32 body_size;
	union {
		u8 payload[PERF_MAX_ECHO];
		__le32 hash;
		struct smbdirect_descriptor descs[PERF_MAX_DESCRIPTORS];
	} body;
};

struct perf_session {
	struct list_head node;
	struct perf_server *server;
	struct smbdirect_conn *conn;
	struct mutex reader;	/* a connection has one reader at a time */
	refcount_t running;
	struct perf_worker workers[PERF_WORKERS];
};

static bool request_is_valid(const struct perf_header *header, u32 body_size)
{
	u32 size = le32_to_cpu(header->size);

	if (le32_to_cpu(header->magic) != PERF_MAGIC || size > PERF_MAX_SIZE)
		return false;

	switch (le32_to_cpu(header->operation)) {
	case PERF_ECHO:
		return body_size == size && size <= PERF_MAX_ECHO;
	case PERF_SEND:
	case PERF_HASH:
		return body_size == size;
	case PERF_READ:
	case PERF_WRITE:
	case PERF_MIRROR:
		return size && body_size &&
		       body_size <= sizeof_field(struct perf_worker, body.descs) &&
		       body_size % sizeof(struct smbdirect_descriptor) == 0;
	default:
		return false;
	}
}

static int read_and_hash(struct perf_worker *worker, struct smbdirect_msg *msg)
{
	u32 hash = 0, size;
	int ret = 0;

	while (!ret && msg->done < msg->length) {
		size = min_t(u32, msg->length - msg->done, sizeof(worker->body.payload));
		ret = perf_recv(worker->session->conn, msg, &worker->body, size, PERF_IDLE_TIMEOUT);
		hash = perf_hash(&worker->body, size, hash);
	}
	worker->body.hash = cpu_to_le32(hash);
	worker->body_size = sizeof(worker->body.hash);
	return ret;
}

static int read_request(struct perf_worker *worker)
{
	struct smbdirect_conn *conn = worker->session->conn;
	struct perf_header *header = &worker->header;
	struct smbdirect_msg msg;
	bool drop;
	int ret;

	ret = perf_recv(conn, &msg, header, sizeof(*header), PERF_IDLE_TIMEOUT);
	if (ret)
		return ret;
	worker->body_size = msg.length - msg.done;
	if (!request_is_valid(header, worker->body_size))
		return -EBADMSG;
	if (le32_to_cpu(header->operation) == PERF_HASH)
		return read_and_hash(worker, &msg);

	drop = le32_to_cpu(header->operation) == PERF_SEND;
	return perf_recv(conn, &msg, drop ? NULL : &worker->body,
			 worker->body_size, PERF_IDLE_TIMEOUT);
}

static int transfer(struct perf_worker *worker, bool read, void *buf, u64 offset)
{
	unsigned int count = worker->body_size / sizeof(worker->body.descs[0]);
	struct kvec vec = { buf, le32_to_cpu(worker->header.size) };
	struct perf_session *session = worker->session;
	struct iov_iter iter;

	/* The core checks the descriptors against the size. */
	iov_iter_kvec(&iter, read ? ITER_DEST : ITER_SOURCE, &vec, 1, vec.iov_len);
	if (read)
		return smbdirect_conn_rdma_read(session->conn, &iter,
						worker->body.descs, count, offset);
	return smbdirect_conn_rdma_write(session->conn, &iter,
					 worker->body.descs, count, offset);
}

static int mirror(struct perf_worker *worker)
{
	struct perf_server *server = worker->session->server;
	u32 size = le32_to_cpu(worker->header.size);
	int ret;

	ret = mutex_lock_interruptible(&server->mirror_lock);
	if (ret)
		return ret;
	ret = transfer(worker, true, server->mirror, 0) ?:
	      transfer(worker, false, server->mirror, size);
	memset(server->mirror, 0, size);
	mutex_unlock(&server->mirror_lock);
	return ret;
}

static int answer_request(struct perf_worker *worker)
{
	u32 operation = le32_to_cpu(worker->header.operation);
	bool has_body = operation == PERF_ECHO || operation == PERF_HASH;
	struct perf_server *server = worker->session->server;
	bool read = operation == PERF_READ;
	struct smbdirect_msg msg = {};
	int ret;

	if (!has_body && operation != PERF_SEND) {
		ret = operation == PERF_MIRROR ? mirror(worker) :
		      transfer(worker, read, read ? server->sink : server->zeros, 0);
		if (ret)
			return ret;
		/* Spare the client a local invalidation. */
		msg.token = le32_to_cpu(worker->body.descs[0].token);
		msg.invalidate = true;
	}
	return perf_send(worker->session->conn, &msg, &worker->header, &worker->body,
			 has_body ? worker->body_size : 0, PERF_IDLE_TIMEOUT);
}

static void end_session(struct perf_session *session)
{
	struct perf_server *server = session->server;
	struct smbdirect_conn *conn = smbdirect_conn_get(session->conn);

	/* Keep our place in the list until the connection's memory is free. */
	smbdirect_conn_close(conn);
	mutex_lock(&server->lock);
	list_del(&session->node);
	mutex_unlock(&server->lock);
	smbdirect_conn_put(conn);
	vfree(session);
}

static void serve_requests(struct work_struct *work)
{
	struct perf_worker *worker = container_of(work, struct perf_worker, work);
	struct perf_session *session = worker->session;
	int ret;

	/* Interruptible, so that idle workers count as neither load nor hung. */
	while (!mutex_lock_interruptible(&session->reader)) {
		ret = read_request(worker);
		/* Before unlocking, or the next would read the rest as a request. */
		if (ret)
			smbdirect_conn_shutdown(session->conn);
		mutex_unlock(&session->reader);
		if (ret || answer_request(worker))
			break;
		cond_resched();
	}

	smbdirect_conn_shutdown(session->conn);
	if (refcount_dec_and_test(&session->running))
		end_session(session);
}

static bool start_session(struct perf_server *server, struct smbdirect_conn *conn)
{
	struct perf_session *session = NULL;
	unsigned int i;

	mutex_lock(&server->lock);
	if (list_count_nodes(&server->sessions) < PERF_MAX_CLIENTS)
		session = vzalloc(sizeof(*session));
	if (session) {
		session->server = server;
		session->conn = conn;
		mutex_init(&session->reader);
		refcount_set(&session->running, PERF_WORKERS);
		list_add(&session->node, &server->sessions);
		for (i = 0; i < PERF_WORKERS; i++) {
			session->workers[i].session = session;
			INIT_WORK(&session->workers[i].work, serve_requests);
			queue_work(server->wq, &session->workers[i].work);
		}
	}
	mutex_unlock(&server->lock);
	return session;
}

/* Wait for a client that there is room for, and start to serve it. */
int perf_server_accept(struct perf_server *server, struct perf_ends *ends)
{
	struct smbdirect_conn *conn;

	do {
		conn = smbdirect_listener_accept(server->listener, MAX_SCHEDULE_TIMEOUT);
		if (IS_ERR(conn))
			return PTR_ERR(conn);
		smbdirect_conn_getsockname(conn, &ends->local);
		smbdirect_conn_getpeername(conn, &ends->peer);
		if (start_session(server, conn))
			return 0;
		smbdirect_conn_close(conn);
	} while (!signal_pending(current));

	return -ERESTARTSYS;
}

static bool is_wildcard(const struct sockaddr_storage *addr)
{
	const struct in6_addr *ip6 = &((const struct sockaddr_in6 *)addr)->sin6_addr;

	if (addr->ss_family == AF_INET6)
		return ipv6_addr_any(ip6) ||
		       (ipv6_addr_v4mapped(ip6) && !ip6->s6_addr32[3]);
	return addr->ss_family == AF_INET &&
	       !((const struct sockaddr_in *)addr)->sin_addr.s_addr;
}

static void free_server(struct perf_server *server)
{
	if (server->wq)
		destroy_workqueue(server->wq);
	vfree(server->mirror);
	vfree(server->sink);
	vfree(server->zeros);
	kfree(server);
}

struct perf_server *perf_server_start(struct net *net,
				      struct sockaddr_storage *addr)
{
	struct perf_server *server;
	int ret = -ENOMEM;

	if (is_wildcard(addr))
		return ERR_PTR(-EDESTADDRREQ);

	server = kzalloc_obj(*server, GFP_KERNEL);
	if (!server)
		return ERR_PTR(-ENOMEM);
	mutex_init(&server->lock);
	mutex_init(&server->mirror_lock);
	INIT_LIST_HEAD(&server->sessions);
	server->zeros = vzalloc(PERF_MAX_SIZE);
	server->sink = vzalloc(PERF_MAX_SIZE);
	server->mirror = vzalloc(PERF_MAX_SIZE);
	/* Workers run for as long as their client stays: never hold one back. */
	server->wq = alloc_workqueue("smbdirect_perf", WQ_UNBOUND, WQ_MAX_ACTIVE);
	if (!server->zeros || !server->sink || !server->mirror || !server->wq)
		goto fail;

	server->listener = smbdirect_listener_create(net, (struct sockaddr *)addr,
						     PERF_MAX_CLIENTS, &perf_options);
	ret = PTR_ERR_OR_ZERO(server->listener);
	if (ret)
		goto fail;
	return server;
fail:
	free_server(server);
	return ERR_PTR(ret);
}

void perf_server_stop(struct perf_server *server)
{
	struct perf_session *session;

	smbdirect_listener_close(server->listener);

	/* This wakes the workers, and the last one of each session frees it. */
	mutex_lock(&server->lock);
	list_for_each_entry(session, &server->sessions, node)
		smbdirect_conn_shutdown(session->conn);
	mutex_unlock(&server->lock);
	free_server(server);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Linux 6.12's ksmbd on the public API. This takes the place of
 * fs/smb/server/transport_rdma.c; no other file of ksmbd changes.
 *
 * One listener serves every fabric and both IP families. Its thread admits a
 * connection by the rules that ksmbd has for TCP, and starts ksmbd's handler.
 */
#include <linux/freezer.h>
#include <linux/inetdevice.h>
#include <linux/kthread.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>
#include <smbdirect/smbdirect.h>

#include "upper.h"

#include "glob.h"
#include "connection.h"
#include "server.h"
#include "smb_common.h"
#include "transport_rdma.h"
#include "transport_tcp.h"

struct glue_transport {
	struct ksmbd_transport base;
	struct smbdirect_conn *conn;
	bool prefixed;
};

/* ksmbd's init_lock orders starting and stopping. */
static struct smbdirect_listener *listener;
static struct task_struct *acceptor;

static unsigned int max_io_size = SMBD_DEFAULT_IOSIZE;

static struct glue_transport *to_glue(struct ksmbd_transport *t)
{
	return container_of(t, struct glue_transport, base);
}

/* Wakes as often as a TCP reader does, for the freezer and for "deadtime". */
static int glue_read(struct ksmbd_transport *t, char *buf, unsigned int size,
		     int max_retries)
{
	struct kvec vec = { .iov_base = buf, .iov_len = size };
	struct glue_transport *glue = to_glue(t);
	struct iov_iter to;
	int ret;

	iov_iter_kvec(&to, ITER_DEST, &vec, 1, size);
	while (iov_iter_count(&to)) {
		try_to_freeze();
		if (!ksmbd_conn_alive(t->conn))
			return -ESHUTDOWN;

		ret = smbdirect_upper_recv(glue->conn, &glue->prefixed, &to,
					   KSMBD_TCP_RECV_TIMEOUT);
		if (ret < 0 && (ret != -EAGAIN || !max_retries))
			return ret;
		/* A negative max_retries has no limit. */
		if (ret < 0 && max_retries > 0)
			max_retries--;
	}
	return size;
}

static int glue_writev(struct ksmbd_transport *t, struct kvec *vecs, int count,
		       int size, bool invalidate, unsigned int token)
{
	struct smbdirect_msg msg = { .token = token, .invalidate = invalidate };
	struct iov_iter from;

	/* Drop the length alone: an encryption header shares its vector. */
	iov_iter_kvec(&from, ITER_SOURCE, vecs, count, size);
	iov_iter_advance(&from, SMBDIRECT_UPPER_PREFIX);
	return smbdirect_upper_send(to_glue(t)->conn, &msg, &from);
}

static int glue_rdma_read(struct ksmbd_transport *t, void *buf,
			  unsigned int size, struct smb2_buffer_desc_v1 *descs,
			  unsigned int descs_size)
{
	return smbdirect_upper_transfer(to_glue(t)->conn, buf, size, descs,
					descs_size, true);
}

static int glue_rdma_write(struct ksmbd_transport *t, void *buf,
			   unsigned int size, struct smb2_buffer_desc_v1 *descs,
			   unsigned int descs_size)
{
	return smbdirect_upper_transfer(to_glue(t)->conn, buf, size, descs,
					descs_size, false);
}

static void glue_shutdown(struct ksmbd_transport *t)
{
	smbdirect_conn_shutdown(to_glue(t)->conn);
}

/* Open files and oplocks may keep the transport, but not the hardware. */
static void glue_disconnect(struct ksmbd_transport *t)
{
	smbdirect_conn_close(to_glue(t)->conn);
	ksmbd_conn_free(t->conn);
}

static void glue_free(struct ksmbd_transport *t)
{
	smbdirect_conn_put(to_glue(t)->conn);
	kfree(to_glue(t));
}

static const struct ksmbd_transport_ops glue_ops = {
	.read = glue_read,
	.writev = glue_writev,
	.rdma_read = glue_rdma_read,
	.rdma_write = glue_rdma_write,
	.shutdown = glue_shutdown,
	.disconnect = glue_disconnect,
	.free_transport = glue_free,
};

static const struct in6_addr *ipv6_of(const struct sockaddr_storage *addr)
{
	if (!IS_ENABLED(CONFIG_IPV6) || addr->ss_family != AF_INET6)
		return NULL;
	return &((const struct sockaddr_in6 *)addr)->sin6_addr;
}

static __be32 ipv4_of(const struct sockaddr_storage *addr)
{
	return ((const struct sockaddr_in *)addr)->sin_addr.s_addr;
}

/* The listener is a wildcard, so ask whether ksmbd serves TCP there too. */
static bool on_served_interface(struct smbdirect_conn *conn)
{
	struct sockaddr_storage local;
	struct sockaddr_in6 *local6 = (struct sockaddr_in6 *)&local;
	struct net_device *netdev;
	bool served;

	smbdirect_conn_getsockname(conn, &local);
	rtnl_lock();
	rcu_read_lock();
	if (!IS_ENABLED(CONFIG_IPV6) || !ipv6_of(&local))
		netdev = __ip_dev_find(&init_net, ipv4_of(&local), false);
	else if (local6->sin6_scope_id)
		netdev = dev_get_by_index_rcu(&init_net, local6->sin6_scope_id);
	else
		netdev = ipv6_dev_find(&init_net, &local6->sin6_addr, NULL);
	served = netdev && ksmbd_find_netdev_name_iface_list(netdev->name);
	rcu_read_unlock();
	rtnl_unlock();
	return served;
}

/* As IPv6, which is how ksmbd's TCP sockets see an IPv4 client. */
static struct in6_addr host_of(const struct sockaddr_storage *addr)
{
	struct in6_addr host;

	if (ipv6_of(addr))
		return *ipv6_of(addr);
	ipv6_addr_set_v4mapped(ipv4_of(addr), &host);
	return host;
}

/* Return: the setting that turns a connection away, or NULL. */
static const char *refusal(struct smbdirect_conn *conn,
			   const struct sockaddr_storage *peer)
{
	struct in6_addr host = host_of(peer), other_host;
	unsigned int total = 0, same_host = 0, bucket;
	struct ksmbd_conn *other;

	if (!on_served_interface(conn))
		return "interfaces";

	down_read(&conn_list_lock);
	hash_for_each(conn_list, bucket, other, hlist) {
		other_host = host_of(&other->peer_addr);
		same_host += ipv6_addr_equal(&host, &other_host);
		total++;
	}
	up_read(&conn_list_lock);

	if (server_conf.max_connections && total >= server_conf.max_connections)
		return "max connections";
	if (server_conf.max_ip_connections &&
	    same_host >= server_conf.max_ip_connections)
		return "max ip connections";
	return NULL;
}

static void set_peer(struct ksmbd_conn *smb,
		     const struct sockaddr_storage *peer)
{
	smb->peer_addr = *peer;
#if IS_ENABLED(CONFIG_IPV6)
	if (ipv6_of(peer)) {
		memcpy(smb->inet6_addr, ipv6_of(peer), sizeof(smb->inet6_addr));
		smb->inet_hash = ipv6_addr_hash(ipv6_of(peer));
		return;
	}
#endif
	smb->inet_addr = ipv4_of(peer);
	smb->inet_hash = ipv4_addr_hash(smb->inet_addr);
}

/* Takes over the connection, whatever happens. */
static void serve(struct smbdirect_conn *conn)
{
	struct sockaddr_storage peer;
	struct glue_transport *glue;
	struct ksmbd_conn *smb;
	const char *setting;

	smbdirect_conn_getpeername(conn, &peer);
	setting = refusal(conn, &peer);
	if (setting) {
		pr_info_ratelimited("RDMA connection from %pISc refused by the setting \"%s\"\n",
				    &peer, setting);
		smbdirect_conn_close(conn);
		return;
	}

	glue = kzalloc_obj(*glue, KSMBD_DEFAULT_GFP);
	smb = glue ? ksmbd_conn_alloc() : NULL;
	if (!smb) {
		kfree(glue);
		smbdirect_conn_close(conn);
		return;
	}
	glue->conn = smbdirect_conn_get(conn);
	glue->base.ops = &glue_ops;
	glue->base.conn = smb;
	smb->transport = &glue->base;
	set_peer(smb, &peer);

	down_write(&conn_list_lock);
	hash_add(conn_list, &smb->hlist, smb->inet_hash);
	up_write(&conn_list_lock);

	if (IS_ERR(kthread_run(ksmbd_conn_handler_loop, smb, "ksmbd:rdma"))) {
		pr_err_ratelimited("no thread for the RDMA connection from %pISc\n",
				   &peer);
		glue_disconnect(&glue->base);
	}
}

static int accept_loop(void *unused)
{
	struct smbdirect_conn *conn;

	while (!kthread_should_stop()) {
		conn = smbdirect_listener_accept(listener,
						 MAX_SCHEDULE_TIMEOUT);
		if (IS_ERR(conn))
			break;
		serve(conn);
	}
	return 0;
}

static int start_listening(void)
{
	struct smbdirect_options options = {
		.flags = SMBDIRECT_OPT_DUAL_STACK,
		.poll_context = SMBDIRECT_POLL_WORKQUEUE,
		.max_transfer_size = max_io_size,
		.max_message_size = SMBDIRECT_UPPER_STOCK_MESSAGE,
	};
	struct sockaddr_in any = { .sin_family = AF_INET };
	struct smbdirect_listener *made;
	struct task_struct *thread;

	smbdirect_upper_raise(&options);
	made = smbdirect_listener_create(&init_net, (struct sockaddr *)&any, 0,
					 &options);
	if (IS_ERR(made))
		return PTR_ERR(made);

	thread = kthread_create(accept_loop, NULL, "ksmbd-rdma");
	if (IS_ERR(thread)) {
		smbdirect_listener_close(made);
		return PTR_ERR(thread);
	}
	listener = made;
	acceptor = get_task_struct(thread);
	wake_up_process(thread);
	return 0;
}

/* An error would stop the server, which can still serve TCP. */
int ksmbd_rdma_init(void)
{
	int err = start_listening();

	if (err)
		pr_err("cannot listen for RDMA on ports %d and %d (%pe); serving TCP only\n",
		       SMBDIRECT_PORT_IB, SMBDIRECT_PORT_IWARP, ERR_PTR(err));
	return 0;
}

void ksmbd_rdma_stop_listening(void)
{
	if (!listener)
		return;

	smbdirect_listener_shutdown(listener);
	kthread_stop_put(acceptor);
	smbdirect_listener_close(listener);
	WRITE_ONCE(listener, NULL);
}

void ksmbd_rdma_destroy(void)
{
}

bool ksmbd_rdma_capable_netdev(struct net_device *netdev)
{
	return READ_ONCE(listener) &&
	       !smbdirect_device_by_netdev(netdev, SMBDIRECT_FABRIC_ANY, NULL);
}

void init_smbd_max_io_size(unsigned int size)
{
	max_io_size = clamp_val(size, SMBD_MIN_IOSIZE, SMBD_MAX_IOSIZE);
}

unsigned int get_smbd_max_read_write_size(void)
{
	return max_io_size;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * ksmbd before Linux 7.1, on the public API. This takes the place of
 * fs/smb/server/transport_rdma.c.
 *
 * One listener serves every fabric and both IP families. Its thread admits a
 * connection by the rules that ksmbd has for TCP, and starts ksmbd's handler.
 */
#include <linux/kthread.h>
#include <smbdirect/smbdirect.h>

#include "settings.h"
#include "upper.h"

#include "glob.h"
#include "connection.h"
#include "smb_common.h"
#include "transport_rdma.h"

/* It is a part of ksmbd's connection, which open files and oplocks can keep for long. */
struct glue_transport {
	struct ksmbd_transport base;
	struct smbdirect_conn __rcu *conn;	/* NULL after the disconnect */
	bool prefixed;
};

static_assert(sizeof(struct glue_transport) <= sizeof_field(struct ksmbd_conn, glue));

/* ksmbd's init_lock orders starting and stopping. */
static struct smbdirect_listener *listener;
static struct task_struct *acceptor;

static unsigned int max_io_size = SMBD_DEFAULT_IOSIZE;

static struct glue_transport *to_glue(struct ksmbd_transport *t)
{
	return container_of(t, struct glue_transport, base);
}

static struct smbdirect_conn *hold_conn(struct ksmbd_transport *t)
{
	struct smbdirect_conn *conn;

	guard(rcu)();
	conn = rcu_dereference(to_glue(t)->conn);
	return conn ? smbdirect_conn_get(conn) : NULL;
}

static void drop_conn(struct smbdirect_conn *conn)
{
	if (conn)
		smbdirect_conn_put(conn);
}

DEFINE_FREE(glue_put, struct smbdirect_conn *, drop_conn(_T))

/* For the thread that will disconnect. */
static struct smbdirect_conn *own_conn(struct ksmbd_transport *t)
{
	return rcu_dereference_protected(to_glue(t)->conn, true);
}

static int glue_read(struct ksmbd_transport *t, char *buf, unsigned int size,
		     int max_retries)
{
	return settings_read(t->conn, own_conn(t), &to_glue(t)->prefixed, buf, size, max_retries);
}

static int glue_writev(struct ksmbd_transport *t, struct kvec *vecs, int count,
		       int size, bool invalidate, unsigned int token)
{
	struct smbdirect_conn *conn __free(glue_put) = hold_conn(t);
	struct iov_iter from;

	iov_iter_kvec(&from, ITER_SOURCE, vecs, count, size);
	return conn ? smbdirect_upper_respond(conn, &from, invalidate, token) : -ENOTCONN;
}

static int glue_rdma_read(struct ksmbd_transport *t, void *buf,
			  unsigned int size, struct smb2_buffer_desc_v1 *descs,
			  unsigned int descs_size)
{
	struct smbdirect_conn *conn __free(glue_put) = hold_conn(t);

	return conn ? smbdirect_upper_transfer(conn, buf, size, descs, descs_size, true) :
		      -ENOTCONN;
}

static int glue_rdma_write(struct ksmbd_transport *t, void *buf,
			   unsigned int size, struct smb2_buffer_desc_v1 *descs,
			   unsigned int descs_size)
{
	struct smbdirect_conn *conn __free(glue_put) = hold_conn(t);

	return conn ? smbdirect_upper_transfer(conn, buf, size, descs, descs_size, false) :
		      -ENOTCONN;
}

static void glue_shutdown(struct ksmbd_transport *t)
{
	struct smbdirect_conn *conn __free(glue_put) = hold_conn(t);

	if (conn)
		smbdirect_conn_shutdown(conn);
}

static void glue_disconnect(struct ksmbd_transport *t)
{
	struct smbdirect_conn *conn = own_conn(t);

	settings_leave();
	smbdirect_conn_shutdown(conn);
	RCU_INIT_POINTER(to_glue(t)->conn, NULL);
	synchronize_rcu();
	smbdirect_conn_close(conn);
	ksmbd_conn_free(t->conn);
}

static void __maybe_unused glue_free(struct ksmbd_transport *t)
{
}

static const struct ksmbd_transport_ops glue_ops = {
	.read = glue_read,
	.writev = glue_writev,
	.rdma_read = glue_rdma_read,
	.rdma_write = glue_rdma_write,
	.shutdown = glue_shutdown,
	.disconnect = glue_disconnect,
	GLUE_FREE_OPERATION(glue_free)
};

/* Takes over the connection, whatever happens. */
static void serve(struct smbdirect_conn *conn)
{
	struct glue_transport *glue;
	struct ksmbd_conn *smb;

	if (!settings_admit(conn)) {
		smbdirect_conn_close(conn);
		return;
	}

	smb = ksmbd_conn_alloc();
	if (!smb) {
		settings_leave();
		smbdirect_conn_close(conn);
		return;
	}
	glue = (struct glue_transport *)smb->glue;
	rcu_assign_pointer(glue->conn, conn);
	glue->base.ops = (struct ksmbd_transport_ops *)&glue_ops;	/* not const in 6.1 */
	glue->base.conn = smb;
	smb->transport = &glue->base;
	settings_enlist(smb, conn);

	if (IS_ERR(kthread_run(ksmbd_conn_handler_loop, smb, "ksmbd:rdma"))) {
		pr_err_ratelimited("no thread for the RDMA connection from %pISc\n",
				   &smb->peer_addr);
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
		.poll_context = SMBDIRECT_POLL_SOFTIRQ,
		.max_transfer_size = max_io_size,
	};
	struct sockaddr_in any = { .sin_family = AF_INET };
	struct smbdirect_listener *made;
	struct task_struct *thread;

	smbdirect_upper_settle(&options);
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

/* Some ksmbd call only this. */
void ksmbd_rdma_destroy(void)
{
	ksmbd_rdma_stop_listening();
}

bool ksmbd_rdma_capable_netdev(struct net_device *netdev)
{
	return READ_ONCE(listener) && smbdirect_device_is_advertised(netdev, NULL);
}

void init_smbd_max_io_size(unsigned int size)
{
	max_io_size = clamp_val(size, SMBD_MIN_IOSIZE, SMBD_MAX_IOSIZE);
}

unsigned int get_smbd_max_read_write_size(GLUE_IO_SIZE_PARAMETERS)
{
	return max_io_size;
}

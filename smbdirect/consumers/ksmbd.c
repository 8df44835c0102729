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

static int glue_read(struct ksmbd_transport *t, char *buf, unsigned int size,
		     int max_retries)
{
	struct glue_transport *glue = to_glue(t);

	return settings_read(t->conn, glue->conn, &glue->prefixed, buf, size, max_retries);
}

static int glue_writev(struct ksmbd_transport *t, struct kvec *vecs, int count,
		       int size, bool invalidate, unsigned int token)
{
	struct iov_iter from;

	iov_iter_kvec(&from, ITER_SOURCE, vecs, count, size);
	return smbdirect_upper_respond(to_glue(t)->conn, &from, invalidate, token);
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

static void glue_free(struct ksmbd_transport *t)
{
	smbdirect_conn_put(to_glue(t)->conn);
	kfree(to_glue(t));
}

/* Open files and oplocks may keep the transport, but not the hardware. */
static void glue_disconnect(struct ksmbd_transport *t)
{
	settings_leave();
	smbdirect_conn_close(to_glue(t)->conn);
	ksmbd_conn_free(t->conn);
	if (!GLUE_KSMBD_FREES)
		glue_free(t);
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

	glue = kzalloc_obj(*glue, KSMBD_DEFAULT_GFP);
	smb = glue ? ksmbd_conn_alloc() : NULL;
	if (!smb) {
		settings_leave();
		kfree(glue);
		smbdirect_conn_close(conn);
		return;
	}
	glue->conn = smbdirect_conn_get(conn);
	glue->base.ops = &glue_ops;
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
		.poll_context = SMBDIRECT_POLL_WORKQUEUE,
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

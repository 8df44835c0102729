// SPDX-License-Identifier: GPL-2.0
/* Repeat the part of a read that a reconnect cut off. See cifs-read-again.edit. */
#include <linux/delay.h>
#include <linux/pid_namespace.h>
#include <linux/sched/signal.h>

#include "cifsglob.h"
#include "cifsproto.h"
#include "compat.h"
#include "smb2proto.h"

#define POLL_MSECS 100

/* The reader waits for netfs, where no signal reaches it. */
static bool is_unwanted(const struct cifs_io_request *req)
{
	struct task_struct *reader;

	guard(rcu)();
	reader = pid_task(find_pid_ns(req->pid, &init_pid_ns), PIDTYPE_TGID);
	return reader ? reader->signal->flags & SIGNAL_GROUP_EXIT :
			req->rreq.origin == NETFS_READAHEAD;
}

static int await_server(struct cifs_tcon *tcon, const struct cifs_io_request *req)
{
	while (tcon->retry && tcon->need_reconnect &&
	       READ_ONCE(tcon->ses->server->tcpStatus) == CifsNeedReconnect) {
		if (is_unwanted(req))
			return -EINTR;
		msleep(POLL_MSECS);
	}
	return 0;
}

/* Small reads need no more credits than a new session has, whatever size the piece is. */
static int read_rest(struct cifs_io_subrequest *rdata, char *buffer)
{
	struct cifsFileInfo *cfile = rdata->req->cfile;
	struct netfs_io_subrequest *piece = &rdata->subreq;
	struct cifs_tcon *tcon = tlink_tcon(cfile->tlink);
	struct iov_iter to = piece->io_iter;
	size_t done = piece->transferred;
	/* The attempt that reconnects always fails, so a soft mount gets one more. */
	int retries = -1, sleep = 1, type, rc;
	unsigned int got;

	if (done < piece->len)
		iov_iter_advance(&to, iov_iter_count(&to) - (piece->len - done));
	while (done < piece->len) {
		struct cifs_io_parms parms = {
			.tcon = tcon,
			.pid = rdata->req->pid,
			.offset = piece->start + done,
			.length = min_t(size_t, piece->len - done, CIFSMaxBufSize),
		};

		rc = await_server(tcon, rdata->req) ?:
		     tcon->ses->server->ops->sync_read(rdata->xid, &cfile->fid, &parms, &got,
						       &buffer, &type);
		if (is_replayable_error(rc) && smb2_should_replay(tcon, &retries, &sleep))
			continue;
		if (rc)
			return rc;
		if (!got) {
			set_bit(NETFS_SREQ_HIT_EOF, &piece->flags);
			break;
		}
		if (copy_to_iter(buffer, got, &to) != got)
			return -EFAULT;
		done += got;
	}

	/* netfs may unlock the pages as soon as it sees this. */
	smp_wmb();
	WRITE_ONCE(piece->transferred, done);
	return 0;
}

/* It stays the piece's work, which some cifs queue at the end of any later attempt. */
static void end_read(struct work_struct *work)
{
	struct cifs_io_subrequest *rdata = container_of(work, typeof(*rdata), subreq.work);
	struct netfs_io_subrequest *piece = &rdata->subreq;

	if (is_replayable_error(rdata->result)) {
		char *buffer __free(kvfree) = kvmalloc(CIFSMaxBufSize, GFP_NOFS);

		clear_bit(NETFS_SREQ_NEED_RETRY, &piece->flags);
		rdata->result = buffer ? read_rest(rdata, buffer) : -ENOMEM;
	}
	piece->error = rdata->result;
	glue_read_terminated(piece);
}

/* Return: whether a work item has taken over the piece, which ended with @rc. */
bool cifs_read_again(struct cifs_io_subrequest *rdata, int rc)
{
	if (!is_replayable_error(rc) || is_smb1(rdata->server))
		return false;

	add_credits_and_wake_if(rdata->server, &rdata->credits, 0);
	rdata->credits.value = 0;
	rdata->result = rc;
	INIT_WORK(&rdata->subreq.work, end_read);
	queue_work(cifsiod_wq, &rdata->subreq.work);
	return true;
}

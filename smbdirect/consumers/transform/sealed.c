// SPDX-License-Identifier: GPL-2.0
/* The response to a sealed request is sealed: [MS-SMB2] 3.3.4.1.4. */

#include "../cifsglob.h"
#include "../cifsproto.h"
#include "../cifs_debug.h"
#include "../compat.h"
#include GLUE_STATUS_HEADER

#include "cifs.h"

#define SEVERITY_ERROR	3

/* A server that has lost the session has no key to seal its error with. */
static bool is_failure(struct TCP_Server_Info *server, char *buf)
{
	const struct smb2_hdr *hdr = (void *)buf;
	int err;

	if (le32_to_cpu(hdr->Status) >> 30 != SEVERITY_ERROR)
		return false;
	/* "End of file" is as good as data. */
	err = server->ops->map_error(buf, false);
	return err && err != -ENODATA;
}

/*
 * For a response that has come in the clear, before more than its header is read.
 * Returns false if it has ended the connection.
 */
bool sealed_admits_clear(struct TCP_Server_Info *server, struct mid_q_entry *mid, char *buf)
{
	const struct smb2_hdr *hdr = (void *)buf;

	if (!mid || !server->rdma || !(mid->sr_flags & CIFS_TRANSFORM_REQ))
		return true;
	/* A sealed interim response has set this, which would spare this one any check. */
	if (mid->decrypted)
		mid->decrypted = false;
	if (hdr->Status == STATUS_PENDING || is_failure(server, buf))
		return true;

	cifs_server_dbg(VFS, "the response to a sealed request is not sealed: reconnecting\n");
	cifs_reconnect(server, true);
	return false;
}

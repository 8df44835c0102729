// SPDX-License-Identifier: GPL-2.0
/*
 * Whether cifs may use RDMA transforms on a connection: [MS-SMB2] 3.2.4.2.2.2 and 3.2.5.2.
 * Where it may not, signed and sealed data travels in messages.
 */

#include <linux/moduleparam.h>
#include <linux/seq_file.h>

#include "../cifsglob.h"
#include "../cifsproto.h"
#include "../cifs_debug.h"
#include "../smb2proto.h"
#include "../smbdirect.h"

#include "cifs.h"
#include "cipher.h"

static bool rdma_transforms = true;
module_param(rdma_transforms, bool, 0644);
MODULE_PARM_DESC(rdma_transforms, "Place signed and sealed data by RDMA. Default: Y");

/* Adds our context to a NEGOTIATE of *@size bytes. Returns how many it has added. */
unsigned int transform_offer(struct TCP_Server_Info *server, void *request, unsigned int *size)
{
	/* A reconnect may reach another server. */
	WRITE_ONCE(server->transforms.agreed, 0);
	server->transforms.has_read = false;
	/* A long host name can leave no room. */
	server->transforms.offered = server->rdma && READ_ONCE(rdma_transforms) &&
				     *size + SMBDIRECT_CONTEXT_ROOM <= MAX_CIFS_SMALL_BUFFER_SIZE;
	if (!server->transforms.offered)
		return 0;
	*size = smbdirect_context_append(request, *size, BIT(SMBDIRECT_TRANSFORM_ENCRYPTION) |
							 BIT(SMBDIRECT_TRANSFORM_SIGNING));
	return 1;
}

/* cifs has checked that @answer lies in the response. A bad one agrees to nothing. */
void transform_agree(struct TCP_Server_Info *server, const struct smb2_neg_context *answer)
{
	struct smbdirect_context context = {
		.data = (const u8 *)answer + SMBDIRECT_CONTEXT_HEADER,
		.size = le16_to_cpu(answer->DataLength),
	};
	u8 set;

	if (server->transforms.offered && !smbdirect_context_transforms(&context, &set))
		WRITE_ONCE(server->transforms.agreed, set);
}

/* Returns NULL if this channel places the share's protected data, or else why it does not. */
const char *transform_obstacle(struct TCP_Server_Info *server, const struct cifs_tcon *tcon)
{
	u16 cipher = le16_to_cpu(server->cipher_type);
	u8 agreed = READ_ONCE(server->transforms.agreed);

	if (!server->rdma || !server->smbd_conn)
		return "the channel uses TCP";
	if (server->dialect != SMB311_PROT_ID)
		return "the dialect is older than 3.1.1";
	if (!READ_ONCE(rdma_transforms))
		return "the parameter rdma_transforms of cifs is off";
	if (!server->transforms.offered)
		return "no transform was offered when the connection was made";

	if (smb3_encryption_required(tcon)) {
		if (!(agreed & BIT(SMBDIRECT_TRANSFORM_ENCRYPTION)) ||
		    cipher < SMBDIRECT_AES128_CCM || cipher > SMBDIRECT_AES256_GCM)
			return "the server did not agree to the encryption transform";
	} else if (!server->sign) {
		return "the data is neither signed nor sealed";
	} else if (!(agreed & BIT(SMBDIRECT_TRANSFORM_SIGNING))) {
		return "the server did not agree to the signing transform";
	} else if (server->signing_negotiated && server->signing_algorithm != SIGNING_ALG_AES_CMAC) {
		return "the signing algorithm is not AES-CMAC";
	}
	return READ_ONCE(server->transforms.failure);
}

/* For one I/O that has to be repeated in a message. */
void transform_record(struct TCP_Server_Info *server, const char *cause)
{
	WRITE_ONCE(server->transforms.repeats, server->transforms.repeats + 1);
	if (xchg(&server->transforms.last_fault, cause) != cause)
		cifs_server_dbg(VFS, "an I/O with an RDMA transform is repeated in a message: %s\n",
				cause);
}

/* It lasts through reconnects, or a server that hangs up on a transform would never work. */
void transform_give_up(struct TCP_Server_Info *server, const char *cause)
{
	if (!cmpxchg(&server->transforms.failure, NULL, cause))
		cifs_server_dbg(VFS, "RDMA transforms keep failing, so data now goes in messages: %s\n",
				cause);
}

/* @size already fits a message, which any I/O may have to fall back to. */
unsigned int transform_io_size(struct cifs_tcon *tcon, unsigned int size)
{
	struct TCP_Server_Info *server = tcon->ses->server;

	if (transform_obstacle(server, tcon))
		return size;
	return min_not_zero(size, smbd_get_parameters(server->smbd_conn)->max_read_write_size);
}

static void show_channel(struct seq_file *m, struct cifs_tcon *tcon, struct TCP_Server_Info *server)
{
	bool sealed = smb3_encryption_required(tcon);
	const char *obstacle, *fault;

	if (!server || !server->rdma || !(sealed || server->sign))
		return;
	obstacle = transform_obstacle(server, tcon);
	seq_puts(m, "share=\"");
	seq_escape(m, tcon->tree_name, "\n\r\\\"");
	seq_printf(m, "\" peer=%pISc protection=%s placed=%d failed=%d reason=\"%s",
		   &server->dstaddr, sealed ? "seal" : "sign", !obstacle,
		   obstacle && obstacle == READ_ONCE(server->transforms.failure), obstacle ?: "");
	fault = READ_ONCE(server->transforms.last_fault);
	if (!obstacle && fault)
		seq_printf(m, "I/Os repeated in a message: %u, the last because %s",
			   READ_ONCE(server->transforms.repeats), fault);
	seq_puts(m, "\"\n");
}

static void show_session(struct seq_file *m, struct cifs_ses *ses)
{
	struct cifs_tcon *tcon;

	guard(spinlock)(&ses->chan_lock);
	list_for_each_entry(tcon, &ses->tcon_list, tcon_list)
		for (size_t i = 0; i < ses->chan_count && !tcon->ipc; i++)
			show_channel(m, tcon, ses->chans[i].server);
}

/* /proc/fs/cifs/rdma_transforms: a line for each RDMA channel of a signed or sealed share. */
int transform_show(struct seq_file *m, void *unused)
{
	struct TCP_Server_Info *server;
	struct cifs_ses *ses;

	guard(spinlock)(&cifs_tcp_ses_lock);
	list_for_each_entry(server, &cifs_tcp_ses_list, tcp_ses_list)
		list_for_each_entry(ses, &server->smb_ses_list, smb_ses_list)
			show_session(m, ses);
	return 0;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * RDMA transforms in ksmbd: [MS-SMB2] 3.3.5.4, 3.3.5.12 and 3.3.5.13.
 *
 * transform_read() and transform_write() stand in front of ksmbd's handlers, which see
 * only plain channels. The handlers call back with the data: before it is placed, and
 * between its fetch and the file.
 */

#include <linux/moduleparam.h>

#include "server.h"
#include "../auth.h"
#include "../mgmt/user_session.h"

/* In conn->transforms: the client has sent the context, and is owed an answer. */
#define ASKED	BIT(0)

static bool rdma_transforms = true;
module_param(rdma_transforms, bool, 0644);
MODULE_PARM_DESC(rdma_transforms, "Agree to place signed and sealed data by RDMA. Default: Y");

static bool rdma_signing_over_tcp;
module_param(rdma_signing_over_tcp, bool, 0644);
MODULE_PARM_DESC(rdma_signing_over_tcp,
		 "With GMAC, agree to the signing transform on TCP too, where Windows asks first. Default: N");

__le32 transform_negotiate(struct ksmbd_conn *conn, struct smb2_negotiate_req *req, u32 size)
{
	struct smbdirect_context context;
	u8 set;

#ifdef GLUE_HAVE_OWN_TRANSFORM
	/* With nothing agreed, ksmbd's own encryption transform stays out of the way. */
	conn->rdma_transform_negotiated = false;
	conn->rdma_transform_ids = 0;
#endif
	conn->transforms = 0;
	if (smbdirect_context_find(&context, SMBDIRECT_CONTEXT_TRANSFORMS, (u8 *)req, size,
				   le32_to_cpu(req->NegotiateContextOffset),
				   le16_to_cpu(req->NegotiateContextCount)))
		return STATUS_INVALID_PARAMETER;
	if (!context.data || !READ_ONCE(rdma_transforms))
		return STATUS_SUCCESS;
	if (smbdirect_context_transforms(&context, &set))
		return STATUS_INVALID_PARAMETER;

	if (!conn->cipher_type)
		set &= ~BIT(SMBDIRECT_TRANSFORM_ENCRYPTION);
	conn->transforms = set | ASKED;
	return STATUS_SUCCESS;
}

/* Returns the contexts' new size, which ksmbd counts from the end of the security buffer. */
u32 transform_answer(struct ksmbd_conn *conn, struct smb2_negotiate_rsp *rsp, u32 contexts_size)
{
	u32 start = le32_to_cpu(rsp->NegotiateContextOffset) - AUTH_GSS_PADDING;
	bool has_gmac = conn->signing_algorithm == SIGNING_ALG_AES_GMAC_LE;

	/*
	 * The specification leaves some of it open, and it has not been tried with Windows.
	 * With CMAC some data cannot be placed, and only our cifs is known to ask again.
	 */
	if (!conn->transport->ops->rdma_read && !(has_gmac && READ_ONCE(rdma_signing_over_tcp)))
		conn->transforms &= ~BIT(SMBDIRECT_TRANSFORM_SIGNING);
	if (start + contexts_size + SMBDIRECT_CONTEXT_ROOM > MAX_CIFS_SMALL_BUFFER_SIZE - 4)
		conn->transforms = 0;
	if (!conn->transforms)
		return contexts_size;
	le16_add_cpu(&rsp->NegotiateContextCount, 1);
	return smbdirect_context_append((u8 *)rsp, start + contexts_size, conn->transforms) - start;
}

static void record(struct ksmbd_work *work, const char *fault)
{
	pr_warn_ratelimited("refused RDMA data of session %llu, client %pISc: %s\n", work->sess->id,
			    &work->conn->peer_addr, fault);
}

static int refuse(struct ksmbd_work *work, __le32 status, const char *fault)
{
	record(work, fault);
	return server_refuse(work, status);
}

static __le32 mismatch(const struct smbdirect_transform *transform)
{
	return cpu_to_le32(transform->type == SMBDIRECT_TRANSFORM_SIGNING ?
			   SMBDIRECT_STATUS_BAD_SIGNATURE : SMBDIRECT_STATUS_BAD_TAG);
}

/* The data is protected as its request is. Returns NULL, or why it cannot be. */
static const char *choose_cipher(struct ksmbd_work *work, struct ksmbd_placement *placement,
				 bool sending)
{
	struct smbdirect_cipher *cipher = &placement->cipher;
	struct ksmbd_session *sess = work->sess;
	struct ksmbd_conn *conn = work->conn;
	struct channel *channel;

	if (work->encrypted) {
		if (!(conn->transforms & BIT(SMBDIRECT_TRANSFORM_ENCRYPTION)))
			return "a sealed request has descriptors, but encryption was not agreed";
		cipher->algorithm = le16_to_cpu(conn->cipher_type);
		memcpy(cipher->key, sending ? sess->smb3encryptionkey : sess->smb3decryptionkey,
		       sizeof(cipher->key));
	} else if (conn->transforms & BIT(SMBDIRECT_TRANSFORM_SIGNING) &&
		   conn->ops->is_sign_req(work, SMB2_READ_HE)) {
		channel = lookup_chann_list(sess, conn);
		if (!channel)
			return "the connection is no channel of the session";
		cipher->algorithm = conn->signing_algorithm == SIGNING_ALG_AES_GMAC_LE ?
				    SMBDIRECT_AES_GMAC : SMBDIRECT_AES_CMAC;
		memcpy(cipher->key, channel->smb3signingkey, SMB3_SIGN_KEY_SIZE);
	} else {
		return NULL;
	}
	cipher->session_id = sess->id;
	smbdirect_cipher_start(cipher, &placement->transform);
	return NULL;
}

static int run_handler(struct ksmbd_work *work, struct ksmbd_placement *placement,
		       int (*handler)(struct ksmbd_work *work))
{
	struct smb2_hdr *hdr;
	int ret;

	work->placement = placement;
	ret = handler(work);
	work->placement = NULL;
	hdr = ksmbd_resp_buf_next(work);
	if (placement->status)
		hdr->Status = placement->status;
	return ret;
}

static void end_placement(struct ksmbd_placement *placement)
{
	smbdirect_cipher_wipe(&placement->cipher);
}

int transform_read(struct ksmbd_work *work)
{
	struct ksmbd_placement placement __cleanup(end_placement) = {};
	struct smb2_read_req *req = ksmbd_req_buf_next(work);
	u32 channel = le32_to_cpu(req->Channel), size;
	struct smb2_read_rsp *rsp;
	const char *fault;
	int ret;

	if (channel != SMBDIRECT_CHANNEL_V1 && channel != SMBDIRECT_CHANNEL_INVALIDATE)
		return smb2_read(work);
	fault = choose_cipher(work, &placement, true);
	if (fault)
		return refuse(work, STATUS_INVALID_PARAMETER, fault);
	if (placement.cipher.algorithm == SMBDIRECT_AES_GMAC)
		smbdirect_cipher_gmac_nonce(&placement.transform, le64_to_cpu(req->hdr.MessageId),
					    SMBDIRECT_GMAC_SERVER | SMBDIRECT_GMAC_DATA);

	ret = run_handler(work, &placement, smb2_read);
	rsp = ksmbd_resp_buf_next(work);
	if (ret || !placement.protected || work->iov[work->iov_idx].iov_base != rsp)
		return ret;

	size = smbdirect_transform_encode(&placement.transform, rsp->Buffer);
	rsp->DataLength = cpu_to_le32(size);
	rsp->Flags = cpu_to_le32(SMBDIRECT_READ_TRANSFORMED);
	server_resize_response(work, offsetof(struct smb2_read_rsp, Buffer) + size);
	return 0;
}

/* For a READ's data, before it is placed. */
int transform_protect(struct ksmbd_work *work, void *data, size_t size)
{
	struct ksmbd_placement *placement = work->placement;
	struct kvec vec = { .iov_base = data, .iov_len = size };
	int err;

	if (!placement->cipher.algorithm)
		return 0;
	err = server_crypt(&placement->cipher, &placement->transform, &vec, 1, true);
	placement->protected = !err;
	if (err == -EPERM)
		record(work, "its CMAC would also sign an SMB2 message");
	if (err)
		placement->status = err == -EPERM ? STATUS_NOT_SUPPORTED :
						    STATUS_INSUFFICIENT_RESOURCES;
	return err;
}

/* Leaves the request as one on a plain channel. */
static const char *take_transform(struct ksmbd_work *work, struct smbdirect_transform *transform)
{
	struct smb2_write_req *req = ksmbd_req_buf_next(work);
	u8 *info = server_channel_info(work, req->WriteChannelInfoOffset,
				       req->WriteChannelInfoLength);
	const char *fault;
	u32 at;

	if (!info)
		return "the transform is outside the request";
	fault = smbdirect_transform_decode(transform, info, le16_to_cpu(req->WriteChannelInfoLength),
					   true);
	if (fault)
		return fault;
	at = le16_to_cpu(req->WriteChannelInfoOffset) + transform->descriptors_at;
	if (at > U16_MAX)
		return "the descriptors begin too far into the request";

	req->Channel = cpu_to_le32(transform->channel);
	req->WriteChannelInfoOffset = cpu_to_le16(at);
	req->WriteChannelInfoLength = cpu_to_le16(transform->descriptors_size);
	return NULL;
}

int transform_write(struct ksmbd_work *work)
{
	struct ksmbd_placement placement __cleanup(end_placement) = {};
	struct smbdirect_transform *transform = &placement.transform;
	struct smb2_write_req *req = ksmbd_req_buf_next(work);
	u32 channel = le32_to_cpu(req->Channel);
	const char *fault;

	if (!channel || channel > SMBDIRECT_CHANNEL_TRANSFORM)
		return smb2_write(work);
	fault = choose_cipher(work, &placement, false);
	if (fault)
		return refuse(work, STATUS_INVALID_PARAMETER, fault);

	if (channel != SMBDIRECT_CHANNEL_TRANSFORM)
		fault = transform->type ? "a protected WRITE leaves the transform out" : NULL;
	else if (!transform->type)
		fault = "no transform was agreed for a WRITE that is protected as this one is";
	else
		fault = take_transform(work, transform);
	if (fault)
		return refuse(work, transform->bad_sizes ? mismatch(transform) :
							   STATUS_INVALID_PARAMETER, fault);
	return run_handler(work, &placement, smb2_write);
}

/* For a WRITE's data, once it is all in a buffer of ksmbd's and before any of it is used. */
int transform_verify(struct ksmbd_work *work, void *data, size_t size)
{
	struct ksmbd_placement *placement = work->placement;
	struct kvec vec = { .iov_base = data, .iov_len = size };
	int err;

	if (!placement->cipher.algorithm)
		return 0;
	err = server_crypt(&placement->cipher, &placement->transform, &vec, 1, false);
	if (err == -EBADMSG)
		record(work, "the data does not match its tag");
	if (err)
		placement->status = err == -EBADMSG ? mismatch(&placement->transform) :
						      STATUS_INSUFFICIENT_RESOURCES;
	return err;
}

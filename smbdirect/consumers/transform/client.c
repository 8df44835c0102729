// SPDX-License-Identifier: GPL-2.0
/*
 * RDMA transforms for cifs's reads and writes: [MS-SMB2] 3.2.4.6, 3.2.4.7 and 3.2.5.11.
 *
 * cifs builds each signed or sealed request for data in messages. transform_call() changes
 * it to one with descriptors, or sends it as it is if anything stands in the way. When a
 * transform fails, the I/O is repeated in a message. That can be harmless, as when a program
 * changes its buffer meanwhile. Only if they keep failing does the channel give them up.
 */

#include <linux/highmem.h>
#include <linux/sizes.h>
#include <smbdirect/smbdirect.h>

#include "../cifsglob.h"
#include "../cifsproto.h"
#include "../compat.h"
#include "../smb2proto.h"
#include "../smbdirect.h"
#include "../../common/smb2status.h"

#include "cifs.h"
#include "cipher.h"

/* Less than this takes a few Sends, which cost less than a registration and a round trip. */
#define SMALLEST	SZ_32K
/* In one direction, with no success between: transforms that fail, and connections that end. */
#define MOST_FAULTS	8
#define MOST_LOSSES	3

struct cifs_placement {
	typeof_member(struct cifs_io_subrequest, mr) mr;
	struct smbdirect_cipher cipher;
	struct iov_iter data;		/* the I/O's own pages */
	void *ciphertext;		/* of a sealed write */
	struct smbdirect_descriptor descriptor;
	unsigned int instance;		/* of the connection */
};

static const char unsignable[] =
	"the server would not sign a read's data, as when its CMAC could pass for a message's";

static bool is_sealed(const struct cifs_placement *placement)
{
	return placement->cipher.algorithm != SMBDIRECT_AES_CMAC;
}

/* After this, the server can no longer reach the data. */
static void close_region(struct cifs_placement *placement)
{
	if (placement->mr)
		smbd_deregister_mr(placement->mr);
	placement->mr = NULL;
}

static void free_placement(struct cifs_placement *placement)
{
	if (!placement)
		return;
	close_region(placement);
	kvfree(placement->ciphertext);
	kfree_sensitive(placement);
}

DEFINE_FREE(placement, struct cifs_placement *, free_placement(_T))

static bool open_region(struct TCP_Server_Info *server, struct cifs_placement *placement,
			struct iov_iter data, bool peer_writes)
{
	placement->mr = smbd_register_mr(server->smbd_conn, &data, peer_writes, false);
	if (placement->mr)
		smbd_mr_fill_buffer_descriptor(placement->mr, (void *)&placement->descriptor);
	return placement->mr;
}

/* Encryption has the session's key for that direction, and signing the channel's. */
static bool choose_cipher(struct smbdirect_cipher *cipher, struct TCP_Server_Info *server,
			  struct cifs_ses *ses, bool sealed, bool sending)
{
	guard(spinlock)(&ses->ses_lock);
	guard(spinlock)(&ses->chan_lock);

	cipher->session_id = ses->Suid;
	cipher->algorithm = sealed ? le16_to_cpu(server->cipher_type) : SMBDIRECT_AES_CMAC;
	if (sealed)
		memcpy(cipher->key, sending ? ses->smb3encryptionkey : ses->smb3decryptionkey,
		       sizeof(cipher->key));
	for (size_t i = 0; i < ses->chan_count && !sealed; i++)
		if (ses->chans[i].server == server)
			memcpy(cipher->key, ses->chans[i].signkey, SMB3_SIGN_KEY_SIZE);
	return cipher->algorithm && memchr_inv(cipher->key, 0, sizeof(cipher->key));
}

static bool place_read(struct TCP_Server_Info *server, struct cifs_placement *placement,
		       struct smb_rqst *rqst)
{
	struct smb2_read_req *req = rqst->rq_iov[0].iov_base;

	if (!open_region(server, placement, placement->data, true))
		return false;
	req->Channel = cpu_to_le32(SMBDIRECT_CHANNEL_INVALIDATE);
	req->ReadChannelInfoOffset = cpu_to_le16(offsetof(struct smb2_read_req, Buffer));
	req->ReadChannelInfoLength = cpu_to_le16(sizeof(placement->descriptor));
	memcpy(req->Buffer, &placement->descriptor, sizeof(placement->descriptor));
	rqst->rq_iov[0].iov_len = offsetof(struct smb2_read_req, Buffer) +
				  sizeof(placement->descriptor);
	return true;
}

static bool place_write(struct TCP_Server_Info *server, struct cifs_placement *placement,
			struct smb_rqst *rqst)
{
	struct smb2_write_req *req = rqst->rq_iov[0].iov_base;
	struct kvec copy = { .iov_len = iov_iter_count(&placement->data) };
	struct iov_iter data = placement->data;
	struct smbdirect_transform transform;
	u32 size;

	/* Only the ciphertext is ever open to the server. The pages may change meanwhile. */
	if (is_sealed(placement)) {
		copy.iov_base = kvmalloc(PAGE_ALIGN(copy.iov_len), GFP_NOFS | __GFP_NOWARN);
		placement->ciphertext = copy.iov_base;
		if (!copy.iov_base || !copy_from_iter_full(copy.iov_base, copy.iov_len, &data))
			return false;
		if (is_vmalloc_addr(copy.iov_base))
			flush_kernel_vmap_range(copy.iov_base, copy.iov_len);
		iov_iter_kvec(&data, ITER_SOURCE, &copy, 1, copy.iov_len);
	}
	smbdirect_cipher_start(&placement->cipher, &transform);
	if (smbdirect_cipher_protect(&placement->cipher, &transform, &data) ||
	    !open_region(server, placement, data, false))
		return false;

	transform.channel = SMBDIRECT_CHANNEL_INVALIDATE;
	transform.descriptors_size = sizeof(placement->descriptor);
	size = smbdirect_transform_encode(&transform, req->Buffer);
	memcpy(req->Buffer + size, &placement->descriptor, sizeof(placement->descriptor));
	size += sizeof(placement->descriptor);

	req->Channel = cpu_to_le32(SMBDIRECT_CHANNEL_TRANSFORM);
	req->RemainingBytes = req->Length;
	req->Length = 0;
	req->DataOffset = 0;
	req->WriteChannelInfoOffset = cpu_to_le16(offsetof(struct smb2_write_req, Buffer));
	req->WriteChannelInfoLength = cpu_to_le16(size);
	rqst->rq_iov[0].iov_len = offsetof(struct smb2_write_req, Buffer) + size;
	iov_iter_truncate(&rqst->rq_iter, 0);
	return true;
}

/* Returns NULL, and leaves the request alone, if the data is to go in a message. */
static struct cifs_placement *place(struct TCP_Server_Info *server, struct smb_rqst *rqst,
				    struct cifs_io_subrequest *io, int flags)
{
	struct cifs_tcon *tcon = tlink_tcon(io->req->cfile->tlink);
	struct cifs_placement *placement __free(placement) = NULL;
	struct smb2_hdr *hdr = rqst->rq_iov[0].iov_base;
	bool is_write = hdr->Command == SMB2_WRITE;
	u32 size = le32_to_cpu(is_write ? ((struct smb2_write_req *)hdr)->Length :
					  ((struct smb2_read_req *)hdr)->Length);

	/* The credits tie the request to this connection, and so to its keys and its region. */
	if (io->mr || !(flags & CIFS_HAS_CREDITS) || flags & CIFS_COMPRESS_REQ ||
	    !(flags & CIFS_TRANSFORM_REQ || hdr->Flags & SMB2_FLAGS_SIGNED) ||
	    transform_obstacle(server, tcon))
		return NULL;
	/* To read around dirty data, some netfs lists one page many times. No tag would match. */
	if (io->in_message || io->rreq->origin == NETFS_READ_GAPS)
		return NULL;
	if (size < max(SMALLEST, READ_ONCE(rdma_readwrite_threshold)) ||
	    size > smbd_get_parameters(server->smbd_conn)->max_read_write_size ||
	    size > iov_iter_count(&io->subreq.io_iter))
		return NULL;

	placement = kzalloc_obj(*placement, GFP_NOFS);
	if (!placement ||
	    !choose_cipher(&placement->cipher, server, tcon->ses, flags & CIFS_TRANSFORM_REQ,
			   is_write))
		return NULL;
	placement->instance = io->credits.instance;
	placement->data = io->subreq.io_iter;
	iov_iter_truncate(&placement->data, size);
	if (!(is_write ? place_write : place_read)(server, placement, rqst))
		return NULL;
	return_ptr(placement);
}

/* In the place of cifs_call_async(), for a READ or a WRITE. */
int transform_call(struct TCP_Server_Info *server, struct smb_rqst *rqst, mid_receive_t receive,
		   mid_callback_t callback, mid_handle_t handle, struct cifs_io_subrequest *io,
		   int flags, const struct cifs_credits *credits)
{
	int rc;

	io->placement = place(server, rqst, io, flags);
	if (!io->placement)
		return cifs_call_async(server, rqst, receive, callback, handle, io, flags, credits);

	/* The response has no data in it, so cifs can take it whole, like any other. */
	rc = cifs_call_async(server, rqst, NULL, callback, NULL, io, flags, credits);
	if (rc)
		free_placement(xchg(&io->placement, NULL));
	return rc;
}

/* Has cifs's callback retry the I/O, as after a reconnect. It then ignores the credits. */
static void fall_back(struct cifs_io_subrequest *io, struct mid_q_entry *mid,
		      const struct smb2_hdr *hdr, const char *cause, struct transform_run *run)
{
	struct TCP_Server_Info *server = io->server;
	/* One file can be full of such data, and the server is known to do transforms. */
	bool excused = cause == unsignable && server->transforms.has_read;

	transform_record(server, cause);
	if (!excused && ++run->faults >= MOST_FAULTS)
		transform_give_up(server, cause);
	scoped_guard(spinlock, &server->req_lock)
		server->credits += le16_to_cpu(hdr->CreditRequest);
	io->in_message = true;
	mid->mid_state = MID_RETRY_NEEDED;
}

/* Returns whether a response has come. If not, cifs retries or fails the I/O by itself. */
static bool was_answered(struct cifs_io_subrequest *io, const struct cifs_placement *placement,
			 const struct mid_q_entry *mid, struct transform_run *run)
{
	if (mid->mid_state == MID_RESPONSE_RECEIVED || mid->mid_state == MID_RESPONSE_MALFORMED)
		return true;
	io->in_message = true;
	if (run->lost_instance != placement->instance) {
		run->lost_instance = placement->instance;
		if (++run->losses >= MOST_LOSSES)
			transform_give_up(io->server,
					  "the connection ends whenever a transform is used");
	}
	return false;
}

/* Returns NULL unless the status can be meant for the transform. A message will tell. */
static const char *refusal(const struct smb2_hdr *hdr)
{
	if (le32_to_cpu(hdr->Status) == SMBDIRECT_STATUS_BAD_TAG ||
	    le32_to_cpu(hdr->Status) == SMBDIRECT_STATUS_BAD_SIGNATURE)
		return "the server found that a write's data does not match its tag";
	if (hdr->Status == STATUS_INVALID_PARAMETER || hdr->Status == STATUS_NOT_SUPPORTED)
		return "the server refused a request with a transform";
	return NULL;
}

/* For a READ response that is genuine, and reports success. Sets got_bytes if all is well. */
static const char *check_data(struct cifs_io_subrequest *io, struct cifs_placement *placement,
			      const struct smb2_read_rsp *rsp, u32 size)
{
	u32 length = le32_to_cpu(rsp->DataLength), placed = le32_to_cpu(rsp->DataRemaining);
	struct smbdirect_transform transform;
	struct iov_iter data = placement->data;
	const char *fault;
	int err;

	if (!(le32_to_cpu(rsp->Flags) & SMBDIRECT_READ_TRANSFORMED))
		return "a READ response leaves the transform out";
	if (rsp->DataOffset < offsetof(struct smb2_read_rsp, Buffer) ||
	    (u64)rsp->DataOffset + length > size)
		return "the transform is outside the READ response";
	if (placed > iov_iter_count(&data))
		return "DataRemaining is more than was asked for";
	smbdirect_cipher_start(&placement->cipher, &transform);
	fault = smbdirect_transform_decode(&transform, (const u8 *)rsp + rsp->DataOffset, length,
					   false);
	if (fault)
		return fault;

	iov_iter_truncate(&data, placed);
	err = smbdirect_cipher_verify(&placement->cipher, &transform, &data);
	if (err)
		return err == -EBADMSG ? "a read's data does not match its tag" :
					 "there was no memory or cipher to check a read's data";
	io->got_bytes = placed;
	io->server->transforms.has_read = true;
	io->server->transforms.reads = (struct transform_run) {};
	return NULL;
}

/* Sets the result of the I/O, or returns what is wrong with the response. */
static const char *check_read(struct cifs_io_subrequest *io, struct cifs_placement *placement,
			      struct mid_q_entry *mid)
{
	struct kvec vec = { .iov_base = mid->resp_buf, .iov_len = mid->resp_buf_size };
	struct smb_rqst response = { .rq_iov = &vec, .rq_nvec = 1 };
	const struct smb2_read_rsp *rsp = mid->resp_buf;
	const char *fault;

	if (!rsp || mid->mid_state != MID_RESPONSE_RECEIVED)
		return "a READ response is malformed, or has the data in it";
	if (rsp->hdr.Status == STATUS_NOT_SUPPORTED && !is_sealed(placement))
		return unsignable;
	fault = refusal(&rsp->hdr);
	if (fault)
		return fault;

	/*
	 * The signature ties the tag to our request. For a seal, sealed.c has seen to that.
	 * Some kernels' smb2_check_receive() only logs a wrong signature, so check it here.
	 */
	io->result = mid->decrypted ? 0 : smb2_verify_signature(&response, io->server);
	if (io->result && !rsp->hdr.Status)
		return "a READ response has a wrong signature";
	io->result = io->result ?: map_smb2_to_linux_error(mid->resp_buf, false);
	return io->result ? NULL : check_data(io, placement, rsp, mid->resp_buf_size);
}

/*
 * Runs first in cifs's callback, which gets the outcome in the fields that its own
 * receiving code would have set. Returns the response's header, if there is one.
 */
struct smb2_hdr *transform_read_done(struct cifs_io_subrequest *io, struct mid_q_entry *mid)
{
	struct cifs_placement *placement __free(placement) = xchg(&io->placement, NULL);
	/* cifs receives a large sealed response by another way, which keeps no buffer. */
	struct smb2_hdr *hdr = mid->resp_buf ?: io->iov[0].iov_base;
	struct transform_run *run = &io->server->transforms.reads;
	const char *fault = NULL;
	bool answered;

	if (!placement)
		return io->iov[0].iov_base;

	/* First of all, or the server could change the data once it has been checked. */
	close_region(placement);
	io->got_bytes = 0;
	io->subreq.io_iter = placement->data;
	answered = was_answered(io, placement, mid, run);
	if (answered) {
		fault = check_read(io, placement, mid);
		if (fault)
			fall_back(io, mid, hdr, fault, run);
		/* The signature has been dealt with, and does not cover the data. */
		mid->decrypted = true;
	}

	/* Nothing unchecked stays. Only a direct read that ends early keeps the buffer's rest. */
	if (!answered || fault || test_bit(NETFS_SREQ_CLEAR_TAIL, &io->subreq.flags)) {
		iov_iter_advance(&placement->data, io->got_bytes);
		iov_iter_zero(iov_iter_count(&placement->data), &placement->data);
	}
	return hdr;
}

/* Runs first in cifs's callback, which then checks the response as it does any other. */
void transform_write_done(struct cifs_io_subrequest *io, struct mid_q_entry *mid)
{
	struct cifs_placement *placement __free(placement) = xchg(&io->placement, NULL);
	struct transform_run *run = &io->server->transforms.writes;
	const struct smb2_hdr *hdr = mid->resp_buf;
	const char *fault;

	if (!placement || !was_answered(io, placement, mid, run) || !hdr)
		return;
	fault = refusal(hdr);
	if (fault)
		fall_back(io, mid, hdr, fault, run);
	else if (!hdr->Status)
		*run = (struct transform_run) {};
}

/* SPDX-License-Identifier: GPL-2.0 */
/* What our files in ksmbd share. */
#ifndef _SMBDIRECT_TRANSFORM_SERVER_H
#define _SMBDIRECT_TRANSFORM_SERVER_H

#include "../glob.h"
#include "../connection.h"
#include "../crypto_ctx.h"
#include "../ksmbd_work.h"
#include "../smb_common.h"
#include "../smb2pdu.h"
#include "../../common/smb2status.h"

#include "cipher.h"
#include "ksmbd.h"

/* One READ or WRITE with descriptors. It lives on the stack while ksmbd's handler runs. */
struct ksmbd_placement {
	struct smbdirect_cipher cipher;		/* its algorithm is 0 for plain data */
	struct smbdirect_transform transform;
	bool protected;				/* a READ's data has been, and has its tag */
	__le32 status;				/* more exact than ksmbd's, if not 0 */
	struct kvec fetched;			/* a named pipe's data */
};

/* The bytes of the request that is being served, which may be one of a compound. */
static inline u32 server_request_size(struct ksmbd_work *work)
{
	struct smb2_hdr *hdr = ksmbd_req_buf_next(work);

	return le32_to_cpu(hdr->NextCommand) ?:
	       get_rfc1002_len(work->request_buf) - work->next_smb2_rcv_hdr_off;
}

/* Returns the current READ's or WRITE's channel information, if it lies in the request. */
static inline void *server_channel_info(struct ksmbd_work *work, __le16 offset, __le16 size)
{
	if (le16_to_cpu(offset) < offsetof(struct smb2_write_req, Buffer) ||
	    le16_to_cpu(offset) + le16_to_cpu(size) > server_request_size(work))
		return NULL;
	return ksmbd_req_buf_next(work) + le16_to_cpu(offset);
}

static inline int server_refuse(struct ksmbd_work *work, __le32 status)
{
	struct smb2_hdr *hdr = ksmbd_resp_buf_next(work);

	hdr->Status = status;
	smb2_set_err_rsp(work);
	return -EINVAL;
}

/* Sets the size of the last piece of the response. */
static inline void server_resize_response(struct ksmbd_work *work, u32 size)
{
	struct kvec *last = &work->iov[work->iov_idx];

	inc_rfc1001_len(work->response_buf, (int)size - (int)last->iov_len);
	last->iov_len = size;
}

/* Protects or verifies, with one of the ciphers that ksmbd keeps ready. */
static inline int server_crypt(struct smbdirect_cipher *cipher,
			       struct smbdirect_transform *transform, const struct kvec *vecs,
			       unsigned int count, bool sending)
{
	bool is_ccm = smbdirect_cipher_is_ccm(cipher);
	struct ksmbd_crypto_ctx *kept = NULL;
	struct iov_iter data;
	size_t size = 0;
	int err;

	for (unsigned int i = 0; i < count; i++)
		size += vecs[i].iov_len;
	iov_iter_kvec(&data, ITER_SOURCE, vecs, count, size);

	if (cipher->algorithm != SMBDIRECT_AES_CMAC) {
		kept = is_ccm ? ksmbd_crypto_ctx_find_ccm() : ksmbd_crypto_ctx_find_gcm();
		if (!kept)
			return -ENOMEM;
		cipher->aead = is_ccm ? CRYPTO_CCM(kept) : CRYPTO_GCM(kept);
	}
	err = sending ? smbdirect_cipher_protect(cipher, transform, &data) :
			smbdirect_cipher_verify(cipher, transform, &data);
	if (kept)
		ksmbd_release_crypto_ctx(kept);
	return err;
}

#endif /* _SMBDIRECT_TRANSFORM_SERVER_H */

// SPDX-License-Identifier: GPL-2.0
/*
 * AES-GMAC signatures for ksmbd: [MS-SMB2] 3.1.4.1 and 3.3.5.4.
 *
 * The nonce is the MessageId, and two signatures under one nonce let an onlooker forge
 * others. Not every ksmbd notices a request that is sent again, so we do.
 */

#include <linux/bitmap.h>
#include <linux/moduleparam.h>

#include "../compat.h"
#include "server.h"
#include "../mgmt/user_session.h"

/* Four times the credits that ksmbd grants by default. An id that is older is refused. */
#define REMEMBERED	32768

struct gmac_ids {
	u64 highest;
	DECLARE_BITMAP(seen, REMEMBERED);
};

static bool gmac = true;
module_param(gmac, bool, 0644);
MODULE_PARM_DESC(gmac, "Sign with AES-GMAC for clients that prefer it. Default: Y");

void gmac_negotiate(struct ksmbd_conn *conn, struct smb2_negotiate_req *req, u32 size)
{
	struct smbdirect_context context;

	if (READ_ONCE(gmac) &&
	    !smbdirect_context_find(&context, SMBDIRECT_CONTEXT_SIGNING, (u8 *)req, size,
				    le32_to_cpu(req->NegotiateContextOffset),
				    le16_to_cpu(req->NegotiateContextCount)) &&
	    smbdirect_context_prefers_gmac(&context)) {
		conn->signing_negotiated = true;
		conn->signing_algorithm = SIGNING_ALG_AES_GMAC_LE;
	}
}

static bool claim(struct gmac_ids *ids, u64 id)
{
	if (id > ids->highest && id - ids->highest >= REMEMBERED) {
		bitmap_zero(ids->seen, REMEMBERED);
		ids->highest = id;
	}
	while (ids->highest < id)
		__clear_bit(++ids->highest % REMEMBERED, ids->seen);
	return ids->highest - id < REMEMBERED && !__test_and_set_bit(id % REMEMBERED, ids->seen);
}

/*
 * For the connection's own thread, which sees the requests in their order and frees *@ids.
 * Returns false if the connection has to end.
 */
bool gmac_claim_ids(struct ksmbd_conn *conn, struct gmac_ids **ids)
{
	u32 left = get_rfc1002_len(conn->request_buf), next;
	struct smb2_hdr *hdr = (void *)(conn->request_buf + 4);

	if (conn->signing_algorithm != SIGNING_ALG_AES_GMAC_LE ||
	    hdr->ProtocolId == SMB2_TRANSFORM_PROTO_NUM)
		return true;
	if (!*ids)
		*ids = kzalloc_obj(**ids, GFP_KERNEL);
	if (!*ids || left < sizeof(*hdr))
		return false;

	for (;; left -= next, hdr = (void *)hdr + next) {
		/* A CANCEL has the id of another request, and no response. */
		if (hdr->Command != SMB2_CANCEL && !claim(*ids, le64_to_cpu(hdr->MessageId))) {
			pr_warn_ratelimited("client %pISc has sent MessageId %llu again, or too late\n",
					    &conn->peer_addr, le64_to_cpu(hdr->MessageId));
			return false;
		}
		next = le32_to_cpu(hdr->NextCommand);
		if (!next || next > left - sizeof(*hdr))
			return true;
	}
}

static int run_gmac(const u8 *key, const struct kvec *vecs, unsigned int count, u8 *signature,
		    bool sending)
{
	struct smbdirect_cipher cipher __cleanup(smbdirect_cipher_wipe) = {
		.algorithm = SMBDIRECT_AES_GMAC,
	};
	const struct smb2_hdr *hdr = vecs->iov_base;
	struct smbdirect_transform transform;
	int err;

	memcpy(cipher.key, key, SMB3_SIGN_KEY_SIZE);
	smbdirect_cipher_start(&cipher, &transform);
	smbdirect_cipher_gmac_nonce(&transform, le64_to_cpu(hdr->MessageId),
				    sending ? SMBDIRECT_GMAC_SERVER :
				    hdr->Command == SMB2_CANCEL ? SMBDIRECT_GMAC_CANCEL : 0);
	memcpy(transform.tag, signature, SMB2_SIGNATURE_SIZE);
	err = server_crypt(&cipher, &transform, vecs, count, sending);
	if (!err)
		memcpy(signature, transform.tag, SMB2_SIGNATURE_SIZE);
	return err;
}

/* The caller has moved @signature out of @request. */
bool gmac_check(const u8 *key, const struct kvec *request, u8 *signature)
{
	int err = run_gmac(key, request, 1, signature, false);

	if (err)
		pr_err_ratelimited("bad smb2 signature (AES-GMAC): %pe\n", ERR_PTR(err));
	return !err;
}

/*
 * Signs the last response of @work, which begins with @hdr.
 *
 * Ids are unique only within a connection, so no key will do but its channel's. [MS-SMB2] has
 * the session's key sign the responses to a binding before the last, but anyone can ask for
 * those, under any id. They stay unsigned. The last one's key depends on them all.
 */
void gmac_sign(struct ksmbd_work *work, struct smb2_hdr *hdr)
{
	struct channel *channel = lookup_chann_list(work->sess, work->conn);
	int first = work->iov_idx;

	/* Their ids were not claimed. A sealed response needs no signature: 3.3.4.1.1. */
	if (work->encrypted || hdr->Command == SMB2_CANCEL)
		return;
	while (first && work->iov[first].iov_base != hdr)
		first--;
	if (!first || !channel)
		return;

	/* After an error the signature stays zero, and the client refuses the response. */
	hdr->Flags |= SMB2_FLAGS_SIGNED;
	memset(hdr->Signature, 0, SMB2_SIGNATURE_SIZE);
	run_gmac(channel->smb3signingkey, &work->iov[first], work->iov_idx - first + 1,
		 hdr->Signature, true);
}

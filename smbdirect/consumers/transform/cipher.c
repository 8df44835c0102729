// SPDX-License-Identifier: GPL-2.0
/*
 * The cryptography of the RDMA transforms: [MS-SMB2] 3.1.4.1 and 3.1.4.3, over the
 * data alone. All of it works in place, on an iterator over kernel or pinned pages.
 */

#include <crypto/aead.h>
#include <crypto/aes.h>
#include <crypto/utils.h>
#include <linux/random.h>
#include <linux/scatterlist.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/unaligned.h>

#include "../compat.h"
#include "cipher.h"

#define CCM_NONCE_SIZE	11
#define PAGES_AT_ONCE	16

/* An SMB2 header: [MS-SMB2] 2.2.1. */
struct signed_header {
	u8 protocol[4];
	__le16 size;
	u8 before_command[6];
	__le16 command;
	u8 before_session[26];
	__le64 session_id;
	u8 signature[SMBDIRECT_TAG_SIZE];
} __packed;

/* One operation. A driver may reach its tag and IV by DMA, so it is not on the stack. */
struct job {
	u8 tag[SMBDIRECT_TAG_SIZE];
	u8 iv[AES_BLOCK_SIZE];
	struct sg_table pages;		/* the data, and then the tag */
	unsigned int size;
};

/* Kernels whose cifs and ksmbd use the library no longer have to offer "cmac(aes)". */
#if IS_ENABLED(CONFIG_CRYPTO_LIB_AES_CBC_MACS)
#include <crypto/aes-cbc-macs.h>

struct mac {
	struct aes_cmac_key key;
	struct aes_cmac_ctx state;
};

static struct mac *mac_begin(const u8 *key)
{
	struct mac *mac = kmalloc_obj(*mac, GFP_KERNEL);

	if (!mac)
		return ERR_PTR(-ENOMEM);
	aes_cmac_preparekey(&mac->key, key, AES_KEYSIZE_128);
	aes_cmac_init(&mac->state, &mac->key);
	return mac;
}

static void mac_add(struct mac *mac, const void *data, size_t size)
{
	aes_cmac_update(&mac->state, data, size);
}

static int mac_end(struct mac *mac, u8 *tag)
{
	aes_cmac_final(&mac->state, tag);
	kfree_sensitive(mac);
	return 0;
}
#else
#include <crypto/hash.h>

struct mac {
	int err;
	struct shash_desc state;	/* the driver's part follows */
};

static struct mac *mac_begin(const u8 *key)
{
	struct crypto_shash *hash = crypto_alloc_shash("cmac(aes)", 0, 0);
	struct mac *mac;

	if (IS_ERR(hash))
		return ERR_CAST(hash);
	mac = kmalloc(sizeof(*mac) + crypto_shash_descsize(hash), GFP_KERNEL);
	if (!mac) {
		crypto_free_shash(hash);
		return ERR_PTR(-ENOMEM);
	}
	mac->state.tfm = hash;
	mac->err = crypto_shash_setkey(hash, key, AES_KEYSIZE_128) ?:
		   crypto_shash_init(&mac->state);
	return mac;
}

static void mac_add(struct mac *mac, const void *data, size_t size)
{
	mac->err = mac->err ?: crypto_shash_update(&mac->state, data, size);
}

static int mac_end(struct mac *mac, u8 *tag)
{
	int err = mac->err ?: crypto_shash_final(&mac->state, tag);

	crypto_free_shash(mac->state.tfm);
	kfree_sensitive(mac);
	return err;
}
#endif

static int list_pages(struct job *job, struct iov_iter data)
{
	unsigned int room = iov_iter_npages(&data, INT_MAX);
	struct scatterlist *sg;

	job->size = iov_iter_count(&data);
	if (user_backed_iter(&data))
		return -EINVAL;
	if (sg_alloc_table(&job->pages, room + 1, GFP_KERNEL))
		return -ENOMEM;

	for (sg = job->pages.sgl; iov_iter_count(&data);) {
		struct page *array[PAGES_AT_ONCE], **pages = array;
		size_t offset;
		ssize_t left = iov_iter_extract_pages(&data, &pages, iov_iter_count(&data),
						      PAGES_AT_ONCE, 0, &offset);

		if (left <= 0)
			return -EFAULT;
		for (; left; offset = 0, sg = sg_next(sg)) {
			size_t part = min_t(size_t, left, PAGE_SIZE - offset);

			if (!room--)
				return -EFAULT;
			sg_set_page(sg, *pages++, part, offset);
			left -= part;
		}
	}
	sg_set_buf(sg, job->tag, sizeof(job->tag));
	sg_mark_end(sg);
	return 0;
}

/*
 * CMAC has no nonce, so a tag over such data would also be the signature of a message
 * that whoever wrote the data has made up. cifs checks little of a READ response's header.
 */
static bool passes_for_a_message(const struct signed_header *header, u64 session_id)
{
	if (memchr_inv(header->signature, 0, sizeof(header->signature)))
		return false;
	return le16_to_cpu(header->size) == sizeof(*header) ||
	       (le16_to_cpu(header->command) == 8 && le64_to_cpu(header->session_id) == session_id);
}

static int run_cmac(const struct smbdirect_cipher *cipher, struct job *job, bool sending)
{
	struct sg_mapping_iter walk;
	struct signed_header header;
	struct mac *mac;
	size_t done;

	/* Sign the very bytes that are judged: a program can change its buffer at any time. */
	done = sg_copy_to_buffer(job->pages.sgl, job->pages.orig_nents, &header,
				 min_t(size_t, job->size, sizeof(header)));
	if (sending && done == sizeof(header) && passes_for_a_message(&header, cipher->session_id))
		return -EPERM;

	mac = mac_begin(cipher->key);
	if (IS_ERR(mac))
		return PTR_ERR(mac);
	mac_add(mac, &header, done);
	sg_miter_start(&walk, job->pages.sgl, job->pages.orig_nents, SG_MITER_FROM_SG);
	sg_miter_skip(&walk, done);
	for (; done < job->size && sg_miter_next(&walk); done += walk.length)
		mac_add(mac, walk.addr, walk.length);
	sg_miter_stop(&walk);
	return mac_end(mac, job->tag);
}

static int run_aead(const struct smbdirect_cipher *cipher, struct crypto_aead *aead,
		    struct job *job, bool sending)
{
	bool is_long = cipher->algorithm == SMBDIRECT_AES256_CCM ||
		       cipher->algorithm == SMBDIRECT_AES256_GCM;
	/* GMAC is GCM that encrypts nothing, with the data as its associated data. */
	bool is_gmac = cipher->algorithm == SMBDIRECT_AES_GMAC;
	bool decrypts = !sending && !is_gmac;
	struct aead_request *request;
	DECLARE_CRYPTO_WAIT(wait);
	int err;

	err = crypto_aead_setkey(aead, cipher->key, is_long ? AES_KEYSIZE_256 : AES_KEYSIZE_128) ?:
	      crypto_aead_setauthsize(aead, SMBDIRECT_TAG_SIZE);
	if (err)
		return err;
	request = aead_request_alloc(aead, GFP_KERNEL);
	if (!request)
		return -ENOMEM;

	aead_request_set_callback(request, CRYPTO_TFM_REQ_MAY_BACKLOG | CRYPTO_TFM_REQ_MAY_SLEEP,
				  crypto_req_done, &wait);
	aead_request_set_ad(request, is_gmac ? job->size : 0);
	aead_request_set_crypt(request, job->pages.sgl, job->pages.sgl,
			       is_gmac ? 0 : job->size + (decrypts ? SMBDIRECT_TAG_SIZE : 0),
			       job->iv);
	err = crypto_wait_req(decrypts ? crypto_aead_decrypt(request) :
					 crypto_aead_encrypt(request), &wait);
	aead_request_free(request);
	return err;
}

static int run_job(const struct smbdirect_cipher *cipher, struct job *job, const u8 *nonce,
		   bool sending)
{
	bool is_ccm = smbdirect_cipher_is_ccm(cipher);
	struct crypto_aead *aead = cipher->aead;
	int err;

	if (cipher->algorithm == SMBDIRECT_AES_CMAC)
		return run_cmac(cipher, job, sending);

	if (is_ccm) {
		/* RFC 3610: the first byte is the width of the counter, less one. */
		job->iv[0] = AES_BLOCK_SIZE - 1 - CCM_NONCE_SIZE - 1;
		memcpy(job->iv + 1, nonce, CCM_NONCE_SIZE);
	} else {
		memcpy(job->iv, nonce, SMBDIRECT_NONCE_SIZE);
	}
	if (aead)
		return run_aead(cipher, aead, job, sending);

	aead = crypto_alloc_aead(is_ccm ? "ccm(aes)" : "gcm(aes)", 0, 0);
	if (IS_ERR(aead))
		return PTR_ERR(aead);
	err = run_aead(cipher, aead, job, sending);
	crypto_free_aead(aead);
	return err;
}

/* A decryption checks @tag. Everything else computes it. */
static int run(const struct smbdirect_cipher *cipher, const struct iov_iter *data,
	       const u8 *nonce, u8 *tag, bool sending)
{
	/* Reclaim may be waiting for this very I/O. */
	unsigned int nofs = memalloc_nofs_save();
	struct job *job = kzalloc_obj(*job, GFP_KERNEL);
	int err = -ENOMEM;

	if (job) {
		memcpy(job->tag, tag, sizeof(job->tag));
		err = list_pages(job, *data) ?: run_job(cipher, job, nonce, sending);
		memcpy(tag, job->tag, sizeof(job->tag));
		sg_free_table(&job->pages);
		kfree_sensitive(job);
	}
	memalloc_nofs_restore(nofs);
	return err;
}

/* Clears @transform, and gives it the type and the size of nonce that the algorithm has. */
void smbdirect_cipher_start(const struct smbdirect_cipher *cipher,
			    struct smbdirect_transform *transform)
{
	*transform = (struct smbdirect_transform) {
		.type = cipher->algorithm < SMBDIRECT_AES_CMAC ? SMBDIRECT_TRANSFORM_ENCRYPTION :
								 SMBDIRECT_TRANSFORM_SIGNING,
	};
	if (cipher->algorithm != SMBDIRECT_AES_CMAC)
		transform->nonce_size = smbdirect_cipher_is_ccm(cipher) ? CCM_NONCE_SIZE :
									  SMBDIRECT_NONCE_SIZE;
}

/* Two tags under one nonce give the key away, so a message and its data differ in @use. */
void smbdirect_cipher_gmac_nonce(struct smbdirect_transform *transform, u64 message_id, u32 use)
{
	put_unaligned_le64(message_id, transform->nonce);
	put_unaligned_le32(use, transform->nonce + sizeof(message_id));
}

/*
 * Encrypts or signs @data, and sets the tag. For GMAC the caller has set the nonce. For
 * encryption each call draws a random one, as cifs and ksmbd do for the messages that they
 * seal with the same key. Returns -EPERM for data that CMAC must not sign.
 */
int smbdirect_cipher_protect(const struct smbdirect_cipher *cipher,
			     struct smbdirect_transform *transform, const struct iov_iter *data)
{
	if (transform->type == SMBDIRECT_TRANSFORM_ENCRYPTION)
		get_random_bytes(transform->nonce, transform->nonce_size);
	return run(cipher, data, transform->nonce, transform->tag, true);
}

/*
 * Decrypts or checks @data, which the peer must no longer be able to write. A wrong tag
 * gives -EBADMSG. After any error, the bytes are of no use.
 */
int smbdirect_cipher_verify(const struct smbdirect_cipher *cipher,
			    const struct smbdirect_transform *transform,
			    const struct iov_iter *data)
{
	u8 tag[SMBDIRECT_TAG_SIZE];
	int err;

	memcpy(tag, transform->tag, sizeof(tag));
	err = run(cipher, data, transform->nonce, tag, false);
	if (!err && transform->type == SMBDIRECT_TRANSFORM_SIGNING &&
	    crypto_memneq(tag, transform->tag, sizeof(tag)))
		err = -EBADMSG;
	memzero_explicit(tag, sizeof(tag));
	return err;
}

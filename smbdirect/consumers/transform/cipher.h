/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_TRANSFORM_CIPHER_H
#define _SMBDIRECT_TRANSFORM_CIPHER_H

#include <linux/cleanup.h>
#include <linux/string.h>
#include <linux/uio.h>

#include "../../protocol/transform.h"

/* The first four are the cipher ids of [MS-SMB2] 2.2.3.1.2. */
enum smbdirect_algorithm {
	SMBDIRECT_AES128_CCM = 1,
	SMBDIRECT_AES128_GCM,
	SMBDIRECT_AES256_CCM,
	SMBDIRECT_AES256_GCM,
	SMBDIRECT_AES_CMAC,
	SMBDIRECT_AES_GMAC,
};

struct smbdirect_cipher {
	enum smbdirect_algorithm algorithm;
	u8 key[32];			/* or its first 16 bytes */
	u64 session_id;
	struct crypto_aead *aead;	/* the caller's own, or NULL to allocate one */
};

static inline void smbdirect_cipher_wipe(struct smbdirect_cipher *cipher)
{
	memzero_explicit(cipher, sizeof(*cipher));
}

static inline bool smbdirect_cipher_is_ccm(const struct smbdirect_cipher *cipher)
{
	return cipher->algorithm == SMBDIRECT_AES128_CCM ||
	       cipher->algorithm == SMBDIRECT_AES256_CCM;
}

/* What a GMAC's nonce has behind the MessageId. [MS-SMB2] 3.1.4.1 has the first two. */
#define SMBDIRECT_GMAC_SERVER	0x1
#define SMBDIRECT_GMAC_CANCEL	0x2
#define SMBDIRECT_GMAC_DATA	0x80000000

void smbdirect_cipher_start(const struct smbdirect_cipher *cipher,
			    struct smbdirect_transform *transform);
void smbdirect_cipher_gmac_nonce(struct smbdirect_transform *transform, u64 message_id, u32 use);
int smbdirect_cipher_protect(const struct smbdirect_cipher *cipher,
			     struct smbdirect_transform *transform, const struct iov_iter *data);
int smbdirect_cipher_verify(const struct smbdirect_cipher *cipher,
			    const struct smbdirect_transform *transform,
			    const struct iov_iter *data);

#endif /* _SMBDIRECT_TRANSFORM_CIPHER_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_PROTOCOL_TRANSFORM_H
#define _SMBDIRECT_PROTOCOL_TRANSFORM_H

#include <linux/types.h>

/* A set of these has the bit of each. */
#define SMBDIRECT_TRANSFORM_ENCRYPTION	1
#define SMBDIRECT_TRANSFORM_SIGNING	2

/* Types of negotiate context. */
#define SMBDIRECT_CONTEXT_TRANSFORMS	7
#define SMBDIRECT_CONTEXT_SIGNING	8
#define SMBDIRECT_CONTEXT_HEADER	8
/* The most that smbdirect_context_append() adds, with its padding. */
#define SMBDIRECT_CONTEXT_ROOM		27

/* The Channel of a READ or WRITE request, and the flag of a READ response. */
#define SMBDIRECT_CHANNEL_V1		1
#define SMBDIRECT_CHANNEL_INVALIDATE	2
#define SMBDIRECT_CHANNEL_TRANSFORM	3
#define SMBDIRECT_READ_TRANSFORMED	1

#define SMBDIRECT_STATUS_BAD_SIGNATURE	0xc000a000
#define SMBDIRECT_STATUS_BAD_TAG	0xc000a002

#define SMBDIRECT_TAG_SIZE		16
#define SMBDIRECT_NONCE_SIZE		12	/* at most */

/* What a message says about the data that is placed beside it. */
struct smbdirect_transform {
	u16 type;
	u16 nonce_size;
	u8 tag[SMBDIRECT_TAG_SIZE];
	u8 nonce[SMBDIRECT_NONCE_SIZE];
	/* Only in a WRITE request. */
	u32 channel;
	u16 descriptors_at, descriptors_size;
	/* It was refused for no more than the size of its tag or nonce. */
	bool bad_sizes;
};

/* The data of one negotiate context. */
struct smbdirect_context {
	const u8 *data;		/* NULL if there is none */
	u16 size;
};

/* Those that return text give NULL, or what is wrong with the peer's bytes. */
const char *smbdirect_context_find(struct smbdirect_context *found, u16 type, const u8 *message,
				   u32 size, u32 first, u16 count);
const char *smbdirect_context_transforms(const struct smbdirect_context *context, u8 *set);
bool smbdirect_context_prefers_gmac(const struct smbdirect_context *context);
u32 smbdirect_context_append(u8 *message, u32 size, u8 set);

u32 smbdirect_transform_encode(const struct smbdirect_transform *transform, u8 *out);
const char *smbdirect_transform_decode(struct smbdirect_transform *transform, const u8 *in,
				       u32 size, bool is_write);

#endif /* _SMBDIRECT_PROTOCOL_TRANSFORM_H */

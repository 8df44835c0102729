// SPDX-License-Identifier: GPL-2.0
/*
 * The format of SMB 3.1.1's RDMA transforms, which sign or encrypt the data that RDMA
 * places: [MS-SMB2] 2.2.3.1.6 and 2.2.3.1.7 to negotiate them, and 2.2.43 for each
 * READ or WRITE. This is built into cifs and ksmbd, and not into smbdirect.ko.
 */

#include <linux/bits.h>
#include <linux/string.h>
#include <linux/unaligned.h>

#include "transform.h"

/* SMB2_RDMA_TRANSFORM, and behind it the only SMB2_RDMA_CRYPTO_TRANSFORM. */
enum {
	AT_DESCRIPTORS_OFFSET	= 0,
	AT_DESCRIPTORS_LENGTH	= 2,
	AT_CHANNEL		= 4,
	AT_COUNT		= 8,
	AT_TYPE			= 16,
	AT_TAG_LENGTH		= 18,
	AT_NONCE_LENGTH		= 20,
	AT_TAG			= 24,
	AT_NONCE		= AT_TAG + SMBDIRECT_TAG_SIZE,
};

#define AT_TRANSFORM_IDS	8
#define AT_SIGNING_IDS		2
#define SIGNING_ID_GMAC		2
#define BYTES_PER_DESCRIPTOR	16

static u64 pad_to_8(u64 size)
{
	return (size + 7) & ~7ULL;
}

/* Looks among the @count contexts that begin at @first. Like ksmbd, it stops at a cut one. */
const char *smbdirect_context_find(struct smbdirect_context *found, u16 type, const u8 *message,
				   u32 size, u32 first, u16 count)
{
	u64 at = first;

	*found = (struct smbdirect_context) {};
	for (; count && at + SMBDIRECT_CONTEXT_HEADER <= size; count--) {
		u16 length = get_unaligned_le16(message + at + 2);

		if (at + SMBDIRECT_CONTEXT_HEADER + length > size)
			break;
		if (get_unaligned_le16(message + at) == type) {
			if (found->data)
				return "a negotiate context comes twice";
			found->data = message + at + SMBDIRECT_CONTEXT_HEADER;
			found->size = length;
		}
		at += pad_to_8(SMBDIRECT_CONTEXT_HEADER + length);
	}
	return NULL;
}

/* A context's list of ids has its count first, and its ids from @at on. 0 if it is cut. */
static u16 count_ids(const struct smbdirect_context *context, u32 at)
{
	u16 count = context->size < at ? 0 : get_unaligned_le16(context->data);

	return at + 2 * count <= context->size ? count : 0;
}

/* Ids that we do not know are left out of @set. */
const char *smbdirect_context_transforms(const struct smbdirect_context *context, u8 *set)
{
	u16 count = count_ids(context, AT_TRANSFORM_IDS);

	*set = 0;
	for (u32 i = 0; i < count; i++) {
		u16 id = get_unaligned_le16(context->data + AT_TRANSFORM_IDS + 2 * i);

		if (id == SMBDIRECT_TRANSFORM_ENCRYPTION || id == SMBDIRECT_TRANSFORM_SIGNING)
			*set |= BIT(id);
	}
	return count ? NULL : "the list of RDMA transforms is empty or cut short";
}

/* A client lists its signing algorithms best first. The ids above GMAC's are unknown. */
bool smbdirect_context_prefers_gmac(const struct smbdirect_context *context)
{
	u16 count = count_ids(context, AT_SIGNING_IDS);

	for (u32 i = 0; i < count; i++) {
		u16 id = get_unaligned_le16(context->data + AT_SIGNING_IDS + 2 * i);

		if (id <= SIGNING_ID_GMAC)
			return id == SIGNING_ID_GMAC;
	}
	return false;
}

/* Adds the context for @set to a NEGOTIATE of @size bytes, and returns the new size. */
u32 smbdirect_context_append(u8 *message, u32 size, u8 set)
{
	u32 at = pad_to_8(size), count = 0, length;
	u8 *data = message + at + SMBDIRECT_CONTEXT_HEADER;

	memset(message + size, 0, SMBDIRECT_CONTEXT_ROOM);
	for (u16 id = SMBDIRECT_TRANSFORM_ENCRYPTION; id <= SMBDIRECT_TRANSFORM_SIGNING; id++)
		if (set & BIT(id))
			put_unaligned_le16(id, data + AT_TRANSFORM_IDS + 2 * count++);
	/* The empty set is the single id 0. */
	count = count ?: 1;
	length = AT_TRANSFORM_IDS + 2 * count;
	put_unaligned_le16(count, data);
	put_unaligned_le16(SMBDIRECT_CONTEXT_TRANSFORMS, message + at);
	put_unaligned_le16(length, message + at + 2);
	return at + SMBDIRECT_CONTEXT_HEADER + length;
}

/* Returns the bytes written, 56 at most. A WRITE's descriptors go right behind them. */
u32 smbdirect_transform_encode(const struct smbdirect_transform *transform, u8 *out)
{
	u32 size = pad_to_8(AT_NONCE + transform->nonce_size);

	memset(out, 0, size);
	if (transform->descriptors_size) {
		put_unaligned_le16(size, out + AT_DESCRIPTORS_OFFSET);
		put_unaligned_le16(transform->descriptors_size, out + AT_DESCRIPTORS_LENGTH);
		put_unaligned_le32(transform->channel, out + AT_CHANNEL);
	}
	put_unaligned_le16(1, out + AT_COUNT);
	put_unaligned_le16(transform->type, out + AT_TYPE);
	put_unaligned_le16(SMBDIRECT_TAG_SIZE, out + AT_TAG_LENGTH);
	put_unaligned_le16(transform->nonce_size, out + AT_NONCE_LENGTH);
	memcpy(out + AT_TAG, transform->tag, SMBDIRECT_TAG_SIZE);
	memcpy(out + AT_NONCE, transform->nonce, transform->nonce_size);
	return size;
}

static const char *decode_channel(struct smbdirect_transform *transform, const u8 *in, u32 size,
				  u32 nonce_end)
{
	u32 at = get_unaligned_le16(in + AT_DESCRIPTORS_OFFSET);
	u32 length = get_unaligned_le16(in + AT_DESCRIPTORS_LENGTH);
	u32 channel = get_unaligned_le32(in + AT_CHANNEL);

	if (channel != SMBDIRECT_CHANNEL_V1 && channel != SMBDIRECT_CHANNEL_INVALIDATE)
		return "the transform's Channel is neither RDMA_V1 nor RDMA_V1_INVALIDATE";
	if (at < nonce_end || at % 8 || at + length > size)
		return "the descriptors are misaligned, or outside their place";
	if (!length || length % BYTES_PER_DESCRIPTOR)
		return "RdmaDescriptorLength is no whole number of descriptors";
	transform->channel = channel;
	transform->descriptors_at = at;
	transform->descriptors_size = length;
	return NULL;
}

/*
 * The caller sets the type and nonce_size that the connection calls for, and the peer has
 * no say in them. A READ response may lack its padding: Linux 7.3's ksmbd leaves it out.
 */
const char *smbdirect_transform_decode(struct smbdirect_transform *transform, const u8 *in,
				       u32 size, bool is_write)
{
	u32 tag_size, nonce_size;
	const char *fault;

	transform->bad_sizes = false;
	if (size < AT_TAG)
		return "the transform is cut short";
	if (get_unaligned_le16(in + AT_COUNT) != 1)
		return "TransformCount is not 1";
	if (get_unaligned_le16(in + AT_TYPE) != transform->type)
		return "TransformType does not match how the message is protected";

	tag_size = get_unaligned_le16(in + AT_TAG_LENGTH);
	nonce_size = get_unaligned_le16(in + AT_NONCE_LENGTH);
	if (AT_TAG + tag_size + nonce_size > size)
		return "the signature or nonce is outside the transform";
	fault = is_write ? decode_channel(transform, in, size, AT_TAG + tag_size + nonce_size) : NULL;
	if (fault)
		return fault;

	/* The specification allows a shorter tag, which would be easier to guess. */
	transform->bad_sizes = tag_size != SMBDIRECT_TAG_SIZE || nonce_size != transform->nonce_size;
	if (transform->bad_sizes)
		return "SignatureLength or NonceLength is wrong for the algorithm";
	memcpy(transform->tag, in + AT_TAG, SMBDIRECT_TAG_SIZE);
	memcpy(transform->nonce, in + AT_NONCE, nonce_size);
	return NULL;
}

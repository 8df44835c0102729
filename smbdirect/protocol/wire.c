// SPDX-License-Identifier: GPL-2.0
/* The codec. Buffers may have any alignment; reserved fields are ignored. */

#include <asm/byteorder.h>
#include <linux/build_bug.h>

#include "wire.h"

/* Both Negotiate messages begin with the first of these, and end with the second. */
struct wire_versions {
	__le16 min, max;
} __packed;

struct wire_sizes {
	__le32 send, receive, message;
} __packed;

/* [MS-SMBD] 2.2.1 */
struct wire_request {
	struct wire_versions versions;
	__le16 reserved;
	__le16 credits_requested;
	struct wire_sizes sizes;
} __packed;

/* 2.2.2 */
struct wire_response {
	struct wire_versions versions;
	__le16 negotiated_version;
	__le16 reserved;
	__le16 credits_requested;
	__le16 credits_granted;
	__le32 status;
	__le32 max_read_write_size;
	struct wire_sizes sizes;
} __packed;

/* 2.2.3 */
struct wire_header {
	__le16 credits_requested;
	__le16 credits_granted;
	__le16 flags;
	__le16 reserved;
	__le32 remaining_length;
	__le32 data_offset;
	__le32 data_length;
	__le32 padding;		/* only ahead of payload */
} __packed;

static_assert(sizeof(struct wire_request) == SMBDIRECT_REQUEST_SIZE);
static_assert(sizeof(struct wire_response) == SMBDIRECT_RESPONSE_SIZE);
static_assert(offsetof(struct wire_header, padding) == SMBDIRECT_HEADER_SIZE);
static_assert(sizeof(struct wire_header) == SMBDIRECT_PAYLOAD_OFFSET);

void smbdirect_request_encode(void *buf, const struct smbdirect_request *req)
{
	struct wire_request *wire = buf;

	wire->versions.min = cpu_to_le16(req->min_version);
	wire->versions.max = cpu_to_le16(req->max_version);
	wire->reserved = 0;
	wire->credits_requested = cpu_to_le16(req->credits_requested);
	wire->sizes.send = cpu_to_le32(req->preferred_send_size);
	wire->sizes.receive = cpu_to_le32(req->max_receive_size);
	wire->sizes.message = cpu_to_le32(req->max_fragmented_size);
}

const char *smbdirect_request_decode(struct smbdirect_request *req,
				     const void *buf, size_t len)
{
	const struct wire_request *wire = buf;

	if (len < SMBDIRECT_REQUEST_SIZE)
		return "Negotiate Request is shorter than 20 bytes";

	req->min_version = le16_to_cpu(wire->versions.min);
	req->max_version = le16_to_cpu(wire->versions.max);
	req->credits_requested = le16_to_cpu(wire->credits_requested);
	req->preferred_send_size = le32_to_cpu(wire->sizes.send);
	req->max_receive_size = le32_to_cpu(wire->sizes.receive);
	req->max_fragmented_size = le32_to_cpu(wire->sizes.message);
	return NULL;
}

void smbdirect_response_encode(void *buf, const struct smbdirect_response *rsp)
{
	struct wire_response *wire = buf;

	wire->versions.min = cpu_to_le16(rsp->min_version);
	wire->versions.max = cpu_to_le16(rsp->max_version);
	wire->negotiated_version = cpu_to_le16(rsp->negotiated_version);
	wire->reserved = 0;
	wire->credits_requested = cpu_to_le16(rsp->credits_requested);
	wire->credits_granted = cpu_to_le16(rsp->credits_granted);
	wire->status = cpu_to_le32(rsp->status);
	wire->max_read_write_size = cpu_to_le32(rsp->max_read_write_size);
	wire->sizes.send = cpu_to_le32(rsp->preferred_send_size);
	wire->sizes.receive = cpu_to_le32(rsp->max_receive_size);
	wire->sizes.message = cpu_to_le32(rsp->max_fragmented_size);
}

const char *smbdirect_response_decode(struct smbdirect_response *rsp,
				      const void *buf, size_t len)
{
	const struct wire_response *wire = buf;

	if (len < SMBDIRECT_RESPONSE_SIZE)
		return "Negotiate Response is shorter than 32 bytes";

	rsp->min_version = le16_to_cpu(wire->versions.min);
	rsp->max_version = le16_to_cpu(wire->versions.max);
	rsp->negotiated_version = le16_to_cpu(wire->negotiated_version);
	rsp->credits_requested = le16_to_cpu(wire->credits_requested);
	rsp->credits_granted = le16_to_cpu(wire->credits_granted);
	rsp->status = le32_to_cpu(wire->status);
	rsp->max_read_write_size = le32_to_cpu(wire->max_read_write_size);
	rsp->preferred_send_size = le32_to_cpu(wire->sizes.send);
	rsp->max_receive_size = le32_to_cpu(wire->sizes.receive);
	rsp->max_fragmented_size = le32_to_cpu(wire->sizes.message);
	return NULL;
}

/*
 * Writes the header, and the padding if there is payload, which then has to be
 * at SMBDIRECT_PAYLOAD_OFFSET. Returns the size of the whole Send.
 */
u32 smbdirect_header_encode(void *buf, const struct smbdirect_header *hdr)
{
	struct wire_header *wire = buf;

	wire->credits_requested = cpu_to_le16(hdr->credits_requested);
	wire->credits_granted = cpu_to_le16(hdr->credits_granted);
	wire->flags = cpu_to_le16(hdr->flags);
	wire->reserved = 0;
	wire->remaining_length = cpu_to_le32(hdr->remaining_length);
	wire->data_offset = cpu_to_le32(hdr->data_offset);
	wire->data_length = cpu_to_le32(hdr->data_length);
	if (!hdr->data_length)
		return SMBDIRECT_HEADER_SIZE;

	wire->padding = 0;
	return SMBDIRECT_PAYLOAD_OFFSET + hdr->data_length;
}

/* Makes those checks of 3.1.5.8 that need no state. */
const char *smbdirect_header_decode(struct smbdirect_header *hdr,
				    const void *buf, size_t len)
{
	const struct wire_header *wire = buf;

	if (len < SMBDIRECT_HEADER_SIZE)
		return "Data Transfer message is shorter than 20 bytes";

	hdr->credits_requested = le16_to_cpu(wire->credits_requested);
	hdr->credits_granted = le16_to_cpu(wire->credits_granted);
	hdr->flags = le16_to_cpu(wire->flags);
	hdr->remaining_length = le32_to_cpu(wire->remaining_length);
	hdr->data_offset = le32_to_cpu(wire->data_offset);
	hdr->data_length = le32_to_cpu(wire->data_length);

	if (!hdr->credits_requested)
		return "CreditsRequested is 0";
	if (hdr->data_offset % 8)
		return "DataOffset is not a multiple of 8";
	if ((u64)hdr->data_offset + hdr->data_length > len)
		return "DataOffset plus DataLength is beyond the bytes received";
	if (hdr->data_length && hdr->data_offset < SMBDIRECT_HEADER_SIZE)
		return "DataOffset is inside the header";
	return NULL;
}

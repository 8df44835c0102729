// SPDX-License-Identifier: GPL-2.0
/*
 * SMB2 READ and WRITE with RDMA descriptors, turned into ones without and back:
 * [MS-SMB2] 2.2.1, 2.2.19 to 2.2.21, 3.3.5.12 and 3.3.5.13. This is for a server
 * that knows nothing of them, and reads bytes from peers that have not logged in.
 */

#include <asm/byteorder.h>
#include <linux/build_bug.h>
#include <linux/string.h>

#include "descriptors.h"
#include "smb2.h"

#define COMMAND_NEGOTIATE	0
#define COMMAND_SESSION_SETUP	1
#define COMMAND_READ		8
#define COMMAND_WRITE		9
#define COMMAND_BREAK		18

#define FLAG_ASYNC		0x2
#define FLAG_SIGNED		0x8
#define STATUS_PENDING		0x103

#define CHANNEL_V1		1
#define CHANNEL_V1_INVALIDATE	2

#define DIALECT_3_0		0x300

#define READ_RESPONSE_STRUCTURE	17
/* READ and WRITE have 49. This gives the same length of body, and is not valid. */
#define SPOILT_STRUCTURE	48
#define PART_ALIGNMENT		8U

struct header {
	u8 protocol[4];
	__le16 size, charge;
	__le32 status;
	__le16 command, credits;
	__le32 flags, next;
	__le64 id;
	u8 rest[32];
} __packed;

struct channel {
	__le32 kind;
	__le32 remaining;
	__le16 offset, length;
} __packed;

struct read_request {
	struct header header;
	__le16 structure, padding;
	__le32 length;
	u8 position[8], file[16], minimum[4];
	struct channel channel;
} __packed;

struct write_request {
	struct header header;
	__le16 structure, data_offset;
	__le32 length;
	u8 position[8], file[16];
	struct channel channel;
	__le32 flags;
} __packed;

struct read_response {
	struct header header;
	__le16 structure;
	u8 data_offset, reserved;
	__le32 length, remaining, flags;
} __packed;

struct negotiate_response {
	struct header header;
	__le16 structure, security, dialect;
} __packed;

static_assert(sizeof(struct read_request) == SMBDIRECT_SMB2_WRITE_DATA);
static_assert(sizeof(struct write_request) == SMBDIRECT_SMB2_WRITE_DATA);
static_assert(sizeof(struct read_response) == SMBDIRECT_SMB2_READ_RESPONSE);

static const char *next_part(struct smbdirect_smb2_part *part, const u8 *message, u32 size)
{
	u32 at = part->at + part->size, next;
	const struct header *header = (const void *)(message + at);

	*part = (struct smbdirect_smb2_part) { .at = at, .size = size - at, .last = true };
	if (part->size < sizeof(header->protocol) ||
	    memcmp(header->protocol, "\xfeSMB", sizeof(header->protocol))) {
		part->kind = SMBDIRECT_SMB2_OPAQUE;
		return at ? "a part of a compound lacks SMB2's ProtocolId" : NULL;
	}
	if (part->size < sizeof(*header))
		return "an SMB2 header is cut short";

	part->id = le64_to_cpu(header->id);
	part->is_signed = le32_to_cpu(header->flags) & FLAG_SIGNED;
	next = le32_to_cpu(header->next);
	if (!next)
		return NULL;
	if (next < sizeof(*header) || next % PART_ALIGNMENT || next >= part->size)
		return "NextCommand is misaligned, or outside the message";
	part->size = next;
	part->last = false;
	return NULL;
}

/* Returns false for what [MS-SMB2] answers with STATUS_INVALID_PARAMETER. */
static bool take_channel(struct smbdirect_smb2_part *part, const u8 *message,
			 const struct channel *channel, u32 max_transfer)
{
	u32 offset = le16_to_cpu(channel->offset), length = le16_to_cpu(channel->length);
	u32 kind = le32_to_cpu(channel->kind), count = length / sizeof(struct smbdirect_descriptor);
	struct smbdirect_walk walk;

	if ((kind != CHANNEL_V1 && kind != CHANNEL_V1_INVALIDATE) ||
	    offset < SMBDIRECT_SMB2_WRITE_DATA || offset + length > part->size ||
	    !length || length % sizeof(struct smbdirect_descriptor) || part->length > max_transfer ||
	    smbdirect_walk_init(&walk, (const void *)(message + part->at + offset), count, 0,
				part->length))
		return false;

	part->invalidate = kind == CHANNEL_V1_INVALIDATE;
	part->data_at = part->at + offset;
	part->count = count;
	return true;
}

const char *smbdirect_smb2_next_request(struct smbdirect_smb2_part *part, const u8 *message,
					u32 size, u32 max_transfer)
{
	const char *fault = next_part(part, message, size);
	const struct write_request *write = (const void *)(message + part->at);
	const struct read_request *read = (const void *)write;
	u16 command;

	if (fault || part->kind == SMBDIRECT_SMB2_OPAQUE)
		return fault;
	command = le16_to_cpu(read->header.command);
	if (command != COMMAND_READ && command != COMMAND_WRITE)
		return NULL;
	if (part->size < SMBDIRECT_SMB2_WRITE_DATA)
		return "a READ or WRITE request is cut short";

	if (!(command == COMMAND_READ ? read->channel.kind : write->channel.kind))
		return NULL;
	if (part->is_signed)
		return "a signed request has RDMA descriptors, and cannot be rewritten";

	if (command == COMMAND_READ) {
		part->kind = SMBDIRECT_SMB2_READ;
		part->length = le32_to_cpu(read->length);
		if (take_channel(part, message, &read->channel, max_transfer))
			return NULL;
	} else {
		part->kind = SMBDIRECT_SMB2_WRITE;
		part->length = le32_to_cpu(write->channel.remaining);
		if (!write->length && take_channel(part, message, &write->channel, max_transfer))
			return NULL;
	}
	part->kind = SMBDIRECT_SMB2_INVALID;
	return NULL;
}

/*
 * The server would ignore a bad channel, and we write no responses. So change an invalid
 * request, in place, into a plain one that any server refuses with STATUS_INVALID_PARAMETER.
 */
void smbdirect_smb2_spoil_if_invalid(struct smbdirect_smb2_part *part, u8 *message, u16 dialect)
{
	struct write_request *write = (void *)(message + part->at);
	struct read_request *read = (void *)write;

	if (part->kind != SMBDIRECT_SMB2_INVALID && !(part->invalidate && dialect == DIALECT_3_0))
		return;
	read->structure = cpu_to_le16(SPOILT_STRUCTURE);
	if (le16_to_cpu(read->header.command) == COMMAND_READ)
		memset(&read->channel, 0, sizeof(read->channel));
	else
		memset(&write->channel, 0, sizeof(write->channel));
	part->kind = SMBDIRECT_SMB2_PLAIN;
	part->invalidate = false;
	part->count = 0;
}

/* Once it has been rewritten. A body has at least one byte after its fixed part. */
u32 smbdirect_smb2_request_size(const struct smbdirect_smb2_part *part)
{
	u32 size = SMBDIRECT_SMB2_WRITE_DATA + (part->length ?: 1);

	if (part->kind != SMBDIRECT_SMB2_WRITE)
		return part->size;
	return part->last ? size : (size + PART_ALIGNMENT - 1) & ~(PART_ALIGNMENT - 1);
}

/* Fills @out, but for a WRITE's data. */
void smbdirect_smb2_rewrite_request(const struct smbdirect_smb2_part *part, const u8 *message,
				    u8 *out)
{
	u32 size = smbdirect_smb2_request_size(part), end = sizeof(struct write_request);
	struct write_request *write = (void *)out;
	struct read_request *read = (void *)out;

	if (part->kind != SMBDIRECT_SMB2_WRITE) {
		memcpy(out, message + part->at, size);
		if (part->kind == SMBDIRECT_SMB2_READ)
			memset(&read->channel, 0, sizeof(read->channel));
		return;
	}
	memcpy(write, message + part->at, sizeof(*write));
	memset(&write->channel, 0, sizeof(write->channel));
	write->data_offset = cpu_to_le16(end);
	write->length = cpu_to_le32(part->length);
	write->header.next = cpu_to_le32(part->last ? 0 : size);
	end += part->length;
	memset(out + end, 0, size - end);
}

const char *smbdirect_smb2_next_response(struct smbdirect_smb2_part *part, const u8 *message,
					 u32 size)
{
	const char *fault = next_part(part, message, size);
	const struct read_response *read = (const void *)(message + part->at);
	const struct negotiate_response *negotiate = (const void *)read;
	u32 status, command;

	if (fault || part->kind == SMBDIRECT_SMB2_OPAQUE)
		return fault;
	status = le32_to_cpu(read->header.status);
	command = le16_to_cpu(read->header.command);
	if (status == STATUS_PENDING && le32_to_cpu(read->header.flags) & FLAG_ASYNC)
		part->kind = SMBDIRECT_SMB2_INTERIM;
	else if (command == COMMAND_SESSION_SETUP && !status)
		part->kind = SMBDIRECT_SMB2_LOGIN;
	else if (command == COMMAND_NEGOTIATE && !status && part->size >= sizeof(*negotiate))
		part->dialect = le16_to_cpu(negotiate->dialect);
	/* Data can come with a warning for a status, so go by the body. */
	if (part->kind || command != COMMAND_READ || part->size < sizeof(*read) ||
	    le16_to_cpu(read->structure) != READ_RESPONSE_STRUCTURE)
		return NULL;

	part->kind = SMBDIRECT_SMB2_READ;
	part->length = le32_to_cpu(read->length);
	part->data_at = part->at + read->data_offset;
	if (part->length && (read->data_offset < sizeof(*read) || read->data_offset > part->size ||
			     part->length > part->size - read->data_offset))
		return "the data is outside the READ response";
	return NULL;
}

/* For a READ whose data has gone by RDMA. */
void smbdirect_smb2_rewrite_response(const struct smbdirect_smb2_part *part, const u8 *message,
				     u8 *out)
{
	struct read_response *read = (void *)out;

	memcpy(read, message + part->at, sizeof(*read));
	read->remaining = read->length;
	read->length = 0;
	read->header.next = cpu_to_le32(part->last ? 0 : sizeof(*read));
}

/* An oplock or lease break that answers no request: [MS-SMB2] 2.2.23. */
bool smbdirect_smb2_is_break(const u8 *message, u32 size)
{
	const struct header *header = (const void *)message;

	return size >= sizeof(*header) && !memcmp(header->protocol, "\xfeSMB", 4) &&
	       le16_to_cpu(header->command) == COMMAND_BREAK && !~le64_to_cpu(header->id);
}

// SPDX-License-Identifier: GPL-2.0
/*
 * The SMB2 translation, against any message at all: as a request, and as a response.
 *
 * Each output lies in an allocation of just its size. A rewritten request is parsed
 * again: it must have as many parts, and no descriptors left for the server to ignore.
 */

#include <assert.h>
#include <linux/types.h>
#include <stdlib.h>
#include <string.h>

#include "smb2.h"

#define MAX_TRANSFER	4096

/* Returns the number of parts, or 0 if the message is refused. */
static u32 survey(u8 *message, u32 size, u32 *rewritten, u32 *channels)
{
	struct smbdirect_smb2_part part = {};
	u32 parts = 0;

	*rewritten = 0;
	*channels = 0;
	for (; !part.last; parts++) {
		if (smbdirect_smb2_next_request(&part, message, size, MAX_TRANSFER))
			return 0;
		/* The size picks the dialect, so that both kinds are tried. */
		smbdirect_smb2_spoil_if_invalid(&part, message, size & 1 ? 0x300 : 0x311);
		assert(part.kind != SMBDIRECT_SMB2_INVALID);
		assert(part.size && (u64)part.at + part.size <= size);
		assert(part.last == (part.at + part.size == size));
		if (part.count) {
			assert(!part.is_signed && part.length <= MAX_TRANSFER);
			assert(part.data_at >= part.at + SMBDIRECT_SMB2_WRITE_DATA);
			assert(part.data_at + 16ULL * part.count <= part.at + part.size);
		}
		*rewritten += smbdirect_smb2_request_size(&part);
		*channels += !!part.count;
	}
	return parts;
}

static void as_request(u8 *message, u32 size)
{
	u32 rewritten, channels, again, left, at = 0;
	u32 parts = survey(message, size, &rewritten, &channels);
	struct smbdirect_smb2_part part = {};
	u8 *out;

	if (!parts)
		return;
	out = calloc(1, rewritten);
	while (!part.last) {
		assert(!smbdirect_smb2_next_request(&part, message, size, MAX_TRANSFER));
		smbdirect_smb2_rewrite_request(&part, message, out + at);
		at += smbdirect_smb2_request_size(&part);
	}
	assert(survey(out, rewritten, &again, &left) == parts && again == rewritten && !left);
	assert(channels || (rewritten == size && !memcmp(out, message, size)));
	free(out);
}

static void as_response(const u8 *message, u32 size)
{
	struct smbdirect_smb2_part part = {}, emptied;
	u8 *out;

	while (!part.last && !smbdirect_smb2_next_response(&part, message, size)) {
		if (part.kind != SMBDIRECT_SMB2_READ)
			continue;
		assert(!part.length || (part.data_at >= part.at + SMBDIRECT_SMB2_READ_RESPONSE &&
					(u64)part.data_at + part.length <= part.at + part.size));
		/* With room for the part that NextCommand may promise. */
		out = calloc(1, SMBDIRECT_SMB2_READ_RESPONSE + !part.last);
		smbdirect_smb2_rewrite_response(&part, message, out);
		memset(&emptied, 0, sizeof(emptied));
		assert(!smbdirect_smb2_next_response(&emptied, out,
						     SMBDIRECT_SMB2_READ_RESPONSE + !part.last));
		assert(emptied.id == part.id && !emptied.length && emptied.last == part.last);
		free(out);
	}
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	if (size) {
		u8 *copy = memcpy(malloc(size), data, size);

		as_request(copy, size);
		free(copy);
		as_response(data, size);
		assert(!smbdirect_smb2_is_break(data, size) || (size >= 64 && data[12] == 18));
	}
	return 0;
}

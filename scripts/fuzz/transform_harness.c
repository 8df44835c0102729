// SPDX-License-Identifier: GPL-2.0
/*
 * The RDMA transforms' format, against any bytes at all: as negotiate contexts, as a
 * WRITE's channel information, and as a READ response's data. What is accepted is encoded
 * again, into an allocation of just its size, and must then mean the same.
 */

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "transform.h"

static void as_contexts(const u8 *data, u32 size, u8 choice)
{
	struct smbdirect_context found;
	u32 before = choice % 8, after;
	u8 set, again, *out;

	if (!smbdirect_context_find(&found, SMBDIRECT_CONTEXT_SIGNING, data, size, choice / 8, 9))
		smbdirect_context_prefers_gmac(&found);
	if (smbdirect_context_find(&found, SMBDIRECT_CONTEXT_TRANSFORMS, data, size, choice / 8, 9))
		return;
	assert(!found.data || (found.data > data && found.data + found.size <= data + size));
	if (smbdirect_context_transforms(&found, &set))
		return;

	out = malloc(before + SMBDIRECT_CONTEXT_ROOM);
	after = smbdirect_context_append(out, before, set);
	assert(after <= before + SMBDIRECT_CONTEXT_ROOM);
	assert(!smbdirect_context_find(&found, SMBDIRECT_CONTEXT_TRANSFORMS, out, after,
				       before ? 8 : 0, 1));
	assert(!smbdirect_context_transforms(&found, &again) && again == set);
	free(out);
}

static void as_transform(const u8 *data, u32 size, u8 choice, bool is_write)
{
	struct smbdirect_transform first = {
		.type = 1 + choice % 2,
		.nonce_size = choice / 2 % (SMBDIRECT_NONCE_SIZE + 1),
	}, second = first;
	u32 length = (40 + first.nonce_size + 7) / 8 * 8;
	u8 *out;

	if (smbdirect_transform_decode(&first, data, size, is_write))
		return;
	assert(!first.bad_sizes && first.nonce_size == second.nonce_size);
	assert(!is_write || (first.descriptors_at >= length && first.descriptors_size &&
			     first.descriptors_at + first.descriptors_size <= size));

	out = malloc(length + first.descriptors_size);
	assert(smbdirect_transform_encode(&first, out) == length);
	assert(!smbdirect_transform_decode(&second, out, length + first.descriptors_size,
					   is_write));
	assert(second.channel == first.channel && !memcmp(second.tag, data + 24, 16) &&
	       !memcmp(second.nonce, data + 40, first.nonce_size));
	free(out);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	if (size) {
		as_contexts(data + 1, size - 1, data[0]);
		as_transform(data + 1, size - 1, data[0], false);
		as_transform(data + 1, size - 1, data[0], true);
	}
	return 0;
}

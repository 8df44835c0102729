// SPDX-License-Identifier: GPL-2.0
/*
 * Agreeing on read depths: [MS-SMBD] 6. The connection manager carries them,
 * except over iWARP without RFC 6581, where they lead the private data.
 */

#include <asm/byteorder.h>
#include <linux/errno.h>
#include <linux/limits.h>
#include <linux/minmax.h>

#include "depths.h"

/* The appendix names no byte order, and both have been seen. We send big-endian. */
union wire_depth {
	__be32 be;
	__le32 le;
} __packed;

struct wire_depths {
	union wire_depth ird;
	union wire_depth ord;
} __packed;

void smbdirect_depths_encode(void *buf, struct smbdirect_depths depths)
{
	struct wire_depths *wire = buf;

	wire->ird.be = cpu_to_be32(depths.ird);
	wire->ord.be = cpu_to_be32(depths.ord);
}

static u8 decode_word(union wire_depth word)
{
	u32 value = min(be32_to_cpu(word.be), le32_to_cpu(word.le));

	return min_t(u32, value, U8_MAX);
}

/* Returns false if there is no header; zeroes are padding, not a header. */
bool smbdirect_depths_decode(struct smbdirect_depths *depths, const void *buf,
			     size_t len)
{
	const struct wire_depths *wire = buf;

	if (!wire || len < SMBDIRECT_DEPTHS_SIZE)
		return false;

	depths->ird = decode_word(wire->ird);
	depths->ord = decode_word(wire->ord);
	return depths->ird || depths->ord;
}

void smbdirect_depths_agree(struct smbdirect_depths *ours,
			    struct smbdirect_depths peer)
{
	ours->ord = min(ours->ord, peer.ird);
	/* A peer that never reads says 0, which not every device accepts. */
	if (peer.ord)
		ours->ird = min(ours->ird, peer.ord);
}

/*
 * Lowers @ours for an iWARP request, given the peer's depths as the connection
 * manager @reported them. Returns 1 if the reply needs a header, 0 if it does
 * not, or -EINVAL if the request has to be rejected.
 */
int smbdirect_depths_accept_iwarp(struct smbdirect_depths *ours,
				  struct smbdirect_depths reported,
				  const void *data, size_t len)
{
	struct smbdirect_depths header;

	if (!smbdirect_depths_decode(&header, data, len)) {
		if (reported.ird || reported.ord)
			smbdirect_depths_agree(ours, reported);
		return 0;
	}
	if (!header.ird)
		return -EINVAL;

	smbdirect_depths_agree(ours, header);
	if (header.ird == reported.ird && header.ord == reported.ord)
		return 0;

	/* Some drivers report only their own IRD: answer as Linux peers expect. */
	if (reported.ird && !reported.ord && header.ord)
		return 1;

	/* 6.1 and 6.2 order the reply's words differently: make them equal. */
	if (reported.ird)
		ours->ord = min(ours->ord, reported.ird);
	ours->ird = min(ours->ird, ours->ord);
	ours->ord = ours->ird;
	return 1;
}

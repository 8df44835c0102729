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
	/*
	 * On InfiniBand our IRD becomes the peer's ORD, which its card must allow.
	 * A peer that never reads says 0, which not every device accepts.
	 */
	ours->ird = min_t(u8, ours->ird, peer.ord ?: 1);
}

/*
 * Settles @ours for an iWARP request, given the most that our device allows and
 * the peer's depths as the connection manager @reported them. Returns an
 * enum smbdirect_depths_header, or -EINVAL if the request has to be rejected.
 */
int smbdirect_depths_accept_iwarp(struct smbdirect_depths *ours, u8 max_ird,
				  struct smbdirect_depths reported,
				  const void *data, size_t len)
{
	struct smbdirect_depths header;

	if (!smbdirect_depths_decode(&header, data, len)) {
		if (reported.ird || reported.ord)
			smbdirect_depths_agree(ours, reported);
		return SMBDIRECT_DEPTHS_NO_HEADER;
	}
	if (!header.ird)
		return -EINVAL;

	smbdirect_depths_agree(ours, header);
	if (reported.ird)
		ours->ord = min(ours->ord, reported.ird);

	/*
	 * 6.1 and 6.2 order the reply's words differently. Read either way, it
	 * is safe if the IRD is no less than the ORD.
	 */
	ours->ird = max(ours->ird, min(ours->ord, max_ird));

	if (header.ird == reported.ird && header.ord == reported.ord)
		return SMBDIRECT_DEPTHS_HEADER_AGREES;
	return SMBDIRECT_DEPTHS_HEADER_DIFFERS;
}

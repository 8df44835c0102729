/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_PROTOCOL_DEPTHS_H
#define _SMBDIRECT_PROTOCOL_DEPTHS_H

#include <linux/types.h>

#define SMBDIRECT_DEPTHS_SIZE	8

/* RDMA Reads in flight: inbound and outbound, as one end sees them. */
struct smbdirect_depths {
	u8 ird;
	u8 ord;
};

/* A request's header, beside what the connection manager reported. */
enum smbdirect_depths_header {
	SMBDIRECT_DEPTHS_NO_HEADER,
	SMBDIRECT_DEPTHS_HEADER_AGREES,
	SMBDIRECT_DEPTHS_HEADER_DIFFERS,
};

void smbdirect_depths_encode(void *buf, struct smbdirect_depths depths);
bool smbdirect_depths_decode(struct smbdirect_depths *depths, const void *buf,
			     size_t len);
void smbdirect_depths_agree(struct smbdirect_depths *ours,
			    struct smbdirect_depths peer);
int smbdirect_depths_accept_iwarp(struct smbdirect_depths *ours, u8 max_ird,
				  struct smbdirect_depths reported,
				  const void *data, size_t len);

#endif /* _SMBDIRECT_PROTOCOL_DEPTHS_H */

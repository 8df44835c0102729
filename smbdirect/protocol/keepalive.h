/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_PROTOCOL_KEEPALIVE_H
#define _SMBDIRECT_PROTOCOL_KEEPALIVE_H

#include "wire.h"

/* Times are in any one unit, and may wrap. */
struct smbdirect_keepalive {
	unsigned long interval;
	unsigned long timeout;
	unsigned long since;	/* last heard the peer, or began to probe it */
	bool probing;		/* the peer's time to answer is running */
	bool probe_due;		/* the next message asks for an answer */
	bool message_due;	/* send something, even if it is empty */
};

void smbdirect_keepalive_init(struct smbdirect_keepalive *k,
			      unsigned long interval, unsigned long timeout,
			      unsigned long now);
void smbdirect_keepalive_receive(struct smbdirect_keepalive *k, u16 flags,
				 unsigned long now);
void smbdirect_keepalive_ask(struct smbdirect_keepalive *k);
u16 smbdirect_keepalive_send(struct smbdirect_keepalive *k);
unsigned long smbdirect_keepalive_tick(struct smbdirect_keepalive *k,
				       bool starving, unsigned long now);

#endif /* _SMBDIRECT_PROTOCOL_KEEPALIVE_H */

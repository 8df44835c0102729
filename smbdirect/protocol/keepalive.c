// SPDX-License-Identifier: GPL-2.0
/*
 * The idle timer: [MS-SMBD] 3.1.2.2 and 3.1.6.2.
 *
 * Any message from the peer is a sign of life; nothing that we send is. An
 * answer never asks for an answer. The peer's time runs from when the probe is
 * due, not from when it leaves, so that one who withholds credit is dropped too.
 */

#include <linux/minmax.h>

#include "keepalive.h"

void smbdirect_keepalive_init(struct smbdirect_keepalive *k,
			      unsigned long interval, unsigned long timeout,
			      unsigned long now)
{
	*k = (struct smbdirect_keepalive) {
		.interval = interval,
		.timeout = timeout,
		.since = now,
	};
}

void smbdirect_keepalive_receive(struct smbdirect_keepalive *k, u16 flags,
				 unsigned long now)
{
	k->since = now;
	k->probing = false;
	k->probe_due = false;
	if (flags & SMBDIRECT_RESPONSE_REQUESTED)
		k->message_due = true;
}

/* Draws a message from the peer, with no time limit; but never in an answer. */
void smbdirect_keepalive_ask(struct smbdirect_keepalive *k)
{
	if (k->message_due)
		return;
	k->probe_due = true;
	k->message_due = true;
}

/* Returns the Flags of a message that is about to be sent. */
u16 smbdirect_keepalive_send(struct smbdirect_keepalive *k)
{
	u16 flags = k->probe_due ? SMBDIRECT_RESPONSE_REQUESTED : 0;

	k->probe_due = false;
	k->message_due = false;
	return flags;
}

/*
 * Returns how long until the next tick, or 0 if the peer is dead.
 *
 * A peer that we are @starving of credit can neither answer nor probe. It is
 * excused, and is sent a sign of life twice in an interval so that it keeps us.
 */
unsigned long smbdirect_keepalive_tick(struct smbdirect_keepalive *k,
				       bool starving, unsigned long now)
{
	unsigned long half = max(k->interval / 2, 1UL);
	unsigned long quiet = now - k->since;

	if (starving) {
		smbdirect_keepalive_receive(k, 0, now);
		k->message_due = true;
		return half;
	}
	if (k->probing)
		return quiet < k->timeout ? min(k->timeout - quiet, half) : 0;
	if (quiet < k->interval)
		return min(k->interval - quiet, half);

	k->since = now;
	k->probing = true;
	k->probe_due = true;
	k->message_due = true;
	return min(k->timeout, half);
}

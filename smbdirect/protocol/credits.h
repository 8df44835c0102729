/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_PROTOCOL_CREDITS_H
#define _SMBDIRECT_PROTOCOL_CREDITS_H

#include "wire.h"

/* Receives posted beyond the limit, kept for the grant on a last credit. */
#define SMBDIRECT_SPARE_RECEIVES	4

/*
 * A peer may be unable to use its last credit, since that has to carry a grant. It
 * also spends one to answer our grant. Three leave it one that it can use.
 */
#define SMBDIRECT_MIN_WINDOW		3

struct smbdirect_credits {
	u32 send;	/* credits that we hold */
	u32 peer;	/* credits that the peer holds; never above @posted */
	u32 posted;	/* receives posted and not yet used; the caller adds */
	u16 target;	/* what we keep @peer at */
	u16 requested;	/* by the peer */
	u16 limit;	/* ceiling of @target */
	bool busy;	/* payload has arrived since the peer was well supplied */
};

void smbdirect_credits_init(struct smbdirect_credits *c, u16 limit,
			    u16 requested, u16 granted);
void smbdirect_credits_set_limit(struct smbdirect_credits *c, u16 limit);
u16 smbdirect_credits_first_grant(struct smbdirect_credits *c, u16 requested);
const char *smbdirect_credits_receive(struct smbdirect_credits *c,
				      const struct smbdirect_header *hdr);
u16 smbdirect_credits_spend(struct smbdirect_credits *c, u32 length, u32 remaining);
bool smbdirect_credits_grant_due(const struct smbdirect_credits *c);
bool smbdirect_credits_repost_due(const struct smbdirect_credits *c, u32 idle);

/* These are asked for every fragment, so they are inline. */

static inline u32 smbdirect_credits_ungranted(const struct smbdirect_credits *c)
{
	return c->posted - c->peer;
}

/* How many messages may be sent now. Only spending lowers this. */
static inline u32 smbdirect_credits_usable(const struct smbdirect_credits *c)
{
	return c->send && !smbdirect_credits_ungranted(c) ? c->send - 1 : c->send;
}

/* Would spares be missing even with the @idle buffers posted? */
static inline bool smbdirect_credits_lack_spares(const struct smbdirect_credits *c, u32 idle)
{
	return smbdirect_credits_ungranted(c) + idle < SMBDIRECT_SPARE_RECEIVES;
}

/* Is there nothing to grant with our last credit, which therefore cannot be spent? */
static inline bool smbdirect_credits_out_of_spares(const struct smbdirect_credits *c)
{
	return !smbdirect_credits_ungranted(c);
}

/*
 * Is it our reader that keeps the peer quiet? A single credit may be of no use
 * to it, as it has to grant one to spend that.
 */
static inline bool smbdirect_credits_starving(const struct smbdirect_credits *c)
{
	return c->peer <= 1 && smbdirect_credits_ungranted(c) <= SMBDIRECT_SPARE_RECEIVES;
}

#endif /* _SMBDIRECT_PROTOCOL_CREDITS_H */

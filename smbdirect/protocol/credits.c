// SPDX-License-Identifier: GPL-2.0
/*
 * Flow control: [MS-SMBD] 3.1.5.1 and 3.1.5.9.
 *
 * A credit stands for a posted receive. The caller owns limit plus
 * SMBDIRECT_SPARE_RECEIVES buffers, and posts each again once it has been
 * read. Grants ride on whatever is sent. Read literally, the specification
 * answers every empty message with another, for ever; here one is due only
 * when payload has taken half the peer's target or a whole batch, or it is
 * down to its last credit.
 *
 * The last credit is spent only on a message that grants one, so the two ends
 * are never both dry. The spares allow that when the peer is at its target or
 * the reader holds every other buffer. The peer may fill a spare with payload, so
 * a caller whose reader is away has to replace it to go on sending.
 */

#include <linux/limits.h>
#include <linux/minmax.h>

#include "credits.h"

#define MAX_REPOST_BATCH	16U
#define GRANT_BATCH		32U

static void set_target(struct smbdirect_credits *c, u16 requested)
{
	c->requested = requested;
	c->target = clamp_t(u16, requested, SMBDIRECT_MIN_WINDOW, c->limit);
}

static u32 low_water(const struct smbdirect_credits *c)
{
	return (c->target - 1) / 2;
}

/* What can be granted without the spares and without passing the target. */
static u32 grantable(const struct smbdirect_credits *c)
{
	if (c->peer >= c->target || smbdirect_credits_ungranted(c) <= SMBDIRECT_SPARE_RECEIVES)
		return 0;
	return min(c->target - c->peer, smbdirect_credits_ungranted(c) - SMBDIRECT_SPARE_RECEIVES);
}

/* @limit is at least SMBDIRECT_MIN_WINDOW; the others are the peer's words. */
void smbdirect_credits_init(struct smbdirect_credits *c, u16 limit,
			    u16 requested, u16 granted)
{
	*c = (struct smbdirect_credits) { .limit = limit, .send = granted };
	set_target(c, requested);
}

/* A lower one takes no credit back: those above it are only not granted again. */
void smbdirect_credits_set_limit(struct smbdirect_credits *c, u16 limit)
{
	c->limit = limit;
	set_target(c, c->requested);
}

/* The grant in the Negotiate Response, which never exceeds the request. */
u16 smbdirect_credits_first_grant(struct smbdirect_credits *c, u16 requested)
{
	c->peer = min_t(u32, grantable(c), requested);
	return c->peer;
}

const char *smbdirect_credits_receive(struct smbdirect_credits *c,
				      const struct smbdirect_header *hdr)
{
	if (!c->peer)
		return "message sent without a credit: CreditsGranted was overspent";

	c->peer--;
	c->posted--;
	c->send = min_t(u32, c->send + hdr->credits_granted, S32_MAX);
	set_target(c, hdr->credits_requested);
	if (hdr->data_length)
		c->busy = true;
	return NULL;
}

/* Takes one usable credit for a fragment, and returns its CreditsGranted. */
u16 smbdirect_credits_spend(struct smbdirect_credits *c, u32 length, u32 remaining)
{
	u32 grant = grantable(c);

	c->send--;
	if (!c->send) {
		/* Two let the peer's answer be the end of the exchange. */
		grant = max(grant, min(smbdirect_credits_ungranted(c), length ? 1U : 2U));
	} else if (remaining && grant && c->peer + grant > 1) {
		/* Microsoft's tests expect a grant on a message's last fragment. */
		grant--;
	}
	c->peer += grant;
	if (c->peer > low_water(c))
		c->busy = false;
	return grant;
}

/* Is a grant worth a message of its own? */
bool smbdirect_credits_grant_due(const struct smbdirect_credits *c)
{
	if (!c->peer)
		return grantable(c);
	/* With less, its answer would bring it straight back to one. */
	if (c->peer == 1 && c->peer + grantable(c) >= SMBDIRECT_MIN_WINDOW)
		return true;
	if (!c->busy)
		return false;
	/* On a long path, what is held back is missing for a whole round trip. */
	return grantable(c) >= GRANT_BATCH ||
	       (c->peer <= low_water(c) && grantable(c) > c->target / 4U);
}

/* Should the @idle buffers, which have been read, be posted now? */
bool smbdirect_credits_repost_due(const struct smbdirect_credits *c, u32 idle)
{
	if (!idle)
		return false;
	return idle >= min(c->target / 8U, MAX_REPOST_BATCH) ||
	       smbdirect_credits_lack_spares(c, 0);
}

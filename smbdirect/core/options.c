// SPDX-License-Identifier: GPL-2.0
/* The defaults and bounds of struct smbdirect_options. */

#include <linux/jiffies.h>
#include <linux/minmax.h>
#include <linux/sizes.h>

#include "../protocol/credits.h"
#include "../protocol/negotiate.h"
#include "options.h"

#define KNOWN_FLAGS	(SMBDIRECT_OPT_DUAL_STACK | SMBDIRECT_OPT_TRIES_BOTH | \
			 SMBDIRECT_OPT_TUNABLE | SMBDIRECT_OPT_KEEP_TRYING)

static bool size_ok(u32 *size, u32 usual, u32 least, u32 most)
{
	*size = *size ?: usual;
	return *size >= least && *size <= most;
}

static bool time_ok(unsigned long *time, unsigned int usual_seconds)
{
	*time = *time ?: usual_seconds * HZ;
	return *time <= SMBDIRECT_MAX_SECONDS * HZ;
}

/* Copies @from, which may be NULL, with the defaults filled in. Buffer sizes may stay 0. */
int smbdirect_options_resolve(struct smbdirect_options *to,
			      const struct smbdirect_options *from, bool passive)
{
	*to = from ? *from : (struct smbdirect_options) {};

	if (to->flags & ~KNOWN_FLAGS ||
	    to->fabric > SMBDIRECT_FABRIC_IWARP ||
	    to->poll_context > SMBDIRECT_POLL_SOFTIRQ ||
	    !size_ok(&to->send_size, 8136, SMBDIRECT_MIN_RECEIVE_SIZE, SZ_64K) ||
	    !size_ok(&to->recv_size, 8192, SMBDIRECT_MIN_RECEIVE_SIZE, SZ_64K) ||
	    !size_ok(&to->max_message_size, SZ_1M, SMBDIRECT_MIN_FRAGMENTED_SIZE, SZ_1G) ||
	    !size_ok(&to->max_transfer_size, SZ_8M, 1, SZ_1G) ||
	    !time_ok(&to->connect_timeout, 5) ||
	    !time_ok(&to->negotiate_timeout, passive ? 5 : 120) ||
	    !time_ok(&to->keepalive_interval, 120) ||
	    !time_ok(&to->keepalive_timeout, 5))
		return -EINVAL;

	to->max_regions = to->max_regions ?: 8192;
	to->send_credits = to->send_credits ?: 255;
	to->recv_credits = clamp_t(u16, to->recv_credits ?: 255,
				   SMBDIRECT_MIN_WINDOW, SMBDIRECT_MAX_CREDITS);
	to->initiator_depth = to->initiator_depth ?: 32;
	to->responder_resources = to->responder_resources ?: 32;
	return 0;
}

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_KUNIT_RULES_H
#define _SMBDIRECT_KUNIT_RULES_H

#include <kunit/test.h>
#include <linux/prandom.h>
#include <linux/string.h>

#include "../../smbdirect/protocol/credits.h"
#include "../../smbdirect/protocol/depths.h"
#include "../../smbdirect/protocol/descriptors.h"
#include "../../smbdirect/protocol/keepalive.h"
#include "../../smbdirect/protocol/negotiate.h"
#include "../../smbdirect/protocol/reassembly.h"
#include "../../smbdirect/protocol/window.h"
#include "../../smbdirect/protocol/wire.h"

/* The verdict on a peer's input has to name @field, or be NULL if that is. */
#define EXPECT_VERDICT(test, verdict, field) do {			\
	const char *__got = (verdict) ?: "accepted";			\
	const char *__want = (field) ?: "accepted";			\
									\
	KUNIT_EXPECT_NOT_NULL_MSG(test, strstr(__got, __want),		\
				  "\"%s\" lacks \"%s\"", __got, __want);\
} while (0)

static inline u32 random_below(struct rnd_state *state, u32 limit)
{
	return prandom_u32_state(state) % limit;
}

#endif /* _SMBDIRECT_KUNIT_RULES_H */

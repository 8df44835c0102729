/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_OPTIONS_H
#define _SMBDIRECT_CORE_OPTIONS_H

#include <smbdirect/smbdirect.h>

#define SMBDIRECT_MAX_CREDITS	4096
#define SMBDIRECT_MAX_SECONDS	(24UL * 60 * 60)

int smbdirect_options_resolve(struct smbdirect_options *to,
			      const struct smbdirect_options *from, bool passive);

#endif /* _SMBDIRECT_CORE_OPTIONS_H */

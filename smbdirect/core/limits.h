/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_LIMITS_H
#define _SMBDIRECT_CORE_LIMITS_H

#include <linux/types.h>

/* The values in force, which the administrator may change at any time. */
unsigned int smbdirect_max_connections(void);
unsigned int smbdirect_max_connections_per_peer(void);
u64 smbdirect_max_memory(void);

u64 smbdirect_spare_memory(void);

#endif /* _SMBDIRECT_CORE_LIMITS_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_TUNING_H
#define _SMBDIRECT_CORE_TUNING_H

#include <smbdirect/smbdirect.h>

u8 smbdirect_tuning_tos(u8 asked);
unsigned int smbdirect_tuning_outage(void);
unsigned long smbdirect_tuning_path_timeout(enum smbdirect_fabric fabric);
void smbdirect_tuning_apply(struct smbdirect_options *options);

#endif /* _SMBDIRECT_CORE_TUNING_H */

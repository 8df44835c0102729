/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_ALLOW_H
#define _SMBDIRECT_CORE_ALLOW_H

#include "addr.h"

struct seq_file;

bool smbdirect_is_closed(void);
bool smbdirect_allowed(const union smbdirect_addr *peer);
void smbdirect_allow_show(struct seq_file *m);

#endif /* _SMBDIRECT_CORE_ALLOW_H */

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_DATA_TRIM_H
#define _SMBDIRECT_DATA_TRIM_H

#include "../core/conn.h"

void smbdirect_trim_init(struct smbdirect_conn *conn);
void smbdirect_trim_stop(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_DATA_TRIM_H */

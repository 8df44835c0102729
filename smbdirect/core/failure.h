/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_FAILURE_H
#define _SMBDIRECT_CORE_FAILURE_H

struct smbdirect_conn;

void smbdirect_failure_report(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_CORE_FAILURE_H */

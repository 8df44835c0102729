/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SETUP_ROUTE_H
#define _SMBDIRECT_SETUP_ROUTE_H

#include "../core/conn.h"

bool smbdirect_route_suits(struct smbdirect_conn *conn);
int smbdirect_route_fail(struct smbdirect_conn *conn, int error);

#endif /* _SMBDIRECT_SETUP_ROUTE_H */

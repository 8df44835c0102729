/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SETUP_LIFETIME_H
#define _SMBDIRECT_SETUP_LIFETIME_H

#include "../core/conn.h"

struct smbdirect_conn *
smbdirect_conn_alloc(struct net *net, const struct smbdirect_options *options,
		     const struct smbdirect_account *account);

#endif /* _SMBDIRECT_SETUP_LIFETIME_H */

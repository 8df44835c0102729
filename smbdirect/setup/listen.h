/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SETUP_LISTEN_H
#define _SMBDIRECT_SETUP_LISTEN_H

#include "endpoint.h"

struct smbdirect_listener {
	u32 id;
	struct smbdirect_backlog *backlog;
	struct smbdirect_endpoints endpoints;
	struct list_head net_node;
};

#endif /* _SMBDIRECT_SETUP_LISTEN_H */

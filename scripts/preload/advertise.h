/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMBDIRECT_PRELOAD_ADVERTISE_H
#define SMBDIRECT_PRELOAD_ADVERTISE_H

#include <stdbool.h>

/* Set once this process, or the one that it was forked from, has an RDMA socket on port 445. */
extern bool advertise_rdma __attribute__((visibility("hidden")));

#endif

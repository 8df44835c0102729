/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SOCKET_MEMORY_H
#define _SMBDIRECT_SOCKET_MEMORY_H

#include <linux/bvec.h>

#include "sock.h"

struct pinned {
	struct smbdirect_region *region;
	struct user_struct *user;	/* who is charged, if anyone */
	unsigned long count;
	bool written;
	struct page **pages;
	struct iov_iter iter;
	struct bio_vec vecs[];
};

struct pinned *sds_pin(u64 address, u64 length, bool written);
void sds_unpin(struct pinned *pinned);
void sds_await_device(struct sds_sock *sds, struct completion *done, bool leaving);

#endif /* _SMBDIRECT_SOCKET_MEMORY_H */

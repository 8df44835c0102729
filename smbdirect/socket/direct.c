// SPDX-License-Identifier: GPL-2.0
/*
 * Copying straight between the user's memory and the transport's buffers, with no frame.
 *
 * The pages are pinned for the length of the copy. The transport thus never takes a page
 * fault, which could last for ever and would hold up its keepalives and its teardown.
 */

#include <linux/bvec.h>
#include <linux/highmem.h>
#include <linux/mm.h>

#include "../compat/pages.h"
#include "sock.h"

#define BATCH	32

/*
 * Sends or receives, as @user says, up to @most bytes of @msg. Never waits for the peer.
 * Returns the bytes, or an error with @user as it was.
 */
ssize_t sds_copy_direct(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
			struct iov_iter *user, size_t most)
{
	struct page *batch[BATCH], **pages = batch;
	bool sending = iov_iter_rw(user) == WRITE;
	struct bio_vec vecs[BATCH];
	unsigned int count, i;
	size_t offset, left;
	struct iov_iter iter;
	ssize_t size, ret;

	size = iov_iter_extract_pages(user, &pages, most, BATCH, 0, &offset);
	if (size <= 0)
		return -EFAULT;
	for (count = 0, left = size; left; left -= vecs[count++].bv_len, offset = 0)
		bvec_set_page(&vecs[count], pages[count], min_t(size_t, left, PAGE_SIZE - offset),
			      offset);
	iov_iter_bvec(&iter, sending ? ITER_SOURCE : ITER_DEST, vecs, count, size);

	if (sending) {
		ret = smbdirect_conn_send(conn, msg, &iter, MSG_DONTWAIT, 0);
	} else {
		ret = smbdirect_conn_recv(conn, msg, &iter, MSG_DONTWAIT, 0);
		for (i = 0; i < count; i++)
			flush_dcache_page(pages[i]);
	}
	compat_release_pages(user, pages, count, !sending);
	iov_iter_revert(user, size - max_t(ssize_t, ret, 0));
	return ret;
}

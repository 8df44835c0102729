/* SPDX-License-Identifier: GPL-2.0 */
/* Holding an iterator's pages, also on kernels before Linux 6.3. */
#ifndef _SMBDIRECT_COMPAT_PAGES_H
#define _SMBDIRECT_COMPAT_PAGES_H

#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/uio.h>

#ifdef SMBDIRECT_LACKS_EXTRACT_PAGES
/* Takes references instead of pins. Only sendfile brings a kvec, which is in one mapped page. */
static inline ssize_t iov_iter_extract_pages(struct iov_iter *iter, struct page ***pages,
					     size_t most, unsigned int count, unsigned int flags,
					     size_t *offset)
{
	void *start;

	if (!iov_iter_is_kvec(iter))
		return iov_iter_get_pages2(iter, *pages, most, count, offset);
	start = iter->kvec->iov_base + iter->iov_offset;
	*offset = offset_in_page(start);
	most = min3(most, iov_iter_single_seg_count(iter), (size_t)PAGE_SIZE - *offset);
	**pages = kmap_to_page(start);
	get_page(**pages);
	iov_iter_advance(iter, most);
	return most;
}

static inline void compat_release_pages(const struct iov_iter *iter, struct page **pages,
					unsigned int count, bool dirty)
{
	while (count--) {
		if (dirty && user_backed_iter(iter))
			set_page_dirty_lock(pages[count]);
		put_page(pages[count]);
	}
}
#else
/* For the pages that iov_iter_extract_pages() gave. */
static inline void compat_release_pages(const struct iov_iter *iter, struct page **pages,
					unsigned int count, bool dirty)
{
	if (iov_iter_extract_will_pin(iter))
		unpin_user_pages_dirty_lock(pages, count, dirty);
}
#endif

#endif /* _SMBDIRECT_COMPAT_PAGES_H */

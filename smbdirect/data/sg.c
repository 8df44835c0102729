// SPDX-License-Identifier: GPL-2.0
/* From an iterator to scatter lists that one memory region can hold. */

#include <linux/scatterlist.h>
#include <linux/sizes.h>

#include "sg.h"

#define BATCH		32U

/* Within what a bounce buffer, or any IOMMU, maps in one piece. */
#define MAX_SEGMENT	SZ_128K

struct builder {
	struct scatterlist *sg;		/* NULL to measure only */
	u32 max_segment;
	u32 nents;
	u32 pages;
	struct page *last;
	u32 last_end;			/* offset in @last past the last byte */
};

/* The kinds whose pages stay put without being pinned. */
bool smbdirect_iter_supported(const struct iov_iter *iter)
{
	return iov_iter_is_kvec(iter) || iov_iter_is_bvec(iter) ||
	       iov_iter_is_folioq(iter);
}

/* A region is a list of whole pages but for its two ends. */
static bool leaves_gap(const struct builder *b, struct page *page, u32 offset)
{
	if (!b->last)
		return false;
	if (b->last_end == PAGE_SIZE)
		return offset;
	return page != b->last || offset != b->last_end;
}

static void add(struct builder *b, struct page *page, u32 offset, u32 length)
{
	bool same_page = b->last && b->last_end != PAGE_SIZE;

	if (!same_page)
		b->pages++;
	if (b->sg) {
		struct scatterlist *prev = b->nents ? &b->sg[b->nents - 1] : NULL;

		if (same_page ||
		    (prev && page == b->last + 1 &&
		     page_to_pfn(page) == page_to_pfn(b->last) + 1 &&
		     prev->length + PAGE_SIZE <= b->max_segment)) {
			prev->length += length;
		} else {
			/* Entries are cleared as they are used, not all ahead. */
			memset(&b->sg[b->nents], 0, sizeof(*b->sg));
			sg_set_page(&b->sg[b->nents++], page, length, offset);
		}
	}
	b->last = page;
	b->last_end = offset + length;
}

/*
 * Takes bytes from @iter up to the first gap, @max_pages or *@length, and sets
 * *@length to how many. @sg has room for @max_pages entries, or is NULL.
 * Returns the number of entries, or -EFAULT if the iterator is malformed.
 */
int smbdirect_sg_fill(struct ib_device *device, struct iov_iter *iter,
		      struct scatterlist *sg, u32 max_pages, u32 *length)
{
	struct builder b = {
		.sg = sg,
		.max_segment = min_t(u32, ib_dma_max_seg_size(device), MAX_SEGMENT),
	};
	u32 wanted = min_t(size_t, *length, iov_iter_count(iter));
	u32 taken = 0;

	while (taken < wanted && b.pages < max_pages) {
		struct page *batch[BATCH], **page = batch;
		struct iov_iter before = *iter;
		size_t offset;
		ssize_t got;

		got = iov_iter_extract_pages(iter, &page, wanted - taken,
					     min(max_pages - b.pages, BATCH), 0, &offset);
		/* A missing page would become a wild address for the device. */
		if (got <= 0 || !*page)
			return -EFAULT;
		if (leaves_gap(&b, *page, offset)) {
			*iter = before;
			break;
		}
		for (taken += got; got; offset = 0) {
			u32 part = min_t(size_t, got, PAGE_SIZE - offset);

			add(&b, *page++, offset, part);
			got -= part;
		}
	}
	if (b.nents)
		sg_mark_end(&sg[b.nents - 1]);
	*length = taken;
	return b.nents;
}

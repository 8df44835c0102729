// SPDX-License-Identifier: GPL-2.0
/* From an iterator to a scatter list. */

#include <linux/bvec.h>
#include <linux/mm.h>
#include <linux/scatterlist.h>

#include "queue.h"
#include "sg.h"

/* The kinds whose pages stay put without being pinned. */
bool smbdirect_iter_supported(const struct iov_iter *iter)
{
	return iov_iter_is_kvec(iter) || iov_iter_is_bvec(iter) ||
	       iov_iter_is_folioq(iter) || iov_iter_is_xarray(iter);
}

/* A list that is being filled, and how much more it may take. */
struct filling {
	struct scatterlist *next, *limit;
	phys_addr_t end;	/* of the last entry */
	u32 joinable;		/* bytes that the last entry can still take */
	u32 max_segment;
	u32 pages;
	u32 bytes;
};

/* Adds contiguous memory, joined to the last entry if they touch. Returns the bytes that fit. */
static __always_inline u32 add_run(struct filling *f, struct page *page, u32 offset, u32 length)
{
	phys_addr_t start = PFN_PHYS(page_to_pfn(page)) + offset;
	u32 part, added = 0;

	for (length = min(length, f->bytes); length; length -= part) {
		offset = offset_in_page(start);
		if (start == f->end && f->joinable) {
			part = min3(length, f->joinable,
				    (u32)((f->pages << PAGE_SHIFT) + offset_in_page(-offset)));
			if (!part)
				break;
			f->next[-1].length += part;
			f->pages += !!offset;
		} else {
			if (f->next == f->limit || !f->pages)
				break;
			f->joinable = f->max_segment - offset;
			part = min3(length, f->joinable, (f->pages << PAGE_SHIFT) - offset);
			/* Entries are cleared as they are used, not all ahead. */
			memset(f->next, 0, sizeof(*f->next));
			sg_set_page(f->next++, pfn_to_page(PHYS_PFN(start)), part, offset);
		}
		f->pages -= PFN_UP(offset + part);
		f->joinable -= part;
		start += part;
		f->end = start;
		added += part;
	}
	f->bytes -= added;
	return added;
}

/*
 * Not with extract_iter_to_sg(), which goes page by page through linear memory,
 * and before Linux 7.0 takes vmalloc memory to be contiguous.
 */
static int add_kvecs(struct filling *f, const struct iov_iter *iter)
{
	const struct kvec *vec = iter->kvec;
	size_t done = iter->iov_offset;
	struct page *page;
	void *start;
	u32 part;

	while (f->bytes) {
		if (vec == iter->kvec + iter->nr_segs)
			return -EFAULT;
		if (done >= vec->iov_len) {
			done -= vec++->iov_len;
			continue;
		}
		start = vec->iov_base + done;
		part = min_t(size_t, vec->iov_len - done, f->bytes);
		if (virt_addr_valid(start)) {
			page = virt_to_page(start);
		} else {
			page = vmalloc_to_page(start);
			part = min_t(u32, part, PAGE_SIZE - offset_in_page(start));
		}
		if (!page)
			return -EFAULT;
		if (add_run(f, page, offset_in_page(start), part) < part)
			break;
		done += part;
	}
	return 0;
}

static int add_bvecs(struct filling *f, const struct iov_iter *iter)
{
	const struct bio_vec *vec = iter->bvec;
	u32 done = iter->iov_offset, part;

	for (; f->bytes; vec++) {
		if (vec == iter->bvec + iter->nr_segs)
			return -EFAULT;
		if (done >= vec->bv_len) {
			done -= vec->bv_len;
			continue;
		}
		part = vec->bv_len - done;
		if (!vec->bv_page)
			return -EFAULT;
		if (add_run(f, vec->bv_page, vec->bv_offset + done, part) < part)
			break;
		done = 0;
	}
	return 0;
}

/* The kernel gives an entry for each folio, however long, so they are taken singly. */
static int add_folios(struct filling *f, struct iov_iter iter)
{
	while (f->bytes) {
		struct scatterlist folio = {};
		struct sg_table table = { .sgl = &folio };

		if (extract_iter_to_sg(&iter, f->bytes, &table, 1, 0) <= 0 || !sg_page(&folio))
			return -EFAULT;
		if (add_run(f, sg_page(&folio), folio.offset, folio.length) < folio.length)
			break;
	}
	return 0;
}

/*
 * Takes bytes from @iter, up to *@length, @max_pages or what the @entries of @sg
 * hold, and sets *@length to how many. Returns the number of entries, or -EFAULT
 * if the iterator is malformed: a missing page would become a wild address for
 * the device.
 *
 * Entries are cut to what the device can map, and joined where they touch. Gaps
 * are left for the MR to find.
 */
int smbdirect_sg_fill(const struct smbdirect_conn *conn, struct iov_iter *iter,
		      struct scatterlist *sg, u32 entries, u32 max_pages, u32 *length)
{
	u32 wanted = min_t(size_t, *length, iov_iter_count(iter));
	struct filling f = {
		.next = sg, .limit = sg + entries,
		.max_segment = conn->queue->max_segment, .pages = max_pages, .bytes = wanted,
	};
	int ret;

	if (iov_iter_is_kvec(iter))
		ret = add_kvecs(&f, iter);
	else if (iov_iter_is_bvec(iter))
		ret = add_bvecs(&f, iter);
	else
		ret = add_folios(&f, *iter);
	if (ret)
		return ret;

	if (f.next != sg)
		sg_mark_end(f.next - 1);
	*length = wanted - f.bytes;
	iov_iter_advance(iter, *length);
	return f.next - sg;
}

/* An MR takes another page unless that would leave a gap, as in ib_sg_to_pages(). */
int smbdirect_region_count(struct smbdirect_conn *conn, const struct iov_iter *iter)
{
	struct iov_iter rest = *iter;
	u32 pages = 0, count = 0;
	phys_addr_t end = 0;
	int ret;

	if (!smbdirect_iter_supported(iter))
		return -EINVAL;
	ret = smbdirect_conn_unusable(conn);
	if (ret)
		return ret;

	while (iov_iter_count(&rest)) {
		struct scatterlist page;
		u32 length = PAGE_SIZE;
		phys_addr_t start;

		ret = smbdirect_sg_fill(conn, &rest, &page, 1, 1, &length);
		if (ret < 0)
			return ret;
		start = sg_phys(&page);
		if (!count || pages == conn->params.max_region_pages ||
		    (start != end && offset_in_page(start | end))) {
			count++;
			pages = 1;
		} else if (!offset_in_page(start)) {
			pages++;
		}
		end = start + length;
	}
	return count;
}
EXPORT_SYMBOL_GPL(smbdirect_region_count);

void smbdirect_iter_from_sg(struct iov_iter *iter, unsigned int direction, struct bio_vec *vecs,
			    struct scatterlist *list, unsigned int nents)
{
	struct scatterlist *sg;
	size_t length = 0;
	unsigned int i;

	for_each_sg(list, sg, nents, i) {
		bvec_set_page(&vecs[i], sg_page(sg), sg->length, sg->offset);
		length += sg->length;
	}
	iov_iter_bvec(iter, direction, vecs, nents, length);
}
EXPORT_SYMBOL_GPL(smbdirect_iter_from_sg);

// SPDX-License-Identifier: GPL-2.0
/* From an iterator to a scatter list. */

#include <linux/bvec.h>
#include <linux/scatterlist.h>

#include "queue.h"
#include "sg.h"

/* The kinds whose pages stay put without being pinned. */
bool smbdirect_iter_supported(const struct iov_iter *iter)
{
	return iov_iter_is_kvec(iter) || iov_iter_is_bvec(iter) ||
	       iov_iter_is_folioq(iter) || iov_iter_is_xarray(iter);
}

/*
 * Takes bytes from @iter, up to *@length or @max_pages, and sets *@length to how
 * many. @sg has room for @max_pages entries. Returns the number of entries, or
 * -EFAULT if the iterator is malformed.
 *
 * The kernel gives an entry for each folio or vector, however long, and for each
 * page of a kvec. So they are taken singly, cut to what the device can map, and
 * joined where they touch. Gaps are left for the MR to find.
 */
int smbdirect_sg_fill(const struct smbdirect_conn *conn, struct iov_iter *iter,
		      struct scatterlist *sg, u32 max_pages, u32 *length)
{
	u32 wanted = min_t(size_t, *length, iov_iter_count(iter));
	u32 max_segment = conn->queue->max_segment;
	u32 taken = 0, pages = 0, nents = 0;
	phys_addr_t end = 0;

	while (taken < wanted && pages < max_pages) {
		struct scatterlist piece = {};
		struct sg_table table = { .sgl = &piece };
		u32 offset, part, most;
		phys_addr_t start;

		/* A missing page would become a wild address for the device. */
		if (extract_iter_to_sg(iter, wanted - taken, &table, 1, 0) <= 0 || !sg_page(&piece))
			return -EFAULT;
		start = sg_phys(&piece);
		offset = offset_in_page(start);
		most = min_t(u32, (max_pages - pages) * PAGE_SIZE, max_segment);
		/* Some kernels give a kvec's first page the length of all, even in vmalloc. */
		part = (iov_iter_is_kvec(iter) ? PAGE_SIZE : most) - offset;
		if (part < piece.length)
			iov_iter_revert(iter, piece.length - part);
		else
			part = piece.length;

		pages += PFN_UP(offset + part);
		if (nents && start == end && sg[nents - 1].length + part <= max_segment) {
			sg[nents - 1].length += part;
			pages -= !!offset;
		} else {
			/* Entries are cleared as they are used, not all ahead. */
			memset(&sg[nents], 0, sizeof(*sg));
			sg_set_page(&sg[nents++], pfn_to_page(PHYS_PFN(start)), part, offset);
		}
		end = start + part;
		taken += part;
	}
	if (nents)
		sg_mark_end(&sg[nents - 1]);
	*length = taken;
	return nents;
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

		ret = smbdirect_sg_fill(conn, &rest, &page, 1, &length);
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

// SPDX-License-Identifier: GPL-2.0
/* Memory regions, and every access to memory. */

#include "card.h"

static DEFINE_XARRAY_ALLOC(mrs);

static struct card_mr *find_mr(struct card_qp *qp, u32 key)
{
	struct card_mr *mr = xa_load(&mrs, key >> 8);

	return mr && mr->ib.pd == qp->ib.pd ? mr : NULL;
}

/* Returns NULL if @key covers @span, or else what is wrong with it. */
const char *card_check_key(struct card_qp *qp, u32 key, u32 access, struct card_span *span)
{
	struct card_mr *mr = find_mr(qp, key);

	span->mr = mr;
	if (!mr)
		return "is not of this PD";
	if (!mr->valid || mr->key != key)
		return "is not valid";
	if (access & ~mr->access)
		return "does not allow that";
	if (span->address < mr->iova || span->length > mr->length ||
	    span->address - mr->iova > mr->length - span->length)
		return "does not reach there";
	return NULL;
}

/* Checks the SGEs that the first @length bytes need, as a card fetches no others. */
bool card_check_sges(struct card_qp *qp, struct card_wqe *wqe, u64 length, u32 access,
		     struct card_span *span, u64 *fetched)
{
	if (wqe->flags & IB_SEND_INLINE) {
		*span = (struct card_span){ NULL, (uintptr_t)wqe->sge, wqe->length };
		return true;
	}
	for (struct ib_sge *sge = wqe->sge; length; sge++, span++) {
		void *start = ib_virt_dma_to_ptr(sge->addr);

		*span = (struct card_span){ NULL, sge->addr, min_t(u64, sge->length, length) };
		length -= span->length;
		++*fetched;
		if (sge->lkey != DMA_LKEY) {
			const char *why = card_check_key(qp, sge->lkey, access, span);

			if (why) {
				fault(qp, "lkey %#x %s", sge->lkey, why);
				return false;
			}
		} else if (!virt_addr_valid(start) || !virt_addr_valid(start + span->length - 1)) {
			/* Virtual DMA would let vmalloc memory pass, which no bus does. */
			fault(qp, "an SGE is not in memory that can be mapped");
			return false;
		}
	}
	return true;
}

/* Returns where @span starts, and cuts *@step down to what is contiguous there. */
static void *span_start(const struct card_span *span, u64 *step)
{
	struct card_mr *mr = span->mr;
	u64 mask, offset;

	*step = min(*step, span->length);
	if (!mr)
		return ib_virt_dma_to_ptr(span->address);
	mask = BIT_ULL(mr->page_shift) - 1;
	offset = span->address - (mr->iova & ~mask);
	*step = min(*step, mask + 1 - (offset & mask));
	return ib_virt_dma_to_ptr(mr->pages[offset >> mr->page_shift] + (offset & mask));
}

void card_copy_spans(struct card_span *to, struct card_span *from, u64 length)
{
	while (length) {
		u64 step = length;
		void *target = span_start(to, &step), *source = span_start(from, &step);

		memcpy(target, source, step);
		length -= step;
		to->address += step;
		from->address += step;
		to->length -= step;
		from->length -= step;
		to += !to->length;
		from += !from->length;
	}
}

bool card_invalidate(struct card_qp *qp, u32 key)
{
	struct card_mr *mr = find_mr(qp, key);

	if (!mr || (mr->valid && mr->key != key))
		return false;
	mr->valid = false;
	return true;
}

enum ib_wc_status card_run_reg_mr(struct card_qp *qp, struct card_wqe *wqe)
{
	struct card_mr *mr = find_mr(qp, wqe->key);

	if (!mr || mr->valid) {
		fault(qp, "REG_MR of key %#x: %s", wqe->key, mr ? "still valid" : "not of this PD");
		return IB_WC_MW_BIND_ERR;
	}
	if ((wqe->reg.access & IB_ACCESS_REMOTE_WRITE &&
	     !(wqe->reg.access & IB_ACCESS_LOCAL_WRITE)) ||
	    (wqe->address & (BIT_ULL(wqe->reg.page_shift) - 1)) + wqe->length >
	    (u64)wqe->reg.nr_pages << wqe->reg.page_shift) {
		fault(qp, "REG_MR of key %#x: bad access or length", wqe->key);
		return IB_WC_MW_BIND_ERR;
	}
	memcpy(mr->pages, mr->staged, wqe->reg.nr_pages * sizeof(*mr->pages));
	COUNT(qp, mr_pages) += wqe->reg.nr_pages;
	mr->key = wqe->key;
	mr->iova = wqe->address;
	mr->length = wqe->length;
	mr->access = wqe->reg.access;
	mr->page_shift = wqe->reg.page_shift;
	mr->valid = true;
	return IB_WC_SUCCESS;
}

struct ib_mr *card_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 pages)
{
	struct card_mr *mr;
	static u32 next;
	u32 index;

	if (type != IB_MR_TYPE_MEM_REG || pages > MAX_MR_PAGES)
		return ERR_PTR(-EINVAL);
	card_command(pd, C_alloc_mr);
	mr = kvzalloc(sizeof(*mr) + 2 * pages * sizeof(u64), GFP_KERNEL);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->room = pages;
	mr->staged = (u64 *)(mr + 1);
	mr->pages = mr->staged + pages;
	if (xa_alloc_cyclic(&mrs, &index, mr, XA_LIMIT((DMA_LKEY >> 8) + 1, 0xffffff), &next,
			    GFP_KERNEL) < 0) {
		kvfree(mr);
		return ERR_PTR(-ENOMEM);
	}
	mr->key = index << 8;
	mr->ib.lkey = mr->key;
	mr->ib.rkey = mr->key;
	return &mr->ib;
}

int card_dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct card_mr *mr = to_card(mr, ibmr);

	card_command(ibmr->pd, C_dereg_mr);
	xa_erase(&mrs, mr->key >> 8);
	card_await_engine();
	kvfree(mr);
	return 0;
}

static int stage_page(struct ib_mr *ibmr, u64 address)
{
	struct card_mr *mr = to_card(mr, ibmr);

	if (mr->nr_staged == mr->room)
		return -ENOMEM;
	mr->staged[mr->nr_staged++] = address;
	return 0;
}

int card_map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int nents,
		   unsigned int *offset)
{
	to_card(mr, ibmr)->nr_staged = 0;
	return ib_sg_to_pages(ibmr, sg, nents, offset, stage_page);
}

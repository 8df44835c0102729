// SPDX-License-Identifier: GPL-2.0
/*
 * A DMA layer that forgives nothing. The device works on a shadow of each
 * buffer, and bytes cross only at a map, a sync or an unmap, so that a missing
 * one corrupts the data. Scatter lists are merged, as by an IOMMU.
 */

#include <linux/sched/task_stack.h>
#include <linux/xarray.h>

#include "wrappers.h"

#define POISON		0x6b
#define MERGED_ENTRIES	3

struct single {
	void *data;
	size_t size;
	enum dma_data_direction dir;
	bool cpu_owns;
	bool posted;
};

struct entry {
	void *data;
	unsigned int length;
	void *shadow;
	size_t allocated;	/* by the first of a merged run, from the start of its page */
};

struct list {
	bool by_rdma_rw;	/* which mapped it out of our sight: it has no entries */
	enum dma_data_direction dir;
	int nents;
	int mapped;
	struct entry entries[];
};

static DEFINE_XARRAY_FLAGS(singles, XA_FLAGS_LOCK_IRQ);
static DEFINE_XARRAY(lists);
static bool bouncing, failing_late;
static size_t mapping_limit;
static atomic_long_t transferring;	/* bytes that rdma_rw has mapped */

void seam_bounce(bool on)
{
	WRITE_ONCE(bouncing, on);
}
EXPORT_SYMBOL_GPL(seam_bounce);

static void *shadow_at(u64 addr)
{
	return ib_virt_dma_to_ptr(addr);
}

u64 seam_map_single(struct ib_device *device, void *data, size_t size,
		    enum dma_data_direction dir)
{
	struct single *single;
	void *shadow;

	if (!virt_addr_valid(data) || object_is_on_stack(data))
		seam_violated("%pS mapped memory that is not fit for DMA", (void *)_RET_IP_);
	if (seam_fails(SEAM_MAP_SINGLE))
		return DMA_MAPPING_ERROR;
	shadow = kmemdup(data, size, GFP_KERNEL);
	if (!shadow)
		return DMA_MAPPING_ERROR;

	single = kzalloc_obj(*single, GFP_KERNEL | __GFP_NOFAIL);
	*single = (struct single) { data, size, dir };
	xa_store_irq(&singles, seam_key(shadow), single, GFP_KERNEL | __GFP_NOFAIL);
	seam_add(SEAM_MAPPINGS, 1);
	return (uintptr_t)shadow;
}
EXPORT_SYMBOL_GPL(seam_map_single);

/* The mapping at @addr, if @what may be done to it. */
static struct single *find(u64 addr, size_t size, enum dma_data_direction dir,
			   const char *what)
{
	struct single *single = xa_load(&singles, seam_key(shadow_at(addr)));

	if (!single || size > single->size) {
		seam_violated("%s of what is not mapped", what);
		return NULL;
	}
	if (dir != single->dir)
		seam_violated("%s in the wrong direction", what);
	if (READ_ONCE(single->posted))
		seam_violated("%s of a buffer that the device is using", what);
	return single;
}

void seam_unmap_single(struct ib_device *device, u64 addr, size_t size,
		       enum dma_data_direction dir)
{
	struct single *single = find(addr, size, dir, "unmap");
	unsigned long flags;

	if (!single)
		return;
	if (size != single->size)
		seam_violated("unmap of the wrong size");
	if (single->dir != DMA_TO_DEVICE)
		memcpy(single->data, shadow_at(addr), single->size);
	xa_lock_irqsave(&singles, flags);
	__xa_erase(&singles, seam_key(shadow_at(addr)));
	xa_unlock_irqrestore(&singles, flags);
	kfree(shadow_at(addr));
	kfree(single);
	seam_add(SEAM_MAPPINGS, -1);
}
EXPORT_SYMBOL_GPL(seam_unmap_single);

void seam_sync_for_cpu(struct ib_device *device, u64 addr, size_t size,
		       enum dma_data_direction dir)
{
	struct single *single = find(addr, size, dir, "sync for the CPU");

	if (!single)
		return;
	single->cpu_owns = true;
	if (dir != DMA_TO_DEVICE)
		memcpy(single->data, shadow_at(addr), size);
}
EXPORT_SYMBOL_GPL(seam_sync_for_cpu);

void seam_sync_for_device(struct ib_device *device, u64 addr, size_t size,
			  enum dma_data_direction dir)
{
	struct single *single = find(addr, size, dir, "sync for the device");

	if (!single)
		return;
	single->cpu_owns = false;
	if (dir == DMA_FROM_DEVICE)
		memset(single->data, POISON, size);	/* for a reader who is still there */
	else
		memcpy(shadow_at(addr), single->data, size);
}
EXPORT_SYMBOL_GPL(seam_sync_for_device);

bool seam_is_dma_address(u64 addr)
{
	return xa_load(&singles, seam_key(shadow_at(addr)));
}

/* A request is about to be posted. Returns false if it must not be. */
bool seam_dma_begin(const struct ib_sge *sge, enum dma_data_direction dir)
{
	struct single *single = find(sge->addr, sge->length, dir, "post");

	if (!single)
		return false;
	if (single->cpu_owns ||
	    (dir == DMA_TO_DEVICE && memcmp(single->data, shadow_at(sge->addr), sge->length)))
		seam_violated("post without a sync for the device");
	WRITE_ONCE(single->posted, true);
	return true;
}
EXPORT_SYMBOL_GPL(seam_dma_begin);

void seam_dma_end(u64 addr)
{
	struct single *single = xa_load(&singles, seam_key(shadow_at(addr)));

	if (single)
		WRITE_ONCE(single->posted, false);
}

static size_t length_of(struct scatterlist *sg, int nents)
{
	size_t length = 0;

	for (; nents--; sg = sg_next(sg))
		length += sg->length;
	return length;
}

static struct list *track(struct scatterlist *sg, int nents, enum dma_data_direction dir,
			  int entries)
{
	struct list *list = kvzalloc(struct_size(list, entries, entries),
				     GFP_KERNEL | __GFP_NOFAIL);

	list->dir = dir;
	list->nents = nents;
	if (xa_store(&lists, seam_key(sg), list, GFP_KERNEL | __GFP_NOFAIL))
		seam_violated("map of a list that is mapped");
	return list;
}

static struct list *untrack(struct scatterlist *sg, int nents, enum dma_data_direction dir)
{
	struct list *list = xa_erase(&lists, seam_key(sg));

	if (!list)
		seam_violated("unmap of a list that is not mapped");
	else if (nents != list->nents)
		seam_violated("unmap of a list with the wrong count");
	else if (dir != list->dir)
		seam_violated("unmap of a list in the wrong direction");
	return list;
}

/* Gives some entries one shadow, and returns how many; 0 if there is no memory. */
static int merge(struct entry *entry, int left, size_t *length)
{
	size_t offset = bouncing ? 0 : offset_in_page(entry->data);
	int most = bouncing ? 1 : MERGED_ENTRIES;
	void *shadow;
	int count, i;

	*length = entry->length;
	for (count = 1; count < min(left, most); count++) {
		if (offset_in_page(offset + *length) || offset_in_page(entry[count].data))
			break;
		*length += entry[count].length;
	}
	shadow = alloc_pages_exact(offset + *length, GFP_KERNEL);
	if (!shadow)
		return 0;

	entry->allocated = offset + *length;
	for (i = 0; i < count; offset += entry[i++].length)
		entry[i].shadow = memcpy(shadow + offset, entry[i].data, entry[i].length);
	seam_add(SEAM_MERGED_ENTRIES, count - 1);
	return count;
}

int seam_map_sg(struct ib_device *device, struct scatterlist *sg, int nents,
		enum dma_data_direction dir)
{
	struct scatterlist *each;
	struct list *list;
	size_t length;
	int count, i;

	if (seam_fails(SEAM_MAP_SG))
		return 0;

	list = track(sg, nents, dir, nents);
	seam_add(SEAM_MAPPINGS, 1);
	for_each_sg(sg, each, nents, i) {
		list->entries[i].data = sg_virt(each);
		list->entries[i].length = each->length;
		sg_dma_address(each) = DMA_MAPPING_ERROR;
	}
	for (i = 0, each = sg; i < nents; i += count, each = sg_next(each)) {
		count = merge(&list->entries[i], nents - i, &length);
		if (!count) {
			seam_unmap_sg(device, sg, nents, dir);
			return 0;
		}
		sg_dma_address(each) = (uintptr_t)list->entries[i].shadow;
		sg_dma_len(each) = length;
		list->mapped++;
	}
	return list->mapped;
}
EXPORT_SYMBOL_GPL(seam_map_sg);

void seam_unmap_sg(struct ib_device *device, struct scatterlist *sg, int nents,
		   enum dma_data_direction dir)
{
	struct list *list = untrack(sg, nents, dir);
	struct scatterlist *each;
	struct entry *entry;
	int i;

	if (!list)
		return;
	if (list->by_rdma_rw) {
		atomic_long_sub(length_of(sg, nents), &transferring);
		ib_dma_unmap_sg(device, sg, nents, dir);
		kvfree(list);
		seam_add(SEAM_MAPPINGS, -1);
		return;
	}
	for_each_sg(sg, each, list->nents, i) {
		entry = &list->entries[i];
		each->length = entry->length;	/* which may double as the DMA length */
		if (entry->shadow && list->dir != DMA_TO_DEVICE)
			memcpy(entry->data, entry->shadow, entry->length);
		if (entry->shadow)
			memset(entry->shadow, POISON, entry->length);
	}
	for (entry = list->entries; entry < list->entries + list->nents; entry++)
		if (entry->allocated)
			free_pages_exact(PTR_ALIGN_DOWN(entry->shadow, PAGE_SIZE),
					 entry->allocated);
	kvfree(list);
	seam_add(SEAM_MAPPINGS, -1);
}
EXPORT_SYMBOL_GPL(seam_unmap_sg);

void seam_fail_mapping_late(bool on)
{
	failing_late = on;
}
EXPORT_SYMBOL_GPL(seam_fail_mapping_late);

void seam_limit_mappings(size_t bytes)
{
	mapping_limit = bytes;
}
EXPORT_SYMBOL_GPL(seam_limit_mappings);

int seam_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int nents,
		   unsigned int *offset, unsigned int page_size)
{
	bool is_hns = mr->device->ops.driver_id == RDMA_DRIVER_HNS;
	struct list *list = xa_load(&lists, seam_key(sg));
	int ret;

	if (!list || nents != list->mapped) {
		seam_violated("a region was not given the count that the map returned");
		return -EINVAL;
	}
	if (is_hns && !(current->flags & PF_MEMALLOC_NOIO))
		seam_violated("hns allocates while it maps, and could wait for our own writeback");
	if (seam_fails(SEAM_MAP_MR)) {
		if (is_hns && failing_late)
			mr->length = length_of(sg, nents);
		return is_hns ? 0 : -ENOMEM;
	}

	/* As if the first page had been given the last address that there is. */
	ret = ib_map_mr_sg(mr, sg, nents, offset, page_size);
	mr->iova |= PAGE_MASK;
	return ret;
}

/* rdma_rw maps inside the RDMA core, so only its two calls can be matched. */
int seam_rw_init(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port, struct scatterlist *sg,
		 u32 nents, u32 offset, u64 remote, u32 key, enum dma_data_direction dir)
{
	int ret;

	if (seam_fails(SEAM_RW_INIT))
		return -ENOMEM;
	/* Bounced, the first entry would end inside a page, and an MR with it. */
	if (bouncing && !list_empty(&qp->rdma_mrs) && nents > 1 && offset_in_page(sg->length))
		return -EINVAL;
	if (mapping_limit && atomic_long_read(&transferring) + length_of(sg, nents) > mapping_limit)
		return -EIO;
	ret = rdma_rw_ctx_init(ctx, qp, port, sg, nents, offset, remote, key, dir);
	if (ret >= 0) {
		track(sg, nents, dir, 0)->by_rdma_rw = true;
		atomic_long_add(length_of(sg, nents), &transferring);
		seam_add(SEAM_RW_CONTEXTS, 1);
	}
	return ret;
}

void seam_rw_destroy(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port,
		     struct scatterlist *sg, u32 nents, enum dma_data_direction dir)
{
	/* With no entries the list stays mapped, and has to be unmapped later. */
	atomic_long_sub(length_of(sg, nents), &transferring);
	if (nents)
		kvfree(untrack(sg, nents, dir));
	else
		seam_add(SEAM_MAPPINGS, 1);
	rdma_rw_ctx_destroy(ctx, qp, port, sg, nents, dir);
	seam_add(SEAM_RW_CONTEXTS, -1);
}

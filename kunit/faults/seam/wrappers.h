/* SPDX-License-Identifier: GPL-2.0 */
/* What redirect.h puts in place of the kernel's calls. */
#ifndef _SMBDIRECT_SEAM_WRAPPERS_H
#define _SMBDIRECT_SEAM_WRAPPERS_H

#include <linux/slab.h>
#include <linux/uio.h>
#include <rdma/rw.h>

#include "seam.h"

/* trap.c */
bool seam_trips(enum seam_call call, unsigned long where);
void *seam_kmalloc(size_t size, gfp_t gfp);
void *seam_kvmalloc(size_t size, gfp_t gfp);
void seam_kfree(const void *data);
void seam_add(enum seam_counter counter, int amount);
void seam_peak(enum seam_counter counter, int value);
__printf(1, 2) void seam_violated(const char *fmt, ...);

#define seam_fails(call)	seam_trips(call, _RET_IP_)

/* cm.c */
struct rdma_cm_id *seam_create_id(struct net *net, rdma_cm_event_handler handler,
				  void *context, enum rdma_ucm_port_space ps,
				  enum ib_qp_type type);
void seam_destroy_id(struct rdma_cm_id *id);
int seam_listen(struct rdma_cm_id *id, int backlog);
enum seam_side seam_side_of(struct rdma_cm_id *id);

/* verbs.c */
struct ib_pd *seam_alloc_pd(struct ib_device *device, unsigned int flags);
void seam_dealloc_pd(struct ib_pd *pd);
struct ib_cq *seam_alloc_cq(struct ib_device *device, void *context, int entries,
			    enum ib_poll_context poll);
void seam_free_cq(struct ib_cq *cq);
int seam_create_qp(struct rdma_cm_id *id, struct ib_pd *pd, struct ib_qp_init_attr *attr);
void seam_destroy_qp(struct rdma_cm_id *id);
struct ib_qp *seam_create_lone_qp(struct ib_pd *pd, struct ib_qp_init_attr *attr);
void seam_destroy_lone_qp(struct ib_qp *qp);
int seam_modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask);
void seam_drain_qp(struct ib_qp *qp);
int seam_post_send(struct ib_qp *qp, struct ib_send_wr *wr, const struct ib_send_wr **bad);
int seam_post_recv(struct ib_qp *qp, struct ib_recv_wr *wr, const struct ib_recv_wr **bad);
struct ib_mr *seam_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 pages);
int seam_dereg_mr(struct ib_mr *mr);

/* dma.c */
u64 seam_map_single(struct ib_device *device, void *data, size_t size,
		    enum dma_data_direction dir);
void seam_unmap_single(struct ib_device *device, u64 addr, size_t size,
		       enum dma_data_direction dir);
void seam_sync_for_cpu(struct ib_device *device, u64 addr, size_t size,
		       enum dma_data_direction dir);
void seam_sync_for_device(struct ib_device *device, u64 addr, size_t size,
			  enum dma_data_direction dir);
bool seam_is_dma_address(u64 addr);
bool seam_dma_begin(const struct ib_sge *sge, enum dma_data_direction dir);
void seam_dma_end(u64 addr);
int seam_map_sg(struct ib_device *device, struct scatterlist *sg, int nents,
		enum dma_data_direction dir);
void seam_unmap_sg(struct ib_device *device, struct scatterlist *sg, int nents,
		   enum dma_data_direction dir);
int seam_map_mr_sg(struct ib_mr *mr, struct scatterlist *sg, int nents,
		   unsigned int *offset, unsigned int page_size);
int seam_rw_init(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port, struct scatterlist *sg,
		 u32 nents, u32 offset, u64 remote, u32 key, enum dma_data_direction dir);
void seam_rw_destroy(struct rdma_rw_ctx *ctx, struct ib_qp *qp, u32 port,
		     struct scatterlist *sg, u32 nents, enum dma_data_direction dir);

/* An index made of an address, which kmemleak does not take for a reference. */
static inline unsigned long seam_key(const void *object)
{
	return (unsigned long)object >> 3;
}

#endif /* _SMBDIRECT_SEAM_WRAPPERS_H */

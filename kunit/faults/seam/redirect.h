/* SPDX-License-Identifier: GPL-2.0 */
/* Forced, with -include, on the transport's files in the fault tests' build. */

#include "wrappers.h"

#undef kmalloc
#undef kzalloc
#undef kzalloc_node
#undef kcalloc
#undef kvmalloc
#undef kvcalloc
#undef kvmalloc_array
#define kmalloc(size, gfp)		seam_kmalloc(size, gfp)
#define kzalloc(size, gfp)		seam_kmalloc(size, (gfp) | __GFP_ZERO)
#define kzalloc_node(size, gfp, node)	((void)(node), kzalloc(size, gfp))
#define kcalloc(n, size, gfp)		kzalloc(size_mul(n, size), gfp)
#define kvmalloc(size, gfp)		seam_kvmalloc(size, gfp)
#define kvmalloc_array(n, size, gfp)	seam_kvmalloc(size_mul(n, size), gfp)
#define kvcalloc(n, size, gfp)		kvmalloc_array(n, size, (gfp) | __GFP_ZERO)
#define kfree(data)			seam_kfree(data)
#define kvfree(data)			seam_kfree(data)

DEFINE_FREE(seam_kfree, void *, if (!IS_ERR_OR_NULL(_T)) seam_kfree(_T))
#define __free_kfree			__free_seam_kfree

#define seam_try(call, real)		(seam_trips(call, _THIS_IP_) ? -ENOMEM : (real))

#undef rdma_create_id
#define rdma_create_id			seam_create_id
#define rdma_destroy_id			seam_destroy_id
#define rdma_listen			seam_listen
#define rdma_set_afonly(...)		seam_try(SEAM_SET_UP_ID, rdma_set_afonly(__VA_ARGS__))
#define rdma_bind_addr(...)		seam_try(SEAM_SET_UP_ID, rdma_bind_addr(__VA_ARGS__))
#define rdma_resolve_addr(...)		seam_try(SEAM_RESOLVE_ADDR, rdma_resolve_addr(__VA_ARGS__))
#define rdma_resolve_route(...)	seam_try(SEAM_RESOLVE_ROUTE, rdma_resolve_route(__VA_ARGS__))
#define rdma_connect(...)		seam_try(SEAM_CONNECT, rdma_connect(__VA_ARGS__))
#define rdma_accept(...)		seam_try(SEAM_ACCEPT, rdma_accept(__VA_ARGS__))
#ifdef SMBDIRECT_HAVE_RESTRICT_NODE_TYPE
#define rdma_restrict_node_type(...) \
	seam_try(SEAM_SET_UP_ID, rdma_restrict_node_type(__VA_ARGS__))
#endif

#undef ib_alloc_pd
#define ib_alloc_pd			seam_alloc_pd
#define ib_dealloc_pd			seam_dealloc_pd
#define ib_alloc_cq_any			seam_alloc_cq
#define ib_free_cq			seam_free_cq
#define rdma_create_qp			seam_create_qp
#define rdma_destroy_qp			seam_destroy_qp
#define ib_create_qp			seam_create_lone_qp
#define ib_destroy_qp			seam_destroy_lone_qp
#define ib_modify_qp			seam_modify_qp
#define ib_drain_qp			seam_drain_qp
#define ib_post_send			seam_post_send
#define ib_post_recv			seam_post_recv
#define ib_alloc_mr			seam_alloc_mr
#define ib_dereg_mr			seam_dereg_mr

#define ib_dma_map_single		seam_map_single
#define ib_dma_mapping_error(dev, addr)	((void)(dev), (addr) == DMA_MAPPING_ERROR)
#define ib_dma_unmap_single		seam_unmap_single
#define ib_dma_sync_single_for_cpu	seam_sync_for_cpu
#define ib_dma_sync_single_for_device	seam_sync_for_device
#define ib_dma_map_sg			seam_map_sg
#define ib_dma_unmap_sg			seam_unmap_sg
#define ib_map_mr_sg			seam_map_mr_sg
#define rdma_rw_ctx_init		seam_rw_init
#define rdma_rw_ctx_destroy		seam_rw_destroy

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What we use of Linux 6.12's interfaces, for the kernels before it.
 * Kbuild.probes sets SMBDIRECT_LACKS_*.
 */
#ifndef _SMBDIRECT_COMPAT_OLDER_H
#define _SMBDIRECT_COMPAT_OLDER_H

#include <linux/bvec.h>
#include <linux/cleanup.h>
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/net.h>
#include <linux/overflow.h>
#include <linux/scatterlist.h>
#include <linux/sched/task.h>
#include <linux/shrinker.h>
#include <linux/slab.h>
#include <linux/tcp.h>
#include <linux/uio.h>
#include <linux/vmalloc.h>

#ifndef struct_size_t
#define struct_size_t(type, member, count)	struct_size((type *)NULL, member, count)
#endif

/* A program may ask for these on any kernel, and has to be refused. */
#ifndef TCP_AO_ADD_KEY
#define TCP_AO_ADD_KEY	38
#define TCP_AO_DEL_KEY	39
#define TCP_AO_INFO	40
#define TCP_AO_REPAIR	42
#endif

#ifdef SMBDIRECT_LACKS_FREE_KVFREE
DEFINE_FREE(kvfree, void *, if (!IS_ERR_OR_NULL(_T)) kvfree(_T))
#endif

#ifdef SMBDIRECT_LACKS_FOLIOQ
#define iov_iter_is_folioq(iter)	((void)(iter), false)
#endif

#ifdef SMBDIRECT_LACKS_KTHREAD_STOP_PUT
static inline void kthread_stop_put(struct task_struct *task)
{
	kthread_stop(task);
	put_task_struct(task);
}
#endif

#ifdef SMBDIRECT_LACKS_SHRINKER_ALLOC
/* Registers it at once, since only that can fail. It frees nothing until it has its callbacks. */
static inline unsigned long compat_count_nothing(struct shrinker *shrinker,
						 struct shrink_control *sc)
{
	return 0;
}

static inline struct shrinker *shrinker_alloc(unsigned int flags, const char *name)
{
	struct shrinker *shrinker = kzalloc(sizeof(*shrinker), GFP_KERNEL);

	if (!shrinker)
		return NULL;
	shrinker->count_objects = compat_count_nothing;
	shrinker->scan_objects = compat_count_nothing;
	shrinker->seeks = DEFAULT_SEEKS;
	shrinker->flags = flags;
	if (!register_shrinker(shrinker, "%s", name))
		return shrinker;
	kfree(shrinker);
	return NULL;
}

static inline void shrinker_register(struct shrinker *shrinker)
{
}

static inline void shrinker_free(struct shrinker *shrinker)
{
	unregister_shrinker(shrinker);
	kfree(shrinker);
}
#endif

#ifdef SMBDIRECT_LACKS_EXTRACT_ITER
/* Takes only an xarray, whose pages need no pin, and fills the table's first entry alone. */
static inline ssize_t extract_iter_to_sg(struct iov_iter *iter, size_t most, struct sg_table *table,
					 unsigned int entries, unsigned int flags)
{
	struct page *page;
	size_t offset;
	ssize_t length = iov_iter_get_pages2(iter, &page, most, 1, &offset);

	if (length <= 0)
		return length;
	put_page(page);
	sg_set_page(table->sgl, page, length, offset);
	return length;
}
#endif

#ifdef SMBDIRECT_LACKS_ACCEPT_ARG
struct proto_accept_arg {
	int flags;
	bool kern;
};

static inline int compat_accept(struct socket *sock, struct socket *child,
				struct proto_accept_arg *arg)
{
	return sock->ops->accept(sock, child, arg->flags, arg->kern);
}

/* The last parameters of an accept operation, and the structure that they make. */
#define COMPAT_ACCEPT_PARAMETERS	int flags, bool kern
#define COMPAT_ACCEPT_ARG		(&(struct proto_accept_arg){ flags, kern })
#else
static inline int compat_accept(struct socket *sock, struct socket *child,
				struct proto_accept_arg *arg)
{
	return sock->ops->accept(sock, child, arg);
}

#define COMPAT_ACCEPT_PARAMETERS	struct proto_accept_arg *arg
#define COMPAT_ACCEPT_ARG		arg
#endif

/* Without the offset, the kernel looks for a socket's IPv6 part at the socket's end. */
#ifdef SMBDIRECT_LACKS_PINFO_OFFSET
#define COMPAT_PINFO_OFFSET(type, member) \
	.obj_size = sizeof(type) + BUILD_BUG_ON_ZERO(offsetofend(type, member) != sizeof(type))
#else
#define COMPAT_PINFO_OFFSET(type, member) .ipv6_pinfo_offset = offsetof(type, member)
#endif

#endif /* _SMBDIRECT_COMPAT_OLDER_H */

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between the kernels' cifs and ksmbd that our files meet.
 * Kbuild.smb probes for GLUE_HAVE_*. Both modules include this, so what needs
 * the types of one is a macro.
 */
#ifndef _SMBDIRECT_CONSUMERS_COMPAT_H
#define _SMBDIRECT_CONSUMERS_COMPAT_H

#include <linux/slab.h>

#include "../compat/older.h"

#ifndef kzalloc_obj
#define kzalloc_obj(object, gfp)	kzalloc(sizeof(object), gfp)
#define kmalloc_obj(object, gfp)	kmalloc(sizeof(object), gfp)
#endif

#ifdef GLUE_HAVE_COMMON_TYPES
#include "../common/smbdirect/smbdirect.h"
#elif !__has_include("linux/smbdirect.h")
struct smbdirect_socket_parameters {
	u32 max_fragmented_send_size;
	u32 max_fragmented_recv_size;
	u32 max_read_write_size;
};
#endif

/* cifs: its status codes, for a file in transform/. */
#ifdef GLUE_HAVE_COMMON_STATUS
#define GLUE_STATUS_HEADER	"../../common/smb2status.h"
#else
#define GLUE_STATUS_HEADER	"../smb2status.h"
#endif

/* cifs: where it looks for the limits of offloading, and its name for a region. */
#ifdef GLUE_HAVE_MR_IO
#define smbd_mr smbdirect_mr_io
#define glue_publish_limits(server, smbd) do {						\
	(smbd)->socket.parameters.max_frmr_depth = (smbd)->max_frmr_depth;		\
	(server)->rdma_readwrite_threshold = (smbd)->rdma_readwrite_threshold;		\
} while (0)
#else
#define glue_publish_limits(server, smbd) ((void)(server), (void)(smbd))
#endif

/* cifs: how it hands a piece of a read back to netfs, from a work item. */
#if defined(GLUE_HAVE_READ_ERROR_ARGUMENT)
#define glue_read_terminated(piece)	netfs_read_subreq_terminated(piece, (piece)->error, false)
#elif defined(GLUE_HAVE_READ_ASYNC_ARGUMENT)
#define glue_read_terminated(piece)	netfs_read_subreq_terminated(piece, false)
#else
#define glue_read_terminated(piece)	netfs_read_subreq_terminated(piece)
#endif

/* cifs: has this client deleted an open file? */
#ifdef GLUE_HAVE_DELETED_FLAG
#define glue_is_deleted(cfile)		((cfile)->status_file_deleted)
#else
#define glue_is_deleted(cfile)		d_unlinked((cfile)->dentry)
#endif

#ifdef GLUE_HAVE_LOCK_CORE
#define glue_lock_flags(lock)		((lock)->c.flc_flags)
#else
#define glue_lock_flags(lock)		((lock)->fl_flags)
#endif

/* ksmbd's transport interface. */
#ifdef GLUE_HAVE_COMMON_DESCRIPTOR
#define smb2_buffer_desc_v1 smbdirect_buffer_descriptor_v1
#endif

#ifdef GLUE_HAVE_IO_SIZE_ARGUMENT
#define GLUE_IO_SIZE_PARAMETERS		struct ksmbd_transport *t
#else
#define GLUE_IO_SIZE_PARAMETERS		void
#endif

#ifdef GLUE_HAVE_FREE_TRANSPORT
#define GLUE_FREE_OPERATION(function)	.free_transport = function
#else
#define GLUE_FREE_OPERATION(function)
#endif

#ifndef GLUE_HAVE_STOP_LISTENING
void ksmbd_rdma_stop_listening(void);
#endif

/* ksmbd's connections. Where they are in a plain list, it adds each one itself. */
#ifdef GLUE_HAVE_CONN_HASH
#define glue_for_each_like(smb, hash)	hash_for_each_possible(conn_list, smb, hlist, hash)
#define glue_enlist(smb, hash) do {							\
	(smb)->inet_hash = (hash);							\
	hash_add(conn_list, &(smb)->hlist, (smb)->inet_hash);				\
} while (0)
#else
#define glue_for_each_like(smb, ...)	list_for_each_entry(smb, &conn_list, conns_list)
#define glue_enlist(smb, hash)		((void)(smb), (void)(hash))
#endif

/*
 * Some without "max ip connections" take one TCP connection from each address
 * that they know of, so there an RDMA client's address is noted nowhere.
 */
#ifndef GLUE_HAVE_IP_LIMIT
#define glue_ip_limit()			0
#define glue_address_in(smb)		((void)(smb), &(struct in6_addr){})
#elif IS_ENABLED(CONFIG_IPV6)
#define glue_ip_limit()			(server_conf.max_ip_connections)
#define glue_address_in(smb)		((smb)->inet6_addr)	/* inet_addr is its start */
#else
#define glue_ip_limit()			(server_conf.max_ip_connections)
#define glue_address_in(smb)		(&(smb)->inet_addr)
#endif

#ifdef GLUE_HAVE_IS_IPV6
#define glue_set_ipv6(smb, value)	((smb)->is_ipv6 = (value))
#else
#define glue_set_ipv6(smb, value)	((void)(smb), (void)(value))
#endif

#endif /* _SMBDIRECT_CONSUMERS_COMPAT_H */

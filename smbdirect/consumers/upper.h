/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What cifs and ksmbd need on top of the public API, whichever kernel they are
 * from. It is all inline because it is built into three different modules.
 */
#ifndef _SMBDIRECT_CONSUMERS_UPPER_H
#define _SMBDIRECT_CONSUMERS_UPPER_H

#include <linux/highmem.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/unaligned.h>
#include <linux/vmalloc.h>
#include <smbdirect/smbdirect.h>

/* Over TCP each message starts with its length, in 3 of these bytes. */
#define SMBDIRECT_UPPER_PREFIX		4
#define SMBDIRECT_UPPER_MAX_MESSAGE	(SZ_16M - 1)

/* As for TCP: this is when a reader looks for the freezer, and for reasons to reconnect. */
#define SMBDIRECT_UPPER_IDLE_TIMEOUT	(7 * HZ)

/*
 * They check none of their tunables, so bring any nonsense within bounds. A size of 0
 * is ours to choose. An unedited cifs does not shrink its reads and writes when it
 * seals them, so the largest has to fit in a message.
 */
static inline void smbdirect_upper_settle(struct smbdirect_options *o)
{
	unsigned long day = 24UL * 60 * 60 * HZ;

	o->flags |= SMBDIRECT_OPT_TUNABLE;
	if (o->send_size)
		o->send_size = clamp_t(u32, o->send_size, 128, SZ_64K);
	if (o->recv_size)
		o->recv_size = clamp_t(u32, o->recv_size, 128, SZ_64K);
	o->max_transfer_size = min_t(u32, o->max_transfer_size, SZ_1G);
	if (!o->max_message_size)
		o->max_message_size = max_t(u32, o->max_transfer_size, SZ_8M) + SZ_64K;
	o->max_message_size = clamp_t(u32, o->max_message_size, SZ_128K,
				      SMBDIRECT_UPPER_MAX_MESSAGE);
	o->connect_timeout = min(o->connect_timeout, day);
	o->negotiate_timeout = min(o->negotiate_timeout, day);
	o->keepalive_interval = min(o->keepalive_interval, day);
	o->keepalive_timeout = min(o->keepalive_timeout, day);
}

/*
 * Reads as they would from TCP: all of @to, or -ENOTCONN. A read of four bytes
 * at the start of a message gets the length that SMB Direct does not carry.
 * *@prefixed is the reader's state, false at first. A signal or the @timeout
 * gives the bytes read so far or, if none, -ERESTARTSYS or -EAGAIN.
 */
static inline int smbdirect_upper_recv(struct smbdirect_conn *conn, bool *prefixed,
				       struct iov_iter *to, long timeout)
{
	size_t wanted = iov_iter_count(to);
	struct smbdirect_msg msg;
	ssize_t ret = 0;

	if (wanted == SMBDIRECT_UPPER_PREFIX && !*prefixed) {
		ret = smbdirect_conn_peek(conn, &msg, timeout);
		if (!ret && !msg.done) {
			__be32 prefix = cpu_to_be32(msg.length);

			*prefixed = true;
			return copy_to_iter(&prefix, sizeof(prefix), to) == wanted ?
			       (int)wanted : -EFAULT;
		}
	}
	while (ret >= 0) {
		ret = smbdirect_conn_recv(conn, &msg, to, MSG_WAITALL, timeout);
		if (ret > 0)
			*prefixed = msg.done < msg.length;
		if (ret >= 0 && !iov_iter_count(to))
			return wanted;
		/* With room left and the message unfinished, the wait was cut short. */
		if (ret > 0 && *prefixed && !smbdirect_conn_error(conn))
			ret = -EAGAIN;
	}
	if ((ret == -ERESTARTSYS || ret == -EAGAIN) && iov_iter_count(to) < wanted)
		return wanted - iov_iter_count(to);
	return ret == smbdirect_conn_error(conn) ? -ENOTCONN : ret;
}

/* Sends all of @from as the next part of @msg; returns the count or an error. */
static inline int smbdirect_upper_send(struct smbdirect_conn *conn,
				       struct smbdirect_msg *msg, struct iov_iter *from)
{
	ssize_t ret = smbdirect_conn_send(conn, msg, from, 0, MAX_SCHEDULE_TIMEOUT);

	/* Neither would send the message again, so its peer must not wait for it. */
	if (ret == -ETIMEDOUT)
		smbdirect_conn_shutdown(conn);
	return ret < 0 && smbdirect_conn_error(conn) ? -ENOTCONN : ret;
}

/* The start of an SMB2 header: [MS-SMB2] 2.2.1. */
struct smbdirect_upper_header {
	u8 protocol[4], size_and_charge[4];
	__le32 status;
	__le16 command;
	u8 before_id[10];
	__le64 message_id;
};

#define SMBDIRECT_UPPER_HEADER_SIZE	64
#define SMBDIRECT_UPPER_PENDING		cpu_to_le32(0x103)
#define SMBDIRECT_UPPER_LOCK		cpu_to_le16(0x0a)
#define SMBDIRECT_UPPER_ECHO		cpu_to_le16(0x0d)
#define SMBDIRECT_UPPER_NOTIFY		cpu_to_le16(0x0f)
#define SMBDIRECT_UPPER_BREAK		cpu_to_le16(0x12)

/* Returns false for anything else, such as a sealed message. */
static inline bool smbdirect_upper_peek_header(struct smbdirect_upper_header *header,
					       struct iov_iter message)
{
	message.data_source = ITER_SOURCE;
	return copy_from_iter_full(header, sizeof(*header), &message) &&
	       !memcmp(header->protocol, "\xfeSMB", sizeof(header->protocol));
}

/*
 * cifs's way to send. Somebody waits for the answer to each request, so a dead path
 * should end the connection. An echo is the exception: an idle mount sends those.
 * Its response still counts as a reply, which makes up for a request that never left.
 */
static inline int smbdirect_upper_request(struct smbdirect_conn *conn,
					  struct smbdirect_msg *msg, struct iov_iter *from)
{
	struct smbdirect_upper_header header;

	if (!msg->done &&
	    (!smbdirect_upper_peek_header(&header, *from) || header.command != SMBDIRECT_UPPER_ECHO))
		smbdirect_conn_expect_reply(conn);
	return smbdirect_upper_send(conn, msg, from);
}

/* An interim response does not, unless its request may take for ever; nor does a break. */
static inline bool smbdirect_upper_ends_a_wait(const struct smbdirect_upper_header *header)
{
	if (header->status == SMBDIRECT_UPPER_PENDING)
		return header->command == SMBDIRECT_UPPER_LOCK ||
		       header->command == SMBDIRECT_UPPER_NOTIFY;
	return header->message_id != cpu_to_le64(U64_MAX);
}

/* cifs's way to read, which takes each header by itself. */
static inline int smbdirect_upper_recv_response(struct smbdirect_conn *conn, bool *prefixed,
						struct iov_iter *to)
{
	struct smbdirect_upper_header header;
	struct iov_iter taken = *to;
	int ret;

	ret = smbdirect_upper_recv(conn, prefixed, to, SMBDIRECT_UPPER_IDLE_TIMEOUT);
	if (ret >= (int)sizeof(header) && ret <= SMBDIRECT_UPPER_HEADER_SIZE &&
	    iov_iter_is_kvec(&taken) && smbdirect_upper_peek_header(&header, taken) &&
	    !smbdirect_upper_ends_a_wait(&header))
		smbdirect_conn_expect_reply(conn);
	return ret;
}

/* An oplock or lease break that answers no request: [MS-SMB2] 2.2.23. */
static inline bool smbdirect_upper_is_break(struct iov_iter message)
{
	struct smbdirect_upper_header header;

	return smbdirect_upper_peek_header(&header, message) &&
	       header.command == SMBDIRECT_UPPER_BREAK && header.message_id == cpu_to_le64(U64_MAX);
}

/*
 * ksmbd's way to send: a whole message, behind the length that TCP would need.
 * It takes success to mean that a break has arrived, and tries another channel
 * only after an error. The wait for that ends when the path is found dead.
 */
static inline int smbdirect_upper_respond(struct smbdirect_conn *conn, struct iov_iter *from,
					  bool invalidate, u32 token)
{
	struct smbdirect_msg msg = { .invalidate = invalidate, .token = token };
	bool is_break;
	__be32 prefix;
	int ret;

	if (iov_iter_count(from) <= sizeof(prefix))
		return -EINVAL;
	if (!copy_from_iter_full(&prefix, sizeof(prefix), from))
		return -EFAULT;
	if (be32_to_cpu(prefix) != iov_iter_count(from))
		return -EINVAL;

	is_break = smbdirect_upper_is_break(*from);
	ret = smbdirect_upper_send(conn, &msg, from);
	if (ret < 0)
		return ret;
	if (is_break && smbdirect_conn_flush(conn, MAX_SCHEDULE_TIMEOUT))
		return -ENOTCONN;
	return ret + sizeof(prefix);
}

/* cifs has room for one descriptor in a request. */
struct smbdirect_upper_region {
	struct smbdirect_region *region;
	struct smbdirect_descriptor desc;
	void *bounce;			/* if writable, its pages are followed by a snapshot */
	struct iov_iter copy_out;	/* where the bounced bytes go; may be empty */
};

/*
 * Direct I/O can have gaps or cross one page too many, DMA mapping can make new
 * gaps, and cifs would retry for ever. So that goes through a copy, of whole
 * pages, which no mapping moves within a page.
 */
static inline int smbdirect_upper_bounce(struct smbdirect_conn *conn,
					 struct smbdirect_upper_region *r,
					 struct iov_iter *iter, unsigned int access)
{
	size_t length = iov_iter_count(iter);
	struct kvec vec = { .iov_len = PAGE_ALIGN(length) };
	bool writable = access & SMBDIRECT_REMOTE_WRITE;
	struct iov_iter source = *iter, whole;
	unsigned int count = 1, noio;

	if (vec.iov_len / PAGE_SIZE > smbdirect_conn_params(conn)->max_region_pages)
		return -EMSGSIZE;

	noio = memalloc_noio_save();
	vec.iov_base = vmalloc(vec.iov_len + (writable ? length : 0));
	memalloc_noio_restore(noio);
	if (!vec.iov_base)
		return -ENOMEM;

	/* Even for a read: a short one must leave the rest as it was. */
	source.data_source = ITER_SOURCE;
	r->region = ERR_PTR(-EFAULT);
	if (copy_from_iter_full(vec.iov_base, length, &source)) {
		memset(vec.iov_base + length, 0, vec.iov_len - length);
		if (writable)
			memcpy(vec.iov_base + vec.iov_len, vec.iov_base, length);
		flush_kernel_vmap_range(vec.iov_base, vec.iov_len);
		iov_iter_kvec(&whole, ITER_SOURCE, &vec, 1, vec.iov_len);
		r->region = smbdirect_region_register(conn, &whole, access, &r->desc, &count,
						      MAX_SCHEDULE_TIMEOUT);
	}
	if (IS_ERR(r->region)) {
		vfree(vec.iov_base);
		return PTR_ERR(r->region);
	}
	r->desc.length = cpu_to_le32(length);
	r->bounce = vec.iov_base;
	r->copy_out = *iter;
	r->copy_out.data_source = ITER_DEST;
	iov_iter_truncate(&r->copy_out, writable ? length : 0);
	iov_iter_advance(iter, length);
	return 0;
}

static inline int smbdirect_upper_register(struct smbdirect_conn *conn,
					   struct smbdirect_upper_region *r,
					   struct iov_iter *iter, bool peer_writes)
{
	unsigned int access = peer_writes ? SMBDIRECT_REMOTE_WRITE : SMBDIRECT_REMOTE_READ;
	unsigned int count = 1;

	r->bounce = NULL;
	r->region = smbdirect_region_register(conn, iter, access, &r->desc, &count,
					      MAX_SCHEDULE_TIMEOUT);
	if (r->region == ERR_PTR(-EMSGSIZE))
		return smbdirect_upper_bounce(conn, r, iter, access);
	return PTR_ERR_OR_ZERO(r->region);
}

static inline void smbdirect_upper_deregister(struct smbdirect_upper_region *r)
{
	smbdirect_region_deregister(r->region);
	if (r->bounce) {
		size_t length = iov_iter_count(&r->copy_out);

		invalidate_kernel_vmap_range(r->bounce, length);
		/*
		 * An unedited cifs lets go of a request that it never sent only when
		 * the buffer has been read into anew, or its folio queue is gone.
		 */
		if (memcmp(r->bounce, r->bounce + PAGE_ALIGN(length), length))
			WARN_ON_ONCE(copy_to_iter(r->bounce, length, &r->copy_out) != length);
		vfree(r->bounce);
	}
}

/* The largest read or write that cifs may offload, given its own page limit. */
static inline u32 smbdirect_upper_io_size(const struct smbdirect_params *params, u32 max_pages)
{
	u64 pages = min_not_zero(max_pages, params->max_region_pages);

	return min_t(u64, params->max_transfer_size, pages * PAGE_SIZE);
}

/* Connects for cifs, which cannot work with a server that offloads less than a page. */
static inline struct smbdirect_conn *
smbdirect_upper_connect(struct net *net, const struct sockaddr_storage *local,
			const struct sockaddr_storage *peer,
			const struct smbdirect_options *options)
{
	struct smbdirect_conn *conn;
	u32 size;

	conn = smbdirect_conn_connect(net, local->ss_family ? (const struct sockaddr *)local : NULL,
				      (const struct sockaddr *)peer, options);
	if (IS_ERR(conn))
		return conn;
	size = smbdirect_conn_params(conn)->max_transfer_size;
	if (size >= PAGE_SIZE)
		return conn;

	smbdirect_conn_abort(conn, "the server's MaxReadWriteSize, %u, is below a page", size);
	smbdirect_conn_close(conn);
	return ERR_PTR(-EPROTO);
}

/*
 * ksmbd's transfers: a linear or vmalloc buffer, and @desc_bytes of descriptors.
 * A Write that fails later keeps its response from the client, so it need not wait.
 */
static inline int smbdirect_upper_transfer(struct smbdirect_conn *conn, void *buf, size_t len,
					   const void *descs, size_t desc_bytes, bool is_read)
{
	unsigned int count = min_t(size_t, desc_bytes / sizeof(struct smbdirect_descriptor),
				   UINT_MAX);
	struct kvec vec = { .iov_base = buf, .iov_len = len };
	struct iov_iter iter;
	int ret;

	iov_iter_kvec(&iter, is_read ? ITER_DEST : ITER_SOURCE, &vec, 1, len);
	if (is_vmalloc_addr(buf))
		flush_kernel_vmap_range(buf, len);
	ret = is_read ? smbdirect_conn_rdma_read(conn, &iter, descs, count, 0) :
			smbdirect_conn_rdma_write_behind(conn, &iter, descs, count, 0);
	if (is_read && is_vmalloc_addr(buf))
		invalidate_kernel_vmap_range(buf, len);
	if (ret == -ERANGE || ret == -EMSGSIZE)
		return -EINVAL;
	return ret && ret != -EIO && smbdirect_conn_error(conn) ? -ENOTCONN : ret;
}

/* What <linux/smbdirect.h> lacks: a way to an accepted socket's addresses. */
struct smbdirect_socket;
struct smbdirect_conn *smbdirect_socket_conn(struct smbdirect_socket *sock);

#endif /* _SMBDIRECT_CONSUMERS_UPPER_H */

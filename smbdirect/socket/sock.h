/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A socket for user space, on the public API alone.
 *
 *   main.c                                          the protocol, and a socket's life
 *   listen.c connect.c stream.c options.c           the system calls
 *   transfer.c memory.c                             RDMA on user memory
 *   pump.c                                          between the queues and the transport
 *   translate.c                                     the SMB2 server mode
 *   status.c                                        /proc/net/smbdirect/sockets
 *   frame.c                                         the queues' memory
 *   direct.c                                        copying past the queues
 *
 * Calls go only down. All state is under the socket lock, and in the socket, so any
 * process that has it can go on where another left off.
 *
 * A message usually waits in a frame, and so is copied twice. In the SMB2 server mode, a
 * long one whose head shows that it needs no rewriting is streamed instead: the user's
 * own calls copy the rest to or from the transport, whose buffers are then its only queue.
 */
#ifndef _SMBDIRECT_SOCKET_SOCK_H
#define _SMBDIRECT_SOCKET_SOCK_H

#include <linux/ipv6.h>
#include <linux/sizes.h>
#include <linux/unaligned.h>
#include <linux/xarray.h>
#include <net/inet_sock.h>
#include <net/sock.h>
#include <net/tcp_states.h>
#include <smbdirect/smbdirect.h>
#include <uapi/smbdirect/socket.h>

#include "../compat.h"

#define SDS_PREFIX	4
/* A message longer than SDS_LONG may be streamed. Its first SDS_HEAD bytes decide. */
#define SDS_LONG	SZ_64K
#define SDS_HEAD	112

union sds_addr {
	struct sockaddr sa;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_storage storage;
};

/* A message or, in the receive queue, a part of one that is not rewritten. */
struct sds_frame {
	struct list_head node;
	struct sds_sock *sds;
	u32 cost;
	u32 length;		/* of @data, as the user sees it */
	u32 done;		/* of that, filled while it is open and then read */
	u32 room;		/* allocated for @data, if it is worth reusing; or 0 */
	u32 scrubbed;		/* of that, known to hold nothing but this connection's bytes */
	unsigned long spare_since;
	u32 token;
	bool invalidate;
	bool untouched;		/* the translator need not see it */
	atomic_t transfers;	/* it keeps its place until these have ended */
	int error;		/* of one of them */
	struct kvec *vecs;	/* for them */
	struct kvec wire;	/* what goes to the peer */
	u8 *data;
};

struct sds_queue {
	struct list_head frames;
	struct sds_frame *open;	/* being filled */
	u32 bytes;		/* the cost of them all */
	bool starved;		/* of memory: look again soon */
};

/* The transfers that user space has started and not yet collected. */
struct sds_started {
	spinlock_t lock;	/* taken by their callbacks */
	u32 count, nr_ended;
	struct list_head ended;
	struct completion *all_ended;	/* the last close is waiting */
};

/* A point in the outgoing stream. */
struct sds_mark {
	u64 bytes;		/* as the user wrote them */
	u64 frames;
};

struct sds_sock {
	struct inet_sock inet;
	struct smbdirect_conn *conn;
	struct smbdirect_listener *listener;
	struct socket *tcp;		/* whose connections a listener hands out too */
	struct file *tcp_file;		/* holds it: SMC can take a socket's own pointer away */
	struct wait_queue_entry tcp_relay;
	atomic_t accepts;
	void (*inet_destruct)(struct sock *sk);
	union sds_addr local, peer;
	u8 tos;
	struct mem_cgroup *memcg;
	struct delayed_work pump;
	size_t prepaid;			/* charged to the budget, and not in use */
	struct list_head spares;	/* freed frames, still charged; the latest is first */
	struct delayed_work refund;
	bool orphan;			/* closed, and still sending */

	struct sds_queue rx;
	u32 unread;			/* bytes in frames that are ready, and @direct */
	u32 direct;			/* bytes after those, to be read from the transport */
	unsigned long direct_since;	/* when those came, or some were last read */
	u64 unread_since, unread_wait;	/* microseconds: when some came, and how long in all */
	bool rx_ended;
	bool rx_whole;			/* @rx.open is all there, and waits for room */
	bool rx_within;			/* a message has begun, and not ended */
	bool rx_stalled;		/* the pump waits for the reader */
	bool peeked;			/* so nothing is streamed to this reader any more */
	struct sds_frame *released;	/* the last that is ready; NULL if none is unread */

	struct sds_queue tx;
	u8 prefix[SDS_PREFIX + SDS_HEAD];	/* the start of what is being written */
	u8 prefixed;
	bool streaming;			/* the rest of that goes straight to the transport */
	bool tx_blocked;		/* but not yet: the pump will say when */
	bool invalidate;
	u32 token;
	u32 unsent;			/* bytes, as the user wrote them */
	struct sds_mark handed;		/* to the transport */
	struct sds_mark asked;		/* how much of that a flush is under way for */
	struct sds_mark last_break;	/* up to the latest oplock or lease break */
	u64 acknowledged;		/* bytes that the peer's device is known to have */
	struct smbdirect_msg sending;

	bool server;			/* SMBDIRECT_SMB2_SERVER */
	bool logged_in;
	u16 dialect;
	struct rb_root requests;
	u32 nr_requests, nr_descs;
	u64 reading;			/* bytes that the READs among them ask for */

	struct list_head status_node;
	u64 copied;			/* bytes, between the user's memory and frames */
	u64 zeroed, allocated;		/* bytes of frames */
	struct sds_started started;
	struct xarray regions;		/* has its own lock */
	struct ipv6_pinfo inet6;
};

static inline struct sds_sock *sds_sk(const struct sock *sk)
{
	return container_of(sk, struct sds_sock, inet.sk);
}

static inline struct sock *sk_of(struct sds_sock *sds)
{
	return &sds->inet.sk;
}

static inline bool sds_may_stream(const struct sds_sock *sds, u32 length)
{
	return sds->server && length > SDS_LONG;
}

/* Of the message that is being written. */
static inline u32 sds_tx_length(const struct sds_sock *sds)
{
	return get_unaligned_be32(sds->prefix);
}

/* How many bytes have to be in @sds->prefix before it is known where the rest goes. */
static inline u32 sds_prefix_size(const struct sds_sock *sds)
{
	bool head = sds->prefixed >= SDS_PREFIX && sds_may_stream(sds, sds_tx_length(sds));

	return SDS_PREFIX + (head ? SDS_HEAD : 0);
}

DEFINE_GUARD(sds_lock, struct sock *, lock_sock(_T), release_sock(_T))

/* direct.c */
ssize_t sds_copy_direct(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
			struct iov_iter *user, size_t most);

/* frame.c */
extern struct workqueue_struct *sds_wq;
void sds_wake_pump(void *sds);
void sds_starve(struct sds_sock *sds, struct sds_queue *queue);
bool sds_queue_has_room(const struct sds_queue *queue, u32 length);
bool sds_charge(struct sds_sock *sds, size_t bytes, bool force);
void sds_uncharge(struct sds_sock *sds, size_t bytes);
void sds_refund(struct work_struct *work);
bool sds_frame_charge(struct sds_queue *queue, struct sds_frame *frame, u32 bytes, bool force);
struct sds_frame *sds_frame_alloc(struct sds_sock *sds, struct sds_queue *queue, u32 length);
void sds_frame_scrub(struct sds_frame *frame);
void sds_frame_free(struct sds_queue *queue, struct sds_frame *frame);
void sds_queue_purge(struct sds_queue *queue);

/* status.c */
void sds_set_unread(struct sds_sock *sds, u32 bytes);
void sds_status_add(struct sds_sock *sds);
void sds_status_remove(struct sds_sock *sds);
int sds_status_init(void);
void sds_status_exit(void);

/* translate.c */
bool sds_request_passes(const u8 *head);
bool sds_response_passes(struct sds_sock *sds, const u8 *head, u32 length);
int sds_translate_request(struct sds_sock *sds);
int sds_translate_response(struct sds_sock *sds, struct sds_frame *frame);
void sds_translate_free(struct sds_sock *sds);

/* pump.c */
struct smbdirect_options sds_options(const struct sds_sock *sds);
void sds_pump_init(struct sds_sock *sds);
void sds_pump_attach(struct sds_sock *sds, struct smbdirect_conn *conn);
void sds_pump_receive(struct sds_sock *sds);
void sds_pump_send(struct sds_sock *sds);
void sds_note_handed(struct sds_sock *sds, u32 length);
void sds_reset(struct sds_sock *sds);
int sds_unacknowledged(struct sds_sock *sds);
bool sds_writable(struct sds_sock *sds);
void sds_note_addresses(struct sds_sock *sds);
int sds_wait_once(struct sock *sk, long *timeout);

/* connect.c */
int sds_bind(struct socket *sock, struct sockaddr_unsized *addr, int length);
int sds_connect(struct socket *sock, struct sockaddr_unsized *addr, int length, int flags);
int sds_getname(struct socket *sock, struct sockaddr *addr, int peer);

/* listen.c */
int sds_listen(struct socket *sock, int backlog);
int sds_accept(struct socket *sock, struct socket *child, struct proto_accept_arg *arg);
void sds_listener_attach_tcp(struct sds_sock *sds, struct socket *tcp, struct file *file);
void sds_listener_release(struct sds_sock *sds);
__poll_t sds_listener_poll(struct sds_sock *sds);
void sds_listener_stop(struct sds_sock *sds);

/* stream.c */
int sds_sendmsg(struct socket *sock, struct msghdr *msg, size_t size);
int sds_recvmsg(struct socket *sock, struct msghdr *msg, size_t size, int flags);
int sds_set_rcvlowat(struct sock *sk, int bytes);
__poll_t sds_stream_poll(struct sds_sock *sds, int state);

/* options.c */
int sds_setsockopt(struct socket *sock, int level, int name, sockptr_t value, unsigned int size);
int sds_getsockopt(struct socket *sock, int level, int name, char __user *value, int __user *size);

/* transfer.c */
int sds_transfer(struct sds_sock *sds, void __user *user_arg, bool read);
int sds_start_transfer(struct sds_sock *sds, void __user *user_arg, bool read);
int sds_collect(struct sds_sock *sds, void __user *user_arg);
__poll_t sds_transfers_poll(struct sds_sock *sds);
void sds_transfers_release(struct sds_sock *sds);

/* memory.c */
int sds_register(struct sds_sock *sds, void __user *user_arg);
int sds_deregister(struct sds_sock *sds, u32 __user *user_handle);
void sds_memory_release(struct sds_sock *sds);

#endif /* _SMBDIRECT_SOCKET_SOCK_H */

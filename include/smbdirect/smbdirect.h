/* SPDX-License-Identifier: GPL-2.0 */
/*
 * SMB Direct, [MS-SMBD]: the socket-like API.
 *
 * Errors are negative errnos. Time-outs are in jiffies: 0 never waits and
 * MAX_SCHEDULE_TIMEOUT has no limit. Structures only ever grow at the end,
 * and a zero member means the default. Calls may sleep unless they say
 * otherwise.
 *
 * A buffer is a kvec, bvec, folio-queue or xarray iterator. For a scatterlist,
 * see smbdirect_iter_from_sg().
 *
 * Under memory reclaim, as in writeback, every call on a connection or a region
 * is safe: none starts I/O to get memory. Messages and the waiting RDMA Write
 * make progress with no memory at all, and registration with the MRs that were
 * made in advance. Connecting, an RDMA Read and the asynchronous calls allocate
 * with GFP_NOIO, and can fail. Calls on listeners and devices are not safe there.
 */
#ifndef _SMBDIRECT_SMBDIRECT_H
#define _SMBDIRECT_SMBDIRECT_H

#include <linux/bits.h>
#include <linux/if.h>
#include <linux/poll.h>
#include <linux/socket.h>
#include <linux/types.h>
#include <linux/uio.h>

struct bio_vec;
struct net;
struct net_device;
struct scatterlist;
struct smbdirect_conn;
struct smbdirect_listener;
struct smbdirect_region;

/* Goes up by one with each release that adds to this file. The first lacks it. */
#define SMBDIRECT_API_VERSION		3

#define SMBDIRECT_PORT_IB		445
#define SMBDIRECT_PORT_IWARP		5445

#define SMBDIRECT_DEVICE_NAME_MAX	64
#define SMBDIRECT_REASON_MAX		160
#define SMBDIRECT_LATENCY_BUCKETS	12
#define SMBDIRECT_WRITE_BEHIND_MAX	8192

/**
 * enum smbdirect_fabric - a family of RDMA devices
 * @SMBDIRECT_FABRIC_ANY: whichever device serves the address
 * @SMBDIRECT_FABRIC_IB: InfiniBand and RoCE
 * @SMBDIRECT_FABRIC_IWARP: iWARP
 */
enum smbdirect_fabric {
	SMBDIRECT_FABRIC_ANY,
	SMBDIRECT_FABRIC_IB,
	SMBDIRECT_FABRIC_IWARP,
};

/**
 * enum smbdirect_poll_context - where completions are handled
 * @SMBDIRECT_POLL_UNBOUND_WORKQUEUE: in a worker on any CPU
 * @SMBDIRECT_POLL_WORKQUEUE: in a worker on the interrupted CPU
 * @SMBDIRECT_POLL_SOFTIRQ: in a softirq
 */
enum smbdirect_poll_context {
	SMBDIRECT_POLL_UNBOUND_WORKQUEUE,
	SMBDIRECT_POLL_WORKQUEUE,
	SMBDIRECT_POLL_SOFTIRQ,
};

/**
 * enum smbdirect_option_flags - switches in &struct smbdirect_options
 * @SMBDIRECT_OPT_DUAL_STACK: a listener on a wildcard address serves both
 *	IPv4 and IPv6
 * @SMBDIRECT_OPT_TRIES_BOTH: the caller connects once for each fabric, so
 *	only the failure on the fabric that suits the route is reported
 * @SMBDIRECT_OPT_TUNABLE: the module's parameters for credits, sizes and the
 *	keepalive, if they are set, take the place of these options
 * @SMBDIRECT_OPT_KEEP_TRYING: a listener does not fail or end for want of its
 *	port, its address or a device. It waits, and listens once it can
 */
enum smbdirect_option_flags {
	SMBDIRECT_OPT_DUAL_STACK = BIT(0),
	SMBDIRECT_OPT_TRIES_BOTH = BIT(1),
	SMBDIRECT_OPT_TUNABLE = BIT(2),
	SMBDIRECT_OPT_KEEP_TRYING = BIT(3),
};

/**
 * struct smbdirect_options - what this end asks for
 * @flags: &enum smbdirect_option_flags
 * @fabric: the devices to use
 * @poll_context: where completions are handled
 * @send_size: largest fragment to send, header included; 128 to 65536,
 *	default 8136, the most that Windows accepts
 * @recv_size: largest fragment to receive; 128 to 65536, default 8192
 * @max_message_size: largest message to receive; 128 KiB to 1 GiB, default
 *	1 MiB. A larger value costs no memory
 * @max_transfer_size: most bytes in one RDMA Read or Write; at most 1 GiB,
 *	default 8 MiB
 * @send_buffer_size: budget for send buffers, which are then made in advance
 *	and kept. By default they follow the load, up to @send_credits
 * @recv_buffer_size: the same for receive buffers, and @recv_credits. By default
 *	1 MiB of them can fill up unread or, if memory is short, 128 KiB. To go on
 *	sending while those are full takes up to 8 MiB more
 * @max_regions: most descriptors registered at once; default 8192
 * @send_credits: credits to ask the peer for; default 255
 * @recv_credits: most credits to grant, if the budget and the device allow;
 *	default 255, and no more than 4096 are used
 * @initiator_depth: RDMA Reads that we may have in flight; default 32
 * @responder_resources: RDMA Reads that the peer may have in flight; default 32
 * @connect_timeout: for each of address, route and RDMA connection; default 5 s
 * @negotiate_timeout: default 120 s when connecting, 5 s when listening
 * @keepalive_interval: silence before the peer is probed; default 120 s
 * @keepalive_timeout: time that it has to answer; default 5 s
 * @tos: type of service of this end's packets. By default the module's parameter
 *	or, without that, the port's default or the client's choice
 *
 * Each time is at most one day.
 */
struct smbdirect_options {
	u32 flags;
	enum smbdirect_fabric fabric;
	enum smbdirect_poll_context poll_context;
	u32 send_size;
	u32 recv_size;
	u32 max_message_size;
	u32 max_transfer_size;
	u32 send_buffer_size;
	u32 recv_buffer_size;
	u32 max_regions;
	u16 send_credits;
	u16 recv_credits;
	u8 initiator_depth;
	u8 responder_resources;
	unsigned long connect_timeout;
	unsigned long negotiate_timeout;
	unsigned long keepalive_interval;
	unsigned long keepalive_timeout;
	u8 tos;
};

/**
 * struct smbdirect_params - what the two ends agreed; fixed for a connection
 * @fabric: the family of the device in use
 * @send_size: largest fragment that we send
 * @recv_size: largest fragment that we receive
 * @max_send_message: largest message that the peer takes
 * @max_recv_message: largest message that we take
 * @max_transfer_size: most bytes in one RDMA Read or Write
 * @max_region_pages: most pages behind one descriptor
 * @send_credits: credits that we ask for
 * @recv_credits: most credits that we grant
 * @initiator_depth: RDMA Reads that we may have in flight; 0 if none
 * @responder_resources: RDMA Reads that the peer may have in flight
 * @keepalive_interval: silence before the peer is probed
 * @keepalive_timeout: time that it has to answer
 * @path_mtu: payload bytes in one packet; 0 on iWARP, where TCP decides
 * @tos: type of service, or traffic class, of our packets
 * @path_timeout: how long the peer's device may be silent while a caller waits on the
 *	peer; 0 if the module's parameter has turned that off
 */
struct smbdirect_params {
	enum smbdirect_fabric fabric;
	u32 send_size;
	u32 recv_size;
	u32 max_send_message;
	u32 max_recv_message;
	u32 max_transfer_size;
	u32 max_region_pages;
	u16 send_credits;
	u16 recv_credits;
	u8 initiator_depth;
	u8 responder_resources;
	unsigned long keepalive_interval;
	unsigned long keepalive_timeout;
	u32 path_mtu;
	u8 tos;
	unsigned long path_timeout;
};

/**
 * struct smbdirect_latency - a histogram of times
 * @counts: of those up to 4 microseconds, up to 16, up to 64 and so on; the last
 *	has all that are longer
 * @sum_us: all of them together
 */
struct smbdirect_latency {
	u64 counts[SMBDIRECT_LATENCY_BUCKETS];
	u64 sum_us;
};

/**
 * struct smbdirect_stats - a connection's counters, and its current levels
 * @sent_messages: whole messages sent
 * @sent_bytes: payload bytes sent
 * @sent_fragments: Sends that carried payload
 * @sent_empty: Sends that carried only credits or a keepalive
 * @recv_messages: whole messages that arrived
 * @recv_bytes: payload bytes that arrived
 * @recv_fragments: receives that carried payload
 * @recv_empty: receives that carried none
 * @rdma_read_bytes: bytes that we fetched by RDMA Read
 * @rdma_write_bytes: bytes that we stored by RDMA Write
 * @readable_bytes: bytes registered for the peer to read
 * @writable_bytes: bytes registered for the peer to write
 * @registrations: descriptors handed out
 * @remote_invalidations: descriptors that the peer invalidated
 * @local_invalidations: descriptors that we invalidated
 * @credit_stalls: times that a sender found no credit
 * @send_credits: credits that we hold
 * @recv_credits: credits that the peer holds
 * @recv_credit_target: credits that we aim to keep the peer at
 * @sends_pending: Sends not yet known to have completed
 * @unread_fragments: fragments that wait for the reader
 * @unread_bytes: payload bytes in them
 * @regions_used: descriptors registered now
 * @regions_free: memory regions kept for reuse
 * @send_buffers: buffers for sending, of any size
 * @recv_buffers: buffers for receiving
 * @round_trip_us: the shortest of late, as the device saw it; 0 if none is known
 * @credit_wait_us: time during which a sender lacked a credit
 * @queue_wait_us: the same for a buffer or room in the send queue, added to the
 *	time during which a transfer lacked room
 * @region_wait_us: time during which a registration waited
 * @reader_wait_us: time during which much of the window lay unread
 * @transfer_latency: of RDMA Reads and Writes, but for those written behind
 * @keepalive_latency: of keepalives, and of the device's probes of the path
 * @delivered_messages: of @sent_messages, those known to have reached the peer's
 *	device. It catches up when smbdirect_conn_flush() has asked
 */
struct smbdirect_stats {
	u64 sent_messages;
	u64 sent_bytes;
	u64 sent_fragments;
	u64 sent_empty;
	u64 recv_messages;
	u64 recv_bytes;
	u64 recv_fragments;
	u64 recv_empty;
	u64 rdma_read_bytes;
	u64 rdma_write_bytes;
	u64 readable_bytes;
	u64 writable_bytes;
	u64 registrations;
	u64 remote_invalidations;
	u64 local_invalidations;
	u64 credit_stalls;
	u32 send_credits;
	u32 recv_credits;
	u32 recv_credit_target;
	u32 sends_pending;
	u32 unread_fragments;
	u32 unread_bytes;
	u32 regions_used;
	u32 regions_free;
	u32 send_buffers;
	u32 recv_buffers;
	u32 round_trip_us;
	u64 credit_wait_us;
	u64 queue_wait_us;
	u64 region_wait_us;
	u64 reader_wait_us;
	struct smbdirect_latency transfer_latency;
	struct smbdirect_latency keepalive_latency;
	u64 delivered_messages;
};

/**
 * struct smbdirect_msg - one message on its way out or in
 * @length: its size. A sender may leave this 0 to send just the first iterator
 * @done: bytes sent or read so far; a sender starts it at 0 and leaves it alone
 * @token: the token to invalidate, or that the peer invalidated
 * @invalidate: @token is meaningful. A reader knows once @done equals @length
 */
struct smbdirect_msg {
	u32 length;
	u32 done;
	u32 token;
	bool invalidate;
};

/**
 * struct smbdirect_descriptor - Buffer Descriptor V1, as it is on the wire
 * @offset: remote address of the first byte
 * @token: remote key
 * @length: bytes
 */
struct smbdirect_descriptor {
	__le64 offset;
	__le32 token;
	__le32 length;
} __packed;

/**
 * enum smbdirect_access - what the peer may do to a region
 * @SMBDIRECT_REMOTE_READ: read it
 * @SMBDIRECT_REMOTE_WRITE: write it
 */
enum smbdirect_access {
	SMBDIRECT_REMOTE_READ = BIT(0),
	SMBDIRECT_REMOTE_WRITE = BIT(1),
};

/**
 * struct smbdirect_device_info - one port of an RDMA device
 * @name: the device's name
 * @netdev: the interface that the port is bound to, or empty
 * @port: the port's number
 * @fabric: its family
 * @active: its link is up
 * @unusable: why it cannot carry SMB Direct, or NULL if it can
 * @vendor_id: from the device
 * @vendor_part_id: from the device
 * @max_queue_depth: work requests in one queue
 * @max_completions: entries in one completion queue
 * @max_send_sge: scatter entries in one Send or RDMA Write
 * @max_read_sge: scatter entries in one RDMA Read
 * @max_regions: memory regions
 * @max_region_pages: pages in one region
 * @max_initiator_depth: outgoing RDMA Reads in flight
 * @max_responder_resources: incoming RDMA Reads in flight
 */
struct smbdirect_device_info {
	char name[SMBDIRECT_DEVICE_NAME_MAX];
	char netdev[IFNAMSIZ];
	u32 port;
	enum smbdirect_fabric fabric;
	bool active;
	const char *unusable;
	u32 vendor_id;
	u32 vendor_part_id;
	u32 max_queue_depth;
	u32 max_completions;
	u32 max_send_sge;
	u32 max_read_sge;
	u32 max_regions;
	u32 max_region_pages;
	u32 max_initiator_depth;
	u32 max_responder_resources;
};

/**
 * typedef smbdirect_notify_t - readiness callback
 * @context: as given with the callback
 *
 * Says that the handle's poll result may have gained an event.
 *
 * Context: atomic, under the handle's lock. Wake a thread or queue work; do
 * not call into this API.
 */
typedef void (*smbdirect_notify_t)(void *context);

/**
 * typedef smbdirect_done_t - completion callback of a transfer
 * @context: as given with the callback
 * @error: what the waiting call would have returned, or -ETIMEDOUT
 *
 * The device has let go of the buffer.
 *
 * Context: atomic. Wake a thread or queue work; of this API, make only the
 * calls that allow any context.
 */
typedef void (*smbdirect_done_t)(void *context, int error);

/**
 * smbdirect_listener_create() - listen for connections
 * @net: the network namespace
 * @addr: an IPv4 or IPv6 address, or a wildcard. Port 0 means each fabric's
 *	own port: 445 for InfiniBand and RoCE, 5445 for iWARP
 * @backlog: most connections not yet accepted, negotiated or not; more are
 *	refused, but for as many again from peers that have none waiting. 0 means
 *	128; at most 1024. The module's parameters set further limits
 * @options: for the connections, or NULL; copied
 *
 * A wildcard listener needs no device, and serves those that appear later. Any
 * listener follows its addresses to other devices, and repeats a bind that fails.
 * To use siw outside the first namespace, call from inside @net and name an
 * address.
 *
 * Return: the listener, or an ERR_PTR(): -EINVAL for a bad option,
 * -EAFNOSUPPORT, -EADDRINUSE, -EADDRNOTAVAIL, -ENODEV, -EOPNOTSUPP or -ENOMEM.
 */
struct smbdirect_listener *
smbdirect_listener_create(struct net *net, const struct sockaddr *addr,
			  unsigned int backlog,
			  const struct smbdirect_options *options);

/**
 * smbdirect_listener_accept() - take the oldest negotiated connection
 * @listener: the listener
 * @timeout: how long to wait, interruptibly
 *
 * The caller owns the connection, which no longer depends on the listener. One
 * whose peer has already sent something and left is returned too, to be read.
 *
 * Return: the connection, or an ERR_PTR(): -EAGAIN when the time is up,
 * -ERESTARTSYS, -ESHUTDOWN, or -ENODEV if the listener's only device is gone.
 */
struct smbdirect_conn *
smbdirect_listener_accept(struct smbdirect_listener *listener, long timeout);

/**
 * smbdirect_listener_set_options() - change the options for later connections
 * @listener: the listener
 * @options: the new options; its fabric, flags and tos are ignored
 *
 * Context: any.
 * Return: 0 or -EINVAL.
 */
int smbdirect_listener_set_options(struct smbdirect_listener *listener,
				   const struct smbdirect_options *options);

/**
 * smbdirect_listener_set_notify() - be told when accept would not wait
 * @listener: the listener
 * @notify: the callback, or NULL. The previous one has finished on return
 * @context: passed to @notify
 *
 * Context: any.
 */
void smbdirect_listener_set_notify(struct smbdirect_listener *listener,
				   smbdirect_notify_t notify, void *context);

/**
 * smbdirect_listener_poll() - ask whether accept would wait
 * @listener: the listener
 *
 * Context: any.
 * Return: EPOLLIN if a connection is ready; EPOLLHUP once it has stopped.
 */
__poll_t smbdirect_listener_poll(struct smbdirect_listener *listener);

/**
 * smbdirect_listener_shutdown() - stop listening
 * @listener: the listener
 *
 * Wakes those in accept and ends the connections not yet accepted. May be
 * repeated.
 *
 * Context: any.
 */
void smbdirect_listener_shutdown(struct smbdirect_listener *listener);

/**
 * smbdirect_listener_close() - shut a listener down and free it
 * @listener: the listener, with no call in progress
 *
 * The port is free on return.
 */
void smbdirect_listener_close(struct smbdirect_listener *listener);

/**
 * smbdirect_conn_connect() - connect and negotiate
 * @net: the network namespace
 * @local: the address to connect from, or NULL
 * @peer: an IPv4 or IPv6 address. Port 0 means the port of the fabric that
 *	leads there
 * @options: the options, or NULL
 *
 * Waits interruptibly, for at most three connect time-outs and the negotiate
 * time-out. A failure is explained in the kernel log and in
 * /proc/net/smbdirect/failures.
 *
 * Return: the connection, or an ERR_PTR():
 *
 * * -ENODEV: no RDMA device of that fabric leads to @peer
 * * -ENETDOWN, -ENETUNREACH, -EHOSTUNREACH: link down, no route, no answer
 * * -ECONNREFUSED: no listener, or it refused
 * * -EPROTONOSUPPORT: the peer refused our protocol version
 * * -EPROTO: it broke the protocol
 * * -ETIMEDOUT, -ECONNRESET: it fell silent or left while negotiating
 * * -EOPNOTSUPP: the device is too limited
 * * -EADDRINUSE: the port in @local is taken or, with none, 16 in a row were
 * * -EINVAL, -EAFNOSUPPORT, -EADDRNOTAVAIL, -ENOMEM, -EINTR
 */
struct smbdirect_conn *
smbdirect_conn_connect(struct net *net, const struct sockaddr *local,
		       const struct sockaddr *peer,
		       const struct smbdirect_options *options);

/**
 * smbdirect_conn_connect_async() - start to connect
 * @net: the network namespace
 * @local: the address to connect from, or NULL
 * @peer: as for smbdirect_conn_connect()
 * @options: the options, or NULL
 *
 * Set the readiness callback and poll: EPOLLOUT says that it is up, and EPOLLHUP
 * that it has failed, with an error of smbdirect_conn_connect(). Until then a
 * receive waits, sends, transfers and registrations give -ENOTCONN, and its
 * parameters and addresses are not settled. A shutdown or a close gives it up.
 *
 * Return: the connection, which has to be closed however it fares; or an
 * ERR_PTR(): -EINVAL, -EAFNOSUPPORT or -ENOMEM.
 */
struct smbdirect_conn *
smbdirect_conn_connect_async(struct net *net, const struct sockaddr *local,
			     const struct sockaddr *peer,
			     const struct smbdirect_options *options);

/**
 * smbdirect_conn_shutdown() - end a connection
 * @conn: the connection
 *
 * Wakes every caller and discards unread messages. This is also how to abandon
 * half a message. May be repeated.
 *
 * What was already sent goes on leaving for as long as the path is alive, and
 * smbdirect_conn_flush() tells whether it arrived. But if a region is still
 * registered or a transfer under way, it gets only two seconds.
 *
 * Context: any.
 */
void smbdirect_conn_shutdown(struct smbdirect_conn *conn);

/**
 * smbdirect_conn_abort() - end a connection at once, and say why
 * @conn: the connection
 * @fmt: the reason, as for printf(). It goes to the kernel log and to
 *	/proc/net/smbdirect/failures, with the cause "aborted"
 * @...: its arguments
 *
 * As a shutdown, but what was sent may be lost, and the error is -ECONNABORTED.
 * A connection that has already ended keeps its error and its reason.
 *
 * Context: any.
 */
__printf(2, 3)
void smbdirect_conn_abort(struct smbdirect_conn *conn, const char *fmt, ...);

/**
 * smbdirect_conn_close() - shut down, release the hardware, drop the handle
 * @conn: the connection
 *
 * Never waits for the peer beyond two seconds: messages that need longer leave
 * in the background, and the hardware is released after them. Every completion
 * callback has returned. Regions may still be deregistered afterwards. Other tasks
 * may be inside calls, or make more, only if they hold a reference of their own.
 */
void smbdirect_conn_close(struct smbdirect_conn *conn);

/**
 * smbdirect_conn_get() - keep a handle valid past smbdirect_conn_close()
 * @conn: the connection
 *
 * Context: any.
 * Return: @conn.
 */
struct smbdirect_conn *smbdirect_conn_get(struct smbdirect_conn *conn);

/**
 * smbdirect_conn_put() - undo smbdirect_conn_get()
 * @conn: the connection
 *
 * Context: any.
 */
void smbdirect_conn_put(struct smbdirect_conn *conn);

/**
 * smbdirect_conn_error() - the error that ended a connection
 * @conn: the connection
 *
 * It never changes once set, and every call on a dead handle returns it.
 *
 * Context: any.
 * Return: 0 while the connection is up, otherwise:
 *
 * * -ESHUTDOWN: we shut it down
 * * -ECONNRESET: the peer did, or the device stopped without saying why
 * * -ETIMEDOUT: the path died, or the peer fell silent or held up a message or a transfer
 * * -EPROTO: the peer broke the protocol
 * * -ECONNABORTED: a local sender could not finish its message, or the caller
 *   or an administrator ended it
 * * -ENODEV, -ENETDOWN: the device went away, or the address moved
 * * -EIO: a work request failed, as with a bad descriptor
 */
int smbdirect_conn_error(const struct smbdirect_conn *conn);

/**
 * smbdirect_conn_ended_cleanly() - tell a close from a failure
 * @conn: the connection
 *
 * The error alone does not, since -ECONNRESET can be either. The answer is final
 * once a receive has returned the error or, after our own shutdown, once a flush has
 * returned anything but -EAGAIN.
 *
 * Context: any.
 * Return: true if one of the two ends closed it, and this end saw nothing fail.
 */
bool smbdirect_conn_ended_cleanly(struct smbdirect_conn *conn);

/**
 * smbdirect_conn_reason() - why a connection ended, in words
 * @conn: the connection
 * @buf: gets the text, which is empty while the connection is up
 * @size: of @buf; %SMBDIRECT_REASON_MAX is enough
 *
 * Context: any.
 */
void smbdirect_conn_reason(struct smbdirect_conn *conn, char *buf, size_t size);

/**
 * smbdirect_conn_params() - the negotiated parameters
 * @conn: the connection
 *
 * Context: any.
 * Return: a pointer that lives as long as the handle.
 */
const struct smbdirect_params *
smbdirect_conn_params(const struct smbdirect_conn *conn);

/**
 * smbdirect_conn_stats() - take a snapshot of the counters
 * @conn: the connection
 * @stats: gets it
 *
 * Context: any.
 */
void smbdirect_conn_stats(struct smbdirect_conn *conn,
			  struct smbdirect_stats *stats);

/**
 * smbdirect_conn_charge() - count the caller's memory towards max_memory
 * @conn: the connection that it is held for
 * @bytes: how much. What is still charged when the handle is freed is given back
 *
 * Context: any.
 * Return: 0, or -ENOBUFS, with nothing charged, if that would pass the limit or
 * leave too little for the host or for other peers.
 */
int smbdirect_conn_charge(struct smbdirect_conn *conn, size_t bytes);

/**
 * smbdirect_conn_force_charge() - as smbdirect_conn_charge(), but past any limit
 * @conn: the connection that it is held for
 * @bytes: how much
 *
 * For memory without which the connection could not go on. The caller bounds it.
 *
 * Context: any.
 */
void smbdirect_conn_force_charge(struct smbdirect_conn *conn, size_t bytes);

/**
 * smbdirect_conn_uncharge() - give back what was charged
 * @conn: the connection
 * @bytes: how much
 *
 * Context: any.
 */
void smbdirect_conn_uncharge(struct smbdirect_conn *conn, size_t bytes);

/**
 * smbdirect_conn_getsockname() - the local address and port
 * @conn: the connection
 * @addr: gets them
 *
 * Context: any.
 */
void smbdirect_conn_getsockname(const struct smbdirect_conn *conn,
				struct sockaddr_storage *addr);

/**
 * smbdirect_conn_getpeername() - the peer's address and port
 * @conn: the connection
 * @addr: gets them
 *
 * Context: any.
 */
void smbdirect_conn_getpeername(const struct smbdirect_conn *conn,
				struct sockaddr_storage *addr);

/**
 * smbdirect_conn_set_notify() - be told when a call would no longer wait
 * @conn: the connection
 * @notify: the callback, or NULL. The previous one has finished on return,
 *	and none runs after smbdirect_conn_close()
 * @context: passed to @notify
 *
 * It is called when payload arrives, when the connection comes up or ends, and
 * when a send, flush or poll that would have had to wait is worth repeating. Poll
 * once after setting it.
 *
 * Context: any.
 */
void smbdirect_conn_set_notify(struct smbdirect_conn *conn,
			       smbdirect_notify_t notify, void *context);

/**
 * smbdirect_conn_poll() - ask which calls would not wait
 * @conn: the connection
 *
 * Context: any.
 * Return: EPOLLIN if a receive has payload or an error to return, EPOLLOUT if
 * there is room to send, which only a message that is part sent can then use,
 * and EPOLLHUP once the connection has ended.
 */
__poll_t smbdirect_conn_poll(struct smbdirect_conn *conn);

/**
 * smbdirect_conn_send() - send a message, or its next part
 * @conn: the connection
 * @msg: the message. Pass the same one, at the same address, until its @done
 *	reaches its @length; other messages wait for that
 * @from: the bytes. They are copied, and the iterator advances
 * @flags: 0, or MSG_DONTWAIT, which is a @timeout of 0
 * @timeout: how long to wait, killably, for credit and room
 *
 * Any number of tasks may send at once. A call that takes nothing changes
 * neither @msg nor @from.
 *
 * Once a sender has found no room, and nothing has moved for the keepalive
 * interval plus its time-out, the send fails with -ETIMEDOUT, whether the sender
 * waits, tries again or relies on the callback. If a part of the message has been
 * taken, that ends the connection; and a sender who is then killed carries on,
 * and ends it only when nothing moves for two seconds.
 *
 * Return: the bytes taken, which are fewer than offered only if @timeout ran
 * out; or -EAGAIN if it did before any was taken; -EMSGSIZE if the peer takes
 * no message this large; -EINVAL for an empty message, more bytes than
 * declared or another kind of iterator; -EINTR; -ETIMEDOUT; or the
 * connection's error.
 */
ssize_t smbdirect_conn_send(struct smbdirect_conn *conn,
			    struct smbdirect_msg *msg, struct iov_iter *from,
			    int flags, long timeout);

/**
 * smbdirect_conn_flush() - wait until what was sent has reached the peer
 * @conn: the connection, which may have been shut down
 * @timeout: how long to wait, killably
 *
 * Covers every message that was sent in full before the call. The peer's device
 * has them; its consumer need not have read them. On iWARP, if the peer allows no
 * RDMA Reads or path_timeout is off, it is known only that they have left this device.
 *
 * Return: 0; -EAGAIN when the time is up; -EINTR; or the connection's error, if
 * it ended before they were known to have arrived.
 */
int smbdirect_conn_flush(struct smbdirect_conn *conn, long timeout);

/**
 * smbdirect_conn_expect_reply() - say that one more message is awaited
 * @conn: the connection
 *
 * A dead path is looked for only while somebody waits on the peer, and a reader
 * that is between two messages does not count as waiting. So call this before each
 * request: the connection then ends after &smbdirect_params.path_timeout of
 * silence, and not only after the keepalive. Each message that is read to its end
 * counts as one reply.
 *
 * Context: any.
 */
void smbdirect_conn_expect_reply(struct smbdirect_conn *conn);

/**
 * smbdirect_conn_peek() - learn a message's length before reading it
 * @conn: the connection
 * @msg: gets the length of the message that the next receive reads from, and
 *	how much of it has been read
 * @timeout: how long to wait, interruptibly, for payload
 *
 * Return: 0, or an error as from smbdirect_conn_recv().
 */
int smbdirect_conn_peek(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
			long timeout);

/**
 * smbdirect_conn_recv() - receive a message, or its next part
 * @conn: the connection
 * @msg: gets the message's length, how much of it has now been read, and the
 *	token that it invalidated; may be NULL
 * @to: room for the bytes, which advances; may be a discard iterator
 * @flags: MSG_WAITALL to wait until @to is full or the message ends, where the
 *	default is to take what has arrived; MSG_DONTWAIT, a @timeout of 0
 * @timeout: how long to wait, interruptibly
 *
 * One call never crosses into the next message, and what does not fit is left
 * for the next call. One task reads at a time. What arrived before the peer
 * left can still be read.
 *
 * Return: the bytes read, if there were any or @to has no room; or -EAGAIN
 * when the time is up; -ERESTARTSYS; -EBUSY if another task is reading;
 * -EINVAL; or the connection's error.
 */
ssize_t smbdirect_conn_recv(struct smbdirect_conn *conn,
			    struct smbdirect_msg *msg, struct iov_iter *to,
			    int flags, long timeout);

/**
 * smbdirect_conn_rdma_read() - fetch the peer's memory
 * @conn: the connection
 * @to: the local buffer. All of it is filled, and it advances on success
 * @descs: the peer's descriptors, of any alignment
 * @count: how many
 * @offset: where to start, in bytes from the start of the first
 *
 * Any number of transfers may run at once. The call is not interruptible, and
 * never returns while the device can touch the buffer; shutting the connection
 * down ends it.
 *
 * Return: 0; -ERANGE if the descriptors end too early or one wraps, and then
 * nothing has moved; -EMSGSIZE above the negotiated transfer size; -EOPNOTSUPP
 * if the peer allows no reads; -EINVAL; -ENOMEM; or the connection's error. A
 * descriptor that the peer's device refuses ends the connection.
 */
int smbdirect_conn_rdma_read(struct smbdirect_conn *conn, struct iov_iter *to,
			     const struct smbdirect_descriptor *descs,
			     unsigned int count, u64 offset);

/**
 * smbdirect_conn_rdma_write() - store into the peer's memory
 * @conn: the connection
 * @from: the local buffer
 * @descs: the peer's descriptors, of any alignment
 * @count: how many
 * @offset: where to start, in bytes from the start of the first
 *
 * The peer sees the data before any message that is sent afterwards.
 *
 * Return: as smbdirect_conn_rdma_read().
 */
int smbdirect_conn_rdma_write(struct smbdirect_conn *conn,
			      struct iov_iter *from,
			      const struct smbdirect_descriptor *descs,
			      unsigned int count, u64 offset);

/**
 * smbdirect_conn_rdma_write_behind() - store, without waiting if it is short
 * @conn: the connection
 * @from: the local buffer, which is the caller's again on return
 * @descs: the peer's descriptors, of any alignment
 * @count: how many
 * @offset: where to start, in bytes from the start of the first
 *
 * Up to %SMBDIRECT_WRITE_BEHIND_MAX bytes within one descriptor are copied and
 * queued, if a buffer is at hand, which saves a round trip. There is none with
 * &smbdirect_options.send_buffer_size. All else is smbdirect_conn_rdma_write().
 *
 * So 0 means queued. The peer sees the data before any message that is sent
 * afterwards, and if the Write fails, the connection ends and it sees neither.
 * smbdirect_conn_flush() covers it.
 *
 * Return: as smbdirect_conn_rdma_read().
 */
int smbdirect_conn_rdma_write_behind(struct smbdirect_conn *conn, struct iov_iter *from,
				     const struct smbdirect_descriptor *descs,
				     unsigned int count, u64 offset);

/**
 * smbdirect_conn_rdma_read_async() - start to fetch the peer's memory
 * @conn: the connection
 * @to: the local buffer. The iterator is copied; the memory, and the vectors
 *	that describe it, have to stay until @done
 * @descs: the peer's descriptors, of any alignment; copied
 * @count: how many
 * @offset: where to start, in bytes from the start of the first
 * @timeout: the deadline; 0 or MAX_SCHEDULE_TIMEOUT for none
 * @done: called exactly once if this returns 0, perhaps before it has
 * @context: passed to @done
 *
 * Never waits for the peer or for room. Any number may be pending, and they may
 * complete in any order. A device cannot be made to drop one WR, so a transfer
 * that is on the wire at its deadline ends the connection, with -ETIMEDOUT.
 *
 * Return: 0, or an error of smbdirect_conn_rdma_read(), and nothing has moved.
 */
int smbdirect_conn_rdma_read_async(struct smbdirect_conn *conn, const struct iov_iter *to,
				   const struct smbdirect_descriptor *descs,
				   unsigned int count, u64 offset, long timeout,
				   smbdirect_done_t done, void *context);

/**
 * smbdirect_conn_rdma_write_async() - start to store into the peer's memory
 * @conn: the connection
 * @from: the local buffer, as for smbdirect_conn_rdma_read_async()
 * @descs: the peer's descriptors, of any alignment; copied
 * @count: how many
 * @offset: where to start, in bytes from the start of the first
 * @timeout: the deadline; 0 or MAX_SCHEDULE_TIMEOUT for none
 * @done: called exactly once if this returns 0, perhaps before it has
 * @context: passed to @done
 *
 * The peer sees the data before any message that is sent after @done.
 *
 * Return: as smbdirect_conn_rdma_read_async().
 */
int smbdirect_conn_rdma_write_async(struct smbdirect_conn *conn, const struct iov_iter *from,
				    const struct smbdirect_descriptor *descs,
				    unsigned int count, u64 offset, long timeout,
				    smbdirect_done_t done, void *context);

/**
 * smbdirect_iter_from_sg() - make a buffer of a scatterlist
 * @iter: gets the iterator
 * @direction: ITER_SOURCE or ITER_DEST
 * @vecs: room for @nents vectors, which @iter then uses
 * @list: the scatterlist, perhaps chained; not mapped for DMA
 * @nents: its entries
 *
 * Context: any.
 */
void smbdirect_iter_from_sg(struct iov_iter *iter, unsigned int direction, struct bio_vec *vecs,
			    struct scatterlist *list, unsigned int nents);

/**
 * smbdirect_region_count() - how many descriptors a buffer needs
 * @conn: the connection
 * @iter: the buffer
 *
 * It takes one more at each gap, and for each &smbdirect_params.max_region_pages.
 * A host that bounces DMA, as a confidential guest does, can add up to two gaps
 * to each; there, be ready for -EMSGSIZE all the same.
 *
 * Return: the number; or -EINVAL, -EFAULT, -ENOTCONN or the connection's error.
 */
int smbdirect_region_count(struct smbdirect_conn *conn, const struct iov_iter *iter);

/**
 * smbdirect_region_register() - open a buffer to the peer
 * @conn: the connection
 * @iter: the buffer, which advances on success. The caller keeps the pages
 *	until it has deregistered
 * @access: &enum smbdirect_access, one or both
 * @descs: gets the descriptors, to be sent in a message on @conn
 * @count: in, the room in @descs; out, how many were filled. See
 *	smbdirect_region_count()
 * @timeout: how long to wait, killably, when regions, memory or room in the
 *	send queue have run out
 *
 * Two waits for the device ignore @timeout: for queue room once a list of more
 * than 16 descriptors is under way, and for the teardown if the connection ends
 * in the middle of the call.
 *
 * Return: the region, or an ERR_PTR(), and then nothing is exposed: -EMSGSIZE
 * if @descs is too short; -ENOBUFS at the limit of regions or of the queue; -ENOMEM;
 * -EINVAL; -EINTR; -EFAULT or -EIO if it cannot be mapped; or the connection's
 * error.
 */
struct smbdirect_region *
smbdirect_region_register(struct smbdirect_conn *conn, struct iov_iter *iter,
			  unsigned int access,
			  struct smbdirect_descriptor *descs,
			  unsigned int *count, long timeout);

/**
 * smbdirect_region_is_valid() - can the peer still reach all of a region?
 * @region: the region
 *
 * Context: any.
 * Return: false once the peer has invalidated any of its descriptors, or the
 * connection has ended.
 */
bool smbdirect_region_is_valid(const struct smbdirect_region *region);

/**
 * smbdirect_region_deregister() - lock the peer out and free a region
 * @region: the region; its connection may have been closed
 *
 * On return the buffer is the caller's again, with all that the peer wrote.
 * If invalidation fails, the connection ends, which locks the peer out too.
 */
void smbdirect_region_deregister(struct smbdirect_region *region);

/**
 * smbdirect_device_list() - list the RDMA ports that a namespace can use
 * @net: the network namespace
 * @info: gets the first @max of them
 * @max: the room in @info, which may be 0
 *
 * Return: how many there are, which may be more than @max.
 */
unsigned int smbdirect_device_list(struct net *net,
				   struct smbdirect_device_info *info,
				   unsigned int max);

/**
 * smbdirect_device_addresses() - list the IP addresses that a port serves
 * @net: the network namespace
 * @info: the port
 * @addrs: gets the first @max of them
 * @max: the room in @addrs, which may be 0
 *
 * Return: how many there are, which may be more than @max; or -ENODEV.
 */
int smbdirect_device_addresses(struct net *net,
			       const struct smbdirect_device_info *info,
			       struct sockaddr_storage *addrs,
			       unsigned int max);

/**
 * smbdirect_device_by_netdev() - find the RDMA port behind an interface
 * @netdev: the interface: the port's own, IPoIB, or any stack of bridges,
 *	VLANs and bonds above one. Above rxe or iWARP, only a VLAN is usable
 * @fabric: the family to look in
 * @info: gets the port; may be NULL
 *
 * Context: sleeps; the caller may hold the RTNL.
 * Return: 0; -ENODEV if there is none; or -EOPNOTSUPP if there is only one that
 * @netdev cannot use, which @info then describes, with the reason.
 */
int smbdirect_device_by_netdev(struct net_device *netdev,
			       enum smbdirect_fabric fabric,
			       struct smbdirect_device_info *info);

/**
 * smbdirect_device_is_advertised() - should a server call an interface RDMA-capable?
 * @netdev: the interface
 * @info: gets the port, if so; may be NULL
 *
 * Context: as smbdirect_device_by_netdev().
 * Return: true if it has a usable port, and the module's parameter allows.
 */
bool smbdirect_device_is_advertised(struct net_device *netdev, struct smbdirect_device_info *info);

/**
 * smbdirect_device_by_addr() - find the RDMA port behind a local address
 * @net: the network namespace
 * @addr: the address
 * @fabric: the family to look in
 * @info: gets the port; may be NULL
 *
 * Return: as smbdirect_device_by_netdev(), or -EADDRNOTAVAIL or -EAFNOSUPPORT.
 */
int smbdirect_device_by_addr(struct net *net, const struct sockaddr *addr,
			     enum smbdirect_fabric fabric,
			     struct smbdirect_device_info *info);

#endif /* _SMBDIRECT_SMBDIRECT_H */

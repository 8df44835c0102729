// SPDX-License-Identifier: GPL-2.0
/* Reading and writing, which may cut a frame anywhere. */

#include <linux/sched/signal.h>

#include "sock.h"

/* The first byte of NetBIOS's negative session response. */
#define NETBIOS_REFUSAL	0x83

static int take_token(struct sds_sock *sds, struct msghdr *msg)
{
	struct cmsghdr *cmsg;

	for_each_cmsghdr(cmsg, msg) {
		if (!CMSG_OK(msg, cmsg))
			return -EINVAL;
		if (cmsg->cmsg_level != SOL_SMBDIRECT)
			continue;
		if (cmsg->cmsg_type != SMBDIRECT_INVALIDATE ||
		    cmsg->cmsg_len != CMSG_LEN(sizeof(u32)) || sds->prefixed)
			return -EINVAL;
		sds->invalidate = true;
		sds->token = *(u32 *)CMSG_DATA(cmsg);
	}
	return 0;
}

/* A server's READ response is longer than what goes to the peer, so that is checked later. */
static int check_length(struct sds_sock *sds, size_t length, u32 most)
{
	if (length && length <= most)
		return 0;
	if (sds->server && length >> 24 == NETBIOS_REFUSAL)
		smbdirect_conn_abort(sds->conn,
				     "the server turned the client away: see hosts allow and hosts deny in smb.conf");
	else
		smbdirect_conn_abort(sds->conn, "a frame of %zu bytes was written; 1 to %u can be sent",
				     length, most);
	return -EMSGSIZE;
}

static u32 peers_limit(struct sds_sock *sds)
{
	return min_t(u32, smbdirect_conn_params(sds->conn)->max_send_message, SMBDIRECT_MAX_FRAME);
}

static int close_tx_frame(struct sds_sock *sds)
{
	struct sds_frame *frame = sds->tx.open;
	int ret = 0;

	frame->invalidate = sds->invalidate;
	frame->token = sds->token;
	sds->invalidate = false;
	sds->prefixed = 0;
	sds->tx.open = NULL;
	list_add_tail(&frame->node, &sds->tx.frames);
	if (sds->server)
		ret = sds_translate_response(sds, frame) ?:
		      check_length(sds, frame->wire.iov_len, peers_limit(sds));
	if (ret)
		WRITE_ONCE(frame->error, ret);
	sds_pump_send(sds);
	return ret;
}

/* Takes bytes of the length or, once that is known, of a long message's head. */
static int write_prefix(struct sds_sock *sds, struct iov_iter *from)
{
	u32 size = sds_prefix_size(sds), length;
	u8 bytes[SDS_HEAD];
	size_t count;
	int ret;

	/* A hardened kernel copies nothing from user space into a socket. */
	count = copy_from_iter(bytes, min_t(u32, size - sds->prefixed, sizeof(bytes)), from);
	memcpy(sds->prefix + sds->prefixed, bytes, count);
	sds->prefixed += count;
	WRITE_ONCE(sds->unsent, sds->unsent + count);
	if (sds->prefixed < size)
		return count ? 0 : -EFAULT;

	length = sds_tx_length(sds);
	if (size == SDS_PREFIX)
		return check_length(sds, length,
				    sds->server ? SMBDIRECT_MAX_FRAME : peers_limit(sds));
	if (!sds_response_passes(sds, sds->prefix + SDS_PREFIX, length))
		return 0;
	ret = check_length(sds, length, peers_limit(sds));
	if (ret)
		return ret;
	sds->streaming = true;
	sds->tx_blocked = true;
	sds_pump_send(sds);
	return 0;
}

static int write_direct(struct sds_sock *sds, struct iov_iter *from)
{
	struct smbdirect_msg *msg = &sds->sending;
	ssize_t ret;

	if (sds->tx_blocked)
		return -EAGAIN;
	ret = sds_copy_direct(sds->conn, msg, from, msg->length - msg->done);
	sds->tx_blocked = ret == -EAGAIN;
	if (ret < 0)
		return ret == -EAGAIN || ret == -EFAULT ? ret : -EPIPE;

	WRITE_ONCE(sds->unsent, sds->unsent + ret);
	if (msg->done == msg->length) {
		sds_note_handed(sds, msg->length);
		sds->streaming = false;
		sds->invalidate = false;
		sds->prefixed = 0;
	}
	return 0;
}

/* Takes some bytes, or returns an error. */
static int write_some(struct sds_sock *sds, struct iov_iter *from)
{
	struct sds_frame *frame = sds->tx.open;
	size_t count;

	if (sds->streaming)
		return write_direct(sds, from);
	if (!sds_writable(sds) && !sds->tx.starved)
		return -EAGAIN;
	if (sds->prefixed < sds_prefix_size(sds))
		return write_prefix(sds, from);
	if (!frame) {
		frame = sds_frame_alloc(sds, &sds->tx, sds_tx_length(sds));
		if (!frame)
			return -EAGAIN;
		frame->done = sds->prefixed - SDS_PREFIX;
		memcpy(frame->data, sds->prefix + SDS_PREFIX, frame->done);
		sds->tx.open = frame;
	}
	count = copy_from_iter(frame->data + frame->done, frame->length - frame->done, from);
	frame->done += count;
	WRITE_ONCE(sds->copied, sds->copied + count);
	WRITE_ONCE(sds->unsent, sds->unsent + count);
	if (frame->done == frame->length)
		return close_tx_frame(sds);
	return count ? 0 : -EFAULT;
}

static int write_error(struct sds_sock *sds)
{
	struct sock *sk = sk_of(sds);

	if (sk->sk_state == TCP_SYN_SENT)
		return -EAGAIN;
	if (sk->sk_state != TCP_ESTABLISHED || sk->sk_shutdown & SEND_SHUTDOWN ||
	    smbdirect_conn_error(sds->conn))
		return -EPIPE;
	return 0;
}

int sds_sendmsg(struct socket *sock, struct msghdr *msg, size_t size)
{
	struct sock *sk = sock->sk;
	struct sds_sock *sds = sds_sk(sk);
	long timeout = sock_sndtimeo(sk, msg->msg_flags & MSG_DONTWAIT);
	bool token_due = msg->msg_controllen;
	size_t written;
	int ret = 0;

	if (msg->msg_flags & MSG_OOB)
		return -EOPNOTSUPP;

	guard(sds_lock)(sk);
	do {
		ret = write_error(sds);
		/* Only once a byte is sure to be taken, or it would go with another's frame. */
		if (!ret && token_due && size)
			ret = sds->prefixed || sds_writable(sds) ? take_token(sds, msg) : -EAGAIN;
		if (!ret && size)
			ret = write_some(sds, &msg->msg_iter);
		token_due &= msg_data_left(msg) == size;
		if (!sds->prefixed)
			sds->invalidate = false;
		if (ret == -EAGAIN)
			ret = sds_wait_once(sk, &timeout);
	} while (!ret && msg_data_left(msg));

	/* A frame that can never be sent has ended the connection, whatever was taken. */
	written = size - msg_data_left(msg);
	if (written && ret != -EMSGSIZE && ret != -EPROTO)
		return written;
	return ret ? sk_stream_error(sk, msg->msg_flags, ret) : 0;
}

static void report_token(struct msghdr *msg, u32 token, bool *ended)
{
	put_cmsg(msg, SOL_SMBDIRECT, SMBDIRECT_INVALIDATE, sizeof(token), &token);
	*ended = true;
}

/* Copies from the frames that are ready, and stops at one that invalidated a token. */
static int read_frames(struct sds_sock *sds, struct msghdr *msg, int flags, bool *ended)
{
	struct sds_frame *frame, *next;
	u32 left = sds->unread, count, rest;
	int copied = 0;

	list_for_each_entry_safe(frame, next, &sds->rx.frames, node) {
		rest = frame->length - frame->done;
		if (flags & MSG_TRUNC) {
			count = min_t(size_t, rest, msg_data_left(msg));
			iov_iter_advance(&msg->msg_iter, count);
		} else {
			count = copy_to_iter(frame->data + frame->done, rest, &msg->msg_iter);
			WRITE_ONCE(sds->copied, sds->copied + count);
		}
		copied += count;
		left -= count;
		if (count == rest && frame->invalidate)
			report_token(msg, frame->token, ended);
		if (!(flags & MSG_PEEK)) {
			frame->done += count;
			sds_set_unread(sds, left);
			if (count == rest && frame == sds->released)
				sds->released = NULL;
			if (count == rest)
				sds_frame_free(&sds->rx, frame);
		}
		if (count < rest || left == sds->direct || *ended)
			break;
	}
	return copied ?: -EFAULT;
}

/* No frame is ahead of these bytes. Returns 0 if the connection's end has taken them away. */
static int read_direct(struct sds_sock *sds, struct msghdr *msg, bool *ended)
{
	struct smbdirect_msg got;
	ssize_t ret;

	ret = sds_copy_direct(sds->conn, &got, &msg->msg_iter, sds->direct);
	if (ret > 0) {
		sds->direct -= ret;
		sds->direct_since = jiffies;
		sds_set_unread(sds, sds->direct);
		sds->rx_within = got.done < got.length;
		if (!sds->rx_within && got.invalidate)
			report_token(msg, got.token, ended);
	}
	if (ret < 0 || !sds->direct)
		sds_pump_receive(sds);
	return ret < 0 && ret != -EFAULT ? 0 : ret;
}

/* Copies as much as is there. */
static int read_some(struct sds_sock *sds, struct msghdr *msg, int flags, bool *ended)
{
	int copied = 0, ret;

	do {
		if (sds->unread > sds->direct)
			ret = read_frames(sds, msg, flags, ended);
		else
			ret = read_direct(sds, msg, ended);
		copied += max(ret, 0);
	} while (ret > 0 && sds->direct && !*ended && msg_data_left(msg));
	return copied ?: ret;
}

/* Are @wanted bytes there, or as many as can come before some are read? */
static bool has_enough(struct sds_sock *sds, u32 wanted)
{
	u32 unread = READ_ONCE(sds->unread);

	return unread && (unread >= wanted || READ_ONCE(sds->rx_stalled) ||
			  READ_ONCE(sk_of(sds)->sk_shutdown) & RCV_SHUTDOWN);
}

int sds_recvmsg(struct socket *sock, struct msghdr *msg, size_t size, int flags)
{
	struct sock *sk = sock->sk;
	struct sds_sock *sds = sds_sk(sk);
	long timeout = sock_rcvtimeo(sk, flags & MSG_DONTWAIT);
	int target = sock_rcvlowat(sk, flags & MSG_WAITALL, size), copied = 0, ret = 0;
	bool ended = false;

	if (flags & (MSG_OOB | MSG_ERRQUEUE))
		return flags & MSG_OOB ? -EINVAL : -EAGAIN;

	guard(sds_lock)(sk);
	if (flags & (MSG_PEEK | MSG_TRUNC)) {
		sds->peeked = true;
		if (sds->direct)
			sds_pump_receive(sds);
	}
	while (size && !ret && !ended && copied < target) {
		/* A peek copies only once, so it waits first. */
		bool once = flags & MSG_PEEK && timeout && !signal_pending(current);

		if (has_enough(sds, once ? target : 1)) {
			ret = read_some(sds, msg, flags, &ended);
			copied += max(ret, 0);
			ret = min(ret, 0);
			ended |= flags & MSG_PEEK;
			if (sds->rx_stalled)
				sds_wake_pump(sds);
			continue;
		}
		if (sk->sk_shutdown & RCV_SHUTDOWN)
			return copied ?: sock_error(sk);
		if (sk->sk_state != TCP_ESTABLISHED && sk->sk_state != TCP_SYN_SENT)
			return sock_error(sk) ?: -ENOTCONN;
		ret = sds_wait_once(sk, &timeout);
	}
	return copied ?: ret;
}

/* A higher mark is reached only if the pump stops streaming. The socket is locked. */
int sds_set_rcvlowat(struct sock *sk, int bytes)
{
	WRITE_ONCE(sk->sk_rcvlowat, bytes ?: 1);
	if (sds_sk(sk)->direct)
		sds_wake_pump(sds_sk(sk));
	return 0;
}

/* EPOLLIN only if a read would return: for smbclient, EAGAIN after it is fatal. */
__poll_t sds_stream_poll(struct sds_sock *sds, int state)
{
	struct sock *sk = sk_of(sds);
	__poll_t events = 0;

	if (has_enough(sds, READ_ONCE(sk->sk_rcvlowat)))
		events |= EPOLLIN | EPOLLRDNORM;
	else if (READ_ONCE(sk->sk_err))
		events |= EPOLLERR;
	if (state == TCP_SYN_SENT)
		return events;
	if (state == TCP_CLOSE)
		return events | EPOLLOUT | EPOLLWRNORM | EPOLLHUP;

	if (READ_ONCE(sk->sk_shutdown) & RCV_SHUTDOWN)
		events |= EPOLLIN | EPOLLRDNORM | EPOLLRDHUP;
	if (READ_ONCE(sk->sk_shutdown) == SHUTDOWN_MASK)
		events |= EPOLLHUP;
	if (READ_ONCE(sk->sk_shutdown) & SEND_SHUTDOWN || smbdirect_conn_error(sds->conn) ||
	    data_race(sds_writable(sds)))	/* a change wakes us again */
		events |= EPOLLOUT | EPOLLWRNORM;
	return events;
}

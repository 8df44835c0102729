// SPDX-License-Identifier: GPL-2.0
/* Reading and writing, which may cut a frame anywhere. */

#include <linux/sched/signal.h>
#include <linux/unaligned.h>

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

/* Takes some bytes, or returns an error. */
static int write_some(struct sds_sock *sds, struct iov_iter *from)
{
	struct sds_frame *frame = sds->tx.open;
	u8 prefix[SDS_PREFIX];
	size_t count;

	if (!sds_writable(sds) && !sds->tx.starved)
		return -EAGAIN;
	if (sds->prefixed < SDS_PREFIX) {
		/* A hardened kernel copies nothing from user space into a socket. */
		count = copy_from_iter(prefix, SDS_PREFIX - min(sds->prefixed, SDS_PREFIX), from);
		memcpy(sds->prefix + sds->prefixed, prefix, count);
		sds->prefixed += count;
		WRITE_ONCE(sds->unsent, sds->unsent + count);
		if (sds->prefixed < SDS_PREFIX)
			return count ? 0 : -EFAULT;
		return check_length(sds, get_unaligned_be32(sds->prefix),
				    sds->server ? SMBDIRECT_MAX_FRAME : peers_limit(sds));
	}
	if (!frame) {
		frame = sds_frame_alloc(sds, &sds->tx, get_unaligned_be32(sds->prefix));
		if (!frame)
			return -EAGAIN;
		sds->tx.open = frame;
	}
	count = copy_from_iter(frame->data + frame->done, frame->length - frame->done, from);
	frame->done += count;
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

/* Copies from the frames that are ready, and stops at one that invalidated a token. */
static int read_some(struct sds_sock *sds, struct msghdr *msg, int flags, bool *ended)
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
		}
		copied += count;
		left -= count;
		if (count == rest && frame->invalidate) {
			put_cmsg(msg, SOL_SMBDIRECT, SMBDIRECT_INVALIDATE, sizeof(frame->token),
				 &frame->token);
			*ended = true;
		}
		if (!(flags & MSG_PEEK)) {
			frame->done += count;
			sds_set_unread(sds, left);
			if (count == rest && frame == sds->released)
				sds->released = NULL;
			if (count == rest)
				sds_frame_free(&sds->rx, frame);
		}
		if (count < rest || !left || *ended)
			break;
	}
	return copied ?: -EFAULT;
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

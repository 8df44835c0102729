// SPDX-License-Identifier: GPL-2.0
/*
 * One work item moves frames between a socket's queues and the transport, and never
 * waits. After the last close it goes on until all has been sent, and then frees
 * the socket. The system calls take the same steps where that saves waking it.
 */

#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/unaligned.h>

#include "../protocol/smb2.h"
#include "sock.h"

/* A plain socket holds no more of a message than its reader is ready for. */
#define CHUNK		SZ_64K
#define MAX_STRANGER	SZ_256K
/* Long enough for a round trip on a storage network. */
#define ACK_WAIT	(HZ / 50)
/* Windows ends a connection that gets no credit for 5 s. */
#define READER_AWAY	(2 * HZ)

struct smbdirect_options sds_options(const struct sds_sock *sds)
{
	return (struct smbdirect_options) {
		.flags = SMBDIRECT_OPT_TUNABLE,
		.poll_context = SMBDIRECT_POLL_SOFTIRQ,
		.max_message_size = SMBDIRECT_MAX_FRAME,
		.tos = sds->tos,
	};
}

static bool is_ready(const struct sds_frame *frame)
{
	return !atomic_read_acquire(&frame->transfers);
}

/* Drops the lock. Returns 0 to have the caller look again. */
int sds_wait_once(struct sock *sk, long *timeout)
{
	DEFINE_WAIT_FUNC(wait, woken_wake_function);

	if (!*timeout)
		return -EAGAIN;
	if (signal_pending(current))
		return sock_intr_errno(*timeout);

	add_wait_queue(sk_sleep(sk), &wait);
	release_sock(sk);
	*timeout = wait_woken(&wait, TASK_INTERRUPTIBLE, *timeout);
	lock_sock(sk);
	remove_wait_queue(sk_sleep(sk), &wait);
	return 0;
}

/* No frame is begun once a queue holds this much. */
static u32 queue_limit(const struct sds_sock *sds, u32 socket_buffer)
{
	if (!sds->server)
		return socket_buffer;
	return sds->logged_in ? SZ_16M : MAX_STRANGER;
}

/*
 * Looking ahead needs frames, and a shutdown discards what is left in the transport. What
 * a stalled reader has left there moves into frames too, which gives the peer credits.
 */
static bool reads_direct(struct sds_sock *sds)
{
	struct sock *sk = sk_of(sds);

	return !sds->peeked && READ_ONCE(sk->sk_rcvlowat) == 1 && !sk->sk_shutdown &&
	       !smbdirect_conn_error(sds->conn) &&
	       time_before(jiffies, sds->direct_since + READER_AWAY);
}

static u32 bytes_arrived(struct sds_sock *sds, const struct smbdirect_msg *msg)
{
	struct smbdirect_stats stats;

	smbdirect_conn_stats(sds->conn, &stats);
	return min(msg->length - msg->done, stats.unread_bytes);
}

/* How much of @msg the next frame holds. */
static u32 next_length(struct sds_sock *sds, const struct smbdirect_msg *msg)
{
	if (!sds->server)
		return min_t(u32, msg->length - msg->done, CHUNK);
	/* The reader may have been told of what has arrived, so that must not wait for more. */
	if (msg->done)
		return min_t(u32, bytes_arrived(sds, msg), CHUNK);
	return sds_may_stream(sds, msg->length) ? SDS_HEAD : msg->length;
}

/* Makes the next frame, or the next chunk of one, or leaves *@direct bytes for the reader. */
static int open_rx_frame(struct sds_sock *sds, u32 *direct)
{
	struct smbdirect_msg msg;
	u32 prefix;
	int ret;

	ret = smbdirect_conn_peek(sds->conn, &msg, 0);
	if (ret)
		return ret;
	if (sds->server && !sds->logged_in && msg.length > MAX_STRANGER) {
		smbdirect_conn_abort(sds->conn,
				     "a message of %u bytes came before any login; the limit is %u",
				     msg.length, MAX_STRANGER);
		return -EPROTO;
	}
	if (sds->server && msg.done && reads_direct(sds)) {
		*direct = bytes_arrived(sds, &msg);
		sds->rx_stalled = false;
		return -EAGAIN;
	}
	sds->rx_stalled = true;
	if (sds->rx.bytes >= queue_limit(sds, READ_ONCE(sk_of(sds)->sk_rcvbuf)))
		return -EAGAIN;

	prefix = msg.done ? 0 : SDS_PREFIX;
	sds->rx.open = sds_frame_alloc(sds, &sds->rx, prefix + next_length(sds, &msg));
	if (!sds->rx.open)
		return -EAGAIN;
	sds->rx_stalled = false;
	if (prefix)
		put_unaligned_be32(msg.length, sds->rx.open->data);
	sds->rx.open->done = prefix;
	sds->rx.open->untouched = !sds->server || msg.done;
	return 0;
}

static int fill_rx_frame(struct sds_sock *sds)
{
	struct sds_frame *frame = sds->rx.open;
	struct kvec vec = { frame->data + frame->done, frame->length - frame->done };
	struct smbdirect_msg msg;
	struct iov_iter to;
	ssize_t ret;

	iov_iter_kvec(&to, ITER_DEST, &vec, 1, vec.iov_len);
	ret = smbdirect_conn_recv(sds->conn, &msg, &to, MSG_DONTWAIT, 0);
	if (ret < 0)
		return ret;
	frame->done += ret;
	sds->rx_within = msg.done < msg.length;
	if (frame->done < frame->length)
		return 0;

	frame->done = 0;
	frame->invalidate = !sds->rx_within && msg.invalidate;
	frame->token = msg.token;
	sds->rx_whole = true;
	return 0;
}

/* The open frame is the head of a message that the translator has to see whole. */
static int widen_rx_frame(struct sds_sock *sds)
{
	struct sds_frame *head = sds->rx.open, *frame;

	frame = sds_frame_alloc(sds, &sds->rx, SDS_PREFIX + get_unaligned_be32(head->data));
	if (!frame)
		return -EAGAIN;
	memcpy(frame->data, head->data, head->length);
	frame->done = head->length;
	sds_frame_free(&sds->rx, head);
	sds->rx.open = frame;
	return 0;
}

static int queue_rx_frame(struct sds_sock *sds)
{
	struct sds_frame *frame = sds->rx.open;
	bool is_head = !frame->untouched &&
		       frame->length < SDS_PREFIX + get_unaligned_be32(frame->data);
	int ret = 0;

	if (frame->untouched || (is_head && sds_request_passes(frame->data + SDS_PREFIX))) {
		list_add_tail(&frame->node, &sds->rx.frames);
		sds->rx.open = NULL;
	} else {
		ret = is_head ? widen_rx_frame(sds) : sds_translate_request(sds);
	}
	sds->rx_whole = ret == -EAGAIN;
	sds->rx_stalled = sds->rx_whole;
	return ret;
}

/* Shows the reader the frames whose data has arrived. Returns why one's has not. */
static int release_ready(struct sds_sock *sds)
{
	struct sds_frame *frame = sds->released;

	frame = list_prepare_entry(frame, &sds->rx.frames, node);
	list_for_each_entry_continue(frame, &sds->rx.frames, node) {
		if (!is_ready(frame))
			return -EINPROGRESS;
		if (frame->error) {
			smbdirect_conn_abort(sds->conn, "an RDMA Read failed: %pe",
					     ERR_PTR(frame->error));
			sds->rx_within = true;
			return -EIO;
		}
		sds_set_unread(sds, sds->unread + frame->length);
		sds->released = frame;
	}
	return 0;
}

static void end_rx(struct sds_sock *sds, int error)
{
	struct sock *sk = sk_of(sds);

	/* Either end's close is the end of the file, unless it cuts a frame short. */
	if (!smbdirect_conn_ended_cleanly(sds->conn))
		WRITE_ONCE(sk->sk_err, error == -ESHUTDOWN ? ETIMEDOUT : -error);
	else if (error != -ESHUTDOWN && sds->rx_within)
		WRITE_ONCE(sk->sk_err, -error);
	WRITE_ONCE(sk->sk_shutdown, SHUTDOWN_MASK);
	WRITE_ONCE(sds->rx_ended, true);
	sk->sk_state_change(sk);
}

/* Offers the reader all that it can have now. */
void sds_pump_receive(struct sds_sock *sds)
{
	u32 before = sds->unread, direct = 0;
	struct sock *sk = sk_of(sds);
	int held, ret = 0;

	if (sds->rx_ended)
		return;
	sds->rx.starved = false;
	if (!sds->direct)
		sds->direct_since = jiffies;
	while (!ret) {
		if (sds->rx_whole)
			ret = queue_rx_frame(sds);
		else
			ret = sds->rx.open ? fill_rx_frame(sds) : open_rx_frame(sds, &direct);
		cond_resched();
	}
	/* A request that waits for memory could get no answer now, and may never fit. */
	if (sds->server && sds->rx.starved && list_empty(&sds->rx.frames) &&
	    smbdirect_conn_error(sds->conn)) {
		sds->rx_within = true;
		ret = -ENOMEM;
	}
	held = release_ready(sds);
	if (held || ret != -EAGAIN)
		direct = 0;
	/* In one step, so that a poll never misses bytes that have only moved into frames. */
	sds_set_unread(sds, sds->unread - sds->direct + direct);
	sds->direct = direct;
	if (direct)
		queue_delayed_work(sds_wq, &sds->pump, READER_AWAY / 4);
	/* A reader with a low-water mark must learn that no more can come. */
	if (sds->unread != before || (sds->unread && sds->rx_stalled))
		sk->sk_data_ready(sk);
	/* After our own shutdown, it is the end of the file only if all that we sent arrives. */
	if (ret == -ESHUTDOWN && smbdirect_conn_flush(sds->conn, 0) == -EAGAIN)
		return;
	if (held == -EIO || (!held && ret != -EAGAIN))
		end_rx(sds, smbdirect_conn_error(sds->conn) ?: ret);
}

/* Goes on with the message in @sds->sending, which begins with @vec, to the end of that. */
static int send_vec(struct sds_sock *sds, const struct kvec *vec)
{
	struct iov_iter from;
	ssize_t ret;

	iov_iter_kvec(&from, ITER_SOURCE, vec, 1, vec->iov_len);
	iov_iter_advance(&from, sds->sending.done);
	ret = smbdirect_conn_send(sds->conn, &sds->sending, &from, MSG_DONTWAIT, 0);
	if (ret < 0)
		return ret;
	return iov_iter_count(&from) ? -EAGAIN : 0;
}

static int send_frame(struct sds_sock *sds, struct sds_frame *frame)
{
	if (!is_ready(frame))
		return -EAGAIN;
	if (frame->error)
		return frame->error;
	if (!sds->sending.done)
		sds->sending = (struct smbdirect_msg) {
			.invalidate = frame->invalidate, .token = frame->token,
		};
	return send_vec(sds, &frame->wire);
}

/* No frame is ahead of the streamed message. Sends its head, and sees if its writer can go on. */
static int unblock_stream(struct sds_sock *sds)
{
	struct kvec head = { sds->prefix + SDS_PREFIX, SDS_HEAD };
	int ret = 0;

	if (!sds->sending.done)
		sds->sending = (struct smbdirect_msg) {
			.length = sds_tx_length(sds),
			.invalidate = sds->invalidate, .token = sds->token,
		};
	if (sds->sending.done < SDS_HEAD)
		ret = send_vec(sds, &head);
	if (!ret && smbdirect_conn_poll(sds->conn) & EPOLLOUT)
		sds->tx_blocked = false;
	return ret;
}

/* The transport has all of a message, which the user wrote as @length bytes. */
void sds_note_handed(struct sds_sock *sds, u32 length)
{
	sds->sending.done = 0;
	WRITE_ONCE(sds->unsent, sds->unsent - SDS_PREFIX - length);
	sds->handed.bytes += SDS_PREFIX + length;
	sds->handed.frames++;
}

static void wake_writers(struct sds_sock *sds)
{
	struct socket_wq *wq;

	if (!sds_writable(sds) && !smbdirect_conn_error(sds->conn))
		return;
	guard(rcu)();
	wq = rcu_dereference(sk_of(sds)->sk_wq);
	if (skwq_has_sleeper(wq))
		wake_up_interruptible_poll(&wq->wait, EPOLLOUT | EPOLLWRNORM);
}

/*
 * smbd asks about a break a second after sending it, and drops the client if it has not
 * arrived. By then an outage may hide the answer, so ask the peer's device at once.
 */
static void confirm_breaks(struct sds_sock *sds)
{
	struct smbdirect_stats stats;

	if (sds->acknowledged >= sds->last_break.bytes)
		return;
	smbdirect_conn_stats(sds->conn, &stats);
	if (stats.delivered_messages >= sds->last_break.frames ||
	    !smbdirect_conn_flush(sds->conn, 0))
		sds->acknowledged = sds->last_break.bytes;
}

/* Gives the transport all that it takes now. */
void sds_pump_send(struct sds_sock *sds)
{
	struct sds_frame *frame, *next;
	struct sock *sk = sk_of(sds);
	int ret = 0;

	list_for_each_entry_safe(frame, next, &sds->tx.frames, node) {
		ret = send_frame(sds, frame);
		if (ret)
			break;
		sds_note_handed(sds, frame->length);
		if (smbdirect_smb2_is_break(frame->wire.iov_base, frame->wire.iov_len))
			sds->last_break = sds->handed;
		sds_frame_free(&sds->tx, frame);
	}
	confirm_breaks(sds);
	if (!ret && sds->tx_blocked && !(sk->sk_shutdown & SEND_SHUTDOWN))
		ret = unblock_stream(sds);
	/* On a connection that has ended, that would drop the peer's last messages. */
	if (ret && ret != -EAGAIN && !smbdirect_conn_error(sds->conn))
		smbdirect_conn_abort(sds->conn, "cannot send a message: %pe", ERR_PTR(ret));
	else if (!ret && sk->sk_shutdown & SEND_SHUTDOWN)
		smbdirect_conn_shutdown(sds->conn);
	wake_writers(sds);
}

/*
 * For a close with SO_LINGER of 0. The protocol has no reset, but a peer takes it for a
 * failure if the connection ends inside a message. So begin one, if there is a credit, and
 * leave out its last byte. It is too short for any socket to show a part of it to its reader.
 */
void sds_reset(struct sds_sock *sds)
{
	void *zeros __free(kvfree) = NULL;
	u32 length;

	static_assert(CHUNK >= SZ_64K && SDS_LONG >= SZ_64K);
	if (!list_empty(&sds->tx.frames) || sds->sending.done) {
		smbdirect_conn_abort(sds->conn, "closed with data unsent, and SO_LINGER is 0");
		return;
	}
	/* With its header this fills more than one fragment, so the first leaves at once. */
	length = smbdirect_conn_params(sds->conn)->send_size;
	zeros = kvzalloc(length, GFP_KERNEL);
	sds->sending = (struct smbdirect_msg) { .length = length };
	if (zeros)
		send_vec(sds, &(struct kvec) { zeros, length - 1 });
}

static int bytes_in_doubt(const struct sds_sock *sds)
{
	return min_t(u64, sds->unsent + sds->handed.bytes - sds->acknowledged, INT_MAX);
}

/*
 * SIOCOUTQ: as on TCP, the bytes that the peer is not known to have. smbd resends a lease
 * break on another channel by this. Most Sends complete silently, so it asks the peer's
 * device, and waits a moment. An answer that takes longer counts at the next call.
 */
int sds_unacknowledged(struct sds_sock *sds)
{
	struct smbdirect_stats stats;
	struct sds_mark handed;
	int ret;

	scoped_guard(sds_lock, sk_of(sds)) {
		if (sk_of(sds)->sk_state != TCP_ESTABLISHED)
			return sds->unsent;
		/*
		 * smbd wants to know only about the break. A probe for the bytes after it
		 * could fall into an outage, and end a connection that is idle by now.
		 */
		if (sds->last_break.bytes && sds->acknowledged >= sds->last_break.bytes) {
			sds->last_break = (struct sds_mark) {};
			return bytes_in_doubt(sds);
		}
		handed = sds->handed;
	}
	ret = smbdirect_conn_flush(sds->conn, ACK_WAIT);

	guard(sds_lock)(sk_of(sds));
	smbdirect_conn_stats(sds->conn, &stats);
	if (stats.delivered_messages >= sds->asked.frames) {
		sds->acknowledged = max(sds->acknowledged, sds->asked.bytes);
		sds->asked = handed;
	}
	if (!ret)
		sds->acknowledged = max(sds->acknowledged, handed.bytes);
	return bytes_in_doubt(sds);
}

static bool has_received(struct smbdirect_conn *conn)
{
	struct smbdirect_msg msg;

	return !smbdirect_conn_peek(conn, &msg, 0);
}

/*
 * Nobody will read any more, so the peer could wait for ever to write, and might never
 * read what we still have to send. As TCP does, give that up if anything is unread.
 */
static void refuse_input(struct sds_sock *sds)
{
	if (!smbdirect_conn_error(sds->conn) &&
	    (!list_empty(&sds->rx.frames) || sds->rx.open || has_received(sds->conn)))
		smbdirect_conn_abort(sds->conn, "closed with data both unread and unsent");
}

static void follow_connect(struct sds_sock *sds)
{
	__poll_t events = smbdirect_conn_poll(sds->conn);
	struct sock *sk = sk_of(sds);

	/* A server may send and leave at once. */
	if (events & EPOLLOUT || has_received(sds->conn)) {
		sds_note_addresses(sds);
		/* Pairs with sds_poll(), which then looks at the connection. */
		smp_store_release(&sk->sk_state, TCP_ESTABLISHED);
	} else if (events & EPOLLHUP) {
		WRITE_ONCE(sk->sk_err, -smbdirect_conn_error(sds->conn));
		WRITE_ONCE(sk->sk_state, TCP_CLOSE);
	} else {
		return;
	}
	sk->sk_state_change(sk);
}

/* Would a write take a byte? */
bool sds_writable(struct sds_sock *sds)
{
	if (sds->tx.open)
		return true;
	if (sds->streaming)
		return !sds->tx_blocked;
	if (sds->prefixed == sds_prefix_size(sds))
		return !sds->tx.starved && sds_queue_has_room(&sds->tx, sds_tx_length(sds));
	return sds->prefixed || sds->tx.bytes < queue_limit(sds, READ_ONCE(sk_of(sds)->sk_sndbuf));
}

/* Those who own the socket are gone, and the transport is the only one to call us. */
static void finish_orphan(struct sds_sock *sds)
{
	struct smbdirect_conn *conn = smbdirect_conn_get(sds->conn);

	smbdirect_conn_close(conn);
	disable_delayed_work(&sds->pump);
	disable_delayed_work_sync(&sds->refund);
	sds_queue_purge(&sds->rx);
	sds_queue_purge(&sds->tx);
	sds_translate_free(sds);
	sds_refund(&sds->refund.work);
	smbdirect_conn_put(conn);
	sock_put(sk_of(sds));
}

static void pump(struct work_struct *work)
{
	struct sds_sock *sds = container_of(work, struct sds_sock, pump.work);
	struct mem_cgroup *memcg = set_active_memcg(sds->memcg);
	struct sock *sk = sk_of(sds);
	bool finished = false;

	lock_sock(sk);
	sds->tx.starved = false;
	if (sk->sk_state == TCP_SYN_SENT)
		follow_connect(sds);
	if (sk->sk_state == TCP_ESTABLISHED) {
		sds_pump_send(sds);
		if (sds->orphan)
			refuse_input(sds);
		else
			sds_pump_receive(sds);
	}
	if (sds->orphan)
		finished = sk->sk_state != TCP_ESTABLISHED || smbdirect_conn_error(sds->conn);
	release_sock(sk);
	set_active_memcg(memcg);
	if (finished)
		finish_orphan(sds);
}

void sds_note_addresses(struct sds_sock *sds)
{
	smbdirect_conn_getsockname(sds->conn, &sds->local.storage);
	smbdirect_conn_getpeername(sds->conn, &sds->peer.storage);
}

/* The socket takes the connection over. */
void sds_pump_attach(struct sds_sock *sds, struct smbdirect_conn *conn)
{
	sds->conn = conn;
	if (!sds->memcg)
		sds->memcg = get_mem_cgroup_from_mm(current->mm);
	smbdirect_conn_set_notify(conn, sds_wake_pump, sds);
	sds_wake_pump(sds);
}

static void destruct_sock(struct sock *sk)
{
	struct sds_sock *sds = sds_sk(sk);

	mem_cgroup_put(sds->memcg);
	sk->sk_state = TCP_CLOSE;
	if (sds->inet_destruct)
		sds->inet_destruct(sk);
}

void sds_pump_init(struct sds_sock *sds)
{
	static struct lock_class_key slock_key, lock_key;

	/* A TCP listener's lock is taken inside ours. */
	sock_lock_init_class_and_name(sk_of(sds), "slock-SMBDIRECT", &slock_key,
				      "sk_lock-SMBDIRECT", &lock_key);
	INIT_DELAYED_WORK(&sds->pump, pump);
	INIT_DELAYED_WORK(&sds->refund, sds_refund);
	INIT_LIST_HEAD(&sds->spares);
	INIT_LIST_HEAD(&sds->rx.frames);
	INIT_LIST_HEAD(&sds->tx.frames);
	spin_lock_init(&sds->started.lock);
	INIT_LIST_HEAD(&sds->started.ended);
	xa_init_flags(&sds->regions, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
	sds->inet_destruct = sk_of(sds)->sk_destruct;
	sk_of(sds)->sk_destruct = destruct_sock;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * One end of a connection, made of smbdirect/protocol/, against any peer at all.
 *
 * An input picks our limits and role, negotiates, and then lists events. Beside
 * the protocol's own state the harness keeps a ledger in wide integers, and
 * asserts after each event that the two agree. Every message lies in an
 * allocation of just its size, so that ASan sees any read past its end.
 */

#include <assert.h>
#include <linux/errno.h>
#include <linux/minmax.h>
#include <linux/unaligned.h>
#include <stdlib.h>
#include <string.h>

#include "credits.h"
#include "depths.h"
#include "descriptors.h"
#include "keepalive.h"
#include "negotiate.h"
#include "reassembly.h"
#include "window.h"

struct input {
	const u8 *next;
	size_t left;
};

struct end {
	struct smbdirect_params params;
	struct smbdirect_credits credits;
	struct smbdirect_keepalive keepalive;
	struct smbdirect_reassembly reassembly;
	struct smbdirect_window window;
	unsigned long now, expires;

	/* The ledger */
	u32 posted, unread, idle;	/* where each receive buffer is */
	u64 ours, theirs;		/* credits held */
	u64 announced, arrived;		/* bytes of the message under way */
	unsigned long heard;		/* when the peer last spoke, or was excused */
	bool answer_owed, invalidated, asked;
};

/* An input that has run out goes on with zeroes. */
static void *take_bytes(struct input *in, size_t size, size_t given)
{
	void *bytes = calloc(1, size);

	given = min(min(given, size), in->left);
	memcpy(bytes, in->next, given);
	in->next += given;
	in->left -= given;
	return bytes;
}

static u64 take(struct input *in, size_t size)
{
	u64 value = 0;

	for (size_t i = 0; i < size && in->left; i++, in->left--)
		value |= (u64)*in->next++ << 8 * i;
	return value;
}

static void agree_depths(struct input *in)
{
	struct smbdirect_depths before = { take(in, 1), take(in, 1) }, ours = before;
	struct smbdirect_depths reported = { take(in, 1), take(in, 1) }, header;
	size_t size = take(in, 1) % 12;
	void *data = take_bytes(in, size, size);
	u8 max_ird = before.ird | take(in, 1);
	int ret = smbdirect_depths_accept_iwarp(&ours, max_ird, reported, data, size);
	u8 reply[SMBDIRECT_DEPTHS_SIZE];

	assert(ours.ird <= (ret > 0 ? max_ird : before.ird) && ours.ord <= before.ord);
	assert(ret < 0 || !reported.ird || !reported.ord || ours.ord <= reported.ird);
	assert(!ret == !smbdirect_depths_decode(&header, data, size));
	assert(ret <= 0 || ours.ord <= header.ird);
	if (ret > 0 && ours.ird) {
		smbdirect_depths_encode(reply, ours);
		assert(smbdirect_depths_decode(&header, reply, sizeof(reply)));
		assert(header.ird == ours.ird && header.ord == ours.ord);
		assert(ours.ird >= ours.ord || ours.ird == max_ird);
	}
	free(data);
}

static void post_receives(struct end *end, u16 requested, u16 granted)
{
	smbdirect_credits_init(&end->credits, end->params.recv_credits, requested, granted);
	end->posted = end->params.recv_credits + SMBDIRECT_SPARE_RECEIVES;
	end->credits.posted = end->posted;
	end->ours = granted;
}

static bool negotiate_as_listener(struct end *end, const void *buf, size_t size)
{
	u8 out[SMBDIRECT_RESPONSE_SIZE];
	struct smbdirect_response rsp;
	struct smbdirect_request req;

	if (smbdirect_request_decode(&req, buf, size))
		return false;
	if (!smbdirect_negotiate_version_ok(&req)) {
		smbdirect_negotiate_refusal(SMBDIRECT_STATUS_NOT_SUPPORTED, &rsp);
		assert(smbdirect_negotiate_take_response(&end->params, &rsp));
		return false;
	}
	if (smbdirect_negotiate_take_request(&end->params, &req))
		return false;

	post_receives(end, req.credits_requested, 0);
	end->theirs = smbdirect_credits_first_grant(&end->credits, req.credits_requested);
	smbdirect_negotiate_response(&end->params, end->theirs, &rsp);
	smbdirect_response_encode(out, &rsp);

	/* The peer that made this request has to find the response acceptable. */
	struct smbdirect_params peer = { .send_size = 128, .recv_size = req.max_receive_size };

	assert(!smbdirect_response_decode(&rsp, out, sizeof(out)));
	assert(!smbdirect_negotiate_take_response(&peer, &rsp));
	assert(rsp.credits_granted <= req.credits_requested);
	return true;
}

static bool negotiate_as_connector(struct end *end, const void *buf, size_t size)
{
	u8 out[SMBDIRECT_REQUEST_SIZE];
	struct smbdirect_response rsp;
	struct smbdirect_request req;

	smbdirect_negotiate_request(&end->params, &req);
	smbdirect_request_encode(out, &req);
	assert(!smbdirect_request_decode(&req, out, sizeof(out)));
	assert(smbdirect_negotiate_version_ok(&req));

	if (smbdirect_response_decode(&rsp, buf, size) ||
	    smbdirect_negotiate_take_response(&end->params, &rsp))
		return false;

	assert(!rsp.status && rsp.credits_granted && rsp.credits_requested);
	assert(end->params.send_size <= rsp.max_receive_size);
	assert(end->params.recv_size >= rsp.preferred_send_size);
	assert(end->params.max_transfer_size <= rsp.max_read_write_size);
	post_receives(end, rsp.credits_requested, rsp.credits_granted);
	return true;
}

static bool negotiate(struct end *end, struct input *in)
{
	const struct smbdirect_params limits = {
		.send_size = 128 + take(in, 1) * 256,
		.recv_size = 128 + take(in, 1) * 256,
		.max_recv_message = 131072 << take(in, 1) % 14,
		.max_transfer_size = 1 << 23,
		.send_credits = 255,
		.recv_credits = SMBDIRECT_MIN_WINDOW + take(in, 1),
		.keepalive_interval = 1 + take(in, 1),
		.keepalive_timeout = 1 + take(in, 1),
	};
	u8 choice = take(in, 1);
	size_t size = choice / 2 % 40;
	void *buf = take_bytes(in, size, size);
	bool up;

	end->params = limits;
	up = (choice & 1 ? negotiate_as_listener : negotiate_as_connector)(end, buf, size);
	free(buf);
	if (!up)
		return false;

	assert(end->params.send_size >= 128 && end->params.send_size <= limits.send_size);
	assert(end->params.recv_size >= 128 && end->params.recv_size <= limits.recv_size);
	assert(end->params.max_send_message >= 131072);
	assert(end->params.max_recv_message == limits.max_recv_message);

	end->now = -300UL;	/* soon to wrap */
	end->heard = end->now;
	end->expires = end->now + 1;
	smbdirect_keepalive_init(&end->keepalive, limits.keepalive_interval,
				 limits.keepalive_timeout, end->now);
	return true;
}

/* [MS-SMBD] 3.1.5.8 again, from the bytes and the ledger alone. */
static bool is_legal(const struct end *end, const u8 *buf, size_t size)
{
	u64 remaining, offset, length;

	if (size < 20 || !end->theirs || !get_unaligned_le16(buf))
		return false;
	remaining = get_unaligned_le32(buf + 8);
	offset = get_unaligned_le32(buf + 12);
	length = get_unaligned_le32(buf + 16);
	if (offset % 8 || offset + length > size || (length && offset < 20))
		return false;
	if (end->arrived < end->announced && length + remaining)
		return end->arrived + length + remaining == end->announced;
	return length + remaining <= end->params.max_recv_message;
}

static void account_payload(struct end *end, const struct smbdirect_header *hdr,
			    const u32 *token)
{
	if (end->arrived == end->announced) {
		end->announced = (u64)hdr->data_length + hdr->remaining_length;
		end->arrived = 0;
		end->invalidated = false;
	}
	end->arrived += hdr->data_length;
	end->invalidated |= !!token;

	assert(end->reassembly.length == end->announced);
	assert(end->reassembly.due == end->announced - end->arrived);
	assert(end->reassembly.invalidated == end->invalidated);
	assert(!token || end->reassembly.token == *token);
}

static bool receive(struct end *end, u8 *buf, size_t size, const u32 *token)
{
	bool legal = is_legal(end, buf, size);
	struct smbdirect_header hdr;
	const char *fault;

	fault = smbdirect_header_decode(&hdr, buf, size) ?:
		smbdirect_credits_receive(&end->credits, &hdr) ?:
		smbdirect_reassembly_add(&end->reassembly, &hdr, end->params.max_recv_message,
					 token);
	free(buf);
	assert(legal == !fault);
	if (fault)
		return false;

	smbdirect_keepalive_receive(&end->keepalive, hdr.flags, end->now);
	end->answer_owed |= hdr.flags & 1;
	end->heard = end->now;
	end->ours = min(end->ours + hdr.credits_granted, S32_MAX);
	end->theirs--;
	end->posted--;
	end->unread += !!hdr.data_length;
	end->idle += !hdr.data_length;
	if (hdr.data_length || hdr.remaining_length)
		account_payload(end, &hdr, token);
	return true;
}

static bool peer_sends_anything(struct end *end, struct input *in)
{
	size_t size = take(in, 2) % (end->params.recv_size + 1);

	return receive(end, take_bytes(in, size, SMBDIRECT_HEADER_SIZE), size, NULL);
}

/* Random bytes seldom continue a train, so this event does the arithmetic. */
static bool peer_sends_a_fragment(struct end *end, struct input *in)
{
	u32 due = end->announced - end->arrived ?: take(in, 1) * 5;
	u32 room = take(in, 1) % 105, token = take(in, 1);
	struct smbdirect_header hdr = {
		.credits_requested = 1 + take(in, 1),
		.credits_granted = take(in, 1),
		.flags = token % 2,
		.data_length = min(due, room),
		.data_offset = due && room ? SMBDIRECT_PAYLOAD_OFFSET : 0,
		.remaining_length = due - min(due, room),
	};
	size_t size = hdr.data_offset ? hdr.data_offset + hdr.data_length : 20;
	u8 *buf;

	if (!end->theirs)
		return true;
	buf = malloc(size);
	assert(smbdirect_header_encode(buf, &hdr) == size);
	return receive(end, buf, size, token & 2 ? &token : NULL);
}

static bool reader_reads(struct end *end, struct input *in)
{
	u32 count = take(in, 1), owned = end->posted + end->unread + end->idle, need;

	count = min(count, end->unread);
	end->idle += count;
	for (; count; count--) {
		if (!smbdirect_window_read(&end->window, end->unread--))
			continue;
		need = smbdirect_window_measure(&end->window, end->now);
		assert(need <= smbdirect_window_review(&end->window));
		/* It may narrow and widen again, within the buffers that it began with. */
		need = clamp_t(u32, need, SMBDIRECT_MIN_WINDOW, owned - SMBDIRECT_SPARE_RECEIVES);
		smbdirect_credits_set_limit(&end->credits, need);
		if (need < owned - SMBDIRECT_SPARE_RECEIVES) {
			smbdirect_keepalive_ask(&end->keepalive);
			end->asked = true;
		}
	}
	return true;
}

static void transmit(struct end *end, u32 length, u32 remaining)
{
	u16 grant = smbdirect_credits_spend(&end->credits, length, remaining);
	u16 flags = smbdirect_keepalive_send(&end->keepalive);

	assert(end->ours);
	end->ours--;
	end->theirs += grant;
	end->answer_owed = false;
	assert(end->ours || grant);
	assert(!flags || end->asked || end->now - end->heard >= end->params.keepalive_interval);
	end->asked = false;
}

static bool sender_sends(struct end *end, struct input *in)
{
	u32 usable = smbdirect_credits_usable(&end->credits), count = take(in, 1);

	for (count = min(count, usable); count; count--) {
		assert(smbdirect_credits_usable(&end->credits));
		transmit(end, 1, count - 1);
	}
	return true;
}

static bool empty_is_due(const struct end *end)
{
	return smbdirect_credits_usable(&end->credits) &&
	       (smbdirect_credits_grant_due(&end->credits) || end->keepalive.message_due);
}

static bool worker_runs(struct end *end, struct input *in)
{
	if (empty_is_due(end))
		transmit(end, 0, 0);
	assert(!empty_is_due(end));

	/* With a credit in hand and an idle reader, we never leave the peer waiting. */
	assert(!end->ours || end->unread || (end->theirs && !end->answer_owed));
	return true;
}

static bool time_passes(struct end *end, struct input *in)
{
	unsigned long limit = end->params.keepalive_interval + end->params.keepalive_timeout;
	bool starving = smbdirect_credits_starving(&end->credits);
	unsigned long step = take(in, 1), delay;

	smbdirect_window_sample(&end->window, step);
	end->now += min(step, end->expires - end->now);
	if (end->now != end->expires)
		return true;

	if (starving)
		end->heard = end->now;
	delay = smbdirect_keepalive_tick(&end->keepalive, starving, end->now);
	end->expires += delay;
	assert(delay ? end->expires - end->heard <= limit : end->now - end->heard == limit);
	return delay;
}

static bool descriptors_arrive(struct end *end, struct input *in)
{
	unsigned int count = take(in, 1) % 5;
	size_t size = count * sizeof(struct smbdirect_descriptor);
	struct smbdirect_descriptor *descs = take_bytes(in, size, size);
	u64 offset = take(in, 8);
	u32 length = take(in, 4);
	__int128 start = 0, last = (__int128)offset + length, covered = 0;
	struct smbdirect_piece piece;
	struct smbdirect_walk walk;
	int ret = smbdirect_walk_init(&walk, descs, count, offset, length);

	/* Each descriptor's overlap with the transfer is the next piece. */
	for (unsigned int i = 0; i < count; start += le32_to_cpu(descs[i++].length)) {
		__int128 from = max(start, offset);
		__int128 to = min(start + le32_to_cpu(descs[i].length), last);
		__int128 address = le64_to_cpu(descs[i].offset) + from - start;

		if (from >= to)
			continue;
		if (address + to - from - 1 > UINT64_MAX)
			break;
		covered += to - from;
		assert(smbdirect_walk_next(&walk, &piece));
		assert(piece.address == address && piece.length == to - from);
		assert(piece.token == le32_to_cpu(descs[i].token));
	}
	assert(ret == (covered == length ? 0 : -ERANGE));
	assert(ret || !smbdirect_walk_next(&walk, &piece));
	free(descs);
	return true;
}

/* Each returns false if it ends the connection. */
static bool (*const events[])(struct end *, struct input *) = {
	peer_sends_anything, peer_sends_a_fragment, peer_sends_a_fragment, reader_reads,
	sender_sends, worker_runs, time_passes, descriptors_arrive,
};

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input in = { data, size };
	struct end end = {};

	if (!negotiate(&end, &in)) {
		agree_depths(&in);
		return 0;
	}
	while (in.left && events[take(&in, 1) % 8](&end, &in)) {
		if (smbdirect_credits_repost_due(&end.credits, end.idle)) {
			end.credits.posted += end.idle;
			end.posted += end.idle;
			end.idle = 0;
		}
		assert(end.credits.send == end.ours && end.credits.peer == end.theirs);
		assert(end.credits.posted == end.posted && end.theirs <= end.posted);
		assert(smbdirect_credits_out_of_spares(&end.credits) == (end.theirs == end.posted));
		assert(end.unread || !smbdirect_credits_starving(&end.credits));
	}
	return 0;
}

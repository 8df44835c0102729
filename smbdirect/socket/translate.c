// SPDX-License-Identifier: GPL-2.0
/*
 * The SMB2 server mode: moving the data of READ and WRITE for a server that expects
 * it in the messages. Each request with descriptors is remembered until its final
 * response. We write no response of our own, so what is wrong is either
 * left for the server to refuse, or ends the connection.
 */

#include <linux/mm.h>
#include <linux/rbtree.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/unaligned.h>

#include "../protocol/smb2.h"
#include "sock.h"

#define MAX_REQUESTS	8192
#define TRANSFER_COST	512
/* This much is always let through, since a READ from a pipe may never be answered. */
#define MIN_READING	SZ_4M
#define READING_SHARE	8
#define MAX_DESCS	(SZ_1M / sizeof(struct smbdirect_descriptor))

static_assert(SDS_HEAD >= SMBDIRECT_SMB2_WRITE_DATA && SDS_HEAD >= SMBDIRECT_SMB2_READ_RESPONSE);

struct request {
	struct rb_node node;
	u64 id;
	bool is_read;
	bool invalidate;
	bool answered;
	u32 length;
	u32 count;
	struct smbdirect_descriptor descs[];
};

static int refuse(struct sds_sock *sds, const char *whose, const char *fault)
{
	smbdirect_conn_abort(sds->conn, "%s: %s", whose, fault);
	return -EPROTO;
}

static int refuse_request(struct sds_sock *sds, const char *fault)
{
	return refuse(sds, "an SMB2 request", fault);
}

static int refuse_response(struct sds_sock *sds, const char *fault)
{
	return refuse(sds, "the server's SMB2 response", fault);
}

static int compare_id(const void *id, const struct rb_node *node)
{
	u64 wanted = *(const u64 *)id, found = rb_entry(node, struct request, node)->id;

	return (wanted > found) - (wanted < found);
}

static int compare_requests(struct rb_node *a, const struct rb_node *b)
{
	return compare_id(&rb_entry(a, struct request, node)->id, b);
}

static struct request *find_request(struct sds_sock *sds, const struct smbdirect_smb2_part *part)
{
	if (part->kind == SMBDIRECT_SMB2_OPAQUE || part->kind == SMBDIRECT_SMB2_INTERIM)
		return NULL;
	return rb_entry_safe(rb_find(&part->id, &sds->requests, compare_id), struct request, node);
}

static size_t request_size(u32 count)
{
	return kmalloc_size_roundup(struct_size_t(struct request, descs, count));
}

static void forget_request(struct sds_sock *sds, struct request *req)
{
	rb_erase(&req->node, &sds->requests);
	sds->nr_requests--;
	sds->nr_descs -= req->count;
	sds->reading -= req->is_read ? req->length : 0;
	sds_uncharge(sds, request_size(req->count));
	kvfree(req);
}

/* A WRITE needs only the first descriptor, for its token. */
static u32 descs_kept(const struct smbdirect_smb2_part *part)
{
	return part->kind == SMBDIRECT_SMB2_READ ? part->count : 1;
}

/* It has been charged. */
static int remember_request(struct sds_sock *sds, const struct smbdirect_smb2_part *part,
			    const u8 *message)
{
	u32 count = descs_kept(part);
	struct request *req;

	if (sds->nr_requests == MAX_REQUESTS || sds->nr_descs + count > MAX_DESCS)
		return refuse_request(sds, "8192 requests, or 1 MiB of descriptors, are unanswered");
	req = kvmalloc(request_size(count), GFP_KERNEL_ACCOUNT);
	if (!req)
		return refuse_request(sds, "there is no memory to keep track of it");

	req->id = part->id;
	req->is_read = part->kind == SMBDIRECT_SMB2_READ;
	req->invalidate = part->invalidate;
	req->answered = false;
	req->length = part->length;
	req->count = count;
	memcpy(req->descs, message + part->data_at, count * sizeof(*req->descs));
	if (rb_find_add(&req->node, &sds->requests, compare_requests)) {
		kvfree(req);
		return refuse_request(sds, "its MessageId is in use");
	}
	sds->nr_requests++;
	sds->nr_descs += count;
	sds->reading += req->is_read ? req->length : 0;
	return 0;
}

static void transfer_done(void *context, int error)
{
	struct sds_frame *frame = context;
	struct sds_sock *sds = frame->sds;

	if (error)
		WRITE_ONCE(frame->error, error);
	/* The pump may free the frame from here on; the socket waits for us. */
	if (atomic_dec_and_test(&frame->transfers))
		sds_wake_pump(sds);
}

static int start_transfer(struct sds_frame *frame, struct kvec *vec, unsigned int direction,
			  const void *descs, u32 count)
{
	typeof(smbdirect_conn_rdma_read_async) *start = direction == ITER_DEST ?
		smbdirect_conn_rdma_read_async : smbdirect_conn_rdma_write_async;
	struct iov_iter iter;
	int ret;

	if (!vec->iov_len)
		return 0;
	iov_iter_kvec(&iter, direction, vec, 1, vec->iov_len);
	atomic_inc(&frame->transfers);
	ret = start(frame->sds->conn, &iter, descs, count, 0, 0, transfer_done, frame);
	if (ret) {
		smbdirect_conn_abort(frame->sds->conn, "cannot start an RDMA transfer: %pe",
				     ERR_PTR(ret));
		atomic_dec(&frame->transfers);
	}
	return ret;
}

/* What a message comes to once it has been rewritten. */
struct survey {
	u64 size;
	size_t remembered;	/* bytes */
	u32 moves;
	u32 in_transit;		/* bytes that the transport keeps for those */
};

static void count_move(struct survey *all, u32 descriptors)
{
	all->moves++;
	all->in_transit += kmalloc_size_roundup(TRANSFER_COST +
						descriptors * sizeof(struct smbdirect_descriptor));
}

static int survey_request(struct sds_sock *sds, u8 *message, u32 size, struct survey *all)
{
	u32 most = smbdirect_conn_params(sds->conn)->max_transfer_size, invalidations = 0;
	struct smbdirect_smb2_part part = {};
	const char *fault;

	while (!part.last) {
		fault = smbdirect_smb2_next_request(&part, message, size, most);
		if (fault)
			return refuse_request(sds, fault);
		smbdirect_smb2_spoil_if_invalid(&part, message, sds->dialect);
		if (part.kind == SMBDIRECT_SMB2_WRITE && !sds->logged_in)
			return refuse_request(sds, "a WRITE has RDMA descriptors before any login");
		all->size += smbdirect_smb2_request_size(&part);
		if (part.kind == SMBDIRECT_SMB2_WRITE)
			count_move(all, part.count);
		if (part.count)
			all->remembered += request_size(descs_kept(&part));
		invalidations += part.invalidate;
	}
	if (invalidations > 1)
		return refuse_request(sds, "two parts of a compound ask for an invalidation");
	if (all->size > SMBDIRECT_MAX_FRAME)
		return refuse_request(sds, "with its data, it would exceed 16 MiB");
	return 0;
}

static int rewrite_request(struct sds_sock *sds, const u8 *message, u32 size,
			   struct sds_frame *frame, struct survey *all)
{
	struct smbdirect_smb2_part part = {};
	u8 *out = frame->data + SDS_PREFIX;
	struct kvec *vec = frame->vecs;
	int ret = 0;

	if (all->moves)
		sds_frame_scrub(frame);
	put_unaligned_be32(all->size, frame->data);
	while (!ret && !part.last) {
		smbdirect_smb2_next_request(&part, message, size, U32_MAX);
		smbdirect_smb2_rewrite_request(&part, message, out);
		if (part.count) {
			ret = remember_request(sds, &part, message);
			if (!ret)
				all->remembered -= request_size(descs_kept(&part));
		}
		if (!ret && part.kind == SMBDIRECT_SMB2_WRITE) {
			*vec = (struct kvec) { out + SMBDIRECT_SMB2_WRITE_DATA, part.length };
			ret = start_transfer(frame, vec++, ITER_DEST, message + part.data_at,
					     part.count);
		}
		out += smbdirect_smb2_request_size(&part);
	}
	return ret;
}

/*
 * smbd takes every READ that it is offered and allocates its buffer at once, until it is
 * killed for lack of memory. So the unanswered ones may ask for only a share of what is left.
 */
static bool reads_too_much(const struct sds_sock *sds)
{
	return sds->reading >= MIN_READING &&
	       sds->reading >> PAGE_SHIFT >= si_mem_available() / READING_SHARE;
}

/* Can a long message that begins so go to the server unseen? Never a compound. */
bool sds_request_passes(const u8 *head)
{
	struct smbdirect_smb2_part part = {};

	return !smbdirect_smb2_next_request(&part, head, SDS_HEAD, 0) && part.last &&
	       (part.kind == SMBDIRECT_SMB2_OPAQUE || part.kind == SMBDIRECT_SMB2_PLAIN);
}

/* Queues the open frame, or another in its place. Gives -EAGAIN if that has to wait. */
int sds_translate_request(struct sds_sock *sds)
{
	struct sds_frame *open = sds->rx.open, *frame;
	u8 *message = open->data + SDS_PREFIX;
	bool alone = list_empty(&sds->rx.frames);
	u32 size = open->length - SDS_PREFIX;
	struct survey all = {};
	int ret;

	ret = survey_request(sds, message, size, &all);
	if (ret)
		return ret;
	if (!all.remembered) {
		list_add_tail(&open->node, &sds->rx.frames);
		sds->rx.open = NULL;
		return 0;
	}

	if (reads_too_much(sds)) {
		sds_starve(sds, &sds->rx);
		return -EAGAIN;
	}
	frame = sds_frame_alloc(sds, &sds->rx, SDS_PREFIX + all.size);
	if (!frame)
		return -EAGAIN;
	if (!sds_frame_charge(&sds->rx, frame, all.in_transit, alone) ||
	    !sds_charge(sds, all.remembered, alone)) {
		sds_frame_free(&sds->rx, frame);
		sds_starve(sds, &sds->rx);
		return -EAGAIN;
	}
	list_add_tail(&frame->node, &sds->rx.frames);
	frame->vecs = kvmalloc_array(all.moves, sizeof(*frame->vecs), GFP_KERNEL_ACCOUNT);
	if (frame->vecs)
		ret = rewrite_request(sds, message, size, frame, &all);
	else
		ret = refuse_request(sds, "there is no memory to rewrite it");
	if (ret)
		WRITE_ONCE(frame->error, ret);
	sds_uncharge(sds, all.remembered);
	sds_frame_free(&sds->rx, open);
	sds->rx.open = NULL;
	return ret;
}

/* The same for a response. The first step of the walk reads nothing beyond the head. */
bool sds_response_passes(struct sds_sock *sds, const u8 *head, u32 length)
{
	struct smbdirect_smb2_part part = {};

	return !smbdirect_smb2_next_response(&part, head, length) && part.last && !part.dialect &&
	       part.kind != SMBDIRECT_SMB2_LOGIN && !find_request(sds, &part);
}

static bool moves_data(const struct request *req, const struct smbdirect_smb2_part *part)
{
	return req && req->is_read && part->kind == SMBDIRECT_SMB2_READ;
}

static int survey_response(struct sds_sock *sds, const struct sds_frame *frame, struct survey *all)
{
	struct smbdirect_smb2_part part = {};
	struct request *req;
	const char *fault;

	while (!part.last) {
		fault = smbdirect_smb2_next_response(&part, frame->data, frame->length);
		if (fault)
			return refuse_response(sds, fault);
		sds->dialect = part.dialect ?: sds->dialect;
		sds->logged_in |= part.kind == SMBDIRECT_SMB2_LOGIN;
		req = find_request(sds, &part);
		if (req && req->answered)
			return refuse_response(sds, "it answers one request twice");
		if (req)
			req->answered = true;
		if (!moves_data(req, &part)) {
			all->size += part.size;
			continue;
		}
		if (part.is_signed)
			return refuse_response(sds, "it is signed, and cannot be rewritten");
		if (part.length > req->length)
			return refuse_response(sds, "it has more data than was asked for");
		all->size += SMBDIRECT_SMB2_READ_RESPONSE;
		count_move(all, req->count);
	}
	return 0;
}

/* Starts the Writes that @frame needs, and settles what then goes to the peer. */
int sds_translate_response(struct sds_sock *sds, struct sds_frame *frame)
{
	struct smbdirect_smb2_part part = {};
	struct survey all = {};
	struct request *req;
	u32 moves = 0;
	u8 *out = NULL;
	int ret;

	ret = survey_response(sds, frame, &all);
	if (ret || !sds->nr_requests)
		return ret;
	if (all.moves) {
		/* It is too late to wait. */
		sds_frame_charge(&sds->tx, frame, all.in_transit, true);
		frame->vecs = kvmalloc_array(all.moves, sizeof(*frame->vecs), GFP_KERNEL_ACCOUNT);
		out = frame->vecs ? kvmalloc(all.size, GFP_KERNEL_ACCOUNT) : NULL;
		if (!out)
			return refuse_response(sds, "there is no memory to rewrite it");
		frame->wire = (struct kvec) { out, all.size };
	}

	while (!ret && !part.last) {
		smbdirect_smb2_next_response(&part, frame->data, frame->length);
		req = find_request(sds, &part);
		if (moves_data(req, &part)) {
			frame->vecs[moves] = (struct kvec) { frame->data + part.data_at, part.length };
			ret = start_transfer(frame, &frame->vecs[moves++], ITER_SOURCE, req->descs,
					     req->count);
			smbdirect_smb2_rewrite_response(&part, frame->data, out);
			out += SMBDIRECT_SMB2_READ_RESPONSE;
		} else if (out) {
			memcpy(out, frame->data + part.at, part.size);
			out += part.size;
		}
		if (!req)
			continue;
		/* After an error too: cifs relies on it. */
		if (req->invalidate) {
			frame->invalidate = true;
			frame->token = le32_to_cpu(req->descs[0].token);
		}
		forget_request(sds, req);
	}
	if (sds->rx.starved)
		sds_wake_pump(sds);
	return ret;
}

void sds_translate_free(struct sds_sock *sds)
{
	while (!RB_EMPTY_ROOT(&sds->requests))
		forget_request(sds, rb_entry(sds->requests.rb_node, struct request, node));
}

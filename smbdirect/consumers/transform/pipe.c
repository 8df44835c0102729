// SPDX-License-Identifier: GPL-2.0
/*
 * RDMA descriptors for ksmbd's named pipes, whose handlers know only of data in the
 * message. [MS-SMB2] 3.3.5.12 and 3.3.5.13 make no difference between a file and a pipe.
 */

#include <linux/unaligned.h>
#include <smbdirect/smbdirect.h>

#include "server.h"

#define READ_HEADER	offsetof(struct smb2_read_rsp, Buffer)

/* Returns the descriptors, or NULL if the request is at fault. */
static void *take_descriptors(struct ksmbd_work *work, __le32 channel, __le16 offset, __le16 size)
{
	struct smbdirect_descriptor *first = server_channel_info(work, offset, size);
	bool invalidate = le32_to_cpu(channel) == SMBDIRECT_CHANNEL_INVALIDATE;

	if (!first || !size || le16_to_cpu(size) % sizeof(*first) ||
	    !work->conn->transport->ops->rdma_read ||
	    (invalidate && work->conn->dialect == SMB30_PROT_ID))
		return NULL;
	work->need_invalidate_rkey = invalidate;
	work->remote_key = get_unaligned_le32(&first->token);
	return first;
}

int pipe_read_placed(struct ksmbd_work *work, int (*handler)(struct ksmbd_work *work))
{
	struct smb2_read_req *req = ksmbd_req_buf_next(work);
	struct smb2_read_rsp *rsp = ksmbd_resp_buf_next(work);
	struct kvec data = {};
	void *descriptors;
	int err;

	if (!work->placement)
		return handler(work);
	descriptors = take_descriptors(work, req->Channel, req->ReadChannelInfoOffset,
				       req->ReadChannelInfoLength);
	if (!descriptors)
		return server_refuse(work, STATUS_INVALID_PARAMETER);

	err = handler(work);
	if (err || le16_to_cpu(rsp->StructureSize) != READ_HEADER - sizeof(rsp->hdr) + 1)
		return err;

	/* Take the data off the response. Its buffer is still freed with the work. */
	if (rsp->DataLength) {
		data = work->iov[work->iov_idx];
		server_resize_response(work, 0);
		work->iov_idx--;
		work->iov_cnt--;
	}
	rsp->DataRemaining = rsp->DataLength;
	rsp->DataLength = 0;
	err = transform_protect(work, data.iov_base, data.iov_len);
	if (!err && data.iov_len)
		err = ksmbd_conn_rdma_write(work->conn, data.iov_base, data.iov_len, descriptors,
					    le16_to_cpu(req->ReadChannelInfoLength));
	if (err) {
		/* The response is in the list already, so it becomes an error where it is. */
		memset((void *)rsp + sizeof(rsp->hdr), 0, READ_HEADER - sizeof(rsp->hdr));
		rsp->StructureSize = SMB2_ERROR_STRUCTURE_SIZE2_LE;
		rsp->hdr.Status = STATUS_INVALID_PARAMETER;
		server_resize_response(work, sizeof(rsp->hdr) + SMB2_ERROR_STRUCTURE_SIZE2);
	}
	return err;
}

int pipe_write_placed(struct ksmbd_work *work, int (*handler)(struct ksmbd_work *work))
{
	void *data __free(kvfree) = NULL;
	struct smb2_write_req *req = ksmbd_req_buf_next(work);
	u32 size = le32_to_cpu(req->RemainingBytes);
	void *descriptors;

	if (!work->placement)
		return handler(work);
	descriptors = take_descriptors(work, req->Channel, req->WriteChannelInfoOffset,
				       req->WriteChannelInfoLength);
	if (!descriptors || req->Length || req->DataOffset || !size ||
	    size > work->conn->vals->max_write_size)
		return server_refuse(work, STATUS_INVALID_PARAMETER);

	data = kvzalloc(size, GFP_KERNEL);
	if (!data)
		return server_refuse(work, STATUS_INSUFFICIENT_RESOURCES);
	if (ksmbd_conn_rdma_read(work->conn, data, size, descriptors,
				 le16_to_cpu(req->WriteChannelInfoLength)) ||
	    transform_verify(work, data, size))
		return server_refuse(work, STATUS_INVALID_PARAMETER);

	/* The handler takes it for an empty write, until it asks for the data. */
	req->DataOffset = cpu_to_le16(offsetof(struct smb2_write_req, Buffer));
	work->placement->fetched = (struct kvec) { .iov_base = data, .iov_len = size };
	return handler(work);
}

void pipe_fetched_data(struct ksmbd_work *work, char **data, size_t *size)
{
	if (work->placement) {
		*data = work->placement->fetched.iov_base;
		*size = work->placement->fetched.iov_len;
	}
}

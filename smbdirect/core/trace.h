/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM smbdirect

#if !defined(_SMBDIRECT_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _SMBDIRECT_TRACE_H

#include <linux/tracepoint.h>

#include "conn.h"

TRACE_EVENT(smbdirect_state,
	TP_PROTO(const struct smbdirect_conn *conn),
	TP_ARGS(conn),
	TP_STRUCT__entry(
		__field(u32, id)
		__field(int, error)
		__string(state, smbdirect_state_name(conn->state))
	),
	TP_fast_assign(
		__entry->id = conn->id;
		__entry->error = conn->error;
		/* Not __assign_str(), whose arguments differ between kernels. */
		strscpy(__get_str(state), smbdirect_state_name(conn->state),
			__get_dynamic_array_len(state));
	),
	TP_printk("id=%u state=%s error=%d", __entry->id, __get_str(state),
		  __entry->error)
);

TRACE_EVENT(smbdirect_negotiated,
	TP_PROTO(u32 id, const struct smbdirect_params *params),
	TP_ARGS(id, params),
	TP_STRUCT__entry(
		__field(u32, id)
		__field(u32, send_size)
		__field(u32, recv_size)
		__field(u32, max_send_message)
		__field(u32, max_transfer_size)
		__field(u16, recv_credits)
		__field(u8, ord)
		__field(u8, ird)
	),
	TP_fast_assign(
		__entry->id = id;
		__entry->send_size = params->send_size;
		__entry->recv_size = params->recv_size;
		__entry->max_send_message = params->max_send_message;
		__entry->max_transfer_size = params->max_transfer_size;
		__entry->recv_credits = params->recv_credits;
		__entry->ord = params->initiator_depth;
		__entry->ird = params->responder_resources;
	),
	TP_printk("id=%u send_size=%u recv_size=%u max_send_message=%u max_transfer_size=%u recv_credits=%u ord=%u ird=%u",
		  __entry->id, __entry->send_size, __entry->recv_size,
		  __entry->max_send_message, __entry->max_transfer_size,
		  __entry->recv_credits, __entry->ord, __entry->ird)
);

DECLARE_EVENT_CLASS(smbdirect_fragment,
	TP_PROTO(const struct smbdirect_conn *conn,
		 const struct smbdirect_header *hdr),
	TP_ARGS(conn, hdr),
	TP_STRUCT__entry(
		__field(u32, id)
		__field(u32, length)
		__field(u32, remaining)
		__field(u32, send_credits)
		__field(u32, recv_credits)
		__field(u16, requested)
		__field(u16, granted)
		__field(u16, flags)
	),
	TP_fast_assign(
		__entry->id = conn->id;
		__entry->length = hdr->data_length;
		__entry->remaining = hdr->remaining_length;
		__entry->send_credits = conn->credits.send;
		__entry->recv_credits = conn->credits.peer;
		__entry->requested = hdr->credits_requested;
		__entry->granted = hdr->credits_granted;
		__entry->flags = hdr->flags;
	),
	TP_printk("id=%u length=%u remaining=%u requested=%u granted=%u flags=%#x send_credits=%u recv_credits=%u",
		  __entry->id, __entry->length, __entry->remaining,
		  __entry->requested, __entry->granted, __entry->flags,
		  __entry->send_credits, __entry->recv_credits)
);

DEFINE_EVENT(smbdirect_fragment, smbdirect_send,
	TP_PROTO(const struct smbdirect_conn *conn,
		 const struct smbdirect_header *hdr),
	TP_ARGS(conn, hdr)
);

DEFINE_EVENT(smbdirect_fragment, smbdirect_recv,
	TP_PROTO(const struct smbdirect_conn *conn,
		 const struct smbdirect_header *hdr),
	TP_ARGS(conn, hdr)
);

TRACE_EVENT(smbdirect_credit_wait,
	TP_PROTO(const struct smbdirect_conn *conn),
	TP_ARGS(conn),
	TP_STRUCT__entry(
		__field(u32, id)
		__field(u32, send_credits)
		__field(u32, recv_credits)
	),
	TP_fast_assign(
		__entry->id = conn->id;
		__entry->send_credits = conn->credits.send;
		__entry->recv_credits = conn->credits.peer;
	),
	TP_printk("id=%u send_credits=%u recv_credits=%u", __entry->id,
		  __entry->send_credits, __entry->recv_credits)
);

TRACE_EVENT(smbdirect_register,
	TP_PROTO(u32 id, u32 token, u32 length, unsigned int access),
	TP_ARGS(id, token, length, access),
	TP_STRUCT__entry(
		__field(u32, id)
		__field(u32, token)
		__field(u32, length)
		__field(bool, readable)
		__field(bool, writable)
	),
	TP_fast_assign(
		__entry->id = id;
		__entry->token = token;
		__entry->length = length;
		__entry->readable = access & SMBDIRECT_REMOTE_READ;
		__entry->writable = access & SMBDIRECT_REMOTE_WRITE;
	),
	TP_printk("id=%u token=%#x length=%u access=%s%s", __entry->id,
		  __entry->token, __entry->length, __entry->readable ? "r" : "",
		  __entry->writable ? "w" : "")
);

TRACE_EVENT(smbdirect_invalidate,
	TP_PROTO(u32 id, u32 token, bool remote),
	TP_ARGS(id, token, remote),
	TP_STRUCT__entry(
		__field(u32, id)
		__field(u32, token)
		__field(bool, remote)
	),
	TP_fast_assign(
		__entry->id = id;
		__entry->token = token;
		__entry->remote = remote;
	),
	TP_printk("id=%u token=%#x by=%s", __entry->id, __entry->token,
		  __entry->remote ? "peer" : "us")
);

TRACE_EVENT(smbdirect_transfer,
	TP_PROTO(u32 id, bool read, u32 length, unsigned int count, int error),
	TP_ARGS(id, read, length, count, error),
	TP_STRUCT__entry(
		__field(u32, id)
		__field(u32, length)
		__field(u32, count)
		__field(int, error)
		__field(bool, read)
	),
	TP_fast_assign(
		__entry->id = id;
		__entry->length = length;
		__entry->count = count;
		__entry->error = error;
		__entry->read = read;
	),
	TP_printk("id=%u op=%s length=%u descriptors=%u error=%d", __entry->id,
		  __entry->read ? "read" : "write", __entry->length,
		  __entry->count, __entry->error)
);

#endif /* _SMBDIRECT_TRACE_H */

/* A bare "." would be looked for in the kernel's include folders first. */
#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH ../smbdirect/core
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>

// SPDX-License-Identifier: GPL-2.0
/* A connection's dealings with the RDMA connection manager, in either role. */

#include <rdma/ib_cm.h>

#include "../compat.h"
#include "../core/device.h"
#include "../core/internals.h"
#include "../core/quirks.h"
#include "../core/tuning.h"
#include "../data/path.h"
#include "../data/queue.h"
#include "../data/transfer.h"
#include "../protocol/depths.h"
#include "cm.h"
#include "handshake.h"
#include "route.h"

/* One less than the most, which rxe takes as no limit. */
#define RETRY_COUNT	6

/* A try lasts this long, doubled as often as the ACK time-out says. RoCE's is 17 or 18. */
#define ACK_UNIT_NS	4096
#define USUAL_ACK_TIMEOUT	18

struct rdma_cm_id *smbdirect_cm_create_id(struct net *net,
					  rdma_cm_event_handler handler,
					  void *context, enum smbdirect_fabric fabric)
{
	struct rdma_cm_id *id;
	int ret;

	id = rdma_create_id(net, handler, context, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return id;

	ret = rdma_set_afonly(id, 1);
	if (!ret && fabric != SMBDIRECT_FABRIC_ANY)
		ret = rdma_restrict_node_type(id, fabric == SMBDIRECT_FABRIC_IB ?
					      RDMA_NODE_IB_CA : RDMA_NODE_RNIC);
	if (ret) {
		rdma_destroy_id(id);
		return ERR_PTR(ret);
	}
	return id;
}

/*
 * The connection manager lets a device's removal go on before it drops the id's
 * GID entry, whose table may then be gone. So hold the removal up for that long.
 */
void smbdirect_cm_destroy_id(struct rdma_cm_id *id)
{
	struct ib_device *device = READ_ONCE(id->device);
	bool held = device && ib_device_try_get(device);

	rdma_destroy_id(id);
	if (held)
		ib_device_put(device);
}

static void copy_route(struct smbdirect_conn *conn)
{
	struct sa_path_rec *path = smbdirect_id_path(conn->cm_id);

	lockdep_assert_held(&conn->lock);
	conn->local = smbdirect_id_local(conn->cm_id);
	conn->peer = smbdirect_id_peer(conn->cm_id);
	conn->params.tos = conn->options.tos;
	if (path) {
		conn->params.path_mtu = max(ib_mtu_enum_to_int(path->mtu), 0);
		if (!conn->options.tos || !sa_path_is_roce(path))
			conn->params.tos = path->traffic_class;
	}
}

/* The ACK time-out with which the device's tries outlast @seconds, or 0 if its own will do. */
static u8 ack_timeout_for(unsigned int seconds)
{
	u64 units = DIV_ROUND_UP_ULL((u64)seconds * NSEC_PER_SEC, (RETRY_COUNT + 1) * ACK_UNIT_NS);

	return units > BIT(USUAL_ACK_TIMEOUT - 1) ? order_base_2(units) : 0;
}

/* Notes the device and addresses that the connection manager has chosen. */
void smbdirect_cm_bind_device(struct smbdirect_conn *conn)
{
	u8 ack_timeout = ack_timeout_for(smbdirect_tuning_outage());
	struct ib_device *device = conn->cm_id->device;

	conn->quirks = smbdirect_quirks_of(device);
	ack_timeout = max(ack_timeout, conn->quirks->ack_timeout);
	if (ack_timeout)
		rdma_set_ack_timeout(conn->cm_id, ack_timeout);

	guard(spinlock_irq)(&conn->lock);
	conn->device = device;
	conn->params.fabric = smbdirect_device_fabric(device);
	conn->params.path_timeout = smbdirect_tuning_path_timeout(conn->params.fabric);
	strscpy(conn->device_name, device->name, sizeof(conn->device_name));
	copy_route(conn);
	smbdirect_conn_advance(conn, SMBDIRECT_CONNECTING);
}

static struct smbdirect_depths our_depths(const struct smbdirect_conn *conn)
{
	return (struct smbdirect_depths) {
		.ird = conn->params.responder_resources,
		.ord = conn->params.initiator_depth,
	};
}

static void set_our_depths(struct smbdirect_conn *conn, struct smbdirect_depths ours)
{
	conn->params.responder_resources = ours.ird;
	conn->params.initiator_depth = ours.ord;
}

/* An event gives the peer's depths as ours would have to be to match them. */
static struct smbdirect_depths peer_depths(const struct rdma_conn_param *param)
{
	return (struct smbdirect_depths) {
		.ird = param->initiator_depth,
		.ord = param->responder_resources,
	};
}

/* @header is NULL, or room for the read depths, which are then sent in it. */
void smbdirect_cm_param(const struct smbdirect_conn *conn,
			struct rdma_conn_param *param, void *header)
{
	struct smbdirect_depths depths = our_depths(conn);

	/* No receiver-not-ready retries: a credit is always a posted receive. */
	*param = (struct rdma_conn_param) {
		.responder_resources = depths.ird,
		.initiator_depth = depths.ord,
		.retry_count = RETRY_COUNT,
	};
	if (header) {
		smbdirect_depths_encode(header, depths);
		param->private_data = header;
		param->private_data_len = SMBDIRECT_DEPTHS_SIZE;
	}
}

/* Returns whether the reply needs the depths in its private data, or an error. */
int smbdirect_cm_take_request(struct smbdirect_conn *conn,
			      const struct rdma_conn_param *param)
{
	struct smbdirect_depths peer = peer_depths(param), ours = our_depths(conn);
	u8 max_ird = min_t(u32, conn->device->attrs.max_qp_rd_atom, U8_MAX);
	int ret = SMBDIRECT_DEPTHS_NO_HEADER;

	if (conn->params.fabric == SMBDIRECT_FABRIC_IWARP)
		ret = smbdirect_depths_accept_iwarp(&ours, max_ird, peer, param->private_data,
						    param->private_data_len);
	else
		smbdirect_depths_agree(&ours, peer);
	if (ret < 0)
		return smbdirect_fail(conn, -EPROTO, SMBDIRECT_CAUSE_PROTOCOL,
				      "IRD in the private data is 0");

	/* Not every driver obeys depths that its own handshake did not carry. */
	if (ret == SMBDIRECT_DEPTHS_HEADER_DIFFERS)
		conn->transfers->reads = ours.ord;
	set_our_depths(conn, ours);
	conn->path->peer_answers_reads = (peer.ird || ret) && ours.ord;
	return ret;
}

static int ready_qp_with_tos(struct smbdirect_conn *conn, const struct rdma_conn_param *reply)
{
	enum ib_qp_state state;
	int mask, ret = 0;

	for (state = IB_QPS_INIT; !ret && state <= IB_QPS_RTS; state++) {
		struct ib_qp_attr attr = { .qp_state = state };

		ret = rdma_init_qp_attr(conn->cm_id, &attr, &mask);
		rdma_ah_retrieve_grh(&attr.ah_attr)->traffic_class = conn->params.tos;
		attr.max_dest_rd_atomic = reply->responder_resources;
		attr.max_rd_atomic = reply->initiator_depth;
		if (!ret)
			ret = ib_modify_qp(conn->qp, &attr, mask);
	}
	return ret;
}

/* In the request's handler, so no event comes meanwhile. */
int smbdirect_cm_accept(struct smbdirect_conn *conn, struct rdma_conn_param *reply)
{
	struct sa_path_rec *path = smbdirect_id_path(conn->cm_id);
	struct ib_qp *qp;
	int ret;

	if (!path || path->traffic_class == conn->params.tos)
		return rdma_accept(conn->cm_id, reply);

	ret = ready_qp_with_tos(conn, reply);
	if (ret)
		return ret;
	qp = smbdirect_id_swap_qp(conn->cm_id, NULL);
	reply->qp_num = qp->qp_num;
	ret = rdma_accept(conn->cm_id, reply);
	smbdirect_id_swap_qp(conn->cm_id, qp);
	return ret;
}

static void take_accepted_depths(struct smbdirect_conn *conn,
				 const struct rdma_conn_param *param)
{
	struct smbdirect_depths peer = peer_depths(param), ours = our_depths(conn);
	struct smbdirect_depths header;

	lockdep_assert_held(&conn->lock);
	if (conn->params.fabric == SMBDIRECT_FABRIC_IB) {
		smbdirect_depths_agree(&ours, peer);
	} else {
		/* Most iWARP drivers report the pair the other way round, or not at all. */
		if (!conn->quirks->reports_peer_depths)
			swap(peer.ird, peer.ord);
		if (peer.ird || peer.ord)
			smbdirect_depths_agree(&ours, peer);
		if (smbdirect_depths_decode(&header, param->private_data,
					    param->private_data_len)) {
			/* [MS-SMBD] 6.1 has our limit in the first word, and 6.2 in the second. */
			u8 limit = header.ord ? min(header.ird, header.ord) : header.ird;

			/* The device has not seen the header, so we must count. */
			if (limit < ours.ord)
				conn->transfers->reads = limit;
			ours.ord = min(ours.ord, limit);
			smbdirect_depths_agree(&ours, header);
			peer = header;
		}
	}
	conn->path->peer_answers_reads = peer.ird && ours.ord;
	set_our_depths(conn, ours);
}

static void note_cm_event(struct smbdirect_conn *conn, const struct rdma_cm_event *event)
{
	guard(spinlock_irq)(&conn->lock);
	if (conn->cm_events & BIT(event->event))
		return;

	conn->cm_events |= BIT(event->event);
	if (event->event == RDMA_CM_EVENT_ESTABLISHED) {
		if (!conn->passive) {
			take_accepted_depths(conn, &event->param.conn);
			copy_route(conn);
		}
		smbdirect_conn_advance(conn, SMBDIRECT_NEGOTIATING);
	}
	smbdirect_handshake_progress(conn);
}

static void note_rejection(struct smbdirect_conn *conn, int status)
{
	/* A listener that has not seen the handshake end leaves by rejecting. */
	if (conn->passive || conn->cm_events & BIT(RDMA_CM_EVENT_ESTABLISHED))
		smbdirect_fail(conn, -ECONNRESET, SMBDIRECT_CAUSE_PEER_CLOSED,
			       "the peer gave up before it was connected");
	else if (conn->params.fabric == SMBDIRECT_FABRIC_IB &&
		 status == IB_CM_REJ_INVALID_SERVICE_ID)
		smbdirect_route_fail(conn, -ECONNREFUSED);
	else
		smbdirect_fail(conn, -ECONNREFUSED, SMBDIRECT_CAUSE_REFUSED,
			       "the peer turned the connection down (%s)",
			       rdma_reject_msg(conn->cm_id, status));
}

static void note_unreachable(struct smbdirect_conn *conn, const struct rdma_cm_event *event)
{
	/* Once it is up, a RoCE client hears this only if its neighbour entry has changed. */
	if (event->event == RDMA_CM_EVENT_UNREACHABLE && !conn->passive &&
	    conn->cm_events & BIT(RDMA_CM_EVENT_ESTABLISHED))
		smbdirect_fail(conn, -EHOSTUNREACH, SMBDIRECT_CAUSE_DEVICE_REMOVED,
			       "the peer's MAC address changed, as after a failover or a migration");
	else
		smbdirect_route_fail(conn, event->status < 0 ? event->status : -EHOSTUNREACH);
}

/* Always returns 0: only the teardown destroys the id. */
int smbdirect_cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct smbdirect_conn *conn = id->context;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
	case RDMA_CM_EVENT_ESTABLISHED:
		note_cm_event(conn, event);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
		/* The connecting thread has more time to give. */
		if (event->status == -ETIMEDOUT) {
			note_cm_event(conn, event);
			break;
		}
		fallthrough;
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_UNREACHABLE:
		note_unreachable(conn, event);
		break;
	case RDMA_CM_EVENT_REJECTED:
		note_rejection(conn, event->status);
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		scoped_guard(spinlock_irq, &conn->lock)
			smbdirect_queue_blame_path(conn);
		smbdirect_fail(conn, -ECONNRESET, SMBDIRECT_CAUSE_PEER_CLOSED,
			       "the peer closed the connection");
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		smbdirect_fail(conn, -ENODEV, SMBDIRECT_CAUSE_DEVICE_REMOVED,
			       "the RDMA device was removed");
		break;
	case RDMA_CM_EVENT_ADDR_CHANGE:
		smbdirect_fail(conn, -ENETDOWN, SMBDIRECT_CAUSE_DEVICE_REMOVED,
			       "the local address moved to another device");
		break;
	default:
		break;
	}
	return 0;
}

// SPDX-License-Identifier: GPL-2.0
/* Connection manager events, held back or made up. */

#include <linux/xarray.h>

#include "wrappers.h"

struct endpoint {
	struct rdma_cm_id *id;
	rdma_cm_event_handler handler;
	enum seam_side side;
	struct mutex lock;	/* one event at a time, real or not */
	bool closing;
	bool holding;
	bool as_cxgb4;
	struct rdma_cm_event held;
	u8 private_data[U8_MAX];
};

static DEFINE_XARRAY(endpoints);
static DEFINE_MUTEX(walk_lock);		/* keeps endpoints from being freed */
static rdma_cm_event_handler request_handler;
static unsigned int held_sides;
static enum rdma_cm_event_type held_event;
static __be32 false_peer;

static struct endpoint *track(struct rdma_cm_id *id, rdma_cm_event_handler handler,
			      enum seam_side side)
{
	struct endpoint *end = kzalloc_obj(*end, GFP_KERNEL | __GFP_NOFAIL);

	end->id = id;
	end->handler = handler;
	end->side = side;
	end->closing = side == SEAM_SERVER;	/* until the transport has taken it */
	mutex_init(&end->lock);
	xa_store(&endpoints, seam_key(id), end, GFP_KERNEL | __GFP_NOFAIL);
	seam_add(SEAM_IDS, 1);
	return end;
}

static void forget(struct endpoint *end)
{
	guard(mutex)(&walk_lock);
	/* A new id may have the address already. */
	xa_cmpxchg(&endpoints, seam_key(end->id), end, NULL, 0);
	seam_add(SEAM_HELD_EVENTS, -end->holding);
	seam_add(SEAM_IDS, -1);
	kfree(end);
}

static int on_event(struct rdma_cm_id *id, struct rdma_cm_event *event);

void seam_rename_peers(__be32 address)
{
	WRITE_ONCE(false_peer, address);
}
EXPORT_SYMBOL_GPL(seam_rename_peers);

static int on_request(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct endpoint *end = track(id, NULL, SEAM_SERVER);
	__be32 named = READ_ONCE(false_peer);
	int ret;

	if (named)
		((struct sockaddr_in *)&id->route.addr.dst_addr)->sin_addr.s_addr = named;
	scoped_guard(mutex, &end->lock) {
		ret = request_handler(id, event);
		end->handler = id->event_handler;
		end->closing = ret;
		id->event_handler = on_event;
	}
	if (ret)
		forget(end);
	return ret;
}

static int on_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	const struct rdma_conn_param *param = &event->param.conn;
	struct endpoint *end;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return on_request(id, event);

	end = xa_load(&endpoints, seam_key(id));
	if (!end)	/* one that a wildcard has on each device */
		return request_handler(id, event);

	guard(mutex)(&end->lock);
	/*
	 * Where siw gives our own depths in a reply's event, cxgb4 gives the peer's.
	 * That shows only with a server that does not repeat them in its private data.
	 */
	if (event->event == RDMA_CM_EVENT_ESTABLISHED && end->as_cxgb4) {
		swap(event->param.conn.initiator_depth, event->param.conn.responder_resources);
		event->param.conn.private_data_len = 0;
	}
	if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED)
		end->as_cxgb4 = id->device->ops.driver_id == RDMA_DRIVER_CXGB4;
	if (!(READ_ONCE(held_sides) & end->side) || event->event != held_event || end->holding)
		return end->handler(id, event);

	end->held = *event;
	if (param->private_data)
		end->held.param.conn.private_data =
			memcpy(end->private_data, param->private_data, param->private_data_len);
	end->holding = true;
	seam_add(SEAM_HELD_EVENTS, 1);
	return 0;
}

struct rdma_cm_id *seam_create_id(struct net *net, rdma_cm_event_handler handler,
				  void *context, enum rdma_ucm_port_space ps,
				  enum ib_qp_type type)
{
	struct rdma_cm_id *id;

	if (seam_fails(SEAM_CREATE_ID))
		return ERR_PTR(-ENOMEM);
	id = rdma_create_id(net, on_event, context, ps, type);
	if (!IS_ERR(id))
		track(id, handler, SEAM_CLIENT);
	return id;
}
EXPORT_SYMBOL_GPL(seam_create_id);

void seam_destroy_id(struct rdma_cm_id *id)
{
	struct endpoint *end = xa_load(&endpoints, seam_key(id));

	scoped_guard(mutex, &end->lock)
		end->closing = true;
	rdma_destroy_id(id);
	forget(end);
}
EXPORT_SYMBOL_GPL(seam_destroy_id);

int seam_listen(struct rdma_cm_id *id, int backlog)
{
	struct endpoint *end = xa_load(&endpoints, seam_key(id));

	end->side = SEAM_LISTENER;
	request_handler = end->handler;
	return seam_fails(SEAM_SET_UP_ID) ? -ENOMEM : rdma_listen(id, backlog);
}

enum seam_side seam_side_of(struct rdma_cm_id *id)
{
	struct endpoint *end = xa_load(&endpoints, seam_key(id));

	return end->side;
}

/* Under the endpoint's lock. */
static bool deliver(struct endpoint *end, struct rdma_cm_event *event)
{
	if (end->closing)
		return false;
	if (end->handler(end->id, event))
		seam_violated("the handler of \"%s\" gave away an id that has an owner",
			      rdma_event_msg(event->event));
	return true;
}

void seam_hold_event(unsigned int sides, enum rdma_cm_event_type event)
{
	struct endpoint *end;
	unsigned long key;

	guard(mutex)(&walk_lock);
	held_event = event;
	WRITE_ONCE(held_sides, sides);
	xa_for_each(&endpoints, key, end) {
		guard(mutex)(&end->lock);
		if (!end->holding || sides & end->side)
			continue;
		end->holding = false;
		deliver(end, &end->held);
		seam_add(SEAM_HELD_EVENTS, -1);
	}
}
EXPORT_SYMBOL_GPL(seam_hold_event);

unsigned int seam_inject_event(unsigned int sides, enum rdma_cm_event_type event,
			       int status)
{
	struct rdma_cm_event made = { .event = event, .status = status };
	unsigned int count = 0;
	struct endpoint *end;
	unsigned long key;

	guard(mutex)(&walk_lock);
	xa_for_each(&endpoints, key, end) {
		guard(mutex)(&end->lock);
		if (sides & end->side)
			count += deliver(end, &made);
	}
	return count;
}
EXPORT_SYMBOL_GPL(seam_inject_event);

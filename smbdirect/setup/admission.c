// SPDX-License-Identifier: GPL-2.0
/*
 * Whether a connect request becomes a connection. RDMA passes by the firewall,
 * so this is the only place to say no, and it comes before any queue exists.
 */

#include "../core/allow.h"
#include "../core/budget.h"
#include "../core/failure.h"
#include "../core/internals.h"
#include "../core/tuning.h"
#include "../data/cost.h"
#include "../data/mr_pool.h"
#include "../data/queue.h"
#include "../data/recv.h"
#include "../data/slots.h"
#include "../protocol/negotiate.h"
#include "admission.h"
#include "handshake.h"
#include "lifetime.h"

/* The peer has a say in the sizes, and many small buffers can cost more than a few large. */
static u64 buffers_cost(struct smbdirect_options options)
{
	u64 recv = 0, send = 0;

	for (; options.recv_size >= SMBDIRECT_MIN_RECEIVE_SIZE; options.recv_size /= 2)
		recv = max(recv, smbdirect_recv_cost(&options));
	for (; options.send_size >= SMBDIRECT_MIN_RECEIVE_SIZE; options.send_size /= 2)
		send = max(send, smbdirect_slots_cost(&options));
	return recv + send;
}

/* The most that a connection holds once it has negotiated. */
static u64 reservation(struct ib_device *device, const struct smbdirect_options *options)
{
	return SMBDIRECT_COST_CONSUMER + smbdirect_queue_cost(device, options) +
	       smbdirect_handshake_cost() + buffers_cost(*options) + smbdirect_mrs_cost();
}

static struct smbdirect_conn *try_admit(struct smbdirect_backlog *backlog, struct net *net,
					const struct rdma_cm_id *id,
					struct smbdirect_refusal *refusal)
{
	union smbdirect_addr source = smbdirect_id_source(id);
	struct smbdirect_account account;
	struct smbdirect_options options;
	struct smbdirect_conn *conn;
	int ret;

	ret = smbdirect_backlog_options(backlog, &options);
	if (ret)
		return ERR_PTR(ret);
	smbdirect_tuning_apply(&options);
	if (smbdirect_is_closed())
		return ERR_PTR(smbdirect_refuse(refusal, SMBDIRECT_CAUSE_NOT_ALLOWED,
						"RDMA is blocked by the module parameter 'closed'; run smbdirectctl doctor"));
	if (!smbdirect_allowed(&source))
		return ERR_PTR(smbdirect_refuse(refusal, SMBDIRECT_CAUSE_NOT_ALLOWED,
						"the peer's address is not in allow"));
	ret = smbdirect_budget_admit(&account, net, &source, reservation(id->device, &options),
				     refusal);
	if (ret)
		return ERR_PTR(ret);

	if (smbdirect_backlog_reserve(backlog, account.peer)) {
		ret = smbdirect_refuse(refusal, SMBDIRECT_CAUSE_BACKLOG,
				       "the listener's backlog is %u, and that many have yet to negotiate or be accepted",
				       backlog->limit);
		goto err_account;
	}
	conn = smbdirect_conn_alloc(net, &options, &account);
	if (conn)
		return conn;

	ret = -ENOMEM;
	smbdirect_backlog_unreserve(backlog);
err_account:
	smbdirect_budget_close(&account);
	return ERR_PTR(ret);
}

/* Returns a new connection with a place reserved in @backlog, or an ERR_PTR(). */
struct smbdirect_conn *smbdirect_admit(struct smbdirect_backlog *backlog, struct net *net,
				       const struct rdma_cm_id *id)
{
	struct smbdirect_refusal refusal;
	struct smbdirect_conn *conn;

	conn = try_admit(backlog, net, id, &refusal);
	if (conn == ERR_PTR(-ENOMEM))
		smbdirect_refuse(&refusal, SMBDIRECT_CAUSE_LOW_MEMORY,
				 "cannot allocate a connection");
	else if (conn != ERR_PTR(-EBUSY))
		return conn;

	smbdirect_failure_report_refusal(net, id, &refusal);
	smbdirect_backlog_count_refusal(backlog);
	return conn;
}

// SPDX-License-Identifier: GPL-2.0
/* Telling the administrator why a connection failed: once, and only then. */

#include <linux/ratelimit.h>
#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "conn.h"
#include "device.h"
#include "failure.h"
#include "internals.h"
#include "pernet.h"

const char * const smbdirect_cause_names[SMBDIRECT_CAUSES] = {
	[SMBDIRECT_CAUSE_NO_DEVICE] = "no-device",
	[SMBDIRECT_CAUSE_UNUSABLE_DEVICE] = "unusable-device",
	[SMBDIRECT_CAUSE_LINK_DOWN] = "link-down",
	[SMBDIRECT_CAUSE_NO_ROUTE] = "no-route",
	[SMBDIRECT_CAUSE_UNREACHABLE] = "unreachable",
	[SMBDIRECT_CAUSE_NO_LISTENER] = "no-listener",
	[SMBDIRECT_CAUSE_REFUSED] = "refused",
	[SMBDIRECT_CAUSE_VERSION] = "version",
	[SMBDIRECT_CAUSE_NEGOTIATE_TIMEOUT] = "negotiate-timeout",
	[SMBDIRECT_CAUSE_KEEPALIVE_TIMEOUT] = "keepalive-timeout",
	[SMBDIRECT_CAUSE_CREDIT_TIMEOUT] = "credit-timeout",
	[SMBDIRECT_CAUSE_PACKET_LOSS] = "packet-loss",
	[SMBDIRECT_CAUSE_PROTOCOL] = "protocol",
	[SMBDIRECT_CAUSE_PEER_CLOSED] = "peer-closed",
	[SMBDIRECT_CAUSE_DEVICE_REMOVED] = "device-removed",
	[SMBDIRECT_CAUSE_RDMA_ERROR] = "rdma-error",
	[SMBDIRECT_CAUSE_LOCAL_ERROR] = "local-error",
	[SMBDIRECT_CAUSE_ABORTED] = "aborted",
	[SMBDIRECT_CAUSE_DISCONNECTED] = "disconnected",
	[SMBDIRECT_CAUSE_NOT_ALLOWED] = "not-allowed",
	[SMBDIRECT_CAUSE_BACKLOG] = "backlog",
	[SMBDIRECT_CAUSE_MAX_CONNECTIONS] = "max-connections",
	[SMBDIRECT_CAUSE_MAX_CONNECTIONS_PER_PEER] = "max-connections-per-peer",
	[SMBDIRECT_CAUSE_MAX_MEMORY] = "max-memory",
	[SMBDIRECT_CAUSE_LOW_MEMORY] = "low-memory",
};

static bool is_routine(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (conn->cause == SMBDIRECT_CAUSE_SHUTDOWN)
		return true;
	if (conn->stage == SMBDIRECT_CONNECTED)
		return conn->cause == SMBDIRECT_CAUSE_PEER_CLOSED;
	return conn->quiet && conn->stage < SMBDIRECT_NEGOTIATING;
}

/* A server's consumer may turn any number of strangers away. */
static enum smbdirect_failure_kind kind_of(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (conn->passive &&
	    (conn->stage < SMBDIRECT_CONNECTED || conn->cause == SMBDIRECT_CAUSE_ABORTED))
		return SMBDIRECT_FAILURE_UNNEGOTIATED;
	return SMBDIRECT_FAILURE_ORDINARY;
}

static bool describe_failure(struct smbdirect_conn *conn, struct smbdirect_failure *failure)
{
	guard(spinlock_irq)(&conn->lock);
	if (is_routine(conn))
		return false;

	*failure = (struct smbdirect_failure) {
		.id = conn->id,
		.error = conn->error,
		.time = ktime_get_real_seconds(),
		.count = 1,
		.kind = kind_of(conn),
		.passive = conn->passive,
		.stage = smbdirect_state_name(conn->stage),
		.cause = conn->cause,
		.local = conn->local,
		.peer = conn->peer,
	};
	strscpy(failure->device, conn->device_name, sizeof(failure->device));
	strscpy(failure->reason, conn->reason, sizeof(failure->reason));
	return true;
}

/*
 * An open connection is not told that its link or its address has gone. It
 * times out, or its requests are flushed as if the peer had left.
 */
static void blame_link(struct smbdirect_conn *conn)
{
	struct net_device *netdev;
	union smbdirect_addr local;

	scoped_guard(spinlock_irq, &conn->lock) {
		if (!conn->device || (conn->error != -ETIMEDOUT && !conn->unexplained))
			return;
		local = conn->local;
	}
	if (smbdirect_addr_is_any(&local))
		return;
	netdev = smbdirect_netdev_by_addr(conn->net, &local);

	guard(spinlock_irq)(&conn->lock);
	if (!netdev) {
		conn->cause = SMBDIRECT_CAUSE_DEVICE_REMOVED;
		strscpy(conn->reason, "the local address was removed", sizeof(conn->reason));
	} else if (!netif_running(netdev) || !netif_carrier_ok(netdev)) {
		conn->cause = SMBDIRECT_CAUSE_LINK_DOWN;
		snprintf(conn->reason, sizeof(conn->reason), "the link on %s is down",
			 netdev->name);
	}
	dev_put(netdev);
}

/* Each kind has a rate of its own, so that strangers cannot silence the others. */
static bool may_log(enum smbdirect_failure_kind kind)
{
	static DEFINE_RATELIMIT_STATE(ordinary, DEFAULT_RATELIMIT_INTERVAL,
				      DEFAULT_RATELIMIT_BURST);
	static DEFINE_RATELIMIT_STATE(unnegotiated, DEFAULT_RATELIMIT_INTERVAL,
				      DEFAULT_RATELIMIT_BURST);
	static DEFINE_RATELIMIT_STATE(refused, 60 * HZ, DEFAULT_RATELIMIT_BURST);
	static struct ratelimit_state * const rates[] = {
		[SMBDIRECT_FAILURE_ORDINARY] = &ordinary,
		[SMBDIRECT_FAILURE_UNNEGOTIATED] = &unnegotiated,
		[SMBDIRECT_FAILURE_REFUSED] = &refused,
	};

	return ___ratelimit(rates[kind], KBUILD_MODNAME);
}

static void publish_failure(struct net *net, const struct smbdirect_failure *failure)
{
	if (smbdirect_pernet_add_failure(net, failure) && may_log(failure->kind))
		pr_warn("smbdirect: connection %s %pISpc %s while %s: %s: %*pEhp\n",
			failure->passive ? "from" : "to", &failure->peer,
			failure->kind == SMBDIRECT_FAILURE_REFUSED ? "refused" : "failed",
			failure->stage, smbdirect_cause_names[failure->cause],
			(int)strlen(failure->reason), failure->reason);
}

void smbdirect_failure_report(struct smbdirect_conn *conn)
{
	struct smbdirect_failure failure;

	blame_link(conn);
	if (describe_failure(conn, &failure))
		publish_failure(conn->net, &failure);
}

/* Fills in @refusal, and returns -EBUSY. */
int smbdirect_refuse(struct smbdirect_refusal *refusal, enum smbdirect_cause cause,
		     const char *fmt, ...)
{
	va_list args;

	refusal->cause = cause;
	va_start(args, fmt);
	vsnprintf(refusal->reason, sizeof(refusal->reason), fmt, args);
	va_end(args);
	return -EBUSY;
}

/* @id is the request's. */
void smbdirect_failure_report_refusal(struct net *net, const struct rdma_cm_id *id,
				      const struct smbdirect_refusal *refusal)
{
	struct smbdirect_failure failure = {
		.id = smbdirect_next_id(),
		.error = -ECONNREFUSED,
		.time = ktime_get_real_seconds(),
		.count = 1,
		.kind = SMBDIRECT_FAILURE_REFUSED,
		.passive = true,
		.stage = smbdirect_state_name(SMBDIRECT_CONNECTING),
		.cause = refusal->cause,
		.local = smbdirect_id_local(id),
		.peer = smbdirect_id_source(id),
	};

	strscpy(failure.device, id->device->name, sizeof(failure.device));
	strscpy(failure.reason, refusal->reason, sizeof(failure.reason));
	publish_failure(net, &failure);
}

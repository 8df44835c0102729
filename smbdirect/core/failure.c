// SPDX-License-Identifier: GPL-2.0
/* Telling the administrator why a connection failed: once, and only then. */

#include <linux/slab.h>
#include <linux/timekeeping.h>

#include "conn.h"
#include "device.h"
#include "failure.h"
#include "pernet.h"

static const char * const cause_names[] = {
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
};

static bool is_routine(const struct smbdirect_conn *conn)
{
	lockdep_assert_held(&conn->lock);
	if (conn->cause == SMBDIRECT_CAUSE_SHUTDOWN)
		return true;
	if (conn->redial && conn->error == -EADDRINUSE)
		return true;
	if (conn->stage == SMBDIRECT_CONNECTED)
		return conn->cause == SMBDIRECT_CAUSE_PEER_CLOSED;
	return conn->quiet && conn->stage < SMBDIRECT_NEGOTIATING;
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
		.passive = conn->passive,
		.stage = smbdirect_state_name(conn->stage),
		.cause = cause_names[conn->cause],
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

void smbdirect_failure_report(struct smbdirect_conn *conn)
{
	struct smbdirect_failure failure;

	blame_link(conn);
	if (!describe_failure(conn, &failure))
		return;

	pr_warn_ratelimited("smbdirect: connection %s %pISpc failed while %s: %s: %*pEhp\n",
			    failure.passive ? "from" : "to", &failure.peer, failure.stage,
			    failure.cause, (int)strlen(failure.reason), failure.reason);
	smbdirect_pernet_add_failure(conn->net, &failure);
}

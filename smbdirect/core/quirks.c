// SPDX-License-Identifier: GPL-2.0
/* The only file that knows one driver from another. */

#include "quirks.h"

static const struct {
	enum rdma_driver_id driver;
	struct smbdirect_quirks quirks;
} drivers[] = {
	{ RDMA_DRIVER_BNXT_RE, {
		/* The driver padded such WRs for the first cards, and no longer does. */
		.needs_an_sge = true,
	} },
	{ RDMA_DRIVER_CXGB4, {
		/* connect_reply_upcall() swaps them, where siw and irdma do not. */
		.reports_peer_depths = true,
	} },
	{ RDMA_DRIVER_HNS, {
		/* set_rc_opcode() refuses it. */
		.lacks_local_inv = true,
	} },
	{ RDMA_DRIVER_IRDMA, {
		/* irdma_get_pble() may give it two levels, and its REG_MR describes one. */
		.max_mr_pages = 512,
	} },
	{ RDMA_DRIVER_OCRDMA, {
		/* ocrdma_build_reg() subtracts the first page's bus address from it. */
		.needs_true_iova = true,
	} },
	{ RDMA_DRIVER_QEDR, {
		/* qedr_chk_if_fmr() counts in it, even after qedr_dereg_mr() has freed it. */
		.touches_mr_late = true,
	} },
	{ RDMA_DRIVER_RXE, {
		/* rxe_udp_encap_recv() finds the device by the packet's last interface. */
		.only_beneath_vlans = true,
		/* req_retry() rewinds to the oldest WR that has not completed. */
		.replays_reg_mr = true,
		/* 1.07 s for each try: its round trips are a general-purpose network's. */
		.ack_timeout = 18,
		/* It seldom acknowledges inside a Write, which stalls its small window. */
		.max_write_pages = 32,
		/* It builds all of a Read's packets before it delivers one. */
		.max_read_pages = 16,
		.cheap_mrs = true,
	} },
	{ RDMA_DRIVER_SIW, {
		/* It finishes a Read response, and takes an rkey ahead of its REG_MR. */
		.weak_remote_invalidation = true,
		/* It splices them into the socket, unless they are slab. */
		.keeps_unsignalled_pages = true,
		/* Once TCP has taken it. */
		.completes_early = true,
		/* In CLOSING, the move to ERROR no longer flushes the ORQ. */
		.close_strands_reads = true,
		/* siw_accept() answers before it watches the socket. */
		.overlooks_first_message = true,
		/* siw_connect() uses a blocking socket, from sock_create(). */
		.connect_blocks = true,
		.uses_task_netns = true,
		.cheap_mrs = true,
	} },
};

const struct smbdirect_quirks *smbdirect_quirks_of(const struct ib_device *device)
{
	static const struct smbdirect_quirks none;
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(drivers); i++)
		if (drivers[i].driver == device->ops.driver_id)
			return &drivers[i].quirks;
	return &none;
}

/*
 * The kernel seldom posts inline data, so most drivers' code for it is untried, and
 * some is broken: bnxt_re sends no bytes, hns lets the next WR overwrite the last
 * few, and siw fails the QP for a Send with Invalidate. SMC-R relies on mlx5's. A
 * driver without an id, such as the tests' model, is taken at its word.
 */
bool smbdirect_quirks_allow_inline(const struct ib_device *device)
{
	return device->ops.driver_id == RDMA_DRIVER_MLX5 ||
	       device->ops.driver_id == RDMA_DRIVER_UNKNOWN;
}

#define NAMED(member)	{ #member, quirks->member }

/* Names those that are set, with commas between. */
void smbdirect_quirks_show(struct seq_file *m, const struct smbdirect_quirks *quirks)
{
	const struct {
		const char *name;
		bool set;
	} all[] = {
		NAMED(needs_true_iova), NAMED(only_beneath_vlans),
		NAMED(replays_reg_mr), NAMED(lacks_local_inv),
		NAMED(weak_remote_invalidation), NAMED(keeps_unsignalled_pages),
		NAMED(completes_early), NAMED(close_strands_reads),
		NAMED(overlooks_first_message), NAMED(connect_blocks),
		NAMED(uses_task_netns), NAMED(ack_timeout),
		NAMED(max_write_pages), NAMED(max_read_pages),
		NAMED(touches_mr_late), NAMED(max_mr_pages),
		NAMED(reports_peer_depths), NAMED(needs_an_sge),
		NAMED(cheap_mrs),
	};
	unsigned int i, shown = 0;

	for (i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i].set)
			seq_printf(m, "%s%s", shown++ ? "," : "", all[i].name);
}

/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_QUIRKS_H
#define _SMBDIRECT_CORE_QUIRKS_H

#include <linux/seq_file.h>
#include <rdma/ib_verbs.h>

/* How a driver departs from the verbs. All zero is one that does not. */
struct smbdirect_quirks {
	/* It misplaces a region whose address is not the bus address. */
	bool needs_true_iova;
	/* It gets no packets through an interface above its own, a VLAN apart. */
	bool only_beneath_vlans;
	/* Retransmitting runs again each REG_MR that has not completed. */
	bool replays_reg_mr;
	/* It has REG_MR, but no LOCAL_INV. */
	bool lacks_local_inv;
	/* It touches an MR when a completion passes its REG_MR, signalled or not. */
	bool touches_mr_late;
	/* A Send with Invalidate does not lock the peer out for good. */
	bool weak_remote_invalidation;
	/* TCP may read the pages of an unsignalled WR after it has completed. */
	bool keeps_unsignalled_pages;
	/* A Send completes before the peer has it, so that is no measure of the path. */
	bool completes_early;
	/* After an orderly close, the drain leaves unanswered Reads queued. */
	bool close_strands_reads;
	/* A listener can miss the first message until more data comes. */
	bool overlooks_first_message;
	/* rdma_connect() sleeps for as long as TCP tries. */
	bool connect_blocks;
	/* The event for an iWARP reply has the peer's read depths, as on InfiniBand. */
	bool reports_peer_depths;
	/* It may refuse a WR that has no scatter entry, even for no bytes. */
	bool needs_an_sge;
	/* Its sockets are opened in the calling task's network namespace. */
	bool uses_task_netns;
	/* An MR costs no firmware command, so an unused one is not worth keeping. */
	bool cheap_mrs;
	/* For rdma_set_ack_timeout(); 0 leaves it to the subnet manager. */
	u8 ack_timeout;
	/* Larger MRs can go wrong, whatever the device's attributes say. 0 for no limit. */
	u32 max_mr_pages;
	/* Longer WRs are slow. This is tuning; 0 for no limit. */
	u32 max_write_pages;
	u32 max_read_pages;
};

const struct smbdirect_quirks *smbdirect_quirks_of(const struct ib_device *device);
bool smbdirect_quirks_allow_inline(const struct ib_device *device);
void smbdirect_quirks_show(struct seq_file *m, const struct smbdirect_quirks *quirks);

#endif /* _SMBDIRECT_CORE_QUIRKS_H */

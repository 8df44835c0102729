// SPDX-License-Identifier: GPL-2.0
/* Have netfs retry a read whose pieces did not all fail. See cifs-read-gaps.edit. */
#include "cifsglob.h"
#include "cifsproto.h"

/* netfs calls this before a retry, with no piece in flight. A write has a @stream. */
void cifs_close_read_gaps(struct netfs_io_request *rreq, struct netfs_io_stream *stream)
{
	struct netfs_io_subrequest *piece, *last = NULL;
	struct list_head *pieces = &rreq->io_streams[0].subrequests;

	if (stream)
		return;

	guard(spinlock)(&rreq->lock);
	list_for_each_entry(piece, pieces, rreq_link) {
		if (test_bit(NETFS_SREQ_IN_PROGRESS, &piece->flags) ||
		    test_bit(NETFS_SREQ_FAILED, &piece->flags))
			break;
		if (test_bit(NETFS_SREQ_NEED_RETRY, &piece->flags))
			last = piece;
	}
	if (!last)
		return;

	list_for_each_entry(piece, pieces, rreq_link) {
		if (piece == last)
			break;
		if (test_and_set_bit(NETFS_SREQ_NEED_RETRY, &piece->flags))
			continue;
		piece->transferred = 0;
		clear_bit(NETFS_SREQ_HIT_EOF, &piece->flags);
	}
}

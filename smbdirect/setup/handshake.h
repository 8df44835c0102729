/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SETUP_HANDSHAKE_H
#define _SMBDIRECT_SETUP_HANDSHAKE_H

#include "../data/buffer.h"
#include "wakeup.h"

struct smbdirect_handshake {
	struct smbdirect_conn *conn;
	struct smbdirect_buffer in, out;
	struct ib_cqe in_cqe, out_cqe;
	u64 posted_ns;
	u32 length;			/* of the message in @in; under conn->lock */
	bool received;			/* the same */
	struct work_struct answer_work;	/* a listener's child negotiates in it */
	struct smbdirect_wakeup wakeup;
};

void smbdirect_handshake_init(struct smbdirect_conn *conn);
size_t smbdirect_handshake_cost(void);
int smbdirect_handshake_prepare(struct smbdirect_conn *conn);
void smbdirect_handshake_progress(struct smbdirect_conn *conn);
int smbdirect_handshake_request(struct smbdirect_conn *conn);
int smbdirect_handshake_finish(struct smbdirect_conn *conn);
void smbdirect_handshake_stop(struct smbdirect_conn *conn);
void smbdirect_handshake_destroy(struct smbdirect_conn *conn);

#endif /* _SMBDIRECT_SETUP_HANDSHAKE_H */

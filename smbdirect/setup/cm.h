/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_SETUP_CM_H
#define _SMBDIRECT_SETUP_CM_H

#include "../core/conn.h"

int smbdirect_cm_accept(struct smbdirect_conn *conn, struct rdma_conn_param *reply);
int smbdirect_cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event);
struct rdma_cm_id *smbdirect_cm_create_id(struct net *net,
					  rdma_cm_event_handler handler,
					  void *context, enum smbdirect_fabric fabric);
void smbdirect_cm_destroy_id(struct rdma_cm_id *id);
void smbdirect_cm_bind_device(struct smbdirect_conn *conn);
int smbdirect_cm_take_request(struct smbdirect_conn *conn,
			      const struct rdma_conn_param *param);
void smbdirect_cm_param(const struct smbdirect_conn *conn,
			struct rdma_conn_param *param, void *header);

#endif /* _SMBDIRECT_SETUP_CM_H */

/* SPDX-License-Identifier: GPL-2.0 */
/* What the edits make ksmbd call. */
#ifndef _SMBDIRECT_TRANSFORM_KSMBD_H
#define _SMBDIRECT_TRANSFORM_KSMBD_H

#include <linux/types.h>

struct gmac_ids;
struct ksmbd_conn;
struct ksmbd_work;
struct kvec;
struct smb2_hdr;
struct smb2_negotiate_req;
struct smb2_negotiate_rsp;

/* server.c */
__le32 transform_negotiate(struct ksmbd_conn *conn, struct smb2_negotiate_req *req, u32 size);
u32 transform_answer(struct ksmbd_conn *conn, struct smb2_negotiate_rsp *rsp, u32 contexts_size);
int transform_read(struct ksmbd_work *work);
int transform_write(struct ksmbd_work *work);
int transform_protect(struct ksmbd_work *work, void *data, size_t size);
int transform_verify(struct ksmbd_work *work, void *data, size_t size);

/* pipe.c */
int pipe_read_placed(struct ksmbd_work *work, int (*handler)(struct ksmbd_work *work));
int pipe_write_placed(struct ksmbd_work *work, int (*handler)(struct ksmbd_work *work));
void pipe_fetched_data(struct ksmbd_work *work, char **data, size_t *size);

/* gmac.c */
void gmac_negotiate(struct ksmbd_conn *conn, struct smb2_negotiate_req *req, u32 size);
bool gmac_claim_ids(struct ksmbd_conn *conn, struct gmac_ids **ids);
bool gmac_check(const u8 *key, const struct kvec *request, u8 *signature);
void gmac_sign(struct ksmbd_work *work, struct smb2_hdr *hdr);

#endif /* _SMBDIRECT_TRANSFORM_KSMBD_H */

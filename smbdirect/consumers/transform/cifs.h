/* SPDX-License-Identifier: GPL-2.0 */
/* What the edits make cifs call. It needs cifsglob.h. */
#ifndef _SMBDIRECT_TRANSFORM_CIFS_H
#define _SMBDIRECT_TRANSFORM_CIFS_H

struct cifs_io_subrequest;
struct seq_file;

/* offer.c */
unsigned int transform_offer(struct TCP_Server_Info *server, void *request, unsigned int *size);
void transform_agree(struct TCP_Server_Info *server, const struct smb2_neg_context *answer);
const char *transform_obstacle(struct TCP_Server_Info *server, const struct cifs_tcon *tcon);
void transform_record(struct TCP_Server_Info *server, const char *cause);
void transform_give_up(struct TCP_Server_Info *server, const char *cause);
unsigned int transform_io_size(struct cifs_tcon *tcon, unsigned int size);
int transform_show(struct seq_file *m, void *unused);

/* sealed.c */
bool sealed_admits_clear(struct TCP_Server_Info *server, struct mid_q_entry *mid, char *buf);

/* client.c */
int transform_call(struct TCP_Server_Info *server, struct smb_rqst *rqst, mid_receive_t receive,
		   mid_callback_t callback, mid_handle_t handle, struct cifs_io_subrequest *io,
		   int flags, const struct cifs_credits *credits);
struct smb2_hdr *transform_read_done(struct cifs_io_subrequest *io, struct mid_q_entry *mid);
void transform_write_done(struct cifs_io_subrequest *io, struct mid_q_entry *mid);

#endif /* _SMBDIRECT_TRANSFORM_CIFS_H */

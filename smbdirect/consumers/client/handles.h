/* SPDX-License-Identifier: GPL-2.0 */
/* The hooks by which cifs keeps track of the server's file handles. See handles.c. */
#ifndef _SMBDIRECT_CONSUMERS_HANDLES_H
#define _SMBDIRECT_CONSUMERS_HANDLES_H

#include "cifsglob.h"

struct smb2_create_rsp;

/* A handle's life. A name is what cifs keeps in volatile_fid. */
u64 handles_opened(const struct cifs_open_parms *oparms, const __le16 *path,
		   const struct smb_rqst *rqst, const struct kvec *reply);
u64 handles_opened_in_vain(struct cifs_tcon *tcon, struct smb2_create_rsp *rsp);
bool handles_attach(struct cifsFileInfo *cfile);
int handles_closed(u64 name, int rc);
void handles_forget(u64 name, const struct cifsFileInfo *cfile);
void handles_forget_all(const struct cifs_tcon *tcon);

/* A reconnect. */
void handles_lose(struct cifs_tcon *tcon);
void handles_recover(struct cifs_tcon *tcon);
struct cifsFileInfo *handles_next_to_recover(const struct cifs_tcon *tcon, unsigned long *index);
bool handles_is_lost(u64 name);
bool handles_is_durable(u64 name);
bool handles_closing_lost_locks(const struct cifsFileInfo *cfile, const struct file_lock *lock);
u64 handles_server_id(u64 name, bool even_if_lost);
int handles_reopen(u64 name);
int handles_reopen_to_lock(u64 name);
void handles_allow_locks(const struct cifsFileInfo *cfile);
int cifs_reopen_handle(struct cifsFileInfo *cfile);

/* A request's way out. */
bool handles_reconnect_again(__le16 command, struct cifs_tcon *tcon,
			     struct TCP_Server_Info *server, int rc);
int handles_prepare(struct smb_rqst *rqst, int count);
int handles_resolve(struct cifs_ses *ses, struct TCP_Server_Info *server, struct smb_rqst *rqst);
bool handles_name_source(u64 name, char *key);
bool handles_rewind(struct cifsFileInfo *dir, int rc);

/* Make a @call that sends locks, again whenever it finds that the file must be reopened. */
#define handles_locking(cfile, call) ({					\
	int __rc;							\
									\
	while ((__rc = (call)) == -EOPENSTALE) {			\
		__rc = handles_reopen_to_lock((cfile)->fid.volatile_fid); \
		if (__rc)						\
			break;						\
	}								\
	__rc;								\
})

#endif /* _SMBDIRECT_CONSUMERS_HANDLES_H */

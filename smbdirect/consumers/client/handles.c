// SPDX-License-Identifier: GPL-2.0
/*
 * No request of cifs carries a file handle from before a reconnect.
 *
 * cifs passes handles around by value, and a restarted server gives the same
 * values to other files. So cifs never sees the server's volatile ID. It gets a
 * name of ours, which is unique and stays the same when the file is reopened.
 * Every request passes two hooks on its way out:
 *
 *  - handles_prepare() reopens what the request names, if that has been lost;
 *  - handles_resolve() puts in the server's ID. It runs under the connection's
 *    mutex, so no reconnect can come between it and the send.
 *
 * Reads and writes pass only the second, since cifs reopens for them itself.
 */
#include <linux/sched/signal.h>
#include <linux/xarray.h>

#include "../common/smbfsctl.h"
#include "cifsglob.h"
#include "cifsproto.h"
#include "cifs_debug.h"
#include "cifs_unicode.h"
#include "compat.h"
#include "fs_context.h"
#include "handles.h"
#include "smb2pdu.h"
#include "smb2proto.h"

/* A name has this in its upper half, and an index of the table in its lower. */
#define NAME_TAG	0x6e616d65
#define RETRY_MSECS	1000

struct file_id {
	u64 persistent, volatile_id;
} __packed;

/* The table's lock guards the members. Whoever has the handle open keeps it alive. */
struct handle {
	struct cifs_tcon *tcon;
	struct file_id id;
	u64 opened;			/* the epoch of its CREATE; 0 once closed */
	u64 inode_number;		/* 0 if the server gave none */
	bool replaced;			/* its path has led to another file */
	bool durable;			/* the server keeps it through a reconnect */
	bool has_key;			/* as the source of a copy on the server */
	char key[COPY_CHUNK_RES_KEY_SIZE];

	/* cifs reopens the handle of an open file, with its locks. */
	struct cifsFileInfo *cfile;
	bool to_recover;
	bool relock_due;		/* it is open again, but does not have its locks yet */

	/* We reopen those that cifs uses for a moment, and its cached directories. */
	struct mutex reopening;		/* for fid */
	struct cifs_fid fid;
	__le16 *path;
	int access, options;
};

static DEFINE_XARRAY_ALLOC(table);
static u32 next_index;
/* Goes up whenever any share loses its handles. */
static u64 epoch = 1;

static bool is_name(u64 value)
{
	return upper_32_bits(value) == NAME_TAG;
}

static struct handle *find(u64 name)
{
	return is_name(name) ? xa_load(&table, lower_32_bits(name)) : NULL;
}

static bool is_lost(const struct handle *handle)
{
	return handle->opened <= handle->tcon->handles_lost || handle->tcon->need_reconnect;
}

/* Like is_lost(), and tells cifs. It can miss a reconnect that follows an open closely. */
static bool check_lost(struct handle *handle)
{
	if (!is_lost(handle))
		return false;
	if (handle->cfile)
		handle->cfile->invalidHandle = true;
	return true;
}

static void erase(unsigned long index)
{
	struct handle *handle = __xa_erase(&table, index);

	kfree(handle->path);
	kfree(handle);
}

/* Return: the first 8 bytes of a create context's data, or NULL if @reply has none. */
static const void *context_of(const struct kvec *reply, const char *tag)
{
	const struct smb2_create_rsp *rsp = reply->iov_base;
	size_t offset = le32_to_cpu(rsp->CreateContextsOffset);
	size_t left = le32_to_cpu(rsp->CreateContextsLength);
	const char *at = reply->iov_base + offset;

	if (offset > reply->iov_len || left > reply->iov_len - offset)
		return NULL;

	while (left >= sizeof(struct create_context)) {
		const struct create_context *context = (const void *)at;
		size_t name = le16_to_cpu(context->NameOffset), next = le32_to_cpu(context->Next);
		size_t data = le16_to_cpu(context->DataOffset);

		if (name + 4 <= left && data + 8 <= left && !memcmp(at + name, tag, 4))
			return at + data;
		if (!next || next > left)
			break;
		at += next;
		left -= next;
	}
	return NULL;
}

static u64 inode_number_in(const struct kvec *reply)
{
	const void *data = context_of(reply, SMB2_CREATE_QUERY_ON_DISK_ID);
	u64 number = 0;

	if (data)
		memcpy(&number, data, sizeof(number));
	return number;
}

/* A reopen goes by the path. With noserverino, the server's numbers are not to be trusted. */
static bool is_another_file(const struct handle *handle, const struct cifs_sb_info *cifs_sb,
			    const struct kvec *reply)
{
	u64 number = inode_number_in(reply);

	return cifs_sb && cifs_sb->ctx->server_ino && !cifs_sb->mnt_cifs_serverino_autodisabled &&
	       number && handle->inode_number && number != handle->inode_number;
}

static void set_id(struct handle *handle, const struct kvec *reply, u64 opened)
{
	const struct smb2_create_rsp *rsp = reply->iov_base;

	handle->id = (struct file_id){ rsp->PersistentFileId, rsp->VolatileFileId };
	handle->opened = opened;
	if (context_of(reply, SMB2_CREATE_DURABLE_HANDLE_REQUEST))
		handle->durable = true;
	handle->has_key = false;
}

/* The server has opened the file, so it is too late to fail. */
static u64 add(const struct cifs_open_parms *oparms, const __le16 *path,
	       const struct kvec *reply, u64 opened)
{
	struct handle *handle = kzalloc_obj(*handle, GFP_NOFS | __GFP_NOFAIL);
	size_t size = path ? (UniStrnlen((wchar_t *)path, PATH_MAX) + 1) * sizeof(*path) : 0;
	u32 index;

	handle->tcon = oparms->tcon;
	set_id(handle, reply, opened);
	handle->inode_number = inode_number_in(reply);
	mutex_init(&handle->reopening);
	handle->access = oparms->desired_access;
	handle->options = oparms->create_options;
	if (path)
		handle->path = kmemdup(path, size, GFP_NOFS);

	xa_alloc_cyclic(&table, &index, handle, xa_limit_31b, &next_index, GFP_NOFS | __GFP_NOFAIL);
	return (u64)NAME_TAG << 32 | index;
}

/* Return: the name for the handle in @reply. Without a @path, only cifs can reopen it. */
u64 handles_opened(const struct cifs_open_parms *oparms, const __le16 *path,
		   const struct smb_rqst *rqst, const struct kvec *reply)
{
	const struct smb2_create_rsp *rsp = reply->iov_base;
	struct cifs_fid *fid = oparms->fid;
	bool replaced = false;

	scoped_guard(spinlock, &table.xa_lock) {
		struct handle *old = find(fid->volatile_fid);

		if (old && fid == (old->cfile ? &old->cfile->fid : &old->fid)) {
			old->replaced |= is_another_file(old, oparms->cifs_sb, reply);
			replaced = old->replaced;
			if (!replaced) {
				set_id(old, reply, rqst->rq_epoch);
				old->relock_due = old->cfile;
				return fid->volatile_fid;
			}
			old->opened = 0;
		}
	}

	/* The name stays lost, and whatever is sent with it fails with ESTALE. */
	if (replaced) {
		SMB2_close(0, oparms->tcon, 0, add(oparms, NULL, reply, rqst->rq_epoch));
		return fid->volatile_fid;
	}

	/* Our reopen would lose an oplock that the caller goes on to rely on. */
	if (rsp->OplockLevel && !(rsp->FileAttributes & FILE_ATTRIBUTE_DIRECTORY_LE))
		path = NULL;
	return add(oparms, path, reply, rqst->rq_epoch);
}

/* Its opener was interrupted, so it will only be closed. */
u64 handles_opened_in_vain(struct cifs_tcon *tcon, struct smb2_create_rsp *rsp)
{
	struct kvec reply = { .iov_base = rsp, .iov_len = sizeof(*rsp) };
	u64 now;

	scoped_guard(spinlock, &table.xa_lock)
		now = epoch;
	return add(&(struct cifs_open_parms){ .tcon = tcon }, NULL, &reply, now);
}

/* Return: whether this is the file's first open, and not a reopen. */
bool handles_attach(struct cifsFileInfo *cfile)
{
	struct handle *handle;

	guard(spinlock)(&table.xa_lock);
	handle = find(cfile->fid.volatile_fid);
	if (!handle || handle->cfile)
		return !handle;

	handle->cfile = cfile;
	kfree(handle->path);
	handle->path = NULL;
	return true;
}

/* Return: @rc, the result of one attempt to close, or an error that ends the attempts. */
int handles_closed(u64 name, int rc)
{
	struct handle *handle;

	guard(spinlock)(&table.xa_lock);
	handle = find(name);
	if (!handle)
		return rc;

	if (rc && is_lost(handle)) {
		rc = -EBADF;
	} else if (is_interrupt_error(rc)) {
		/* A work item closes it, which can outlive the open file. */
		handle->cfile = NULL;
		return rc;
	} else if (is_replayable_error(rc) || rc == -EBUSY) {
		return rc;
	}

	/* A reopen closes a handle whose reply it cannot parse, and the opener still has it. */
	if (handle->cfile || mutex_is_locked(&handle->reopening))
		handle->opened = 0;
	else
		erase(lower_32_bits(name));
	return rc;
}

void handles_forget(u64 name, const struct cifsFileInfo *cfile)
{
	struct handle *handle;

	guard(spinlock)(&table.xa_lock);
	handle = find(name);
	if (handle && handle->cfile == cfile)
		erase(lower_32_bits(name));
}

void handles_forget_all(const struct cifs_tcon *tcon)
{
	struct handle *handle;
	unsigned long index;

	guard(spinlock)(&table.xa_lock);
	xa_for_each(&table, index, handle)
		if (handle->tcon == tcon)
			erase(index);
}

void handles_lose(struct cifs_tcon *tcon)
{
	struct cifsFileInfo *cfile;
	struct handle *handle;
	unsigned long index;

	guard(spinlock)(&table.xa_lock);
	tcon->handles_lost = epoch++;
	xa_for_each(&table, index, handle) {
		cfile = handle->cfile;
		if (handle->tcon == tcon && cfile &&
		    (!list_empty(&cfile->llist->locks) ||
		     CIFS_CACHE_READ(CIFS_I(d_inode(cfile->dentry)))))
			handle->to_recover = true;
	}
}

/* Return: a file that had locks or a lease, with a reference to it and to its superblock. */
struct cifsFileInfo *handles_next_to_recover(const struct cifs_tcon *tcon, unsigned long *index)
{
	struct cifsFileInfo *cfile;
	struct handle *handle;

	guard(spinlock)(&table.xa_lock);
	xa_for_each_start(&table, *index, handle, *index) {
		cfile = handle->cfile;
		if (handle->tcon != tcon || !handle->to_recover || !cfile)
			continue;

		handle->to_recover = false;
		scoped_guard(spinlock, &cfile->file_info_lock) {
			if (cfile->count && atomic_inc_not_zero(&cfile->dentry->d_sb->s_active)) {
				cifsFileInfo_get_locked(cfile);
				return cfile;
			}
		}
	}
	return NULL;
}

bool handles_is_lost(u64 name)
{
	struct handle *handle;

	guard(spinlock)(&table.xa_lock);
	handle = find(name);
	return handle ? is_lost(handle) : is_name(name);
}

/* If not, a server may ignore the request to resume it, and cifs would not take its locks again. */
bool handles_is_durable(u64 name)
{
	struct handle *handle;

	guard(spinlock)(&table.xa_lock);
	handle = find(name);
	return handle && handle->durable;
}

bool handles_closing_lost_locks(const struct cifsFileInfo *cfile, const struct file_lock *lock)
{
	u64 name = cfile->fid.volatile_fid;

	return glue_lock_flags(lock) & FL_CLOSE && handles_is_lost(name) &&
	       !handles_is_durable(name);
}

u64 handles_server_id(u64 name, bool even_if_lost)
{
	struct handle *handle;

	guard(spinlock)(&table.xa_lock);
	handle = find(name);
	return handle && (even_if_lost || !is_lost(handle)) ? handle->id.volatile_id : NO_FILE_ID;
}

static int reopen_by_path(struct handle *handle, u64 name)
{
	struct cifs_open_parms oparms = {
		.tcon = handle->tcon,
		.path = "",
		.desired_access = handle->access,
		.create_options = handle->options,
		.disposition = FILE_OPEN,
		.fid = &handle->fid,
	};
	u8 oplock = SMB2_OPLOCK_LEVEL_NONE;
	int rc;

	if (mutex_lock_killable(&handle->reopening))
		return -ERESTARTSYS;
	handle->fid.volatile_fid = name;
	rc = handles_is_lost(name) ?
	     SMB2_open(0, &oparms, handle->path, &oplock, NULL, NULL, NULL, NULL) : 0;
	mutex_unlock(&handle->reopening);
	return rc;
}

/* On a hard mount, this waits for the server. The caller must not hold lock_sem to write. */
int handles_reopen(u64 name)
{
	struct handle *handle;

	scoped_guard(spinlock, &table.xa_lock) {
		handle = find(name);
		if (!handle)
			return is_name(name) ? -ESTALE : 0;
		if (handle->replaced)
			return -ESTALE;
		if (!check_lost(handle))
			return 0;
	}

	/* By now, the path of a deleted file can lead to another. */
	if (handle->cfile)
		return glue_is_deleted(handle->cfile) ? -ESTALE : cifs_reopen_handle(handle->cfile);
	return handle->path ? reopen_by_path(handle, name) : -ESTALE;
}

/* A change to its locks before the relock would be refused, or would make the relock fail. */
static bool can_lock(u64 name)
{
	struct handle *handle;

	guard(spinlock)(&table.xa_lock);
	handle = find(name);
	return handle ? !is_lost(handle) && !handle->relock_due : !is_name(name);
}

/* Like handles_reopen(). If another thread has reopened the file, give it time to relock. */
int handles_reopen_to_lock(u64 name)
{
	int rc = handles_reopen(name);

	if (rc || can_lock(name))
		return rc;
	schedule_timeout_killable(1);
	return fatal_signal_pending(current) ? -ERESTARTSYS : 0;
}

/* The caller either holds lock_sem until it has sent the file's locks, or will send none. */
void handles_allow_locks(const struct cifsFileInfo *cfile)
{
	struct handle *handle;

	guard(spinlock)(&table.xa_lock);
	handle = find(cfile->fid.volatile_fid);
	if (handle)
		handle->relock_due = false;
}

#define ID_IN(request, type) ((struct file_id *)((char *)(request) + \
						 offsetof(struct type, PersistentFileId)))

static struct file_id *target_of(const struct smb_rqst *rqst)
{
	struct smb2_pdu *pdu = rqst->rq_iov[0].iov_base;

	switch (pdu->hdr.Command) {
	case SMB2_CLOSE:
		return ID_IN(pdu, smb2_close_req);
	case SMB2_FLUSH:
		return ID_IN(pdu, smb2_flush_req);
	case SMB2_READ:
		return ID_IN(pdu, smb2_read_req);
	case SMB2_WRITE:
		return ID_IN(pdu, smb2_write_req);
	case SMB2_LOCK:
		return ID_IN(pdu, smb2_lock_req);
	case SMB2_IOCTL:
		return ID_IN(pdu, smb2_ioctl_req);
	case SMB2_QUERY_DIRECTORY:
		return ID_IN(pdu, smb2_query_directory_req);
	case SMB2_CHANGE_NOTIFY:
		return ID_IN(pdu, smb2_change_notify_req);
	case SMB2_QUERY_INFO:
		return ID_IN(pdu, smb2_query_info_req);
	case SMB2_SET_INFO:
		return ID_IN(pdu, smb2_set_info_req);
	case SMB2_OPLOCK_BREAK:
		/* The answer to a lease break is longer, and has no handle. */
		if (le16_to_cpu(pdu->StructureSize2) !=
		    sizeof(struct smb2_oplock_break) - sizeof(pdu->hdr))
			return NULL;
		return (void *)pdu + offsetof(struct smb2_oplock_break, PersistentFid);
	default:
		return NULL;
	}
}

static u32 control_code(const struct smb_rqst *rqst)
{
	const struct smb2_ioctl_req *req = rqst->rq_iov[0].iov_base;

	return req->hdr.Command == SMB2_IOCTL ? le32_to_cpu(req->CtlCode) : 0;
}

/* A copy on the server begins its payload with a second file, by its handle or by its key. */
static struct file_id *source_of(const struct smb_rqst *rqst, bool *by_key)
{
	u32 code = control_code(rqst);
	struct file_id *source;

	*by_key = code == FSCTL_SRV_COPYCHUNK || code == FSCTL_SRV_COPYCHUNK_WRITE;
	if ((!*by_key && code != FSCTL_DUPLICATE_EXTENTS_TO_FILE) ||
	    rqst->rq_nvec < 2 || rqst->rq_iov[1].iov_len < COPY_CHUNK_RES_KEY_SIZE)
		return NULL;

	/* A program can pass its own payload through, and must not reach a handle by our name. */
	source = rqst->rq_iov[1].iov_base;
	if (!is_name(target_of(rqst)->volatile_id) || !is_name(source->volatile_id))
		return NULL;
	return source;
}

/* A key is lost with its handle, so cifs gets the name in its place. */
bool handles_name_source(u64 name, char *key)
{
	((struct file_id *)key)->volatile_id = name;
	return is_name(name);
}

static int fetch_key(u64 name)
{
	struct handle *handle;
	u64 opened;
	char *reply;
	u32 size;
	int rc;

	scoped_guard(spinlock, &table.xa_lock) {
		handle = find(name);
		if (!handle || handle->has_key)
			return 0;
		opened = handle->opened;
	}

	rc = SMB2_ioctl(0, handle->tcon, 0, name, FSCTL_SRV_REQUEST_RESUME_KEY, NULL, 0,
			CIFSMaxBufSize, &reply, &size);
	if (!rc && size < sizeof(handle->key))
		rc = -EINVAL;

	scoped_guard(spinlock, &table.xa_lock) {
		if (!rc && handle->opened == opened) {
			memcpy(handle->key, reply, sizeof(handle->key));
			handle->has_key = true;
		}
	}
	kfree_sensitive(reply);
	return rc;
}

static int prepare(const struct smb_rqst *rqst)
{
	const struct smb2_hdr *header = rqst->rq_iov[0].iov_base;
	struct file_id *source, *target;
	bool by_key;
	int rc;

	if (header->ProtocolId != SMB2_PROTO_NUMBER)
		return 0;
	target = target_of(rqst);
	if (!target)
		return 0;

	/* Its sender can hold lock_sem, which a reopen takes. See handles_locking(). */
	if (header->Command == SMB2_LOCK)
		return can_lock(target->volatile_id) ? 0 : -EOPENSTALE;

	/* These mean nothing to a new handle, or are a part of the reopen. */
	if (header->Command == SMB2_CLOSE || header->Command == SMB2_OPLOCK_BREAK ||
	    header->Command == SMB2_QUERY_DIRECTORY ||
	    control_code(rqst) == FSCTL_LMR_REQUEST_RESILIENCY)
		return handles_is_lost(target->volatile_id) ? -ESTALE : 0;

	rc = handles_reopen(target->volatile_id);
	source = source_of(rqst, &by_key);
	if (!rc && source)
		rc = handles_reopen(source->volatile_id);
	if (!rc && source && by_key)
		rc = fetch_key(source->volatile_id);
	return rc;
}

int handles_prepare(struct smb_rqst *rqst, int count)
{
	int rc = 0;

	while (count-- && !rc)
		rc = prepare(rqst++);
	return rc;
}

static bool is_bound(struct cifs_ses *ses, struct TCP_Server_Info *server)
{
	guard(spinlock)(&ses->chan_lock);
	return !cifs_chan_needs_reconnect(ses, server);
}

/* Return: -EAGAIN for the caller to replay, or as prepare(). A read or write has no @ses. */
int handles_resolve(struct cifs_ses *ses, struct TCP_Server_Info *server, struct smb_rqst *rqst)
{
	struct smb2_hdr *header = rqst->rq_iov[0].iov_base;
	struct file_id *source, *target = target_of(rqst);
	struct handle *handle, *from;
	struct cifs_tcon *tcon;
	bool by_key;

	source = source_of(rqst, &by_key);
	scoped_guard(spinlock, &table.xa_lock) {
		rqst->rq_epoch = epoch;
		if (!target || !is_name(target->volatile_id))
			return 0;

		handle = find(target->volatile_id);
		from = source ? find(source->volatile_id) : handle;
		if (!handle || !from || handle->replaced || from->replaced)
			return -ESTALE;
		if (header->Command == SMB2_LOCK && (check_lost(handle) || handle->relock_due))
			return -EOPENSTALE;
		if (check_lost(handle) || check_lost(from) || (source && by_key && !from->has_key))
			return -EAGAIN;

		*target = handle->id;
		if (source && by_key)
			memcpy(rqst->rq_iov[1].iov_base, from->key, sizeof(from->key));
		else if (source)
			*source = from->id;
		tcon = handle->tcon;
	}

	/* Another user's session must not take on the rights of the handle's. */
	if (ses && ses != tcon->ses)
		return 0;

	/* The request can be older than the handle. */
	header->SessionId = cpu_to_le64(tcon->ses->Suid);
	header->Id.SyncId.TreeId = cpu_to_le32(tcon->tid);
	return is_bound(tcon->ses, server) ? 0 : -EAGAIN;
}

/* smb2_reconnect() fails these two even if it succeeds, and their senders do not replay that. */
bool handles_reconnect_again(__le16 command, struct cifs_tcon *tcon,
			     struct TCP_Server_Info *server, int rc)
{
	if (rc != -EAGAIN || (command != SMB2_LOCK && command != SMB2_SET_INFO) ||
	    fatal_signal_pending(current))
		return false;
	if (!tcon->need_reconnect && is_bound(tcon->ses, server))
		return true;
	if (tcon->retry)
		schedule_timeout_killable(msecs_to_jiffies(RETRY_MSECS));
	return tcon->retry;
}

/* Return: whether a listing failed for its handle. If so, the next search begins anew. */
bool handles_rewind(struct cifsFileInfo *dir, int rc)
{
	if (!rc || dir->invalidHandle || !handles_is_lost(dir->fid.volatile_fid))
		return false;

	/* As after a seek backwards, cifs then skips to the position that is wanted. */
	dir->srch_inf.index_of_last_entry = LLONG_MAX;
	return true;
}

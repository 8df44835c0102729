// SPDX-License-Identifier: GPL-2.0
/*
 * After a reconnect, take back the locks and leases of open files at once.
 *
 * cifs by itself waits until it next has to ask the server about a file. Until
 * then another client can take its locks, and it serves reads from a cache that
 * no lease protects. RDMA reconnects where TCP would still wait, so that matters.
 */
#include "cifsglob.h"
#include "cifsproto.h"
#include "cifsfs.h"
#include "compat.h"
#include "handles.h"

struct recovery {
	struct work_struct work;
	const struct cifs_tcon *tcon;	/* only compared, since it may be gone */
};

/* Return: whether the file is open again. If not, nothing of it may be cached, nor any lock. */
static bool reopen(struct cifsFileInfo *cfile)
{
	struct cifsInodeInfo *cinode = CIFS_I(d_inode(cfile->dentry));
	u64 name = cfile->fid.volatile_fid;
	int rc = handles_reopen(name);

	if (!rc && handles_is_lost(name))
		rc = -ESTALE;
	if (!rc)
		return true;

	scoped_guard(spinlock, &cinode->open_file_lock)
		cifs_set_oplock_level(cinode, 0);
	cifs_down_write(&cinode->lock_sem);
	/* The server has not heard of the locks that the file's other opens have cached. */
	if (cinode->can_cache_brlcks)
		tlink_tcon(cfile->tlink)->ses->server->ops->push_mand_locks(cfile);
	cinode->can_cache_brlcks = false;
	if (!list_empty(&cfile->llist->locks))
		pr_warn_ratelimited("a file could not be reopened (%d), and its locks are lost\n",
				    rc);
	up_write(&cinode->lock_sem);
	return false;
}

/* A new lease says nothing of what happened while there was none. */
static void drop_cache(struct cifsFileInfo *cfile)
{
	struct inode *inode = d_inode(cfile->dentry);

	mapping_set_error(inode->i_mapping, filemap_write_and_wait(inode->i_mapping));
	CIFS_I(inode)->time = 0;
	cifs_revalidate_dentry_attr(cfile->dentry);
	cifs_zap_mapping(inode);
}

static void put(struct cifsFileInfo *cfile)
{
	struct super_block *sb = cfile->dentry->d_sb;

	_cifsFileInfo_put(cfile, true, false);
	deactivate_super(sb);
}

/* All locks come first, since writing a file back can take long. */
static void recover_files(struct work_struct *work)
{
	struct recovery *recovery = container_of(work, struct recovery, work);
	struct cifsFileInfo *cfile;
	unsigned long index = 0;
	struct xarray reopened;

	xa_init(&reopened);
	while ((cfile = handles_next_to_recover(recovery->tcon, &index))) {
		if (!reopen(cfile) || xa_insert(&reopened, index, cfile, GFP_NOFS | __GFP_NOFAIL))
			put(cfile);
	}
	xa_for_each(&reopened, index, cfile) {
		drop_cache(cfile);
		put(cfile);
	}
	xa_destroy(&reopened);
	kfree(recovery);
}

void handles_recover(struct cifs_tcon *tcon)
{
	struct recovery *recovery = kmalloc_obj(*recovery, GFP_NOFS | __GFP_NOFAIL);

	recovery->tcon = tcon;
	INIT_WORK(&recovery->work, recover_files);
	queue_work(cifsiod_wq, &recovery->work);
}

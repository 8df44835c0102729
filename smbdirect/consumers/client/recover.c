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

static void recover_file(struct cifsFileInfo *cfile)
{
	struct inode *inode = d_inode(cfile->dentry);
	struct cifsInodeInfo *cinode = CIFS_I(inode);
	int rc = handles_reopen(cfile->fid.volatile_fid);

	if (rc) {
		scoped_guard(spinlock, &cinode->open_file_lock)
			cifs_set_oplock_level(cinode, 0);
		return;
	}

	/* A new lease says nothing of what happened while there was none. */
	mapping_set_error(inode->i_mapping, filemap_write_and_wait(inode->i_mapping));
	cinode->time = 0;
	cifs_revalidate_dentry_attr(cfile->dentry);
	cifs_zap_mapping(inode);
}

static void recover_files(struct work_struct *work)
{
	struct recovery *recovery = container_of(work, struct recovery, work);
	struct cifsFileInfo *cfile;
	unsigned long index = 0;

	while ((cfile = handles_next_to_recover(recovery->tcon, &index))) {
		struct super_block *sb = cfile->dentry->d_sb;

		recover_file(cfile);
		_cifsFileInfo_put(cfile, true, false);
		deactivate_super(sb);
	}
	kfree(recovery);
}

void handles_recover(struct cifs_tcon *tcon)
{
	struct recovery *recovery = kmalloc_obj(*recovery, GFP_NOFS | __GFP_NOFAIL);

	recovery->tcon = tcon;
	INIT_WORK(&recovery->work, recover_files);
	queue_work(cifsiod_wq, &recovery->work);
}

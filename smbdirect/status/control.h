/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_STATUS_CONTROL_H
#define _SMBDIRECT_STATUS_CONTROL_H

#include <linux/proc_fs.h>

bool smbdirect_control_create(struct proc_dir_entry *dir);

#endif /* _SMBDIRECT_STATUS_CONTROL_H */

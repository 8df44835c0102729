/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_STATUS_PROC_H
#define _SMBDIRECT_STATUS_PROC_H

int smbdirect_proc_init(void);
void smbdirect_proc_exit(void);

#endif /* _SMBDIRECT_STATUS_PROC_H */

// SPDX-License-Identifier: GPL-2.0
/* Lets "modinfo -F smbdirect" tell a module that we rebuilt from the kernel's own. */
#include <linux/module.h>

MODULE_INFO(smbdirect, SMBDIRECT_VERSION);

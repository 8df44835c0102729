// SPDX-License-Identifier: GPL-2.0
/* smbdirect.ko exports none of its protocol rules, and has no use for SMB2's. */

#include "../protocol/descriptors.c"
#include "../protocol/smb2.c"

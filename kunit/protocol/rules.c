// SPDX-License-Identifier: GPL-2.0
/* smbdirect.ko does not export its protocol rules, so the suites get a copy. */

#include <linux/module.h>

#include "../../smbdirect/protocol/credits.c"
#include "../../smbdirect/protocol/depths.c"
#include "../../smbdirect/protocol/descriptors.c"
#include "../../smbdirect/protocol/keepalive.c"
#include "../../smbdirect/protocol/negotiate.c"
#include "../../smbdirect/protocol/reassembly.c"
#include "../../smbdirect/protocol/window.c"
#include "../../smbdirect/protocol/wire.c"

MODULE_DESCRIPTION("KUnit tests of the SMB Direct protocol rules");
MODULE_LICENSE("GPL");

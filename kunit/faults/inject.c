// SPDX-License-Identifier: GPL-2.0
/* Sets one of the seam's traps for as long as it is loaded, for tests in user space. */

#include <linux/module.h>

#include "seam/seam.h"

static unsigned int calls;
module_param(calls, uint, 0);
MODULE_PARM_DESC(calls, "Each of these, from enum seam_call, fails");

static unsigned int flush;
module_param(flush, uint, 0);
MODULE_PARM_DESC(flush, "The next request to complete on these, from enum seam_side, is flushed");

static int __init inject_init(void)
{
	seam_spoil_completion(flush, IB_WC_WR_FLUSH_ERR);
	seam_fail_all(calls);
	return 0;
}

static void __exit inject_exit(void)
{
	seam_disarm();
}

module_init(inject_init);
module_exit(inject_exit);

MODULE_DESCRIPTION("Injects a fault into SMB Direct");
MODULE_LICENSE("GPL");

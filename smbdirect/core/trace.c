// SPDX-License-Identifier: GPL-2.0
/* The tracepoints, which Documentation/proc.rst lists. */

#define CREATE_TRACE_POINTS
#include "trace.h"

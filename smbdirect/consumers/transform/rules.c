// SPDX-License-Identifier: GPL-2.0
/* cifs and ksmbd each get a copy of the format. */

#include "../../protocol/transform.c"

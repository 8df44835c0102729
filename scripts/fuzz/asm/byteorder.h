/* SPDX-License-Identifier: GPL-2.0 */
#include <linux/types.h>

#define cpu_to_le16	htole16
#define cpu_to_le32	htole32
#define cpu_to_be32	htobe32
#define le16_to_cpu	le16toh
#define be32_to_cpu	be32toh

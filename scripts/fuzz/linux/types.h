/* SPDX-License-Identifier: GPL-2.0 */
/* With the headers beside it, enough of the kernel to compile the protocol. */
#ifndef _SHIM_LINUX_TYPES_H
#define _SHIM_LINUX_TYPES_H

#include_next <linux/types.h>
#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;

#define U8_MAX		UINT8_MAX
#define S32_MAX		INT32_MAX
#define le32_to_cpu	le32toh
#define le64_to_cpu	le64toh
#define __packed	__attribute__((__packed__))
#define __printf(f, a)	__attribute__((__format__(printf, f, a)))

#endif /* _SHIM_LINUX_TYPES_H */

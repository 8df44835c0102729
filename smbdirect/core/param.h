/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_CORE_PARAM_H
#define _SMBDIRECT_CORE_PARAM_H

#include <linux/atomic.h>
#include <linux/moduleparam.h>

/* A module parameter that is a number. 0 always asks for the default. */
struct smbdirect_param {
	atomic64_t chosen;
	u64 least, most;
	bool has_units;
};

static inline u64 smbdirect_param_chosen(const struct smbdirect_param *param)
{
	return atomic64_read(&param->chosen);
}

/* For a parameter whose argument starts with the structure above. */
int smbdirect_param_set(const char *text, const struct kernel_param *kp);
int smbdirect_param_get(char *page, const struct kernel_param *kp);

#endif /* _SMBDIRECT_CORE_PARAM_H */

// SPDX-License-Identifier: GPL-2.0
/* Numbers as an administrator types them. A bad one changes nothing, and is explained. */

#include <linux/ctype.h>
#include <linux/kstrtox.h>
#include <linux/printk.h>
#include <linux/string.h>
#include <linux/sysfs.h>

#include "param.h"

#define MAX_TEXT	64

/* Returns the power of two that "K", "MB", "GiB" and the like stand for, or -EINVAL. */
static int unit_shift(const char *unit)
{
	static const char letters[] = "kmgt";
	const char *letter = strchr(letters, tolower(*unit));

	if (!*unit || !strcasecmp(unit, "b"))
		return 0;
	if (!letter || (unit[1] && strcasecmp(unit + 1, "b") && strcasecmp(unit + 1, "ib")))
		return -EINVAL;
	return 10 * (letter - letters + 1);
}

/* Returns NULL, or what is wrong. memparse() would take 010 for 8, and may wrap. */
static const char *parse_number(const struct smbdirect_param *param, const char *text, u64 *value)
{
	char copy[MAX_TEXT], *number, *end;
	int shift;
	bool hex;

	if (strscpy(copy, text, sizeof(copy)) < 0)
		return "is too long";
	number = strim(copy);
	if (*number == '-')
		return "is negative; 0 restores the default";
	number += *number == '+';
	hex = !param->has_units && !strncasecmp(number, "0x", 2);
	number += 2 * hex;

	end = number + strspn(number, hex ? "0123456789abcdefABCDEF" : "0123456789");
	shift = unit_shift(skip_spaces(end));
	if (!param->has_units && (end == number || *end))
		return "is not a whole number";
	if (end == number || shift < 0)
		return "is not a whole number of bytes, or of K, M, G or T";

	*end = '\0';
	if (kstrtou64(number, hex ? 16 : 10, value) || *value > param->most >> shift)
		return "is too large";
	*value <<= shift;
	return *value && *value < param->least ? "is too small" : NULL;
}

int smbdirect_param_set(const char *text, const struct kernel_param *kp)
{
	struct smbdirect_param *param = kp->arg;
	const char *fault;
	u64 value;

	text = skip_spaces(text);
	fault = parse_number(param, text, &value);
	if (!fault) {
		atomic64_set(&param->chosen, value);
		return 0;
	}
	pr_err("smbdirect: %s is unchanged: \"%*pEhp\" %s (it takes %llu to %llu)\n", kp->name,
	       min_t(int, strcspn(text, "\r\n"), MAX_TEXT), text, fault, param->least, param->most);
	return -EINVAL;
}

int smbdirect_param_get(char *page, const struct kernel_param *kp)
{
	return sysfs_emit(page, "%llu\n", smbdirect_param_chosen(kp->arg));
}

// SPDX-License-Identifier: GPL-2.0
/* The module parameters that shape a connection. Each is read as one is made. */

#include <linux/sizes.h>
#include <linux/string.h>
#include <linux/sysfs.h>

#include "../protocol/credits.h"
#include "../protocol/negotiate.h"
#include "allow.h"
#include "device.h"
#include "options.h"
#include "param.h"
#include "tuning.h"

/* TCP backs off beneath iWARP, and a probe waits behind a whole socket buffer. */
#define IB_PATH_SECONDS		10
#define IWARP_PATH_SECONDS	22
#define PATH_TIMEOUT_OFF	U32_MAX

static struct smbdirect_param tos = { .most = U8_MAX };
static struct smbdirect_param credits = { .least = 2, .most = SMBDIRECT_MAX_CREDITS };

static struct smbdirect_param message_size = {
	.least = SMBDIRECT_MIN_RECEIVE_SIZE, .most = SZ_64K, .has_units = true,
};

static struct smbdirect_param max_transfer_size = {
	.least = SZ_64K, .most = SZ_8M, .has_units = true,
};

static struct smbdirect_param keepalive = { .least = 1, .most = SMBDIRECT_MAX_SECONDS };
static struct smbdirect_param path_timeout = { .least = 1, .most = 3600 };
static bool advertise = true;

u8 smbdirect_tuning_tos(u8 asked)
{
	return asked ?: smbdirect_param_chosen(&tos);
}

/* The outage, in seconds, that the administrator wants a connection to outlast; or 0. */
unsigned int smbdirect_tuning_outage(void)
{
	u32 seconds = smbdirect_param_chosen(&path_timeout);

	return seconds == PATH_TIMEOUT_OFF ? 0 : seconds;
}

/* In jiffies; 0 if it is off. */
unsigned long smbdirect_tuning_path_timeout(enum smbdirect_fabric fabric)
{
	u32 usual = fabric == SMBDIRECT_FABRIC_IWARP ? IWARP_PATH_SECONDS : IB_PATH_SECONDS;
	u32 seconds = smbdirect_param_chosen(&path_timeout) ?: usual;

	return seconds == PATH_TIMEOUT_OFF ? 0 : seconds * HZ;
}

/* To options that have been resolved. */
void smbdirect_tuning_apply(struct smbdirect_options *options)
{
	u32 count = smbdirect_param_chosen(&credits), size = smbdirect_param_chosen(&message_size);

	options->tos = smbdirect_tuning_tos(options->tos);
	if (!(options->flags & SMBDIRECT_OPT_TUNABLE))
		return;

	options->send_credits = count ?: options->send_credits;
	options->recv_credits = count ? max_t(u32, count, SMBDIRECT_MIN_WINDOW) :
					options->recv_credits;
	options->send_size = size ?: options->send_size;
	options->recv_size = size ?: options->recv_size;
	options->max_transfer_size = smbdirect_param_chosen(&max_transfer_size) ?:
				     options->max_transfer_size;
	options->keepalive_interval = smbdirect_param_chosen(&keepalive) * HZ ?:
				      options->keepalive_interval;
	/* A keepalive may fall into the outage too. */
	options->keepalive_timeout = max_t(unsigned long, options->keepalive_timeout,
					   smbdirect_tuning_outage() * HZ);
}

bool smbdirect_device_is_advertised(struct net_device *netdev, struct smbdirect_device_info *info)
{
	return READ_ONCE(advertise) && !smbdirect_is_closed() &&
	       !smbdirect_device_by_netdev(netdev, SMBDIRECT_FABRIC_ANY, info);
}
EXPORT_SYMBOL_GPL(smbdirect_device_is_advertised);

/* An iWARP connection takes it from its listener, which has to bind again. */
static int set_tos(const char *text, const struct kernel_param *kp)
{
	int ret = smbdirect_param_set(text, kp);

	if (!ret)
		smbdirect_device_tell_watchers();
	return ret;
}

static int set_path_timeout(const char *text, const struct kernel_param *kp)
{
	const char *word = skip_spaces(text);

	if (strncasecmp(word, "off", 3) || *skip_spaces(word + 3))
		return smbdirect_param_set(text, kp);
	atomic64_set(&path_timeout.chosen, PATH_TIMEOUT_OFF);
	return 0;
}

static int get_path_timeout(char *page, const struct kernel_param *kp)
{
	if (smbdirect_param_chosen(&path_timeout) == PATH_TIMEOUT_OFF)
		return sysfs_emit(page, "off\n");
	return smbdirect_param_get(page, kp);
}

static const struct kernel_param_ops path_timeout_ops = {
	.set = set_path_timeout, .get = get_path_timeout,
};

static const struct kernel_param_ops tos_ops = { .set = set_tos, .get = smbdirect_param_get };
static const struct kernel_param_ops number_ops = {
	.set = smbdirect_param_set, .get = smbdirect_param_get,
};

module_param_cb(tos, &tos_ops, &tos, 0644);
MODULE_PARM_DESC(tos,
		 "Type of service of our packets, 4 times the DSCP (0, the default: the port's, or the client's)");
module_param_cb(credits, &number_ops, &credits, 0644);
MODULE_PARM_DESC(credits, "Credits in each direction (0, the default: as the caller asks, 255)");
module_param_cb(message_size, &number_ops, &message_size, 0644);
MODULE_PARM_DESC(message_size, "Bytes in one Send (0, the default: as the caller asks, 8K)");
module_param_cb(max_transfer_size, &number_ops, &max_transfer_size, 0644);
MODULE_PARM_DESC(max_transfer_size,
		 "Bytes in one RDMA Read or Write (0, the default: as the caller asks, 8M)");
module_param_cb(keepalive, &number_ops, &keepalive, 0644);
MODULE_PARM_DESC(keepalive,
		 "Seconds of silence before a keepalive (0, the default: as the caller asks, 120)");
module_param_cb(path_timeout, &path_timeout_ops, &path_timeout, 0644);
MODULE_PARM_DESC(path_timeout,
		 "Seconds that a busy connection waits for a silent path, or off (0, the default: 10, and 22 on iWARP)");
module_param(advertise, bool, 0644);
MODULE_PARM_DESC(advertise, "Tell multichannel clients of RDMA interfaces (default: on)");

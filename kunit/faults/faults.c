// SPDX-License-Identifier: GPL-2.0
/* The checks around every case, and the guest and device that it runs on. */

#include <linux/module.h>

#include "../fixture/buffer.c"
#include "../fixture/conn.c"
#include "../fixture/link.c"
#include "../fixture/shell.c"
#include "../fixture/worker.c"
#include "faults.h"

const struct smbdirect_options small = {
	.send_size = SMALL_PAYLOAD + 24,
	.recv_size = SMALL_PAYLOAD + 24,
	.send_buffer_size = SZ_8K,
	.recv_credits = 8,
	.negotiate_timeout = FX_PATIENCE,
	.connect_timeout = FX_PATIENCE,
};

struct census take_census(void)
{
	struct census census;
	int i;

	for (i = 0; i < SEAM_NR_LEVELS; i++)
		census.levels[i] = seam_count(i);
	return census;
}

void await_census(struct kunit *test, const struct census *before)
{
	unsigned long end = jiffies + FX_PATIENCE;
	struct census now = take_census();
	int i;

	while (memcmp(&now, before, sizeof(now)) && time_before(jiffies, end)) {
		usleep_range(500, 1000);
		now = take_census();
	}
	for (i = 0; i < SEAM_NR_LEVELS; i++)
		KUNIT_EXPECT_EQ_MSG(test, now.levels[i], before->levels[i],
				    "counter %d; the last trap was in %pS", i, seam_caught_at());
}

static void last_checks(void *data)
{
	struct kunit *test = data;

	await_census(test, test->priv);
	KUNIT_EXPECT_STREQ(test, seam_violation(), "");
}

int faults_init(struct kunit *test)
{
	struct census *before = kunit_kmalloc(test, sizeof(*before), GFP_KERNEL);

	if (!before)
		return -ENOMEM;
	*before = take_census();
	test->priv = before;
	seam_clear();
	return kunit_add_action(test, last_checks, test);
}

/* This runs before the handles are released. */
void faults_exit(struct kunit *test)
{
	seam_disarm();
	seam_spoil_completion(0, IB_WC_SUCCESS);
	seam_hold_completions(0, 0);
	seam_hold_event(0, 0);
	seam_refuse_stop(0);
	seam_bounce(false);
	seam_limit_mappings(0);
	seam_refuse_inline(false);
	seam_fail_mapping_late(false);
}

struct fx_pair pair_on(struct kunit *test, struct smbdirect_listener *listener,
		       const struct smbdirect_options *options)
{
	struct fx_pair pair = { listener, fx_connect(test, options) };

	pair.server = fx_accept(test, listener);
	return pair;
}

void close_ends(struct kunit *test, const struct fx_pair *pair)
{
	fx_close(test, pair->client);
	fx_close(test, pair->server);
}

void assert_serves(struct kunit *test, struct smbdirect_listener *listener)
{
	struct fx_pair pair = pair_on(test, listener, &small);

	fx_ping(test, pair.client, pair.server);
	close_ends(test, &pair);
}

struct ib_device *local_device(struct kunit *test)
{
	struct smbdirect_device_info port = {};

	/* Not fx_port(): a test may have made the device unusable. */
	smbdirect_device_by_addr(&init_net, fx_address(test), SMBDIRECT_FABRIC_ANY, &port);
	return fx_device(test, port.netdev);
}

struct disguise {
	struct ib_device *device;
	enum rdma_driver_id real;
};

static void drop_disguise(void *data)
{
	struct disguise *disguise = data;

	disguise->device->ops.driver_id = disguise->real;
}

enum rdma_driver_id pose_as(struct kunit *test, enum rdma_driver_id driver)
{
	struct disguise *disguise = kunit_kzalloc(test, sizeof(*disguise), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, disguise);
	disguise->device = local_device(test);
	disguise->real = disguise->device->ops.driver_id;
	fx_own(test, disguise, drop_disguise);
	disguise->device->ops.driver_id = driver;
	return disguise->real;
}

struct real_card {
	struct ib_device_attr *place;
	struct ib_device_attr attrs;
};

static void restore_card(void *data)
{
	struct real_card *real = data;

	*real->place = real->attrs;
}

#define lower(limit, value)	((limit) = min_not_zero((u32)(limit), (u32)(value)))

struct ib_device_attr *fit_card(struct kunit *test, const struct card *card)
{
	struct real_card *real = kunit_kzalloc(test, sizeof(*real), GFP_KERNEL);
	struct ib_device_attr *attrs = &local_device(test)->attrs;

	KUNIT_ASSERT_NOT_NULL(test, real);
	real->place = attrs;
	real->attrs = *attrs;
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, restore_card, real), 0);
	lower(attrs->max_send_sge, card->sge);
	lower(attrs->max_recv_sge, card->sge);
	lower(attrs->max_sge_rd, card->sge);
	lower(attrs->max_fast_reg_page_list_len, card->pages);
	lower(attrs->max_qp_wr, card->queue);
	lower(attrs->max_cqe, card->completions);
	lower(attrs->max_qp_rd_atom, card->read_depth);
	lower(attrs->max_qp_init_rd_atom, card->read_depth);
	return attrs;
}

MODULE_DESCRIPTION("Fault tests for SMB Direct");
MODULE_LICENSE("GPL");

// SPDX-License-Identifier: GPL-2.0
/* The copy that cifs's memory goes through when one descriptor cannot cover it. */

#include "../../smbdirect/consumers/upper.h"
#include "live.h"

#define SIZE	(3 * PAGE_SIZE + 123)

enum { OLD = 1, NEW };

static const struct fx_layout gapped = { .memory = FX_BVEC, .offset = 512, .piece = 1024 };
static const struct fx_layout cached = { .memory = FX_FOLIOQ };

static void bounce(struct kunit *test, struct fx_pair *pair, struct smbdirect_upper_region *r,
		   struct fx_buffer *buffer, unsigned int access)
{
	struct iov_iter iter = fx_iter(buffer, ITER_DEST);

	KUNIT_ASSERT_EQ(test, smbdirect_upper_bounce(pair->client, r, &iter, access), 0);
	KUNIT_EXPECT_EQ(test, iov_iter_count(&iter), 0);
	KUNIT_EXPECT_EQ(test, le32_to_cpu(r->desc.length), SIZE);
	fx_ping(test, pair->client, pair->server);
}

static void what_the_peer_wrote_is_copied_out(struct kunit *test)
{
	const struct fx_layout *layouts[] = { &gapped, &cached };
	struct fx_pair pair = fx_pair(test, NULL, NULL);

	for (int i = 0; i < ARRAY_SIZE(layouts); i++) {
		struct fx_buffer *buffer = fx_buffer(test, layouts[i], SIZE, OLD);
		struct smbdirect_upper_region r;
		struct fx_region remote = { .descs = &r.desc, .count = 1 };

		bounce(test, &pair, &r, buffer, SMBDIRECT_REMOTE_WRITE);
		KUNIT_EXPECT_EQ(test, 0,
				fx_write(pair.server, fx_buffer(test, NULL, SIZE, NEW), &remote));
		fx_ping(test, pair.client, pair.server);
		smbdirect_upper_deregister(&r);
		KUNIT_EXPECT_TRUE(test, fx_buffer_is(buffer, NEW));
	}
}

/* The read was never sent, and another has filled the buffer since. */
static void late_deregistration_copies_nothing_stale(struct kunit *test)
{
	struct fx_buffer *buffer = fx_buffer(test, &gapped, SIZE, OLD);
	struct iov_iter iter = fx_iter(buffer, ITER_DEST);
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	void *fresh = kunit_kmalloc(test, SIZE, GFP_KERNEL);
	struct smbdirect_upper_region r;

	KUNIT_ASSERT_NOT_NULL(test, fresh);
	fx_fill(fresh, SIZE, NEW, 0);
	bounce(test, &pair, &r, buffer, SMBDIRECT_REMOTE_WRITE);
	KUNIT_EXPECT_EQ(test, copy_to_iter(fresh, SIZE, &iter), SIZE);
	smbdirect_upper_deregister(&r);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(buffer, NEW));
}

static void copy_is_whole_pages_and_shows_nothing_more(struct kunit *test)
{
	struct fx_buffer *sink = fx_buffer(test, NULL, PAGE_ALIGN(SIZE), NEW);
	struct iov_iter iter = fx_iter(sink, ITER_SOURCE);
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	size_t tail = PAGE_ALIGN(SIZE) - SIZE;
	void *seen = kunit_kmalloc(test, tail, GFP_KERNEL);
	struct smbdirect_upper_region r;
	struct fx_region remote = { .descs = &r.desc, .count = 1 };

	KUNIT_ASSERT_NOT_NULL(test, seen);
	bounce(test, &pair, &r, fx_buffer(test, &gapped, SIZE, OLD), SMBDIRECT_REMOTE_READ);
	r.desc.length = cpu_to_le32(PAGE_ALIGN(SIZE));
	KUNIT_EXPECT_EQ(test, fx_read(pair.server, sink, &remote), 0);
	smbdirect_upper_deregister(&r);

	KUNIT_EXPECT_TRUE(test, fx_buffer_part_is(sink, 0, SIZE, OLD, 0));
	iov_iter_advance(&iter, SIZE);
	KUNIT_ASSERT_EQ(test, copy_from_iter(seen, tail, &iter), tail);
	KUNIT_EXPECT_NULL(test, memchr_inv(seen, 0, tail));
}

static struct kunit_case bounce_cases[] = {
	KUNIT_CASE(what_the_peer_wrote_is_copied_out),
	KUNIT_CASE(late_deregistration_copies_nothing_stale),
	KUNIT_CASE(copy_is_whole_pages_and_shows_nothing_more),
	{}
};

static struct kunit_suite bounce_suite = {
	.name = "smbdirect_bounce",
	.test_cases = bounce_cases,
};

kunit_test_suite(bounce_suite);

// SPDX-License-Identifier: GPL-2.0
/* The kinds of memory that callers bring, and the memory that we do not take. */

#include <linux/module.h>
#include <linux/slab.h>
#include <trace/events/kmem.h>

#include "live.h"

#define SIZE	(35 * PAGE_SIZE + 123)	/* more folios than one queue segment holds */

static const struct fx_layout layouts[] = {
	{ "kvec, slab", FX_SLAB },
	{ "kvec, slab, odd offset", FX_SLAB, .offset = 3 },
	{ "kvec, slab, odd pieces", FX_SLAB, .offset = 1, .piece = 2999 },
	{ "kvec, vmalloc, odd offset", FX_VMALLOC, .offset = 4095 },
	{ "kvec, vmalloc, pieces that cross pages", FX_VMALLOC, .offset = 4001, .piece = 9001 },
	{ "bvec, pages, odd offset", FX_BVEC, .offset = 777 },
	{ "bvec, pages with gaps", FX_BVEC, .offset = 513, .piece = 3001 },
	{ "bvec, large folios, offset past a page", FX_BVEC, .order = 3, .offset = 9001 },
	{ "folio queue, pages", FX_FOLIOQ },
	{ "folio queue, pages, odd offset", FX_FOLIOQ, .offset = 4091 },
	{ "folio queue, large folios, offset past a page", FX_FOLIOQ, .order = 4, .offset = 20001 },
	{ "xarray, pages, odd offset", FX_XARRAY, .offset = 4091 },
	{ "scatterlist, pieces with gaps", FX_SCATTERLIST, .offset = 513, .piece = 3001 },
	{ "scatterlist, large folios", FX_SCATTERLIST, .order = 3, .offset = 9001 },
};

KUNIT_ARRAY_PARAM_DESC(layout, layouts, desc);

/* In two parts, so that the second starts from an iterator that has advanced. */
static void every_layout_can_be_sent_and_received(struct kunit *test)
{
	const size_t size = min(SIZE, SZ_512K);	/* it has to fit before any is read */
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *sink = fx_buffer(test, test->param_value, size, 0);
	struct iov_iter from = fx_iter(fx_buffer(test, test->param_value, size, 1), ITER_SOURCE);
	struct iov_iter to = fx_iter(sink, ITER_DEST);
	struct smbdirect_msg msg = { .length = size };

	KUNIT_ASSERT_EQ(test, send_part(pair.client, &msg, &from, 5001, FX_PATIENCE), 5001);
	KUNIT_ASSERT_EQ(test, send_part(pair.client, &msg, &from, size - 5001, FX_PATIENCE),
			size - 5001);
	KUNIT_ASSERT_EQ(test, recv_part(pair.server, NULL, &to, 70001), 70001);
	KUNIT_ASSERT_EQ(test, recv_part(pair.server, NULL, &to, size - 70001), size - 70001);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(sink, 1));
}

static void every_layout_can_be_registered_and_transferred(struct kunit *test)
{
	const struct fx_layout *layout = test->param_value;
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *remote = fx_buffer(test, layout, SIZE, 0);
	struct fx_buffer *sink = fx_buffer(test, layout, SIZE, 0);
	struct iov_iter from = fx_iter(fx_buffer(test, layout, SIZE, 1), ITER_SOURCE);
	struct fx_region region = offer(test, &pair, remote, READ_WRITE);

	KUNIT_EXPECT_EQ(test, region.count, layout->piece ? DIV_ROUND_UP(SIZE, layout->piece) : 1);
	KUNIT_EXPECT_EQ(test, smbdirect_region_count(pair.server, &from), region.count);
	iov_iter_truncate(&from, 70001);
	KUNIT_EXPECT_EQ(test, 0, smbdirect_conn_rdma_write(pair.server, &from, region.descs,
							   region.count, 0));
	iov_iter_reexpand(&from, SIZE - 70001);
	KUNIT_EXPECT_EQ(test, 0, smbdirect_conn_rdma_write(pair.server, &from, region.descs,
							   region.count, 70001));
	KUNIT_EXPECT_EQ(test, fx_read(pair.server, sink, &region), 0);
	withdraw(test, &pair, &region);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(remote, 1));
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(sink, 1));
}

/* siw copies so few into its header. */
static void few_bytes_across_a_page_boundary_are_read(struct kunit *test)
{
	static const struct fx_layout across = { .offset = PAGE_SIZE - 3 };
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *sink = fx_buffer(test, NULL, 8, 0);
	struct fx_region region = offer(test, &pair, fx_buffer(test, &across, 8, 1), READ_WRITE);

	KUNIT_EXPECT_EQ(test, fx_read(pair.server, sink, &region), 0);
	withdraw(test, &pair, &region);
	KUNIT_EXPECT_TRUE(test, fx_buffer_is(sink, 1));
}

static void region_covers_just_the_middle_of_an_iterator(struct kunit *test)
{
	const size_t start = 70001, length = 9000;
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_buffer *sink = fx_buffer(test, NULL, length, 0);
	struct iov_iter iter = fx_iter(fx_buffer(test, test->param_value, SIZE, 1), ITER_SOURCE);
	struct smbdirect_descriptor descs[8];
	struct fx_region region = { .descs = descs, .count = ARRAY_SIZE(descs) };

	iov_iter_advance(&iter, start);
	iov_iter_truncate(&iter, length);
	fx_own_region(test, smbdirect_region_register(pair.client, &iter, SMBDIRECT_REMOTE_READ,
						      descs, &region.count, FX_PATIENCE));
	fx_ping(test, pair.client, pair.server);
	KUNIT_EXPECT_EQ(test, fx_read(pair.server, fx_buffer(test, NULL, length + 1, 0), &region),
			-ERANGE);
	KUNIT_EXPECT_EQ(test, fx_read(pair.server, sink, &region), 0);
	KUNIT_EXPECT_TRUE(test, fx_buffer_part_is(sink, 0, length, 1, start));
}

static const struct kind_case {
	const char *desc;
	enum iter_type type;
} kind_cases[] = {
	{ "a user buffer", ITER_UBUF },
	{ "an iovec", ITER_IOVEC },
};

KUNIT_ARRAY_PARAM_DESC(kind, kind_cases, desc);

static void missing_page_is_refused(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct bio_vec hole = { .bv_len = PAGE_SIZE };
	struct smbdirect_descriptor desc;
	struct smbdirect_region *region;
	unsigned int count = 1;
	struct iov_iter iter;

	iov_iter_bvec(&iter, ITER_SOURCE, &hole, 1, PAGE_SIZE);
	region = smbdirect_region_register(pair.client, &iter, SMBDIRECT_REMOTE_READ, &desc,
					   &count, 0);
	KUNIT_EXPECT_EQ(test, PTR_ERR(region), -EFAULT);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(pair.client), 0);
}

static void other_kinds_of_iterator_are_refused(struct kunit *test)
{
	const struct kind_case *c = test->param_value;
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	struct fx_region region = offer(test, &pair, fx_buffer(test, NULL, 100, 0), READ_WRITE);
	struct iovec vec = { .iov_len = 100 };
	struct smbdirect_conn *conn = pair.server;
	struct smbdirect_msg msg = {};
	struct iov_iter iters[2];
	int dir;

	for (dir = 0; dir < 2; dir++) {
		if (c->type == ITER_UBUF)
			iov_iter_ubuf(&iters[dir], dir, NULL, 100);
		else
			iov_iter_init(&iters[dir], dir, &vec, 1, 100);
	}

	KUNIT_ASSERT_EQ(test, fx_send(pair.client, 100, 5), 0);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_send(conn, &msg, &iters[ITER_SOURCE], 0, HZ), -EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_recv(conn, &msg, &iters[ITER_DEST], 0, HZ), -EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_rdma_write(conn, &iters[ITER_SOURCE], region.descs,
							1, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_rdma_read(conn, &iters[ITER_DEST], region.descs, 1, 0),
			-EINVAL);
	KUNIT_EXPECT_EQ(test, PTR_ERR(smbdirect_region_register(conn, &iters[ITER_DEST], READ_WRITE,
								region.descs, &region.count, 0)),
			-EINVAL);

	iov_iter_discard(&iters[0], ITER_DEST, 100);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_rdma_read(conn, iters, region.descs, 1, 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, fx_recv(conn, 100, 5), 0);
}

#if defined(CONFIG_TRACEPOINTS) && !IS_BUILTIN(CONFIG_SMBDIRECT)
/* Slab allocations by smbdirect.ko's code, or by anything that our calls call. */
static struct {
	struct module *module;
	struct task_struct *task;
	atomic_t count;
	unsigned long site;
} watch;

static void note_allocation(unsigned long site)
{
	if (within_module(site, watch.module) || (in_task() && current == watch.task)) {
		atomic_inc(&watch.count);
		watch.site = site;
	}
}

static void on_kmalloc(void *data, unsigned long site, const void *ptr, size_t asked,
		       size_t given, gfp_t gfp, int node)
{
	note_allocation(site);
}

static void on_cache_alloc(void *data, unsigned long site, const void *ptr,
			   struct kmem_cache *cache, gfp_t gfp, int node)
{
	note_allocation(site);
}

static void stop_watching(void *unused)
{
	unregister_trace_kmalloc(on_kmalloc, NULL);
	unregister_trace_kmem_cache_alloc(on_cache_alloc, NULL);
	tracepoint_synchronize_unregister();
}

static void start_watching(struct kunit *test)
{
	/* It was loaded before us, so it follows us in the list of modules. */
	watch.module = THIS_MODULE;
	rcu_read_lock();
	while (!within_module((unsigned long)smbdirect_conn_send, watch.module))
		watch.module = list_next_entry(watch.module, list);
	rcu_read_unlock();
	watch.task = NULL;

	KUNIT_ASSERT_EQ(test, kunit_add_action(test, stop_watching, NULL), 0);
	KUNIT_ASSERT_EQ(test, register_trace_kmalloc(on_kmalloc, NULL), 0);
	KUNIT_ASSERT_EQ(test, register_trace_kmem_cache_alloc(on_cache_alloc, NULL), 0);
}

static void messages_allocate_nothing(struct kunit *test)
{
	struct fx_buffer *buffer = fx_buffer(test, NULL, 20000, 0);
	struct fx_pair pair;
	int i;

	start_watching(test);
	pair = PAIR_WITH(test, .recv_credits = 8, .send_buffer_size = SZ_256K);
	KUNIT_ASSERT_GT_MSG(test, atomic_xchg(&watch.count, 0), 0, "the probes see nothing");

	watch.task = current;
	for (i = 0; i < 60; i++) {
		struct iov_iter from = fx_iter(buffer, ITER_SOURCE);
		struct iov_iter to = fx_iter(buffer, ITER_DEST);
		struct smbdirect_conn *ends[] = { pair.client, pair.server };
		size_t length = i % 3 ? 100 : 20000;
		struct smbdirect_msg msg = {};
		int side = i / 20 % 2;

		KUNIT_ASSERT_EQ(test, send_part(ends[side], &msg, &from, length, FX_PATIENCE),
				length);
		KUNIT_ASSERT_EQ(test, recv_part(ends[!side], &msg, &to, length), length);
	}
	watch.task = NULL;
	KUNIT_EXPECT_GT(test, fx_stat(pair.server, sent_empty), 0);
	KUNIT_EXPECT_EQ_MSG(test, atomic_read(&watch.count), 0, "last by %pS", (void *)watch.site);
}

/* Buffers that follow the load are made for its peaks, which soon stop rising. */
static void steady_load_stops_allocating(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, NULL, NULL);
	const int rounds = 30, burst = 12;
	int round, i, allocating = 0;

	start_watching(test);
	for (round = 0; round < 2 * rounds; round++) {
		if (round == rounds)
			KUNIT_ASSERT_GT(test, atomic_xchg(&watch.count, 0), 0);
		for (i = 0; i < burst; i++)
			KUNIT_ASSERT_EQ(test, fx_send(pair.client, 1000, i), 0);
		for (i = 0; i < burst; i++)
			KUNIT_ASSERT_EQ(test, fx_recv(pair.server, 1000, i), 0);
		fx_ping(test, pair.server, pair.client);
		if (round >= rounds)
			allocating += !!atomic_xchg(&watch.count, 0);
	}
	/* A busy host makes the rate uneven, so a late peak may still grow a pool or the window. */
	KUNIT_EXPECT_LT(test, allocating, rounds / 2);
}
#else
static void messages_allocate_nothing(struct kunit *test)
{
	kunit_skip(test, "needs CONFIG_TRACEPOINTS, and the transport as a module");
}

static void steady_load_stops_allocating(struct kunit *test)
{
	messages_allocate_nothing(test);
}
#endif

static struct kunit_case memory_cases[] = {
	KUNIT_CASE_PARAM(every_layout_can_be_sent_and_received, layout_gen_params),
	KUNIT_CASE_PARAM(every_layout_can_be_registered_and_transferred, layout_gen_params),
	KUNIT_CASE_PARAM(region_covers_just_the_middle_of_an_iterator, layout_gen_params),
	KUNIT_CASE(few_bytes_across_a_page_boundary_are_read),
	KUNIT_CASE(missing_page_is_refused),
	KUNIT_CASE_PARAM(other_kinds_of_iterator_are_refused, kind_gen_params),
	KUNIT_CASE(messages_allocate_nothing),
	KUNIT_CASE(steady_load_stops_allocating),
	{}
};

static struct kunit_suite memory_suite = {
	.name = "smbdirect_memory",
	.test_cases = memory_cases,
};

kunit_test_suite(memory_suite);

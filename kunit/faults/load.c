// SPDX-License-Identifier: GPL-2.0
/* Things for a connection to be busy with when a fault strikes. */

#include <linux/sched/signal.h>

#include "faults.h"

#define BULK_SEED	0xb01c
#define LOAD_MESSAGE	20011
#define LOAD_TRANSFER	(SZ_64K + 77)

struct dial {
	struct sockaddr *peer;
	struct smbdirect_options options;
};

static int run_connect(void *arg)
{
	struct dial *dial = arg;

	return fx_connect_error(&init_net, NULL, dial->peer, &dial->options);
}

struct fx_worker *spawn_connect(struct kunit *test, struct sockaddr *peer,
				const struct smbdirect_options *options)
{
	struct dial dial = { peer, *options };

	return fx_spawn(test, run_connect, &dial, sizeof(dial));
}

struct registration {
	struct smbdirect_conn *conn;
	struct iov_iter iter;
};

static int run_register(void *arg)
{
	struct registration *job = arg;
	struct smbdirect_descriptor desc;
	struct smbdirect_region *region;
	unsigned int count = 1;

	region = smbdirect_region_register(job->conn, &job->iter, READ_WRITE, &desc, &count,
					   MAX_SCHEDULE_TIMEOUT);
	if (IS_ERR(region))
		return PTR_ERR(region);
	smbdirect_region_deregister(region);
	return 0;
}

struct fx_worker *spawn_register(struct kunit *test, struct smbdirect_conn *conn)
{
	struct registration job = { conn, fx_iter(fx_buffer(test, NULL, SZ_8K, 0), ITER_DEST) };

	fx_keep(test, conn);
	return fx_spawn(test, run_register, &job, sizeof(job));
}

static int run_read(void *arg)
{
	struct read_job *job = arg;

	return fx_read(job->conn, job->local, &job->remote);
}

struct fx_worker *spawn_read(struct kunit *test, const struct read_job *job)
{
	return fx_spawn(test, run_read, job, sizeof(*job));
}

struct bulk make_bulk(struct kunit *test, const struct fx_layout *layout, size_t size)
{
	struct bulk bulk = {
		.source = fx_buffer(test, layout, size, BULK_SEED),
		.remote = fx_buffer(test, layout, size, 0),
		.sink = fx_buffer(test, layout, size, 0),
		.max_descs = 2 * size / (layout && layout->piece ? layout->piece : PAGE_SIZE) + 2,
		.rounds = 1,
	};

	bulk.descs = kunit_kcalloc(test, bulk.max_descs, sizeof(*bulk.descs), GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, bulk.descs);
	return bulk;
}

/*
 * The owner's next message would be ordered behind its REG_MR. These descriptors
 * travel in none, so use an invalidation, which is waited for, to the same end.
 */
int await_registrations(struct smbdirect_conn *conn)
{
	struct kvec vec = { page_address(ZERO_PAGE(0)), 1 };
	struct smbdirect_descriptor desc;
	struct smbdirect_region *region;
	unsigned int count = 1;
	struct iov_iter iter;

	iov_iter_kvec(&iter, ITER_SOURCE, &vec, 1, 1);
	region = smbdirect_region_register(conn, &iter, SMBDIRECT_REMOTE_READ, &desc, &count,
					   FX_PATIENCE);
	if (IS_ERR(region))
		return PTR_ERR(region);
	smbdirect_region_deregister(region);
	return smbdirect_conn_error(conn);
}

static int move(struct bulk *bulk, unsigned int access)
{
	struct fx_region region = { .descs = bulk->descs, .count = bulk->max_descs };
	bool write = access & SMBDIRECT_REMOTE_WRITE;
	struct fx_buffer *target = write ? bulk->remote : bulk->sink;
	struct iov_iter iter = fx_iter(target, ITER_DEST);
	int ret;

	iov_iter_zero(iov_iter_count(&iter), &iter);
	iter = fx_iter(bulk->remote, ITER_DEST);
	region.handle = smbdirect_region_register(bulk->owner, &iter, access, region.descs,
						  &region.count, FX_PATIENCE);
	if (IS_ERR(region.handle))
		return PTR_ERR(region.handle);

	ret = await_registrations(bulk->owner);
	if (!ret && write)
		ret = fx_write(bulk->mover, bulk->source, &region);
	/* After Writes, a Read is answered only when they have landed. */
	ret = ret ?: fx_read(bulk->mover, bulk->sink, &region);
	smbdirect_region_deregister(region.handle);

	return ret ?: fx_buffer_is(target, BULK_SEED) ? 0 : -EBADMSG;
}

int run_bulk(void *arg)
{
	struct bulk *bulk = arg;
	unsigned int i;
	int ret = 0;

	for (i = 0; i < bulk->rounds && !ret; i++)
		ret = signal_pending(current) ? -EINTR :
		      move(bulk, READ_WRITE) ?: move(bulk, SMBDIRECT_REMOTE_READ);
	return ret;
}

struct load start_load(struct kunit *test, const struct fx_pair *pair, unsigned int rounds,
		       unsigned int movers)
{
	struct smbdirect_conn *ends[] = { pair->client, pair->server };
	unsigned int messages = min_t(u64, rounds * 10ULL, ENDLESS);
	struct load load = { *pair };
	unsigned int i;

	KUNIT_ASSERT_LE(test, movers + 4, ARRAY_SIZE(load.workers));
	for (i = 0; i < 2; i++) {
		fx_keep(test, ends[i]);
		load.workers[load.count++] = fx_spawn_sender(test, ends[i], messages,
							     LOAD_MESSAGE, 0);
		load.workers[load.count++] = fx_spawn_reader(test, ends[i], messages,
							     LOAD_MESSAGE, 0);
	}
	for (i = 0; i < movers; i++) {
		struct bulk bulk = make_bulk(test, NULL, LOAD_TRANSFER);

		bulk.owner = ends[i % 2];
		bulk.mover = ends[!(i % 2)];
		bulk.rounds = rounds;
		load.workers[load.count++] = fx_spawn(test, run_bulk, &bulk, sizeof(bulk));
	}
	return load;
}

bool load_finished(const struct load *load)
{
	unsigned int i;

	for (i = 0; i < load->count; i++)
		if (!fx_finished(load->workers[i]))
			return false;
	return true;
}

void await_traffic(struct kunit *test, const struct load *load)
{
	struct smbdirect_conn *server = load->pair.server;

	fx_wait_until(test, fx_stat(server, recv_messages) && fx_stat(server, rdma_read_bytes));
}

void finish_load(struct kunit *test, const struct load *load)
{
	char client[SMBDIRECT_REASON_MAX], server[SMBDIRECT_REASON_MAX];
	unsigned int i;

	for (i = 0; i < load->count; i++) {
		int ret = fx_join(test, load->workers[i]);

		smbdirect_conn_reason(load->pair.client, client, sizeof(client));
		smbdirect_conn_reason(load->pair.server, server, sizeof(server));
		KUNIT_ASSERT_EQ_MSG(test, ret, 0, "worker %u; client: %s; server: %s",
				    i, client, server);
	}
}

void finish_broken_load(struct kunit *test, const struct load *load)
{
	unsigned int i;

	for (i = 0; i < load->count; i++) {
		int ret = fx_join(test, load->workers[i]);

		/* The readers are second and fourth, and may be left with half a message. */
		if (ret == -EBADMSG && (i == 1 || i == 3))
			ret = smbdirect_conn_error(i == 1 ? load->pair.client : load->pair.server);
		KUNIT_EXPECT_TRUE_MSG(test, ret && (ret == smbdirect_conn_error(load->pair.client) ||
						    ret == smbdirect_conn_error(load->pair.server)),
				      "worker %u returned %d", i, ret);
	}
}

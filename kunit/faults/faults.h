/* SPDX-License-Identifier: GPL-2.0 */
/* What the fault suites share, beyond the fixture. */
#ifndef _SMBDIRECT_KUNIT_FAULTS_H
#define _SMBDIRECT_KUNIT_FAULTS_H

#include <linux/random.h>

#include "../fixture/fixture.h"
#include "seam/seam.h"

#define BOTH_SIDES	(SEAM_CLIENT | SEAM_SERVER)

/* Every case ends with no rule broken and with nothing left in the transport. */
int faults_init(struct kunit *test);
void faults_exit(struct kunit *test);

/* Few and small buffers, so that a connection takes few calls to set up. */
extern const struct smbdirect_options small;
#define SMALL_PAYLOAD	1000	/* in each of its fragments */

struct census {
	int levels[SEAM_NR_LEVELS];
};

struct census take_census(void);

/* Waits until the transport holds just what it did. */
void await_census(struct kunit *test, const struct census *before);

/* Sleeps for a random time. */
static inline void dawdle(unsigned int most_us)
{
	unsigned int us = get_random_u32_below(most_us);

	usleep_range(us, us + 1);
}

/* Connects and accepts; closes both ends. */
struct fx_pair pair_on(struct kunit *test, struct smbdirect_listener *listener,
		       const struct smbdirect_options *options);
void close_ends(struct kunit *test, const struct fx_pair *pair);

/* Asserts that the listener serves a new client. */
void assert_serves(struct kunit *test, struct smbdirect_listener *listener);

/* The device behind fx_address(), held until the test ends. */
struct ib_device *local_device(struct kunit *test);

/* Gives that device another driver's id until the test ends, and returns the one it had. */
enum rdma_driver_id pose_as(struct kunit *test, enum rdma_driver_id driver);

/* A device's limits; 0 leaves one as it is. */
struct card {
	const char *desc;
	u32 sge;
	u32 pages;
	u32 queue;
	u32 completions;
	u32 read_depth;
};

/* Lowers the limits of the device behind fx_address(), until the test ends. */
struct ib_device_attr *fit_card(struct kunit *test, const struct card *card);

/* Calls that block, in workers. Each closes or releases what it gets. */
struct fx_worker *spawn_connect(struct kunit *test, struct sockaddr *peer,
				const struct smbdirect_options *options);
struct fx_worker *spawn_register(struct kunit *test, struct smbdirect_conn *conn);

struct read_job {
	struct smbdirect_conn *conn;
	struct fx_buffer *local;
	struct fx_region remote;
};

/* One fx_read(), in a worker. */
struct fx_worker *spawn_read(struct kunit *test, const struct read_job *job);

/* Returns once the peer can use every region registered so far. */
int await_registrations(struct smbdirect_conn *conn);

/* Each round, @mover writes into a region of @owner's and reads it back. */
struct bulk {
	struct smbdirect_conn *owner, *mover;
	struct fx_buffer *source, *remote, *sink;
	struct smbdirect_descriptor *descs;
	unsigned int max_descs;
	unsigned int rounds;
};

struct bulk make_bulk(struct kunit *test, const struct fx_layout *layout, size_t size);

/* Returns 0, the first error, or -EBADMSG for wrong data. */
int run_bulk(void *bulk);

/* Messages both ways and transfers both ways, all at once. */
struct load {
	struct fx_pair pair;
	unsigned int count;
	struct fx_worker *workers[20];
};

#define ENDLESS		UINT_MAX

struct load start_load(struct kunit *test, const struct fx_pair *pair, unsigned int rounds,
		       unsigned int movers);
bool load_finished(const struct load *load);
void await_traffic(struct kunit *test, const struct load *load);

/* Every worker must succeed; or must fail with the error of one of the ends. */
void finish_load(struct kunit *test, const struct load *load);
void finish_broken_load(struct kunit *test, const struct load *load);

/* Asks smbdirect_faults_echo to copy between two regions, and to echo this. */
struct copy_request {
	struct smbdirect_descriptor from, to;
};

#endif /* _SMBDIRECT_KUNIT_FAULTS_H */

/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A load shaped like the traffic between cifs and ksmbd, without SMB itself.
 * It runs in the lab's guests only, and its two ends trust each other.
 */
#ifndef BENCH_H
#define BENCH_H

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/in.h>
#include <linux/kthread.h>
#include <linux/sizes.h>
#include <linux/smbdirect.h>
#include <linux/uio.h>
#include <linux/workqueue.h>

#define BENCH_MAX_DEPTH		64
#define BENCH_MAX_SIZE		SZ_1M
#define BENCH_IWARP_PORT	5445

enum bench_kind {
	BENCH_INLINE,	/* the response, of the given size, holds the data */
	BENCH_WRITE,	/* the server sends the data by RDMA Write */
	BENCH_READ,	/* the server fetches the data by RDMA Read */
	BENCH_COUNT,	/* the server reports its host's counters */
};

/* What each connection does: @depth operations at a time, of @size bytes. */
struct bench_load {
	u32 kind;
	u32 size;
	u32 depth;
};

struct bench_counters {
	u64 packets;
	u64 switches;
	u64 cpu_us;
};

/* A request, and the start of its response. */
struct bench_message {
	struct_group(header,
		u32 kind;
		u32 size;
		u32 slot;
		s32 error;
		u64 seed;
		struct smbdirect_buffer_descriptor_v1 descriptor;
		struct bench_counters counters;
	);
	u64 body[8];
};

static_assert(sizeof(struct bench_message) == 128);

struct bench_result {
	u64 operations;
	u64 elapsed_us;
	struct bench_counters client, server;
};

/*
 * A way to carry the load. A link and a region are the transport's own types.
 * Calls that return int give 0 or a negative errno, unless they say otherwise.
 */
struct bench_transport {
	const char *name;
	/* Hand each new link to bench_serve(). */
	int (*listen)(u16 port);
	void (*unlisten)(void);
	void *(*connect)(struct sockaddr_in peer, const struct bench_load *load);
	void (*shutdown)(void *link);
	void (*release)(void *link);
	/* Wait for a message and return its length; recv() then takes it in parts. */
	int (*next)(void *link);
	int (*recv)(void *link, void *buf, size_t len);

	int (*request)(void *link, struct bench_message *msg);
	void *(*expose)(void *link, struct iov_iter *pages, bool writable,
			struct smbdirect_buffer_descriptor_v1 *descriptor);
	void (*withdraw)(void *link, void *region);

	int (*transfer)(void *link, void *buf, size_t len,
			struct smbdirect_buffer_descriptor_v1 *descriptor, bool read);
	/* Send @msg and then @data, invalidating the descriptor if @msg has one. */
	int (*respond)(void *link, struct bench_message *msg, void *data, size_t len);
};

extern const struct bench_transport bench_socket, bench_verbs;

struct bench_thread {
	void (*function)(struct bench_thread *thread);
	struct completion ended;
};

int bench_start(struct bench_thread *thread, void (*function)(struct bench_thread *thread));
/* Wait for the function to return, if it was started. */
void bench_join(struct bench_thread *thread);

int bench_open(const struct bench_transport *transport, struct sockaddr_in peer,
	       const struct bench_load *load, unsigned int connections);
int bench_run(unsigned int msecs, struct bench_result *result);
void bench_close(void);

int bench_server_init(void);
void bench_serve(const struct bench_transport *transport, void *link);
void bench_server_exit(void);

int bench_counters_init(void);
int bench_count(struct bench_counters *counters);
void bench_counters_exit(void);

void bench_fill(void *buf, size_t len, u64 seed);
int bench_check(const void *buf, size_t len, u64 seed);

static inline bool bench_uses_rdma(u32 kind)
{
	return kind == BENCH_WRITE || kind == BENCH_READ;
}

/* The bytes of an operation that do not fit in its struct bench_message. */
static inline size_t bench_data_size(u32 kind, u32 size)
{
	return bench_uses_rdma(kind) ? size : size - sizeof(struct bench_message);
}

static inline bool bench_valid(const struct bench_load *load)
{
	return load->kind <= BENCH_COUNT && load->depth && load->depth <= BENCH_MAX_DEPTH &&
	       load->size >= sizeof(struct bench_message) && IS_ALIGNED(load->size, 8) &&
	       load->size <= BENCH_MAX_SIZE;
}

#endif

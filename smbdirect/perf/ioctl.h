/* SPDX-License-Identifier: GPL-2.0 */
/*
 * /dev/smbdirect_perf, as smbdirectctl uses it; not a stable interface.
 *
 * An open file becomes a server with PERF_LISTEN or a client with
 * PERF_CONNECT, once. Closing it ends all that it started.
 */
#ifndef _SMBDIRECT_PERF_IOCTL_H
#define _SMBDIRECT_PERF_IOCTL_H

#include <linux/ioctl.h>
#include <linux/sizes.h>
#include <linux/socket.h>
#include <linux/types.h>

#define PERF_MAX_ECHO		SZ_64K
#define PERF_MAX_SIZE		SZ_8M
#define PERF_MAX_DEPTH		64
#define PERF_MAX_PIECES		64
#define PERF_MAX_MS		60000

/* Each doubling of latency has 64 buckets, which reach past a minute. */
#define PERF_BUCKET_BITS	6
#define PERF_BUCKETS		2000

enum perf_operation {
	PERF_ECHO,	/* the payload comes back */
	PERF_SEND,	/* the payload is dropped */
	PERF_READ,	/* the server fetches the client's buffer */
	PERF_WRITE,	/* the server fills it with zeros */
	/* These three check every byte, one at a time. */
	PERF_HASH,	/* the payload's hash comes back */
	PERF_MIRROR,	/* the server copies one half of the client's region to the other */
	PERF_STALE,	/* a write to a region that is gone, which must end the connection */
};

struct perf_ends {
	struct __kernel_sockaddr_storage local;
	struct __kernel_sockaddr_storage peer;
};

/**
 * struct perf_run - one measurement
 * @operation: &enum perf_operation
 * @size: bytes in each
 * @depth: how many to keep in flight; 1 for an echo or a check
 * @duration_ms: for how long to replace those that finish
 * @timeout_ms: how long to wait for each answer
 * @pieces: for a mirror, how many separate pieces each half has; else 0
 * @completed: out, how many finished
 * @elapsed_ns: out, from the first request to the last answer
 * @latency: out, a histogram of their times in nanoseconds
 */
struct perf_run {
	__u32 operation;
	__u32 size;
	__u32 depth;
	__u32 duration_ms;
	__u32 timeout_ms;
	__u32 pieces;
	__u64 completed;
	__u64 elapsed_ns;
	__u32 latency[PERF_BUCKETS];
};

/* 0xcf is the type that the kernel's list gives to cifs. */
#define PERF_LISTEN	_IOWR(0xcf, 0xc0, struct perf_ends)
#define PERF_ACCEPT	_IOWR(0xcf, 0xc1, struct perf_ends)
#define PERF_CONNECT	_IOWR(0xcf, 0xc2, struct perf_ends)
#define PERF_RUN	_IOWR(0xcf, 0xc3, struct perf_run)

#endif /* _SMBDIRECT_PERF_IOCTL_H */

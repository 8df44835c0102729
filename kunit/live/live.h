/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _SMBDIRECT_KUNIT_LIVE_H
#define _SMBDIRECT_KUNIT_LIVE_H

#include "../fixture/fixture.h"

/* The size of the messages that fill_window() sends. */
#define HELD_UNREAD	124	/* fragments, by default */
#define FILLER_SIZE	64

/*
 * Sends until @from is out of credit because nobody reads @to. Returns how many
 * messages that took; their seeds count from 0.
 */
unsigned int fill_window(struct kunit *test, struct smbdirect_conn *from,
			 struct smbdirect_conn *to);

/* The same, but not waiting for the window to grow beyond @least. */
unsigned int fill_at_least(struct kunit *test, struct smbdirect_conn *from,
			   struct smbdirect_conn *to, unsigned int least);

/* Send or receive the next @length bytes of @iter, which advances. */
ssize_t send_part(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
		  struct iov_iter *iter, size_t length, long timeout);
ssize_t recv_part(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
		  struct iov_iter *iter, size_t length);

/* An iterator over a new buffer that holds the pattern of @seed. */
struct iov_iter pattern_iter(struct kunit *test, unsigned int direction,
			     size_t size, u32 seed);

/* The client registers, and a message that follows makes that take effect. */
struct fx_region offer(struct kunit *test, const struct fx_pair *pair,
		       const struct fx_buffer *buffer, unsigned int access);

/* The server says that it has finished, and the client deregisters. */
void withdraw(struct kunit *test, const struct fx_pair *pair, const struct fx_region *region);

/* "192.0.2.1" and "192.0.2.1:445". */
const char *host_text(struct kunit *test, const void *addr);
const char *addr_text(struct kunit *test, const void *addr);

#endif /* _SMBDIRECT_KUNIT_LIVE_H */

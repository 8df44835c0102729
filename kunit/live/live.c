// SPDX-License-Identifier: GPL-2.0
/* The module of live suites, and the steps that more than one of them takes. */

#include <linux/module.h>

#include "../fixture/buffer.c"
#include "../fixture/conn.c"
#include "../fixture/link.c"
#include "../fixture/shell.c"
#include "../fixture/worker.c"
#include "live.h"

unsigned int fill_at_least(struct kunit *test, struct smbdirect_conn *from,
			   struct smbdirect_conn *to, unsigned int least)
{
	unsigned long end = jiffies + FX_PATIENCE;
	u8 bytes[FILLER_SIZE];
	struct kvec vec = { bytes, sizeof(bytes) };
	unsigned int count = 0;

	for (;;) {
		struct smbdirect_msg msg = {};
		struct iov_iter iter;
		ssize_t ret;

		fx_fill(bytes, sizeof(bytes), count, 0);
		iov_iter_kvec(&iter, ITER_SOURCE, &vec, 1, sizeof(bytes));
		ret = smbdirect_conn_send(from, &msg, &iter, 0, 1);
		if (ret == sizeof(bytes)) {
			count++;
			continue;
		}
		KUNIT_ASSERT_EQ(test, ret, -EAGAIN);
		KUNIT_ASSERT_TRUE(test, time_before(jiffies, end));
		if (fx_stat(to, unread_fragments) == count && !fx_stat(to, recv_credits) &&
		    count >= least)
			return count;
	}
}

unsigned int fill_window(struct kunit *test, struct smbdirect_conn *from,
			 struct smbdirect_conn *to)
{
	return fill_at_least(test, from, to,
			     min_t(u32, smbdirect_conn_params(to)->recv_credits, HELD_UNREAD));
}

ssize_t send_part(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
		  struct iov_iter *iter, size_t length, long timeout)
{
	size_t rest = iov_iter_count(iter) - length;
	ssize_t ret;

	iov_iter_truncate(iter, length);
	ret = smbdirect_conn_send(conn, msg, iter, 0, timeout);
	iov_iter_reexpand(iter, iov_iter_count(iter) + rest);
	return ret;
}

ssize_t recv_part(struct smbdirect_conn *conn, struct smbdirect_msg *msg,
		  struct iov_iter *iter, size_t length)
{
	size_t rest = iov_iter_count(iter) - length;
	ssize_t ret;

	iov_iter_truncate(iter, length);
	ret = smbdirect_conn_recv(conn, msg, iter, MSG_WAITALL, FX_PATIENCE);
	iov_iter_reexpand(iter, iov_iter_count(iter) + rest);
	return ret;
}

struct iov_iter pattern_iter(struct kunit *test, unsigned int direction,
			     size_t size, u32 seed)
{
	return fx_iter(fx_buffer(test, NULL, size, seed), direction);
}

struct fx_region offer(struct kunit *test, const struct fx_pair *pair,
		       const struct fx_buffer *buffer, unsigned int access)
{
	struct fx_region region = fx_register(test, pair->client, buffer, access);

	fx_ping(test, pair->client, pair->server);
	return region;
}

void withdraw(struct kunit *test, const struct fx_pair *pair, const struct fx_region *region)
{
	fx_ping(test, pair->server, pair->client);
	fx_deregister(test, region->handle);
}

static const char *print_addr(struct kunit *test, const void *addr, bool port)
{
	char *text = kunit_kmalloc(test, INET6_ADDRSTRLEN + 16, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, text);
	snprintf(text, INET6_ADDRSTRLEN + 16, port ? "%pISpc" : "%pISc", addr);
	return text;
}

const char *host_text(struct kunit *test, const void *addr)
{
	return print_addr(test, addr, false);
}

const char *addr_text(struct kunit *test, const void *addr)
{
	return print_addr(test, addr, true);
}

MODULE_DESCRIPTION("KUnit tests of the SMB Direct API over a real device");
MODULE_LICENSE("GPL");

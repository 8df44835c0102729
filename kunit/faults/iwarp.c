// SPDX-License-Identifier: GPL-2.0
/* A client that speaks iWARP by hand over TCP, and so decides when its bytes arrive. */

#include <net/sock.h>

#include "faults.h"

/* RFC 5044 and RFC 6581: revision 2 with read depths, and no CRC. */
struct mpa_frame {
	char key[16] __nonstring;
	__be16 flags, length, ird, ord;
};

#define MPA_V2		0x1002

/* RFC 5041 and RFC 5040: a last segment, version 1 of both, and the operation. */
#define READ_REQUEST	0x4141
#define READ_RESPONSE	0xc142
#define SEND		0x4143

struct untagged {
	__be16 length, control;
	__be32 reserved, queue, sequence, offset;
};

struct sink {
	__be32 key, offset[2];
};

struct read_request {
	struct untagged header;
	struct sink sink;
	__be32 size, source[3], crc;
};

/* The length leaves out itself and the place of the CRC. */
#define LENGTH_OF(frame)	cpu_to_be16(sizeof(frame) - 6)

static void put(struct kunit *test, struct socket *sock, const void *data, int size)
{
	struct kvec vec = { (void *)data, size };
	struct msghdr msg = {};

	KUNIT_ASSERT_EQ(test, kernel_sendmsg(sock, &msg, &vec, 1, size), size);
}

static void get(struct kunit *test, struct socket *sock, void *data, int size)
{
	struct kvec vec = { data, size };
	struct msghdr msg = {};

	KUNIT_ASSERT_EQ(test, kernel_recvmsg(sock, &msg, &vec, 1, size, MSG_WAITALL), size);
}

static struct socket *open_stream(struct kunit *test)
{
	struct sockaddr_in addr = *(struct sockaddr_in *)fx_address(test);
	struct socket *sock = fx_tcp_socket(test);

	addr.sin_port = htons(5445);
	sock->sk->sk_rcvtimeo = FX_PATIENCE / 2;
	KUNIT_ASSERT_EQ(test, kernel_connect(sock, (void *)&addr, sizeof(addr), 0), 0);
	return sock;
}

/* Sends the Negotiate Request before siw has finished accepting, so that it lies unread. */
static struct socket *negotiate_early(struct kunit *test)
{
	struct mpa_frame mpa = { "MPA ID Req Frame", htons(MPA_V2), htons(4), htons(1), htons(1) };
	struct {
		struct untagged header;
		__le16 min_version, max_version, reserved, credits;
		__le32 send_size, recv_size, max_message, crc;
	} request = {
		{ LENGTH_OF(request), htons(SEND), .sequence = htonl(1) },
		cpu_to_le16(0x100), cpu_to_le16(0x100), 0, cpu_to_le16(8),
		cpu_to_le32(SZ_1K), cpu_to_le32(SZ_1K), cpu_to_le32(SZ_128K),
	};
	struct {
		__be16 length, control;
		struct sink sink;
		__be32 crc;
	} response = { LENGTH_OF(response), htons(READ_RESPONSE) };
	struct socket *sock = open_stream(test);
	struct read_request read;

	seam_stall(SEAM_ACCEPT, SEAM_ANYONE, 1);
	put(test, sock, &mpa, sizeof(mpa));
	fx_wait_until(test, seam_caught());
	put(test, sock, &request, sizeof(request));
	seam_disarm();
	get(test, sock, &mpa, sizeof(mpa));

	get(test, sock, &read, sizeof(read));
	KUNIT_ASSERT_EQ(test, ntohs(read.header.control), READ_REQUEST);
	KUNIT_EXPECT_EQ(test, ntohl(read.size), 0);
	/* A Chelsio card would end the connection for 0. */
	KUNIT_EXPECT_GT(test, ntohl(read.source[0]), 1);
	KUNIT_EXPECT_GT(test, ntohl(read.sink.key), 1);
	response.sink = read.sink;
	put(test, sock, &response, sizeof(response));
	return sock;
}

static void overlooked_request_is_answered(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);

	negotiate_early(test);
	KUNIT_EXPECT_EQ(test, smbdirect_conn_error(fx_accept(test, listener)), 0);
}

static void unanswered_read_is_flushed(struct kunit *test)
{
	struct smbdirect_listener *listener = fx_listen(test, &small);
	struct socket *sock = negotiate_early(test);
	static struct smbdirect_descriptor desc = { .length = cpu_to_le32(SZ_4K) };
	struct read_job job = {
		.conn = fx_accept(test, listener),
		.local = fx_buffer(test, NULL, SZ_4K, 0),
		.remote = { .descs = &desc, .count = 1 },
	};
	struct {
		struct untagged header;
		u8 message[32], crc[4];
	} negotiated;
	struct read_request read;
	struct fx_worker *reader;

	get(test, sock, &negotiated, sizeof(negotiated));
	reader = spawn_read(test, &job);
	get(test, sock, &read, sizeof(read));
	KUNIT_ASSERT_EQ(test, ntohl(read.size), SZ_4K);

	smbdirect_conn_shutdown(job.conn);
	KUNIT_EXPECT_EQ(test, fx_join(test, reader), -ESHUTDOWN);
	KUNIT_EXPECT_EQ(test, seam_count(SEAM_UNFLUSHED), 0);
}

static int connect_with_unequal_depths(void *arg)
{
	struct smbdirect_options options = small;
	struct sockaddr **peer = arg;
	struct smbdirect_conn *conn;
	int depths;

	options.initiator_depth = 16;
	options.responder_resources = 2;
	conn = smbdirect_conn_connect(&init_net, NULL, *peer, &options);
	if (IS_ERR(conn))
		return PTR_ERR(conn);
	depths = smbdirect_conn_params(conn)->responder_resources << 8 |
		 smbdirect_conn_params(conn)->initiator_depth;
	smbdirect_conn_close(conn);
	return depths;
}

static void cxgb4_client_keeps_unequal_depths(struct kunit *test)
{
	struct sockaddr *peer = fx_address(test);
	enum rdma_driver_id real;
	struct fx_worker *client;

	fx_listen(test, &small);
	/* Only the client poses, since the listener needs siw's quirks. */
	real = pose_as(test, RDMA_DRIVER_CXGB4);
	seam_stall(SEAM_CONNECT, SEAM_OTHERS, 1);
	client = fx_spawn(test, connect_with_unequal_depths, &peer, sizeof(peer));
	fx_wait_until(test, seam_caught());
	pose_as(test, real);
	seam_disarm();
	KUNIT_EXPECT_EQ(test, fx_join(test, client), 2 << 8 | 16);
}

/* The reply's private data says 8 and 4, and the specification allows either order. */
static void client_reads_within_both_words_of_the_reply(struct kunit *test)
{
	struct fx_pair pair = fx_pair(test, OPTIONS(.initiator_depth = 8, .responder_resources = 4),
				      NULL);

	KUNIT_EXPECT_EQ(test, smbdirect_conn_params(pair.client)->initiator_depth, 4);
}

static struct kunit_case iwarp_cases[] = {
	KUNIT_CASE(client_reads_within_both_words_of_the_reply),
	KUNIT_CASE(cxgb4_client_keeps_unequal_depths),
	KUNIT_CASE(overlooked_request_is_answered),
	KUNIT_CASE(unanswered_read_is_flushed),
	{}
};

static struct kunit_suite iwarp_suite = {
	.name = "fault_iwarp",
	.init = faults_init,
	.exit = faults_exit,
	.test_cases = iwarp_cases,
};

kunit_test_suite(iwarp_suite);

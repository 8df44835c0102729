/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * SMB Direct for user space: socket(AF_INET or AF_INET6, SOCK_STREAM, IPPROTO_SMBDIRECT).
 *
 * The stream is framed as SMB over TCP is: a length of 1 to 0xffffff in four bytes,
 * most significant first, and then that many bytes. Each frame is one message.
 */
#ifndef _UAPI_SMBDIRECT_SOCKET_H
#define _UAPI_SMBDIRECT_SOCKET_H

#include <linux/ioctl.h>
#include <linux/types.h>

/*
 * On a kernel that has a protocol 257 of its own, ours takes another number.
 * The file SMBDIRECT_PROTOCOL_FILE always has the one in use, in decimal.
 */
#ifndef IPPROTO_SMBDIRECT
#define IPPROTO_SMBDIRECT	257
#endif
#define SMBDIRECT_PROTOCOL_FILE	"/sys/module/smbdirect_socket/parameters/protocol"

#define SOL_SMBDIRECT		289

#define SMBDIRECT_MAX_FRAME	0xffffff

/* Options. Set the first two, each an int, before listen(). */

/* If not 0, accepted sockets move the data of SMB2 READ and WRITE requests themselves. */
#define SMBDIRECT_SMB2_SERVER	0x1000
/* A bound TCP socket, whose connections accept() then returns too. Cannot be read. */
#define SMBDIRECT_TCP_LISTENER	0x1001
/* Read only: a struct smbdirect_socket_info. */
#define SMBDIRECT_INFO		0x1003

/* A control message with a __u32 token: sent with a frame's first byte, received with its last. */
#define SMBDIRECT_INVALIDATE	0x1002

/**
 * struct smbdirect_socket_info - what the two ends agreed
 * @max_send_message: the longest frame that the peer takes
 * @max_recv_message: the longest that we take
 * @max_transfer_size: most bytes in one RDMA Read or Write
 * @max_region_size: most bytes behind one descriptor
 */
struct smbdirect_socket_info {
	__u32 max_send_message;
	__u32 max_recv_message;
	__u32 max_transfer_size;
	__u32 max_region_size;
};

/**
 * struct smbdirect_socket_descriptor - Buffer Descriptor V1, as it is on the wire
 * @offset: remote address of the first byte
 * @token: remote key
 * @length: bytes
 */
struct smbdirect_socket_descriptor {
	__le64 offset;
	__le32 token;
	__le32 length;
};

#define SMBDIRECT_MAX_DESCRIPTORS	4096

#define SMBDIRECT_PEER_READS	1
#define SMBDIRECT_PEER_WRITES	2

/**
 * struct smbdirect_socket_region - memory to open to the peer
 * @address: where it starts
 * @length: bytes, up to 1 GiB
 * @descriptors: address of an array that gets its descriptors
 * @count: in, the room in that array; out, how many were filled
 * @access: SMBDIRECT_PEER_READS, SMBDIRECT_PEER_WRITES or both
 * @handle: out, for SMBDIRECT_IOC_DEREGISTER
 * @reserved: 0
 */
struct smbdirect_socket_region {
	__aligned_u64 address;
	__aligned_u64 length;
	__aligned_u64 descriptors;
	__u32 count;
	__u32 access;
	__u32 handle;
	__u32 reserved;
};

/**
 * struct smbdirect_socket_transfer - an RDMA Read or Write
 * @address: of the local buffer
 * @length: bytes
 * @descriptors: address of an array of the peer's descriptors
 * @offset: where to start, in bytes from the start of the first
 * @count: how many descriptors
 * @reserved: 0
 */
struct smbdirect_socket_transfer {
	__aligned_u64 address;
	__aligned_u64 length;
	__aligned_u64 descriptors;
	__aligned_u64 offset;
	__u32 count;
	__u32 reserved;
};

/* The most transfers that a socket can have started and not yet collected. */
#define SMBDIRECT_MAX_STARTED	1024

/**
 * struct smbdirect_socket_start - an RDMA Read or Write that does not wait
 * @transfer: what to move. The descriptors are copied; the buffer is in use until
 *	the outcome has been collected
 * @cookie: comes back in the outcome
 */
struct smbdirect_socket_start {
	struct smbdirect_socket_transfer transfer;
	__aligned_u64 cookie;
};

/**
 * struct smbdirect_socket_outcome - how a started transfer ended; EPOLLPRI says that one waits
 * @cookie: as it was given
 * @error: 0, or the errno that the waiting ioctl would have set
 * @reserved: 0
 */
struct smbdirect_socket_outcome {
	__aligned_u64 cookie;
	__u32 error;
	__u32 reserved;
};

/* 0xcf is the type that the kernel's list gives to cifs. */
#define SMBDIRECT_IOC_REGISTER		_IOWR(0xcf, 0xd0, struct smbdirect_socket_region)
#define SMBDIRECT_IOC_DEREGISTER	_IOW(0xcf, 0xd1, __u32)
#define SMBDIRECT_IOC_READ		_IOW(0xcf, 0xd2, struct smbdirect_socket_transfer)
#define SMBDIRECT_IOC_WRITE		_IOW(0xcf, 0xd3, struct smbdirect_socket_transfer)
#define SMBDIRECT_IOC_START_READ	_IOW(0xcf, 0xd4, struct smbdirect_socket_start)
#define SMBDIRECT_IOC_START_WRITE	_IOW(0xcf, 0xd5, struct smbdirect_socket_start)
#define SMBDIRECT_IOC_COLLECT		_IOR(0xcf, 0xd6, struct smbdirect_socket_outcome)

#endif /* _UAPI_SMBDIRECT_SOCKET_H */

// SPDX-License-Identifier: GPL-2.0
/*
 * libsmbdirect-preload.so: puts a program's SMB sockets on RDMA, by taking the place
 * of bind() and connect(). "smbdirectctl run" loads it.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <uapi/smbdirect/socket.h>

#include "advertise.h"

#define SMB_PORT	445
#define NETBIOS_PORT	139
/* The launcher sets this for a client. Nobody else's connections are touched. */
#define IS_CLIENT	"SMBDIRECT_PRELOAD_CLIENT"

union address {
	struct sockaddr sa;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static int real_bind(int fd, const void *address, socklen_t length)
{
	return syscall(SYS_bind, fd, address, length);
}

static int real_connect(int fd, const void *address, socklen_t length)
{
	return syscall(SYS_connect, fd, address, length);
}

static int get_option(int fd, int level, int name)
{
	socklen_t length = sizeof(int);
	int value;

	return getsockopt(fd, level, name, &value, &length) ? -1 : value;
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

/* Returns the port that a TCP socket is given, or 0, and the address without it. */
static int tcp_port(int fd, const struct sockaddr *given, socklen_t length, union address *address)
{
	int port;

	if (!given || length < sizeof(address->v4) ||
	    (given->sa_family != AF_INET && given->sa_family != AF_INET6) ||
	    get_option(fd, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP)
		return 0;
	memset(address, 0, sizeof(*address));
	memcpy(address, given, length < sizeof(*address) ? length : sizeof(*address));
	port = ntohs(address->v4.sin_port);
	address->v4.sin_port = 0;
	return port;
}

static socklen_t length_of(const union address *address)
{
	return address->sa.sa_family == AF_INET ? sizeof(address->v4) : sizeof(address->v6);
}

/* The module takes another number if the kernel has the usual one. */
static int open_rdma(int family)
{
	FILE *file = fopen(SMBDIRECT_PROTOCOL_FILE, "re");
	char text[16];
	int protocol = file && fgets(text, sizeof(text), file) ? atoi(text) : IPPROTO_SMBDIRECT;

	if (file)
		fclose(file);
	return socket(family, SOCK_STREAM | SOCK_CLOEXEC, protocol);
}

static int open_like(int fd, int family)
{
	int rdma = open_rdma(family);

	/* RDMA cannot be confined to an interface. */
	if (rdma >= 0 && get_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX) > 0) {
		close(rdma);
		errno = EOPNOTSUPP;
		return -1;
	}
	if (rdma >= 0 && family == AF_INET6)
		set_option(rdma, IPPROTO_IPV6, IPV6_V6ONLY,
			   get_option(fd, IPPROTO_IPV6, IPV6_V6ONLY) > 0);
	return rdma;
}

/* Unless @error is set, moves @rdma onto @fd. Closes it either way. */
static int replace(int fd, int rdma, bool error)
{
	int saved;

	error = error || fcntl(rdma, F_SETFL, fcntl(fd, F_GETFL)) ||
		dup3(rdma, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0) < 0;
	saved = errno;
	if (rdma >= 0)
		close(rdma);
	errno = saved;
	return -error;
}

int bind(int fd, __CONST_SOCKADDR_ARG given, socklen_t length)
{
	union address local;
	int rdma;

	if (real_bind(fd, given.__sockaddr__, length))
		return -1;
	if (tcp_port(fd, given.__sockaddr__, length, &local) != SMB_PORT)
		return 0;

	/* A script that was started without a role may have started a server. */
	unsetenv(IS_CLIENT);
	rdma = open_like(fd, local.sa.sa_family);
	/* A server that cannot have RDMA is still of use. */
	if (replace(fd, rdma, rdma < 0 ||
		    set_option(rdma, SOL_SMBDIRECT, SMBDIRECT_SMB2_SERVER, 1) ||
		    set_option(rdma, SOL_SMBDIRECT, SMBDIRECT_TCP_LISTENER, fd) ||
		    real_bind(rdma, &local, length_of(&local))))
		fprintf(stderr, "smbdirect: serving TCP only: %s; see 'smbdirectctl doctor'\n",
			strerror(errno));
	else
		advertise_rdma = true;
	return 0;
}

static int keep_source(int fd, int rdma)
{
	union address local = {};
	socklen_t length = sizeof(local);

	if (getsockname(fd, &local.sa, &length) || !local.v4.sin_port)
		return 0;
	local.v4.sin_port = 0;
	return real_bind(rdma, &local, length);
}

static int connect_and_wait(int rdma, const union address *peer)
{
	int ret;

	do {
		ret = real_connect(rdma, peer, length_of(peer));
	} while (ret && errno == EINTR);
	return ret;
}

int connect(int fd, __CONST_SOCKADDR_ARG given, socklen_t length)
{
	union address peer;
	int port = tcp_port(fd, given.__sockaddr__, length, &peer), rdma;

	/* A server has to reach its domain controllers. */
	if ((port != SMB_PORT && port != NETBIOS_PORT) || !getenv(IS_CLIENT))
		return real_connect(fd, given.__sockaddr__, length);
	/* Or a client would quietly use TCP. */
	if (port == NETBIOS_PORT) {
		errno = ECONNREFUSED;
		return -1;
	}
	rdma = open_like(fd, peer.sa.sa_family);
	return replace(fd, rdma, rdma < 0 || keep_source(fd, rdma) || connect_and_wait(rdma, &peer));
}

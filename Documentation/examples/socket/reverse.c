// SPDX-License-Identifier: GPL-2.0
/* A server. Each request is one descriptor, and it reverses the bytes behind that. */

#include <arpa/inet.h>
#include <endian.h>
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <smbdirect/socket.h>

static void serve(int fd)
{
	struct smbdirect_socket_descriptor remote;
	char text[256], reversed[256];
	uint32_t prefix, i;

	while (recv(fd, &prefix, 4, MSG_WAITALL) == 4 && ntohl(prefix) == sizeof(remote) &&
	       recv(fd, &remote, sizeof(remote), MSG_WAITALL) == sizeof(remote)) {
		struct smbdirect_socket_transfer transfer = {
			.address = (uintptr_t)text,
			.length = le32toh(remote.length),
			.descriptors = (uintptr_t)&remote,
			.count = 1,
		};

		if (transfer.length > sizeof(text) || ioctl(fd, SMBDIRECT_IOC_READ, &transfer))
			break;
		for (i = 0; i < transfer.length; i++)
			reversed[i] = text[transfer.length - 1 - i];
		transfer.address = (uintptr_t)reversed;
		if (ioctl(fd, SMBDIRECT_IOC_WRITE, &transfer) ||
		    send(fd, "\0\0\0\4done", 8, MSG_NOSIGNAL) != 8)
			break;
	}
	close(fd);
}

int main(void)
{
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(7445) };
	int listener = socket(AF_INET, SOCK_STREAM, IPPROTO_SMBDIRECT), fd;

	if (listener < 0 || bind(listener, (struct sockaddr *)&any, sizeof(any)) ||
	    listen(listener, 8))
		err(1, "cannot listen");
	warnx("listening");
	while ((fd = accept(listener, NULL, NULL)) >= 0)
		serve(fd);
	err(1, "cannot accept");
}

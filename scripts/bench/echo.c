// SPDX-License-Identifier: GPL-2.0
/*
 * Two processes exchange framed messages of 128 bytes, with one system call to send
 * each and one to receive it. Prints how many came back in a second.
 *
 * usage: echo PROTOCOL ADDRESS DEPTH SECONDS
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORDS	33
#define WARM_UP	200

static void compose(uint32_t *frame, uint32_t number)
{
	int i;

	frame[0] = htonl(4 * (WORDS - 1));
	for (i = 1; i < WORDS; i++)
		frame[i] = number + i;
}

static int take(int fd, uint32_t *frame)
{
	return recv(fd, frame, 4 * WORDS, MSG_WAITALL) == 4 * WORDS;
}

static int give(int fd, const uint32_t *frame)
{
	return send(fd, frame, 4 * WORDS, MSG_NOSIGNAL) == 4 * WORDS;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void exchange(int fd, uint32_t depth, uint32_t count)
{
	uint32_t frame[WORDS], expected[WORDS], sent = 0, answered;

	for (answered = 0; answered < count; answered++) {
		while (sent < count && sent < answered + depth) {
			compose(frame, sent++);
			if (!give(fd, frame))
				err(1, "send");
		}
		compose(expected, answered);
		if (!take(fd, frame) || memcmp(frame, expected, sizeof(frame)))
			errx(1, "answer %u is wrong", answered);
	}
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	uint32_t frame[WORDS], done = 0, batch;
	int listener, fd, on = 1;
	double start;

	if (argc != 5 || !inet_pton(AF_INET, argv[2], &address.sin_addr))
		errx(2, "usage: echo PROTOCOL ADDRESS DEPTH SECONDS");
	address.sin_port = htons(10000 + getpid() % 10000);
	listener = socket(AF_INET, SOCK_STREAM, atoi(argv[1]));
	if (bind(listener, (void *)&address, sizeof(address)) || listen(listener, 1) ||
	    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)))
		err(1, "listen");
	if (!fork()) {
		fd = accept(listener, NULL, NULL);
		while (take(fd, frame) && give(fd, frame))
			;
		return 0;
	}
	fd = socket(AF_INET, SOCK_STREAM, atoi(argv[1]));
	if (connect(fd, (void *)&address, sizeof(address)) ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)))
		err(1, "connect");

	exchange(fd, atoi(argv[3]), WARM_UP);
	batch = 50 * atoi(argv[3]);
	for (start = now(); now() - start < atof(argv[4]); done += batch)
		exchange(fd, atoi(argv[3]), batch);
	printf("%f\n", done / (now() - start));
	return 0;
}

// SPDX-License-Identifier: GPL-2.0
/*
 * Tells smbd's clients of RDMA. Samba never detects it, and signs its list of interfaces,
 * so the flag has to be set before the list is made. smbd calls get_interface() for each
 * entry whenever a client asks, and for nothing else. So the answer is always fresh, and
 * keeps all that Samba detected or smb.conf said.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "advertise.h"

#define STATUS		"/proc/net/smbdirect/"
#define PARAMETERS	"/sys/module/smbdirect/parameters/"
/* The transport has this name where the kernel's own smbdirect.ko stays. */
#define STANDALONE	"/sys/module/smbdirect_standalone/parameters/"
#define RSS_CAPABLE	1
#define RDMA_CAPABLE	2

/* The start of Samba's private struct interface, which has been so since Samba 4.4. */
struct samba_interface {
	void *links[2];
	char *name;
	int flags;
	struct sockaddr_storage address, netmask, broadcast;
	uint32_t index;
	uint64_t speed;
	uint32_t capability;
};

bool advertise_rdma;

/* Does a line of the file have all of @words, which end with NULL? */
static bool has_line(const char *path, const char *const words[])
{
	FILE *file = fopen(path, "re");
	const char *const *word;
	bool found = false;
	char *line = NULL;
	size_t room = 0;

	if (!file)
		return false;
	while (!found && getline(&line, &room, file) > 0) {
		for (word = words; *word && strstr(line, *word); word++)
			;
		found = !*word;
	}
	free(line);
	fclose(file);
	return found;
}

#define HAS_LINE(path, ...)	has_line(path, (const char *const[]) { __VA_ARGS__, NULL })

/* Returns the first character of a parameter, which is a newline if it is empty. */
static int first_of(const char *path, const char *standalone_path)
{
	FILE *file = fopen(standalone_path, "re") ?: fopen(path, "re");
	int first = file ? fgetc(file) : '\n';

	if (file)
		fclose(file);
	return first;
}

#define PARAMETER(name)		first_of(PARAMETERS name, STANDALONE name)

static bool has_device(const char *address, const char *fabric)
{
	/* The addresses of a port are between quotes, with commas between them. */
	static const char *const edges[] = { "\"\"", "\",", ",,", ",\"" };
	char word[INET6_ADDRSTRLEN + 2];

	for (size_t i = 0; i < sizeof(edges) / sizeof(*edges); i++) {
		snprintf(word, sizeof(word), "%c%s%c", edges[i][0], address, edges[i][1]);
		if (HAS_LINE(STATUS "devices", fabric, " usable=yes ", word))
			return true;
	}
	return false;
}

static bool is_served(int family, const char *address, const char *fabric, int port)
{
	const char *wildcard = family == AF_INET ? "0.0.0.0" : "::";
	char local[INET6_ADDRSTRLEN + 20], taken[20];
	bool listens = false;

	snprintf(taken, sizeof(taken), " error=%d ", -EADDRINUSE);
	for (int i = 0; i < 2; i++) {
		snprintf(local, sizeof(local), family == AF_INET ? " local=%s:%d " : " local=[%s]:%d ",
			 i ? wildcard : address, port);
		/* Then the listener there is another program's. */
		if (HAS_LINE(STATUS "waiting", local, taken))
			return false;
		listens |= HAS_LINE(STATUS "listeners", local);
	}
	return listens && has_device(address, fabric);
}

static bool serves_rdma(const struct sockaddr_storage *local)
{
	const void *bytes = &((const struct sockaddr_in6 *)local)->sin6_addr;
	char address[INET6_ADDRSTRLEN];

	if (local->ss_family == AF_INET)
		bytes = &((const struct sockaddr_in *)local)->sin_addr;
	return inet_ntop(local->ss_family, bytes, address, sizeof(address)) &&
	       PARAMETER("advertise") == 'Y' && PARAMETER("closed") == '\n' &&
	       (is_served(local->ss_family, address, " fabric=ib ", 445) ||
		is_served(local->ss_family, address, " fabric=iwarp ", 5445));
}

static bool is_sambas(void *function)
{
	Dl_info where;

	return dladdr(function, &where) && strstr(where.dli_fname, "libsmbconf");
}

/* If a later Samba has another layout, it must lose no more than the flag. */
static bool is_as_expected(const struct samba_interface *entry)
{
	return entry->netmask.ss_family == entry->address.ss_family &&
	       entry->capability <= (RSS_CAPABLE | RDMA_CAPABLE);
}

/* The flag goes into a copy, since Samba's own list outlives the listener and the device. */
struct samba_interface *get_interface(int number)
{
	/* With room for members that a later Samba may add. */
	static __thread struct { struct samba_interface entry; char more[256]; } copy;
	struct samba_interface *(*next)(int number) = dlsym(RTLD_NEXT, "get_interface");
	struct samba_interface *entry;

	if (!next)
		return NULL;
	entry = next(number);
	if (!entry || !advertise_rdma || !is_sambas(next) || !is_as_expected(entry) ||
	    !serves_rdma(&entry->address))
		return entry;
	copy.entry = *entry;
	copy.entry.capability |= RDMA_CAPABLE;
	return &copy.entry;
}

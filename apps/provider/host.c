/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A rank publishes one address before it knows any other's, so it cannot try which will serve. But
 * its launcher has tried. The process that started the rank holds a TCP connection to the rest of
 * the job, and the near end of that is an address by which the hosts do reach each other.
 */
#include "apps/provider/host.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "apps/provider/provider.h"
#include "drivers/net/advertise.h"

/* A launcher may start a rank through a few wrappers. */
#define MAX_ANCESTORS 8
#define MAX_SOCKETS   256

#define TCP_ESTABLISHED 1

/* The inodes of the sockets that one process has open. */
struct sockets {
	unsigned long inodes[MAX_SOCKETS];
	size_t count;
};

/* A row of the kernel's table. */
struct connection {
	struct sockaddr_in6 near;
	struct sockaddr_in6 far;
	unsigned long state;
	unsigned long inode;
};

static bool is_loopback(const struct sockaddr_in6 *addr)
{
	return address_family(addr) == AF_INET ? addr->sin6_addr.s6_addr[12] == IN_LOOPBACKNET
					       : IN6_IS_ADDR_LOOPBACK(&addr->sin6_addr);
}

/* Whether @addr could stand for this host in @family. */
static bool is_publishable(const struct sockaddr_in6 *addr, int family)
{
	struct sockaddr_in6 any_port = *addr;
	struct sockaddr_in6 name;
	size_t len = sizeof(name);

	if (address_family(addr) != family || is_loopback(addr) ||
	    IN6_IS_ADDR_LINKLOCAL(&addr->sin6_addr))
		return false;
	any_port.sin6_port = 0;
	address_write(&any_port, family, &name, &len);

	const int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const bool is_ours = fd >= 0 && bind(fd, (struct sockaddr *)&name, (socklen_t)len) == 0;

	if (fd >= 0)
		close(fd);
	return is_ours;
}

/* Zero if it cannot be told. */
static pid_t parent_of(pid_t pid)
{
	char text[512];

	(void)snprintf(text, sizeof(text), "/proc/%d/stat", pid);

	FILE *file = fopen(text, "re");
	const char *name_end =
		file != NULL && fgets(text, sizeof(text), file) ? strrchr(text, ')') : NULL;

	if (file != NULL)
		(void)fclose(file);
	return name_end != NULL ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

static void sockets_list(struct sockets *sockets, pid_t pid)
{
	static const char prefix[] = "socket:[";
	char text[64];

	(void)snprintf(text, sizeof(text), "/proc/%d/fd", pid);

	DIR *dir = opendir(text);

	sockets->count = 0;
	if (dir == NULL)
		return;
	for (const struct dirent *fd; sockets->count < MAX_SOCKETS && (fd = readdir(dir));) {
		memset(text, 0, sizeof(text));
		if (readlinkat(dirfd(dir), fd->d_name, text, sizeof(text) - 1) > 0 &&
		    strncmp(text, prefix, strlen(prefix)) == 0)
			sockets->inodes[sockets->count++] =
				strtoul(text + strlen(prefix), NULL, 10);
	}
	closedir(dir);
}

static bool sockets_have(const struct sockets *sockets, unsigned long inode)
{
	for (size_t i = 0; i < sockets->count; i++) {
		if (sockets->inodes[i] == inode)
			return true;
	}
	return false;
}

/* The kernel writes a host as one word or as four, each in hexadecimal as it lies in memory. */
static struct sockaddr_in6 host_parse(const char *text)
{
	const size_t digits = 2 * sizeof(uint32_t);
	const size_t words = strcspn(text, ":") == 4 * digits ? 4 : 1;
	struct sockaddr_in6 addr = { .sin6_family = AF_INET6,
				     .sin6_addr.s6_addr32[2] = htonl(UINT16_MAX) };

	for (size_t i = 0; i < words; i++) {
		char word[2 * sizeof(uint32_t) + 1] = "";

		strncpy(word, text + i * digits, digits);
		addr.sin6_addr.s6_addr32[4 - words + i] = (uint32_t)strtoul(word, NULL, 16);
	}
	return addr;
}

static bool connection_parse(char *row, struct connection *connection)
{
	enum {
		NEAR = 1,
		FAR,
		STATE,
		INODE = 9,
		COLUMNS
	};
	const char *columns[COLUMNS];
	char *rest = NULL;

	for (size_t i = 0; i < COLUMNS; i++) {
		columns[i] = strtok_r(i == 0 ? row : NULL, " ", &rest);
		if (columns[i] == NULL)
			return false;
	}
	*connection = (struct connection){ host_parse(columns[NEAR]), host_parse(columns[FAR]),
					   strtoul(columns[STATE], NULL, 16),
					   strtoul(columns[INODE], NULL, 10) };
	return true;
}

/* One that leaves this host counts for more. Returns the merit of *@host, at most 2. */
static int table_search(const char *path, const struct sockets *sockets, int family, int merit,
			struct sockaddr_in6 *host)
{
	FILE *table = fopen(path, "re");
	struct connection connection;
	char row[256];

	while (table != NULL && merit < 2 && fgets(row, sizeof(row), table) != NULL) {
		if (!connection_parse(row, &connection) || connection.state != TCP_ESTABLISHED ||
		    !sockets_have(sockets, connection.inode) ||
		    !is_publishable(&connection.near, family))
			continue;
		merit = is_publishable(&connection.far, family) ? 1 : 2;
		*host = connection.near;
	}
	if (table != NULL)
		(void)fclose(table);
	return merit;
}

/* Only a launcher that runs as our user can be looked into. */
static bool host_of_launcher(int family, struct sockaddr_in6 *host)
{
	struct sockets sockets;
	pid_t pid = getppid();
	int merit = 0;

	if (getenv("PMIX_RANK") == NULL && getenv("PMI_RANK") == NULL && getenv("PMI_ID") == NULL)
		return false;
	for (int i = 0; i < MAX_ANCESTORS && pid > 1 && merit == 0; i++, pid = parent_of(pid)) {
		sockets_list(&sockets, pid);
		if (sockets.count == 0)
			continue;
		merit = table_search("/proc/thread-self/net/tcp", &sockets, family, merit, host);
		merit = table_search("/proc/thread-self/net/tcp6", &sockets, family, merit, host);
	}
	return merit > 0;
}

int host_usual_family(const char *interface)
{
	struct sockaddr_storage best;

	return advertise_choose(AF_UNSPEC, interface, &best) == 0 ? best.ss_family : AF_INET;
}

int host_choose(struct sockaddr_in6 *addr, int family, const char *interface,
		struct sluice_error *error)
{
	const int version = family == AF_INET6 ? 6 : 4;
	struct sockaddr_in6 host = address_parse(family == AF_INET6 ? "[::1]" : "127.0.0.1");
	struct sockaddr_storage best;
	const int err = advertise_choose(family, interface, &best);

	if (err == -EADDRNOTAVAIL && interface != NULL) {
		(void)snprintf(
			error->text, sizeof(error->text),
			"No interface called %s has an IPv%d address. Set FI_SLUICE_IFACE to one "
			"that `ip -%d address` lists.",
			interface, version, version);
		return err;
	}
	if (err != 0 && err != -EADDRNOTAVAIL) {
		(void)snprintf(error->text, sizeof(error->text),
			       "Cannot list this host's addresses: %s.", strerror(-err));
		return err;
	}
	if (err == 0 && (interface != NULL || !host_of_launcher(family, &host)))
		address_read(&best, sizeof(best), &host);
	addr->sin6_addr = host.sin6_addr;
	addr->sin6_scope_id = host.sin6_scope_id;
	return 0;
}

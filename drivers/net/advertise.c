/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/net/advertise.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/route.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <linux/if.h>
#include <linux/if_addr.h>

#define TABLES		    "/proc/thread-self/net/"
#define NO_MASK		    "00000000"
#define IPV4_LINK_LOCAL_NET 0xa9fe

/* One of the kernel's tables, as text. Flags are in hexadecimal. */
struct table {
	const char *path;
	int key_column;
	int flags_column;
};

/* A route's key is its mask, or the length of its prefix. */
static const struct table routes4 = { TABLES "route", 7, 3 };
static const struct table routes6 = { TABLES "ipv6_route", 1, 8 };
static const struct table addresses6 = { TABLES "if_inet6", 0, 4 };

/* The higher the better. */
enum merit {
	MERIT_NONE,
	MERIT_LINK_LOCAL,
	MERIT_TENTATIVE,
	MERIT_PASSING,
	MERIT_LASTING,
};

static const char *column_at(const char *row, int column)
{
	while (column-- > 0) {
		row += strcspn(row, " \t");
		row += strspn(row, " \t");
	}
	return row;
}

/* Whether @row has @key and none of the @unwanted flags. */
static bool row_has(const struct table *table, const char *row, const char *key,
		    unsigned long unwanted)
{
	return strncmp(column_at(row, table->key_column), key, strlen(key)) == 0 &&
	       (strtoul(column_at(row, table->flags_column), NULL, 16) & unwanted) == 0;
}

/* Whether any row does. A sandbox may hide the table. */
static bool table_has(const struct table *table, const char *key, unsigned long unwanted,
		      bool if_hidden)
{
	FILE *file = fopen(table->path, "re");
	char row[256];
	bool found = false;

	if (file == NULL)
		return if_hidden;
	while (!found && fgets(row, sizeof(row), file) != NULL)
		found = row_has(table, row, key, unwanted);
	(void)fclose(file);
	return found;
}

/* The interface of the best default route of IPv4, which the kernel lists first; or none. */
static void default_interface(char name[IFNAMSIZ])
{
	FILE *file = fopen(routes4.path, "re");
	char row[256];

	name[0] = '\0';
	while (file != NULL && name[0] == '\0' && fgets(row, sizeof(row), file) != NULL) {
		if (row_has(&routes4, row, NO_MASK, RTF_REJECT))
			(void)snprintf(name, IFNAMSIZ, "%.*s", (int)strcspn(row, " \t"), row);
	}
	if (file != NULL)
		(void)fclose(file);
}

bool advertise_prefers_ipv6(void)
{
	return !table_has(&routes4, NO_MASK, RTF_REJECT, true) &&
	       table_has(&routes6, "00", RTF_REJECT, false);
}

static enum merit ipv6_merit(const struct in6_addr *host)
{
	const unsigned long unbindable = IFA_F_TENTATIVE | IFA_F_DADFAILED;
	char key[2 * sizeof(*host) + 1];

	if (IN6_IS_ADDR_LINKLOCAL(host))
		return MERIT_LINK_LOCAL;
	for (size_t i = 0; i < sizeof(*host); i++)
		(void)snprintf(key + 2 * i, sizeof(key) - 2 * i, "%02x", host->s6_addr[i]);
	if (table_has(&addresses6, key, unbindable | IFA_F_TEMPORARY | IFA_F_DEPRECATED, true))
		return MERIT_LASTING;
	return table_has(&addresses6, key, unbindable, true) ? MERIT_PASSING : MERIT_TENTATIVE;
}

static enum merit merit_of(const struct ifaddrs *one, int family, const char *interface)
{
	const size_t len = interface != NULL ? strlen(interface) : 0;
	/* An alias follows a colon. IFF_RUNNING follows the carrier up to a second late. */
	const bool eligible =
		interface != NULL
			? strncmp(one->ifa_name, interface, len) == 0 &&
				  (one->ifa_name[len] == '\0' || one->ifa_name[len] == ':')
			: (one->ifa_flags & (IFF_LOWER_UP | IFF_LOOPBACK)) == IFF_LOWER_UP;

	if (!eligible || one->ifa_addr == NULL || one->ifa_addr->sa_family != family)
		return MERIT_NONE;
	if (family == AF_INET)
		return interface != NULL && one->ifa_name[len] == ':' ? MERIT_PASSING
								      : MERIT_LASTING;

	const enum merit merit =
		ipv6_merit(&((const struct sockaddr_in6 *)one->ifa_addr)->sin6_addr);

	return merit == MERIT_LINK_LOCAL && interface == NULL ? MERIT_NONE : merit;
}

/* Take the first of the best in @family as *@host, if it is better than @to_beat. */
static void host_improve(const struct ifaddrs *all, int family, const char *interface,
			 enum merit to_beat, struct sockaddr_storage *host)
{
	for (const struct ifaddrs *one = all; one != NULL && to_beat != MERIT_LASTING;
	     one = one->ifa_next) {
		const enum merit merit = merit_of(one, family, interface);

		if (merit > to_beat) {
			to_beat = merit;
			memcpy(host, one->ifa_addr,
			       family == AF_INET ? sizeof(struct sockaddr_in)
						 : sizeof(struct sockaddr_in6));
		}
	}
}

/* A container's bridge may well be listed first, so the default route's interface goes ahead. */
static void ipv4_choose(const struct ifaddrs *all, const char *interface,
			struct sockaddr_storage *host)
{
	char usual[IFNAMSIZ] = "";

	if (interface == NULL)
		default_interface(usual);
	if (usual[0] != '\0' && strcmp(usual, "lo") != 0)
		host_improve(all, AF_INET, usual, MERIT_NONE, host);
	if (host->ss_family == AF_UNSPEC)
		host_improve(all, AF_INET, interface, MERIT_NONE, host);
}

static bool ipv4_gives_way(const struct sockaddr_storage *host, const char *interface)
{
	struct sockaddr_in ipv4;

	memcpy(&ipv4, host, sizeof(ipv4));
	return (interface == NULL || ntohl(ipv4.sin_addr.s_addr) >> 16 == IPV4_LINK_LOCAL_NET) &&
	       advertise_prefers_ipv6();
}

int advertise_choose(int family, const char *interface, struct sockaddr_storage *host)
{
	struct ifaddrs *all;

	host->ss_family = AF_UNSPEC;
	if (getifaddrs(&all) != 0)
		return -errno;
	if (family != AF_INET6)
		ipv4_choose(all, interface, host);
	if (family != AF_INET && host->ss_family == AF_UNSPEC)
		host_improve(all, AF_INET6, interface, MERIT_NONE, host);
	else if (family != AF_INET && ipv4_gives_way(host, interface))
		host_improve(all, AF_INET6, interface, MERIT_TENTATIVE, host);
	freeifaddrs(all);
	return host->ss_family != AF_UNSPEC ? 0 : -EADDRNOTAVAIL;
}

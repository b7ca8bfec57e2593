/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A caller's addresses are FI_SOCKADDR_IN or FI_SOCKADDR_IN6, and Sluice's are text. In between,
 * each is a struct sockaddr_in6, in which an IPv4 host is mapped and no host is all zero.
 */
#ifndef SLUICE_APPS_PROVIDER_ADDRESS_H
#define SLUICE_APPS_PROVIDER_ADDRESS_H

#include <netinet/in.h>
#include <sluice.h>
#include <stdbool.h>

#define ADDRESS_ANY ((struct sockaddr_in6){ .sin6_family = AF_INET6 })

static inline size_t address_bytes(int family)
{
	return family == AF_INET6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
}

/* The family of @addr's host, or AF_UNSPEC if it has none. */
int address_family(const struct sockaddr_in6 *addr);

/* Order two addresses. Zones differ from host to host, and so do not count. */
int address_compare(const struct sockaddr_in6 *one, const struct sockaddr_in6 *other);

/* Read a caller's address, which need not be aligned. Returns its size, or zero if it is not IP. */
size_t address_read(const void *given, size_t len, struct sockaddr_in6 *addr);

/*
 * Write @addr in the form of @family, which must be able to hold it. Copy as much as fits in *@len,
 * and set that to the whole size. False if it was cut.
 */
bool address_write(const struct sockaddr_in6 *addr, int family, void *to, size_t *len);

/*
 * Either name may be null. With no @node, a @source is on any host and a peer is on loopback. Of
 * several addresses, it takes one in @family if it can.
 */
int address_resolve(const char *node, const char *service, bool source, int family,
		    struct sockaddr_in6 *addr);

/* A half that is zero is left empty. Returns @text. */
const char *address_format(const struct sockaddr_in6 *addr, char text[SLUICE_ADDRESS_MAX]);

/* Read what Sluice wrote. A half that is absent reads as zero. */
struct sockaddr_in6 address_parse(const char *text);

#endif

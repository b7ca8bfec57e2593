/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/address.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "apps/provider/provider.h"

#define MAPPED_WORD 3 /* where an IPv4 host is */

static struct in6_addr host_mapped(uint32_t host)
{
	return host == INADDR_ANY
		       ? in6addr_any
		       : (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(UINT16_MAX), host } };
}

int address_family(const struct sockaddr_in6 *addr)
{
	if (IN6_IS_ADDR_UNSPECIFIED(&addr->sin6_addr))
		return AF_UNSPEC;
	return IN6_IS_ADDR_V4MAPPED(&addr->sin6_addr) ? AF_INET : AF_INET6;
}

int address_compare(const struct sockaddr_in6 *one, const struct sockaddr_in6 *other)
{
	return one->sin6_port != other->sin6_port
		       ? one->sin6_port - other->sin6_port
		       : memcmp(&one->sin6_addr, &other->sin6_addr, sizeof(one->sin6_addr));
}

size_t address_read(const void *given, size_t len, struct sockaddr_in6 *addr)
{
	struct sockaddr_in head;

	if (given == NULL || len < sizeof(head))
		return 0;
	memcpy(&head, given, sizeof(head));
	if (head.sin_family == AF_INET)
		*addr = (struct sockaddr_in6){ .sin6_family = AF_INET6,
					       .sin6_port = head.sin_port,
					       .sin6_addr = host_mapped(head.sin_addr.s_addr) };
	else if (head.sin_family == AF_INET6 && len >= sizeof(*addr))
		memcpy(addr, given, sizeof(*addr));
	else
		return 0;
	return address_bytes(head.sin_family);
}

bool address_write(const struct sockaddr_in6 *addr, int family, void *to, size_t *len)
{
	const struct sockaddr_in ipv4 = { .sin_family = AF_INET,
					  .sin_port = addr->sin6_port,
					  .sin_addr.s_addr =
						  addr->sin6_addr.s6_addr32[MAPPED_WORD] };
	const size_t bytes = address_bytes(family);
	const bool fits = *len >= bytes;

	if (*len > 0)
		memcpy(to, family == AF_INET6 ? (const void *)addr : &ipv4, fits ? bytes : *len);
	*len = bytes;
	return fits;
}

int address_resolve(const char *node, const char *service, bool source, int family,
		    struct sockaddr_in6 *addr)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_DGRAM,
					.ai_flags = source ? AI_PASSIVE : 0 };
	struct addrinfo *found;

	if (getaddrinfo(node, service, &hints, &found) != 0)
		return -FI_ENODATA;

	const struct addrinfo *best = found;

	for (const struct addrinfo *one = found->ai_next; one != NULL; one = one->ai_next) {
		if (best->ai_family != family && one->ai_family == family)
			best = one;
	}
	address_read(best->ai_addr, best->ai_addrlen, addr);
	freeaddrinfo(found);
	return 0;
}

/* With no precision, zero has no digits. */
const char *address_format(const struct sockaddr_in6 *addr, char text[SLUICE_ADDRESS_MAX])
{
	const uint32_t zone = IN6_IS_ADDR_LINKLOCAL(&addr->sin6_addr) ? addr->sin6_scope_id : 0;
	const uint16_t port = ntohs(addr->sin6_port);
	char host[INET6_ADDRSTRLEN] = "";

	if (address_family(addr) == AF_INET6) {
		inet_ntop(AF_INET6, &addr->sin6_addr, host, sizeof(host));
		(void)snprintf(text, SLUICE_ADDRESS_MAX, "[%s%s%.0u]:%.0u", host,
			       zone != 0 ? "%" : "", zone, port);
		return text;
	}
	if (address_family(addr) == AF_INET)
		inet_ntop(AF_INET, &addr->sin6_addr.s6_addr32[MAPPED_WORD], host, sizeof(host));
	(void)snprintf(text, SLUICE_ADDRESS_MAX, "%s:%.0u", host, port);
	return text;
}

struct sockaddr_in6 address_parse(const char *text)
{
	const bool bracketed = text[0] == '[';
	struct sockaddr_in6 addr = ADDRESS_ANY;
	char copy[SLUICE_ADDRESS_MAX];
	char *port = copy;
	uint32_t ipv4;

	(void)snprintf(copy, sizeof(copy), "%s", text + bracketed);

	char *zone = strsep(&port, bracketed ? "]" : ":");
	const char *host = strsep(&zone, "%");

	if (port != NULL)
		addr.sin6_port = htons((uint16_t)strtoul(port + (*port == ':'), NULL, 10));
	if (bracketed)
		inet_pton(AF_INET6, host, &addr.sin6_addr);
	else if (inet_pton(AF_INET, host, &ipv4) == 1)
		addr.sin6_addr = host_mapped(ipv4);
	if (zone != NULL)
		addr.sin6_scope_id = if_nametoindex(zone);
	if (zone != NULL && addr.sin6_scope_id == 0)
		addr.sin6_scope_id = (uint32_t)strtoul(zone, NULL, 10);
	return addr;
}

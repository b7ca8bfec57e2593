/* SPDX-License-Identifier: BSD-3-Clause */
/* "IPv4:port" addresses, for every driver that has them. */
#ifndef SLUICE_DRIVERS_NET_ADDR_H
#define SLUICE_DRIVERS_NET_ADDR_H

#include <netinet/in.h>
#include <string.h>

#include "drivers/driver.h"

#define INET_FIRST_DYNAMIC_PORT 49152

/* What IPv4 and UDP take of an MTU. mtu= counts them even on a device that sends neither. */
#define INET_HEADERS_BYTES 28
#define INET_MIN_MTU	   (DRIVER_MIN_DATAGRAM_BYTES + INET_HEADERS_BYTES)

/* Both in network byte order, as frames and sockets want them. */
struct inet_addr {
	uint32_t host;
	uint16_t port;
};

/* A host and the mask of its subnet, both in network byte order. */
struct inet_subnet {
	uint32_t host;
	uint32_t mask;
};

#define INET_NO_SUBNET ((struct inet_subnet){ .mask = UINT32_MAX })

static inline bool inet_subnet_has(struct inet_subnet subnet, uint32_t host)
{
	return ((host ^ subnet.host) & subnet.mask) == 0;
}

/* Whether @host can name one machine on a wire, as seen from @subnet. */
bool inet_is_unicast(struct inet_subnet subnet, uint32_t host);

/* Read "A.B.C.D/N", where the host must be a unicast one. */
bool inet_parse_subnet(const char *text, struct inet_subnet *subnet);

/* Room for a host's name. */
#define INET_HOST_BYTES 256

/* Why an address gives -EADDRNOTAVAIL. */
#define INET_GROUP_REASON "a multicast or broadcast address, and a connection joins just two hosts"

/* Whether the host in "host:port" is a name, which must be looked up. */
bool inet_has_name(const char *text);

#define INET_NAME_HOSTS 8

/* The first few addresses of a name, each once, in the resolver's order. */
struct inet_hosts {
	uint32_t at[INET_NAME_HOSTS];
	unsigned int count;
};

/* Look @name up, which may block. Returns what getaddrinfo() does. */
int inet_resolve(const char *name, struct inet_hosts *hosts);

/*
 * Read "host:port". A half that is empty or absent reads as zero. A host name may block in the
 * resolver, and gives -ENXIO if it has no IPv4 address. A multicast or broadcast address gives
 * -EADDRNOTAVAIL, and other bad text -EINVAL.
 */
int inet_parse(const char *text, struct inet_addr *addr);

/* The same for an endpoint's own address, with the sentence for a failure. */
int inet_parse_local(const char *text, struct inet_addr *local, struct driver_error *error);

/* Read a peer's address, which needs a port. With no host, it is on @default_host. */
int inet_parse_peer(const char *text, uint32_t default_host, struct net_addr *addr);

/*
 * The same for a peer of @drv. With loopback as its default, a driver may be on all of its host's
 * addresses; its own port there reads as drv->addr, since the engine knows itself by one address.
 */
int inet_parse_peer_of(const struct driver *drv, const char *text, uint32_t default_host,
		       struct net_addr *addr);

/* A driver's addr_parse(), where a peer with no host is on the driver's own. */
int inet_addr_parse(struct driver *drv, const char *text, struct net_addr *addr);

/* @host as text, for use within one expression. */
struct inet_name {
	char text[INET_ADDRSTRLEN];
} inet_name(uint32_t host);

/* A driver's addr_format(). */
int inet_format(const struct net_addr *addr, char *text, size_t len);

/* A driver's host_is_local(), which asks the kernel. */
bool inet_host_is_local(const struct net_addr *addr);

/* Explain that a driver already holds DRIVER_MAX_PORTS, and return -ENOSPC. */
int inet_fail_no_ports(struct driver_error *error);

/* In network byte order. */
static inline uint32_t inet_host(const struct net_addr *addr)
{
	uint32_t host;

	memcpy(&host, addr->host, sizeof(host));
	return host;
}

static inline struct inet_addr inet_from_net_addr(const struct net_addr *addr)
{
	return (struct inet_addr){ inet_host(addr), htons(addr->port) };
}

/* Only @host is in network byte order. */
static inline struct net_addr inet_address(uint32_t host, uint16_t port)
{
	struct net_addr addr = { .port = port, .family = AF_INET };

	memcpy(addr.host, &host, sizeof(host));
	return addr;
}

static inline struct net_addr inet_to_net_addr(struct inet_addr addr)
{
	return inet_address(addr.host, ntohs(addr.port));
}

static inline struct sockaddr_in socket_address(struct inet_addr addr)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = addr.port,
				     .sin_addr = { addr.host } };
}

static inline struct net_addr socket_peer(const struct sockaddr_in *name)
{
	return inet_address(name->sin_addr.s_addr, ntohs(name->sin_port));
}

/* Explain that a bind to @local failed with the errno @err, and return its negative. */
int socket_fail_bind(int err, struct inet_addr local, struct driver_error *error);

/* Bind @fd to @local. A port of zero becomes the one that the kernel chose. */
int socket_bind(int fd, struct inet_addr *local, struct driver_error *error);

#endif

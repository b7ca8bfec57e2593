/* SPDX-License-Identifier: BSD-3-Clause */
/* For drivers that hold their port with a kernel UDP socket. */
#ifndef SLUICE_DRIVERS_SOCKETS_H
#define SLUICE_DRIVERS_SOCKETS_H

#include <netinet/in.h>

#include "drivers/inet.h"

static inline struct sockaddr_in socket_address(struct inet_addr addr)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = addr.port,
				     .sin_addr = { addr.host } };
}

/* Spread addresses over a table of 1 << @bits slots. */
static inline unsigned int socket_slot(struct inet_addr addr, unsigned int bits)
{
	const uint64_t key = (uint64_t)ntohl(addr.host) << 16 | ntohs(addr.port);

	return (unsigned int)(key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits));
}

/* Bind @fd to @local. A port of zero becomes the one that the kernel chose. */
int socket_bind(int fd, struct inet_addr *local, struct driver_error *error);

#endif

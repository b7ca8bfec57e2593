/* SPDX-License-Identifier: BSD-3-Clause */
/* memif's control channel: messages of one size on a Unix socket, some with a descriptor. */
#ifndef SLUICE_DRIVERS_DPDK_MEMIF_SOCKET_H
#define SLUICE_DRIVERS_DPDK_MEMIF_SOCKET_H

#include <assert.h>
#include <stdint.h>
#include <unistd.h>

#include "drivers/seqpacket.h"

/* The messages that we look into, by their numbers in version 2 of the protocol. */
enum memif_message_type {
	MEMIF_ADD_REGION = 4,
	MEMIF_ADD_RING = 5,
	MEMIF_CONNECTED = 7,
	MEMIF_DISCONNECT = 8,
};

struct __attribute__((packed)) memif_message {
	uint16_t type;
	union __attribute__((packed)) {
		struct __attribute__((packed)) {
			uint16_t index;
			uint64_t bytes;
		} region;
		struct __attribute__((packed)) {
			uint16_t flags, index, region;
			uint32_t offset;
			uint8_t slots_log2;
		} ring;
		uint8_t body[126];
	};
};

static_assert(sizeof(struct memif_message) == 128, "fixed by the memif protocol");

/* Each gives a non-blocking socket, or a negative errno. */
static inline int memif_socket_listen(const struct sockaddr_un *addr)
{
	return seqpacket_listen(addr, sizeof(*addr));
}

static inline int memif_socket_dial(const struct sockaddr_un *addr)
{
	return seqpacket_dial(addr, sizeof(*addr));
}

/* Hang up, even if a child process has a copy of *@fd, and set it to -1. */
static inline void memif_socket_close(int *fd)
{
	if (*fd >= 0) {
		shutdown(*fd, SHUT_RDWR);
		close(*fd);
	}
	*fd = -1;
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* memif's control channel: messages of one size on a Unix socket, some with a descriptor. */
#ifndef SLUICE_DRIVERS_DPDK_MEMIF_SOCKET_H
#define SLUICE_DRIVERS_DPDK_MEMIF_SOCKET_H

#include <assert.h>
#include <stdint.h>
#include <sys/un.h>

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
int memif_socket_listen(const struct sockaddr_un *addr);
int memif_socket_dial(const struct sockaddr_un *addr);
int memif_socket_accept(int listen_fd);

/* Hang up, even if a child process has a copy of *@fd, and set it to -1. */
void memif_socket_close(int *fd);

/* 0, with *@attached the caller's to close or -1; -EAGAIN; or -EPIPE if the channel is over. */
int memif_socket_receive(int fd, struct memif_message *message, int *attached);

/* 0 or -EPIPE. Each side waits for an answer to every message, so there is always room. */
int memif_socket_send(int fd, struct memif_message *message, int attached);

#endif

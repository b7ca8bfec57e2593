/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The XDP program: it sends UDP for the addresses in its map to the socket on the frame's queue,
 * and all else to the kernel. It is attached by a link, so it goes when its process does.
 */
#ifndef SLUICE_DRIVERS_NETDEV_XDP_PROGRAM_H
#define SLUICE_DRIVERS_NETDEV_XDP_PROGRAM_H

#include "drivers/net/addr.h"

/* The program writes the host's CLOCK_MONOTONIC, as 64 bits, here in each frame that it steers. */
#define XDP_STAMP_AT 0

struct xdp_steering {
	int addresses_fd;
	int sockets_fd; /* libxdp fills this map */
	int program_fd;
	int link_fd;
};

/* Each gives 0 or a negative errno. Whatever the outcome of a load, close afterwards. */
int xdp_steering_load(struct xdp_steering *steering, unsigned int queue_count);
int xdp_steering_attach(struct xdp_steering *steering, unsigned int ifindex);
int xdp_steering_set(struct xdp_steering *steering, struct inet_addr local, bool ours);
void xdp_steering_close(struct xdp_steering *steering);

#endif

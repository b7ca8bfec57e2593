/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The kernel UDP socket that holds our port. Nobody else can take the port, the kernel sends no
 * port-unreachable for it, and ICMP errors about it reach the route cache and us. It also carries
 * the few datagrams that cannot bypass the kernel.
 */
#ifndef SLUICE_DRIVERS_KERNEL_ANCHOR_H
#define SLUICE_DRIVERS_KERNEL_ANCHOR_H

#include <netinet/in.h>

#include "drivers/device.h"

#define ANCHOR_REFUSALS 16

/* An ICMP error, other than one about size. */
struct anchor_refusal {
	struct inet_addr to;
	uint32_t reporter;
	int err; /* a positive errno */
	uint64_t until_ns;
};

struct anchor {
	int fd;
	struct inet_addr local;
	unsigned int next_refusal;
	struct anchor_refusal refusals[ANCHOR_REFUSALS];
	/* The latest burst received. */
	struct sockaddr_in sources[DRIVER_BURST];
	uint8_t data[DRIVER_BURST][DEVICE_MAX_MTU];
};

/* Bind to @local, choosing a port if it has none. Whatever the outcome, close `fd` afterwards. */
int anchor_open(struct anchor *anchor, struct inet_addr local, struct driver_error *error);

/* How many datagrams of @mtu can wait in the socket. */
unsigned int anchor_slots(const struct anchor *anchor, uint16_t mtu);

/* As a driver's rx_burst(), for the endpoint @drv. */
unsigned int anchor_receive(struct anchor *anchor, struct driver *drv, struct datagram *dgrams);
/* Who sent a datagram that anchor_receive() gave. */
struct inet_addr anchor_source(const struct datagram *dgram);

/* Whether the kernel took @dgram. */
bool anchor_send(struct anchor *anchor, const struct datagram *dgram);

/* Take in the ICMP errors that have arrived. */
void anchor_read_errors(struct anchor *anchor, uint64_t now_ns);
/* A recent error about @to, or null. */
const struct anchor_refusal *anchor_refusal(const struct anchor *anchor, struct inet_addr to,
					    uint64_t now_ns);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One ethdev among several endpoints of a process. Each has a pair of queues to itself, and a flow
 * rule that brings its UDP port there.
 *
 * The rest, such as ARP and ICMP, comes to the first queue. That belongs to nobody: whoever polls
 * next reads it, so no endpoint depends on another's polling. Each keeps neighbours and paths of
 * its own, so a frame that bears on them is posted for all to read.
 */
#ifndef SLUICE_DRIVERS_DPDK_NIC_QUEUE_H
#define SLUICE_DRIVERS_DPDK_NIC_QUEUE_H

#include "drivers/dpdk/ethq.h"
#include "drivers/dpdk/nic_ethdev.h"

/* A copy of a frame: ARP, or an ICMP error, which is never longer (RFC 1812). */
struct nic_notice {
	uint16_t frame_bytes;
	alignas(uint16_t) uint8_t frame[RTE_ETHER_HDR_LEN + INET_MIN_MTU];
};

/* One endpoint's part. */
struct nic_queue {
	struct shared_ethdev *shared;
	const struct nic_ethdev *ethdev;
	struct rte_flow *rule;
	uint32_t notices_read;
	uint16_t index;
	uint16_t port; /* host byte order */
};

/* Join the device @name, starting it if need be. -ENOTSUP if it lacks the queues or the rules. */
int nic_queue_take(struct nic_queue *queue, const char *name, const struct device_spec *spec,
		   struct driver_error *error);
/* Every mbuf that the device does not hold must be back in the queue's pool. */
void nic_queue_leave(struct nic_queue *queue);

/* Hot. Give @ethq what has come to queues that nobody owns, unless a sibling is at it. */
void nic_queue_serve(struct nic_queue *queue, struct ethq *ethq);

/* Hot. Post @frame, if it is ARP or may be an ICMP error. */
void nic_queue_post(struct nic_queue *queue, const uint8_t *frame, size_t frame_bytes);
/* Hot. Copy out the next notice that @queue has not read, if there is one. */
bool nic_queue_read(struct nic_queue *queue, struct nic_notice *notice);

#endif

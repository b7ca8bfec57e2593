/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ARP (RFC 826), for a port that the kernel does not share. A neighbour is checked only while it is
 * being looked up, so the table needs no timers and an idle one costs nothing.
 */
#ifndef SLUICE_DRIVERS_NET_ARP_H
#define SLUICE_DRIVERS_NET_ARP_H

#include <rte_arp.h>

#include "drivers/net/router.h"

#define ARP_SETS_LOG2 12
#define ARP_WAYS      4

#define ARP_FRESH_NS 2000000000ULL /* an answer is good for this long */
#define ARP_RETRY_NS 250000000ULL
#define ARP_TRIES    4 /* a neighbour that ignores this many requests is forgotten */

struct __attribute__((may_alias)) arp_frame {
	struct rte_ether_hdr eth;
	struct rte_arp_hdr arp;
};

struct arp_entry {
	uint32_t host;		   /* zero if the entry is free */
	struct rte_ether_addr mac; /* zero if it is not known */
	uint8_t unanswered;
	uint64_t ask_ns;  /* when the next request is due */
	uint64_t used_ns; /* the least recently used of a set makes way */
};

struct arp {
	struct router *router; /* gives our addresses and the time, and hears of changes */
	struct inet_subnet subnet;
	void (*send)(struct arp *arp, const struct arp_frame *frame);
	struct arp_entry sets[1U << ARP_SETS_LOG2][ARP_WAYS];
};

/* Hot. Set @mac to that of the neighbour @host, or to zero, and ask for it if that is due. */
enum hop_state arp_resolve(struct arp *arp, uint32_t host, struct rte_ether_addr *mac);

/* Hot. Learn from @frame, and answer it if it asks for us. False if it is not ARP. */
bool arp_input(struct arp *arp, const uint8_t *frame, size_t frame_bytes);

/* Tell the subnet where our address is now (RFC 5227). */
void arp_announce(struct arp *arp);

#endif

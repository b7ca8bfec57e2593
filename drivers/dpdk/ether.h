/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A port on a real Ethernet, where frames are damaged, routed, and not all ours. Its driver may
 * free a sent mbuf late, but only inside our own calls, so a private pool is enough.
 */
#ifndef SLUICE_DRIVERS_DPDK_ETHER_H
#define SLUICE_DRIVERS_DPDK_ETHER_H

#include "drivers/dpdk/port.h"
#include "drivers/net/router.h"

struct ether {
	struct port port;
	uint16_t queue;	   /* the pair that is ours */
	bool tx_checksums; /* the port was configured to write IPv4 and UDP checksums */
	/* Optional and hot. Offered each frame that the router does not take; true if it does. */
	bool (*input)(struct ether *ether, const uint8_t *frame, size_t frame_bytes);
	struct router router;
};

static inline struct ether *ether_of(struct driver *drv)
{
	return container_of(port_of(drv), struct ether, port);
}

/*
 * Call after port_init(), with the ethdev started. Leaves the link up, on the first queue with no
 * offloads. The kind's maintain() must call router_maintain(), and its close() port_reclaim().
 */
void ether_init(struct ether *ether, const struct rte_ether_addr *mac, router_resolve_fn *resolve);

/* Hot. Send a copy of a whole frame, if there is room now. */
void ether_send(struct ether *ether, const void *frame, size_t frame_bytes);

/* Hot. Offer @frame, which holds no datagram of ours, to the router and then to input(). */
bool ether_input(struct ether *ether, const uint8_t *frame, size_t frame_bytes);

unsigned int ether_rx_burst(struct driver *drv, struct datagram *dgrams);
void ether_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from);
unsigned int ether_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count);
void ether_route_init(struct driver *drv, struct route *route);
void ether_route_from(struct driver *drv, struct route *route, uint16_t number);
void ether_route_explain(struct driver *drv, const struct route *route, char *text, size_t len);

/* All of a kind's driver_ops but rx_burst(), maintain(), close() and those for further ports. */
#define ETHER_OPS                                                                                  \
	.rx_source = ether_rx_source, .tx_alloc = port_tx_alloc, .tx_burst = ether_tx_burst,       \
	.tx_free = port_tx_free, .route_init = ether_route_init,                                   \
	.route_explain = ether_route_explain, .addr_parse = inet_addr_parse,                       \
	.addr_format = inet_format, .lcore_enter = port_lcore_enter,                               \
	.lcore_leave = port_lcore_leave

#endif

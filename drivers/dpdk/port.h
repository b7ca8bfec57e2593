/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Datagrams over one queue pair of any ethdev port. Each kind of device builds on this. It is
 * either on a link in memory, where every frame is sound and goes to the other end, or on a wire,
 * where frames are damaged, routed, and not all ours.
 *
 * An ethdev may free a sent mbuf late, but only inside our own calls, so a private pool is enough.
 */
#ifndef SLUICE_DRIVERS_DPDK_PORT_H
#define SLUICE_DRIVERS_DPDK_PORT_H

#include <stdatomic.h>

#include "drivers/base.h"
#include "drivers/dpdk/pool.h"
#include "drivers/net/headers.h"
#include "drivers/net/portset.h"

#define PORT_RING_SLOTS_LOG2 10
#define PORT_RING_SLOTS	     (1U << PORT_RING_SLOTS_LOG2)

struct port {
	alignas(RTE_CACHE_LINE_SIZE) struct driver drv;
	struct rte_mempool *pool;
	struct rte_mempool_cache *cache; /* ours, if the pool is shared */
	struct inet_addr local;
	uint16_t id;
	uint16_t queue; /* on a wire: the pair that is ours */
	/* The largest frame that the link takes: zero while it is down. Any thread may set it. */
	_Atomic uint16_t tx_frame_bytes;
	bool receiving;	   /* while false, the ethdev's queues are not touched on receive */
	bool ran_dry;	   /* set by each receive that finds nothing */
	bool made_lcore;   /* port_lcore_enter() registered the thread */
	bool tx_checksums; /* on a wire: the ethdev writes IPv4 and UDP checksums */
	uint16_t lent_count;
	struct rte_mbuf *lent[DRIVER_BURST]; /* the latest burst received */
	/* Optional and hot. Offered each frame that is not UDP to us; true if it takes it. */
	bool (*input)(struct port *port, const uint8_t *frame, size_t frame_bytes);
	struct portset further;
};

static inline struct port *port_of(struct driver *drv)
{
	return container_of(drv, struct port, drv);
}

/* Give the stopped ethdev @id one queue each way, with no offloads. Needs eal_lock(). */
int port_configure(uint16_t id, struct rte_mempool *pool, struct driver_error *error);

/* Explain that the ethdev of a @kind device could not be made; @err is what DPDK gave. */
int port_fail_create(const char *kind, int err, struct driver_error *error);

/* Start @port afresh on the ethdev @id, with its link down. */
void port_init(struct port *port, const struct driver_ops *ops, uint16_t id,
	       struct rte_mempool *pool, uint16_t mtu, struct inet_addr local);

/* Let frames of up to @frame_bytes out; with zero, drop them all. */
void port_set_link(struct port *port, size_t frame_bytes);

/* Take back the latest burst received. */
void port_reclaim(struct port *port);

/* Hot. Send a copy of a whole frame, if there is room now. */
void port_send(struct port *port, const void *frame, size_t frame_bytes);

/* Hot. Bring the route of @dgram up to date. True if that has also sent a copy by other means. */
typedef bool port_detour_fn(struct driver *drv, const struct datagram *dgram);

/*
 * Hot. A tx_burst() for a wire, on routes that start with a struct frame_route. A datagram that its
 * route does not take at @generation goes to @detour, and is dropped if even that does not help.
 */
unsigned int port_tx_routed(struct driver *drv, struct datagram *dgrams, unsigned int count,
			    uint32_t generation, port_detour_fn *detour);

/* Operations for a driver. port_rx_burst() and port_tx_burst() are for links in memory. */
unsigned int port_rx_wire(struct driver *drv, struct datagram *dgrams);
unsigned int port_rx_burst(struct driver *drv, struct datagram *dgrams);
void port_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from);
unsigned int port_tx_alloc(struct driver *drv, struct datagram *dgrams, unsigned int count);
unsigned int port_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count);
void port_tx_free(struct driver *drv, struct datagram *dgrams, unsigned int count);
int port_further_take(struct driver *drv, uint16_t *number, struct driver_error *error);
void port_further_give_up(struct driver *drv, uint16_t number);
uint16_t port_rx_port(struct driver *drv, const struct datagram *dgram);
void port_route_from(struct driver *drv, struct route *route, uint16_t number);
void port_lcore_enter(struct driver *drv);
void port_lcore_leave(struct driver *drv);

/* What every kind's driver_ops shares. */
#define PORT_OPS                                                                                   \
	.tx_free = port_tx_free, .addr_format = inet_format, .lcore_enter = port_lcore_enter,      \
	.lcore_leave = port_lcore_leave

/* Those for further ports, where no kernel has a say in them. */
#define PORT_FURTHER_OPS                                                                           \
	.port_take = port_further_take, .port_give_up = port_further_give_up,                      \
	.rx_port = port_rx_port, .route_from = port_route_from

#endif

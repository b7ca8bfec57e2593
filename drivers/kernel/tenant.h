/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A DPDK port on an interface that the kernel still owns: what xdp: and packet: share. The kernel
 * supplies the address, routes and neighbours. Frames bypass it wherever they can, and go through
 * the anchor where they cannot, so no datagram waits for us to learn its way.
 *
 * The anchor is a udp device that holds our ports. So nobody else can take them, the kernel sends
 * no port-unreachable for them, and ICMP errors about them reach the route cache and us.
 */
#ifndef SLUICE_DRIVERS_KERNEL_TENANT_H
#define SLUICE_DRIVERS_KERNEL_TENANT_H

#include <net/if.h>

#include "drivers/dpdk/port.h"
#include "drivers/net/rtnl.h"
#include "drivers/udp/udp.h"

/* Each takes one of the few ethdevs that DPDK allows a process. */
#define TENANT_MAX_QUEUES 16

#define TENANT_HOSTS 8192

/* How the datagrams of a route leave. */
enum tx_mode {
	TX_BYPASS,
	TX_KERNEL,     /* to this host, out of another interface, or until we know better */
	TX_UNRESOLVED, /* through the kernel too, which holds them while it asks for the neighbour
			*/
	TX_NONE,
};

/* The kernel's route to one host. */
struct tenant_host {
	struct nexthop hop;
	enum tx_mode mode; /* TX_BYPASS leaves it to the neighbour */
	uint32_t next_hop;
	uint16_t datagram_bytes;
};

struct tenant_neighbour {
	struct nexthop hop;
	enum tx_mode mode;
	struct rte_ether_addr mac;
};

struct tenant {
	struct port port;    /* transmits on the first queue */
	uint32_t generation; /* of routes that are up to date */
	uint16_t queue_count;
	uint16_t next_queue;
	uint16_t queues[TENANT_MAX_QUEUES]; /* ethdevs, all on the port's pool */
	bool dozing;	  /* the caller sleeps, so polls keep the time in place of maintain() */
	bool anchor_busy; /* it has received lately, so every poll reads it */
	bool anchor_turn;
	bool from_anchor; /* the latest burst */
	bool review_due;  /* some route may be out of date */
	bool armed;	  /* since the latest maintain() */
	bool watched;	  /* the queues' sockets are in wait_fd */
	uint64_t now_ns;  /* as of the latest look at the kernel's news */
	uint64_t look_ns; /* when the next is due, while dozing */
	uint64_t anchor_heard_ns;
	uint64_t anchor_due_ns; /* for its maintain() */
	uint64_t generation_ns;
	uint64_t period_ns; /* since when rtnl has counted its queries */

	const struct tenant_kind *kind;
	struct udp *anchor;
	int queue_fds[TENANT_MAX_QUEUES];
	char name[IF_NAMESIZE];
	unsigned int ifindex;
	uint16_t mtu;
	struct rtnl_link link;
	struct rtnl rtnl;
	struct nexthop_cache hosts;
	struct nexthop_cache neighbours;
	struct tenant_host host_entries[TENANT_HOSTS];
	struct tenant_neighbour neighbour_entries[TENANT_HOSTS];
};

static inline struct tenant *tenant_of(struct driver *drv)
{
	return container_of(port_of(drv), struct tenant, port);
}

/* One kind of tenant, whose state starts with a struct tenant. */
struct tenant_kind {
	const char *name;
	size_t bytes;
	uint16_t max_mtu;
	const struct driver_ops *ops;
	/* Make port.pool and the queues, under eal_lock(). On failure ops->close() is called. */
	int (*attach)(struct tenant *tenant, struct driver_error *error);
	/* Send the frames of @number to the queues, or stop, as port.further says. Sets errno. */
	bool (*steer)(struct tenant *tenant, uint16_t number);
};

int tenant_open(const struct tenant_kind *kind, const struct device_spec *spec, struct driver **drv,
		struct driver_error *error);
/* The end of a kind's close(), once its ethdevs are gone. */
void tenant_free(struct tenant *tenant);

/* Add the started ethdev @id, which reads the socket @fd. */
void tenant_queue_add(struct tenant *tenant, uint16_t id, int fd);

/* Put @fd behind wait_fd. */
bool tenant_watch(struct tenant *tenant, int fd);

/* Once the port and the anchor are open. It brings the port's link up. */
void tenant_routes_init(struct tenant *tenant);
/* Take in what the kernel has announced. */
void tenant_changes_read(struct tenant *tenant);
/* After each look at the kernel's news. */
void tenant_routes_maintain(struct tenant *tenant);

unsigned int tenant_rx_burst(struct driver *drv, struct datagram *dgrams);
void tenant_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from);
uint16_t tenant_rx_port(struct driver *drv, const struct datagram *dgram);
bool tenant_arm(struct driver *drv);
uint64_t tenant_maintain(struct driver *drv, uint64_t now_ns);

unsigned int tenant_tx_alloc(struct driver *drv, struct datagram *dgrams, unsigned int count);
unsigned int tenant_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count);
void tenant_route_init(struct driver *drv, struct route *route);
void tenant_route_explain(struct driver *drv, const struct route *route, char *text, size_t len);

int tenant_port_take(struct driver *drv, uint16_t *number, struct driver_error *error);
void tenant_port_give_up(struct driver *drv, uint16_t number);

/* All of a kind's driver_ops but close(). */
#define TENANT_OPS                                                                                 \
	PORT_OPS, .rx_burst = tenant_rx_burst, .rx_source = tenant_rx_source,                      \
		  .tx_alloc = tenant_tx_alloc, .tx_burst = tenant_tx_burst,                        \
		  .route_init = tenant_route_init, .route_explain = tenant_route_explain,          \
		  .addr_parse = inet_addr_parse, .maintain = tenant_maintain, .arm = tenant_arm,   \
		  .port_take = tenant_port_take, .port_give_up = tenant_port_give_up,              \
		  .rx_port = tenant_rx_port, .route_from = port_route_from

#endif

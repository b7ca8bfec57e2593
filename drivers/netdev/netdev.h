/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A netdev is an ethq on an interface that the kernel still owns: what xdp: and packet: share. The
 * kernel supplies the address, routes and neighbours. Frames bypass it wherever they can, and go
 * through the kernel socket where they cannot, so no datagram waits for us to learn its route.
 *
 * The kernel socket is a udp device that holds our ports. So nobody else can take them, the kernel
 * sends no port-unreachable for them, and ICMP errors about them reach the route cache and us.
 */
#ifndef SLUICE_DRIVERS_NETDEV_NETDEV_H
#define SLUICE_DRIVERS_NETDEV_NETDEV_H

#include <net/if.h>

#include "drivers/dpdk/ethq.h"
#include "drivers/net/rtnl.h"
#include "drivers/netdev/vdev.h"
#include "drivers/udp/udp.h"

/* Each takes one of the few ethdevs that DPDK allows a process. */
#define NETDEV_MAX_QUEUES 16

#define NETDEV_HOSTS 8192

/* How the datagrams of a route leave. */
enum tx_mode {
	TX_BYPASS,
	TX_KERNEL,     /* to this host, out of another interface, or until we know better */
	TX_UNRESOLVED, /* through the kernel too, which holds them while it asks by ARP */
	TX_NONE,
};

/* The kernel's route to one host. */
struct netdev_host {
	struct nexthop hop;
	enum tx_mode mode; /* TX_BYPASS leaves it to the neighbour */
	uint32_t next_hop;
	uint16_t datagram_bytes;
};

struct netdev_neighbour {
	struct nexthop hop;
	enum tx_mode mode;
	struct rte_ether_addr mac;
};

struct netdev {
	struct ethq ethq;    /* transmits on the first queue */
	uint32_t generation; /* of routes that are up to date */
	uint16_t queue_count;
	uint16_t next_queue;
	bool dozing;	/* the caller sleeps, so polls keep the time in place of maintain() */
	bool sock_busy; /* it has received lately, so every poll reads it */
	bool sock_turn;
	bool from_sock;	  /* the latest burst */
	bool review_due;  /* some route may be out of date */
	bool armed;	  /* since the latest maintain() */
	bool watched;	  /* the queues' sockets are in wait_fd */
	uint64_t now_ns;  /* as of the latest look at the kernel's news */
	uint64_t look_ns; /* when the next is due, while dozing */
	uint64_t sock_heard_ns;
	uint64_t sock_due_ns; /* for its maintain() */
	uint64_t generation_ns;
	uint64_t period_ns; /* since when rtnl has counted its queries */

	struct vdev queues[NETDEV_MAX_QUEUES]; /* all on the ethq's pool */
	const struct netdev_kind *kind;
	struct udp *kernel_sock;
	char name[IF_NAMESIZE];
	unsigned int ifindex;
	uint16_t mtu;
	struct rtnl_link link;
	struct rtnl rtnl;
	struct nexthop_cache hosts;
	struct nexthop_cache neighbours;
	struct netdev_host host_entries[NETDEV_HOSTS];
	struct netdev_neighbour neighbour_entries[NETDEV_HOSTS];
};

static inline struct netdev *netdev_of(struct driver *drv)
{
	return container_of(ethq_of(drv), struct netdev, ethq);
}

/* One kind of netdev, whose state starts with a struct netdev. */
struct netdev_kind {
	const char *name;
	size_t bytes;
	uint16_t max_mtu;
	/* Make ethq.pool and the queues, under eal_lock(). */
	int (*attach)(struct netdev *netdev, struct driver_error *error);
	/* Destroy the queues, under eal_lock(), however far attach() came. */
	void (*detach)(struct netdev *netdev);
	/* Send the frames of @number to the queues, or stop, as ethq.further says. Sets errno. */
	bool (*steer)(struct netdev *netdev, uint16_t number);
	/* Hot. Set waited_ns in @dgrams. Called whenever the ethq lends frames, ours or not. */
	void (*time)(struct netdev *netdev, struct datagram *dgrams, unsigned int count);
};

int netdev_open(const struct netdev_kind *kind, const struct device_spec *spec, struct driver **drv,
		struct driver_error *error);

/* Put @fd behind wait_fd. */
bool netdev_watch(struct netdev *netdev, int fd);

/* Once the ethq and the kernel socket are open. It brings the ethq's link up. */
void netdev_routes_init(struct netdev *netdev);
/* Take in what the kernel has announced. */
void netdev_changes_read(struct netdev *netdev);
/* After each look at the kernel's news. */
void netdev_routes_maintain(struct netdev *netdev);

unsigned int netdev_rx_burst(struct driver *drv, struct datagram *dgrams);
void netdev_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from);
uint16_t netdev_rx_port(struct driver *drv, const struct datagram *dgram);
bool netdev_arm(struct driver *drv);
uint64_t netdev_maintain(struct driver *drv, uint64_t now_ns);

unsigned int netdev_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count);
void netdev_route_init(struct driver *drv, struct route *route);
void netdev_route_explain(struct driver *drv, const struct route *route, char *text, size_t len);

#endif

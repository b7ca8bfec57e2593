/* SPDX-License-Identifier: BSD-3-Clause */
/* The "udp" device: one unconnected kernel socket. It needs no privilege and no EAL. */
#ifndef SLUICE_DRIVERS_UDP_UDP_H
#define SLUICE_DRIVERS_UDP_UDP_H

#include <netinet/in.h>
#include <sys/socket.h>

#include "drivers/buffers.h"
#include "drivers/device.h"
#include "drivers/sockets.h"

#define UDP_HEADERS_BYTES 28 /* IPv4's and UDP's */
#define UDP_TRAIN_BYTES	  (UINT16_MAX - UDP_HEADERS_BYTES)
#define UDP_RX_TRAINS	  16
#define UDP_PATH_BITS	  10

/*
 * A train is what the kernel passes as one message: datagrams between one pair of addresses, all
 * of one length, except that the last may be shorter.
 */
struct udp_train {
	struct sockaddr_in peer;
	struct iovec iov;
	uint32_t local_host; /* the address that it came to, under a wildcard bind */
	uint16_t segment_bytes;
	uint8_t ecn;
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in_pktinfo)) +
					     2 * CMSG_SPACE(sizeof(int))];
};

/* What the kernel last said about one destination. A collision costs only asking again. */
struct udp_path {
	struct sockaddr_in peer;
	uint32_t epoch;	  /* when it was asked; zero to ask again */
	uint32_t changes; /* to this slot, so that routes notice */
	int route_errno;
	int icmp_errno;
	uint32_t icmp_host;
	uint32_t icmp_epoch;
	uint16_t datagram_bytes;
};

/* What a route's cache holds. */
struct __attribute__((may_alias)) udp_route {
	struct sockaddr_in peer;
	uint32_t source_host; /* or zero for the kernel's choice */
	uint32_t generation;
	uint16_t slot;
	bool no_trains; /* the path refused one */
};

struct udp {
	struct driver drv;
	int fd;
	int probe_fd; /* never sends: connecting it asks the kernel for a route */
	bool wildcard;
	bool sends_trains;
	uint32_t epoch;	       /* advances in maintain(), which makes every route stale */
	uint32_t socket_drops; /* the kernel's count, when last read */

	unsigned int rx_count;	/* trains from the latest system call */
	unsigned int rx_next;	/* the first that is not wholly lent */
	unsigned int rx_offset; /* how many of its bytes are */
	struct mmsghdr rx_messages[UDP_RX_TRAINS];
	struct udp_train rx_trains[UDP_RX_TRAINS];

	/* The latest sender that the engine asked about, and the address that it knows us by. */
	struct sockaddr_in caller;
	uint32_t called_host;

	struct buffers tx;
	struct udp_path paths[1 << UDP_PATH_BITS];
	uint8_t rx_memory[UDP_RX_TRAINS][UINT16_MAX + 1];
	uint8_t tx_memory[];
};

static inline struct udp *udp_of(struct driver *drv)
{
	return (struct udp *)drv;
}

static inline struct udp_route *udp_route_of(struct route *route)
{
	return (struct udp_route *)route->cache;
}

/* Both terms only rise, so the sum moves when either does. */
static inline uint32_t udp_generation(const struct udp *udp, const struct udp_route *cached)
{
	return udp->epoch + udp->paths[cached->slot].changes;
}

void udp_rx_init(struct udp *udp);
unsigned int udp_rx_burst(struct driver *drv, struct datagram *dgrams);
void udp_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from);
bool udp_arm(struct driver *drv);

unsigned int udp_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count);

void udp_route_init(struct driver *drv, struct route *route);
void udp_route_refresh(struct udp *udp, struct route *route);
void udp_route_explain(struct driver *drv, const struct route *route, char *text, size_t len);
/* A send on @route failed with @err: ask the kernel about its path again. */
void udp_route_failed(struct udp *udp, struct route *route, int err);
/* Take advice from the socket's error queue, and return how much of it was ICMP. */
unsigned int udp_read_errors(struct udp *udp);
uint64_t udp_maintain(struct driver *drv, uint64_t now_ns);

#endif

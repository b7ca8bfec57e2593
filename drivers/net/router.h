/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Keeps routes true on a real network. A kind of device says where each host is; the router adds
 * what ICMP and arriving frames have taught it, and writes the result into routes as they are used.
 * Bytes and the time come in as arguments: no mbufs and no port.
 */
#ifndef SLUICE_DRIVERS_NET_ROUTER_H
#define SLUICE_DRIVERS_NET_ROUTER_H

#include "drivers/net/headers.h"
#include "drivers/net/portset.h"

#define ROUTER_SLOTS_LOG2 12
#define ROUTER_SLOTS	  (1U << ROUTER_SLOTS_LOG2)

/* How long ICMP is believed. A path that is still narrow, or still closed, says so again. */
#define ROUTER_NARROW_NS 60000000000ULL
#define ROUTER_CLOSED_NS 3000000000ULL

/* Every route in use is resolved again this often. */
#define ROUTER_REVIEW_NS 500000000ULL

enum hop_state {
	HOP_READY,
	HOP_PENDING,  /* asked for, and not yet overdue */
	HOP_SILENT,   /* it does not answer */
	HOP_NO_ROUTE, /* there is no next hop to ask */
};

/* The first step towards a host. Addresses are in network byte order. */
struct hop {
	uint32_t via;		   /* the gateway, or the host itself */
	struct rte_ether_addr mac; /* the next hop's, or zero if it is not known */
};

struct router;

/*
 * Hot. Fill in @hop, which arrives with `via` set to @host. While the MAC is unknown this is called
 * for each datagram, so it must limit its own asking.
 */
typedef enum hop_state router_resolve_fn(struct router *router, uint32_t host, struct hop *hop);

/* What one host's frames, and ICMP errors about it, have told us. A newer host takes its slot. */
struct router_note {
	uint32_t host;
	struct rte_ether_addr heard_mac; /* where its latest frame came from */
	uint16_t mtu;
	uint64_t heard_until_ns;
	uint64_t narrow_until_ns;
	uint64_t closed_until_ns;
	uint32_t reporter;    /* who said that it is closed */
	uint16_t closed_port; /* zero for the whole host */
};

struct router {
	uint32_t generation; /* never zero */
	uint16_t mtu;
	struct frame_end self;
	const struct portset *further; /* our ports beside the one in `self`, or null */
	router_resolve_fn *resolve;
	uint64_t now_ns; /* as of the latest router_maintain() */
	uint64_t review_ns;
	struct router_note notes[ROUTER_SLOTS];
};

/* What the router keeps in a route. */
struct __attribute__((may_alias)) router_cache {
	struct frame_template template;
	uint32_t generation; /* zero while there is nowhere to send */
	uint16_t from_port;  /* zero for our own */
};

static_assert(sizeof(struct router_cache) <= sizeof(((struct route *)0)->cache), "it fits a route");

void router_init(struct router *router, const struct frame_end *self, uint16_t mtu,
		 router_resolve_fn *resolve);

/* Call whenever resolve() might now answer differently for a host whose MAC it has given. */
static inline void router_invalidate(struct router *router)
{
	router->generation += router->generation == UINT32_MAX ? 2 : 1;
}

/* Hot. Fill in @route from its address. False if there is nowhere to send its frames yet. */
bool router_refresh(struct router *router, struct route *route);

/* Hot. The headers for @dgram, or null to drop it: it has no next hop, or is too long. */
static inline const struct frame_template *router_template(struct router *router,
							   const struct datagram *dgram)
{
	struct route *route = dgram->route;
	const struct router_cache *cache = (const struct router_cache *)route->cache;

	if (unlikely(cache->generation != router->generation) && !router_refresh(router, route))
		return NULL;
	return likely(dgram->len_bytes <= route->datagram_bytes) ? &cache->template : NULL;
}

/*
 * Hot. Who sent @frame, which was found to be ours. Until its next hop is resolved, replies go back
 * to the MAC that it came from.
 */
struct inet_addr router_source(struct router *router, const uint8_t *frame);

/* Hot. Learn from @frame if it is an ICMP error about a datagram of ours, and say if it was. */
bool router_input(struct router *router, const uint8_t *frame, size_t frame_bytes);

/* Tell the router the time, at least every few tens of milliseconds. */
void router_maintain(struct router *router, uint64_t now_ns);

/* A driver's route_explain(). */
void router_explain(struct router *router, const struct route *route, char *text, size_t len);

#endif

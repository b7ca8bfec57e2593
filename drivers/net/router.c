/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/net/router.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "drivers/net/icmp.h"

/* Long enough for a next hop to answer, if it is going to. */
#define HEARD_NS 2000000000ULL

void router_init(struct router *router, const struct frame_end *self, uint16_t mtu,
		 router_resolve_fn *resolve)
{
	memset(router, 0, sizeof(*router));
	router->generation = 1;
	router->mtu = mtu;
	router->self = *self;
	router->resolve = resolve;
}

/* What is known of @host, which may be nothing. */
static const struct router_note *note_find(const struct router *router, uint32_t host)
{
	static const struct router_note nothing;
	const struct router_note *note = &router->notes[inet_hash(host, ROUTER_SLOTS_LOG2)];

	return note->host == host ? note : &nothing;
}

static struct router_note *note_take(struct router *router, uint32_t host)
{
	struct router_note *note = &router->notes[inet_hash(host, ROUTER_SLOTS_LOG2)];

	if (note->host != host)
		*note = (struct router_note){ .host = host };
	return note;
}

static bool note_is_closed(const struct router_note *note, uint16_t port, uint64_t now_ns)
{
	return now_ns < note->closed_until_ns &&
	       (note->closed_port == 0 || note->closed_port == port);
}

static enum hop_state hop_find(struct router *router, uint32_t host, struct hop *hop)
{
	*hop = (struct hop){ .via = host };
	return router->resolve(router, host, hop);
}

bool router_refresh(struct router *router, struct route *route)
{
	struct router_cache *cache = (struct router_cache *)route->cache;
	const struct inet_addr peer = inet_from_net_addr(&route->addr);
	const struct router_note *note = note_find(router, peer.host);
	struct hop hop;
	const enum hop_state state = hop_find(router, peer.host, &hop);
	uint16_t mtu = router->mtu;

	if (router->now_ns < note->narrow_until_ns)
		mtu = RTE_MIN(mtu, note->mtu);
	route->datagram_bytes =
		RTE_MAX(mtu, DRIVER_MIN_DATAGRAM_BYTES + FRAME_IP_UDP_BYTES) - FRAME_IP_UDP_BYTES;
	route->unreachable = state == HOP_SILENT || state == HOP_NO_ROUTE ||
			     note_is_closed(note, peer.port, router->now_ns);

	if (rte_is_zero_ether_addr(&hop.mac) && router->now_ns < note->heard_until_ns)
		hop.mac = note->heard_mac;
	if (state == HOP_NO_ROUTE || rte_is_zero_ether_addr(&hop.mac)) {
		cache->generation = 0;
		return false;
	}

	const struct frame_end to = { hop.mac, peer };

	frame_template_init(&cache->template, &router->self, &to);
	if (cache->from_port != 0)
		frame_template_from(&cache->template, cache->from_port);
	cache->generation = router->generation;
	return true;
}

struct inet_addr router_source(struct router *router, const uint8_t *frame)
{
	const struct rte_ether_addr *mac = &((const struct rte_ether_hdr *)frame)->src_addr;
	const struct inet_addr source = frame_source(frame);

	if (rte_is_valid_assigned_ether_addr(mac)) {
		struct router_note *note = note_take(router, source.host);

		note->heard_mac = *mac;
		note->heard_until_ns = router->now_ns + HEARD_NS;
	}
	return source;
}

/* Only news makes routes stale, so the errors for a whole window of datagrams cost one refresh. */
static void note_narrow(struct router *router, const struct icmp_error *error)
{
	struct router_note *note = note_take(router, error->peer.host);

	if (router->now_ns < note->narrow_until_ns && note->mtu <= error->mtu)
		return;
	note->mtu = error->mtu;
	note->narrow_until_ns = router->now_ns + ROUTER_NARROW_NS;
	router_invalidate(router);
}

static void note_closed(struct router *router, const struct icmp_error *error)
{
	struct router_note *note = note_take(router, error->peer.host);

	if (!note_is_closed(note, error->peer.port, router->now_ns))
		router_invalidate(router);
	note->reporter = error->reporter;
	note->closed_port = error->news == ICMP_NEWS_NO_PORT ? error->peer.port : 0;
	note->closed_until_ns = router->now_ns + ROUTER_CLOSED_NS;
}

static bool is_our_port(const struct router *router, rte_be16_t port)
{
	return port == router->self.addr.port ||
	       (router->further != NULL && portset_has(router->further, rte_be_to_cpu_16(port)));
}

bool router_input(struct router *router, const uint8_t *frame, size_t frame_bytes)
{
	struct icmp_error error;

	if (!icmp_error_read(frame, frame_bytes, router->self.addr.host, &error) ||
	    !is_our_port(router, error.local_port))
		return false;
	if (error.news == ICMP_NEWS_NARROW)
		note_narrow(router, &error);
	else
		note_closed(router, &error);
	return true;
}

/* Nothing is swept: whatever has expired is noticed by the routes that are still in use. */
void router_maintain(struct router *router, uint64_t now_ns)
{
	router->now_ns = now_ns;
	if (now_ns >= router->review_ns) {
		router->review_ns = now_ns + ROUTER_REVIEW_NS;
		router_invalidate(router);
	}
}

static void sentence_write(char *text, size_t len, const char *before, uint32_t host,
			   const char *after)
{
	char name[INET_ADDRSTRLEN];

	(void)snprintf(text, len, "%s%s%s", before, inet_ntop(AF_INET, &host, name, sizeof(name)),
		       after);
}

void router_explain(struct router *router, const struct route *route, char *text, size_t len)
{
	const struct inet_addr peer = inet_from_net_addr(&route->addr);
	const struct router_note *note = note_find(router, peer.host);
	struct hop hop;
	const enum hop_state state = hop_find(router, peer.host, &hop);

	if (state == HOP_NO_ROUTE)
		sentence_write(text, len, "no route to ", peer.host, "");
	else if (state != HOP_READY)
		sentence_write(text, len, "next hop ", hop.via, " does not answer ARP");
	else if (note->reporter == 0)
		sentence_write(text, len, "no answer through next hop ", hop.via, "");
	else
		sentence_write(text, len, "", note->reporter,
			       note->closed_port != 0 ? " reports the port closed"
						      : " reports the host unreachable");
}

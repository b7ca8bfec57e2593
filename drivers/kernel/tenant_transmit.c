/* SPDX-License-Identifier: BSD-3-Clause */
/* A tenant's routes, and sending on them. */
#include "drivers/kernel/tenant.h"

#include <arpa/inet.h>
#include <stdio.h>

enum way {
	WAY_BYPASS,
	/*
	 * The kernel resolves and checks only neighbours that it sends to. So it gets one datagram
	 * for a stale neighbour, and all of them for an unknown one, which it holds meanwhile.
	 */
	WAY_STALE,
	WAY_UNRESOLVED,
	WAY_KERNEL, /* to this host, or out of another interface */
	WAY_NONE,
};

/* What a route's cache holds. */
struct __attribute__((may_alias)) path {
	struct frame_template template; /* first, where the port expects it */
	uint32_t generation;
	uint32_t next_hop;
	enum way way;
	uint16_t from_port;
};

static_assert(sizeof(struct path) <= sizeof(((struct route *)0)->cache), "a path fits a route");

static inline struct path *path_of(struct route *route)
{
	return (struct path *)route->cache;
}

static enum way neighbour_find(struct tenant *tenant, struct path *path, struct inet_addr to)
{
	const struct frame_end local = { .mac = tenant->link.mac, .addr = tenant->port.local };
	struct frame_end remote = { .addr = to };
	const enum rtnl_neighbour state =
		rtnl_neighbour_get(&tenant->rtnl, tenant->ifindex, path->next_hop, &remote.mac);

	if (state == NEIGHBOUR_UNKNOWN)
		return WAY_UNRESOLVED;
	frame_template_init(&path->template, &local, &remote);
	frame_template_from(&path->template, path->from_port);
	return state == NEIGHBOUR_STALE ? WAY_STALE : WAY_BYPASS;
}

static enum way way_find(struct tenant *tenant, struct route *route, struct inet_addr to)
{
	struct rtnl_link link = tenant->link;
	struct rtnl_route found;

	if (rtnl_route_get(&tenant->rtnl, tenant->port.local.host, to.host, &found) < 0)
		return WAY_NONE;
	if (found.ifindex != tenant->ifindex)
		(void)rtnl_link_get(&tenant->rtnl, found.ifindex, &link);

	const uint32_t path_mtu = found.mtu != 0 ? RTE_MIN(found.mtu, link.mtu) : link.mtu;
	const uint32_t mtu = RTE_MIN(path_mtu, tenant->mtu);

	route->datagram_bytes = RTE_MAX(mtu, (uint32_t)INET_MIN_MTU) - FRAME_IP_UDP_BYTES;
	path_of(route)->next_hop = found.next_hop;
	if (found.ifindex != tenant->ifindex || !found.plain)
		return WAY_KERNEL;
	return link.carrier ? neighbour_find(tenant, path_of(route), to) : WAY_NONE;
}

static void route_refresh(struct tenant *tenant, struct route *route)
{
	const struct inet_addr to = inet_from_net_addr(&route->addr);
	struct path *path = path_of(route);

	path->generation = tenant->generation;
	path->way = way_find(tenant, route, to);
	route->unreachable = path->way == WAY_NONE || path->way == WAY_UNRESOLVED ||
			     udp_path_refused(tenant->anchor, to) != NULL;
}

void tenant_route_init(struct driver *drv, struct route *route)
{
	memset(route->cache, 0, sizeof(route->cache));
	path_of(route)->from_port = drv->addr.port;
	route->datagram_bytes = drv->datagram_bytes;
	route_refresh(tenant_of(drv), route);
}

void tenant_route_from(struct driver *drv, struct route *route, uint16_t number)
{
	path_of(route)->from_port = number;
	port_route_from(drv, route, number);
}

void tenant_route_explain(struct driver *drv, const struct route *route, char *text, size_t len)
{
	const struct tenant *tenant = tenant_of(drv);
	const struct path *path = (const struct path *)route->cache;
	const struct udp_path *refusal =
		udp_path_refused(tenant->anchor, inet_from_net_addr(&route->addr));
	char host[INET_ADDRSTRLEN];

	if (!tenant->link.carrier)
		(void)snprintf(text, len, "%s is down", tenant->name);
	else if (path->way == WAY_NONE)
		(void)snprintf(text, len, "the kernel has no route to it");
	else if (path->way != WAY_UNRESOLVED && refusal != NULL)
		(void)snprintf(text, len, "%s reports: %s",
			       inet_ntop(AF_INET, &refusal->icmp_host, host, sizeof(host)),
			       strerror(refusal->icmp_errno));
	else
		(void)snprintf(text, len, "next hop %s %s",
			       inet_ntop(AF_INET, &path->next_hop, host, sizeof(host)),
			       path->way == WAY_UNRESOLVED ? "does not answer ARP"
							   : "did not reach it");
}

unsigned int tenant_tx_alloc(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	/* The port asks for fewer until it succeeds, and a ring refuses even a request for none. */
	if (unlikely(count == 0 || rte_mempool_empty(port_of(drv)->pool)))
		return 0;
	return port_tx_alloc(drv, dgrams, count);
}

static inline bool may_bypass(const struct tenant *tenant, const struct datagram *dgram)
{
	const struct path *path = path_of(dgram->route);

	return path->generation == tenant->generation && path->way == WAY_BYPASS &&
	       dgram->len_bytes <= dgram->route->datagram_bytes;
}

/* Send or drop a datagram that may not bypass the kernel as it stands; false if a queue is full. */
static bool detour(struct tenant *tenant, struct datagram *dgram)
{
	struct driver *drv = &tenant->port.drv;
	struct path *path = path_of(dgram->route);

	if (path->generation != tenant->generation || path->way == WAY_UNRESOLVED)
		route_refresh(tenant, dgram->route);
	if (may_bypass(tenant, dgram))
		return port_tx_burst(drv, dgram, 1) == 1;
	if (path->way == WAY_NONE || dgram->len_bytes > dgram->route->datagram_bytes ||
	    !udp_send_foreign(tenant->anchor, dgram, path->from_port))
		drv->drops.tx++;
	else if (path->way == WAY_STALE)
		path->way = WAY_BYPASS;
	port_tx_free(drv, dgram, 1);
	return true;
}

unsigned int tenant_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	struct tenant *tenant = tenant_of(drv);
	unsigned int done = 0;

	while (done < count) {
		unsigned int end = done;

		while (end < count && likely(may_bypass(tenant, &dgrams[end])))
			end++;
		if (likely(end > done))
			done += port_tx_burst(drv, dgrams + done, end - done);
		if (done < end || done == count || !detour(tenant, &dgrams[done]))
			break;
		done++;
	}
	return done;
}

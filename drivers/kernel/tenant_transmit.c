/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A tenant's routes, and sending on them. The kernel's routes and neighbours are cached, and its
 * news expires them. Netlink queries have a budget. A route that cannot be afforded yet goes
 * through the kernel, which needs none, so a flood of strays costs a bounded rate and loses
 * nothing.
 */
#include "drivers/kernel/tenant.h"

#include <stdio.h>

/* In each period, routes are reviewed for news at most once, and the budget is renewed. */
#define PERIOD_NS	   (50 * MS_NS)
#define QUERIES_PER_PERIOD 256
#define QUERIES_PER_ROUTE  3   /* the route, its link and its neighbour */
#define REVIEW_QUERIES	   128 /* kept for routes that outlast a period, as no stray's does */

/* Without news, a review only reads the caches. They expire since a path MTU does, unannounced. */
#define REVIEW_NS S_NS
#define LIFE_NS	  (30 * S_NS)

#define CHANGES_PER_LOOK 64

/* What a route's cache holds. */
struct __attribute__((may_alias)) tenant_route {
	struct frame_route frame;
	uint32_t next_hop;
	enum tx_mode mode;
};

static_assert(sizeof(struct tenant_route) <= sizeof(((struct route *)0)->cache), "it fits a route");

static uint64_t host_resolve(struct nexthop_cache *cache, void *entry, uint64_t now_ns)
{
	struct tenant *tenant = container_of(cache, struct tenant, hosts);
	struct tenant_host *host = entry;
	struct rtnl_link link = tenant->link;
	struct rtnl_route found;
	const int err = rtnl_route_get(&tenant->rtnl, tenant->port.local.host,
				       inet_host(&host->hop.addr), &found);

	if (err < 0) {
		host->mode = TX_NONE;
		return now_ns + (driver_is_shortage(err) ? 0 : LIFE_NS);
	}
	if (found.ifindex != tenant->ifindex)
		(void)rtnl_link_get(&tenant->rtnl, found.ifindex, &link);

	const uint32_t path_mtu = found.mtu != 0 ? MIN(found.mtu, link.mtu) : link.mtu;

	host->datagram_bytes = MAX(MIN(path_mtu, tenant->mtu), INET_MIN_MTU) - FRAME_IP_UDP_BYTES;
	host->next_hop = found.next_hop;
	host->mode = found.ifindex == tenant->ifindex && found.plain ? TX_BYPASS : TX_KERNEL;
	return now_ns + LIFE_NS;
}

/*
 * The kernel resolves and checks only neighbours that it sends to. So it gets the datagrams for one
 * that is unknown or stale, and after each we ask again.
 */
static uint64_t neighbour_resolve(struct nexthop_cache *cache, void *entry, uint64_t now_ns)
{
	static const enum tx_mode modes[] = { [NEIGHBOUR_UNKNOWN] = TX_UNRESOLVED,
					      [NEIGHBOUR_STALE] = TX_KERNEL,
					      [NEIGHBOUR_FRESH] = TX_BYPASS };
	struct tenant *tenant = container_of(cache, struct tenant, neighbours);
	struct tenant_neighbour *neighbour = entry;

	neighbour->mode = modes[rtnl_neighbour_get(
		&tenant->rtnl, tenant->ifindex, inet_host(&neighbour->hop.addr), &neighbour->mac)];
	return neighbour->mode == TX_BYPASS ? now_ns + LIFE_NS : 0;
}

/* The kernel may have learnt a narrower path, and the anchor that a port is closed. */
static void on_icmp(void *owner, uint32_t host)
{
	struct tenant *tenant = owner;
	const struct net_addr key = inet_host_addr(host);

	nexthop_expire(&tenant->hosts, &key);
	tenant->review_due = true;
}

void tenant_routes_init(struct tenant *tenant)
{
	tenant->hosts = (struct nexthop_cache){ NEXTHOP_ENTRIES(tenant->host_entries),
						.resolve = host_resolve };
	tenant->neighbours = (struct nexthop_cache){ NEXTHOP_ENTRIES(tenant->neighbour_entries),
						     .resolve = neighbour_resolve };
	tenant->anchor->on_icmp = on_icmp;
	tenant->anchor->owner = tenant;
	port_set_link(&tenant->port, RTE_ETHER_HDR_LEN + tenant->link.mtu);
}

static void routes_review(struct tenant *tenant)
{
	tenant->generation++;
	tenant->generation_ns = tenant->now_ns;
	tenant->review_due = false;
}

void tenant_routes_maintain(struct tenant *tenant)
{
	if (tenant->now_ns - tenant->period_ns >= PERIOD_NS) {
		tenant->period_ns = tenant->now_ns;
		tenant->rtnl.query_count = 0;
	}
	if (tenant->now_ns - tenant->generation_ns >= (tenant->review_due ? PERIOD_NS : REVIEW_NS))
		routes_review(tenant);
}

static void link_update(struct tenant *tenant)
{
	struct rtnl_link *link = &tenant->link;

	/* An interface that is gone reads as down. */
	(void)rtnl_link_get(&tenant->rtnl, tenant->ifindex, link);
	port_set_link(&tenant->port, link->carrier ? RTE_ETHER_HDR_LEN + link->mtu : 0);
	nexthop_expire_all(&tenant->hosts);
	nexthop_expire_all(&tenant->neighbours);
	routes_review(tenant);
}

void tenant_changes_read(struct tenant *tenant)
{
	enum rtnl_change change = RTNL_OTHER;
	bool link_changed = false;

	for (int i = 0; i < CHANGES_PER_LOOK && change != RTNL_NO_MORE; i++) {
		struct net_addr neighbour;

		change = rtnl_change_read(&tenant->rtnl, tenant->ifindex, &neighbour);
		link_changed |= change == RTNL_LINK;
		if (change == RTNL_ROUTES)
			nexthop_expire_all(&tenant->hosts);
		if (change == RTNL_ROUTES ||
		    (change == RTNL_NEIGHBOUR && nexthop_expire(&tenant->neighbours, &neighbour)))
			tenant->review_due = true;
	}
	if (link_changed)
		link_update(tenant);
}

/* The entry of @host. Unless we @may_ask, it may have expired, and is null if there is none. */
static const void *lookup(struct tenant *tenant, struct nexthop_cache *cache, uint32_t host,
			  bool may_ask)
{
	const struct net_addr key = inet_host_addr(host);

	return may_ask ? nexthop_resolve(cache, &key, tenant->now_ns) : nexthop_find(cache, &key);
}

/* Where the budget leaves an answer unknown, @route stays as it was until the next review. */
static void route_refresh(struct tenant *tenant, struct route *route)
{
	struct tenant_route *cached = (struct tenant_route *)route->cache;
	const unsigned int kept =
		cached->frame.generation == tenant->generation ? REVIEW_QUERIES : 0;
	const bool may_ask =
		tenant->rtnl.query_count + QUERIES_PER_ROUTE + kept <= QUERIES_PER_PERIOD;
	const struct tenant_host *host =
		lookup(tenant, &tenant->hosts, inet_host(&route->addr), may_ask);
	const struct tenant_neighbour *via = NULL;

	tenant->review_due |= !may_ask;
	cached->frame.generation = tenant->generation;
	if (host == NULL)
		return;
	if (host->mode == TX_BYPASS && tenant->link.carrier) {
		via = lookup(tenant, &tenant->neighbours, host->next_hop, may_ask);
		if (via == NULL)
			return;
		cached->mode = via->mode;
	} else {
		cached->mode = host->mode == TX_KERNEL ? TX_KERNEL : TX_NONE;
	}
	cached->next_hop = host->next_hop;
	if (host->mode != TX_NONE)
		route->datagram_bytes = host->datagram_bytes;
	route->unreachable = cached->mode == TX_NONE || cached->mode == TX_UNRESOLVED ||
			     udp_path_refused(tenant->anchor, &route->addr) != NULL;
	frame_route_set(route, &(struct frame_end){ tenant->link.mac, tenant->port.local },
			via != NULL && via->mode == TX_BYPASS ? &via->mac : NULL,
			tenant->generation);
}

void tenant_route_init(struct driver *drv, struct route *route)
{
	struct tenant *tenant = tenant_of(drv);

	*(struct tenant_route *)route->cache = (struct tenant_route){
		.frame.template.header.udp.src_port = tenant->port.local.port,
		.frame.generation = tenant->generation,
		.mode = TX_KERNEL,
	};
	route->datagram_bytes = drv->datagram_bytes;
	route->unreachable = false;
	route_refresh(tenant, route);
}

void tenant_route_explain(struct driver *drv, const struct route *route, char *text, size_t len)
{
	const struct tenant *tenant = tenant_of(drv);
	const struct tenant_route *cached = (const struct tenant_route *)route->cache;
	const struct udp_path *refusal = udp_path_refused(tenant->anchor, &route->addr);

	if (!tenant->link.carrier)
		(void)snprintf(text, len, "%s is down", tenant->name);
	else if (cached->mode == TX_NONE)
		(void)snprintf(text, len, "the kernel has no route to it");
	else if (cached->mode != TX_UNRESOLVED && refusal != NULL)
		(void)snprintf(text, len, "%s reports: %s", inet_name(refusal->icmp_host).text,
			       strerror(refusal->icmp_errno));
	else
		(void)snprintf(text, len, "next hop %s %s", inet_name(cached->next_hop).text,
			       cached->mode == TX_UNRESOLVED ? "does not answer ARP"
							     : "did not reach it");
}

unsigned int tenant_tx_alloc(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	/* The port asks for fewer until it succeeds, and a ring refuses even a request for none. */
	if (unlikely(count == 0 || rte_mempool_empty(port_of(drv)->pool)))
		return 0;
	return port_tx_alloc(drv, dgrams, count);
}

static bool detour(struct driver *drv, const struct datagram *dgram)
{
	struct tenant *tenant = tenant_of(drv);
	const struct tenant_route *cached = (const struct tenant_route *)dgram->route->cache;

	route_refresh(tenant, dgram->route);
	return (cached->mode == TX_KERNEL || cached->mode == TX_UNRESOLVED) &&
	       dgram->len_bytes <= dgram->route->datagram_bytes &&
	       udp_send_foreign(tenant->anchor, dgram,
				ntohs(cached->frame.template.header.udp.src_port));
}

unsigned int tenant_tx_burst(struct driver *drv, struct datagram *dgrams, unsigned int count)
{
	return port_tx_routed(drv, dgrams, count, tenant_of(drv)->generation, detour);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* What reaches a tenant: frames on its queues, datagrams on its anchor, and the kernel's news. */
#include "drivers/kernel/tenant.h"

#include <poll.h>

#define MAINTAIN_NS 1000000ULL
/* How long after its last datagram the anchor is still worth a system call in every poll. */
#define ANCHOR_BUSY_NS 250000000ULL
/* Routes are looked up again this soon after a change, which bounds the cost of a restless table,
 */
#define GENERATION_MIN_NS 50000000ULL
/* and this often anyway, since a path MTU expires unannounced. */
#define GENERATION_MAX_NS 1000000000ULL

/* Take turns among the queues, so that none can starve another. */
static unsigned int queues_receive(struct tenant *tenant, struct datagram *dgrams)
{
	struct port *port = &tenant->port;
	unsigned int count = 0;

	for (unsigned int i = 0; i < tenant->queue_count && count == 0; i++) {
		port->id = tenant->queues[tenant->next_queue];
		if (++tenant->next_queue == tenant->queue_count)
			tenant->next_queue = 0;
		count = port_rx_burst(&port->drv, dgrams);
	}
	port->id = tenant->queues[0];
	return count;
}

static __rte_noinline unsigned int both_receive(struct tenant *tenant, struct datagram *dgrams)
{
	unsigned int count = 0;

	for (int i = 0; i < 2 && count == 0; i++) {
		tenant->from_anchor = tenant->anchor_turn;
		tenant->anchor_turn = !tenant->anchor_turn;
		count = tenant->from_anchor
				? anchor_receive(&tenant->anchor, &tenant->port.drv, dgrams)
				: queues_receive(tenant, dgrams);
	}
	if (count > 0 && tenant->from_anchor)
		tenant->anchor_heard_ns = tenant->now_ns;
	return count;
}

unsigned int tenant_rx_burst(struct driver *drv, struct datagram *dgrams)
{
	struct tenant *tenant = tenant_of(drv);

	if (unlikely(tenant->anchor_busy))
		return both_receive(tenant, dgrams);
	tenant->from_anchor = false;
	return queues_receive(tenant, dgrams);
}

void tenant_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	if (tenant_of(drv)->from_anchor)
		*from = inet_to_net_addr(anchor_source(dgram));
	else
		port_rx_source(drv, dgram, from);
}

void tenant_apply_link(struct tenant *tenant)
{
	const struct rtnl_link *link = &tenant->link;

	port_set_link(&tenant->port, link->carrier ? RTE_ETHER_HDR_LEN + link->mtu : 0);
}

static void routes_expire(struct tenant *tenant)
{
	if (++tenant->generation == 0)
		tenant->generation = 1;
	tenant->generation_ns = tenant->now_ns;
	tenant->paths_changed = false;
}

static void changes_read(struct tenant *tenant)
{
	const unsigned int changes = rtnl_changes(&tenant->rtnl, tenant->ifindex);

	if (changes & RTNL_PATHS_CHANGED)
		tenant->paths_changed = true;
	if (changes & RTNL_LINK_CHANGED) {
		/* An interface that is gone reads as down. */
		(void)rtnl_link_get(&tenant->rtnl, tenant->ifindex, &tenant->link);
		tenant_apply_link(tenant);
		routes_expire(tenant);
	}
}

uint64_t tenant_maintain(struct driver *drv, uint64_t now_ns)
{
	struct tenant *tenant = tenant_of(drv);
	struct pollfd fds[] = { { .fd = tenant->anchor.fd, .events = POLLIN },
				{ .fd = rtnl_events_fd(&tenant->rtnl), .events = POLLIN } };

	tenant->now_ns = now_ns;
	(void)poll(fds, RTE_DIM(fds), 0);
	if (fds[0].revents & POLLIN)
		tenant->anchor_heard_ns = now_ns;
	tenant->anchor_busy =
		tenant->anchor_heard_ns != 0 && now_ns - tenant->anchor_heard_ns < ANCHOR_BUSY_NS;
	if (fds[0].revents & POLLERR) {
		anchor_read_errors(&tenant->anchor, now_ns);
		routes_expire(tenant);
	}
	if (fds[1].revents != 0)
		changes_read(tenant);
	if (now_ns - tenant->generation_ns >=
	    (tenant->paths_changed ? GENERATION_MIN_NS : GENERATION_MAX_NS))
		routes_expire(tenant);
	return now_ns + MAINTAIN_NS;
}

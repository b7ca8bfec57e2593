/* SPDX-License-Identifier: BSD-3-Clause */
/* What reaches a tenant: frames on its queues, datagrams on its anchor, and the kernel's news. */
#include "drivers/kernel/tenant.h"

#include <sys/epoll.h>

#include "drivers/clock.h"

/* How often a caller that polls looks for the kernel's news. One that sleeps is woken by it. */
#define LOOK_NS MS_NS
#define DOZE_NS S_NS
/* How long after its last datagram the anchor is still worth a system call in every poll. */
#define ANCHOR_BUSY_NS (250 * MS_NS)

/* Take turns among the queues, so that none can starve another. */
static unsigned int queues_receive(struct tenant *tenant, struct datagram *dgrams)
{
	struct port *port = &tenant->port;
	unsigned int count = 0;

	for (unsigned int i = 0; i < tenant->queue_count && count == 0; i++) {
		port->id = tenant->queues[tenant->next_queue];
		if (++tenant->next_queue == tenant->queue_count)
			tenant->next_queue = 0;
		count = port_rx_wire(&port->drv, dgrams);
	}
	port->id = tenant->queues[0];
	return count;
}

static unsigned int both_receive(struct tenant *tenant, struct datagram *dgrams)
{
	unsigned int count = 0;

	for (int i = 0; i < 2 && count == 0; i++) {
		tenant->from_anchor = tenant->anchor_turn;
		tenant->anchor_turn = !tenant->anchor_turn;
		count = tenant->from_anchor ? udp_rx_burst(&tenant->anchor->drv, dgrams)
					    : queues_receive(tenant, dgrams);
	}
	if (count > 0 && tenant->from_anchor)
		tenant->anchor_heard_ns = tenant->now_ns;
	return count;
}

static void anchor_tend(struct tenant *tenant, bool readable)
{
	struct udp *anchor = tenant->anchor;
	const uint64_t now_ns = tenant->now_ns;

	if (readable)
		tenant->anchor_heard_ns = now_ns;
	tenant->anchor_busy =
		tenant->anchor_heard_ns != 0 && now_ns < tenant->anchor_heard_ns + ANCHOR_BUSY_NS;
	if (now_ns >= tenant->anchor_due_ns)
		tenant->anchor_due_ns = udp_maintain(&anchor->drv, now_ns);
	tenant->port.drv.drops.rx += anchor->drv.drops.rx;
	anchor->drv.drops.rx = 0;
}

/* A link that goes down leaves an error on its sockets, which keeps them readable until read. */
static void error_clear(int fd)
{
	int err;

	(void)getsockopt(fd, SOL_SOCKET, SO_ERROR, &err, &(socklen_t){ sizeof(err) });
}

/* Attend to all that is behind wait_fd, and return whether a datagram may be waiting. */
static bool news_read(struct tenant *tenant, uint64_t now_ns)
{
	struct epoll_event events[TENANT_MAX_QUEUES + 2];
	const int ready = epoll_wait(tenant->port.drv.wait_fd, events, RTE_DIM(events), 0);
	bool on_anchor = tenant->anchor->rx_next < tenant->anchor->rx_count;
	bool on_queue = false;

	tenant->now_ns = RTE_MAX(tenant->now_ns, now_ns);
	for (int i = 0; i < ready; i++) {
		const int fd = events[i].data.fd;

		if (fd == rtnl_events_fd(&tenant->rtnl))
			tenant_changes_read(tenant);
		else if (fd == tenant->anchor->drv.wait_fd)
			on_anchor = true;
		else if (events[i].events & EPOLLERR)
			error_clear(fd);
		else
			on_queue = true;
	}
	anchor_tend(tenant, on_anchor);
	tenant_routes_maintain(tenant);
	return on_anchor || on_queue;
}

static __rte_noinline unsigned int watchful_receive(struct tenant *tenant, struct datagram *dgrams)
{
	const uint64_t now_ns = tenant->dozing ? clock_kernel_ns() : 0;

	if (tenant->dozing && now_ns >= tenant->look_ns) {
		tenant->look_ns = now_ns + LOOK_NS;
		news_read(tenant, now_ns);
	}
	tenant->from_anchor = false;
	return tenant->anchor_busy ? both_receive(tenant, dgrams) : queues_receive(tenant, dgrams);
}

unsigned int tenant_rx_burst(struct driver *drv, struct datagram *dgrams)
{
	struct tenant *tenant = tenant_of(drv);

	if (unlikely(tenant->anchor_busy || tenant->dozing))
		return watchful_receive(tenant, dgrams);
	tenant->from_anchor = false;
	return queues_receive(tenant, dgrams);
}

void tenant_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	struct tenant *tenant = tenant_of(drv);

	if (tenant->from_anchor)
		udp_rx_source(&tenant->anchor->drv, dgram, from);
	else
		port_rx_source(drv, dgram, from);
}

uint16_t tenant_rx_port(struct driver *drv, const struct datagram *dgram)
{
	struct tenant *tenant = tenant_of(drv);

	return tenant->from_anchor ? udp_rx_port(&tenant->anchor->drv, dgram)
				   : port_rx_port(drv, dgram);
}

/* Watching a queue taxes each arrival on it, so that waits until the caller first sleeps. */
static bool queues_watch(struct tenant *tenant)
{
	for (unsigned int i = 0; !tenant->watched && i < tenant->queue_count; i++) {
		if (!tenant_watch(tenant, tenant->queue_fds[i]))
			return false;
	}
	tenant->watched = true;
	return true;
}

bool tenant_arm(struct driver *drv)
{
	struct tenant *tenant = tenant_of(drv);

	tenant->armed = true;
	tenant->dozing = true;
	tenant->look_ns = 0;
	return queues_watch(tenant) && !news_read(tenant, clock_kernel_ns());
}

uint64_t tenant_maintain(struct driver *drv, uint64_t now_ns)
{
	struct tenant *tenant = tenant_of(drv);

	tenant->dozing = tenant->armed;
	tenant->armed = false;
	news_read(tenant, now_ns);
	return now_ns + (tenant->dozing ? DOZE_NS : LOOK_NS);
}

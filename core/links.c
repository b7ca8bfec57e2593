/* SPDX-License-Identifier: BSD-3-Clause */
/* The links of an endpoint: one for each of its devices, and one to its own address. */
#include "core/endpoint.h"

void links_lay_out(struct sluice_endpoint *ep)
{
	const struct devices *devices = &ep->devices;

	ep->loopback = arena_take(&ep->arena,
				  sizeof(*ep->loopback) +
					  (size_t)BUFFERS_COUNT * devices->first->datagram_bytes);
	if (devices->second != NULL)
		ep->link.twin = arena_take(&ep->arena, sizeof(struct link));
	if (devices->shm != NULL)
		ep->shm_link = arena_take(&ep->arena, sizeof(struct link));
}

static void links_append(struct sluice_endpoint *ep, struct link *link, struct driver *driver)
{
	struct link *last = &ep->link;

	link_init(link, driver, &ep->clock);
	while (last->next != NULL)
		last = last->next;
	last->next = link;
}

static ssize_t links_read_peer(struct stream *stream, const struct iovec *to, size_t to_count,
			       const struct iovec *from, size_t from_count)
{
	struct peer *peer = stream_peer(stream);
	struct driver *drv = peer->link->driver;

	return drv->ops->read_peer(drv, &peer->route, to, to_count, from, from_count);
}

void links_open(struct sluice_endpoint *ep)
{
	ep->engine.streams.read_peer = links_read_peer;
	link_init(&ep->link, ep->devices.first, &ep->clock);
	if (ep->link.twin != NULL) {
		links_append(ep, ep->link.twin, ep->devices.second);
		link_pair(&ep->link, ep->link.twin);
	}
	if (ep->shm_link != NULL)
		links_append(ep, ep->shm_link, ep->devices.shm);
	ep->maintain_ns = NEVER;
	EACH_LINK(link, ep) {
		ep->maintain_ns = min_u64(ep->maintain_ns, link->maintain_ns);
		link->driver->owner = ep;
		link->driver->on_refusal = refusals_note;
	}
}

bool link_is_loopback(const struct sluice_endpoint *ep, const struct link *link)
{
	return link == &ep->loopback->link;
}

struct link *links_choose(struct sluice_endpoint *ep, const struct net_addr *addr)
{
	struct loopback_link *loop = ep->loopback;

	if (!net_addr_equal(addr, &ep->link.driver->addr))
		return devices_are_near(&ep->devices, addr) ? ep->shm_link : &ep->link;
	if (loop->link.driver == NULL) {
		loopback_init(&loop->driver, ep->link.driver, loop->memory);
		links_append(ep, &loop->link, &loop->driver.drv);
	}
	return &loop->link;
}

uint64_t links_maintain(struct sluice_endpoint *ep)
{
	const uint64_t now_ns = ep->engine.scheduler.now_ns;
	uint64_t due_ns = NEVER;

	EACH_LINK(link, ep) {
		if (now_ns >= link->maintain_ns)
			link->maintain_ns = link->driver->ops->maintain(link->driver, now_ns);
		due_ns = min_u64(due_ns, link->maintain_ns);
	}
	return due_ns;
}

bool endpoint_uses_private_link(const struct sluice_endpoint *ep)
{
	return ep->link.driver->private_link ||
	       (ep->shm_link != NULL && ep->shm_link->heard_ns != 0);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/extras.h"

#include <errno.h>
#include <stdlib.h>

#include "core/embed.h"

/*
 * Lets one endpoint be many peers of another. Two endpoints have only one connection between them,
 * so the client takes further ports on its driver, and connects once from each. The listener sees
 * ordinary peers. To our own engine each connection leads to the listener's host at the port that
 * it leaves from. Only routes and handshakes are translated, and no frame of data.
 */
struct aliases {
	struct driver_ops ops; /* first, so that the driver leads here */
	const struct driver_ops *inner;
	struct driver *drv;
	struct net_addr listener;
	bool taken[UINT16_MAX + 1];
};

static void alias_route_init(struct driver *drv, struct route *route)
{
	const struct aliases *aliases = (const struct aliases *)drv->ops;
	const uint16_t port = route->addr.port;

	if (aliases->taken[port])
		route->addr = aliases->listener;
	aliases->inner->route_init(drv, route);
	if (aliases->taken[port])
		aliases->inner->route_from(drv, route, port);
}

static void alias_rx_source(struct driver *drv, const struct datagram *dgram, struct net_addr *from)
{
	const struct aliases *aliases = (const struct aliases *)drv->ops;
	const uint16_t port = aliases->inner->rx_port(drv, dgram);

	aliases->inner->rx_source(drv, dgram, from);
	if (aliases->taken[port])
		from->port = port;
}

/* Start translating on @drv for the listener at @address. Null after writing @error. */
static struct aliases *aliases_open(struct driver *drv, const char *address,
				    struct driver_error *error)
{
	if (!drv->ops->port_take) {
		driver_fail(error, -ENOTSUP,
			    "this test connects from several ports, and the device gives an "
			    "endpoint only one; use another, such as memif: or udp");
		return NULL;
	}

	struct aliases *aliases = calloc(1, sizeof(*aliases));

	if (!aliases || drv->ops->addr_parse(drv, address, &aliases->listener) < 0) {
		driver_fail(error, -ENOMEM, "cannot prepare further connections to %s", address);
		free(aliases);
		return NULL;
	}
	aliases->drv = drv;
	aliases->inner = drv->ops;
	aliases->ops = *drv->ops;
	aliases->ops.route_init = alias_route_init;
	aliases->ops.rx_source = alias_rx_source;
	drv->ops = &aliases->ops;
	return aliases;
}

/* Take a port, and write the @address that reaches the listener from it. False as above. */
static bool aliases_add(struct aliases *aliases, char address[SLUICE_ADDRESS_MAX],
			struct driver_error *error)
{
	struct net_addr alias = aliases->listener;

	/* The listener's own port stands for the first connection. */
	while (alias.port == aliases->listener.port) {
		alias.port = 0;
		if (aliases->inner->port_take(aliases->drv, &alias.port, error) < 0)
			return false;
	}
	aliases->taken[alias.port] = true;
	aliases->inner->addr_format(&alias, address, SLUICE_ADDRESS_MAX);
	return true;
}

void extras_add(struct extras *extras, struct sluice_endpoint *ep, sluice_peer_t peer)
{
	struct extra *extra = &extras->list[extras->count++];

	*extra = (struct extra){ .peer = peer };
	sluice_peer_set_user(ep, peer, extra);
}

bool extras_connect(struct extras *extras, struct sluice_endpoint *ep, const char *address)
{
	const sluice_peer_t peer = link_connect(ep, address, EXTRAS_SERVICE);

	if (peer)
		extras_add(extras, ep, peer);
	else
		driver_fail(&extras->error, -ENOTCONN, "not every peer could connect");
	return peer != 0;
}

bool extras_connect_again(struct extras *extras, struct sluice_endpoint *ep, sluice_peer_t peer)
{
	char address[SLUICE_ADDRESS_MAX] = "";

	if (!extras->aliases) {
		sluice_peer_address(ep, peer, address, sizeof(address));
		extras->aliases = aliases_open(endpoint_driver(ep), address, &extras->error);
	}
	return extras->aliases && aliases_add(extras->aliases, address, &extras->error) &&
	       extras_connect(extras, ep, address);
}

void extras_reset(struct extras *extras)
{
	for (struct extra *extra = extras->list; extra < extras->list + extras->count; extra++)
		*extra = (struct extra){ .peer = extra->peer };
}

void extras_close(struct extras *extras, struct sluice_endpoint *ep, enum link_reason reason)
{
	while (extras->count > 0) {
		struct extra *extra = &extras->list[--extras->count];

		sluice_disconnect(ep, extra->peer, reason, SLUICE_ABORT);
		extra->peer = 0;
	}
	extras->connected = 0;
	extras->turn = 0;
}

void extras_free(struct extras *extras)
{
	free(extras->aliases);
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/alias.h"

#include <errno.h>
#include <stdlib.h>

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

struct aliases *aliases_open(struct driver *drv, const char *address, struct driver_error *error)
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

bool aliases_add(struct aliases *aliases, char address[SLUICE_ADDRESS_MAX],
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

void aliases_free(struct aliases *aliases)
{
	free(aliases);
}

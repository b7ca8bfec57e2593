/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/devices.h"

#include <errno.h>
#include <stdio.h>

#include "drivers/base.h"
#include "drivers/shm/shm.h"
#include "drivers/switch/mux.h"

/* It has the port of the first if that is free. Peers learn its address in any case. */
static int second_open(const char *device, struct devices *devices, struct driver_error *error)
{
	const struct driver_error warning = *error;
	char address[sizeof(":65535")];

	(void)snprintf(address, sizeof(address), ":%u", devices->first->addr.port);

	int err = mux_open(device, address, &devices->second, error);

	if (err == -EADDRINUSE) {
		*error = warning;
		err = mux_open(device, NULL, &devices->second, error);
	}
	if (err == 0 && (devices->first->memory_link || devices->second->memory_link))
		return driver_fail(
			error, -EINVAL,
			"A link made of memory cannot be one of two. Join two devices that "
			"are on a network, as in xdp:eth0+xdp:eth1.");
	return err;
}

/* Whether @drv, which was opened at @address, is at all of this host's addresses. */
static bool driver_is_everywhere(struct driver *drv, const char *address)
{
	struct net_addr addr;

	if (address != NULL &&
	    (inet_has_name(address) || inet_parse(address, &addr) != 0 || inet_has_host(&addr)))
		return false;
	/* Only such a driver takes a peer with no host to be on loopback. */
	return drv->ops->addr_parse(drv, drv->addr.port == 1 ? ":2" : ":1", &addr) == 0 &&
	       inet_is_loopback(&addr);
}

int devices_open(const char *device, const char *address, struct devices *devices,
		 struct driver_error *error)
{
	struct device_parts parts;
	int err = device_split(device, &parts, error);

	*devices = (struct devices){ 0 };
	if (err == 0)
		err = mux_open(parts.network[0], address, &devices->first, error);
	if (err != 0)
		return err;
	if (parts.network[1][0] != '\0')
		err = second_open(parts.network[1], devices, error);
	if (err == 0 && parts.has_shm)
		err = shm_open_beside(&devices->first->addr,
				      driver_is_everywhere(devices->first, address), parts.shm,
				      &devices->shm, error);
	if (err != 0)
		devices_close(devices);
	return err;
}

/* The name in shared memory goes first, so that whoever next has the port finds that free too. */
void devices_close(const struct devices *devices)
{
	struct driver *const each[] = { devices->shm, devices->second, devices->first };

	for (size_t i = 0; i < COUNT_OF(each); i++) {
		if (each[i] != NULL)
			each[i]->ops->close(each[i]);
	}
}

uint16_t devices_datagram_bytes(const struct devices *devices)
{
	return devices->shm != NULL
		       ? MAX(devices->shm->datagram_bytes, devices->first->datagram_bytes)
		       : devices->first->datagram_bytes;
}

bool devices_are_near(const struct devices *devices, const struct net_addr *addr)
{
	return devices->shm != NULL && shm_reaches(devices->shm, addr);
}

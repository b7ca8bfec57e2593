/* SPDX-License-Identifier: BSD-3-Clause */
/* Which of Sluice's devices an endpoint opens, and at which address. */
#ifndef SLUICE_APPS_PROVIDER_DEVICE_H
#define SLUICE_APPS_PROVIDER_DEVICE_H

#include "apps/provider/address.h"
#include "apps/provider/provider.h"

/* The name of the domain while SLUICE_DEV is not set: shared memory, and the daemon or else udp. */
#define DEVICE_DEFAULT "default"

struct device {
	const char *string; /* the domain's; once it is open, what Sluice was given */
	int family;
	struct sockaddr_in6 name; /* what was asked for; and then where it is */
	struct sluice_endpoint *sluice;
};

/* The name of the domain that was @asked for, which may be null; or null if we have none. */
const char *device_named(const char *asked);

/* Tells the user why it fails. @options has all but the device and the address. */
int device_open(struct device *device, const struct sluice_options *options,
		const struct provider_settings *settings);

#endif

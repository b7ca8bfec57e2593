/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/provider/device.h"

#include <stdlib.h>
#include <string.h>

#include "apps/provider/host.h"

/* What an attempt to open needs, and what it has to say. */
struct attempt {
	struct sluice_options options;
	const char *interface;
	struct sluice_error error;
};

const char *device_named(const char *asked)
{
	const char *set = secure_getenv("SLUICE_DEV");

	if (set != NULL && set[0] != '\0')
		return asked == NULL || strcmp(asked, set) == 0 ? set : NULL;
	/* That was the default of the first release. */
	if (asked != NULL && strcmp(asked, "udp") == 0)
		return "udp";
	return asked == NULL || strcmp(asked, DEVICE_DEFAULT) == 0 ? DEVICE_DEFAULT : NULL;
}

/* Whether the network half of @string is one device of @kind, and then has one of @ends or none. */
static bool device_is(const char *string, const char *kind, const char *ends)
{
	if (strncmp(string, "shm+", strlen("shm+")) == 0)
		string += strlen("shm+");
	return strchr(string, '+') == NULL && strncmp(string, kind, strlen(kind)) == 0 &&
	       strchr(ends, string[strlen(kind)]) != NULL;
}

static int device_open_at(struct device *device, struct attempt *attempt)
{
	struct sluice_options options = attempt->options;
	char address[SLUICE_ADDRESS_MAX];

	options.device = device->string;
	options.address = address_format(&device->name, address);

	const int err = sluice_open(&options, &device->sluice, &attempt->error);

	if (err == 0 && sluice_address(device->sluice, address, sizeof(address)) == 0)
		device->name = address_parse(address);
	return err;
}

/*
 * Two ranks that call each other at once get one connection only if each calls from the address
 * that it has published. Left to itself, a device may send from whichever each route prefers. So
 * one that may be on many hosts is opened at one of them, which it is first asked for if need be.
 */
static int device_open_bound(struct device *device, struct attempt *attempt)
{
	const in_port_t port = device->name.sin6_port;
	const char *string = device->string;
	int err = 0;

	if (address_family(&device->name) != AF_UNSPEC)
		return device_open_at(device, attempt);
	if (attempt->interface != NULL || device_is(string, "udp", ",")) {
		err = host_choose(&device->name, device->family, attempt->interface,
				  &attempt->error);
	} else if (device_is(string, "udp", ":") || device_is(string, "daemon", ":,")) {
		err = device_open_at(device, attempt);
		if (err == 0)
			sluice_close(device->sluice, 0);
		device->name.sin6_port = port;
	}
	return err != 0 ? err : device_open_at(device, attempt);
}

static int device_open_default(struct device *device, struct attempt *attempt)
{
	struct device served = *device;

	served.string = "shm+daemon";

	const int err = device_open_bound(&served, attempt);

	if (err == 0) {
		*device = served;
		return 0;
	}
	FI_LOG(&provider, err == -ECONNREFUSED ? FI_LOG_INFO : FI_LOG_WARN, FI_LOG_EP_CTRL,
	       "The daemon is passed over for udp. %s\n", attempt->error.text);
	device->string = "shm+udp";
	return device_open_bound(device, attempt);
}

int device_open(struct device *device, const struct sluice_options *options,
		const struct provider_settings *settings)
{
	struct attempt attempt = { .options = *options, .interface = settings->interface };
	const int err = strcmp(device->string, DEVICE_DEFAULT) == 0
				? device_open_default(device, &attempt)
				: device_open_bound(device, &attempt);

	/* The caller may now turn to a transport with no keys. */
	if (err != 0)
		provider_tell("%s%s", attempt.error.text,
			      settings->has_keys ? " Any other transport that is used instead "
						   "ignores SLUICE_KEY_FILE."
						 : "");
	else if (attempt.error.text[0] != '\0')
		FI_WARN(&provider, FI_LOG_EP_CTRL, "%s\n", attempt.error.text);
	return err;
}

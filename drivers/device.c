/* SPDX-License-Identifier: BSD-3-Clause */
/* From a device string, "kind:arg,key=value", to an open driver. */
#include "drivers/device.h"

#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_common.h>
#include <rte_kvargs.h>

#include "drivers/number.h"

#define LIST_BYTES 256

enum kind_flags {
	KIND_BARE = 1 << 0,	/* needs nothing after its name */
	KIND_NAMELESS = 1 << 1, /* and takes nothing there */
	KIND_NO_WIRE = 1 << 2,	/* has no interface to take an MTU from */
	KIND_OWN_IP = 1 << 3,	/* takes ip= and gw= */
	KIND_DEVARGS = 1 << 4,	/* passes settings that are not ours to DPDK */
	KIND_QUEUES = 1 << 5,	/* may have a hardware queue for each endpoint */
	KIND_NIC = KIND_OWN_IP | KIND_DEVARGS | KIND_QUEUES,
};

struct device_kind {
	const char *name;
	const char *form;     /* how to write it, for error messages */
	device_open_fn *open; /* null if the meson option of the same name left it out */
	unsigned int flags;
};

static const struct device_kind kinds[] = {
	{ "udp", "udp", udp_open, KIND_BARE | KIND_NAMELESS | KIND_NO_WIRE },
	{ "shm", "shm", shm_device_open, KIND_BARE | KIND_NAMELESS },
	{ "daemon", "daemon[:PATH]", daemon_open, KIND_BARE },
	{ "verbs", "verbs:DEVICE", HAVE_VERBS ? verbs_open : NULL, 0 },
	{ "ring", "ring:NAME", ring_open, KIND_NO_WIRE },
	{ "memif", "memif:PATH", memif_open, KIND_NO_WIRE },
	{ "xdp", "xdp:IFACE", HAVE_XDP ? xdp_open : NULL, 0 },
	{ "packet", "packet:IFACE", HAVE_PACKET ? packet_open : NULL, 0 },
	{ "pci", "pci:ADDRESS,ip=A/N", pci_open, KIND_NIC },
	{ "dpdk", "dpdk:DEVARGS,ip=A/N", dpdk_open, KIND_NIC },
};

static const struct device_kind *kind_find(const char *name)
{
	for (size_t i = 0; i < RTE_DIM(kinds); i++) {
		if (strcmp(kinds[i].name, name) == 0)
			return &kinds[i];
	}
	return NULL;
}

static void list_add(char list[LIST_BYTES], const char *item)
{
	const size_t len = strlen(list);

	(void)snprintf(list + len, LIST_BYTES - len, "%s%s", len > 0 ? ", " : "", item);
}

static int kind_unknown(const char *name, struct driver_error *error)
{
	char forms[LIST_BYTES] = "";

	for (size_t i = 0; i < RTE_DIM(kinds); i++)
		list_add(forms, kinds[i].form);
	return driver_fail(error, -ENODEV,
			   "There is no kind of device called \"%.64s\". Use one of: %s.", name,
			   forms);
}

static int mtu_parse(const char *value, struct device_spec *spec, struct driver_error *error)
{
	if (!number_parse_u16(value, &spec->mtu) || spec->mtu < INET_MIN_MTU ||
	    spec->mtu > DEVICE_MAX_MTU)
		return driver_fail(
			error, -EINVAL,
			"\"%.64s\" is not a usable MTU. Give mtu= a number from %d to %d.", value,
			INET_MIN_MTU, DEVICE_MAX_MTU);
	return 0;
}

static int ip_parse(const char *value, struct device_spec *spec, struct driver_error *error)
{
	if (!inet_parse_subnet(value, &spec->ip))
		return driver_fail(error, -EINVAL,
				   "\"%.64s\" is not a host's address and prefix. Write it as in "
				   "ip=10.0.0.1/24.",
				   value);
	return 0;
}

static int gateway_parse(const char *value, struct device_spec *spec, struct driver_error *error)
{
	if (inet_pton(AF_INET, value, &spec->gateway) != 1 ||
	    !inet_is_unicast(INET_NO_SUBNET, spec->gateway))
		return driver_fail(
			error, -EINVAL,
			"\"%.64s\" is not a gateway's address. Write it as in gw=10.0.0.254.",
			value);
	return 0;
}

static int endpoints_parse(const char *value, struct device_spec *spec, struct driver_error *error)
{
	if (!number_parse_u16(value, &spec->endpoints) || spec->endpoints < 1 ||
	    spec->endpoints > DEVICE_MAX_ENDPOINTS)
		return driver_fail(error, -EINVAL,
				   "\"%.64s\" is not a usable number of endpoints. Give endpoints= "
				   "a number from 1 to %d.",
				   value, DEVICE_MAX_ENDPOINTS);
	return 0;
}

static const struct setting {
	const char *key;
	const char *form;
	unsigned int needs; /* the kinds that take it have these flags */
	int (*parse)(const char *value, struct device_spec *spec, struct driver_error *error);
} settings[] = {
	{ "mtu", "mtu=BYTES", 0, mtu_parse },
	{ "ip", "ip=ADDRESS/PREFIX", KIND_OWN_IP, ip_parse },
	{ "gw", "gw=ADDRESS", KIND_OWN_IP, gateway_parse },
	{ "endpoints", "endpoints=COUNT", 0, endpoints_parse },
};

static bool kind_takes(const struct device_kind *kind, const struct setting *setting)
{
	return (kind->flags & setting->needs) == setting->needs;
}

static const struct setting *setting_find(const struct device_kind *kind, const char *key)
{
	for (size_t i = 0; i < RTE_DIM(settings); i++) {
		if (kind_takes(kind, &settings[i]) && strcmp(settings[i].key, key) == 0)
			return &settings[i];
	}
	return NULL;
}

static int setting_unknown(const struct device_kind *kind, const char *key,
			   struct driver_error *error)
{
	char forms[LIST_BYTES] = "";

	for (size_t i = 0; i < RTE_DIM(settings); i++) {
		if (kind_takes(kind, &settings[i]))
			list_add(forms, settings[i].form);
	}
	return driver_fail(error, -EINVAL,
			   "The device has no setting called \"%.64s\". It takes %s.", key, forms);
}

static void devargs_add(char devargs[DEVICE_MAX_BYTES], const struct rte_kvargs_pair *pair)
{
	const size_t len = strlen(devargs);

	(void)snprintf(devargs + len, DEVICE_MAX_BYTES - len, ",%s%s%s", pair->key,
		       pair->value != NULL ? "=" : "", pair->value != NULL ? pair->value : "");
}

static int settings_parse(const struct device_kind *kind, const char *text,
			  struct device_spec *spec, char devargs[DEVICE_MAX_BYTES],
			  struct driver_error *error)
{
	errno = 0;

	struct rte_kvargs *list = rte_kvargs_parse(text, NULL);
	int err = 0;

	if (list == NULL && errno == ENOMEM)
		return driver_fail_shortage(error, -ENOMEM);
	if (list == NULL)
		return driver_fail(
			error, -EINVAL,
			"Cannot read the device settings \"%.64s\". Write each one once, "
			"as key=value, with commas between.",
			text);
	for (unsigned int i = 0; i < list->count && err == 0; i++) {
		const struct rte_kvargs_pair *pair = &list->pairs[i];
		const struct setting *setting = setting_find(kind, pair->key);

		if (setting != NULL)
			err = setting->parse(pair->value != NULL ? pair->value : "", spec, error);
		else if (kind->flags & KIND_DEVARGS)
			devargs_add(devargs, pair);
		else
			err = setting_unknown(kind, pair->key, error);
	}
	rte_kvargs_free(list);
	return err;
}

static int local_parse(const char *address, struct inet_addr *local, struct driver_error *error)
{
	const int err = inet_parse(address, local);

	if (err == -EINVAL)
		return driver_fail(error, err,
				   "\"%.80s\" is not a local address. Write IPv4:port, such as "
				   "10.0.0.1:7000; either half may be empty.",
				   address);
	if (err < 0)
		return driver_fail(error, err,
				   "The host in \"%.80s\" did not resolve. Check the name, or give "
				   "an IPv4 address.",
				   address);
	return 0;
}

/* A device string taken apart. The spec points into the two buffers. */
struct device_request {
	const struct device_kind *kind;
	struct device_spec spec;
	char text[DEVICE_MAX_BYTES];
	char devargs[DEVICE_MAX_BYTES];
};

static int request_parse(const char *device, struct device_request *request,
			 struct driver_error *error)
{
	char *text = request->text;

	if (device == NULL || snprintf(text, DEVICE_MAX_BYTES, "%s", device) >= DEVICE_MAX_BYTES)
		return driver_fail(error, -EINVAL,
				   "The device string is missing or too long. Give one of under %d "
				   "bytes, such as ring:NAME.",
				   DEVICE_MAX_BYTES);

	char *rest = text;
	char *arg = strsep(&rest, ",");
	const char *name = strsep(&arg, ":");
	const struct device_kind *kind = kind_find(name);
	struct device_spec *spec = &request->spec;

	request->kind = kind;
	request->devargs[0] = '\0';
	*spec = (struct device_spec){ .arg = arg != NULL ? arg : "",
				      .devargs = request->devargs,
				      .endpoints = 1 };
	if (kind == NULL)
		return kind_unknown(name, error);
	if (kind->open == NULL)
		return driver_fail(error, -ENOTSUP,
				   "This build of Sluice has no %s device. Build it again with the "
				   "meson option -D%s=enabled.",
				   name, name);
	if (spec->arg[0] == '\0' && !(kind->flags & KIND_BARE))
		return driver_fail(error, -EINVAL,
				   "The device \"%s\" is incomplete. Write it as %s.", name,
				   kind->form);
	if (spec->arg[0] != '\0' && (kind->flags & KIND_NAMELESS))
		return driver_fail(
			error, -EINVAL,
			"The %s device takes no name. Write it as %s, and give any local "
			"address separately.",
			name, name);
	if (kind->flags & KIND_NO_WIRE)
		spec->mtu = DEVICE_DEFAULT_MTU;
	return rest != NULL ? settings_parse(kind, rest, spec, request->devargs, error) : 0;
}

static int device_open(const char *device, const char *address, bool whole, struct driver **drv,
		       struct driver_error *error)
{
	struct device_request request = { 0 };
	int err = request_parse(device, &request, error);

	if (err == 0 && address != NULL)
		err = local_parse(address, &request.spec.local, error);
	if (err != 0)
		return err;
	assert(request.kind != NULL && request.kind->open != NULL);
	if (whole)
		request.spec.endpoints = 1;
	if (request.spec.endpoints > 1 && !(request.kind->flags & KIND_QUEUES))
		return driver_fail(
			error, -ENOTSUP,
			"The %s device has no hardware queues to share out. Leave endpoints= out.",
			request.kind->name);
	return request.kind->open(&request.spec, drv, error);
}

int driver_open(const char *device, const char *address, struct driver **drv,
		struct driver_error *error)
{
	return device_open(device, address, false, drv, error);
}

int driver_open_whole(const char *device, const char *address, struct driver **drv,
		      struct driver_error *error)
{
	return device_open(device, address, true, drv, error);
}

int driver_check(const char *device, struct driver_error *error)
{
	struct device_request request;

	return request_parse(device, &request, error);
}

int driver_endpoints(const char *device)
{
	struct device_request request = { 0 };
	const int err = request_parse(device, &request, NULL);

	if (driver_is_shortage(err))
		return err;
	return err == 0 ? request.spec.endpoints : 1;
}

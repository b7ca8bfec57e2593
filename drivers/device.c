/* SPDX-License-Identifier: BSD-3-Clause */
/* From a device string, "kind:arg,key=value", to an open driver. */
#include "drivers/device.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "drivers/base.h"
#include "drivers/module.h"
#include "drivers/number.h"

#define LIST_BYTES 256

enum kind_flags {
	KIND_BARE = 1 << 0,	/* needs nothing after its name */
	KIND_NAMELESS = 1 << 1, /* and takes nothing there */
	KIND_NO_WIRE = 1 << 2,	/* has no interface to take an MTU from */
	KIND_OWN_IP = 1 << 3,	/* takes ip=, gw= and vlan= */
	KIND_DEVARGS = 1 << 4,	/* passes settings that are not ours to DPDK */
	KIND_QUEUES = 1 << 5,	/* may have a hardware queue for each endpoint */
	KIND_MARKS = 1 << 6,	/* sends IP packets through a network, and so takes dscp= */
	KIND_IPV6 = 1 << 7,	/* may have an IPv6 address */
	KIND_ROUTED = 1 << 8,	/* follows the kernel's routes, and so takes pinned= */
	KIND_LOCAL = 1 << 9,	/* has its peers in processes of this host, and so takes copies= */
	KIND_NIC = KIND_MARKS | KIND_OWN_IP | KIND_DEVARGS | KIND_QUEUES | KIND_IPV6,
};

struct device_kind {
	const char *name;
	const char *form; /* how to write it, for error messages */
	unsigned int flags;
	/* One of these two, or neither if the meson option of the kind's name left it out. */
	device_open_fn *open;
	const char *module;
};

static const struct device_kind kinds[] = {
	{ "udp", "udp[:IFACE]", KIND_BARE | KIND_NO_WIRE | KIND_MARKS | KIND_IPV6,
	  .open = udp_open },
	{ "shm", "shm", KIND_BARE | KIND_NAMELESS | KIND_LOCAL, .open = shm_device_open },
	{ "daemon", "daemon[:PATH]", KIND_BARE | KIND_IPV6, .open = daemon_open },
	{ "verbs", "verbs:DEVICE", KIND_MARKS, .module = HAVE_VERBS ? "verbs" : NULL },
	{ "ring", "ring:NAME", KIND_NO_WIRE, .module = "dpdk" },
	{ "memif", "memif:PATH", KIND_NO_WIRE, .module = "dpdk" },
	{ "xdp", "xdp:IFACE", KIND_MARKS | KIND_IPV6 | KIND_ROUTED,
	  .module = HAVE_XDP ? "netdev" : NULL },
	{ "packet", "packet:IFACE", KIND_MARKS | KIND_IPV6 | KIND_ROUTED,
	  .module = HAVE_PACKET ? "netdev" : NULL },
	{ "pci", "pci:ADDRESS,ip=A/N", KIND_NIC, .module = "dpdk" },
	{ "dpdk", "dpdk:DEVARGS,ip=A/N", KIND_NIC, .module = "dpdk" },
};

static const struct device_kind *kind_find(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		if (strcmp(kinds[i].name, name) == 0)
			return &kinds[i];
	}
	return NULL;
}

/* Find how to open a device of @kind, which may load its module. */
static int kind_load(const struct device_kind *kind, device_open_fn **open,
		     struct driver_error *error)
{
	*open = kind->open;
	if (*open != NULL)
		return 0;

	void *module = module_load(kind->module, true, error);
	char symbol[32];

	if (module == NULL)
		return -ENOTSUP;
	(void)snprintf(symbol, sizeof(symbol), "sluice_device_%s", kind->name);
	*open = (device_open_fn *)dlsym(module, symbol);
	if (*open == NULL)
		return driver_fail(error, -ENOTSUP,
				   "The module %s is of a build with no %s device. Install Sluice "
				   "again.",
				   kind->module, kind->name);
	return 0;
}

static int kind_open(const struct device_kind *kind, const struct device_spec *spec,
		     struct driver **drv, struct driver_error *error)
{
	device_open_fn *open;
	const int err = kind_load(kind, &open, error);

	return open != NULL ? open(spec, drv, error) : err;
}

static void list_add(char list[LIST_BYTES], const char *item)
{
	const size_t len = strlen(list);

	(void)snprintf(list + len, LIST_BYTES - len, "%s%s", len > 0 ? ", " : "", item);
}

static int kind_unknown(const char *name, struct driver_error *error)
{
	char forms[LIST_BYTES] = "";

	for (size_t i = 0; i < COUNT_OF(kinds); i++)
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

/* This and gw= may each be given once for each family. */
static int ip_parse(const char *value, struct device_spec *spec, struct driver_error *error)
{
	struct inet_subnet ip;

	if (!inet_parse_subnet(value, &ip))
		return driver_fail(error, -EINVAL,
				   "\"%.64s\" is not a host's address and prefix. Write it as in "
				   "ip=10.0.0.1/24 or ip=2001:db8::1/64.",
				   value);
	spec->ip[inet_family_index(ip.host.family)] = ip;
	return 0;
}

static int gateway_parse(const char *value, struct device_spec *spec, struct driver_error *error)
{
	struct net_addr gateway;

	if (!inet_parse_host(value, &gateway) || !inet_is_unicast(NULL, &gateway))
		return driver_fail(error, -EINVAL,
				   "\"%.64s\" is not a gateway's address. Write it as in "
				   "gw=10.0.0.254 or gw=fe80::1.",
				   value);
	spec->gateway[inet_family_index(gateway.family)] = gateway;
	return 0;
}

static int vlan_parse(const char *value, struct device_spec *spec, struct driver_error *error)
{
	if (!number_parse_u16(value, &spec->vlan) || spec->vlan < 1 || spec->vlan > DEVICE_MAX_VLAN)
		return driver_fail(error, -EINVAL,
				   "\"%.64s\" is not a VLAN. Give vlan= a number from 1 to %d.",
				   value, DEVICE_MAX_VLAN);
	return 0;
}

static int dscp_parse(const char *value, struct device_spec *spec, struct driver_error *error)
{
	uint16_t dscp;

	if (!number_parse_u16(value, &dscp) || dscp > DEVICE_MAX_DSCP)
		return driver_fail(error, -EINVAL,
				   "\"%.64s\" is not a DSCP. Give dscp= a number from 0 to %d.",
				   value, DEVICE_MAX_DSCP);
	spec->dscp = (uint8_t)dscp;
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

static int pinned_parse(const char *value, struct device_spec *spec, struct driver_error *error)
{
	spec->pinned = strcmp(value, "1") == 0;
	if (!spec->pinned && strcmp(value, "0") != 0)
		return driver_fail(error, -EINVAL,
				   "\"%.64s\" is not on or off. Give pinned= 1 or 0.", value);
	return 0;
}

static int copies_parse(const char *value, struct device_spec *spec, struct driver_error *error)
{
	spec->one_copy = strcmp(value, "1") == 0;
	if (!spec->one_copy && strcmp(value, "2") != 0)
		return driver_fail(error, -EINVAL,
				   "\"%.64s\" is not a number of copies. Give copies= 1 or 2.",
				   value);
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
	{ "vlan", "vlan=ID", KIND_OWN_IP, vlan_parse },
	{ "dscp", "dscp=CLASS", KIND_MARKS, dscp_parse },
	{ "pinned", "pinned=1", KIND_ROUTED, pinned_parse },
	{ "copies", "copies=1", KIND_LOCAL, copies_parse },
	{ "endpoints", "endpoints=COUNT", 0, endpoints_parse },
};

static bool kind_takes(const struct device_kind *kind, const struct setting *setting)
{
	return (kind->flags & setting->needs) == setting->needs;
}

static const struct setting *setting_find(const struct device_kind *kind, const char *key)
{
	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		if (kind_takes(kind, &settings[i]) && strcmp(settings[i].key, key) == 0)
			return &settings[i];
	}
	return NULL;
}

static int setting_unknown(const struct device_kind *kind, const char *key,
			   struct driver_error *error)
{
	char forms[LIST_BYTES] = "";

	for (size_t i = 0; i < COUNT_OF(settings); i++) {
		if (kind_takes(kind, &settings[i]))
			list_add(forms, settings[i].form);
	}
	return driver_fail(error, -EINVAL,
			   "The device has no setting called \"%.64s\". It takes %s.", key, forms);
}

static void devargs_add(char devargs[DEVICE_MAX_BYTES], const char *key, const char *value)
{
	const size_t len = strlen(devargs);

	(void)snprintf(devargs + len, DEVICE_MAX_BYTES - len, ",%s%s%s", key,
		       value != NULL ? "=" : "", value != NULL ? value : "");
}

/* A list of DPDK's, as in queues=[0,1], is cut at its commas here and joined again in @devargs. */
static int settings_parse(const struct device_kind *kind, char *text, struct device_spec *spec,
			  char devargs[DEVICE_MAX_BYTES], struct driver_error *error)
{
	int err = 0;

	for (char *value; err == 0 && (value = strtok_r(NULL, ",", &text)) != NULL;) {
		const char *key = strsep(&value, "=");
		const struct setting *setting = setting_find(kind, key);

		if (setting != NULL)
			err = setting->parse(value != NULL ? value : "", spec, error);
		else if (kind->flags & KIND_DEVARGS)
			devargs_add(devargs, key, value);
		else
			err = setting_unknown(kind, key, error);
	}
	return err;
}

/* A device string taken apart. The spec points into the two buffers. */
struct device_request {
	const struct device_kind *kind;
	struct device_spec spec;
	char text[DEVICE_MAX_BYTES];
	char devargs[DEVICE_MAX_BYTES];
};

static int string_check(const char *device, struct driver_error *error)
{
	if (device == NULL || strlen(device) >= DEVICE_MAX_BYTES)
		return driver_fail(error, -EINVAL,
				   "The device string is missing or too long. Give one of under %d "
				   "bytes, such as ring:NAME.",
				   DEVICE_MAX_BYTES);
	return 0;
}

/* The length of the first device in @text. A plus sign ends it only if a kind's name follows. */
static size_t part_length(const char *text)
{
	for (const char *plus = text; (plus = strchr(plus, '+')) != NULL; plus++) {
		char name[16];

		(void)snprintf(name, sizeof(name), "%.*s", (int)strcspn(plus + 1, ":,+"), plus + 1);
		if (kind_find(name) != NULL)
			return (size_t)(plus - text);
	}
	return strlen(text);
}

static int request_parse(const char *device, struct device_request *request,
			 struct driver_error *error)
{
	char *text = request->text;
	const int err = string_check(device, error);

	if (err != 0)
		return err;
	if (device[part_length(device)] != '\0')
		return driver_fail(
			error, -EINVAL,
			"\"%.80s\" joins devices, which only an endpoint can do. Give one "
			"device here.",
			device);
	memcpy(text, device, strlen(device) + 1);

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
	if (kind->open == NULL && kind->module == NULL)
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

static int parts_add(struct device_parts *parts, const char *part, struct driver_error *error)
{
	struct device_request request = { 0 };
	const int err = request_parse(part, &request, error);
	char *place = parts->network[parts->network[0][0] != '\0'];

	if (err != 0)
		return err;
	assert(request.kind != NULL);
	if (request.kind->open == shm_device_open && !parts->has_shm) {
		parts->has_shm = true;
		parts->shm = device_shm_settings(&request.spec);
	} else if (request.kind->open == shm_device_open || place[0] != '\0') {
		return driver_fail(
			error, -EINVAL,
			"There are too many devices. Join shm and one or two others, as in "
			"shm+xdp:eth0+xdp:eth1.");
	} else {
		memcpy(place, part, strlen(part) + 1);
	}
	return 0;
}

/* The host's best route may be by the other of two devices, and that may be dead. */
static void part_pin(char *part)
{
	struct device_request request = { 0 };

	if (request_parse(part, &request, NULL) == 0 && request.kind != NULL &&
	    (request.kind->flags & KIND_ROUTED))
		memcpy(part + strlen(part), DEVICE_PINNED, sizeof(DEVICE_PINNED));
}

int device_split(const char *device, struct device_parts *parts, struct driver_error *error)
{
	int err = string_check(device, error);

	*parts = (struct device_parts){ 0 };
	if (err == 0 && device[part_length(device)] == '\0') {
		memcpy(parts->network[0], device, strlen(device) + 1);
		return 0;
	}
	for (const char *rest = device; err == 0 && *rest != '\0';) {
		const size_t len = part_length(rest);
		char part[DEVICE_MAX_BYTES];

		(void)snprintf(part, sizeof(part), "%.*s", (int)len, rest);
		err = parts_add(parts, part, error);
		rest += len + (rest[len] == '+');
	}
	if (parts->network[1][0] != '\0') {
		part_pin(parts->network[0]);
		part_pin(parts->network[1]);
	}
	return err;
}

static int device_open(const char *device, const char *address, bool whole, struct driver **drv,
		       struct driver_error *error)
{
	struct device_request request = { 0 };
	int err = request_parse(device, &request, error);

	if (err == 0 && address != NULL)
		err = inet_parse_local(address, &request.spec.local, error);
	if (err != 0)
		return err;
	assert(request.kind != NULL);
	if (request.spec.local.family == AF_INET6 && !(request.kind->flags & KIND_IPV6))
		return driver_fail(error, -EAFNOSUPPORT,
				   "The %s device has no IPv6. Give it an IPv4 address, or use the "
				   "udp device.",
				   request.kind->name);
	if (whole)
		request.spec.endpoints = 1;
	if (request.spec.endpoints > 1 && !(request.kind->flags & KIND_QUEUES))
		return driver_fail(
			error, -ENOTSUP,
			"The %s device has no hardware queues to share out. Leave endpoints= out.",
			request.kind->name);
	return kind_open(request.kind, &request.spec, drv, error);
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

int driver_load(const char *device, struct driver_error *error)
{
	struct device_request request = { 0 };
	const int err = request_parse(device, &request, error);
	device_open_fn *open;

	if (err != 0)
		return err;
	assert(request.kind != NULL);
	return kind_load(request.kind, &open, error);
}

int driver_endpoints(const char *device)
{
	struct device_request request = { 0 };

	return request_parse(device, &request, NULL) == 0 ? request.spec.endpoints : 1;
}

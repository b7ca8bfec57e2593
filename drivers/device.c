/* SPDX-License-Identifier: BSD-3-Clause */
/* From a device string, "kind:arg,key=value", to an open driver. */
#include "drivers/device.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rte_common.h>
#include <rte_kvargs.h>

#include "drivers/number.h"

#define DEVICE_MAX_BYTES 1024

struct device_kind {
	const char *name;
	const char *form; /* how to write it, for error messages */
	device_open_fn *open;
};

static const struct device_kind kinds[] = {
	{ "ring", "ring:NAME", ring_open },
	{ "memif", "memif:PATH", memif_open },
};

int driver_fail(struct driver_error *error, int err, const char *format, ...)
{
	va_list args;

	if (error == NULL)
		return err;
	va_start(args, format);
	(void)vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	return err;
}

static const struct device_kind *kind_find(const char *name)
{
	for (size_t i = 0; i < RTE_DIM(kinds); i++) {
		if (strcmp(kinds[i].name, name) == 0)
			return &kinds[i];
	}
	return NULL;
}

static int kind_unknown(const char *name, struct driver_error *error)
{
	char forms[256] = "";
	size_t len = 0;

	for (size_t i = 0; i < RTE_DIM(kinds) && len < sizeof(forms); i++)
		len += (size_t)snprintf(forms + len, sizeof(forms) - len, "%s%s", i ? ", " : "",
					kinds[i].form);
	return driver_fail(error, -ENODEV,
			   "There is no kind of device called \"%.64s\". Use one of: %s.", name,
			   forms);
}

static int setting_apply(const struct rte_kvargs_pair *pair, struct device_spec *spec,
			 struct driver_error *error)
{
	const char *value = pair->value != NULL ? pair->value : "";

	if (strcmp(pair->key, "mtu") != 0)
		return driver_fail(
			error, -EINVAL,
			"The device has no setting called \"%.64s\". It takes mtu=BYTES.",
			pair->key);
	if (!number_parse_u16(value, &spec->mtu) || spec->mtu < DEVICE_MIN_MTU ||
	    spec->mtu > DEVICE_MAX_MTU)
		return driver_fail(
			error, -EINVAL,
			"\"%.64s\" is not a usable MTU. Give mtu= a number from %d to %d.", value,
			DEVICE_MIN_MTU, DEVICE_MAX_MTU);
	return 0;
}

static int settings_parse(const char *text, struct device_spec *spec, struct driver_error *error)
{
	struct rte_kvargs *settings = rte_kvargs_parse(text, NULL);
	int err = 0;

	if (settings == NULL)
		return driver_fail(
			error, -EINVAL,
			"Cannot read the device settings \"%.64s\". Write each one once, "
			"as key=value, with commas between.",
			text);
	for (unsigned int i = 0; i < settings->count && err == 0; i++)
		err = setting_apply(&settings->pairs[i], spec, error);
	rte_kvargs_free(settings);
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

int driver_open(const char *device, const char *address, struct driver **drv,
		struct driver_error *error)
{
	struct device_spec spec = { .mtu = DEVICE_DEFAULT_MTU };
	char text[DEVICE_MAX_BYTES];

	if (device == NULL || snprintf(text, sizeof(text), "%s", device) >= (int)sizeof(text))
		return driver_fail(error, -EINVAL,
				   "The device string is missing or too long. Give one of under %d "
				   "bytes, such as ring:NAME.",
				   DEVICE_MAX_BYTES);

	char *settings = text;
	char *arg = strsep(&settings, ",");
	const char *name = strsep(&arg, ":");
	const struct device_kind *kind = kind_find(name);

	if (kind == NULL)
		return kind_unknown(name, error);
	if (arg == NULL || *arg == '\0')
		return driver_fail(error, -EINVAL,
				   "The device \"%s\" is incomplete. Write it as %s.", name,
				   kind->form);
	spec.arg = arg;

	int err = settings != NULL ? settings_parse(settings, &spec, error) : 0;

	if (err == 0 && address != NULL)
		err = local_parse(address, &spec.local, error);
	return err < 0 ? err : kind->open(&spec, drv, error);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* What the operator asks of the daemon. Each setting is both an option and a key of the file. */
#ifndef SLUICE_APPS_SLUICED_SETTINGS_H
#define SLUICE_APPS_SLUICED_SETTINGS_H

#include <stdbool.h>
#include <sys/types.h>

#include "drivers/device.h"
#include "drivers/switch/control.h"
#include "drivers/switch/switch.h"

#define SETTINGS_ANY_CPU   (-1)
#define SETTINGS_OWN_GROUP ((gid_t)-1)

struct settings {
	char device[DEVICE_MAX_BYTES];
	char address[256];
	char socket[CONTROL_PATH_BYTES];
	mode_t mode;
	gid_t group;
	int cpu;
	uint16_t max_clients;
	uint16_t max_user_clients;
	uint16_t spin_us;
	bool sleeps;
};

struct settings_key {
	const char *name;
	const char *takes; /* completes "NAME takes ..." */
	bool (*parse)(struct settings *settings, const char *value);
};

#define SETTINGS_KEY_COUNT 10

extern const struct settings_key settings_keys[SETTINGS_KEY_COUNT];
extern const struct settings settings_defaults;

/* Read the file at @path over @settings, or report its first fault and return false. */
bool settings_read(struct settings *settings, const char *path);

/* Print @settings on stdout, in the form of the file. */
void settings_print(const struct settings *settings);

#endif

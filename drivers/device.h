/* SPDX-License-Identifier: BSD-3-Clause */
/* A device string taken apart, and the kinds of device that one can name. */
#ifndef SLUICE_DRIVERS_DEVICE_H
#define SLUICE_DRIVERS_DEVICE_H

#include "drivers/driver.h"
#include "drivers/inet.h"

#define DEVICE_MIN_MTU	   576
#define DEVICE_DEFAULT_MTU 1500
#define DEVICE_MAX_MTU	   9000

/* What the user asked for. Its strings last only as long as the open. */
struct device_spec {
	const char *arg; /* what follows the kind's colon */
	uint16_t mtu;
	struct inet_addr local; /* a half that is zero is the device's to choose */
};

typedef int device_open_fn(const struct device_spec *spec, struct driver **drv,
			   struct driver_error *error);

device_open_fn ring_open;
device_open_fn memif_open;

#endif

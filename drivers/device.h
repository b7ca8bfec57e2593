/* SPDX-License-Identifier: BSD-3-Clause */
/* A device string taken apart, and the kinds of device that one can name. */
#ifndef SLUICE_DRIVERS_DEVICE_H
#define SLUICE_DRIVERS_DEVICE_H

#include "drivers/driver.h"
#include "drivers/net/addr.h"

#define DEVICE_MAX_BYTES     1024 /* of the whole string */
#define DEVICE_DEFAULT_MTU   1500
#define DEVICE_MAX_MTU	     9000
#define DEVICE_MAX_ENDPOINTS 64

/* What the user asked for. Its strings last only as long as the open. */
struct device_spec {
	const char *arg;	/* what follows the kind's colon; empty if nothing does */
	const char *devargs;	/* the settings left for DPDK's driver, each after a comma */
	uint16_t mtu;		/* zero for the interface's own, on a kind that has one */
	uint16_t endpoints;	/* that share the device; at least 1 */
	struct inet_addr local; /* a half that is zero is the device's to choose */
	struct inet_subnet ip;	/* ip=, or zero */
	uint32_t gateway;	/* gw=, or zero; in network byte order */
};

typedef int device_open_fn(const struct device_spec *spec, struct driver **drv,
			   struct driver_error *error);

device_open_fn ring_open;
device_open_fn memif_open;
device_open_fn xdp_open;
device_open_fn packet_open;
device_open_fn udp_open;
device_open_fn daemon_open;
device_open_fn shm_device_open;
device_open_fn verbs_open;
device_open_fn pci_open;
device_open_fn dpdk_open;

#endif

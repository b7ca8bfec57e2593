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
#define DEVICE_MAX_VLAN	     4094
#define DEVICE_PINNED	     ",pinned=1"
#define DEVICE_MAX_DSCP	     63

/* What the user asked for. Its strings last only as long as the open. */
struct device_spec {
	const char *arg;       /* what follows the kind's colon; empty if nothing does */
	const char *devargs;   /* the settings left for DPDK's driver, each after a comma */
	uint16_t mtu;	       /* zero for the interface's own, on a kind that has one */
	bool pinned;	       /* it sends to other hosts by its own interface, or not at all */
	bool one_copy;	       /* copies=1 */
	uint16_t endpoints;    /* that share the device; at least 1 */
	struct net_addr local; /* a half that is zero is the device's to choose */
	struct inet_subnet ip[INET_FAMILIES];	/* ip=, or zero */
	struct net_addr gateway[INET_FAMILIES]; /* gw=, or zero */
	uint16_t vlan;				/* vlan=, or zero */
	uint8_t dscp; /* dscp=: the six high bits of IP's type of service */
};

typedef int device_open_fn(const struct device_spec *spec, struct driver **drv,
			   struct driver_error *error);

/* The part of that which the shm device heeds. */
struct shm_settings {
	uint16_t mtu; /* zero for the largest */
	bool one_copy;
};

static inline struct shm_settings device_shm_settings(const struct device_spec *spec)
{
	return (struct shm_settings){ spec->mtu, spec->one_copy };
}

/* What a string that joins devices with plus signs names. What it lacks is empty. */
struct device_parts {
	char network[2][DEVICE_MAX_BYTES + sizeof(DEVICE_PINNED)]; /* "shm" alone counts as one */
	bool has_shm;						   /* beside those */
	struct shm_settings shm;
};

/* Take @device apart. If it has several parts, each is checked. */
int device_split(const char *device, struct device_parts *parts, struct driver_error *error);

device_open_fn udp_open;
device_open_fn daemon_open;
device_open_fn shm_device_open;

/* These are in modules, which export nothing else. Each is found by the name of its kind. */
device_open_fn sluice_device_dpdk;
device_open_fn sluice_device_memif;
device_open_fn sluice_device_packet;
device_open_fn sluice_device_pci;
device_open_fn sluice_device_ring;
device_open_fn sluice_device_verbs;
device_open_fn sluice_device_xdp;

#endif

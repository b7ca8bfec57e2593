/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * DPDK's memif ethdevs, each with a control socket private to this process. Closing one leaks its
 * listener and part of its queues, so none is ever closed: it waits for the next endpoint.
 */
#ifndef SLUICE_DRIVERS_DPDK_MEMIF_ETHDEV_H
#define SLUICE_DRIVERS_DPDK_MEMIF_ETHDEV_H

#include "drivers/dpdk/memif_role.h"
#include "drivers/dpdk/pool.h"

struct memif_ethdev {
	struct rte_mempool *pool; /* null until the ethdev is made */
	uint16_t id;
	uint16_t mtu;
	uint16_t slot_bytes; /* of the shared rings, if this is the client */
	bool server;
	bool in_use;
	int listen_fd; /* where a client's ethdev dials us */
	int path_fd;   /* the only way left to the control socket */
};

/* Borrow a stopped ethdev for frames of up to @mtu, for the endpoint in @role. */
int memif_ethdev_get(const struct memif_role *role, uint16_t mtu, struct memif_ethdev **ethdev,
		     struct driver_error *error);
void memif_ethdev_put(struct memif_ethdev *ethdev);

/* Start the ethdev, and return our end of its control channel or a negative errno. */
int memif_ethdev_start(struct memif_ethdev *ethdev);

/* Unmap the shared rings. No burst may be called until the link is up again. */
void memif_ethdev_stop(struct memif_ethdev *ethdev);

#endif

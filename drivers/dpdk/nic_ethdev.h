/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of an ethdev that the user named: probed, fitted with queues, started and removed. */
#ifndef SLUICE_DRIVERS_DPDK_NIC_ETHDEV_H
#define SLUICE_DRIVERS_DPDK_NIC_ETHDEV_H

#include <rte_ether.h>

#include "drivers/device.h"
#include "drivers/dpdk/eal.h"
#include "drivers/dpdk/pool.h"

struct nic_ethdev {
	struct rte_mempool *pools[1 + DEVICE_MAX_ENDPOINTS]; /* one for each pair of queues */
	struct rte_device *device;
	struct rte_ether_addr mac;
	uint16_t id;
	uint16_t queue_count; /* one, or one for each of several endpoints and a common one */
	uint16_t mtu;
	uint16_t rx_slots;
	int numa_node; /* or -1 */
	bool tx_checksums;
	bool through_kernel;
};

/* Check the device at the full address @name, changing nothing, and say what memory it needs. */
int pci_check(const char *name, enum eal_memory *memory, struct driver_error *error);

/* Start the device @name with its link up. The EAL must be running. May leave a warning. */
int nic_ethdev_open(struct nic_ethdev *ethdev, const char *name, const struct device_spec *spec,
		    struct driver_error *error);

/* Every mbuf that the device does not hold must be back in the pool. */
void nic_ethdev_close(struct nic_ethdev *ethdev);

#endif

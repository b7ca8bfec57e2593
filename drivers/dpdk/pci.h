/* SPDX-License-Identifier: BSD-3-Clause */
/* What must be true of a PCI device before DPDK can take it. DPDK says only that it failed. */
#ifndef SLUICE_DRIVERS_DPDK_PCI_H
#define SLUICE_DRIVERS_DPDK_PCI_H

#include "drivers/dpdk/eal.h"

/* Check the device at the full address @name, changing nothing, and say what memory it needs. */
int pci_check(const char *name, enum eal_memory *memory, struct driver_error *error);

#endif

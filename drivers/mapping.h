/* SPDX-License-Identifier: BSD-3-Clause */
/* The large ranges of address space that endpoints live in, and the NUMA nodes that they are on. */
#ifndef SLUICE_DRIVERS_MAPPING_H
#define SLUICE_DRIVERS_MAPPING_H

#include "drivers/driver.h"

struct mapping {
	void *base;
	size_t bytes;
};

/* Map the file @fd, or private memory if it is negative. Pages are taken only once touched. */
int mapping_open(struct mapping *mapping, size_t bytes, int fd, struct driver_error *error);
void mapping_close(struct mapping mapping);

/* Move it to the NUMA @node, or to the calling thread's if that is negative. Only a preference. */
void mapping_place(struct mapping mapping, int node);

/* Read a device's numa_node file into *@node, which is -1 for none. False if there is no file. */
bool numa_node_read(const char *path, int *node);

#endif

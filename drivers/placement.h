/* SPDX-License-Identifier: BSD-3-Clause */
/* NUMA nodes. libnuma's own helpers print, and exit if they cannot allocate. */
#ifndef SLUICE_DRIVERS_PLACEMENT_H
#define SLUICE_DRIVERS_PLACEMENT_H

#include <limits.h>
#include <numaif.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#define PLACEMENT_MAX_NODES 1024

/* Read a device's numa_node file into *@node, which is -1 for none. False if there is no file. */
static inline bool placement_read_node(const char *path, int *node)
{
	FILE *file = fopen(path, "re");
	char text[16];

	*node = -1;
	if (file == NULL)
		return false;
	if (fgets(text, sizeof(text), file) != NULL)
		*node = (int)strtol(text, NULL, 10);
	(void)fclose(file);
	return true;
}

/* Move pages to @node, or with -1 to the calling thread's. Those that cannot move still work. */
static inline void placement_prefer(void *page, size_t bytes, int node)
{
	unsigned long nodes[PLACEMENT_MAX_NODES / LONG_BIT] = { 0 };
	unsigned int chosen = (unsigned int)node;

	if ((node < 0 && getcpu(NULL, &chosen) != 0) || chosen >= PLACEMENT_MAX_NODES)
		return;
	nodes[chosen / LONG_BIT] = 1UL << chosen % LONG_BIT;
	(void)mbind(page, bytes, MPOL_PREFERRED, nodes, PLACEMENT_MAX_NODES + 1, MPOL_MF_MOVE);
}

#endif

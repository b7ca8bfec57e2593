/* SPDX-License-Identifier: BSD-3-Clause */
/* Moving memory to a NUMA node. libnuma's own helpers print, and exit if they cannot allocate. */
#ifndef SLUICE_DRIVERS_PLACEMENT_H
#define SLUICE_DRIVERS_PLACEMENT_H

#include <limits.h>
#include <numaif.h>
#include <sched.h>
#include <stddef.h>

#define PLACEMENT_MAX_NODES 1024

/* To @node, or with -1 to the calling thread's. Pages that cannot move still work. */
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

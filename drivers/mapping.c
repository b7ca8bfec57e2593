/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/mapping.h"

#include <errno.h>
#include <limits.h>
#include <numaif.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MAX_NODES 1024

int mapping_open(struct mapping *mapping, size_t bytes, int fd, struct driver_error *error)
{
	const int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;

	mapping->bytes = bytes;
	mapping->base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
	if (mapping->base != MAP_FAILED)
		return 0;
	return driver_fail(
		error, -ENOMEM,
		"Cannot reserve %zu MiB of address space. Raise the limit (ulimit -v), or "
		"lower max_peers, pool, bulk_bytes, max_unmatched or max_receives.",
		(bytes >> 20) + 1);
}

void mapping_close(struct mapping mapping)
{
	munmap(mapping.base, mapping.bytes);
}

/* libnuma's own helpers print, and exit if they cannot allocate. */
void mapping_place(struct mapping mapping, int node)
{
	unsigned long nodes[MAX_NODES / LONG_BIT] = { 0 };
	unsigned int chosen = (unsigned int)node;

	if ((node < 0 && getcpu(NULL, &chosen) != 0) || chosen >= MAX_NODES)
		return;
	nodes[chosen / LONG_BIT] = 1UL << chosen % LONG_BIT;
	(void)mbind(mapping.base, mapping.bytes, MPOL_PREFERRED, nodes, MAX_NODES + 1,
		    MPOL_MF_MOVE);
}

bool numa_node_read(const char *path, int *node)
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

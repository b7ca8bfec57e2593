/* SPDX-License-Identifier: BSD-3-Clause */
#include "drivers/mapping.h"

#include <errno.h>
#include <sys/mman.h>

#include "drivers/placement.h"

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

void mapping_place(struct mapping mapping, int node)
{
	placement_prefer(mapping.base, mapping.bytes, node);
}

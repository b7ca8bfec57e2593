/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Memory that peers may reach. Every touch looks its key up again, so nothing else refers to a
 * region, and a key dies at once whatever is under way.
 */
#ifndef SLUICE_PROTO_OPS_REGIONS_H
#define SLUICE_PROTO_OPS_REGIONS_H

#include "proto/wire.h"

enum region_right {
	REGION_READ = 1 << 0,
	REGION_WRITE = 1 << 1,
};

struct region {
	uint64_t key; /* random, but for the index in its low bits */
	uint8_t *base;
	uint64_t len_bytes;
	uint32_t rights; /* none in a free slot */
	union {
		void *context;
		struct region *next_free;
	};
};

struct regions {
	struct region *slots;
	struct region *free;
	uint32_t index_mask;
	uint32_t used_count; /* slots that have ever been used */
	uint32_t slot_count;
	uint64_t refusals;
};

size_t regions_span(uint32_t slot_count);
void regions_init(struct regions *regions, uint32_t slot_count, void *memory);

/*
 * Add a copy of @region, whose key is made from @random. Returns that, or zero if there is no room.
 */
uint64_t regions_add(struct regions *regions, struct region region, uint64_t random);

/* False if there is no such key. */
bool regions_remove(struct regions *regions, uint64_t key);

/* The region of @op_hdr, if it gives @right to all of @len_bytes from the label's offset. */
const struct region *regions_reach(const struct regions *regions, const struct op_hdr *op_hdr,
				   uint64_t len_bytes, enum region_right right);

#endif

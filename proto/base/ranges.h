/* SPDX-License-Identifier: BSD-3-Clause */
/* A bounded set of byte offsets, as sorted ranges that do not touch. */
#ifndef SLUICE_PROTO_BASE_RANGES_H
#define SLUICE_PROTO_BASE_RANGES_H

#include "proto/base/base.h"

struct range {
	uint64_t start;
	uint64_t end; /* one past the last */
};

struct ranges {
	uint32_t count;
	uint32_t capacity;
	struct range items[];
};

/* The size of a set with room for @count ranges. */
#define RANGES_BYTES(count) (sizeof(struct ranges) + (count) * sizeof(struct range))

/* Make an empty set in the @bytes at @memory. */
struct ranges *ranges_init(void *memory, size_t bytes);

/* Add [@start, @end). False, and no change, if that takes one more range than there is room for. */
bool ranges_add(struct ranges *set, uint64_t start, uint64_t end);

/* Whether all of [@start, @end) is in the set. */
bool ranges_contain(const struct ranges *set, uint64_t start, uint64_t end);

#endif

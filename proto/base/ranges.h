/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A bounded set of integers, as sorted ranges that do not touch: packet numbers, or byte offsets.
 */
#ifndef SLUICE_PROTO_BASE_RANGES_H
#define SLUICE_PROTO_BASE_RANGES_H

#include "proto/base/base.h"

struct range {
	uint64_t start;
	uint64_t end; /* one past the last */
};

struct ranges {
	struct range *items;
	uint32_t count;
	uint32_t capacity;
};

/* Add [@start, @end). False, and no change, if that takes one more range than there is room for. */
bool ranges_add(struct ranges *set, uint64_t start, uint64_t end);

/* Whether all of [@start, @end) is in the set. */
bool ranges_contain(const struct ranges *set, uint64_t start, uint64_t end);

void ranges_drop_lowest(struct ranges *set);

#endif

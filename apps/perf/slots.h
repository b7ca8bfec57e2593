/* SPDX-License-Identifier: BSD-3-Clause */
/* Where tagged messages, puts and gets land: a ring of buffers, which the messages take in turn. */
#ifndef SLUICE_APPS_PERF_SLOTS_H
#define SLUICE_APPS_PERF_SLOTS_H

#include "apps/perf/test.h"

struct slots {
	uint8_t *memory; /* kept from slice to slice, so that its pages stay mapped */
	size_t memory_bytes;
	size_t stride;
	uint32_t count;	     /* a power of two; zero after a failure */
	uint32_t depth;	     /* how many may be in use at once */
	uint64_t remote_key; /* of the other side's region */
	uint64_t receipted;  /* puts that the target has said it checked */
};

/* Lay out @s's slots for its slice. False after failing @s. */
bool slots_prepare(struct session *s);
void slots_free(struct slots *slots);

/* Whether the slot of message @number holds it, and @len is its length. */
bool slots_check(const struct session *s, uint64_t number, size_t len);

static inline size_t slots_offset(const struct slots *slots, uint64_t number)
{
	return (number & (slots->count - 1)) * slots->stride;
}

static inline uint8_t *slots_at(const struct slots *slots, uint64_t number)
{
	return slots->memory + slots_offset(slots, number);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where tagged messages, puts and gets land: a ring of buffers, which the messages take in turn.
 * A sender uses a slot again only when its message has been checked. A reply says so or, one way,
 * an ack does.
 */
#ifndef SLUICE_APPS_PERF_SLOTS_H
#define SLUICE_APPS_PERF_SLOTS_H

#include "apps/perf/test.h"
#include "core/sluice.h"

struct slots {
	uint8_t *memory; /* kept from slice to slice, so that its pages stay mapped */
	size_t memory_bytes;
	size_t stride;
	uint32_t count;	     /* a power of two; zero after a failure */
	uint32_t depth;	     /* how many may be in use at once */
	uint64_t remote_key; /* of the other side's region */
	uint64_t acked;	     /* messages that the listener has said it checked */
};

/* Lay out @s's slots for its slice. False after failing @s. */
bool slots_prepare(struct session *s);
void slots_free(struct slots *slots);

/* Whether the slot of message @number holds it, and @len is its length. */
bool slots_check(const struct session *s, uint64_t number, size_t len);

/* As many of @count more messages as there are free slots for. */
uint64_t slots_room(const struct session *s, uint64_t count);

/* Send an ack, if one is due. */
void slots_send_ack(struct session *s);

/* Take @e, and return true, if it is an ack. */
bool slots_take_ack(struct session *s, const struct sluice_event *e);

static inline size_t slots_offset(const struct slots *slots, uint64_t number)
{
	return (number & (slots->count - 1)) * slots->stride;
}

static inline uint8_t *slots_at(const struct slots *slots, uint64_t number)
{
	return slots->memory + slots_offset(slots, number);
}

#endif

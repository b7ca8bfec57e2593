/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One timer for each connection, in a heap. A timer is only ever moved earlier; one that fires too
 * soon is set again by its owner. So a deadline that each packet pushes back costs one comparison.
 */
#ifndef SLUICE_PROTO_BASE_TIMERS_H
#define SLUICE_PROTO_BASE_TIMERS_H

#include "proto/base/base.h"

struct timer {
	uint64_t at_ns; /* NEVER when it is not in the heap */
	uint32_t index;
};

struct timers {
	uint64_t next_ns; /* the earliest, or NEVER */
	struct timer **heap;
	uint32_t count;
};

void timers_advance(struct timers *timers, struct timer *timer, uint64_t at_ns);
void timers_cancel(struct timers *timers, struct timer *timer);

/* See that @timer fires no later than @at_ns. */
static inline void timers_set_by(struct timers *timers, struct timer *timer, uint64_t at_ns)
{
	if (unlikely(at_ns < timer->at_ns))
		timers_advance(timers, timer, at_ns);
}

/* Take out a timer that is due, if any is. */
static inline struct timer *timers_pop(struct timers *timers, uint64_t now_ns)
{
	if (likely(now_ns < timers->next_ns))
		return NULL;

	struct timer *timer = timers->heap[0];

	timers_cancel(timers, timer);
	return timer;
}

#endif

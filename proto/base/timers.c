/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/base/timers.h"

static void timers_put(struct timers *timers, struct timer *timer, uint32_t index)
{
	timers->heap[index] = timer;
	timer->index = index;
}

/* Place @timer, starting from the hole at @index. */
static void timers_settle(struct timers *timers, struct timer *timer, uint32_t index)
{
	struct timer **heap = timers->heap;

	while (index > 0 && heap[(index - 1) / 2]->at_ns > timer->at_ns) {
		timers_put(timers, heap[(index - 1) / 2], index);
		index = (index - 1) / 2;
	}
	for (uint32_t child = 2 * index + 1; child < timers->count; child = 2 * index + 1) {
		if (child + 1 < timers->count && heap[child + 1]->at_ns < heap[child]->at_ns)
			child++;
		if (heap[child]->at_ns >= timer->at_ns)
			break;
		timers_put(timers, heap[child], index);
		index = child;
	}
	timers_put(timers, timer, index);
}

OUT_OF_LINE void timers_advance(struct timers *timers, struct timer *timer, uint64_t at_ns)
{
	const uint32_t index = timer->at_ns == NEVER ? timers->count++ : timer->index;

	timer->at_ns = at_ns;
	timers_settle(timers, timer, index);
	timers->next_ns = timers->heap[0]->at_ns;
}

void timers_cancel(struct timers *timers, struct timer *timer)
{
	if (timer->at_ns == NEVER)
		return;

	struct timer *last = timers->heap[--timers->count];

	if (last != timer)
		timers_settle(timers, last, timer->index);
	timer->at_ns = NEVER;
	timers->next_ns = timers->count > 0 ? timers->heap[0]->at_ns : NEVER;
}

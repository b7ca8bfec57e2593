/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/agenda.h"

#include "tests/sim/world.h"

static bool rings_before(const struct alarm *a, const struct alarm *b)
{
	return a->at_ns != b->at_ns ? a->at_ns < b->at_ns : a->order < b->order;
}

static void put(struct agenda *agenda, struct alarm *alarm, size_t slot)
{
	agenda->heap[slot] = alarm;
	alarm->slot = slot;
}

/* Move the hole at @slot up or down until @alarm fits it. */
static void settle(struct agenda *agenda, struct alarm *alarm, size_t slot)
{
	struct alarm **heap = agenda->heap;

	for (; slot > 1 && rings_before(alarm, heap[slot / 2]); slot /= 2)
		put(agenda, heap[slot / 2], slot);
	for (size_t child = 2 * slot; child <= agenda->count; slot = child, child *= 2) {
		if (child < agenda->count && rings_before(heap[child + 1], heap[child]))
			child++;
		if (!rings_before(heap[child], alarm))
			break;
		put(agenda, heap[child], slot);
	}
	put(agenda, alarm, slot);
}

void agenda_set(struct agenda *agenda, struct alarm *alarm, uint64_t at_ns)
{
	alarm->at_ns = at_ns;
	alarm->order = agenda->next_order++;
	if (alarm->slot == 0) {
		alarm->slot = ++agenda->count;
		agenda->heap = sim_grow(agenda->heap, &agenda->capacity, agenda->count,
					sizeof(struct alarm *));
	}
	settle(agenda, alarm, alarm->slot);
}

void agenda_cancel(struct agenda *agenda, struct alarm *alarm)
{
	if (alarm->slot == 0)
		return;

	struct alarm *last = agenda->heap[agenda->count--];

	if (last != alarm)
		settle(agenda, last, alarm->slot);
	alarm->slot = 0;
}

struct alarm *agenda_take(struct agenda *agenda, uint64_t limit_ns)
{
	if (agenda->count == 0 || agenda->heap[1]->at_ns > limit_ns)
		return NULL;

	struct alarm *first = agenda->heap[1];

	agenda_cancel(agenda, first);
	return first;
}

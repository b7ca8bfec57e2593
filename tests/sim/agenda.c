/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/agenda.h"

#include "tests/sim/world.h"

static bool rings_before(const struct booking *a, const struct booking *b)
{
	return a->at_ns != b->at_ns ? a->at_ns < b->at_ns : a->order < b->order;
}

static void put(struct agenda *agenda, struct booking booking, size_t slot)
{
	agenda->heap[slot] = booking;
	booking.alarm->slot = slot;
}

/* Move the hole at @slot up or down until @booking fits it. */
static void settle(struct agenda *agenda, struct booking booking, size_t slot)
{
	const struct booking *heap = agenda->heap;

	for (; slot > 1 && rings_before(&booking, &heap[slot / 2]); slot /= 2)
		put(agenda, heap[slot / 2], slot);
	for (size_t child = 2 * slot; child <= agenda->count; slot = child, child *= 2) {
		if (child < agenda->count && rings_before(&heap[child + 1], &heap[child]))
			child++;
		if (!rings_before(&heap[child], &booking))
			break;
		put(agenda, heap[child], slot);
	}
	put(agenda, booking, slot);
}

void agenda_set(struct agenda *agenda, struct alarm *alarm, uint64_t at_ns)
{
	alarm->at_ns = at_ns;
	if (alarm->slot == 0) {
		alarm->slot = ++agenda->count;
		agenda->heap = sim_grow(agenda->heap, &agenda->capacity, agenda->count,
					sizeof(*agenda->heap));
	}
	settle(agenda, (struct booking){ at_ns, agenda->next_order++, alarm }, alarm->slot);
}

void agenda_cancel(struct agenda *agenda, struct alarm *alarm)
{
	if (alarm->slot == 0)
		return;

	const struct booking last = agenda->heap[agenda->count--];

	if (last.alarm != alarm)
		settle(agenda, last, alarm->slot);
	alarm->slot = 0;
}

struct alarm *agenda_take(struct agenda *agenda, uint64_t limit_ns)
{
	if (agenda->count == 0 || agenda->heap[1].at_ns > limit_ns)
		return NULL;

	struct alarm *first = agenda->heap[1].alarm;

	agenda_cancel(agenda, first);
	return first;
}

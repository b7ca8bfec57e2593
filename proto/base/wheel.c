/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/base/wheel.h"

#define WHEEL_SPAN_NS (WHEEL_TICKS * WHEEL_TICK_NS)

static size_t bucket_index(uint64_t at_ns)
{
	return at_ns / WHEEL_TICK_NS % WHEEL_TICKS;
}

static uint64_t bucket_bit(size_t index)
{
	return UINT64_C(1) << index % 64;
}

uint64_t wheel_tick_ns(uint64_t at_ns)
{
	return at_ns - at_ns % WHEEL_TICK_NS;
}

void wheel_init(struct wheel *wheel, struct arena *arena)
{
	*wheel = (struct wheel){ .first_ns = NEVER,
				 .buckets = arena_take(arena, WHEEL_TICKS * sizeof(struct list)) };
}

bool wheel_set(struct wheel *wheel, struct wheel_entry *entry, uint64_t at_ns, uint64_t now_ns)
{
	const uint64_t tick_ns = wheel_tick_ns(at_ns);
	const size_t index = bucket_index(at_ns);

	/* A bucket holds one tick, so entries that are overdue shorten the reach. */
	if (tick_ns <= now_ns ||
	    tick_ns - min_u64(wheel->first_ns, wheel_tick_ns(now_ns)) >= WHEEL_SPAN_NS)
		return false;
	if (!(wheel->in_use[index / 64] & bucket_bit(index))) {
		wheel->in_use[index / 64] |= bucket_bit(index);
		list_init(&wheel->buckets[index]);
	}
	list_move_last(&wheel->buckets[index], &entry->link);
	entry->at_ns = tick_ns;
	wheel->first_ns = min_u64(wheel->first_ns, tick_ns);
	return true;
}

void wheel_cancel(struct wheel_entry *entry)
{
	list_leave(&entry->link);
	entry->at_ns = NEVER;
}

/* Give up the first bucket, which is empty, and find the next that is in use. */
static void wheel_turn(struct wheel *wheel)
{
	const size_t first = bucket_index(wheel->first_ns);

	wheel->in_use[first / 64] &= ~bucket_bit(first);
	for (size_t at = first; at < first + WHEEL_TICKS; at += 64 - at % 64) {
		const uint64_t bits = wheel->in_use[at % WHEEL_TICKS / 64] >> at % 64;

		if (bits != 0) {
			wheel->first_ns +=
				(at - first + (size_t)__builtin_ctzll(bits)) * WHEEL_TICK_NS;
			return;
		}
	}
	wheel->first_ns = NEVER;
}

struct wheel_entry *wheel_pop(struct wheel *wheel, uint64_t now_ns)
{
	for (; wheel->first_ns <= now_ns; wheel_turn(wheel)) {
		struct list *bucket = &wheel->buckets[bucket_index(wheel->first_ns)];

		if (!list_empty(bucket)) {
			struct wheel_entry *entry = list_first(bucket, struct wheel_entry, link);

			wheel_cancel(entry);
			return entry;
		}
	}
	return NULL;
}

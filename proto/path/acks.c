/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/path/acks.h"

#define NEWS_REPEATS 4

/* A packet further off than this could be from before the numbers wrapped. */
#define MAX_LATE_PACKETS  (1 << 15)
#define MAX_AHEAD_PACKETS (1 << 24)

void acks_init(struct acks *acks, uint32_t first_number)
{
	const uint64_t first = (UINT64_C(1) << 32) + first_number;

	*acks = (struct acks){
		.next = first,
		.run_start = first,
		.older = { .items = acks->storage, .capacity = ACKS_RANGES },
	};
}

enum packet_age acks_classify_unordered(const struct acks *acks, uint32_t number)
{
	const uint64_t wide = acks_widen(acks, number);

	if (wide > acks->next)
		return wide - acks->next < MAX_AHEAD_PACKETS ? PACKET_AHEAD : PACKET_DUPLICATE;
	if (acks->next - wide > MAX_LATE_PACKETS || wide >= acks->run_start ||
	    ranges_contain(&acks->older, wide, wide + 1))
		return PACKET_DUPLICATE;
	return PACKET_LATE;
}

static void acks_remember(struct acks *acks, uint64_t start, uint64_t end)
{
	if (start < end && !ranges_add(&acks->older, start, end)) {
		ranges_drop_lowest(&acks->older);
		ranges_add(&acks->older, start, end);
	}
	acks->repeats = NEWS_REPEATS;
}

OUT_OF_LINE void acks_record_unordered(struct acks *acks, uint32_t number, uint64_t now_ns)
{
	const uint64_t wide = acks_widen(acks, number);

	if (wide < acks->next) {
		acks_remember(acks, wide, wide + 1);
		return;
	}
	acks_remember(acks, acks->run_start, acks->next);
	acks->run_start = wide;
	acks->next = wide + 1;
	acks->latest_ns = now_ns;
}

void acks_record_congested(struct acks *acks)
{
	acks->congested_count++;
	acks->repeats = NEWS_REPEATS;
}

uint8_t *acks_put_record(struct acks *acks, uint8_t *at)
{
	uint64_t above = max_u64(acks->run_start, acks->next - WIRE_MAX_ACK_RUN);
	uint8_t *const count_at = store32(store8(at, RECORD_ACK), acks->congested_count);
	uint8_t count = 0;

	at = count_at + 1;
	for (uint32_t i = acks->older.count; i-- > 0;) {
		const struct range *range = &acks->older.items[i];
		const uint64_t run = min_u64(range->end - range->start, UINT16_MAX);

		if (above - range->end > UINT16_MAX)
			break;
		at = store16(store16(at, (uint16_t)(above - range->end)), (uint16_t)run);
		above = range->end - run;
		count++;
	}
	store8(count_at, count);
	if (--acks->repeats == 0)
		acks->older.count = 0;
	return at;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "proto/base/wheel.h"
#include "tests/support/suite.h"

#define COUNT	50
#define SPAN_NS (WHEEL_TICKS * WHEEL_TICK_NS)

static struct wheel wheel;
static struct wheel_entry entries[COUNT];

static void setup(void)
{
	static struct list buckets[WHEEL_TICKS];

	wheel_init(&wheel, &(struct arena){ .base = (uint8_t *)buckets });
	for (size_t i = 0; i < COUNT; i++)
		entries[i] = (struct wheel_entry){ .at_ns = NEVER };
}

START_TEST(an_entry_falls_due_once_at_the_start_of_its_tick)
{
	ck_assert(wheel_set(&wheel, entries, 3 * WHEEL_TICK_NS + 7, 1));
	ck_assert_ptr_null(wheel_pop(&wheel, 3 * WHEEL_TICK_NS - 1));
	ck_assert_ptr_eq(wheel_pop(&wheel, 3 * WHEEL_TICK_NS), entries);
	ck_assert_ptr_null(wheel_pop(&wheel, S_NS));
	ck_assert_uint_eq(wheel.first_ns, NEVER);
}
END_TEST

START_TEST(it_refuses_the_present_tick_and_what_is_out_of_reach)
{
	ck_assert(!wheel_set(&wheel, entries, WHEEL_TICK_NS - 1, 1));
	ck_assert(!wheel_set(&wheel, entries, SPAN_NS, 1));
	ck_assert(wheel_set(&wheel, entries, SPAN_NS - 1, 1));
	/* That one is overdue, and has the bucket. */
	ck_assert(!wheel_set(&wheel, entries + 1, 2 * SPAN_NS - 1, SPAN_NS + WHEEL_TICK_NS));
	ck_assert_uint_eq(entries[1].at_ns, NEVER);
}
END_TEST

static uint64_t earliest_ns(void)
{
	uint64_t at_ns = NEVER;

	for (size_t i = 0; i < COUNT; i++)
		at_ns = min_u64(at_ns, entries[i].at_ns);
	return at_ns;
}

START_TEST(entries_come_off_in_order_over_many_turns)
{
	unsigned int seed = _i;
	unsigned int popped = 0;
	uint64_t now_ns = 0;

	for (unsigned int step = 0; step < 20000; step++) {
		struct wheel_entry *entry = &entries[rand_r(&seed) % COUNT];
		const uint64_t due_ns = earliest_ns();

		ck_assert_uint_le(wheel.first_ns, due_ns);
		now_ns += rand_r(&seed) % (step % 1000 == 0 ? 3 * SPAN_NS : 8 * WHEEL_TICK_NS);
		if (step % 7 == 0) {
			wheel_cancel(entry);
		} else if (step % 2 == 0) {
			wheel_set(&wheel, entry, now_ns + rand_r(&seed) % (SPAN_NS >> 2 * _i),
				  now_ns);
		} else {
			struct wheel_entry before[COUNT];

			memcpy(before, entries, sizeof(before));
			entry = wheel_pop(&wheel, now_ns);
			ck_assert_int_eq(entry != NULL, due_ns <= now_ns);
			ck_assert(entry == NULL || before[entry - entries].at_ns == due_ns);
			popped += entry != NULL;
		}
	}
	ck_assert_uint_gt(popped, 1000);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("wheel");
	TCase *tc = tcase_create("wheel");

	tcase_add_checked_fixture(tc, setup, NULL);
	tcase_add_test(tc, an_entry_falls_due_once_at_the_start_of_its_tick);
	tcase_add_test(tc, it_refuses_the_present_tick_and_what_is_out_of_reach);
	tcase_add_loop_test(tc, entries_come_off_in_order_over_many_turns, 0, 3);
	suite_add_tcase(suite, tc);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "proto/base/timers.h"
#include "tests/support/suite.h"

#define COUNT 50

START_TEST(timer_only_moves_earlier_and_fires_once_at_its_time)
{
	struct timer *heap[1];
	struct timers timers = { .next_ns = NEVER, .heap = heap };
	struct timer timer = { .at_ns = NEVER };

	timers_set_by(&timers, &timer, 200);
	timers_set_by(&timers, &timer, 100);
	timers_set_by(&timers, &timer, 300);
	ck_assert_ptr_null(timers_pop(&timers, 99));
	ck_assert_ptr_eq(timers_pop(&timers, 100), &timer);
	ck_assert_ptr_null(timers_pop(&timers, 1000));
}
END_TEST

START_TEST(earliest_timer_is_always_first)
{
	struct timer *heap[COUNT];
	struct timers timers = { .next_ns = NEVER, .heap = heap };
	struct timer all[COUNT];
	unsigned int seed = 1;

	for (size_t i = 0; i < COUNT; i++)
		all[i].at_ns = NEVER;
	for (unsigned int step = 0; step < 5000; step++) {
		struct timer *timer = &all[rand_r(&seed) % COUNT];
		uint64_t earliest_ns = NEVER;

		if (step % 5 == 3)
			timers_cancel(&timers, timer);
		else if (step % 5 == 4)
			timers_pop(&timers, 500);
		else
			timers_set_by(&timers, timer, rand_r(&seed) % 1000);
		for (size_t i = 0; i < COUNT; i++)
			earliest_ns = min_u64(earliest_ns, all[i].at_ns);
		ck_assert_uint_eq(timers.next_ns, earliest_ns);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("timers");
	TCase *tc = tcase_create("timers");

	tcase_add_test(tc, timer_only_moves_earlier_and_fires_once_at_its_time);
	tcase_add_test(tc, earliest_timer_is_always_first);
	suite_add_tcase(suite, tc);
	return suite;
}

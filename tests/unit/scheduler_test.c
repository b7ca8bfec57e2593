/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "proto/scheduler.h"
#include "tests/support/suite.h"

#define COUNT 50

static struct scheduler scheduler;
static struct task tasks[COUNT];

static void setup(void)
{
	static void *memory[2 * KIB];

	scheduler_init(&scheduler, &(struct arena){ .base = (uint8_t *)memory }, COUNT);
	for (size_t i = 0; i < COUNT; i++)
		task_init(&tasks[i], &scheduler);
}

static struct task *pop_at(uint64_t now_ns)
{
	scheduler.now_ns = now_ns;
	return scheduler_pop_timer(&scheduler);
}

START_TEST(timer_only_moves_earlier_and_fires_once_at_its_time)
{
	task_wake_by(tasks, 200);
	task_wake_by(tasks, 100);
	task_wake_by(tasks, 300);
	ck_assert_ptr_null(pop_at(99));
	ck_assert_ptr_eq(pop_at(100), tasks);
	ck_assert_ptr_null(pop_at(1000));
}
END_TEST

START_TEST(earliest_timer_is_always_first)
{
	unsigned int seed = 1;

	for (unsigned int step = 0; step < 5000; step++) {
		struct task *task = &tasks[rand_r(&seed) % COUNT];
		uint64_t earliest_ns = NEVER;

		if (step % 5 == 3)
			task_cancel(task);
		else if (step % 5 == 4)
			pop_at(500);
		else
			task_wake_by(task, rand_r(&seed) % 1000);
		for (size_t i = 0; i < COUNT; i++)
			earliest_ns = min_u64(earliest_ns, tasks[i].timer.at_ns);
		ck_assert_uint_eq(scheduler.timers.first_ns, earliest_ns);
	}
}
END_TEST

START_TEST(every_control_record_that_the_wire_has_room_for_can_be_due)
{
	task_send_control(tasks, _i);
	for (enum record type = 0; type < RECORD_FIRST_CHUNK; type++)
		ck_assert_int_eq(task_control_pending(tasks, type), (int)type == _i);
	ck_assert_ptr_eq(list_first(&scheduler.ready, struct task, work), tasks);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("scheduler");
	TCase *tc = tcase_create("scheduler");

	tcase_add_checked_fixture(tc, setup, NULL);
	tcase_add_loop_test(tc, every_control_record_that_the_wire_has_room_for_can_be_due, 0,
			    RECORD_FIRST_CHUNK);
	tcase_add_test(tc, timer_only_moves_earlier_and_fires_once_at_its_time);
	tcase_add_test(tc, earliest_timer_is_always_first);
	suite_add_tcase(suite, tc);
	return suite;
}

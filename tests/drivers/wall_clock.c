/* SPDX-License-Identifier: BSD-3-Clause */
/* Waits by a wall clock that the test sets, and the forms that they take through a switch. */
#include "drivers/base.h"
#include "drivers/clock.h"
#include "drivers/switch/notes.h"
#include "tests/support/suite.h"

static struct wall_clock wall;
static uint64_t monotonic_ns;
static uint64_t offset_ns; /* zero outside a test, where the clocks are real */

__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;

int __wrap_clock_gettime(clockid_t id, struct timespec *time)
{
	if (offset_ns == 0)
		return __real_clock_gettime(id, time);
	*time = timespec_of(monotonic_ns + (id == CLOCK_REALTIME ? offset_ns : 0));
	return 0;
}

static void setup(void)
{
	monotonic_ns = 5 * S_NS;
	offset_ns = 1700000000 * S_NS;
	wall_clock_init(&wall);
}

static void teardown(void)
{
	offset_ns = 0;
}

static uint64_t pass(uint64_t ns)
{
	monotonic_ns += ns;
	wall_clock_read(&wall);
	return wall.now_ns;
}

START_TEST(a_wait_is_exact_until_it_overflows)
{
	const uint64_t stamp_ns = pass(MS_NS);

	ck_assert_uint_eq(wall_clock_since(&wall, pass(7) + 1), 0);
	ck_assert_uint_eq(wall_clock_since(&wall, stamp_ns), 7);
	pass(S_NS);
	ck_assert_uint_eq(wall_clock_since(&wall, stamp_ns), S_NS + 7);
	ck_assert_uint_eq(wall_clock_since(&wall, 0), 0);
	pass(4 * S_NS);
	ck_assert_uint_eq(wall_clock_since(&wall, stamp_ns), UINT32_MAX);
}
END_TEST

START_TEST(a_step_never_lengthens_a_wait_and_is_soon_forgotten)
{
	static const int64_t steps_ns[] = { 100000, -100000, 3600000000000, -3600000000000 };
	const uint64_t before_ns = pass(MS_NS);

	offset_ns += (uint64_t)steps_ns[_i];
	for (uint64_t ms = 1; ms <= 3; ms++) {
		pass(MS_NS);
		ck_assert_uint_le(wall_clock_since(&wall, before_ns), ms * MS_NS);
	}

	const uint64_t after_ns = pass(MS_NS);

	pass(MS_NS);
	ck_assert_uint_eq(wall_clock_since(&wall, after_ns), MS_NS);
}
END_TEST

START_TEST(times_and_waits_lose_little_in_a_note_and_never_gain)
{
	for (uint64_t ns = 0; ns <= UINT32_MAX; ns += ns / 3 + 1) {
		const uint32_t wait_ns = wait_unpack(wait_pack((uint32_t)ns));

		ck_assert(wait_ns <= ns && wait_ns >= ns - ns / 1000);
		pass(17 * S_NS + 1);

		const uint32_t time = time_pack(&wall, (uint32_t)ns / 2);

		pass(ns - ns / 2);
		ck_assert_uint_le(ns - time_since(&wall, time), 128);
		ck_assert_uint_eq(time_since(&wall, 0), 0);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("wall clock");
	TCase *tcase = tcase_create("wall clock");

	tcase_add_checked_fixture(tcase, setup, teardown);
	tcase_add_test(tcase, a_wait_is_exact_until_it_overflows);
	tcase_add_loop_test(tcase, a_step_never_lengthens_a_wait_and_is_soon_forgotten, 0, 4);
	tcase_add_test(tcase, times_and_waits_lose_little_in_a_note_and_never_gain);
	suite_add_tcase(suite, tcase);
	return suite;
}

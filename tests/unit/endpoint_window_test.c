/* SPDX-License-Identifier: BSD-3-Clause */
/* The window that an endpoint's short paths share. */
#include "proto/path/endpoint_window.h"
#include "tests/support/suite.h"

#define RTT_NS (10 * US_NS)

static struct endpoint_window window;
static uint64_t first_bytes;
static uint64_t now_ns;

static void setup(void)
{
	endpoint_window_init(&window);
	first_bytes = window.bytes;
}

/* A round in which @count paths meet congestion, each of them twice. */
static void run_round(bool full, unsigned int count)
{
	static const char paths[8];

	window.in_flight_bytes = full ? window.bytes : window.bytes / 2;
	for (unsigned int i = 0; i < 2 * count; i++)
		endpoint_window_on_congestion(&window, &paths[i % count]);
	now_ns += RTT_NS;
	endpoint_window_on_ack(&window, RTT_NS, now_ns);
}

START_TEST(it_rises_once_a_round_and_only_while_it_is_full)
{
	run_round(false, 0);
	ck_assert_uint_eq(window.bytes, first_bytes);
	run_round(true, 0);

	const uint64_t raised_bytes = window.bytes;

	ck_assert_uint_gt(raised_bytes, first_bytes);
	window.in_flight_bytes = raised_bytes;
	endpoint_window_on_ack(&window, RTT_NS, now_ns + RTT_NS / 2);
	ck_assert_uint_eq(window.bytes, raised_bytes);
}
END_TEST

START_TEST(one_bad_path_does_not_lower_it_and_two_do)
{
	run_round(false, 1);
	ck_assert_uint_eq(window.bytes, first_bytes);
	run_round(false, 2);
	ck_assert_uint_lt(window.bytes, first_bytes);
}
END_TEST

START_TEST(however_much_is_lost_it_keeps_its_floor)
{
	for (int i = 0; i < 100; i++)
		run_round(true, 8);
	ck_assert_uint_eq(window.bytes * 8, 56 * RTT_NS);
}
END_TEST

START_TEST(lazy_packets_have_a_quarter_of_it_for_each_round_trip)
{
	endpoint_window_on_lazy(&window, (uint32_t)first_bytes / 4 - 1, RTT_NS, S_NS);
	ck_assert(endpoint_window_takes_lazy(&window, S_NS));
	endpoint_window_on_lazy(&window, 1, RTT_NS, S_NS + 1);
	ck_assert(!endpoint_window_takes_lazy(&window, S_NS + RTT_NS - 1));
	ck_assert(endpoint_window_takes_lazy(&window, S_NS + RTT_NS));
	endpoint_window_on_lazy(&window, 1, RTT_NS, S_NS + RTT_NS);
	ck_assert(endpoint_window_takes_lazy(&window, S_NS + RTT_NS));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("endpoint_window");
	TCase *tc = tcase_create("endpoint_window");

	tcase_add_checked_fixture(tc, setup, NULL);
	tcase_add_test(tc, it_rises_once_a_round_and_only_while_it_is_full);
	tcase_add_test(tc, one_bad_path_does_not_lower_it_and_two_do);
	tcase_add_test(tc, however_much_is_lost_it_keeps_its_floor);
	tcase_add_test(tc, lazy_packets_have_a_quarter_of_it_for_each_round_trip);
	suite_add_tcase(suite, tc);
	return suite;
}

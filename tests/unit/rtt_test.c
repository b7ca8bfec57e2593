/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/path/path.h"
#include "tests/support/suite.h"

START_TEST(first_sample_replaces_the_guess)
{
	struct rtt rtt;

	rtt_init(&rtt, S_NS);
	rtt_sample(&rtt, 10 * US_NS, 0, S_NS);
	ck_assert_uint_eq(rtt.smoothed_ns, 10 * US_NS);
	ck_assert_uint_eq(rtt.min_ns, 10 * US_NS);
	ck_assert_uint_lt(rtt_probe_wait_ns(&rtt), MS_NS);
}
END_TEST

START_TEST(estimate_follows_a_slower_path_and_the_minimum_stays)
{
	struct rtt rtt;

	rtt_init(&rtt, S_NS);
	rtt_sample(&rtt, 10 * US_NS, 0, S_NS);
	for (unsigned int i = 0; i < 100; i++)
		rtt_sample(&rtt, MS_NS, 0, S_NS);
	ck_assert_uint_gt(rtt.smoothed_ns, MS_NS - US_NS);
	ck_assert_uint_le(rtt.smoothed_ns, MS_NS);
	ck_assert_uint_eq(rtt.min_ns, 10 * US_NS);
	ck_assert_uint_gt(rtt_probe_wait_ns(&rtt), MS_NS + WIRE_MAX_ACK_DELAY_NS);
	ck_assert_uint_lt(rtt_reorder_wait_ns(&rtt), MS_NS / 2);
}
END_TEST

START_TEST(a_minimum_that_is_not_seen_again_is_forgotten_within_two_periods)
{
	struct rtt rtt;
	uint64_t now_ns = S_NS;

	rtt_init(&rtt, MS_NS);
	rtt_sample(&rtt, 0, 0, now_ns);
	for (; rtt.min_ns < MS_NS && now_ns < 60 * S_NS; now_ns += MS_NS)
		rtt_sample(&rtt, MS_NS, 0, now_ns);
	ck_assert_uint_eq(rtt.min_ns, MS_NS);
	ck_assert_uint_gt(now_ns - S_NS, RTT_MIN_PERIOD_NS);
	ck_assert_uint_le(now_ns - S_NS, 2 * RTT_MIN_PERIOD_NS + MS_NS);
}
END_TEST

START_TEST(probe_wait_is_bounded)
{
	struct rtt rtt;

	rtt_init(&rtt, S_NS);
	rtt_sample(&rtt, 3600 * S_NS, 0, S_NS);
	ck_assert_uint_eq(rtt_probe_wait_ns(&rtt), RTT_MAX_PROBE_WAIT_NS);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("rtt");
	TCase *tc = tcase_create("rtt");

	tcase_add_test(tc, first_sample_replaces_the_guess);
	tcase_add_test(tc, estimate_follows_a_slower_path_and_the_minimum_stays);
	tcase_add_test(tc, a_minimum_that_is_not_seen_again_is_forgotten_within_two_periods);
	tcase_add_test(tc, probe_wait_is_bounded);
	suite_add_tcase(suite, tc);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* What sluice perf's figures rest on: the check of a payload, the percentiles and the ratios. */
#include "apps/perf/histogram.h"
#include "apps/perf/pairs.h"
#include "apps/perf/pattern.h"
#include "apps/perf/schedule.h"
#include "tests/support/suite.h"

START_TEST(any_wrong_byte_or_place_in_the_sequence_fails_the_check)
{
	const uint32_t first = 7;
	uint64_t words[16];
	uint8_t *bytes = (uint8_t *)words;

	for (size_t i = 0; i < 16; i++)
		words[i] = pattern_word(first + i);
	for (size_t len = 1; len <= sizeof(words); len++) {
		size_t noticed = 0;

		ck_assert(pattern_matches(bytes, len, first));
		ck_assert(!pattern_matches(bytes, len, first - 1));
		ck_assert(!pattern_matches(bytes, len, pattern_next(first)));
		for (size_t i = 0; i < len; i++) {
			bytes[i] ^= 0x10;
			noticed += !pattern_matches(bytes, len, first);
			bytes[i] ^= 0x10;
		}
		ck_assert_uint_eq(noticed, len);
	}
}
END_TEST

START_TEST(percentiles_are_close_at_every_scale)
{
	static struct histogram halves[2];
	const uint64_t unit = UINT64_C(1) << _i;

	for (uint64_t i = 1; i <= 1000; i++)
		histogram_add(&halves[i % 2], i * unit);
	histogram_merge(&halves[0], &halves[1]);
	ck_assert_double_eq_tol(histogram_quantile(halves, 0) / unit, 1, 0.004);
	ck_assert_double_eq_tol(histogram_quantile(halves, 0.5) / unit, 500, 2);
	ck_assert_double_eq_tol(histogram_quantile(halves, 0.99) / unit, 990, 4);
}
END_TEST

static struct comparison compare(const struct pair *items, size_t count, size_t copies)
{
	struct pairs pairs = { 0 };
	struct comparison result;

	for (size_t i = 0; i < count * copies; i++)
		ck_assert(pairs_add(&pairs, items[i % count]));
	ck_assert(pairs_compare(&pairs, &result));
	pairs_free(&pairs);
	return result;
}

START_TEST(the_ratio_is_the_median_of_ratios_and_not_of_figures)
{
	const struct pair items[] = { { 10, 10, 5, 5 }, { 2, 1, 5, 6 }, { 60, 20, 6, 5 } };
	const struct comparison result = compare(items, 3, 1);

	ck_assert_double_eq(result.all.sluice, result.all.raw);
	ck_assert_double_eq(result.all.ratio, 2);
	ck_assert_double_eq(result.all.ratio_p25, 1.5);
	ck_assert_double_eq(result.all.ratio_p75, 2.5);
	ck_assert_uint_eq(result.near.count + result.far.count, 0);
}
END_TEST

START_TEST(near_and_far_are_told_apart_without_the_pairs_between)
{
	const struct pair items[] = {
		{ 3, 1, 10, 11 }, { 9, 1, 11, 40 }, { 2, 1, 40, 42 }, { 9, 1, 42, 0 }
	};
	const struct comparison result = compare(items, 4, 50);

	ck_assert_uint_eq(result.all.count, 200);
	ck_assert_uint_eq(result.near.count, 50);
	ck_assert_double_eq(result.near.ratio, 3);
	ck_assert_uint_eq(result.far.count, 50);
	ck_assert_double_eq(result.far.ratio, 2);
}
END_TEST

START_TEST(a_schedule_keeps_its_rate_and_a_copy_repeats_it)
{
	const uint64_t count = 100000;
	const double gap = 333.3;
	struct schedule schedule = schedule_start(5000, gap, _i, 7);
	struct schedule copy = schedule;
	double long_gaps = 0;

	while (schedule.passed + 1 < count) {
		const uint64_t before = schedule.due;

		schedule_advance(&schedule);
		long_gaps += (double)(schedule.due - before) > 2 * gap;
	}
	while (copy.passed < schedule.passed)
		schedule_advance(&copy);
	ck_assert_uint_eq(copy.due, schedule.due);
	ck_assert_double_eq_tol((double)(schedule.due - 5000) / (double)count, gap, _i ? 4 : 0.001);
	ck_assert_double_eq_tol(long_gaps / (double)count, _i ? exp(-2) : 0, 0.005);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("measures");
	TCase *tcase = tcase_create("measures");

	tcase_add_test(tcase, any_wrong_byte_or_place_in_the_sequence_fails_the_check);
	tcase_add_loop_test(tcase, percentiles_are_close_at_every_scale, 0, 55);
	tcase_add_test(tcase, the_ratio_is_the_median_of_ratios_and_not_of_figures);
	tcase_add_test(tcase, near_and_far_are_told_apart_without_the_pairs_between);
	tcase_add_loop_test(tcase, a_schedule_keeps_its_rate_and_a_copy_repeats_it, 0, 2);
	suite_add_tcase(suite, tcase);
	return suite;
}

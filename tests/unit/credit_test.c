/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/credit.h"
#include "tests/support/suite.h"

START_TEST(both_units_must_cover_a_cost)
{
	const struct credit amount = { 2, 100 };

	ck_assert(credit_covers(amount, amount));
	ck_assert(!credit_covers(amount, (struct credit){ 3, 1 }));
	ck_assert(!credit_covers(amount, (struct credit){ 1, 101 }));
}
END_TEST

START_TEST(totals_compare_across_the_wrap_in_each_unit_alone)
{
	const struct credit a = { UINT32_MAX - 1, 5 };
	const struct credit b = { 1, UINT32_MAX - 4 };

	ck_assert(credit_equal(credit_excess(a, b), (struct credit){ 0, 10 }));
	ck_assert(credit_equal(credit_excess(b, a), (struct credit){ 3, 0 }));
	ck_assert(credit_equal(credit_latest(a, b), (struct credit){ 1, 5 }));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("credit");
	TCase *tc = tcase_create("credit");

	tcase_add_test(tc, both_units_must_cover_a_cost);
	tcase_add_test(tc, totals_compare_across_the_wrap_in_each_unit_alone);
	suite_add_tcase(suite, tc);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"
#include "tests/support/suite.h"

static struct unexp_budget unexp_budget;
static struct unexp_charge lodgers[5];
static struct conn conn;
/* Each price is a digit, so this spells who has been repaid, in order. */
static uint32_t repaid;

static void repay(struct conn *to, struct credit price)
{
	ck_assert_ptr_eq(to, &conn);
	repaid = 10 * repaid + price.sends;
}

static void setup(void)
{
	unexp_budget_init(&unexp_budget, 2, 100, repay);
	conn_ref(&conn);
}

static bool enter(uint32_t i, uint32_t bytes)
{
	lodgers[i] = (struct unexp_charge){ .conn = &conn, .price.sends = i, .bytes = bytes };
	return unexp_budget_charge(&unexp_budget, &lodgers[i]);
}

START_TEST(debtors_are_repaid_oldest_first_as_room_comes)
{
	ck_assert(enter(1, 0) && enter(2, 0) && !unexp_budget_overflowing(&unexp_budget));
	ck_assert(!enter(3, 0) && !enter(4, 0) && unexp_budget_overflowing(&unexp_budget));
	unexp_budget_refund(&unexp_budget, &lodgers[2]);
	ck_assert_uint_eq(repaid, 3);
	unexp_budget_refund(&unexp_budget, &lodgers[3]);
	ck_assert_uint_eq(repaid, 34);
	ck_assert(!unexp_budget_overflowing(&unexp_budget));
	ck_assert_uint_eq(unexp_budget.overflows, 2);
}
END_TEST

START_TEST(debtor_that_leaves_is_repaid_and_makes_no_room)
{
	ck_assert(enter(1, 0) && enter(2, 0) && !enter(3, 0) && !enter(4, 0));
	unexp_budget_refund(&unexp_budget, &lodgers[4]);
	ck_assert_uint_eq(repaid, 4);
	ck_assert(unexp_budget_overflowing(&unexp_budget));
}
END_TEST

START_TEST(bytes_are_bounded_too_and_one_departure_may_admit_several)
{
	ck_assert(enter(1, 100) && !enter(2, 1) && !enter(3, 99));
	unexp_budget_refund(&unexp_budget, &lodgers[1]);
	ck_assert_uint_eq(repaid, 23);
	ck_assert_uint_eq(unexp_budget.bytes, 100);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lodge");
	TCase *tc = tcase_create("lodge");

	tcase_add_checked_fixture(tc, setup, NULL);
	tcase_add_test(tc, debtors_are_repaid_oldest_first_as_room_comes);
	tcase_add_test(tc, debtor_that_leaves_is_repaid_and_makes_no_room);
	tcase_add_test(tc, bytes_are_bounded_too_and_one_departure_may_admit_several);
	suite_add_tcase(suite, tc);
	return suite;
}

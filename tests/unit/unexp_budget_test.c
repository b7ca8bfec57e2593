/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/stream/unexp_budget.h"
#include "tests/support/suite.h"

static struct account accounts[2];
static struct shares shares;
static struct unexp_budget budget;
static struct unexp_charge charges[5];
/* Each price is a digit, so this spells who has been repaid, in order. */
static uint32_t repaid;

static void repay(struct unexp_charge *charge)
{
	repaid = 10 * repaid + charge->price.sends;
}

static void setup(void)
{
	shares.accounts = accounts;
	unexp_budget_init(&budget, &shares, SHARED_UNMATCHED, 2, 100, repay);
}

static bool enter(uint32_t i, uint32_t bytes)
{
	charges[i] = (struct unexp_charge){ .price.sends = i, .bytes = bytes };
	return unexp_budget_charge(&budget, &charges[i]);
}

START_TEST(the_overdrawn_are_repaid_oldest_first_as_room_comes)
{
	ck_assert(enter(1, 0) && enter(2, 0) && !unexp_budget_overflowing(&budget));
	ck_assert(!enter(3, 0) && !enter(4, 0) && unexp_budget_overflowing(&budget));
	unexp_budget_refund(&budget, &charges[2]);
	ck_assert_uint_eq(repaid, 3);
	unexp_budget_refund(&budget, &charges[3]);
	ck_assert_uint_eq(repaid, 34);
	ck_assert(!unexp_budget_overflowing(&budget));
	ck_assert_uint_eq(budget.overflows, 2);
}
END_TEST

START_TEST(one_overdrawn_that_leaves_is_repaid_and_makes_no_room)
{
	ck_assert(enter(1, 0) && enter(2, 0) && !enter(3, 0) && !enter(4, 0));
	unexp_budget_refund(&budget, &charges[4]);
	ck_assert_uint_eq(repaid, 4);
	ck_assert(unexp_budget_overflowing(&budget));
}
END_TEST

START_TEST(bytes_are_bounded_too_and_one_departure_may_admit_several)
{
	ck_assert(enter(1, 100) && !enter(2, 1) && !enter(3, 99));
	unexp_budget_refund(&budget, &charges[1]);
	ck_assert_uint_eq(repaid, 23);
	ck_assert_uint_eq(shares.of[SHARED_UNMATCHED + 1].used, 100);
}
END_TEST

static bool enter_other(uint32_t i, uint32_t bytes)
{
	charges[i] = (struct unexp_charge){ .price.sends = i, .bytes = bytes, .account = 1 };
	return unexp_budget_charge(&budget, &charges[i]);
}

START_TEST(another_account_has_the_spare_part_and_is_repaid_past_the_hog)
{
	ck_assert(enter(1, 100) && !enter(2, 1));
	ck_assert(enter_other(3, 25) && !enter_other(4, 25));
	unexp_budget_refund(&budget, &charges[3]);
	ck_assert_uint_eq(repaid, 4);
	unexp_budget_refund(&budget, &charges[1]);
	ck_assert_uint_eq(repaid, 42);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("unexp_budget");
	TCase *tc = tcase_create("unexp_budget");

	tcase_add_checked_fixture(tc, setup, NULL);
	tcase_add_test(tc, the_overdrawn_are_repaid_oldest_first_as_room_comes);
	tcase_add_test(tc, one_overdrawn_that_leaves_is_repaid_and_makes_no_room);
	tcase_add_test(tc, bytes_are_bounded_too_and_one_departure_may_admit_several);
	tcase_add_test(tc, another_account_has_the_spare_part_and_is_repaid_past_the_hog);
	suite_add_tcase(suite, tc);
	return suite;
}

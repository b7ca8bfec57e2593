/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling loss by chance from loss that a slower sender would avoid. */
#include <stdlib.h>

#include "proto/path/loss_rate.h"
#include "tests/support/suite.h"

/* So that every test crosses the wrap of the numbers. */
#define FIRST (UINT32_MAX - 50)

static struct loss_rate rate;
static uint32_t next_number;
static unsigned short seed[3];

static void setup(void)
{
	next_number = FIRST;
	loss_rate_init(&rate, FIRST);
}

/* Send @count packets, of which @share are lost with no queue. Returns how many cuts that drew. */
static unsigned int send_packets(uint32_t count, double share)
{
	unsigned int cuts = 0;

	for (uint32_t i = 0; i < count; i++) {
		const uint32_t number = next_number++;

		if (erand48(seed) < share)
			cuts += loss_rate_on_loss(&rate, number, next_number) < 1;
	}
	return cuts;
}

static const double chances[] = { 0.001, 0.01, 0.05, 0.2 };

START_TEST(steady_loss_is_learned_and_then_seldom_draws_a_cut)
{
	send_packets(10000, chances[_i]);
	ck_assert_uint_le(send_packets(100000, chances[_i]), 100000 * chances[_i] / 200);
}
END_TEST

START_TEST(loss_of_a_half_is_never_taken_for_chance)
{
	send_packets(10000, 0.5);
	ck_assert_uint_ge(send_packets(10000, 0.5), 100);
}
END_TEST

START_TEST(after_a_long_run_without_loss_four_losses_draw_a_cut)
{
	send_packets(100000, 0);
	ck_assert_uint_eq(send_packets(2, 1), 0);
	ck_assert_uint_eq(send_packets(2, 1), 1);
}
END_TEST

START_TEST(what_left_before_a_cut_is_not_held_against_it)
{
	uint32_t number = FIRST;

	while (loss_rate_on_loss(&rate, number, FIRST + 100) == 1)
		number++;
	ck_assert(loss_rate_predates_cut(&rate, FIRST + 99));
	ck_assert(!loss_rate_predates_cut(&rate, FIRST + 100));
	ck_assert(loss_rate_on_trial(&rate, FIRST + 100));
	ck_assert(!loss_rate_on_trial(&rate, FIRST + 1000));
}
END_TEST

START_TEST(losses_that_prove_false_run_up_no_debt)
{
	for (int i = 0; i < 100; i++) {
		ck_assert_uint_eq(send_packets(1, 1), 0);
		loss_rate_on_false_loss(&rate);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("loss_rate");
	TCase *tc = tcase_create("loss_rate");

	tcase_add_checked_fixture(tc, setup, NULL);
	tcase_add_loop_test(tc, steady_loss_is_learned_and_then_seldom_draws_a_cut, 0,
			    sizeof(chances) / sizeof(*chances));
	tcase_add_test(tc, loss_of_a_half_is_never_taken_for_chance);
	tcase_add_test(tc, after_a_long_run_without_loss_four_losses_draw_a_cut);
	tcase_add_test(tc, what_left_before_a_cut_is_not_held_against_it);
	tcase_add_test(tc, losses_that_prove_false_run_up_no_debt);
	suite_add_tcase(suite, tc);
	return suite;
}

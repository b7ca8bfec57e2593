/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/stream/credit_pool.h"
#include "tests/support/suite.h"

#define SIZE ((struct credit){ 100, 1000 })

static struct extents extents;
static struct account accounts[2];
static struct shares shares;
static struct credit_pool pool;
static struct loan loans[3];

static void begin(void)
{
	extents = (struct extents){ .committed_bytes = GIB };
	shares = (struct shares){ .accounts = memset(accounts, 0, sizeof(accounts)) };
	credit_pool_init(&pool, SIZE, &shares, SHARED_RX_POOL, &extents);
	memset(loans, 0, sizeof(loans));
}

static void repay_above_share(struct loan *loan)
{
	credit_pool_repay(&pool, loan, credit_pool_allowance(&pool, loan));
}

START_TEST(lone_borrower_may_have_it_all_and_needs_no_sweep)
{
	begin();
	credit_pool_borrow(&pool, &loans[0], CREDIT_UNLIMITED);
	ck_assert(credit_equal(loans[0].amount, SIZE));
	ck_assert_uint_eq(pool.sweep_ns, NEVER);

	credit_pool_repay(&pool, &loans[0], CREDIT_NONE);
	ck_assert(credit_equal(shares_room_both(&shares, SHARED_RX_POOL, 0), SIZE));
	ck_assert_uint_eq(pool.borrower_count, 0);
}
END_TEST

START_TEST(latecomer_gets_an_equal_share_after_a_sweep)
{
	begin();
	credit_pool_borrow(&pool, &loans[0], SIZE);
	credit_pool_borrow(&pool, &loans[1], SIZE);
	ck_assert(!credit_any(loans[1].amount));
	ck_assert_uint_eq(pool.sweep_ns, 0);

	credit_pool_sweep(&pool, MS_NS, repay_above_share);
	ck_assert_uint_gt(pool.sweep_ns, MS_NS);
	credit_pool_borrow(&pool, &loans[1], SIZE);
	ck_assert(credit_equal(loans[0].amount, credit_divide(SIZE, 2)));
	ck_assert(credit_equal(loans[1].amount, credit_divide(SIZE, 2)));

	credit_pool_content(&pool, &loans[1]);
	ck_assert_uint_eq(pool.sweep_ns, NEVER);
}
END_TEST

START_TEST(accounts_share_equally_however_many_borrowers_each_has)
{
	begin();
	loans[2].account = 1;
	for (size_t i = 0; i < 3; i++)
		credit_pool_borrow(&pool, &loans[i], SIZE);
	ck_assert(credit_equal(credit_pool_allowance(&pool, &loans[0]), credit_divide(SIZE, 4)));
	ck_assert(credit_equal(credit_pool_allowance(&pool, &loans[2]), credit_divide(SIZE, 2)));
	/* Until the first gives back, its fellow has nothing, and the other has the spare part. */
	ck_assert(!credit_any(loans[1].amount));
	ck_assert(credit_equal(loans[2].amount, credit_divide(SIZE, PEER_SHARES)));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("credit_pool");
	TCase *tc = tcase_create("credit_pool");

	tcase_add_test(tc, lone_borrower_may_have_it_all_and_needs_no_sweep);
	tcase_add_test(tc, latecomer_gets_an_equal_share_after_a_sweep);
	tcase_add_test(tc, accounts_share_equally_however_many_borrowers_each_has);
	suite_add_tcase(suite, tc);
	return suite;
}

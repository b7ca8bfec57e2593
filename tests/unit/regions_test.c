/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/ops/rma.h"
#include "tests/support/suite.h"

/* Not a power of two, so some keys have an index past the last slot. */
#define SLOT_COUNT 3

static struct region slots[SLOT_COUNT];
static struct regions regions;

static void setup(void)
{
	regions_init(&regions, &(struct arena){ .base = (uint8_t *)slots }, SLOT_COUNT);
}

static uint64_t add(uint64_t random)
{
	return regions_add(&regions, (struct region){ .len_bytes = 100, .rights = REGION_READ },
			   random);
}

static bool reads(uint64_t key, uint64_t offset, uint64_t len_bytes)
{
	const struct op_hdr op_hdr = { .key = key, .offset = offset };

	return regions_reach(&regions, 1, &op_hdr, len_bytes, REGION_READ) != NULL;
}

START_TEST(keys_are_distinct_and_never_zero_whatever_chance_gives)
{
	const uint64_t random = _i == 0 ? 0 : UINT64_MAX;
	const uint64_t keys[] = { add(random), add(random), add(random) };

	for (int i = 0; i < SLOT_COUNT; i++) {
		ck_assert_uint_ne(keys[i], 0);
		ck_assert_uint_ne(keys[i], keys[(i + 1) % SLOT_COUNT]);
		ck_assert(reads(keys[i], 0, 1));
	}
	ck_assert_uint_eq(add(random), 0);
	ck_assert(!reads(keys[0] | 3, 0, 0));
}
END_TEST

START_TEST(reach_needs_the_right_and_every_byte_inside)
{
	const struct op_hdr op_hdr = { .key = add(1000) };

	ck_assert_ptr_null(regions_reach(&regions, 1, &op_hdr, 1, REGION_WRITE));
	ck_assert(reads(op_hdr.key, 0, 100) && reads(op_hdr.key, 100, 0));
	ck_assert(!reads(op_hdr.key, 1, 100) && !reads(op_hdr.key, 101, 0));
	ck_assert(!reads(op_hdr.key, UINT64_MAX, 2) && !reads(op_hdr.key, 2, UINT64_MAX));
}
END_TEST

START_TEST(free_slot_answers_to_no_key_and_is_used_again)
{
	const uint64_t keys[] = { add(1000), add(2000), add(3000) };

	ck_assert(regions_remove(&regions, keys[0]));
	ck_assert(!regions_remove(&regions, keys[0]) && !regions_remove(&regions, 0));
	ck_assert(!reads(keys[0], 0, 0) && !reads(0, 0, 0));
	ck_assert(reads(add(4000), 0, 1));
	ck_assert(!reads(keys[0], 0, 0) && reads(keys[1], 0, 1));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("regions");
	TCase *tc = tcase_create("regions");

	tcase_add_checked_fixture(tc, setup, NULL);
	tcase_add_loop_test(tc, keys_are_distinct_and_never_zero_whatever_chance_gives, 0, 2);
	tcase_add_test(tc, reach_needs_the_right_and_every_byte_inside);
	tcase_add_test(tc, free_slot_answers_to_no_key_and_is_used_again);
	suite_add_tcase(suite, tc);
	return suite;
}

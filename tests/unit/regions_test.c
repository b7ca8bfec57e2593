/* SPDX-License-Identifier: BSD-3-Clause */
#include <errno.h>
#include <stdalign.h>

#include "proto/ops/regions.h"
#include "tests/support/suite.h"

#define SLOT_COUNT 3

static struct regions regions;

static void setup(void)
{
	static alignas(CACHE_LINE_BYTES) uint8_t memory[4096];

	memset(memory, 0, sizeof(memory));
	regions_init(&regions, &(struct arena){ .base = memory }, SLOT_COUNT, 1);
}

static int try_add(uint64_t key)
{
	return regions_add(&regions, (struct region){ .len_bytes = 100, .rights = REGION_READ },
			   key);
}

static uint64_t add(uint64_t key)
{
	ck_assert_int_eq(try_add(key), 0);
	return key;
}

static bool reads(uint64_t key, uint64_t offset, uint64_t len_bytes)
{
	const struct op_hdr op_hdr = { .key = key, .offset = offset };

	return regions_reach(&regions, 1, &op_hdr, len_bytes, REGION_READ) != NULL;
}

START_TEST(any_key_serves_one_region_while_there_is_room)
{
	const uint64_t keys[] = { add(0), add(1), add(UINT64_MAX) };

	for (int i = 0; i < SLOT_COUNT; i++) {
		ck_assert(reads(keys[i], 0, 1));
		ck_assert_int_eq(try_add(keys[i]), -EEXIST);
	}
	ck_assert_int_eq(try_add(2), -ENOBUFS);
	ck_assert(!reads(2, 0, 0));
}
END_TEST

START_TEST(key_that_is_used_again_names_its_new_region_alone)
{
	const uint64_t keys[] = { add(1), add(2) };

	ck_assert(regions_remove(&regions, keys[0]) && regions_remove(&regions, keys[1]));
	ck_assert(reads(add(keys[0]), 0, 1));
	ck_assert(reads(add(3), 0, 1) && reads(keys[0], 0, 1));
	ck_assert(regions_remove(&regions, keys[0]) && !reads(keys[0], 0, 1));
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
	tcase_add_test(tc, any_key_serves_one_region_while_there_is_room);
	tcase_add_test(tc, key_that_is_used_again_names_its_new_region_alone);
	tcase_add_test(tc, reach_needs_the_right_and_every_byte_inside);
	tcase_add_test(tc, free_slot_answers_to_no_key_and_is_used_again);
	suite_add_tcase(suite, tc);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "proto/base/pieces.h"
#include "tests/support/suite.h"

START_TEST(set_agrees_with_a_bitmap)
{
	unsigned int seed = 1;

	for (unsigned int round = 0; round < 100; round++) {
		uint64_t memory[RANGES_BYTES(32) / sizeof(uint64_t)];
		struct ranges *set = ranges_init(memory, sizeof(memory));
		uint64_t bits = 0;

		for (unsigned int i = 0; i < 30; i++) {
			const uint64_t start = rand_r(&seed) % 58;
			const uint64_t len = 1 + rand_r(&seed) % 5;
			const uint64_t mask = ((UINT64_C(1) << len) - 1) << start;

			ck_assert_int_eq(ranges_contain(set, start, start + len),
					 (bits & mask) == mask);
			ck_assert(ranges_add(set, start, start + len));
			bits |= mask;
			ck_assert_uint_eq(set->count, __builtin_popcountll(bits & ~(bits << 1)));
		}
	}
}
END_TEST

START_TEST(full_set_refuses_a_new_range_but_still_merges)
{
	uint64_t memory[RANGES_BYTES(2) / sizeof(uint64_t)];
	struct ranges *set = ranges_init(memory, sizeof(memory));

	ck_assert(ranges_add(set, 0, 10));
	ck_assert(ranges_add(set, 20, 30));
	ck_assert(!ranges_add(set, 12, 14));
	ck_assert(!ranges_contain(set, 12, 13));
	ck_assert(ranges_add(set, 10, 14));
	ck_assert(ranges_contain(set, 0, 14));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("ranges");
	TCase *tc = tcase_create("ranges");

	tcase_add_test(tc, set_agrees_with_a_bitmap);
	tcase_add_test(tc, full_set_refuses_a_new_range_but_still_merges);
	suite_add_tcase(suite, tc);
	return suite;
}

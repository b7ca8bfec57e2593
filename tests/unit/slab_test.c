/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "proto/base/slab.h"
#include "tests/support/suite.h"

#define HEADER_BYTES CACHE_LINE_BYTES
#define MAX_BLOCKS   100
#define MAX_BYTES    (64 * KIB)
#define LARGEST	     (8 * KIB)

static struct slab slab;

static void begin(void)
{
	const size_t span_bytes = slab_span(HEADER_BYTES, MAX_BLOCKS, MAX_BYTES, LARGEST);
	void *base = aligned_alloc(CACHE_LINE_BYTES, span_bytes);

	slab_init(&slab, &(struct arena){ .base = memset(base, 0, span_bytes) }, HEADER_BYTES,
		  span_bytes);
}

START_TEST(payload_gets_the_smallest_class_that_holds_it)
{
	ck_assert_uint_eq(slab_class(0), 0);
	for (unsigned int size_class = 0; size_class < SLAB_CLASSES; size_class++) {
		ck_assert_uint_eq(slab_class(slab_class_bytes(size_class)), size_class);
		ck_assert_uint_eq(slab_class(slab_class_bytes(size_class) + 1), size_class + 1);
	}
}
END_TEST

START_TEST(newest_free_block_is_reused_first)
{
	begin();

	void *older = slab_alloc(&slab, 100);
	void *newer = slab_alloc(&slab, 100);

	slab_free(&slab, older, 100);
	slab_free(&slab, newer, 100);
	ck_assert_uint_eq(slab.blocks, 0);
	ck_assert_ptr_eq(slab_alloc(&slab, 128), newer);
	ck_assert_ptr_eq(slab_alloc(&slab, 65), older);
	free(slab.base);
}
END_TEST

START_TEST(span_holds_the_most_wasteful_size_of_every_class_in_turn)
{
	uint8_t *blocks[MAX_BLOCKS];

	begin();
	for (size_t half = SLAB_MIN_PAYLOAD_BYTES / 2; half < LARGEST; half *= 2) {
		const size_t len = half + 1;
		const size_t count = min_u64(MAX_BLOCKS, MAX_BYTES / len);

		for (size_t i = 0; i < count; i++)
			blocks[i] = memset(slab_alloc(&slab, len), (int)i, HEADER_BYTES + len);
		for (size_t i = 0; i < count; i++) {
			ck_assert_uint_eq((uintptr_t)blocks[i] % CACHE_LINE_BYTES, 0);
			ck_assert_uint_eq(blocks[i][HEADER_BYTES + len - 1], i);
			slab_free(&slab, blocks[i], len);
		}
	}
	ck_assert_uint_le(slab.carved_bytes, slab.span_bytes);
	free(slab.base);
}
END_TEST

START_TEST(number_finds_its_block_and_nothing_past_the_last)
{
	begin();
	slab_alloc(&slab, 1000);

	void *block = slab_alloc(&slab, 1);

	ck_assert_ptr_eq(slab_find(&slab, slab_index(&slab, block)), block);
	ck_assert_ptr_null(slab_find(&slab, slab_index(&slab, block) + 2));
	ck_assert_ptr_null(slab_find(&slab, UINT32_MAX));
	free(slab.base);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("slab");
	TCase *tc = tcase_create("slab");

	tcase_add_test(tc, payload_gets_the_smallest_class_that_holds_it);
	tcase_add_test(tc, newest_free_block_is_reused_first);
	tcase_add_test(tc, span_holds_the_most_wasteful_size_of_every_class_in_turn);
	tcase_add_test(tc, number_finds_its_block_and_nothing_past_the_last);
	suite_add_tcase(suite, tc);
	return suite;
}

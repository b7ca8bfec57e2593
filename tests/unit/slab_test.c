/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "proto/base/slab.h"
#include "tests/support/suite.h"
#include "tests/unit/arena.h"

#define HEADER_BYTES CACHE_LINE_BYTES
#define MAX_BLOCKS   100
#define MAX_BYTES    (64 * KIB)
#define LARGEST	     (8 * KIB)

static struct arena arena;
static struct slab slab;

static void begin(void)
{
	slab_init(&slab, &arena, HEADER_BYTES,
		  slab_span(HEADER_BYTES, MAX_BLOCKS, MAX_BYTES, LARGEST));
	arena_provide(&arena);
}

static void sweep(void)
{
	while (!arena_sweep(&arena, 3))
		continue;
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
	arena_discard(&arena);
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
	ck_assert_uint_le(slab.carved_bytes,
			  slab_span(HEADER_BYTES, MAX_BLOCKS, MAX_BYTES, LARGEST));
	arena_discard(&arena);
}
END_TEST

START_TEST(number_finds_its_block_and_nothing_past_the_memory)
{
	begin();
	slab_alloc(&slab, 1000);

	void *block = slab_alloc(&slab, 1);

	ck_assert_ptr_eq(slab_find(&slab, slab_index(&slab, block)), block);
	ck_assert_ptr_null(slab_find(&slab, arena.span_bytes / CACHE_LINE_BYTES));
	ck_assert_ptr_null(slab_find(&slab, UINT32_MAX));
	arena_discard(&arena);
}
END_TEST

/* What lies there is anyone's data, and could look like the header that a stale handle names. */
START_TEST(number_finds_nothing_but_the_start_of_a_block_of_its_slab)
{
	begin();

	void *block = slab_alloc(&slab, 1000);
	const uint32_t index = slab_index(&slab, block);
	struct slab other = slab;

	other.id++;
	ck_assert_ptr_null(slab_find(&other, index));
	for (uint32_t i = 1; i < EXTENT_BYTES / CACHE_LINE_BYTES; i++)
		ck_assert_ptr_null(slab_find(&slab, index + i));
	slab_free(&slab, block, 1000);
	ck_assert_ptr_eq(slab_find(&slab, index), block);
	ck_assert(arena_sweep(&arena, SIZE_MAX));
	ck_assert_ptr_null(slab_find(&slab, index));
	arena_discard(&arena);
}
END_TEST

START_TEST(sweep_frees_every_extent_but_those_with_a_block_in_use)
{
	uint8_t *blocks[MAX_BLOCKS];

	begin();
	for (size_t i = 0; i < MAX_BLOCKS; i++)
		blocks[i] = memset(slab_alloc(&slab, LARGEST), (int)i, HEADER_BYTES + LARGEST);
	for (size_t i = 0; i < MAX_BLOCKS - 1; i++)
		slab_free(&slab, blocks[i], LARGEST);
	sweep();
	ck_assert_uint_eq(arena.extents.taken_bytes, EXTENT_BYTES);
	ck_assert_uint_eq(blocks[MAX_BLOCKS - 1][LARGEST], MAX_BLOCKS - 1);

	/* Another size gets the lowest, and the same size what is left beside the block. */
	ck_assert_ptr_eq(slab_alloc(&slab, 1), blocks[0]);
	ck_assert_ptr_eq(extents_find(&arena.extents, slab_alloc(&slab, LARGEST)),
			 extents_find(&arena.extents, blocks[MAX_BLOCKS - 1]));
	arena_discard(&arena);
}
END_TEST

START_TEST(optional_blocks_leave_what_is_pledged)
{
	begin();
	ck_assert(extents_pledge(&arena.extents, MIB));
	while (slab_try_alloc(&slab, LARGEST) != NULL)
		continue;
	ck_assert(arena.extents.pressed && !arena.extents.starved);
	ck_assert(!extents_pledge(&arena.extents, 1));
	ck_assert_uint_ge(arena.extents.committed_bytes - arena.extents.taken_bytes, MIB);

	while (!arena.extents.starved)
		slab_alloc(&slab, LARGEST);
	ck_assert_uint_ge(arena.extents.committed_bytes - arena.extents.taken_bytes,
			  MIB - EXTENT_BYTES);
	arena_discard(&arena);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("slab");
	TCase *tc = tcase_create("slab");

	tcase_add_test(tc, payload_gets_the_smallest_class_that_holds_it);
	tcase_add_test(tc, newest_free_block_is_reused_first);
	tcase_add_test(tc, span_holds_the_most_wasteful_size_of_every_class_in_turn);
	tcase_add_test(tc, number_finds_its_block_and_nothing_past_the_memory);
	tcase_add_test(tc, number_finds_nothing_but_the_start_of_a_block_of_its_slab);
	tcase_add_test(tc, sweep_frees_every_extent_but_those_with_a_block_in_use);
	tcase_add_test(tc, optional_blocks_leave_what_is_pledged);
	suite_add_tcase(suite, tc);
	return suite;
}

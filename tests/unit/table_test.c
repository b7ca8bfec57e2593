/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "proto/base/table.h"
#include "tests/support/suite.h"

#define NODE_COUNT 20000

static struct table table;
static struct table_node nodes[NODE_COUNT];

/* With not a byte to spare, so that ASan sees a table that outgrows its span. */
static void setup(void)
{
	struct arena arena = { 0 };

	table_init(&table, &arena, NODE_COUNT, 1);
	arena = (struct arena){ .base = calloc(1, arena.used_bytes) };
	table_init(&table, &arena, NODE_COUNT, 1);
}

static void teardown(void)
{
	free(table.buckets);
}

START_TEST(nodes_with_one_key_queue_oldest_first_whichever_leaves)
{
	const struct table_key key = { 1, 2 };

	for (int i = 0; i < 3; i++)
		table_add(&table, &nodes[i], key);
	table_remove(&table, &nodes[_i]);
	table_add(&table, &nodes[3], key);

	const struct table_node *node = table_first(&table, key);

	for (int i = 0; i < 4; i++) {
		if (i == _i)
			continue;
		ck_assert_ptr_eq(node, &nodes[i]);
		node = table_next(node);
	}
	ck_assert_ptr_null(node);
	ck_assert_ptr_null(table_first(&table, (struct table_key){ 1, 3 }));
	ck_assert_ptr_null(table_first(&table, (struct table_key){ 2, 2 }));
}
END_TEST

static struct table_key key_of(uint64_t i)
{
	return (struct table_key){ i / 2 % 500, i % 2 };
}

START_TEST(queues_keep_their_order_through_growth_and_removals)
{
	static bool gone[NODE_COUNT];
	unsigned int seed = 1;

	for (int i = 0; i < NODE_COUNT; i++) {
		const int victim = rand_r(&seed) % (i + 1);

		table_add(&table, &nodes[i], key_of(i));
		if (!gone[victim])
			table_remove(&table, &nodes[victim]);
		gone[victim] = true;
	}
	for (int i = 0; i < NODE_COUNT; i++) {
		if (gone[i])
			continue;
		ck_assert_ptr_eq(table_first(&table, key_of(i)), &nodes[i]);
		table_remove(&table, &nodes[i]);
	}
	ck_assert_uint_eq(table.key_count, 0);
}
END_TEST

/* Tags are often counters in some field of the word, and so are owners. */
START_TEST(regular_keys_leave_every_chain_short)
{
	const int shift = 12 * (_i / 2);
	size_t longest = 0;

	for (uint64_t i = 0; i < NODE_COUNT; i++)
		table_add(&table, &nodes[i],
			  _i % 2 ? (struct table_key){ i << shift, 1 }
				 : (struct table_key){ 1, i << shift });
	for (size_t i = 0; i < NODE_COUNT; i++) {
		size_t length = 0;

		for (const struct table_node *node = &nodes[i]; node; node = node->next)
			length++;
		longest = max_u64(longest, length);
	}
	ck_assert_uint_le(longest, 16);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("table");
	TCase *tc = tcase_create("table");

	tcase_add_checked_fixture(tc, setup, teardown);
	tcase_add_loop_test(tc, nodes_with_one_key_queue_oldest_first_whichever_leaves, 0, 3);
	tcase_add_test(tc, queues_keep_their_order_through_growth_and_removals);
	tcase_add_loop_test(tc, regular_keys_leave_every_chain_short, 0, 10);
	suite_add_tcase(suite, tc);
	return suite;
}

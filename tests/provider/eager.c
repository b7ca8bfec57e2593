/* SPDX-License-Identifier: BSD-3-Clause */
/* Which sends wait for their receive. */
#include "tests/provider/node.h"

static const struct {
	const char *setting;
	size_t bytes;
} limits[] = { { "", 65536 }, { "0", 8192 }, { "20000", 20000 }, { "1048576", LONG_BYTES } };

START_TEST(two_nodes_each_send_up_to_the_limit_before_receiving)
{
	struct node *const nodes[] = { &a, &b };
	const size_t len = limits[_i].bytes;
	uint8_t *expected = pattern_new(len);
	uint8_t *buffer = malloc(len);

	setenv("FI_SLUICE_EAGER_LIMIT", limits[_i].setting, 1);
	pair_open();
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < 2; i++) {
			OK(send_with(nodes[i], memcpy(buffer, expected, len), len, 1, buffer, 0));
			expect(nodes[i], buffer, 0);
			memset(buffer, 0, len);
		}
		for (int i = 0; i < 2; i++) {
			OK(receive_with(nodes[i], memset(buffer, 0, len), len, OTHER, 1, buffer,
					0));
			ck_assert_uint_eq(expect(nodes[i], buffer, 0).len, len);
			OK(memcmp(buffer, expected, len));
		}
	}
	free(expected);
	free(buffer);
}
END_TEST

START_TEST(one_byte_more_waits_for_its_receive)
{
	const size_t len = limits[_i].bytes + 1;
	uint8_t *sent = pattern_new(len);
	uint8_t *into = malloc(len);

	setenv("FI_SLUICE_EAGER_LIMIT", limits[_i].setting, 1);
	pair_open();
	OK(send_with(&a, sent, len, 1, sent, 0));
	deliver(&a, "behind it", 2);
	expect_nothing(&a);
	OK(receive_with(&b, into, len, OTHER, 1, into, 0));
	expect(&a, sent, 0);
	expect(&b, into, 0);
	OK(memcmp(into, sent, len));
	free(sent);
	free(into);
}
END_TEST

void add_eager_cases(Suite *suite)
{
	TCase *tcase = case_add_shm(suite, "eager");

	tcase_add_loop_test(tcase, two_nodes_each_send_up_to_the_limit_before_receiving, 0,
			    COUNT_OF(limits));
	tcase_add_loop_test(tcase, one_byte_more_waits_for_its_receive, 0, COUNT_OF(limits));
}

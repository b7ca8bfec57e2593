/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/base/pieces.h"
#include "proto/wire.h"
#include "tests/support/suite.h"

START_TEST(any_piece_of_a_gather_list_can_be_read)
{
	char text[] = "abcdefghij";
	const struct iovec iov[] = {
		{ NULL, 0 }, { text, 1 }, { text + 1, 6 }, { NULL, 0 }, { text + 7, 3 }
	};

	for (size_t offset = 0; offset < 10; offset++) {
		for (size_t len = 0; offset + len <= 10; len++) {
			uint8_t piece[11] = { 0 };

			iov_gather(piece, iov, offset, len);
			ck_assert_mem_eq(piece, text + offset, len);
			ck_assert_uint_eq(piece[len], 0);
		}
	}
}
END_TEST

START_TEST(cost_grows_with_length_until_a_message_is_announced)
{
	for (size_t len = 0; len <= WIRE_EAGER_BYTES; len += 61) {
		ck_assert_uint_gt(wire_message_cost(OP_PLAIN, len, false).bytes, len);
		ck_assert(credit_covers(wire_message_cost(OP_PLAIN, len, true),
					wire_message_cost(OP_PLAIN, len, false)));
	}
	ck_assert(credit_equal(wire_message_cost(OP_PLAIN, WIRE_EAGER_BYTES + 1, true),
			       wire_message_cost(OP_PLAIN, GIB, false)));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("iov");
	TCase *tc = tcase_create("iov");

	tcase_add_test(tc, any_piece_of_a_gather_list_can_be_read);
	tcase_add_test(tc, cost_grows_with_length_until_a_message_is_announced);
	suite_add_tcase(suite, tc);
	return suite;
}

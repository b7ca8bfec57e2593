/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/handshake.h"
#include "tests/support/suite.h"

static const struct handshake hello = {
	.kind = HANDSHAKE_HELLO,
	.version = WIRE_VERSION,
	.datagram_bytes = 1472,
	.from_id = 42,
	.max_message_bytes = MIB,
	.credit = { 8, 16 * KIB },
	.data_len = 2,
	.data = "hi",
};

START_TEST(hello_reads_back_whole_or_not_at_all)
{
	uint8_t frame[256] = { 0 };
	const size_t len = handshake_write(frame, &hello);
	struct handshake read;

	ck_assert_uint_eq(len, HANDSHAKE_BYTES + 2);
	for (size_t cut = 0; cut < len; cut++)
		ck_assert(!handshake_parse(frame, cut, &read));
	ck_assert(handshake_parse(frame, len, &read));
	ck_assert_mem_eq(&read, &hello, sizeof(hello));
	ck_assert(handshake_parse(frame, sizeof(frame), &read));
}
END_TEST

START_TEST(unknown_kinds_and_limits_that_could_stall_a_sender_are_refused)
{
	struct handshake bad[] = { hello, hello, hello, hello, hello, hello };
	uint8_t frame[256];
	struct handshake read;

	bad[0].kind = HANDSHAKE_QUERY + 1;
	bad[1].datagram_bytes = WIRE_MIN_DATAGRAM_BYTES - 1;
	bad[2].max_message_bytes = WIRE_EAGER_BYTES - 1;
	bad[3].credit.sends = 0;
	bad[4].credit.bytes = WIRE_EAGER_BYTES;
	bad[5].credit.bytes = UINT32_MAX;
	for (size_t i = 0; i < sizeof(bad) / sizeof(bad[0]); i++)
		ck_assert_msg(!handshake_parse(frame, handshake_write(frame, &bad[i]), &read),
			      "case %zu", i);
}
END_TEST

START_TEST(cookie_is_good_only_for_its_owner_its_issuer_and_a_while)
{
	struct secret secret = { .key = "one" };
	const struct secret other = { .key = "another" };
	const struct cookie cookie = cookie_issue(&secret, 1, 2, S_NS);
	const struct cookie restamped = { cookie.stamp + 1, cookie.mac };

	ck_assert(cookie_valid(&secret, cookie, 1, 2, 0, 2 * S_NS));
	ck_assert(!cookie_valid(&other, cookie, 1, 2, 0, 2 * S_NS));
	ck_assert(!cookie_valid(&secret, cookie, 9, 2, 0, 2 * S_NS));
	ck_assert(!cookie_valid(&secret, cookie, 1, 9, 0, 2 * S_NS));
	ck_assert(!cookie_valid(&secret, restamped, 1, 2, 0, 2 * S_NS));
	ck_assert(!cookie_valid(&secret, cookie, 1, 2, cookie.stamp, 2 * S_NS));
	ck_assert(!cookie_valid(&secret, cookie, 1, 2, 0, 60 * S_NS));
	ck_assert_uint_gt(cookie_issue(&secret, 1, 2, S_NS).stamp, cookie.stamp);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("handshake");
	TCase *tc = tcase_create("handshake");

	tcase_add_test(tc, hello_reads_back_whole_or_not_at_all);
	tcase_add_test(tc, unknown_kinds_and_limits_that_could_stall_a_sender_are_refused);
	tcase_add_test(tc, cookie_is_good_only_for_its_owner_its_issuer_and_a_while);
	suite_add_tcase(suite, tc);
	return suite;
}

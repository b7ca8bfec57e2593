/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/path/acks.h"
#include "tests/support/suite.h"

/* So that every test crosses the wrap. */
#define FIRST (UINT32_MAX - 1)

static struct acks acks;

/* Start afresh, and receive each packet whose bit is set. */
static void receive(uint64_t pattern)
{
	acks_init(&acks, FIRST);
	for (uint32_t i = 0; i < 64; i++)
		if (pattern >> i & 1)
			acks_record(&acks, FIRST + i, 1000);
}

START_TEST(packets_in_order_need_only_the_header)
{
	struct packet_header header;

	receive(0x1f);
	acks_fill_header(&acks, &header, 1000 + (3 << WIRE_ACK_DELAY_SHIFT));
	ck_assert_uint_eq(header.ack, FIRST + 4);
	ck_assert_uint_eq(header.ack_run, 5);
	ck_assert_uint_eq(header.ack_delay, 3);
	ck_assert_uint_eq(acks_record_bytes(&acks), 0);
	acks_fill_header(&acks, &header, S_NS);
	ck_assert_uint_eq(header.ack_delay, WIRE_ACK_DELAY_UNKNOWN);
}
END_TEST

START_TEST(packets_are_told_apart_by_age)
{
	receive(0x33);
	ck_assert_int_eq(acks_classify(&acks, FIRST + 1), PACKET_DUPLICATE);
	ck_assert_int_eq(acks_classify(&acks, FIRST + 2), PACKET_LATE);
	ck_assert_int_eq(acks_classify(&acks, FIRST + 5), PACKET_DUPLICATE);
	ck_assert_int_eq(acks_classify(&acks, FIRST + 6), PACKET_NEXT);
	ck_assert_int_eq(acks_classify(&acks, FIRST + 7), PACKET_AHEAD);
	ck_assert_int_eq(acks_classify(&acks, FIRST + (1U << 30)), PACKET_DUPLICATE);
	ck_assert_int_eq(acks_classify(&acks, FIRST - (1U << 30)), PACKET_DUPLICATE);

	acks_record(&acks, FIRST + 2, 1000);
	ck_assert_int_eq(acks_classify(&acks, FIRST + 2), PACKET_DUPLICATE);
}
END_TEST

START_TEST(record_gives_gaps_and_runs_from_the_top_and_is_not_repeated_for_ever)
{
	static const uint8_t expected[] = { RECORD_ACK, 1, 0, 0, 0, 2, 1, 0, 3, 0, 2, 0, 2, 0 };
	uint8_t record[128];

	receive(0x173);
	acks_record_congested(&acks);
	for (unsigned int i = 0; i < 4; i++) {
		ck_assert_uint_eq(acks_record_bytes(&acks), sizeof(expected));
		ck_assert_ptr_eq(acks_put_record(&acks, record), record + sizeof(expected));
		ck_assert_mem_eq(record, expected, sizeof(expected));
	}
	ck_assert_uint_eq(acks_record_bytes(&acks), 0);
}
END_TEST

START_TEST(too_many_holes_forget_the_oldest)
{
	receive(0x5555555555555555);
	ck_assert_uint_eq(acks_record_bytes(&acks),
			  RECORD_ACK_BYTES + ACKS_RANGES * RECORD_ACK_RANGE_BYTES);
	ck_assert_int_eq(acks_classify(&acks, FIRST + 60), PACKET_DUPLICATE);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("acks");
	TCase *tc = tcase_create("acks");

	tcase_add_test(tc, packets_in_order_need_only_the_header);
	tcase_add_test(tc, packets_are_told_apart_by_age);
	tcase_add_test(tc, record_gives_gaps_and_runs_from_the_top_and_is_not_repeated_for_ever);
	tcase_add_test(tc, too_many_holes_forget_the_oldest);
	suite_add_tcase(suite, tc);
	return suite;
}

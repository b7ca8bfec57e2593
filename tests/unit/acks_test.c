/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "proto/path/acks.h"
#include "tests/support/suite.h"

/* So that every test crosses the wrap of the wire's numbers. */
#define FIRST ((UINT64_C(2) << 32) - 2)

static struct acks acks;

/* Start afresh, and receive each packet whose bit is set. */
static void receive(uint64_t pattern)
{
	acks_init(&acks, FIRST);
	for (uint32_t i = 0; i < 64; i++)
		if (pattern >> i & 1)
			acks_record(&acks, FIRST + i, 1, 1000);
}

/* The age of a packet, from the bits of its number that the wire carries. */
static enum packet_age age_of(uint64_t number)
{
	return acks_classify(&acks, acks_widen(&acks, (uint32_t)number));
}

static struct packet next_packet(void)
{
	struct packet packet = { 0 };

	acks_fill_header(&acks, &packet.header, 1000);
	acks_fill_record(&acks, &packet);
	return packet;
}

START_TEST(packets_in_order_need_only_the_header)
{
	struct packet_header header;

	receive(0x1f);
	acks_fill_header(&acks, &header, 1000 + (3 << WIRE_ACK_DELAY_SHIFT));
	ck_assert_uint_eq(header.ack, (uint32_t)(FIRST + 4));
	ck_assert_uint_eq(header.ack_run, 5);
	ck_assert_uint_eq(header.ack_delay, 3);
	ck_assert_uint_eq(next_packet().records, 0);
	acks_fill_header(&acks, &header, S_NS);
	ck_assert_uint_eq(header.ack_delay, WIRE_ACK_DELAY_UNKNOWN);
}
END_TEST

START_TEST(packets_are_told_apart_by_age)
{
	receive(0x33);
	ck_assert_int_eq(age_of(FIRST - 1), PACKET_DUPLICATE);
	ck_assert_int_eq(age_of(FIRST + 1), PACKET_DUPLICATE);
	ck_assert_int_eq(age_of(FIRST + 2), PACKET_LATE);
	ck_assert_int_eq(age_of(FIRST + 5), PACKET_DUPLICATE);
	ck_assert_int_eq(age_of(FIRST + 6), PACKET_NEXT);
	ck_assert_int_eq(age_of(FIRST + 7), PACKET_AHEAD);
	ck_assert_int_eq(age_of(FIRST + (1U << 30)), PACKET_DUPLICATE);
	ck_assert_int_eq(age_of(FIRST - (1U << 30)), PACKET_DUPLICATE);

	acks_record(&acks, FIRST + 2, 1, 1000);
	ck_assert_int_eq(age_of(FIRST + 2), PACKET_DUPLICATE);
}
END_TEST

START_TEST(record_gives_gaps_and_runs_from_the_top_and_is_not_repeated_for_ever)
{
	static const uint8_t expected[] = { RECORD_ACK, 1, 0, 0, 0, 2, 1, 0, 3, 0, 2, 0, 2, 0 };
	uint8_t data[128];

	receive(0x173);
	acks_record_congested(&acks, 1);
	for (unsigned int i = 0; i < 4; i++) {
		struct packet packet = { 0 };

		ck_assert_uint_eq(acks_fill_record(&acks, &packet), sizeof(expected));
		ck_assert_ptr_eq(wire_write(data, 1, &packet),
				 data + WIRE_HEADER_BYTES + sizeof(expected));
		ck_assert_mem_eq(data + WIRE_HEADER_BYTES, expected, sizeof(expected));
	}
	ck_assert_uint_eq(next_packet().records, 0);
}
END_TEST

START_TEST(too_many_holes_report_the_newest_and_forget_none)
{
	receive(0x5555555555555555);
	ck_assert_uint_eq(next_packet().range_count, ACKS_RANGES);
	for (uint64_t i = 0; i < 62; i++)
		ck_assert_int_eq(age_of(FIRST + i), i % 2 ? PACKET_LATE : PACKET_DUPLICATE);
}
END_TEST

START_TEST(a_duplicate_is_known_after_the_news_of_its_hole_has_stopped)
{
	receive(0x0b);
	while (next_packet().records != 0)
		;
	ck_assert_int_eq(age_of(FIRST), PACKET_DUPLICATE);
	ck_assert_int_eq(age_of(FIRST + 1), PACKET_DUPLICATE);
	ck_assert_int_eq(age_of(FIRST + 2), PACKET_LATE);
}
END_TEST

START_TEST(a_run_is_reported_though_a_long_hole_pushes_it_out_of_the_window)
{
	acks_init(&acks, FIRST);
	acks_record(&acks, FIRST, 3000, 1000);
	acks_record(&acks, FIRST + 5000, 1, 1000);

	const struct packet packet = next_packet();

	ck_assert_uint_eq(packet.range_count, 1);
	ck_assert_uint_eq(packet.ranges[0].gap, 2000);
	ck_assert_uint_eq(packet.ranges[0].len, 3000);
	ck_assert_int_eq(age_of(FIRST + 5000 - ACKS_WINDOW), PACKET_LATE);
	ck_assert_int_eq(age_of(FIRST + 5000 - ACKS_WINDOW - 1), PACKET_DUPLICATE);
}
END_TEST

START_TEST(a_long_run_is_reported_whole_after_further_holes)
{
	uint32_t reported = 0;

	acks_init(&acks, FIRST);
	acks_record(&acks, FIRST, 2000, 1000);
	acks_record(&acks, FIRST + 2001, 1, 1000);
	acks_record(&acks, FIRST + 2003, 1, 1000);

	const struct packet packet = next_packet();

	for (unsigned int i = 0; i < packet.range_count; i++)
		reported += packet.ranges[i].len;
	ck_assert_uint_eq(reported, 2001);
}
END_TEST

START_TEST(no_packet_is_taken_twice_and_none_is_reported_that_did_not_come)
{
	enum {
		COUNT = 20000
	};
	static bool taken[COUNT];
	unsigned int seed = (unsigned int)_i;
	unsigned int late_count = 0;

	acks_init(&acks, FIRST);
	for (uint64_t top = 0; top < COUNT;
	     top += rand_r(&seed) % 1000 == 0 ? 1500 : rand_r(&seed) % 2) {
		const uint64_t i = excess(top, rand_r(&seed) % 3 == 0 ? rand_r(&seed) % 1500 : 0);
		const enum packet_age age = age_of(FIRST + i);
		const bool in_window = FIRST + i + ACKS_WINDOW >= acks.next;

		ck_assert(taken[i] ? age == PACKET_DUPLICATE
				   : age != PACKET_DUPLICATE || !in_window);
		if (age == PACKET_DUPLICATE)
			continue;
		acks_record(&acks, FIRST + i, 1, 1000);
		taken[i] = true;
		late_count += age == PACKET_LATE;

		const struct packet packet = next_packet();
		uint64_t at = acks.next - FIRST - packet.header.ack_run;

		for (unsigned int range = 0; range < packet.range_count; range++) {
			at -= packet.ranges[range].gap + packet.ranges[range].len;
			ck_assert(memchr(&taken[at], false, packet.ranges[range].len) == NULL);
		}
	}
	ck_assert_uint_gt(late_count, 100);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("acks");
	TCase *tc = tcase_create("acks");

	tcase_add_test(tc, packets_in_order_need_only_the_header);
	tcase_add_test(tc, packets_are_told_apart_by_age);
	tcase_add_test(tc, record_gives_gaps_and_runs_from_the_top_and_is_not_repeated_for_ever);
	tcase_add_test(tc, too_many_holes_report_the_newest_and_forget_none);
	tcase_add_test(tc, a_duplicate_is_known_after_the_news_of_its_hole_has_stopped);
	tcase_add_test(tc, a_run_is_reported_though_a_long_hole_pushes_it_out_of_the_window);
	tcase_add_test(tc, a_long_run_is_reported_whole_after_further_holes);
	tcase_add_loop_test(tc, no_packet_is_taken_twice_and_none_is_reported_that_did_not_come, 1,
			    5);
	suite_add_tcase(suite, tc);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "proto/wire.h"
#include "tests/support/suite.h"

/* Parse a header of zeroes and then @records, with not a byte to spare. */
static bool parses(const uint8_t *records, size_t len)
{
	uint8_t *data = calloc(1, WIRE_HEADER_BYTES + len);
	struct frame frame;

	memcpy(data + WIRE_HEADER_BYTES, records, len);

	const bool valid = wire_parse(data, WIRE_HEADER_BYTES + len, &frame);

	if (valid && frame.load.type != RECORD_PAD)
		ck_assert_ptr_eq(frame.load.data + frame.load.len_bytes,
				 data + WIRE_HEADER_BYTES + len);
	free(data);
	return valid;
}

#define PARSES(...)                                                                                \
	parses((const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

START_TEST(frame_with_one_message_has_these_bytes)
{
	static const char expected[] =
		"\x01\x02\x03\x04\x05\x06\x07\x08" /* tag */
		"\x11\0\0\0\x22\0\0\0\x33\0\x44\0" /* number, ack, run, delay */
		"\x55\0\0\0\x66\0\0\0"		   /* credit */
		"\x90\x01\x77\0\0\0"		   /* an urgent parcel of one */
		"\x01\x40\x88\0\0\0\0\0\0\0x";	   /* length, imm, data */
	const struct frame_header header = { 0x11, 0x22, 0x33, 0x44, { 0x55, 0x66 } };
	const struct load load = { .type = RECORD_PARCEL, .urgent = true, .count = 1, .seq = 0x77 };
	uint8_t data[sizeof(expected) - 1];
	uint8_t *at = wire_put_header(data, 0x0807060504030201, &header);
	struct frame frame;

	store8(entry_put_lead(wire_put_load(at, &load), 1, 0x88), 'x');
	ck_assert_mem_eq(data, expected, sizeof(data));

	ck_assert(wire_parse(data, sizeof(data), &frame));
	ck_assert_mem_eq(&frame.header, &header, sizeof(header));
	ck_assert(frame.load.urgent);
	ck_assert_uint_eq(frame.load.seq, 0x77);
	ck_assert(wire_body_valid(frame.load.data, frame.load.len_bytes, 1));
	ck_assert(!wire_parse(data, WIRE_HEADER_BYTES - 1, &frame));
}
END_TEST

START_TEST(offsets_and_lengths_of_large_messages_have_64_bits)
{
	const struct load bulk = { .type = RECORD_BULK, .offset = 5 * GIB };
	const struct load announce = { .type = RECORD_ANNOUNCE,
				       .total_bytes = 6 * GIB,
				       .imm = UINT64_MAX };
	uint8_t data[64] = { 0 };
	struct frame frame;

	ck_assert(wire_parse(data, wire_put_load(data + WIRE_HEADER_BYTES, &bulk) + 1 - data,
			     &frame));
	ck_assert_uint_eq(frame.load.offset, 5 * GIB);
	ck_assert(wire_parse(data, wire_put_load(data + WIRE_HEADER_BYTES, &announce) - data,
			     &frame));
	ck_assert_uint_eq(frame.load.total_bytes, 6 * GIB);
	ck_assert_uint_eq(frame.load.imm, UINT64_MAX);
}
END_TEST

START_TEST(malformed_records_are_refused)
{
	ck_assert(PARSES(RECORD_PING, RECORD_PAD, 0xff));
	ck_assert(!PARSES(RECORD_PING, RECORD_PING));
	ck_assert(!PARSES(0x7f));
	ck_assert(!PARSES(RECORD_CLOSE, 0, 0, 0, 0));
	ck_assert(!PARSES(RECORD_ACK, 0, 0, 0, 0, 1, 0, 0, 0));
	ck_assert(!PARSES(RECORD_GRANT, 1, 0, 0, 0));
	ck_assert(!PARSES(RECORD_PARCEL, 0, 0, 0, 0, 0, 0, 0));
	ck_assert(PARSES(RECORD_FRAGMENT, 1, 0, 0, 0, 0, 10, 0, 9, 0, 'x'));
	ck_assert(!PARSES(RECORD_FRAGMENT, 1, 0, 0, 0, 0, 10, 0, 10, 0, 'x'));
}
END_TEST

START_TEST(body_must_be_exactly_its_entries)
{
	uint8_t body[ENTRY_ALIGN + ENTRY_HEAD_BYTES + 3] = { 3, [ENTRY_ALIGN] = 3 };

	ck_assert(wire_body_valid(body, sizeof(body), 2));
	ck_assert(!wire_body_valid(body, sizeof(body), 1));
	ck_assert(!wire_body_valid(body, sizeof(body), 3));
	ck_assert(!wire_body_valid(body, sizeof(body) - 1, 2));
	store16(body, 3 | ENTRY_RESERVED);
	ck_assert(!wire_body_valid(body, sizeof(body), 2));
}
END_TEST

START_TEST(parser_stays_within_random_records)
{
	unsigned int seed = 1;
	unsigned int valid = 0;

	for (unsigned int i = 0; i < 20000; i++) {
		uint8_t records[32];

		for (size_t at = 0; at < sizeof(records); at++)
			records[at] = rand_r(&seed) % (RECORD_BULK + 2);
		valid += parses(records, rand_r(&seed) % sizeof(records));
	}
	ck_assert_uint_gt(valid, 1000);
	ck_assert_uint_lt(valid, 19000);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("wire");
	TCase *tc = tcase_create("wire");

	tcase_add_test(tc, frame_with_one_message_has_these_bytes);
	tcase_add_test(tc, offsets_and_lengths_of_large_messages_have_64_bits);
	tcase_add_test(tc, malformed_records_are_refused);
	tcase_add_test(tc, body_must_be_exactly_its_entries);
	tcase_add_test(tc, parser_stays_within_random_records);
	suite_add_tcase(suite, tc);
	return suite;
}

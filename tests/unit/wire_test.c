/* SPDX-License-Identifier: BSD-3-Clause */
#include <stdlib.h>

#include "proto/wire.h"
#include "tests/support/suite.h"

/* Parse a header of zeroes and then @records, with not a byte to spare. */
static bool parses(const uint8_t *records, size_t len)
{
	uint8_t *data = calloc(1, WIRE_HEADER_BYTES + len);
	struct packet frame;

	memcpy(data + WIRE_HEADER_BYTES, records, len);

	const bool valid = wire_parse(data, WIRE_HEADER_BYTES + len, &frame);

	if (valid && frame.chunk.type != RECORD_PAD)
		ck_assert_ptr_eq(frame.chunk.data + frame.chunk.len_bytes,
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
	const struct packet_header header = { 0x11, 0x22, 0x33, 0, 0x44, { 0x55, 0x66 } };
	const struct chunk chunk = {
		.type = RECORD_PARCEL, .marks = RECORD_URGENT, .count = 1, .seq = 0x77
	};
	uint8_t data[sizeof(expected) - 1];
	uint8_t *at = wire_put_header(data, 0x0807060504030201, &header);
	struct packet frame;

	store8(entry_put_lead(wire_put_chunk(at, &chunk), 1, 0x88), 'x');
	ck_assert_mem_eq(data, expected, sizeof(data));

	ck_assert(wire_parse(data, sizeof(data), &frame));
	wire_put_header(data, 0x0807060504030201, &frame.header);
	ck_assert_mem_eq(data, expected, sizeof(data));
	ck_assert_uint_eq(frame.chunk.marks, RECORD_URGENT);
	ck_assert_uint_eq(frame.chunk.seq, 0x77);
	ck_assert(wire_body_valid(frame.chunk.data, frame.chunk.len_bytes, 1));
	ck_assert(!wire_parse(data, WIRE_HEADER_BYTES - 1, &frame));
}
END_TEST

START_TEST(offsets_and_lengths_of_large_messages_have_64_bits)
{
	const struct chunk bulk = { .type = RECORD_BULK, .offset = 5 * GIB };
	const struct chunk announce = { .type = RECORD_ANNOUNCE,
					.total_bytes = 6 * GIB,
					.imm = UINT64_MAX };
	uint8_t data[64] = { 0 };
	struct packet frame;

	ck_assert(wire_parse(data, wire_put_chunk(data + WIRE_HEADER_BYTES, &bulk) + 1 - data,
			     &frame));
	ck_assert_uint_eq(frame.chunk.offset, 5 * GIB);
	ck_assert(wire_parse(data, wire_put_chunk(data + WIRE_HEADER_BYTES, &announce) - data,
			     &frame));
	ck_assert_uint_eq(frame.chunk.total_bytes, 6 * GIB);
	ck_assert_uint_eq(frame.chunk.imm, UINT64_MAX);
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

START_TEST(signals_share_the_top_of_the_ack_run)
{
	const uint16_t signals = (uint16_t)(_i << 14);
	const struct packet_header header = { .ack_run = WIRE_MAX_ACK_RUN, .signals = signals };
	uint8_t data[WIRE_HEADER_BYTES];
	struct packet frame;

	wire_put_header(data, 1, &header);
	ck_assert_uint_eq(load16(data + 16), signals | 0x3fff);
	ck_assert(wire_parse(data, sizeof(data), &frame));
	ck_assert_uint_eq(frame.header.ack_run, WIRE_MAX_ACK_RUN);
	ck_assert_uint_eq(frame.header.signals, signals);
}
END_TEST

START_TEST(announcement_of_a_get_and_its_result_have_these_bytes)
{
	static const char expected[] = "\x1e\x11\0\0\0"				  /* type, parcel */
				       "\x22\0\0\0\x01\0\0\0\x33\0\0\0\0\0\0\0"	  /* length, imm */
				       "\x44\0\0\0\0\0\0\x55\x66\0\0\0\x02\0\0\0" /* key, offset */
				       "\x01";
	const struct op_hdr op_hdr = { .key = 0x5500000000000044,
				       .offset = 0x200000066,
				       .notify = true };
	const struct chunk get = { RECORD_ANNOUNCE, OP_GET, .seq = 0x11, .total_bytes = 0x100000022,
				   .imm = 0x33 };
	const struct chunk result = { RECORD_RESULT, .refused = true, .seq = 0x11 };
	uint8_t data[WIRE_HEADER_BYTES + sizeof(expected) - 1] = { 0 };
	uint8_t *record = data + WIRE_HEADER_BYTES;
	struct packet frame;

	op_hdr_put(wire_put_chunk(record, &get), OP_GET, &op_hdr);
	ck_assert_mem_eq(record, expected, sizeof(expected) - 1);
	ck_assert(wire_parse(data, sizeof(data), &frame));

	const struct msg_hdr msg_hdr = wire_parse_rts(&frame.chunk);

	ck_assert(msg_hdr.opcode == OP_GET && msg_hdr.seq == get.seq && msg_hdr.imm == get.imm);
	ck_assert(msg_hdr.len_bytes == get.total_bytes && msg_hdr.data == NULL);
	ck_assert(msg_hdr.op_hdr.key == op_hdr.key && msg_hdr.op_hdr.offset == op_hdr.offset);
	ck_assert(msg_hdr.op_hdr.notify);

	ck_assert(wire_parse(data, wire_put_chunk(record, &result) - data, &frame));
	ck_assert_mem_eq(record, "\x20\x11\0\0\0\x01", RECORD_RESULT_BYTES);
	ck_assert(frame.chunk.type == RECORD_RESULT && frame.chunk.refused);
}
END_TEST

START_TEST(only_the_listed_types_of_load_parse_at_any_length)
{
	static const uint8_t listed[] = { 0x10, 0x11, 0x12, 0x13, 0x14, 0x15, 0x16, 0x18, 0x19,
					  0x1a, 0x1e, 0x1f, 0x20, 0x21, 0x30, 0x34, 0x38 };
	/* As a fragment its body has 8192 bytes, and as an announcement it tells of 2 MiB. */
	uint8_t record[48] = { [1] = 1, [7] = 0x20, [13] = 1 };

	for (record[0] = RECORD_RESPONSE + 1; record[0] < RECORD_SQUEEZED; record[0]++) {
		bool ever = false;

		for (size_t len = 1; len <= sizeof(record); len++)
			ever |= parses(record, len);
		ck_assert_msg(ever == (memchr(listed, record[0], sizeof(listed)) != NULL),
			      "type %#x", record[0]);
	}
}
END_TEST

static bool announces(enum opcode opcode, uint64_t len_bytes, int extra_bytes)
{
	const struct chunk chunk = { RECORD_ANNOUNCE, opcode, .total_bytes = len_bytes };
	uint8_t record[48] = { 0 };

	return parses(record,
		      wire_put_chunk(record, &chunk) + op_hdr_bytes(opcode) + extra_bytes - record);
}

START_TEST(each_form_of_announcement_has_its_range_of_lengths)
{
	static const uint64_t least[] = { [OP_TAGGED] = 1, [OP_PUT] = 8193, [OP_GET] = 0 };

	ck_assert(announces(_i, least[_i], 0));
	ck_assert(!announces(_i, least[_i] - 1, 0));
	ck_assert(announces(_i, WIRE_MAX_TRANSFER_BYTES, 0));
	ck_assert(!announces(_i, WIRE_MAX_TRANSFER_BYTES + 1, 0));
	ck_assert(!announces(_i, MIB, -1) && !announces(_i, MIB, 1));
}
END_TEST

START_TEST(labelled_entry_holds_its_label_and_no_more_than_the_eager_limit)
{
	static uint8_t entry[WIRE_MAX_BODY_BYTES + 1];
	const uint32_t least = op_hdr_bytes(_i), most = least + WIRE_EAGER_BYTES;
	struct msg_hdr msg_hdr = { .opcode = _i };
	const uint8_t *data =
		op_hdr_put(entry_put_lead(entry, most, 7), _i, &(struct op_hdr){ .tag = 9 });

	ck_assert_uint_eq(wire_parse_entry(entry, sizeof(entry), &msg_hdr), ENTRY_MAX_LEAD + most);
	ck_assert(msg_hdr.imm == 7 && msg_hdr.op_hdr.tag == 9 && msg_hdr.data == data);
	ck_assert_uint_eq(msg_hdr.len_bytes, WIRE_EAGER_BYTES);
	ck_assert_uint_eq(wire_parse_entry(entry, ENTRY_MAX_LEAD + most - 1, &msg_hdr), 0);
	ck_assert_uint_eq(wire_parse_entry(entry, 1, &msg_hdr), 0);

	const uint16_t bad_heads[] = { least - 1, most + 1, least | ENTRY_RESERVED };

	for (size_t i = 0; i < sizeof(bad_heads) / sizeof(bad_heads[0]); i++) {
		store16(entry, bad_heads[i]);
		ck_assert_uint_eq(wire_parse_entry(entry, sizeof(entry), &msg_hdr), 0);
	}
}
END_TEST

START_TEST(parser_stays_within_random_records)
{
	unsigned int seed = 1;
	unsigned int valid = 0;

	for (unsigned int i = 0; i < 40000; i++) {
		uint8_t records[48];

		for (size_t at = 0; at < sizeof(records); at++)
			records[at] = rand_r(&seed) % (RECORD_RESULT + 2);
		valid += parses(records, rand_r(&seed) % sizeof(records));
	}
	ck_assert_uint_gt(valid, 1000);
	ck_assert_uint_lt(valid, 38000);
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
	tcase_add_loop_test(tc, signals_share_the_top_of_the_ack_run, 0, 4);
	tcase_add_test(tc, announcement_of_a_get_and_its_result_have_these_bytes);
	tcase_add_test(tc, only_the_listed_types_of_load_parse_at_any_length);
	tcase_add_loop_test(tc, each_form_of_announcement_has_its_range_of_lengths, OP_TAGGED,
			    OP_GET + 1);
	tcase_add_loop_test(tc, labelled_entry_holds_its_label_and_no_more_than_the_eager_limit,
			    OP_TAGGED, OP_PUT + 1);
	tcase_add_test(tc, parser_stays_within_random_records);
	suite_add_tcase(suite, tc);
	return suite;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Lies that a connected peer can be caught in. Each costs it its connection, and others nothing. */
#include "tests/protocol/liar.h"

#define NO_LABEL ((struct op_hdr){ 0 })

/* Far more frames than any credit covers. */
#define ENDLESS 10000

static void ack_what_was_never_sent(struct liar *liar)
{
	liar->number++;
	liar_ack(liar);
}

/* Behind a hole nothing is consumed, so no credit comes back. */
static void overspend_sends(struct liar *liar)
{
	liar->seq++;
	for (uint32_t left = liar->handshake.credit.sends + 1; left > 0; left--)
		liar_send(liar, OP_PLAIN, NO_LABEL, 0);
}

static void overspend_bytes(struct liar *liar)
{
	liar->seq++;
	for (uint32_t left = liar->handshake.credit.bytes / KIB + 1; left > 0; left--)
		liar_send(liar, OP_TAGGED, NO_LABEL, KIB);
}

static void return_more_than_it_has(struct liar *liar)
{
	uint8_t record[1 + 2 * sizeof(struct credit)] = { RECORD_RETURN };

	wire_put_credit(record + 1, (struct credit){ liar->handshake.credit.sends + 1, 0 });
	liar_say(liar, record, sizeof(record));
}

static void send_fragment(struct liar *liar, uint32_t seq, uint32_t body_bytes)
{
	liar_load(liar,
		  (struct chunk){ .type = RECORD_FRAGMENT,
				  .count = 1,
				  .seq = seq,
				  .total_bytes = body_bytes,
				  .len_bytes = 1 },
		  NULL);
}

static void start_parcels_without_end(struct liar *liar)
{
	for (uint32_t i = 0; i < ENDLESS && !liar_peer(liar)->ended; i++) {
		liar_affords(liar, wire_parcel_cost(1, WIRE_MAX_BODY_BYTES));
		send_fragment(liar, liar->seq++, WIRE_MAX_BODY_BYTES);
	}
}

static void change_a_parcels_length(struct liar *liar)
{
	send_fragment(liar, liar->seq, 100);
	send_fragment(liar, liar->seq, 8000);
}

static void send_body(struct liar *liar, enum opcode opcode, uint8_t count, const uint8_t *body,
		      uint32_t len)
{
	liar_load(liar,
		  (struct chunk){ .type = RECORD_PARCEL,
				  .opcode = opcode,
				  .count = count,
				  .seq = liar->seq,
				  .data = body,
				  .len_bytes = len },
		  NULL);
}

static void overrun_the_body(struct liar *liar)
{
	send_body(liar, OP_PLAIN, 1, (uint8_t[16]){ 200 }, 16);
}

static void cut_a_label_short(struct liar *liar)
{
	send_body(liar, OP_TAGGED, 1, (uint8_t[9]){ 7 }, 9);
}

static void pack_two_puts(struct liar *liar)
{
	send_body(liar, OP_PUT, 2, (uint8_t[43]){ [0] = 17, [24] = 17 }, 43);
}

static void announce_a_huge_message(struct liar *liar)
{
	liar_announce(liar, OP_PLAIN, NO_LABEL, UINT64_MAX);
}

static void send_bulk(struct liar *liar, enum opcode opcode, uint32_t seq, uint64_t offset)
{
	liar_load(liar,
		  (struct chunk){ .type = RECORD_BULK,
				  .opcode = opcode,
				  .seq = seq,
				  .offset = offset,
				  .len_bytes = 2 },
		  NULL);
}

static void overrun_a_message(struct liar *liar)
{
	liar_announce(liar, OP_PLAIN, NO_LABEL, LARGE_BYTES);
	send_bulk(liar, OP_PLAIN, liar->seq - 1, LARGE_BYTES - 1);
}

static void overrun_an_offer(struct liar *liar)
{
	post(liar->sim, liar_peer(liar)->handle, 0, 0, LARGE_BYTES);
	liar_announce(liar, OP_TAGGED, NO_LABEL, LARGE_BYTES);
	send_bulk(liar, OP_PLAIN, liar->seq - 1, LARGE_BYTES - 1);
}

static void overrun_a_region(struct liar *liar)
{
	const struct op *region = region_new(liar->sim, LARGE_BYTES, BOTH_RIGHTS);

	liar_announce(liar, OP_PUT, (struct op_hdr){ .key = region->tag }, LARGE_BYTES);
	send_bulk(liar, OP_PLAIN, liar->seq - 1, LARGE_BYTES - 1);
}

/* Have SIM_B put to it or get from it. */
static void be_accessed(struct liar *liar, enum sluice_op kind)
{
	struct op *op = op_sink(LARGE_BYTES);

	ck_assert_int_eq((kind == SLUICE_OP_PUT ? sluice_put : sluice_get)(
				 sim_ep(liar->sim, SIM_B), liar_peer(liar)->handle, &op->iov, 1, 1,
				 0, 0, op, 0),
			 0);
}

static void say_done(struct liar *liar)
{
	liar_load(liar, (struct chunk){ .type = RECORD_RESULT, .seq = liar->first_seq }, NULL);
}

static void overrun_a_get(struct liar *liar)
{
	be_accessed(liar, SLUICE_OP_GET);
	send_bulk(liar, OP_GET, liar->first_seq, LARGE_BYTES - 1);
}

static void finish_a_get_without_data(struct liar *liar)
{
	be_accessed(liar, SLUICE_OP_GET);
	say_done(liar);
}

static void finish_a_put_before_its_data(struct liar *liar)
{
	be_accessed(liar, SLUICE_OP_PUT);
	liar_grant(liar, liar->first_seq);
	say_done(liar);
}

static void answer_a_put_with_data(struct liar *liar)
{
	be_accessed(liar, SLUICE_OP_PUT);
	send_bulk(liar, OP_GET, liar->first_seq, 0);
}

static void (*const lies[])(struct liar *liar) = {
	ack_what_was_never_sent,
	overspend_sends,
	overspend_bytes,
	return_more_than_it_has,
	start_parcels_without_end,
	change_a_parcels_length,
	overrun_the_body,
	cut_a_label_short,
	pack_two_puts,
	announce_a_huge_message,
	overrun_a_message,
	overrun_an_offer,
	overrun_a_region,
	overrun_a_get,
	finish_a_get_without_data,
	finish_a_put_before_its_data,
	answer_a_put_with_data,
};

START_TEST(a_violation_ends_only_its_own_connection)
{
	struct sim *s = liars_world(NULL);
	struct liar *liar = liar_connect(s);

	lies[_i](liar);
	expect_end(s, SIM_B, liar->host, -EPROTO);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_violation, 1);
	ck_assert_uint_eq(liar_peer(liar)->delivered, 0);
	sim_run_for(s, SIM_S);
	ck_assert_uint_eq(sim_usage(s, SIM_B).peer_slots, 1);
	ck_assert_uint_eq(sim_usage(s, SIM_B).bulk_bytes, 0);
	expect_others_flow(s);
	ops_destroy(s);
}
END_TEST

/* The parser's limits are what bound the loops over one frame's records. */
START_TEST(counts_and_lengths_past_the_format_are_dropped)
{
	const uint8_t grants[2 + 4 * (WIRE_MAX_GRANTS + 1)] = { RECORD_GRANT, WIRE_MAX_GRANTS + 1 };
	const uint8_t ranges[RECORD_ACK_BYTES + 4 * (WIRE_MAX_ACK_RANGES + 1)] = {
		RECORD_ACK, [RECORD_ACK_BYTES - 1] = WIRE_MAX_ACK_RANGES + 1
	};
	const uint8_t twice[] = { RECORD_REQUEST, RECORD_REQUEST };
	struct sim *s = liars_world(NULL);
	struct liar *liar = liar_connect(s);

	liar_say(liar, grants, sizeof(grants));
	liar_say(liar, ranges, sizeof(ranges));
	liar_say(liar, twice, sizeof(twice));
	send_fragment(liar, liar->seq, WIRE_MAX_BODY_BYTES + 1);
	send_bulk(liar, OP_PLAIN, liar->seq, UINT64_MAX);
	for (enum opcode opcode = OP_TAGGED; opcode <= OP_GET; opcode++)
		liar_announce(liar, opcode, NO_LABEL, WIRE_MAX_TRANSFER_BYTES + 1);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_malformed, 8);
	ck_assert_uint_eq(sim_usage(s, SIM_B).blocks, 0);
	expect_others_flow(s);
	ops_destroy(s);
}
END_TEST

void add_violations_tests(TCase *tc)
{
	tcase_add_loop_test(tc, a_violation_ends_only_its_own_connection, 0, COUNT_OF(lies));
	tcase_add_test(tc, counts_and_lengths_past_the_format_are_dropped);
}

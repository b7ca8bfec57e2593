/* SPDX-License-Identifier: BSD-3-Clause */
/* A connected peer that keeps within the protocol, and takes all that it can without giving. */
#include "tests/protocol/liar.h"

#include "core/endpoint.h"

#define LIAR_TAG  ((struct op_hdr){ .tag = 0xbad })
#define CAP_SENDS 256
#define CAP_BYTES (128 * KIB)
#define ENDLESS	  5000

static const struct sluice_options modest = {
	.max_peers = 8,
	.pool = { 4 * CAP_SENDS, 4 * CAP_BYTES },
	.receive_cap = { CAP_SENDS, CAP_BYTES },
	.max_unmatched = 1000,
	.unmatched_bytes = 64 * KIB,
};

/* Repeat one of liar_send() and liar_announce() until no more credit comes. Returns how often. */
static uint32_t spend_all(struct liar *liar, bool eager, enum opcode opcode, struct op_hdr op_hdr,
			  uint32_t len)
{
	uint32_t count = 0;

	for (; liar_affords(liar, wire_message_cost(opcode, len, false)); count++) {
		SIM_CHECK(liar->sim, count < ENDLESS, "credit never stopped coming");
		if (eager)
			liar_send(liar, opcode, op_hdr, len);
		else
			liar_announce(liar, opcode, op_hdr, len);
	}
	return count;
}

static void finish(struct liar *liar)
{
	expect_others_flow(liar->sim);
	ck_assert(!liar_peer(liar)->ended);
	liar_evict(liar);
	ops_destroy(liar->sim);
}

START_TEST(endless_scattered_pieces_take_no_more_memory)
{
	struct sim *s = liars_world(&modest);
	struct liar *liar = liar_connect(s);
	struct chunk piece = { .type = _i == 0 ? RECORD_FRAGMENT : RECORD_BULK,
			       .count = 1,
			       .seq = liar->seq,
			       .total_bytes = WIRE_EAGER_BYTES,
			       .len_bytes = 1 };

	if (piece.type == RECORD_BULK)
		liar_announce(liar, OP_PLAIN, LIAR_TAG, MIB);
	liar_load(liar, piece, NULL);

	const size_t touched_bytes = sim_usage(s, SIM_B).touched_bytes;

	for (; piece.offset < WIRE_EAGER_BYTES; piece.offset += 2)
		liar_load(liar, piece, NULL);
	ck_assert_uint_gt(sim_stats(s, SIM_B).drop_scattered, 4000);
	ck_assert_uint_eq(sim_usage(s, SIM_B).touched_bytes, touched_bytes);
	finish(liar);
}
END_TEST

START_TEST(ignoring_the_no_eager_signal_ends_in_no_credit)
{
	struct sim *s = liars_world(&modest);
	struct liar *liar = liar_connect(s);
	/* The budget has room for all the credit that could be out when the signal was raised. */
	const size_t budget_bytes =
		modest.unmatched_bytes +
		stream_bounds(&sim_ep(s, SIM_B)->engine.streams.config).in_bytes;
	const uint32_t count = spend_all(liar, true, OP_TAGGED, LIAR_TAG, KIB);

	ck_assert_uint_eq(liar->signals, SIGNAL_NO_EAGER | SIGNAL_UNMATCHED_FULL);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched_bytes, count * KIB);
	ck_assert_uint_le(count * KIB, budget_bytes + CAP_BYTES);
	finish(liar);
}
END_TEST

START_TEST(offers_that_nobody_wants_end_in_no_credit_and_slow_no_match)
{
	struct sim *s = liars_world(&modest);
	struct liar *liar = liar_connect(s);
	const uint32_t count = spend_all(liar, false, OP_TAGGED, LIAR_TAG, GIB);

	ck_assert_uint_gt(count, modest.max_unmatched);
	ck_assert_uint_le(count, modest.max_unmatched + CAP_SENDS);
	expect_others_flow(s);
	ck_assert_uint_le(sim_stats(s, SIM_B).match_steps, UINT64_C(2) * LENGTH_COUNT);
	liar_evict(liar);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched, 0);
	ops_destroy(s);
}
END_TEST

START_TEST(offers_never_honoured_hold_only_the_receives_that_they_match)
{
	struct sim *s = liars_world(&modest);
	struct liar *liar = liar_connect(s);
	const struct op *receives[100];

	for (size_t i = 0; i < COUNT_OF(receives); i++) {
		receives[i] = post(s, SLUICE_ANY_PEER, LIAR_TAG.tag, 0, SMALL_BYTES);
		ck_assert(liar_affords(liar, WIRE_ANNOUNCE_COST));
		liar_announce(liar, OP_TAGGED, LIAR_TAG, i % 2 == 0 ? SMALL_BYTES : GIB);
	}
	ck_assert_uint_gt(liar->grants, 0);
	expect_others_flow(s);
	ck_assert_uint_eq(receives[0]->turn, 0);
	liar_evict(liar);
	for (size_t i = 0; i < COUNT_OF(receives); i++)
		await_op(s, receives[i], -ECONNABORTED);
	ops_destroy(s);
}
END_TEST

START_TEST(replies_never_acknowledged_end_in_no_credit)
{
	struct sim *s = liars_world(&modest);
	struct liar *liar = liar_connect(s);
	const struct op_hdr op_hdr = { .key = region_new(s, MIB, BOTH_RIGHTS)->tag };
	const uint32_t count = _i == 0 ? spend_all(liar, false, OP_GET, op_hdr, MIB)
				       : spend_all(liar, true, OP_PUT, op_hdr, 8);

	ck_assert_uint_eq(count, CAP_SENDS);
	sim_run_for(s, SIM_S);
	/* Gets for 256 MiB draw one first window of data, and probes. */
	ck_assert_uint_lt(liar->heard_bytes, 64 * KIB);
	finish(liar);
}
END_TEST

START_TEST(guessed_keys_and_wild_offsets_reach_nothing)
{
	struct sim *s = liars_world(&modest);
	struct liar *liar = liar_connect(s);
	const struct op *region = region_new(s, KIB, BOTH_RIGHTS);
	struct op_hdr labels[64 + 3] = { { .key = 0 },
					 { .key = region->tag, .offset = KIB - 7 },
					 { .key = region->tag, .offset = UINT64_MAX - 3 } };

	for (unsigned int bit = 0; bit < 64; bit++)
		labels[3 + bit].key = region->tag ^ UINT64_C(1) << bit;
	for (size_t i = 0; i < COUNT_OF(labels); i++) {
		liar_send(liar, OP_PUT, labels[i], 8);
		liar_announce(liar, OP_GET, labels[i], 8);
		SIM_RUN_UNTIL(s, liar->refusals == 2 * (i + 1), SIM_MS);
		liar_ack(liar);
	}
	ck_assert_uint_eq(sim_stats(s, SIM_B).accesses_refused, 2 * COUNT_OF(labels));
	ck_assert_uint_eq(liar->bulk_frames, 0);
	ck_assert(is_zero(region->iov.iov_base, KIB));
	finish(liar);
}
END_TEST

/* Among the numbers is that of SIM_B's offer to SIM_A. */
START_TEST(grants_and_results_for_nothing_move_nothing)
{
	struct sim *s = liars_world(&modest);
	struct liar *liar = liar_connect(s);
	struct op *offer = op_source(0, LARGE_BYTES);

	ck_assert_int_eq(sluice_send_tagged(sim_ep(s, SIM_B), sender_of(s), &offer->iov, 1, 0, 0,
					    offer, SLUICE_COMPLETION),
			 0);
	for (uint32_t seq = liar->first_seq - 8; seq != liar->first_seq + 8; seq++) {
		liar_grant(liar, seq);
		liar_load(liar, (struct chunk){ .type = RECORD_RESULT, .seq = seq }, NULL);
	}
	expect_pending(s, offer);
	ck_assert_uint_eq(sim_stats(s, SIM_B).traffic.data_frames_sent, 1);
	finish(liar);
}
END_TEST

/* It has granted all the credit that there is. */
START_TEST(a_peer_that_never_acknowledges_takes_a_quarter_of_the_tx_pool)
{
	struct sim *s = liars_world(&modest);
	struct liar *liar = liar_connect(s);
	const struct iovec empty = { 0 };
	uint32_t count = 0;

	while (sluice_send(sim_ep(s, SIM_B), liar_peer(liar)->handle, &empty, 1, 0, NULL, 0) == 0)
		ck_assert_uint_lt(++count, ENDLESS);
	ck_assert_uint_eq(count, FLOOR_SENDS + modest.pool.sends / PEER_SHARES);
	finish(liar);
}
END_TEST

START_TEST(messages_never_sent_take_a_quarter_of_the_bulk_space)
{
	struct sim *s = liars_world(&modest);
	struct liar *liar = liar_connect(s);

	spend_all(liar, false, OP_PLAIN, LIAR_TAG, _i == 0 ? MIB : 16 * KIB);
	ck_assert_uint_gt(sim_usage(s, SIM_B).bulk_bytes, 0);
	ck_assert_uint_le(sim_usage(s, SIM_B).bulk_bytes, MIB);
	finish(liar);
}
END_TEST

/* With no keys each stands alone, so none is a hog. shares.c has the endpoint evict them itself. */
START_TEST(four_peers_can_hold_the_bulk_space_until_one_is_evicted)
{
	struct sim *s = liars_world(&modest);
	struct liar *liar = NULL;

	for (unsigned int i = 0; i < PEER_SHARES; i++) {
		liar = liar_connect(s);
		spend_all(liar, false, OP_PLAIN, LIAR_TAG, MIB);
	}
	transfer(s, SIM_A, SIM_B, WIRE_EAGER_BYTES, 100);
	collect(s, send_tag(s, 1, LARGE_BYTES));

	const struct op *large = send_large_plain(s);

	expect_pending(s, large);
	liar_evict(liar);
	await_op(s, large, 0);
	ops_destroy(s);
}
END_TEST

/* It never acknowledges, so each of its frames finds all that is still pending. */
START_TEST(a_frame_draws_no_more_than_a_frame_and_a_visit_or_two)
{
	const uint8_t records[2 + 2 + 4 * WIRE_MAX_GRANTS] = { RECORD_PING, RECORD_REQUEST,
							       RECORD_GRANT, WIRE_MAX_GRANTS };
	struct sim *s = liars_world(&modest);
	struct liar *liar = liar_connect(s);

	spend_all(liar, false, OP_PLAIN, LIAR_TAG, 16 * KIB);

	const struct endpoint_usage before = sim_usage(s, SIM_B);
	const uint64_t heard = liar->heard_frames;

	for (unsigned int i = 0; i < ENDLESS; i++)
		liar_say(liar, records, sizeof(records));
	ck_assert_uint_le(liar->heard_frames - heard, ENDLESS + ENDLESS / 10);
	ck_assert_uint_le(sim_usage(s, SIM_B).peer_visits - before.peer_visits,
			  UINT64_C(2) * ENDLESS);
	ck_assert_uint_eq(sim_usage(s, SIM_B).touched_bytes, before.touched_bytes);
	finish(liar);
}
END_TEST

/* So the sender looks only at its oldest announcement, however many wait behind it. */
START_TEST(a_grant_out_of_order_is_ignored)
{
	struct sim *s = liars_world(&modest);
	struct liar *liar = liar_connect(s);

	for (unsigned int i = 0; i < 2; i++) {
		struct op *send = op_source(0, LARGE_BYTES);

		ck_assert_int_eq(sluice_send(sim_ep(s, SIM_B), liar_peer(liar)->handle, &send->iov,
					     1, 0, send, SLUICE_COMPLETION),
				 0);
	}
	liar_grant(liar, liar->first_seq + 1);
	ck_assert_uint_eq(liar->bulk_frames, 0);
	liar_grant(liar, liar->first_seq);
	ck_assert_uint_gt(liar->bulk_frames, 0);
	finish(liar);
}
END_TEST

void add_hoarding_tests(TCase *tc)
{
	tcase_add_loop_test(tc, endless_scattered_pieces_take_no_more_memory, 0, 2);
	tcase_add_test(tc, ignoring_the_no_eager_signal_ends_in_no_credit);
	tcase_add_test(tc, offers_that_nobody_wants_end_in_no_credit_and_slow_no_match);
	tcase_add_test(tc, offers_never_honoured_hold_only_the_receives_that_they_match);
	tcase_add_loop_test(tc, replies_never_acknowledged_end_in_no_credit, 0, 2);
	tcase_add_test(tc, guessed_keys_and_wild_offsets_reach_nothing);
	tcase_add_test(tc, grants_and_results_for_nothing_move_nothing);
	tcase_add_test(tc, a_peer_that_never_acknowledges_takes_a_quarter_of_the_tx_pool);
	tcase_add_loop_test(tc, messages_never_sent_take_a_quarter_of_the_bulk_space, 0, 2);
	tcase_add_test(tc, four_peers_can_hold_the_bulk_space_until_one_is_evicted);
	tcase_add_test(tc, a_frame_draws_no_more_than_a_frame_and_a_visit_or_two);
	tcase_add_test(tc, a_grant_out_of_order_is_ignored);
}

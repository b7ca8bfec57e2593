/* SPDX-License-Identifier: BSD-3-Clause */
/* Someone off the path, who can forge any source address but sees none of our frames. */
#include "tests/protocol/liar.h"

#define FLOOD_FRAMES 10000

/* A whole message, which the receiver would deliver if the tag were right. */
static void forge_message(struct sim *s, unsigned int from, uint64_t tag,
			  const struct packet_header *header, uint32_t seq)
{
	const struct chunk chunk = { .type = RECORD_PARCEL, .count = 1, .seq = seq };
	uint8_t data[WIRE_HEADER_BYTES + RECORD_PARCEL_BYTES + ENTRY_HEAD_BYTES];

	entry_put_lead(wire_put_chunk(wire_put_header(data, tag, header), &chunk), 0, 0);
	forge(s, from, data, sizeof(data));
}

START_TEST(a_message_needs_every_bit_of_the_tag)
{
	struct sim *s = liars_world(NULL);
	struct liar *peer = liar_connect(s);

	for (unsigned int bit = 0; bit < 64; bit++)
		forge_message(s, peer->host, peer->tag ^ UINT64_C(1) << bit, &peer->header,
			      peer->seq);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_unknown_peer, 64);
	ck_assert_uint_eq(liar_peer(peer)->delivered, 0);
	forge_message(s, peer->host, peer->tag, &peer->header, peer->seq);
	ck_assert_uint_eq(liar_peer(peer)->delivered, 1);
	ops_destroy(s);
}
END_TEST

START_TEST(a_reset_needs_every_bit_of_the_tag)
{
	struct sim *s = liars_world(NULL);
	const struct liar *peer = liar_connect(s);
	const uint64_t tag = wire_cid(peer->handshake.to_id, peer->handshake.from_id);
	struct handshake reset = { .kind = HANDSHAKE_RESET, .version = WIRE_VERSION };

	for (unsigned int bit = 0; bit < 64; bit++) {
		reset.from_id = tag ^ UINT64_C(1) << bit;
		forge_handshake(s, peer->host, reset);
	}
	ck_assert(!liar_peer(peer)->ended);
	reset.from_id = tag;
	forge_handshake(s, peer->host, reset);
	ck_assert_int_eq(liar_peer(peer)->last.status, -ECONNRESET);
	ops_destroy(s);
}
END_TEST

/* The stranger has a good cookie, but for its own address. */
START_TEST(a_hello_in_a_peers_name_does_not_replace_it)
{
	struct sim *s = liars_world(NULL);
	const struct liar *stranger = liar_new(s);
	struct handshake hello = hello_from(7);

	forge_handshake(s, SIM_A, hello);
	forge_handshake(s, stranger->host, hello);
	hello.cookie = stranger->handshake.cookie;
	forge_handshake(s, SIM_A, hello);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_handshake, 1);
	ck_assert_uint_eq(sim_stats(s, SIM_B).peers_opened, 1);
	expect_others_flow(s);
	ops_destroy(s);
}
END_TEST

START_TEST(an_answer_to_a_connect_needs_every_bit_of_the_identifier)
{
	struct sim *s = liars_world(NULL);
	const struct liar *listener = liar_new(s);
	struct handshake answer = hello_from(7);

	ck_assert_int_eq(sim_start_connect(s, SIM_B, listener->host, NULL), 0);
	SIM_RUN_UNTIL(s, listener->heard_frames > 0, SIM_MS);

	const uint64_t id = listener->handshake.from_id;

	for (answer.kind = HANDSHAKE_RETRY; answer.kind <= HANDSHAKE_REFUSE; answer.kind++) {
		for (unsigned int bit = 0; bit < 64; bit++) {
			answer.to_id = id ^ UINT64_C(1) << bit;
			forge_handshake(s, listener->host, answer);
		}
	}
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_handshake, UINT64_C(3) * 64);
	ck_assert(!liar_peer(listener)->connected && !liar_peer(listener)->ended);
	answer.kind = HANDSHAKE_WELCOME;
	answer.to_id = id;
	forge_handshake(s, listener->host, answer);
	ck_assert(liar_peer(listener)->connected);
	ops_destroy(s);
}
END_TEST

/* Each kind of handshake in two versions, and a frame of no connection, at every length. */
START_TEST(no_answer_to_a_stranger_is_longer_than_what_drew_it)
{
	struct sim *s = liars_world(NULL);
	const struct liar *victim = liar_new(s);
	uint8_t data[2 * HANDSHAKE_BYTES] = { 0 };
	struct handshake hs = hello_from(7);

	for (unsigned int variant = 0; variant < 2 * (HANDSHAKE_RESET + 1); variant++) {
		hs.kind = (uint8_t)(variant / 2);
		hs.version = variant % 2;
		handshake_write(data, &hs);
		store64(data, hs.kind == 0 ? UINT64_MAX : 0);
		for (size_t len = 0; len <= sizeof(data); len++) {
			const struct liar before = *victim;

			forge(s, victim->host, data, len);
			ck_assert_uint_le(victim->heard_frames - before.heard_frames, 1);
			ck_assert_uint_le(victim->heard_bytes - before.heard_bytes,
					  len + WIRE_CRC_BYTES);
		}
	}

	const uint64_t answers = victim->heard_frames;

	ck_assert_uint_gt(answers, 0);
	sim_run_for(s, 20 * SIM_S);
	ck_assert_uint_eq(victim->heard_frames, answers);
	ops_destroy(s);
}
END_TEST

/* Or one forged frame would set two endpoints answering each other for ever. */
START_TEST(an_answer_draws_no_answer)
{
	struct sim *s = liars_world(NULL);
	const uint64_t before = sim_counters(s)->sent;
	struct handshake hs = hello_from(7);

	forge_message(s, SIM_A, UINT64_MAX, &(struct packet_header){ 0 }, 0);
	forge_handshake(s, SIM_A, hs);
	hs.version = 0;
	forge_handshake(s, SIM_A, hs);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_counters(s)->sent - before, 3);
	ops_destroy(s);
}
END_TEST

/* After a burst of 1,024 answers, there is one in each @period_ns. */
static void expect_answers_limited(struct sim *s, const struct liar *victim, uint64_t since_ns,
				   uint64_t period_ns)
{
	const uint64_t allowed = 1024 + (sim_now(s) - since_ns) / period_ns;

	ck_assert_uint_lt(allowed, FLOOD_FRAMES);
	ck_assert_uint_le(victim->heard_frames, allowed + 1);
	ck_assert_uint_ge(victim->heard_frames, allowed - 1);
}

START_TEST(a_flood_of_unknown_packets_draws_few_resets_and_stops_no_connect)
{
	struct sim *s = liars_world(NULL);
	struct liar *victim = liar_new(s);
	const uint64_t start_ns = sim_now(s);
	uint8_t packet[WIRE_HEADER_BYTES] = { 0 };

	for (uint64_t cid = 1; cid <= FLOOD_FRAMES; cid++) {
		store64(packet, cid);
		forge(s, victim->host, packet, sizeof(packet));
	}
	expect_answers_limited(s, victim, start_ns, 100 * SIM_US);
	ck_assert_uint_eq(sim_stats(s, SIM_B).resets_sent, victim->heard_frames);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_unknown_peer, FLOOD_FRAMES);

	forge_handshake(s, victim->host, hello_from(1));
	ck_assert_uint_eq(victim->handshake.kind, HANDSHAKE_RETRY);
	ops_destroy(s);
}
END_TEST

START_TEST(a_newcomer_gets_through_a_flood_of_hellos)
{
	struct sim *s = liars_world(NULL);
	const struct liar *victim = liar_new(s);
	const unsigned int newcomer = sim_add_host(s, NULL);
	uint64_t i = 0;

	/* Without some jitter, its tries would keep step with the limit. */
	sim_link(s, newcomer, SIM_B)->reordering = 1;
	for (; !sim_peer(s, newcomer, SIM_B)->connected; i++) {
		SIM_CHECK(s, i < 100 * FLOOD_FRAMES, "the newcomer is kept out");
		forge_handshake(s, victim->host, hello_from(i));
		sim_run_for(s, sim_random(s, SIM_US));
		if (i == FLOOD_FRAMES)
			ck_assert_int_eq(sim_start_connect(s, newcomer, SIM_B, NULL), 0);
	}
	ck_assert_uint_lt(victim->heard_frames, i - FLOOD_FRAMES / 10);
	ops_destroy(s);
}
END_TEST

START_TEST(a_flood_from_one_host_takes_no_answer_from_another)
{
	struct sim *s = liars_world(NULL);
	const struct liar *flooder = liar_new(s);
	const struct liar *other = liar_new(s);
	uint8_t packet[WIRE_HEADER_BYTES] = { 1 };
	uint64_t asked = 0;

	for (uint64_t i = 0; i < FLOOD_FRAMES; i++) {
		forge_handshake(s, flooder->host, hello_from(i));
		forge(s, flooder->host, packet, sizeof(packet));
		if (i % 499 == 0) {
			forge_handshake(s, other->host, hello_from(i));
			forge(s, other->host, packet, sizeof(packet));
			asked += 2;
		}
	}
	ck_assert_uint_lt(flooder->heard_frames, FLOOD_FRAMES + FLOOD_FRAMES / 2);
	ck_assert_uint_eq(other->heard_frames, asked);
	ops_destroy(s);
}
END_TEST

START_TEST(a_flood_of_hellos_takes_no_memory_and_stops_nobody)
{
	struct sim *s = liars_world(NULL);
	const struct liar *victim = liar_new(s);

	expect_others_flow(s);
	sim_run_for(s, SETTLE_NS);

	const struct endpoint_usage before = sim_usage(s, SIM_B);
	const uint64_t delivered = sim_delivered(s, SIM_B);
	const uint64_t start_ns = sim_now(s);

	for (uint64_t i = 0; i < FLOOD_FRAMES; i++) {
		struct handshake hello = hello_from(i);

		hello.cookie = (struct cookie){ i % 2 * sim_now(s), sim_random(s, UINT64_MAX) };
		forge_handshake(s, victim->host, hello);
		if (i % 10 == 0)
			ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, SMALL_BYTES, 0), 0);
	}
	expect_answers_limited(s, victim, start_ns, 4 * SIM_US);
	ck_assert_uint_eq(sim_delivered(s, SIM_B) - delivered, FLOOD_FRAMES / 10);
	ck_assert_uint_eq(sim_usage(s, SIM_B).peer_slots, before.peer_slots);
	ck_assert_uint_le(sim_usage(s, SIM_B).touched_bytes, before.touched_bytes + 64 * KIB);
	sim_run_for(s, SIM_MS);
	ck_assert(liar_peer(liar_connect(s))->connected);
	ops_destroy(s);
}
END_TEST

void add_strangers_tests(TCase *tc)
{
	tcase_add_test(tc, a_message_needs_every_bit_of_the_tag);
	tcase_add_test(tc, a_reset_needs_every_bit_of_the_tag);
	tcase_add_test(tc, a_hello_in_a_peers_name_does_not_replace_it);
	tcase_add_test(tc, an_answer_to_a_connect_needs_every_bit_of_the_identifier);
	tcase_add_test(tc, no_answer_to_a_stranger_is_longer_than_what_drew_it);
	tcase_add_test(tc, an_answer_draws_no_answer);
	tcase_add_test(tc, a_flood_of_unknown_packets_draws_few_resets_and_stops_no_connect);
	tcase_add_test(tc, a_newcomer_gets_through_a_flood_of_hellos);
	tcase_add_test(tc, a_flood_from_one_host_takes_no_answer_from_another);
	tcase_add_test(tc, a_flood_of_hellos_takes_no_memory_and_stops_nobody);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Large messages that the engine does not copy, since a device or the peer reads them in place. */
#include "tests/protocol/liar.h"

#define BUFFER_BYTES (400 * KIB)

static uint8_t buffer[BUFFER_BYTES];

/* Send a checked message from `buffer`, in entries of @entry_bytes. */
static void send_buffer(struct sim *s, size_t entry_bytes)
{
	struct sim_peer *peer = sim_peer(s, SIM_A, SIM_B);
	struct iovec iov[32];
	size_t count = 0;

	sim_fill(buffer, sizeof(buffer), peer->sent);
	for (size_t at = 0; at < sizeof(buffer); at += entry_bytes)
		iov[count++] =
			(struct iovec){ buffer + at, min_u64(entry_bytes, sizeof(buffer) - at) };
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), peer->handle, iov, count, peer->sent++, NULL,
				     SLUICE_COMPLETION),
			 0);
}

static void await_completion(struct sim *s)
{
	const struct sim_peer *peer = sim_peer(s, SIM_A, SIM_B);

	SIM_RUN_UNTIL(s, peer->completed == peer->sent && sim_delivered(s, SIM_B) == peer->sent,
		      SIM_S);
}

/* ---- Gathering ---- */

static struct sim *clear_pair(uint16_t datagram_bytes)
{
	return sim_connected_pair_with(
		NULL, &(struct sim_host_config){ .port.datagram_bytes = datagram_bytes,
						 .options.max_message_bytes = 4 * MIB,
						 .keys = "" });
}

START_TEST(only_long_chunks_and_very_large_messages_are_gathered)
{
	static const struct {
		size_t len;
		uint16_t datagram_bytes;
		bool is_gathered;
	} cases[] = { { MIB, 1472, false },
		      { 4 * MIB, 1472, true },
		      { 4 * MIB, 548, false },
		      { 64 * KIB, 8972, true } };
	struct sim *s = clear_pair(cases[_i].datagram_bytes);

	transfer(s, SIM_A, SIM_B, cases[_i].len, 1);
	if (cases[_i].is_gathered)
		ck_assert_uint_ge(sim_counters(s)->gathered,
				  cases[_i].len / cases[_i].datagram_bytes);
	else
		ck_assert_uint_eq(sim_counters(s)->gathered, 0);
	ck_assert_uint_eq(damaged_count(s, SIM_B), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(a_gather_list_of_any_shape_arrives_whole)
{
	struct sim *s = clear_pair(8972);

	for (size_t entry_bytes = 20 * KIB; entry_bytes < BUFFER_BYTES; entry_bytes += 54321) {
		send_buffer(s, entry_bytes);
		await_completion(s);
	}
	ck_assert_uint_gt(sim_counters(s)->gathered, 0);
	ck_assert_uint_eq(damaged_count(s, SIM_B), 0);
	sim_destroy(s);
}
END_TEST

/* ---- One copy ---- */

static struct sim *near_pair(bool a_reads, bool b_reads)
{
	struct sim *s = sim_create(&(struct sim_config){ .memory_link = true });

	sim_add_host(s, &(struct sim_host_config){ .port.reads_peers = a_reads });
	sim_add_host(s, &(struct sim_host_config){ .port.reads_peers = b_reads });
	sim_connect(s, SIM_A, SIM_B);
	return s;
}

static uint64_t resent_count(struct sim *s)
{
	return sim_peer_stats(s, SIM_A, SIM_B).traffic.retransmits;
}

START_TEST(a_large_message_is_read_in_place_only_if_both_sides_ask)
{
	struct sim *s = near_pair(_i & 1, _i & 2);

	transfer(s, SIM_A, SIM_B, 64 * KIB - 1, 1);
	transfer(s, SIM_A, SIM_B, MIB, 3);
	ck_assert_uint_eq(sim_counters(s)->read_bytes, _i == 3 ? 3 * MIB : 0);
	ck_assert_uint_eq(resent_count(s), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(references_and_copies_of_one_gather_list_fit_together)
{
	struct sim *s = near_pair(true, true);

	for (size_t entry_bytes = 20 * KIB; entry_bytes < BUFFER_BYTES; entry_bytes += 54321) {
		send_buffer(s, entry_bytes);
		await_completion(s);
	}
	ck_assert_uint_gt(sim_counters(s)->read_bytes, 0);
	ck_assert_uint_eq(resent_count(s), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(a_kernel_that_forbids_the_read_costs_only_the_first_message_a_resend)
{
	struct sim *s = near_pair(true, true);

	sim_port(s, SIM_B)->may_not_read = true;
	transfer(s, SIM_A, SIM_B, MIB, 1);

	const uint64_t resent = resent_count(s);

	ck_assert_uint_gt(sim_stats(s, SIM_B).drop_scattered, 0);
	transfer(s, SIM_A, SIM_B, MIB, 3);
	ck_assert_uint_eq(resent_count(s), resent);
	sim_destroy(s);
}
END_TEST

START_TEST(a_buffer_that_an_abort_gave_back_is_not_delivered)
{
	struct sim *s = near_pair(true, true);

	send_buffer(s, BUFFER_BYTES);
	SIM_RUN_UNTIL(s, sim_peer_stats(s, SIM_A, SIM_B).traffic.data_frames_sent > 1, SIM_MS);
	sim_set_mode(s, SIM_B, SIM_MANUAL);
	sim_run_for(s, SIM_RTT_NS);
	disconnect(s, SIM_A, SIM_B, 0, SLUICE_ABORT);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_A, SIM_B)->failed == 1, SIM_MS);
	memset(buffer, 0, sizeof(buffer));
	resume(s, SIM_B);
	expect_end(s, SIM_B, SIM_A, -ECONNRESET);
	ck_assert_uint_eq(sim_counters(s)->read_bytes, BUFFER_BYTES);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(a_reference_without_the_feature_is_malformed)
{
	struct sim *s = liars_world(NULL);
	struct liar *liar = liar_connect(s);
	const uint32_t seq = liar->seq;

	liar_announce(liar, OP_PLAIN, (struct op_hdr){ 0 }, 64 * KIB);
	liar_load(liar,
		  (struct chunk){ RECORD_REFERENCE, .seq = seq, .total_bytes = 64 * KIB,
				  .len_bytes = sizeof(struct reference) },
		  NULL);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_malformed, 1);
	liar_evict(liar);
	sim_destroy(s);
}
END_TEST

void add_borrowing_tests(TCase *tc)
{
	tcase_add_loop_test(tc, only_long_chunks_and_very_large_messages_are_gathered, 0, 4);
	tcase_add_test(tc, a_gather_list_of_any_shape_arrives_whole);
	tcase_add_loop_test(tc, a_large_message_is_read_in_place_only_if_both_sides_ask, 0, 4);
	tcase_add_test(tc, references_and_copies_of_one_gather_list_fit_together);
	tcase_add_test(tc, a_kernel_that_forbids_the_read_costs_only_the_first_message_a_resend);
	tcase_add_test(tc, a_buffer_that_an_abort_gave_back_is_not_delivered);
	tcase_add_test(tc, a_reference_without_the_feature_is_malformed);
}

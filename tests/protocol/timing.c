/* SPDX-License-Identifier: BSD-3-Clause */
/* When frames leave, and how many it takes. */
#include "tests/protocol/scenario.h"

static uint64_t frames_sent(struct sim *s, unsigned int host)
{
	return sim_stats(s, host).traffic.frames_sent;
}

START_TEST(message_leaves_in_the_call_that_sends_it)
{
	struct sim *s = sim_connected_pair();

	sim_set_mode(s, SIM_A, SIM_MANUAL);
	for (unsigned int i = 1; i <= 3; i++) {
		const uint64_t before = sim_counters(s)->sent;

		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 32, 0), 0);
		ck_assert_uint_eq(sim_counters(s)->sent, before + 1);
	}
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 3, SIM_RTT_NS / 2);
	sim_destroy(s);
}
END_TEST

START_TEST(more_waits_for_a_flush_a_poll_or_a_plain_send_to_any_peer)
{
	struct sim *s = star(NULL, NULL, 3);

	sim_set_mode(s, SIM_A, SIM_MANUAL);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 32, SLUICE_MORE), 0);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_C, 32, SLUICE_MORE), 0);
	sim_run_for(s, SIM_MS);
	ck_assert_uint_eq(sim_delivered(s, SIM_B) + sim_delivered(s, SIM_C), 0);

	if (_i == 0)
		ck_assert_int_eq(sluice_flush(sim_ep(s, SIM_A)), 0);
	else if (_i == 1)
		sim_poll(s, SIM_A);
	else
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_D, 32, 0), 0);
	sim_run_for(s, SIM_RTT_NS / 2);
	ck_assert_uint_eq(sim_delivered(s, SIM_B) + sim_delivered(s, SIM_C), 2);
	sim_destroy(s);
}
END_TEST

START_TEST(waiting_messages_share_a_frame_unless_told_not_to)
{
	struct sim *s = sim_connected_pair();
	const uint64_t before = frames_sent(s, SIM_A);

	for (unsigned int i = 0; i < 4; i++)
		ck_assert_int_eq(
			sim_send(s, SIM_A, SIM_B, 32, SLUICE_MORE | (_i == 1 ? SLUICE_NO_PACK : 0)),
			0);
	ck_assert_int_eq(sluice_flush(sim_ep(s, SIM_A)), 0);
	ck_assert_uint_eq(frames_sent(s, SIM_A) - before, _i == 1 ? 4 : 1);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 4, SIM_RTT_NS);
	sim_destroy(s);
}
END_TEST

START_TEST(messages_that_wait_for_credit_are_packed)
{
	struct sim *s = sim_connected_pair();

	for (unsigned int i = 0; i < 4000; i++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 32, SLUICE_QUEUE), 0);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 4000, SETTLE_NS);
	ck_assert_uint_lt(sim_stats(s, SIM_A).traffic.data_frames_sent, 4000 / 5);
	sim_destroy(s);
}
END_TEST

/* Answers each message with another, until *@arg of them have been sent. */
static void answer(struct sim *s, unsigned int host, const struct sluice_event *events,
		   size_t count, void *arg)
{
	const uint64_t *total = arg;

	sim_record(s, host, events, count, NULL);
	for (size_t i = 0; i < count; i++)
		if (events[i].type == SLUICE_EVENT_MESSAGE &&
		    sim_peer(s, host, 1 - host)->sent < *total)
			SIM_CHECK(s, sim_send(s, host, 1 - host, 32, SLUICE_QUEUE) == 0,
				  "no room to answer");
}

START_TEST(requests_and_responses_carry_the_acks)
{
	const unsigned int window = _i == 0 ? 1 : 16;
	struct sim *s = sim_connected_pair();
	uint64_t total = 10000;

	sim_set_handler(s, SIM_A, answer, &total);
	sim_set_handler(s, SIM_B, answer, &total);
	for (unsigned int i = 0; i < window; i++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 32, SLUICE_QUEUE), 0);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_A) == total, total * SIM_RTT_NS);

	const struct sluice_traffic a = sim_stats(s, SIM_A).traffic;
	const struct sluice_traffic b = sim_stats(s, SIM_B).traffic;
	const uint64_t frames = a.frames_sent + b.frames_sent;
	const uint64_t bare = a.bare_acks_sent + b.bare_acks_sent;

	printf("%u requests outstanding: %" PRIu64 " bare acks in %" PRIu64 " frames\n", window,
	       bare, frames);
	ck_assert_uint_lt(bare * 100, frames);
	ck_assert_uint_lt((frames - a.data_frames_sent - b.data_frames_sent) * 100, frames);
	sim_destroy(s);
}
END_TEST

/*
 * With its ack and credit. An immediate value and the checksum take room only where they are used.
 */
START_TEST(frame_of_a_32_byte_message_is_68_bytes)
{
	const bool has_imm = _i % 2 == 1;
	const struct sim_config config = { .memory_link = _i < 2 };
	struct sim *s = sim_connected_pair_with(&config, NULL);
	const uint64_t before = sim_stats(s, SIM_A).traffic.bytes_sent;
	const uint8_t data[32] = { 0 };
	const size_t crc_bytes = config.memory_link ? 0 : 4;

	ck_assert_int_eq(sluice_inject(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), data,
				       sizeof(data), has_imm, 0),
			 0);
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.bytes_sent - before,
			  68 + (has_imm ? 8 : 0) + (sim_is_sealed(s) ? 16 : crc_bytes));
	sim_destroy(s);
}
END_TEST

START_TEST(bare_ack_follows_when_there_is_no_data_to_ride_on)
{
	struct sim *s = sim_connected_pair();
	const uint64_t before = sim_stats(s, SIM_B).traffic.bare_acks_sent;

	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 32, SLUICE_COMPLETION), 0);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_A, SIM_B)->completed == 1, SIM_MS);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_B).traffic.bare_acks_sent, before + 1);
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.retransmits, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(clean_link_resends_next_to_nothing)
{
	struct flow streams[] = { { SIM_A, SIM_B, 32, 20000, SLUICE_NO_PACK },
				  { SIM_A, SIM_B, 4000, 3000, 0 },
				  { SIM_A, SIM_B, MIB, 10, 0 } };
	struct sim *s = sim_connected_pair();

	run_flows(s, &streams[_i], 1, SIM_S);
	sim_run_for(s, SETTLE_NS);

	const struct sluice_traffic traffic = sim_stats(s, SIM_A).traffic;

	printf("%zu-byte messages: %" PRIu64 " of %" PRIu64 " frames resent\n", streams[_i].len,
	       traffic.retransmits, traffic.frames_sent);
	ck_assert_uint_lt(traffic.retransmits * 1000, traffic.frames_sent);
	sim_destroy(s);
}
END_TEST

START_TEST(one_poll_finds_a_message_behind_500_acks)
{
	const struct sim_host_config hub = { .options.max_peers = 500 };
	struct sim *s = star(NULL, &hub, 500);
	const struct sluice_traffic before = sim_stats(s, SIM_A).traffic;

	sim_set_mode(s, SIM_A, SIM_MANUAL);
	for (unsigned int host = 1; host <= 500; host++)
		ck_assert_int_eq(sim_send(s, SIM_A, host, 32, 0), 0);
	sim_run_for(s, 2 * WIRE_LAZY_ACK_DELAY_NS);
	ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, 32, 0), 0);
	sim_run_for(s, SIM_RTT_NS);

	ck_assert_uint_eq(sim_poll(s, SIM_A), 1);
	ck_assert_uint_eq(sim_delivered(s, SIM_A), 1);

	const uint64_t read = sim_stats(s, SIM_A).traffic.frames_received - before.frames_received;

	printf("one poll read %" PRIu64 " frames to find its message\n", read);
	ck_assert_uint_ge(read, 501);
	sim_destroy(s);
}
END_TEST

void add_timing_tests(TCase *tc)
{
	tcase_add_test(tc, message_leaves_in_the_call_that_sends_it);
	tcase_add_loop_test(tc, more_waits_for_a_flush_a_poll_or_a_plain_send_to_any_peer, 0, 3);
	tcase_add_loop_test(tc, waiting_messages_share_a_frame_unless_told_not_to, 0, 2);
	tcase_add_test(tc, messages_that_wait_for_credit_are_packed);
	tcase_add_loop_test(tc, requests_and_responses_carry_the_acks, 0, 2);
	tcase_add_loop_test(tc, frame_of_a_32_byte_message_is_68_bytes, 0, 4);
	tcase_add_test(tc, bare_ack_follows_when_there_is_no_data_to_ride_on);
	tcase_add_loop_test(tc, clean_link_resends_next_to_nothing, 0, 3);
	tcase_add_test(tc, one_poll_finds_a_message_behind_500_acks);
}

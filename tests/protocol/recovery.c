/* SPDX-License-Identifier: BSD-3-Clause */
/* Loss, delay, wrapping counters and a path that narrows. */
#include "tests/protocol/scenario.h"

/* A pair whose round trip has been measured, and whose credit has grown. */
static struct sim *warm_pair(void)
{
	struct sim *s = sim_connected_pair();

	transfer(s, SIM_A, SIM_B, 1000, 200);
	sim_run_for(s, SIM_MS);
	return s;
}

START_TEST(lost_last_frame_is_repaired_within_a_millisecond)
{
	struct sim *s = warm_pair();

	sim_drop_next(s, SIM_A, SIM_B);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 100, 0), 0);
	sim_run_for(s, SIM_RTT_NS);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 200);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 201, SIM_MS);
	sim_destroy(s);
}
END_TEST

START_TEST(frame_lost_ahead_of_others_is_resent_alone_within_round_trips)
{
	struct sim *s = warm_pair();

	sim_drop_next(s, SIM_A, SIM_B);
	for (unsigned int i = 0; i < 8; i++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 100, 0), 0);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 208, 5 * SIM_RTT_NS);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.retransmits, 1);
	sim_destroy(s);
}
END_TEST

START_TEST(lost_ack_brings_no_second_delivery)
{
	struct sim *s = warm_pair();

	sim_drop_next(s, SIM_B, SIM_A);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 100, SLUICE_COMPLETION), 0);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_counters(s)->lost, 1);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->completed, 1);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 201);
	sim_destroy(s);
}
END_TEST

START_TEST(long_round_trip_is_not_taken_for_loss)
{
	const struct sim_config config = { .link.delay_ns = 20 * SIM_MS };
	struct sim *s = sim_connected_pair_with(&config, NULL);
	struct flow stream = { SIM_A, SIM_B, 1000, 2000, 0 };

	run_flows(s, &stream, 1, 10 * SIM_S);
	ck_assert_uint_le(sim_stats(s, SIM_A).traffic.retransmits, 2);
	ck_assert_uint_ge(sim_peer_stats(s, SIM_A, SIM_B).rtt_ns, 40 * SIM_MS);
	ck_assert_uint_le(sim_peer_stats(s, SIM_A, SIM_B).rtt_ns, 41 * SIM_MS);
	sim_destroy(s);
}
END_TEST

START_TEST(blackout_with_full_windows_keeps_polls_bounded_and_goodput_returns)
{
	enum {
		PEERS = 64
	};
	const struct sim_host_config hub = { .options.max_peers = PEERS };
	struct sim *s = star(NULL, &hub, PEERS);
	struct flow streams[PEERS];
	uint64_t outstanding = 0;

	for (unsigned int host = 1; host <= PEERS; host++)
		transfer(s, SIM_A, host, 1000, 300);
	sim_run_for(s, 4 * SIM_RTT_NS);
	sim_default_link(s)->down = true;
	for (unsigned int host = 1; host <= PEERS; host++) {
		outstanding += send_until_refused(s, SIM_A, host, 1000);
		streams[host - 1] = (struct flow){ SIM_A, host, 1000, 100, 0 };
	}
	ck_assert_uint_gt(outstanding, 2048);
	sim_run_for(s, 100 * SIM_MS);
	sim_heal(s);

	sim_set_mode(s, SIM_A, SIM_MANUAL);
	for (unsigned int i = 0; i < 20000; i++) {
		const uint64_t before = sim_counters(s)->sent;

		sim_poll(s, SIM_A);
		SIM_CHECK(s, sim_counters(s)->sent - before <= 1024,
			  "one poll sent more than a ring");
		sim_run_for(s, SIM_RTT_NS);
	}
	sim_set_mode(s, SIM_A, SIM_AUTO);
	run_flows(s, streams, PEERS, SETTLE_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_A).peers_failed, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(counters_wrap_under_loss_and_very_late_frames)
{
	static const uint32_t starts[] = { UINT32_MAX, UINT32_MAX - 100, INT32_MAX - 100,
					   UINT16_MAX - 100 };
	const struct sim_config config = { .seed = _i, .first_number = starts[_i] };
	struct sim *s = sim_connected_pair_with(&config, NULL);
	struct flow streams[] = { { SIM_A, SIM_B, 700, 3000, 0 },
				  { SIM_B, SIM_A, 70 * KIB, 120, 0 } };
	struct wiretap tap = { .verdict = SIM_DROP };

	sim_set_filter(s, tap_frames, &tap);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 700, 0), 0);
	sim_set_filter(s, NULL, NULL);
	ck_assert_uint_eq(tap.count, 1);
	sim_default_link(s)->loss = 0.03;
	run_flows(s, streams, 2, 10 * SIM_S);

	sim_heal(s);
	sim_release(s, tap.frames[0], 0);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_duplicate, 1);
	transfer(s, SIM_A, SIM_B, 700, 10);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 3011);
	sim_destroy(s);
}
END_TEST

START_TEST(mtu_shrinks_in_mid_stream)
{
	static const size_t lens[] = { 1400, 6000, 300 * KIB };
	struct sim *s = warm_pair();
	const uint64_t count = 2 * MIB / lens[_i];

	for (uint64_t i = 0; i < count; i++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, lens[_i], SLUICE_QUEUE), 0);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) > 200 + count / 4, SIM_S);
	sim_link(s, SIM_A, SIM_B)->loss = 0.05;
	sim_link(s, SIM_A, SIM_B)->datagram_bytes = DRIVER_MIN_DATAGRAM_BYTES;
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 200 + count, SIM_S);
	ck_assert_uint_gt(sim_counters(s)->too_large, 0);
	ck_assert_uint_eq(sim_peer_stats(s, SIM_A, SIM_B).datagram_bytes,
			  DRIVER_MIN_DATAGRAM_BYTES);
	sim_destroy(s);
}
END_TEST

START_TEST(peers_with_different_mtus_use_the_smaller)
{
	const struct sim_host_config jumbo = { .port.datagram_bytes = 8972 };
	struct sim *s = star(NULL, &jumbo, 1);

	transfer(s, SIM_A, SIM_B, 8000, 50);
	ck_assert_uint_eq(sim_peer_stats(s, SIM_A, SIM_B).datagram_bytes,
			  limits_of(s, SIM_B).datagram_bytes);
	sim_destroy(s);
}
END_TEST

START_TEST(reordering_alone_draws_few_resends)
{
	/* Within the wait for reordering, and at five times that, where late packets are resent. */
	static const struct {
		uint64_t reorder_ns;
		uint64_t most_per_mille;
	} cases[] = { { SIM_RTT_NS / 6, 0 }, { 5 * SIM_RTT_NS / 4, 100 } };
	struct sim *s = warm_pair();

	sim_link(s, SIM_A, SIM_B)->reordering = 0.1;
	sim_link(s, SIM_A, SIM_B)->reorder_ns = cases[_i].reorder_ns;
	transfer(s, SIM_A, SIM_B, 1000, 20000);

	const struct sluice_traffic traffic = sim_stats(s, SIM_A).traffic;

	ck_assert_uint_gt(sim_counters(s)->reordered, 1000);
	ck_assert_uint_le(traffic.retransmits * 1000,
			  traffic.data_frames_sent * cases[_i].most_per_mille);
	sim_destroy(s);
}
END_TEST

START_TEST(a_replayed_packet_is_no_sign_of_life_even_after_a_hole)
{
	struct sim *s = warm_pair();
	struct wiretap tap = { .verdict = SIM_PASS };

	sim_set_filter(s, tap_frames, &tap);
	transfer(s, SIM_A, SIM_B, 100, 1);
	sim_set_filter(s, NULL, NULL);
	sim_drop_next(s, SIM_A, SIM_B);
	for (unsigned int i = 0; i < 20; i++) {
		transfer(s, SIM_A, SIM_B, 100, 1);
		sim_run_for(s, SIM_MS);
	}

	const struct sluice_stats before = sim_stats(s, SIM_B);

	for (unsigned int i = 0; i < 5; i++) {
		sim_release(s, sim_frame_copy(s, tap.frames[0]), 0);
		sim_run_for(s, SIM_MS);
	}
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_duplicate, before.drop_duplicate + 5);
	ck_assert_uint_eq(sim_stats(s, SIM_B).traffic.frames_received,
			  before.traffic.frames_received);
	ck_assert_uint_eq(sim_stats(s, SIM_B).traffic.frames_sent, before.traffic.frames_sent);
	sim_destroy(s);
}
END_TEST

void add_recovery_tests(TCase *tc)
{
	tcase_add_loop_test(tc, reordering_alone_draws_few_resends, 0, 2);
	tcase_add_test(tc, a_replayed_packet_is_no_sign_of_life_even_after_a_hole);
	tcase_add_test(tc, lost_last_frame_is_repaired_within_a_millisecond);
	tcase_add_test(tc, frame_lost_ahead_of_others_is_resent_alone_within_round_trips);
	tcase_add_test(tc, lost_ack_brings_no_second_delivery);
	tcase_add_test(tc, long_round_trip_is_not_taken_for_loss);
	tcase_add_test(tc, blackout_with_full_windows_keeps_polls_bounded_and_goodput_returns);
	tcase_add_loop_test(tc, counters_wrap_under_loss_and_very_late_frames, 0, 4);
	tcase_add_loop_test(tc, mtu_shrinks_in_mid_stream, 0, 3);
	tcase_add_test(tc, peers_with_different_mtus_use_the_smaller);
}

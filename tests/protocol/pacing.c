/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Small windows: their pace, and the reports of incast that they raise. Only a host's scheduling
 * makes paces this far apart, so some of these set the state by hand.
 */
#include "tests/protocol/liar.h"

#include "core/endpoint.h"

START_TEST(a_wait_ends_though_pacing_has_been_switched_off)
{
	struct sim *s = sim_connected_pair();
	struct peer *peer = peers_by_handle(&sim_ep(s, SIM_A)->peers, handle_of(s, SIM_A, SIM_B));
	struct congestion *cc = &peer->conn.path.congestion;

	cc->pace = 0;
	cc->resume_ns = sim_now(s) + SIM_MS;
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 100, 0), 0);
	sim_run_for(s, SIM_MS / 2);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);
	sim_run_for(s, SIM_MS);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 1);
	sim_destroy(s);
}
END_TEST

START_TEST(a_slower_pace_stretches_a_wait_to_one_frame_at_most)
{
	const struct congestion_ends ends = { .packet_bytes = 1472, .rx_slots = 1024 };
	const struct congestion_signal slow = {
		.sent_ns = SIM_S, .acked_packets = 1, .delay_ns = SIM_MS, .min_rtt_ns = SIM_RTT_NS
	};
	const uint64_t now_ns = slow.sent_ns + slow.delay_ns;
	struct congestion cc;

	congestion_init(&cc, &ends);
	cc.packets = 2;
	cc.window_bytes = 2U * cc.packet_bytes;
	cc.tally.peak_bytes = cc.window_bytes;
	cc.pace = 1;
	cc.resume_ns = now_ns;
	congestion_on_ack(&cc, &slow, now_ns);
	ck_assert(cc.cwnd_low);
	ck_assert_uint_gt(cc.resume_ns, now_ns);
	/* The window is over a frame, so one takes less than a round trip and its dither. */
	ck_assert_uint_le(cc.resume_ns, now_ns + 2 * slow.delay_ns);
}
END_TEST

static void say_window_is_low(struct liar *liar)
{
	liar_load(liar,
		  (struct chunk){ RECORD_PARCEL, .marks = RECORD_URGENT | RECORD_SQUEEZED,
				  .count = 1, .seq = liar->seq - 1, .len_bytes = ENTRY_HEAD_BYTES },
		  NULL);
	sim_run_for(liar->sim, SIM_RTT_NS);
}

START_TEST(low_windows_are_incast_only_if_they_are_reported_together)
{
	struct sim *s = liars_world(NULL);
	struct liar *first = liar_connect(s);
	struct liar *second = liar_connect(s);

	say_window_is_low(first);
	sim_run_for(s, _i ? SIM_MS / 2 : 100 * SIM_MS);
	say_window_is_low(second);
	ck_assert_uint_eq(first->incast_reports, 0);
	ck_assert_uint_eq(second->incast_reports, _i);
	ops_destroy(s);
}
END_TEST

/* The window after three rounds on a path of 200 us, @quiet_ns after a report of incast. */
static uint32_t window_after_incast(uint64_t quiet_ns)
{
	const uint64_t rtt_ns = 200 * SIM_US;
	struct congestion cc;

	congestion_init(&cc, &(struct congestion_ends){ .packet_bytes = 1472, .rx_slots = 1024 });
	cc.tally.start_ns = SIM_S;
	congestion_on_incast(&cc, SIM_S);
	for (uint64_t i = 0, now_ns = SIM_S + quiet_ns; i < 3; i++, now_ns += rtt_ns) {
		const struct congestion_signal signal = { .sent_ns = now_ns,
							  .acked_packets = 8,
							  .delay_ns = rtt_ns,
							  .min_rtt_ns = rtt_ns };

		congestion_on_sent(&cc, cc.window_bytes, cc.window_bytes, now_ns);
		congestion_on_ack(&cc, &signal, now_ns + rtt_ns);
	}
	return cc.window_bytes / cc.packet_bytes;
}

START_TEST(a_sender_doubts_its_round_trip_only_while_incast_is_recent)
{
	ck_assert_uint_lt(window_after_incast(SIM_MS), 8);
	ck_assert_uint_eq(window_after_incast(2 * SIM_S), 48);
}
END_TEST

void add_pacing_tests(TCase *tc)
{
	tcase_add_loop_test(tc, low_windows_are_incast_only_if_they_are_reported_together, 0, 2);
	tcase_add_test(tc, a_sender_doubts_its_round_trip_only_while_incast_is_recent);
	tcase_add_test(tc, a_wait_ends_though_pacing_has_been_switched_off);
	tcase_add_test(tc, a_slower_pace_stretches_a_wait_to_one_frame_at_most);
}

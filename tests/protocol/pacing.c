/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A wait that was set under one pace must end under the next. Only a host's scheduling makes paces
 * this far apart, so these set the state by hand.
 */
#include "tests/protocol/scenario.h"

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
		.sent_ns = SIM_S, .acked_packets = 1, .delay_ns = SIM_MS, .base_ns = SIM_RTT_NS
	};
	const uint64_t now_ns = slow.sent_ns + slow.delay_ns;
	struct congestion cc;

	congestion_init(&cc, &ends);
	cc.window_bytes = 2U * cc.packet_bytes;
	cc.peak_bytes = cc.window_bytes;
	cc.pace = 1;
	cc.resume_ns = now_ns;
	congestion_on_ack(&cc, &slow, now_ns);
	ck_assert(cc.cwnd_low);
	ck_assert_uint_gt(cc.resume_ns, now_ns);
	/* The window is over a frame, so one takes less than a round trip and its dither. */
	ck_assert_uint_le(cc.resume_ns, now_ns + 2 * slow.delay_ns);
}
END_TEST

void add_pacing_tests(TCase *tc)
{
	tcase_add_test(tc, a_wait_ends_though_pacing_has_been_switched_off);
	tcase_add_test(tc, a_slower_pace_stretches_a_wait_to_one_frame_at_most);
}

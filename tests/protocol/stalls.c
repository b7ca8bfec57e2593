/* SPDX-License-Identifier: BSD-3-Clause */
/* A CPU that takes time, or is taken away, in the middle of a poll. */
#include "tests/protocol/scenario.h"
#include "tests/sim/switch.h"

#define MESSAGE_BYTES 1000

#define ONE_WAY_NS SIM_MS

static struct sim *distant_pair(void)
{
	struct sim *s = two_hosts(&(struct sim_config){ .link.delay_ns = ONE_WAY_NS }, NULL);

	sim_set_switch(s, &(struct sim_switch){ .gbit_per_s = 1, .buffer_bytes = MIB });
	sim_connect(s, SIM_A, SIM_B);
	return s;
}

/* How many messages SIM_A gets through in @duration_ns. */
static uint64_t flood_for(struct sim *s, uint64_t duration_ns)
{
	const uint64_t before = sim_delivered(s, SIM_B);

	for (const uint64_t end_ns = sim_now(s) + duration_ns; sim_now(s) < end_ns;) {
		send_until_refused(s, SIM_A, SIM_B, MESSAGE_BYTES);
		sim_run_for(s, 20 * SIM_US);
	}
	return sim_delivered(s, SIM_B) - before;
}

START_TEST(time_passes_inside_a_poll_and_the_world_runs_on)
{
	struct sim *s = sim_connected_pair();
	const uint64_t start_ns = sim_now(s);

	sim_set_mode(s, SIM_A, SIM_MANUAL);
	sim_cpu(s, SIM_A)->call_ns = SIM_RTT_NS;
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 100, SLUICE_COMPLETION | SLUICE_MORE), 0);
	ck_assert_uint_eq(sim_poll(s, SIM_A), 1);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->completed, 1);
	ck_assert_uint_ge(sim_now(s) - start_ns, 4 * SIM_RTT_NS);
	sim_destroy(s);
}
END_TEST

START_TEST(an_ack_that_comes_within_the_poll_that_sent_is_timed_after_it_came)
{
	struct sim *s = sim_connected_pair_with(&(struct sim_config){ .memory_link = _i }, NULL);

	sim_cpu(s, SIM_A)->call_ns = SIM_RTT_NS;
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 100, SLUICE_COMPLETION | SLUICE_MORE), 0);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_A, SIM_B)->completed == 1, SIM_MS);
	ck_assert_uint_ge(sim_peer_stats(s, SIM_A, SIM_B).min_rtt_ns, 2 * SIM_DELAY_NS);
	sim_destroy(s);
}
END_TEST

START_TEST(stalls_inside_polls_cost_neither_the_least_round_trip_nor_the_rate)
{
	struct sim *s = distant_pair();

	flood_for(s, 100 * SIM_MS);

	const uint64_t before = flood_for(s, 50 * SIM_MS);

	*sim_cpu(s, _i) =
		(struct sim_cpu){ .stall_chance = 0.002, .stall_ns = 8 * ONE_WAY_NS / 10 };
	while (sim_counters(s)->stalled_ns < 10 * ONE_WAY_NS)
		flood_for(s, SIM_MS);
	sim_heal(s);
	ck_assert_uint_ge(sim_peer_stats(s, SIM_A, SIM_B).min_rtt_ns, 2 * ONE_WAY_NS);
	flood_for(s, 20 * SIM_MS);
	ck_assert_uint_ge(flood_for(s, 50 * SIM_MS), before * 9 / 10);
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.retransmits, 0);
	sim_destroy(s);
}
END_TEST

void add_stalls_tests(TCase *tc)
{
	tcase_add_test(tc, time_passes_inside_a_poll_and_the_world_runs_on);
	tcase_add_loop_test(tc, an_ack_that_comes_within_the_poll_that_sent_is_timed_after_it_came,
			    0, 2);
	tcase_add_loop_test(tc, stalls_inside_polls_cost_neither_the_least_round_trip_nor_the_rate,
			    SIM_A, SIM_B + 1);
}

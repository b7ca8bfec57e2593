/* SPDX-License-Identifier: BSD-3-Clause */
/* Other tests lean on the simulator's faults, so each must really reach the engine. */
#include "tests/sim/sim.h"
#include "tests/support/suite.h"

#define MESSAGES 200

/* Returns the world, once A has got a stream of full frames through to B. */
static struct sim *stream(struct sim_link link, struct sim_port port)
{
	struct sim *s = sim_connected_pair_with(NULL, &(struct sim_host_config){ .port = port });

	*sim_link(s, SIM_A, SIM_B) = link;
	for (int i = 0; i < MESSAGES; i++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1200, SLUICE_QUEUE), 0);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == MESSAGES, SIM_S);
	sim_run_for(s, SIM_MS);
	return s;
}

START_TEST(a_frame_takes_the_delay_of_its_link)
{
	struct sim *s = sim_connected_pair();

	sim_link(s, SIM_A, SIM_B)->delay_ns = 7 * SIM_US;
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1, 0), 0);
	sim_run_for(s, 7 * SIM_US - 1);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);
	sim_run_for(s, 1);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 1);
	sim_destroy(s);
}
END_TEST

START_TEST(lost_frames_have_to_be_resent)
{
	struct sim *s = stream((struct sim_link){ .loss = 0.2 }, (struct sim_port){ 0 });

	ck_assert_uint_gt(sim_counters(s)->lost, MESSAGES / 10);
	ck_assert_uint_gt(sim_stats(s, SIM_A).traffic.retransmits, MESSAGES / 10);
	sim_destroy(s);
}
END_TEST

START_TEST(every_flipped_bit_is_caught)
{
	struct sim *s = stream((struct sim_link){ .corruption = 0.2 }, (struct sim_port){ 0 });

	ck_assert_uint_gt(sim_counters(s)->corrupted, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_checksum, sim_counters(s)->corrupted);
	sim_destroy(s);
}
END_TEST

START_TEST(every_duplicate_is_dropped)
{
	struct sim *s = stream((struct sim_link){ .duplication = 0.2 }, (struct sim_port){ 0 });

	ck_assert_uint_gt(sim_counters(s)->duplicated, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_duplicate, sim_counters(s)->duplicated);
	sim_destroy(s);
}
END_TEST

START_TEST(a_narrow_link_tells_the_route)
{
	struct sim *s = stream((struct sim_link){ .datagram_bytes = 600 }, (struct sim_port){ 0 });

	ck_assert_uint_gt(sim_counters(s)->too_large, 0);
	ck_assert_uint_eq(sim_peer_stats(s, SIM_A, SIM_B).datagram_bytes, 600);
	sim_destroy(s);
}
END_TEST

START_TEST(a_small_transmit_ring_stalls_the_engine)
{
	struct sim *s = stream((struct sim_link){ 0 },
			       (struct sim_port){ .tx_slots = 2, .free_delay_ns = 3 * SIM_US });

	ck_assert_uint_gt(sim_stats(s, SIM_A).transmit_stalls, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(a_full_receive_ring_drops)
{
	struct sim *s =
		sim_connected_pair_with(NULL, &(struct sim_host_config){ .port.rx_slots = 4 });

	for (int i = 0; i < 10; i++)
		sim_release(s, sim_frame_new(s, SIM_A, SIM_B, "junk", 4), 0);
	sim_run_for(s, SIM_POLL_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_device_rx, 6);
	sim_destroy(s);
}
END_TEST

START_TEST(a_kill_sends_nothing)
{
	struct sim *s = sim_connected_pair();
	const uint64_t sent = sim_counters(s)->sent;

	sim_restart(s, SIM_B);
	sim_run_for(s, SIM_MS);
	ck_assert_uint_eq(sim_counters(s)->sent, sent);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->ended);
	sim_destroy(s);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("world");
	TCase *tcase = tcase_create("faults");

	tcase_add_test(tcase, a_frame_takes_the_delay_of_its_link);
	tcase_add_test(tcase, lost_frames_have_to_be_resent);
	tcase_add_test(tcase, every_flipped_bit_is_caught);
	tcase_add_test(tcase, every_duplicate_is_dropped);
	tcase_add_test(tcase, a_narrow_link_tells_the_route);
	tcase_add_test(tcase, a_small_transmit_ring_stalls_the_engine);
	tcase_add_test(tcase, a_full_receive_ring_drops);
	tcase_add_test(tcase, a_kill_sends_nothing);
	suite_add_tcase(suite, tcase);
	return suite;
}

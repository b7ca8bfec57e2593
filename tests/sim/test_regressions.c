/* SPDX-License-Identifier: BSD-3-Clause */
/* Cases that the random test reaches only by luck, as timelines that no change of seeds loses. */
#include <errno.h>

#include "tests/sim/sim.h"
#include "tests/support/suite.h"

START_TEST(a_recall_waits_quietly_for_reserved_credit)
{
	struct sim *s = sim_connected_pair();
	const sluice_peer_t to_b = sim_peer(s, SIM_A, SIM_B)->handle;
	const sluice_peer_t to_a = sim_peer(s, SIM_B, SIM_A)->handle;
	const struct sluice_cost cap = { .sends = 1 };
	sluice_reservation_t reservations[4];
	struct sluice_credits credits;
	void *data;

	for (int i = 0; i < 4; i++)
		ck_assert_int_eq(sluice_reserve(sim_ep(s, SIM_A), to_b, 8, &data, &reservations[i]),
				 0);
	ck_assert_int_eq(sluice_peer_set_caps(sim_ep(s, SIM_B), to_a, NULL, &cap), 0);
	sim_run_for(s, SIM_MS);

	const uint64_t sent = sim_counters(s)->sent;

	sim_run_for(s, SIM_MS);
	ck_assert_uint_eq(sim_counters(s)->sent, sent);

	for (int i = 0; i < 4; i++)
		ck_assert_int_eq(sluice_abandon(sim_ep(s, SIM_A), reservations[i]), 0);
	sim_run_for(s, SIM_MS);
	ck_assert_int_eq(sluice_credits(sim_ep(s, SIM_A), to_b, &credits), 0);
	ck_assert_uint_eq(credits.sends, cap.sends);
	sim_destroy(s);
}
END_TEST

static enum sim_verdict repeat_late(struct sim *s, struct sim_frame *frame, void *arg)
{
	if (frame->from == SIM_C)
		sim_release(s, sim_frame_copy(s, frame), 10 * SIM_MS);
	return SIM_PASS;
}

START_TEST(a_refused_connect_stays_refused)
{
	struct sim *s =
		sim_connected_pair_with(NULL, &(struct sim_host_config){ .options.max_peers = 1 });

	sim_add_host(s, NULL);
	sim_set_filter(s, repeat_late, NULL);
	ck_assert_int_eq(sim_start_connect(s, SIM_C, SIM_B, NULL), 0);
	sim_run_for(s, SIM_MS);
	ck_assert_int_eq(sim_peer(s, SIM_C, SIM_B)->last.status, -EUSERS);

	ck_assert_int_eq(
		sluice_disconnect(sim_ep(s, SIM_A), sim_peer(s, SIM_A, SIM_B)->handle, 0, 0), 0);
	sim_run_for(s, 20 * SIM_MS);
	ck_assert(sim_peer(s, SIM_B, SIM_A)->ended);
	ck_assert(!sim_peer(s, SIM_B, SIM_C)->connected);
	sim_destroy(s);
}
END_TEST

START_TEST(a_tagged_message_that_was_probed_has_left)
{
	struct sim *s = sim_connected_pair();
	struct sluice_endpoint *a = sim_ep(s, SIM_A);
	const sluice_peer_t to_b = sim_peer(s, SIM_A, SIM_B)->handle;
	static char data[100000];
	const struct iovec iov = { data, sizeof(data) };
	struct sluice_match match;
	struct sluice_event event;

	ck_assert_int_eq(sluice_send_tagged(a, to_b, &iov, 1, 7, 0, NULL, SLUICE_COMPLETION), 0);
	sim_run_for(s, SIM_MS);
	ck_assert_int_eq(sluice_probe(sim_ep(s, SIM_B), SLUICE_ANY_PEER, 7, 0, &match, 0), 0);

	ck_assert_int_eq(sluice_disconnect(a, to_b, 0, SLUICE_ABORT), 0);
	ck_assert_int_eq(sluice_poll(a, &event, 1), 1);
	ck_assert_uint_eq(event.type, SLUICE_EVENT_SENT);
	ck_assert_int_eq(event.status, -ECONNABORTED);
	sim_destroy(s);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("regressions");
	TCase *tcase = tcase_create("engine");

	tcase_add_test(tcase, a_recall_waits_quietly_for_reserved_credit);
	tcase_add_test(tcase, a_refused_connect_stays_refused);
	tcase_add_test(tcase, a_tagged_message_that_was_probed_has_left);
	suite_add_tcase(suite, tcase);
	return suite;
}

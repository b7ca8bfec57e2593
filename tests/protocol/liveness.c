/* SPDX-License-Identifier: BSD-3-Clause */
/* Slow, paused, dead and restarted peers. */
#include "tests/protocol/scenario.h"

#define TIMEOUT_NS (100 * SIM_MS)

static const struct sim_host_config impatient = { .options.peer_timeout_ns = TIMEOUT_NS };

START_TEST(idle_peers_keep_each_other_alive)
{
	struct sim *s = sim_connected_pair_with(NULL, &impatient);
	const uint64_t frames = sim_counters(s)->sent;

	sim_run_for(s, 100 * TIMEOUT_NS);
	ck_assert_uint_lt(sim_counters(s)->sent - frames, 100 * 40);
	transfer(s, SIM_A, SIM_B, 10, 1);
	sim_destroy(s);
}
END_TEST

START_TEST(short_timeout_on_one_side_alone_is_no_failure)
{
	struct sim *s = sim_connected_pair();

	ck_assert_int_eq(
		sluice_peer_set_timeout(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), SIM_MS), 0);
	sim_run_for(s, SIM_S);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->ended);
	sim_kill(s, SIM_B);
	sim_run_for(s, 2 * SIM_MS);
	ck_assert(sim_peer(s, SIM_A, SIM_B)->ended);
	sim_destroy(s);
}
END_TEST

START_TEST(silence_is_failure_at_the_timeout)
{
	struct sim *s = sim_connected_pair_with(NULL, &impatient);

	transfer(s, SIM_B, SIM_A, 10, 1);
	sim_kill(s, SIM_B);
	if (_i == 1)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, 0), 0);
	sim_run_for(s, TIMEOUT_NS * 99 / 100);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->ended);
	sim_run_for(s, TIMEOUT_NS / 4);
	ck_assert(sim_peer(s, SIM_A, SIM_B)->ended);
	ck_assert_uint_eq(expect_end(s, SIM_A, SIM_B, -ETIMEDOUT).unacked, _i);
	ck_assert_uint_eq(sim_stats(s, SIM_A).peers_failed, 1);
	sim_destroy(s);
}
END_TEST

START_TEST(infinite_timeout_outlasts_an_hour_of_silence)
{
	const struct sim_host_config patient = { .options.peer_timeout_ns = SLUICE_FOREVER };
	struct sim *s = sim_connected_pair_with(NULL, &patient);

	sim_partition(s, SIM_A, SIM_B, true);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, 0), 0);
	sim_run_for(s, 3600 * SIM_S);
	sim_partition(s, SIM_A, SIM_B, false);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 1, 10 * SIM_S);
	sim_destroy(s);
}
END_TEST

START_TEST(slow_dead_and_healthy_peers_have_three_outcomes)
{
	enum {
		SLOW = SIM_B,
		DEAD = SIM_C,
		HEALTHY = SIM_D
	};
	struct sim *s = star(NULL, &impatient, 3);

	sim_set_mode(s, SLOW, SIM_PROGRESS);
	saturate(s, SIM_A, SLOW, 1000);
	sim_kill(s, DEAD);
	send_until_refused(s, SIM_A, DEAD, 1000);

	struct flow healthy = { .from = SIM_A, .to = HEALTHY, .len = 1000, .count = 1000 };

	run_flows(s, &healthy, 1, TIMEOUT_NS / 10);
	sim_run_for(s, 50 * TIMEOUT_NS);
	expect_end(s, SIM_A, DEAD, -ETIMEDOUT);
	ck_assert_int_eq(sim_send(s, SIM_A, DEAD, 1000, 0), -EPIPE);
	ck_assert_int_eq(sim_send(s, SIM_A, SLOW, 1000, 0), -EAGAIN);
	ck_assert_uint_eq(credits_of(s, SIM_A, SLOW).limit, SLUICE_LIMIT_RECEIVER);

	resume(s, SLOW);
	transfer(s, SIM_A, SLOW, 1000, 1);
	sim_destroy(s);
}
END_TEST

START_TEST(pause_shorter_than_the_timeout_fails_nothing)
{
	struct sim *s = sim_connected_pair_with(NULL, &impatient);

	transfer(s, SIM_B, SIM_A, 10, 1);
	sim_set_mode(s, SIM_B, SIM_MANUAL);
	send_until_refused(s, SIM_A, SIM_B, 1000);
	sim_run_for(s, TIMEOUT_NS * 9 / 10);
	sim_set_mode(s, SIM_B, SIM_AUTO);
	sim_run_for(s, 2 * TIMEOUT_NS);
	transfer(s, SIM_A, SIM_B, 1000, 1);
	ck_assert_uint_eq(sim_stats(s, SIM_A).peers_failed + sim_stats(s, SIM_B).peers_failed, 0);
	sim_destroy(s);
}
END_TEST

/* To the engine this is also a forward step of its clock. */
START_TEST(time_spent_not_polling_is_not_the_peers_silence)
{
	struct sim *s = sim_connected_pair_with(NULL, &impatient);

	sim_set_mode(s, SIM_A, SIM_MANUAL);
	sim_set_mode(s, SIM_B, SIM_MANUAL);
	sim_poll(s, SIM_A);
	sim_poll(s, SIM_B);
	sim_drop_next(s, SIM_A, SIM_B);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, 0), 0);
	sim_run_for(s, 1000 * TIMEOUT_NS);
	sim_set_mode(s, SIM_A, SIM_AUTO);
	sim_set_mode(s, SIM_B, SIM_AUTO);
	sim_run_for(s, 2 * TIMEOUT_NS);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 1);
	ck_assert_uint_eq(sim_stats(s, SIM_A).peers_failed + sim_stats(s, SIM_B).peers_failed, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(seldom_polled_endpoint_still_notices_a_dead_peer)
{
	struct sim *s = sim_connected_pair_with(NULL, &impatient);

	sim_set_mode(s, SIM_A, SIM_MANUAL);
	sim_kill(s, SIM_B);
	for (unsigned int i = 0; i < 200 && !sim_peer(s, SIM_A, SIM_B)->ended; i++) {
		sim_run_for(s, TIMEOUT_NS / 2);
		sim_poll(s, SIM_A);
	}
	ck_assert(sim_peer(s, SIM_A, SIM_B)->ended);
	sim_destroy(s);
}
END_TEST

START_TEST(restart_is_noticed_within_a_few_round_trips_of_a_send)
{
	struct sim *s = sim_connected_pair();

	sim_restart(s, SIM_B);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, SLUICE_COMPLETION), 0);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_A, SIM_B)->ended, 4 * SIM_RTT_NS);
	expect_end(s, SIM_A, SIM_B, -ECONNRESET);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->failed, 1);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);
	ck_assert_uint_gt(sim_stats(s, SIM_B).resets_sent, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(restarted_peer_that_connects_is_a_new_peer)
{
	struct sim *s = sim_connected_pair();
	const sluice_peer_t old = handle_of(s, SIM_A, SIM_B);

	sim_restart(s, SIM_B);
	ck_assert_int_eq(sim_start_connect(s, SIM_B, SIM_A, NULL), 0);

	const struct sluice_event last = expect_event(s, SIM_A, SLUICE_EVENT_DISCONNECTED);

	ck_assert_uint_eq(last.peer, old);
	ck_assert_int_eq(last.status, -ECONNRESET);
	ck_assert_uint_ne(expect_event(s, SIM_A, SLUICE_EVENT_INCOMING).peer, old);
	ck_assert_int_eq(sluice_inject(sim_ep(s, SIM_A), old, "", 0, 0, 0), -EPIPE);
	sim_destroy(s);
}
END_TEST

/* Passes handshakes, and what else is no longer than *@arg. */
static enum sim_verdict pass_small(struct sim *s, struct sim_frame *frame, void *arg)
{
	return frame->len_bytes <= *(const size_t *)arg || load64(frame->data) == 0 ? SIM_PASS
										    : SIM_DROP;
}

static void expect_stall(struct sim *s, unsigned int host, const char *words)
{
	const struct sluice_event last = expect_end(s, host, !host, -ECOMM);

	ck_assert_ptr_nonnull(memmem(last.data, last.len, words, strlen(words)));
	ck_assert_uint_eq(sim_stats(s, host).peers_failed, 1);
}

START_TEST(data_that_gets_nowhere_ends_both_sides_with_the_cause)
{
	static const size_t lens[] = { 400, 1400, 8 * KIB, MIB };
	const uint64_t timeout_ns = _i / 4 % 2 ? 10 * SIM_S : TIMEOUT_NS;
	const struct sim_host_config host = { .options.peer_timeout_ns = timeout_ns };
	struct sim *s = sim_connected_pair_with(NULL, &host);
	size_t most_bytes = _i < 8 ? 100 : 420;

	sim_default_link(s)->delay_ns = timeout_ns / 2000;
	transfer(s, SIM_A, SIM_B, 1000, 20);
	sim_run_for(s, 3 * timeout_ns);
	sim_set_filter(s, pass_small, &most_bytes);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, lens[_i % 4], 0), 0);
	sim_run_for(s, timeout_ns);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->ended);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_B, SIM_A)->ended, timeout_ns / 3);
	expect_stall(s, SIM_A, "our data");
	expect_stall(s, SIM_B, "its data");
	sim_destroy(s);
}
END_TEST

START_TEST(small_messages_that_arrive_do_not_hide_one_that_is_stuck)
{
	struct sim *s = sim_connected_pair_with(NULL, &impatient);
	const uint64_t start_ns = sim_now(s);
	size_t most_bytes = 300;

	sim_set_filter(s, pass_small, &most_bytes);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 400, 0), 0);
	while (sim_send(s, SIM_A, SIM_B, 1, SLUICE_QUEUE) == 0)
		sim_run_for(s, TIMEOUT_NS / 10);
	ck_assert_uint_lt(sim_now(s) - start_ns, 2 * TIMEOUT_NS);
	expect_stall(s, SIM_A, "our data");
	sim_destroy(s);
}
END_TEST

START_TEST(peer_that_sends_but_cannot_be_reached_is_a_stall)
{
	struct sim *s = sim_connected_pair();

	ck_assert_int_eq(
		sluice_peer_set_timeout(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), SIM_S), 0);
	sim_link(s, SIM_A, SIM_B)->down = true;
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, 0), 0);
	ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, 10, 0), 0);
	expect_stall(s, SIM_A, "drops all that we send");
	sim_destroy(s);
}
END_TEST

START_TEST(stall_reads_as_an_abort_to_a_peer_that_lacks_the_feature)
{
	struct sim *s = pair_with_old(SIM_B, &impatient);
	size_t most_bytes = 100;

	sim_set_filter(s, pass_small, &most_bytes);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, 0), 0);
	expect_stall(s, SIM_A, "our data");
	expect_end(s, SIM_B, SIM_A, -ECONNRESET);
	sim_destroy(s);
}
END_TEST

START_TEST(stall_outlasts_an_infinite_timeout_and_time_spent_not_polling)
{
	const struct sim_host_config host = { .options.peer_timeout_ns = SLUICE_FOREVER };
	struct sim *s = sim_connected_pair_with(NULL, &host);
	size_t most_bytes = 100;

	sim_default_link(s)->delay_ns = SIM_MS;
	if (_i == 1)
		ck_assert_int_eq(sluice_peer_set_timeout(sim_ep(s, SIM_A),
							 handle_of(s, SIM_A, SIM_B), TIMEOUT_NS),
				 0);
	sim_set_filter(s, pass_small, &most_bytes);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, 0), 0);
	sim_run_for(s, TIMEOUT_NS / 4);
	sim_set_mode(s, SIM_A, _i == 1 ? SIM_MANUAL : SIM_AUTO);
	sim_run_for(s, 20 * SIM_S);
	resume(s, SIM_A);
	sim_run_for(s, TIMEOUT_NS / 4);
	most_bytes = SIZE_MAX;
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 1, 10 * SIM_S);
	sim_destroy(s);
}
END_TEST

START_TEST(slow_or_lossy_path_that_delivers_is_no_stall)
{
	struct sim *s = sim_connected_pair_with(NULL, &impatient);

	sim_default_link(s)->delay_ns = TIMEOUT_NS / (_i == 0 ? 5 : 1000);
	sim_default_link(s)->loss = _i == 0 ? 0 : 0.3;

	const uint64_t start_ns = sim_now(s);

	while (sim_now(s) < start_ns + 20 * TIMEOUT_NS) {
		struct flow flow = { .from = SIM_A, .to = SIM_B, .len = 200 * KIB, .count = 1 };

		run_flows(s, &flow, 1, 1000 * SIM_S);
	}
	sim_destroy(s);
}
END_TEST

START_TEST(outage_that_ends_within_the_timeout_is_no_stall)
{
	struct sim *s = sim_connected_pair();

	sim_partition(s, SIM_A, SIM_B, true);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 8 * KIB, 0), 0);
	sim_run_for(s, 9700 * SIM_MS);
	sim_partition(s, SIM_A, SIM_B, false);
	sim_run_for(s, 20 * SIM_S);
	transfer(s, SIM_A, SIM_B, 1, 1);
	sim_destroy(s);
}
END_TEST

START_TEST(wait_for_room_or_for_a_receive_is_no_stall)
{
	struct sim *s = sim_connected_pair_with(NULL, &impatient);
	static uint8_t data[20 * KIB];
	const struct iovec iov = { data, sizeof(data) };

	sim_peer(s, SIM_B, SIM_A)->hold = true;
	ck_assert_int_eq(sluice_send_tagged(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), &iov, 1,
					    1, 0, NULL, SLUICE_COMPLETION),
			 0);
	for (unsigned int i = 0; i < 3; i++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, MIB, 0), 0);
	sim_run_for(s, 100 * TIMEOUT_NS);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->ended);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 1);
	sim_destroy(s);
}
END_TEST

void add_liveness_tests(TCase *tc)
{
	tcase_add_loop_test(tc, data_that_gets_nowhere_ends_both_sides_with_the_cause, 0, 16);
	tcase_add_test(tc, small_messages_that_arrive_do_not_hide_one_that_is_stuck);
	tcase_add_test(tc, peer_that_sends_but_cannot_be_reached_is_a_stall);
	tcase_add_test(tc, stall_reads_as_an_abort_to_a_peer_that_lacks_the_feature);
	tcase_add_loop_test(tc, stall_outlasts_an_infinite_timeout_and_time_spent_not_polling, 0,
			    2);
	tcase_add_loop_test(tc, slow_or_lossy_path_that_delivers_is_no_stall, 0, 2);
	tcase_add_test(tc, outage_that_ends_within_the_timeout_is_no_stall);
	tcase_add_test(tc, wait_for_room_or_for_a_receive_is_no_stall);
	tcase_add_test(tc, idle_peers_keep_each_other_alive);
	tcase_add_test(tc, short_timeout_on_one_side_alone_is_no_failure);
	tcase_add_loop_test(tc, silence_is_failure_at_the_timeout, 0, 2);
	tcase_add_test(tc, infinite_timeout_outlasts_an_hour_of_silence);
	tcase_add_test(tc, slow_dead_and_healthy_peers_have_three_outcomes);
	tcase_add_test(tc, pause_shorter_than_the_timeout_fails_nothing);
	tcase_add_test(tc, time_spent_not_polling_is_not_the_peers_silence);
	tcase_add_test(tc, seldom_polled_endpoint_still_notices_a_dead_peer);
	tcase_add_test(tc, restart_is_noticed_within_a_few_round_trips_of_a_send);
	tcase_add_test(tc, restarted_peer_that_connects_is_a_new_peer);
}

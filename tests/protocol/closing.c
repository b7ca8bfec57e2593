/* SPDX-License-Identifier: BSD-3-Clause */
/* How peers and endpoints end on purpose. */
#include "tests/protocol/scenario.h"

START_TEST(drain_delivers_what_both_sides_had_accepted)
{
	const struct sim_config config = { .seed = _i };
	struct sim *s = sim_connected_pair_with(&config, NULL);

	sim_default_link(s)->loss = _i == 0 ? 0 : 0.1;
	for (unsigned int i = 0; i < 50; i++) {
		const size_t len = i % 10 == 9 ? 100 * KIB : 700;

		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, len, SLUICE_QUEUE | SLUICE_COMPLETION),
				 0);
		ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, len, SLUICE_QUEUE | SLUICE_COMPLETION),
				 0);
	}
	disconnect(s, SIM_A, SIM_B, 42, 0);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1, SLUICE_QUEUE), -EPIPE);
	for (unsigned int host = SIM_A; host <= SIM_B; host++) {
		const struct sluice_event last = expect_end(s, host, 1 - host, 0);

		ck_assert_uint_eq(last.reason, 42);
		ck_assert_uint_eq(last.unacked, 0);
		ck_assert_uint_eq(sim_delivered(s, host), 50);
		ck_assert_uint_eq(sim_peer(s, host, 1 - host)->completed, 50);
	}
	sim_destroy(s);
}
END_TEST

/* Whichever single frame of the close is lost, and whether one side starts it or both do. */
static enum sim_verdict drop_nth(struct sim *s, struct sim_frame *frame, void *arg)
{
	int *countdown = arg;

	return (*countdown)-- == 0 ? SIM_DROP : SIM_PASS;
}

START_TEST(drain_ends_in_good_order_whichever_frame_is_lost)
{
	struct sim *s = sim_connected_pair();
	int countdown = _i / 2;

	sim_set_filter(s, drop_nth, &countdown);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, 0), 0);
	disconnect(s, SIM_A, SIM_B, 0, 0);
	if (_i % 2 == 1)
		disconnect(s, SIM_B, SIM_A, 0, 0);
	expect_end(s, SIM_A, SIM_B, 0);
	expect_end(s, SIM_B, SIM_A, 0);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 1);
	sim_destroy(s);
}
END_TEST

START_TEST(abort_tells_never_left_from_may_have_arrived)
{
	struct sim *s = sim_connected_pair();

	sim_partition(s, SIM_A, SIM_B, true);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, SLUICE_COMPLETION), 0);

	const uint64_t plain = send_until_refused(s, SIM_A, SIM_B, 1000);

	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, SLUICE_COMPLETION | SLUICE_QUEUE), 0);
	disconnect(s, SIM_A, SIM_B, 7, SLUICE_ABORT);
	ck_assert_int_eq(expect_event(s, SIM_A, SLUICE_EVENT_SENT).status, -ECONNABORTED);
	ck_assert_int_eq(expect_event(s, SIM_A, SLUICE_EVENT_SENT).status, -ECANCELED);

	const struct sluice_event last = expect_event(s, SIM_A, SLUICE_EVENT_DISCONNECTED);

	ck_assert_int_eq(last.status, -ECONNABORTED);
	ck_assert_uint_eq(last.reason, 7);
	ck_assert_uint_eq(last.unacked, plain);
	ck_assert_uint_eq(sim_poll(s, SIM_A), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(abort_reaches_the_peer_after_the_messages_that_it_has)
{
	struct sim *s = sim_connected_pair();

	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, SLUICE_COMPLETION), 0);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_A, SIM_B)->completed == 1, SIM_S);
	disconnect(s, SIM_A, SIM_B, 7, SLUICE_ABORT);
	sim_run_for(s, SETTLE_NS);
	ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, 1, 0), -EPIPE);
	ck_assert_uint_eq(expect_event(s, SIM_B, SLUICE_EVENT_MESSAGE).len, 10);

	const struct sluice_event last = expect_event(s, SIM_B, SLUICE_EVENT_DISCONNECTED);

	ck_assert_int_eq(last.status, -ECONNRESET);
	ck_assert_uint_eq(last.reason, 7);
	sim_destroy(s);
}
END_TEST

START_TEST(abort_in_the_middle_of_a_large_message_delivers_none_of_it)
{
	struct sim *s = sim_connected_pair();

	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, MIB, 0), 0);
	SIM_RUN_UNTIL(s, sim_stats(s, SIM_B).traffic.bytes_received > 20 * KIB, SIM_S);
	sim_link(s, SIM_A, SIM_B)->datagram_bytes = DRIVER_MIN_DATAGRAM_BYTES;
	disconnect(s, _i, 1 - _i, 0, SLUICE_ABORT);
	expect_end(s, 1 - _i, _i, -ECONNRESET);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->failed, 1);
	ck_assert_uint_eq(sim_usage(s, SIM_B).bulk_bytes, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(abort_ends_a_drain_that_takes_too_long)
{
	struct sim *s = sim_connected_pair();
	sluice_peer_t peer;

	sim_partition(s, SIM_A, SIM_B, true);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, 0), 0);
	disconnect(s, SIM_A, SIM_B, 0, 0);
	sim_run_for(s, SETTLE_NS);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->ended);
	ck_assert_int_eq(sluice_connect(sim_ep(s, SIM_A), sim_address(s, SIM_B), NULL, &peer),
			 -EBUSY);
	disconnect(s, SIM_A, SIM_B, 0, SLUICE_ABORT);
	ck_assert_uint_eq(expect_end(s, SIM_A, SIM_B, -ECONNABORTED).unacked, 1);
	sim_destroy(s);
}
END_TEST

START_TEST(close_lingers_until_lost_data_is_repaired)
{
	struct sim *s = sim_connected_pair();

	sim_drop_next(s, SIM_A, SIM_B);
	for (unsigned int i = 0; i < 100; i++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, SLUICE_QUEUE), 0);
	ck_assert_int_eq(sim_close(s, SIM_A, SIM_S), 0);
	expect_end(s, SIM_B, SIM_A, 0);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 100);
	sim_destroy(s);
}
END_TEST

START_TEST(close_gives_up_when_its_linger_is_over)
{
	struct sim *s = sim_connected_pair();
	const uint64_t linger_ns = _i * 50 * SIM_MS;
	const uint64_t start_ns = sim_now(s);

	sim_partition(s, SIM_A, SIM_B, true);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, 0), 0);
	ck_assert_int_eq(sim_close(s, SIM_A, linger_ns), -ETIMEDOUT);
	ck_assert_uint_ge(sim_now(s) - start_ns, linger_ns);
	ck_assert_uint_le(sim_now(s) - start_ns, linger_ns + SIM_MS);
	sim_destroy(s);
}
END_TEST

START_TEST(close_with_nothing_outstanding_needs_no_linger_and_tells_the_peer)
{
	struct sim *s = sim_connected_pair();

	transfer(s, SIM_A, SIM_B, 10, 1);
	sim_run_for(s, SETTLE_NS);
	ck_assert_int_eq(sim_close(s, SIM_A, 0), 0);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_B, SIM_A)->ended, SETTLE_NS);
	sim_destroy(s);
}
END_TEST

START_TEST(close_reports_a_loss_that_no_event_has)
{
	struct sim *s = sim_connected_pair();

	sim_restart(s, SIM_B);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, 0), 0);
	ck_assert_int_eq(sim_close(s, SIM_A, SIM_S), -EPIPE);
	sim_destroy(s);
}
END_TEST

/* Passes as many more packets from SIM_A as *@arg says. */
static enum sim_verdict pass_some(struct sim *s, struct sim_frame *frame, void *arg)
{
	unsigned int *left = arg;

	if (frame->from != SIM_A)
		return SIM_PASS;
	if (*left == 0)
		return SIM_DROP;
	--*left;
	return SIM_PASS;
}

START_TEST(unpacked_messages_each_have_their_own_outcome)
{
	struct sim *s = sim_connected_pair();
	const uint32_t flags = SLUICE_NO_PACK | SLUICE_MORE | (_i ? SLUICE_COMPLETION : 0);
	unsigned int passing = 4;

	sim_set_filter(s, pass_some, &passing);
	for (size_t len = 0; len < 10; len++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 20 + len / 3, flags), 0);
	sim_run_for(s, SIM_MS);
	disconnect(s, SIM_A, SIM_B, 0, SLUICE_ABORT);
	ck_assert_uint_eq(expect_end(s, SIM_A, SIM_B, -ECONNABORTED).unacked, _i ? 0 : 6);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->completed, _i ? 4 : 0);
	sim_destroy(s);
}
END_TEST

void add_closing_tests(TCase *tc)
{
	tcase_add_loop_test(tc, unpacked_messages_each_have_their_own_outcome, 0, 2);
	tcase_add_loop_test(tc, drain_delivers_what_both_sides_had_accepted, 0, 8);
	tcase_add_loop_test(tc, drain_ends_in_good_order_whichever_frame_is_lost, 0, 12);
	tcase_add_test(tc, abort_tells_never_left_from_may_have_arrived);
	tcase_add_test(tc, abort_reaches_the_peer_after_the_messages_that_it_has);
	tcase_add_loop_test(tc, abort_in_the_middle_of_a_large_message_delivers_none_of_it, 0, 2);
	tcase_add_test(tc, abort_ends_a_drain_that_takes_too_long);
	tcase_add_test(tc, close_lingers_until_lost_data_is_repaired);
	tcase_add_loop_test(tc, close_gives_up_when_its_linger_is_over, 0, 2);
	tcase_add_test(tc, close_with_nothing_outstanding_needs_no_linger_and_tells_the_peer);
	tcase_add_test(tc, close_reports_a_loss_that_no_event_has);
}

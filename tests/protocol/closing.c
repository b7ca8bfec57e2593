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

/* After some frames have passed, those from one host or from both are lost for a time. */
struct outage {
	int countdown;
	unsigned int from_mask;
	uint64_t length_ns;
	uint64_t until_ns;
};

#define OUTAGES (6 * 3 * 2)

static struct outage outage_numbered(int number)
{
	return (struct outage){ .countdown = number % 6,
				.from_mask = 1 + number / 6 % 3,
				.length_ns = number / 18 % 2 ? 9 * SIM_S : SIM_S };
}

static enum sim_verdict cut_for_a_time(struct sim *s, struct sim_frame *frame, void *arg)
{
	struct outage *outage = arg;

	if (outage->countdown-- == 0)
		outage->until_ns = sim_now(s) + outage->length_ns;
	return sim_now(s) < outage->until_ns && (outage->from_mask >> frame->from & 1) ? SIM_DROP
										       : SIM_PASS;
}

/* Whichever side has its last event first then stays, exits, or connects again at once. */
START_TEST(drain_ends_in_good_order_through_any_outage_within_the_timeout)
{
	struct sim *s = sim_connected_pair();
	struct outage outage = outage_numbered(_i);
	const int sequel = _i / OUTAGES % 3;

	transfer(s, SIM_A, SIM_B, 10, 1);
	sim_run_for(s, SETTLE_NS);
	sim_set_filter(s, cut_for_a_time, &outage);
	disconnect(s, SIM_A, SIM_B, 42, 0);
	if (_i / OUTAGES >= 3)
		disconnect(s, SIM_B, SIM_A, 42, 0);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_A, SIM_B)->ended || sim_peer(s, SIM_B, SIM_A)->ended,
		      20 * SIM_S);

	const unsigned int first = sim_peer(s, SIM_A, SIM_B)->ended ? SIM_A : SIM_B;
	const struct sim_peer *other = sim_peer(s, !first, first);

	ck_assert_uint_eq(expect_end(s, first, !first, 0).reason, 42);
	if (sequel == 1)
		ck_assert_int_eq(sim_close(s, first, 0), 0);
	if (sequel == 2)
		ck_assert_int_eq(sim_start_connect(s, first, !first, NULL), 0);
	if (!other->ended) {
		struct sluice_event last;

		sim_set_mode(s, !first, SIM_MANUAL);
		for (int left = 20000; sluice_poll(sim_ep(s, !first), &last, 1) == 0; left--) {
			SIM_CHECK(s, left > 0, "the other side never ended");
			sim_run_for(s, SIM_MS);
		}
		sim_record(s, !first, &last, 1, NULL);
	}
	ck_assert_uint_eq(expect_end(s, !first, first, 0).reason, 42);
	sim_destroy(s);
}
END_TEST

/* The peer is idle, or has begun to drain. */
START_TEST(close_tells_the_peer_through_any_outage_within_its_linger)
{
	struct sim *s = sim_connected_pair();
	struct outage outage = outage_numbered(_i);

	sim_set_filter(s, cut_for_a_time, &outage);
	if (_i >= OUTAGES) {
		disconnect(s, SIM_B, SIM_A, 0, 0);
		sim_run_for(s, SIM_RTT_NS * 3 / 4);
	}
	ck_assert_int_eq(sim_close(s, SIM_A, SLUICE_FOREVER), 0);
	expect_end(s, SIM_B, SIM_A, 0);
	ck_assert_uint_lt(sim_counters(s)->sent, 500);
	sim_destroy(s);
}
END_TEST

START_TEST(infinite_timeout_does_not_keep_an_orderly_end_waiting_for_ever)
{
	const struct sim_host_config patient = { .options.peer_timeout_ns = SLUICE_FOREVER };
	struct sim *s = sim_connected_pair_with(NULL, &patient);

	disconnect(s, SIM_A, SIM_B, 0, 0);
	sim_run_for(s, SIM_RTT_NS * 3 / 4);
	sim_kill(s, SIM_A);
	if (_i == 0)
		expect_end(s, SIM_B, SIM_A, 0);
	else
		ck_assert_int_eq(sim_close(s, SIM_B, SLUICE_FOREVER), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(abort_restart_or_cut_during_a_drain_is_no_orderly_close)
{
	struct sim *s = sim_connected_pair();

	sim_link(s, SIM_B, SIM_A)->down = true;
	ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, 10, 0), 0);
	disconnect(s, SIM_A, SIM_B, 0, 0);
	sim_run_for(s, SETTLE_NS);
	if (_i == 0)
		disconnect(s, SIM_B, SIM_A, 0, SLUICE_ABORT);
	if (_i == 1)
		sim_restart(s, SIM_B);
	sim_run_for(s, SIM_S);
	sim_partition(s, SIM_A, SIM_B, _i == 2);
	expect_end(s, SIM_A, SIM_B, _i == 2 ? -ETIMEDOUT : -ECONNRESET);
	sim_destroy(s);
}
END_TEST

START_TEST(drain_ends_in_good_order_with_a_peer_that_lacks_the_feature)
{
	struct sim *s = pair_with_old(_i, NULL);

	disconnect(s, SIM_A, SIM_B, 0, 0);
	expect_end(s, SIM_A, SIM_B, 0);
	ck_assert(sim_peer(s, SIM_B, SIM_A)->ended);
	expect_end(s, SIM_B, SIM_A, 0);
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
	tcase_add_loop_test(tc, drain_ends_in_good_order_through_any_outage_within_the_timeout, 0,
			    6 * OUTAGES);
	tcase_add_loop_test(tc, close_tells_the_peer_through_any_outage_within_its_linger, 0,
			    2 * OUTAGES);
	tcase_add_loop_test(tc, infinite_timeout_does_not_keep_an_orderly_end_waiting_for_ever, 0,
			    2);
	tcase_add_loop_test(tc, abort_restart_or_cut_during_a_drain_is_no_orderly_close, 0, 3);
	tcase_add_loop_test(tc, drain_ends_in_good_order_with_a_peer_that_lacks_the_feature, 0, 2);
	tcase_add_test(tc, abort_tells_never_left_from_may_have_arrived);
	tcase_add_test(tc, abort_reaches_the_peer_after_the_messages_that_it_has);
	tcase_add_loop_test(tc, abort_in_the_middle_of_a_large_message_delivers_none_of_it, 0, 2);
	tcase_add_test(tc, abort_ends_a_drain_that_takes_too_long);
	tcase_add_test(tc, close_lingers_until_lost_data_is_repaired);
	tcase_add_loop_test(tc, close_gives_up_when_its_linger_is_over, 0, 2);
	tcase_add_test(tc, close_with_nothing_outstanding_needs_no_linger_and_tells_the_peer);
	tcase_add_test(tc, close_reports_a_loss_that_no_event_has);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* What becomes of receives, tagged messages and accesses when a peer ends. */
#include "tests/protocol/ops.h"

/* End the connection in one of three ways, and run until both sides know. */
static void sever(struct sim *s, int way)
{
	if (way == 2)
		sim_partition(s, SIM_A, SIM_B, true);
	else
		disconnect(s, way, !way, 0, SLUICE_ABORT);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_A, SIM_B)->ended && sim_peer(s, SIM_B, SIM_A)->ended,
		      60 * SIM_S);
}

static void expect_failed(const struct op *op, int status)
{
	ck_assert_uint_ne(op->turn, 0);
	ck_assert_int_eq(op->event.status, status);
}

START_TEST(receives_from_the_peer_fail_before_its_last_event_and_others_stay)
{
	struct sim *s = ops_pair();
	const unsigned int other = ops_add_sender(s);
	const struct op *named[] = { post_tag(s, 1, 8), post(s, sender_of(s), 0, ANY_TAG, 8) };
	const struct op *any = post(s, SLUICE_ANY_PEER, 1, 0, 8);

	sever(s, _i);
	for (size_t i = 0; i < COUNT_OF(named); i++)
		expect_failed(named[i], -EPIPE);
	ck_assert_int_eq(try_post(s, sender_of(s), 1, 0, op_sink(8)), -EPIPE);
	ck_assert_int_eq(try_send(s, SIM_A, op_source(1, 8), 0), -EPIPE);
	ck_assert_int_eq(try_access(s, SLUICE_OP_GET, op_sink(8), 1, 0, 0), -EPIPE);
	expect_delivery(s, any, send_from(s, other, 1, 8));
	ops_destroy(s);
}
END_TEST

START_TEST(whole_messages_outlast_their_peer_and_announced_ones_do_not)
{
	struct sim *s = ops_pair();
	const struct op *whole[] = { send_tag(s, 1, 8 * KIB), send_tag(s, 2, 0) };
	const struct op *waiting = send_ahead(s, 3, LARGE_BYTES);
	struct sluice_match match;

	sever(s, _i);
	expect_failed(waiting, -ECONNABORTED);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched, 2);
	ck_assert_int_eq(sluice_probe(sim_ep(s, SIM_B), SLUICE_ANY_PEER, 3, 0, &match, 0), -ENOMSG);
	ck_assert_int_eq(sluice_probe(sim_ep(s, SIM_B), sender_of(s), 3, 0, &match, 0), -EPIPE);
	ck_assert_int_eq(sluice_probe(sim_ep(s, SIM_B), sender_of(s), 1, 0, &match, 0), 0);
	collect(s, whole[0]);
	expect_delivery(s, post(s, SLUICE_ANY_PEER, 0, ANY_TAG, 8), whole[1]);
	ops_destroy(s);
}
END_TEST

START_TEST(a_whole_message_does_not_stand_in_for_a_lost_one_before_it)
{
	struct sim *s = ops_pair();

	send_tag(s, 1, LARGE_BYTES);

	const struct op *whole = send_ahead(s, 1, SMALL_BYTES);

	send_ahead(s, 1, LARGE_BYTES);
	sever(s, _i);
	sim_run_for(s, SETTLE_NS);
	await_op(s, post_tag(s, 1, LARGE_BYTES), -ECONNABORTED);
	collect(s, whole);
	ck_assert_int_eq(try_post(s, sender_of(s), 1, 0, op_sink(8)), -EPIPE);
	ops_destroy(s);
}
END_TEST

START_TEST(message_of_an_earlier_connection_is_not_from_the_next)
{
	const struct sluice_options two = { .max_peers = 2 };
	struct sim *s = ops_pair_with(NULL, &two, &two);
	const sluice_peer_t earlier = sender_of(s);
	const struct op *old = send_ahead(s, 1, 8);

	for (int i = 0; i < 4; i++) {
		sever(s, 0);
		sim_run_for(s, SETTLE_NS);
		sim_connect(s, SIM_A, SIM_B);
		collect(s, send_ahead(s, 1, 8));
	}
	expect_delivery(s, post(s, earlier, 1, 0, 8), old);
	ops_destroy(s);
}
END_TEST

static void await_flow(struct sim *s)
{
	SIM_RUN_UNTIL(s, sim_counters(s)->sent > 200, SIM_S);
}

START_TEST(message_that_is_cut_off_fails_at_both_ends)
{
	struct sim *s = ops_pair();
	const struct op *send = send_tag(s, 1, HUGE_BYTES);
	struct op *receive = post(s, SLUICE_ANY_PEER, 1, 0, HUGE_BYTES);

	await_flow(s);
	sever(s, _i);
	expect_failed(send, -ECONNABORTED);
	expect_failed(receive, -ECONNABORTED);
	ck_assert_uint_eq(receive->event.len, 0);
	ck_assert_uint_eq(receive->event.message_len, HUGE_BYTES);
	ck_assert_uint_eq(receive->event.peer, sender_of(s));
	op_free_buffer(receive);
	sim_run_for(s, SETTLE_NS);
	ops_destroy(s);
}
END_TEST

START_TEST(access_that_is_cut_off_fails_and_raises_no_event)
{
	const enum sluice_op kind = _i % 2 ? SLUICE_OP_PUT : SLUICE_OP_GET;
	struct sim *s = ops_pair();
	const struct op *region = region_new(s, HUGE_BYTES, BOTH_RIGHTS);
	struct op *op = start_access(s, kind, region->tag, 0, HUGE_BYTES, SLUICE_NOTIFY);

	await_flow(s);
	sever(s, _i / 2);
	expect_failed(op, -ECONNABORTED);
	op_free_buffer(op);
	expect_pending(s, region);
	ck_assert_int_eq(sluice_deregister(sim_ep(s, SIM_B), region->tag), 0);
	ops_destroy(s);
}
END_TEST

START_TEST(drain_finishes_what_was_accepted)
{
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const struct op *region = region_new(s, LARGE_BYTES, BOTH_RIGHTS);
	const struct op *send = send_tag(s, 1, LARGE_BYTES);
	const struct op *put = start_access(s, SLUICE_OP_PUT, region->tag, 0, LARGE_BYTES, 0);
	const struct op *get = start_access(s, SLUICE_OP_GET, region->tag, 0, LARGE_BYTES, 0);

	disconnect(s, _i, !_i, 0, 0);
	expect_pending(s, send);
	collect(s, send);
	expect_end(s, SIM_A, SIM_B, 0);
	expect_end(s, SIM_B, SIM_A, 0);
	await_op(s, send, 0);
	await_op(s, put, 0);
	await_op(s, get, 0);
	ck_assert(memcmp(get->iov.iov_base, put->iov.iov_base, LARGE_BYTES) == 0);
	ops_destroy(s);
}
END_TEST

START_TEST(close_waits_for_a_message_that_nothing_matches_and_says_so)
{
	struct sim *s = ops_pair();
	const struct op *small = send_tag(s, 1, SMALL_BYTES);

	send_tag(s, 2, _i == 0 ? SMALL_BYTES : LARGE_BYTES);
	ck_assert_int_eq(sim_close(s, SIM_A, SETTLE_NS), _i == 0 ? 0 : -ETIMEDOUT);
	sim_run_for(s, SETTLE_NS);
	collect(s, small);
	ops_destroy(s);
}
END_TEST

void add_parting_tests(TCase *tc)
{
	tcase_add_loop_test(tc, receives_from_the_peer_fail_before_its_last_event_and_others_stay,
			    0, 3);
	tcase_add_loop_test(tc, whole_messages_outlast_their_peer_and_announced_ones_do_not, 0, 3);
	tcase_add_loop_test(tc, a_whole_message_does_not_stand_in_for_a_lost_one_before_it, 0, 3);
	tcase_add_test(tc, message_of_an_earlier_connection_is_not_from_the_next);
	tcase_add_loop_test(tc, message_that_is_cut_off_fails_at_both_ends, 0, 3);
	tcase_add_loop_test(tc, access_that_is_cut_off_fails_and_raises_no_event, 0, 6);
	tcase_add_loop_test(tc, drain_finishes_what_was_accepted, 0, 2);
	tcase_add_loop_test(tc, close_waits_for_a_message_that_nothing_matches_and_says_so, 0, 2);
}

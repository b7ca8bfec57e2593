/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice_probe() and claims. */
#include "tests/protocol/ops.h"

/* Enough to open the windows, so that a host can go on sending while it hears nothing. */
#define WARM_COUNT 2000

static int try_probe(struct sim *s, sluice_peer_t peer, uint64_t tag)
{
	struct sluice_match match;

	return sluice_probe(sim_ep(s, SIM_B), peer, tag, 0, &match, 0);
}

/* One probe for any tag must find @send. Returns the claim. */
static sluice_message_t expect_match(struct sim *s, const struct op *send, uint32_t flags)
{
	struct sluice_match match;

	ck_assert_int_eq(sluice_probe(sim_ep(s, SIM_B), SLUICE_ANY_PEER, 0, ANY_TAG, &match, flags),
			 0);
	ck_assert_uint_eq(match.peer, sender_of(s));
	ck_assert_uint_eq(match.tag, send->tag);
	ck_assert_uint_eq(match.imm, send->imm);
	ck_assert_uint_eq(match.len, send->iov.iov_len);
	ck_assert((match.claim != 0) == (flags == SLUICE_CLAIM));
	return match.claim;
}

static int try_claimed(struct sim *s, sluice_message_t claim, struct op *receive)
{
	return sluice_recv_claimed(sim_ep(s, SIM_B), claim, &receive->iov, 1, receive);
}

START_TEST(probe_describes_the_next_message_and_leaves_it)
{
	struct sim *s = ops_pair();
	struct sluice_match match;

	ck_assert_int_eq(try_probe(s, SLUICE_ANY_PEER, 5), -ENOMSG);
	ck_assert_int_eq(sluice_peer_set_user(sim_ep(s, SIM_B), sender_of(s), s), 0);

	const struct op *first = send_tag(s, 5, lengths[_i]);
	const struct op *second = send_ahead(s, 4, 8);

	expect_match(s, first, 0);
	expect_match(s, first, 0);
	ck_assert_int_eq(try_probe(s, sender_of(s), 6), -ENOMSG);
	ck_assert_int_eq(sluice_probe(sim_ep(s, SIM_B), sender_of(s), 4, 0, &match, 0), 0);
	ck_assert_uint_eq(match.imm, second->imm);
	ck_assert_ptr_eq(match.user, s);
	collect(s, first);
	expect_match(s, second, 0);
	ops_destroy(s);
}
END_TEST

START_TEST(probe_does_not_see_what_a_receive_has_taken)
{
	struct sim *s = ops_pair();
	const struct op *receive = post_tag(s, 1, LARGE_BYTES);

	sim_set_mode(s, SIM_B, SIM_MANUAL);

	const struct op *send = send_ahead(s, 1, lengths[_i]);

	ck_assert_int_eq(try_probe(s, sender_of(s), 1), -ENOMSG);
	resume(s, SIM_B);
	expect_delivery(s, receive, send);
	ops_destroy(s);
}
END_TEST

START_TEST(one_probe_finds_a_message_behind_hundreds_of_acks)
{
	struct sim *s = ops_pair();

	transfer(s, SIM_B, SIM_A, 1000, WARM_COUNT);
	sim_run_for(s, SIM_MS);
	sim_set_mode(s, SIM_B, SIM_MANUAL);

	const uint64_t acks = sim_stats(s, SIM_A).traffic.bare_acks_sent;

	for (int i = 0; i < 500; i++) {
		ck_assert_int_eq(inject_checked(s, SIM_B, SIM_A, 8, 0), 0);
		sim_run_for(s, 50 * SIM_US);
	}
	ck_assert_uint_ge(sim_stats(s, SIM_A).traffic.bare_acks_sent - acks, 300);

	const struct op *send = send_tag(s, 1, 8);

	sim_run_for(s, SIM_RTT_NS);
	expect_match(s, send, 0);
	ops_destroy(s);
}
END_TEST

START_TEST(one_probe_finds_a_message_behind_unpolled_events_and_takes_none)
{
	struct sim *s = ops_pair();

	transfer(s, SIM_A, SIM_B, 1000, WARM_COUNT);
	sim_run_for(s, SIM_RTT_NS);
	sim_set_mode(s, SIM_B, _i == 0 ? SIM_MANUAL : SIM_PROGRESS);
	for (int i = 0; i < 100; i++)
		ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, 8, 0), 0);
	expect_match(s, send_ahead(s, 1, 8), 0);
	resume(s, SIM_B);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), WARM_COUNT + 100);
	ops_destroy(s);
}
END_TEST

START_TEST(probe_keeps_received_messages_and_credit_valid)
{
	struct sim *s = ops_pair();

	ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, 1000, 0), 0);

	const struct sluice_event event = expect_event(s, SIM_B, SLUICE_EVENT_MESSAGE);
	const struct sluice_credits before = credits_of(s, SIM_B, SIM_A);

	for (int i = 0; i < 5; i++) {
		ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, 1000, 0), 0);
		sim_run_for(s, SIM_MS);
		ck_assert_int_eq(try_probe(s, sender_of(s), 1), -ENOMSG);
	}
	ck_assert(sim_matches(event.data, 1000, 0));
	ck_assert_uint_ge(credits_of(s, SIM_B, SIM_A).sends, before.sends);
	ck_assert_uint_ge(credits_of(s, SIM_B, SIM_A).bytes, before.bytes);
	ops_destroy(s);
}
END_TEST

START_TEST(claimed_message_is_for_its_claim_alone_and_once)
{
	struct sim *s = ops_pair();
	const struct op *first = send_tag(s, 1, lengths[_i]);
	const struct op *second = send_ahead(s, 1, 8);
	const sluice_message_t claim = expect_match(s, first, SLUICE_CLAIM);
	struct op *receive = op_sink(lengths[_i]);

	expect_match(s, second, 0);
	collect(s, second);
	expect_pending(s, post_tag(s, 1, LARGE_BYTES));
	ck_assert_int_eq(sluice_release(sim_ep(s, SIM_B), claim), -EBADF);
	ck_assert_int_eq(try_claimed(s, claim, receive), 0);
	ck_assert_int_eq(try_claimed(s, claim, receive), -EBADF);
	expect_delivery(s, receive, first);

	/* The next message is likely to take its place. */
	expect_match(s, send_ahead(s, 2, 8), 0);
	ck_assert_int_eq(try_claimed(s, claim, receive), -EBADF);
	ops_destroy(s);
}
END_TEST

START_TEST(claimed_message_is_discarded_with_no_buffers)
{
	struct sim *s = ops_pair();
	const struct op *send = send_ahead(s, 1, lengths[_i]);
	struct op *receive = op_sink(0);

	ck_assert_int_eq(sluice_recv_claimed(sim_ep(s, SIM_B), expect_match(s, send, SLUICE_CLAIM),
					     NULL, 0, receive),
			 0);
	await_op(s, receive, lengths[_i] == 0 ? 0 : -EMSGSIZE);
	await_op(s, send, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched_bytes, 0);
	ops_destroy(s);
}
END_TEST

START_TEST(claim_outlasts_a_call_that_fails)
{
	struct sim *s = ops_pair_with(NULL, NULL, &(struct sluice_options){ .max_receives = 1 });
	const struct op *send = send_ahead(s, 1, 8);
	const sluice_message_t claim = expect_match(s, send, SLUICE_CLAIM);
	const struct op *other = post_tag(s, 2, 8);
	struct op *receive = op_sink(8);

	ck_assert_int_eq(try_claimed(s, claim, receive), -ENOBUFS);
	expect_delivery(s, other, send_tag(s, 2, 8));
	ck_assert_int_eq(sluice_recv_claimed(sim_ep(s, SIM_B), claim, NULL, 1, receive), -EINVAL);
	ck_assert_int_eq(try_claimed(s, claim, receive), 0);
	expect_delivery(s, receive, send);
	ops_destroy(s);
}
END_TEST

START_TEST(claim_outlasts_its_peer_but_only_a_whole_message_does)
{
	struct sim *s = ops_pair();
	const struct op *whole = send_tag(s, 1, SMALL_BYTES);
	const struct op *waiting = send_ahead(s, 2, LARGE_BYTES);
	const sluice_message_t claims[] = { expect_match(s, whole, SLUICE_CLAIM),
					    expect_match(s, waiting, SLUICE_CLAIM) };
	struct op *receives[] = { op_sink(SMALL_BYTES), op_sink(LARGE_BYTES) };

	disconnect(s, SIM_A, SIM_B, 0, SLUICE_ABORT);
	expect_end(s, SIM_B, SIM_A, -ECONNRESET);
	sim_run_for(s, SETTLE_NS);
	ck_assert_int_eq(try_probe(s, sender_of(s), 1), -EPIPE);
	for (size_t i = 0; i < COUNT_OF(claims); i++)
		ck_assert_int_eq(try_claimed(s, claims[i], receives[i]), 0);
	expect_delivery(s, receives[0], whole);
	await_op(s, receives[1], -ECONNABORTED);
	ops_destroy(s);
}
END_TEST

void add_probing_tests(TCase *tc)
{
	tcase_add_loop_test(tc, probe_describes_the_next_message_and_leaves_it, 0, LENGTH_COUNT);
	tcase_add_loop_test(tc, probe_does_not_see_what_a_receive_has_taken, 3, 5);
	tcase_add_test(tc, one_probe_finds_a_message_behind_hundreds_of_acks);
	tcase_add_loop_test(tc, one_probe_finds_a_message_behind_unpolled_events_and_takes_none, 0,
			    2);
	tcase_add_test(tc, probe_keeps_received_messages_and_credit_valid);
	tcase_add_loop_test(tc, claimed_message_is_for_its_claim_alone_and_once, 0, LENGTH_COUNT);
	tcase_add_loop_test(tc, claimed_message_is_discarded_with_no_buffers, 0, LENGTH_COUNT);
	tcase_add_test(tc, claim_outlasts_a_call_that_fails);
	tcase_add_test(tc, claim_outlasts_its_peer_but_only_a_whole_message_does);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages that wait for a receive: what they take, and what they may not hold up. */
#include "tests/protocol/ops.h"

#include "core/endpoint.h"

#define BUDGET 50
/* Open MPI ignores a bit like this one in every receive. */
#define IGNORED_BIT (UINT64_C(1) << 62)

/* Little credit, so that unmatched messages would soon have it all. */
static const struct sluice_cost tight_cap = { 32, 64 * KIB };

/* The steps that it takes to match each of @count, the newest first, with both queues that long. */
static double steps_per_match(size_t count, bool any_peer)
{
	struct sim *s = ops_pair();
	const sluice_peer_t from = any_peer ? SLUICE_ANY_PEER : sender_of(s);
	const struct op **sends = calloc(count, sizeof(struct op *));
	const struct op **receives = calloc(count, sizeof(struct op *));

	for (size_t i = 0; i < count; i++)
		sends[i] = send_tag(s, i | (i % 2 ? IGNORED_BIT : 0), 8);
	sim_run_for(s, SETTLE_NS);
	for (size_t i = 0; i < count; i++)
		receives[i] = post(s, from, count + i, IGNORED_BIT, 8);
	for (size_t i = count; i-- > 0;) {
		expect_delivery(s, post(s, from, i, IGNORED_BIT, 8), sends[i]);
		expect_delivery(s, receives[i], send_tag(s, count + i, 8));
	}

	const uint64_t steps = sim_stats(s, SIM_B).match_steps;

	free(sends);
	free(receives);
	ops_destroy(s);
	return (double)steps / (double)(2 * count);
}

START_TEST(matching_under_one_mask_does_not_slow_with_the_queues)
{
	const double among_few = steps_per_match(100, _i);

	ck_assert_double_ge(among_few, 1);
	ck_assert_double_le(among_few, 8);
	ck_assert_double_le(steps_per_match(10000, _i), 2 * among_few);
}
END_TEST

START_TEST(unmatched_messages_are_counted_and_take_no_credit)
{
	struct sim *s =
		ops_pair_with(NULL, NULL, &(struct sluice_options){ .receive_cap = tight_cap });

	for (uint64_t tag = 0; tag < 1000; tag++)
		send_tag(s, tag, tag % 2 ? LARGE_BYTES : 1000);
	sim_run_for(s, SETTLE_NS);

	const struct sluice_stats stats = sim_stats(s, SIM_B);

	ck_assert_uint_eq(stats.unmatched, 1000);
	ck_assert_uint_ge(stats.unmatched_bytes, 500 * UINT64_C(1000));
	ck_assert_uint_le(stats.unmatched_bytes, 500 * UINT64_C(2000));
	ck_assert_uint_eq(stats.unmatched_overflows, 0);
	ck_assert_uint_eq(sim_peer_stats(s, SIM_B, SIM_A).unconsumed.sends, 0);
	ck_assert_uint_eq(limits_of(s, SIM_B).max_unmatched, 262144);
	collect(s, send_tag(s, 1000, LARGE_BYTES));
	transfer(s, SIM_A, SIM_B, 1000, 100);
	ops_destroy(s);
}
END_TEST

START_TEST(small_messages_wait_at_the_sender_while_the_eager_space_is_spent)
{
	const struct sluice_options scant = { .unmatched_bytes = 64 * KIB,
					      .receive_cap = tight_cap };
	struct sim *s = ops_pair_with(_i ? &lossy_world : NULL, NULL, &scant);
	const struct op *sends[500];

	for (size_t i = 0; i < COUNT_OF(sends); i++)
		sends[i] = send_tag(s, i, 4 * KIB);
	expect_pending(s, sends[COUNT_OF(sends) - 1]);
	await_op(s, sends[0], 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched, COUNT_OF(sends));
	/* What was under way when the space ran out has to be kept too. */
	ck_assert_uint_le(sim_stats(s, SIM_B).unmatched_bytes,
			  scant.unmatched_bytes + 2 * tight_cap.bytes);
	transfer(s, SIM_A, SIM_B, 8 * KIB, 100);
	for (size_t i = COUNT_OF(sends); i-- > 0;) {
		collect(s, sends[i]);
		await_op(s, sends[i], 0);
	}
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched_bytes, 0);
	/* Any frame tells of the room, and then one completes though nothing matches it. */
	transfer(s, SIM_B, SIM_A, 0, 1);
	await_op(s, send_tag(s, 0, 4 * KIB), 0);
	ops_destroy(s);
}
END_TEST

START_TEST(copied_message_that_waits_at_the_sender_keeps_its_bytes)
{
	const struct sluice_options scant = { .unmatched_bytes = 64 * KIB,
					      .receive_cap = tight_cap };
	struct sim *s = ops_pair_with(NULL, NULL, &scant);
	struct op *sends[200];
	uint8_t scratch[4 * KIB];

	for (size_t i = 0; i < COUNT_OF(sends); i++) {
		sends[i] = op_source(i, sizeof(scratch));

		struct op copy = *sends[i];

		copy.iov.iov_base = memcpy(scratch, copy.iov.iov_base, sizeof(scratch));
		ck_assert_int_eq(try_send(s, SIM_A, &copy, 0), 0);
		sim_run_for(s, SIM_MS);
	}
	for (size_t i = COUNT_OF(sends); i-- > 0;)
		collect(s, sends[i]);
	ops_destroy(s);
}
END_TEST

/* Send until time brings no more credit. Returns how many were accepted. */
static size_t send_until_stuck(struct sim *s, struct op **sends, size_t max, size_t len,
			       uint32_t flags)
{
	size_t count = 0;

	for (unsigned int refusals = 0; refusals < 3;) {
		ck_assert_uint_lt(count, max);
		sends[count] = op_source(count, len);

		const int err = try_send(s, SIM_A, sends[count], flags);

		ck_assert(err == 0 || err == -EAGAIN);
		count += err == 0;
		refusals = err == 0 ? 0 : refusals + 1;
		if (err != 0)
			sim_run_for(s, SETTLE_NS);
	}
	return count;
}

static const struct {
	unsigned int host; /* whose budget is small */
	size_t len;
	const struct sim_config *world;
	bool default_credit;
} shortages[] = {
	{ SIM_B, 8, NULL, false },
	{ SIM_B, 16 * KIB, NULL, false },
	{ SIM_A, 16 * KIB, NULL, false },
	{ SIM_B, 8, &lossy_world, false },
	{ SIM_A, 16 * KIB, &lossy_world, false },
	{ SIM_B, 8, NULL, true },
	{ SIM_A, 9 * KIB, NULL, true },
};

START_TEST(spent_budget_is_named_and_receives_restore_it)
{
	const unsigned int short_host = shortages[_i].host;
	struct sluice_options options[2] = { { .pool = tight_cap }, { .receive_cap = tight_cap } };
	static struct op *sends[40000];

	if (shortages[_i].default_credit)
		memset(options, 0, sizeof(options));
	options[short_host].max_unmatched = BUDGET;

	struct sim *s = ops_pair_with(shortages[_i].world, &options[SIM_A], &options[SIM_B]);
	const size_t count =
		send_until_stuck(s, sends, COUNT_OF(sends), shortages[_i].len, SLUICE_COMPLETION);

	ck_assert_uint_gt(count, BUDGET);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).limit, SLUICE_LIMIT_UNMATCHED);
	ck_assert_uint_ge(sim_stats(s, SIM_A).traffic.blocked_ns[SLUICE_LIMIT_UNMATCHED],
			  SETTLE_NS);
	ck_assert_uint_eq(sim_stats(s, short_host).unmatched_overflows, count - BUDGET);

	for (size_t i = 0; i < count; i++)
		collect(s, sends[_i % 2 ? count - 1 - i : i]);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_ne(credits_of(s, SIM_A, SIM_B).limit, SLUICE_LIMIT_UNMATCHED);
	for (size_t i = 0; i < BUDGET; i++)
		send_tag(s, i, shortages[_i].len);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_stats(s, short_host).unmatched_overflows, count - BUDGET);
	ops_destroy(s);
}
END_TEST

START_TEST(copies_that_wait_at_the_sender_are_bounded_by_its_own_eager_space)
{
	const struct sluice_options scant = { .unmatched_bytes = 64 * KIB, .pool = tight_cap };
	struct sim *s = ops_pair_with(NULL, &scant, &scant);
	struct op *sends[200];
	const size_t count = send_until_stuck(s, sends, COUNT_OF(sends), 4 * KIB, 0);

	ck_assert_uint_gt(count * 4 * KIB, 2 * (size_t)scant.unmatched_bytes);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).limit, SLUICE_LIMIT_UNMATCHED);
	ck_assert_uint_gt(sim_stats(s, SIM_A).unmatched_overflows, 0);
	for (size_t i = count; i-- > 0;)
		collect(s, sends[i]);
	collect(s, send_tag(s, 0, 4 * KIB));
	ops_destroy(s);
}
END_TEST

START_TEST(peer_that_spends_the_budget_does_not_starve_another)
{
	const struct sluice_options few = { .max_unmatched = BUDGET, .receive_cap = tight_cap };
	struct sim *s = ops_pair_with(NULL, NULL, &few);
	const unsigned int other = ops_add_sender(s);
	struct op *sends[1000];

	send_until_stuck(s, sends, COUNT_OF(sends), 8, 0);
	for (size_t i = 0; i < 100; i++) {
		const struct op *send = send_from(s, other, UINT32_MAX, lengths[i % LENGTH_COUNT]);

		sim_run_for(s, i % 5 == 0 ? SIM_MS : 0);
		expect_delivery(s, post(s, SLUICE_ANY_PEER, send->tag, 0, LARGE_BYTES), send);
	}
	ops_destroy(s);
}
END_TEST

START_TEST(large_message_waits_at_the_sender_and_holds_up_nothing)
{
	struct sim *s = ops_pair();
	const struct op *large = send_tag(s, 1, HUGE_BYTES);
	const struct op *small = send_tag(s, 2, SMALL_BYTES);

	await_op(s, small, 0);
	collect(s, small);
	transfer(s, SIM_A, SIM_B, SMALL_BYTES, 1);
	expect_pending(s, large);
	ck_assert_uint_lt(sim_stats(s, SIM_A).traffic.bytes_sent, 4 * KIB);

	/* It is above the receiver's max_message_bytes, and takes none of its memory. */
	const size_t touched_bytes = sim_usage(s, SIM_B).touched_bytes;

	collect(s, large);
	await_op(s, large, 0);
	ck_assert_uint_lt(sim_usage(s, SIM_B).touched_bytes, touched_bytes + HUGE_BYTES / 16);
	ops_destroy(s);
}
END_TEST

START_TEST(small_messages_pass_a_large_one_that_is_flowing)
{
	struct sim *s = ops_pair_with(_i ? &lossy_world : NULL, NULL, NULL);
	const struct op *receive = post_tag(s, 1, HUGE_BYTES);
	const struct op *large = send_tag(s, 1, HUGE_BYTES);

	SIM_RUN_UNTIL(s, sim_stats(s, SIM_B).traffic.bytes_received > 32 * KIB, SIM_S);

	const struct op *small = send_tag(s, 1, SMALL_BYTES);

	ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, SMALL_BYTES, 0), 0);
	collect(s, small);
	await_op(s, small, 0);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 1, SIM_S);
	ck_assert_uint_lt(sim_stats(s, SIM_B).traffic.bytes_received, HUGE_BYTES / 2);
	expect_delivery(s, receive, large);
	ops_destroy(s);
}
END_TEST

START_TEST(a_matched_message_flows_beside_an_endless_backlog)
{
	struct sim *s = ops_pair();
	const struct op *receive = post_tag(s, 1, LARGE_BYTES);
	const struct op *large = send_tag(s, 1, LARGE_BYTES);
	const uint64_t until_ns = sim_now(s) + 100 * SIM_RTT_NS;

	while (receive->turn == 0 && sim_now(s) < until_ns) {
		while (sim_send(s, SIM_A, SIM_B, KIB, SLUICE_QUEUE) == 0)
			;
		sim_run_for(s, SIM_RTT_NS / 4);
	}
	ck_assert_uint_ne(receive->turn, 0);
	ck_assert_uint_gt(credits_of(s, SIM_A, SIM_B).backlog, 0);
	expect_delivery(s, receive, large);
	ops_destroy(s);
}
END_TEST

START_TEST(an_offer_whose_number_comes_round_ends_its_connection)
{
	struct sim *s = ops_pair();
	struct peer *peer = peers_by_handle(&sim_ep(s, SIM_A)->peers, handle_of(s, SIM_A, SIM_B));
	const struct op *old = send_ahead(s, 1, LARGE_BYTES);

	/* As if 2^32 parcels, less one, had passed. */
	peer->conn.stream.sendq.next_seq--;

	struct op *young = op_source(2, LARGE_BYTES);

	/* It is accepted by the call itself, or else from the backlog during a review. */
	if (_i == 0)
		ck_assert_int_eq(try_send(s, SIM_A, young, SLUICE_COMPLETION), 0);
	else
		ck_assert(backlog_add(&peer->conn.stream,
				      &(struct message){ .iov = &young->iov,
							 .iov_count = 1,
							 .len_bytes = LARGE_BYTES,
							 .context = young,
							 .opcode = OP_TAGGED,
							 .flags = MESSAGE_COMPLETION,
							 .op_hdr = &(struct op_hdr){ .tag = 2 } }));
	sim_poll(s, SIM_A);
	ck_assert_int_eq(peer->conn.close.status, -EOVERFLOW);
	await_op(s, old, -ECONNABORTED);
	await_op(s, young, _i == 0 ? -ECONNABORTED : -ECANCELED);
	ops_destroy(s);
}
END_TEST

void add_unmatched_tests(TCase *tc)
{
	tcase_add_test(tc, a_matched_message_flows_beside_an_endless_backlog);
	tcase_add_loop_test(tc, an_offer_whose_number_comes_round_ends_its_connection, 0, 2);
	tcase_add_loop_test(tc, matching_under_one_mask_does_not_slow_with_the_queues, 0, 2);
	tcase_add_test(tc, unmatched_messages_are_counted_and_take_no_credit);
	tcase_add_loop_test(tc, small_messages_wait_at_the_sender_while_the_eager_space_is_spent, 0,
			    2);
	tcase_add_test(tc, copied_message_that_waits_at_the_sender_keeps_its_bytes);
	tcase_add_loop_test(tc, spent_budget_is_named_and_receives_restore_it, 0,
			    COUNT_OF(shortages));
	tcase_add_test(tc, copies_that_wait_at_the_sender_are_bounded_by_its_own_eager_space);
	tcase_add_test(tc, peer_that_spends_the_budget_does_not_starve_another);
	tcase_add_test(tc, large_message_waits_at_the_sender_and_holds_up_nothing);
	tcase_add_loop_test(tc, small_messages_pass_a_large_one_that_is_flowing, 0, 2);
}

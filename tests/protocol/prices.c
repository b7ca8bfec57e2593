/* SPDX-License-Identifier: BSD-3-Clause */
/* Tagged sends, puts and gets keep the promises on credit. */
#include "tests/protocol/ops.h"

static const enum sluice_op kinds[] = { SLUICE_OP_TAGGED, SLUICE_OP_PUT, SLUICE_OP_GET };

static struct op *op_for(enum sluice_op kind, size_t len)
{
	return kind == SLUICE_OP_GET ? op_sink(len) : op_source(0, len);
}

static int perform(struct sim *s, enum sluice_op kind, struct op *op, const struct op *region,
		   uint32_t flags)
{
	return kind == SLUICE_OP_TAGGED ? try_send(s, SIM_A, op, flags | SLUICE_COMPLETION)
					: try_access(s, kind, op, region->tag, 0, flags);
}

START_TEST(each_length_has_a_price_within_the_floor_and_takes_no_more)
{
	struct sim *s = ops_pair();
	const struct sluice_limits limits = limits_of(s, SIM_A);
	const struct op *region = region_new(s, LARGE_BYTES, BOTH_RIGHTS);
	struct sluice_cost cost = price_of(s, SIM_A, kinds[_i], limits.max_transfer_bytes);

	ck_assert_uint_gt(limits.max_transfer_bytes, 4 * GIB);
	ck_assert_uint_le(cost.bytes, limits.floor.bytes);
	ck_assert_int_eq(
		sluice_cost(sim_ep(s, SIM_A), kinds[_i], limits.max_transfer_bytes + 1, &cost),
		-EMSGSIZE);
	for (size_t i = 0; i < LENGTH_COUNT; i++) {
		const struct sluice_credits before = credits_of(s, SIM_A, SIM_B);

		cost = price_of(s, SIM_A, kinds[_i], lengths[i]);
		ck_assert_uint_eq(cost.sends, 1);
		ck_assert_uint_le(cost.bytes, limits.floor.bytes);
		ck_assert_int_eq(perform(s, kinds[_i], op_for(kinds[_i], lengths[i]), region, 0),
				 0);
		ck_assert_uint_ge(credits_of(s, SIM_A, SIM_B).sends, before.sends - cost.sends);
		ck_assert_uint_ge(credits_of(s, SIM_A, SIM_B).bytes, before.bytes - cost.bytes);
		sim_run_for(s, SETTLE_NS);
	}
	ops_destroy(s);
}
END_TEST

/* Spend a quote on operations of random shapes, with a probe now and then. Returns their count. */
static unsigned int spend_quote(struct sim *s, const struct op *region, unsigned int *tagged_count)
{
	struct sluice_credits left = credits_of(s, SIM_A, SIM_B);
	struct sluice_match match;
	unsigned int count = 0;

	for (int i = 0; i < 100; i++) {
		const enum sluice_op kind = kinds[sim_random(s, COUNT_OF(kinds))];
		const size_t len = sim_random(s, (16 * KIB) >> sim_random(s, 12));
		const struct sluice_cost cost = price_of(s, SIM_A, kind, len);

		if (cost.sends > left.sends || cost.bytes > left.bytes)
			continue;

		const int err = perform(s, kind, op_for(kind, len), region,
					sim_chance(s, 0.5) ? SLUICE_MORE : 0);

		SIM_CHECK(s, err == 0, "op %d of %zu bytes gave %d with %u sends and %u bytes",
			  kind, len, err, left.sends, left.bytes);
		left.sends -= cost.sends;
		left.bytes -= cost.bytes;
		*tagged_count += kind == SLUICE_OP_TAGGED;
		if (++count % 8 == 0)
			ck_assert_int_eq(
				sluice_probe(sim_ep(s, SIM_A), SLUICE_ANY_PEER, 0, 0, &match, 0),
				-ENOMSG);
	}
	return count;
}

START_TEST(quoted_credit_is_honoured_in_any_mix_and_any_shortage)
{
	static const struct sluice_options worlds[] = {
		{ 0 },
		{ .pool = { 32, 32 * KIB } },
		{ .max_unmatched = 4, .unmatched_bytes = 16 * KIB },
		{ .unmatched_bytes = 16 * KIB, .receive_cap = { 8, 16 * KIB } },
	};
	struct sim *s = ops_pair_with(&lossy_world, &worlds[_i], &worlds[_i]);
	const struct op *region = region_new(s, 16 * KIB, BOTH_RIGHTS);
	unsigned int count = 0, unreceived = 0;

	for (int round = 1; round <= 100; round++) {
		/* What lies unread in the ring must not cut the quote when a probe reads it. */
		sim_set_mode(s, SIM_A, SIM_MANUAL);
		sim_run_for(s, SIM_RTT_NS);
		count += spend_quote(s, region, &unreceived);
		resume(s, SIM_A);
		sim_run_for(s, 5 * SIM_RTT_NS);
		for (; round % 10 == 0 && unreceived > 0; unreceived--)
			await_op(s, post_tag(s, 0, 16 * KIB), 0);
	}
	ck_assert_uint_gt(count, 200);
	ops_destroy(s);
}
END_TEST

START_TEST(without_credit_it_is_refused_or_queued_and_can_be_cancelled)
{
	const enum sluice_op kind = kinds[_i / 2];
	const size_t len = _i % 2 ? LARGE_BYTES : 4 * KIB;
	struct sim *s =
		ops_pair_with(NULL, NULL, &(struct sluice_options){ .receive_cap.sends = 4 });
	const struct op *region = region_new(s, len, BOTH_RIGHTS);
	const struct op *receive = post_tag(s, 0, len);
	struct op *cancelled = op_for(kind, len);
	struct op *queued = op_for(kind, len);

	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	saturate(s, SIM_A, SIM_B, 8);
	ck_assert_int_eq(perform(s, kind, queued, region, 0), -EAGAIN);
	ck_assert_int_eq(perform(s, kind, cancelled, region, SLUICE_QUEUE), 0);
	ck_assert_int_eq(perform(s, kind, queued, region, SLUICE_QUEUE), 0);
	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), cancelled), 0);
	await_op(s, cancelled, -ECANCELED);
	expect_pending(s, queued);
	resume(s, SIM_B);
	await_op(s, queued, 0);
	ck_assert_uint_eq(cancelled->event.type, queued->event.type);
	if (kind == SLUICE_OP_TAGGED)
		expect_delivery(s, receive, queued);
	else
		ck_assert(memcmp(region->iov.iov_base, queued->iov.iov_base, len) == 0);
	ops_destroy(s);
}
END_TEST

START_TEST(events_at_the_target_hold_credit_until_they_are_polled)
{
	struct sim *s =
		ops_pair_with(NULL, NULL, &(struct sluice_options){ .receive_cap.sends = 4 });
	const struct op *regions[10];

	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	for (size_t i = 0; i < COUNT_OF(regions); i++) {
		regions[i] = region_new(s, 8, BOTH_RIGHTS);
		start_access(s, kinds[_i], regions[i]->tag, 0, 8, SLUICE_NOTIFY);
	}
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).backlog, COUNT_OF(regions) - 4);
	resume(s, SIM_B);
	for (size_t i = 0; i < COUNT_OF(regions); i++)
		await_op(s, regions[i], 0);
	ops_destroy(s);
}
END_TEST

void add_prices_tests(TCase *tc)
{
	tcase_add_loop_test(tc, each_length_has_a_price_within_the_floor_and_takes_no_more, 0,
			    COUNT_OF(kinds));
	tcase_add_loop_test(tc, quoted_credit_is_honoured_in_any_mix_and_any_shortage, 0, 4);
	tcase_add_loop_test(tc, without_credit_it_is_refused_or_queued_and_can_be_cancelled, 0,
			    2 * COUNT_OF(kinds));
	tcase_add_loop_test(tc, events_at_the_target_hold_credit_until_they_are_polled, 1, 3);
}

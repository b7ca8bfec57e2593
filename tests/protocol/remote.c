/* SPDX-License-Identifier: BSD-3-Clause */
/* Put and get. */
#include "tests/protocol/ops.h"

/* Loops over every length, first with a put and then with a get. */
#define CASE_COUNT   (2 * LENGTH_COUNT)
#define CASE_LEN(i)  lengths[(i) / 2]
#define CASE_KIND(i) ((i) % 2 == 0 ? SLUICE_OP_PUT : SLUICE_OP_GET)

static bool holds(const struct op *region, size_t offset, const struct op *op)
{
	return memcmp((uint8_t *)region->iov.iov_base + offset, op->iov.iov_base,
		      op->iov.iov_len) == 0;
}

static struct op *filled_region(struct sim *s, size_t len, uint32_t rights)
{
	struct op *region = region_new(s, len, rights);

	sim_fill(region->iov.iov_base, len, 0);
	return region;
}

/* The access fails, moves nothing, and is counted but raises no event at the target. */
static void expect_refusal(struct sim *s, int i, const struct op *region, sluice_key_t key,
			   uint64_t offset)
{
	const uint64_t refused = sim_stats(s, SIM_B).accesses_refused;
	const struct op *op =
		start_access(s, CASE_KIND(i), key, offset, CASE_LEN(i), SLUICE_NOTIFY);

	await_op(s, op, -EACCES);
	expect_pending(s, region);
	ck_assert(sim_matches(region->iov.iov_base, region->iov.iov_len, 0));
	ck_assert(CASE_KIND(i) == SLUICE_OP_PUT || is_zero(op->iov.iov_base, CASE_LEN(i)));
	ck_assert_uint_eq(sim_stats(s, SIM_B).accesses_refused, refused + 1);
}

START_TEST(put_writes_its_bytes_alone_and_get_reads_them)
{
	const size_t len = lengths[_i];
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const struct op *region = region_new(s, len + 6, BOTH_RIGHTS);
	const struct op *put = start_access(s, SLUICE_OP_PUT, region->tag, 3, len, 0);
	const struct op *get = start_access(s, SLUICE_OP_GET, region->tag, 3, len, 0);
	const uint8_t *memory = region->iov.iov_base;

	await_op(s, put, 0);
	ck_assert(is_zero(memory, 3) && holds(region, 3, put) && is_zero(memory + 3 + len, 3));
	await_op(s, get, 0);
	ck_assert(holds(get, 0, put));
	ck_assert_uint_eq(put->event.type, SLUICE_EVENT_PUT_DONE);
	ck_assert_uint_eq(get->event.type, SLUICE_EVENT_GET_DONE);
	ck_assert_uint_eq(put->event.len, len);
	ck_assert_uint_eq(get->event.len, len);
	ck_assert_uint_eq(get->event.peer, handle_of(s, SIM_A, SIM_B));
	expect_pending(s, region);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);
	ops_destroy(s);
}
END_TEST

START_TEST(put_gathers_and_get_scatters)
{
	const size_t len = CASE_LEN(_i), part = len / 3;
	struct sim *s = ops_pair();
	const struct op *region = filled_region(s, len, BOTH_RIGHTS);
	struct op *op = CASE_KIND(_i) == SLUICE_OP_PUT ? op_source(0, len) : op_sink(len);
	const uint8_t *memory = region->iov.iov_base;
	uint8_t *local = op->iov.iov_base;
	struct iovec iov[] = { { local + part, len - part }, { local, 0 }, { local, part } };

	ck_assert_int_eq((CASE_KIND(_i) == SLUICE_OP_PUT ? sluice_put : sluice_get)(
				 sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), iov, COUNT_OF(iov),
				 region->tag, 0, 0, op, 0),
			 0);
	memset(iov, 0xff, sizeof(iov));
	await_op(s, op, 0);
	ck_assert(memcmp(memory, local + part, len - part) == 0);
	ck_assert(memcmp(memory + len - part, local, part) == 0);
	ops_destroy(s);
}
END_TEST

START_TEST(target_that_takes_no_events_is_still_reached)
{
	struct sim *s =
		ops_pair_with(NULL, NULL, &(struct sluice_options){ .receive_cap.sends = 16 });
	const struct op *region = region_new(s, CASE_LEN(_i), BOTH_RIGHTS);

	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	for (int i = 0; i < 40; i++)
		await_op(s, start_access(s, CASE_KIND(_i), region->tag, 0, CASE_LEN(_i), 0), 0);
	ops_destroy(s);
}
END_TEST

START_TEST(notify_raises_one_event_at_the_target_once_the_bytes_have_moved)
{
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const struct op *region = filled_region(s, CASE_LEN(_i) + 5, BOTH_RIGHTS);
	const struct op *op =
		start_access(s, CASE_KIND(_i), region->tag, 5, CASE_LEN(_i), SLUICE_NOTIFY);

	await_op(s, region, 0);
	ck_assert(holds(region, 5, op));
	ck_assert_uint_eq(region->event.type, CASE_KIND(_i) == SLUICE_OP_PUT
						      ? SLUICE_EVENT_REMOTE_PUT
						      : SLUICE_EVENT_REMOTE_GET);
	ck_assert_uint_eq(region->event.peer, sender_of(s));
	ck_assert_uint_eq(region->event.offset, 5);
	ck_assert_uint_eq(region->event.len, CASE_LEN(_i));
	ck_assert_uint_eq(region->event.imm, op->imm);
	await_op(s, op, 0);
	sim_run_for(s, SETTLE_NS);
	ops_destroy(s);
}
END_TEST

START_TEST(each_access_needs_its_own_right)
{
	const uint32_t right =
		CASE_KIND(_i) == SLUICE_OP_PUT ? SLUICE_REMOTE_WRITE : SLUICE_REMOTE_READ;
	struct sim *s = ops_pair();
	const struct op *closed = filled_region(s, CASE_LEN(_i), BOTH_RIGHTS ^ right);
	const struct op *open = filled_region(s, CASE_LEN(_i), right);

	expect_refusal(s, _i, closed, closed->tag, 0);
	await_op(s, start_access(s, CASE_KIND(_i), open->tag, 0, CASE_LEN(_i), 0), 0);
	ops_destroy(s);
}
END_TEST

START_TEST(access_must_lie_inside_the_region_even_if_its_offset_wraps)
{
	const uint64_t len = CASE_LEN(_i);
	const uint64_t offsets[] = { 11,	 len + 11,     4 * GIB,		UINT64_C(1) << 63,
				     UINT64_MAX, -MAX(len, 1), UINT64_MAX - len };
	struct sim *s = ops_pair();
	const struct op *region = filled_region(s, len + 10, BOTH_RIGHTS);

	for (size_t i = 0; i < COUNT_OF(offsets); i++)
		expect_refusal(s, _i, region, region->tag, offsets[i]);
	await_op(s, start_access(s, CASE_KIND(_i), region->tag, 10, len, 0), 0);
	ops_destroy(s);
}
END_TEST

START_TEST(key_with_any_bit_changed_is_unknown)
{
	struct sim *s = ops_pair();
	const struct op *region = filled_region(s, CASE_LEN(_i), BOTH_RIGHTS);

	expect_refusal(s, _i, region, 0, 0);
	for (unsigned int bit = 0; bit < 64; bit++)
		expect_refusal(s, _i, region, region->tag ^ (UINT64_C(1) << bit), 0);
	ops_destroy(s);
}
END_TEST

/* A counter, or the bits of an address, would change few bits from one key to the next. */
START_TEST(keys_of_the_same_memory_look_unrelated)
{
	struct sim *s = ops_pair();
	static uint8_t memory[8];
	sluice_key_t previous = 0, key;
	int changed_bits = 0;

	for (int i = 0; i < 100; i++, previous = key) {
		ck_assert_int_eq(sluice_register(sim_ep(s, SIM_B), memory, sizeof(memory),
						 BOTH_RIGHTS, NULL, &key),
				 0);
		ck_assert_int_eq(sluice_deregister(sim_ep(s, SIM_B), key), 0);
		changed_bits += __builtin_popcountll(key ^ previous);
	}
	ck_assert_int_ge(changed_bits / 100, 22);
	ops_destroy(s);
}
END_TEST

START_TEST(dead_key_stays_dead_though_its_place_is_reused)
{
	struct sim *s = ops_pair_with(NULL, NULL, &(struct sluice_options){ .max_regions = 1 });
	const struct op *old = filled_region(s, CASE_LEN(_i), BOTH_RIGHTS);
	sluice_key_t key;

	ck_assert_int_eq(sluice_register(sim_ep(s, SIM_B), &key, 1, BOTH_RIGHTS, NULL, &key),
			 -ENOBUFS);
	ck_assert_int_eq(sluice_deregister(sim_ep(s, SIM_B), old->tag), 0);
	expect_refusal(s, _i, old, old->tag, 0);
	expect_refusal(s, _i, filled_region(s, CASE_LEN(_i), BOTH_RIGHTS), old->tag, 0);
	ck_assert_int_eq(sluice_deregister(sim_ep(s, SIM_B), old->tag), -EBADF);
	ops_destroy(s);
}
END_TEST

/* The key dies at a later moment in each round, until the access gets through first. */
START_TEST(key_that_dies_in_mid_transfer_leaves_its_memory_alone)
{
	const size_t len = CASE_LEN(_i);
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const struct op *lasting = filled_region(s, len, BOTH_RIGHTS);
	unsigned int refusals = 0;

	for (unsigned int steps = 0, successes = 0; successes < 3; steps += 1 + steps / 16) {
		const struct op *region = filled_region(s, len, BOTH_RIGHTS);
		const struct op *op = start_access(s, CASE_KIND(_i), region->tag, 0, len, 0);
		const struct op *next = start_access(s, CASE_KIND(_i), lasting->tag, 0, len, 0);

		for (unsigned int i = 0; i < steps && op->turn == 0; i++)
			sim_step(s, sim_now(s) + SIM_S);
		ck_assert_int_eq(sluice_deregister(sim_ep(s, SIM_B), region->tag), 0);

		const bool was_written = holds(region, 0, op);

		memset(region->iov.iov_base, 0xee, len);
		await_op(s, next, 0);
		ck_assert(holds(lasting, 0, next));
		ck_assert(op->turn != 0 && (op->event.status == 0 || op->event.status == -EACCES));
		ck_assert(memcmp(region->iov.iov_base, (uint8_t *)region->iov.iov_base + 1,
				 len - 1) == 0);
		if (CASE_KIND(_i) == SLUICE_OP_PUT) {
			ck_assert(op->event.status != 0 || was_written);
		} else {
			ck_assert(op->event.status != 0 || sim_matches(op->iov.iov_base, len, 0));
			ck_assert_ptr_null(memmem(op->iov.iov_base, len, region->iov.iov_base, 8));
		}
		successes += op->event.status == 0;
		refusals += op->event.status != 0;
	}
	ck_assert_uint_gt(refusals, 0);
	ck_assert_uint_ge(sim_stats(s, SIM_B).accesses_refused, refusals);
	ops_destroy(s);
}
END_TEST

START_TEST(refusals_fail_themselves_alone_and_all_complete_in_order)
{
	struct sim *s = ops_pair_with(_i ? &lossy_world : NULL, NULL, NULL);
	const struct op *region = region_new(s, LARGE_BYTES, BOTH_RIGHTS);
	const struct op *ops[300];
	bool wrong[COUNT_OF(ops)];

	for (size_t i = 0; i < COUNT_OF(ops); i++) {
		const int pick = (int)sim_random(s, CASE_COUNT - 2);

		wrong[i] = sim_chance(s, 0.3);
		ops[i] = start_access(s, CASE_KIND(pick), region->tag + wrong[i], 0, CASE_LEN(pick),
				      SLUICE_MORE);
		if (i % 10 == 9)
			ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, 8, SLUICE_QUEUE), 0);
	}
	for (size_t i = 0; i < COUNT_OF(ops); i++) {
		await_op(s, ops[i], wrong[i] ? -EACCES : 0);
		ck_assert(i == 0 || ops[i]->turn > ops[i - 1]->turn);
	}
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == COUNT_OF(ops) / 10, SIM_S);
	ops_destroy(s);
}
END_TEST

START_TEST(put_is_there_before_whatever_is_sent_after_it)
{
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const struct op *region = region_new(s, lengths[_i], BOTH_RIGHTS);

	for (uint64_t round = 0; round < 30; round++) {
		const struct op *put =
			start_access(s, SLUICE_OP_PUT, region->tag, 0, lengths[_i], 0);

		if (round % 2 == 0) {
			ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, 8, SLUICE_QUEUE), 0);
			SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) > round / 2, SIM_S);
		} else {
			collect(s, send_tag(s, 1, 8));
		}
		ck_assert(holds(region, 0, put));
	}
	ops_destroy(s);
}
END_TEST

START_TEST(overlapping_puts_take_effect_in_order)
{
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const struct op *region = region_new(s, LARGE_BYTES + 64, BOTH_RIGHTS);
	const struct op *model = op_sink(region->iov.iov_len);

	for (int round = 0; round < 30; round++) {
		for (int i = 0; i < 5; i++) {
			const size_t len = lengths[sim_random(s, LENGTH_COUNT)];
			const size_t offset = sim_random(s, 64);
			const struct op *put =
				start_access(s, SLUICE_OP_PUT, region->tag, offset, len, 0);

			memcpy((uint8_t *)model->iov.iov_base + offset, put->iov.iov_base, len);
		}

		const struct op *get =
			start_access(s, SLUICE_OP_GET, region->tag, 0, region->iov.iov_len, 0);

		await_op(s, get, 0);
		ck_assert(holds(region, 0, model) && holds(get, 0, model));
	}
	ops_destroy(s);
}
END_TEST

START_TEST(gets_that_cross_do_not_wait_for_each_other)
{
	const struct sluice_options tight = { .receive_cap.sends = 4 };
	struct sim *s = ops_pair_with(&lossy_world, &tight, &tight);
	const struct op *memory = op_source(0, lengths[_i]);
	struct op *gets[2][30];
	sluice_key_t key;

	for (unsigned int host = SIM_A; host <= SIM_B; host++) {
		ck_assert_int_eq(sluice_register(sim_ep(s, !host), memory->iov.iov_base,
						 lengths[_i], SLUICE_REMOTE_READ, NULL, &key),
				 0);
		for (size_t i = 0; i < COUNT_OF(gets[0]); i++) {
			struct op *get = gets[host][i] = op_sink(lengths[_i]);

			ck_assert_int_eq(sluice_get(sim_ep(s, host), handle_of(s, host, !host),
						    &get->iov, 1, key, 0, 0, get, SLUICE_QUEUE),
					 0);
		}
	}
	for (size_t i = 0; i < 2 * COUNT_OF(gets[0]); i++) {
		await_op(s, gets[i % 2][i / 2], 0);
		ck_assert(holds(memory, 0, gets[i % 2][i / 2]));
	}
	ops_destroy(s);
}
END_TEST

void add_remote_tests(TCase *tc)
{
	tcase_add_loop_test(tc, put_writes_its_bytes_alone_and_get_reads_them, 0, LENGTH_COUNT);
	tcase_add_loop_test(tc, put_gathers_and_get_scatters, 2, CASE_COUNT);
	tcase_add_loop_test(tc, target_that_takes_no_events_is_still_reached, 6, 10);
	tcase_add_loop_test(tc, notify_raises_one_event_at_the_target_once_the_bytes_have_moved, 0,
			    CASE_COUNT);
	tcase_add_loop_test(tc, each_access_needs_its_own_right, 0, CASE_COUNT);
	tcase_add_loop_test(tc, access_must_lie_inside_the_region_even_if_its_offset_wraps, 0,
			    CASE_COUNT);
	tcase_add_loop_test(tc, key_with_any_bit_changed_is_unknown, 2, 4);
	tcase_add_test(tc, keys_of_the_same_memory_look_unrelated);
	tcase_add_loop_test(tc, dead_key_stays_dead_though_its_place_is_reused, 6, 10);
	tcase_add_loop_test(tc, key_that_dies_in_mid_transfer_leaves_its_memory_alone, 2,
			    CASE_COUNT);
	tcase_add_loop_test(tc, refusals_fail_themselves_alone_and_all_complete_in_order, 0, 2);
	tcase_add_loop_test(tc, put_is_there_before_whatever_is_sent_after_it, 1, LENGTH_COUNT);
	tcase_add_test(tc, overlapping_puts_take_effect_in_order);
	tcase_add_loop_test(tc, gets_that_cross_do_not_wait_for_each_other, 0, LENGTH_COUNT);
}

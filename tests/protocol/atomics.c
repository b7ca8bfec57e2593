/* SPDX-License-Identifier: BSD-3-Clause */
/* Atomics, keys that the caller chooses, and the counts of accesses. */
#include "core/endpoint.h"
#include "tests/protocol/liar.h"

#define BEFORE	UINT64_C(0xf0f0aaaaff00ccc1)
#define OPERAND UINT64_C(0x123456789abcdef0)
#define CHOSEN	7 /* a key */

#define WIDTH(i) ((i) % 2 == 0 ? 4u : 8u)

static int try_atomic(struct sim *s, unsigned int from, struct op *op, struct sluice_atomic atomic,
		      sluice_key_t key, uint64_t offset, uint32_t flags)
{
	return sluice_atomic(sim_ep(s, from), handle_of(s, from, SIM_B), &atomic, key, offset,
			     op->imm, op, flags);
}

static struct op *start_from(struct sim *s, unsigned int from, struct sluice_atomic atomic,
			     sluice_key_t key, uint64_t offset, uint32_t flags)
{
	struct op *op = op_source(0, 0);

	ck_assert_int_eq(try_atomic(s, from, op, atomic, key, offset, flags | SLUICE_QUEUE), 0);
	return op;
}

static struct op *start(struct sim *s, struct sluice_atomic atomic, sluice_key_t key,
			uint64_t offset, uint32_t flags)
{
	return start_from(s, SIM_A, atomic, key, offset, flags);
}

static struct sluice_atomic add_one(uint32_t width)
{
	return (struct sluice_atomic){ SLUICE_ATOMIC_ADD, width, 1, 0 };
}

static uint64_t *words_of(const struct op *op)
{
	return op->iov.iov_base;
}

static uint64_t low_bytes(uint64_t value, uint32_t width)
{
	return width == 4 ? (uint32_t)value : value;
}

static void expect_counts(struct sim *s, const sluice_key_t *key, uint64_t reads, uint64_t writes,
			  uint64_t updates)
{
	struct sluice_accesses counts;

	sim_run_for(s, SETTLE_NS);
	ck_assert_int_eq(sluice_accesses(sim_ep(s, SIM_B), key, &counts), 0);
	ck_assert_uint_eq(counts.reads, reads);
	ck_assert_uint_eq(counts.writes, writes);
	ck_assert_uint_eq(counts.updates, updates);
}

/* ---- What each does ---- */

static const struct {
	uint32_t op;
	uint64_t operand;
	uint64_t compare;
	uint64_t after[2]; /* the eight bytes that were BEFORE, for each width */
} effects[] = {
	{ SLUICE_ATOMIC_ADD, OPERAND, 0, { 0xf0f0aaaa99bdabb1, 0x0325012399bdabb1 } },
	{ SLUICE_ATOMIC_ADD, UINT64_MAX, 0, { BEFORE - 1, BEFORE - 1 } },
	{ SLUICE_ATOMIC_AND, OPERAND, 0, { 0xf0f0aaaa9a00ccc0, 0x103002289a00ccc0 } },
	{ SLUICE_ATOMIC_OR, OPERAND, 0, { 0xf0f0aaaaffbcdef1, 0xf2f4fefaffbcdef1 } },
	{ SLUICE_ATOMIC_XOR, OPERAND, 0, { 0xf0f0aaaa65bc1231, 0xe2c4fcd265bc1231 } },
	{ SLUICE_ATOMIC_SWAP, OPERAND, 0, { 0xf0f0aaaa9abcdef0, OPERAND } },
	{ SLUICE_ATOMIC_COMPARE_SWAP, OPERAND, BEFORE, { 0xf0f0aaaa9abcdef0, OPERAND } },
	{ SLUICE_ATOMIC_COMPARE_SWAP, OPERAND, BEFORE ^ 1, { BEFORE, BEFORE } },
	{ SLUICE_ATOMIC_COMPARE_SWAP, OPERAND, (uint32_t)BEFORE, { 0xf0f0aaaa9abcdef0, BEFORE } },
	{ SLUICE_ATOMIC_LOAD, OPERAND, 0, { BEFORE, BEFORE } },
	{ SLUICE_ATOMIC_MIN, 5, 0, { 0xf0f0aaaa00000005, 5 } },
	{ SLUICE_ATOMIC_MAX, 5, 0, { BEFORE, BEFORE } },
	{ SLUICE_ATOMIC_SIGNED_MIN, 5, 0, { BEFORE, BEFORE } },
	{ SLUICE_ATOMIC_SIGNED_MAX, 5, 0, { 0xf0f0aaaa00000005, 5 } },
	{ SLUICE_ATOMIC_SIGNED_MIN, 0x80000000, 0, { 0xf0f0aaaa80000000, BEFORE } },
	{ SLUICE_ATOMIC_LOGICAL_AND, 0x100000000, 0, { 0xf0f0aaaa00000000, 1 } },
	{ SLUICE_ATOMIC_LOGICAL_OR, 0, 0, { 0xf0f0aaaa00000001, 1 } },
	{ SLUICE_ATOMIC_LOGICAL_XOR, 0x100000000, 0, { 0xf0f0aaaa00000001, 0 } },
};

START_TEST(each_operation_changes_its_word_alone_and_fetches_if_asked)
{
	const uint32_t width = WIDTH(_i), flags = _i / 2 ? SLUICE_FETCH : 0;
	struct sim *s = ops_pair();
	const struct op *region = region_new(s, 24, BOTH_RIGHTS);
	uint64_t *words = words_of(region);

	for (size_t i = 0; i < COUNT_OF(effects); i++) {
		const struct sluice_atomic atomic = { effects[i].op, width, effects[i].operand,
						      effects[i].compare };
		const bool fetches = flags != 0 || atomic.op == SLUICE_ATOMIC_LOAD;

		words[1] = BEFORE;

		const struct op *op = start(s, atomic, region->tag, 8, flags);

		await_op(s, op, 0);
		ck_assert_uint_eq(op->event.type, SLUICE_EVENT_ATOMIC_DONE);
		ck_assert_uint_eq(op->event.peer, handle_of(s, SIM_A, SIM_B));
		ck_assert_uint_eq(op->event.fetched, fetches ? low_bytes(BEFORE, width) : 0);
		ck_assert_uint_eq(words[1], effects[i].after[_i % 2]);
		ck_assert_uint_eq(words[0] | words[2], 0);
	}
	expect_pending(s, region);
	ops_destroy(s);
}
END_TEST

START_TEST(bad_arguments_send_nothing)
{
	const struct sluice_atomic bad[] = { { 0, 8, 0, 0 },
					     { ATOMIC_LAST + 1, 8, 0, 0 },
					     { SLUICE_ATOMIC_ADD + 256, 8, 0, 0 },
					     add_one(0),
					     add_one(2),
					     add_one(16),
					     add_one(8 + 256) };
	struct sim *s = ops_pair();
	struct op *op = op_source(0, 0);

	for (size_t i = 0; i < COUNT_OF(bad); i++)
		ck_assert_int_eq(try_atomic(s, SIM_A, op, bad[i], 1, 0, 0), -EINVAL);
	ck_assert_int_eq(try_atomic(s, SIM_A, op, add_one(8), 1, 0, SLUICE_EAGER), -EINVAL);
	ck_assert_int_eq(try_access(s, SLUICE_OP_PUT, op, 1, 0, SLUICE_FETCH), -EINVAL);
	ck_assert_int_eq(
		sluice_atomic(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), NULL, 1, 0, 0, op, 0),
		-EINVAL);
	expect_pending(s, op);
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.messages_sent, 0);
	ops_destroy(s);
}
END_TEST

/* Each fetches another count only if none was lost, repeated or answered from a later word. */
START_TEST(adds_of_several_peers_take_effect_once_through_loss)
{
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const unsigned int hosts[] = { SIM_A, ops_add_sender(s), ops_add_sender(s) };
	const struct op *region = region_new(s, 16, BOTH_RIGHTS);
	const struct op *adds[900];
	bool seen[COUNT_OF(adds)] = { false };

	for (size_t i = 0; i < COUNT_OF(adds); i++) {
		const unsigned int host = hosts[i % COUNT_OF(hosts)];

		start_from(s, host, add_one(WIDTH(_i)), region->tag, 8, SLUICE_MORE);
		adds[i] = start_from(s, host, add_one(WIDTH(_i)), region->tag, 0, SLUICE_FETCH);
		sim_run_for(s, sim_random(s, SIM_RTT_NS / 4));
	}
	for (size_t i = 0; i < COUNT_OF(adds); i++) {
		await_op(s, adds[i], 0);

		const uint64_t fetched = adds[i]->event.fetched;

		ck_assert(fetched < COUNT_OF(adds) && !seen[fetched]);
		ck_assert(i < COUNT_OF(hosts) ||
			  adds[i - COUNT_OF(hosts)]->event.fetched < fetched);
		seen[fetched] = true;
	}
	expect_counts(s, &region->tag, 0, COUNT_OF(adds), COUNT_OF(adds));
	ck_assert_uint_eq(words_of(region)[0], COUNT_OF(adds));
	ck_assert_uint_eq(words_of(region)[1], COUNT_OF(adds));
	ck_assert_uint_gt(sim_stats(s, SIM_A).traffic.retransmits, 0);
	ck_assert_uint_gt(sim_stats(s, SIM_B).traffic.retransmits, 0);
	ck_assert_uint_gt(sim_stats(s, SIM_B).drop_duplicate, 0);
	ops_destroy(s);
}
END_TEST

/* All are under way at once, so the get would see the later add if it were read as it left. */
START_TEST(puts_atomics_and_short_gets_take_effect_in_order)
{
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const struct op *region = region_new(s, LARGE_BYTES, BOTH_RIGHTS);
	struct {
		const struct op *put, *first, *get, *second;
	} rounds[30];

	for (size_t i = 0; i < COUNT_OF(rounds); i++) {
		rounds[i].put = start_access(s, SLUICE_OP_PUT, region->tag, 0, lengths[_i], 0);
		rounds[i].first = start(s, add_one(8), region->tag, 0, SLUICE_FETCH | SLUICE_MORE);
		rounds[i].get = start_access(s, SLUICE_OP_GET, region->tag, 0, 8, SLUICE_MORE);
		rounds[i].second = start(s, add_one(8), region->tag, 0, SLUICE_FETCH);
	}
	for (size_t i = 0; i < COUNT_OF(rounds); i++) {
		const uint64_t word = load64(rounds[i].put->iov.iov_base);

		await_op(s, rounds[i].second, 0);
		ck_assert_uint_eq(rounds[i].first->event.fetched, word);
		ck_assert_uint_eq(*words_of(rounds[i].get), word + 1);
		ck_assert_uint_eq(rounds[i].second->event.fetched, word + 1);
		ck_assert(rounds[i].put->turn < rounds[i].first->turn &&
			  rounds[i].first->turn < rounds[i].get->turn &&
			  rounds[i].get->turn < rounds[i].second->turn);
	}
	ops_destroy(s);
}
END_TEST

/* ---- Refusals ---- */

static void expect_refusal(struct sim *s, const struct op *region, struct sluice_atomic atomic,
			   sluice_key_t key, uint64_t offset, uint32_t flags)
{
	const uint64_t refused = sim_stats(s, SIM_B).accesses_refused;
	const struct op *op = start(s, atomic, key, offset, flags | SLUICE_NOTIFY);

	await_op(s, op, -EACCES);
	ck_assert_uint_eq(op->event.type, SLUICE_EVENT_ATOMIC_DONE);
	ck_assert_uint_eq(op->event.fetched, 0);
	expect_pending(s, region);
	ck_assert(is_zero(region->iov.iov_base, region->iov.iov_len));
	ck_assert_uint_eq(sim_stats(s, SIM_B).accesses_refused, refused + 1);
}

START_TEST(to_fetch_needs_the_right_to_read_and_to_change_the_right_to_write)
{
	const struct sluice_atomic load = { SLUICE_ATOMIC_LOAD, 8, 0, 0 };
	struct sim *s = ops_pair();
	const struct op *readable = region_new(s, 8, SLUICE_REMOTE_READ);
	const struct op *writable = region_new(s, 8, SLUICE_REMOTE_WRITE);

	expect_refusal(s, writable, load, writable->tag, 0, 0);
	for (uint32_t op = SLUICE_ATOMIC_ADD; op < SLUICE_ATOMIC_LOAD; op++) {
		const struct sluice_atomic atomic = { op, 8, 1, 0 };

		expect_refusal(s, readable, atomic, readable->tag, 0, 0);
		expect_refusal(s, readable, atomic, readable->tag, 0, SLUICE_FETCH);
		expect_refusal(s, writable, atomic, writable->tag, 0, SLUICE_FETCH);
	}
	await_op(s, start(s, load, readable->tag, 0, 0), 0);
	await_op(s, start(s, add_one(8), writable->tag, 0, 0), 0);
	expect_counts(s, NULL, 1, 1, 0);
	ops_destroy(s);
}
END_TEST

/* The region starts at an odd address, and ends one byte short of a word. */
START_TEST(word_must_be_aligned_in_memory_and_lie_inside_the_region)
{
	const uint32_t width = WIDTH(_i);
	const struct sluice_atomic swap = { SLUICE_ATOMIC_COMPARE_SWAP, width, 1, 0 };
	const uint64_t offsets[] = { 0,		 width, width - 1 + width / 2,
				     31 - width, 31,	UINT64_MAX - 8,
				     UINT64_MAX };
	struct sim *s = ops_pair();
	struct op *memory = op_sink(64);
	uint8_t *base = (uint8_t *)memory->iov.iov_base + 1;
	struct sluice_endpoint *ep = sim_ep(s, SIM_B);

	ck_assert_int_eq(sluice_register_as(ep, base, 30, BOTH_RIGHTS, memory, CHOSEN), 0);
	ck_assert_int_eq(sluice_register_as(ep, base, 31, BOTH_RIGHTS, memory, CHOSEN + 1), 0);
	for (size_t i = 0; i < COUNT_OF(offsets); i++)
		expect_refusal(s, memory, swap, CHOSEN, offsets[i], SLUICE_FETCH);
	expect_refusal(s, memory, swap, CHOSEN + 2, 7, 0);
	/* Its request has two words of data, and the region need have only one. */
	await_op(s, start(s, swap, CHOSEN + 1, 31 - width, 0), 0);
	ck_assert_uint_eq(base[31 - width], 1);
	ops_destroy(s);
}
END_TEST

/* ---- Events and credit ---- */

START_TEST(notify_raises_one_event_with_the_width)
{
	const struct sluice_atomic swap = { SLUICE_ATOMIC_COMPARE_SWAP, WIDTH(_i), 5, 0 };
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const struct op *region = region_new(s, 16, BOTH_RIGHTS);
	const struct op *op =
		start(s, swap, region->tag, 8, SLUICE_NOTIFY | (_i / 2 ? SLUICE_FETCH : 0));

	await_op(s, region, 0);
	ck_assert_uint_eq(words_of(region)[1], 5);
	ck_assert_uint_eq(region->event.type, SLUICE_EVENT_REMOTE_ATOMIC);
	ck_assert_uint_eq(region->event.peer, sender_of(s));
	ck_assert_uint_eq(region->event.offset, 8);
	ck_assert_uint_eq(region->event.len, WIDTH(_i));
	ck_assert_uint_eq(region->event.imm, op->imm);
	await_op(s, op, 0);
	sim_run_for(s, SETTLE_NS);
	ops_destroy(s);
}
END_TEST

START_TEST(cost_covers_the_longest_request_and_all_credit_comes_back)
{
	const struct sluice_atomic swap = { SLUICE_ATOMIC_COMPARE_SWAP, WIDTH(_i), 0, 0 };
	struct sim *s = ops_pair();
	const struct op *region = region_new(s, 8, BOTH_RIGHTS);
	const struct sluice_cost cost = price_of(s, SIM_A, SLUICE_OP_ATOMIC, WIDTH(_i));
	const struct sluice_credits before = credits_of(s, SIM_A, SIM_B);
	const struct op *op = start(s, swap, region->tag, 0, SLUICE_FETCH);
	const struct sluice_credits after = credits_of(s, SIM_A, SIM_B);
	struct sluice_cost none;

	ck_assert_uint_eq(before.sends - after.sends, cost.sends);
	ck_assert_uint_eq(before.bytes - after.bytes, cost.bytes);
	ck_assert_int_eq(sluice_cost(sim_ep(s, SIM_A), SLUICE_OP_ATOMIC, 9, &none), -EMSGSIZE);
	await_op(s, op, 0);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_peer_stats(s, SIM_B, SIM_A).unconsumed.sends, 0);
	ck_assert_uint_eq(sim_peer_stats(s, SIM_B, SIM_A).unconsumed.bytes, 0);
	ops_destroy(s);
}
END_TEST

START_TEST(one_that_waits_for_credit_keeps_its_operand_and_can_be_cancelled)
{
	struct sim *s =
		ops_pair_with(NULL, NULL, &(struct sluice_options){ .receive_cap.sends = 1 });
	const struct op *region = region_new(s, 8, BOTH_RIGHTS);
	struct op *ops[4];

	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	for (uint64_t i = 0; i < COUNT_OF(ops); i++)
		ops[i] = start(s, (struct sluice_atomic){ SLUICE_ATOMIC_OR, 8, 1 << i, 0 },
			       region->tag, 0, SLUICE_FETCH);
	ck_assert_int_eq(try_atomic(s, SIM_A, ops[0], add_one(8), region->tag, 0, 0), -EAGAIN);
	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), ops[2]), 0);
	await_op(s, ops[2], -ECANCELED);
	ck_assert_uint_eq(ops[2]->event.type, SLUICE_EVENT_ATOMIC_DONE);
	ck_assert_uint_eq(ops[2]->event.fetched, 0);
	await_op(s, ops[3], 0);
	ck_assert_uint_eq(ops[3]->event.fetched, 1 | 2);
	ck_assert_uint_eq(*words_of(region), 1 | 2 | 8);
	ops_destroy(s);
}
END_TEST

/* ---- Peers that are old, or end ---- */

START_TEST(peer_of_the_first_release_is_sent_none)
{
	struct sim *s = pair_with_old(SIM_B, &(struct sim_host_config){ .handler = ops_record });
	const struct op *region = region_new(s, 8, BOTH_RIGHTS);

	ck_assert_int_eq(
		try_atomic(s, SIM_A, op_source(0, 0), add_one(8), region->tag, 0, SLUICE_QUEUE),
		-EOPNOTSUPP);
	await_op(s, start_access(s, SLUICE_OP_GET, region->tag, 0, 8, 0), 0);
	expect_counts(s, NULL, 1, 0, 0);
	ops_destroy(s);
}
END_TEST

START_TEST(one_queued_in_the_handshake_fails_alone_if_the_peer_is_old)
{
	const bool is_old = _i;
	struct sim *s = two_hosts(&(struct sim_config){ .keys = "" },
				  &(struct sim_host_config){ .handler = ops_record });
	const struct op *region = region_new(s, 8, BOTH_RIGHTS);

	if (is_old)
		sim_ep(s, SIM_B)->engine.features = sim_ep(s, SIM_B)->link.features = 0;
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);

	const struct op *add = start(s, add_one(8), region->tag, 0, SLUICE_FETCH);
	const struct op *get = start_access(s, SLUICE_OP_GET, region->tag, 0, 8, 0);

	await_op(s, add, is_old ? -EOPNOTSUPP : 0);
	ck_assert_uint_eq(add->event.type, SLUICE_EVENT_ATOMIC_DONE);
	ck_assert_uint_eq(add->event.fetched, 0);
	await_op(s, get, 0);
	ck_assert_uint_eq(*words_of(get), !is_old);
	ops_destroy(s);
}
END_TEST

START_TEST(end_of_the_peer_says_which_may_have_taken_effect)
{
	struct sim *s =
		ops_pair_with(NULL, NULL, &(struct sluice_options){ .receive_cap.sends = 1 });
	const struct op *region = region_new(s, 8, BOTH_RIGHTS);

	*words_of(region) = 5;
	sim_link(s, SIM_B, SIM_A)->down = true;

	const struct op *left = start(s, add_one(8), region->tag, 0, _i ? SLUICE_FETCH : 0);
	const struct op *waiting = start(s, add_one(8), region->tag, 0, SLUICE_FETCH);

	expect_end(s, SIM_A, SIM_B, -ETIMEDOUT);
	await_op(s, left, -ECONNABORTED);
	await_op(s, waiting, -ECANCELED);
	ck_assert_uint_eq(left->event.fetched | waiting->event.fetched, 0);
	ck_assert_uint_eq(*words_of(region), 6);
	ck_assert_int_eq(try_atomic(s, SIM_A, op_source(0, 0), add_one(8), region->tag, 0, 0),
			 -EPIPE);
	ops_destroy(s);
}
END_TEST

START_TEST(disconnect_waits_for_what_is_fetched)
{
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const struct op *region = region_new(s, 8, BOTH_RIGHTS);
	const struct op *last = NULL;

	for (int i = 0; i < 100; i++)
		last = start(s, add_one(8), region->tag, 0, SLUICE_FETCH);
	disconnect(s, _i ? SIM_B : SIM_A, _i ? SIM_A : SIM_B, 0, 0);
	expect_end(s, SIM_A, SIM_B, 0);
	await_op(s, last, 0);
	ck_assert_uint_eq(last->event.fetched, 99);
	ops_destroy(s);
}
END_TEST

/* ---- Chosen keys ---- */

static struct op *region_as(struct sim *s, struct op *memory, sluice_key_t key)
{
	ck_assert_int_eq(sluice_register_as(sim_ep(s, SIM_B), memory->iov.iov_base,
					    memory->iov.iov_len, BOTH_RIGHTS, memory, key),
			 0);
	return memory;
}

static void region_end(struct sim *s, sluice_key_t key)
{
	ck_assert_int_eq(sluice_deregister(sim_ep(s, SIM_B), key), 0);
}

START_TEST(any_key_may_be_chosen_while_it_is_free)
{
	const sluice_key_t keys[] = { 0, 1, UINT64_C(1) << 32, UINT64_MAX };
	struct sim *s = ops_pair_with(NULL, NULL, &(struct sluice_options){ .max_regions = 4 });
	struct sluice_endpoint *ep = sim_ep(s, SIM_B);
	const struct op *regions[COUNT_OF(keys)];

	for (size_t round = 0; round < 5; round++) {
		for (size_t i = 0; i < COUNT_OF(keys); i++)
			regions[i] = region_as(s, op_sink(8), keys[i]);
		ck_assert_int_eq(sluice_register_as(ep, s, 1, BOTH_RIGHTS, NULL, 1), -EEXIST);
		ck_assert_int_eq(sluice_register_as(ep, s, 1, BOTH_RIGHTS, NULL, 2), -ENOBUFS);
		for (size_t i = 0; i < COUNT_OF(keys); i++) {
			const size_t pick = (i + round) % COUNT_OF(keys);

			await_op(s, start(s, add_one(8), keys[pick], 0, 0), 0);
			ck_assert_uint_eq(*words_of(regions[pick]), 1);
			region_end(s, keys[pick]);
			await_op(s, start(s, add_one(8), keys[pick], 0, 0), -EACCES);
		}
	}
	ops_destroy(s);
}
END_TEST

START_TEST(region_with_no_base_takes_addresses)
{
	struct sim *s = ops_pair();
	const struct op *memory = op_sink(LARGE_BYTES);
	const uintptr_t at = (uintptr_t)memory->iov.iov_base;
	struct sluice_endpoint *ep = sim_ep(s, SIM_B);

	ck_assert_int_eq(sluice_register_as(ep, s, SIZE_MAX, BOTH_RIGHTS, NULL, CHOSEN), -EINVAL);
	ck_assert_int_eq(sluice_register_as(ep, NULL, SIZE_MAX, BOTH_RIGHTS, NULL, CHOSEN), 0);

	const struct op *put = start_access(s, SLUICE_OP_PUT, CHOSEN, at, LARGE_BYTES, 0);
	const struct op *get = start_access(s, SLUICE_OP_GET, CHOSEN, at, LARGE_BYTES, 0);

	await_op(s, get, 0);
	ck_assert(memcmp(get->iov.iov_base, put->iov.iov_base, LARGE_BYTES) == 0);
	await_op(s, start(s, add_one(8), CHOSEN, at, 0), 0);
	ck_assert_uint_eq(*words_of(memory), *words_of(get) + 1);
	await_op(s, start_access(s, SLUICE_OP_PUT, CHOSEN, 0, LARGE_BYTES, 0), -EACCES);
	ops_destroy(s);
}
END_TEST

/* With a put or a get, and then with the same memory or with other. */
START_TEST(access_under_way_does_not_go_on_in_the_next_region_of_its_key)
{
	const bool is_put = _i % 2 == 0;
	struct sim *s = ops_pair();
	struct op *old = region_as(s, op_sink(HUGE_BYTES), CHOSEN);
	struct op *next = _i / 2 ? old : op_sink(HUGE_BYTES);

	if (!is_put)
		memset(old->iov.iov_base, 1, HUGE_BYTES);

	const struct op *op = start_access(s, is_put ? SLUICE_OP_PUT : SLUICE_OP_GET, CHOSEN, 0,
					   HUGE_BYTES, SLUICE_NOTIFY);

	SIM_RUN_UNTIL(s, !is_zero((is_put ? old : op)->iov.iov_base, 64), SIM_S);
	region_end(s, CHOSEN);
	memset(next->iov.iov_base, 0xee, HUGE_BYTES);
	region_as(s, next, CHOSEN);
	await_op(s, op, -EACCES);
	if (is_put)
		ck_assert(memcmp(words_of(next), words_of(next) + 1, HUGE_BYTES - 8) == 0);
	else
		ck_assert_ptr_null(memchr(op->iov.iov_base, 0xee, HUGE_BYTES));
	expect_pending(s, next);
	expect_counts(s, &(sluice_key_t){ CHOSEN }, 0, 0, 0);
	ops_destroy(s);
}
END_TEST

/* The short put's data is dropped, and it then waits for its turn behind the long one. */
START_TEST(put_whose_data_was_dropped_is_refused_though_its_key_comes_before_its_turn)
{
	struct sim *s = liars_world(NULL);
	struct liar *liar = liar_connect(s);
	const struct op *other = region_new(s, LARGE_BYTES, BOTH_RIGHTS);
	struct chunk data = { .type = RECORD_BULK, .len_bytes = KIB };

	liar_announce(liar, OP_PUT, (struct op_hdr){ .key = other->tag }, 9 * KIB);
	liar_announce(liar, OP_PUT, (struct op_hdr){ .key = CHOSEN, .notify = true }, 9 * KIB);
	data.seq = liar->seq - 1;
	liar_load(liar, data, NULL);

	const struct op *region = region_as(s, op_sink(LARGE_BYTES), CHOSEN);

	for (data.seq--; data.offset < 9 * KIB; data.offset += KIB)
		liar_load(liar, data, NULL);
	expect_pending(s, region);
	expect_counts(s, NULL, 0, 1, 0);
	ck_assert_uint_eq(liar->refusals, 1);
	liar_evict(liar);
	ops_destroy(s);
}
END_TEST

/* ---- Counts ---- */

START_TEST(accesses_are_counted_by_kind_for_each_region_and_for_all)
{
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const struct op *one = region_new(s, LARGE_BYTES, BOTH_RIGHTS);
	const struct op *two = region_new(s, 8, BOTH_RIGHTS);
	struct sluice_accesses counts;

	for (size_t i = 0; i < LENGTH_COUNT; i++) {
		start_access(s, SLUICE_OP_PUT, one->tag, 0, lengths[i], 0);
		start_access(s, SLUICE_OP_GET, one->tag, 0, lengths[i], 0);
		start_access(s, SLUICE_OP_GET, two->tag, 9, lengths[i], 0);
	}
	start(s, (struct sluice_atomic){ SLUICE_ATOMIC_LOAD, 4, 0, 0 }, two->tag, 0, 0);
	for (int i = 0; i < 4; i++)
		start(s, add_one(4), two->tag, 0, i < 2 ? SLUICE_FETCH : 0);
	await_op(s, start(s, add_one(4), two->tag, 0, SLUICE_FETCH), 0);
	expect_counts(s, &one->tag, LENGTH_COUNT, LENGTH_COUNT, 0);
	expect_counts(s, &two->tag, 1, 2, 3);
	region_end(s, two->tag);
	ck_assert_int_eq(sluice_accesses(sim_ep(s, SIM_B), &two->tag, &counts), -EBADF);
	ck_assert_int_eq(sluice_accesses(sim_ep(s, SIM_B), NULL, NULL), -EINVAL);
	expect_counts(s, NULL, LENGTH_COUNT + 1, LENGTH_COUNT + 2, 3);
	ops_destroy(s);
}
END_TEST

START_TEST(get_counts_once_acknowledged_and_not_for_the_next_region_of_its_key)
{
	struct sim *s = ops_pair();
	const sluice_key_t key = CHOSEN;

	*words_of(region_as(s, op_sink(8), key)) = BEFORE;
	sim_link(s, SIM_B, SIM_A)->down = true;

	const struct op *get = start_access(s, SLUICE_OP_GET, key, 0, 8, 0);

	expect_counts(s, NULL, 0, 0, 0);
	region_end(s, key);
	region_as(s, op_sink(8), key);
	sim_heal(s);
	await_op(s, get, 0);
	ck_assert_uint_eq(*words_of(get), BEFORE);
	expect_counts(s, NULL, 1, 0, 0);
	expect_counts(s, &key, 0, 0, 0);
	ops_destroy(s);
}
END_TEST

/* ---- Liars ---- */

START_TEST(malformed_atomic_is_refused_and_touches_nothing)
{
	struct sim *s = liars_world(NULL);
	struct liar *liar = liar_connect_with(s, FEATURE_ATOMICS);
	const struct op *region = region_new(s, 64, BOTH_RIGHTS);
	uint64_t count = 0;

	for (unsigned int code = 1; code < 2 * ATOMIC_FETCH; code++) {
		const bool is_known = code != ATOMIC_FETCH && code != ATOMIC_LOAD &&
				      code % ATOMIC_FETCH <= ATOMIC_LAST;
		const uint32_t values = code % ATOMIC_FETCH == ATOMIC_COMPARE_SWAP ? 2 : 1;

		for (uint32_t len = 0; len <= 33; len++) {
			if (is_known && (len == 4 * values || len == 8 * values))
				continue;
			liar_ack(liar);
			liar_send(liar, OP_PUT,
				  (struct op_hdr){ .key = region->tag,
						   .notify = true,
						   .atomic = (uint8_t)code },
				  len);
			ck_assert_uint_eq(sim_stats(s, SIM_B).accesses_refused, ++count);
		}
	}
	expect_pending(s, region);
	ck_assert(is_zero(region->iov.iov_base, region->iov.iov_len));
	ck_assert_uint_eq(liar->refusals, count);
	liar_evict(liar);
	expect_others_flow(s);
	ops_destroy(s);
}
END_TEST

START_TEST(announced_atomic_is_refused_before_its_data_lands)
{
	struct sim *s = liars_world(NULL);
	struct liar *liar = liar_connect_with(s, FEATURE_ATOMICS);
	const struct op *region = region_new(s, LARGE_BYTES, BOTH_RIGHTS);

	liar_announce(liar, OP_PUT, (struct op_hdr){ .key = region->tag, .atomic = ATOMIC_ADD },
		      LARGE_BYTES);
	liar_load(liar,
		  (struct chunk){ .type = RECORD_BULK,
				  .seq = liar->seq - 1,
				  .data = (const uint8_t *)"data",
				  .len_bytes = 4 },
		  NULL);
	ck_assert(is_zero(region->iov.iov_base, LARGE_BYTES));
	ck_assert_uint_eq(sim_stats(s, SIM_B).accesses_refused, 1);
	liar_evict(liar);
	ops_destroy(s);
}
END_TEST

#define WORD_REPLY(at, len)                                                                        \
	{                                                                                          \
		.type = RECORD_BULK, .opcode = OP_GET, .offset = (at), .len_bytes = (len)          \
	}

static const struct {
	uint32_t flags;
	struct chunk reply;
} wrong_replies[] = {
	{ SLUICE_FETCH, { .type = RECORD_RESULT } },
	{ SLUICE_FETCH, WORD_REPLY(0, 4) },
	{ SLUICE_FETCH, WORD_REPLY(0, 9) },
	{ SLUICE_FETCH, WORD_REPLY(8, 8) },
	{ 0, WORD_REPLY(0, 8) },
};

START_TEST(wrong_reply_is_a_violation)
{
	struct sim *s = liars_world(NULL);
	struct liar *liar = liar_connect_with(s, FEATURE_ATOMICS);
	struct chunk reply = wrong_replies[_i].reply;
	const struct sluice_atomic add = add_one(4);
	struct op *op = op_source(0, 0);

	ck_assert_int_eq(sluice_atomic(sim_ep(s, SIM_B), liar_peer(liar)->handle, &add, 1, 0, 0, op,
				       wrong_replies[_i].flags),
			 0);
	reply.seq = liar->first_seq;
	liar_load(liar, reply, NULL);
	expect_end(s, SIM_B, liar->host, -EPROTO);
	await_op(s, op, -ECONNABORTED);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_violation, 1);
	expect_others_flow(s);
	ops_destroy(s);
}
END_TEST

void add_atomics_tests(TCase *tc)
{
	tcase_add_loop_test(tc, each_operation_changes_its_word_alone_and_fetches_if_asked, 0, 4);
	tcase_add_test(tc, bad_arguments_send_nothing);
	tcase_add_loop_test(tc, adds_of_several_peers_take_effect_once_through_loss, 0, 2);
	tcase_add_loop_test(tc, puts_atomics_and_short_gets_take_effect_in_order, 1, LENGTH_COUNT);
	tcase_add_test(tc, to_fetch_needs_the_right_to_read_and_to_change_the_right_to_write);
	tcase_add_loop_test(tc, word_must_be_aligned_in_memory_and_lie_inside_the_region, 0, 2);
	tcase_add_loop_test(tc, notify_raises_one_event_with_the_width, 0, 4);
	tcase_add_loop_test(tc, cost_covers_the_longest_request_and_all_credit_comes_back, 0, 2);
	tcase_add_test(tc, one_that_waits_for_credit_keeps_its_operand_and_can_be_cancelled);
	tcase_add_test(tc, peer_of_the_first_release_is_sent_none);
	tcase_add_loop_test(tc, one_queued_in_the_handshake_fails_alone_if_the_peer_is_old, 0, 2);
	tcase_add_loop_test(tc, end_of_the_peer_says_which_may_have_taken_effect, 0, 2);
	tcase_add_loop_test(tc, disconnect_waits_for_what_is_fetched, 0, 2);
	tcase_add_test(tc, any_key_may_be_chosen_while_it_is_free);
	tcase_add_test(tc, region_with_no_base_takes_addresses);
	tcase_add_loop_test(tc, access_under_way_does_not_go_on_in_the_next_region_of_its_key, 0,
			    4);
	tcase_add_test(tc,
		       put_whose_data_was_dropped_is_refused_though_its_key_comes_before_its_turn);
	tcase_add_test(tc, accesses_are_counted_by_kind_for_each_region_and_for_all);
	tcase_add_test(tc, get_counts_once_acknowledged_and_not_for_the_next_region_of_its_key);
	tcase_add_test(tc, malformed_atomic_is_refused_and_touches_nothing);
	tcase_add_test(tc, announced_atomic_is_refused_before_its_data_lands);
	tcase_add_loop_test(tc, wrong_reply_is_a_violation, 0, COUNT_OF(wrong_replies));
}

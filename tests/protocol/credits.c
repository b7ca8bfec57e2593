/* SPDX-License-Identifier: BSD-3-Clause */
/* The promises on credit, but for those on memory (memory.c) and on SLUICE_QUEUE (backlog.c). */
#include "proto/wire.h"
#include "tests/protocol/scenario.h"

static int perform(struct sim *s, unsigned int to, enum sluice_op op, size_t len)
{
	const uint32_t flags = sim_chance(s, 0.5) ? SLUICE_MORE : 0;
	sluice_reservation_t reservation;
	void *data;

	if (op == SLUICE_OP_INJECT)
		return inject_checked(s, SIM_A, to, len, flags);
	if (op == SLUICE_OP_SEND)
		return sim_send(s, SIM_A, to, len,
				flags | (sim_chance(s, 0.5) ? SLUICE_COMPLETION : 0));

	const int err =
		sluice_reserve(sim_ep(s, SIM_A), handle_of(s, SIM_A, to), len, &data, &reservation);

	return err != 0 ? err
			: commit_checked(s, SIM_A, to, reservation, data, sim_random(s, len + 1));
}

/* Try an operation of a random shape, if @left covers it. */
static void spend_some(struct sim *s, unsigned int to, struct sluice_credits *left)
{
	const enum sluice_op op = sim_random(s, 3);
	const size_t most = op == SLUICE_OP_SEND ? 8 * KIB : limits_of(s, SIM_A).max_inject_bytes;
	const size_t len = sim_random(s, (most >> sim_random(s, 12)) + 1);
	const struct sluice_cost cost = price_of(s, SIM_A, op, len);

	if (cost.sends > left->sends || cost.bytes > left->bytes)
		return;

	const int err = perform(s, to, op, len);

	SIM_CHECK(s, err == 0, "op %d of %zu bytes gave %d with credit of %u sends and %u bytes",
		  op, len, err, left->sends, left->bytes);
	left->sends -= cost.sends;
	left->bytes -= cost.bytes;
}

START_TEST(quoted_credit_is_honoured_in_any_mix_while_resends_are_pending)
{
	enum {
		PEERS = 4
	};
	const struct sim_config config = { .seed = _i };
	const struct sim_host_config hub = { .options.pool = { 64, 64 * KIB } };
	struct sim *s = star(&config, _i % 2 == 0 ? &hub : NULL, PEERS);

	sim_default_link(s)->loss = 0.1;
	for (unsigned int round = 0; round < 40; round++) {
		struct sluice_credits left[PEERS];

		for (unsigned int i = 0; i < PEERS; i++)
			left[i] = credits_of(s, SIM_A, 1 + i);
		/* The last peer takes all that it can get, quoted or not. */
		send_until_refused(s, SIM_A, PEERS, 900);
		for (unsigned int i = 0; i < 600; i++) {
			const unsigned int peer = sim_random(s, PEERS - 1);

			spend_some(s, 1 + peer, &left[peer]);
			if (i % 100 == 0)
				ck_assert_int_eq(sluice_flush(sim_ep(s, SIM_A)), 0);
		}
		sim_run_for(s, 3 * SIM_RTT_NS);
	}
	for (unsigned int host = 1; host <= PEERS; host++) {
		ck_assert_uint_gt(sim_peer(s, SIM_A, host)->sent, 40);
		transfer(s, SIM_A, host, 0, 1);
	}
	ck_assert_uint_gt(sim_stats(s, SIM_A).traffic.retransmits, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(query_makes_no_progress)
{
	struct sim *s = sim_connected_pair();

	sim_set_mode(s, SIM_A, SIM_MANUAL);
	send_until_refused(s, SIM_A, SIM_B, 1000);

	const struct sluice_credits before = credits_of(s, SIM_A, SIM_B);
	const uint64_t received = sim_stats(s, SIM_A).traffic.frames_received;

	sim_run_for(s, SETTLE_NS);

	const uint64_t frames = sim_counters(s)->sent;

	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).bytes, before.bytes);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).sends, before.sends);
	ck_assert_uint_eq(sim_counters(s)->sent, frames);
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.frames_received, received);
	sim_destroy(s);
}
END_TEST

START_TEST(credit_names_local_memory_as_its_limit)
{
	const struct sim_host_config poor = { .options.pool = { 4, 4 * KIB } };
	struct sim *s = sim_create(NULL);

	sim_add_host(s, &poor);
	sim_add_host(s, NULL);
	sim_connect(s, SIM_A, SIM_B);
	transfer(s, SIM_A, SIM_B, 1000, 500);
	sim_run_for(s, 4 * SIM_RTT_NS);
	send_until_refused(s, SIM_A, SIM_B, 1000);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).limit, SLUICE_LIMIT_MEMORY);
	sim_destroy(s);
}
END_TEST

/* With credit to spare, with our own memory spent, and with the receiver's credit spent. */
START_TEST(credit_names_a_receiver_that_has_no_room_for_a_large_message)
{
	const struct sim_host_config poor = { .options.pool = { 4, 4 * KIB } };
	struct sim *s = sim_create(NULL);

	sim_add_host(s, _i == 1 ? &poor : NULL);
	sim_add_host(s, NULL);
	sim_connect(s, SIM_A, SIM_B);
	sim_peer(s, SIM_B, SIM_A)->hold = true;
	for (unsigned int i = 0; i < 12; i++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 600 * KIB, SLUICE_QUEUE), 0);
	sim_run_for(s, SETTLE_NS);
	if (_i > 0)
		saturate(s, SIM_A, SIM_B, 1000);

	const struct sluice_traffic before = sim_stats(s, SIM_A).traffic;

	sim_run_for(s, SIM_S);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).limit, SLUICE_LIMIT_RECEIVER);
	sim_poll(s, SIM_A);

	const struct sluice_traffic after = sim_stats(s, SIM_A).traffic;

	for (int limit = 0; limit <= SLUICE_LIMIT_UNMATCHED; limit++)
		ck_assert_uint_eq((after.blocked_ns[limit] - before.blocked_ns[limit]) /
					  (SIM_S / 2),
				  limit == SLUICE_LIMIT_RECEIVER ? 2 : 0);

	sim_peer(s, SIM_B, SIM_A)->hold = false;
	sim_release_held(s, SIM_B);
	transfer(s, SIM_A, SIM_B, 1, 1);
	sim_run_for(s, SETTLE_NS);

	const uint64_t blocked_ns = sim_stats(s, SIM_A).traffic.blocked_ns[SLUICE_LIMIT_RECEIVER];

	sim_run_for(s, 10 * SIM_S);
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.blocked_ns[SLUICE_LIMIT_RECEIVER],
			  blocked_ns);
	sim_destroy(s);
}
END_TEST

START_TEST(large_messages_on_their_way_are_not_blamed_on_the_receiver)
{
	struct sim *s = sim_connected_pair();

	transfer(s, SIM_A, SIM_B, 1000, 100);

	const uint64_t before_ns = sim_stats(s, SIM_A).traffic.blocked_ns[SLUICE_LIMIT_RECEIVER];

	for (unsigned int i = 0; i < 4; i++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 200 * KIB, SLUICE_QUEUE), 0);
	while (sim_peer(s, SIM_A, SIM_B)->completed < 4) {
		ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).limit, SLUICE_LIMIT_NETWORK);
		ck_assert(sim_step(s, SIM_S + sim_now(s)));
	}
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.blocked_ns[SLUICE_LIMIT_RECEIVER], before_ns);
	sim_destroy(s);
}
END_TEST

START_TEST(credit_stays_shallow_when_the_network_takes_nothing)
{
	struct sim *s = sim_connected_pair();

	transfer(s, SIM_A, SIM_B, 1000, 20000);
	sim_run_for(s, 4 * SIM_RTT_NS);
	sim_partition(s, SIM_A, SIM_B, true);

	const uint64_t accepted_bytes = 1000 * saturate(s, SIM_A, SIM_B, 1000);

	ck_assert_uint_le(accepted_bytes, 2 * sim_peer_stats(s, SIM_A, SIM_B).window_bytes +
						  limits_of(s, SIM_A).max_eager_bytes);
	sim_destroy(s);
}
END_TEST

START_TEST(floor_covers_the_largest_inject_and_any_announced_message)
{
	struct sim *s = sim_connected_pair();
	const struct sluice_limits limits = limits_of(s, SIM_A);
	const struct sluice_cost inject =
		price_of(s, SIM_A, SLUICE_OP_INJECT, limits.max_inject_bytes);
	const struct sluice_cost large =
		price_of(s, SIM_A, SLUICE_OP_SEND, limits.max_eager_bytes + 1);

	ck_assert_uint_le(inject.sends, limits.floor.sends);
	ck_assert_uint_le(inject.bytes, limits.floor.bytes);
	ck_assert_uint_le(large.sends, limits.floor.sends);
	ck_assert_uint_le(large.bytes, limits.floor.bytes);
	ck_assert_uint_eq(price_of(s, SIM_A, SLUICE_OP_SEND, MIB).bytes, large.bytes);
	ck_assert_uint_ge(credits_of(s, SIM_A, SIM_B).sends, limits.floor.sends);
	ck_assert_uint_ge(credits_of(s, SIM_A, SIM_B).bytes, limits.floor.bytes);
	sim_destroy(s);
}
END_TEST

START_TEST(refusal_moves_nothing)
{
	struct sim *s = sim_connected_pair();
	sluice_reservation_t reservation;
	void *data;

	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	saturate(s, SIM_A, SIM_B, 1000);

	const struct sluice_credits credits = credits_of(s, SIM_A, SIM_B);
	const struct endpoint_usage usage = sim_usage(s, SIM_A);
	const uint64_t refusals = sim_stats(s, SIM_A).traffic.refusals;

	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, SLUICE_COMPLETION), -EAGAIN);
	ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, 1000, 0), -EAGAIN);
	ck_assert_int_eq(sluice_reserve(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), 1000, &data,
					&reservation),
			 -EAGAIN);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).sends, credits.sends);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).bytes, credits.bytes);
	ck_assert_uint_eq(sim_usage(s, SIM_A).blocks, usage.blocks);
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.refusals, refusals + 3);

	resume(s, SIM_B);
	transfer(s, SIM_A, SIM_B, 1000, 1);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->completed + sim_peer(s, SIM_A, SIM_B)->failed,
			  0);
	ck_assert_uint_ge(sim_stats(s, SIM_A).traffic.blocked_ns[SLUICE_LIMIT_RECEIVER], SIM_MS);
	sim_destroy(s);
}
END_TEST

START_TEST(polling_and_retrying_gets_the_largest_send_to_an_idle_peer)
{
	const struct sim_host_config poor = { .options.pool = { 1, 1 } };
	struct sim *s = sim_connected_pair_with(NULL, _i == 1 ? &poor : NULL);
	const struct sluice_limits limits = limits_of(s, SIM_A);

	if (_i == 2)
		cap_receiver(s, SIM_A, SIM_B, (struct sluice_cost){ 1, limits.floor.bytes });
	for (unsigned int i = 0; i < 3; i++) {
		sim_run_for(s, 30 * SIM_S);
		transfer(s, SIM_A, SIM_B, 1, 1);
		transfer(s, SIM_A, SIM_B, limits.max_eager_bytes, 1);
		transfer(s, SIM_A, SIM_B, limits.max_message_bytes, 1);
	}
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 9);
	sim_destroy(s);
}
END_TEST

START_TEST(both_sides_flood_the_smallest_window_and_the_ledger_balances)
{
	const struct sim_config config = { .seed = _i };
	struct sim *s = sim_connected_pair_with(&config, NULL);
	const struct sluice_cost smallest = { 1, limits_of(s, SIM_A).floor.bytes };
	struct flow streams[] = { { SIM_A, SIM_B, 1000, 300, 0 }, { SIM_B, SIM_A, 1000, 300, 0 } };

	cap_receiver(s, SIM_A, SIM_B, smallest);
	cap_receiver(s, SIM_B, SIM_A, smallest);
	sim_default_link(s)->loss = 0.2;
	run_flows(s, streams, 2, 30 * SIM_S);
	sim_heal(s);
	sim_run_for(s, 5 * SIM_S);
	for (unsigned int host = SIM_A; host <= SIM_B; host++) {
		const struct sluice_peer_stats sender = sim_peer_stats(s, host, 1 - host);
		const struct sluice_peer_stats receiver = sim_peer_stats(s, 1 - host, host);

		ck_assert_uint_eq(receiver.unconsumed.sends + receiver.unconsumed.bytes, 0);
		ck_assert_uint_eq(sender.granted.sends, receiver.window.sends);
		ck_assert_uint_eq(sender.granted.bytes, receiver.window.bytes);
	}
	sim_destroy(s);
}
END_TEST

START_TEST(lost_credit_update_is_repaired)
{
	struct sim *s = sim_connected_pair();

	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	saturate(s, SIM_A, SIM_B, 1000);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, SLUICE_QUEUE), 0);
	sim_run_for(s, SIM_MS);
	sim_link(s, SIM_B, SIM_A)->down = true;
	resume(s, SIM_B);
	sim_run_for(s, SIM_MS);
	ck_assert_uint_gt(sim_counters(s)->lost, 0);
	sim_heal(s);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == sim_peer(s, SIM_A, SIM_B)->sent, SETTLE_NS);
	sim_destroy(s);
}
END_TEST

START_TEST(either_side_caps_unconsumed_sends_and_bytes)
{
	struct sim *s = sim_connected_pair();
	const bool by_sender = _i % 2 == 0;
	const uint32_t bytes = 4 * limits_of(s, SIM_A).floor.bytes;
	const struct sluice_cost cap = _i < 2 ? (struct sluice_cost){ .sends = 3 }
					      : (struct sluice_cost){ .bytes = bytes };

	transfer(s, SIM_A, SIM_B, 1000, 2000);
	if (by_sender)
		ck_assert_int_eq(sluice_peer_set_caps(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B),
						      &cap, NULL),
				 0);
	else
		ck_assert_int_eq(sluice_peer_set_caps(sim_ep(s, SIM_B), handle_of(s, SIM_B, SIM_A),
						      NULL, &cap),
				 0);
	sim_run_for(s, 4 * SIM_RTT_NS);
	sim_set_mode(s, SIM_B, SIM_PROGRESS);

	const uint64_t accepted = saturate(s, SIM_A, SIM_B, 1000);

	ck_assert_uint_gt(accepted, 0);
	ck_assert_uint_le(accepted, _i < 2 ? 3 : bytes / 1000);
	sim_destroy(s);
}
END_TEST

START_TEST(send_cap_in_a_connect_holds_from_the_start)
{
	struct sim *s = two_hosts(NULL, NULL);
	const struct sluice_connect_options options = { .send_cap.sends = 2 };

	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, &options), 0);
	sim_run_for(s, SETTLE_NS);
	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	ck_assert_uint_eq(saturate(s, SIM_A, SIM_B, 10), 2);
	sim_destroy(s);
}
END_TEST

START_TEST(notification_comes_once_and_at_once_if_the_credit_is_there)
{
	struct sim *s = sim_connected_pair();

	ck_assert_int_eq(sluice_notify_credits(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B),
					       (struct sluice_cost){ 1, 1 }),
			 0);
	ck_assert_uint_eq(sim_poll(s, SIM_A), 1);
	transfer(s, SIM_A, SIM_B, 1000, 500);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->credit_events, 1);
	sim_destroy(s);
}
END_TEST

START_TEST(notification_waits_for_the_credit_and_then_binds)
{
	struct sim *s = sim_connected_pair();
	const struct sluice_cost floor = limits_of(s, SIM_A).floor;
	const struct sluice_cost cost = { floor.sends << _i, floor.bytes << _i };

	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	saturate(s, SIM_A, SIM_B, 1000);
	ck_assert_int_eq(sluice_notify_credits(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), cost),
			 0);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->credit_events, 0);

	resume(s, SIM_B);
	expect_event(s, SIM_A, SLUICE_EVENT_CREDITS);
	ck_assert_uint_ge(credits_of(s, SIM_A, SIM_B).sends, cost.sends);
	ck_assert_uint_ge(credits_of(s, SIM_A, SIM_B).bytes, cost.bytes);
	sim_destroy(s);
}
END_TEST

static int notify(struct sim *s, unsigned int from, unsigned int to, struct sluice_cost cost)
{
	return sluice_notify_credits(sim_ep(s, from), handle_of(s, from, to), cost);
}

static void expect_credit(struct sim *s, unsigned int from, unsigned int to,
			  struct sluice_cost cost)
{
	ck_assert_int_eq(expect_event(s, from, SLUICE_EVENT_CREDITS).status, 0);
	ck_assert_uint_ge(credits_of(s, from, to).sends, cost.sends);
	ck_assert_uint_ge(credits_of(s, from, to).bytes, cost.bytes);
}

START_TEST(notification_comes_on_an_idle_connection_and_deepens_the_credit_once)
{
	static const struct sluice_cost costs[] = {
		{ 1, 32 * KIB },
		{ 4096, 1 },
		{ 100, MIB },
		{ 4096, 4 * MIB },
	};
	const struct sluice_cost cost = costs[_i / 2];
	struct sim *s = sim_connected_pair();

	/* Heavy loss leaves the window as small as it gets. */
	sim_default_link(s)->loss = _i % 2 * 0.5;
	run_flows(s, &(struct flow){ .from = SIM_A, .to = SIM_B, .len = 1000, .count = 40 }, 1,
		  10 * SIM_S);
	sim_heal(s);
	sim_run_for(s, SIM_S);
	ck_assert_int_eq(notify(s, SIM_A, SIM_B, cost), 0);
	expect_credit(s, SIM_A, SIM_B, cost);
	ck_assert_uint_ge(send_until_refused(s, SIM_A, SIM_B, 1014),
			  min_u32(cost.sends, cost.bytes / 1024));
	resume(s, SIM_A);
	transfer(s, SIM_A, SIM_B, 1, 1);
	ck_assert_uint_le(credits_of(s, SIM_A, SIM_B).bytes,
			  2 * sim_peer_stats(s, SIM_A, SIM_B).window_bytes + 9 * KIB);
	sim_destroy(s);
}
END_TEST

START_TEST(notification_comes_up_to_each_cap_and_pool_and_is_refused_above)
{
	const struct sluice_cost most = { 16 + 100, 8224 + 100 * KIB };
	const struct sim_host_config hosts[][2] = {
		{ { .options.pool = { 400, 400 * KIB } }, { .batch = 0 } },
		{ { .batch = 0 }, { .options.pool = { 100, 100 * KIB } } },
		{ { .batch = 0 }, { .options.receive_cap = most } },
		{ { .batch = 0 }, { .batch = 0 } },
	};
	const struct sluice_connect_options capped = { .send_cap = most };
	struct sim *s = sim_create(NULL);

	sim_add_host(s, &hosts[_i][0]);
	sim_add_host(s, &hosts[_i][1]);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, _i == 3 ? &capped : NULL), 0);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_A, SIM_B)->connected, SIM_S);
	ck_assert_int_eq(notify(s, SIM_A, SIM_B, most), 0);
	ck_assert_int_eq(notify(s, SIM_A, SIM_B, (struct sluice_cost){ most.sends + 1, 1 }),
			 -EMSGSIZE);
	ck_assert_int_eq(notify(s, SIM_A, SIM_B, (struct sluice_cost){ 1, most.bytes + 1 }),
			 -EMSGSIZE);
	ck_assert_int_eq(notify(s, SIM_A, SIM_B, (struct sluice_cost){ UINT32_MAX, UINT32_MAX }),
			 -EMSGSIZE);
	expect_credit(s, SIM_A, SIM_B, most);
	sim_destroy(s);
}
END_TEST

START_TEST(notification_that_a_later_cap_rules_out_is_answered_with_that)
{
	const struct sluice_cost cost = { 100, 100 * KIB };
	const struct sluice_cost cap = { .sends = 99 }, none = { 0 };
	const unsigned int host = _i;
	struct sim *s = sim_connected_pair();
	const sluice_peer_t peer = handle_of(s, host, !host);

	sim_peer(s, SIM_B, SIM_A)->hold = true;
	saturate(s, SIM_A, SIM_B, 100);
	ck_assert_int_eq(notify(s, SIM_A, SIM_B, cost), 0);
	sim_run_for(s, SETTLE_NS);
	sim_drop_next(s, host, !host);
	ck_assert_int_eq(sluice_peer_set_caps(sim_ep(s, host), peer, &cap, &cap), 0);
	ck_assert_int_eq(expect_event(s, SIM_A, SLUICE_EVENT_CREDITS).status, -EMSGSIZE);
	ck_assert_int_eq(notify(s, SIM_A, SIM_B, cost), -EMSGSIZE);

	resume(s, SIM_A);
	sim_release_held(s, SIM_B);
	ck_assert_int_eq(sluice_peer_set_caps(sim_ep(s, host), peer, &none, &none), 0);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->credit_events, 0);
	ck_assert_int_eq(notify(s, SIM_A, SIM_B, cost), 0);
	expect_credit(s, SIM_A, SIM_B, cost);
	sim_destroy(s);
}
END_TEST

START_TEST(notification_asked_during_the_handshake_is_answered_after_it)
{
	struct sim *s = two_hosts(NULL, NULL);

	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	ck_assert_int_eq(notify(s, SIM_A, SIM_B, (struct sluice_cost){ 1, 4 * MIB + _i }), 0);
	expect_event(s, SIM_A, SLUICE_EVENT_CONNECTED);
	ck_assert_int_eq(expect_event(s, SIM_A, SLUICE_EVENT_CREDITS).status, _i ? -EMSGSIZE : 0);
	sim_destroy(s);
}
END_TEST

START_TEST(cap_raised_during_the_handshake_is_told_at_once)
{
	const struct sluice_cost cost = { 100, 64 * KIB };
	struct sim *s =
		two_hosts(NULL, &(struct sim_host_config){ .options.receive_cap.bytes = 16 * KIB });

	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	sim_run_for(s, (uint64_t)_i * SIM_DELAY_NS / 2);
	ck_assert_int_eq(
		sluice_peer_set_caps(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), NULL, &cost), 0);
	sim_run_for(s, 10 * SIM_DELAY_NS);
	ck_assert_int_eq(notify(s, SIM_B, SIM_A, cost), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(recall_of_what_a_notification_kept_is_answered_after_it)
{
	struct sim *s = sim_connected_pair();
	struct sluice_credits credits;

	sim_set_mode(s, SIM_A, SIM_MANUAL);
	ck_assert_int_eq(notify(s, SIM_A, SIM_B, (struct sluice_cost){ 8, KIB }), 0);
	cap_receiver(s, SIM_A, SIM_B, (struct sluice_cost){ .sends = 1 });
	for (int i = 0; i < 10; i++) {
		sluice_poll(sim_ep(s, SIM_A), NULL, 0);
		sim_run_for(s, 4 * SIM_DELAY_NS);
	}
	expect_event(s, SIM_A, SLUICE_EVENT_CREDITS);
	sim_set_mode(s, SIM_A, SIM_AUTO);
	sim_run_for(s, SIM_MS);
	ck_assert_int_eq(sluice_credits(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), &credits), 0);
	ck_assert_uint_eq(credits.sends, 1);
	sim_destroy(s);
}
END_TEST

static enum sim_verdict forbid_new_records(struct sim *s, struct sim_frame *frame, void *arg)
{
	struct packet packet;

	if (load64(frame->data) != 0 &&
	    wire_parse(frame->data, frame->len_bytes - WIRE_CRC_BYTES, &packet))
		ck_assert_uint_lt(packet.records, RECORD_BIT(RECORD_DEMAND));
	return SIM_PASS;
}

START_TEST(notification_comes_with_a_peer_that_lacks_the_feature)
{
	const struct sluice_cost cost = { 100, MIB };
	struct sim *s = pair_with_old(_i, NULL);

	sim_set_filter(s, forbid_new_records, NULL);
	cap_receiver(s, SIM_A, SIM_B, cost);
	ck_assert_int_eq(notify(s, SIM_A, SIM_B, cost), 0);
	expect_credit(s, SIM_A, SIM_B, cost);
	sim_destroy(s);
}
END_TEST

/* SIM_A, with a small pool, and @count others. */
static struct sim *crowd(unsigned int count)
{
	const struct sim_host_config hub = { .options = { .max_peers = count,
							  .pool = { 256, 256 * KIB } } };
	const struct sim_host_config spoke = {
		.options = { .max_peers = 1, .max_message_bytes = 8 * KIB, .pool = { 1024, MIB } }
	};
	struct sim *s = sim_create(NULL);

	sim_add_host(s, &hub);
	for (unsigned int i = 0; i < count; i++)
		sim_connect(s, sim_add_host(s, &spoke), SIM_A);
	return s;
}

/* Each wants far more than an equal share of the pool: the one for sending, or for receiving. */
START_TEST(notifications_of_many_peers_take_turns_at_a_small_pool)
{
	static const struct sluice_cost costs[] = {
		{ 1, 64 * KIB }, { 80, 1 }, { 1, 64 * KIB }, { 256, 256 * KIB }, { 200, 1 },
	};
	const unsigned int count = 40;
	const bool outward = _i % 5 < 2;
	struct sim *s = crowd(count);

	sim_default_link(s)->loss = _i < 5 ? 0 : 0.1;
	for (unsigned int host = 1; host <= count; host++)
		ck_assert_int_eq(
			notify(s, outward ? SIM_A : host, outward ? host : SIM_A, costs[_i % 5]),
			0);
	sim_run_for(s, _i < 5 ? 100 * SIM_MS : SIM_S);
	for (unsigned int host = 1; host <= count; host++)
		ck_assert_uint_eq(
			sim_peer(s, outward ? SIM_A : host, outward ? host : SIM_A)->credit_events,
			1);
	sim_destroy(s);
}
END_TEST

START_TEST(notification_for_most_of_a_pool_comes_while_others_stream)
{
	struct sim *s = crowd(4);

	for (unsigned int step = 0; sim_peer(s, SIM_B, SIM_A)->credit_events == 0; step++) {
		for (unsigned int host = SIM_C; host <= 4; host++)
			send_until_refused(s, host, SIM_A, 1000);
		if (step == 50)
			ck_assert_int_eq(
				notify(s, SIM_B, SIM_A, (struct sluice_cost){ 200, 200 * KIB }), 0);
		sim_run_for(s, SIM_RTT_NS);
		ck_assert_uint_lt(step, 1000);
	}
	sim_destroy(s);
}
END_TEST

START_TEST(notification_that_held_messages_keep_waiting_holds_up_no_other)
{
	struct sim *s = crowd(3);

	sim_peer(s, SIM_A, SIM_D)->hold = true;
	transfer(s, SIM_D, SIM_A, 1000, 60);
	ck_assert_int_eq(notify(s, SIM_B, SIM_A, (struct sluice_cost){ 1, 250 * KIB }), 0);
	sim_run_for(s, SETTLE_NS);
	ck_assert_int_eq(notify(s, SIM_C, SIM_A, (struct sluice_cost){ 1, 180 * KIB }), 0);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_C, SIM_A)->credit_events == 1, SIM_S);
	sim_run_for(s, SIM_S);
	ck_assert_uint_eq(sim_peer(s, SIM_B, SIM_A)->credit_events, 0);
	sim_release_held(s, SIM_A);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_B, SIM_A)->credit_events == 1, SIM_S);
	sim_destroy(s);
}
END_TEST

void add_credits_tests(TCase *tc)
{
	tcase_add_loop_test(
		tc, notification_comes_on_an_idle_connection_and_deepens_the_credit_once, 0, 8);
	tcase_add_loop_test(tc, notification_comes_up_to_each_cap_and_pool_and_is_refused_above, 0,
			    4);
	tcase_add_loop_test(tc, notification_that_a_later_cap_rules_out_is_answered_with_that, 0,
			    2);
	tcase_add_loop_test(tc, notification_asked_during_the_handshake_is_answered_after_it, 0, 2);
	tcase_add_loop_test(tc, cap_raised_during_the_handshake_is_told_at_once, 0, 10);
	tcase_add_test(tc, recall_of_what_a_notification_kept_is_answered_after_it);
	tcase_add_loop_test(tc, notification_comes_with_a_peer_that_lacks_the_feature, 0, 2);
	tcase_add_loop_test(tc, notifications_of_many_peers_take_turns_at_a_small_pool, 0, 10);
	tcase_add_test(tc, notification_for_most_of_a_pool_comes_while_others_stream);
	tcase_add_test(tc, notification_that_held_messages_keep_waiting_holds_up_no_other);
	tcase_add_loop_test(tc, quoted_credit_is_honoured_in_any_mix_while_resends_are_pending, 0,
			    4);
	tcase_add_test(tc, query_makes_no_progress);
	tcase_add_test(tc, credit_names_local_memory_as_its_limit);
	tcase_add_loop_test(tc, credit_names_a_receiver_that_has_no_room_for_a_large_message, 0, 3);
	tcase_add_test(tc, large_messages_on_their_way_are_not_blamed_on_the_receiver);
	tcase_add_test(tc, credit_stays_shallow_when_the_network_takes_nothing);
	tcase_add_test(tc, floor_covers_the_largest_inject_and_any_announced_message);
	tcase_add_test(tc, refusal_moves_nothing);
	tcase_add_loop_test(tc, polling_and_retrying_gets_the_largest_send_to_an_idle_peer, 0, 3);
	tcase_add_loop_test(tc, both_sides_flood_the_smallest_window_and_the_ledger_balances, 0, 4);
	tcase_add_test(tc, lost_credit_update_is_repaired);
	tcase_add_loop_test(tc, either_side_caps_unconsumed_sends_and_bytes, 0, 4);
	tcase_add_test(tc, send_cap_in_a_connect_holds_from_the_start);
	tcase_add_test(tc, notification_comes_once_and_at_once_if_the_credit_is_there);
	tcase_add_loop_test(tc, notification_waits_for_the_credit_and_then_binds, 0, 2);
}

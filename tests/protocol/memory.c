/* SPDX-License-Identifier: BSD-3-Clause */
/* Credit stands for real memory, which is bounded and shared fairly. */
#include "tests/protocol/scenario.h"

#include "proto/stream/shares.h"

static const struct sim_host_config small_pool = { .options.pool = { 256, 256 * KIB } };

START_TEST(receiver_that_holds_everything_stops_the_sender_with_flat_memory)
{
	static const size_t lens[] = { 0, 1, 1000 };
	const struct sim_host_config host = { .options.receive_cap = { 500, 256 * KIB } };
	struct sim *s = sim_connected_pair_with(NULL, &host);
	const size_t idle_bytes = sim_usage(s, SIM_B).touched_bytes;

	sim_peer(s, SIM_B, SIM_A)->hold = true;

	const uint64_t accepted = saturate(s, SIM_A, SIM_B, lens[_i]);
	const size_t touched_bytes = sim_usage(s, SIM_B).touched_bytes;

	ck_assert_uint_le(accepted, 500);
	ck_assert_uint_le(touched_bytes - idle_bytes, 4 * (size_t)host.options.receive_cap.bytes);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).limit, SLUICE_LIMIT_RECEIVER);
	sim_run_for(s, 60 * SIM_S);
	ck_assert_uint_eq(saturate(s, SIM_A, SIM_B, lens[_i]), 0);
	ck_assert_uint_eq(sim_usage(s, SIM_B).touched_bytes, touched_bytes);

	ck_assert_uint_eq(sim_release_held(s, SIM_B), accepted);
	transfer(s, SIM_A, SIM_B, lens[_i], 1);
	sim_destroy(s);
}
END_TEST

START_TEST(small_held_messages_cannot_pin_frames_beyond_the_cap)
{
	const struct sim_host_config host = { .options.receive_cap = { 4096, 64 * KIB } };
	struct sim *s = sim_connected_pair_with(NULL, &host);
	const size_t idle_bytes = sim_usage(s, SIM_B).touched_bytes;
	struct sim_peer *receiver = sim_peer(s, SIM_B, SIM_A);

	/* Of each frame, the one byte is held and the thousand are consumed. */
	for (unsigned int i = 0; i < 2000 && sim_send(s, SIM_A, SIM_B, 1, SLUICE_MORE) == 0; i++) {
		const bool padded = sim_send(s, SIM_A, SIM_B, 1000, 0) == 0;
		struct sluice_event event = expect_event(s, SIM_B, SLUICE_EVENT_MESSAGE);

		receiver->hold = true;
		sim_record(s, SIM_B, &event, 1, NULL);
		if (padded) {
			event = expect_event(s, SIM_B, SLUICE_EVENT_MESSAGE);
			receiver->hold = false;
			sim_record(s, SIM_B, &event, 1, NULL);
		}
		sim_set_mode(s, SIM_B, SIM_AUTO);
		sim_run_for(s, SIM_MS);
	}
	ck_assert_uint_le(sim_usage(s, SIM_B).touched_bytes - idle_bytes,
			  8 * (size_t)host.options.receive_cap.bytes);
	ck_assert_uint_gt(sim_release_held(s, SIM_B), 10);
	sim_destroy(s);
}
END_TEST

START_TEST(unconsumed_peers_that_fill_the_pool_stop_no_other)
{
	struct sim *s = star(NULL, &small_pool, 8);

	for (unsigned int host = 1; host < 8; host++) {
		sim_peer(s, SIM_A, host)->hold = true;
		saturate(s, host, SIM_A, 1000);
	}
	ck_assert_uint_le(sim_usage(s, SIM_A).rx_pool.sends,
			  shares_most(small_pool.options.pool.sends));
	ck_assert_uint_le(sim_usage(s, SIM_A).rx_pool.bytes,
			  shares_most(small_pool.options.pool.bytes));
	transfer(s, 8, SIM_A, limits_of(s, SIM_A).max_inject_bytes, 100);
	transfer(s, 8, SIM_A, limits_of(s, SIM_A).max_eager_bytes, 10);
	transfer(s, 8, SIM_A, MIB, 2);
	sim_destroy(s);
}
END_TEST

START_TEST(pooled_credit_moves_to_the_peer_that_uses_it)
{
	struct sim *s = star(NULL, &small_pool, 12);

	/* Each in turn grows its window and falls idle; together they would overdraw the pool. */
	for (unsigned int host = 1; host <= 12; host++) {
		transfer(s, host, SIM_A, 1000, 1000);
		ck_assert_uint_gt(sim_peer_stats(s, SIM_A, host).window.bytes,
				  2 * limits_of(s, SIM_A).floor.bytes);
		sim_run_for(s, SIM_S);
	}
	sim_destroy(s);
}
END_TEST

START_TEST(grant_is_not_taken_back_from_a_sender_that_is_not_polling)
{
	struct sim *s = star(NULL, &small_pool, 8);

	transfer(s, SIM_B, SIM_A, 1000, 1000);
	sim_set_mode(s, SIM_B, SIM_MANUAL);

	const struct sluice_credits quoted = credits_of(s, SIM_B, SIM_A);
	const struct sluice_cost cost = price_of(s, SIM_B, SLUICE_OP_SEND, 1000);

	for (unsigned int host = SIM_C; host <= 8; host++) {
		sim_peer(s, SIM_A, host)->hold = true;
		saturate(s, host, SIM_A, 1000);
	}
	sim_run_for(s, SIM_S);
	for (uint32_t i = 1; i <= quoted.sends && i * cost.bytes <= quoted.bytes; i++)
		ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, 1000, 0), 0);
	sim_set_mode(s, SIM_B, SIM_AUTO);
	transfer(s, SIM_B, SIM_A, 0, 1);
	ck_assert_uint_eq(sim_stats(s, SIM_A).drop_violation, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(many_largest_messages_share_room_for_few)
{
	const struct sim_host_config hub = { .options = { .max_message_bytes = 256 * KIB,
							  .bulk_bytes = 256 * KIB << _i } };
	struct sim *s = star(NULL, &hub, 16);

	sim_default_link(s)->loss = 0.01;
	for (unsigned int host = 1; host <= 16; host++)
		for (unsigned int i = 0; i < 2; i++)
			ck_assert_int_eq(sim_send(s, host, SIM_A, 256 * KIB, SLUICE_QUEUE), 0);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_A) == 32, SIM_S);
	sim_destroy(s);
}
END_TEST

START_TEST(largest_message_is_not_starved_by_smaller_ones)
{
	const struct sim_host_config hub = { .options.bulk_bytes = MIB };
	struct sim *s = star(NULL, &hub, 4);

	for (unsigned int step = 0; sim_peer(s, SIM_A, SIM_B)->delivered == 0; step++) {
		for (unsigned int host = SIM_C; host <= 4; host++)
			send_until_refused(s, host, SIM_A, 100 * KIB);
		if (step == 10)
			ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, MIB, 0), 0);
		sim_run_for(s, SIM_RTT_NS);
		ck_assert_uint_lt(sim_delivered(s, SIM_A), 300);
	}
	sim_destroy(s);
}
END_TEST

START_TEST(peer_whose_large_messages_are_held_leaves_room_for_others)
{
	struct sim *s = star(NULL, NULL, 2);

	sim_peer(s, SIM_A, SIM_B)->hold = true;
	saturate(s, SIM_B, SIM_A, 300 * KIB);
	transfer(s, SIM_C, SIM_A, MIB, 4);
	ck_assert_uint_gt(sim_release_held(s, SIM_A), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(peer_may_have_any_sizes_held_that_add_up_to_a_quarter_of_the_room)
{
	static const size_t lens[][2] = {
		{ 3 * MIB, 3 * MIB },	   { 8 * MIB, 8 * MIB }, { 16 * MIB - 9000, 9000 },
		{ 9000, 16 * MIB - 9000 }, { 8193, 8193 },	 { 5 * MIB, 100 * KIB },
	};
	const struct sim_host_config host = { .options.max_message_bytes = 16 * MIB };
	struct sim *s = sim_connected_pair_with(NULL, &host);
	struct sim_peer *receiver = sim_peer(s, SIM_B, SIM_A);
	uint64_t count = 0;

	receiver->hold = true;
	for (size_t total = 0; (total += lens[_i][count > 0]) <= 16 * MIB; count++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, lens[_i][count > 0], SLUICE_QUEUE), 0);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, lens[_i][1], SLUICE_QUEUE), 0);
	SIM_RUN_UNTIL(s, receiver->delivered == count, SIM_S);
	sim_run_for(s, SIM_S);
	ck_assert_uint_eq(sim_release_held(s, SIM_B), count);
	SIM_RUN_UNTIL(s, receiver->delivered == count + 1, SIM_S);
	sim_destroy(s);
}
END_TEST

START_TEST(room_granted_to_a_dead_peer_goes_to_the_next)
{
	const struct sim_host_config hub = { .options = { .bulk_bytes = MIB,
							  .peer_timeout_ns = 100 * SIM_MS } };
	struct sim *s = star(NULL, &hub, 2);

	ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, MIB, 0), 0);
	SIM_RUN_UNTIL(s, sim_usage(s, SIM_A).bulk_bytes > 0, SIM_MS);
	sim_kill(s, SIM_B);
	transfer(s, SIM_C, SIM_A, MIB, 1);
	expect_end(s, SIM_A, SIM_B, -ETIMEDOUT);
	sim_destroy(s);
}
END_TEST

START_TEST(burst_leaves_no_blocks_behind_but_those_beside_a_held_message)
{
	struct sim *s = sim_connected_pair();
	struct sim_peer *receiver = sim_peer(s, SIM_B, SIM_A);

	receiver->hold = true;
	saturate(s, SIM_A, SIM_B, 1000);
	ck_assert_uint_gt(sim_usage(s, SIM_B).touched_bytes, 2 * MIB);
	sim_release_held(s, SIM_B);
	transfer(s, SIM_A, SIM_B, 1000, 1);
	receiver->hold = false;
	transfer(s, SIM_A, SIM_B, MIB, 8);
	sim_run_for(s, 3 * SIM_S);
	ck_assert_uint_lt(sim_usage(s, SIM_B).touched_bytes, 256 * KIB);
	ck_assert_uint_eq(sim_release_held(s, SIM_B), 1);
	sim_destroy(s);
}
END_TEST

START_TEST(large_messages_of_changing_sizes_use_the_same_memory)
{
	struct sim *s = sim_connected_pair();

	for (size_t len = MIB; len >= 64 * KIB; len /= 2)
		transfer(s, SIM_A, SIM_B, len, 1);
	ck_assert_uint_lt(sim_usage(s, SIM_B).touched_bytes, MIB);
	sim_destroy(s);
}
END_TEST

/* Less than the credit of eight peers could fill. */
static const struct sim_host_config little_memory = { .memory_bytes = 24 * MIB };

START_TEST(host_that_is_refused_memory_gives_less_credit_and_recovers)
{
	static const size_t lens[] = { 100, 1100, 8192, 600 * KIB };
	struct sim *s = star(NULL, &little_memory, 8);
	uint64_t accepted = 0;

	for (unsigned int host = 1; host <= 8; host++) {
		sim_peer(s, SIM_A, host)->hold = true;
		accepted += saturate(s, host, SIM_A, lens[_i]);
	}
	ck_assert_uint_lt(sim_usage(s, SIM_A).touched_bytes, little_memory.memory_bytes);
	for (unsigned int host = 1; host <= 8; host++)
		sim_peer(s, SIM_A, host)->hold = false;
	sim_release_held(s, SIM_A);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_A) == accepted, 5 * SIM_S);

	/* What one size had is then there for each of the others. */
	for (size_t i = 0; i < COUNT_OF(lens); i++)
		transfer(s, SIM_B, SIM_A, lens[i], 4);
	ck_assert_uint_eq(sim_stats(s, SIM_A).drop_violation, 0);
	sim_destroy(s);
}
END_TEST

/* What waits behind it cannot be consumed first, and so gives no memory back. */
START_TEST(largest_message_passes_although_what_follows_it_has_the_memory)
{
	const struct sim_host_config limited = {
		.options = { .max_message_bytes = 16 * MIB, .bulk_bytes = 64 * MIB },
		.memory_bytes = (size_t)_i * 12 * MIB,
	};
	struct sim *s = sim_connected_pair_with(NULL, &limited);

	transfer(s, SIM_B, SIM_A, 1000, 20000);
	for (int round = 0; round < 2; round++) {
		uint64_t sent = sim_delivered(s, SIM_A) + 1;

		ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, limits_of(s, SIM_A).max_message_bytes,
					  SLUICE_QUEUE),
				 0);
		for (int i = 0; i < 1000; i++) {
			while (sim_send(s, SIM_B, SIM_A, 1100, 0) == 0 && ++sent % 64 != 0)
				continue;
			sim_run_for(s, 2 * SIM_US);
		}
		SIM_RUN_UNTIL(s, sim_delivered(s, SIM_A) == sent, 5 * SIM_S);
	}
	sim_destroy(s);
}
END_TEST

static int send_tagged(struct sim *s, unsigned int from, size_t len)
{
	static uint8_t data[8 * KIB];

	return sluice_send_tagged(sim_ep(s, from), handle_of(s, from, SIM_A),
				  &(struct iovec){ data, len }, 1, 1, 0, NULL, 0);
}

static void count_received(struct sim *s, unsigned int host, const struct sluice_event *events,
			   size_t count, void *arg)
{
	for (size_t i = 0; i < count; i++)
		*(uint64_t *)arg +=
			events[i].type == SLUICE_EVENT_RECEIVED && events[i].status == 0;
}

/* These give their credit back as they wait, so only the refusal itself can stop them. */
START_TEST(unmatched_messages_that_use_up_the_memory_wait_and_are_all_received)
{
	struct sim *s = sim_connected_pair_with(NULL, &little_memory);
	uint64_t accepted = 0;
	uint64_t received = 0;
	uint8_t room[4100];

	for (unsigned int refusals = 0; refusals < 100; refusals++) {
		while (send_tagged(s, SIM_B, sizeof(room)) == 0) {
			accepted++;
			refusals = 0;
		}
		sim_run_for(s, SIM_MS);
	}
	ck_assert_uint_gt(accepted, 500);
	ck_assert_uint_lt(accepted * 8 * KIB, little_memory.memory_bytes);
	ck_assert_uint_eq(credits_of(s, SIM_B, SIM_A).limit, SLUICE_LIMIT_RECEIVER);

	sim_set_handler(s, SIM_A, count_received, &received);
	for (uint64_t i = 0; i < accepted; i++) {
		ck_assert_int_eq(sluice_recv(sim_ep(s, SIM_A), SLUICE_ANY_PEER,
					     &(struct iovec){ room, sizeof(room) }, 1, 1, 0, NULL,
					     0),
				 0);
		sim_poll(s, SIM_A);
	}
	ck_assert_uint_eq(received, accepted);
	sim_set_handler(s, SIM_A, sim_record, NULL);
	transfer(s, SIM_B, SIM_A, 1000, 1000);
	sim_destroy(s);
}
END_TEST

START_TEST(quoted_credit_holds_after_receives_have_taken_all_other_memory)
{
	struct sim *s = sim_connected_pair_with(NULL, &little_memory);
	struct sluice_endpoint *ep = sim_ep(s, SIM_A);
	uint64_t posted = 0;

	transfer(s, SIM_A, SIM_B, 1000, 2000);

	const struct sluice_credits quoted = credits_of(s, SIM_A, SIM_B);
	const struct sluice_cost cost = price_of(s, SIM_A, SLUICE_OP_SEND, 1100);

	while (sluice_recv(ep, handle_of(s, SIM_A, SIM_B), NULL, 0, 1, 0, NULL, 0) == 0)
		posted++;
	ck_assert_uint_lt(posted, limits_of(s, SIM_A).max_receives);
	ck_assert_uint_gt(quoted.bytes, limits_of(s, SIM_A).floor.bytes);
	for (uint32_t i = 1; i <= quoted.sends && i * cost.bytes <= quoted.bytes; i++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1100, 0), 0);
	transfer(s, SIM_A, SIM_B, 1000, 100);
	sim_destroy(s);
}
END_TEST

void add_memory_tests(TCase *tc)
{
	tcase_add_loop_test(tc, receiver_that_holds_everything_stops_the_sender_with_flat_memory, 0,
			    3);
	tcase_add_test(tc, small_held_messages_cannot_pin_frames_beyond_the_cap);
	tcase_add_test(tc, unconsumed_peers_that_fill_the_pool_stop_no_other);
	tcase_add_test(tc, pooled_credit_moves_to_the_peer_that_uses_it);
	tcase_add_test(tc, grant_is_not_taken_back_from_a_sender_that_is_not_polling);
	tcase_add_loop_test(tc, many_largest_messages_share_room_for_few, 0, 2);
	tcase_add_test(tc, largest_message_is_not_starved_by_smaller_ones);
	tcase_add_test(tc, peer_whose_large_messages_are_held_leaves_room_for_others);
	tcase_add_loop_test(tc, peer_may_have_any_sizes_held_that_add_up_to_a_quarter_of_the_room,
			    0, 6);
	tcase_add_test(tc, room_granted_to_a_dead_peer_goes_to_the_next);
	tcase_add_test(tc, burst_leaves_no_blocks_behind_but_those_beside_a_held_message);
	tcase_add_test(tc, large_messages_of_changing_sizes_use_the_same_memory);
	tcase_add_loop_test(tc, host_that_is_refused_memory_gives_less_credit_and_recovers, 0, 4);
	tcase_add_loop_test(tc, largest_message_passes_although_what_follows_it_has_the_memory, 2,
			    4);
	tcase_add_test(tc, unmatched_messages_that_use_up_the_memory_wait_and_are_all_received);
	tcase_add_test(tc, quoted_credit_holds_after_receives_have_taken_all_other_memory);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* How peers begin. */
#include "tests/protocol/scenario.h"

#include "core/endpoint.h"

static void expect_one_working_connection(struct sim *s)
{
	transfer_both_ways(s);
	sim_run_for(s, SIM_S);
	for (unsigned int host = SIM_A; host <= SIM_B; host++) {
		ck_assert_uint_eq(sim_stats(s, host).peers, 1);
		ck_assert_uint_eq(sim_stats(s, host).peers_opened, 1);
	}
}

START_TEST(connect_carries_the_callers_bytes_and_pointer)
{
	struct sim *s = two_hosts(NULL, NULL);
	const uint32_t len = limits_of(s, SIM_A).max_connect_bytes;
	uint8_t *data = malloc(len);
	const struct sluice_connect_options options = { .data = data, .data_len = len, .user = s };
	char address[SLUICE_ADDRESS_MAX];

	sim_fill(data, len, 5);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, &options), 0);
	free(data);

	struct sluice_event event = expect_event(s, SIM_B, SLUICE_EVENT_INCOMING);

	ck_assert_uint_eq(event.len, len);
	ck_assert(sim_matches(event.data, len, 5));
	ck_assert_int_eq(
		sluice_peer_address(sim_ep(s, SIM_B), event.peer, address, sizeof(address)), 0);
	ck_assert_str_eq(address, sim_address(s, SIM_A));

	sim_set_mode(s, SIM_B, SIM_AUTO);
	event = expect_event(s, SIM_A, SLUICE_EVENT_CONNECTED);
	ck_assert_uint_eq(event.peer, handle_of(s, SIM_A, SIM_B));
	ck_assert_ptr_eq(event.user, s);
	sim_destroy(s);
}
END_TEST

START_TEST(connect_retries_until_the_other_side_is_there)
{
	struct sim *s = two_hosts(NULL, NULL);

	sim_kill(s, SIM_B);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	sim_run_for(s, 3 * SIM_S);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).sends, 0);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).limit, SLUICE_LIMIT_HANDSHAKE);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1, 0), -EAGAIN);
	sim_restart(s, SIM_B);
	expect_one_working_connection(s);
	sim_destroy(s);
}
END_TEST

START_TEST(unanswered_connect_ends_at_its_timeout)
{
	struct sim *s = two_hosts(NULL, NULL);
	const struct sluice_connect_options options = { .timeout_ns = 50 * SIM_MS };

	sim_kill(s, SIM_B);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, &options), 0);
	sim_run_for(s, 49 * SIM_MS);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->ended);
	sim_run_for(s, 6 * SIM_MS);
	ck_assert(sim_peer(s, SIM_A, SIM_B)->ended);
	expect_end(s, SIM_A, SIM_B, -ETIMEDOUT);
	sim_destroy(s);
}
END_TEST

START_TEST(refused_connect_learns_the_reason)
{
	struct sim *s = two_hosts(NULL, NULL);

	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, SLUICE_QUEUE | SLUICE_COMPLETION), 0);

	const sluice_peer_t peer = expect_event(s, SIM_B, SLUICE_EVENT_INCOMING).peer;

	ck_assert_int_eq(sluice_disconnect(sim_ep(s, SIM_B), peer, 403, _i == 0 ? 0 : SLUICE_ABORT),
			 0);
	ck_assert_int_eq(expect_event(s, SIM_B, SLUICE_EVENT_DISCONNECTED).status, -ECONNABORTED);
	sim_set_mode(s, SIM_B, SIM_AUTO);
	ck_assert_uint_eq(expect_end(s, SIM_A, SIM_B, -ECONNREFUSED).reason, 403);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->connected);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->failed, 1);
	sim_destroy(s);
}
END_TEST

START_TEST(only_accept_all_connects_a_peer_whose_event_is_not_polled)
{
	const bool accepts = _i == 1;
	const struct sim_host_config both = { .options.flags = accepts ? SLUICE_ACCEPT_ALL : 0 };
	struct sim *s = two_hosts(NULL, &both);

	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, SLUICE_QUEUE | SLUICE_COMPLETION), 0);
	sim_run_for(s, SETTLE_NS);
	ck_assert(sim_peer(s, SIM_A, SIM_B)->connected == accepts);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->completed, accepts);

	const struct sluice_event first = expect_event(s, SIM_B, SLUICE_EVENT_INCOMING);

	sim_record(s, SIM_B, &first, 1, NULL);
	resume(s, SIM_B);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 1, SIM_S);
	sim_destroy(s);
}
END_TEST

START_TEST(repeated_connects_give_one_peer)
{
	struct sim *s = two_hosts(NULL, NULL);
	sluice_peer_t again;

	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	ck_assert_int_eq(sluice_connect(sim_ep(s, SIM_A), sim_address(s, SIM_B), NULL, &again), 0);
	ck_assert_uint_eq(again, handle_of(s, SIM_A, SIM_B));
	sim_run_for(s, SETTLE_NS);

	ck_assert_int_eq(sluice_connect(sim_ep(s, SIM_B), sim_address(s, SIM_A), NULL, &again), 0);
	ck_assert_uint_eq(again, handle_of(s, SIM_B, SIM_A));
	ck_assert_uint_eq(sim_poll(s, SIM_B), 0);
	expect_one_working_connection(s);
	sim_destroy(s);
}
END_TEST

/* The second connect starts at each microsecond of the first one's handshake. */
START_TEST(crossed_connects_give_one_peer)
{
	for (uint64_t lag_ns = 0; lag_ns <= 3 * SIM_RTT_NS; lag_ns += SIM_US) {
		const struct sim_config config = { .seed = lag_ns };
		struct sim *s = two_hosts(&config, NULL);

		ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
		sim_run_for(s, lag_ns);
		ck_assert_int_eq(sim_start_connect(s, SIM_B, SIM_A, NULL), 0);
		expect_one_working_connection(s);
		sim_destroy(s);
	}
}
END_TEST

START_TEST(crossed_connects_exchange_their_bytes)
{
	struct sim *s = two_hosts(NULL, NULL);
	const struct sluice_connect_options options[] = { { .data = "a", .data_len = 1 },
							  { .data = "b", .data_len = 1 } };

	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, &options[SIM_A]), 0);
	ck_assert_int_eq(sim_start_connect(s, SIM_B, SIM_A, &options[SIM_B]), 0);

	const struct sluice_event event = expect_event(s, _i, SLUICE_EVENT_CONNECTED);

	ck_assert_uint_eq(event.len, 1);
	ck_assert_mem_eq(event.data, options[1 - _i].data, 1);
	sim_destroy(s);
}
END_TEST

enum mishap {
	DROPPED,
	DOUBLED,
	DOUBLED_LATE,
	OVERTAKEN,
	MISHAPS
};

struct race {
	enum mishap mishap;
	unsigned int victim;
	unsigned int seen;
};

static enum sim_verdict disturb_one_frame(struct sim *s, struct sim_frame *frame, void *arg)
{
	struct race *race = arg;

	if (race->seen++ != race->victim)
		return SIM_PASS;
	if (race->mishap != DROPPED)
		sim_release(s, sim_frame_copy(s, frame),
			    race->mishap == DOUBLED ? SIM_DELAY_NS : 10 * SIM_MS);
	return race->mishap == DROPPED || race->mishap == OVERTAKEN ? SIM_DROP : SIM_PASS;
}

START_TEST(handshake_survives_a_mishap_to_each_early_frame)
{
	for (unsigned int victim = 0; victim < 10; victim++) {
		const struct sim_config config = { .seed = victim };
		struct sim *s = two_hosts(&config, NULL);
		struct race race = { .mishap = _i % MISHAPS, .victim = victim };

		sim_set_filter(s, disturb_one_frame, &race);
		ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
		if (_i >= MISHAPS)
			ck_assert_int_eq(sim_start_connect(s, SIM_B, SIM_A, NULL), 0);
		expect_one_working_connection(s);
		ck_assert_uint_gt(race.seen, victim);
		sim_destroy(s);
	}
}
END_TEST

START_TEST(endpoint_connects_to_itself)
{
	struct sim *s = two_hosts(NULL, NULL);

	sim_connect(s, SIM_A, SIM_A);
	transfer(s, SIM_A, SIM_A, 100, 500);
	transfer(s, SIM_A, SIM_A, MIB, 2);
	ck_assert_uint_eq(sim_stats(s, SIM_A).peers, 1);
	disconnect(s, SIM_A, SIM_A, 9, 0);
	ck_assert_uint_eq(expect_end(s, SIM_A, SIM_A, 0).reason, 9);
	sim_destroy(s);
}
END_TEST

START_TEST(full_endpoint_makes_and_takes_no_more_peers)
{
	const struct sim_host_config single = { .options.max_peers = 1 };
	struct sim *s = sim_connected_pair_with(NULL, &single);

	sim_add_host(s, NULL);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_C, NULL), -EMFILE);
	ck_assert_int_eq(sim_start_connect(s, SIM_C, SIM_A, NULL), 0);
	expect_end(s, SIM_C, SIM_A, -EUSERS);
	ck_assert_uint_gt(sim_stats(s, SIM_A).drop_handshake, 0);
	transfer(s, SIM_A, SIM_B, 10, 1);
	sim_destroy(s);
}
END_TEST

START_TEST(ended_peer_keeps_its_slot_while_its_message_is_held)
{
	const struct sim_host_config single = { .options.max_peers = 1 };
	struct sim *s = sim_connected_pair_with(NULL, &single);
	int err = 0;

	/* There may be spare slots, but not many. */
	for (unsigned int i = 0; i < 16 && err == 0; i++) {
		sim_run_for(s, SETTLE_NS);
		sim_peer(s, SIM_A, SIM_B)->hold = true;
		transfer(s, SIM_B, SIM_A, 10, 1);
		disconnect(s, SIM_A, SIM_B, 0, SLUICE_ABORT);
		sim_run_for(s, SETTLE_NS);
		sim_poll(s, SIM_A);
		err = sim_start_connect(s, SIM_A, SIM_B, NULL);
	}
	ck_assert_int_eq(err, -EAGAIN);
	sim_release_held(s, SIM_A);
	sim_poll(s, SIM_A);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(first_frame_of_a_connect_costs_the_listener_nothing)
{
	struct sim *s = two_hosts(NULL, NULL);

	sim_link(s, SIM_B, SIM_A)->down = true;
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	sim_run_for(s, SIM_S);
	ck_assert_uint_gt(sim_counters(s)->lost, 0);
	ck_assert_uint_eq(sim_usage(s, SIM_B).peer_slots, 0);
	sim_destroy(s);
}
END_TEST

static uint64_t features_of(struct sim *s, unsigned int host, unsigned int other)
{
	return peers_by_handle(&sim_ep(s, host)->peers, handle_of(s, host, other))->conn.features ^
	       FEATURE_ROUTES ^ (sim_is_sealed(s) ? FEATURE_KEYS : 0);
}

START_TEST(a_connection_has_the_features_that_both_sides_offer)
{
	struct sim *s = sim_create(NULL);

	sim_add_host(s, &(struct sim_host_config){ .features = 0x3000 });
	sim_add_host(s, &(struct sim_host_config){ .features = _i == 2 ? 0 : 0x6000 });
	/* The connects may cross. */
	if (_i == 1)
		ck_assert_int_eq(sim_start_connect(s, SIM_B, SIM_A, NULL), 0);
	sim_connect(s, SIM_A, SIM_B);
	transfer(s, SIM_A, SIM_B, 100, 1);
	ck_assert_uint_eq(features_of(s, SIM_A, SIM_B), WIRE_FEATURES | (_i == 2 ? 0 : 0x2000));
	ck_assert_uint_eq(features_of(s, SIM_B, SIM_A), WIRE_FEATURES | (_i == 2 ? 0 : 0x2000));
	sim_destroy(s);
}
END_TEST

static enum sim_verdict choose_another_feature(struct sim *s, struct sim_frame *frame, void *arg)
{
	struct handshake hs;

	if (load64(frame->data) == 0 && handshake_parse(frame->data, frame->len_bytes, &hs) &&
	    hs.kind == HANDSHAKE_WELCOME) {
		hs.features |= 0x4000;
		wire_add_crc(PROTECT_CRC, frame->data, handshake_write(frame->data, &hs));
	}
	return SIM_PASS;
}

START_TEST(a_welcome_may_choose_no_feature_that_was_not_offered)
{
	struct sim *s = two_hosts(&(struct sim_config){ .keys = "" },
				  &(struct sim_host_config){ .features = 0x3000 });

	sim_set_filter(s, choose_another_feature, NULL);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	expect_end(s, SIM_A, SIM_B, -EPROTONOSUPPORT);
	sim_destroy(s);
}
END_TEST

void add_handshake_tests(TCase *tc)
{
	tcase_add_loop_test(tc, a_connection_has_the_features_that_both_sides_offer, 0, 3);
	tcase_add_test(tc, a_welcome_may_choose_no_feature_that_was_not_offered);
	tcase_add_test(tc, connect_carries_the_callers_bytes_and_pointer);
	tcase_add_test(tc, connect_retries_until_the_other_side_is_there);
	tcase_add_test(tc, unanswered_connect_ends_at_its_timeout);
	tcase_add_loop_test(tc, refused_connect_learns_the_reason, 0, 2);
	tcase_add_loop_test(tc, only_accept_all_connects_a_peer_whose_event_is_not_polled, 0, 2);
	tcase_add_test(tc, repeated_connects_give_one_peer);
	tcase_add_test(tc, crossed_connects_give_one_peer);
	tcase_add_loop_test(tc, crossed_connects_exchange_their_bytes, 0, 2);
	tcase_add_loop_test(tc, handshake_survives_a_mishap_to_each_early_frame, 0, 2 * MISHAPS);
	tcase_add_test(tc, endpoint_connects_to_itself);
	tcase_add_test(tc, full_endpoint_makes_and_takes_no_more_peers);
	tcase_add_test(tc, ended_peer_keeps_its_slot_while_its_message_is_held);
	tcase_add_test(tc, first_frame_of_a_connect_costs_the_listener_nothing);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Many active peers: when acks may be lazy, what that saves, and what it costs. */
#include "core/endpoint.h"
#include "tests/protocol/scenario.h"

#define PEERS  100
#define ROUNDS 200
#define GAP_NS (100 * SIM_US)

/* Time for a prompt ack to come back, or for a probe to repair a loss. */
#define PROMPT_NS (WIRE_MAX_ACK_DELAY_NS + 2 * SIM_RTT_NS)
#define REPAIR_NS (200 * SIM_US)

static struct sim *hub_of(unsigned int count, bool memory_link)
{
	return star(&(struct sim_config){ .memory_link = memory_link },
		    &(struct sim_host_config){ .options.max_peers = count }, count);
}

static void send_to_each(struct sim *s, unsigned int count, uint32_t flags)
{
	for (unsigned int host = 1; host <= count; host++)
		ck_assert_int_eq(sim_send(s, SIM_A, host, 32, flags), 0);
}

static bool is_acknowledged(struct sim *s, unsigned int host)
{
	return sim_peer_stats(s, SIM_A, host).in_flight_bytes == 0;
}

START_TEST(a_stream_to_many_peers_draws_few_acks_and_no_probe)
{
	struct sim *s = hub_of(PEERS, _i);
	const struct sluice_traffic before = sim_stats(s, SIM_A).traffic;

	for (unsigned int round = 0; round < ROUNDS; round++) {
		send_to_each(s, PEERS, 0);
		sim_run_for(s, GAP_NS);
	}
	sim_run_for(s, SETTLE_NS);

	const struct sluice_traffic after = sim_stats(s, SIM_A).traffic;

	ck_assert_uint_eq(sim_delivered(s, PEERS), ROUNDS);
	ck_assert_uint_lt(after.frames_received - before.frames_received, PEERS * ROUNDS / 6);
	ck_assert_uint_eq(after.frames_sent - before.frames_sent, PEERS * ROUNDS);
	ck_assert_uint_le(sim_peer_stats(s, SIM_A, PEERS).rtt_ns, 2 * SIM_RTT_NS);
	ck_assert_uint_eq(sim_ep(s, SIM_A)->engine.sent.busy_count, 0);
	sim_destroy(s);
}
END_TEST

static void answer(struct sim *s, unsigned int host, const struct sluice_event *events,
		   size_t count, void *arg)
{
	sim_record(s, host, events, count, arg);
	for (size_t i = 0; i < count; i++)
		ck_assert_int_eq(sim_send(s, host, sim_host_of(s, host, events[i].peer), 32, 0), 0);
}

/* Each caller has only one peer, and so never asks for a lazy ack itself. */
START_TEST(calls_from_many_peers_need_almost_no_bare_acks)
{
	struct sim *s = hub_of(PEERS, _i);
	const struct sluice_traffic before = sim_stats(s, SIM_A).traffic;

	sim_set_handler(s, SIM_A, answer, NULL);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		for (unsigned int host = 1; host <= PEERS; host++)
			ck_assert_int_eq(sim_send(s, host, SIM_A, 32, 0), 0);
		sim_run_for(s, GAP_NS);
	}

	const struct sluice_traffic after = sim_stats(s, SIM_A).traffic;

	ck_assert_uint_eq(sim_delivered(s, PEERS), ROUNDS);
	ck_assert_uint_eq(after.frames_sent - before.frames_sent, PEERS * ROUNDS);
	ck_assert_uint_lt(after.frames_received - before.frames_received,
			  PEERS * ROUNDS + PEERS * ROUNDS / 50);
	sim_set_handler(s, SIM_A, sim_record, NULL);
	sim_destroy(s);
}
END_TEST

enum exception {
	NO_EXCEPTION,
	FEW_PEERS,
	COMPLETION,
	HIGH_PRIORITY,
	OLD_PEER,
	MUCH_IN_FLIGHT,
	EXCEPTIONS,
};

START_TEST(an_ack_is_lazy_only_if_nothing_needs_it_sooner)
{
	struct sim *s = hub_of(PEERS, true);
	struct conn *last =
		&peers_by_handle(&sim_ep(s, SIM_A)->peers, handle_of(s, SIM_A, PEERS))->conn;

	if (_i == HIGH_PRIORITY)
		last->traits |= TRAIT_HIGH_PRIORITY;
	if (_i == OLD_PEER)
		last->features &= ~FEATURE_LAZY_ACKS;
	send_to_each(s, LAZY_PATHS - (_i == FEW_PEERS), 0);
	ck_assert_int_eq(sim_send(s, SIM_A, PEERS, _i == MUCH_IN_FLIGHT ? 8 * KIB : 32,
				  _i == COMPLETION ? SLUICE_COMPLETION : 0),
			 0);
	sim_run_for(s, PROMPT_NS);
	ck_assert_uint_eq(sim_delivered(s, PEERS), 1);
	ck_assert_int_eq(is_acknowledged(s, PEERS), _i != NO_EXCEPTION);
	sim_run_for(s, WIRE_LAZY_ACK_DELAY_NS);
	ck_assert(is_acknowledged(s, PEERS));
	ck_assert_uint_eq(sim_peer_stats(s, SIM_A, PEERS).traffic.probes_sent, 0);
	sim_destroy(s);
}
END_TEST

/* Alone, it waits for the lazy probe. With a prompt packet behind it, lost or not, it does not. */
START_TEST(a_lost_lazy_packet_is_repaired)
{
	struct sim *s = hub_of(PEERS, false);

	send_to_each(s, LAZY_PATHS, 0);
	sim_drop_next(s, SIM_A, PEERS);
	ck_assert_int_eq(sim_send(s, SIM_A, PEERS, 32, 0), 0);
	if (_i == 2)
		sim_drop_next(s, SIM_A, PEERS);
	if (_i > 0)
		ck_assert_int_eq(sim_send(s, SIM_A, PEERS, 32, SLUICE_COMPLETION), 0);
	sim_run_for(s, REPAIR_NS);
	ck_assert_uint_eq(sim_delivered(s, PEERS), _i > 0 ? 2 : 0);
	sim_run_for(s, WIRE_LAZY_ACK_DELAY_NS);
	ck_assert_uint_eq(sim_delivered(s, PEERS), _i > 0 ? 2 : 1);
	sim_destroy(s);
}
END_TEST

/* The hub has no pool to borrow from, so only acks make room for more. */
START_TEST(a_sender_that_is_short_of_memory_waits_for_no_lazy_ack)
{
	const struct sim_host_config busy = { .seems_busy = true, .options.pool = { 1, 1 } };
	struct sim *s = sim_connected_pair_with(NULL, &busy);
	const uint64_t start_ns = sim_now(s);

	transfer(s, SIM_A, SIM_B, 32, 10 * FLOOR_SENDS);
	ck_assert_uint_lt(sim_now(s) - start_ns, WIRE_LAZY_ACK_DELAY_NS);
	sim_destroy(s);
}
END_TEST

void add_lazy_tests(TCase *tc)
{
	tcase_add_loop_test(tc, a_stream_to_many_peers_draws_few_acks_and_no_probe, 0, 2);
	tcase_add_loop_test(tc, calls_from_many_peers_need_almost_no_bare_acks, 0, 2);
	tcase_add_loop_test(tc, an_ack_is_lazy_only_if_nothing_needs_it_sooner, 0, EXCEPTIONS);
	tcase_add_loop_test(tc, a_lost_lazy_packet_is_repaired, 0, 3);
	tcase_add_test(tc, a_sender_that_is_short_of_memory_waits_for_no_lazy_ack);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Paths that die or fill up while others beside them work: spines, ports and second devices. */
#include "tests/protocol/scenario.h"
#include "tests/sim/spines.h"
#include "tests/sim/switch.h"
#include "tests/sim/world.h"

#define SPINES	     8
#define FABRIC_HOSTS 64
#define FABRIC_SEEDS 2

/* Long enough for a connection that is away to have tried home. */
#define HOMING_NS (1100 * SIM_MS)

static void send_ignoring_refusal(struct sim *s, unsigned int from, unsigned int to, size_t len)
{
	const int err = sim_send(s, from, to, len, 0);

	ck_assert(err == 0 || err == -EAGAIN);
}

/* Keep a trickle going both ways, and return the longest wait for a message. */
static uint64_t chat_for(struct sim *s, uint64_t duration_ns)
{
	uint64_t longest_ns = 0;

	for (const uint64_t end_ns = sim_now(s) + duration_ns; sim_now(s) < end_ns;) {
		const uint64_t start_ns = sim_now(s);

		transfer(s, SIM_A, SIM_B, 32, 1);
		transfer(s, SIM_B, SIM_A, 32, 1);
		longest_ns = max_u64(longest_ns, sim_now(s) - start_ns);
		sim_run_for(s, 5 * SIM_MS);
	}
	return longest_ns;
}

/* ---- Spines ---- */

static struct sim *pair_across(struct sim_spines spines, const struct sim_host_config *both,
			       uint64_t seed)
{
	struct sim *s = two_hosts(&(struct sim_config){ .seed = seed }, both);

	spines.leaf_count = 2;
	sim_set_spines(s, &spines);
	sim_connect(s, SIM_A, SIM_B);
	transfer_both_ways(s);
	return s;
}

struct recovery {
	unsigned int struck_count;
	unsigned int late_count;
	uint64_t longest_ns;
};

/* Every even host talks to every odd one, and then a spine dies under a message on each. */
static void fabric_measure(uint64_t seed, bool symmetric, struct recovery *recovery)
{
	const struct sim_host_config host = { .options.max_peers = FABRIC_HOSTS };
	struct sim *s = sim_create(&(struct sim_config){ .seed = seed });
	const unsigned int dead = seed % SPINES;

	for (unsigned int i = 0; i < FABRIC_HOSTS; i++)
		sim_add_host(s, &host);
	sim_set_spines(s, &(struct sim_spines){ .count = SPINES,
						.leaf_count = 8,
						.gbit_per_s = 100,
						.queue_bytes = MIB,
						.symmetric = symmetric });
	for (unsigned int a = 0; a < FABRIC_HOSTS; a += 2) {
		for (unsigned int b = 1; b < FABRIC_HOSTS; b += 2) {
			sim_connect(s, a, b);
			transfer(s, a, b, 32, 1);
		}
	}
	sim_run_for(s, SIM_MS);
	sim_spine(s, dead)->deaf_to = UINT64_MAX;

	const uint64_t start_ns = sim_now(s);
	uint64_t done_ns[FABRIC_HOSTS][FABRIC_HOSTS] = { 0 };

	for (unsigned int a = 0; a < FABRIC_HOSTS; a += 2) {
		for (unsigned int b = 1; b < FABRIC_HOSTS; b += 2)
			ck_assert_int_eq(sim_send(s, a, b, 32, SLUICE_COMPLETION), 0);
	}
	/* One that flows has had that completed, and then a second, which needs both new routes. */
	for (unsigned int left = FABRIC_HOSTS * FABRIC_HOSTS / 4; left > 0;) {
		sim_run_for(s, 5 * SIM_US);
		ck_assert_uint_lt(sim_now(s) - start_ns, 100 * SIM_MS);
		for (unsigned int a = 0; a < FABRIC_HOSTS; a += 2) {
			for (unsigned int b = 1; b < FABRIC_HOSTS; b += 2) {
				const struct sim_peer *peer = sim_peer(s, a, b);

				if (peer->completed == 1 && peer->sent == 2)
					ck_assert_int_eq(sim_send(s, a, b, 32, SLUICE_COMPLETION),
							 0);
				if (peer->completed == 2 && done_ns[a][b] == 0) {
					done_ns[a][b] = sim_now(s) - start_ns;
					left--;
				}
			}
		}
	}
	for (unsigned int a = 0; a < FABRIC_HOSTS; a += 2) {
		for (unsigned int b = 1; b < FABRIC_HOSTS; b += 2) {
			if (sim_usual_spine(s, a, b) != dead && sim_usual_spine(s, b, a) != dead)
				continue;
			recovery->struck_count++;
			recovery->late_count += done_ns[a][b] > SIM_MS;
			recovery->longest_ns = max_u64(recovery->longest_ns, done_ns[a][b]);
		}
	}
	sim_destroy(s);
}

START_TEST(those_on_a_dead_spine_flow_again_within_a_millisecond)
{
	const char *more = getenv("SLUICE_FABRIC_SEEDS");
	const uint64_t seeds = more ? strtoull(more, NULL, 10) : FABRIC_SEEDS;
	struct recovery recovery = { 0 };

	for (uint64_t seed = 1; seed <= seeds; seed++)
		fabric_measure(seed, _i, &recovery);
	printf("%s hash: %u of %u connections on the dead spine took over 1 ms; the longest, "
	       "%" PRIu64 " us\n",
	       _i ? "Symmetric" : "Usual", recovery.late_count, recovery.struck_count,
	       recovery.longest_ns / SIM_US);
	ck_assert_uint_gt(recovery.struck_count, 100 * seeds);
	ck_assert_uint_le(100 * recovery.late_count, recovery.struck_count);
}
END_TEST

/* Bits of @_i: the data's way dies, the acks' way does, and both sides have data. */
START_TEST(a_stream_survives_a_spine_that_fails_either_way)
{
	struct sim *s = pair_across((struct sim_spines){ .count = SPINES }, NULL, _i);
	struct flow flows[] = { { SIM_A, SIM_B, 100000, 50, 0 }, { SIM_B, SIM_A, 1000, 500, 0 } };

	send_until_refused(s, SIM_A, SIM_B, 1000);
	sim_run_for(s, SIM_DELAY_NS);
	if (_i & 1)
		sim_spine(s, sim_usual_spine(s, SIM_A, SIM_B))->deaf_to |= 1 << SIM_A;
	if (_i & 2)
		sim_spine(s, sim_usual_spine(s, SIM_B, SIM_A))->deaf_to |= 1 << SIM_B;
	run_flows(s, flows, _i & 4 ? 2 : 1, 20 * SIM_MS);
	ck_assert_uint_eq(sim_stats(s, SIM_A).reroutes > 0, (_i & 1) != 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).reroutes > 0, (_i & 2) != 0);
	sim_destroy(s);
}
END_TEST

START_TEST(an_idle_connection_finds_a_way_round_before_its_timeout)
{
	struct sim *s = pair_across((struct sim_spines){ .count = SPINES }, NULL, 1);

	sim_run_for(s, SIM_S);
	sim_spine(s, sim_usual_spine(s, SIM_A, SIM_B))->deaf_to = UINT64_MAX;
	sim_spine(s, sim_usual_spine(s, SIM_B, SIM_A))->deaf_to = UINT64_MAX;
	sim_run_for(s, 30 * SIM_S);
	ck_assert_uint_lt(chat_for(s, SIM_MS), 4 * SIM_RTT_NS);
	sim_destroy(s);
}
END_TEST

START_TEST(it_goes_back_to_its_usual_port_once_that_works)
{
	struct sim *s = pair_across((struct sim_spines){ .count = SPINES }, NULL, 1);
	struct sim_spine *usual = sim_spine(s, sim_usual_spine(s, SIM_A, SIM_B));

	usual->deaf_to = 1 << SIM_A;
	chat_for(s, SIM_MS);
	ck_assert_uint_lt(chat_for(s, 3 * HOMING_NS), 4 * SIM_RTT_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_A).reroutes, 1);
	sim_heal(s);
	chat_for(s, HOMING_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_A).reroutes, 2);
	sim_port(s, SIM_B)->firewalled = true;
	ck_assert_uint_lt(chat_for(s, SIM_MS), 4 * SIM_RTT_NS);
	sim_destroy(s);
}
END_TEST

START_TEST(a_restart_is_noticed_from_a_spare_port)
{
	struct sim *s = pair_across((struct sim_spines){ .count = SPINES }, NULL, 1);

	sim_spine(s, sim_usual_spine(s, SIM_A, SIM_B))->deaf_to = 1 << SIM_A;
	chat_for(s, SIM_MS);
	sim_heal(s);
	sim_restart(s, SIM_B);

	const uint64_t start_ns = sim_now(s);

	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 32, 0), 0);
	expect_end(s, SIM_A, SIM_B, -ECONNRESET);
	ck_assert_uint_lt(sim_now(s) - start_ns, 2 * SIM_MS);
	sim_destroy(s);
}
END_TEST

START_TEST(a_close_from_a_spare_port_is_confirmed_although_the_first_reset_is_lost)
{
	struct sim *s = pair_across((struct sim_spines){ .count = SPINES }, NULL, 1);

	sim_spine(s, sim_usual_spine(s, SIM_A, SIM_B))->deaf_to = 1 << SIM_A;
	chat_for(s, SIM_MS);
	sim_heal(s);
	sim_drop_next(s, SIM_B, SIM_A);

	const uint64_t start_ns = sim_now(s);

	ck_assert_int_eq(sim_close(s, SIM_A, 5 * SIM_S), 0);
	ck_assert_uint_lt(sim_now(s) - start_ns, SIM_MS);
	sim_destroy(s);
}
END_TEST

/* The trials that a slow peer causes must cost nothing where only the usual port passes. */
START_TEST(a_firewall_that_passes_one_port_costs_no_resend)
{
	struct sim *s =
		sim_connected_pair_with(NULL, &(struct sim_host_config){ .port.firewalled = true });

	for (uint64_t pause_ns = 100 * SIM_US; pause_ns < 2 * SIM_S; pause_ns = pause_ns * 3 / 2) {
		sim_set_mode(s, SIM_B, SIM_MANUAL);
		send_until_refused(s, SIM_A, SIM_B, 1000);
		sim_run_for(s, pause_ns);
		sim_set_mode(s, SIM_B, SIM_AUTO);
		transfer(s, SIM_A, SIM_B, 1000, 20);
	}
	ck_assert_uint_gt(sim_counters(s)->lost, 20);
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.retransmits, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_A).reroutes + sim_stats(s, SIM_B).reroutes, 0);
	sim_default_link(s)->loss = 0.2;
	transfer(s, SIM_A, SIM_B, 1000, 2000);
	ck_assert_uint_eq(sim_stats(s, SIM_A).reroutes + sim_stats(s, SIM_B).reroutes, 0);
	sim_destroy(s);
}
END_TEST

/* How long 10 MB take, once the usual spine is down to a twentieth of its rate. */
static uint64_t slow_spine_ns(uint64_t seed, bool lacks_spare_ports)
{
	struct sim *s = pair_across(
		(struct sim_spines){ .count = SPINES, .gbit_per_s = 100, .queue_bytes = 200000 },
		&(struct sim_host_config){ .port.lacks_spare_ports = lacks_spare_ports }, seed);

	sim_set_switch(s, &(struct sim_switch){ .gbit_per_s = 100, .buffer_bytes = 4 * MIB });
	transfer(s, SIM_A, SIM_B, 100000, 20);
	sim_run_for(s, 2 * SIM_S);
	sim_spine(s, sim_usual_spine(s, SIM_A, SIM_B))->gbit_per_s = 5;

	const uint64_t start_ns = sim_now(s);

	transfer(s, SIM_A, SIM_B, 100000, 100);

	const uint64_t elapsed_ns = sim_now(s) - start_ns;

	sim_destroy(s);
	return elapsed_ns;
}

START_TEST(a_flow_leaves_a_congested_spine)
{
	const uint64_t staying_ns = slow_spine_ns(_i, true);
	const uint64_t leaving_ns = slow_spine_ns(_i, false);

	printf("10 MB past a slow spine: %" PRIu64 " us, and %" PRIu64 " with no spare ports\n",
	       leaving_ns / SIM_US, staying_ns / SIM_US);
	ck_assert_uint_lt(4 * leaving_ns, staying_ns);
}
END_TEST

START_TEST(a_released_peer_is_sent_no_route_probe)
{
	struct sim *s = pair_with_old(_i, NULL);

	for (unsigned int host = SIM_A; host <= SIM_B; host++) {
		sim_set_mode(s, host, SIM_MANUAL);
		ck_assert_int_eq(sim_send(s, !host, host, 32, 0), 0);
		sim_run_for(s, 100 * SIM_MS);
		sim_set_mode(s, host, SIM_AUTO);
	}
	transfer_both_ways(s);
	ck_assert_uint_gt(sim_stats(s, SIM_A).traffic.probes_sent, 5);
	ck_assert_uint_eq(sim_stats(s, SIM_A).drop_malformed + sim_stats(s, SIM_B).drop_malformed,
			  0);
	sim_destroy(s);
}
END_TEST

/* ---- Two devices ---- */

static const struct twins {
	bool a_has_twin;
	bool b_has_twin;
	bool separate_rails;
	unsigned int failing; /* the host whose first device does */
} twins[] = {
	{ true, false, false, SIM_A }, { false, true, false, SIM_B }, { true, true, false, SIM_A },
	{ true, true, false, SIM_B },  { true, true, true, SIM_A },   { true, true, true, SIM_B },
};

/* It fails one way, the other, or both; and the data flows either way. */
#define TWIN_CASES (COUNT_OF(twins) * 3 * 2)

static struct sim *twins_open(const struct twins *world)
{
	struct sim *s = sim_create(&(struct sim_config){ .separate_rails = world->separate_rails });

	sim_add_host(s, &(struct sim_host_config){ .port.has_twin = world->a_has_twin });
	sim_add_host(s, &(struct sim_host_config){ .port.has_twin = world->b_has_twin });
	return s;
}

static void twins_fail(struct sim *s)
{
	for (unsigned int host = SIM_A; host <= SIM_B; host++)
		sim_twin(s, host)->mute = sim_twin(s, host)->deaf = true;
}

START_TEST(a_stream_moves_to_the_other_device_and_comes_back)
{
	const struct twins *world = &twins[_i / 6];
	const unsigned int fault = 1 + _i / 2 % 3;
	const unsigned int from = _i % 2;
	struct sim *s = twins_open(world);
	struct flow flow = { from, !from, 50000, 40, 0 };

	sim_connect(s, SIM_A, SIM_B);
	transfer(s, from, !from, 50000, 10);
	send_until_refused(s, from, !from, 1000);
	sim_port(s, world->failing)->mute = fault & 1;
	sim_port(s, world->failing)->deaf = fault & 2;
	run_flows(s, &flow, 1, 5 * SIM_MS);
	ck_assert_uint_gt(sim_stats(s, SIM_A).moves + sim_stats(s, SIM_B).moves, 0);
	ck_assert_uint_lt(chat_for(s, 2 * HOMING_NS), 4 * SIM_RTT_NS);

	sim_heal(s);
	ck_assert_uint_lt(chat_for(s, HOMING_NS), 4 * SIM_RTT_NS);
	twins_fail(s);
	ck_assert_uint_lt(chat_for(s, HOMING_NS), 4 * SIM_RTT_NS);
	sim_destroy(s);
}
END_TEST

START_TEST(a_slow_peer_moves_nobody_to_the_other_device)
{
	struct sim *s = twins_open(&twins[_i]);

	sim_connect(s, SIM_A, SIM_B);
	sim_cpu(s, SIM_B)->slices = (struct sim_slices){ 200 * SIM_US, 3 * SIM_MS };
	transfer(s, SIM_A, SIM_B, 50000, 300);
	ck_assert_uint_gt(sim_stats(s, SIM_A).traffic.probes_sent, 20);
	ck_assert_uint_eq(sim_stats(s, SIM_A).moves + sim_stats(s, SIM_B).moves, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(a_connect_takes_the_device_that_works)
{
	struct sim *s = twins_open(&twins[0]);

	sim_port(s, SIM_A)->mute = true;
	sim_connect(s, SIM_A, SIM_B);
	transfer_both_ways(s);
	sim_heal(s);
	twins_fail(s);
	ck_assert_uint_lt(chat_for(s, SIM_MS), 2 * SIM_MS);
	ck_assert_uint_eq(sim_stats(s, SIM_B).peers_opened, 1);
	sim_destroy(s);
}
END_TEST

/* HELLOs leave by both devices before the first answer is back. */
START_TEST(a_connect_over_a_long_path_makes_one_connection)
{
	struct sim *s = twins_open(&twins[2]);

	sim_default_link(s)->delay_ns = 20 * SIM_MS;
	sim_connect(s, SIM_A, SIM_B);
	sim_run_for(s, SIM_S);
	transfer_both_ways(s);
	ck_assert_uint_eq(sim_stats(s, SIM_B).peers_opened, 1);
	sim_destroy(s);
}
END_TEST

START_TEST(a_device_that_takes_nothing_is_left)
{
	struct sim *s = twins_open(&twins[0]);

	sim_connect(s, SIM_A, SIM_B);
	transfer_both_ways(s);
	sim_port(s, SIM_A)->stalled = true;
	for (int i = 0; i < 100; i++)
		send_ignoring_refusal(s, SIM_A, SIM_B, 1000);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_B, SIM_A)->delivered == sim_peer(s, SIM_A, SIM_B)->sent,
		      20 * SIM_MS);
	sim_run_for(s, SETTLE_NS);

	const uint64_t polls = sim_stats(s, SIM_A).polls;

	sim_run_for(s, 500 * SIM_MS);
	ck_assert_uint_lt(sim_stats(s, SIM_A).polls - polls, 20);
	sim_heal(s);
	sim_destroy(s);
}
END_TEST

START_TEST(a_jammed_device_and_a_dead_peer_draw_few_probes)
{
	struct sim *s = twins_open(&twins[0]);

	sim_connect(s, SIM_A, SIM_B);
	transfer_both_ways(s);
	sim_kill(s, SIM_B);
	*sim_port(s, SIM_A) =
		(struct sim_port){ .stalled = true, .tx_buffers = 1, .has_twin = true };
	send_until_refused(s, SIM_A, SIM_B, 1000);
	sim_run_for(s, 200 * SIM_MS);
	ck_assert_uint_lt(sim_stats(s, SIM_A).traffic.probes_sent, 150);
	sim_heal(s);
	sim_destroy(s);
}
END_TEST

START_TEST(a_close_goes_by_the_other_device_if_the_first_died_unnoticed)
{
	const struct twins *world = &twins[_i];
	struct sim *s = twins_open(world);

	sim_connect(s, SIM_A, SIM_B);
	transfer_both_ways(s);
	sim_run_for(s, 100 * SIM_MS);
	sim_port(s, world->failing)->mute = sim_port(s, world->failing)->deaf = true;

	const uint64_t start_ns = sim_now(s);

	ck_assert_int_eq(sim_close(s, SIM_A, 5 * SIM_S), 0);
	ck_assert_uint_lt(sim_now(s) - start_ns, 100 * SIM_MS);
	expect_end(s, SIM_B, SIM_A, 0);
	sim_destroy(s);
}
END_TEST

/* A caller to each device fills that one's ring with HELLOs. */
START_TEST(a_probe_reads_a_whole_ring_of_each_device)
{
	const struct sluice_connect_options patient = { .size = sizeof(patient),
							.timeout_ns = 1000 * SIM_S };
	const enum sim_face faces[] = { SIM_FIRST_NIC, SIM_SECOND_NIC };
	const unsigned int slots = 2 * DRIVER_BURST;
	struct sim *s = sim_create(NULL);
	struct sluice_match match;
	sluice_peer_t peer;

	sim_add_host(s, &(struct sim_host_config){ .port = { .has_twin = true, .rx_slots = slots },
						   .mode = SIM_MANUAL });
	for (unsigned int i = 0; i < COUNT_OF(faces); i++)
		ck_assert_int_eq(sluice_connect(sim_ep(s, sim_add_host(s, NULL)),
						sim_address_at(s, SIM_A, faces[i]), &patient,
						&peer),
				 0);
	sim_run_for(s, 500 * SIM_S);
	ck_assert_uint_eq(host_at(s, SIM_A)->port.rx_waiting, slots);
	ck_assert_int_eq(sluice_probe(sim_ep(s, SIM_A), SLUICE_ANY_PEER, 0, 0, &match, 0), -ENOMSG);
	ck_assert_uint_eq(host_at(s, SIM_A)->port.rx_waiting, 0);
	sim_run_for(s, patient.timeout_ns);
	sim_destroy(s);
}
END_TEST

START_TEST(the_smaller_device_sets_the_size_on_both)
{
	struct sim *s = sim_create(NULL);

	sim_add_host(s, &(struct sim_host_config){ .port.has_twin = true });
	sim_add_host(s, &(struct sim_host_config){ .port.datagram_bytes = 8972 });
	sim_twin(s, SIM_A)->datagram_bytes = 8972;
	sim_restart(s, SIM_A);
	sim_port(s, SIM_A)->mute = true;
	sim_connect(s, SIM_A, SIM_B);
	transfer(s, SIM_A, SIM_B, 100000, 3);
	ck_assert_uint_eq(sim_peer_stats(s, SIM_A, SIM_B).datagram_bytes, 1472);
	sim_destroy(s);
}
END_TEST

void add_routes_tests(TCase *tc)
{
	tcase_add_loop_test(tc, those_on_a_dead_spine_flow_again_within_a_millisecond, 0, 2);
	tcase_add_loop_test(tc, a_stream_survives_a_spine_that_fails_either_way, 0, 8);
	tcase_add_test(tc, an_idle_connection_finds_a_way_round_before_its_timeout);
	tcase_add_test(tc, it_goes_back_to_its_usual_port_once_that_works);
	tcase_add_test(tc, a_restart_is_noticed_from_a_spare_port);
	tcase_add_test(tc, a_close_from_a_spare_port_is_confirmed_although_the_first_reset_is_lost);
	tcase_add_test(tc, a_firewall_that_passes_one_port_costs_no_resend);
	tcase_add_loop_test(tc, a_flow_leaves_a_congested_spine, 1, 5);
	tcase_add_loop_test(tc, a_released_peer_is_sent_no_route_probe, SIM_A, SIM_B + 1);
	tcase_add_loop_test(tc, a_stream_moves_to_the_other_device_and_comes_back, 0, TWIN_CASES);
	tcase_add_loop_test(tc, a_slow_peer_moves_nobody_to_the_other_device, 0, COUNT_OF(twins));
	tcase_add_test(tc, a_connect_takes_the_device_that_works);
	tcase_add_test(tc, a_connect_over_a_long_path_makes_one_connection);
	tcase_add_test(tc, a_device_that_takes_nothing_is_left);
	tcase_add_test(tc, a_jammed_device_and_a_dead_peer_draw_few_probes);
	tcase_add_loop_test(tc, a_close_goes_by_the_other_device_if_the_first_died_unnoticed, 0,
			    COUNT_OF(twins));
	tcase_add_test(tc, a_probe_reads_a_whole_ring_of_each_device);
	tcase_add_test(tc, the_smaller_device_sets_the_size_on_both);
}

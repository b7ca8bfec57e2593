/* SPDX-License-Identifier: BSD-3-Clause */
/* Other tests lean on the simulator's faults, so each must really reach the engine. */
#include <unistd.h>

#include "core/endpoint.h"
#include "tests/sim/tcp.h"
#include "tests/sim/world.h"
#include "tests/support/suite.h"

#define MESSAGES 200

/* Returns the world, once A has got a stream of full frames through to B. */
static struct sim *stream(struct sim_link link, struct sim_port port)
{
	struct sim *s = sim_connected_pair_with(NULL, &(struct sim_host_config){ .port = port });

	*sim_link(s, SIM_A, SIM_B) = link;
	for (int i = 0; i < MESSAGES; i++)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1200, SLUICE_QUEUE), 0);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == MESSAGES, SIM_S);
	sim_run_for(s, SIM_MS);
	return s;
}

START_TEST(a_frame_takes_the_delay_of_its_link)
{
	struct sim *s = sim_connected_pair();

	sim_link(s, SIM_A, SIM_B)->delay_ns = 7 * SIM_US;
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1, 0), 0);
	sim_run_for(s, 7 * SIM_US - 1);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);
	sim_run_for(s, 1);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 1);
	sim_destroy(s);
}
END_TEST

START_TEST(lost_frames_have_to_be_resent)
{
	struct sim *s = stream((struct sim_link){ .loss = 0.2 }, (struct sim_port){ 0 });

	ck_assert_uint_gt(sim_counters(s)->lost, MESSAGES / 10);
	ck_assert_uint_gt(sim_stats(s, SIM_A).traffic.retransmits, MESSAGES / 10);
	sim_destroy(s);
}
END_TEST

START_TEST(every_flipped_bit_is_caught)
{
	struct sim *s = stream((struct sim_link){ .corruption = 0.2 }, (struct sim_port){ 0 });

	ck_assert_uint_gt(sim_counters(s)->corrupted, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_checksum, sim_counters(s)->corrupted);
	sim_destroy(s);
}
END_TEST

START_TEST(every_duplicate_is_dropped)
{
	struct sim *s = stream((struct sim_link){ .duplication = 0.2 }, (struct sim_port){ 0 });

	ck_assert_uint_gt(sim_counters(s)->duplicated, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_duplicate, sim_counters(s)->duplicated);
	sim_destroy(s);
}
END_TEST

START_TEST(a_narrow_link_tells_the_route)
{
	struct sim *s = stream((struct sim_link){ .datagram_bytes = 600 }, (struct sim_port){ 0 });

	ck_assert_uint_gt(sim_counters(s)->too_large, 0);
	ck_assert_uint_eq(sim_peer_stats(s, SIM_A, SIM_B).datagram_bytes, 600);
	sim_destroy(s);
}
END_TEST

START_TEST(a_small_transmit_ring_stalls_the_engine)
{
	struct sim *s = stream((struct sim_link){ 0 },
			       (struct sim_port){ .tx_slots = 2, .free_delay_ns = 3 * SIM_US });

	ck_assert_uint_gt(sim_stats(s, SIM_A).transmit_stalls, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(a_full_receive_ring_drops)
{
	struct sim *s =
		sim_connected_pair_with(NULL, &(struct sim_host_config){ .port.rx_slots = 4 });

	for (int i = 0; i < 10; i++)
		sim_release(s, sim_frame_new(s, SIM_A, SIM_B, "junk", 4), 0);
	sim_run_for(s, SIM_POLL_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_device_rx, 6);
	sim_destroy(s);
}
END_TEST

START_TEST(a_kill_sends_nothing)
{
	struct sim *s = sim_connected_pair();
	const uint64_t sent = sim_counters(s)->sent;

	sim_restart(s, SIM_B);
	sim_run_for(s, SIM_MS);
	ck_assert_uint_eq(sim_counters(s)->sent, sent);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->ended);
	sim_destroy(s);
}
END_TEST

#define STAMPS 100

/* A's driver sends STAMPS frames, 10 us apart, and B's is read each microsecond. */
struct crossing {
	unsigned int arrived;
	unsigned int overtaken;
	unsigned int bursts;
	uint64_t longest_ns;
};

static struct driver *driver_of(struct sim *s, unsigned int host)
{
	return &host_at(s, host)->port.drv;
}

/* Two hosts whose drivers the test calls itself. */
static struct sim *bare_pair(struct sim_link link, struct sim_port port)
{
	struct sim *s = sim_create(&(struct sim_config){ .link = link });
	const struct sim_host_config host = { .port = port, .mode = SIM_MANUAL };

	sim_add_host(s, &host);
	sim_add_host(s, &host);
	return s;
}

/* The frame holds the time. */
static void send_stamp(struct sim *s, bool without_ecn)
{
	struct driver *drv = driver_of(s, SIM_A);
	struct route route = { .addr = driver_of(s, SIM_B)->addr, .without_ecn = without_ecn };
	struct datagram dgram = { .route = &route, .len_bytes = sizeof(uint64_t) };

	ck_assert_uint_eq(drv->ops->tx_alloc(drv, &dgram, 1), 1);
	*(uint64_t *)dgram.data = sim_now(s);
	ck_assert_uint_eq(drv->ops->tx_burst(drv, &dgram, 1), 1);
}

static unsigned int receive(struct sim *s, unsigned int host, struct datagram *dgrams)
{
	return driver_of(s, host)->ops->rx_burst(driver_of(s, host), dgrams);
}

static struct crossing cross(struct sim *s)
{
	struct crossing crossing = { 0 };
	struct datagram dgrams[DRIVER_BURST];
	uint64_t latest_ns = 0;

	for (unsigned int us = 0; us < 20 * STAMPS; us++) {
		const unsigned int count = receive(s, SIM_B, dgrams);

		for (unsigned int i = 0; i < count; i++) {
			const uint64_t sent_ns = *(const uint64_t *)dgrams[i].data;

			crossing.overtaken += sent_ns < latest_ns;
			crossing.longest_ns = MAX(crossing.longest_ns, sim_now(s) - sent_ns);
			latest_ns = MAX(latest_ns, sent_ns);
		}
		crossing.arrived += count;
		crossing.bursts += count > 0;
		if (us % 10 == 0 && us < 10 * STAMPS)
			send_stamp(s, false);
		sim_run_for(s, SIM_US);
	}
	return crossing;
}

START_TEST(jitter_keeps_order_and_reordering_does_not)
{
	const struct sim_link links[] = { { .jitter_ns = 100 * SIM_US },
					  { .reordering = 1, .reorder_ns = 100 * SIM_US } };
	struct sim *s = bare_pair(links[_i], (struct sim_port){ 0 });
	const struct crossing crossing = cross(s);

	ck_assert_uint_eq(crossing.arrived, STAMPS);
	ck_assert_uint_gt(crossing.longest_ns, 90 * SIM_US);
	ck_assert_uint_le(crossing.longest_ns, 100 * SIM_US + SIM_DELAY_NS);
	ck_assert_int_eq(crossing.overtaken > 0, _i);
	sim_destroy(s);
}
END_TEST

START_TEST(a_link_releases_its_frames_in_batches)
{
	struct sim *s =
		bare_pair((struct sim_link){ .batch_ns = 100 * SIM_US }, (struct sim_port){ 0 });
	const struct crossing crossing = cross(s);

	ck_assert_uint_eq(crossing.bursts, STAMPS / 10);
	ck_assert_uint_eq(crossing.overtaken, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(a_bottleneck_queues_what_fits_and_drops_the_rest)
{
	const size_t frame_bytes = sizeof(uint64_t) + SIM_FRAMING_BYTES;
	struct sim *s = bare_pair((struct sim_link){ 0 }, (struct sim_port){ 0 });

	/* A frame takes 20 us, so frames come twice as fast as they leave. */
	sim_set_side(s, SIM_B, SIM_RIGHT);
	sim_bottleneck(s, SIM_LEFT)->mbit_per_s = (double)frame_bytes * 8 / 20;
	sim_bottleneck(s, SIM_LEFT)->queue_bytes = 10 * frame_bytes + 1;

	const struct crossing crossing = cross(s);

	ck_assert_uint_eq(crossing.arrived, STAMPS / 2 + 9);
	ck_assert_uint_eq(crossing.longest_ns, 200 * SIM_US + SIM_DELAY_NS);
	ck_assert_uint_eq(sim_bottleneck_counters(s, SIM_LEFT).dropped, STAMPS / 2 - 9);
	sim_destroy(s);
}
END_TEST

START_TEST(only_a_route_without_ecn_passes_a_link_that_drops_it)
{
	struct sim *s = bare_pair((struct sim_link){ .drops_ecn = true }, (struct sim_port){ 0 });
	struct datagram dgrams[DRIVER_BURST];

	send_stamp(s, false);
	send_stamp(s, true);
	sim_run_for(s, SIM_MS);
	ck_assert_uint_eq(receive(s, SIM_B, dgrams), 1);
	ck_assert_uint_eq(dgrams[0].ecn, ECN_NONE);
	sim_destroy(s);
}
END_TEST

START_TEST(a_port_tells_how_long_an_arrival_waited)
{
	struct sim *s =
		bare_pair((struct sim_link){ 0 }, (struct sim_port){ .times_arrivals = true });
	struct datagram dgrams[DRIVER_BURST];

	send_stamp(s, false);
	sim_run_for(s, SIM_MS);
	ck_assert_uint_eq(receive(s, SIM_B, dgrams), 1);
	ck_assert_uint_eq(dgrams[0].waited_ns, SIM_MS - SIM_DELAY_NS);
	sim_destroy(s);
}
END_TEST

START_TEST(a_port_tells_how_long_its_daemon_held_a_frame)
{
	const struct sim_port port = { .daemon = { 100 * SIM_US, 100 * SIM_US } };
	struct sim *s = bare_pair((struct sim_link){ 0 }, port);
	const struct crossing crossing = cross(s);
	struct datagram dgrams[DRIVER_BURST];

	receive(s, SIM_A, dgrams);
	ck_assert_uint_eq(crossing.arrived, STAMPS);
	ck_assert_uint_eq(crossing.overtaken, 0);
	ck_assert_uint_gt(crossing.longest_ns, 50 * SIM_US);
	ck_assert_uint_eq(roundup(driver_of(s, SIM_A)->tx_waited_ns, SIM_US) + SIM_DELAY_NS,
			  crossing.longest_ns);
	sim_destroy(s);
}
END_TEST

START_TEST(frames_wait_for_a_host_that_sleeps_or_is_descheduled)
{
	const struct sim_cpu cpus[] = { { .wake_ns = SIM_MS }, { .slices = { SIM_MS, SIM_MS } } };
	struct sim *s = sim_connected_pair();
	uint64_t longest_ns = 0;

	*sim_cpu(s, SIM_B) = cpus[_i];
	for (uint64_t sent = 1; sent <= 50; sent++) {
		const uint64_t start_ns = sim_now(s);

		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1, 0), 0);
		SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == sent, 2 * SIM_MS);
		longest_ns = MAX(longest_ns, sim_now(s) - start_ns);
		sim_run_for(s, 3 * SIM_MS);
	}
	ck_assert_uint_gt(longest_ns, SIM_MS / 2);
	sim_destroy(s);
}
END_TEST

/* Paths for competing flows, with queues of one product. */
static const struct {
	double mbit_per_s;
	uint64_t rtt_ns;
	uint64_t duration_ns;
} paths[] = {
	{ 1, 100 * SIM_MS, 120 * SIM_S },
	{ 20, 20 * SIM_MS, 30 * SIM_S },
	{ 1000, 2 * SIM_MS, SIM_S },
	{ 100000, 20 * SIM_US, 10 * SIM_MS },
};

static struct sim *narrow_world(double mbit_per_s, uint64_t queue_ns)
{
	struct sim *s = sim_create(NULL);
	const struct sim_bottleneck each_way = {
		.mbit_per_s = mbit_per_s,
		.queue_bytes = (uint64_t)(mbit_per_s * (double)queue_ns / 8000),
	};

	*sim_bottleneck(s, SIM_LEFT) = each_way;
	*sim_bottleneck(s, SIM_RIGHT) = each_way;
	return s;
}

static struct sim_tcp *start(struct sim *s, enum sim_tcp_kind kind, uint64_t rtt_ns)
{
	return sim_tcp_start(s, &(struct sim_tcp_config){ .kind = kind, .rtt_ns = rtt_ns });
}

/* The share of @mbit_per_s that @tcp's segments took, if they came within @duration_ns. */
static double share_of(const struct sim_tcp *tcp, double mbit_per_s, uint64_t duration_ns)
{
	const double segments = (double)sim_tcp_counters(tcp).delivered_bytes / SIM_SEGMENT_BYTES;

	return segments * (1472 + SIM_FRAMING_BYTES) * 8000 / (double)duration_ns / mbit_per_s;
}

static uint64_t mean_queue_ns(const struct sim *s)
{
	const struct sim_bottleneck_counters counters = sim_bottleneck_counters(s, SIM_LEFT);

	return counters.queued_ns / counters.forwarded;
}

START_TEST(one_tcp_flow_fills_a_link_and_two_share_it)
{
	const enum sim_tcp_kind kind = _i & 1 ? SIM_BBR : SIM_CUBIC;
	const unsigned int count = _i & 2 ? 2 : 1;
	const double mbit_per_s = paths[_i / 4].mbit_per_s;
	const uint64_t rtt_ns = paths[_i / 4].rtt_ns;
	struct sim *s = narrow_world(mbit_per_s, rtt_ns);
	const struct sim_tcp *flows[2];
	double total = 0;

	for (unsigned int i = 0; i < count; i++) {
		flows[i] = start(s, kind, rtt_ns);
		sim_run_for(s, rtt_ns);
	}
	sim_run_for(s, paths[_i / 4].duration_ns);
	for (unsigned int i = 0; i < count; i++) {
		const double share = share_of(flows[i], mbit_per_s, paths[_i / 4].duration_ns);

		ck_assert_double_ge(share, 0.3);
		total += share;
	}
	ck_assert_double_eq_tol(total, 0.97, 0.04);
	sim_destroy(s);
}
END_TEST

START_TEST(cubic_fills_a_deep_queue_and_bbr_does_not)
{
	struct sim *s = narrow_world(20, 160 * SIM_MS);

	start(s, _i ? SIM_BBR : SIM_CUBIC, 20 * SIM_MS);
	sim_run_for(s, 30 * SIM_S);
	if (_i)
		ck_assert_uint_lt(mean_queue_ns(s), 10 * SIM_MS);
	else
		ck_assert_uint_gt(mean_queue_ns(s), 110 * SIM_MS);
	sim_destroy(s);
}
END_TEST

START_TEST(bbr_beats_cubic_in_a_shallow_queue_and_loses_in_a_deep_one)
{
	struct sim *s = narrow_world(20, _i ? 320 * SIM_MS : 10 * SIM_MS);
	const struct sim_tcp *cubic = start(s, SIM_CUBIC, 20 * SIM_MS);
	const struct sim_tcp *bbr = start(s, SIM_BBR, 20 * SIM_MS);

	sim_run_for(s, 60 * SIM_S);
	ck_assert_double_gt(share_of(_i ? cubic : bbr, 20, 60 * SIM_S), 0.5);
	sim_destroy(s);
}
END_TEST

START_TEST(a_constant_window_keeps_a_constant_queue_until_it_stops)
{
	struct sim *s = narrow_world(12.304, 100 * SIM_MS); /* a segment each millisecond */
	struct sim_tcp *tcp =
		sim_tcp_start(s, &(struct sim_tcp_config){ .kind = SIM_CONSTANT_WINDOW,
							   .rtt_ns = 10 * SIM_MS,
							   .window_segments = 50 });

	sim_run_for(s, 10 * SIM_S);
	ck_assert_uint_eq(mean_queue_ns(s) / SIM_MS, 38);
	sim_tcp_stop(tcp);
	ck_assert(!sim_step(s, sim_now(s) + SIM_S));
	sim_destroy(s);
}
END_TEST

START_TEST(a_policer_passes_its_rate_and_queues_nothing)
{
	struct sim *s = narrow_world(1000, SIM_MS);

	sim_bottleneck(s, SIM_LEFT)->policer_mbit_per_s = 10;
	sim_bottleneck(s, SIM_LEFT)->policer_bytes = 100000;

	const struct sim_tcp *tcp = start(s, SIM_CUBIC, 20 * SIM_MS);

	sim_run_for(s, 30 * SIM_S);
	ck_assert_double_eq_tol(share_of(tcp, 10, 30 * SIM_S), 0.9, 0.11);
	ck_assert_uint_lt(mean_queue_ns(s), 100 * SIM_US);
	sim_destroy(s);
}
END_TEST

#define NONCE_EXIT_STATUS 42

static void exit_if_about_a_nonce(const char *text)
{
	if (strstr(text, "is used twice under one key") != NULL)
		_exit(NONCE_EXIT_STATUS);
}

/* The cipher's own guard is wound back too, so that only the simulator's check is left. */
START_TEST(a_nonce_that_is_used_twice_fails_the_test)
{
	struct sim *s =
		sim_connected_pair_with(&(struct sim_config){ .keys = SIM_KEY("all", "a") }, NULL);
	struct path *path =
		&peers_by_handle(&sim_ep(s, SIM_A)->peers, sim_peer(s, SIM_A, SIM_B)->handle)
			 ->conn.path;
	uint8_t data[WIRE_HEADER_BYTES + AES_TAG_BYTES] = { 0 };

	cipher_seal(path->cipher, path->next_number, data, WIRE_HEADER_BYTES);
	cipher_seal(path->cipher, path->next_number + 1, data, WIRE_HEADER_BYTES);
	path->cipher->next_count = 0;
	s->on_failure = exit_if_about_a_nonce;
	cipher_seal(path->cipher, path->next_number + 1, data, WIRE_HEADER_BYTES);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("world");
	TCase *tcase = tcase_create("faults");

	tcase_add_test(tcase, a_frame_takes_the_delay_of_its_link);
	tcase_add_test(tcase, lost_frames_have_to_be_resent);
	tcase_add_test(tcase, every_flipped_bit_is_caught);
	tcase_add_test(tcase, every_duplicate_is_dropped);
	tcase_add_test(tcase, a_narrow_link_tells_the_route);
	tcase_add_test(tcase, a_small_transmit_ring_stalls_the_engine);
	tcase_add_test(tcase, a_full_receive_ring_drops);
	tcase_add_test(tcase, a_kill_sends_nothing);
	tcase_add_exit_test(tcase, a_nonce_that_is_used_twice_fails_the_test, NONCE_EXIT_STATUS);
	tcase_add_loop_test(tcase, jitter_keeps_order_and_reordering_does_not, 0, 2);
	tcase_add_test(tcase, a_link_releases_its_frames_in_batches);
	tcase_add_test(tcase, a_bottleneck_queues_what_fits_and_drops_the_rest);
	tcase_add_test(tcase, only_a_route_without_ecn_passes_a_link_that_drops_it);
	tcase_add_test(tcase, a_port_tells_how_long_an_arrival_waited);
	tcase_add_test(tcase, a_port_tells_how_long_its_daemon_held_a_frame);
	tcase_add_loop_test(tcase, frames_wait_for_a_host_that_sleeps_or_is_descheduled, 0, 2);
	suite_add_tcase(suite, tcase);

	tcase = tcase_create("competitors");
	tcase_add_loop_test(tcase, one_tcp_flow_fills_a_link_and_two_share_it, 0, 16);
	tcase_add_loop_test(tcase, cubic_fills_a_deep_queue_and_bbr_does_not, 0, 2);
	tcase_add_loop_test(tcase, bbr_beats_cubic_in_a_shallow_queue_and_loses_in_a_deep_one, 0,
			    2);
	tcase_add_test(tcase, a_constant_window_keeps_a_constant_queue_until_it_stops);
	tcase_add_test(tcase, a_policer_passes_its_rate_and_queues_nothing);
	suite_add_tcase(suite, tcase);
	return suite;
}

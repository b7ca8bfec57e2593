/* SPDX-License-Identifier: BSD-3-Clause */
/* A path by itself: no connection, no stream and no network. */
#include <stdalign.h>

#include "proto/path/path.h"
#include "tests/support/suite.h"
#include "tests/unit/arena.h"

/* So that every test crosses the wrap of the wire's numbers. */
#define FIRST	    (UINT32_MAX - 2)
#define CHUNK_BYTES 100
#define RTT_NS	    (10 * US_NS)
#define MAX_SENT    64

static struct path_link device;
static struct arena arena;
static struct sent_pool pool;
static struct path path;
static uint64_t now_ns;
static uint32_t waited_ns; /* by each ack, in this host */
static uint64_t delivered_bytes;

static void setup(void)
{
	const struct path_params params = {
		.cid_in = 1, .handshake_ns = RTT_NS, .datagram_bytes = 1400, .rx_slots = 1024
	};

	now_ns = S_NS;
	device = (struct path_link){ .datagram_bytes = 1472, .protection = PROTECT_CRC };
	slab_init_fixed(&pool.slab, &arena, MAX_SENT, sizeof(struct sent_packet));
	arena_provide(&arena);
	path_init(&path, &pool, FIRST);
	path_bind(&path, &device);
	path_set_route(&path, 1472);
	path_establish(&path, &params);
}

static void ignore(struct tx_desc *desc, uint64_t offset)
{
}

static void teardown(void)
{
	path_end(&path, ignore);
	ck_assert_uint_eq(pool.slab.blocks, 0);
	ck_assert_uint_eq(pool.packet_count, 0);
	ck_assert_uint_eq(pool.window.in_flight_bytes, 0);
	arena_discard(&arena);
}

static void send_burst(uint32_t count)
{
	uint8_t data[WIRE_HEADER_BYTES + WIRE_CRC_BYTES] = { 0 };

	for (uint32_t i = 0; i < count; i++)
		path_seal(&path, data, WIRE_HEADER_BYTES);
	path_on_sent(&path, &(struct departure){ .len_bytes = count * CHUNK_BYTES, .count = count },
		     now_ns);
}

static void count_delivered(struct tx_desc *desc, uint32_t len_bytes)
{
	delivered_bytes += len_bytes;
}

/* After a round trip, acknowledge @run packets up to the one at @index, and any @range below. */
static unsigned int ack(uint32_t index, uint16_t run, struct ack_range range)
{
	const struct packet packet = { .header = { .ack = FIRST + index, .ack_run = run },
				       .records = range.len > 0 ? RECORD_BIT(RECORD_ACK) : 0,
				       .range_count = 1,
				       .ranges = { range } };

	now_ns += RTT_NS;
	ck_assert(path_ack_is_valid(&path, &packet.header));
	return path_on_ack(&path, &packet, waited_ns, now_ns, count_delivered);
}

static unsigned int wait_for_deadline(void)
{
	now_ns = min_u64(path_deadline_ns(&path), path_silence_ns(&path));
	return path_expire(&path, now_ns);
}

START_TEST(numbers_rise_past_the_wrap_of_the_wires_32_bits)
{
	const uint64_t first = path.next_number;

	send_burst(8);
	ck_assert_uint_eq(path.next_number, first + 8);
	ck_assert_uint_lt((uint32_t)path.next_number, (uint32_t)first);
	ck_assert(!path_ack_is_valid(&path, &(struct packet_header){ .ack = FIRST + 8 }));
	ck_assert_uint_eq(ack(7, 8, (struct ack_range){ 0 }), PATH_DELIVERED);
	ck_assert_uint_eq(path.largest_acked, first + 7);
	ck_assert_uint_eq(delivered_bytes, 8 * CHUNK_BYTES);
	ck_assert_uint_eq(path.capacity.in_flight_bytes, 0);
	ck_assert_uint_eq(path.capacity.rtt_ns, RTT_NS);
}
END_TEST

START_TEST(a_hole_in_a_burst_is_lost_alone_after_the_wait_for_reordering)
{
	send_burst(8);
	ck_assert(ack(7, 4, (struct ack_range){ .gap = 1, .len = 3 }) & PATH_TIMER);
	ck_assert_uint_eq(delivered_bytes, 7 * CHUNK_BYTES);
	ck_assert_uint_eq(path_deadline_ns(&path), now_ns + rtt_reorder_wait_ns(&path.rtt));
	ck_assert(wait_for_deadline() & PATH_LOST);

	const struct sent_packet *lost = STAILQ_FIRST(&path.lost);

	ck_assert_uint_eq(lost->offset, 3 * CHUNK_BYTES);
	ck_assert_uint_eq(lost->len_bytes, CHUNK_BYTES);
	path_on_resent(&path, CHUNK_BYTES);
	ck_assert(STAILQ_EMPTY(&path.lost));
}
END_TEST

START_TEST(a_packet_that_turns_up_within_that_wait_is_not_lost)
{
	send_burst(2);
	ack(1, 1, (struct ack_range){ 0 });
	now_ns -= RTT_NS;
	ack(1, 1, (struct ack_range){ .len = 1 });
	ck_assert_uint_eq(delivered_bytes, 2 * CHUNK_BYTES);
	ck_assert_uint_eq(path_deadline_ns(&path), NEVER);
}
END_TEST

/* Of @count new packets, only the last is acknowledged, until the others are taken for lost. */
static void lose_all_but_last(uint32_t count)
{
	send_burst(count);
	ack((uint32_t)path.next_number - 1 - FIRST, 1, (struct ack_range){ 0 });
	ck_assert(wait_for_deadline() & PATH_LOST);
}

START_TEST(a_loss_that_proves_false_doubles_that_wait)
{
	lose_all_but_last(2);
	send_burst(1);
	ack(2, 3, (struct ack_range){ 0 });
	send_burst(2);
	ack(4, 1, (struct ack_range){ 0 });
	ck_assert_uint_eq(path_deadline_ns(&path), now_ns + 2 * rtt_reorder_wait_ns(&path.rtt));
}
END_TEST

START_TEST(a_cut_is_undone_only_if_the_loss_proves_false)
{
	const uint32_t used_bytes = 32 * (CHUNK_BYTES + PACKET_OVERHEAD_BYTES);
	const bool arrived = _i;

	lose_all_but_last(32);
	ck_assert_uint_lt(path.congestion.window_bytes, used_bytes);
	send_burst(1);
	ack(32, arrived ? 33 : 2, (struct ack_range){ 0 });
	ck_assert_int_eq(path.congestion.window_bytes >= used_bytes, arrived);
}
END_TEST

enum holdup {
	IN_THE_NETWORK,
	ON_THE_WAY_OUT,
	ON_THE_WAY_IN,
	HOLDUPS
};

START_TEST(time_in_this_host_is_not_the_networks_delay)
{
	const uint32_t held_ns = 8 * MS_NS;

	send_burst(1);
	if (_i == ON_THE_WAY_OUT)
		device.stalls[0] = (struct tx_stall){ now_ns, now_ns, held_ns };
	waited_ns = _i == ON_THE_WAY_IN ? held_ns : 0;
	now_ns += held_ns;
	ack(0, 1, (struct ack_range){ 0 });
	ck_assert_double_eq(path.congestion.delay_ns,
			    _i == IN_THE_NETWORK ? RTT_NS + held_ns : RTT_NS);
}
END_TEST

START_TEST(a_flight_to_a_silent_peer_leaves_the_endpoints_window)
{
	send_burst(4);
	ck_assert_uint_eq(pool.window.in_flight_bytes, path.capacity.in_flight_bytes);
	ck_assert_uint_eq(pool.window.path_count, 1);
	wait_for_deadline();
	ck_assert_uint_eq(pool.window.in_flight_bytes, 0);
	ck_assert_uint_eq(pool.window.path_count, 0);
}
END_TEST

START_TEST(a_long_path_is_outside_the_endpoints_window)
{
	send_burst(1);
	now_ns += ENDPOINT_WINDOW_MAX_RTT_NS;
	ack(0, 1, (struct ack_range){ 0 });
	send_burst(4);
	ck_assert_uint_eq(pool.window.in_flight_bytes, 0);
}
END_TEST

START_TEST(a_narrow_path_is_tried_again_soon_and_then_ever_more_seldom)
{
	static const uint64_t waits_ms[] = { 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000 };
	struct pmtud *pmtud = &path.pmtud;

	while (!pmtud->probe_due)
		pmtud_on_loss(pmtud, 1300);
	for (size_t i = 0; i < sizeof(waits_ms) / sizeof(*waits_ms); i++) {
		while (pmtud->probe_due)
			pmtud_on_probe_result(pmtud, pmtud_on_probe_sent(pmtud, 0, NEVER) <= 1000,
					      now_ns);
		ck_assert_uint_eq(pmtud->probe_ns - now_ns, waits_ms[i] * MS_NS);
		wait_for_deadline();
	}
}
END_TEST

START_TEST(silence_draws_probes_ever_more_slowly_and_no_loss)
{
	send_burst(1);
	for (unsigned int doublings = 0; doublings < 4; doublings++) {
		const uint64_t sent_ns = now_ns;

		ck_assert(!(wait_for_deadline() & PATH_LOST));
		ck_assert(path.probe_due);
		ck_assert_uint_eq(now_ns - sent_ns, rtt_probe_wait_ns(&path.rtt) << doublings);
		path_on_ping_sent(&path, false, now_ns);
	}
}
END_TEST

START_TEST(the_window_admits_a_burst_and_then_nothing)
{
	ck_assert_uint_eq(path.capacity.packet_bytes, 1400 - WIRE_CRC_BYTES);
	while (path_may_send(&path, now_ns))
		send_burst(path_admit(&path, CHUNK_BYTES, now_ns));
	ck_assert_uint_eq(path.capacity.room_bytes, 0);
	ck_assert_uint_lt(path.capacity.in_flight_bytes - path.congestion.window_bytes,
			  CHUNK_BYTES + PACKET_OVERHEAD_BYTES);
}
END_TEST

START_TEST(protection_is_the_paths_own)
{
	uint8_t data[WIRE_HEADER_BYTES + WIRE_CRC_BYTES] = "a packet";

	path.protection = _i == 0 ? PROTECT_NONE : PROTECT_CRC;

	const size_t len = path_seal(&path, data, WIRE_HEADER_BYTES);

	ck_assert_uint_eq(len, WIRE_HEADER_BYTES + (_i == 0 ? 0 : WIRE_CRC_BYTES));
	ck_assert_uint_eq(path_open(&path, data, len), WIRE_HEADER_BYTES);
	data[9] ^= 1;
	ck_assert_uint_eq(path_open(&path, data, len), _i == 0 ? WIRE_HEADER_BYTES : 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("path");
	TCase *tc = tcase_create("path");

	tcase_add_checked_fixture(tc, setup, teardown);
	tcase_add_test(tc, numbers_rise_past_the_wrap_of_the_wires_32_bits);
	tcase_add_test(tc, a_hole_in_a_burst_is_lost_alone_after_the_wait_for_reordering);
	tcase_add_test(tc, a_packet_that_turns_up_within_that_wait_is_not_lost);
	tcase_add_test(tc, a_loss_that_proves_false_doubles_that_wait);
	tcase_add_loop_test(tc, a_cut_is_undone_only_if_the_loss_proves_false, 0, 2);
	tcase_add_loop_test(tc, time_in_this_host_is_not_the_networks_delay, 0, HOLDUPS);
	tcase_add_test(tc, a_flight_to_a_silent_peer_leaves_the_endpoints_window);
	tcase_add_test(tc, a_long_path_is_outside_the_endpoints_window);
	tcase_add_test(tc, a_narrow_path_is_tried_again_soon_and_then_ever_more_seldom);
	tcase_add_test(tc, silence_draws_probes_ever_more_slowly_and_no_loss);
	tcase_add_test(tc, the_window_admits_a_burst_and_then_nothing);
	tcase_add_loop_test(tc, protection_is_the_paths_own, 0, 2);
	suite_add_tcase(suite, tc);
	return suite;
}

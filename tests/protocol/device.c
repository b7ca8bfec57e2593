/* SPDX-License-Identifier: BSD-3-Clause */
/* Ports that take little, late or nothing; odd gather lists; short frames. */
#include "tests/protocol/scenario.h"

START_TEST(port_that_takes_a_few_frames_and_frees_them_late_loses_nothing)
{
	const struct sim_config config = { .seed = _i };
	const struct sim_host_config host = { .port = { .tx_slots = 8,
							.tx_buffers = 4 << _i,
							.free_delay_ns = 50 * SIM_US,
							.short_transmit = 0.5 } };
	struct sim *s = sim_connected_pair_with(&config, &host);
	struct flow streams[] = { { SIM_A, SIM_B, 1000, 1000, 0 },
				  { SIM_B, SIM_A, 100 * KIB, 10, 0 } };

	run_flows(s, streams, 2, SIM_S);
	ck_assert_uint_gt(sim_stats(s, SIM_A).transmit_stalls, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(receive_goes_on_while_the_port_takes_nothing_for_a_second)
{
	struct sim *s = sim_connected_pair();

	sim_port(s, SIM_A)->stalled = true;
	send_until_refused(s, SIM_A, SIM_B, 1000);
	sim_run_for(s, SIM_S / 2);
	ck_assert_int_eq(sim_send(s, SIM_B, SIM_A, 100, 0), 0);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_A) == 1, SIM_RTT_NS);
	sim_run_for(s, SIM_S / 2);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);

	sim_port(s, SIM_A)->stalled = false;
	transfer(s, SIM_A, SIM_B, 1000, 100);
	sim_destroy(s);
}
END_TEST

START_TEST(timers_go_on_while_the_port_takes_nothing)
{
	const struct sim_host_config host = { .options.peer_timeout_ns = 10 * SIM_MS };
	struct sim *s = sim_connected_pair_with(NULL, &host);

	sim_port(s, SIM_A)->stalled = true;
	sim_kill(s, SIM_B);

	const uint64_t accepted = send_until_refused(s, SIM_A, SIM_B, 1000);

	SIM_RUN_UNTIL(s, sim_peer(s, SIM_A, SIM_B)->ended, 15 * SIM_MS);
	ck_assert_uint_eq(expect_end(s, SIM_A, SIM_B, -ETIMEDOUT).unacked, accepted);
	sim_destroy(s);
}
END_TEST

START_TEST(acks_to_256_peers_through_a_32_slot_ring_leak_nothing)
{
	const struct sim_host_config hub = {
		.options.max_peers = 256, .port = { .tx_slots = 32, .free_delay_ns = 20 * SIM_US }
	};
	struct sim *s = star(NULL, &hub, 256);
	const struct endpoint_usage before = sim_usage(s, SIM_A);

	for (unsigned int host = 1; host <= 256; host++)
		for (unsigned int i = 0; i < 3; i++)
			ck_assert_int_eq(sim_send(s, host, SIM_A, 100, SLUICE_COMPLETION), 0);
	sim_run_for(s, SETTLE_NS);
	for (unsigned int host = 1; host <= 256; host++)
		ck_assert_uint_eq(sim_peer(s, host, SIM_A)->completed, 3);
	ck_assert_uint_gt(sim_stats(s, SIM_A).transmit_stalls, 0);
	sim_poll(s, SIM_A);
	ck_assert_uint_eq(sim_usage(s, SIM_A).blocks, before.blocks);
	ck_assert_uint_eq(sim_usage(s, SIM_A).sent_packets, before.sent_packets);
	sim_destroy(s);
}
END_TEST

START_TEST(receive_ring_that_overflows_is_only_loss)
{
	const struct sim_host_config host = { .port.rx_slots = 32 };
	struct sim *s = star(NULL, &host, 16);
	struct flow streams[16];

	for (unsigned int i = 0; i < 16; i++)
		streams[i] = (struct flow){ 1 + i, SIM_A, 1000, 200, 0 };
	run_flows(s, streams, 16, 5 * SIM_S);
	ck_assert_uint_gt(sim_counters(s)->overflowed, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(empty_and_one_byte_gather_entries_give_the_right_bytes)
{
	struct sim *s = sim_connected_pair();
	const uint32_t flags = _i == 0 ? 0 : SLUICE_COMPLETION;
	const size_t count = limits_of(s, SIM_A).max_iov;
	struct iovec *iov = calloc(count + 1, sizeof(*iov));
	uint8_t *data = malloc(count);

	ck_assert_uint_ge(count, 32);
	ck_assert_int_eq(
		sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), NULL, 0, 0, NULL, flags),
		0);
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), iov, count, 1,
				     NULL, flags),
			 0);
	sim_fill(data, count / 2, 2);
	for (size_t i = 0; i < count / 2; i++)
		iov[2 * i] = (struct iovec){ data + i, 1 };
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), iov, count, 2,
				     NULL, flags),
			 0);
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), iov, count + 1,
				     3, NULL, flags),
			 -E2BIG);

	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 3);
	ck_assert_uint_eq(sim_peer(s, SIM_B, SIM_A)->delivered_bytes, count / 2);
	free(iov);
	free(data);
	sim_destroy(s);
}
END_TEST

/* Stripping Ethernet's padding is the driver's job; the engine's own must not show either. */
START_TEST(payloads_of_0_to_20_bytes_have_exact_lengths)
{
	const struct sim_config config = { .memory_link = _i % 2 == 1 };
	struct sim *s = sim_connected_pair_with(&config, NULL);

	for (size_t len = 0; len <= 20; len++)
		ck_assert_int_eq(
			inject_checked(s, SIM_A, SIM_B, len,
				       SLUICE_QUEUE | (_i < 2 ? SLUICE_MORE : SLUICE_NO_PACK)),
			0);
	for (size_t len = 0; len <= 20; len++) {
		const struct sluice_event event = expect_event(s, SIM_B, SLUICE_EVENT_MESSAGE);

		ck_assert_uint_eq(event.len, len);
		ck_assert(sim_matches(event.data, len, len));
	}
	sim_destroy(s);
}
END_TEST

void add_device_tests(TCase *tc)
{
	tcase_add_loop_test(tc, port_that_takes_a_few_frames_and_frees_them_late_loses_nothing, 0,
			    4);
	tcase_add_test(tc, receive_goes_on_while_the_port_takes_nothing_for_a_second);
	tcase_add_test(tc, timers_go_on_while_the_port_takes_nothing);
	tcase_add_test(tc, acks_to_256_peers_through_a_32_slot_ring_leak_nothing);
	tcase_add_test(tc, receive_ring_that_overflows_is_only_loss);
	tcase_add_loop_test(tc, empty_and_one_byte_gather_entries_give_the_right_bytes, 0, 2);
	tcase_add_loop_test(tc, payloads_of_0_to_20_bytes_have_exact_lengths, 0, 4);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages arrive whole, once and in order. The simulator checks the bytes of each one. */
#include "tests/protocol/scenario.h"

static const size_t sizes[] = { 0,    1,    31,	   32,	  1400,	 1472, 1473,	8191,
				8192, 8193, 65535, 65536, 65537, MIB,  16 * MIB };

START_TEST(message_of_any_size_arrives_from_a_full_gather_list)
{
	const struct sim_host_config host = { .options.max_message_bytes = 16 * MIB };
	struct sim *s = sim_connected_pair_with(NULL, &host);
	const size_t len = sizes[_i];
	uint8_t *data = malloc(len + 1);
	struct iovec iov[32];

	sim_fill(data, len, 0);
	for (size_t i = 0, start = 0; i < COUNT_OF(iov); i++) {
		const size_t end = len * (i + 1) * (i + 1) / (COUNT_OF(iov) * COUNT_OF(iov));

		iov[i] = (struct iovec){ data + start, end - start };
		start = end;
	}
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), iov,
				     COUNT_OF(iov), 0, NULL, SLUICE_COMPLETION | SLUICE_QUEUE),
			 0);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_A, SIM_B)->completed == 1, SIM_S);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 1);
	ck_assert_uint_eq(sim_peer(s, SIM_B, SIM_A)->delivered_bytes, len);
	free(data);
	sim_destroy(s);
}
END_TEST

START_TEST(every_length_through_two_frames_keeps_its_boundary)
{
	struct sim *s = sim_connected_pair();

	for (size_t len = 0; len <= 3000; len++) {
		const uint64_t before = sim_peer(s, SIM_B, SIM_A)->delivered_bytes;

		transfer(s, SIM_A, SIM_B, len, 1);
		ck_assert_uint_eq(sim_peer(s, SIM_B, SIM_A)->delivered_bytes - before, len);
	}
	sim_destroy(s);
}
END_TEST

START_TEST(lengths_on_both_sides_of_each_limit_arrive)
{
	struct sim *s = sim_connected_pair();
	const struct sluice_limits limits = limits_of(s, SIM_A);

	transfer(s, SIM_A, SIM_B, limits.max_inject_bytes, 1);
	transfer(s, SIM_A, SIM_B, limits.max_inject_bytes + 1, 1);
	transfer(s, SIM_A, SIM_B, limits.max_eager_bytes, 1);
	transfer(s, SIM_A, SIM_B, limits.max_eager_bytes + 1, 1);
	transfer(s, SIM_A, SIM_B, limits.max_message_bytes, 1);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 5);
	sim_destroy(s);
}
END_TEST

START_TEST(message_carries_all_64_bits_of_imm_and_is_aligned)
{
	static const uint64_t values[] = { 0, 1, UINT32_MAX, UINT64_C(1) << 63, UINT64_MAX };
	struct sim *s = sim_connected_pair();

	for (size_t i = 0; i < COUNT_OF(values); i++)
		ck_assert_int_eq(sluice_inject(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B),
					       "hello", i, values[i], SLUICE_MORE | SLUICE_QUEUE),
				 0);
	ck_assert_int_eq(sluice_flush(sim_ep(s, SIM_A)), 0);
	for (size_t i = 0; i < COUNT_OF(values); i++) {
		const struct sluice_event event = expect_event(s, SIM_B, SLUICE_EVENT_MESSAGE);

		ck_assert_uint_eq(event.peer, handle_of(s, SIM_B, SIM_A));
		ck_assert_uint_eq(event.imm, values[i]);
		ck_assert_uint_eq(event.len, i);
		ck_assert_mem_eq(event.data, "hello", i);
		ck_assert_uint_eq((uintptr_t)event.data % limits_of(s, SIM_B).alignment, 0);
	}
	sim_destroy(s);
}
END_TEST

START_TEST(small_and_large_messages_keep_their_order_on_a_bad_link)
{
	const struct sim_config config = { .seed = _i };
	struct sim *s = sim_connected_pair_with(&config, NULL);

	*sim_default_link(s) = (struct sim_link){
		.loss = 0.05, .duplication = 0.05, .reordering = 0.1, .corruption = 0.02
	};
	for (unsigned int i = 0; i < 100; i++) {
		const size_t len = sim_random(s, i % 5 == 0 ? 200 * KIB : 3000);

		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, len, SLUICE_QUEUE), 0);
	}
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 100, 5 * SIM_S);
	ck_assert_uint_gt(sim_stats(s, SIM_A).traffic.retransmits, 0);
	ck_assert_uint_gt(damaged_count(s, SIM_B), 0);
	ck_assert_uint_gt(sim_stats(s, SIM_B).drop_duplicate, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(completion_waits_until_the_peer_has_the_message)
{
	struct sim *s = sim_connected_pair();

	sim_partition(s, SIM_A, SIM_B, true);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 100, SLUICE_COMPLETION), 0);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->completed, 0);

	/* Its engine is enough: the application need not have taken it. */
	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	sim_partition(s, SIM_A, SIM_B, false);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_A, SIM_B)->completed == 1, SIM_S);
	ck_assert_uint_eq(sim_stats(s, SIM_B).traffic.messages_received, 1);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);
	sim_destroy(s);
}
END_TEST

START_TEST(completion_carries_the_context_and_the_length)
{
	struct sim *s = sim_connected_pair();
	uint8_t data[100];
	const struct iovec iov = { data, sizeof(data) };

	sim_fill(data, sizeof(data), 0);
	ck_assert_int_eq(sluice_peer_set_user(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), s), 0);
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), &iov, 1, 0, data,
				     SLUICE_COMPLETION),
			 0);

	const struct sluice_event event = expect_event(s, SIM_A, SLUICE_EVENT_SENT);

	ck_assert_int_eq(event.status, 0);
	ck_assert_uint_eq(event.len, sizeof(data));
	ck_assert_ptr_eq(event.context, data);
	ck_assert_ptr_eq(event.user, s);
	sim_destroy(s);
}
END_TEST

START_TEST(counters_agree_at_both_ends)
{
	struct sim *s = sim_connected_pair();

	transfer(s, SIM_A, SIM_B, 500, 300);
	sim_run_for(s, SETTLE_NS);

	const struct sluice_peer_stats a = sim_peer_stats(s, SIM_A, SIM_B);
	const struct sluice_peer_stats b = sim_peer_stats(s, SIM_B, SIM_A);

	ck_assert_uint_eq(a.traffic.messages_sent, 300);
	ck_assert_uint_eq(b.traffic.messages_received, 300);
	ck_assert_uint_eq(a.traffic.frames_sent, b.traffic.frames_received);
	ck_assert_uint_eq(a.traffic.bytes_sent, b.traffic.bytes_received);
	ck_assert_uint_eq(a.in_flight_bytes, 0);
	ck_assert_uint_ge(a.min_rtt_ns, 2 * SIM_DELAY_NS);
	ck_assert_uint_le(a.min_rtt_ns, 2 * SIM_RTT_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.messages_sent, 300);
	sim_destroy(s);
}
END_TEST

void add_delivery_tests(TCase *tc)
{
	tcase_add_loop_test(tc, message_of_any_size_arrives_from_a_full_gather_list, 0,
			    COUNT_OF(sizes));
	tcase_add_test(tc, every_length_through_two_frames_keeps_its_boundary);
	tcase_add_test(tc, lengths_on_both_sides_of_each_limit_arrive);
	tcase_add_test(tc, message_carries_all_64_bits_of_imm_and_is_aligned);
	tcase_add_loop_test(tc, small_and_large_messages_keep_their_order_on_a_bad_link, 0, 4);
	tcase_add_test(tc, completion_waits_until_the_peer_has_the_message);
	tcase_add_test(tc, completion_carries_the_context_and_the_length);
	tcase_add_test(tc, counters_agree_at_both_ends);
}

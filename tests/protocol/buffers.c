/* SPDX-License-Identifier: BSD-3-Clause */
/* Who owns which bytes, and for how long. */
#include "tests/protocol/scenario.h"

/* The first copy is lost in these, so what arrives was read after the call returned. */
START_TEST(send_without_a_completion_copies_its_data)
{
	struct sim *s = sim_connected_pair();
	uint8_t data[500];
	const struct iovec iov = { data, sizeof(data) };

	sim_drop_next(s, SIM_A, SIM_B);
	sim_fill(data, sizeof(data), 0);
	ck_assert_int_eq(
		sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), &iov, 1, 0, NULL, 0), 0);
	memset(data, 0, sizeof(data));
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 1, SIM_S);
	sim_destroy(s);
}
END_TEST

START_TEST(inject_copies_its_data)
{
	struct sim *s = sim_connected_pair();
	uint8_t data[500];

	sim_drop_next(s, SIM_A, SIM_B);
	sim_fill(data, sizeof(data), 0);
	ck_assert_int_eq(sluice_inject(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), data,
				       sizeof(data), 0, 0),
			 0);
	memset(data, 0, sizeof(data));
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 1, SIM_S);
	sim_destroy(s);
}
END_TEST

START_TEST(gather_array_is_copied_though_its_data_is_borrowed)
{
	struct sim *s = sim_connected_pair();
	static uint8_t data[200 * KIB];
	const size_t len = _i == 0 ? 500 : sizeof(data);
	struct iovec iov[] = { { data, 100 }, { data + 100, len - 100 } };

	sim_drop_next(s, SIM_A, SIM_B);
	sim_fill(data, len, 0);
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), iov, 2, 0, NULL,
				     SLUICE_COMPLETION),
			 0);
	memset(iov, 0xff, sizeof(iov));
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == 1, SIM_S);
	sim_destroy(s);
}
END_TEST

START_TEST(held_messages_outlive_polls_and_their_peer)
{
	struct sim *s = sim_connected_pair();

	sim_peer(s, SIM_B, SIM_A)->hold = true;
	transfer(s, SIM_A, SIM_B, 100, 1);
	transfer(s, SIM_A, SIM_B, 5000, 1);
	transfer(s, SIM_A, SIM_B, 200 * KIB, 1);
	sim_peer(s, SIM_B, SIM_A)->hold = false;
	transfer(s, SIM_A, SIM_B, 100, 2000);
	disconnect(s, SIM_A, SIM_B, 0, SLUICE_ABORT);
	expect_end(s, SIM_B, SIM_A, -ECONNRESET);
	sim_run_for(s, SETTLE_NS);

	sim_connect(s, SIM_A, SIM_B);
	transfer(s, SIM_A, SIM_B, 5000, 100);
	ck_assert_uint_eq(sim_release_held(s, SIM_B), 3);
	sim_destroy(s);
}
END_TEST

START_TEST(message_outlives_every_call_but_a_poll)
{
	struct sim *s = sim_connected_pair();

	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, 0), 0);

	const struct sluice_event event = expect_event(s, SIM_B, SLUICE_EVENT_MESSAGE);

	send_until_refused(s, SIM_A, SIM_B, 1000);
	send_until_refused(s, SIM_B, SIM_A, 1000);
	ck_assert_int_eq(sluice_flush(sim_ep(s, SIM_B)), 0);
	sim_run_for(s, SIM_MS);
	disconnect(s, SIM_B, SIM_A, 0, SLUICE_ABORT);
	ck_assert(sim_matches(event.data, 1000, 0));
	sim_destroy(s);
}
END_TEST

START_TEST(reservations_take_their_place_when_committed)
{
	struct sim *s = sim_connected_pair();
	sluice_reservation_t reservations[3];
	void *data[3];

	for (size_t i = 0; i < 3; i++) {
		ck_assert_int_eq(sluice_reserve(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), 200,
						&data[i], &reservations[i]),
				 0);
		ck_assert_uint_eq((uintptr_t)data[i] % limits_of(s, SIM_A).alignment, 0);
	}
	transfer(s, SIM_A, SIM_B, 10, 100);
	ck_assert_int_eq(commit_checked(s, SIM_A, SIM_B, reservations[2], data[2], 200), 0);
	ck_assert_int_eq(sluice_abandon(sim_ep(s, SIM_A), reservations[1]), 0);
	ck_assert_int_eq(commit_checked(s, SIM_A, SIM_B, reservations[0], data[0], 7), 0);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 102);
	ck_assert_uint_eq(sim_peer(s, SIM_B, SIM_A)->delivered_bytes, 100 * 10 + 200 + 7);
	sim_destroy(s);
}
END_TEST

START_TEST(commit_succeeds_with_no_credit_left)
{
	struct sim *s = sim_connected_pair();
	const size_t len = limits_of(s, SIM_A).max_inject_bytes / 2;
	sluice_reservation_t reservation;
	void *data;

	ck_assert_int_eq(sluice_reserve(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), len, &data,
					&reservation),
			 0);
	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	saturate(s, SIM_A, SIM_B, 1000);
	saturate(s, SIM_A, SIM_B, 0);
	ck_assert_int_eq(commit_checked(s, SIM_A, SIM_B, reservation, data, len), 0);
	resume(s, SIM_B);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == sim_peer(s, SIM_A, SIM_B)->sent, SIM_S);
	sim_destroy(s);
}
END_TEST

START_TEST(reservation_outlives_its_peer)
{
	struct sim *s = sim_connected_pair();
	sluice_reservation_t reservation;
	void *data;

	ck_assert_int_eq(sluice_reserve(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), 500, &data,
					&reservation),
			 0);
	sim_fill(data, 500, 77);
	disconnect(s, SIM_B, SIM_A, 0, SLUICE_ABORT);
	expect_end(s, SIM_A, SIM_B, -ECONNRESET);
	sim_run_for(s, SETTLE_NS);
	sim_connect(s, SIM_A, SIM_B);
	transfer(s, SIM_A, SIM_B, 500, 200);

	ck_assert(sim_matches(data, 500, 77));
	ck_assert_int_eq(sluice_commit(sim_ep(s, SIM_A), reservation, 500, 0, 0), -EPIPE);
	ck_assert_int_eq(sluice_abandon(sim_ep(s, SIM_A), reservation), -EBADF);
	sim_destroy(s);
}
END_TEST

START_TEST(abandoned_and_shortened_reservations_give_their_credit_back)
{
	struct sim *s = sim_connected_pair();
	const struct sluice_limits limits = limits_of(s, SIM_A);

	cap_receiver(s, SIM_A, SIM_B, limits.floor);
	for (unsigned int i = 0; i < 200; i++) {
		sluice_reservation_t reservation;
		void *data;

		ck_assert_int_eq(sluice_reserve(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B),
						limits.max_inject_bytes / 2, &data, &reservation),
				 0);
		if (i % 2 == 0)
			ck_assert_int_eq(sluice_abandon(sim_ep(s, SIM_A), reservation), 0);
		else
			ck_assert_int_eq(commit_checked(s, SIM_A, SIM_B, reservation, data, 1), 0);
		sim_run_for(s, SIM_MS);
	}
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 100);
	sim_destroy(s);
}
END_TEST

void add_buffers_tests(TCase *tc)
{
	tcase_add_test(tc, send_without_a_completion_copies_its_data);
	tcase_add_test(tc, inject_copies_its_data);
	tcase_add_loop_test(tc, gather_array_is_copied_though_its_data_is_borrowed, 0, 2);
	tcase_add_test(tc, held_messages_outlive_polls_and_their_peer);
	tcase_add_test(tc, message_outlives_every_call_but_a_poll);
	tcase_add_test(tc, reservations_take_their_place_when_committed);
	tcase_add_test(tc, commit_succeeds_with_no_credit_left);
	tcase_add_test(tc, reservation_outlives_its_peer);
	tcase_add_test(tc, abandoned_and_shortened_reservations_give_their_credit_back);
}

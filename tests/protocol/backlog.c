/* SPDX-License-Identifier: BSD-3-Clause */
/* SLUICE_QUEUE and sluice_cancel(). */
#include "tests/protocol/scenario.h"

/* A pair in which SIM_A has no credit for 1000 bytes, until SIM_B consumes again. */
static struct sim *blocked_pair(const struct sim_host_config *both)
{
	struct sim *s = sim_connected_pair_with(NULL, both);

	sim_set_mode(s, SIM_B, SIM_PROGRESS);
	saturate(s, SIM_A, SIM_B, 1000);
	return s;
}

static void unblock_and_deliver_all(struct sim *s)
{
	sim_set_mode(s, SIM_A, SIM_AUTO);
	resume(s, SIM_B);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), sim_peer(s, SIM_A, SIM_B)->sent);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).backlog, 0);
}

START_TEST(backlog_zeroes_credit_and_nothing_overtakes_it)
{
	struct sim *s = blocked_pair(NULL);

	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, SLUICE_QUEUE), 0);
	ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, 0, SLUICE_QUEUE), 0);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, MIB, SLUICE_QUEUE), 0);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).backlog, 3);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).sends, 0);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).bytes, 0);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 0, 0), -EAGAIN);
	unblock_and_deliver_all(s);
	sim_destroy(s);
}
END_TEST

START_TEST(commit_does_not_overtake_the_backlog)
{
	struct sim *s = sim_connected_pair();
	sluice_reservation_t reservation;
	void *data;

	ck_assert_int_eq(sluice_reserve(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), 10, &data,
					&reservation),
			 0);
	while (credits_of(s, SIM_A, SIM_B).backlog < 2)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, SLUICE_QUEUE), 0);
	ck_assert_int_eq(commit_checked(s, SIM_A, SIM_B, reservation, data, 10), 0);
	unblock_and_deliver_all(s);
	sim_destroy(s);
}
END_TEST

START_TEST(backlog_is_bounded_in_sends_and_in_bytes)
{
	const struct sluice_cost bounds[] = { { 10, MIB }, { 1000, 32 * KIB } };
	const struct sim_host_config host = { .options.backlog = bounds[_i] };
	struct sim *s = blocked_pair(&host);
	unsigned int queued = 0;

	while (queued < 100 && sim_send(s, SIM_A, SIM_B, 1000, SLUICE_QUEUE) == 0)
		queued++;
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, SLUICE_QUEUE), -EAGAIN);
	ck_assert_uint_ge(queued, 10);
	ck_assert_uint_le(queued, _i == 0 ? 10 : 32);
	unblock_and_deliver_all(s);
	sim_destroy(s);
}
END_TEST

START_TEST(cancelled_send_completes_once_and_never_arrives)
{
	struct sim *s = blocked_pair(NULL);
	static uint8_t data[1000];
	const struct iovec iov = { data, sizeof(data) };

	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, SLUICE_QUEUE), 0);
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), &iov, 1,
				     UINT64_MAX, data, SLUICE_QUEUE | SLUICE_COMPLETION),
			 0);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 1000, SLUICE_QUEUE), 0);
	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), data), 0);
	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), data),
			 -ENOENT);

	const struct sluice_event event = expect_event(s, SIM_A, SLUICE_EVENT_SENT);

	ck_assert_int_eq(event.status, -ECANCELED);
	ck_assert_ptr_eq(event.context, data);
	unblock_and_deliver_all(s);
	ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->completed + sim_peer(s, SIM_A, SIM_B)->failed,
			  0);
	sim_destroy(s);
}
END_TEST

START_TEST(send_that_had_credit_cannot_be_cancelled)
{
	struct sim *s = sim_connected_pair();

	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), NULL, 0, 0, s,
				     SLUICE_QUEUE | SLUICE_COMPLETION),
			 0);
	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), s), -ENOENT);
	ck_assert_int_eq(expect_event(s, SIM_A, SLUICE_EVENT_SENT).status, 0);
	sim_destroy(s);
}
END_TEST

START_TEST(sends_queued_during_the_handshake_meet_the_peers_limit)
{
	const struct sim_host_config small = { .options.max_message_bytes = 100 * KIB };
	struct sim *s = sim_create(NULL);
	static uint8_t data[100 * KIB + 1];
	const struct iovec iov = { data, sizeof(data) };

	sim_add_host(s, NULL);
	sim_add_host(s, &small);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, SLUICE_QUEUE), 0);
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), &iov, 1,
				     UINT64_MAX, data, SLUICE_QUEUE | SLUICE_COMPLETION),
			 0);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, SLUICE_QUEUE), 0);
	expect_event(s, SIM_A, SLUICE_EVENT_CONNECTED);
	ck_assert_int_eq(expect_event(s, SIM_A, SLUICE_EVENT_SENT).status, -EMSGSIZE);
	unblock_and_deliver_all(s);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, sizeof(data), 0), -EMSGSIZE);
	ck_assert_uint_eq(sim_peer_stats(s, SIM_A, SIM_B).max_message_bytes, 100 * KIB);
	sim_destroy(s);
}
END_TEST

void add_backlog_tests(TCase *tc)
{
	tcase_add_test(tc, backlog_zeroes_credit_and_nothing_overtakes_it);
	tcase_add_test(tc, commit_does_not_overtake_the_backlog);
	tcase_add_loop_test(tc, backlog_is_bounded_in_sends_and_in_bytes, 0, 2);
	tcase_add_test(tc, cancelled_send_completes_once_and_never_arrives);
	tcase_add_test(tc, send_that_had_credit_cannot_be_cancelled);
	tcase_add_test(tc, sends_queued_during_the_handshake_meet_the_peers_limit);
}

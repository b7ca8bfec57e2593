/* SPDX-License-Identifier: BSD-3-Clause */
/* SLUICE_PATIENT, as far as it needs no kernel. tests/system/patience.sh has the rest. */
#include "tests/protocol/scenario.h"

#define TIMEOUT_NS (100 * SIM_MS)

static const struct sim_config like_shm = { .memory_link = true, .private_link = true };
static const struct sim_host_config patient = { .options = { .peer_timeout_ns = TIMEOUT_NS,
							     .flags = SLUICE_PATIENT } };

static unsigned int socket_count;

int __wrap_socket(int domain, int type, int protocol);

/* The simulator's addresses may be those of real hosts, so no scenario gets a socket. */
int __wrap_socket(int domain, int type, int protocol)
{
	socket_count++;
	errno = EPERM;
	return -1;
}

/* The peer is connected, or is only being called. */
START_TEST(simulated_endpoint_asks_no_real_host_and_times_out)
{
	const unsigned int before = socket_count;
	struct sim *s = two_hosts(NULL, &patient);

	if (_i)
		sim_connect(s, SIM_A, SIM_B);
	sim_set_mode(s, SIM_B, SIM_MANUAL);
	if (!_i)
		ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	expect_end(s, SIM_A, SIM_B, -ETIMEDOUT);
	ck_assert_uint_eq(socket_count, before);
	sim_destroy(s);
}
END_TEST

/* With a message on its way, which is no stall, or with none. */
START_TEST(stopped_peer_on_a_private_link_outlives_many_timeouts)
{
	struct sim *s = sim_connected_pair_with(&like_shm, &patient);

	transfer(s, SIM_B, SIM_A, 10, 1);
	sim_set_mode(s, SIM_B, SIM_MANUAL);
	if (_i)
		ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 10, 0), 0);
	sim_run_for(s, 20 * TIMEOUT_NS);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->ended);
	ck_assert_uint_gt(sim_peer_stats(s, SIM_A, SIM_B).silent_ns, 19 * TIMEOUT_NS);
	ck_assert_uint_le(sim_peer_stats(s, SIM_A, SIM_B).silent_ns, 21 * TIMEOUT_NS);

	sim_set_mode(s, SIM_B, SIM_AUTO);
	sim_run_for(s, 2 * TIMEOUT_NS);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), _i);
	ck_assert_uint_lt(sim_peer_stats(s, SIM_A, SIM_B).silent_ns, TIMEOUT_NS / 2);
	transfer(s, SIM_A, SIM_B, 10, 1);
	sim_destroy(s);
}
END_TEST

/* Nothing would tell of its death. */
START_TEST(silent_peer_on_any_other_link_made_of_memory_times_out)
{
	struct sim *s =
		sim_connected_pair_with(&(struct sim_config){ .memory_link = true }, &patient);

	sim_set_mode(s, SIM_B, SIM_MANUAL);
	sim_run_for(s, TIMEOUT_NS * 5 / 4);
	ck_assert(sim_peer(s, SIM_A, SIM_B)->ended);
	expect_end(s, SIM_A, SIM_B, -ETIMEDOUT);
	sim_destroy(s);
}
END_TEST

void add_patience_tests(TCase *tc)
{
	tcase_add_loop_test(tc, simulated_endpoint_asks_no_real_host_and_times_out, 0, 2);
	tcase_add_loop_test(tc, stopped_peer_on_a_private_link_outlives_many_timeouts, 0, 2);
	tcase_add_test(tc, silent_peer_on_any_other_link_made_of_memory_times_out);
}

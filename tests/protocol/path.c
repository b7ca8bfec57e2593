/* SPDX-License-Identifier: BSD-3-Clause */
/* Paths that are narrower than their ends. */
#include "tests/protocol/scenario.h"

static uint32_t path_bytes(struct sim *s)
{
	return sim_peer_stats(s, SIM_A, SIM_B).datagram_bytes;
}

static struct sim *pair_with_silent_hop(uint16_t end_bytes, uint16_t hop_bytes)
{
	struct sim *s = sim_connected_pair_with(
		NULL, &(struct sim_host_config){ .port = { .datagram_bytes = end_bytes } });

	*sim_default_link(s) = (struct sim_link){ .datagram_bytes = hop_bytes, .silent_mtu = true };
	return s;
}

START_TEST(a_hop_that_silently_drops_large_frames_is_found_and_measured)
{
	static const struct {
		uint16_t end_bytes;
		uint16_t hop_bytes;
		size_t len;
	} cases[] = {
		{ 1472, 1372, MIB }, { 1472, 548, 4000 }, { 8972, 1472, 8192 },
		{ 8972, 1472, 32 },  { 1472, 1471, MIB }, { 1472, 900, 1000 },
	};
	struct sim *s = pair_with_silent_hop(cases[_i].end_bytes, cases[_i].hop_bytes);
	struct flow stream = { SIM_A, SIM_B, cases[_i].len, cases[_i].len == MIB ? 3 : 2000,
			       SLUICE_MORE };

	run_flows(s, &stream, 1, SIM_S);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_gt(sim_counters(s)->too_large, 0);
	ck_assert_uint_le(path_bytes(s), cases[_i].hop_bytes);
	ck_assert_uint_ge(path_bytes(s), cases[_i].hop_bytes - 4);
	sim_destroy(s);
}
END_TEST

START_TEST(a_path_that_widens_again_is_used_again)
{
	struct sim *s = pair_with_silent_hop(1472, 1000);

	transfer(s, SIM_A, SIM_B, MIB, 2);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_le(path_bytes(s), 1000);
	sim_heal(s);
	sim_run_for(s, 31 * SIM_S);
	transfer(s, SIM_A, SIM_B, MIB, 1);
	ck_assert_uint_eq(path_bytes(s), 1472);
	sim_destroy(s);
}
END_TEST

START_TEST(random_loss_is_not_taken_for_a_narrow_hop)
{
	struct sim *s = sim_connected_pair_with(&(struct sim_config){ .seed = _i }, NULL);

	sim_default_link(s)->loss = 0.15;
	for (unsigned int i = 0; i < 2000; i++)
		transfer(s, SIM_A, SIM_B, 1400, 1);
	sim_heal(s);
	sim_run_for(s, SETTLE_NS);
	transfer(s, SIM_A, SIM_B, 1400, 1);
	ck_assert_uint_eq(path_bytes(s), 1472);
	sim_destroy(s);
}
END_TEST

START_TEST(a_connect_with_no_way_there_says_so)
{
	struct sim *s = two_hosts(NULL, NULL);
	sluice_peer_t peer;

	sim_set_mode(s, SIM_A, SIM_MANUAL);
	ck_assert_int_eq(sluice_connect(sim_ep(s, SIM_A), "10.9.9.9:7000",
					&(struct sluice_connect_options){ .timeout_ns = SIM_MS },
					&peer),
			 0);
	sim_run_for(s, 2 * SIM_MS);

	struct sluice_event event;

	ck_assert_int_eq(sluice_poll(sim_ep(s, SIM_A), &event, 1), 1);
	ck_assert_int_eq(event.status, -EHOSTUNREACH);
	ck_assert_uint_eq(event.len, strlen("no host is at 10.9.9.9:7000"));
	ck_assert_mem_eq(event.data, "no host is at 10.9.9.9:7000", event.len);
	sim_destroy(s);
}
END_TEST

void add_path_tests(TCase *tc)
{
	tcase_add_loop_test(tc, a_hop_that_silently_drops_large_frames_is_found_and_measured, 0, 6);
	tcase_add_test(tc, a_path_that_widens_again_is_used_again);
	tcase_add_loop_test(tc, random_loss_is_not_taken_for_a_narrow_hop, 0, 8);
	tcase_add_test(tc, a_connect_with_no_way_there_says_so);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* What keys hide, and where they leave things as they were. */
#include "tests/protocol/keyed.h"
#include "tests/protocol/ops.h"

static bool shows(const struct recording *recording, const void *data, size_t len)
{
	for (size_t i = 0; i < recording->count; i++)
		if (memmem(recording->frames[i]->data, recording->frames[i]->len_bytes, data, len))
			return true;
	return false;
}

/* The run without keys shows that the search would find them. */
START_TEST(no_payload_connect_data_tag_or_region_key_is_visible)
{
	static const char greeting[] = "the caller's own words";
	const struct sluice_connect_options options = { .data = greeting,
							.data_len = sizeof(greeting) };
	const bool clear = _i == 0;
	const uint64_t tag = 0x1122334455667788;
	struct sim *s = ops_pair_with(
		&(struct sim_config){ .keys = clear ? "" : OTHER_KEY, .memory_link = _i == 2 },
		NULL, NULL);
	struct recording recording = { 0 };
	uint8_t secret[KEY_BYTES];

	record(s, &recording);
	ck_assert_int_eq(sim_start_connect(s, sim_add_host(s, NULL), SIM_B, &options), 0);
	SIM_RUN_UNTIL(s, sim_peer(s, SIM_C, SIM_B)->connected, SIM_MS);

	const struct op *region = region_new(s, LARGE_BYTES, BOTH_RIGHTS);
	const struct op *small = send_tag(s, tag, SMALL_BYTES);
	const struct op *put = start_access(s, SLUICE_OP_PUT, region->tag, 0, LARGE_BYTES, 0);

	collect(s, small);
	await_op(s, put, 0);
	ck_assert(shows(&recording, greeting, 8) == clear);
	ck_assert(shows(&recording, &tag, sizeof(tag)) == clear);
	ck_assert(shows(&recording, (char *)small->iov.iov_base + SMALL_BYTES / 2, 8) == clear);
	ck_assert(shows(&recording, (char *)put->iov.iov_base + LARGE_BYTES / 2, 8) == clear);
	ck_assert(shows(&recording, &region->tag, sizeof(region->tag)) == clear);
	ck_assert(!shows(&recording, memset(secret, 0xdd, sizeof(secret)), 8));
	ck_assert(!shows(&recording, "other", 5));
	ops_destroy(s);
}
END_TEST

START_TEST(a_private_link_proves_the_key_and_does_not_encrypt)
{
	const struct sim_config config = { .keys = OLD_KEY,
					   .memory_link = true,
					   .private_link = true };
	struct sim *s = sim_connected_pair_with(&config, NULL);
	const uint64_t sealed = sim_counters(s)->sealed;
	struct recording recording = { 0 };
	uint8_t first[100];

	record(s, &recording);
	expect_undisturbed(s);
	expect_identity(s, SIM_B, SIM_A, "all");
	sim_fill(first, sizeof(first), 0);
	ck_assert(shows(&recording, first, sizeof(first)));
	ck_assert_uint_eq(sim_counters(s)->sealed, sealed);

	dial(s, sim_add_host(s, &(struct sim_host_config){ .keys = NEW_KEY }), SIM_B, NULL);
	expect_end(s, SIM_C, SIM_B, -EKEYREJECTED);
	set_keys(s, SIM_B, OTHER_KEY);
	expect_end(s, SIM_A, SIM_B, -EKEYREVOKED);
	sim_destroy(s);
}
END_TEST

START_TEST(packets_are_sealed_unless_both_sides_call_the_link_private)
{
	struct sim *s = two_hosts(&keyed_world, NULL);
	struct recording recording = { 0 };
	uint8_t first[100];

	sim_ep(s, _i)->link.features |= FEATURE_PRIVATE;
	record(s, &recording);
	dial(s, SIM_A, SIM_B, NULL);
	expect_undisturbed(s);
	sim_fill(first, sizeof(first), 0);
	ck_assert(!shows(&recording, first, 8));
	sim_destroy(s);
}
END_TEST

START_TEST(sealing_leaves_the_window_of_a_memory_link_as_it_was)
{
	uint64_t window_bytes[2];

	for (int sealed = 0; sealed < 2; sealed++) {
		const struct sim_config config = { .keys = sealed ? OLD_KEY : "",
						   .memory_link = true };
		struct sim *s = sim_connected_pair_with(&config, NULL);

		transfer(s, SIM_A, SIM_B, MIB, 2);
		ck_assert(conn_of(s, SIM_A, SIM_B)->path.congestion.fixed);
		ck_assert((sim_counters(s)->sealed > 0) == sealed);
		window_bytes[sealed] = sim_peer_stats(s, SIM_A, SIM_B).window_bytes;
		sim_destroy(s);
	}
	ck_assert_uint_eq(window_bytes[1], window_bytes[0]);
}
END_TEST

START_TEST(a_handshake_leaves_nothing_that_would_give_its_keys_again)
{
	struct sim *s = keyed_pair();

	for (unsigned int host = SIM_A; host <= SIM_B; host++) {
		const struct noise *noise = &conn_of(s, host, 1 - host)->session->noise;

		ck_assert(!is_zero(noise->e, NOISE_BYTES));
		ck_assert(is_zero(noise->e_private, NOISE_BYTES));
		ck_assert(is_zero(noise->ck, NOISE_BYTES) && is_zero(noise->k, NOISE_BYTES));
		ck_assert(is_zero(&sim_ep(s, host)->sealing->caller, sizeof(struct session)));
	}
	sim_destroy(s);
}
END_TEST

/* It ends in good order, by an abort, by silence, by a removal, or in mid-handshake. */
START_TEST(a_session_is_zero_once_its_peer_is_gone)
{
	struct sim *s = keyed_hosts(0, OLD_KEY, OLD_KEY);
	struct recording recording = { .dropped_kinds = _i == 4 ? KIND_BIT(HANDSHAKE_WELCOME) : 0 };

	record(s, &recording);
	dial(s, SIM_A, SIM_B, NULL);
	sim_run_for(s, SIM_MS);

	const struct session *sessions[] = { conn_of(s, SIM_A, SIM_B)->session,
					     conn_of(s, SIM_B, SIM_A)->session };

	ck_assert(!is_zero(sessions[SIM_A]->key.secret, KEY_BYTES));
	ck_assert(!is_zero(sessions[SIM_B]->cipher.tx.secret, NOISE_BYTES));
	if (_i < 2)
		disconnect(s, SIM_A, SIM_B, 0, _i == 0 ? 0 : SLUICE_ABORT);
	if (_i == 2)
		sim_partition(s, SIM_A, SIM_B, true);
	if (_i == 3)
		set_keys(s, SIM_A, NEW_KEY);
	sim_run_for(s, 60 * SIM_S);
	for (unsigned int host = SIM_A; host <= SIM_B; host++) {
		sim_poll(s, host);
		sim_poll(s, host);
		ck_assert(is_zero(sessions[host], sizeof(struct session)));
		ck_assert(is_zero(counters_identity(sim_ep(s, host)->counters, 0),
				  SLUICE_IDENTITY_MAX));
	}
	sim_destroy(s);
}
END_TEST

void add_secrecy_tests(TCase *tc)
{
	tcase_add_loop_test(tc, no_payload_connect_data_tag_or_region_key_is_visible, 0, 3);
	tcase_add_test(tc, a_private_link_proves_the_key_and_does_not_encrypt);
	tcase_add_loop_test(tc, packets_are_sealed_unless_both_sides_call_the_link_private, 0, 2);
	tcase_add_test(tc, sealing_leaves_the_window_of_a_memory_link_as_it_was);
	tcase_add_test(tc, a_handshake_leaves_nothing_that_would_give_its_keys_again);
	tcase_add_loop_test(tc, a_session_is_zero_once_its_peer_is_gone, 0, 5);
}

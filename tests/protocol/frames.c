/* SPDX-License-Identifier: BSD-3-Clause */
/* A bad frame raises a counter and does nothing else. */
#include "tests/protocol/scenario.h"

#include "proto/handshake.h"

static uint64_t drops(struct sim *s, unsigned int host)
{
	const struct sluice_stats stats = sim_stats(s, host);

	return stats.drop_checksum + stats.drop_malformed + stats.drop_unknown_peer +
	       stats.drop_duplicate + stats.drop_handshake + stats.drop_violation +
	       stats.drop_forged;
}

static void deliver(struct sim *s, struct sim_frame *frame)
{
	sim_release(s, frame, 0);
	sim_run_for(s, 2 * SIM_POLL_NS);
}

/* The frame of a message from SIM_A, which SIM_B has not had. SIM_A is left paused. */
static struct sim_frame *intercept_message(struct sim *s)
{
	struct wiretap tap = { .verdict = SIM_DROP };

	sim_set_mode(s, SIM_A, SIM_MANUAL);
	sim_set_filter(s, tap_frames, &tap);
	ck_assert_int_eq(sim_send(s, SIM_A, SIM_B, 40, 0), 0);
	sim_set_filter(s, NULL, NULL);
	ck_assert_uint_eq(tap.count, 1);
	return tap.frames[0];
}

static void expect_unharmed(struct sim *s)
{
	sim_set_mode(s, SIM_A, SIM_AUTO);
	transfer(s, SIM_A, SIM_B, 100, 10);
	transfer(s, SIM_B, SIM_A, 100, 10);
	ck_assert_uint_eq(sim_stats(s, SIM_B).peers, 1);
}

START_TEST(any_flipped_bit_is_counted)
{
	struct sim *s = sim_connected_pair();
	const struct sim_frame *good = intercept_message(s);
	const unsigned int bits = 8U * good->len_bytes;

	for (unsigned int bit = 0; bit < bits; bit++) {
		struct sim_frame *bad = sim_frame_copy(s, good);

		bad->data[bit / 8] ^= 1U << bit % 8;
		deliver(s, bad);
	}
	ck_assert_uint_eq(drops(s, SIM_B), bits);
	/* A sealed packet with another connection ID has no key to check it by. */
	ck_assert_uint_ge(damaged_count(s, SIM_B),
			  bits - (sim_is_sealed(s) ? 8 * WIRE_CID_BYTES : 8));
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);
	expect_unharmed(s);
	sim_destroy(s);
}
END_TEST

START_TEST(frame_cut_short_or_padded_is_counted)
{
	struct sim *s = sim_connected_pair();
	const struct sim_frame *good = intercept_message(s);
	uint8_t padded[256];

	memset(padded, 0xa5, sizeof(padded));
	memcpy(padded, good->data, good->len_bytes);
	for (size_t len = 0; len <= sizeof(padded); len++)
		if (len != good->len_bytes)
			deliver(s, sim_frame_new(s, SIM_A, SIM_B, padded, len));
	ck_assert_uint_eq(drops(s, SIM_B), sizeof(padded));
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);
	expect_unharmed(s);
	sim_destroy(s);
}
END_TEST

/* On a memory link no checksum stands before the parser. */
START_TEST(random_bytes_are_counted)
{
	const struct sim_config config = { .memory_link = _i == 1 };
	struct sim *s = sim_connected_pair_with(&config, NULL);
	uint8_t junk[1472];

	for (unsigned int i = 0; i < 2000; i++) {
		const size_t len = sim_random(s, i % 2 == 0 ? 64 : sizeof(junk) + 1);

		for (size_t at = 0; at < len; at++)
			junk[at] = sim_random(s, 256);
		deliver(s, sim_frame_new(s, SIM_A, SIM_B, junk, len));
	}
	ck_assert_uint_eq(drops(s, SIM_B), 2000);
	expect_unharmed(s);
	sim_destroy(s);
}
END_TEST

START_TEST(repeated_frame_is_counted)
{
	struct sim *s = sim_connected_pair();
	const struct sim_frame *frame = intercept_message(s);

	for (unsigned int i = 0; i < 3; i++)
		deliver(s, sim_frame_copy(s, frame));
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 1);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_duplicate, 2);
	expect_unharmed(s);
	sim_destroy(s);
}
END_TEST

START_TEST(ack_of_what_was_never_sent_ends_the_connection)
{
	const struct sim_config config = { .memory_link = true, .private_link = true };
	struct sim *s = sim_connected_pair_with(&config, NULL);
	struct sim_frame *frame = intercept_message(s);
	uint8_t *ack = frame->data + WIRE_CID_BYTES + offsetof(struct packet_header, ack);

	store32(ack, load32(ack) + 1000);
	deliver(s, frame);
	sim_set_mode(s, SIM_A, SIM_AUTO);
	expect_end(s, SIM_B, SIM_A, -EPROTO);
	expect_end(s, SIM_A, SIM_B, -EPROTO);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_violation, 1);
	sim_destroy(s);
}
END_TEST

static enum sim_verdict unset_version(struct sim *s, struct sim_frame *frame, void *arg)
{
	if (frame->from == SIM_A)
		frame->data[WIRE_CID_BYTES + offsetof(struct handshake, version)] = 0;
	return SIM_PASS;
}

START_TEST(hello_of_an_unknown_version_is_refused)
{
	const struct sim_config config = { .memory_link = true };
	struct sim *s = two_hosts(&config, NULL);

	sim_set_filter(s, unset_version, NULL);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	expect_end(s, SIM_A, SIM_B, -EPROTONOSUPPORT);
	ck_assert_uint_gt(sim_stats(s, SIM_B).drop_handshake, 0);
	sim_destroy(s);
}
END_TEST

/* Both connections count from the same number, so only their identifiers tell them apart. */
START_TEST(frames_of_an_earlier_connection_are_counted)
{
	const struct sim_config config = { .first_number = 1000 };
	struct sim *s = sim_connected_pair_with(&config, NULL);
	struct sim_frame *stale = intercept_message(s);

	sim_set_mode(s, SIM_A, SIM_AUTO);
	sim_link(s, SIM_A, SIM_B)->down = true;
	sim_restart(s, _i);
	disconnect(s, 1 - _i, _i, 0, SLUICE_ABORT);
	sim_run_for(s, SETTLE_NS);
	sim_heal(s);
	sim_connect(s, SIM_A, SIM_B);

	const uint64_t before = sim_stats(s, SIM_B).drop_unknown_peer;

	deliver(s, stale);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_unknown_peer, before + 1);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 0);
	expect_unharmed(s);
	sim_destroy(s);
}
END_TEST

START_TEST(replayed_handshake_does_not_end_the_connection_that_followed_it)
{
	struct sim *s = two_hosts(NULL, NULL);
	struct wiretap tap = { .verdict = SIM_PASS };

	sim_set_filter(s, tap_frames, &tap);
	sim_connect(s, SIM_A, SIM_B);
	disconnect(s, SIM_A, SIM_B, 0, SLUICE_ABORT);
	sim_run_for(s, SETTLE_NS);
	sim_set_filter(s, NULL, NULL);
	if (_i == 1)
		sim_restart(s, SIM_A);
	sim_connect(s, SIM_A, SIM_B);

	const sluice_peer_t peer = handle_of(s, SIM_B, SIM_A);

	for (size_t i = 0; i < tap.count; i++)
		deliver(s, tap.frames[i]);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(handle_of(s, SIM_B, SIM_A), peer);
	expect_unharmed(s);
	sim_destroy(s);
}
END_TEST

void add_frames_tests(TCase *tc)
{
	tcase_add_test(tc, any_flipped_bit_is_counted);
	tcase_add_test(tc, frame_cut_short_or_padded_is_counted);
	tcase_add_loop_test(tc, random_bytes_are_counted, 0, 2);
	tcase_add_test(tc, repeated_frame_is_counted);
	tcase_add_test(tc, ack_of_what_was_never_sent_ends_the_connection);
	tcase_add_test(tc, hello_of_an_unknown_version_is_refused);
	tcase_add_loop_test(tc, frames_of_an_earlier_connection_are_counted, 0, 2);
	tcase_add_loop_test(tc, replayed_handshake_does_not_end_the_connection_that_followed_it, 0,
			    2);
}

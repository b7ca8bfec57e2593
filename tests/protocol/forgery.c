/* SPDX-License-Identifier: BSD-3-Clause */
/* Someone on the path, who has no key, alters, replays, reflects and steers frames. */
#include "tests/protocol/keyed.h"

/* Deliver a copy of @frame for each of its bits, with that flipped and any CRC mended. */
static unsigned int deliver_each_flip(struct sim *s, const struct sim_frame *frame)
{
	const size_t crc_bytes = sim_frame_kind(frame) != SIM_PACKET ? WIRE_CRC_BYTES : 0;
	const unsigned int bits = 8 * (frame->len_bytes - crc_bytes);

	for (unsigned int bit = 0; bit < bits; bit++) {
		struct sim_frame *bad = sim_frame_copy(s, frame);

		bad->data[bit / 8] ^= 1U << bit % 8;
		sim_frame_mend(s, bad);
		deliver_now(s, bad);
	}
	return bits;
}

/* Each back end is the receiver in turn. The packets have a message, an ack and a last word. */
START_TEST(every_flipped_bit_of_a_packet_is_rejected)
{
	const unsigned int from = _i;
	const unsigned int to = 1 - from;
	struct sim *s = keyed_pair();
	struct recording recording = { .dropped_kinds = ALL_KINDS };
	unsigned int bits = 0;

	ck_assert_int_eq(sim_send(s, to, from, 10, 0), 0);
	record(s, &recording);
	sim_run_for(s, 2 * WIRE_MAX_ACK_DELAY_NS);
	ck_assert_int_eq(sim_send(s, from, to, 100, 0), 0);
	disconnect(s, from, to, 0, SLUICE_ABORT);
	sim_poll(s, from);
	sim_set_mode(s, from, SIM_MANUAL);
	record(s, NULL);

	const struct sluice_stats before = sim_stats(s, to);

	for (size_t i = 0; i < recording.count; i++)
		if (recording.frames[i]->from == from)
			bits += deliver_each_flip(s, recording.frames[i]);

	const struct sluice_stats after = sim_stats(s, to);

	ck_assert_uint_gt(bits, 8 * (100 + 3 * (WIRE_HEADER_BYTES + WIRE_MAC_BYTES)));
	ck_assert_uint_eq(after.drop_forged + after.drop_unknown_peer, bits);
	ck_assert_uint_eq(after.traffic.frames_received, before.traffic.frames_received);
	ck_assert(!sim_peer(s, to, from)->ended);
	for (size_t i = 0; i < recording.count; i++)
		if (recording.frames[i]->from == from)
			deliver_now(s, recording.frames[i]);
	ck_assert_uint_eq(sim_delivered(s, to), 1);
	expect_end(s, to, from, -ECONNRESET);
	sim_destroy(s);
}
END_TEST

START_TEST(every_flipped_bit_of_a_sealed_hello_is_rejected)
{
	struct sim *s = keyed_hosts(0, OLD_KEY, OLD_KEY);
	struct recording recording = { .drops_sealed_hellos = true };

	record(s, &recording);
	dial(s, SIM_A, SIM_B, NULL);
	SIM_RUN_UNTIL(s, recorded(&recording, SIM_A, HANDSHAKE_HELLO), SIM_MS);
	record(s, NULL);
	sim_partition(s, SIM_A, SIM_B, true);

	const struct sim_frame *hello = recorded(&recording, SIM_A, HANDSHAKE_HELLO);

	/* The ration would otherwise turn some away unchecked. */
	sim_cpu(s, SIM_B)->call_ns = 30 * SIM_US;
	sim_set_mode(s, SIM_A, SIM_MANUAL);
	deliver_each_flip(s, hello);
	sim_run_for(s, SIM_MS);
	ck_assert_uint_gt(sim_stats(s, SIM_B).drop_forged, 8 * (hello->len_bytes - 100));
	ck_assert_uint_eq(sim_stats(s, SIM_B).peers_opened, 0);
	deliver_as(s, hello, SIM_A, SIM_B);
	sim_run_for(s, SIM_MS);
	ck_assert_uint_eq(sim_stats(s, SIM_B).peers_opened, 1);
	sim_destroy(s);
}
END_TEST

/* The answer is a WELCOME, or a signed REFUSE. */
START_TEST(every_flipped_bit_of_an_answer_is_rejected)
{
	const unsigned int kind = _i == 0 ? HANDSHAKE_WELCOME : HANDSHAKE_REFUSE;
	struct sim *s = keyed_hosts(0, OLD_KEY, OLD_KEY);
	struct recording recording = { .dropped_kinds = KIND_BIT(kind) };

	record(s, &recording);
	dial(s, SIM_A, SIM_B, NULL);
	if (kind == HANDSHAKE_REFUSE) {
		const sluice_peer_t peer = expect_event(s, SIM_B, SLUICE_EVENT_INCOMING).peer;

		ck_assert_int_eq(sluice_disconnect(sim_ep(s, SIM_B), peer, 403, 0), 0);
		sim_set_mode(s, SIM_B, SIM_AUTO);
	}
	SIM_RUN_UNTIL(s, recorded(&recording, SIM_B, kind), SIM_MS);
	record(s, NULL);
	sim_partition(s, SIM_A, SIM_B, true);
	deliver_each_flip(s, recorded(&recording, SIM_B, kind));
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->connected && !sim_peer(s, SIM_A, SIM_B)->ended);
	deliver_as(s, recorded(&recording, SIM_B, kind), SIM_B, SIM_A);
	sim_heal(s);
	if (kind == HANDSHAKE_REFUSE)
		ck_assert_uint_eq(sim_peer(s, SIM_A, SIM_B)->last.reason, 403);
	else
		expect_undisturbed(s);
	sim_destroy(s);
}
END_TEST

static void replay(struct sim *s, const struct recording *recording, unsigned int from,
		   unsigned int to)
{
	for (size_t i = 0; i < recording->count; i++)
		if (recording->frames[i]->from == SIM_A)
			deliver_as(s, recording->frames[i], from, to);
}

/* Connect, pass messages, and keep every frame of that. */
static struct sim *recorded_pair(struct recording *recording)
{
	struct sim *s =
		two_hosts(&(struct sim_config){ .keys = OLD_KEY, .first_number = 1000 }, NULL);

	record(s, recording);
	dial(s, SIM_A, SIM_B, NULL);
	expect_undisturbed(s);
	record(s, NULL);
	return s;
}

/* The frames are within the replay window, or far behind it, or of the epoch before. */
START_TEST(replays_deliver_nothing_and_are_no_sign_of_life)
{
	struct recording recording = { 0 };
	struct sim *s = recorded_pair(&recording);

	if (_i == 2)
		ck_assert(sim_skip_to_rekey(s, SIM_A, handle_of(s, SIM_A, SIM_B), 0));
	if (_i > 0) {
		sim_link(s, SIM_A, SIM_B)->loss = 0.1;
		transfer(s, SIM_A, SIM_B, 1400, 1500);
		sim_heal(s);
		sim_run_for(s, SETTLE_NS);
	}

	const uint64_t delivered = sim_delivered(s, SIM_B);
	const uint64_t start_ns = sim_now(s);

	sim_kill(s, SIM_A);
	ck_assert_int_eq(
		sluice_peer_set_timeout(sim_ep(s, SIM_B), handle_of(s, SIM_B, SIM_A), BRIEF_NS), 0);
	while (sim_now(s) < start_ns + BRIEF_NS + 2 * SIM_MS) {
		replay(s, &recording, SIM_A, SIM_B);
		sim_run_for(s, SIM_MS);
	}
	ck_assert_int_eq(sim_peer(s, SIM_B, SIM_A)->last.status, -ETIMEDOUT);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), delivered);
	ck_assert_uint_eq(sim_stats(s, SIM_B).peers_opened, 1);
	sim_destroy(s);
}
END_TEST

/* After a close, after a restart, from another address, and at another member. */
START_TEST(a_replayed_hello_opens_nothing)
{
	struct recording recording = { 0 };
	struct sim *s = recorded_pair(&recording);
	const unsigned int to = _i == 3 ? SIM_C : SIM_B;

	sim_add_host(s, NULL);
	disconnect(s, SIM_A, SIM_B, 0, 0);
	sim_run_for(s, SETTLE_NS);
	if (_i == 1)
		sim_restart(s, SIM_B);

	const struct sluice_stats before = sim_stats(s, to);
	const uint64_t slow_steps = sim_counters(s)->slow_steps;

	replay(s, &recording, _i == 2 ? SIM_C : SIM_A, to);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_gt(sim_stats(s, to).drop_handshake + sim_stats(s, to).drop_duplicate,
			  before.drop_handshake + before.drop_duplicate);
	ck_assert_uint_eq(sim_stats(s, to).peers_opened, before.peers_opened);
	ck_assert_uint_eq(sim_counters(s)->slow_steps, slow_steps);
	sim_destroy(s);
}
END_TEST

/* The clear part of the HELLO is given a cookie that is good, as anyone on the path can get one. */
START_TEST(a_replayed_hello_with_a_new_cookie_opens_nothing)
{
	const size_t cookie_at = WIRE_CID_BYTES + offsetof(struct handshake, cookie);
	struct recording recording = { 0 };
	struct sim *s = recorded_pair(&recording);
	struct sim_frame *hello = recorded(&recording, SIM_A, HANDSHAKE_HELLO);

	sim_kill(s, SIM_A);
	sim_restart(s, SIM_B);
	record(s, &recording);
	deliver_as(s, hello, SIM_A, SIM_B);
	memcpy(hello->data + cookie_at,
	       recorded(&recording, SIM_B, HANDSHAKE_RETRY)->data + cookie_at,
	       sizeof(struct cookie));
	sim_frame_mend(s, hello);
	deliver_as(s, hello, SIM_A, SIM_B);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_forged, 1);
	ck_assert_uint_eq(sim_stats(s, SIM_B).peers_opened, 0);
	sim_destroy(s);
}
END_TEST

/* It is given the connection ID of its own sender, or of another connection that counts alike. */
START_TEST(a_packet_is_good_for_one_direction_of_one_connection)
{
	struct recording recording = { 0 };
	struct sim *s = recorded_pair(&recording);
	const unsigned int from = _i == 0 ? SIM_B : SIM_C;
	const unsigned int to = _i == 0 ? SIM_A : SIM_B;
	struct sim_frame *packet = recorded(&recording, SIM_A, SIM_PACKET);

	sim_connect(s, sim_add_host(s, NULL), SIM_B);
	store64(packet->data, conn_of(s, to, from)->path.cid_in);
	deliver_as(s, packet, from, to);
	ck_assert_uint_eq(sim_stats(s, to).drop_forged, 1);
	expect_working(s);
	sim_destroy(s);
}
END_TEST

static enum sim_verdict mirror(struct sim *s, struct sim_frame *frame, void *arg)
{
	frame->from = SIM_B;
	frame->to = SIM_A;
	return SIM_PASS;
}

/* With the word nat, the address that was dialled is no defence. */
START_TEST(a_caller_whose_frames_are_reflected_does_not_talk_to_itself)
{
	struct sim *s = keyed_hosts(0, _i == 0 ? OLD_KEY : NAT_KEY, OLD_KEY);

	sim_set_filter(s, mirror, NULL);
	dial(s, SIM_A, SIM_B, NULL);
	expect_end(s, SIM_A, SIM_B, -ETIMEDOUT);
	ck_assert_uint_gt(sim_stats(s, SIM_A).drop_forged, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_A).peers_opened, 0);
	sim_destroy(s);
}
END_TEST

/* SIM_C gets what is meant for SIM_B, and answers in its name. */
static enum sim_verdict steer(struct sim *s, struct sim_frame *frame, void *arg)
{
	if (frame->to == SIM_B)
		frame->to = SIM_C;
	if (frame->from == SIM_C)
		frame->from = SIM_B;
	return SIM_PASS;
}

/* In the later runs that member is at the address that was dialled, but on another port. */
START_TEST(a_connect_that_is_steered_to_another_member_is_refused_unless_nat)
{
	const bool nat = _i % 2 == 1;
	struct sim *s = keyed_hosts(0, NAT_KEY, OLD_KEY);

	sim_add_host(s, &(struct sim_host_config){ .keys = nat ? NAT_KEY : OLD_KEY,
						   .port.is_sibling = _i >= 2 });
	sim_set_filter(s, steer, NULL);
	dial(s, SIM_A, SIM_B, NULL);
	sim_run_for(s, SIM_MS);
	ck_assert(sim_peer(s, SIM_A, SIM_B)->connected == nat);
	ck_assert_uint_eq(sim_stats(s, SIM_C).peers_opened, nat);
	if (!nat)
		expect_explained(s, SIM_A, SIM_B, -EREMCHG, "word nat");
	sim_destroy(s);
}
END_TEST

struct impostor {
	struct handshake answer;
	unsigned int left;
	bool drops;
};

/* It answers HELLOs before SIM_B can. */
static enum sim_verdict answer_first(struct sim *s, struct sim_frame *frame, void *arg)
{
	struct impostor *impostor = arg;
	struct handshake answer = impostor->answer;
	struct handshake hello;

	if (impostor->left > 0 && sim_frame_read(s, frame, &hello) &&
	    hello.kind == HANDSHAKE_HELLO) {
		ck_assert_uint_eq(hello.features, FEATURE_KEYS);
		impostor->left--;
		answer.version = WIRE_VERSION;
		answer.to_id = hello.from_id;
		if (answer.kind == HANDSHAKE_RETRY && answer.cookie.stamp != 0)
			sim_say_site(&answer, sim_site(s, SIM_A));
		sim_release(s, sim_frame_forge(s, SIM_B, SIM_A, &answer), SIM_US);
	}
	return impostor->drops ? SIM_DROP : SIM_PASS;
}

#define PLAIN_WELCOME                                                                              \
	.kind = HANDSHAKE_WELCOME, .from_id = 1, .datagram_bytes = 1472, .max_message_bytes = MIB, \
	.credit = { 16, 16 * KIB }

static const struct {
	struct handshake answer;
	int status; /* if nobody else answers */
} forgeries[] = {
	{ { PLAIN_WELCOME }, -ETIMEDOUT },
	{ { PLAIN_WELCOME, .features = FEATURE_KEYS | FEATURE_PRIVATE }, -ETIMEDOUT },
	{ { .kind = HANDSHAKE_RETRY, .cookie = { 1, 1 } }, -EPROTONOSUPPORT },
	{ { .kind = HANDSHAKE_RETRY, .cookie = { 1, 1 }, .features = FEATURE_KEYS }, -ETIMEDOUT },
	{ { .kind = HANDSHAKE_REFUSE, .cause = CLOSE_VERSION }, -EPROTONOSUPPORT },
	{ { .kind = HANDSHAKE_REFUSE, .cause = CLOSE_NO_KEYS }, -ENOKEY },
	{ { .kind = HANDSHAKE_REFUSE, .cause = CLOSE_KEY_UNKNOWN }, -EKEYREJECTED },
	{ { .kind = HANDSHAKE_REFUSE, .cause = CLOSE_NOT_DIALLED }, -EREMCHG },
	{ { .kind = HANDSHAKE_RETRY, .features = FEATURE_KEYS, .port = 9, .is_signed = true },
	  -ETIMEDOUT },
	{ { .kind = HANDSHAKE_REFUSE, .cause = CLOSE_REFUSED, .reason = 403 }, -ETIMEDOUT },
	{ { .kind = HANDSHAKE_REFUSE, .cause = CLOSE_FULL, .is_signed = true }, -ETIMEDOUT },
	{ { .kind = HANDSHAKE_REFUSE, .cause = CLOSE_DONE }, -ETIMEDOUT },
};

START_TEST(a_forged_answer_neither_stops_nor_downgrades_a_connect)
{
	struct sim *s = keyed_hosts(0, OLD_KEY, OLD_KEY);
	struct impostor impostor = { forgeries[_i].answer, .left = 10 };

	sim_set_filter(s, answer_first, &impostor);
	dial(s, SIM_A, SIM_B, NULL);
	expect_undisturbed(s);
	ck_assert_uint_lt(impostor.left, 9);
	ck_assert_ptr_nonnull(conn_of(s, SIM_A, SIM_B)->path.cipher);

	/* What was only hearsay is forgotten. */
	sim_kill(s, SIM_B);
	expect_end(s, SIM_A, SIM_B, -ETIMEDOUT);
	sim_destroy(s);
}
END_TEST

START_TEST(a_forged_answer_only_chooses_the_error_of_the_timeout)
{
	struct sim *s = keyed_hosts(0, OLD_KEY, OLD_KEY);
	struct impostor impostor = { forgeries[_i].answer, .left = 100, .drops = true };

	sim_set_filter(s, answer_first, &impostor);
	dial(s, SIM_A, SIM_B, NULL);
	sim_run_for(s, BRIEF_NS - SIM_MS);
	ck_assert(!sim_peer(s, SIM_A, SIM_B)->connected && !sim_peer(s, SIM_A, SIM_B)->ended);
	ck_assert_uint_eq(expect_end(s, SIM_A, SIM_B, forgeries[_i].status).reason, 0);
	sim_destroy(s);
}
END_TEST

/* In the second run the peer calls us meanwhile. */
START_TEST(a_forged_hand_over_is_not_followed)
{
	struct sim *s = keyed_hosts(0, OLD_KEY, OLD_KEY);
	struct impostor impostor = {
		{ .kind = HANDSHAKE_RETRY, .features = FEATURE_KEYS, .port = 9 }, .left = 1
	};

	sim_set_filter(s, answer_first, &impostor);
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	sim_run_for(s, SIM_RTT_NS);
	if (_i == 1)
		dial(s, SIM_B, SIM_A, NULL);
	expect_undisturbed(s);
	sim_destroy(s);
}
END_TEST

static enum sim_verdict misreport_address(struct sim *s, struct sim_frame *frame, void *arg)
{
	if (sim_frame_kind(frame) == HANDSHAKE_RETRY) {
		frame->data[HANDSHAKE_BYTES] ^= 1;
		sim_frame_mend(s, frame);
		sim_set_filter(s, NULL, NULL);
	}
	return SIM_PASS;
}

/* A caller that seemed to be behind a NAT would be dialled anew, and take that for a restart. */
START_TEST(an_altered_retry_does_not_let_a_later_connect_end_the_connection)
{
	struct sim *s = keyed_hosts(0, OLD_KEY, OLD_KEY);

	sim_set_filter(s, misreport_address, NULL);
	sim_connect(s, SIM_A, SIM_B);
	dial(s, SIM_B, SIM_A, NULL);
	expect_undisturbed(s);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_forged, 1);
	sim_destroy(s);
}
END_TEST

void add_forgery_tests(TCase *tc)
{
	tcase_add_test(tc, an_altered_retry_does_not_let_a_later_connect_end_the_connection);
	tcase_add_loop_test(tc, every_flipped_bit_of_a_packet_is_rejected, 0, 2);
	tcase_add_test(tc, every_flipped_bit_of_a_sealed_hello_is_rejected);
	tcase_add_loop_test(tc, every_flipped_bit_of_an_answer_is_rejected, 0, 2);
	tcase_add_loop_test(tc, replays_deliver_nothing_and_are_no_sign_of_life, 0, 3);
	tcase_add_loop_test(tc, a_replayed_hello_opens_nothing, 0, 4);
	tcase_add_test(tc, a_replayed_hello_with_a_new_cookie_opens_nothing);
	tcase_add_loop_test(tc, a_packet_is_good_for_one_direction_of_one_connection, 0, 2);
	tcase_add_loop_test(tc, a_caller_whose_frames_are_reflected_does_not_talk_to_itself, 0, 2);
	tcase_add_loop_test(tc, a_connect_that_is_steered_to_another_member_is_refused_unless_nat,
			    0, 4);
	tcase_add_loop_test(tc, a_forged_answer_neither_stops_nor_downgrades_a_connect, 0,
			    COUNT_OF(forgeries));
	tcase_add_loop_test(tc, a_forged_answer_only_chooses_the_error_of_the_timeout, 0,
			    COUNT_OF(forgeries));
	tcase_add_loop_test(tc, a_forged_hand_over_is_not_followed, 0, 2);
}

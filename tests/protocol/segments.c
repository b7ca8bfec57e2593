/* SPDX-License-Identifier: BSD-3-Clause */
/* SLUICE_EAGER: long tagged messages that leave unasked, in segments. */
#include "core/endpoint.h"
#include "tests/protocol/liar.h"

#define ACKED_FLAGS (SLUICE_EAGER | SLUICE_QUEUE | SLUICE_COMPLETION)
#define EAGER_FLAGS (ACKED_FLAGS | SLUICE_BUFFERED)
#define MOST_BYTES  (256 * KIB)

/* What a segment holds, and what the first has of its message. */
#define SEGMENT_BYTES ((size_t)WIRE_EAGER_BYTES)
#define FIRST_BYTES   (SEGMENT_BYTES - SEGMENT_HEAD_BYTES)

static const struct sluice_options eager = { .eager_bytes = MOST_BYTES };
/* With one segment at a time, a message is many round trips under way. */
static const struct sluice_options slow = { .eager_bytes = MOST_BYTES, .receive_cap.sends = 1 };

static struct op *send_eager(struct sim *s, uint64_t tag, size_t len)
{
	struct op *send = op_source(tag, len);

	ck_assert_int_eq(try_send(s, SIM_A, send, EAGER_FLAGS), 0);
	return send;
}

static uint64_t segments_in(size_t len)
{
	return howmany(len + SEGMENT_HEAD_BYTES, SEGMENT_BYTES);
}

static uint64_t arrived_count(struct sim *s)
{
	return sim_stats(s, SIM_B).traffic.messages_received;
}

/* Start a message to a `slow` receiver, and run until a part of it is there. */
static struct op *send_partly(struct sim *s, uint64_t tag)
{
	const uint64_t before = arrived_count(s);
	struct op *send = send_eager(s, tag, LARGE_BYTES);

	SIM_RUN_UNTIL(s, arrived_count(s) >= before + 3, SIM_S);
	ck_assert_uint_eq(send->turn, 0);
	return send;
}

static struct sluice_match claim(struct sim *s, uint64_t tag)
{
	struct sluice_match match;

	ck_assert_int_eq(
		sluice_probe(sim_ep(s, SIM_B), SLUICE_ANY_PEER, tag, 0, &match, SLUICE_CLAIM), 0);
	return match;
}

static struct op *post_claimed(struct sim *s, struct sluice_match match)
{
	struct op *receive = op_sink(match.len);

	ck_assert_int_eq(
		sluice_recv_claimed(sim_ep(s, SIM_B), match.claim, &receive->iov, 1, receive), 0);
	return receive;
}

static void expect_nothing_kept(struct sim *s)
{
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched_bytes, 0);
	ck_assert_uint_eq(sim_usage(s, SIM_A).backlog.sends, 0);
	ck_assert_uint_eq(sim_usage(s, SIM_A).backlog.bytes, 0);
}

static void finish(struct sim *s)
{
	expect_nothing_kept(s);
	ops_destroy(s);
}

/* ---- Delivery ---- */

static const size_t edges[] = { SEGMENT_BYTES + 2,
				FIRST_BYTES + SEGMENT_BYTES,
				2 * SEGMENT_BYTES,
				FIRST_BYTES + 2 * SEGMENT_BYTES,
				FIRST_BYTES + 31 * SEGMENT_BYTES,
				MOST_BYTES - 1 };

/* With a receive that waits or with none, and with frames that hold a whole segment or a part. */
START_TEST(lengths_round_every_boundary_arrive_whole)
{
	const struct sim_host_config both = { .options = eager,
					      .handler = ops_record,
					      .port.datagram_bytes = _i / 2 ? 8972 : 1472 };
	struct sim *s = sim_connected_pair_with(&lossy_world, &both);

	for (size_t i = 0; i < 3 * COUNT_OF(edges); i++) {
		const size_t len = edges[i / 3] + i % 3 - 1;
		const uint64_t all = arrived_count(s) + segments_in(len);
		const struct op *receive = _i % 2 ? post_tag(s, i, len) : NULL;
		const struct op *send = send_eager(s, i, len);

		await_op(s, send, 0);
		ck_assert_uint_eq(send->event.type, SLUICE_EVENT_SENT);
		ck_assert_uint_eq(send->event.len, len);
		SIM_RUN_UNTIL(s, arrived_count(s) == all, SIM_S);
		ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched_bytes, receive ? 0 : len);
		expect_delivery(s, receive ? receive : post_tag(s, i, len), send);
		ck_assert_uint_eq(arrived_count(s), all);
	}
	finish(s);
}
END_TEST

/* What is lost is sent again from the copy, though it left from the caller's buffer. */
START_TEST(a_buffer_is_free_when_the_call_says_so)
{
	static uint8_t data[3 * SEGMENT_BYTES];
	struct sim *s = ops_pair_with(&lossy_world, &eager, &eager);
	unsigned int at_once = 0;

	for (uint64_t tag = 0; tag < 50; tag++) {
		const struct op *receive = post_tag(s, tag, sizeof(data));
		struct op *send = op_source(tag, sizeof(data));

		send->iov.iov_base = data;
		sim_fill(data, sizeof(data), tag);
		ck_assert_int_eq(try_send(s, SIM_A, send, EAGER_FLAGS), 0);
		at_once += send->turn != 0;
		await_op(s, send, 0);
		memset(data, 0, sizeof(data));
		await_op(s, receive, 0);
		ck_assert(sim_matches(receive->iov.iov_base, sizeof(data), tag));
	}
	ck_assert_uint_gt(at_once, 10);
	ck_assert_uint_gt(sim_stats(s, SIM_A).traffic.retransmits, 0);
	finish(s);
}
END_TEST

START_TEST(flag_does_nothing_for_other_lengths)
{
	const size_t lens[] = { 0, SEGMENT_BYTES, MOST_BYTES + 1, SEGMENT_BYTES + 1 };
	struct sim *s = ops_pair_with(NULL, _i == 3 ? NULL : &eager, &eager);
	const struct op *send = send_eager(s, 1, lens[_i]);

	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(send->turn != 0, lens[_i] <= SEGMENT_BYTES);
	collect(s, send);
	await_op(s, send, 0);
	ck_assert_uint_eq(arrived_count(s), 1);
	finish(s);
}
END_TEST

START_TEST(flag_needs_a_tagged_send_that_queues_and_completes)
{
	struct sim *s = ops_pair_with(NULL, &eager, &eager);
	struct op *send = op_source(1, LARGE_BYTES);

	ck_assert_int_eq(try_send(s, SIM_A, send, EAGER_FLAGS ^ SLUICE_QUEUE), -EINVAL);
	ck_assert_int_eq(try_send(s, SIM_A, send, EAGER_FLAGS ^ SLUICE_COMPLETION), -EINVAL);
	ck_assert_int_eq(try_send(s, SIM_A, send, EAGER_FLAGS | SLUICE_COPY), -EINVAL);
	ck_assert_int_eq(try_send(s, SIM_A, send, EAGER_FLAGS ^ SLUICE_EAGER), -EINVAL);
	ck_assert_int_eq(try_send(s, SIM_A, send, SLUICE_BUFFERED), -EINVAL);
	ck_assert_int_eq(try_send(s, SIM_A, send, ACKED_FLAGS ^ SLUICE_QUEUE), -EINVAL);
	ck_assert_int_eq(try_send(s, SIM_A, send, ACKED_FLAGS ^ SLUICE_COMPLETION), -EINVAL);
	ck_assert_int_eq(sluice_send(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), &send->iov, 1, 0,
				     send, EAGER_FLAGS),
			 -EINVAL);
	ck_assert_int_eq(try_send(s, SIM_A, send, EAGER_FLAGS | SLUICE_MORE | SLUICE_NO_PACK), 0);
	await_op(s, send, 0);
	collect(s, send);
	finish(s);
}
END_TEST

/* Cut @whole into a longest list, of which all but the last entry take up to @most bytes. */
static void iov_cut(struct sim *s, struct iovec whole, struct iovec *iov, size_t most)
{
	uint8_t *at = whole.iov_base;

	for (size_t i = 0; i < MESSAGE_MAX_IOV; i++) {
		const size_t len = sim_chance(s, 0.2) && most > 256 ? 0 : 1 + sim_random(s, most);

		iov[i] = (struct iovec){ at, i + 1 < MESSAGE_MAX_IOV ? len : whole.iov_len };
		at += iov[i].iov_len;
		whole.iov_len -= iov[i].iov_len;
	}
}

/* In some, the whole list and the head make up the first segment. */
START_TEST(lists_are_gathered_and_scattered_and_the_data_is_free_at_the_completion)
{
	struct sim *s = ops_pair_with(&lossy_world, &eager, &eager);
	struct iovec iov[MESSAGE_MAX_IOV];

	for (int round = 0; round < 20; round++) {
		const size_t most = round % 2 ? 256 : LARGE_BYTES / MESSAGE_MAX_IOV;
		const struct op *source = op_source(1, LARGE_BYTES);
		struct op *send = op_sink(LARGE_BYTES), *receive = op_sink(LARGE_BYTES);

		memcpy(send->iov.iov_base, source->iov.iov_base, LARGE_BYTES);
		iov_cut(s, send->iov, iov, most);

		const int result =
			sluice_send_tagged(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), iov,
					   COUNT_OF(iov), 1, source->imm, send, EAGER_FLAGS);

		iov_cut(s, receive->iov, iov, most);
		if (result != 1)
			await_op(s, send, 0);
		memset(send->iov.iov_base, 0, LARGE_BYTES);
		ck_assert_int_eq(sluice_recv(sim_ep(s, SIM_B), SLUICE_ANY_PEER, iov, COUNT_OF(iov),
					     1, 0, receive, 0),
				 0);
		expect_delivery(s, receive, source);
	}
	finish(s);
}
END_TEST

/* The receive is posted after each count of segments, and so before, amid and after them. */
START_TEST(receive_takes_what_fits_whenever_it_is_posted)
{
	const size_t len = 4 * SEGMENT_BYTES;
	const size_t rooms[] = { len + 1,	  len,	       len - 1, 2 * SEGMENT_BYTES,
				 FIRST_BYTES + 1, FIRST_BYTES, 1,	0 };
	const size_t room = rooms[_i], kept = MIN(room, len);
	struct sim *s = ops_pair_with(NULL, &eager, &slow);

	for (uint64_t count = 0; count <= segments_in(len); count++) {
		const uint64_t before = arrived_count(s);
		const struct op *send = send_eager(s, 1, len);
		struct op *receive = op_sink(len + 1);

		SIM_RUN_UNTIL(s, arrived_count(s) == before + count, SIM_S);
		receive->iov.iov_len = room;
		ck_assert_int_eq(try_post(s, SLUICE_ANY_PEER, 1, 0, receive), 0);
		await_op(s, receive, room < len ? -EMSGSIZE : 0);
		ck_assert_uint_eq(receive->event.len, kept);
		ck_assert_uint_eq(receive->event.message_len, len);
		ck_assert_uint_eq(receive->event.imm, send->imm);
		ck_assert_uint_eq(receive->event.peer, sender_of(s));
		ck_assert(memcmp(receive->iov.iov_base, send->iov.iov_base, kept) == 0);
		ck_assert(is_zero((uint8_t *)receive->iov.iov_base + kept, len + 1 - kept));
	}
	finish(s);
}
END_TEST

START_TEST(messages_of_all_kinds_and_of_two_peers_keep_their_order)
{
	struct sim *s = ops_pair_with(&lossy_world, &eager, &eager);
	const unsigned int hosts[] = { SIM_A, sim_add_host(s, &(struct sim_host_config){
								      .options = eager,
								      .handler = ops_record }) };
	struct op *sends[120];

	sim_connect(s, hosts[1], SIM_B);
	for (size_t i = 0; i < COUNT_OF(sends); i++) {
		const uint32_t flags =
			EAGER_FLAGS ^ (sim_chance(s, 0.3) ? SLUICE_EAGER | SLUICE_BUFFERED : 0);

		sends[i] = op_source(1, lengths[sim_random(s, LENGTH_COUNT)]);
		ck_assert_int_eq(try_send(s, hosts[i % 2], sends[i], flags), 0);
		ck_assert_int_eq(inject_checked(s, hosts[i % 2], SIM_B, 8, SLUICE_QUEUE), 0);
	}
	for (size_t i = 0; i < COUNT_OF(sends); i++)
		expect_delivery(s, post(s, handle_of(s, SIM_B, hosts[i % 2]), 1, 0, LARGE_BYTES),
				sends[i]);
	SIM_RUN_UNTIL(s, sim_delivered(s, SIM_B) == COUNT_OF(sends), SIM_S);
	finish(s);
}
END_TEST

/* It is received at once, or once the rest has come. */
START_TEST(probe_sees_the_whole_length_and_a_claim_keeps_the_rest)
{
	struct sim *s = ops_pair_with(NULL, &eager, &slow);
	const struct op *send = send_partly(s, 1);
	const struct sluice_match match = claim(s, 1);
	const struct op *other = post_tag(s, 1, LARGE_BYTES);

	ck_assert_uint_eq(match.len, LARGE_BYTES);
	ck_assert_uint_eq(match.imm, send->imm);
	ck_assert_uint_eq(match.peer, sender_of(s));
	if (_i)
		expect_pending(s, other);
	expect_delivery(s, post_claimed(s, match), send);
	ck_assert_int_eq(sluice_recv_claimed(sim_ep(s, SIM_B), match.claim, NULL, 0, NULL), -EBADF);
	expect_delivery(s, other, send_eager(s, 1, LARGE_BYTES));
	finish(s);
}
END_TEST

START_TEST(only_what_has_not_begun_can_be_cancelled)
{
	struct sim *s = ops_pair_with(NULL, &eager, &slow);
	struct op *receive = post_tag(s, 1, LARGE_BYTES);
	struct op *begun = send_partly(s, 1), *waiting = send_eager(s, 1, LARGE_BYTES);
	const sluice_peer_t peer = handle_of(s, SIM_A, SIM_B);

	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_B), sender_of(s), receive), -ENOENT);
	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_A), peer, begun), -ENOENT);
	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_A), peer, waiting), 0);
	await_op(s, waiting, -ECANCELED);
	expect_delivery(s, receive, begun);
	await_op(s, begun, 0);
	collect(s, send_eager(s, 1, LARGE_BYTES));
	finish(s);
}
END_TEST

/* ---- Credit and room ---- */

START_TEST(floor_is_credit_enough)
{
	const struct sluice_options poor = { .eager_bytes = MOST_BYTES,
					     .pool = { 1, 1 },
					     .receive_cap.bytes = FLOOR_BYTES };
	struct sim *s = ops_pair_with(&lossy_world, &poor, &poor);
	const struct op *first = send_eager(s, 1, MOST_BYTES);
	const struct op *second = send_eager(s, 2, MOST_BYTES);

	await_op(s, second, 0);
	collect(s, second);
	collect(s, first);
	finish(s);
}
END_TEST

START_TEST(credit_is_zero_between_segments_and_nothing_overtakes)
{
	struct sim *s = ops_pair_with(NULL, &eager, &slow);
	const struct op *send = send_eager(s, 1, LARGE_BYTES);

	while (credits_of(s, SIM_A, SIM_B).backlog > 0) {
		ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).sends, 0);
		ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).bytes, 0);
		ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, 8, 0), -EAGAIN);
		ck_assert(sim_step(s, sim_now(s) + SIM_S));
	}
	collect(s, send);
	finish(s);
}
END_TEST

START_TEST(full_backlog_refuses_until_a_completion_is_taken)
{
	const struct sluice_options tight = { .eager_bytes = MOST_BYTES, .backlog.sends = 1 };
	struct sim *s = ops_pair_with(NULL, &tight, &eager);
	const struct op *first = send_eager(s, 1, LARGE_BYTES);

	ck_assert_int_eq(try_send(s, SIM_A, op_source(1, LARGE_BYTES), EAGER_FLAGS), -EAGAIN);
	await_op(s, first, 0);

	const struct op *second = send_eager(s, 1, LARGE_BYTES);

	collect(s, first);
	collect(s, second);
	finish(s);
}
END_TEST

/* Every peer is in mid-message as the space runs out, and has only the floor. */
START_TEST(spent_eager_space_holds_up_no_later_message)
{
	const struct sim_host_config sender = { .options = eager, .handler = ops_record };
	const struct sluice_options small = {
		.eager_bytes = MOST_BYTES, .unmatched_bytes = 1, .pool = { 1, 1 }, .max_peers = 4
	};
	struct sim *s = ops_pair_with(_i ? &lossy_world : NULL, &eager, &small);
	unsigned int hosts[4] = { SIM_A };
	struct op *sends[3 * COUNT_OF(hosts)];

	for (size_t i = 1; i < COUNT_OF(hosts); i++)
		sim_connect(s, hosts[i] = sim_add_host(s, &sender), SIM_B);
	for (size_t i = 0; i < COUNT_OF(sends); i++) {
		sends[i] = op_source(i, i < 2 * COUNT_OF(hosts) ? MOST_BYTES : SMALL_BYTES);
		ck_assert_int_eq(try_send(s, hosts[i % COUNT_OF(hosts)], sends[i], EAGER_FLAGS), 0);
	}
	for (size_t i = COUNT_OF(sends); i-- > 0;) {
		const struct op *send = sends[i];

		/* The second of each peer waits there. */
		ck_assert(i / COUNT_OF(hosts) != 1 || send->turn == 0);
		expect_delivery(s, post(s, SLUICE_ANY_PEER, i, 0, MOST_BYTES), send);
		if (i == COUNT_OF(hosts))
			ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched_bytes,
					  COUNT_OF(hosts) * MOST_BYTES);
	}
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched_overflows, 0);
	expect_nothing_kept(s);
	/* Any frame tells the sender that there is room again. */
	transfer(s, SIM_B, SIM_A, 8, 1);
	sends[0] = send_eager(s, 1, MOST_BYTES);
	await_op(s, sends[0], 0);
	collect(s, sends[0]);
	finish(s);
}
END_TEST

/* The receiver has room for too few segments, or for too few bytes. */
START_TEST(message_beyond_the_budget_waits_for_its_receive)
{
	const struct sluice_options tight[] = {
		{ .eager_bytes = MOST_BYTES, .max_unmatched = 2, .pool = { 1, 1 } },
		{ .unmatched_bytes = 1, .pool = { 1, 1 }, .max_peers = 1 },
	};
	struct sim *s = ops_pair_with(NULL, &eager, &tight[_i]);
	const struct op *send = send_eager(s, 1, MOST_BYTES);

	expect_pending(s, send);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).limit, SLUICE_LIMIT_UNMATCHED);
	ck_assert_uint_lt(sim_stats(s, SIM_B).unmatched_bytes, MOST_BYTES / 2);
	collect(s, send);
	await_op(s, send, 0);
	finish(s);
}
END_TEST

/* Two unmatched messages keep their credit, and a cap then leaves none for the one behind them. */
START_TEST(message_under_way_keeps_its_room_in_a_window_that_shrinks)
{
	const struct sluice_options tight = { .max_unmatched = 1, .receive_cap.sends = 3 };
	const struct sluice_cost cap = { 1, 0 };
	struct sim *s = ops_pair_with(NULL, &eager, &tight);
	const struct op *unmatched[] = { send_tag(s, 2, 8), send_tag(s, 2, 8), send_tag(s, 2, 8) };
	const struct op *receive = post_tag(s, 1, LARGE_BYTES);

	sim_run_for(s, SETTLE_NS);
	send_partly(s, 1);
	ck_assert_int_eq(sluice_peer_set_caps(sim_ep(s, SIM_B), sender_of(s), NULL, &cap), 0);
	await_op(s, receive, 0);
	for (size_t i = 0; i < COUNT_OF(unmatched); i++)
		collect(s, unmatched[i]);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).sends, cap.sends);
	finish(s);
}
END_TEST

/* The room that is kept for all peers then needs more than 32 bits. */
START_TEST(largest_limit_serves_with_many_peers)
{
	const struct sluice_options vast = { .eager_bytes = HUGE_BYTES, .max_peers = 2048 };
	struct sim *s = ops_pair_with(NULL, &vast, &vast);
	const struct op *send = send_eager(s, 1, HUGE_BYTES);

	await_op(s, send, 0);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched_overflows, 0);
	collect(s, send);
	finish(s);
}
END_TEST

/* ---- Ends ---- */

enum state {
	POSTED_BEFORE,
	POSTED_AMID,
	CLAIMED,
	UNMATCHED,
	STATES,
};

/* Either side aborts. */
START_TEST(end_in_mid_message_fails_the_send_and_any_receive)
{
	const enum state state = _i / 2;
	struct sim *s = ops_pair_with(NULL, &eager, &slow);
	const struct op *receive =
		state == POSTED_BEFORE ? post(s, SLUICE_ANY_PEER, 1, 0, LARGE_BYTES) : NULL;
	const struct op *begun = send_partly(s, 1), *waiting = send_eager(s, 1, LARGE_BYTES);
	struct sluice_match match = { 0 };

	if (state == POSTED_AMID)
		receive = post_tag(s, 1, LARGE_BYTES);
	if (state == CLAIMED)
		match = claim(s, 1);
	disconnect(s, _i % 2, !(_i % 2), 0, SLUICE_ABORT);
	expect_end(s, SIM_B, SIM_A, _i % 2 == SIM_B ? -ECONNABORTED : -ECONNRESET);
	ck_assert(receive == NULL || receive->turn != 0);
	if (state == CLAIMED)
		receive = post_claimed(s, match);
	if (receive != NULL) {
		await_op(s, receive, -ECONNABORTED);
		ck_assert_uint_eq(receive->event.len, 0);
	}
	await_op(s, begun, -ECONNABORTED);
	await_op(s, waiting, -ECANCELED);
	finish(s);
}
END_TEST

START_TEST(end_frees_segments_that_keep_their_credit)
{
	const struct sluice_options tight = { .max_unmatched = 1, .receive_cap.sends = 4 };
	struct sim *s = ops_pair_with(NULL, &eager, &tight);
	const struct op *send = send_eager(s, 1, MOST_BYTES);

	expect_pending(s, send);
	ck_assert_uint_gt(sim_stats(s, SIM_B).unmatched_overflows, 1);

	const struct sluice_match match = _i ? claim(s, 1) : (struct sluice_match){ 0 };

	disconnect(s, SIM_A, SIM_B, 0, SLUICE_ABORT);
	expect_end(s, SIM_B, SIM_A, -ECONNRESET);
	if (_i)
		await_op(s, post_claimed(s, match), -ECONNABORTED);
	finish(s);
}
END_TEST

START_TEST(whole_message_outlasts_its_sender_and_hides_no_gap)
{
	struct sim *s = ops_pair_with(NULL, &eager, &slow);

	send_tag(s, 1, LARGE_BYTES);

	const struct op *whole = send_eager(s, 1, LARGE_BYTES);

	sim_run_for(s, SETTLE_NS);
	send_partly(s, 1);
	disconnect(s, SIM_A, SIM_B, 0, SLUICE_ABORT);
	expect_end(s, SIM_B, SIM_A, -ECONNRESET);
	await_op(s, post_tag(s, 1, LARGE_BYTES), -ECONNABORTED);
	collect(s, whole);
	ck_assert_int_eq(try_post(s, sender_of(s), 1, 0, op_sink(0)), -EPIPE);
	finish(s);
}
END_TEST

START_TEST(segments_that_may_be_lost_count_as_unacknowledged)
{
	struct sim *s = ops_pair_with(NULL, &eager, &eager);

	collect(s, send_eager(s, 1, MOST_BYTES));
	sim_run_for(s, SETTLE_NS);
	sim_partition(s, SIM_A, SIM_B, true);
	await_op(s, send_eager(s, 1, SEGMENT_BYTES + 1), 0);
	ck_assert_uint_eq(expect_end(s, SIM_A, SIM_B, -ETIMEDOUT).unacked, 2);
	finish(s);
}
END_TEST

/* The sender disconnects, the receiver does, or the sender closes its endpoint. */
START_TEST(orderly_end_delivers_all_with_no_receive_posted)
{
	struct sim *s = ops_pair_with(&lossy_world, &eager, &slow);
	const struct op *begun = send_partly(s, 1), *waiting = send_eager(s, 1, MOST_BYTES);

	if (_i == 2) {
		ck_assert_int_eq(sim_close(s, SIM_A, SIM_S), 0);
		sim_restart(s, SIM_A);
	} else {
		disconnect(s, _i, !_i, 0, 0);
		ck_assert_uint_eq(expect_end(s, SIM_A, SIM_B, 0).unacked, 0);
		await_op(s, waiting, 0);
	}
	expect_end(s, SIM_B, SIM_A, 0);
	collect(s, begun);
	collect(s, waiting);
	finish(s);
}
END_TEST

START_TEST(message_queued_in_the_handshake_waits_for_its_receive_only_if_the_peer_is_old)
{
	const bool is_old = _i;
	struct sim *s =
		two_hosts(&(struct sim_config){ .keys = "" },
			  &(struct sim_host_config){ .options = eager, .handler = ops_record });

	if (is_old)
		sim_ep(s, SIM_B)->engine.features = sim_ep(s, SIM_B)->link.features = 0;
	ck_assert_int_eq(sim_start_connect(s, SIM_A, SIM_B, NULL), 0);
	/* The second is sent once the connection is open. */
	for (int i = 0; i < 2; i++) {
		const struct op *send = send_eager(s, 1, LARGE_BYTES);

		sim_run_for(s, SETTLE_NS);
		ck_assert_uint_eq(send->turn == 0, is_old);
		collect(s, send);
		await_op(s, send, 0);
	}
	ck_assert_uint_eq(arrived_count(s), is_old ? 2 : 2 * segments_in(LARGE_BYTES));
	finish(s);
}
END_TEST

/* ---- Without SLUICE_BUFFERED ---- */

static struct op *send_acked(struct sim *s, uint64_t tag, size_t len)
{
	struct op *send = op_source(tag, len);

	ck_assert_int_eq(try_send(s, SIM_A, send, ACKED_FLAGS), 0);
	return send;
}

/* The peer has it all and has received it, but its acks are lost. */
START_TEST(unbuffered_message_completes_only_after_the_ack)
{
	struct sim *s = ops_pair_with(NULL, &eager, &eager);

	collect(s, send_acked(s, 1, MOST_BYTES));
	sim_run_for(s, SETTLE_NS);
	sim_link(s, SIM_B, SIM_A)->down = true;

	const struct op *send = send_acked(s, 1, SEGMENT_BYTES + 1);

	collect(s, send);
	expect_pending(s, send);
	sim_link(s, SIM_B, SIM_A)->down = false;
	await_op(s, send, 0);
	finish(s);
}
END_TEST

/* With frames that hold a whole segment or a part. */
START_TEST(unbuffered_message_reports_its_whole_length_once_the_peer_has_it_all)
{
	const struct sim_host_config both = { .options = eager,
					      .handler = ops_record,
					      .port.datagram_bytes = _i ? 8972 : 1472 };
	struct sim *s = sim_connected_pair_with(&lossy_world, &both);

	for (size_t i = 0; i < 3 * COUNT_OF(edges); i++) {
		const size_t len = edges[i / 3] + i % 3 - 1;
		const struct op *send = send_acked(s, i, len);

		await_op(s, send, 0);
		ck_assert_uint_eq(send->event.type, SLUICE_EVENT_SENT);
		ck_assert_uint_eq(send->event.len, len);
		ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched_bytes, len);
		collect(s, send);
	}
	finish(s);
}
END_TEST

/* The small ones can share a parcel with the last segment before them. */
START_TEST(unbuffered_messages_complete_in_order_among_others)
{
	struct sim *s = ops_pair_with(&lossy_world, &eager, &eager);
	struct op *sends[40];

	for (size_t i = 0; i < COUNT_OF(sends); i++) {
		sends[i] = op_source(1, i % 2 ? SMALL_BYTES : SEGMENT_BYTES + i + 1);
		ck_assert_int_eq(try_send(s, SIM_A, sends[i], ACKED_FLAGS | SLUICE_MORE), 0);
	}
	for (size_t i = 0; i < COUNT_OF(sends); i++) {
		await_op(s, sends[i], 0);
		ck_assert_uint_eq(sends[i]->event.len, sends[i]->iov.iov_len);
		ck_assert(i == 0 || sends[i]->turn > sends[i - 1]->turn);
	}
	for (size_t i = 0; i < COUNT_OF(sends); i++)
		collect(s, sends[i]);
	finish(s);
}
END_TEST

/* It dies after each count of segments. The last may then be in the backlog, or on its way. */
START_TEST(unbuffered_message_fails_if_the_peer_dies_midway)
{
	const size_t len = FIRST_BYTES + 3 * SEGMENT_BYTES;
	struct sim *s = ops_pair_with(NULL, &eager, &slow);
	const struct op *send = send_acked(s, 1, len), *waiting = send_acked(s, 1, len);

	SIM_RUN_UNTIL(s, arrived_count(s) == (uint64_t)_i, SIM_S);
	sim_kill(s, SIM_B);
	ck_assert_uint_le(expect_end(s, SIM_A, SIM_B, -ETIMEDOUT).unacked, 1);
	await_op(s, send, -ECONNABORTED);
	ck_assert_uint_eq(send->event.len, len);
	await_op(s, waiting, -ECANCELED);
	sim_restart(s, SIM_B);
	finish(s);
}
END_TEST

/* Every segment is copied, and the device stops after the first. */
START_TEST(unbuffered_message_that_has_begun_to_leave_is_not_reported_as_cancelled)
{
	struct sim *s = ops_pair_with(NULL, &eager, &eager);

	collect(s, send_acked(s, 1, MOST_BYTES));
	sim_run_for(s, SETTLE_NS);
	sim_port(s, SIM_A)->tx_slots = 8;
	sim_port(s, SIM_A)->free_delay_ns = SIM_S;

	const struct op *receive = post_tag(s, 1, LARGE_BYTES);
	const struct op *send = send_acked(s, 1, LARGE_BYTES);

	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).backlog, 0);
	disconnect(s, SIM_B, SIM_A, 0, SLUICE_ABORT);
	await_op(s, receive, -ECONNABORTED);
	await_op(s, send, -ECONNABORTED);
	finish(s);
}
END_TEST

/* A send that was lost or given back twice would show in so small a cap. */
START_TEST(unbuffered_messages_give_their_credit_back_whole)
{
	const struct sluice_cost cap = { 4, 3 * FLOOR_BYTES };
	struct sim *s = ops_pair_with(&lossy_world, &eager, &eager);

	ck_assert_int_eq(
		sluice_peer_set_caps(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), &cap, NULL), 0);
	for (size_t i = 0; i < 3 * COUNT_OF(edges); i++) {
		const struct op *send = send_acked(s, 1, edges[i % COUNT_OF(edges)]);

		collect(s, send);
		await_op(s, send, 0);
	}
	sim_heal(s);
	sim_run_for(s, SIM_S);
	ck_assert_uint_eq(credits_of(s, SIM_A, SIM_B).sends, cap.sends);
	ck_assert_uint_ge(credits_of(s, SIM_A, SIM_B).bytes, FLOOR_BYTES);
	ck_assert_uint_eq(sim_peer_stats(s, SIM_B, SIM_A).unconsumed.sends, 0);
	ck_assert_uint_eq(sim_peer_stats(s, SIM_B, SIM_A).unconsumed.bytes, 0);
	finish(s);
}
END_TEST

/* ---- Liars ---- */

static void liar_segment(struct liar *liar, uint64_t first_word, uint32_t len)
{
	uint8_t data[SEGMENT_BYTES] = { 0 };

	store64(data, first_word);
	ck_assert(liar_affords(liar, wire_message_cost(OP_TAGGED, len, true)));
	liar_send_data(liar, OP_TAGGED, (struct op_hdr){ .tag = 1 }, liar->id, data, len);
}

static void liar_announce_segment(struct liar *liar)
{
	liar_load(liar,
		  (struct chunk){ .type = RECORD_ANNOUNCE,
				  .opcode = OP_TAGGED,
				  .seq = liar->seq++,
				  .imm = liar->id,
				  .total_bytes = SEGMENT_BYTES },
		  NULL);
}

#define NO_SEGMENT UINT32_MAX
#define ANNOUNCED  (UINT32_MAX - 1)

static const struct {
	uint64_t total_bytes;
	uint32_t lens[2];
} bad_messages[] = {
	{ LARGE_BYTES, { 0, NO_SEGMENT } },
	{ LARGE_BYTES, { SEGMENT_BYTES - 1, NO_SEGMENT } },
	{ LARGE_BYTES, { ANNOUNCED, NO_SEGMENT } },
	{ 0, { SEGMENT_BYTES, NO_SEGMENT } },
	{ SEGMENT_BYTES, { SEGMENT_BYTES, NO_SEGMENT } },
	{ WIRE_MAX_TRANSFER_BYTES + 1, { SEGMENT_BYTES, NO_SEGMENT } },
	{ LARGE_BYTES, { SEGMENT_BYTES, 0 } },
	{ LARGE_BYTES, { SEGMENT_BYTES, SEGMENT_BYTES - 1 } },
	{ LARGE_BYTES, { SEGMENT_BYTES, ANNOUNCED } },
	{ FIRST_BYTES + 100, { SEGMENT_BYTES, 99 } },
	{ FIRST_BYTES + 100, { SEGMENT_BYTES, 101 } },
};

/* With a receive that waits, or with none. */
START_TEST(malformed_segment_is_a_violation)
{
	const uint32_t *lens = bad_messages[_i / 2].lens;
	struct sim *s = liars_world(&eager);
	struct liar *liar = liar_connect_with(s, FEATURE_SEGMENTS);
	const struct op *receive =
		_i % 2 ? post(s, liar_peer(liar)->handle, 1, 0, LARGE_BYTES) : NULL;

	for (size_t i = 0; i < 2 && lens[i] != NO_SEGMENT; i++) {
		ck_assert(!liar_peer(liar)->ended);
		if (lens[i] == ANNOUNCED)
			liar_announce_segment(liar);
		else
			liar_segment(liar, bad_messages[_i / 2].total_bytes, lens[i]);
	}
	expect_end(s, SIM_B, liar->host, -EPROTO);
	ck_assert_uint_eq(sim_stats(s, SIM_B).drop_violation, 1);
	if (receive != NULL)
		await_op(s, receive, lens[1] == NO_SEGMENT ? -EPIPE : -ECONNABORTED);
	expect_others_flow(s);
	finish(s);
}
END_TEST

/* Both messages wait behind a hole, and so take their turns within one poll. */
START_TEST(nothing_behind_a_malformed_segment_is_delivered)
{
	struct sim *s = liars_world(&eager);
	struct liar *liar = liar_connect_with(s, FEATURE_SEGMENTS);
	const struct op *receive = post(s, liar_peer(liar)->handle, 2, 0, SMALL_BYTES);
	const uint32_t hole = liar->seq++;

	liar_send(liar, OP_TAGGED, (struct op_hdr){ .tag = 2 }, SMALL_BYTES);
	liar->seq = hole;
	liar_segment(liar, 0, 8);
	expect_end(s, SIM_B, liar->host, -EPROTO);
	await_op(s, receive, -EPIPE);
	finish(s);
}
END_TEST

START_TEST(mark_means_nothing_without_the_feature)
{
	struct sim *s = liars_world(&eager);
	struct liar *liar = liar_connect(s);
	const struct op *receive = post(s, liar_peer(liar)->handle, 1, 0, LARGE_BYTES);

	liar_segment(liar, LARGE_BYTES, SEGMENT_BYTES);
	await_op(s, receive, 0);
	ck_assert_uint_eq(receive->event.len, SEGMENT_BYTES);
	liar_evict(liar);
	finish(s);
}
END_TEST

START_TEST(endless_message_ends_in_no_credit)
{
	const struct sluice_options small = { .eager_bytes = 64 * KIB,
					      .unmatched_bytes = 64 * KIB,
					      .pool = { 64, 64 * KIB },
					      .max_peers = 2 };
	struct sim *s = liars_world(&small);
	struct liar *liar = liar_connect_with(s, FEATURE_SEGMENTS);

	while (liar_affords(liar, wire_message_cost(OP_TAGGED, SEGMENT_BYTES, true))) {
		liar_segment(liar, WIRE_MAX_TRANSFER_BYTES, SEGMENT_BYTES);
		ck_assert_uint_lt(sim_stats(s, SIM_B).unmatched_bytes, MIB);
	}
	ck_assert_uint_gt(sim_stats(s, SIM_B).unmatched_overflows, 0);
	expect_others_flow(s);
	liar_evict(liar);
	finish(s);
}
END_TEST

START_TEST(message_never_finished_gives_up_a_receive_that_another_needs)
{
	struct sim *s = liars_world(&(struct sluice_options){ .peer_timeout_ns = 100 * SIM_MS });
	struct liar *liar = liar_connect_with(s, FEATURE_SEGMENTS);
	const struct op *receive = post(s, SLUICE_ANY_PEER, 1, 0, LARGE_BYTES);

	liar_segment(liar, LARGE_BYTES, SEGMENT_BYTES);

	/* Where there are keys the two have one identity, and so nobody else waits. */
	const struct op *send = send_tag(s, 1, SMALL_BYTES);

	for (int i = 0; i < 100 && !liar_peer(liar)->ended; i++) {
		liar_ack(liar);
		sim_run_for(s, 10 * SIM_MS);
	}
	expect_end(s, SIM_B, liar->host, sim_is_sealed(s) ? -ETIMEDOUT : -EDQUOT);
	await_op(s, receive, -ECONNABORTED);
	collect(s, send);
	finish(s);
}
END_TEST

void add_segments_tests(TCase *tc)
{
	tcase_add_loop_test(tc, lengths_round_every_boundary_arrive_whole, 0, 4);
	tcase_add_test(tc, a_buffer_is_free_when_the_call_says_so);
	tcase_add_loop_test(tc, flag_does_nothing_for_other_lengths, 0, 4);
	tcase_add_test(tc, flag_needs_a_tagged_send_that_queues_and_completes);
	tcase_add_test(tc, lists_are_gathered_and_scattered_and_the_data_is_free_at_the_completion);
	tcase_add_loop_test(tc, receive_takes_what_fits_whenever_it_is_posted, 0, 8);
	tcase_add_test(tc, messages_of_all_kinds_and_of_two_peers_keep_their_order);
	tcase_add_loop_test(tc, probe_sees_the_whole_length_and_a_claim_keeps_the_rest, 0, 2);
	tcase_add_test(tc, only_what_has_not_begun_can_be_cancelled);
	tcase_add_test(tc, floor_is_credit_enough);
	tcase_add_test(tc, credit_is_zero_between_segments_and_nothing_overtakes);
	tcase_add_test(tc, full_backlog_refuses_until_a_completion_is_taken);
	tcase_add_loop_test(tc, spent_eager_space_holds_up_no_later_message, 0, 2);
	tcase_add_loop_test(tc, message_beyond_the_budget_waits_for_its_receive, 0, 2);
	tcase_add_test(tc, message_under_way_keeps_its_room_in_a_window_that_shrinks);
	tcase_add_test(tc, largest_limit_serves_with_many_peers);
	tcase_add_loop_test(tc, end_in_mid_message_fails_the_send_and_any_receive, 0, 2 * STATES);
	tcase_add_loop_test(tc, end_frees_segments_that_keep_their_credit, 0, 2);
	tcase_add_test(tc, whole_message_outlasts_its_sender_and_hides_no_gap);
	tcase_add_test(tc, segments_that_may_be_lost_count_as_unacknowledged);
	tcase_add_loop_test(tc, orderly_end_delivers_all_with_no_receive_posted, 0, 3);
	tcase_add_loop_test(
		tc, message_queued_in_the_handshake_waits_for_its_receive_only_if_the_peer_is_old,
		0, 2);
	tcase_add_test(tc, unbuffered_message_completes_only_after_the_ack);
	tcase_add_loop_test(
		tc, unbuffered_message_reports_its_whole_length_once_the_peer_has_it_all, 0, 2);
	tcase_add_test(tc, unbuffered_messages_complete_in_order_among_others);
	tcase_add_loop_test(tc, unbuffered_message_fails_if_the_peer_dies_midway, 0, 4);
	tcase_add_test(tc, unbuffered_message_that_has_begun_to_leave_is_not_reported_as_cancelled);
	tcase_add_test(tc, unbuffered_messages_give_their_credit_back_whole);
	tcase_add_loop_test(tc, malformed_segment_is_a_violation, 0, 2 * COUNT_OF(bad_messages));
	tcase_add_test(tc, nothing_behind_a_malformed_segment_is_delivered);
	tcase_add_test(tc, mark_means_nothing_without_the_feature);
	tcase_add_test(tc, endless_message_ends_in_no_credit);
	tcase_add_test(tc, message_never_finished_gives_up_a_receive_that_another_needs);
}

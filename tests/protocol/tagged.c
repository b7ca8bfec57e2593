/* SPDX-License-Identifier: BSD-3-Clause */
/* Which receive a tagged message goes to, and what it leaves in the buffers. */
#include "tests/protocol/ops.h"

/* Loops over every length, first with the receive early and then with it late. */
#define CASE_COUNT	(2 * LENGTH_COUNT)
#define CASE_LEN(i)	lengths[(i) / 2]
#define CASE_IS_LATE(i) ((i) % 2 == 1)

/* Send, so that a receive posted next is early or late. */
static struct op *send_case(struct sim *s, int i, uint64_t tag)
{
	return (CASE_IS_LATE(i) ? send_ahead : send_tag)(s, tag, CASE_LEN(i));
}

START_TEST(message_reaches_its_receive_and_both_complete)
{
	struct sim *s = ops_pair();

	ck_assert_int_eq(sluice_peer_set_user(sim_ep(s, SIM_B), sender_of(s), s), 0);

	const struct op *send = send_case(s, _i, UINT64_MAX - 1);
	const struct op *receive = post_tag(s, send->tag, CASE_LEN(_i) + 10);

	expect_delivery(s, receive, send);
	ck_assert(is_zero((uint8_t *)receive->iov.iov_base + CASE_LEN(_i), 10));
	ck_assert_uint_eq(receive->event.peer, sender_of(s));
	ck_assert_ptr_eq(receive->event.user, s);
	await_op(s, send, 0);
	ck_assert_uint_eq(send->event.type, SLUICE_EVENT_SENT);
	ck_assert_uint_eq(send->event.len, CASE_LEN(_i));
	ck_assert_uint_eq(sim_stats(s, SIM_A).traffic.messages_sent, 1);
	ck_assert_uint_eq(sim_stats(s, SIM_B).traffic.messages_received, 1);
	ck_assert_uint_eq(sim_stats(s, SIM_B).unmatched, 0);
	ops_destroy(s);
}
END_TEST

START_TEST(send_without_a_completion_is_copied)
{
	struct sim *s = ops_pair();
	struct op *send = op_sink(lengths[_i]);

	sim_drop_next(s, SIM_A, SIM_B);
	ck_assert_int_eq(try_send(s, SIM_A, send, 0), 0);
	memset(send->iov.iov_base, 0xff, lengths[_i]);
	sim_run_for(s, SETTLE_NS);
	memset(send->iov.iov_base, 0, lengths[_i]);
	collect(s, send);
	expect_pending(s, send);
	ops_destroy(s);
}
END_TEST

START_TEST(tagged_and_plain_messages_never_meet)
{
	struct sim *s = ops_pair();
	const struct op *receive = post(s, SLUICE_ANY_PEER, 0, ANY_TAG, SMALL_BYTES);

	ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, SMALL_BYTES, SLUICE_MORE), 0);

	struct op *send = op_source(0, SMALL_BYTES);

	ck_assert_int_eq(try_send(s, SIM_A, send, SLUICE_MORE), 0);
	ck_assert_int_eq(inject_checked(s, SIM_A, SIM_B, SMALL_BYTES, 0), 0);
	expect_delivery(s, receive, send);
	sim_run_for(s, SETTLE_NS);
	ck_assert_uint_eq(sim_delivered(s, SIM_B), 2);
	ops_destroy(s);
}
END_TEST

START_TEST(messages_of_one_tag_match_in_order_whatever_their_lengths)
{
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const struct op *sends[60];
	const struct op *receives[COUNT_OF(sends)];
	const size_t early = _i * COUNT_OF(sends) / 2;

	for (size_t i = 0; i < early; i++)
		receives[i] = post_tag(s, 7, LARGE_BYTES);
	for (size_t i = 0; i < COUNT_OF(sends); i++)
		sends[i] = send_tag(s, 7, lengths[sim_random(s, LENGTH_COUNT)]);
	sim_run_for(s, SETTLE_NS);
	for (size_t i = early; i < COUNT_OF(sends); i++)
		receives[i] = post_tag(s, 7, LARGE_BYTES);
	for (size_t i = 0; i < COUNT_OF(sends); i++) {
		expect_delivery(s, receives[i], sends[i]);
		await_op(s, sends[i], 0);
	}
	ck_assert_uint_gt(sim_stats(s, SIM_A).traffic.retransmits, 0);
	ops_destroy(s);
}
END_TEST

START_TEST(every_bit_of_a_tag_counts_unless_it_is_ignored)
{
	const uint64_t tag = 0x0123456789abcdef;
	struct sim *s = ops_pair();
	const struct op *sends[64];

	for (size_t bit = 0; bit < 64; bit++)
		sends[bit] = send_tag(s, tag ^ (UINT64_C(1) << bit), 8);
	expect_pending(s, post_tag(s, tag, 8));
	for (size_t bit = 64; bit-- > 0;)
		expect_delivery(s, post(s, sender_of(s), tag, UINT64_C(1) << bit, 8), sends[bit]);
	ops_destroy(s);
}
END_TEST

/* Each of these matches tag 0x12. They are posted in every rotation. */
START_TEST(message_goes_to_the_oldest_receive_whatever_its_mask_and_peer)
{
	static const struct {
		bool any_peer;
		uint64_t tag, ignore;
	} wants[] = {
		{ false, 0x12, 0 },    { true, 0x12, 0 },    { false, 0x1f, 0x0f },
		{ true, 0x02, 0xf0 },  { true, 0, ANY_TAG }, { false, 0x12, 0 },
		{ false, 9, ANY_TAG },
	};
	struct sim *s = ops_pair();
	const struct op *receives[COUNT_OF(wants)];

	for (size_t first = 0; first < COUNT_OF(wants); first++) {
		for (size_t i = 0; i < COUNT_OF(wants); i++) {
			const size_t at = (first + i) % COUNT_OF(wants);

			receives[i] = post(s, wants[at].any_peer ? SLUICE_ANY_PEER : sender_of(s),
					   wants[at].tag, wants[at].ignore, 8);
		}
		for (size_t i = 0; i < COUNT_OF(wants); i++)
			expect_delivery(s, receives[i], send_tag(s, 0x12, 8));
	}
	ops_destroy(s);
}
END_TEST

START_TEST(receive_takes_the_oldest_message_of_its_peer_or_of_any)
{
	struct sim *s = ops_pair();
	const unsigned int senders[] = { ops_add_sender(s), SIM_A, SIM_C, SIM_A };
	const struct op *sends[COUNT_OF(senders)];

	for (size_t i = 0; i < COUNT_OF(senders); i++) {
		sends[i] = send_from(s, senders[i], 10 - i, lengths[_i]);
		sim_run_for(s, SIM_MS);
	}
	expect_delivery(s, post(s, sender_of(s), 0, ANY_TAG, LARGE_BYTES), sends[1]);
	for (size_t i = 0; i < COUNT_OF(senders); i += i == 0 ? 2 : 1) {
		const struct op *receive = post(s, SLUICE_ANY_PEER, 0, ANY_TAG, LARGE_BYTES);

		expect_delivery(s, receive, sends[i]);
		ck_assert_uint_eq(receive->event.peer, handle_of(s, SIM_B, senders[i]));
	}
	ops_destroy(s);
}
END_TEST

START_TEST(receive_from_one_peer_is_passed_over_by_another)
{
	struct sim *s = ops_pair();
	const unsigned int other = ops_add_sender(s);
	const struct op *named = post_tag(s, 1, 8);
	const struct op *any = post(s, SLUICE_ANY_PEER, 1, 0, 8);

	expect_delivery(s, any, send_from(s, other, 1, 8));
	expect_delivery(s, named, send_tag(s, 1, 8));
	ops_destroy(s);
}
END_TEST

/* Cut @whole into @count pieces at random, some of them empty. */
static void cut(struct sim *s, struct iovec whole, struct iovec *pieces, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		size_t len = i % 3 == 1 ? 0 : sim_random(s, whole.iov_len / 2 + 1);

		if (i == count - 1)
			len = whole.iov_len;
		pieces[i] = (struct iovec){ whole.iov_base, len };
		whole = (struct iovec){ (uint8_t *)whole.iov_base + len, whole.iov_len - len };
	}
}

START_TEST(gathered_message_is_scattered_and_the_arrays_are_copied)
{
	struct sim *s = ops_pair_with(&lossy_world, NULL, NULL);
	const size_t count = limits_of(s, SIM_B).max_iov;
	struct op *send = op_source(1, CASE_LEN(_i));
	struct op *receive = op_sink(CASE_LEN(_i));
	struct iovec *iov = calloc(count, sizeof(*iov));
	struct iovec *apart = calloc(count, sizeof(*iov));

	cut(s, send->iov, iov, count);
	ck_assert_int_eq(sluice_send_tagged(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), iov,
					    count, 1, send->imm, send,
					    SLUICE_COMPLETION | SLUICE_QUEUE),
			 0);
	cut(s, receive->iov, iov, count);
	for (size_t i = 0; i < count; i++)
		iov[i] = apart[i] = op_sink(iov[i].iov_len)->iov;
	sim_run_for(s, CASE_IS_LATE(_i) ? SETTLE_NS : 0);
	ck_assert_int_eq(sluice_recv(sim_ep(s, SIM_B), sender_of(s), iov, count, 1, 0, receive, 0),
			 0);
	memset(iov, 0xff, count * sizeof(*iov));
	await_op(s, receive, 0);

	uint8_t *at = receive->iov.iov_base;

	for (size_t i = 0; i < count; i++)
		at = mempcpy(at, apart[i].iov_base, apart[i].iov_len);
	expect_delivery(s, receive, send);
	free(iov);
	free(apart);
	ops_destroy(s);
}
END_TEST

START_TEST(truncation_fills_the_buffers_and_harms_nothing_else)
{
	struct sim *s = ops_pair();
	const size_t len = CASE_LEN(_i);
	const size_t rooms[] = { 0, 1, len / 2, len - 1 };

	for (size_t i = 0; i < COUNT_OF(rooms); i++) {
		const struct op *send = send_case(s, _i, 1);
		struct op *receive = op_sink(len);

		receive->iov.iov_len = rooms[i];
		ck_assert_int_eq(try_post(s, sender_of(s), 1, 0, receive), 0);
		await_op(s, receive, -EMSGSIZE);
		await_op(s, send, 0);
		ck_assert_uint_eq(receive->event.len, rooms[i]);
		ck_assert_uint_eq(receive->event.message_len, len);
		ck_assert_uint_eq(receive->event.imm, send->imm);
		ck_assert(memcmp(receive->iov.iov_base, send->iov.iov_base, rooms[i]) == 0);
		ck_assert(is_zero((uint8_t *)receive->iov.iov_base + rooms[i], len - rooms[i]));
	}
	collect(s, send_tag(s, 1, len));
	ops_destroy(s);
}
END_TEST

START_TEST(cancelled_receive_completes_once_and_takes_nothing)
{
	struct sim *s = ops_pair();
	struct sluice_endpoint *ep = sim_ep(s, SIM_B);
	const sluice_peer_t from = _i == 0 ? SLUICE_ANY_PEER : sender_of(s);
	const sluice_peer_t named = _i == 2 ? sender_of(s) : SLUICE_ANY_PEER;
	const struct op *before = post(s, from, 1, 0, 8);
	struct op *cancelled = post(s, from, 1, 0, 8);
	const struct op *after = post(s, from, 1, 0, 8);

	ck_assert_int_eq(sluice_cancel(ep, named, cancelled), 0);
	ck_assert_int_eq(sluice_cancel(ep, named, cancelled), -ENOENT);
	await_op(s, cancelled, -ECANCELED);
	ck_assert_uint_eq(cancelled->event.type, SLUICE_EVENT_RECEIVED);
	expect_delivery(s, before, send_tag(s, 1, 8));
	expect_delivery(s, after, send_tag(s, 1, 8));
	ck_assert(is_zero(cancelled->iov.iov_base, 8));
	ops_destroy(s);
}
END_TEST

START_TEST(cancel_takes_the_oldest_receive_with_that_context_and_peer)
{
	struct sim *s = ops_pair();
	const sluice_peer_t other = handle_of(s, SIM_B, ops_add_sender(s));
	struct op *receive = post_tag(s, 1, 8);

	ck_assert_int_eq(try_post(s, sender_of(s), 2, 0, receive), 0);
	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_B), other, receive), -ENOENT);
	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_B), sender_of(s), receive), 0);
	await_op(s, receive, -ECANCELED);
	receive->turn = 0;
	send_tag(s, 1, 8);
	expect_delivery(s, receive, send_tag(s, 2, 8));
	ops_destroy(s);
}
END_TEST

START_TEST(matched_receive_and_announced_send_run_their_course)
{
	struct sim *s = ops_pair();
	struct op *send = send_ahead(s, 1, lengths[_i]);

	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_A), handle_of(s, SIM_A, SIM_B), send),
			 -ENOENT);

	struct op *receive = post_tag(s, 1, lengths[_i]);

	ck_assert_int_eq(sluice_cancel(sim_ep(s, SIM_B), SLUICE_ANY_PEER, receive), -ENOENT);
	expect_delivery(s, receive, send);
	ops_destroy(s);
}
END_TEST

START_TEST(receives_are_bounded_until_they_are_reported)
{
	struct sim *s = ops_pair_with(NULL, NULL, &(struct sluice_options){ .max_receives = 2 });
	const struct op *send = send_ahead(s, 1, 8);
	const struct op *matched = post_tag(s, 1, 8);
	struct op *third = op_sink(8);

	post_tag(s, 2, 8);
	ck_assert_uint_eq(limits_of(s, SIM_B).max_receives, 2);
	ck_assert_int_eq(try_post(s, sender_of(s), 3, 0, third), -ENOBUFS);
	expect_delivery(s, matched, send);
	ck_assert_int_eq(try_post(s, sender_of(s), 3, 0, third), 0);
	expect_delivery(s, third, send_tag(s, 3, 8));
	ops_destroy(s);
}
END_TEST

void add_tagged_tests(TCase *tc)
{
	tcase_add_loop_test(tc, message_reaches_its_receive_and_both_complete, 0, CASE_COUNT);
	tcase_add_loop_test(tc, send_without_a_completion_is_copied, 1, 4);
	tcase_add_test(tc, tagged_and_plain_messages_never_meet);
	tcase_add_loop_test(tc, messages_of_one_tag_match_in_order_whatever_their_lengths, 0, 3);
	tcase_add_test(tc, every_bit_of_a_tag_counts_unless_it_is_ignored);
	tcase_add_test(tc, message_goes_to_the_oldest_receive_whatever_its_mask_and_peer);
	tcase_add_loop_test(tc, receive_takes_the_oldest_message_of_its_peer_or_of_any, 3, 5);
	tcase_add_test(tc, receive_from_one_peer_is_passed_over_by_another);
	tcase_add_loop_test(tc, gathered_message_is_scattered_and_the_arrays_are_copied, 0,
			    CASE_COUNT);
	tcase_add_loop_test(tc, truncation_fills_the_buffers_and_harms_nothing_else, 2, CASE_COUNT);
	tcase_add_loop_test(tc, cancelled_receive_completes_once_and_takes_nothing, 0, 3);
	tcase_add_test(tc, cancel_takes_the_oldest_receive_with_that_context_and_peer);
	tcase_add_loop_test(tc, matched_receive_and_announced_send_run_their_course, 3, 5);
	tcase_add_test(tc, receives_are_bounded_until_they_are_reported);
}

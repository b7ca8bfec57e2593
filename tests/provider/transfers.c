/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages, tags, completions and probes. */
#include "tests/provider/node.h"

static struct fi_context first, second;
static char got[64];

START_TEST(messages_of_every_size_arrive_scattered)
{
	static const size_t sizes[] = { 0, 1, 8192, 8193, LONG_BYTES };
	uint8_t *sent = pattern_new(LONG_BYTES);
	uint8_t *into = malloc(LONG_BYTES);

	for (const size_t *len = sizes; len < sizes + sizeof(sizes) / sizeof(*sizes); len++) {
		const struct iovec from[] = { { sent, *len / 3 },
					      { sent + *len / 3, *len - *len / 3 } };
		const struct iovec to[] = { { into, *len / 2 },
					    { into + *len / 2, LONG_BYTES - *len / 2 } };

		memset(into, 0, LONG_BYTES);
		OK(fi_recvv(b.ep, to, NULL, 2, ANY, &second));
		OK(fi_sendv(a.ep, from, NULL, 2, OTHER, &first));
		ck_assert_uint_eq(expect(&a, &first, 0).flags, FI_SEND | FI_MSG);

		const struct fi_cq_err_entry entry = expect(&b, &second, 0);

		ck_assert_uint_eq(entry.flags, FI_RECV | FI_MSG);
		ck_assert_uint_eq(entry.len, *len);
		ck_assert_mem_eq(into, sent, *len);
	}
	free(sent);
	free(into);
}
END_TEST

START_TEST(tagged_and_untagged_never_match_each_other)
{
	OK(fi_trecv(b.ep, got, sizeof(got), NULL, ANY, 0, UINT64_MAX, &first));
	OK(fi_inject(a.ep, "plain", 6, OTHER));
	OK(fi_tinject(a.ep, "tagged", 7, OTHER, UINT64_MAX >> 2));
	ck_assert_uint_eq(expect(&b, &first, 0).tag, UINT64_MAX >> 2);
	ck_assert_str_eq(got, "tagged");
	OK(fi_recv(b.ep, got, sizeof(got), NULL, ANY, &first));
	expect(&b, &first, 0);
	ck_assert_str_eq(got, "plain");

	OK(fi_recv(b.ep, got, sizeof(got), NULL, ANY, &first));
	deliver(&a, "tag zero", 0);
	expect_nothing(&b);
}
END_TEST

START_TEST(remote_data_is_flagged_even_when_zero)
{
	OK(fi_tinjectdata(a.ep, "", 1, 0, OTHER, 5));
	OK(fi_tinject(a.ep, "", 1, OTHER, 5));
	OK(fi_injectdata(a.ep, "", 1, UINT64_MAX, OTHER));
	OK(fi_trecv(b.ep, got, 1, NULL, ANY, 5, 0, NULL));
	OK(fi_trecv(b.ep, got, 1, NULL, ANY, 5, 0, NULL));
	OK(fi_recv(b.ep, got, 1, NULL, ANY, NULL));

	struct fi_cq_err_entry entry = expect(&b, NULL, 0);

	ck_assert_uint_eq(entry.flags, FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA);
	ck_assert_uint_eq(entry.data, 0);
	ck_assert_uint_eq(entry.tag, 5);
	ck_assert_uint_eq(expect(&b, NULL, 0).flags, FI_RECV | FI_TAGGED);
	entry = expect(&b, NULL, 0);
	ck_assert_uint_eq(entry.flags, FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA);
	ck_assert_uint_eq(entry.data, UINT64_MAX);
	expect_nothing(&a);
}
END_TEST

START_TEST(truncation_says_how_much_was_lost)
{
	const size_t len = _i ? LONG_BYTES : 100;
	uint8_t *sent = pattern_new(len);

	OK(fi_trecv(b.ep, got, 10, NULL, OTHER, 3, 0, &second));
	OK(fi_tsenddata(a.ep, sent, len, NULL, 77, OTHER, 3, &first));

	const struct fi_cq_err_entry entry = expect(&b, &second, FI_ETRUNC);

	ck_assert_uint_eq(entry.len, 10);
	ck_assert_uint_eq(entry.olen, len - 10);
	ck_assert_uint_eq(entry.data, 77);
	ck_assert_uint_eq(entry.tag, 3);
	ck_assert_mem_eq(got, sent, 10);
	ck_assert_int_eq(got[10], 0);
	expect(&a, &first, 0);
	free(sent);
}
END_TEST

START_TEST(an_injected_buffer_is_free_before_its_completion)
{
	char text[] = "before";

	OK(send_with(&a, text, sizeof(text), 1, &first, FI_INJECT | FI_TRANSMIT_COMPLETE));
	memset(text, 0, sizeof(text));
	expect(&a, &first, 0);
	OK(receive_with(&b, got, sizeof(got), ANY, 1, &second, 0));
	expect(&b, &second, 0);
	ck_assert_str_eq(got, "before");
}
END_TEST

START_TEST(a_cancelled_receive_takes_nothing)
{
	OK(receive_with(&b, got, sizeof(got), _i ? OTHER : ANY, 1, &first, 0));
	OK(receive_with(&b, got, sizeof(got), _i ? OTHER : ANY, 1, &second, 0));
	OK(fi_cancel(&b.ep->fid, &first));
	expect(&b, &first, FI_ECANCELED);
	deliver(&a, "for the second", 1);
	OK(fi_cancel(&b.ep->fid, &second));
	expect(&b, &second, 0);
	expect_nothing(&b);
}
END_TEST

START_TEST(a_peek_leaves_the_message_and_a_claim_keeps_it)
{
	OK(receive_with(&b, NULL, 0, OTHER, 9, &first, FI_PEEK));
	expect(&b, &first, FI_ENOMSG);
	deliver(&a, "one", 9);
	deliver(&a, "second", 9);
	OK(receive_with(&b, NULL, 0, OTHER, 9, &first, FI_PEEK));
	ck_assert_uint_eq(expect(&b, &first, 0).len, 4);
	OK(receive_with(&b, NULL, 0, ANY, 9, &first, FI_PEEK | FI_CLAIM));
	ck_assert_uint_eq(expect(&b, &first, 0).len, 4);

	OK(receive_with(&b, got, sizeof(got), ANY, 9, &second, 0));
	expect(&b, &second, 0);
	ck_assert_str_eq(got, "second");
	OK(receive_with(&b, got, sizeof(got), 1234, 0, &first, FI_CLAIM));
	ck_assert_uint_eq(expect(&b, &first, 0).tag, 9);
	ck_assert_str_eq(got, "one");
	ck_assert_int_lt(receive_with(&b, got, sizeof(got), ANY, 0, &first, FI_CLAIM), 0);
}
END_TEST

START_TEST(a_discarded_message_is_gone_and_its_send_completes)
{
	uint8_t *sent = pattern_new(LONG_BYTES);

	OK(send_with(&a, sent, LONG_BYTES, 9, sent, 0));
	deliver(&a, "behind it", 1);
	OK(receive_with(&b, NULL, 0, ANY, 9, &first, FI_PEEK | (_i ? FI_CLAIM : FI_DISCARD)));
	ck_assert_uint_eq(expect(&b, &first, 0).len, LONG_BYTES);
	if (_i) {
		OK(receive_with(&b, NULL, 0, ANY, 9, &first, FI_CLAIM | FI_DISCARD));
		expect(&b, &first, 0);
	}
	expect(&a, sent, 0);
	OK(receive_with(&b, NULL, 0, ANY, 9, &first, FI_PEEK));
	expect(&b, &first, FI_ENOMSG);
	free(sent);
}
END_TEST

START_TEST(selective_completion_reports_only_what_asks_or_fails)
{
	pair_open_with((struct recipe){ .bind_flags = FI_SELECTIVE_COMPLETION });
	OK(receive_with(&b, got, sizeof(got), ANY, 1, &first, 0));
	OK(receive_with(&b, NULL, 0, ANY, 2, &second, 0));
	OK(send_with(&a, "quiet", 6, 1, NULL, 0));
	OK(send_with(&a, "too long", 9, 2, NULL, 0));
	expect(&b, &second, FI_ETRUNC);
	ck_assert_str_eq(got, "quiet");
	OK(receive_with(&b, NULL, 0, ANY, 3, &first, FI_PEEK));
	expect(&b, &first, FI_ENOMSG);
	expect_nothing(&a);
}
END_TEST

/* Returns how many entries it read. */
static size_t drain(struct node *node)
{
	struct fi_cq_tagged_entry entries[64];
	const ssize_t count = fi_cq_read(node->cq, entries, 64);

	if (count < 0 && count != -FI_EAGAIN)
		ck_abort_msg("read gave %zd", count);
	return count > 0 ? (size_t)count : 0;
}

START_TEST(a_hundred_thousand_sends_are_received_in_reverse)
{
	enum {
		COUNT = 100000
	};
	static uint32_t sent[COUNT], received[COUNT];
	size_t done = 0;

	for (uint32_t i = 0; i < COUNT;) {
		sent[i] = ~i;

		const ssize_t err = send_with(&a, &sent[i], 4, i, NULL, FI_TRANSMIT_COMPLETE);

		if (err == 0)
			i++;
		else if (err != -FI_EAGAIN || drain(&b) != 0)
			ck_abort_msg("send %u gave %zd", i, err);
	}
	for (uint32_t i = COUNT; i-- > 0;) {
		if (receive_with(&b, &received[i], 4, OTHER, i, NULL, 0) != 0)
			ck_abort_msg("receive %u was refused", i);
	}
	while (done < 2 * COUNT)
		done += drain(&a) + drain(&b);
	ck_assert_mem_eq(received, sent, sizeof(sent));
}
END_TEST

START_TEST(the_limit_on_unmatched_messages_is_named)
{
	log_catch();
	setenv("FI_SLUICE_MAX_UNMATCHED", "16", 1);
	setenv("FI_SLUICE_PEER_TIMEOUT", "500", 1);
	pair_open();
	while (!log_has("SLUICE_LIMIT_UNMATCHED")) {
		for (int i = 0; i < 100; i++)
			fi_tinject(a.ep, "", 1, OTHER, 1);
		drain(&b);
	}
	ck_assert(log_has("FI_SLUICE_MAX_UNMATCHED"));
}
END_TEST

void add_transfer_cases(Suite *suite)
{
	TCase *tcase = case_add(suite, "transfers", true);

	tcase_add_test(tcase, messages_of_every_size_arrive_scattered);
	tcase_add_test(tcase, tagged_and_untagged_never_match_each_other);
	tcase_add_test(tcase, remote_data_is_flagged_even_when_zero);
	tcase_add_loop_test(tcase, truncation_says_how_much_was_lost, 0, 2);
	tcase_add_test(tcase, an_injected_buffer_is_free_before_its_completion);
	tcase_add_loop_test(tcase, a_cancelled_receive_takes_nothing, 0, 2);
	tcase_add_test(tcase, a_peek_leaves_the_message_and_a_claim_keeps_it);
	tcase_add_loop_test(tcase, a_discarded_message_is_gone_and_its_send_completes, 0, 2);
	tcase_add_test(tcase, a_hundred_thousand_sends_are_received_in_reverse);

	tcase = case_add(suite, "settings", false);
	tcase_add_test(tcase, selective_completion_reports_only_what_asks_or_fails);
	tcase_add_test(tcase, the_limit_on_unmatched_messages_is_named);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Buffers for many messages. */
#include "tests/provider/node.h"

#define RECEIVED (FI_RECV | FI_MSG)
#define RELEASED (RECEIVED | FI_MULTI_RECV)

static char buffers[2][16];
static char got[16];

/* Node b releases a buffer once less than four bytes are left. */
static void receiver_open(uint64_t bind_flags)
{
	pair_open_with((struct recipe){
		.caps = FI_MULTI_RECV, .bind_flags = bind_flags, .counted = FI_RECV });
	OK(fi_setopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){ 4 },
		     sizeof(size_t)));
}

/* The buffer is its own context. */
static void post_buffer(void *buffer, size_t len, fi_addr_t from)
{
	const struct fi_msg msg = { &(struct iovec){ buffer, len }, NULL, 1, from, buffer, 0 };

	OK(fi_recvmsg(b.ep, &msg, FI_MULTI_RECV));
}

static void say(const char *text)
{
	OK(fi_inject(a.ep, text, strlen(text), OTHER));
}

static void expect_at(const char *buffer, size_t offset, const char *text, uint64_t flags)
{
	const struct fi_cq_err_entry entry = expect(&b, buffer, 0);

	ck_assert_uint_eq(entry.flags, flags);
	ck_assert_ptr_eq(entry.buf, buffer + offset);
	ck_assert_uint_eq(entry.len, strlen(text));
	ck_assert_mem_eq(entry.buf, text, entry.len);
}

START_TEST(messages_fill_each_buffer_and_receive_in_turn)
{
	static const char *const texts[] = { "first", "", "second!", "x", "plain", "next" };

	receiver_open(0);
	for (int i = 0; i < COUNT_OF(texts) && _i; i++)
		say(texts[i]);
	deliver(&a, "tagged", 0);
	post_buffer(buffers[0], 16, ANY);
	OK(fi_recv(b.ep, got, sizeof(got), NULL, OTHER, got));
	post_buffer(buffers[1], 16, OTHER);
	for (int i = 0; i < COUNT_OF(texts) && !_i; i++)
		say(texts[i]);
	expect_at(buffers[0], 0, "first", RECEIVED);
	expect_at(buffers[0], 5, "", RECEIVED);
	expect_at(buffers[0], 5, "second!", RECEIVED);
	expect_at(buffers[0], 12, "x", RELEASED);
	expect(&b, got, 0);
	ck_assert_str_eq(got, "plain");
	expect_at(buffers[1], 0, "next", RECEIVED);
	ck_assert_uint_eq(fi_cntr_read(b.cntr), COUNT_OF(texts));
}
END_TEST

START_TEST(long_and_short_messages_keep_their_order)
{
	static const size_t sizes[] = { LONG_BYTES, 1, 65536, 8193, 8192 };
	uint8_t *sent = pattern_new(LONG_BYTES);
	uint8_t *into = malloc(2 * LONG_BYTES);
	const uint8_t *next = into;

	receiver_open(0);
	post_buffer(into, 2 * LONG_BYTES, ANY);
	for (int i = 0; i < COUNT_OF(sizes); i++)
		OK(fi_senddata(a.ep, sent, sizes[i], NULL, i, OTHER, NULL));
	for (int i = 0; i < COUNT_OF(sizes); next += sizes[i++]) {
		const struct fi_cq_err_entry entry = expect(&b, into, 0);

		ck_assert(entry.buf == next && entry.len == sizes[i] && entry.data == (uint64_t)i);
		ck_assert_uint_eq(entry.flags, RECEIVED | FI_REMOTE_CQ_DATA);
		OK(memcmp(next, sent, sizes[i]));
	}
	pair_close();
	free(sent);
	free(into);
}
END_TEST

START_TEST(a_message_that_does_not_fit_is_cut_and_releases_the_buffer)
{
	receiver_open(0);
	post_buffer(buffers[0], 8, ANY);
	say("one");
	say("too long");
	expect_at(buffers[0], 0, "one", RECEIVED);

	const struct fi_cq_err_entry entry = expect(&b, buffers[0], FI_ETRUNC);

	ck_assert(entry.flags == RELEASED && entry.len == 5 && entry.olen == 3);
	ck_assert_str_eq(buffers[0], "onetoo l");
}
END_TEST

START_TEST(the_release_has_an_entry_even_if_the_messages_have_none)
{
	receiver_open(FI_SELECTIVE_COMPLETION);
	OK(fi_control(&b.ep->fid, FI_SETOPSFLAG, &(uint64_t){ FI_RECV | FI_MULTI_RECV }));
	OK(fi_recv(b.ep, buffers[0], 8, NULL, ANY, buffers[0]));
	say("one");
	say("two");
	expect_at(buffers[0], 3, "two", RELEASED);
	ck_assert_uint_eq(fi_cntr_read(b.cntr), 2);
}
END_TEST

START_TEST(a_cancel_releases_a_buffer_and_lets_the_next_one_fill)
{
	receiver_open(0);
	post_buffer(buffers[0], 16, ANY);
	OK(fi_recv(b.ep, got, sizeof(got), NULL, ANY, got));
	post_buffer(buffers[1], 16, ANY);
	OK(fi_cancel(&b.ep->fid, got));
	expect(&b, got, FI_ECANCELED);
	/* The message is in the buffer already, and its entry must not be lost. */
	if (_i) {
		say("kept");
		deliver(&a, "behind it", 0);
	}
	OK(fi_cancel(&b.ep->fid, buffers[0]));
	if (_i)
		expect_at(buffers[0], 0, "kept", RECEIVED);
	ck_assert(expect(&b, buffers[0], FI_ECANCELED).flags & FI_MULTI_RECV);
	say("later");
	expect_at(buffers[1], 0, "later", RECEIVED);
}
END_TEST

START_TEST(a_buffer_for_one_peer_holds_up_no_other_and_fails_with_it)
{
	setenv("FI_SLUICE_PEER_TIMEOUT", "300", 1);
	receiver_open(0);

	const fi_addr_t self = node_meet(&b, &b.name);

	post_buffer(buffers[0], 16, OTHER);
	post_buffer(buffers[1], 16, OTHER);
	OK(fi_recv(b.ep, got, sizeof(got), NULL, self, got));
	OK(fi_inject(b.ep, "own", 4, self));
	expect(&b, got, 0);
	say("last");
	node_close(&a);
	expect_at(buffers[0], 0, "last", RECEIVED);
	for (int i = 0; i < 2; i++)
		ck_assert(expect(&b, buffers[i], FI_ESHUTDOWN).flags & FI_MULTI_RECV);
}
END_TEST

START_TEST(the_minimum_is_read_back_and_a_buffer_is_in_one_piece)
{
	const struct iovec two[] = { { buffers[0], 16 }, { buffers[1], 16 } };
	size_t value, len = 1;

	receiver_open(0);
	ck_assert_int_eq(
		fi_getopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &len),
		-FI_ETOOSMALL);
	OK(fi_getopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &len));
	ck_assert_uint_eq(value, 4);
	ck_assert_int_eq(
		fi_recvmsg(b.ep, &(struct fi_msg){ two, NULL, 2, ANY, NULL, 0 }, FI_MULTI_RECV),
		-FI_EINVAL);
}
END_TEST

void add_multi_cases(Suite *suite)
{
	TCase *tcase = case_add_shm(suite, "multi");

	tcase_add_loop_test(tcase, messages_fill_each_buffer_and_receive_in_turn, 0, 2);
	tcase_add_test(tcase, long_and_short_messages_keep_their_order);
	tcase_add_test(tcase, a_message_that_does_not_fit_is_cut_and_releases_the_buffer);
	tcase_add_test(tcase, the_release_has_an_entry_even_if_the_messages_have_none);
	tcase_add_loop_test(tcase, a_cancel_releases_a_buffer_and_lets_the_next_one_fill, 0, 2);
	tcase_add_test(tcase, a_buffer_for_one_peer_holds_up_no_other_and_fails_with_it);
	tcase_add_test(tcase, the_minimum_is_read_back_and_a_buffer_is_in_one_piece);
}

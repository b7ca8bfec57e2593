/* SPDX-License-Identifier: BSD-3-Clause */
/* FI_SOURCE. */
#include "tests/provider/node.h"

static struct fi_context first;
static char got[16];

/* Node b has only itself in its vector, so that no index of node a is zero. */
static void strangers_open(uint64_t caps)
{
	node_open(&a, (struct recipe){ .caps = caps });
	node_open(&b, (struct recipe){ .caps = caps });
	node_meet(&a, &b.name);
	node_meet(&b, &b.name);
}

static fi_addr_t source_of_next(void)
{
	OK(receive_with(&b, got, sizeof(got), ANY, 1, &first, 0));
	deliver(&a, "hello", 1);
	return expect_source(&b);
}

START_TEST(the_source_follows_the_address_vector)
{
	strangers_open(FI_SOURCE);
	ck_assert_uint_eq(source_of_next(), FI_ADDR_NOTAVAIL);

	fi_addr_t index = node_meet(&b, &a.name);

	ck_assert_uint_eq(source_of_next(), index);
	OK(fi_av_remove(b.av, &index, 1, 0));
	ck_assert_uint_eq(node_meet(&b, &b.name), index);
	ck_assert_uint_eq(source_of_next(), FI_ADDR_NOTAVAIL);
	index = node_meet(&b, &a.name);
	ck_assert_uint_eq(source_of_next(), index);
}
END_TEST

START_TEST(there_is_no_source_without_the_capability)
{
	strangers_open(0);
	node_meet(&b, &a.name);
	ck_assert_uint_eq(source_of_next(), FI_ADDR_NOTAVAIL);
}
END_TEST

/* The peek is the first call since the peer came, and perhaps went. */
START_TEST(a_peek_and_its_claim_have_the_source)
{
	strangers_open(FI_SOURCE);

	const fi_addr_t index = node_meet(&b, &a.name);

	deliver(&a, "hello", 1);
	if (_i)
		node_close(&a);
	OK(receive_with(&b, NULL, 0, ANY, 1, &first, FI_PEEK | FI_CLAIM));
	ck_assert_uint_eq(expect_source(&b), index);
	OK(receive_with(&b, got, sizeof(got), ANY, 1, &first, FI_CLAIM));
	ck_assert_uint_eq(expect_source(&b), index);
}
END_TEST

START_TEST(remote_data_and_a_buffer_for_many_have_the_source)
{
	static char many[65536];
	const struct fi_msg msg = { &(struct iovec){ many, sizeof(many) }, NULL, 1, ANY, NULL, 0 };

	strangers_open(FI_SOURCE | FI_RMA | FI_MULTI_RECV);

	const fi_addr_t index = node_meet(&b, &a.name);

	OK(fi_inject_writedata(a.ep, "", 1, 1, OTHER, 0, node_expose(&b, got, 1, REMOTE)));
	ck_assert_uint_eq(expect_source(&b), index);
	OK(fi_recvmsg(b.ep, &msg, FI_MULTI_RECV));
	OK(fi_inject(a.ep, "", 1, OTHER));
	ck_assert_uint_eq(expect_source(&b), index);
	OK(fi_inject(b.ep, "", 1, 0));
	ck_assert_uint_eq(expect_source(&b), 0);
}
END_TEST

void add_source_cases(Suite *suite)
{
	TCase *tcase = case_add_shm(suite, "sources");

	tcase_add_test(tcase, the_source_follows_the_address_vector);
	tcase_add_test(tcase, there_is_no_source_without_the_capability);
	tcase_add_loop_test(tcase, a_peek_and_its_claim_have_the_source, 0, 2);
	tcase_add_test(tcase, remote_data_and_a_buffer_for_many_have_the_source);
}

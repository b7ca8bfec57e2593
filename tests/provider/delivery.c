/* SPDX-License-Identifier: BSD-3-Clause */
/* FI_DELIVERY_COMPLETE. */
#include "tests/provider/node.h"

static const size_t sizes[] = { 1, 8192, 65536, LONG_BYTES };
static struct fi_context first;

START_TEST(a_posted_buffer_is_full_when_the_send_completes)
{
	uint8_t *sent = pattern_new(LONG_BYTES);
	uint8_t *into = calloc(1, LONG_BYTES);

	pair_open();
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		OK(receive_with(&b, into, LONG_BYTES, ANY, 1, into, 0));
		OK(send_with(&a, sent, sizes[i], 1, &first, FI_DELIVERY_COMPLETE));
		expect(&a, &first, 0);
		OK(memcmp(into, sent, sizes[i]));
		expect(&b, into, 0);
	}
	free(sent);
	free(into);
}
END_TEST

/* With no thread, node b takes a message only when it is called. */
START_TEST(neither_entry_nor_count_comes_before_the_peer_has_the_message)
{
	uint8_t *sent = pattern_new(sizes[_i]);

	setenv("FI_SLUICE_PROGRESS_THREAD", "no", 1);
	setenv("FI_SLUICE_PEER_TIMEOUT", "300", 1);
	pair_open_with(
		(struct recipe){ .bind_flags = FI_SELECTIVE_COMPLETION, .counted = FI_SEND });
	OK(fi_control(&a.ep->fid, FI_SETOPSFLAG,
		      &(uint64_t){ FI_TRANSMIT | FI_DELIVERY_COMPLETE }));
	/* The first round also connects. */
	for (uint64_t done = 0; done < 4; done += 2) {
		OK(fi_tsend(a.ep, sent, sizes[_i] / 2, NULL, OTHER, 1, NULL));
		OK(send_with(&a, sent, sizes[_i] / 2, 1, &first,
			     FI_DELIVERY_COMPLETE | FI_COMPLETION));
		expect_nothing(&a);
		ck_assert_uint_eq(fi_cntr_read(a.cntr), done);
		while (fi_cntr_read(a.cntr) < done + 2)
			fi_cq_read(b.cq, NULL, 0);
		expect(&a, &first, 0);
		for (int i = 0; i < 2; i++) {
			OK(receive_with(&b, NULL, 0, ANY, 1, &first, FI_PEEK | FI_DISCARD));
			ck_assert_uint_eq(expect(&b, &first, 0).len, sizes[_i] / 2);
		}
	}
	free(sent);
}
END_TEST

void add_delivery_cases(Suite *suite)
{
	TCase *tcase = case_add_shm(suite, "delivery");

	tcase_add_test(tcase, a_posted_buffer_is_full_when_the_send_completes);
	tcase_add_loop_test(tcase, neither_entry_nor_count_comes_before_the_peer_has_the_message, 1,
			    3);
}

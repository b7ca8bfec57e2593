/* SPDX-License-Identifier: BSD-3-Clause */
/* Regions, reads and writes. Node b is the target, and makes no call unless a test shows one. */
#include "tests/provider/node.h"

static struct fi_context first, second;
static char memory[64];
static char got[64];

/* Returns the key of `memory`. */
static uint64_t target_open(uint64_t access)
{
	pair_open_with((struct recipe){ .caps = FI_RMA });
	return node_expose(&b, memory, sizeof(memory), access);
}

static ssize_t write_with(const void *buf, size_t len, uint64_t key, uint64_t flags)
{
	const struct iovec iov = { (void *)buf, len };
	const struct fi_rma_iov remote = { 0, sizeof(memory), key };
	const struct fi_msg_rma msg = { &iov, NULL, 1, OTHER, &remote, 1, &first, 0 };

	return fi_writemsg(a.ep, &msg, flags);
}

START_TEST(a_passive_target_is_written_and_read_at_every_size)
{
	static const size_t sizes[] = { 0, 1, 8192, 8193, LONG_BYTES };
	uint8_t *sent = pattern_new(LONG_BYTES);
	uint8_t *region = calloc(1, LONG_BYTES + 3);
	uint8_t *into = calloc(1, LONG_BYTES);

	pair_open_with((struct recipe){ .caps = FI_RMA, .mr_mode = FI_MR_PROV_KEY });

	const uint64_t key = node_expose(&b, region, LONG_BYTES + 3, REMOTE);

	for (const size_t *len = sizes; len < sizes + COUNT_OF(sizes); len++) {
		const struct iovec from[] = { { sent, *len / 3 },
					      { sent + *len / 3, *len - *len / 3 } };
		const struct iovec to[] = { { into, *len / 2 },
					    { into + *len / 2, *len - *len / 2 } };

		OK(fi_writev(a.ep, from, NULL, 2, OTHER, 2, key, &first));
		ck_assert_uint_eq(expect(&a, &first, 0).flags, FI_RMA | FI_WRITE);
		ck_assert(memcmp(region + 2, sent, *len) == 0 && region[1] == 0 &&
			  region[2 + *len] == 0);
		OK(fi_readv(a.ep, to, NULL, 2, OTHER, 2, key, &second));
		ck_assert_uint_eq(expect(&a, &second, 0).flags, FI_RMA | FI_READ);
		OK(memcmp(into, sent, *len));
	}
	expect_nothing(&b);
	pair_close();
	free(sent);
	free(region);
	free(into);
}
END_TEST

START_TEST(an_access_outside_the_region_fails_alone)
{
	const uint64_t key = target_open(REMOTE);
	const uint64_t places[][2] = {
		{ 0, key + 1 }, { 57, key }, { 64, key }, { UINT64_MAX - 3, key }
	};

	for (int i = 0; i < COUNT_OF(places); i++) {
		OK(fi_writedata(a.ep, "outside", 8, NULL, 1, OTHER, places[i][0], places[i][1],
				&first));
		ck_assert_uint_eq(expect(&a, &first, FI_EACCES).flags, FI_RMA | FI_WRITE);
		OK(fi_read(a.ep, got, 8, NULL, OTHER, places[i][0], places[i][1], &first));
		expect(&a, &first, FI_EACCES);
	}
	ck_assert_mem_eq(memory, (char[sizeof(memory)]){ 0 }, sizeof(memory));
	expect_nothing(&b);
	OK(fi_write(a.ep, "the end", 8, NULL, OTHER, 56, key, &first));
	expect(&a, &first, 0);
	ck_assert_str_eq(memory + 56, "the end");
}
END_TEST

START_TEST(an_access_needs_the_right_of_both_region_and_endpoint)
{
	static const uint64_t rights[] = { REMOTE, FI_REMOTE_READ, FI_REMOTE_WRITE, 0 };

	pair_open_with((struct recipe){ .caps = FI_RMA | FI_READ | FI_WRITE | rights[_i] });
	for (int i = 0; i < COUNT_OF(rights); i++) {
		const uint64_t key =
			node_expose(&b, memory, sizeof(memory), FI_READ | FI_WRITE | rights[i]);
		const uint64_t both = rights[i] & rights[_i];

		memory[0] = 0;
		OK(fi_write(a.ep, "w", 1, NULL, OTHER, 0, key, &first));
		expect(&a, &first, both & FI_REMOTE_WRITE ? 0 : FI_EACCES);
		ck_assert_int_eq(memory[0], both & FI_REMOTE_WRITE ? 'w' : 0);
		OK(fi_read(a.ep, got, 1, NULL, OTHER, 0, key, &first));
		expect(&a, &first, both & FI_REMOTE_READ ? 0 : FI_EACCES);
	}
}
END_TEST

START_TEST(a_region_serves_from_before_the_endpoint_until_it_is_closed)
{
	node_open(&a, (struct recipe){ .caps = FI_RMA });
	node_prepare(&b, (struct recipe){ .caps = FI_RMA });

	const uint64_t key = node_expose(&b, memory, sizeof(memory), REMOTE);

	OK(fi_enable(b.ep));
	OK(fi_getname(&b.ep->fid, &b.name, &(size_t){ sizeof(b.name) }));
	node_meet(&a, &b.name);
	OK(write_with("open", 5, key, 0));
	expect(&a, &first, 0);
	OK(fi_close(&b.mr->fid));
	b.mr = NULL;
	OK(write_with("closed", 7, key, 0));
	expect(&a, &first, FI_EACCES);
	ck_assert_str_eq(memory, "open");
}
END_TEST

/* The first release let a program that only sends register anything under any key. */
START_TEST(a_key_is_the_caller_s_only_if_it_has_to_choose)
{
	static const struct recipe recipes[] = { { .caps = FI_RMA },
						 { .caps = FI_RMA, .mr_mode = FI_MR_PROV_KEY },
						 { .caps = 0 } };
	const struct iovec two[] = { { memory, 1 }, { got, 1 } };
	struct fid_mr *again, *scattered;

	node_open(&a, recipes[_i]);

	const uint64_t key = node_expose(&a, memory, sizeof(memory), REMOTE);
	int err = fi_mr_reg(a.domain, got, 1, REMOTE, 0, 1, 0, &again, NULL);

	ck_assert_int_eq(key == 1, _i == 0);
	ck_assert_int_eq(err, _i == 0 ? -FI_ENOKEY : 0);
	if (err == 0) {
		ck_assert_uint_ne(fi_mr_key(again), key);
		OK(fi_close(&again->fid));
	}
	err = fi_mr_regv(a.domain, two, 2, REMOTE, 0, 2, 0, &scattered, NULL);
	ck_assert_int_eq(err, recipes[_i].caps != 0 ? -FI_EINVAL : 0);
	if (err == 0)
		OK(fi_close(&scattered->fid));
}
END_TEST

/* As MPICH registers a dynamic window, and an empty one. */
START_TEST(a_region_may_be_all_memory_or_none)
{
	pair_open_with((struct recipe){ .caps = FI_RMA });
	OK(fi_write(a.ep, "anywhere", 9, NULL, OTHER, (uintptr_t)memory,
		    node_expose(&b, NULL, UINTPTR_MAX, REMOTE), &first));
	expect(&a, &first, 0);
	ck_assert_str_eq(memory, "anywhere");
	OK(write_with("", 1, node_expose(&b, NULL, 0, REMOTE), 0));
	expect(&a, &first, FI_EACCES);
}
END_TEST

START_TEST(remote_data_makes_an_entry_and_takes_no_receive)
{
	const uint64_t key = target_open(REMOTE);

	OK(fi_recv(b.ep, got, sizeof(got), NULL, ANY, &second));
	OK(fi_writedata(a.ep, "data", 5, NULL, UINT64_MAX, OTHER, 0, key, &first));
	OK(fi_inject_writedata(a.ep, NULL, 0, 0, OTHER, 0, key));

	struct fi_cq_err_entry entry = expect(&b, NULL, 0);

	ck_assert_uint_eq(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	ck_assert(entry.data == UINT64_MAX && entry.len == 5);
	ck_assert_str_eq(memory, "data");
	entry = expect(&b, NULL, 0);
	ck_assert(entry.data == 0 && entry.len == 0 && (entry.flags & FI_REMOTE_CQ_DATA));
	expect(&a, &first, 0);
	OK(fi_inject(a.ep, "", 1, OTHER));
	expect(&b, &second, 0);
}
END_TEST

START_TEST(an_injected_write_frees_its_buffer_and_precedes_a_read)
{
	const uint64_t key = target_open(REMOTE);
	char text[] = "before";

	OK(_i ? write_with(text, sizeof(text), key, FI_INJECT)
	      : fi_inject_write(a.ep, text, sizeof(text), OTHER, 0, key));
	memset(text, 0, sizeof(text));
	OK(fi_read(a.ep, got, sizeof(got), NULL, OTHER, 0, key, &second));
	if (_i)
		expect(&a, &first, 0);
	expect(&a, &second, 0);
	ck_assert_str_eq(got, "before");
}
END_TEST

START_TEST(a_refused_inject_fails_one_read_of_the_queue)
{
	struct fi_cq_tagged_entry entry;
	const uint64_t key = target_open(FI_REMOTE_READ);

	OK(fi_inject_write(a.ep, "", 1, OTHER, 0, key));
	ck_assert_int_eq(fi_cq_sread(a.cq, &entry, 1, NULL, PATIENT_MS), -FI_EACCES);
	expect_nothing(&a);
}
END_TEST

/* Without the thread, the write still waits for the handshake when the cancel comes. */
START_TEST(an_inject_cannot_be_cancelled)
{
	setenv("FI_SLUICE_PROGRESS_THREAD", "no", 1);
	setenv("FI_SLUICE_PEER_TIMEOUT", "200", 1);

	const uint64_t key = target_open(REMOTE);

	OK(fi_inject_write(a.ep, "kept", 5, OTHER, 0, key));
	OK(fi_cancel(&a.ep->fid, NULL));
	OK(fi_read(a.ep, got, 5, NULL, OTHER, 0, key, &first));
	while (fi_cq_read(a.cq, NULL, 0) == -FI_EAGAIN)
		fi_cq_read(b.cq, NULL, 0);
	expect(&a, &first, 0);
	ck_assert_str_eq(got, "kept");
}
END_TEST

START_TEST(an_endpoint_reaches_its_own_memory)
{
	node_open(&a, (struct recipe){ .caps = FI_RMA });
	node_meet(&a, &a.name);

	const uint64_t key = node_expose(&a, memory, sizeof(memory), REMOTE);

	OK(fi_inject_write(a.ep, "own", 4, OTHER, 0, key));
	OK(fi_read(a.ep, got, 4, NULL, OTHER, 0, key, &first));
	expect(&a, &first, 0);
	ck_assert_str_eq(got, "own");
}
END_TEST

START_TEST(an_access_to_a_peer_that_closed_fails)
{
	const uint64_t key = target_open(REMOTE);

	OK(write_with("open", 5, key, 0));
	expect(&a, &first, 0);
	node_close(&b);
	expect_nothing(&a);
	OK(write_with("closed", 7, key, FI_INJECT));
	expect(&a, &first, FI_ESHUTDOWN);
	ck_assert_int_eq(fi_inject_write(a.ep, "", 1, OTHER, 0, key), -FI_ESHUTDOWN);
}
END_TEST

START_TEST(a_malformed_access_is_refused_at_once)
{
	static const char big[8193];
	static const struct iovec many[33];
	const uint64_t key = target_open(REMOTE);

	ck_assert_int_eq(fi_inject_write(a.ep, big, sizeof(big), OTHER, 0, key), -FI_EMSGSIZE);
	ck_assert_int_eq(fi_write(a.ep, big, SIZE_MAX, NULL, OTHER, 0, key, NULL), -FI_EMSGSIZE);
	ck_assert_int_eq(fi_writev(a.ep, many, NULL, 33, OTHER, 0, key, NULL), -FI_EINVAL);
	ck_assert_int_eq(fi_read(a.ep, got, 1, NULL, OTHER + 1, 0, key, NULL), -FI_EINVAL);
	ck_assert_int_eq(write_with(big, sizeof(memory) + 1, key, 0), -FI_EINVAL);
	ck_assert_int_eq(write_with(big, 1, key, FI_FENCE), -FI_EBADFLAGS);
	expect_nothing(&a);
}
END_TEST

void add_rma_cases(Suite *suite)
{
	TCase *tcase = case_add_shm(suite, "rma");

	tcase_add_test(tcase, a_passive_target_is_written_and_read_at_every_size);
	tcase_add_test(tcase, an_access_outside_the_region_fails_alone);
	tcase_add_loop_test(tcase, an_access_needs_the_right_of_both_region_and_endpoint, 0, 4);
	tcase_add_test(tcase, a_region_serves_from_before_the_endpoint_until_it_is_closed);
	tcase_add_loop_test(tcase, a_key_is_the_caller_s_only_if_it_has_to_choose, 0, 3);
	tcase_add_test(tcase, a_region_may_be_all_memory_or_none);
	tcase_add_test(tcase, remote_data_makes_an_entry_and_takes_no_receive);
	tcase_add_loop_test(tcase, an_injected_write_frees_its_buffer_and_precedes_a_read, 0, 2);
	tcase_add_test(tcase, a_refused_inject_fails_one_read_of_the_queue);
	tcase_add_test(tcase, an_inject_cannot_be_cancelled);
	tcase_add_test(tcase, an_endpoint_reaches_its_own_memory);
	tcase_add_test(tcase, an_access_to_a_peer_that_closed_fails);
	tcase_add_test(tcase, a_malformed_access_is_refused_at_once);
}

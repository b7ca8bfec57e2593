/* SPDX-License-Identifier: BSD-3-Clause */
/* What counters count, and waiting on them. */
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "tests/provider/node.h"

#define CAPS	 (ONE_SIDED | FI_RMA_EVENT)
#define SLEEPERS 4

static struct fi_context first;
static uint64_t word;

static void expect_count(struct fid_cntr *cntr, uint64_t value, uint64_t errors)
{
	OK(fi_cntr_wait(cntr, value, PATIENT_MS));
	ck_assert_uint_eq(fi_cntr_read(cntr), value);
	ck_assert_uint_eq(fi_cntr_readerr(cntr), errors);
}

/* Two messages, three writes and four reads, of which one and two are atomics. */
static void do_some_of_each(uint64_t key)
{
	static const uint64_t one = 1;
	static uint64_t got[4];

	for (int i = 0; i < 2; i++)
		OK(fi_recv(b.ep, NULL, 0, NULL, ANY, NULL));
	OK(fi_inject(a.ep, NULL, 0, OTHER));
	OK(fi_send(a.ep, NULL, 0, NULL, OTHER, NULL));
	OK(fi_write(a.ep, &one, 8, NULL, OTHER, 0, key, NULL));
	OK(fi_inject_write(a.ep, &one, 8, OTHER, 0, key));
	OK(fi_inject_atomic(a.ep, &one, 1, OTHER, 0, key, FI_UINT64, FI_SUM));
	OK(fi_read(a.ep, &got[0], 8, NULL, OTHER, 0, key, NULL));
	OK(fi_read(a.ep, &got[1], 8, NULL, OTHER, 0, key, NULL));
	OK(fi_fetch_atomic(a.ep, &one, 1, NULL, &got[2], NULL, OTHER, 0, key, FI_UINT64, FI_SUM,
			   NULL));
	OK(fi_fetch_atomic(a.ep, NULL, 1, NULL, &got[3], NULL, OTHER, 0, key, FI_UINT64,
			   FI_ATOMIC_READ, NULL));
	OK(send_with(&a, NULL, 0, 1, &first, FI_COMPLETION | FI_DELIVERY_COMPLETE));
	expect(&a, &first, 0);
}

START_TEST(each_flag_counts_its_own_operations_with_no_entries)
{
	static const uint64_t counts[][3] = {
		{ FI_SEND | FI_RECV, 3, 2 },
		{ FI_WRITE | FI_REMOTE_READ, 3, 4 },
		{ FI_READ | FI_REMOTE_WRITE, 4, 3 },
	};

	pair_open_with((struct recipe){
		.caps = CAPS, .bind_flags = FI_SELECTIVE_COMPLETION, .counted = counts[_i][0] });
	do_some_of_each(node_expose(&b, &word, sizeof(word), REMOTE));
	expect_count(a.cntr, counts[_i][1], 0);
	expect_count(b.cntr, counts[_i][2], 0);
	ck_assert_int_eq(fi_cq_read(a.cq, NULL, 0), -FI_EAGAIN);
	ck_assert_int_eq(fi_cq_read(b.cq, NULL, 0), -FI_EAGAIN);
}
END_TEST

START_TEST(an_endpoint_counts_no_access_unless_it_asked_for_the_events)
{
	pair_open_with((struct recipe){ .caps = ONE_SIDED,
					.bind_flags = FI_SELECTIVE_COMPLETION,
					.counted = FI_RECV | REMOTE });
	do_some_of_each(node_expose(&b, &word, sizeof(word), REMOTE));
	expect_count(b.cntr, 2, 0);
}
END_TEST

START_TEST(a_region_counts_what_changes_it_from_its_binding_on)
{
	pair_open_with((struct recipe){ .caps = CAPS, .bind_flags = FI_SELECTIVE_COMPLETION });

	const uint64_t key = node_expose(&b, &word, sizeof(word), REMOTE);

	do_some_of_each(key);
	OK(fi_cntr_open(b.domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC }, &b.cntr,
			NULL));
	ck_assert_int_eq(fi_mr_bind(b.mr, &b.cntr->fid, FI_REMOTE_READ), -FI_EBADFLAGS);
	OK(fi_mr_bind(b.mr, &b.cntr->fid, FI_REMOTE_WRITE));
	OK(fi_mr_enable(b.mr));
	ck_assert_int_eq(fi_close(&b.cntr->fid), -FI_EBUSY);
	do_some_of_each(key);
	/* The count outlasts the region, and its successor under that key is not counted. */
	do_some_of_each(node_expose(&b, &word, sizeof(word), REMOTE));
	expect_count(b.cntr, 4, 0);
}
END_TEST

START_TEST(a_failure_ends_a_wait_and_has_an_entry_too)
{
	pair_open_with((struct recipe){ .caps = CAPS,
					.bind_flags = FI_SELECTIVE_COMPLETION,
					.counted = FI_WRITE | FI_RECV | FI_REMOTE_WRITE });
	OK(fi_write(a.ep, "", 1, NULL, OTHER, 0, 1, &first));
	ck_assert_int_eq(fi_cntr_wait(a.cntr, 1, PATIENT_MS), -FI_EAVAIL);
	expect_count(a.cntr, 0, 1);
	expect(&a, &first, FI_EACCES);
	expect_count(b.cntr, 0, 0);

	OK(receive_with(&b, NULL, 0, ANY, 1, &first, 0));
	deliver(&a, "too long", 1);
	ck_assert_int_eq(fi_cntr_wait(b.cntr, 1, PATIENT_MS), -FI_EAVAIL);
	expect_count(b.cntr, 0, 1);
	expect(&b, &first, FI_ETRUNC);
}
END_TEST

START_TEST(the_caller_sets_and_adds_and_a_wait_times_out)
{
	node_open(&a, (struct recipe){ .counted = FI_SEND });
	OK(fi_cntr_set(a.cntr, 5));
	OK(fi_cntr_add(a.cntr, 2));
	OK(fi_cntr_seterr(a.cntr, 3));
	OK(fi_cntr_adderr(a.cntr, 1));
	expect_count(a.cntr, 7, 4);

	const uint64_t start_ms = now_ms();

	ck_assert_int_eq(fi_cntr_wait(a.cntr, 8, 30), -FI_ETIMEDOUT);
	ck_assert_uint_ge(now_ms() - start_ms, 30);
	ck_assert_int_eq(fi_cntr_wait(a.cntr, 8, 0), -FI_ETIMEDOUT);
}
END_TEST

START_TEST(a_kind_of_operation_has_one_counter)
{
	struct fid_cntr *cntr;

	node_prepare(&a, (struct recipe){ .caps = CAPS, .counted = FI_SEND | FI_REMOTE_READ });
	ck_assert_int_eq(fi_ep_bind(a.ep, &a.cntr->fid, FI_SEND), -FI_EINVAL);
	ck_assert_int_eq(fi_ep_bind(a.ep, &a.cntr->fid, FI_REMOTE_READ), -FI_EINVAL);
	ck_assert_int_eq(fi_ep_bind(a.ep, &a.cntr->fid, FI_TAGGED), -FI_EBADFLAGS);
	ck_assert_int_eq(fi_close(&a.cntr->fid), -FI_EBUSY);
	ck_assert_int_eq(fi_cntr_open(a.domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_SET },
				      &cntr, NULL),
			 -FI_ENOSYS);
}
END_TEST

START_TEST(the_descriptor_announces_a_peer_s_write)
{
	struct pollfd fd = { .events = POLLIN };

	setenv("FI_SLUICE_PEER_TIMEOUT", "0", 1);
	pair_open_with((struct recipe){ .caps = CAPS });

	const uint64_t key = node_expose(&b, &word, sizeof(word), REMOTE);

	OK(fi_cntr_open(b.domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_FD }, &b.cntr, NULL));
	OK(fi_mr_bind(b.mr, &b.cntr->fid, FI_REMOTE_WRITE));
	OK(fi_control(&b.cntr->fid, FI_GETWAIT, &fd.fd));
	for (uint64_t i = 1; i <= 20; i++) {
		OK(fi_inject_write(a.ep, &i, sizeof(i), OTHER, 0, key));
		while (fi_cntr_read(b.cntr) < i) {
			if (fi_trywait(b.fabric, &(struct fid *){ &b.cntr->fid }, 1) == 0)
				ck_assert_int_eq(poll(&fd, 1, PATIENT_MS), 1);
		}
		ck_assert_uint_eq(word, i);
	}
}
END_TEST

static void *wait_for(void *threshold)
{
	return (void *)(intptr_t)fi_cntr_wait(b.cntr, *(uint64_t *)threshold, -1);
}

/* A sleeper whose goal is further off must not use up the wake of one whose goal is met. */
START_TEST(each_sleeper_wakes_at_its_own_threshold)
{
	pthread_t threads[SLEEPERS];
	uint64_t thresholds[SLEEPERS];
	uint64_t next = 1;
	const struct recipe recipe = { .threading = FI_THREAD_SAFE,
				       .caps = CAPS,
				       .counted = FI_REMOTE_WRITE };

	/* With no endpoint enabled, no timer can make up for a wake that is lost. */
	if (_i)
		node_prepare(&b, recipe);
	else
		pair_open_with(recipe);

	const uint64_t key = node_expose(&b, &word, sizeof(word), REMOTE);

	for (int round = 0; round < 10; round++) {
		for (int t = 0; t < SLEEPERS; t++) {
			thresholds[t] = next++;
			OK(pthread_create(&threads[t], NULL, wait_for, &thresholds[t]));
		}
		for (int t = 0; t < SLEEPERS; t++) {
			const struct timespec until = { time(NULL) + PATIENT_MS / 1000, 0 };
			void *result;

			usleep(1000);
			OK(_i ? fi_cntr_add(b.cntr, 1)
			      : fi_inject_write(a.ep, "", 1, OTHER, 0, key));
			OK(pthread_timedjoin_np(threads[t], &result, &until));
			ck_assert_ptr_null(result);
		}
	}
}
END_TEST

void add_counter_cases(Suite *suite)
{
	TCase *tcase = case_add_shm(suite, "counters");

	tcase_add_loop_test(tcase, each_flag_counts_its_own_operations_with_no_entries, 0, 3);
	tcase_add_test(tcase, an_endpoint_counts_no_access_unless_it_asked_for_the_events);
	tcase_add_test(tcase, a_region_counts_what_changes_it_from_its_binding_on);
	tcase_add_test(tcase, a_failure_ends_a_wait_and_has_an_entry_too);
	tcase_add_test(tcase, the_caller_sets_and_adds_and_a_wait_times_out);
	tcase_add_test(tcase, a_kind_of_operation_has_one_counter);
	tcase_add_test(tcase, the_descriptor_announces_a_peer_s_write);
	tcase_add_loop_test(tcase, each_sleeper_wakes_at_its_own_threshold, 0, 2);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Blocking reads, the wait descriptor, and threads. */
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include "tests/provider/node.h"

#define THREADS 3
#define ROUNDS	200

static struct fi_context first;

START_TEST(a_blocking_read_ends_at_its_timeout_or_a_signal)
{
	struct fi_cq_tagged_entry entry;
	const uint64_t start_ms = now_ms();

	pair_open();
	ck_assert_int_eq(fi_cq_sread(a.cq, &entry, 1, NULL, 100), -FI_EAGAIN);
	ck_assert_uint_ge(now_ms() - start_ms, 100);
	OK(fi_cq_signal(a.cq));
	ck_assert_int_eq(fi_cq_sread(a.cq, &entry, 1, NULL, -1), -FI_EAGAIN);
}
END_TEST

START_TEST(the_descriptor_announces_a_completion)
{
	struct pollfd fd = { .events = POLLIN };

	pair_open();
	OK(fi_control(&b.cq->fid, FI_GETWAIT, &fd.fd));
	OK(receive_with(&b, NULL, 0, FI_ADDR_UNSPEC, 1, &first, 0));
	while (fi_trywait(b.fabric, &(struct fid *){ &b.cq->fid }, 1) != 0)
		fi_cq_read(b.cq, NULL, 0);
	OK(fi_tinject(a.ep, NULL, 0, OTHER, 1));
	ck_assert_int_eq(poll(&fd, 1, PATIENT_MS), 1);
	while (fi_cq_read(b.cq, NULL, 0) == -FI_EAGAIN) {
		if (fi_trywait(b.fabric, &(struct fid *){ &b.cq->fid }, 1) == 0)
			ck_assert_int_eq(poll(&fd, 1, PATIENT_MS), 1);
	}
	ck_assert_int_eq(fi_trywait(b.fabric, &(struct fid *){ &b.cq->fid }, 1), -FI_EAGAIN);
	expect(&b, &first, 0);
}
END_TEST

static void *sleep_on(void *cq)
{
	expect_on(cq, &first, 0);
	return NULL;
}

/* With no timers and no traffic, nothing but the posting thread can wake the sleepers. */
START_TEST(a_call_in_another_thread_wakes_each_sleeper)
{
	pthread_t threads[2];
	char got[8];

	setenv("FI_SLUICE_PEER_TIMEOUT", "0", 1);
	pair_open_with((struct recipe){ .threading = FI_THREAD_SAFE, .two_queues = true });
	deliver(&a, "waiting", 1);
	OK(pthread_create(&threads[0], NULL, sleep_on, b.cq));
	OK(pthread_create(&threads[1], NULL, sleep_on, b.tx_cq));
	usleep(50000);

	const uint64_t start_ms = now_ms();

	OK(receive_with(&b, got, sizeof(got), OTHER, 1, &first, 0));
	OK(pthread_join(threads[0], NULL));
	OK(send_with(&b, "", 1, 1, &first, FI_TRANSMIT_COMPLETE));
	OK(pthread_join(threads[1], NULL));
	ck_assert_uint_lt(now_ms() - start_ms, PATIENT_MS / 2);
}
END_TEST

/* Post both ends of ROUNDS messages, on a tag of the thread's own. */
static void *post_rounds(void *arg)
{
	uint32_t *into = arg;

	for (uint32_t i = 0; i < ROUNDS; i++) {
		OK(receive_with(&b, &into[i], sizeof(i), OTHER, (uintptr_t)arg, NULL, 0));
		OK(fi_tinject(a.ep, &i, sizeof(i), OTHER, (uintptr_t)arg));
		ck_assert_int_eq(fi_cq_read(a.cq, NULL, 0), -FI_EAGAIN);
	}
	return NULL;
}

START_TEST(threads_share_an_endpoint)
{
	static uint32_t received[THREADS][ROUNDS];
	pthread_t threads[THREADS];

	pair_open_with((struct recipe){ .threading = FI_THREAD_SAFE });
	for (int t = 0; t < THREADS; t++)
		OK(pthread_create(&threads[t], NULL, post_rounds, received[t]));
	for (int i = 0; i < THREADS * ROUNDS; i++)
		expect(&b, NULL, 0);
	for (int t = 0; t < THREADS; t++) {
		OK(pthread_join(threads[t], NULL));
		for (uint32_t i = 0; i < ROUNDS; i++)
			ck_assert_uint_eq(received[t][i], i);
	}
}
END_TEST

void add_waiting_cases(Suite *suite)
{
	TCase *tcase = case_add(suite, "waiting", false);

	tcase_add_test(tcase, a_blocking_read_ends_at_its_timeout_or_a_signal);
	tcase_add_test(tcase, the_descriptor_announces_a_completion);
	tcase_add_test(tcase, a_call_in_another_thread_wakes_each_sleeper);
	tcase_add_test(tcase, threads_share_an_endpoint);
}

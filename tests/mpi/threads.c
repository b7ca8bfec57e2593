/* SPDX-License-Identifier: BSD-3-Clause */
/* MPI_THREAD_MULTIPLE: threads that send, receive and probe on one endpoint at once. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/mpi/job.h"

#define THREADS 4
#define ROUNDS	50

static atomic_int times_taken[THREADS * ROUNDS];

static int len_of(int tag)
{
	return (tag % 10 == 0 ? LARGE_BYTES : SMALL_BYTES) + tag;
}

/* Each thread is given the first of ROUNDS tags of its own. */
static void run_threads(void *(*body)(void *first_tag))
{
	pthread_t threads[THREADS];
	int first_tags[THREADS];

	for (int i = 0; i < THREADS; i++) {
		first_tags[i] = i * ROUNDS;
		expect(pthread_create(&threads[i], NULL, body, &first_tags[i]) == 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void *converse(void *first_tag)
{
	const int first = *(int *)first_tag;

	for (int tag = first; tag < first + ROUNDS; tag++) {
		struct inbox inbox;

		inbox_post(&inbox, len_of(tag), job.partner, tag);
		send_payload(job.partner, tag, len_of(tag));
		inbox_await(&inbox, job.partner, tag, len_of(tag));
	}
	return NULL;
}

static void threads_converse_side_by_side(void)
{
	run_threads(converse);
}

static void *compete(void *first_tag)
{
	MPI_Request sends[ROUNDS];

	for (int i = 0; i < ROUNDS; i++) {
		const int tag = *(int *)first_tag + i;

		sends[i] = start_payload(job.partner, tag, len_of(tag));
	}
	for (int i = 0; i < ROUNDS; i++) {
		MPI_Message claim;
		MPI_Status status;

		MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &claim, &status);

		const int tag = status.MPI_TAG;

		expect(tag >= 0 && tag < COUNT_OF(times_taken));
		expect(atomic_fetch_add(&times_taken[tag], 1) == 0);

		struct inbox inbox = inbox_new(len_of(tag));

		MPI_Imrecv(inbox.data, inbox.room, MPI_BYTE, &claim, &inbox.request);
		inbox_await(&inbox, job.partner, tag, len_of(tag));
	}
	MPI_Waitall(ROUNDS, sends, MPI_STATUSES_IGNORE);
	return NULL;
}

static void each_message_goes_to_one_of_the_probing_threads(void)
{
	run_threads(compete);
}

const struct job_case thread_cases[] = {
	{ JOB_CASE(threads_converse_side_by_side) },
	{ JOB_CASE(each_message_goes_to_one_of_the_probing_threads) },
	{ 0 },
};

static struct window windows[THREADS];

static void *draw_tickets(void *first_tag)
{
	MPI_Win win = windows[*(int *)first_tag / ROUNDS].win;
	const int one = 1;

	for (int i = 0; i < 2 * ROUNDS; i++) {
		int ticket;

		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, job.partner, 0, win);
		MPI_Fetch_and_op(&one, &ticket, MPI_INT, job.partner, 0, MPI_SUM, win);
		MPI_Win_unlock(job.partner, win);
		expect(ticket == i);
	}
	return NULL;
}

static void threads_use_a_window_each(void)
{
	for (int i = 0; i < THREADS; i++)
		windows[i] = window_new(WINDOW_CREATED, sizeof(int));
	run_threads(draw_tickets);
	for (int i = 0; i < THREADS; i++)
		window_free(&windows[i]);
}

const struct job_case parallel_cases[] = {
	{ JOB_CASE(threads_use_a_window_each) },
	{ 0 },
};

/* SPDX-License-Identifier: BSD-3-Clause */
/* Accumulates from all ranks at once. One that was lost, or applied twice, leaves a wrong total. */
#include <stdint.h>

#include "tests/mpi/job.h"

#define ROUNDS 50

/* Words of both widths, a type that Sluice leaves to MPI, and a run of many elements. */
struct totals {
	int64_t wide;
	uint64_t bits;
	double real;
	int32_t narrow;
	int32_t most;
	int32_t run[300];
};

static void accumulate_to(int target, const struct totals *add, MPI_Win win)
{
#define ACCUMULATE(field, count, type, op)                                                         \
	MPI_Accumulate(&add->field, count, type, target, offsetof(struct totals, field), count,    \
		       type, op, win)

	ACCUMULATE(wide, 1, MPI_INT64_T, MPI_SUM);
	ACCUMULATE(bits, 1, MPI_UINT64_T, MPI_BXOR);
	ACCUMULATE(real, 1, MPI_DOUBLE, MPI_SUM);
	ACCUMULATE(narrow, 1, MPI_INT32_T, MPI_SUM);
	ACCUMULATE(most, 1, MPI_INT32_T, MPI_MAX);
	ACCUMULATE(run, COUNT_OF(add->run), MPI_INT32_T, MPI_SUM);
	MPI_Win_flush_local(target, win);
}

static void accumulates_add_up(void)
{
	const int rounds = 5, count = rounds * job.ranks;
	struct window window = window_new(WINDOW_CREATED, sizeof(struct totals));
	struct totals add = { .wide = INT64_C(3) << 31, .real = 0.5, .narrow = -1 }, got;

	add.bits = UINT64_C(1) << (63 - job.rank);
	for (int i = 0; i < COUNT_OF(add.run); i++)
		add.run[i] = i;
	MPI_Win_lock_all(0, window.win);
	for (int i = 0; i < count; i++) {
		add.most = job.rank + i / job.ranks - 2;
		accumulate_to(i % job.ranks, &add, window.win);
	}
	MPI_Win_unlock_all(window.win);

	window_read(&window, &got, sizeof(got));
	expect(got.wide == count * add.wide && got.narrow == -count && got.real == count * 0.5);
	expect(got.bits == ~(UINT64_MAX >> job.ranks));
	expect(got.most == job.ranks - 1 + rounds - 1 - 2);
	for (int i = 0; i < COUNT_OF(got.run); i++)
		expect(got.run[i] == count * i);
	window_free(&window);
}

static void each_ticket_is_drawn_once(void)
{
	struct window window = window_for_one_op(WINDOW_ALLOCATED, sizeof(int64_t));
	int drawn[ROUNDS * MAX_RANKS] = { 0 };
	const int64_t one = 1;
	int64_t ticket;

	MPI_Win_lock_all(0, window.win);
	for (int i = 0; i < ROUNDS; i++) {
		MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 0, MPI_SUM, window.win);
		MPI_Win_flush(0, window.win);
		expect(ticket >= 0 && ticket < ROUNDS * job.ranks);
		drawn[ticket]++;
	}
	MPI_Win_unlock_all(window.win);
	MPI_Allreduce(MPI_IN_PLACE, drawn, COUNT_OF(drawn), MPI_INT, MPI_SUM, WORLD);
	for (int i = 0; i < ROUNDS * job.ranks; i++)
		expect(drawn[i] == 1);
	window_free(&window);
}

static void compare_and_swap_counts(void)
{
	struct window window = window_for_one_op(WINDOW_CREATED, sizeof(int32_t));
	const int target = job.ranks - 1;
	int32_t seen = 0;

	MPI_Win_lock_all(0, window.win);
	for (int wins = 0; wins < ROUNDS;) {
		const int32_t guess = seen, next = guess + 1;

		MPI_Compare_and_swap(&next, &guess, &seen, MPI_INT32_T, target, 0, window.win);
		MPI_Win_flush(target, window.win);
		expect(seen >= guess);
		wins += seen == guess;
	}
	MPI_Win_unlock_all(window.win);
	window_read(&window, &seen, sizeof(seen));
	expect(seen == (job.rank == target ? ROUNDS * job.ranks : 0));
	window_free(&window);
}

/* MPI promises that accumulates from one rank to one place take effect in order. */
static void swaps_keep_their_order(void)
{
	struct window window = window_for_one_op(WINDOW_CREATED, sizeof(int64_t));
	int64_t values[ROUNDS], before[ROUNDS];

	MPI_Win_lock(MPI_LOCK_SHARED, job.partner, 0, window.win);
	for (int i = 0; i < ROUNDS; i++) {
		values[i] = i + 1;
		MPI_Get_accumulate(&values[i], 1, MPI_INT64_T, &before[i], 1, MPI_INT64_T,
				   job.partner, 0, 1, MPI_INT64_T, MPI_REPLACE, window.win);
	}
	MPI_Win_unlock(job.partner, window.win);
	for (int i = 0; i < ROUNDS; i++)
		expect(before[i] == i);
	window_free(&window);
}

const struct job_case accumulate_cases[] = {
	{ JOB_CASE(accumulates_add_up) },
	{ JOB_CASE(each_ticket_is_drawn_once) },
	{ JOB_CASE(compare_and_swap_counts) },
	{ JOB_CASE(swaps_keep_their_order) },
	{ 0 },
};

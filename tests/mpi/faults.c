/* SPDX-License-Identifier: BSD-3-Clause */
/* Correct MPI programs that a transport with credits and timeouts could hang or fail. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/mpi/job.h"

#define FLOOD 100000
#define BATCH 100
/* Three times the peer timeout that run.sh sets for these cases. */
#define ABSENCE_US 1500000
#define ABSENTEE   1
/* Longer than the default peer timeout. */
#define STOP_S 13

static int sender_of(int tag)
{
	return 1 + tag % (job.ranks - 1);
}

/* In batches, since a message that waits at its sender takes a round trip to fetch. */
static void receive_in_reverse(int len)
{
	struct inbox inboxes[BATCH];

	for (int last = FLOOD - 1; last >= 0; last -= BATCH) {
		for (int i = 0; i < BATCH; i++)
			inbox_post(&inboxes[i], len, sender_of(last - i), last - i);
		for (int i = 0; i < BATCH; i++)
			inbox_await(&inboxes[i], sender_of(last - i), last - i, len);
	}
}

/* The other ranks share the sending, and rank 0 wants each one's last message first. */
static void flood_in_reverse(int len)
{
	static MPI_Request sends[FLOOD];
	int count = 0;

	for (int tag = 0; tag < FLOOD; tag++)
		if (sender_of(tag) == job.rank)
			sends[count++] = start_payload(0, tag, len);
	if (job.rank == 0)
		receive_in_reverse(len);
	MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
}

static void tiny_sends_are_received_in_reverse(void)
{
	flood_in_reverse(8);
}

/* 51 MB, where the eager space is 32 MiB. */
static void sends_beyond_the_eager_space_are_received_in_reverse(void)
{
	flood_in_reverse(512);
}

const struct job_case reverse_cases[] = {
	{ JOB_CASE(tiny_sends_are_received_in_reverse) },
	{ JOB_CASE(sends_beyond_the_eager_space_are_received_in_reverse) },
	{ 0 },
};

static void call_on_the_absentee(void)
{
	if (job.rank != ABSENTEE) {
		send_payload(ABSENTEE, 0, SMALL_BYTES);
		send_payload(ABSENTEE, 1, LARGE_BYTES);
		receive_payload(ABSENTEE, 2, LARGE_BYTES);
		return;
	}
	usleep(ABSENCE_US);
	for (int rank = 0; rank < job.ranks; rank++) {
		if (rank == ABSENTEE)
			continue;
		receive_payload(rank, 0, SMALL_BYTES);
		receive_payload(rank, 1, LARGE_BYTES);
		send_payload(rank, 2, LARGE_BYTES);
	}
}

/* Only as the job's first case, since MPI_Init() sends nothing. */
static void a_rank_is_absent_before_its_first_contact(void)
{
	call_on_the_absentee();
}

static void a_rank_is_absent_with_transfers_under_way(void)
{
	MPI_Request send = start_payload(job.partner, 3, 1 << 20);
	struct inbox inbox;

	inbox_post(&inbox, 1 << 20, job.partner, 3);
	call_on_the_absentee();
	inbox_await(&inbox, job.partner, 3, 1 << 20);
	MPI_Wait(&send, MPI_STATUS_IGNORE);
}

const struct job_case absent_cases[] = {
	{ JOB_CASE(a_rank_is_absent_before_its_first_contact) },
	{ JOB_CASE(a_rank_is_absent_with_transfers_under_way) },
	{ 0 },
};

/* As by a debugger, so that the provider's thread stops too. */
static void a_rank_is_stopped(void)
{
	pid_t waker = 0;

	call_on_the_absentee();
	if (job.rank == ABSENTEE) {
		waker = fork();
		if (waker == 0) {
			sleep(STOP_S);
			_exit(kill(getppid(), SIGCONT));
		}
		expect(waker > 0 && raise(SIGSTOP) == 0 && waitpid(waker, NULL, 0) == waker);
	}
	call_on_the_absentee();
}

const struct job_case stopped_cases[] = {
	{ JOB_CASE(a_rank_is_stopped) },
	{ 0 },
};

/* This never passes. The script hides the death from the launcher, and the other ranks must fail.
 */
static void a_rank_is_killed(void)
{
	call_on_the_absentee();
	MPI_Barrier(WORLD);
	if (job.rank == ABSENTEE)
		(void)raise(SIGKILL);
	call_on_the_absentee();
}

const struct job_case killed_cases[] = {
	{ JOB_CASE(a_rank_is_killed) },
	{ 0 },
};

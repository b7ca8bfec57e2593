/* SPDX-License-Identifier: BSD-3-Clause */
/* Which receive gets which message: order, wildcards, probes and cancellation. */
#include "tests/mpi/job.h"

#define TRAIN 24

/* Large messages among small ones, which could overtake them. No two have one length. */
static int train_len(int i)
{
	return (i % 4 == 0 ? LARGE_BYTES : SMALL_BYTES) - i % SMALL_BYTES;
}

static void start_train(MPI_Request *sends, int to)
{
	for (int i = 0; i < TRAIN; i++)
		sends[i] = start_payload(to, i, train_len(i));
}

static void messages_of_one_tag_match_in_order(void)
{
	MPI_Request sends[TRAIN];

	for (int i = 0; i < TRAIN; i++)
		sends[i] = start_payload(job.partner, 7, train_len(i));
	meet_partner();
	for (int i = 0; i < TRAIN; i++)
		receive_payload(job.partner, 7, train_len(i));
	MPI_Waitall(TRAIN, sends, MPI_STATUSES_IGNORE);
}

/* The receives differ in their wildcards, and each message fits several. */
static void the_oldest_receive_wins(void)
{
	struct inbox inboxes[TRAIN];

	for (int i = 0; i < TRAIN; i++)
		inbox_post(&inboxes[i], LARGE_BYTES, i % 2 ? job.partner : MPI_ANY_SOURCE,
			   i % 3 ? 7 : MPI_ANY_TAG);
	MPI_Barrier(WORLD);
	for (int i = 0; i < TRAIN; i++)
		send_payload(job.partner, 7, train_len(i));
	for (int i = 0; i < TRAIN; i++)
		inbox_await(&inboxes[i], job.partner, 7, train_len(i));
}

static void a_receive_picks_its_source(void)
{
	MPI_Request sends[MAX_RANKS];

	for (int to = 0; to < job.ranks; to++)
		sends[to] = start_payload(to, 7, SMALL_BYTES);
	MPI_Barrier(WORLD);
	for (int source = job.ranks - 1; source >= 0; source--)
		receive_payload(source, 7, SMALL_BYTES);
	MPI_Waitall(job.ranks, sends, MPI_STATUSES_IGNORE);
}

static void any_source_keeps_each_senders_order(void)
{
	MPI_Request sends[TRAIN];
	int next[MAX_RANKS] = { 0 };

	start_train(sends, 0);
	for (int left = job.rank == 0 ? job.ranks * TRAIN : 0; left > 0; left--) {
		struct inbox inbox;
		MPI_Status status;

		inbox_post(&inbox, LARGE_BYTES, MPI_ANY_SOURCE, MPI_ANY_TAG);
		MPI_Wait(&inbox.request, &status);

		const int source = status.MPI_SOURCE;

		expect(source >= 0 && source < job.ranks);

		const int i = next[source]++;

		expect_status(&status, source, i, train_len(i));
		inbox_close(&inbox, source, i, train_len(i));
	}
	MPI_Waitall(TRAIN, sends, MPI_STATUSES_IGNORE);
}

static bool is_waiting(int tag, MPI_Comm comm)
{
	int found;

	MPI_Iprobe(MPI_ANY_SOURCE, tag, comm, &found, MPI_STATUS_IGNORE);
	return found;
}

static void communicators_keep_their_messages_apart(void)
{
	MPI_Comm other;

	MPI_Comm_dup(WORLD, &other);

	MPI_Request send = start_payload(job.partner, 7, SMALL_BYTES);

	meet_partner();
	expect(is_waiting(7, WORLD) && !is_waiting(MPI_ANY_TAG, other));
	receive_payload(job.partner, 7, SMALL_BYTES);
	MPI_Wait(&send, MPI_STATUS_IGNORE);
	MPI_Comm_free(&other);
}

static void a_probe_describes_a_message_and_leaves_it(void)
{
	MPI_Request sends[TRAIN];
	MPI_Status status;

	start_train(sends, job.partner);
	MPI_Probe(job.partner, TRAIN - 1, WORLD, &status);
	expect_status(&status, job.partner, TRAIN - 1, train_len(TRAIN - 1));
	expect(!is_waiting(TRAIN, WORLD));
	for (int i = 0; i < TRAIN; i++) {
		MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
		expect_status(&status, job.partner, i, train_len(i));
		receive_payload(job.partner, i, train_len(i));
	}
	expect(!is_waiting(MPI_ANY_TAG, WORLD));
	MPI_Waitall(TRAIN, sends, MPI_STATUSES_IGNORE);
}

static void a_matched_probe_takes_its_message_aside(void)
{
	MPI_Request sends[TRAIN];
	MPI_Message claims[TRAIN];
	MPI_Status status;

	start_train(sends, job.partner);
	for (int i = 0; i < TRAIN; i++) {
		MPI_Mprobe(i % 2 ? job.partner : MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &claims[i],
			   &status);
		expect_status(&status, job.partner, i, train_len(i));
		expect(!is_waiting(i, WORLD));
	}
	for (int i = TRAIN - 1; i >= 0; i--) {
		struct inbox inbox = inbox_new(LARGE_BYTES);

		MPI_Imrecv(inbox.data, inbox.room, MPI_BYTE, &claims[i], &inbox.request);
		inbox_await(&inbox, job.partner, i, train_len(i));
	}
	MPI_Waitall(TRAIN, sends, MPI_STATUSES_IGNORE);
}

static bool cancel(struct inbox *inbox)
{
	MPI_Status status;
	int cancelled;

	MPI_Cancel(&inbox->request);
	MPI_Wait(&inbox->request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	return cancelled;
}

static void a_cancelled_receive_gives_way_to_the_next(void)
{
	struct inbox directed, wild, kept;

	inbox_post(&directed, SMALL_BYTES, job.partner, 7);
	inbox_post(&wild, SMALL_BYTES, MPI_ANY_SOURCE, 7);
	inbox_post(&kept, SMALL_BYTES, job.partner, 7);
	expect(cancel(&wild));
	expect(cancel(&directed));
	meet_partner();
	send_payload(job.partner, 7, SMALL_BYTES);
	inbox_await(&kept, job.partner, 7, SMALL_BYTES);
	inbox_close(&directed, job.partner, 7, 0);
	inbox_close(&wild, job.partner, 7, 0);
}

static void a_matched_receive_cannot_be_cancelled(void)
{
	MPI_Request send = start_payload(job.partner, 7, LARGE_BYTES);
	struct inbox inbox;

	meet_partner();
	inbox_post(&inbox, LARGE_BYTES, job.partner, 7);
	expect(!cancel(&inbox));
	inbox_close(&inbox, job.partner, 7, LARGE_BYTES);
	MPI_Wait(&send, MPI_STATUS_IGNORE);
}

const struct job_case matching_cases[] = {
	{ JOB_CASE(messages_of_one_tag_match_in_order) },
	{ JOB_CASE(the_oldest_receive_wins) },
	{ JOB_CASE(a_receive_picks_its_source) },
	{ JOB_CASE(any_source_keeps_each_senders_order) },
	{ JOB_CASE(communicators_keep_their_messages_apart) },
	{ JOB_CASE(a_probe_describes_a_message_and_leaves_it) },
	{ JOB_CASE(a_matched_probe_takes_its_message_aside) },
	{ JOB_CASE(a_cancelled_receive_gives_way_to_the_next) },
	{ JOB_CASE(a_matched_receive_cannot_be_cancelled) },
	{ 0 },
};

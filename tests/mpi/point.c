/* SPDX-License-Identifier: BSD-3-Clause */
/* Point to point: sizes, send modes and truncation. */
#include <string.h>

#include "tests/mpi/job.h"

static const int both_sizes[] = { SMALL_BYTES, LARGE_BYTES };

static void there_and_back(int len)
{
	if (job.leads)
		send_payload(job.partner, len, len);
	receive_payload(job.partner, len, len);
	if (!job.leads)
		send_payload(job.partner, len, len);
}

/* Each way at once, with the message there before its receive. */
static void cross_unexpected(int len)
{
	MPI_Request send = start_payload(job.partner, len, len);

	meet_partner();
	receive_payload(job.partner, len, len);
	MPI_Wait(&send, MPI_STATUS_IGNORE);
}

/* The same with the receive first, and larger than it need be. */
static void cross_expected(int len)
{
	struct inbox inbox;

	inbox_post(&inbox, len + 100, job.partner, len);
	meet_partner();
	send_payload(job.partner, len, len);
	inbox_await(&inbox, job.partner, len, len);
}

static void carry(int len)
{
	there_and_back(len);
	cross_unexpected(len);
	cross_expected(len);
}

/* The inject and eager limits are among these. */
static void sizes_around_each_power_of_two_arrive(void)
{
	for (int power = 1; power <= 256 << 10; power *= 2)
		for (int len = power - 1; len <= power + 1; len++)
			carry(len);
}

static void sizes_around_an_ethernet_frame_arrive(void)
{
	for (int len = 1380; len <= 1480; len++)
		there_and_back(len);
}

static void megabytes_arrive(void)
{
	carry((3 << 20) + 1);
}

static void a_rank_sends_to_itself(void)
{
	for (int i = 0; i < COUNT_OF(both_sizes); i++) {
		MPI_Request send = start_payload(job.rank, i, both_sizes[i]);

		receive_payload(job.rank, i, both_sizes[i]);
		MPI_Wait(&send, MPI_STATUS_IGNORE);
	}
}

static void a_buffer_is_free_once_its_send_returns(void)
{
	for (int len = 16; len <= 1 << 20; len *= 4) {
		struct inbox inbox, scratch = inbox_new(len);

		inbox_post(&inbox, len, job.partner, len);
		memcpy(scratch.data, payload(job.rank, len), len);
		MPI_Send(scratch.data, len, MPI_BYTE, job.partner, len, WORLD);
		memcpy(scratch.data, payload(job.rank, 0), len);
		inbox_await(&inbox, job.partner, len, len);
		inbox_close(&scratch, job.rank, 0, len);
	}
}

static void a_synchronous_send_waits_for_its_receive(void)
{
	for (int i = 0; i < COUNT_OF(both_sizes); i++) {
		MPI_Request send;
		int done;

		MPI_Issend(payload(job.rank, i), both_sizes[i], MPI_BYTE, job.partner, i, WORLD,
			   &send);
		meet_partner();
		meet_partner();
		MPI_Test(&send, &done, MPI_STATUS_IGNORE);
		expect(!done);
		meet_partner();
		receive_payload(job.partner, i, both_sizes[i]);
		MPI_Wait(&send, MPI_STATUS_IGNORE);
	}
}

/* MPI does not promise this, but old programs count on it. */
static void both_send_before_they_receive(void)
{
	for (int len = 4096; len <= 65536; len *= 2) {
		send_payload(job.partner, len, len);
		receive_payload(job.partner, len, len);
	}
}

static void truncate_to(int room, int len, bool receive_first)
{
	struct inbox inbox;
	MPI_Status status;
	int class;

	if (receive_first) {
		inbox_post(&inbox, room, job.partner, len);
		meet_partner();
	}

	MPI_Request send = start_payload(job.partner, len, len);

	if (!receive_first) {
		meet_partner();
		inbox_post(&inbox, room, job.partner, len);
	}
	MPI_Error_class(MPI_Wait(&inbox.request, &status), &class);
	expect(class == MPI_ERR_TRUNCATE);
	expect(status.MPI_SOURCE == job.partner && status.MPI_TAG == len);
	inbox_close(&inbox, job.partner, len, room);
	expect(MPI_Wait(&send, MPI_STATUS_IGNORE) == MPI_SUCCESS);
}

static void truncation_fails_that_receive_alone(void)
{
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	for (int i = 0; i < COUNT_OF(both_sizes); i++) {
		const int len = both_sizes[i], rooms[] = { 0, 10, len - 1 };

		for (int j = 0; j < COUNT_OF(rooms); j++) {
			truncate_to(rooms[j], len, true);
			truncate_to(rooms[j], len, false);
		}
	}
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
	there_and_back(LARGE_BYTES);
}

const struct job_case point_cases[] = {
	{ JOB_CASE(sizes_around_each_power_of_two_arrive) },
	{ JOB_CASE(sizes_around_an_ethernet_frame_arrive) },
	{ JOB_CASE(megabytes_arrive) },
	{ JOB_CASE(a_rank_sends_to_itself) },
	{ JOB_CASE(a_buffer_is_free_once_its_send_returns) },
	{ JOB_CASE(a_synchronous_send_waits_for_its_receive) },
	{ JOB_CASE(both_send_before_they_receive) },
	{ JOB_CASE(truncation_fails_that_receive_alone) },
	{ 0 },
};

/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages whose every byte the receiver can check. Each is a window on one tape of noise. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tests/mpi/job.h"

#define WINDOWS	    (1 << 21)
#define GUARD_BYTES 64
#define UNTOUCHED   0xa5
#define MEETING_TAG 1000000

static uint32_t tape[(WINDOWS + MAX_BYTES) / sizeof(uint32_t)];

void payload_init(void)
{
	uint64_t state = 1;

	for (int i = 0; i < COUNT_OF(tape); i++) {
		state = state * 6364136223846793005u + 1;
		tape[i] = state >> 32;
	}
}

const unsigned char *payload(int source, int tag)
{
	return (const unsigned char *)tape + (tag + source * (WINDOWS / MAX_RANKS)) % WINDOWS;
}

void send_payload(int to, int tag, int len)
{
	MPI_Send(payload(job.rank, tag), len, MPI_BYTE, to, tag, WORLD);
}

MPI_Request start_payload(int to, int tag, int len)
{
	MPI_Request request;

	MPI_Isend(payload(job.rank, tag), len, MPI_BYTE, to, tag, WORLD, &request);
	return request;
}

struct inbox inbox_new(int room)
{
	unsigned char *data = malloc(room + GUARD_BYTES);

	expect(data);
	memset(data, UNTOUCHED, room + GUARD_BYTES);
	return (struct inbox){ .data = data, .room = room, .request = MPI_REQUEST_NULL };
}

void inbox_post(struct inbox *inbox, int room, int source, int tag)
{
	*inbox = inbox_new(room);
	MPI_Irecv(inbox->data, room, MPI_BYTE, source, tag, WORLD, &inbox->request);
}

void inbox_close(struct inbox *inbox, int source, int tag, int len)
{
	expect(memcmp(inbox->data, payload(source, tag), len) == 0);
	for (int i = len; i < inbox->room + GUARD_BYTES; i++)
		expect(inbox->data[i] == UNTOUCHED);
	free(inbox->data);
}

void inbox_await(struct inbox *inbox, int source, int tag, int len)
{
	MPI_Status status;

	MPI_Wait(&inbox->request, &status);
	expect_status(&status, source, tag, len);
	inbox_close(inbox, source, tag, len);
}

void expect_status(const MPI_Status *status, int source, int tag, int len)
{
	int count;

	MPI_Get_count(status, MPI_BYTE, &count);
	expect(status->MPI_SOURCE == source);
	expect(status->MPI_TAG == tag);
	expect(count == len);
}

void receive_payload(int source, int tag, int len)
{
	struct inbox inbox;

	inbox_post(&inbox, len, source, tag);
	inbox_await(&inbox, source, tag, len);
}

void meet_partner(void)
{
	MPI_Sendrecv(NULL, 0, MPI_BYTE, job.partner, MEETING_TAG, NULL, 0, MPI_BYTE, job.partner,
		     MEETING_TAG, WORLD, MPI_STATUS_IGNORE);
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the cases of the MPI test program share. They use MPI alone, so they hold on any transport.
 * Every rank runs each case, and there is an even number of ranks.
 */
#ifndef TESTS_MPI_JOB_H
#define TESTS_MPI_JOB_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#define WORLD	  MPI_COMM_WORLD
#define MAX_RANKS 16
#define MAX_BYTES (8 << 20)
/* Far to either side of any eager limit. */
#define SMALL_BYTES 24
#define LARGE_BYTES 200003

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

struct job {
	int rank;
	int ranks;
	int partner; /* ranks pair off; with two hosts, across them */
	bool leads;  /* true for one of each pair */
};

extern struct job job;

/* A list of these ends with a null name. */
struct job_case {
	const char *name;
	void (*run)(void);
};

#define JOB_CASE(function) .name = #function, .run = (function)

extern const struct job_case point_cases[], matching_cases[], collective_cases[], thread_cases[],
	reverse_cases[], absent_cases[], stopped_cases[], killed_cases[], window_cases[],
	passive_cases[], parallel_cases[], dynamic_cases[], accumulate_cases[];

_Noreturn void job_fail(const char *file, int line, const char *condition);

#define expect(condition) ((condition) ? (void)0 : job_fail(__FILE__, __LINE__, #condition))

void payload_init(void);
/* Up to MAX_BYTES of noise, the same on every rank. Each sender and tag has its own. */
const unsigned char *payload(int source, int tag);

/* Send that much of our payload for @tag. */
void send_payload(int to, int tag, int len);
MPI_Request start_payload(int to, int tag, int len);

/* A receive buffer that shows any byte written beyond the message. */
struct inbox {
	unsigned char *data;
	int room;
	MPI_Request request;
};

struct inbox inbox_new(int room);
void inbox_post(struct inbox *inbox, int room, int source, int tag);
/* Check that it holds the first @len bytes of that payload and nothing else, and free it. */
void inbox_close(struct inbox *inbox, int source, int tag, int len);
/* Wait for the posted receive, check its status, and close it. */
void inbox_await(struct inbox *inbox, int source, int tag, int len);

void expect_status(const MPI_Status *status, int source, int tag, int len);
/* Receive exactly that message, and check it. */
void receive_payload(int source, int tag, int len);

/* Returns once the partner has called it too. All that it started before can then be matched. */
void meet_partner(void);

struct window {
	enum window_kind {
		WINDOW_CREATED,
		WINDOW_ALLOCATED
	} kind;
	void *base;
	MPI_Win win;
};

/* All ranks call each of these. A new window is all zeros. */
struct window window_new(enum window_kind kind, int bytes);
/* With the hints without which MPICH makes messages of all accumulates. */
struct window window_for_one_op(enum window_kind kind, int bytes);
/* Copy the start of our own, once every rank has ended its epochs. */
void window_read(const struct window *window, void *to, int bytes);
void window_free(struct window *window);

#endif

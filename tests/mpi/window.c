/* SPDX-License-Identifier: BSD-3-Clause */
/* Windows, puts and gets, under each of MPI's ways to synchronize them. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/mpi/job.h"

#define ROUNDS	    20
#define COMPUTING_S 20

static const int sizes[] = { 1, 8, 3000, 8193, LARGE_BYTES };

static struct window window_make(enum window_kind kind, int bytes, bool has_one_op)
{
	struct window window = { .kind = kind };
	MPI_Info info;

	MPI_Info_create(&info);
	if (has_one_op) {
		MPI_Info_set(info, "accumulate_ops", "same_op");
		MPI_Info_set(info, "disable_shm_accumulate", "true");
	}
	if (kind == WINDOW_ALLOCATED) {
		MPI_Win_allocate(bytes, 1, info, WORLD, &window.base, &window.win);
	} else {
		window.base = malloc(bytes);
		expect(window.base);
		MPI_Win_create(window.base, bytes, 1, info, WORLD, &window.win);
	}
	MPI_Info_free(&info);
	memset(window.base, 0, bytes);
	MPI_Barrier(WORLD);
	return window;
}

struct window window_new(enum window_kind kind, int bytes)
{
	return window_make(kind, bytes, false);
}

struct window window_for_one_op(enum window_kind kind, int bytes)
{
	return window_make(kind, bytes, true);
}

void window_read(const struct window *window, void *to, int bytes)
{
	MPI_Barrier(WORLD);
	MPI_Win_lock(MPI_LOCK_SHARED, job.rank, 0, window->win);
	memcpy(to, window->base, bytes);
	MPI_Win_unlock(job.rank, window->win);
}

void window_free(struct window *window)
{
	MPI_Win_free(&window->win);
	if (window->kind == WINDOW_CREATED)
		free(window->base);
}

/* Each rank has a slot in every window, which it fills and then reads back. */
static void exchange_between_fences(enum window_kind kind, int len)
{
	struct window window = window_new(kind, job.ranks * len);
	const unsigned char *slots = window.base;
	struct inbox inboxes[MAX_RANKS];

	MPI_Win_fence(0, window.win);
	for (int rank = 0; rank < job.ranks; rank++)
		MPI_Put(payload(job.rank, rank), len, MPI_BYTE, rank, job.rank * len, len, MPI_BYTE,
			window.win);
	MPI_Win_fence(0, window.win);
	for (int rank = 0; rank < job.ranks; rank++) {
		expect(memcmp(slots + rank * len, payload(rank, job.rank), len) == 0);
		inboxes[rank] = inbox_new(len);
		MPI_Get(inboxes[rank].data, len, MPI_BYTE, rank, job.rank * len, len, MPI_BYTE,
			window.win);
	}
	MPI_Win_fence(0, window.win);
	for (int rank = 0; rank < job.ranks; rank++)
		inbox_close(&inboxes[rank], job.rank, rank, len);
	window_free(&window);
}

static void puts_and_gets_between_fences(void)
{
	for (int i = 0; i < COUNT_OF(sizes); i++) {
		exchange_between_fences(WINDOW_CREATED, sizes[i]);
		exchange_between_fences(WINDOW_ALLOCATED, sizes[i]);
	}
}

static void a_strided_put_in_a_posted_epoch(void)
{
	enum {
		BLOCKS = 100,
		BLOCK_BYTES = 24,
		STRIDE_BYTES = 40
	};
	static const unsigned char gap[STRIDE_BYTES - BLOCK_BYTES];
	struct window window = window_new(WINDOW_CREATED, BLOCKS * STRIDE_BYTES);
	MPI_Group world, group;
	MPI_Datatype strided;

	MPI_Type_vector(BLOCKS, BLOCK_BYTES, STRIDE_BYTES, MPI_BYTE, &strided);
	MPI_Type_commit(&strided);
	MPI_Comm_group(WORLD, &world);
	MPI_Group_incl(world, 1, &job.partner, &group);
	MPI_Win_post(group, 0, window.win);
	MPI_Win_start(group, 0, window.win);
	MPI_Put(payload(job.rank, 0), BLOCKS * BLOCK_BYTES, MPI_BYTE, job.partner, 0, 1, strided,
		window.win);
	MPI_Win_complete(window.win);
	MPI_Win_wait(window.win);
	for (int i = 0; i < BLOCKS; i++) {
		const unsigned char *block = (unsigned char *)window.base + i * STRIDE_BYTES;

		expect(memcmp(block, payload(job.partner, 0) + i * BLOCK_BYTES, BLOCK_BYTES) == 0);
		expect(memcmp(block + BLOCK_BYTES, gap, sizeof(gap)) == 0);
	}
	MPI_Group_free(&group);
	MPI_Group_free(&world);
	MPI_Type_free(&strided);
	window_free(&window);
}

/* A get and a put make an increment only if the lock keeps the other ranks out. */
static void an_exclusive_lock_excludes(void)
{
	struct window window = window_new(WINDOW_CREATED, sizeof(int));
	int count;

	for (int i = 0; i < ROUNDS * job.ranks; i++) {
		const int target = i % job.ranks;

		MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.win);
		MPI_Get(&count, 1, MPI_INT, target, 0, 1, MPI_INT, window.win);
		MPI_Win_flush(target, window.win);
		count++;
		MPI_Put(&count, 1, MPI_INT, target, 0, 1, MPI_INT, window.win);
		MPI_Win_unlock(target, window.win);
	}
	window_read(&window, &count, sizeof(count));
	expect(count == ROUNDS * job.ranks);
	window_free(&window);
}

/* What a flush has returned for is at its target, however the target comes to hear of that. */
static void a_flush_means_that_the_data_is_there(void)
{
	struct window window = window_new(WINDOW_ALLOCATED, LARGE_BYTES);

	MPI_Win_lock_all(0, window.win);
	for (int i = 0; i < ROUNDS; i++) {
		const int len = sizes[i % COUNT_OF(sizes)];

		MPI_Put(payload(job.rank, i), len, MPI_BYTE, job.partner, 0, len, MPI_BYTE,
			window.win);
		MPI_Win_flush(job.partner, window.win);
		MPI_Barrier(WORLD);
		MPI_Win_sync(window.win);
		expect(memcmp(window.base, payload(job.partner, i), len) == 0);
		MPI_Barrier(WORLD);
	}
	MPI_Win_unlock_all(window.win);
	window_free(&window);
}

const struct job_case window_cases[] = {
	{ JOB_CASE(puts_and_gets_between_fences) },
	{ JOB_CASE(a_strided_put_in_a_posted_epoch) },
	{ JOB_CASE(an_exclusive_lock_excludes) },
	{ JOB_CASE(a_flush_means_that_the_data_is_there) },
	{ 0 },
};

/* The target calls nothing of MPI's until it has seen the last byte arrive, after the rest. */
static void a_target_is_served_while_it_computes(void)
{
	struct window window = window_new(WINDOW_CREATED, LARGE_BYTES + 1);
	const atomic_char *flag = (atomic_char *)window.base + LARGE_BYTES;
	const time_t deadline = time(NULL) + COMPUTING_S;

	MPI_Win_lock_all(MPI_MODE_NOCHECK, window.win);
	MPI_Barrier(WORLD);
	if (job.leads) {
		struct inbox inbox = inbox_new(LARGE_BYTES);

		MPI_Put(payload(job.rank, 0), LARGE_BYTES, MPI_BYTE, job.partner, 0, LARGE_BYTES,
			MPI_BYTE, window.win);
		MPI_Win_flush(job.partner, window.win);
		MPI_Get(inbox.data, LARGE_BYTES, MPI_BYTE, job.partner, 0, LARGE_BYTES, MPI_BYTE,
			window.win);
		MPI_Win_flush(job.partner, window.win);
		inbox_close(&inbox, job.rank, 0, LARGE_BYTES);
		MPI_Put("!", 1, MPI_BYTE, job.partner, LARGE_BYTES, 1, MPI_BYTE, window.win);
	} else {
		while (*flag == 0)
			expect(time(NULL) < deadline);
		expect(memcmp(window.base, payload(job.partner, 0), LARGE_BYTES) == 0);
	}
	MPI_Win_unlock_all(window.win);
	window_free(&window);
}

const struct job_case passive_cases[] = {
	{ JOB_CASE(a_target_is_served_while_it_computes) },
	{ 0 },
};

static void memory_is_attached_to_a_window(void)
{
	struct inbox inbox = inbox_new(LARGE_BYTES);
	MPI_Aint ours, theirs;
	MPI_Win win;

	MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
	MPI_Win_attach(win, inbox.data, LARGE_BYTES);
	MPI_Get_address(inbox.data, &ours);
	MPI_Sendrecv(&ours, 1, MPI_AINT, job.partner, 0, &theirs, 1, MPI_AINT, job.partner, 0,
		     WORLD, MPI_STATUS_IGNORE);
	MPI_Win_fence(0, win);
	MPI_Put(payload(job.rank, 0), LARGE_BYTES, MPI_BYTE, job.partner, theirs, LARGE_BYTES,
		MPI_BYTE, win);
	MPI_Win_fence(0, win);
	MPI_Win_detach(win, inbox.data);
	MPI_Win_free(&win);
	inbox_close(&inbox, job.partner, 0, LARGE_BYTES);
}

const struct job_case dynamic_cases[] = {
	{ JOB_CASE(memory_is_attached_to_a_window) },
	{ 0 },
};

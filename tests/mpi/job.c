/* SPDX-License-Identifier: BSD-3-Clause */
/* mpirun ... job GROUP...: run those groups of cases in order. The first failure aborts the job. */
#include "tests/mpi/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct job job;

static const struct group {
	const char *name;
	const struct job_case *cases;
	int thread_level;
} groups[] = {
	{ "point", point_cases, MPI_THREAD_SINGLE },
	{ "matching", matching_cases, MPI_THREAD_SINGLE },
	{ "collectives", collective_cases, MPI_THREAD_SINGLE },
	{ "threads", thread_cases, MPI_THREAD_MULTIPLE },
	{ "reverse", reverse_cases, MPI_THREAD_SINGLE },
	{ "absent", absent_cases, MPI_THREAD_SINGLE },
	{ "stopped", stopped_cases, MPI_THREAD_SINGLE },
	{ "killed", killed_cases, MPI_THREAD_SINGLE },
	{ "windows", window_cases, MPI_THREAD_SINGLE },
	{ "passive", passive_cases, MPI_THREAD_SINGLE },
	{ "dynamic", dynamic_cases, MPI_THREAD_SINGLE },
	{ "parallel", parallel_cases, MPI_THREAD_MULTIPLE },
	{ "accumulates", accumulate_cases, MPI_THREAD_SINGLE },
};

static const char *running = "start";

void job_fail(const char *file, int line, const char *condition)
{
	(void)fprintf(stderr, "%s:%d: rank %d, %s: expected %s\n", file, line, job.rank, running,
		      condition);
	_Exit(EXIT_FAILURE);
}

static const struct group *group_find(const char *name)
{
	for (int i = 0; i < COUNT_OF(groups); i++)
		if (strcmp(groups[i].name, name) == 0)
			return &groups[i];
	job_fail(__FILE__, __LINE__, "the name of a group");
}

static void group_run(const struct group *group)
{
	for (const struct job_case *c = group->cases; c->name; c++) {
		const double start_s = MPI_Wtime();

		running = c->name;
		c->run();
		/* Keeps this case's wildcards from the next one's messages. */
		MPI_Barrier(WORLD);
		if (job.rank == 0)
			printf("ok %s (%.2f s)\n", c->name, MPI_Wtime() - start_s);
	}
}

int main(int argc, char **argv)
{
	int wanted = MPI_THREAD_SINGLE, provided;

	(void)setvbuf(stdout, NULL, _IOLBF, 0);
	expect(argc > 1);
	for (int i = 1; i < argc; i++)
		if (group_find(argv[i])->thread_level > wanted)
			wanted = group_find(argv[i])->thread_level;
	payload_init();

	MPI_Init_thread(NULL, NULL, wanted, &provided);
	MPI_Comm_rank(WORLD, &job.rank);
	MPI_Comm_size(WORLD, &job.ranks);
	expect(provided >= wanted && job.ranks % 2 == 0 && job.ranks <= MAX_RANKS);
	job.partner = (job.rank + job.ranks / 2) % job.ranks;
	job.leads = job.rank < job.partner;

	for (int i = 1; i < argc; i++)
		group_run(group_find(argv[i]));
	MPI_Finalize();
	return EXIT_SUCCESS;
}

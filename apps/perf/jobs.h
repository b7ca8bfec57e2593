/* SPDX-License-Identifier: BSD-3-Clause */
/* What a command line asks for, as a list of jobs: one test, or a suite of them. */
#ifndef SLUICE_APPS_PERF_JOBS_H
#define SLUICE_APPS_PERF_JOBS_H

#include "apps/perf/run.h"

/* Two for each size of the longest sweep. */
#define PERF_MAX_JOBS 44

#define SIZE_UNSET UINT64_MAX

/* What was asked, before the defaults. Zero stands for nothing, except in `size`. */
struct job_options {
	uint64_t size;
	uint64_t window;
	uint64_t rate;
	uint64_t peers;
	uint64_t bulk_bytes;
	uint64_t duration_ns;
	uint32_t op;
	bool no_pack;
	bool floor;
};

struct jobs {
	const char *suite; /* null for a single test */
	struct job list[PERF_MAX_JOBS];
	size_t count;
};

/* Fill @jobs for the test or suite called @name. Returns what is wrong, or null. */
const char *jobs_plan(struct jobs *jobs, const char *name, struct job_options asked);

/* Whether @asked would change any job. */
bool job_options_any(const struct job_options *asked);

/* Print a line for each test and suite. */
void jobs_help(void);

#endif

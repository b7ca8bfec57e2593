/* SPDX-License-Identifier: BSD-3-Clause */
/* The command line of `sluice perf`, and the jobs that it asks for: a test, or a suite of them. */
#ifndef SLUICE_APPS_PERF_OPTIONS_H
#define SLUICE_APPS_PERF_OPTIONS_H

#include "apps/perf/run.h"

/* Two for each size of the longest sweep. */
#define PERF_MAX_JOBS 44

struct perf_options {
	struct link_options link;
	const char *device; /* the link's, or the name of the library's default */
	struct cpus client_cpus;
	struct cpus listener_cpus;
	size_t flows;
	const char *suite; /* null for a single test */
	struct job jobs[PERF_MAX_JOBS];
	size_t job_count; /* zero with --listen */
	bool json;
	bool once;
	bool help;
};

/* False after a usage error has been reported. */
bool perf_options_parse(struct perf_options *options, int argc, char **argv);

void perf_help(void);

#endif

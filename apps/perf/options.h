/* SPDX-License-Identifier: BSD-3-Clause */
/* The command line of `sluice perf`, and the jobs that it asks for: one test, or a suite of them.
 */
#ifndef SLUICE_APPS_PERF_OPTIONS_H
#define SLUICE_APPS_PERF_OPTIONS_H

#include "apps/perf/report.h"

/* Two for each size of the longest sweep. */
#define PERF_MAX_JOBS 44

struct jobs {
	const char *suite; /* null for a single test */
	struct job list[PERF_MAX_JOBS];
	size_t count;
};

struct perf_options {
	struct link_options link;
	struct setting setting;
	struct jobs jobs; /* none with --listen */
	bool json;
	bool once;
	bool help;
};

/* False after a usage error has been reported. */
bool perf_options_parse(struct perf_options *options, int argc, char **argv);

void perf_help(void);

#endif

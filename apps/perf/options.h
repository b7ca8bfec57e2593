/* SPDX-License-Identifier: BSD-3-Clause */
/* The command line of `sluice perf`. */
#ifndef SLUICE_APPS_PERF_OPTIONS_H
#define SLUICE_APPS_PERF_OPTIONS_H

#include "apps/perf/jobs.h"
#include "apps/perf/report.h"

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

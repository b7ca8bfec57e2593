/* SPDX-License-Identifier: BSD-3-Clause */
/* Results, as text for people and as JSON for programs. docs/tools.md lists the keys. */
#ifndef SLUICE_APPS_PERF_REPORT_H
#define SLUICE_APPS_PERF_REPORT_H

#include "apps/perf/options.h"

/* The live line, on stderr. */
void report_progress(const struct run *run, double share_done);
void report_progress_clear(void);

/* Print those of @runs, one for each job, that measured anything. Returns the exit status. */
int report_print(const struct perf_options *options, const struct run *runs);

#endif

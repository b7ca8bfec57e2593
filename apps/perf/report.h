/* SPDX-License-Identifier: BSD-3-Clause */
/* Results, as text for people and as JSON for programs. docs/tools.md lists the keys. */
#ifndef SLUICE_APPS_PERF_REPORT_H
#define SLUICE_APPS_PERF_REPORT_H

#include "apps/perf/run.h"

/* Where a measurement ran. */
struct setting {
	const char *device;
	const char *to; /* null if both sides are ours */
	size_t flows;
	bool progress; /* the client has a progress thread */
	struct cpus client_cpus;
	struct cpus listener_cpus;
};

/* The live line, on stderr. */
void report_progress(const struct run *run, double share_done);
void report_progress_clear(void);

/* One run in full, or several as a table. */
void report_text(const struct setting *setting, const struct run *run);
void report_table(const struct setting *setting, const struct run *runs, size_t count);

/* One object; with the name of a @suite, the runs are in its "tests". False after a report. */
bool report_json(const struct setting *setting, const struct run *runs, size_t count,
		 const char *suite);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* The one test that has no listener: its endpoints are all in this process. */
#ifndef SLUICE_APPS_PERF_ALLTOALL_H
#define SLUICE_APPS_PERF_ALLTOALL_H

#include "apps/perf/run.h"
#include "apps/perf/workers.h"

/* As run_measure(), among all of the endpoints of @workers. False after a report. */
bool alltoall_measure(struct run *run, struct workers *workers, run_progress_fn *progress);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* The client's side of a test over several connections at once. */
#ifndef SLUICE_APPS_PERF_FLOWS_H
#define SLUICE_APPS_PERF_FLOWS_H

#include "apps/perf/run.h"
#include "apps/perf/workers.h"

/*
 * As run_measure(), over one connection to @address from each of the endpoints of @workers. The
 * first to fail ends them all. False after a report.
 */
bool flows_measure(struct run *run, struct workers *workers, const char *address,
		   run_progress_fn *progress);

#endif

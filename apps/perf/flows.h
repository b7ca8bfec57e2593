/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The client's side of the tests that have several endpoints. Each call is as run_measure(), and
 * the first session to fail ends them all. It returns false after a report that no worker started.
 */
#ifndef SLUICE_APPS_PERF_FLOWS_H
#define SLUICE_APPS_PERF_FLOWS_H

#include "apps/perf/run.h"
#include "apps/perf/workers.h"

/* Each session is one flow to the listener. */
bool flows_measure(struct run *run, struct workers *workers);

/* There is no listener, and each session connects to all the others. */
bool alltoall_measure(struct run *run, struct workers *workers);

#endif

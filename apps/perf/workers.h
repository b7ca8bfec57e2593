/* SPDX-License-Identifier: BSD-3-Clause */
/* One side's endpoints, all on one device, and the pinned lcores that poll them. */
#ifndef SLUICE_APPS_PERF_WORKERS_H
#define SLUICE_APPS_PERF_WORKERS_H

#include "apps/perf/cpus.h"
#include "apps/perf/session.h"

/* Session i belongs to lcore i % cpus.count. */
struct workers {
	struct cpus cpus;
	struct session *sessions[PERF_MAX_FLOWS];
	size_t count;
};

/* One lcore, and the sessions that it polls. */
struct worker {
	size_t index;
	struct session *sessions[PERF_MAX_FLOWS];
	size_t count;
};

/*
 * Open @count endpoints, at least one for each of @cpus. The first has the address in @link, and
 * the rest its host. False after a report.
 */
bool workers_open(struct workers *workers, const struct link_options *link, const struct cpus *cpus,
		  size_t count, const atomic_bool *stop);
void workers_close(struct workers *workers);

/* Call @work on every lcore, of which this thread is the first; or on none, after a report. */
bool workers_run(struct workers *workers, void (*work)(const struct worker *worker, void *arg),
		 void *arg);

/* Poll each of @worker's sessions once, and return the number of events. */
unsigned int worker_receive(const struct worker *worker);

/* The first failure on any of the lcores that work together. It starts as zeroes. */
struct failure {
	atomic_bool failed;
	char error[256]; /* written by whoever set `failed` */
};

/* session_pace() for a whole lcore. False once a session of any lcore has failed. */
bool worker_pace(const struct worker *worker, struct failure *failure, unsigned int work);

#endif

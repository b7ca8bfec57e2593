/* SPDX-License-Identifier: BSD-3-Clause */
/* One side's endpoints, all on one device, and the workers that poll them: each a pinned lcore. */
#ifndef SLUICE_APPS_PERF_WORKERS_H
#define SLUICE_APPS_PERF_WORKERS_H

#include "apps/perf/cpus.h"
#include "apps/perf/session.h"

/* Session i belongs to worker i % cpus.count. */
struct workers {
	struct cpus cpus;
	struct session *sessions[PERF_MAX_FLOWS];
	size_t count;
	atomic_bool failed; /* a session has, on any worker */
	char error[512];    /* the first failure, written by whoever set `failed` */
};

/* One lcore, and the sessions that it polls. */
struct worker {
	struct workers *all;
	size_t index;
	struct session *sessions[PERF_MAX_FLOWS];
	size_t count;
};

/* Whether the string @device names one of this @kind, such as "udp". */
bool device_is(const char *device, const char *kind);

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

/* After that: have each session part from its peers, as a failure if any has failed. */
void workers_leave(struct workers *workers);

/* Poll each of @worker's sessions once, and return the number of events. */
unsigned int worker_receive(const struct worker *worker);

/* session_pace() for a whole lcore. False once a session of any lcore has failed. */
bool worker_pace(const struct worker *worker, unsigned int work);

#endif

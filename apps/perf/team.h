/* SPDX-License-Identifier: BSD-3-Clause */
/* One side's endpoints, all on one device, and the pinned lcores that poll them. */
#ifndef SLUICE_APPS_PERF_TEAM_H
#define SLUICE_APPS_PERF_TEAM_H

#include "apps/perf/cpus.h"
#include "apps/perf/session.h"

/* Session i belongs to lcore i % cpus.count. */
struct team {
	struct cpus cpus;
	struct session *sessions[PERF_MAX_FLOWS];
	size_t count;
};

/* What one lcore has of a team. */
struct lane {
	size_t index;
	struct session *sessions[PERF_MAX_FLOWS];
	size_t count;
};

/*
 * Open @count endpoints, at least one for each of @cpus. The first has the address in @link, and
 * the rest its host. False after a report.
 */
bool team_open(struct team *team, const struct link_options *link, const struct cpus *cpus,
	       size_t count, const atomic_bool *stop);
void team_close(struct team *team);

/* Call @work on every lcore, of which this thread is the first; or on none, after a report. */
bool team_run(struct team *team, void (*work)(const struct lane *lane, void *arg), void *arg);

/* Poll each of @lane's sessions once, and return the number of events. */
unsigned int lane_receive(const struct lane *lane);

/* The first failure on any of the lcores that work together. It starts as zeroes. */
struct fate {
	atomic_bool failed;
	char error[256]; /* written by whoever set `failed` */
};

/* session_pace() for a whole lcore. False once a session of any lcore has failed. */
bool lane_pace(const struct lane *lane, struct fate *fate, unsigned int work);

#endif

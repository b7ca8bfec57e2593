/* SPDX-License-Identifier: BSD-3-Clause */
/* A listener of our own, for a run without --to: threads on ring:, and otherwise a process. */
#ifndef SLUICE_APPS_PERF_COMPANION_H
#define SLUICE_APPS_PERF_COMPANION_H

#include <pthread.h>
#include <sys/types.h>

#include "apps/perf/listener.h"

struct companion {
	struct listener listener;	 /* of a process, we have only the address */
	struct link_options client_link; /* for the other side */
	atomic_bool stop;
	pid_t pid; /* zero for threads */
	pthread_t thread;
	int status;
};

/* The address for endpoints on @device that only this command is to reach. May be null. */
const char *companion_address(const char *device);

/* Call before opening any device: DPDK does not survive a fork. False after a report. */
bool companion_start(struct companion *c, const struct link_options *link, const struct cpus *cpus);

/* End it, and return its exit status. */
int companion_stop(struct companion *c);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* A listener of our own, for a run without --to: threads on ring:, and otherwise a process. */
#ifndef SLUICE_APPS_PERF_LOCAL_SERVER_H
#define SLUICE_APPS_PERF_LOCAL_SERVER_H

#include <pthread.h>
#include <sys/types.h>

#include "apps/perf/listener.h"

struct local_server {
	struct listener listener;	 /* of a process, we have only the address */
	struct link_options client_link; /* for the other side */
	atomic_bool stop;
	pid_t pid; /* zero for threads */
	pthread_t thread;
	int status;
};

/* The address for endpoints on @device that only this command is to reach. May be null. */
const char *local_server_address(const char *device);

/* Call before opening any device: DPDK does not survive a fork. False after a report. */
bool local_server_start(struct local_server *c, const struct link_options *link,
			const struct cpus *cpus);

/* End it, and return its exit status. */
int local_server_stop(struct local_server *c);

#endif

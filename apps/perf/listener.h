/* SPDX-License-Identifier: BSD-3-Clause */
/* The side that serves whichever slices a client asks for. */
#ifndef SLUICE_APPS_PERF_LISTENER_H
#define SLUICE_APPS_PERF_LISTENER_H

#include <pthread.h>
#include <sys/types.h>

#include "apps/perf/session.h"

/* Serve clients in turn until the session's stop flag, or just one. Returns the exit status. */
int listener_run(struct session *s, bool once);

/* A listener of our own, for a run without --to: a thread on ring:, and otherwise a process. */
struct companion {
	char address[SLUICE_ADDRESS_MAX];
	struct link_options link;
	unsigned int cpu;
	int address_pipe[2];
	atomic_bool stop;
	pid_t pid; /* zero for a thread */
	pthread_t thread;
	int status;
};

/* Call before opening any device: DPDK does not survive a fork. False after a report. */
bool companion_start(struct companion *c, const struct link_options *link, unsigned int cpu);

/* End it, and return its exit status. */
int companion_stop(struct companion *c);

#endif

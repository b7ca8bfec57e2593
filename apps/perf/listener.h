/* SPDX-License-Identifier: BSD-3-Clause */
/* The side that serves whichever slices a client asks for. */
#ifndef SLUICE_APPS_PERF_LISTENER_H
#define SLUICE_APPS_PERF_LISTENER_H

#include "apps/perf/workers.h"

struct listener {
	struct workers workers;
	char address[SLUICE_ADDRESS_MAX];
	bool once;
	atomic_size_t connections; /* now, on all endpoints */
	atomic_bool done;	   /* with `once`: the client has gone */
	atomic_bool failed;	   /* and not in good order */
};

/* Open an endpoint on each of @cpus, grouped behind the first's address. False after a report. */
bool listener_open(struct listener *l, const struct link_options *link, const struct cpus *cpus,
		   const atomic_bool *stop);

/* Serve clients until the stop flag, or just one. Returns the exit status. */
int listener_run(struct listener *l, bool once);

/* From any thread: have the lcores look at the stop flag. A signal does so by itself. */
void listener_wake(struct listener *l);

#endif

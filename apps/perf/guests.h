/* SPDX-License-Identifier: BSD-3-Clause */
/* The flows that share one endpoint of a listener. Each is served a turn at a time. */
#ifndef SLUICE_APPS_PERF_GUESTS_H
#define SLUICE_APPS_PERF_GUESTS_H

#include "apps/perf/listener.h"

struct guest {
	struct session *session;
	const struct test *test; /* of the slice under way, or null */
};

struct guests {
	struct listener *listener;
	struct session *host; /* owns the endpoint, and takes a lone client if there is no flow */
	struct guest list[PERF_MAX_FLOWS];
	size_t count;
};

/* Poll once, admit newcomers and give each flow its turn. Returns how much was done. */
unsigned int guests_serve(struct guests *guests);

/* End the flows that are left. */
void guests_dismiss(struct guests *guests);

#endif

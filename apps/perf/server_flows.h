/* SPDX-License-Identifier: BSD-3-Clause */
/* The flows that share one endpoint of a listener. Each is served a turn at a time. */
#ifndef SLUICE_APPS_PERF_SERVER_FLOWS_H
#define SLUICE_APPS_PERF_SERVER_FLOWS_H

#include "apps/perf/listener.h"

struct server_flow {
	struct session *session;
	const struct test *test; /* of the slice under way, or null */
};

struct server_flows {
	struct listener *listener;
	struct session *owner; /* owns the endpoint, and takes a lone client if there is no flow */
	struct server_flow list[PERF_MAX_FLOWS];
	size_t count;
};

/* Poll once, admit newcomers and give each flow its turn. Returns how much was done. */
unsigned int server_flows_serve(struct server_flows *server_flows);

/* End the flows that are left. */
void server_flows_close(struct server_flows *server_flows);

#endif

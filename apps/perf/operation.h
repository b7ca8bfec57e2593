/* SPDX-License-Identifier: BSD-3-Clause */
/* The other ways than plain messages to send and check a test's data. */
#ifndef SLUICE_APPS_PERF_OPERATION_H
#define SLUICE_APPS_PERF_OPERATION_H

#include "apps/perf/session.h"

/* Those that --op names. These numbers travel in a plan. */
enum operation_kind {
	OPERATION_MESSAGE,
	OPERATION_TAGGED,
	OPERATION_PUT,
	OPERATION_GET,
	OPERATION_CALL,
	OPERATION_COUNT,
};

extern const struct operation operations[OPERATION_COUNT];

/* The kind that is called @name, or OPERATION_COUNT. */
uint32_t operation_find(const char *name);

/* Those that belong to a test. */
extern const struct operation operation_asking; /* asks for credit before each send */
extern const struct operation operation_peers;	/* uses each extra connection in turn */
extern const struct operation operation_fanin;	/* the same, and each gets its replies */
extern const struct operation operation_mesh;	/* takes from them all, with no listener */
extern const struct operation operation_mixed;	/* takes bulk from an extra connection too */
extern const struct operation operation_lanes;	/* takes bulk from whichever lane it is in */
extern const struct operation operation_feed;	/* publishes to every extra connection */

/* Check up to @most_bytes more, in whole words, of the bulk that operation_lanes holds, if any. */
unsigned int lanes_check(struct session *s, size_t most_bytes);

#endif

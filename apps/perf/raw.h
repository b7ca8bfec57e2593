/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The raw baseline: frames with no protocol, on the endpoint's own driver while the engine is not
 * polled. Any of them may be lost, and frames of Sluice's or of an earlier slice may turn up among
 * them.
 */
#ifndef SLUICE_APPS_PERF_RAW_H
#define SLUICE_APPS_PERF_RAW_H

#include "apps/perf/session.h"

#define RAW_HEADER_BYTES 16

/*
 * The client's side of a raw slice: run @drive for @ticks. Returns the ticks that the traffic took,
 * or zero if the listener does not answer. *@distance becomes a round trip of tiny frames, which
 * shows how far apart the two CPUs are now.
 */
uint64_t raw_run(struct session *s, void (*drive)(struct session *s, uint64_t end_ticks),
		 uint64_t ticks, double *distance);

/* The two kinds of traffic for it: one way, and a window of calls. */
void raw_stream(struct session *s, uint64_t end_ticks);
void raw_calls(struct session *s, uint64_t end_ticks);

/* The listener's side: check, count and answer until the client leaves or falls silent. */
void raw_serve(struct session *s);

#endif

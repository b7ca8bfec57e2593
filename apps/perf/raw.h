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

/* The client's side of a raw slice, in this order. The two kinds of traffic are baselines' drives.
 */
bool raw_enter(struct session *s); /* false if the listener does not answer */
void raw_stream(struct session *s, uint64_t end_ticks);
void raw_calls(struct session *s, uint64_t end_ticks);
/* Wait until the listener has read what was sent. False if that could not be seen. */
bool raw_flush(struct session *s);
/* The median round trip of a few tiny frames, in ticks: how far apart the two CPUs are now. */
double raw_distance(struct session *s);
void raw_leave(struct session *s);

/* The listener's side: check, count and answer until the client leaves or falls silent. */
void raw_serve(struct session *s);

#endif

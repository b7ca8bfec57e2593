/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of a test in which messages flow one way. */
#ifndef SLUICE_APPS_PERF_STREAM_H
#define SLUICE_APPS_PERF_STREAM_H

#include "apps/perf/session.h"

/* How many borrowed messages of @size a stream keeps in flight, unless it is told. */
uint32_t stream_depth(uint32_t size);

void stream_drive(struct session *s, uint64_t end_ticks);
void stream_serve(struct session *s);

#endif

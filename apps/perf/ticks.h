/* SPDX-License-Identifier: BSD-3-Clause */
/* The CPU's cycle counter: a clock cheap enough to read for each round trip. */
#ifndef SLUICE_APPS_PERF_TICKS_H
#define SLUICE_APPS_PERF_TICKS_H

#include <rte_cycles.h>
#include <stdint.h>

/* Measure the counter's rate. Call once, before any thread starts. */
void ticks_calibrate(void);

uint64_t ticks_from_ns(uint64_t ns);
double ticks_to_seconds(double ticks);

static inline uint64_t ticks_now(void)
{
	return rte_rdtsc();
}

#endif

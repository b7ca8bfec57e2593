/* SPDX-License-Identifier: BSD-3-Clause */
/* When requests fall due: evenly, or as a Poisson process. A copy gives the same times again. */
#ifndef SLUICE_APPS_PERF_SCHEDULE_H
#define SLUICE_APPS_PERF_SCHEDULE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

struct schedule {
	uint64_t due;	 /* the next request's time */
	uint64_t passed; /* requests before it */
	uint64_t start;
	double elapsed; /* from `start`, unrounded */
	double mean_gap;
	bool random;
	unsigned short seed[3];
};

static inline void schedule_advance(struct schedule *schedule)
{
	schedule->elapsed +=
		schedule->mean_gap * (schedule->random ? -log(1 - erand48(schedule->seed)) : 1);
	schedule->due = schedule->start + (uint64_t)schedule->elapsed;
	schedule->passed++;
}

/* The first request is due one gap after @start. */
static inline struct schedule schedule_start(uint64_t start, double mean_gap, bool random,
					     uint16_t seed)
{
	struct schedule schedule = {
		.start = start, .mean_gap = mean_gap, .random = random, .seed = { seed, seed, seed }
	};

	schedule_advance(&schedule);
	schedule.passed = 0;
	return schedule;
}

#endif

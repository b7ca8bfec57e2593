/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/ticks.h"

#include <unistd.h>

#include "apps/cli/cli.h"

#define CALIBRATION_US 10000
#define READ_TRIES     8

/* DPDK's own figure is rounded to 10 MHz, and exists only on DPDK devices. */
static double ticks_per_ns;

struct instant {
	uint64_t ticks;
	uint64_t ns;
};

/* Both clocks at once: the tightest of a few tries, since any one may be preempted. */
static struct instant instant_now(void)
{
	struct instant best = { 0 };
	uint64_t best_gap = UINT64_MAX;

	for (int i = 0; i < READ_TRIES; i++) {
		const uint64_t before = ticks_now();
		const uint64_t ns = cli_now_ns();
		const uint64_t gap = ticks_now() - before;

		if (gap < best_gap) {
			best_gap = gap;
			best = (struct instant){ before + gap / 2, ns };
		}
	}
	return best;
}

void ticks_calibrate(void)
{
	const struct instant start = instant_now();

	usleep(CALIBRATION_US);

	const struct instant end = instant_now();

	ticks_per_ns = (double)(end.ticks - start.ticks) / (double)(end.ns - start.ns);
}

uint64_t ticks_from_ns(uint64_t ns)
{
	return (uint64_t)((double)ns * ticks_per_ns);
}

double ticks_to_seconds(double ticks)
{
	return ticks / ticks_per_ns / (double)SECOND_NS;
}

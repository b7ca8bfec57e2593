/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How long ago a stamp was made. The kernel stamps arrivals by the wall clock, which is also the
 * only clock that processes share across time namespaces. But it can be set, so a wait of any size
 * is checked against CLOCK_MONOTONIC, and counts only from the latest step. Errors are therefore
 * towards too short.
 */
#ifndef SLUICE_DRIVERS_WALL_CLOCK_H
#define SLUICE_DRIVERS_WALL_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

struct wall_clock {
	uint64_t now_ns;    /* as of wall_clock_read() */
	uint64_t steady_ns; /* there has been no step since */
	uint64_t offset_ns; /* from CLOCK_MONOTONIC; only a step changes it */
	bool checked;	    /* for a step, since wall_clock_read() */
};

void wall_clock_init(struct wall_clock *clock);

/* Hot. Once for each burst. */
void wall_clock_read(struct wall_clock *clock);

/* Hot. The time from @stamp_ns to the latest reading, up to UINT32_MAX. Zero is no stamp. */
uint32_t wall_clock_since(struct wall_clock *clock, uint64_t stamp_ns);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* Ratios of neighbouring slices, and their summary: of all, and apart by the CPUs' distance. */
#ifndef SLUICE_APPS_PERF_PAIRS_H
#define SLUICE_APPS_PERF_PAIRS_H

#include <stdbool.h>
#include <stddef.h>

/* A slice of Sluice's traffic, and the one after it: of raw frames, or of a baseline. */
struct pair {
	double sluice; /* the test's figure in each */
	double raw;
	double distance_before; /* a raw round trip, in any unit; zero if unknown */
	double distance_after;
};

struct pairs {
	struct pair *items;
	size_t count;
	size_t room;
};

/* Medians, and the quartiles of the ratio. */
struct spread {
	size_t count;
	double sluice;
	double raw;
	double ratio;
	double ratio_p25;
	double ratio_p75;
};

struct comparison {
	struct spread all;
	/* Empty unless both occurred. A pair during which the CPUs moved is in neither. */
	struct spread near;
	struct spread far;
};

/* These two return false when memory runs out. */
bool pairs_add(struct pairs *pairs, struct pair pair);
bool pairs_compare(const struct pairs *pairs, struct comparison *result);

void pairs_free(struct pairs *pairs);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* Counts of durations in fixed memory: each power of two is cut into 128 buckets. */
#ifndef SLUICE_APPS_PERF_HISTOGRAM_H
#define SLUICE_APPS_PERF_HISTOGRAM_H

#include <stdint.h>

#define HISTOGRAM_STEP_BITS 7
#define HISTOGRAM_STEPS	    (1u << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_BUCKETS   ((65 - HISTOGRAM_STEP_BITS) << HISTOGRAM_STEP_BITS)

struct histogram {
	uint64_t count;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void histogram_add(struct histogram *h, uint64_t value)
{
	const unsigned int shift =
		63 - HISTOGRAM_STEP_BITS - (unsigned int)__builtin_clzll(value | HISTOGRAM_STEPS);

	h->buckets[((uint64_t)shift << HISTOGRAM_STEP_BITS) + (value >> shift)]++;
	h->count++;
}

void histogram_merge(struct histogram *into, const struct histogram *from);

/* The value that @share of the samples do not exceed, within 0.4%. Zero if there are none. */
double histogram_quantile(const struct histogram *h, double share);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/histogram.h"

#include <math.h>

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
	into->count += from->count;
}

static double bucket_middle(unsigned int bucket)
{
	if (bucket < 2 * HISTOGRAM_STEPS)
		return bucket;
	return ldexp(HISTOGRAM_STEPS + bucket % HISTOGRAM_STEPS + 0.5,
		     (int)(bucket / HISTOGRAM_STEPS) - 1);
}

double histogram_quantile(const struct histogram *h, double share)
{
	const double rank = fmax(1, ceil(share * (double)h->count));
	uint64_t seen = 0;

	for (unsigned int i = 0; i < HISTOGRAM_BUCKETS; i++) {
		seen += h->buckets[i];
		if ((double)seen >= rank)
			return bucket_middle(i);
	}
	return 0;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/test.h"

#include <string.h>

const struct test *const tests[] = { &test_latency,  &test_rate,  &test_rpc,	 &test_bandwidth,
				     &test_credits,  &test_peers, &test_load,	 &test_cpu,
				     &test_wake,     &test_mixed, &test_overlap, &test_incast,
				     &test_alltoall, NULL };

const struct test *test_find(const char *name)
{
	const struct test *const *test = tests;

	while (*test && strcmp((*test)->name, name) != 0)
		test++;
	return *test;
}

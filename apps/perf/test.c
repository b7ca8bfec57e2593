/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/test.h"

#include <string.h>

const struct test *const tests[] = { &test_latency, &test_rate, &test_rpc, &test_bandwidth, NULL };

const struct test *test_find(const char *name)
{
	const struct test *const *test = tests;

	while (*test && strcmp((*test)->name, name) != 0)
		test++;
	return *test;
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/jobs.h"

#include <stdio.h>

#include "apps/perf/operation.h"

#define DEFAULT_TEST_NS (3 * SECOND_NS)

#define SWEEP_FIRST_BYTES 8
#define SWEEP_LAST_BYTES  (UINT32_C(4) << 20)

/* A stream of messages up to this size is known by its rate, and above it by its bandwidth. */
#define SMALL_BYTES 1024

static uint32_t given_or(uint64_t given, uint32_t otherwise)
{
	return given ? (uint32_t)given : otherwise;
}

static void jobs_add(struct jobs *jobs, const struct test *test, const char *title,
		     const struct wishes *wishes)
{
	const struct plan *defaults = &test->defaults;

	jobs->list[jobs->count++] = (struct job){
		.test = test,
		.title = title,
		.floor = wishes->floor,
		.plan = {
			.size = wishes->size == SIZE_UNSET ? defaults->size : (uint32_t)wishes->size,
			.window = given_or(test->takes_window ? wishes->window : 0, defaults->window),
			.no_pack = wishes->no_pack || defaults->no_pack,
			.op = wishes->op,
			.rate = given_or(wishes->rate, defaults->rate),
			.peers = given_or(wishes->peers, defaults->peers),
			.bulk_bytes = given_or(wishes->bulk_bytes, defaults->bulk_bytes),
		},
	};
}

static const char *plan_all(struct jobs *jobs, struct wishes wishes)
{
	if (wishes.size != SIZE_UNSET || wishes.window || wishes.no_pack || wishes.op)
		return "'all' takes no --size, --window, --no-pack or --op";
	wishes.floor = true;
	jobs_add(jobs, &test_latency, "Round trip, median", &wishes);
	jobs_add(jobs, &test_rate, "Messages, packed", &wishes);
	wishes.no_pack = true;
	jobs_add(jobs, &test_rate, "Messages, one a frame", &wishes);
	wishes.no_pack = false;
	jobs_add(jobs, &test_bandwidth, "Bandwidth", &wishes);
	return NULL;
}

static const char *plan_operation(struct jobs *jobs, struct wishes wishes)
{
	if (wishes.op)
		return "this test is named for its operation, and takes no --op";
	wishes.op = operation_find(jobs->suite);
	jobs_add(jobs, &test_latency, "Round trip, median", &wishes);
	if (wishes.size == SIZE_UNSET || wishes.size <= SMALL_BYTES)
		jobs_add(jobs, &test_rate, "Rate", &wishes);
	if (wishes.size == SIZE_UNSET || wishes.size > SMALL_BYTES)
		jobs_add(jobs, &test_bandwidth, "Bandwidth", &wishes);
	return NULL;
}

static void sweep_add(struct jobs *jobs, const struct test *test, const char *title,
		      struct wishes wishes)
{
	const uint64_t last = wishes.size == SIZE_UNSET ? SWEEP_LAST_BYTES : wishes.size;

	for (wishes.size = SWEEP_FIRST_BYTES; wishes.size < last; wishes.size *= 2)
		jobs_add(jobs, test, title, &wishes);
	wishes.size = last;
	jobs_add(jobs, test, title, &wishes);
}

static const char *plan_sweep(struct jobs *jobs, struct wishes wishes)
{
	sweep_add(jobs, &test_latency, "Round trip, median", wishes);
	sweep_add(jobs, &test_bandwidth, "Bandwidth", wishes);
	return NULL;
}

static const struct suite {
	const char *name;
	const char *summary;
	uint64_t default_ns; /* for all of its jobs */
	const char *(*plan)(struct jobs *jobs, struct wishes wishes);
} suites[] = {
	{ "tagged", "latency, rate and bandwidth of tagged messages", DEFAULT_TEST_NS,
	  plan_operation },
	{ "put", "the same of writes to the peer's memory", DEFAULT_TEST_NS, plan_operation },
	{ "get", "the same of reads from it", DEFAULT_TEST_NS, plan_operation },
	{ "sweep", "latency and bandwidth at each power of two up to --size", 10 * SECOND_NS,
	  plan_sweep },
	{ "all", "a table of the main figures, beside the raw link's", 5 * SECOND_NS, plan_all },
};

void jobs_help(void)
{
	for (const struct test *const *test = tests; *test; test++)
		printf("  %-11s%s\n", (*test)->name, (*test)->summary);
	for (size_t i = 0; i < COUNT_OF(suites); i++)
		printf("  %-11s%s\n", suites[i].name, suites[i].summary);
}

bool wishes_any(const struct wishes *w)
{
	return w->size != SIZE_UNSET || w->window || w->rate || w->peers || w->bulk_bytes ||
	       w->duration_ns || w->op || w->no_pack || w->floor;
}

/* What is wrong with asking @wishes of @job, or null. */
static const char *job_problem(const struct job *job, const struct wishes *wishes)
{
	const struct test *test = job->test;
	const struct operation *operation = operations[job->plan.op].operation;

	if (wishes->window && wishes->window != job->plan.window && !job->title)
		return "this test takes no --window; rpc does";
	if (wishes->rate && !test->defaults.rate)
		return "--rate goes with load, cpu or wake";
	if (wishes->peers && !test->defaults.peers)
		return "--peers goes with peers or alltoall";
	if (wishes->bulk_bytes && !test->defaults.bulk_bytes)
		return "--bulk goes with mixed";
	if (operation && !test->takes_op)
		return "--op goes with latency, rate, rpc, bandwidth or sweep";
	if (job->plan.no_pack && (operation == &operation_put || operation == &operation_get))
		return "puts and gets take no --no-pack";
	if (job->floor && !test->floors[0].drive)
		return "this test has no counterpart in raw frames, so it takes no --floor";
	return NULL;
}

const char *jobs_plan(struct jobs *jobs, const char *name, struct wishes wishes)
{
	const struct test *test = test_find(name);
	const char *problem = test ? NULL : "there is no such test";
	uint64_t default_ns = DEFAULT_TEST_NS;

	if (test)
		jobs_add(jobs, test, NULL, &wishes);
	for (const struct suite *suite = suites; suite < suites + COUNT_OF(suites); suite++) {
		if (strcmp(suite->name, name) == 0) {
			jobs->suite = suite->name;
			default_ns = suite->default_ns;
			problem = suite->plan(jobs, wishes);
		}
	}
	for (size_t i = 0; i < jobs->count && !problem; i++) {
		jobs->list[i].duration_ns =
			(wishes.duration_ns ? wishes.duration_ns : default_ns) / jobs->count;
		problem = job_problem(&jobs->list[i], &wishes);
	}
	return problem;
}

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
		     const struct job_options *asked)
{
	const struct plan *defaults = &test->defaults;

	jobs->list[jobs->count++] = (struct job){
		.test = test,
		.title = title,
		.floor = asked->floor,
		.plan = {
			.size = asked->size == SIZE_UNSET ? defaults->size : (uint32_t)asked->size,
			.window = given_or(test->takes_window ? asked->window : 0, defaults->window),
			.no_pack = asked->no_pack || defaults->no_pack,
			.op = asked->op,
			.rate = given_or(asked->rate, defaults->rate),
			.peers = given_or(asked->peers, defaults->peers),
			.bulk_bytes = given_or(asked->bulk_bytes, defaults->bulk_bytes),
		},
	};
}

static const char *plan_all(struct jobs *jobs, struct job_options asked)
{
	if (asked.size != SIZE_UNSET || asked.window || asked.no_pack || asked.op)
		return "'all' takes no --size, --window, --no-pack or --op";
	asked.floor = true;
	jobs_add(jobs, &test_latency, "Round trip, median", &asked);
	jobs_add(jobs, &test_rate, "Messages, packed", &asked);
	asked.no_pack = true;
	jobs_add(jobs, &test_rate, "Messages, one a frame", &asked);
	asked.no_pack = false;
	jobs_add(jobs, &test_bandwidth, "Bandwidth", &asked);
	return NULL;
}

static const char *plan_operation(struct jobs *jobs, struct job_options asked)
{
	if (asked.op)
		return "this test is named for its operation, and takes no --op";
	asked.op = operation_find(jobs->suite);
	jobs_add(jobs, &test_latency, "Round trip, median", &asked);
	if (asked.size == SIZE_UNSET || asked.size <= SMALL_BYTES)
		jobs_add(jobs, &test_rate, "Rate", &asked);
	if (asked.size == SIZE_UNSET || asked.size > SMALL_BYTES)
		jobs_add(jobs, &test_bandwidth, "Bandwidth", &asked);
	return NULL;
}

static void sweep_add(struct jobs *jobs, const struct test *test, const char *title,
		      struct job_options asked)
{
	const uint64_t last = asked.size == SIZE_UNSET ? SWEEP_LAST_BYTES : asked.size;

	for (asked.size = SWEEP_FIRST_BYTES; asked.size < last; asked.size *= 2)
		jobs_add(jobs, test, title, &asked);
	asked.size = last;
	jobs_add(jobs, test, title, &asked);
}

static const char *plan_sweep(struct jobs *jobs, struct job_options asked)
{
	sweep_add(jobs, &test_latency, "Round trip, median", asked);
	sweep_add(jobs, &test_bandwidth, "Bandwidth", asked);
	return NULL;
}

static const struct suite {
	const char *name;
	const char *summary;
	uint64_t default_ns; /* for all of its jobs */
	const char *(*plan)(struct jobs *jobs, struct job_options asked);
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

bool job_options_any(const struct job_options *w)
{
	return w->size != SIZE_UNSET || w->window || w->rate || w->peers || w->bulk_bytes ||
	       w->duration_ns || w->op || w->no_pack || w->floor;
}

/* What is wrong with asking @asked of @job, or null. */
static const char *job_problem(const struct job *job, const struct job_options *asked)
{
	const struct test *test = job->test;
	const struct operation *operation = operations[job->plan.op].operation;

	if (asked->window && asked->window != job->plan.window && !job->title)
		return "this test takes no --window; rpc does";
	if (asked->rate && !test->defaults.rate)
		return "--rate goes with load, cpu or wake";
	if (asked->peers && !test->defaults.peers)
		return "--peers goes with peers or alltoall";
	if (asked->bulk_bytes && !test->defaults.bulk_bytes)
		return "--bulk goes with mixed";
	if (operation && !test->takes_op)
		return "--op goes with latency, rate, rpc, bandwidth or sweep";
	if (job->plan.no_pack && (operation == &operation_put || operation == &operation_get))
		return "puts and gets take no --no-pack";
	if (job->floor && !test->baselines[0].drive)
		return "this test has no counterpart in raw frames, so it takes no --floor";
	return NULL;
}

const char *jobs_plan(struct jobs *jobs, const char *name, struct job_options asked)
{
	const struct test *test = test_find(name);
	const char *problem = test ? NULL : "there is no such test";
	uint64_t default_ns = DEFAULT_TEST_NS;

	if (test)
		jobs_add(jobs, test, NULL, &asked);
	for (const struct suite *suite = suites; suite < suites + COUNT_OF(suites); suite++) {
		if (strcmp(suite->name, name) == 0) {
			jobs->suite = suite->name;
			default_ns = suite->default_ns;
			problem = suite->plan(jobs, asked);
		}
	}
	for (size_t i = 0; i < jobs->count && !problem; i++) {
		jobs->list[i].duration_ns =
			(asked.duration_ns ? asked.duration_ns : default_ns) / jobs->count;
		problem = job_problem(&jobs->list[i], &asked);
	}
	return problem;
}

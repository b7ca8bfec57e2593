/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/options.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "apps/cli/host.h"
#include "apps/perf/operation.h"

#define DEFAULT_DEVICE "ring:perf"
/* On a ring, the endpoints of one side would reach each other without it. */
#define DEFAULT_MESH_DEVICE "shm"
#define DEFAULT_TEST_NS	    (3 * SECOND_NS)

#define MIN_RATE 10
#define MAX_RATE 100000000

#define SWEEP_FIRST_BYTES 8
#define SWEEP_LAST_BYTES  (UINT32_C(4) << 20)
/* A stream of messages up to this size is known by its rate, and above it by its bandwidth. */
#define SMALL_BYTES 1024

#define SIZE_UNSET UINT64_MAX

/* What was asked, before the defaults. Zero stands for nothing, except in `size`. */
struct request {
	uint64_t size;
	uint64_t size_span;
	uint64_t window;
	uint64_t rate;
	uint64_t peers;
	uint64_t bulk_bytes;
	uint64_t duration_ns;
	uint64_t flows;
	uint64_t progress_cpu;
	const char *cpus;
	uint32_t op;
	bool no_pack;
	bool floor;
};

static uint32_t given_or(uint64_t given, uint32_t otherwise)
{
	return given ? (uint32_t)given : otherwise;
}

static void jobs_add(struct perf_options *options, const struct test *test, const char *title,
		     const struct request *asked)
{
	const struct plan *defaults = &test->defaults;

	options->jobs[options->job_count++] = (struct job){
		.test = test,
		.title = title,
		.floor = asked->floor,
		.plan = {
			.size = asked->size == SIZE_UNSET ? defaults->size : (uint32_t)asked->size,
			.size_span = (uint32_t)asked->size_span,
			.window = given_or(test->takes_window ? asked->window : 0, defaults->window),
			.no_pack = asked->no_pack || defaults->no_pack,
			.op = asked->op,
			.rate = given_or(asked->rate, defaults->rate),
			.peers = given_or(asked->peers, defaults->peers),
			.bulk_bytes = given_or(asked->bulk_bytes, defaults->bulk_bytes),
		},
	};
}

static const char *plan_all(struct perf_options *options, struct request asked)
{
	if (asked.size != SIZE_UNSET || asked.window || asked.no_pack || asked.op)
		return "'all' takes no --size, --window, --no-pack or --op";
	asked.floor = true;
	jobs_add(options, &test_latency, "Round trip, median", &asked);
	jobs_add(options, &test_rate, "Messages, packed", &asked);
	asked.no_pack = true;
	jobs_add(options, &test_rate, "Messages, one a frame", &asked);
	asked.no_pack = false;
	jobs_add(options, &test_bandwidth, "Bandwidth", &asked);
	return NULL;
}

static const char *plan_operation(struct perf_options *options, struct request asked)
{
	if (asked.op)
		return "this test is named for its operation, and takes no --op";
	asked.op = operation_find(options->suite);
	jobs_add(options, &test_latency, "Round trip, median", &asked);
	if (asked.size == SIZE_UNSET || asked.size <= SMALL_BYTES)
		jobs_add(options, &test_rate, "Rate", &asked);
	if (asked.size == SIZE_UNSET || asked.size > SMALL_BYTES)
		jobs_add(options, &test_bandwidth, "Bandwidth", &asked);
	return NULL;
}

static void sweep_add(struct perf_options *options, const struct test *test, const char *title,
		      struct request asked)
{
	const uint64_t last = asked.size == SIZE_UNSET ? SWEEP_LAST_BYTES : asked.size;

	for (asked.size = SWEEP_FIRST_BYTES; asked.size < last; asked.size *= 2)
		jobs_add(options, test, title, &asked);
	asked.size = last;
	jobs_add(options, test, title, &asked);
}

static const char *plan_sweep(struct perf_options *options, struct request asked)
{
	sweep_add(options, &test_latency, "Round trip, median", asked);
	sweep_add(options, &test_bandwidth, "Bandwidth", asked);
	return NULL;
}

static const struct suite {
	const char *name;
	const char *summary;
	uint64_t default_ns; /* for all of its jobs */
	const char *(*plan)(struct perf_options *options, struct request asked);
} suites[] = {
	{ "tagged", "latency, rate and bandwidth of tagged messages", DEFAULT_TEST_NS,
	  plan_operation },
	{ "put", "the same of writes to the peer's memory", DEFAULT_TEST_NS, plan_operation },
	{ "get", "the same of reads from it", DEFAULT_TEST_NS, plan_operation },
	{ "sweep", "latency and bandwidth at each power of two up to --size", 10 * SECOND_NS,
	  plan_sweep },
	{ "all", "a table of the main figures, beside the raw link's", 5 * SECOND_NS, plan_all },
};

/* What is wrong with @asked for @job, or null. */
static const char *job_problem(const struct job *job, const struct request *asked)
{
	const struct test *test = job->test;
	const uint32_t op = job->plan.op;

	if (asked->window && asked->window != job->plan.window && !job->title)
		return "this test takes no --window; rpc does";
	if (asked->size_span && (!test->mix_name || op || job->title))
		return "--size MIN-MAX goes with rate or rpc, and not with --op or --peers";
	if (asked->rate && !test->defaults.rate && test != &test_feed)
		return "--rate goes with load, cpu, wake, lanes or feed";
	if (asked->peers && !test->defaults.peers)
		return "--peers goes with rpc, fanin, peers, alltoall or feed";
	if (asked->bulk_bytes && !test->defaults.bulk_bytes)
		return "--bulk goes with mixed or lanes";
	if (test == &test_feed && (job->plan.size > SLUICE_ITEM_MAX || job->plan.no_pack))
		return "feed takes a --size of up to " RTE_STR(
			SLUICE_ITEM_MAX) ", and no --no-pack";
	if (op && !test->takes_op)
		return "--op goes with latency, rate, rpc, bandwidth or sweep, and not with "
		       "--peers";
	if (op == OPERATION_CALL && test->replies == REPLIES_NONE)
		return "--op call goes with latency or rpc";
	if (job->plan.no_pack && (op == OPERATION_PUT || op == OPERATION_GET))
		return "puts and gets take no --no-pack";
	if (job->floor && !test->baselines[0].drive)
		return "this test has no counterpart in raw frames, so it takes no --floor";
	return NULL;
}

/* List the jobs of the test or suite called @name. Returns what is wrong, or null. */
static const char *jobs_plan(struct perf_options *options, const char *name, struct request asked)
{
	const struct test *test = test_find(name, false);
	const char *problem = test ? NULL : "there is no such test";
	uint64_t default_ns = DEFAULT_TEST_NS;

	if (test == &test_rpc && asked.peers)
		test = &test_fanin;
	if (test)
		jobs_add(options, test, NULL, &asked);
	for (const struct suite *suite = suites; suite < suites + COUNT_OF(suites); suite++) {
		if (strcmp(suite->name, name) == 0) {
			options->suite = suite->name;
			default_ns = suite->default_ns;
			problem = suite->plan(options, asked);
		}
	}
	for (size_t i = 0; i < options->job_count && !problem; i++) {
		options->jobs[i].duration_ns =
			(asked.duration_ns ? asked.duration_ns : default_ns) / options->job_count;
		problem = job_problem(&options->jobs[i], &asked);
	}
	return problem;
}

static const struct option long_options[] = {
	LINK_OPTIONS,
	{ "size", required_argument, NULL, 's' },
	{ "seconds", required_argument, NULL, 't' },
	{ "window", required_argument, NULL, 'w' },
	{ "cpu", required_argument, NULL, 'c' },
	{ "flows", required_argument, NULL, 'F' },
	{ "rate", required_argument, NULL, 'r' },
	{ "peers", required_argument, NULL, 'p' },
	{ "bulk", required_argument, NULL, 'b' },
	{ "op", required_argument, NULL, 'O' },
	{ "progress", required_argument, NULL, 'P' },
	{ "no-pack", no_argument, NULL, 'n' },
	{ "floor", no_argument, NULL, 'f' },
	{ "json", no_argument, NULL, 'j' },
	{ "once", no_argument, NULL, 'o' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

void perf_help(void)
{
	puts("Usage: sluice perf TEST [--to ADDR] [OPTION]...\n"
	     "  or:  sluice perf --listen ADDR [--once] [--dev DEV] [--cpu LIST] [--key-file "
	     "FILE]\n\n"
	     "Measure Sluice. Without --to, run both sides, on ring: unless a device is named.\n\n"
	     "Tests:");
	for (const struct test *const *test = tests; *test; test++)
		printf("  %-11s%s\n", (*test)->name, (*test)->summary);
	for (size_t i = 0; i < COUNT_OF(suites); i++)
		printf("  %-11s%s\n", suites[i].name, suites[i].summary);
	puts("\n"
	     "Options:\n"
	     "  --to ADDR        measure against the listener at IPv4:port or [IPv6]:port\n"
	     "  --listen ADDR    serve whichever test a client asks for\n"
	     "  --once           with --listen: exit after one client\n" LINK_HELP
	     "  --size BYTES     of a message, up to 16M (default: 32; bandwidth: 1M; and so on)\n"
	     "  --size MIN-MAX   send an even mix of sizes, such as 32-1k, in rate or rpc\n"
	     "  --seconds N      how long to run (default: 3; all: 5; sweep: 10)\n"
	     "  --window N       calls in flight (default: 64), large messages in flight, or the\n"
	     "                   items in feed's history (default: 4096)\n"
	     "  --op OP          message, tagged, put or get: for the first four tests and sweep;\n"
	     "                   or call: for latency and rpc\n"
	     "  --rate N         calls a second (default: load 100000, cpu 10000, wake 1000,\n"
	     "                   lanes 2000); or feed's items, which then wait for no one\n"
	     "  --peers N        for peers and fanin (default: 1000), alltoall (8) and feed "
	     "(100);\n"
	     "                   rpc with --peers runs fanin\n"
	     "  --bulk BYTES     of each message in the transfer of mixed (default: 1M) or lanes\n"
	     "                   (16M), up to 1G; above 16M, give it to the listener too\n"
	     "  --progress CPU   give the client a progress thread, on this CPU\n"
	     "  --no-pack        send each message in a frame of its own; a test of messages or\n"
	     "                   calls a second then gives each lcore's Tx-pps and Rx-pps\n"
	     "  --floor          alternate with raw frames on the same port, and give the ratio\n"
	     "  --cpu LIST       such as 2,4-6: an lcore on each; both sides take half each\n"
	     "  --flows N        connections, up to 64 (default: one for each client lcore;\n"
	     "                   incast: 16), for the first four tests and incast\n"
	     "  --json           print one JSON object");
}

static bool take_op(struct request *asked, const char *name)
{
	asked->op = operation_find(name);
	if (asked->op == OPERATION_COUNT)
		cli_usage("--op takes message, tagged, put, get or call, not '%s'", name);
	return asked->op < OPERATION_COUNT;
}

/* Read BYTES or MIN-MAX. */
static bool take_size(struct request *asked, char *text)
{
	char *dash = strchr(text, '-');
	uint64_t least = 0;

	asked->size_span = 0;
	if (!dash)
		return cli_size("--size", text, 0, PLAN_MAX_BYTES, &asked->size);
	*dash = '\0';

	const bool good =
		cli_size("MIN in --size MIN-MAX", text, 0, PLAN_MAX_BYTES, &least) &&
		cli_size("MAX in --size MIN-MAX", dash + 1, least, PLAN_MAX_BYTES, &asked->size);

	*dash = '-';
	asked->size_span = asked->size - least;
	return good;
}

static bool take_option(struct perf_options *options, struct request *asked, int option)
{
	switch (option) {
	case 's':
		return take_size(asked, optarg);
	case 't':
		return cli_seconds("--seconds", optarg, &asked->duration_ns);
	case 'w':
		return cli_size("--window", optarg, 1, PLAN_MAX_WINDOW, &asked->window);
	case 'F':
		return cli_size("--flows", optarg, 1, PERF_MAX_FLOWS, &asked->flows);
	case 'r':
		return cli_size("--rate", optarg, MIN_RATE, MAX_RATE, &asked->rate);
	case 'p':
		return cli_size("--peers", optarg, 1, EXTRAS_MAX, &asked->peers);
	case 'b':
		return cli_size("--bulk", optarg, 1, PLAN_MAX_BULK_BYTES, &asked->bulk_bytes);
	case 'O':
		return take_op(asked, optarg);
	case 'P':
		options->link.progress = true;
		return cli_size("--progress", optarg, 0, CPU_SETSIZE - 1, &asked->progress_cpu);
	case 'c':
		asked->cpus = optarg;
		break;
	case 'n':
		asked->no_pack = true;
		break;
	case 'f':
		asked->floor = true;
		break;
	case 'j':
		options->json = true;
		break;
	case 'o':
		options->once = true;
		break;
	case 'h':
		options->help = true;
		break;
	default:
		return link_option(&options->link, option, optarg);
	}
	return true;
}

/* What is wrong with running the jobs over this many flows, in this place; or null. */
static const char *placing_problem(const struct perf_options *options)
{
	const struct job *job = options->jobs;
	const struct test *test = job->test;

	if (options->flows > 1 && (job->floor || job->plan.op || options->suite || !test->offer))
		return "only latency, rate, rpc, bandwidth and incast have several flows, and not "
		       "with --floor or --op; give --flows 1, or one CPU a side";
	if (options->link.progress && (job->floor || test->has_extras))
		return "--progress does not go with --floor, all, peers, fanin, mixed, lanes or "
		       "feed";
	if (job->floor && host_device(options->device).is_joined)
		return "--floor measures the raw frames of one device, and --dev joins several";
	if (test == &test_alltoall && options->link.to)
		return "alltoall has all its endpoints in this process, and takes no --to";
	if (test == &test_alltoall && (job->plan.peers < 2 || job->plan.peers > PERF_MAX_FLOWS))
		return "alltoall takes from 2 to 64 --peers";
	return NULL;
}

/* Settle each side's CPUs and the number of flows. False after a usage error has been reported. */
static bool place_sides(struct perf_options *options, const struct request *asked)
{
	const struct test *test = options->jobs[0].test;
	const size_t flows = given_or(asked->flows, test ? test->default_flows : 0);
	struct cpus list;

	if (!asked->cpus)
		cpus_default(host_device(options->device).numa_node, flows, &options->listener_cpus,
			     &options->client_cpus);
	else if (!cpus_parse(&list, asked->cpus))
		return false;
	else if (options->link.listen || options->link.to)
		options->listener_cpus = options->client_cpus = list;
	else
		cpus_split(&list, &options->listener_cpus, &options->client_cpus);

	options->flows = given_or(flows, test == &test_alltoall ? 1 : options->client_cpus.count);
	if (test != &test_alltoall)
		options->client_cpus.count = RTE_MIN(options->client_cpus.count, options->flows);
	/* A group would share out what is meant to fall on one endpoint. */
	if (test == &test_incast)
		options->listener_cpus.count = 1;
	return true;
}

/* Returns what is wrong, or null. */
static const char *choose_jobs(struct perf_options *options, const struct request *asked,
			       const char *name)
{
	const bool for_client = name || options->json || options->link.progress ||
				asked->size != SIZE_UNSET || asked->window || asked->rate ||
				asked->peers || asked->duration_ns || asked->op || asked->no_pack ||
				asked->floor || asked->flows;

	if (options->link.listen)
		return for_client ? "with --listen, the client chooses the test and its options"
				  : NULL;
	if (options->once)
		return "--once goes with --listen";
	if (!name)
		return "name a test, or give --listen";
	return jobs_plan(options, name, *asked);
}

static void choose_device(struct perf_options *options)
{
	struct link_options *link = &options->link;
	const char *from_environment = getenv("SLUICE_DEV");

	if (!link->device && from_environment && *from_environment)
		link->device = from_environment;
	if (!link->device && !link->to && !link->listen)
		link->device = options->jobs[0].test == &test_alltoall ? DEFAULT_MESH_DEVICE
								       : DEFAULT_DEVICE;
	options->device = link->device ? link->device : "udp";
}

bool perf_options_parse(struct perf_options *options, int argc, char **argv)
{
	struct request asked = { .size = SIZE_UNSET };
	int option;

	*options = (struct perf_options){ .link.timeout_ns = LINK_DEFAULT_TIMEOUT_NS };
	while ((option = cli_next_option(argc, argv, long_options)) != -1) {
		if (!take_option(options, &asked, option))
			return false;
	}
	if (options->help)
		return true;
	options->link.progress_cpu = (uint32_t)asked.progress_cpu;
	options->link.bulk_bytes = asked.bulk_bytes;

	const char *problem = argc - optind > 1 ? "name one test at a time"
						: choose_jobs(options, &asked, argv[optind]);

	if (!problem) {
		choose_device(options);
		if (!link_options_check(&options->link) || !place_sides(options, &asked))
			return false;
		problem = options->link.listen ? NULL : placing_problem(options);
	}
	if (problem)
		cli_usage("%s", problem);
	return !problem;
}

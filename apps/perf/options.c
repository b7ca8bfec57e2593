/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "apps/cli/host.h"

#define DEFAULT_DEVICE	"ring:perf"
#define DEFAULT_TEST_NS (3 * SECOND_NS)
#define DEFAULT_ALL_NS	(5 * SECOND_NS)
#define UNSET		UINT64_MAX

/* What was asked of the test, before its defaults. */
struct wishes {
	const char *cpus;
	uint64_t size;
	uint64_t window;
	uint64_t flows;
	uint64_t duration_ns;
	bool no_pack;
	bool floor;
};

static const struct option long_options[] = {
	LINK_OPTIONS,
	{ "size", required_argument, NULL, 's' },
	{ "seconds", required_argument, NULL, 't' },
	{ "window", required_argument, NULL, 'w' },
	{ "cpu", required_argument, NULL, 'c' },
	{ "flows", required_argument, NULL, 'F' },
	{ "no-pack", no_argument, NULL, 'n' },
	{ "floor", no_argument, NULL, 'f' },
	{ "json", no_argument, NULL, 'j' },
	{ "once", no_argument, NULL, 'o' },
	{ "help", no_argument, NULL, 'h' },
	{ 0 },
};

static const struct job all_jobs[PERF_MAX_JOBS] = {
	{ .test = &test_latency, .title = "Round trip, median" },
	{ .test = &test_rate, .title = "Messages, packed" },
	{ .test = &test_rate, .title = "Messages, one a frame", .no_pack = true },
	{ .test = &test_bandwidth, .title = "Bandwidth" },
};

void perf_help(void)
{
	puts("Usage: sluice perf TEST [--to ADDR] [OPTION]...\n"
	     "       sluice perf --listen ADDR [--once] [--dev DEV] [--cpu LIST]\n\n"
	     "Measure Sluice. Without --to, run both sides, on ring: unless a device is named.\n\n"
	     "Tests:");
	for (const struct test *const *test = tests; *test; test++)
		printf("  %-17s%s\n", (*test)->name, (*test)->summary);
	puts("  all              a table of the main figures, beside the raw link's\n\n"
	     "Options:\n"
	     "  --to ADDR        measure against the listener at this IPv4:port\n"
	     "  --listen ADDR    serve whichever test a client asks for\n"
	     "  --once           with --listen: exit after one client\n" LINK_HELP
	     "  --size BYTES     of a message, up to 16M (default: 32; bandwidth: 1M)\n"
	     "  --seconds N      how long to run (default: 3; all: 5)\n"
	     "  --window N       calls in flight (default: 64), or large messages in flight\n"
	     "  --no-pack        send each message in a frame of its own\n"
	     "  --floor          alternate with raw frames on the same port, and give the ratio\n"
	     "  --cpu LIST       such as 2,4-6: an lcore on each; both sides take half each\n"
	     "  --flows N        connections, up to 64 (default: one for each client lcore);\n"
	     "                   --floor and all need there to be one\n"
	     "  --json           print one JSON object");
}

static bool take_option(struct perf_options *options, struct wishes *wishes, int option)
{
	switch (option) {
	case 's':
		return cli_size("--size", optarg, 0, TEST_MAX_BYTES, &wishes->size);
	case 't':
		return cli_seconds("--seconds", optarg, &wishes->duration_ns);
	case 'w':
		return cli_size("--window", optarg, 1, TEST_MAX_WINDOW, &wishes->window);
	case 'F':
		return cli_size("--flows", optarg, 1, PERF_MAX_FLOWS, &wishes->flows);
	case 'c':
		wishes->cpus = optarg;
		break;
	case 'n':
		wishes->no_pack = true;
		break;
	case 'f':
		wishes->floor = true;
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

/* Settle each side's CPUs and the number of flows. False after a usage error has been reported. */
static bool place_sides(struct perf_options *options, const struct wishes *wishes)
{
	struct setting *setting = &options->setting;
	struct cpus list;

	if (!wishes->cpus)
		cpus_default(host_device(setting->device).numa_node, wishes->flows,
			     &setting->listener_cpus, &setting->client_cpus);
	else if (!cpus_parse(&list, wishes->cpus))
		return false;
	else if (options->link.listen || options->link.to)
		setting->listener_cpus = setting->client_cpus = list;
	else
		cpus_split(&list, &setting->listener_cpus, &setting->client_cpus);

	setting->flows = wishes->flows ? wishes->flows : setting->client_cpus.count;
	setting->client_cpus.count = RTE_MIN(setting->client_cpus.count, setting->flows);
	if (setting->flows > 1 && options->jobs[0].floor) {
		cli_usage("--floor and 'all' compare one flow with the raw link, not %zu; give "
			  "--flows 1, or one CPU a side",
			  setting->flows);
		return false;
	}
	return true;
}

static void add_job(struct perf_options *options, struct job job, const struct wishes *wishes)
{
	job.size = wishes->size == UNSET ? job.test->default_size : (uint32_t)wishes->size;
	job.window = wishes->window ? (uint32_t)wishes->window : job.test->default_window;
	job.no_pack |= wishes->no_pack;
	job.floor = wishes->floor;
	job.duration_ns = wishes->duration_ns ? wishes->duration_ns : DEFAULT_TEST_NS;
	options->jobs[options->job_count++] = job;
}

/* Returns what is wrong, or null. */
static const char *plan_jobs(struct perf_options *options, struct wishes wishes, const char *name)
{
	const bool shaped = wishes.size != UNSET || wishes.window || wishes.no_pack;

	if (options->link.listen) {
		if (name || shaped || wishes.floor || wishes.flows || wishes.duration_ns ||
		    options->json)
			return "with --listen, the client chooses the test and its options";
		return NULL;
	}
	if (options->once)
		return "--once goes with --listen";
	if (!name)
		return "name a test, or give --listen";
	if (strcmp(name, "all") == 0) {
		wishes.floor = true;
		wishes.duration_ns =
			(wishes.duration_ns ? wishes.duration_ns : DEFAULT_ALL_NS) / PERF_MAX_JOBS;
		for (size_t i = 0; i < PERF_MAX_JOBS; i++)
			add_job(options, all_jobs[i], &wishes);
		return shaped ? "'all' takes no --size, --window or --no-pack" : NULL;
	}

	const struct test *test = test_find(name);

	if (!test)
		return "there is no such test";
	if (test->fixed_window && wishes.window && wishes.window != test->default_window)
		return "this test takes no --window; rpc does";
	add_job(options, (struct job){ .test = test }, &wishes);
	return NULL;
}

static void choose_device(struct perf_options *options)
{
	struct link_options *link = &options->link;
	const char *from_environment = getenv("SLUICE_DEV");

	if (!link->device && from_environment && *from_environment)
		link->device = from_environment;
	if (!link->device && !link->to && !link->listen)
		link->device = DEFAULT_DEVICE;
	options->setting.device = link->device ? link->device : "udp";
	options->setting.to = link->to;
}

bool perf_options_parse(struct perf_options *options, int argc, char **argv)
{
	struct wishes wishes = { .size = UNSET };
	int option;

	*options = (struct perf_options){ .link.timeout_ns = LINK_DEFAULT_TIMEOUT_NS };
	while ((option = cli_next_option(argc, argv, long_options)) != -1) {
		if (!take_option(options, &wishes, option))
			return false;
	}
	if (options->help)
		return true;

	const char *problem = argc - optind > 1 ? "name one test at a time"
						: plan_jobs(options, wishes, argv[optind]);

	if (problem) {
		cli_usage("%s", problem);
		return false;
	}
	choose_device(options);
	return link_options_check(&options->link) && place_sides(options, &wishes);
}

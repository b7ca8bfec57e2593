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

#define MIN_RATE 10
#define MAX_RATE 100000000

/* What was asked, before the defaults. */
struct request {
	struct job_options asked;
	const char *cpus;
	uint64_t flows;
};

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
	     "  or:  sluice perf --listen ADDR [--once] [--dev DEV] [--cpu LIST]\n\n"
	     "Measure Sluice. Without --to, run both sides, on ring: unless a device is named.\n\n"
	     "Tests:");
	jobs_help();
	puts("\n"
	     "Options:\n"
	     "  --to ADDR        measure against the listener at this IPv4:port\n"
	     "  --listen ADDR    serve whichever test a client asks for\n"
	     "  --once           with --listen: exit after one client\n" LINK_HELP
	     "  --size BYTES     of a message, up to 16M (default: 32; bandwidth: 1M; and so on)\n"
	     "  --seconds N      how long to run (default: 3; all: 5; sweep: 10)\n"
	     "  --window N       calls in flight (default: 64), or large messages in flight\n"
	     "  --op OP          message, tagged, put or get: for the first four tests and sweep\n"
	     "  --rate N         calls a second (default: load 100000, cpu 10000, wake 1000)\n"
	     "  --peers N        for peers (default: 1000) and alltoall (default: 8)\n"
	     "  --bulk BYTES     of each message in mixed's bulk transfer (default: 1M)\n"
	     "  --progress CPU   give the client a progress thread, on this CPU\n"
	     "  --no-pack        send each message in a frame of its own\n"
	     "  --floor          alternate with raw frames on the same port, and give the ratio\n"
	     "  --cpu LIST       such as 2,4-6: an lcore on each; both sides take half each\n"
	     "  --flows N        connections, up to 64 (default: one for each client lcore;\n"
	     "                   incast: 16), for the first four tests and incast\n"
	     "  --json           print one JSON object");
}

static bool take_progress(struct link_options *link, const char *text)
{
	uint64_t cpu;

	link->progress = cli_size("--progress", text, 0, CPU_SETSIZE - 1, &cpu);
	if (link->progress)
		link->progress_cpu = (uint32_t)cpu;
	return link->progress;
}

static bool take_op(struct job_options *asked, const char *name)
{
	asked->op = operation_find(name);
	if (asked->op == OPERATION_COUNT)
		cli_usage("--op takes message, tagged, put or get, not '%s'", name);
	return asked->op < OPERATION_COUNT;
}

static bool take_option(struct perf_options *options, struct request *request, int option)
{
	struct job_options *asked = &request->asked;

	switch (option) {
	case 's':
		return cli_size("--size", optarg, 0, TEST_MAX_BYTES, &asked->size);
	case 't':
		return cli_seconds("--seconds", optarg, &asked->duration_ns);
	case 'w':
		return cli_size("--window", optarg, 1, TEST_MAX_WINDOW, &asked->window);
	case 'F':
		return cli_size("--flows", optarg, 1, PERF_MAX_FLOWS, &request->flows);
	case 'r':
		return cli_size("--rate", optarg, MIN_RATE, MAX_RATE, &asked->rate);
	case 'p':
		return cli_size("--peers", optarg, 1, TEST_MAX_PEERS, &asked->peers);
	case 'b':
		return cli_size("--bulk", optarg, 1, TEST_MAX_BYTES, &asked->bulk_bytes);
	case 'O':
		return take_op(asked, optarg);
	case 'P':
		return take_progress(&options->link, optarg);
	case 'c':
		request->cpus = optarg;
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
	const struct job *job = options->jobs.list;
	const struct test *test = job->test;

	if (options->setting.flows > 1 &&
	    (job->floor || job->plan.op || options->jobs.suite || !test->offer))
		return "only latency, rate, rpc, bandwidth and incast have several flows, and not "
		       "with --floor or --op; give --flows 1, or one CPU a side";
	if (options->link.progress && (job->floor || test->has_extras))
		return "--progress does not go with --floor, all, peers or mixed, which use the "
		       "device directly";
	if (test == &test_alltoall && options->link.to)
		return "alltoall has all its endpoints in this process, and takes no --to";
	if (test == &test_alltoall && (job->plan.peers < 2 || job->plan.peers > PERF_MAX_FLOWS))
		return "alltoall takes from 2 to 64 --peers";
	return NULL;
}

/* Settle each side's CPUs and the number of flows. False after a usage error has been reported. */
static bool place_sides(struct perf_options *options, const struct request *request)
{
	struct setting *setting = &options->setting;
	const struct test *test = options->jobs.list[0].test;
	size_t flows = request->flows;
	struct cpus list;

	if (!flows && test)
		flows = test->default_flows;
	if (!request->cpus)
		cpus_default(host_device(setting->device).numa_node, flows, &setting->listener_cpus,
			     &setting->client_cpus);
	else if (!cpus_parse(&list, request->cpus))
		return false;
	else if (options->link.listen || options->link.to)
		setting->listener_cpus = setting->client_cpus = list;
	else
		cpus_split(&list, &setting->listener_cpus, &setting->client_cpus);

	if (!flows)
		flows = test == &test_alltoall ? 1 : setting->client_cpus.count;
	setting->flows = flows;
	if (test != &test_alltoall)
		setting->client_cpus.count = RTE_MIN(setting->client_cpus.count, flows);
	/* A group would share out what is meant to fall on one endpoint. */
	if (test == &test_incast)
		setting->listener_cpus.count = 1;
	return true;
}

/* Returns what is wrong, or null. */
static const char *plan_jobs(struct perf_options *options, const struct request *request,
			     const char *name)
{
	if (options->link.listen) {
		if (name || job_options_any(&request->asked) || request->flows || options->json ||
		    options->link.progress)
			return "with --listen, the client chooses the test and its options";
		return NULL;
	}
	if (options->once)
		return "--once goes with --listen";
	if (!name)
		return "name a test, or give --listen";
	return jobs_plan(&options->jobs, name, request->asked);
}

static void choose_device(struct perf_options *options)
{
	struct link_options *link = &options->link;
	const char *from_environment = getenv("SLUICE_DEV");

	if (!link->device && from_environment && *from_environment)
		link->device = from_environment;
	if (!link->device && !link->to && !link->listen)
		link->device = options->jobs.list[0].test == &test_alltoall ? DEFAULT_MESH_DEVICE
									    : DEFAULT_DEVICE;
	options->setting.device = link->device ? link->device : "udp";
	options->setting.to = link->to;
	options->setting.progress = link->progress;
}

bool perf_options_parse(struct perf_options *options, int argc, char **argv)
{
	struct request request = { .asked.size = SIZE_UNSET };
	int option;

	*options = (struct perf_options){ .link.timeout_ns = LINK_DEFAULT_TIMEOUT_NS };
	while ((option = cli_next_option(argc, argv, long_options)) != -1) {
		if (!take_option(options, &request, option))
			return false;
	}
	if (options->help)
		return true;

	const char *problem = argc - optind > 1 ? "name one test at a time"
						: plan_jobs(options, &request, argv[optind]);

	if (!problem) {
		choose_device(options);
		if (!link_options_check(&options->link) || !place_sides(options, &request))
			return false;
		problem = options->link.listen ? NULL : placing_problem(options);
	}
	if (problem)
		cli_usage("%s", problem);
	return !problem;
}

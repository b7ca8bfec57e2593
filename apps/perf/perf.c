/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice perf: sets up the sides, runs the jobs and prints the results. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "apps/perf/alltoall.h"
#include "apps/perf/flows.h"
#include "apps/perf/local_server.h"
#include "apps/perf/options.h"

/* One client's measurement. */
struct client {
	const struct perf_options *options;
	const char *address; /* the listener's, if there is one */
	run_progress_fn *progress;
	struct run runs[PERF_MAX_JOBS];
	bool failed; /* and reported */
};

static int perf_listen(const struct perf_options *options)
{
	struct listener listener;

	if (!listener_open(&listener, &options->link, &options->setting.listener_cpus,
			   &cli_interrupted))
		return EXIT_FAILURE;
	fprintf(stderr, "sluice perf: listening at %s\n", listener.address);

	const int status = listener_run(&listener, options->once);

	workers_close(&listener.workers);
	return status;
}

static int print_results(const struct perf_options *options, const struct run *runs)
{
	const char *suite = options->jobs.suite;
	size_t count = 0;

	while (count < options->jobs.count && runs[count].sluice.received > 0)
		count++;
	if (count == 0)
		return cli_fail("interrupted before anything was measured");
	if (options->json)
		return report_json(&options->setting, runs, count, suite) ? EXIT_SUCCESS
									  : EXIT_FAILURE;
	if (suite)
		report_table(&options->setting, runs, count);
	else
		report_text(&options->setting, runs);
	return EXIT_SUCCESS;
}

/* A signal cuts the jobs short, and what was measured until then is the result. */
static void run_jobs(const struct worker *worker, void *arg)
{
	struct client *client = arg;
	struct session *s = worker->sessions[0];

	s->peer = link_connect(s->ep, client->address, SESSION_SERVICE);
	client->failed = !s->peer;
	if (!s->peer)
		return;
	for (size_t i = 0; i < client->options->jobs.count && !s->error && !cli_interrupted; i++)
		run_measure(&client->runs[i], s, client->progress);
	if (client->progress)
		report_progress_clear();
	if (s->error && !cli_interrupted) {
		cli_fail("%s: %s", client->address, s->error);
		client->failed = true;
	}
	session_leave(s);
}

static bool client_measure(struct client *client, struct workers *workers)
{
	if (!client->address)
		return alltoall_measure(client->runs, workers, client->progress);
	if (workers->count > 1)
		return flows_measure(client->runs, workers, client->address, client->progress);
	return workers_run(workers, run_jobs, client) && !client->failed;
}

static int perf_client(const struct perf_options *options, const struct link_options *link,
		       const struct cpus *cpus, size_t endpoints, const char *address)
{
	static struct client client;
	struct workers workers;

	if (!workers_open(&workers, link, cpus, endpoints, &cli_interrupted))
		return EXIT_FAILURE;
	client.options = options;
	client.address = address;
	client.progress = isatty(STDERR_FILENO) ? report_progress : NULL;
	for (size_t i = 0; i < options->jobs.count; i++)
		client.runs[i].job = options->jobs.list[i];

	const int status = client_measure(&client, &workers) ? print_results(options, client.runs)
							     : EXIT_FAILURE;

	for (size_t i = 0; i < options->jobs.count; i++)
		run_free(&client.runs[i]);
	workers_close(&workers);
	return status;
}

static int perf_connect(const struct perf_options *options, const struct link_options *link,
			const char *address)
{
	return perf_client(options, link, &options->setting.client_cpus, options->setting.flows,
			   address);
}

/* The endpoints are dealt out to the CPUs of both sides. */
static int perf_mesh(const struct perf_options *options)
{
	const uint32_t endpoints = options->jobs.list[0].plan.peers;
	struct link_options link = options->link;
	struct cpus cpus = options->setting.listener_cpus;

	cpus_join(&cpus, &options->setting.client_cpus, endpoints);
	if (!link.local)
		link.local = local_server_address(link.device);
	return perf_client(options, &link, &cpus, endpoints, NULL);
}

static int perf_both_sides(const struct perf_options *options)
{
	struct local_server local_server;

	if (!local_server_start(&local_server, &options->link, &options->setting.listener_cpus))
		return EXIT_FAILURE;

	const int status =
		perf_connect(options, &local_server.client_link, local_server.listener.address);

	return local_server_stop(&local_server) == EXIT_SUCCESS ? status : EXIT_FAILURE;
}

int perf_main(int argc, char **argv)
{
	struct perf_options options;

	if (!perf_options_parse(&options, argc, argv))
		return EXIT_USAGE;
	if (options.help) {
		perf_help();
		return EXIT_SUCCESS;
	}
	ticks_calibrate();
	if (options.link.listen)
		return perf_listen(&options);
	if (options.jobs.list[0].test == &test_alltoall)
		return perf_mesh(&options);
	return options.link.to ? perf_connect(&options, &options.link, options.link.to)
			       : perf_both_sides(&options);
}

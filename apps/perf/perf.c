/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice perf: sets up the sides, runs the jobs and prints the results. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "apps/perf/flows.h"
#include "apps/perf/listener.h"
#include "apps/perf/options.h"

/* One client's measurement. */
struct client {
	const struct perf_options *options;
	const char *address;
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

	team_close(&listener.team);
	return status;
}

static int print_results(const struct perf_options *options, const struct run *runs)
{
	const bool several = options->job_count > 1;
	size_t count = 0;

	while (count < options->job_count && runs[count].sluice.received > 0)
		count++;
	if (count == 0)
		return cli_fail("interrupted before anything was measured");
	if (options->json)
		return report_json(&options->setting, runs, count, several) ? EXIT_SUCCESS
									    : EXIT_FAILURE;
	if (several)
		report_table(&options->setting, runs, count);
	else
		report_text(&options->setting, runs);
	return EXIT_SUCCESS;
}

/* A signal cuts the jobs short, and what was measured until then is the result. */
static void run_jobs(const struct lane *lane, void *arg)
{
	struct client *client = arg;
	struct session *s = lane->sessions[0];

	s->peer = link_connect(s->ep, client->address, SESSION_SERVICE);
	client->failed = !s->peer;
	if (!s->peer)
		return;
	for (size_t i = 0; i < client->options->job_count && !s->error && !cli_interrupted; i++)
		run_measure(&client->runs[i], s, client->progress);
	if (client->progress)
		report_progress_clear();
	if (s->error && !cli_interrupted) {
		cli_fail("%s: %s", client->address, s->error);
		client->failed = true;
	}
	session_leave(s);
}

static bool client_measure(struct client *client, struct team *team)
{
	if (team->count > 1)
		return flows_measure(client->runs, team, client->address, client->progress);
	return team_run(team, run_jobs, client) && !client->failed;
}

static int perf_client(const struct perf_options *options, const struct link_options *link,
		       const char *address)
{
	static struct client client;
	struct team team;

	if (!team_open(&team, link, &options->setting.client_cpus, options->setting.flows,
		       &cli_interrupted))
		return EXIT_FAILURE;
	client.options = options;
	client.address = address;
	client.progress = isatty(STDERR_FILENO) ? report_progress : NULL;
	for (size_t i = 0; i < options->job_count; i++)
		client.runs[i].job = options->jobs[i];

	const int status =
		client_measure(&client, &team) ? print_results(options, client.runs) : EXIT_FAILURE;

	for (size_t i = 0; i < options->job_count; i++)
		run_free(&client.runs[i]);
	team_close(&team);
	return status;
}

static int perf_both_sides(const struct perf_options *options)
{
	struct companion companion;

	if (!companion_start(&companion, &options->link, &options->setting.listener_cpus))
		return EXIT_FAILURE;

	const int status = perf_client(options, &companion.client_link, companion.listener.address);

	return companion_stop(&companion) == EXIT_SUCCESS ? status : EXIT_FAILURE;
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
	return options.link.to ? perf_client(&options, &options.link, options.link.to)
			       : perf_both_sides(&options);
}

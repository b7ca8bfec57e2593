/* SPDX-License-Identifier: BSD-3-Clause */
/* sluice perf: sets up the sides, runs the jobs and prints the results. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "apps/perf/listener.h"
#include "apps/perf/options.h"

static int perf_listen(const struct perf_options *options)
{
	struct session *s =
		session_open(&options->link, options->setting.listener_cpu, &cli_interrupted);
	char address[SLUICE_ADDRESS_MAX] = "";

	if (!s)
		return EXIT_FAILURE;
	sluice_address(s->ep, address, sizeof(address));
	fprintf(stderr, "sluice perf: listening at %s\n", address);

	const int status = listener_run(s, options->once);

	session_close(s);
	return status;
}

static int print_results(const struct perf_options *options, const struct run *runs, size_t count)
{
	const bool several = options->job_count > 1;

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
static int run_jobs(const struct perf_options *options, struct session *s, const char *address)
{
	static struct run runs[PERF_MAX_JOBS];
	const bool live = isatty(STDERR_FILENO);
	size_t measured = 0;

	for (size_t i = 0; i < options->job_count && !s->error && !cli_interrupted; i++) {
		runs[i].job = options->jobs[i];
		run_measure(&runs[i], s, live ? report_progress : NULL);
		measured += runs[i].sluice.received > 0;
	}
	if (live)
		report_progress_clear();

	const int status = s->error && !cli_interrupted ? cli_fail("%s: %s", address, s->error)
							: print_results(options, runs, measured);

	for (size_t i = 0; i < options->job_count; i++)
		run_free(&runs[i]);
	return status;
}

static int perf_client(const struct perf_options *options, const char *address)
{
	struct session *s =
		session_open(&options->link, options->setting.client_cpu, &cli_interrupted);

	if (!s)
		return EXIT_FAILURE;
	s->peer = link_connect(s->ep, address, SESSION_SERVICE);

	const int status = s->peer ? run_jobs(options, s, address) : EXIT_FAILURE;

	session_leave(s);
	session_close(s);
	return status;
}

static int perf_both_sides(const struct perf_options *options)
{
	struct companion listener;

	if (!companion_start(&listener, &options->link, options->setting.listener_cpu))
		return EXIT_FAILURE;

	const int status = perf_client(options, listener.address);

	return companion_stop(&listener) == EXIT_SUCCESS ? status : EXIT_FAILURE;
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
	return options.link.to ? perf_client(&options, options.link.to) : perf_both_sides(&options);
}

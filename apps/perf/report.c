/* SPDX-License-Identifier: BSD-3-Clause */
#include "apps/perf/report.h"

#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "apps/cli/text.h"
#include "apps/perf/operation.h"

/* Figures about Sluice's frames, of both sides together unless stated. */
struct frame_figures {
	double per_s;	     /* the client's, with new data */
	uint64_t mean_bytes; /* the client's */
	uint64_t retransmits;
	uint64_t dropped;
	double bare_ack_share;
	double resend_share;
};

/* Returned by value, so that several can be arguments of one printf(). */
struct text {
	char s[48];
};

static struct frame_figures report_frames(const struct totals *totals)
{
	const struct counts *client = &totals->client;
	const struct counts *listener = &totals->listener;
	const double frames = fmax(1, (double)(client->frames + listener->frames));
	const uint64_t retransmits = client->retransmits + listener->retransmits;

	return (struct frame_figures){
		.per_s = (double)client->data_frames / totals->seconds,
		.mean_bytes = (uint64_t)llround((double)client->frame_bytes /
						fmax(1, (double)client->frames)),
		.retransmits = retransmits,
		.dropped = client->dropped + listener->dropped,
		.bare_ack_share = (double)(client->bare_acks + listener->bare_acks) / frames,
		.resend_share = (double)retransmits / frames,
	};
}

static const char *const side_names[SIDE_COUNT] = { "client", "listener" };

/* Whether @run measures a packet rate, which is then given for each lcore. */
static bool report_has_lcores(const struct run *run)
{
	return run->job.plan.no_pack && run->job.test->figure == FIGURE_MESSAGES;
}

/* The mean size of @b's raw frames. */
static uint32_t report_raw_bytes(const struct baseline_run *b)
{
	if (!b->totals.received)
		return b->frame_bytes;
	return b->frame_bytes - b->payload_bytes +
	       (uint32_t)(b->totals.payload_bytes / b->totals.received);
}

/* Of a run that has bulk beside its messages: Gb/s of that. */
static double report_bulk_gbit(const struct run *run)
{
	return (double)run->sluice.listener.bulk_received * run->job.plan.bulk_bytes * 8 / 1e9 /
	       run->sluice.seconds;
}

/* Of a feed, whose totals count an item once for each subscriber: items published a second. */
static double report_items(const struct run *run)
{
	return (double)run->sluice.sent / run->job.plan.peers / run->sluice.seconds;
}

/* The computing in a round. It is from the baseline, where no other thread competes with it. */
static double report_compute_us(const struct run *run)
{
	const struct totals *in_turn = &run->baselines[0].totals;

	return ticks_to_seconds((double)in_turn->client.compute_ticks) * 1e6 /
	       (double)in_turn->received;
}

/* The share of the shorter part, the transfer or the computing, that is hidden. */
static double report_overlap(const struct run *run)
{
	const struct spread *spread = &run->baselines[0].comparison.all;
	const double compute_us = report_compute_us(run);
	const double mean_us =
		run->baselines[0].totals.seconds * 1e6 / (double)run->baselines[0].totals.received;

	return (1 - spread->ratio) * mean_us / fmin(compute_us, mean_us - compute_us);
}

/* The CPU time in @counts, one side's of @totals, for each message. */
static double report_cpu_us(const struct totals *totals, const struct counts *counts)
{
	return (double)counts->cpu_ns / 1e3 / (double)totals->received;
}

static struct text figure_text(double value, enum figure figure)
{
	struct text text;

	if (figure == FIGURE_ROUND_TRIP || figure == FIGURE_CPU)
		snprintf(text.s, sizeof(text.s), "%.2f us", value);
	else if (figure == FIGURE_GIGABITS)
		snprintf(text.s, sizeof(text.s), "%.2f Gb/s", value);
	else if (value >= 1e6)
		snprintf(text.s, sizeof(text.s), "%.2f M/s", value / 1e6);
	else
		snprintf(text.s, sizeof(text.s), "%.2f k/s", value / 1e3);
	return text;
}

static struct text totals_text(const struct totals *totals, enum figure figure)
{
	return figure_text(totals_figure(totals, figure), figure);
}

static struct text size_text(uint32_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB" };
	struct text text;
	size_t unit = 0;

	for (; bytes && bytes % 1024 == 0 && unit + 1 < COUNT_OF(units); unit++)
		bytes /= 1024;
	snprintf(text.s, sizeof(text.s), "%" PRIu32 " %s", bytes, units[unit]);
	return text;
}

void report_progress(const struct run *run, double share_done)
{
	const enum figure figure = run->job.test->figure;

	fprintf(stderr, "\r%3.0f%%  %s  %s", 100 * fmin(share_done, 1), run->job.test->name,
		totals_text(&run->sluice, figure).s);
	if (run->baseline_count)
		fprintf(stderr, "  (%s %s)", run->baselines[0].baseline->label,
			totals_text(&run->baselines[0].totals, figure).s);
	fputs("\033[K", stderr);
}

void report_progress_clear(void)
{
	fputs("\r\033[K", stderr);
}

static void print_cpus(const struct cpus *cpus)
{
	fputs(cpus->count > 1 ? "CPUs" : "CPU", stdout);
	for (size_t i = 0; i < cpus->count; i++)
		printf("%c%u", i ? ',' : ' ', cpus->ids[i]);
}

static void print_setting(const struct perf_options *options, const struct run *run)
{
	if (options->flows > 1)
		printf("%zu flows ", options->flows);
	printf("on %s, from ", text_show(options->device).text);
	print_cpus(&options->client_cpus);
	fputs(" to ", stdout);
	if (options->link.to)
		fputs(text_show(options->link.to).text, stdout);
	else
		print_cpus(&options->listener_cpus);
	if (run->identity)
		printf(", %s as %s", cli_sealed_words(run->sealed), run->identity);
	puts(options->link.progress ? ", with a progress thread" : "");
}

static void print_shares(const struct run *run, size_t flows)
{
	uint64_t least = UINT64_MAX;
	uint64_t most = 0;

	for (size_t i = 0; i < flows; i++) {
		least = RTE_MIN(least, run->flow_received[i]);
		most = RTE_MAX(most, run->flow_received[i]);
	}
	printf("    each flow  %s to %s\n",
	       figure_text((double)least / run->sluice.seconds, FIGURE_MESSAGES).s,
	       figure_text((double)most / run->sluice.seconds, FIGURE_MESSAGES).s);
}

static void print_lcores(const struct totals *totals)
{
	for (size_t side = 0; side < SIDE_COUNT; side++) {
		for (size_t i = 0; i < PERF_MAX_FLOWS; i++) {
			const struct lcore_frames *lcore = &totals->lcores[side][i];

			if (lcore->received)
				printf("    %-11slcore %zu on CPU %" PRIu32
				       "  Tx-pps: %10.0f  Rx-pps: %10.0f\n",
				       side_names[side], i, lcore->cpu,
				       (double)lcore->sent / totals->seconds,
				       (double)lcore->received / totals->seconds);
		}
	}
}

static void print_speed(const struct test *test, const char *label, const struct totals *totals,
			const char *noun)
{
	printf("\n  %-13s%s %s, %s of payload\n", label, totals_text(totals, FIGURE_MESSAGES).s,
	       noun, totals_text(totals, FIGURE_GIGABITS).s);
	if (totals->round_trips.count)
		printf("    %-11s%.2f us median, %.2f us p99, %.2f us p99.9\n",
		       test->timed ? test->timed : "round trip", totals_round_trip_us(totals, 0.5),
		       totals_round_trip_us(totals, 0.99), totals_round_trip_us(totals, 0.999));
	printf("    checked    %" PRIu64 " of %" PRIu64 " sent, in %.2f s\n", totals->received,
	       totals->sent, totals->seconds);
}

static void print_spread(const char *label, const struct spread *spread, enum figure figure)
{
	if (spread->count)
		printf("    %-11s%.2f (quartiles %.2f to %.2f, %zu pairs): %s against %s\n", label,
		       spread->ratio, spread->ratio_p25, spread->ratio_p75, spread->count,
		       figure_text(spread->sluice, figure).s, figure_text(spread->raw, figure).s);
}

static void print_job(const struct job *job)
{
	const struct plan *plan = &job->plan;

	printf("%s, ", job->test->name);
	if (plan->size_span)
		printf("%s to ", size_text(plan->size - plan->size_span).s);
	printf("%s messages%s, ", size_text(plan->size).s, plan->no_pack ? ", not packed" : "");
	if (plan->op)
		printf("%s, ", operations[plan->op].name);
	if (plan->window > 1)
		printf("window %" PRIu32 ", ", plan->window);
	if (plan->rate)
		printf("%" PRIu32 " due each second, ", plan->rate);
	if (plan->peers)
		printf("%" PRIu32 " peers, ", plan->peers);
}

/* The lines that only some tests have. */
static void print_particulars(const struct run *run)
{
	const struct totals *totals = &run->sluice;

	if (run->job.test->figure == FIGURE_CPU)
		printf("    CPU time   %.2f us a call at the client, %.2f us at the listener\n",
		       report_cpu_us(totals, &totals->client),
		       report_cpu_us(totals, &totals->listener));
	if (run->job.plan.bulk_bytes)
		printf("    beside it  %.2f Gb/s in %" PRIu64 " messages of %s\n",
		       report_bulk_gbit(run), totals->listener.bulk_received,
		       size_text(run->job.plan.bulk_bytes).s);
	if (run->job.test == &test_feed)
		printf("    published  %s items; gaps took %" PRIu64 " deliveries\n",
		       figure_text(report_items(run), FIGURE_MESSAGES).s, totals->listener.missed);
	if (totals->client.compute_ticks)
		printf("    overlap    %.0f%%, with %.0f us of computing in a round\n",
		       100 * report_overlap(run), report_compute_us(run));
}

static void print_baseline(const struct baseline_run *b, const struct test *test)
{
	char frames[32];

	snprintf(frames, sizeof(frames), "of %" PRIu32 " B", report_raw_bytes(b));
	print_speed(test, b->baseline->label, &b->totals, b->baseline->test ? test->noun : frames);
	print_spread("ratio", &b->comparison.all, test->figure);
	print_spread("CPUs near", &b->comparison.near, test->figure);
	print_spread("CPUs far", &b->comparison.far, test->figure);
	print_spread("p99 ratio", &b->tail.all, FIGURE_ROUND_TRIP);
}

static void print_run(const struct perf_options *options, const struct run *run)
{
	const struct frame_figures frames = report_frames(&run->sluice);

	print_job(&run->job);
	print_setting(options, run);
	print_speed(run->job.test, "Sluice", &run->sluice, run->job.test->noun);
	if (options->flows > 1)
		print_shares(run, options->flows);
	print_particulars(run);
	printf("    frames     %s of %" PRIu64 " B; %.2f%% bare acks, %.3f%% resent, %" PRIu64
	       " dropped\n",
	       figure_text(frames.per_s, FIGURE_MESSAGES).s, frames.mean_bytes,
	       100 * frames.bare_ack_share, 100 * frames.resend_share, frames.dropped);
	if (report_has_lcores(run))
		print_lcores(&run->sluice);
	for (size_t i = 0; i < run->baseline_count; i++)
		print_baseline(&run->baselines[i], run->job.test);
}

static void print_row(const char *title, const char *size, const struct spread *spread,
		      enum figure figure)
{
	if (spread->count)
		printf("  %-24s%7s%14s%14s%9.2f   %.2f to %.2f\n", title, size,
		       figure_text(spread->sluice, figure).s, figure_text(spread->raw, figure).s,
		       spread->ratio, spread->ratio_p25, spread->ratio_p75);
}

/* With no baseline beside it, a row has room for a second figure. */
static void print_lone_row(const struct run *run)
{
	const struct totals *totals = &run->sluice;
	const enum figure figure = run->job.test->figure;

	printf("  %-24s%7s%14s", run->job.title, size_text(run->job.plan.size).s,
	       totals_text(totals, figure).s);
	if (run->job.floor)
		putchar('\n');
	else if (figure == FIGURE_ROUND_TRIP)
		printf("   p99 %.2f us\n", totals_round_trip_us(totals, 0.99));
	else
		printf("   %s\n", totals_text(totals, figure == FIGURE_MESSAGES ? FIGURE_GIGABITS
										: FIGURE_MESSAGES)
					  .s);
}

static void print_table(const struct perf_options *options, const struct run *runs, size_t count)
{
	uint64_t checked = 0;
	uint64_t resent = 0;

	fputs("Sluice ", stdout);
	if (runs->job.plan.op)
		printf("(%s) ", operations[runs->job.plan.op].name);
	print_setting(options, runs);
	printf("\n  %-24s%7s%14s", "", "size", "Sluice");
	if (runs->job.floor)
		printf("%14s%9s   %s", "raw link", "ratio", "quartiles");
	putchar('\n');
	for (const struct run *run = runs; run < runs + count; run++) {
		const struct comparison *c = &run->baselines[0].comparison;
		const enum figure figure = run->job.test->figure;

		if (!c->all.count)
			print_lone_row(run);
		print_row(run->job.title, size_text(run->job.plan.size).s, &c->all, figure);
		print_row("  CPUs near", "", &c->near, figure);
		print_row("  CPUs far", "", &c->far, figure);
		checked += run->sluice.received;
		resent += report_frames(&run->sluice).retransmits;
	}
	printf("\n%" PRIu64 " messages arrived and were checked; %" PRIu64 " frames were resent.\n",
	       checked, resent);
	if (runs->job.floor)
		printf("The raw link is the same port with no protocol%s, measured in alternate "
		       "slices.\n",
		       runs->sealed ? " or cipher" : "");
}

static void set_count(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key, json_integer((json_int_t)value));
}

static void set_real(json_t *object, const char *key, double value)
{
	json_object_set_new(object, key, json_real(value));
}

static json_t *percentiles_json(const struct totals *totals)
{
	static const double percentiles[] = { 0,  10,	25,   50,   75,	   90,	  95,	  98,
					      99, 99.5, 99.8, 99.9, 99.95, 99.99, 99.999, 100 };
	json_t *list = json_array();

	for (size_t i = 0; i < COUNT_OF(percentiles); i++)
		json_array_append_new(
			list, json_pack("{sf sf}", "percentile", percentiles[i], "us",
					totals_round_trip_us(totals, percentiles[i] / 100)));
	return list;
}

static void set_totals(json_t *object, const struct totals *totals)
{
	set_real(object, "seconds", totals->seconds);
	if (totals->round_trips.count) {
		set_real(object, "rtt_p50_us", totals_round_trip_us(totals, 0.5));
		set_real(object, "rtt_p99_us", totals_round_trip_us(totals, 0.99));
		set_real(object, "rtt_p999_us", totals_round_trip_us(totals, 0.999));
		set_real(object, "rtt_max_us", totals_round_trip_us(totals, 1));
		json_object_set_new(object, "rtt_percentiles", percentiles_json(totals));
	}
	set_real(object, "msgs_per_s", totals_figure(totals, FIGURE_MESSAGES));
	set_real(object, "gbit_per_s", totals_figure(totals, FIGURE_GIGABITS));
	set_count(object, "sent", totals->sent);
	set_count(object, "received", totals->received);
}

/* @other is the key for the median of what Sluice is held against. */
static json_t *spread_json(const struct spread *spread, const char *other)
{
	return json_pack("{sI sf sf sf sf sf}", "pairs", (json_int_t)spread->count, "ratio",
			 spread->ratio, "ratio_p25", spread->ratio_p25, "ratio_p75",
			 spread->ratio_p75, "sluice_median", spread->sluice, other, spread->raw);
}

static json_t *comparison_json(const struct comparison *c, const struct baseline *baseline)
{
	const char *other = baseline->test ? "baseline_median" : "raw_median";
	json_t *object = c->all.count ? spread_json(&c->all, other) : json_pack("{si}", "pairs", 0);

	if (c->near.count) {
		json_object_set_new(object, "near", spread_json(&c->near, other));
		json_object_set_new(object, "far", spread_json(&c->far, other));
	}
	return object;
}

static void set_frames(json_t *object, const struct totals *totals)
{
	const struct frame_figures frames = report_frames(totals);

	set_count(object, "dropped", frames.dropped);
	set_real(object, "frames_per_s", frames.per_s);
	set_count(object, "frame_bytes", frames.mean_bytes);
	set_count(object, "retransmits", frames.retransmits);
	set_real(object, "resend_share", frames.resend_share);
	set_real(object, "bare_ack_share", frames.bare_ack_share);
}

static json_t *baseline_json(const struct baseline_run *b)
{
	json_t *object = comparison_json(&b->comparison, b->baseline);

	if (b->tail.all.count)
		json_object_set_new(object, "p99", comparison_json(&b->tail, b->baseline));
	set_totals(object, &b->totals);
	if (b->baseline->test) {
		set_frames(object, &b->totals);
		return object;
	}
	set_count(object, "dropped", b->totals.sent - b->totals.received);
	set_real(object, "frames_per_s", totals_figure(&b->totals, FIGURE_MESSAGES));
	set_count(object, "frame_bytes", report_raw_bytes(b));
	return object;
}

static json_t *shares_json(const struct run *run, size_t flows)
{
	json_t *list = json_array();

	for (size_t i = 0; i < flows; i++)
		json_array_append_new(list, json_integer((json_int_t)run->flow_received[i]));
	return list;
}

static json_t *lcores_json(const struct totals *totals)
{
	json_t *list = json_array();

	for (size_t side = 0; side < SIDE_COUNT; side++) {
		for (size_t i = 0; i < PERF_MAX_FLOWS; i++) {
			const struct lcore_frames *lcore = &totals->lcores[side][i];

			if (lcore->received)
				json_array_append_new(
					list,
					json_pack("{ss sI sI sf sf}", "side", side_names[side],
						  "lcore", (json_int_t)i, "cpu",
						  (json_int_t)lcore->cpu, "tx_pps",
						  (double)lcore->sent / totals->seconds, "rx_pps",
						  (double)lcore->received / totals->seconds));
		}
	}
	return list;
}

/* The keys that only some tests have. */
static void set_particulars(json_t *object, const struct run *run)
{
	const struct plan *plan = &run->job.plan;
	const struct totals *totals = &run->sluice;

	if (plan->size_span) {
		set_count(object, "size_min", plan->size - plan->size_span);
		set_count(object, "size_max", plan->size);
	}
	if (report_has_lcores(run))
		json_object_set_new(object, "lcores", lcores_json(totals));
	if (plan->window)
		set_count(object, "window", plan->window);
	if (plan->rate)
		set_count(object, "offered_per_s", plan->rate);
	if (plan->peers)
		set_count(object, "peers", plan->peers);
	if (plan->bulk_bytes) {
		set_count(object, "bulk_size", plan->bulk_bytes);
		set_count(object, "bulk_received", totals->listener.bulk_received);
		set_real(object, "bulk_gbit_per_s", report_bulk_gbit(run));
	}
	if (run->job.test == &test_feed) {
		set_real(object, "items_per_s", report_items(run));
		set_count(object, "missed", totals->listener.missed);
	}
	if (totals->client.compute_ticks) {
		set_real(object, "compute_us", report_compute_us(run));
		set_real(object, "overlap", report_overlap(run));
	}
}

static json_t *run_json(const struct perf_options *options, const struct run *run)
{
	const struct job *job = &run->job;
	const struct totals *totals = &run->sluice;
	json_t *object = json_pack("{ss ss ss sI sb sb sb ss*}", "test", job->test->name, "op",
				   operations[job->plan.op].name, "device", options->device, "size",
				   (json_int_t)plan_mean_size(&job->plan), "packed",
				   !job->plan.no_pack, "progress_thread", options->link.progress,
				   "sealed", run->sealed, "identity", run->identity);

	set_count(object, "flows", options->flows);
	set_particulars(object, run);
	set_totals(object, totals);
	if (options->flows > 1) {
		json_object_set_new(object, "received_by_flow", shares_json(run, options->flows));
	} else if (job->test->serve) {
		set_real(object, "client_cpu_us", report_cpu_us(totals, &totals->client));
		set_real(object, "listener_cpu_us", report_cpu_us(totals, &totals->listener));
	}
	set_frames(object, totals);
	for (const struct baseline_run *b = run->baselines;
	     b < run->baselines + run->baseline_count; b++)
		json_object_set_new(object, b->baseline->key, baseline_json(b));
	return object;
}

static json_t *suite_json(const struct perf_options *options, const struct run *runs, size_t count)
{
	json_t *list = json_array();

	for (size_t i = 0; i < count; i++) {
		if (json_array_append_new(list, run_json(options, &runs[i])) < 0) {
			json_decref(list);
			return NULL;
		}
	}
	return json_pack("{ss so}", "test", options->suite, "tests", list);
}

int report_print(const struct perf_options *options, const struct run *runs)
{
	size_t count = 0;

	while (count < options->job_count && runs[count].sluice.received > 0)
		count++;
	if (count == 0)
		return cli_fail("interrupted before anything was measured");
	if (options->json) {
		json_t *object =
			options->suite ? suite_json(options, runs, count) : run_json(options, runs);

		return cli_print_json(object) ? EXIT_SUCCESS : EXIT_FAILURE;
	}
	if (options->suite)
		print_table(options, runs, count);
	else
		print_run(options, runs);
	return EXIT_SUCCESS;
}

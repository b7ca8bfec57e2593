/* SPDX-License-Identifier: BSD-3-Clause */
/* docs/tools.md lists the keys. */
#include <jansson.h>

#include "apps/perf/operation.h"
#include "apps/perf/report.h"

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

static json_t *baseline_json(const struct baseline_run *f)
{
	json_t *object = comparison_json(&f->comparison, f->baseline);

	if (f->tail.all.count)
		json_object_set_new(object, "p99", comparison_json(&f->tail, f->baseline));
	set_totals(object, &f->totals);
	if (f->baseline->test) {
		set_frames(object, &f->totals);
		return object;
	}
	set_count(object, "dropped", f->totals.sent - f->totals.received);
	set_real(object, "frames_per_s", totals_figure(&f->totals, FIGURE_MESSAGES));
	set_count(object, "frame_bytes", f->frame_bytes);
	return object;
}

static json_t *shares_json(const struct run *run, size_t flows)
{
	json_t *list = json_array();

	for (size_t i = 0; i < flows; i++)
		json_array_append_new(list, json_integer((json_int_t)run->flow_received[i]));
	return list;
}

/* The keys that only some tests have. */
static void set_particulars(json_t *object, const struct run *run)
{
	const struct plan *plan = &run->job.plan;
	const struct totals *totals = &run->sluice;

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
	if (totals->client.compute_ticks) {
		set_real(object, "compute_us", report_compute_us(run));
		set_real(object, "overlap", report_overlap(run));
	}
}

static json_t *run_json(const struct setting *setting, const struct run *run)
{
	const struct job *job = &run->job;
	const struct totals *totals = &run->sluice;
	json_t *object = json_pack("{ss ss ss sI sb sb}", "test", job->test->name, "op",
				   operations[job->plan.op].name, "device", setting->device, "size",
				   (json_int_t)job->plan.size, "packed", !job->plan.no_pack,
				   "progress_thread", setting->progress);

	set_count(object, "flows", setting->flows);
	set_particulars(object, run);
	set_totals(object, totals);
	if (setting->flows > 1) {
		json_object_set_new(object, "received_by_flow", shares_json(run, setting->flows));
	} else if (job->test->serve) {
		set_real(object, "client_cpu_us", report_cpu_us(totals, &totals->client));
		set_real(object, "listener_cpu_us", report_cpu_us(totals, &totals->listener));
	}
	set_frames(object, totals);
	for (const struct baseline_run *f = run->baselines;
	     f < run->baselines + run->baseline_count; f++)
		json_object_set_new(object, f->baseline->key, baseline_json(f));
	return object;
}

static json_t *list_json(const struct setting *setting, const struct run *runs, size_t count,
			 const char *suite)
{
	json_t *list = json_array();

	for (size_t i = 0; i < count; i++) {
		if (json_array_append_new(list, run_json(setting, &runs[i])) < 0) {
			json_decref(list);
			return NULL;
		}
	}
	return json_pack("{ss so}", "test", suite, "tests", list);
}

bool report_json(const struct setting *setting, const struct run *runs, size_t count,
		 const char *suite)
{
	return cli_print_json(suite ? list_json(setting, runs, count, suite)
				    : run_json(setting, runs));
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* docs/tools.md lists the keys. */
#include <jansson.h>

#include "apps/perf/report.h"

static void set_count(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key, json_integer((json_int_t)value));
}

static void set_real(json_t *object, const char *key, double value)
{
	json_object_set_new(object, key, json_real(value));
}

static void set_totals(json_t *object, const struct totals *totals)
{
	set_real(object, "seconds", totals->seconds);
	if (totals->round_trips.count) {
		set_real(object, "rtt_p50_us", totals_round_trip_us(totals, 0.5));
		set_real(object, "rtt_p99_us", totals_round_trip_us(totals, 0.99));
		set_real(object, "rtt_p999_us", totals_round_trip_us(totals, 0.999));
	}
	set_real(object, "msgs_per_s", totals_figure(totals, FIGURE_MESSAGES));
	set_real(object, "gbit_per_s", totals_figure(totals, FIGURE_GIGABITS));
	set_count(object, "sent", totals->sent);
	set_count(object, "received", totals->received);
}

static json_t *spread_json(const struct spread *spread)
{
	return json_pack("{sI sf sf sf sf sf}", "pairs", (json_int_t)spread->count, "ratio",
			 spread->ratio, "ratio_p25", spread->ratio_p25, "ratio_p75",
			 spread->ratio_p75, "sluice_median", spread->sluice, "raw_median",
			 spread->raw);
}

static json_t *floor_json(const struct floor_run *f)
{
	const struct comparison *c = &f->comparison;
	json_t *object = c->all.count ? spread_json(&c->all) : json_pack("{si}", "pairs", 0);

	set_totals(object, &f->totals);
	set_count(object, "dropped", f->totals.sent - f->totals.received);
	set_real(object, "frames_per_s", totals_figure(&f->totals, FIGURE_MESSAGES));
	set_count(object, "frame_bytes", f->frame_bytes);
	if (c->near.count) {
		json_object_set_new(object, "near", spread_json(&c->near));
		json_object_set_new(object, "far", spread_json(&c->far));
	}
	return object;
}

static json_t *shares_json(const struct run *run, size_t flows)
{
	json_t *list = json_array();

	for (size_t i = 0; i < flows; i++)
		json_array_append_new(list, json_integer((json_int_t)run->flow_received[i]));
	return list;
}

static json_t *run_json(const struct setting *setting, const struct run *run)
{
	const struct job *job = &run->job;
	const struct frame_figures frames = report_frames(&run->sluice);
	json_t *object =
		json_pack("{ss ss sI sb}", "test", job->test->name, "device", setting->device,
			  "size", (json_int_t)job->size, "packed", !job->no_pack);

	if (job->window)
		set_count(object, "window", job->window);
	set_count(object, "flows", setting->flows);
	set_totals(object, &run->sluice);
	if (setting->flows > 1)
		json_object_set_new(object, "received_by_flow", shares_json(run, setting->flows));
	set_count(object, "dropped", frames.dropped);
	set_real(object, "frames_per_s", frames.per_s);
	set_count(object, "frame_bytes", frames.mean_bytes);
	set_count(object, "retransmits", frames.retransmits);
	set_real(object, "resend_share", frames.resend_share);
	set_real(object, "bare_ack_share", frames.bare_ack_share);
	for (const struct floor_run *f = run->floors; f < run->floors + run->floor_count; f++)
		json_object_set_new(object, f->floor->key, floor_json(f));
	return object;
}

static json_t *list_json(const struct setting *setting, const struct run *runs, size_t count)
{
	json_t *list = json_array();

	for (size_t i = 0; i < count; i++) {
		if (json_array_append_new(list, run_json(setting, &runs[i])) < 0) {
			json_decref(list);
			return NULL;
		}
	}
	return json_pack("{ss so}", "test", "all", "tests", list);
}

bool report_json(const struct setting *setting, const struct run *runs, size_t count, bool as_list)
{
	return cli_print_json(as_list ? list_json(setting, runs, count) : run_json(setting, runs));
}

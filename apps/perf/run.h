/* SPDX-License-Identifier: BSD-3-Clause */
/* The client's side of one test: slices in turn, and what they add up to. */
#ifndef SLUICE_APPS_PERF_RUN_H
#define SLUICE_APPS_PERF_RUN_H

#include "apps/perf/cpus.h"
#include "apps/perf/pairs.h"
#include "apps/perf/session.h"

#define RUN_WARM_UP_NS (20 * MILLISECOND_NS)

struct job {
	const struct test *test;
	const char *title; /* its row in a table; null if it is the only one */
	struct plan plan;
	bool floor;
	uint64_t duration_ns;
};

/* One slice, or the sum of many of a kind. */
struct totals {
	double seconds;
	uint64_t sent;
	uint64_t received;
	uint64_t payload_bytes; /* of what was received */
	struct counts client;
	struct counts listener;
	struct histogram round_trips;
};

struct baseline_run {
	const struct baseline *baseline;
	uint32_t frame_bytes;
	uint32_t payload_bytes;
	struct totals totals;
	struct pairs pairs;
	struct comparison comparison;
	/* The same for the 99th percentile, if both kinds of slice have round trips. */
	struct pairs tail_pairs;
	struct comparison tail;
};

struct run {
	struct job job;
	struct totals sluice;
	uint64_t flow_received[PERF_MAX_FLOWS]; /* with several flows, the share of each */
	struct baseline_run baselines[TEST_MAX_BASELINES];
	size_t baseline_count;
	double distance; /* the latest */
};

typedef void run_progress_fn(const struct run *run, double share_done);

/*
 * Do @run's job, until its time is up, a signal comes or the session fails. Only whole rounds of
 * slices count. @progress, if not null, is called between rounds.
 */
void run_measure(struct run *run, struct session *s, run_progress_fn *progress);

void run_free(struct run *run);

/* The plan of @s's next slice, of @test, and how long a counted one lasts. */
struct plan job_plan(const struct job *job, const struct test *test, const struct session *s);
uint64_t job_slice_ticks(const struct job *job, struct session *s);

/* End @s's slice, which took @ticks, and write what both sides counted. */
void run_counts(struct session *s, uint64_t ticks, uint32_t payload_bytes, struct totals *slice);

/* After the listener's report: end such a slice, and fail @s unless the two sides' counts agree. */
void run_record(struct session *s, uint64_t ticks, struct totals *slice);

void totals_add(struct totals *sum, const struct totals *more);
double totals_round_trip_us(const struct totals *totals, double share);
double totals_figure(const struct totals *totals, enum figure figure);

#endif

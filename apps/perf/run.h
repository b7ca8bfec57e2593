/* SPDX-License-Identifier: BSD-3-Clause */
/* The client's side of one test on one flow: slices in turn, and what they add up to. */
#ifndef SLUICE_APPS_PERF_RUN_H
#define SLUICE_APPS_PERF_RUN_H

#include "apps/perf/cpus.h"
#include "apps/perf/pairs.h"
#include "apps/perf/test.h"

#define RUN_WARM_UP_NS (20 * MILLISECOND_NS)

/* A test, with the options that it is to run with. */
struct job {
	const struct test *test;
	const char *title; /* its row in a table; null if it is the only one */
	struct plan plan;
	bool floor;
	uint64_t duration_ns;
};

enum side {
	SIDE_CLIENT,
	SIDE_LISTENER,
	SIDE_COUNT,
};

/* Frames of every kind. An lcore that has received none is one that the client knows nothing of. */
struct lcore_frames {
	uint32_t cpu;
	uint64_t sent;
	uint64_t received;
};

/* One slice, or the sum of many of a kind. */
struct totals {
	double seconds;
	uint64_t sent;
	uint64_t received;
	uint64_t payload_bytes; /* of what was received */
	struct counts client;
	struct counts listener;
	struct lcore_frames lcores[SIDE_COUNT][PERF_MAX_FLOWS];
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

/* A job, and its results. */
struct run {
	struct job job;
	void (*progress)(const struct run *run, double share_done); /* between rounds; or null */
	const char *identity; /* of the key that the sides proved, or null */
	bool sealed;
	struct totals sluice;
	uint64_t flow_received[PERF_MAX_FLOWS]; /* with several flows, the share of each */
	struct baseline_run baselines[TEST_MAX_BASELINES];
	size_t baseline_count;
	double distance; /* the latest */
};

/* Do @run's job, until its time is up, a signal comes or @s fails. Only whole rounds count. */
void run_measure(struct run *run, struct session *s);
void run_free(struct run *run);

/* The plan of @s's next slice, of @test, and how long a counted one lasts. */
struct plan job_plan(const struct job *job, const struct test *test, const struct session *s);
uint64_t job_slice_ticks(const struct job *job, struct session *s);

/*
 * After the listener's report: end @s's slice, which took @ticks, and add it to @sum. Fails @s
 * unless the two sides' counts agree. Returns how many messages were received.
 */
uint64_t slice_record(struct session *s, uint64_t ticks, struct totals *sum);

void totals_add(struct totals *sum, const struct totals *more);
double totals_round_trip_us(const struct totals *totals, double share);
double totals_figure(const struct totals *totals, enum figure figure);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* The client's side of one test: slices in turn, and what they add up to. */
#ifndef SLUICE_APPS_PERF_RUN_H
#define SLUICE_APPS_PERF_RUN_H

#include "apps/perf/pairs.h"
#include "apps/perf/session.h"

struct job {
	const struct test *test;
	const char *title; /* its row in the table of `all` */
	uint32_t size;
	uint32_t window;
	bool no_pack;
	bool floor;
	uint64_t duration_ns;
};

/* One slice, or the sum of many of a kind. */
struct totals {
	double seconds;
	uint64_t sent;
	uint64_t received;
	uint64_t payload_bytes; /* of what was received */
	struct tally client;
	struct tally listener;
	struct histogram round_trips;
};

struct floor_run {
	const struct floor *floor;
	uint32_t frame_bytes;
	uint32_t payload_bytes;
	struct totals totals;
	struct pairs pairs;
	struct comparison comparison;
};

struct run {
	struct job job;
	struct totals sluice;
	struct floor_run floors[TEST_MAX_FLOORS];
	size_t floor_count;
	double distance; /* the latest */
};

/*
 * Do @run's job, until its time is up, a signal comes or the session fails. Only whole rounds of
 * slices count. @progress, if not null, is called between rounds.
 */
void run_measure(struct run *run, struct session *s,
		 void (*progress)(const struct run *run, double share_done));

void run_free(struct run *run);

double totals_round_trip_us(const struct totals *totals, double share);
double totals_figure(const struct totals *totals, enum figure figure);

#endif

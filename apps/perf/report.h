/* SPDX-License-Identifier: BSD-3-Clause */
/* Results, for people and for programs. */
#ifndef SLUICE_APPS_PERF_REPORT_H
#define SLUICE_APPS_PERF_REPORT_H

#include "apps/perf/run.h"

/* Where a measurement ran. */
struct setting {
	const char *device;
	const char *to; /* null if both sides are ours */
	size_t flows;
	bool progress; /* the client has a progress thread */
	struct cpus client_cpus;
	struct cpus listener_cpus;
};

/* Figures about Sluice's frames, of both sides together unless stated. */
struct frame_figures {
	double per_s;	     /* the client's, with new data */
	uint64_t mean_bytes; /* the client's */
	uint64_t retransmits;
	uint64_t dropped;
	double bare_ack_share;
	double resend_share;
};

struct frame_figures report_frames(const struct totals *totals);

/* Of a run that has bulk beside its messages: Gb/s of that. */
double report_bulk_gbit(const struct run *run);

/* Of a run that computes: for how long in a round, and what share of the shorter part is hidden. */
double report_compute_us(const struct run *run);
double report_overlap(const struct run *run);

/* The CPU time in @counts, one side's of @totals, for each message. */
double report_cpu_us(const struct totals *totals, const struct counts *counts);

/* The live line, on stderr. */
void report_progress(const struct run *run, double share_done);
void report_progress_clear(void);

/* One run in full, or several as a table. */
void report_text(const struct setting *setting, const struct run *run);
void report_table(const struct setting *setting, const struct run *runs, size_t count);

/* One object; with the name of a @suite, the runs are in its "tests". False after a report. */
bool report_json(const struct setting *setting, const struct run *runs, size_t count,
		 const char *suite);

#endif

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

/* The live line, on stderr. */
void report_progress(const struct run *run, double share_done);
void report_progress_clear(void);

/* One run in full, or several as a table. */
void report_text(const struct setting *setting, const struct run *run);
void report_table(const struct setting *setting, const struct run *runs, size_t count);

/* One object; with @as_list, the runs are in its "tests". False after a report. */
bool report_json(const struct setting *setting, const struct run *runs, size_t count, bool as_list);

#endif

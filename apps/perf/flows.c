/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * All lcores go through each slice in step, so that the flows load the link together. A slice lasts
 * from the first lcore's start until the last flow's report. No wait is for one flow alone: it may
 * need room at the listener that only another flow's progress frees.
 */
#include "apps/perf/flows.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "apps/perf/calls.h"
#include "apps/perf/report.h"

/* What the lcores share. Between meetings, only the first writes the plain fields unlocked. */
struct flows {
	struct run *run;
	run_progress_fn *progress;
	size_t lane_count;

	atomic_size_t arrivals; /* at meetings, ever */
	struct fate fate;
	bool going;
	uint64_t slice_ticks;

	pthread_mutex_t lock; /* for the rest */
	uint64_t start_ns;
	uint64_t end_ns;
	struct totals slice;
	uint64_t slice_received[PERF_MAX_FLOWS];
};

/* Wait for the other lcores, and keep the connections alive meanwhile. */
static bool lane_meet(struct flows *flows, const struct lane *lane)
{
	/* Whoever sees us arrive must also see that we have failed. */
	lane_pace(lane, &flows->fate, 1);

	const size_t all = (flows->arrivals++ / flows->lane_count + 1) * flows->lane_count;

	while (lane_pace(lane, &flows->fate, 1) && flows->arrivals < all) {
		lane_receive(lane);
		sched_yield();
	}
	return !flows->fate.failed;
}

/* Say @op on every flow, and wait until each has its @reply. */
static bool lane_exchange(struct flows *flows, const struct lane *lane, enum control_op op,
			  enum control_op reply)
{
	for (size_t i = 0; i < lane->count; i++)
		session_post(lane->sessions[i], op);
	for (size_t i = 0; i < lane->count; i++) {
		while (!lane->sessions[i]->heard) {
			if (!lane_pace(lane, &flows->fate, lane_receive(lane)))
				return false;
		}
		session_expect(lane->sessions[i], reply);
	}
	return lane_pace(lane, &flows->fate, 1);
}

static bool lane_begin(struct flows *flows, const struct lane *lane)
{
	const struct job *job = &flows->run->job;

	for (size_t i = 0; i < lane->count; i++)
		lane->sessions[i]->outbox.plan = job_plan(job, job->test, lane->sessions[i]);
	if (!lane_exchange(flows, lane, CONTROL_BEGIN, CONTROL_READY))
		return false;
	for (size_t i = 0; i < lane->count; i++) {
		struct session *s = lane->sessions[i];

		memset(&s->round_trips, 0, sizeof(s->round_trips));
		session_begin(s, job->test, &s->outbox.plan);
		s->counts_replies = job->test->answer != NULL;
	}
	return true;
}

/* Make traffic until @end_ticks and until each flow has sent @least, and collect the replies. */
static bool lane_drive(struct flows *flows, const struct lane *lane, uint64_t end_ticks,
		       uint64_t least)
{
	const struct test *test = flows->run->job.test;
	struct stopwatch watches[PERF_MAX_FLOWS];
	unsigned int work;
	bool busy;

	for (size_t i = 0; i < lane->count; i++)
		stopwatch_start(&watches[i], lane->sessions[i]);
	do {
		const bool in_time = ticks_now() < end_ticks;

		work = 0;
		busy = in_time;
		for (size_t i = 0; i < lane->count; i++) {
			struct session *s = lane->sessions[i];

			work += session_receive(s);
			if (s->counts_replies && !test->in_rounds)
				stopwatch_lap(&watches[i], s, s->received);
			if (in_time || s->sent < least)
				work += test->offer(s);
			busy |= s->sent < least || (s->counts_replies && s->received < s->sent);
		}
	} while (lane_pace(lane, &flows->fate, work) && busy);
	return !flows->fate.failed;
}

/* Each flow makes one call, and the round is timed until the last of them has its reply. */
static bool lane_drive_rounds(struct flows *flows, const struct lane *lane, uint64_t end_ticks)
{
	struct session *first = lane->sessions[0];
	struct stopwatch watch;

	stopwatch_start(&watch, first);
	while (lane_drive(flows, lane, 0, first->sent + 1)) {
		stopwatch_lap(&watch, first, first->received);
		if (watch.start_ticks >= end_ticks)
			return true;
	}
	return false;
}

/* Add this lcore's part to the slice. */
static void lane_record(struct flows *flows, const struct lane *lane, uint64_t start_ns)
{
	const uint64_t end_ns = cli_now_ns();
	struct totals flow;

	pthread_mutex_lock(&flows->lock);
	flows->start_ns = RTE_MIN(flows->start_ns, start_ns);
	flows->end_ns = RTE_MAX(flows->end_ns, end_ns);
	for (size_t i = 0; i < lane->count; i++) {
		run_record(lane->sessions[i], 0, &flow);
		totals_add(&flows->slice, &flow);
		flows->slice_received[lane->index + i * flows->lane_count] = flow.received;
	}
	pthread_mutex_unlock(&flows->lock);
}

static bool lane_slice(struct flows *flows, const struct lane *lane)
{
	if (!lane_begin(flows, lane) || !lane_meet(flows, lane))
		return false;

	const uint64_t start_ns = cli_now_ns();
	const uint64_t end_ticks = ticks_now() + flows->slice_ticks;
	const bool driven = flows->run->job.test->in_rounds
				    ? lane_drive_rounds(flows, lane, end_ticks)
				    : lane_drive(flows, lane, end_ticks, 1);

	if (!driven || !lane_exchange(flows, lane, CONTROL_FINISH, CONTROL_REPORT))
		return false;
	lane_record(flows, lane, start_ns);
	return lane_meet(flows, lane);
}

/* On the first lcore, while the others wait: count the slice unless it warmed up, and plan on. */
static void flows_conclude(struct flows *flows, struct session *s)
{
	struct run *run = flows->run;
	const double duration = (double)run->job.duration_ns / SECOND_NS;

	if (s->plan.slice > 1) {
		flows->slice.seconds = (double)(flows->end_ns - flows->start_ns) / SECOND_NS;
		totals_add(&run->sluice, &flows->slice);
		for (size_t i = 0; i < PERF_MAX_FLOWS; i++)
			run->flow_received[i] += flows->slice_received[i];
		if (flows->progress)
			flows->progress(run, run->sluice.seconds / duration);
	}
	flows->going = run->sluice.seconds < duration && !cli_interrupted;
	flows->slice_ticks = job_slice_ticks(&run->job, s);
	flows->start_ns = UINT64_MAX;
	memset(&flows->slice, 0, sizeof(flows->slice));
}

static void lane_measure(const struct lane *lane, void *arg)
{
	struct flows *flows = arg;

	while (lane_slice(flows, lane)) {
		if (lane->index == 0)
			flows_conclude(flows, lane->sessions[0]);
		if (!lane_meet(flows, lane) || !flows->going)
			break;
	}
	for (size_t i = 0; i < lane->count; i++) {
		if (flows->fate.failed)
			session_fail(lane->sessions[i], "another flow failed");
		session_leave(lane->sessions[i]);
	}
}

bool flows_measure(struct run *run, struct team *team, const char *address,
		   run_progress_fn *progress)
{
	struct flows flows = { .run = run,
			       .progress = progress,
			       .lane_count = team->cpus.count,
			       .slice_ticks = ticks_from_ns(RUN_WARM_UP_NS),
			       .lock = PTHREAD_MUTEX_INITIALIZER };

	for (size_t i = 0; i < team->count; i++) {
		struct session *s = team->sessions[i];

		s->peer = link_connect(s->ep, address, FLOW_SERVICE);
		if (!s->peer)
			return false;
	}
	if (!team_run(team, lane_measure, &flows))
		return false;
	if (progress)
		report_progress_clear();
	if (!flows.fate.failed || cli_interrupted)
		return true;
	cli_fail("%s: %s", address, flows.fate.error);
	return false;
}

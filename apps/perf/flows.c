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

/* What the lcores share. Between barriers, only the first writes the plain fields unlocked. */
struct flows {
	struct run *run;
	run_progress_fn *progress;
	size_t worker_count;

	atomic_size_t arrivals; /* at barriers, ever */
	struct failure failure;
	bool going;
	uint64_t slice_ticks;

	pthread_mutex_t lock; /* for the rest */
	uint64_t start_ns;
	uint64_t end_ns;
	struct totals slice;
	uint64_t slice_received[PERF_MAX_FLOWS];
};

/* Wait for the other lcores, and keep the connections alive meanwhile. */
static bool worker_barrier(struct flows *flows, const struct worker *worker)
{
	/* Whoever sees us arrive must also see that we have failed. */
	worker_pace(worker, &flows->failure, 1);

	const size_t all = (flows->arrivals++ / flows->worker_count + 1) * flows->worker_count;

	while (worker_pace(worker, &flows->failure, 1) && flows->arrivals < all) {
		worker_receive(worker);
		sched_yield();
	}
	return !flows->failure.failed;
}

/* Say @op on every flow, and wait until each has its @reply. */
static bool worker_exchange(struct flows *flows, const struct worker *worker, enum control_op op,
			    enum control_op reply)
{
	for (size_t i = 0; i < worker->count; i++)
		session_queue_control(worker->sessions[i], op);
	for (size_t i = 0; i < worker->count; i++) {
		while (!worker->sessions[i]->control_op) {
			if (!worker_pace(worker, &flows->failure, worker_receive(worker)))
				return false;
		}
		session_expect(worker->sessions[i], reply);
	}
	return worker_pace(worker, &flows->failure, 1);
}

static bool worker_begin(struct flows *flows, const struct worker *worker)
{
	const struct job *job = &flows->run->job;

	for (size_t i = 0; i < worker->count; i++)
		worker->sessions[i]->control_out.plan =
			job_plan(job, job->test, worker->sessions[i]);
	if (!worker_exchange(flows, worker, CONTROL_BEGIN, CONTROL_READY))
		return false;
	for (size_t i = 0; i < worker->count; i++) {
		struct session *s = worker->sessions[i];

		memset(&s->round_trips, 0, sizeof(s->round_trips));
		session_begin(s, job->test, &s->control_out.plan);
		s->counts_replies = job->test->answer != NULL;
	}
	return true;
}

/* Make traffic until @end_ticks and until each flow has sent @least, and collect the replies. */
static bool worker_drive(struct flows *flows, const struct worker *worker, uint64_t end_ticks,
			 uint64_t least)
{
	const struct test *test = flows->run->job.test;
	struct stopwatch watches[PERF_MAX_FLOWS];
	unsigned int work;
	bool busy;

	for (size_t i = 0; i < worker->count; i++)
		stopwatch_start(&watches[i], worker->sessions[i]);
	do {
		const bool in_time = ticks_now() < end_ticks;

		work = 0;
		busy = in_time;
		for (size_t i = 0; i < worker->count; i++) {
			struct session *s = worker->sessions[i];

			work += session_receive(s);
			if (s->counts_replies && !test->in_rounds)
				stopwatch_lap(&watches[i], s, s->received);
			if (in_time || s->sent < least)
				work += test->offer(s);
			busy |= s->sent < least || (s->counts_replies && s->received < s->sent);
		}
	} while (worker_pace(worker, &flows->failure, work) && busy);
	return !flows->failure.failed;
}

/* Each flow makes one call, and the round is timed until the last of them has its reply. */
static bool worker_drive_rounds(struct flows *flows, const struct worker *worker,
				uint64_t end_ticks)
{
	struct session *first = worker->sessions[0];
	struct stopwatch watch;

	stopwatch_start(&watch, first);
	while (worker_drive(flows, worker, 0, first->sent + 1)) {
		stopwatch_lap(&watch, first, first->received);
		if (watch.start_ticks >= end_ticks)
			return true;
	}
	return false;
}

/* Add this lcore's part to the slice. */
static void worker_record(struct flows *flows, const struct worker *worker, uint64_t start_ns)
{
	const uint64_t end_ns = cli_now_ns();
	struct totals flow;

	pthread_mutex_lock(&flows->lock);
	flows->start_ns = RTE_MIN(flows->start_ns, start_ns);
	flows->end_ns = RTE_MAX(flows->end_ns, end_ns);
	for (size_t i = 0; i < worker->count; i++) {
		run_record(worker->sessions[i], 0, &flow);
		totals_add(&flows->slice, &flow);
		flows->slice_received[worker->index + i * flows->worker_count] = flow.received;
	}
	pthread_mutex_unlock(&flows->lock);
}

static bool worker_slice(struct flows *flows, const struct worker *worker)
{
	if (!worker_begin(flows, worker) || !worker_barrier(flows, worker))
		return false;

	const uint64_t start_ns = cli_now_ns();
	const uint64_t end_ticks = ticks_now() + flows->slice_ticks;
	const bool driven = flows->run->job.test->in_rounds
				    ? worker_drive_rounds(flows, worker, end_ticks)
				    : worker_drive(flows, worker, end_ticks, 1);

	if (!driven || !worker_exchange(flows, worker, CONTROL_FINISH, CONTROL_REPORT))
		return false;
	worker_record(flows, worker, start_ns);
	return worker_barrier(flows, worker);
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

static void worker_measure(const struct worker *worker, void *arg)
{
	struct flows *flows = arg;

	while (worker_slice(flows, worker)) {
		if (worker->index == 0)
			flows_conclude(flows, worker->sessions[0]);
		if (!worker_barrier(flows, worker) || !flows->going)
			break;
	}
	for (size_t i = 0; i < worker->count; i++) {
		if (flows->failure.failed)
			session_fail(worker->sessions[i], "another flow failed");
		session_leave(worker->sessions[i]);
	}
}

bool flows_measure(struct run *run, struct workers *workers, const char *address,
		   run_progress_fn *progress)
{
	struct flows flows = { .run = run,
			       .progress = progress,
			       .worker_count = workers->cpus.count,
			       .slice_ticks = ticks_from_ns(RUN_WARM_UP_NS),
			       .lock = PTHREAD_MUTEX_INITIALIZER };

	for (size_t i = 0; i < workers->count; i++) {
		struct session *s = workers->sessions[i];

		s->peer = link_connect(s->ep, address, FLOW_SERVICE);
		if (!s->peer)
			return false;
	}
	if (!workers_run(workers, worker_measure, &flows))
		return false;
	if (progress)
		report_progress_clear();
	if (!flows.failure.failed || cli_interrupted)
		return true;
	cli_fail("%s: %s", address, flows.failure.error);
	return false;
}

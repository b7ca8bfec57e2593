/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * In a round, each endpoint sends one message to every other. An lcore starts its next round when
 * its own endpoints have had all of theirs, so no lcore is ever more than one round ahead.
 */
#include "apps/perf/alltoall.h"

#include <string.h>

#include "apps/perf/operation.h"
#include "apps/perf/report.h"

/* What the lcores share during a slice. */
struct mesh {
	uint64_t end_ticks;
	_Atomic uint64_t last_round; /* the first lcore chooses it */
	atomic_size_t workers_busy;
	struct failure failure;
};

/* Send what @s still owes of @round, and poll. Clears *@done unless its round is complete. */
static unsigned int rank_turn(struct session *s, uint64_t round, bool *done)
{
	const uint32_t flags = SLUICE_MORE | (s->plan.no_pack ? SLUICE_NO_PACK : 0);
	const uint64_t sent_before = s->sent;

	for (struct extra *m = s->extras.list; m < s->extras.list + s->extras.count; m++) {
		if (m->sent < round) {
			const int err = extras_send(s, m, s->plan.size, flags);

			if (err)
				session_refused(s, err);
			s->sent += err == 0;
		}
		*done &= m->sent == round && m->received >= round;
	}
	return (unsigned int)(s->sent - sent_before) + session_receive(s);
}

static bool mesh_round(struct mesh *mesh, const struct worker *worker, uint64_t round)
{
	unsigned int work;
	bool done;

	do {
		work = 0;
		done = true;
		for (size_t i = 0; i < worker->count; i++)
			work += rank_turn(worker->sessions[i], round, &done);
	} while (worker_pace(worker, &mesh->failure, work) && !done);
	return !mesh->failure.failed;
}

static void mesh_worker(const struct worker *worker, void *arg)
{
	struct mesh *mesh = arg;
	uint64_t start = ticks_now();

	for (uint64_t round = 1; round <= mesh->last_round; round++) {
		/* No one can finish this round without us, so all see the choice in time. */
		if (worker->index == 0 && start >= mesh->end_ticks)
			mesh->last_round = round;
		if (!mesh_round(mesh, worker, round))
			break;

		const uint64_t now = ticks_now();

		/* The first round includes the start of the threads. */
		if (round > 1 || round == mesh->last_round)
			histogram_add(&worker->sessions[0]->round_trips, now - start);
		start = now;
	}
	/* The others may still need our resends and our bulk data. */
	mesh->workers_busy--;
	while (mesh->workers_busy && worker_pace(worker, &mesh->failure, worker_receive(worker)))
		;
}

/* Add a slice of @ticks to @sum. False after a report, or a signal. */
static bool mesh_slice(const struct job *job, struct workers *workers, uint64_t ticks,
		       struct totals *sum)
{
	for (size_t i = 0; i < workers->count; i++) {
		struct session *s = workers->sessions[i];
		const struct plan plan = job_plan(job, job->test, s);

		memset(&s->round_trips, 0, sizeof(s->round_trips));
		session_begin(s, job->test, &plan);
		s->counts_replies = true;
	}

	const uint64_t start = ticks_now();
	struct mesh mesh = { .end_ticks = start + ticks,
			     .last_round = UINT64_MAX,
			     .workers_busy = workers->cpus.count };

	if (!workers_run(workers, mesh_worker, &mesh))
		return false;
	if (mesh.failure.failed) {
		if (!cli_interrupted)
			cli_fail("%s", mesh.failure.error);
		return false;
	}
	ticks = ticks_now() - start;
	for (size_t i = 0; i < workers->count; i++) {
		struct totals rank;

		run_counts(workers->sessions[i], i == 0 ? ticks : 0, job->plan.size, &rank);
		totals_add(sum, &rank);
	}
	return true;
}

static void mesh_connect(struct workers *workers)
{
	char address[SLUICE_ADDRESS_MAX];

	/* Each starts with its neighbour, so that they do not all send to the same one first. */
	for (size_t i = 0; i < workers->count; i++) {
		for (size_t step = 1; step < workers->count; step++) {
			sluice_address(workers->sessions[(i + step) % workers->count]->ep, address,
				       sizeof(address));
			extras_connect(workers->sessions[i], address);
		}
	}
}

bool alltoall_measure(struct run *run, struct workers *workers, run_progress_fn *progress)
{
	const double duration = (double)run->job.duration_ns / SECOND_NS;
	const uint64_t ticks = job_slice_ticks(&run->job, workers->sessions[0]);
	struct totals warm_up = { 0 };

	mesh_connect(workers);

	bool good = mesh_slice(&run->job, workers, ticks_from_ns(RUN_WARM_UP_NS), &warm_up);

	while (good && run->sluice.seconds < duration && !cli_interrupted) {
		good = mesh_slice(&run->job, workers, ticks, &run->sluice);
		if (progress && good)
			progress(run, run->sluice.seconds / duration);
	}
	if (progress)
		report_progress_clear();
	for (size_t i = 0; i < workers->count; i++)
		session_leave(workers->sessions[i]);
	return good || cli_interrupted;
}

const struct test test_alltoall = {
	.name = "alltoall",
	.summary = "the time for --peers endpoints here to each send to every other",
	.noun = "messages",
	.timed = "round",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 1024, .peers = 8 },
	.operation = &(const struct operation){ .open = extras_open, .take = extras_take },
};

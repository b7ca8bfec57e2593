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
	atomic_size_t lanes_busy;
	struct fate fate;
};

/* Send what @s still owes of @round, and poll. Clears *@done unless its round is complete. */
static unsigned int rank_turn(struct session *s, uint64_t round, bool *done)
{
	const uint32_t flags = SLUICE_MORE | (s->plan.no_pack ? SLUICE_NO_PACK : 0);
	const uint64_t sent_before = s->sent;

	for (struct member *m = s->crowd.members; m < s->crowd.members + s->crowd.count; m++) {
		if (m->sent < round) {
			const int err = crowd_send(s, m, s->plan.size, flags);

			if (err)
				session_refused(s, err);
			s->sent += err == 0;
		}
		*done &= m->sent == round && m->received >= round;
	}
	return (unsigned int)(s->sent - sent_before) + session_receive(s);
}

static bool mesh_round(struct mesh *mesh, const struct lane *lane, uint64_t round)
{
	unsigned int work;
	bool done;

	do {
		work = 0;
		done = true;
		for (size_t i = 0; i < lane->count; i++)
			work += rank_turn(lane->sessions[i], round, &done);
	} while (lane_pace(lane, &mesh->fate, work) && !done);
	return !mesh->fate.failed;
}

static void mesh_lane(const struct lane *lane, void *arg)
{
	struct mesh *mesh = arg;
	uint64_t start = ticks_now();

	for (uint64_t round = 1; round <= mesh->last_round; round++) {
		/* No one can finish this round without us, so all see the choice in time. */
		if (lane->index == 0 && start >= mesh->end_ticks)
			mesh->last_round = round;
		if (!mesh_round(mesh, lane, round))
			break;

		const uint64_t now = ticks_now();

		/* The first round includes the start of the threads. */
		if (round > 1 || round == mesh->last_round)
			histogram_add(&lane->sessions[0]->round_trips, now - start);
		start = now;
	}
	/* The others may still need our resends and our bulk data. */
	mesh->lanes_busy--;
	while (mesh->lanes_busy && lane_pace(lane, &mesh->fate, lane_receive(lane)))
		;
}

/* Add a slice of @ticks to @sum. False after a report, or a signal. */
static bool mesh_slice(const struct job *job, struct team *team, uint64_t ticks, struct totals *sum)
{
	for (size_t i = 0; i < team->count; i++) {
		struct session *s = team->sessions[i];
		const struct plan plan = job_plan(job, job->test, s);

		memset(&s->round_trips, 0, sizeof(s->round_trips));
		session_begin(s, job->test, &plan);
		s->counts_replies = true;
	}

	const uint64_t start = ticks_now();
	struct mesh mesh = { .end_ticks = start + ticks,
			     .last_round = UINT64_MAX,
			     .lanes_busy = team->cpus.count };

	if (!team_run(team, mesh_lane, &mesh))
		return false;
	if (mesh.fate.failed) {
		if (!cli_interrupted)
			cli_fail("%s", mesh.fate.error);
		return false;
	}
	ticks = ticks_now() - start;
	for (size_t i = 0; i < team->count; i++) {
		struct totals rank;

		run_tally(team->sessions[i], i == 0 ? ticks : 0, job->plan.size, &rank);
		totals_add(sum, &rank);
	}
	return true;
}

static void mesh_connect(struct team *team)
{
	char address[SLUICE_ADDRESS_MAX];

	/* Each starts with its neighbour, so that they do not all send to the same one first. */
	for (size_t i = 0; i < team->count; i++) {
		for (size_t step = 1; step < team->count; step++) {
			sluice_address(team->sessions[(i + step) % team->count]->ep, address,
				       sizeof(address));
			crowd_connect(team->sessions[i], address);
		}
	}
}

bool alltoall_measure(struct run *run, struct team *team, run_progress_fn *progress)
{
	const double duration = (double)run->job.duration_ns / SECOND_NS;
	const uint64_t ticks = job_slice_ticks(&run->job, team->sessions[0]);
	struct totals warm_up = { 0 };

	mesh_connect(team);

	bool good = mesh_slice(&run->job, team, ticks_from_ns(RUN_WARM_UP_NS), &warm_up);

	while (good && run->sluice.seconds < duration && !cli_interrupted) {
		good = mesh_slice(&run->job, team, ticks, &run->sluice);
		if (progress && good)
			progress(run, run->sluice.seconds / duration);
	}
	if (progress)
		report_progress_clear();
	for (size_t i = 0; i < team->count; i++)
		session_leave(team->sessions[i]);
	return good || cli_interrupted;
}

const struct test test_alltoall = {
	.name = "alltoall",
	.summary = "the time for --peers endpoints here to each send to every other",
	.noun = "messages",
	.timed = "round",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 1024, .peers = 8 },
	.operation = &(const struct operation){ .open = crowd_open, .take = crowd_take },
};

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The open-loop tests. Requests fall due on a schedule that no reply affects, and each is timed
 * from when it was due, so a stall counts against every request that it held up.
 */
#include <math.h>

#include "apps/perf/calls.h"
#include "apps/perf/schedule.h"

/* The longest sleep between looks for a signal or a lack of progress. */
#define NAP_NS (50 * MILLISECOND_NS)

enum pacing {
	PACING_RANDOM = 1 << 0,
	PACING_SLEEPS = 1 << 1,
};

static uint64_t nap_ns(uint64_t until_ticks)
{
	const uint64_t now = ticks_now();
	const double ns =
		until_ticks > now ? ticks_to_seconds((double)(until_ticks - now)) * SECOND_NS : 0;

	return (uint64_t)fmin(ns, NAP_NS);
}

static void paced_drive(struct session *s, uint64_t end_ticks, unsigned int pacing)
{
	const double gap_ticks = (double)ticks_from_ns(SECOND_NS) / s->plan.rate;
	struct schedule requests =
		schedule_start(ticks_now(), gap_ticks, pacing & PACING_RANDOM, s->plan.slice);
	/* Replies come in order, so a second walk through the schedule says when each was due. */
	struct schedule replies = requests;

	s->counts_replies = true;
	end_ticks = RTE_MAX(end_ticks, requests.due + 1);
	while (!s->error && replies.due < end_ticks) {
		const uint64_t limit = RTE_MIN(ticks_now() + 1, end_ticks);

		while (requests.due < limit && requests.passed < s->sent + SESSION_EVENTS)
			schedule_advance(&requests);

		const unsigned int sent = session_send(s, requests.passed - s->sent);

		if (pacing & PACING_SLEEPS && s->sent == requests.passed)
			session_wait(s,
				     nap_ns(requests.due < end_ticks ? requests.due : UINT64_MAX));
		else
			session_pace(s, sent + session_receive(s));
		for (const uint64_t now = ticks_now(); replies.passed < s->received;
		     schedule_advance(&replies))
			histogram_add(&s->round_trips, now - replies.due);
	}
}

static void load_drive(struct session *s, uint64_t end_ticks)
{
	paced_drive(s, end_ticks, PACING_RANDOM);
}

static void cpu_drive(struct session *s, uint64_t end_ticks)
{
	paced_drive(s, end_ticks, PACING_RANDOM | PACING_SLEEPS);
}

/* Even gaps leave the listener idle for the same time before each request. */
static void wake_drive(struct session *s, uint64_t end_ticks)
{
	paced_drive(s, end_ticks, 0);
}

static void sleeping_serve(struct session *s)
{
	while (!s->error && !s->control_op) {
		/* A reply that waits for credit would raise no event when that came. */
		if (s->sent < s->received)
			session_pace(s, session_receive(s));
		else
			session_wait(s, NAP_NS);
		calls_answer(s);
	}
}

const struct test test_load = {
	.name = "load",
	.summary = "latency at a given --rate, timed from when each request was due",
	.noun = "calls",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 32, .rate = 100000 },
	.drive = load_drive,
	.serve = calls_serve,
	.answer = calls_answer,
};

const struct test test_cpu = {
	.name = "cpu",
	.summary = "CPU time for each call at a given --rate; both sides sleep when idle",
	.noun = "calls",
	.figure = FIGURE_CPU,
	.defaults = { .size = 32, .rate = 10000 },
	.drive = cpu_drive,
	.serve = sleeping_serve,
	.answer = calls_answer,
};

/* To the listener this is `load`, for which it polls. */
static const struct test awake = { .name = "load", .drive = wake_drive };

const struct test test_wake = {
	.name = "wake",
	.summary = "latency to a listener that has gone to sleep, against one that polls",
	.noun = "round trips",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 32, .rate = 1000 },
	.drive = wake_drive,
	.serve = sleeping_serve,
	.answer = calls_answer,
	.baselines = { { "baseline", "polling", .test = &awake } },
};

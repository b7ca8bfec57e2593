/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How much of a large transfer hides behind computing. A round sends one message, computes without
 * calling the library, and waits for the listener's word that it has checked the message. The
 * baseline waits first and computes afterwards.
 */
#include "apps/perf/calls.h"
#include "apps/perf/pattern.h"

#define TRIAL_TRANSFERS 5
#define TRIAL_STEPS	100000

/* Work, and not a wait on the clock: what another thread takes of this CPU makes it last longer. */
static uint64_t compute(uint64_t steps)
{
	const uint64_t start = ticks_now();
	volatile uint64_t result = start;
	uint64_t value = result;

	while (steps--)
		value = (value ^ value >> 29) * PATTERN_STEP;
	result = value;
	return ticks_now() - start;
}

static void transfer_start(struct session *s)
{
	while (!s->error && !session_send(s, 1))
		session_pace(s, session_receive(s));
}

/* Find how many steps last as long as a transfer, from the quickest of a few of each. */
static void overlap_calibrate(struct session *s)
{
	uint64_t transfer_ticks = UINT64_MAX;
	uint64_t trial_ticks = UINT64_MAX;

	for (int i = 0; i < TRIAL_TRANSFERS; i++) {
		const uint64_t start = ticks_now();

		transfer_start(s);
		session_await(s, s->sent, 0);
		transfer_ticks = RTE_MIN(transfer_ticks, ticks_now() - start);
		trial_ticks = RTE_MIN(trial_ticks, compute(TRIAL_STEPS));
	}
	s->compute_steps = 1 + TRIAL_STEPS * transfer_ticks / trial_ticks;
}

static void overlap_rounds(struct session *s, uint64_t end_ticks, bool together)
{
	struct stopwatch watch;

	s->counts_replies = true;
	if (!s->compute_steps)
		overlap_calibrate(s);
	stopwatch_start(&watch, s);
	do {
		transfer_start(s);
		if (!together)
			session_await(s, s->sent, 0);
		s->compute_ticks += compute(s->compute_steps);
		session_await(s, s->sent, 0);
		stopwatch_lap(&watch, s, s->received);
	} while (!s->error && watch.start_ticks < end_ticks);
}

static void together_drive(struct session *s, uint64_t end_ticks)
{
	overlap_rounds(s, end_ticks, true);
}

static void in_turn_drive(struct session *s, uint64_t end_ticks)
{
	overlap_rounds(s, end_ticks, false);
}

static const struct test in_turn = { .name = "overlap",
				     .bare_replies = true,
				     .drive = in_turn_drive };

const struct test test_overlap = {
	.name = "overlap",
	.summary = "computing during a large transfer, against one after the other",
	.noun = "rounds",
	.timed = "round",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = TEST_MAX_BYTES },
	.bare_replies = true,
	.drive = together_drive,
	.serve = calls_serve,
	.answer = calls_answer,
	.baselines = { { "baseline", "in turn", .test = &in_turn } },
};

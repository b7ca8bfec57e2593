/* SPDX-License-Identifier: BSD-3-Clause */
/* The tests in which the listener answers every message with one of the same size. */
#include "apps/perf/calls.h"

#include "apps/perf/raw.h"

unsigned int calls_offer(struct session *s)
{
	const uint64_t room = s->plan.window - (s->sent - s->received);

	return room ? session_send(s, room) : 0;
}

unsigned int calls_answer(struct session *s)
{
	return s->sent < s->received ? session_send(s, s->received - s->sent) : 0;
}

void calls_drive(struct session *s, uint64_t end_ticks)
{
	calls_drive_with(s, end_ticks, calls_offer);
}

void calls_serve(struct session *s)
{
	while (!s->error && !s->control_op) {
		unsigned int work = session_receive(s);

		work += calls_answer(s);
		session_pace(s, work);
	}
}

const struct test test_latency = {
	.name = "latency",
	.summary = "the round trip of one message at a time",
	.noun = "round trips",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 32, .window = 1 },
	.takes_op = true,
	.drive = calls_drive,
	.serve = calls_serve,
	.offer = calls_offer,
	.answer = calls_answer,
	.baselines = { { "floor", "raw frames", .drive = raw_calls } },
};

const struct test test_rpc = {
	.name = "rpc",
	.summary = "requests answered a second, with a window of them in flight",
	.noun = "calls",
	.figure = FIGURE_MESSAGES,
	.defaults = { .size = 32, .window = 64 },
	.takes_window = true,
	.takes_op = true,
	.drive = calls_drive,
	.serve = calls_serve,
	.offer = calls_offer,
	.answer = calls_answer,
	.baselines = { { "floor", "raw calls", .drive = raw_calls },
		       { "floor_one_way", "raw one-way", .drive = raw_stream } },
};

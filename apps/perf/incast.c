/* SPDX-License-Identifier: BSD-3-Clause */
/* Many endpoints each send one message to the listener at once, and then wait for the slowest. */
#include "apps/perf/calls.h"

const struct test test_incast = {
	.name = "incast",
	.summary = "the time for many --flows to send one message each, all at once",
	.noun = "messages",
	.timed = "round",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 64 << 10, .window = 1 },
	.default_flows = 16,
	.bare_replies = true,
	.in_rounds = true,
	.drive = calls_drive,
	.serve = calls_serve,
	.offer = calls_offer,
	.answer = calls_answer,
};

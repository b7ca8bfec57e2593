/* SPDX-License-Identifier: BSD-3-Clause */
/* The bookkeeping of request and response traffic, the same for Sluice and for raw frames. */
#ifndef SLUICE_APPS_PERF_CALLS_H
#define SLUICE_APPS_PERF_CALLS_H

#include "apps/perf/session.h"

/*
 * Times one call at a time: each of them in a window of one, and otherwise one in each window's
 * worth, so that the clock is read once a round trip whatever the rate.
 */
struct stopwatch {
	uint64_t call; /* the number of the one being timed */
	uint64_t start_ticks;
};

/* Time the next call to be sent. */
static inline void stopwatch_start(struct stopwatch *watch, const struct session *s)
{
	watch->call = s->sent;
	watch->start_ticks = ticks_now();
}

/* If the call is among the first @answered, record its round trip and turn to the next. */
static inline void stopwatch_lap(struct stopwatch *watch, struct session *s, uint64_t answered)
{
	const uint64_t start_ticks = watch->start_ticks;

	if (answered <= watch->call)
		return;
	stopwatch_start(watch, s);
	histogram_add(&s->round_trips, watch->start_ticks - start_ticks);
}

/* The parts of a test in which the listener answers every message. */
unsigned int calls_offer(struct session *s);
unsigned int calls_answer(struct session *s);
void calls_drive(struct session *s, uint64_t end_ticks);
void calls_serve(struct session *s);

/* calls_drive(), with another @offer. */
static inline void calls_drive_with(struct session *s, uint64_t end_ticks,
				    unsigned int (*offer)(struct session *s))
{
	struct stopwatch watch;

	s->counts_replies = true;
	stopwatch_start(&watch, s);
	do {
		unsigned int work = offer(s);

		work += session_receive(s);
		stopwatch_lap(&watch, s, s->received);
		session_pace(s, work);
	} while (!s->error && watch.start_ticks < end_ticks);
}

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/* Small calls to one peer, while large messages flow to another from the same endpoint. */
#include "apps/perf/calls.h"
#include "apps/perf/operation.h"
#include "apps/perf/stream.h"

/* Bulk goes first, so that a call never finds the way cleared for it. */
static unsigned int mixed_offer(struct session *s)
{
	const uint32_t size = s->plan.bulk_bytes;
	const uint32_t depth = stream_depth(size);
	unsigned int sent = 0;

	for (; sent < DRIVER_BURST && s->borrowed < depth; sent++) {
		const int err = extras_send(s, s->extras.list, size, 0);

		if (err) {
			session_refused(s, err);
			break;
		}
	}
	s->bulk_sent += sent;
	return sent + calls_offer(s);
}

static void mixed_drive(struct session *s, uint64_t end_ticks)
{
	extras_gather(s, 1);
	if (!s->error)
		calls_drive_with(s, end_ticks, mixed_offer);
}

static void mixed_take(struct session *s, const struct sluice_event *events, size_t count)
{
	for (const struct sluice_event *e = events; e < events + count; e++) {
		if (e->peer == s->peer)
			session_take(s, e, 1);
		else if (extras_check(s, e, s->plan.bulk_bytes))
			s->bulk_received++;
		else
			session_other(s, e);
	}
}

const struct test test_mixed = {
	.name = "mixed",
	.summary = "latency beside a bulk transfer to another peer, against none",
	.noun = "round trips",
	.figure = FIGURE_ROUND_TRIP,
	.defaults = { .size = 32, .window = 1, .bulk_bytes = UINT32_C(1) << 20 },
	.has_extras = true,
	.operation = &(const struct operation){ .open = extras_open, .take = mixed_take },
	.drive = mixed_drive,
	.serve = calls_serve,
	.answer = calls_answer,
	.baselines = { { "baseline", "alone", .test = &test_latency } },
};

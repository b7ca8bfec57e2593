/* SPDX-License-Identifier: BSD-3-Clause */
/* The tests in which messages flow one way, as fast as credit allows. */
#include "apps/perf/stream.h"

#include "apps/perf/raw.h"

/* Large messages cost little credit, so this bounds how much a slice must wait for at its end. */
#define LENT_BYTES (UINT32_C(4) << 20)

uint32_t stream_depth(uint32_t size)
{
	return RTE_MAX(LENT_BYTES / RTE_MAX(size, UINT32_C(1)), UINT32_C(2));
}

/* About as many messages as fill the raw baseline's burst of frames. */
static uint32_t burst_messages(const struct session *s)
{
	const uint32_t per_frame = s->limits.datagram_bytes / (s->plan.size + sizeof(uint32_t));

	return DRIVER_BURST * (s->plan.no_pack || per_frame == 0 ? 1 : per_frame);
}

/* The most sends that may await their completion. Injects have none. */
static uint32_t lent_limit(const struct session *s)
{
	if (s->plan.window)
		return s->plan.window;
	if (s->plan.size <= s->limits.max_inject_bytes)
		return UINT32_MAX;
	return stream_depth(s->plan.size);
}

static unsigned int stream_send(struct session *s, uint32_t burst, uint32_t limit)
{
	const uint32_t room = s->borrowed < limit ? limit - s->borrowed : 0;

	return session_send(s, RTE_MIN(burst, room));
}

static unsigned int stream_offer(struct session *s)
{
	return stream_send(s, burst_messages(s), lent_limit(s));
}

void stream_drive(struct session *s, uint64_t end_ticks)
{
	const uint32_t burst = burst_messages(s);
	const uint32_t limit = lent_limit(s);

	do {
		const unsigned int sent = stream_send(s, burst, limit);

		session_pace(s, sent + session_receive(s));
	} while (!s->error && (ticks_now() < end_ticks || s->sent == 0));
}

void stream_serve(struct session *s)
{
	while (!s->error && !s->control_op)
		session_pace(s, session_receive(s));
}

const struct test test_rate = {
	.name = "rate",
	.summary = "small messages a second, one way",
	.noun = "messages",
	.figure = FIGURE_MESSAGES,
	.defaults = { .size = 32 },
	.takes_window = true,
	.takes_op = true,
	.drive = stream_drive,
	.serve = stream_serve,
	.offer = stream_offer,
	.baselines = { { "floor", "raw frames", .drive = raw_stream } },
};

const struct test test_bandwidth = {
	.name = "bandwidth",
	.summary = "payload a second in large messages, one way",
	.noun = "messages",
	.figure = FIGURE_GIGABITS,
	.defaults = { .size = UINT32_C(1) << 20 },
	.takes_window = true,
	.takes_op = true,
	.drive = stream_drive,
	.serve = stream_serve,
	.offer = stream_offer,
	.baselines = { { "floor", "raw frames", .full_frames = true, .drive = raw_stream } },
};

/* SPDX-License-Identifier: BSD-3-Clause */
/* What it costs to ask for credit before each send. */
#include <errno.h>

#include "apps/perf/operation.h"
#include "apps/perf/stream.h"

static void asking_open(struct session *s)
{
	const bool small = s->plan.size <= s->limits.max_inject_bytes;
	const int err = sluice_cost(s->ep, small ? SLUICE_OP_INJECT : SLUICE_OP_SEND, s->plan.size,
				    &s->cost);

	if (err < 0)
		session_refused(s, err);
}

static int asking_send_one(struct session *s, uint64_t number, uint32_t first, uint32_t flags)
{
	struct sluice_credits credits;
	int err = sluice_credits(s->ep, s->peer, &credits);

	if (unlikely(err))
		return err;
	if (unlikely(credits.sends < s->cost.sends || credits.bytes < s->cost.bytes))
		return -EAGAIN;
	err = operation_send_plain(s, number, first, flags);
	if (unlikely(err == -EAGAIN))
		session_fail(s, "a send was refused although there was credit for it");
	return err;
}

static unsigned int asking_send(struct session *s, uint64_t count)
{
	return operation_burst(s, count, asking_send_one);
}

const struct test test_credits = {
	.name = "credits",
	.summary = "rate, asking for credit before each send, against not asking",
	.noun = "messages",
	.figure = FIGURE_MESSAGES,
	.defaults = { .size = 32 },
	.operation = &(const struct operation){ .open = asking_open, .send = asking_send },
	.drive = stream_drive,
	.serve = stream_serve,
	.baselines = { { "baseline", "not asking", .test = &test_rate } },
};

/* SPDX-License-Identifier: BSD-3-Clause */
/* What it costs to have many active peers: each message goes to the next of them. */
#include "apps/perf/operation.h"
#include "apps/perf/stream.h"

/* A peer that is short of credit misses its turn. */
static int peers_send_one(struct session *s, uint64_t number, uint32_t first, uint32_t flags)
{
	struct extras *extras = &s->extras;
	struct extra *extra = &extras->list[extras->turn];

	if (++extras->turn == extras->count)
		extras->turn = 0;
	return extras_send(s, extra, s->plan.size, flags);
}

static unsigned int peers_send(struct session *s, uint64_t count)
{
	return operation_burst(s, count, peers_send_one);
}

static void peers_drive(struct session *s, uint64_t end_ticks)
{
	extras_gather(s, s->plan.peers);
	if (!s->error)
		stream_drive(s, end_ticks);
}

const struct test test_peers = {
	.name = "peers",
	.summary = "rate to many peers in turn, against one peer, not packed",
	.noun = "messages",
	.figure = FIGURE_MESSAGES,
	.defaults = { .size = 32, .no_pack = true, .peers = TEST_MAX_PEERS },
	.has_extras = true,
	.operation = &(const struct operation){ .open = extras_open,
						.send = peers_send,
						.take = extras_take },
	.drive = peers_drive,
	.serve = stream_serve,
	.baselines = { { "baseline", "one peer", .test = &test_rate } },
};

/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/bottleneck.h"

#include "tests/sim/world.h"

void sim_set_side(struct sim *s, unsigned int host, enum sim_side side)
{
	host_at(s, host)->side = side;
}

struct sim_bottleneck *sim_bottleneck(struct sim *s, enum sim_side from)
{
	return &s->network.bottlenecks[from].config;
}

struct sim_bottleneck_counters sim_bottleneck_counters(const struct sim *s, enum sim_side from)
{
	return s->network.bottlenecks[from].counters;
}

static double bytes_per_ns(double mbit_per_s)
{
	return mbit_per_s / 8000;
}

static bool policer_admits(struct bottleneck *b, uint64_t now_ns, double bytes)
{
	if (b->config.policer_mbit_per_s == 0)
		return true;

	const double earned_bytes =
		(double)(now_ns - b->filled_ns) * bytes_per_ns(b->config.policer_mbit_per_s);

	b->token_bytes = MIN(b->token_bytes + earned_bytes, (double)b->config.policer_bytes);
	b->filled_ns = now_ns;
	if (b->token_bytes < bytes)
		return false;
	b->token_bytes -= bytes;
	return true;
}

bool bottleneck_cross(struct sim *s, enum sim_side from, size_t datagram_bytes, uint64_t *takes_ns)
{
	struct bottleneck *b = &s->network.bottlenecks[from];
	const double bytes = (double)(datagram_bytes + SIM_FRAMING_BYTES);
	const double rate = bytes_per_ns(b->config.mbit_per_s);
	const double queued_ns = MAX(b->free_ns - (double)s->now_ns, 0);

	if (!policer_admits(b, s->now_ns, bytes)) {
		b->counters.policed++;
		return false;
	}
	if (queued_ns > 0 && rate > 0 && queued_ns * rate + bytes > (double)b->config.queue_bytes) {
		b->counters.dropped++;
		return false;
	}
	b->counters.forwarded++;
	b->counters.queued_ns += (uint64_t)queued_ns;
	b->free_ns = (double)s->now_ns + queued_ns + (rate > 0 ? bytes / rate : 0);
	*takes_ns = (uint64_t)b->free_ns - s->now_ns;
	return true;
}

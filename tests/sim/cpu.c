/* SPDX-License-Identifier: BSD-3-Clause */
/* The time that a host loses: inside its polls, to other processes, and in waking up. */
#include "tests/sim/world.h"

struct sim_cpu *sim_cpu(struct sim *s, unsigned int host)
{
	return &host_at(s, host)->config.cpu;
}

static uint64_t around(struct sim *s, uint64_t mean_ns)
{
	return mean_ns / 2 + 1 + sim_random(s, mean_ns + 1);
}

uint64_t turn_wait_ns(struct sim *s, struct turn *turn, const struct sim_slices *slices)
{
	if (slices->away_ns == 0)
		return 0;

	/* Turns that were long ago leave no trace, so they need not be drawn. */
	const uint64_t memory_ns = MIN(8 * (slices->run_ns + slices->away_ns), s->now_ns);

	turn->end_ns = MAX(turn->end_ns, s->now_ns - memory_ns);
	while (turn->end_ns <= s->now_ns) {
		turn->start_ns = turn->end_ns + around(s, slices->away_ns);
		turn->end_ns = turn->start_ns + around(s, slices->run_ns);
	}
	return MAX(turn->start_ns, s->now_ns) - s->now_ns;
}

uint64_t cpu_wait_ns(struct sim *s, struct host *host)
{
	const struct sim_cpu *cpu = &host->config.cpu;
	const bool was_idle = s->now_ns > host->next_poll_ns;

	if (was_idle && cpu->wake_ns > 0)
		return around(s, cpu->wake_ns);
	return turn_wait_ns(s, &host->turn, &cpu->slices);
}

void sim_stall(struct sim *s, unsigned int host, unsigned int edges, uint64_t stall_ns)
{
	host_at(s, host)->stall_ns = stall_ns;
	s->hosts[host]->edges_to_stall = edges;
}

static uint64_t take_stall_ns(struct sim *s, struct host *host)
{
	const struct sim_cpu *cpu = &host->config.cpu;
	const uint64_t stall_ns = host->stall_ns;

	if (stall_ns > 0 && host->edges_to_stall-- == 0) {
		host->stall_ns = 0;
		return stall_ns;
	}
	return sim_chance(s, cpu->stall_chance) ? 1 + sim_random(s, cpu->stall_ns) : 0;
}

void cpu_spend(struct sim *s, unsigned int host)
{
	struct host *h = host_at(s, host);

	if (!h->in_poll)
		return;

	const uint64_t stall_ns = take_stall_ns(s, h);
	const uint64_t spent_ns = h->config.cpu.call_ns + stall_ns;

	s->counters.stalled_ns += stall_ns;
	if (spent_ns > 0)
		sim_run_for(s, spent_ns);
}

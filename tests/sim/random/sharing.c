/* SPDX-License-Identifier: BSD-3-Clause */
/* What a shared network and busy CPUs do to a run. All of it scales with the run's delay. */
#include "tests/sim/random/model.h"

#define FRAME_BYTES (1472 + SIM_FRAMING_BYTES)
/* Above this, competing flows would take most of a seed's time. */
#define MAX_MBIT_PER_S 10000

static uint64_t delay_pick(struct model *m)
{
	return m->delay_ns * PICK(m, 1, 2, 2, 3, 8) / 2;
}

void link_disturb(struct model *m, struct sim_link *link)
{
	if (!m->shared)
		return;
	link->delay_ns = delay_pick(m);
	link->jitter_ns = m->delay_ns * PICK(m, 0, 0, 1, 5, 20) / 10;
	link->batch_ns = m->delay_ns * PICK(m, 0, 0, 0, 1, 4);
	link->drops_ecn = one_in(m, 12);
}

void move_reroute(struct node *node)
{
	struct model *m = node->model;
	const uint64_t delay_ns = delay_pick(m);

	for (unsigned int i = 0; m->shared && i < m->node_count; i++)
		sim_link(m->sim, node->host, m->nodes[i].host)->delay_ns = delay_ns;
}

static struct sim_slices slices_pick(struct model *m)
{
	const uint64_t run_ns = PICK(m, 10 * m->delay_ns, SIM_MS);

	return (struct sim_slices){ run_ns, run_ns * PICK(m, 0, 0, 1, 2) };
}

void host_disturb(struct model *m, struct sim_host_config *config)
{
	config->port.times_arrivals = one_in(m, 2);
	if (!m->shared)
		return;
	config->port.jitter_ns = PICK(m, 0, DRIVER_KERNEL_JITTER_NS);
	config->port.daemon = slices_pick(m);
	config->cpu.slices = slices_pick(m);
	config->cpu.wake_ns = PICK(m, 0, 0, 5, 200) * SIM_US;
}

static enum sim_side either_side(struct model *m)
{
	return one_in(m, 2) ? SIM_LEFT : SIM_RIGHT;
}

void move_police(struct node *node)
{
	struct model *m = node->model;
	struct sim_bottleneck *link = sim_bottleneck(m->sim, either_side(m));

	link->policer_mbit_per_s = link->mbit_per_s * (double)PICK(m, 0, 5, 10, 50) / 100;
	link->policer_bytes = PICK(m, 10000, 10000, 100000);
}

/* Start a flow, or stop one. */
void move_compete(struct node *node)
{
	struct model *m = node->model;
	struct sim_tcp **tcp = &m->competitors[below(m, COUNT_OF(m->competitors))];
	struct sim_tcp_config config = { .from = either_side(m) };

	if (*tcp) {
		sim_tcp_stop(*tcp);
		*tcp = NULL;
	} else if (m->shared) {
		config.kind = PICK(m, SIM_CUBIC, SIM_BBR, SIM_CONSTANT_WINDOW);
		config.rtt_ns = m->delay_ns * PICK(m, 1, 2, 8);
		config.window_segments = PICK(m, 4, 40);
		*tcp = sim_tcp_start(m->sim, &config);
		m->sights[SAW_COMPETITOR]++;
	}
}

/* Two of the largest frames: one that is leaving, and one that waits. */
static uint64_t least_queue_bytes(struct model *m)
{
	uint64_t frame_bytes = FRAME_BYTES;

	for (unsigned int i = 0; i < m->node_count; i++)
		frame_bytes =
			MAX(frame_bytes, m->nodes[i].limits.datagram_bytes + SIM_FRAMING_BYTES);
	return 2 * frame_bytes;
}

void bottleneck_plan(struct model *m)
{
	const uint64_t product_bytes = FRAME_BYTES * PICK(m, 2, 8, 30);
	const uint64_t queue_bytes = product_bytes * PICK(m, 1, 4, 32, 128) / 4;
	const double mbit_per_s = (double)product_bytes * 8000 / (double)(2 * m->delay_ns);
	const struct sim_bottleneck each_way = {
		.mbit_per_s = MIN(mbit_per_s, MAX_MBIT_PER_S),
		.queue_bytes = MAX(queue_bytes, least_queue_bytes(m)),
	};

	*sim_bottleneck(m->sim, SIM_LEFT) = each_way;
	*sim_bottleneck(m->sim, SIM_RIGHT) = each_way;
	for (unsigned int i = 1; i < m->node_count; i++)
		sim_set_side(m->sim, m->nodes[i].host, one_in(m, 4) ? SIM_LEFT : SIM_RIGHT);
	if (one_in(m, 2))
		move_compete(m->nodes);
	if (one_in(m, 2))
		move_police(m->nodes);
}

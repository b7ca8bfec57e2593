/* SPDX-License-Identifier: BSD-3-Clause */
/* One seed's run: it picks a world and a temperament, and then makes random moves. */
#include <assert.h>
#include <stdio.h>

#include "tests/sim/random/model.h"

static void excuse_silence(struct node *a, struct node *b)
{
	a->cut_off_from[b->host] |= a->model->short_timeouts;
	b->cut_off_from[a->host] |= a->model->short_timeouts;
}

void excuse_all_silence(struct node *node)
{
	for (unsigned int i = 0; i < node->model->node_count; i++)
		excuse_silence(node, &node->model->nodes[i]);
}

static struct sim_link link_pick(struct model *m)
{
	struct sim_link link = { .delay_ns = m->delay_ns };

	if (m->faulty) {
		link.loss = (double)PICK(m, 0, 1, 5, 25) / 100;
		link.duplication = (double)PICK(m, 0, 0, 2, 30) / 100;
		link.corruption = (double)PICK(m, 0, 0, 3) / 100;
		link.reordering = (double)PICK(m, 0, 0, 5, 50) / 100;
		link.reorder_ns = m->delay_ns * PICK(m, 1, 4, 30);
	}
	link_disturb(m, &link);
	return link;
}

static void move_link(struct node *node)
{
	struct model *m = node->model;
	struct node *other = &m->nodes[below(m, m->node_count)];
	struct sim_link *link = sim_link(m->sim, node->host, other->host);

	*link = link_pick(m);
	link->down = one_in(m, 3);
	if (one_in(m, 4))
		link->datagram_bytes = DRIVER_MIN_DATAGRAM_BYTES + PICK(m, 0, below(m, 900));
	link->silent_mtu = one_in(m, 2);
	if (one_in(m, 2))
		*sim_link(m->sim, other->host, node->host) = *link;
	excuse_silence(node, other);
}

static void move_stall(struct node *node)
{
	sim_port(node->model->sim, node->host)->stalled = one_in(node->model, 3);
	excuse_all_silence(node);
}

static void move_pause(struct node *node)
{
	sim_set_mode(node->model->sim, node->host, one_in(node->model, 3) ? SIM_MANUAL : SIM_AUTO);
	excuse_all_silence(node);
}

/* A peer that polls but does not consume is slow, not dead, so no connection may fail. */
static void move_ignore(struct node *node)
{
	node->has_ignored = true;
	sim_set_mode(node->model->sim, node->host,
		     one_in(node->model, 2) ? SIM_PROGRESS : SIM_AUTO);
}

static void move_poll(struct node *node)
{
	sim_poll(node->model->sim, node->host);
}

/* What a progress thread may do between any two calls. No promise ends with it. */
static void move_progress(struct node *node)
{
	endpoint_progress(sim_ep(node->model->sim, node->host));
}

static void move_restart(struct node *node)
{
	struct model *m = node->model;
	const bool kill = one_in(m, 2);

	node_restart(node, kill, PICK(m, 0, 4 * m->delay_ns, SIM_MS));
	move_connect(node);
}

static const struct move {
	move_fn *make;
	unsigned int weight;
	unsigned int one_run_in; /* leaving moves out lets the others reach further */
	bool from_outside;	 /* not for a handler */
} moves[] = {
	{ move_send, 60, 1, false },
	{ move_burst, 20, 2, false },
	{ move_spend, 6, 2, false },
	{ move_query, 20, 2, false },
	{ move_cancel, 15, 2, false },
	{ move_notify, 10, 2, false },
	{ move_flush, 8, 2, false },
	{ move_commit, 30, 1, false },
	{ move_abandon, 6, 1, false },
	{ move_hold, 30, 2, false },
	{ move_release, 12, 1, false },
	{ move_connect, 8, 1, false },
	{ move_drain, 2, 3, false },
	{ move_abort, 2, 3, false },
	{ move_tune, 3, 2, false },
	{ move_caps, 6, 3, false },
	{ move_inspect, 4, 1, false },
	{ move_wake, 2, 2, false },
	{ move_bad_peer, 3, 2, false },
	{ move_bad_handle, 3, 2, false },
	{ move_bad_argument, 2, 2, false },
	{ move_poll, 10, 2, true },
	{ move_ignore, 5, 3, true },
	{ move_pause, 5, 3, true },
	{ move_stall, 4, 4, true },
	{ move_link, 6, 3, true },
	{ move_restart, 2, 4, true },
	{ move_progress, 60, 3, false },
	{ move_receive, 50, 1, false },
	{ move_probe, 25, 2, false },
	{ move_receive_claimed, 8, 1, false },
	{ move_cancel_receive, 8, 2, false },
	{ move_register, 6, 2, false },
	{ move_deregister, 6, 2, false },
	{ move_cut_access, 4, 2, true },
	{ move_compete, 3, 2, true },
	{ move_police, 2, 3, true },
	{ move_reroute, 2, 2, true },
	{ move_break_spine, 5, 2, true },
	{ move_break_device, 5, 2, true },
	{ move_rebind, 6, 1, true },
	{ move_reply, 40, 1, false },
	{ move_converse, 15, 1, true },
	{ move_post, 10, 3, true },
	{ move_publish, 25, 1, false },
	{ move_subscribe, 25, 1, false },
	{ move_cut, 8, 8, true },
	{ move_rest, 6, 1, true },
	{ move_rekey, 6, 2, false },
	{ move_rotate, 20, 2, false },
	{ move_revoke, 1, 4, true },
};

/* The last moves are only for a sealed seed. */
#define SEALED_MOVES 3

static_assert(COUNT_OF(moves) <= MAX_MOVES, "every move has a weight");

/* A handle that reconnects needs ends, and replies need calls. */
static bool move_is_drawn(struct model *m, const struct move *move)
{
	if (move->make == move_reply || move->make == move_converse)
		return m->call_chance > 0;
	if (move->make == move_publish || move->make == move_subscribe)
		return m->has_feeds;
	if (m->redial_chance > 0 && (move->make == move_cut || move->make == move_restart))
		return !one_in(m, 3);
	return one_in(m, move->one_run_in);
}

static void move_at_random(struct node *node, bool in_handler)
{
	struct model *m = node->model;
	uint64_t lot = below(m, m->weight_sum);
	size_t i = 0;

	while (lot >= m->weights[i])
		lot -= m->weights[i++];
	if (!in_handler || !moves[i].from_outside)
		moves[i].make(node);
}

static void handle(struct sim *s, unsigned int host, const struct sluice_event *events,
		   size_t count, void *arg)
{
	struct node *node = arg;

	events_check(node, events, count);
	/* What is held here may outlive a loss. */
	if (node->model->redial_chance > 0 && node->model->healed_ns == 0 && one_in(node->model, 8))
		move_hold(node);
	while (count > 0 && sim_chance(s, node->model->reply_chance))
		move_at_random(node, true);
	if (node->model->sweeping)
		node_sweep(node);
	node_check_memory(node);
}

/* Very late copies reach later connections, and numbers that have moved on. */
static enum sim_verdict echo_late(struct sim *s, struct sim_frame *frame, void *arg)
{
	struct model *m = arg;

	if (sim_chance(s, m->echo_chance)) {
		const bool cut = !s->config.memory_link && one_in(m, 4);
		const size_t len = cut ? below(m, frame->len_bytes) : frame->len_bytes;
		struct sim_frame *echo = sim_frame_new(s, frame->from, frame->to, frame->data, len);

		echo->source = frame->source;
		echo->destination = frame->destination;
		sim_release(s, echo, below(m, 10 * SIM_MS));
	}
	return SIM_PASS;
}

static struct sluice_cost room_pick(struct model *m, uint32_t least_bytes)
{
	const uint32_t sends = PICK(m, 1, 4, 30, 300, 4096);

	return (struct sluice_cost){ sends, least_bytes << PICK(m, 0, 0, 1, 3, 6) };
}

static struct sluice_options options_pick(struct model *m)
{
	struct sluice_options options = { 0 };

	options.max_peers = PICK(m, 1 + below(m, MAX_NODES), 16, 16, 16) * m->lane_count;
	options.peer_timeout_ns = timeout_pick(m);
	options.max_message_bytes = PICK(m, 8192, 8192 + below(m, 30000), 65536, 150000);
	options.bulk_bytes = options.max_message_bytes * PICK(m, 1, 2, 4, 16);
	options.pool = room_pick(m, 4096);
	options.receive_cap = room_pick(m, 16384);
	options.backlog = room_pick(m, 16384);
	options.max_unmatched =
		PICK(m, 1, 2 + below(m, 20), AMPLE_UNMATCHED, AMPLE_UNMATCHED, AMPLE_UNMATCHED);
	options.unmatched_bytes =
		PICK(m, 1, 1 + below(m, 30000), AMPLE_UNMATCHED_BYTES, AMPLE_UNMATCHED_BYTES);
	options.max_receives = PICK(m, 1, 4, 30, 1024);
	options.max_regions = PICK(m, 2, 4, 16);
	options.eager_bytes = PICK(m, 8192, 16000, 160000, 160000);
	options.max_calls = PICK(m, 1, 8, 256, 256);
	return options;
}

static struct sim_port port_pick(struct model *m)
{
	struct sim_port port = { .datagram_bytes = PICK(m, 1472, 1472, 1472, 548, 8972) };

	if (m->faulty && one_in(m, 2)) {
		port.rx_slots = PICK(m, 4, 32, 1024);
		port.tx_slots = PICK(m, 0, 1, 8, 32);
		port.tx_buffers = PICK(m, 0, 0, 2, 40);
		port.free_delay_ns = PICK(m, 0, 3, 20) * SIM_US;
		port.short_transmit = (double)PICK(m, 0, 10, 50) / 100;
	}
	return port;
}

static struct sim_cpu cpu_pick(struct model *m)
{
	struct sim_cpu cpu = { .call_ns = PICK(m, 0, 50, 500) };

	if (m->faulty) {
		cpu.stall_chance = (double)PICK(m, 0, 1, 20) / 1000;
		cpu.stall_ns = PICK(m, 4 * m->delay_ns, 3 * SIM_MS);
	}
	return cpu;
}

static void node_add(struct model *m, struct node *node)
{
	struct sim_host_config config = { .handler = handle, .arg = node };

	config.options = options_pick(m);
	config.port = port_pick(m);
	config.port.reads_peers = m->sim->config.memory_link && !one_in(m, 4);
	config.port.may_not_read = config.port.reads_peers && one_in(m, 8);
	config.cpu = cpu_pick(m);
	config.batch = PICK(m, 1, 3, 16, SIM_MAX_BATCH);
	config.seems_busy = one_in(m, 3);
	host_disturb(m, &config);
	node->model = m;
	routes_equip(node, &config.port);
	node->options = config.options;
	node->highest_cap = config.options.receive_cap.sends;
	node->host = sim_add_host(m->sim, &config);
	node_opened(node);
}

/*
 * The model cannot tell which connection of a handle left a tagged message, so it keeps them apart.
 */
static void services_plan(struct model *m)
{
	const uint16_t first_lane = PICK(m, 0, below(m, SLUICE_LANES));

	m->call_chance = (double)PICK(m, 0, 0, 20, 80) / 100;
	m->copy_chance = (double)PICK(m, 0, 0, 20, 80) / 100;
	m->redial_chance = m->tagged_chance == 0 ? (double)PICK(m, 0, 50, 100, 100) / 100 : 0;
	m->has_feeds = one_in(m, 4);
	m->lane_count = PICK(m, 1, 1, 2, MAX_LANES);
	for (unsigned int i = 0; i < m->lane_count; i++)
		m->lanes[i] = (first_lane + 3 * i) % SLUICE_LANES;
}

static void plan(struct model *m)
{
	struct sim *s = m->sim;

	s->config.memory_link = one_in(m, 3);
	s->config.first_number = one_in(m, 2) ? UINT32_MAX - below(m, 200) : 0;
	m->faulty = !one_in(m, 5);
	m->shared = m->faulty && !s->config.memory_link && one_in(m, 2);
	m->short_timeouts = one_in(m, 3);
	m->delay_ns = (m->shared ? PICK(m, 5, 30, 200, 1000) : PICK(m, 1, 5, 5, 30, 200)) * SIM_US;
	m->usual_len = PICK(m, 8, 64, 64, 600, 3000, 12000);
	m->tagged_chance = (double)PICK(m, 0, 0, 30, 60, 95) / 100;
	m->access_chance = (double)PICK(m, 0, 0, 30, 80) / 100;
	m->large_chance = (double)PICK(m, 0, 5, 50) / 100;
	m->atomic_chance = (double)PICK(m, 0, 20, 70) / 100;
	m->eager_chance = (double)PICK(m, 0, 50, 100) / 100;
	m->tag_kinds = PICK(m, 1, 2, 4, 16);
	m->reply_chance = (double)PICK(m, 0, 20, 50) / 100;
	m->echo_chance = m->faulty ? (double)PICK(m, 0, 1, 10) / 100 : 0;
	m->node_count = PICK(m, 1, 2, 2, 2, 2, 3, 3, 4, MAX_NODES);
	services_plan(m);
	for (size_t i = 0; i < COUNT_OF(moves) - (m->sealed ? 0 : SEALED_MOVES); i++) {
		if (move_is_drawn(m, &moves[i]))
			m->weights[i] = moves[i].weight * (1 + below(m, 3));
		m->weight_sum += m->weights[i];
	}
	*sim_default_link(s) = link_pick(m);
	sim_set_filter(s, echo_late, m);
	routes_plan(m);
	if (m->sealed)
		sealing_plan(m);
	for (unsigned int i = 0; i < m->node_count; i++)
		node_add(m, &m->nodes[i]);
	for (unsigned int i = 0; m->faulty && i < m->node_count; i++)
		excuse_all_silence(&m->nodes[i]);
	if (m->shared)
		bottleneck_plan(m);
}

static void play(struct model *m)
{
	const unsigned int steps = PICK(m, 30, 150, 400);

	for (unsigned int i = 0; i < m->node_count; i++)
		node_connect(&m->nodes[i], &m->nodes[one_in(m, 2) ? 0 : (i + 1) % m->node_count]);
	for (unsigned int i = 0; i < steps; i++) {
		struct node *node = &m->nodes[below(m, m->node_count)];

		move_at_random(node, false);
		node_check_memory(node);
		if (one_in(m, 2))
			sim_run_for(m->sim, below(m, one_in(m, 50) ? 3 * SIM_MS : 4 * m->delay_ns));
	}
}

void model_run(uint64_t seed, uint64_t sights[SIGHTS])
{
	struct model *m = sim_zalloc(sizeof(*m));
	char replay[512];

	(void)snprintf(replay, sizeof(replay), "replay: %sSLUICE_SIM_SEEDS=%" PRIu64 " %s",
		       getenv("SLUICE_SIM_SEALED") ? "SLUICE_SIM_SEALED=1 " : "", seed,
		       program_invocation_name);
	m->sim = sim_create(&(struct sim_config){ .seed = seed, .replay = replay });
	m->sights = sights;
	m->sealed = seed % SEALED_SHARE == 0 || m->sim->config.keys != NULL;
	plan(m);
	play(m);
	model_settle(m);
	buffers_audit(m);
	sealing_count(m);
	sights[SAW_CPU_STALL] += sim_counters(m->sim)->stalled_ns > 0;
	sights[SAW_GATHER] += sim_counters(m->sim)->gathered;
	sights[SAW_ONE_COPY] += sim_counters(m->sim)->read_bytes;
	sights[SAW_FULL_QUEUE] += sim_bottleneck_counters(m->sim, SIM_LEFT).dropped;
	sights[SAW_POLICER] += sim_bottleneck_counters(m->sim, SIM_LEFT).policed;
	sim_destroy(m->sim);
	regions_free(m);
	free(m);
}

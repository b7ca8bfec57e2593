/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Throughput must come back. A connection that has survived repeats a transfer, and within
 * RECOVERY_NS must reach LEAST_SHARE of the rate of a fresh one in a copy of the healed world.
 */
#include "tests/sim/random/model.h"

/* A window grows slowly after a policer, and the pauses below slow it further. */
#define LEAST_SHARE	0.33
#define TINY_RING_SLOTS 4
#define RECOVERY_NS	(3 * SIM_S)
#define TRANSFER_BYTES	(256 << 10)
#define MESSAGE_BYTES	(32 << 10)
/* After this many transfers in a row it pauses between them, which bounds what a seed costs. */
#define EAGER_TRANSFERS 32
#define PAUSE_NS	(25 * SIM_MS)
/* No message of the model's has it. */
#define TRANSFER_IMM UINT64_MAX

/* Its messages pass the model by: it takes their events, and hands on the rest. */
struct transfer {
	struct sim *sim;
	unsigned int from;
	unsigned int to;
	sluice_peer_t peer;
	size_t len;
	uint64_t sent;
	uint64_t delivered;
	uint64_t completed;
	struct sim_host_config owners[MAX_NODES]; /* for their handlers */
};

static void take_events(struct sim *s, unsigned int host, const struct sluice_event *events,
			size_t count, void *arg)
{
	struct transfer *t = arg;
	struct sluice_event rest[SIM_MAX_BATCH];
	size_t rest_count = 0;

	for (const struct sluice_event *e = events; e < events + count; e++) {
		if (e->type == SLUICE_EVENT_MESSAGE && e->imm == TRANSFER_IMM)
			t->delivered++;
		else if (e->type == SLUICE_EVENT_SENT && e->context == t)
			t->completed++;
		else
			rest[rest_count++] = *e;
	}
	t->owners[host].handler(s, host, rest, rest_count, t->owners[host].arg);
}

static void take_over(struct transfer *t, unsigned int host)
{
	t->owners[host] = host_at(t->sim, host)->config;
	sim_set_handler(t->sim, host, take_events, t);
}

static void hand_back(struct transfer *t, unsigned int host)
{
	sim_set_handler(t->sim, host, t->owners[host].handler, t->owners[host].arg);
}

static bool send_one(struct transfer *t)
{
	static char data[MESSAGE_BYTES];
	const struct iovec iov = { data, t->len };
	const int err = sluice_send(host_ep(t->sim, t->from), t->peer, &iov, 1, TRANSFER_IMM, t,
				    SLUICE_COMPLETION);

	SIM_CHECK(t->sim, err == 0 || err == -EAGAIN, "host %u: a transfer gave %d", t->from, err);
	return err == 0;
}

/* Returns the time that it took. */
static uint64_t transfer_run(struct transfer *t)
{
	struct sim *s = t->sim;
	const uint64_t start_ns = sim_now(s);
	const uint64_t total = t->sent + TRANSFER_BYTES / t->len;

	take_over(t, t->from);
	take_over(t, t->to);
	while (t->delivered < total || t->completed < total) {
		while (t->sent < total && send_one(t))
			t->sent++;
		SIM_CHECK(s, sim_step(s, start_ns + RECOVERY_NS),
			  "host %u: one transfer to %u outlasted the time to recover", t->from,
			  t->to);
	}
	hand_back(t, t->from);
	hand_back(t, t->to);
	return sim_now(s) - start_ns;
}

static struct sluice_peer_stats stats_of(const struct side *side)
{
	struct sluice_peer_stats stats = { 0 };

	EXPECT(side->node, sluice_peer_stats(side->node->ep, side->handle, &stats), 0);
	return stats;
}

static void copy_host(struct sim *copy, const struct side *side)
{
	const struct sim *s = side->node->model->sim;
	const struct host *host = host_at(s, side->node->host);
	struct sim_host_config config = host->config;

	config.port = host->port.config;
	config.port.behind_nat = false;
	config.handler = NULL;
	/* A path that really was narrow may be remembered as such for longer than this takes. */
	if (sim_counters(s)->too_large > 0)
		config.port.datagram_bytes = stats_of(side).datagram_bytes;
	sim_set_side(copy, sim_add_host(copy, &config), host->side);
}

/* SIM_A stands for @side's host and SIM_B for the other, newly connected with the same caps. */
static struct sim *copy_world(const struct side *side)
{
	struct sim *s = side->node->model->sim;
	struct sim *copy = sim_create(&s->config);

	copy_host(copy, side);
	copy_host(copy, side->sink);
	*sim_link(copy, SIM_A, SIM_B) = *sim_link(s, side->node->host, side->other->host);
	*sim_link(copy, SIM_B, SIM_A) = *sim_link(s, side->other->host, side->node->host);
	*sim_bottleneck(copy, SIM_LEFT) = *sim_bottleneck(s, SIM_LEFT);
	*sim_bottleneck(copy, SIM_RIGHT) = *sim_bottleneck(s, SIM_RIGHT);
	sim_start_connect(copy, SIM_A, SIM_B,
			  &(struct sluice_connect_options){ .timeout_ns = LONG_TIMEOUT_NS });
	SIM_RUN_UNTIL(copy,
		      sim_peer(copy, SIM_A, SIM_B)->connected &&
			      sim_peer(copy, SIM_B, SIM_A)->connected,
		      SIM_S);

	const sluice_peer_t to_a = sim_peer(copy, SIM_B, SIM_A)->handle;
	const sluice_peer_t to_b = sim_peer(copy, SIM_A, SIM_B)->handle;

	EXPECT(side->node, sluice_peer_set_caps(host_ep(copy, SIM_A), to_b, &side->send_cap, NULL),
	       0);
	EXPECT(side->other,
	       sluice_peer_set_caps(host_ep(copy, SIM_B), to_a, NULL, &side->sink->receive_cap), 0);
	EXPECT(side->other, sluice_peer_set_timeout(host_ep(copy, SIM_B), to_a, LONG_TIMEOUT_NS),
	       0);
	sim_run_for(copy, 10 * SIM_MS);
	return copy;
}

static uint64_t fresh_transfer_ns(const struct side *side, size_t len)
{
	struct transfer t = { .sim = copy_world(side), .from = SIM_A, .to = SIM_B, .len = len };

	t.peer = sim_peer(t.sim, SIM_A, SIM_B)->handle;

	const uint64_t took_ns = transfer_run(&t);

	sim_destroy(t.sim);
	return took_ns;
}

static void fail_as_slow(const struct side *side, double share)
{
	const struct sluice_peer_stats stats = stats_of(side);

	SIDE_CHECK(side, false,
		   "came back to %.3f of a fresh connection's rate, with datagrams of %u, a window "
		   "of %" PRIu64 ", and round trips of %" PRIu64 " ns, at least %" PRIu64,
		   share, stats.datagram_bytes, stats.window_bytes, stats.rtt_ns, stats.min_rtt_ns);
}

static bool is_tiny(uint32_t slots)
{
	return slots > 0 && slots <= TINY_RING_SLOTS;
}

/*
 * A tiny ring drops bursts as a policer would, and a fresh connection has yet to yield to that. A
 * sender with as few buffers sleeps until an ack wakes it, and a fresh connection draws more acks.
 */
static double least_share(const struct side *side)
{
	struct sim *s = side->node->model->sim;

	return is_tiny(sim_port(s, side->other->host)->rx_slots) ||
			       is_tiny(sim_port(s, side->node->host)->tx_buffers)
		       ? LEAST_SHARE / 2
		       : LEAST_SHARE;
}

static void check_side(struct side *side)
{
	struct sim *s = side->node->model->sim;
	struct transfer t = { .sim = s,
			      .from = side->node->host,
			      .to = side->other->host,
			      .peer = side->handle,
			      .len = MIN(MESSAGE_BYTES, side->other->options.max_message_bytes) };
	const uint64_t fresh_ns = fresh_transfer_ns(side, t.len);
	const uint64_t limit_ns = sim_now(s) + RECOVERY_NS;
	double best = 0;

	for (unsigned int count = 0; best < least_share(side); count++) {
		if (count >= EAGER_TRANSFERS)
			sim_run_for(s, PAUSE_NS);

		const double share = (double)fresh_ns / (double)transfer_run(&t);

		if (sim_now(s) > limit_ns)
			fail_as_slow(side, best);
		best = MAX(best, share);
	}
	side->transferred = t.sent;
	side->node->model->sights[SAW_RATE_COME_BACK]++;
}

/* A device with one slot takes an ack so seldom that the rate turns on how many each one covers. */
static bool acks_are_scarce(const struct side *side)
{
	return sim_port(side->node->model->sim, side->other->host)->tx_slots == 1;
}

void throughput_check(struct model *m)
{
	struct side *busiest = NULL;
	uint64_t most = 0;

	/* The one that has sent most has met the most of what went wrong. */
	for (struct side *side = m->sides; side < m->sides + m->side_count; side++) {
		if (side->ended || !side->sink || side->node == side->other ||
		    side->started_ns >= m->healed_ns || acks_are_scarce(side))
			continue;
		if (stats_of(side).traffic.frames_sent > most) {
			most = stats_of(side).traffic.frames_sent;
			busiest = side;
		}
	}
	if (busiest)
		check_side(busiest);
}

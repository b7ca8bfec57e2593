/* SPDX-License-Identifier: BSD-3-Clause */
/* Publishing and reading the counters. */
#include "core/endpoint.h"

#define FIRST_STATS_BYTES (offsetof(struct sluice_stats, accesses_refused) + sizeof(uint64_t))
#define FIRST_PEER_STATS_BYTES                                                                     \
	(offsetof(struct sluice_peer_stats, unconsumed) + sizeof(struct sluice_cost))

/* Each peer's gauges are renewed once in this time, for each so many peers that there are. */
#define REFRESH_NS    (500 * MS_NS)
#define REFRESH_PEERS 1024
/* And however often its timer fires, no more than once in about 8 ms. */
#define BUSY_PERIOD_SHIFT 23

static_assert(sizeof(struct traffic) == sizeof(struct sluice_traffic) &&
		      offsetof(struct traffic, blocked_ns) ==
			      offsetof(struct sluice_traffic, blocked_ns),
	      "a connection counts straight into its slot");
static_assert((int)PHASE_OPEN == CONN_OPEN && (int)PHASE_CONNECTING == CONN_CONNECTING &&
		      (int)PHASE_OFFERED == CONN_OFFERED && (int)PHASE_ENDED == CONN_ENDED,
	      "states pass through");

static struct peer_counters *slot_of(struct sluice_endpoint *ep, const struct peer *peer)
{
	return &ep->counters->slots[peers_index(&ep->peers, peer)];
}

static void traffic_add(struct sluice_traffic *sum, const struct traffic *part)
{
	for (size_t at = 0; at < sizeof(*sum); at += sizeof(uint64_t)) {
		uint8_t *word = (uint8_t *)sum + at;

		store64(word, load64(word) + load64((const uint8_t *)part + at));
	}
}

static void traffic_add_peer(struct sluice_traffic *sum, struct peer *peer)
{
	tx_credit_count_blocked(&peer->conn.stream.tx);
	traffic_add(sum, peer->conn.stream.traffic);
}

/*
 * Some changes set no timer, such as a packet that is answered at once, so set one for whoever may
 * be watching. All peers get the same instant, which costs a sleeper one wake-up. A peer without a
 * timeout has been promised no timers.
 */
static bool stats_plan_refresh(struct sluice_endpoint *ep, struct conn *conn)
{
	const uint64_t now_ns = ep->engine.scheduler.now_ns;

	if (ep->counters_fd < 0 || conn->timeout_ns == NEVER ||
	    (conn->state != CONN_OPEN && conn->state != CONN_OFFERED))
		return false;
	if (now_ns >= ep->refresh_ns)
		ep->refresh_ns = now_ns + REFRESH_NS * (1 + ep->engine.live_count / REFRESH_PEERS);
	task_wake_by(&conn->task, ep->refresh_ns);
	return true;
}

void stats_publish_peer(struct sluice_endpoint *ep, struct peer *peer)
{
	const struct scheduler *scheduler = &ep->engine.scheduler;
	const struct conn *conn = &peer->conn;
	const struct path *path = &conn->path;
	const struct stream_ext *ext = conn->stream.ext;
	const struct rx_credit *rx = &conn->stream.rx;
	struct tx_credit *tx = &peer->conn.stream.tx;

	tx_credit_count_blocked(tx);
	stats_plan_refresh(ep, &peer->conn);
	slot_of(ep, peer)->gauges = (struct peer_gauges){
		.heard_ns = scheduler->now_ns - (scheduler->polled_ns - conn->heard_ns),
		.blocked_ns = tx_credit_is_blocked(tx) ? tx->blocked_ns : 0,
		.rtt_ns = path->rtt.smoothed_ns,
		.window_bytes = path->congestion.window_bytes,
		.in_flight_bytes = path->capacity.in_flight_bytes,
		.backlog = conn->stream.backlog.count,
		.granted = cost_of(tx_credit_granted(tx)),
		.window = cost_of(credit_sub(rx->limit, rx->freed)),
		.unconsumed = cost_of(credit_sub(rx->used, rx->freed)),
		.datagram_bytes = (uint16_t)(path->capacity.packet_bytes +
					     wire_trailer_bytes(path->protection)),
		.phase = conn->draining && conn->state == CONN_OPEN ? PHASE_DRAINING : conn->state,
		.sealed = path->cipher != NULL,
		.blocked_by = tx->blocked_by,
		.awaiting_grant = tx->awaits_room,
		.withholding = ext != NULL && !list_empty(&ext->waiting) && ext->ordered_count == 0,
		.starving = rx->sender_waiting,
		.window_full = conn_has_chunks(conn) && !path_may_send(path, scheduler->now_ns),
		.unanswered = conn_awaits_ack(conn),
		.is_lost = peer->redials && tx->closed,
		.lane = peer->lane,
	};
}

void stats_on_timer(struct sluice_endpoint *ep, struct peer *peer)
{
	const uint16_t period = (uint16_t)(ep->engine.scheduler.now_ns >> BUSY_PERIOD_SHIFT);

	/* What is left out now, the refresh will show. */
	if (period != peer->published_period || !stats_plan_refresh(ep, &peer->conn))
		stats_publish_peer(ep, peer);
	peer->published_period = period;
}

static void links_publish(struct sluice_endpoint *ep, struct sluice_stats *stats)
{
	struct driver_drops drops = { 0 };
	uint64_t stall_count = 0;

	EACH_LINK(link, ep) {
		drops.foreign += link->driver->drops.foreign;
		drops.rx += link->driver->drops.rx;
		drops.tx += link->driver->drops.tx;
		stall_count += link->stall_count;
	}
	stats->drop_foreign = drops.foreign;
	stats->drop_device_rx = drops.rx;
	stats->drop_device_tx = drops.tx;
	stats->transmit_stalls = stall_count;
}

void stats_publish(struct sluice_endpoint *ep)
{
	const struct matcher *matcher = &ep->engine.matcher;
	struct sluice_stats *stats = &ep->counters->stats;

	stats->peers = ep->engine.live_count;
	stats->peers_failed = ep->engine.failed_count;
	links_publish(ep, stats);
	stats->unmatched = matcher->unexpected.slab.blocks;
	stats->unmatched_bytes = ep->engine.streams.shares.of[SHARED_EAGER].used;
	stats->unmatched_overflows =
		matcher->unexpected.budget.overflows + ep->engine.streams.rndv_budget.overflows;
	stats->match_steps = matcher->unexpected.steps + matcher->posted.steps;
	stats->accesses_refused = ep->engine.rma.regions.refusals;
	ep->counters->has_events = ep->declining && endpoint_has_events(ep);
	ep->counters->due_ns = ep->engine.scheduler.timers.first_ns;
}

void stats_retire_peer(struct sluice_endpoint *ep, struct peer *peer)
{
	traffic_add(&ep->counters->stats.traffic, peer->conn.stream.traffic);
	*slot_of(ep, peer) = (struct peer_counters){ 0 };
	stats_publish(ep);
}

int sluice_stats(struct sluice_endpoint *ep, struct sluice_stats *stats)
{
	GUARD(ep);
	if (ep == NULL)
		return -EINVAL;

	stats_publish(ep);

	struct sluice_stats ours = ep->counters->stats;

	for (uint32_t i = 0; i < ep->peers.used_count; i++) {
		if (ep->peers.slots[i].in_use)
			traffic_add_peer(&ours.traffic, &ep->peers.slots[i]);
	}
	return sized_write(stats, &ours, sizeof(ours), FIRST_STATS_BYTES);
}

int sluice_peer_stats(struct sluice_endpoint *ep, sluice_peer_t peer,
		      struct sluice_peer_stats *stats)
{
	GUARD(ep);
	struct peer *found;
	const int err = endpoint_peer(ep, peer, &found);

	if (err != 0)
		return err;

	stats_publish_peer(ep, found);

	const struct conn *conn = &found->conn;
	const struct rtt *rtt = &conn->path.rtt;
	const struct peer_gauges *gauges = &slot_of(ep, found)->gauges;
	struct sluice_peer_stats ours = {
		.datagram_bytes = gauges->datagram_bytes,
		.rtt_ns = rtt->smoothed_ns,
		.min_rtt_ns = min_u64(rtt->min_ns, rtt->smoothed_ns),
		.window_bytes = gauges->window_bytes,
		.in_flight_bytes = gauges->in_flight_bytes,
		.max_message_bytes = conn->path.cid_in != 0 ? conn->stream.max_message_bytes : 0,
		.granted = gauges->granted,
		.window = gauges->window,
		.unconsumed = gauges->unconsumed,
		.silent_ns = ep->engine.scheduler.polled_ns - conn->heard_ns,
	};

	traffic_add_peer(&ours.traffic, found);
	return sized_write(stats, &ours, sizeof(ours), FIRST_PEER_STATS_BYTES);
}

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

static_assert(sizeof(struct conn_counters) == sizeof(struct sluice_traffic) &&
		      offsetof(struct conn_counters, blocked_ns) ==
			      offsetof(struct sluice_traffic, blocked_ns),
	      "a connection counts straight into its slot");
static_assert((int)PHASE_OPEN == CONN_OPEN && (int)PHASE_CONNECTING == CONN_CONNECTING &&
		      (int)PHASE_OFFERED == CONN_OFFERED && (int)PHASE_ENDED == CONN_ENDED,
	      "states pass through");

static struct peer_counters *slot_of(struct sluice_endpoint *ep, const struct peer *peer)
{
	return &ep->counters->slots[peers_index(&ep->peers, peer)];
}

static void traffic_add(struct sluice_traffic *sum, const struct conn_counters *part)
{
	for (size_t at = 0; at < sizeof(*sum); at += sizeof(uint64_t)) {
		uint8_t *word = (uint8_t *)sum + at;

		store64(word, load64(word) + load64((const uint8_t *)part + at));
	}
}

static void traffic_add_peer(struct sluice_traffic *sum, struct peer *peer)
{
	tx_credit_count_blocked(&peer->conn);
	traffic_add(sum, peer->conn.counters);
}

/*
 * Some changes set no timer, such as a frame that is answered at once, so set one for whoever may
 * be watching. All peers get the same instant, which costs a sleeper one wake-up. A peer without a
 * timeout has been promised no timers.
 */
static bool stats_plan_refresh(struct sluice_endpoint *ep, struct conn *conn)
{
	const struct engine *engine = &ep->engine;

	if (ep->counters_fd < 0 || conn->timeout_ns == NEVER ||
	    (conn->state != CONN_OPEN && conn->state != CONN_OFFERED))
		return false;
	if (engine->now_ns >= ep->refresh_ns)
		ep->refresh_ns =
			engine->now_ns + REFRESH_NS * (1 + engine->live_count / REFRESH_PEERS);
	conn_wake_by(conn, ep->refresh_ns);
	return true;
}

void stats_publish_peer(struct sluice_endpoint *ep, struct peer *peer)
{
	const struct engine *engine = &ep->engine;
	const struct conn *conn = &peer->conn;
	const struct tx_credit *tx_credit = &conn->tx_credit;
	const struct rx_credit *window = &conn->window;
	const struct recovery *recovery = &conn->recovery;

	tx_credit_count_blocked(&peer->conn);
	stats_plan_refresh(ep, &peer->conn);
	slot_of(ep, peer)->gauges = (struct peer_gauges){
		.heard_ns = engine->now_ns - (engine->polled_ns - conn->heard_ns),
		.blocked_ns = credit_any(tx_credit->blocked_cost) ? tx_credit->blocked_ns : 0,
		.rtt_ns = (uint32_t)min_u64(recovery->rtt.smoothed_ns, UINT32_MAX),
		.window_bytes = recovery->congestion.window_bytes,
		.in_flight_bytes = recovery->in_flight_bytes,
		.backlog = conn->backlog.count,
		.granted = cost_of(tx_credit_granted(tx_credit)),
		.window = cost_of(credit_sub(window->limit, window->freed)),
		.unconsumed = cost_of(credit_sub(window->used, window->freed)),
		.datagram_bytes = (uint16_t)(conn->packet_bytes + ep->link.trailer_bytes),
		.phase = conn->draining && conn->state == CONN_OPEN ? PHASE_DRAINING : conn->state,
		.blocked_by = tx_credit->blocked_by,
		.awaiting_grant = !STAILQ_EMPTY(&conn->sendq.announced) &&
				  STAILQ_EMPTY(&conn->sendq.streaming),
		.withholding = !list_empty(&conn->bulk.waiting) && list_empty(&conn->bulk.filling),
		.starving = window->sender_waiting,
		.window_full = conn_has_loads(conn) && !recovery_may_send(recovery, engine->now_ns),
		.unanswered = recovery->in_flight_bytes > 0 || recovery->controls.unacked != 0 ||
			      conn->keepalive_ns > conn->heard_ns,
	};
}

void stats_on_timer(struct sluice_endpoint *ep, struct peer *peer)
{
	const uint32_t period = (uint32_t)(ep->engine.now_ns >> BUSY_PERIOD_SHIFT);

	/* What is left out now, the refresh will show. */
	if (period != peer->published_period || !stats_plan_refresh(ep, &peer->conn))
		stats_publish_peer(ep, peer);
	peer->published_period = period;
}

void stats_publish(struct sluice_endpoint *ep)
{
	const struct driver_drops *drops = &ep->link.driver->drops;
	struct sluice_stats *stats = &ep->counters->stats;

	stats->peers = ep->engine.live_count;
	stats->peers_failed = ep->engine.failed_count;
	stats->transmit_stalls = ep->link.stall_count;
	stats->drop_foreign = drops->foreign;
	stats->drop_device_rx = drops->rx;
	stats->drop_device_tx = drops->tx;
	stats->unmatched = ep->unmatched.slab.blocks;
	stats->unmatched_bytes = ep->unmatched.bytes;
	stats->unmatched_overflows =
		ep->unmatched.unexp_budget.overflows + ep->engine.offered.overflows;
	stats->match_steps = ep->unmatched.steps + ep->posted_queue.steps;
	stats->accesses_refused = ep->engine.regions.refusals;
	ep->counters->has_events = ep->declining && endpoint_has_events(ep);
	ep->counters->due_ns = ep->engine.timers.next_ns;
}

void stats_retire_peer(struct sluice_endpoint *ep, struct peer *peer)
{
	traffic_add(&ep->counters->stats.traffic, peer->conn.counters);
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
	const struct rtt *rtt = &conn->recovery.rtt;
	const struct peer_gauges *gauges = &slot_of(ep, found)->gauges;
	struct sluice_peer_stats ours = {
		.datagram_bytes = gauges->datagram_bytes,
		.rtt_ns = rtt->smoothed_ns,
		.min_rtt_ns = min_u64(rtt->min_ns, rtt->smoothed_ns),
		.window_bytes = gauges->window_bytes,
		.in_flight_bytes = gauges->in_flight_bytes,
		.max_message_bytes = conn->cid_in != 0 ? conn->max_message_bytes : 0,
		.granted = gauges->granted,
		.window = gauges->window,
		.unconsumed = gauges->unconsumed,
	};

	traffic_add_peer(&ours.traffic, found);
	return sized_write(stats, &ours, sizeof(ours), FIRST_PEER_STATS_BYTES);
}

void endpoint_usage(const struct sluice_endpoint *ep, struct endpoint_usage *usage)
{
	const struct engine *engine = &ep->engine;
	const struct slab *const slabs[] = { &engine->parcels,	   &engine->rx_descs,
					     &engine->completions, &engine->bulk,
					     &engine->offers,	   &engine->reasms,
					     &engine->replies,	   &ep->posted_queue.slab,
					     &ep->unmatched.slab };

	*usage = (struct endpoint_usage){
		.peer_slots = ep->peers.taken_count,
		.flights = engine->flights.blocks,
		.bulk_bytes = engine->bulk_used_bytes,
		.tx_pool = cost_of(credit_sub(engine->tx_pool.size, engine->tx_pool.free)),
		.rx_pool = cost_of(credit_sub(engine->rx_pool.size, engine->rx_pool.free)),
		.backlog = cost_of(engine->backlog_used),
		.touched_bytes = engine->flights.carved_bytes,
		/* There are at most two buckets for each slot. */
		.peer_state_bytes = sizeof(struct peer) + sizeof(struct peer_counters) +
				    2 * sizeof(struct peer_bucket) + sizeof(struct timer *),
		.peer_visits = ep->peer_visits,
	};
	for (size_t i = 0; i < sizeof(slabs) / sizeof(const struct slab *); i++) {
		usage->blocks += slabs[i]->blocks;
		usage->touched_bytes += slabs[i]->carved_bytes;
	}
}

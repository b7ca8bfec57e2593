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
	allowance_count_blocked(&peer->conn);
	traffic_add(sum, peer->conn.counters);
}

/*
 * Some changes set no timer, such as a frame that is answered at once, so set one for whoever may
 * be watching. All peers get the same instant, which costs a sleeper one wake-up. A peer without a
 * timeout has been promised no timers.
 */
static bool stats_plan_refresh(struct sluice_endpoint *ep, struct conn *conn)
{
	const struct commons *commons = &ep->commons;

	if (ep->counters_fd < 0 || conn->timeout_ns == NEVER ||
	    (conn->state != CONN_OPEN && conn->state != CONN_OFFERED))
		return false;
	if (commons->now_ns >= ep->refresh_ns)
		ep->refresh_ns =
			commons->now_ns + REFRESH_NS * (1 + commons->live_count / REFRESH_PEERS);
	conn_wake_by(conn, ep->refresh_ns);
	return true;
}

void stats_publish_peer(struct sluice_endpoint *ep, struct peer *peer)
{
	const struct commons *commons = &ep->commons;
	const struct conn *conn = &peer->conn;
	const struct allowance *allowance = &conn->allowance;
	const struct window *window = &conn->window;
	const struct recovery *recovery = &conn->recovery;

	allowance_count_blocked(&peer->conn);
	stats_plan_refresh(ep, &peer->conn);
	slot_of(ep, peer)->gauges = (struct peer_gauges){
		.heard_ns = commons->now_ns - (commons->attended_ns - conn->heard_ns),
		.blocked_ns = credit_any(allowance->blocked_cost) ? allowance->blocked_ns : 0,
		.rtt_ns = (uint32_t)min_u64(recovery->rtt.smoothed_ns, UINT32_MAX),
		.window_bytes = recovery->congestion.window_bytes,
		.in_flight_bytes = recovery->in_flight_bytes,
		.backlog = conn->backlog.count,
		.granted = cost_of(allowance_granted(allowance)),
		.window = cost_of(credit_sub(window->limit, window->freed)),
		.unconsumed = cost_of(credit_sub(window->used, window->freed)),
		.datagram_bytes = (uint16_t)(conn->frame_bytes + ep->gate.trailer_bytes),
		.phase = conn->draining && conn->state == CONN_OPEN ? PHASE_DRAINING : conn->state,
		.blocked_by = allowance->blocked_by,
		.awaiting_grant = !STAILQ_EMPTY(&conn->outbox.announced) &&
				  STAILQ_EMPTY(&conn->outbox.streaming),
		.withholding = !list_empty(&conn->bulk.waiting) && list_empty(&conn->bulk.filling),
		.starving = window->sender_waiting,
		.window_full =
			conn_has_loads(conn) && !recovery_may_send(recovery, commons->now_ns),
		.unanswered = recovery->in_flight_bytes > 0 || recovery->controls.unacked != 0 ||
			      conn->keepalive_ns > conn->heard_ns,
	};
}

void stats_on_timer(struct sluice_endpoint *ep, struct peer *peer)
{
	const uint32_t period = (uint32_t)(ep->commons.now_ns >> BUSY_PERIOD_SHIFT);

	/* What is left out now, the refresh will show. */
	if (period != peer->published_period || !stats_plan_refresh(ep, &peer->conn))
		stats_publish_peer(ep, peer);
	peer->published_period = period;
}

void stats_publish(struct sluice_endpoint *ep)
{
	const struct driver_drops *drops = &ep->gate.driver->drops;
	struct sluice_stats *stats = &ep->counters->stats;

	stats->peers = ep->commons.live_count;
	stats->peers_failed = ep->commons.failed_count;
	stats->transmit_stalls = ep->gate.stall_count;
	stats->drop_foreign = drops->foreign;
	stats->drop_device_rx = drops->rx;
	stats->drop_device_tx = drops->tx;
	stats->unmatched = ep->unmatched.slab.blocks;
	stats->unmatched_bytes = ep->unmatched.bytes;
	stats->unmatched_overflows = ep->unmatched.lodge.overflows + ep->commons.offered.overflows;
	stats->match_steps = ep->unmatched.steps + ep->postings.steps;
	stats->accesses_refused = ep->commons.regions.refusals;
	ep->counters->has_events = ep->declining && endpoint_has_events(ep);
	ep->counters->due_ns = ep->commons.timers.next_ns;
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
		.max_message_bytes = conn->tag_in != 0 ? conn->max_message_bytes : 0,
		.granted = gauges->granted,
		.window = gauges->window,
		.unconsumed = gauges->unconsumed,
	};

	traffic_add_peer(&ours.traffic, found);
	return sized_write(stats, &ours, sizeof(ours), FIRST_PEER_STATS_BYTES);
}

void endpoint_usage(const struct sluice_endpoint *ep, struct endpoint_usage *usage)
{
	const struct commons *commons = &ep->commons;
	const struct slab *const slabs[] = { &commons->parcels,	 &commons->arrivals,
					     &commons->receipts, &commons->bulk,
					     &commons->offers,	 &commons->landings,
					     &commons->replies,	 &ep->postings.slab,
					     &ep->unmatched.slab };

	*usage = (struct endpoint_usage){
		.peer_slots = ep->peers.taken_count,
		.flights = commons->flights.blocks,
		.bulk_bytes = commons->bulk_used_bytes,
		.send_pool = cost_of(credit_sub(commons->send_pool.size, commons->send_pool.free)),
		.receive_pool =
			cost_of(credit_sub(commons->receive_pool.size, commons->receive_pool.free)),
		.backlog = cost_of(commons->backlog_used),
		.touched_bytes = commons->flights.carved_bytes,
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

/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading the counters. */
#include "core/endpoint.h"

#define FIRST_STATS_BYTES (offsetof(struct sluice_stats, drop_device_tx) + sizeof(uint64_t))
#define FIRST_PEER_STATS_BYTES                                                                     \
	(offsetof(struct sluice_peer_stats, unconsumed) + sizeof(struct sluice_cost))

void traffic_add(struct sluice_traffic *sum, const struct conn_counters *part)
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

int sluice_stats(struct sluice_endpoint *ep, struct sluice_stats *stats)
{
	if (ep == NULL)
		return -EINVAL;

	const struct driver_drops *drops = &ep->gate.driver->drops;
	struct sluice_stats ours = ep->counters->stats;

	ours.peers = ep->commons.live_count;
	ours.peers_failed = ep->commons.failed_count;
	ours.transmit_stalls = ep->gate.stall_count;
	ours.drop_foreign = drops->foreign;
	ours.drop_device_rx = drops->rx;
	ours.drop_device_tx = drops->tx;
	for (uint32_t i = 0; i < ep->peers.used_count; i++) {
		if (ep->peers.slots[i].in_use)
			traffic_add_peer(&ours.traffic, &ep->peers.slots[i]);
	}
	return sized_write(stats, &ours, sizeof(ours), FIRST_STATS_BYTES);
}

int sluice_peer_stats(struct sluice_endpoint *ep, sluice_peer_t peer,
		      struct sluice_peer_stats *stats)
{
	struct peer *found;
	const int err = endpoint_peer(ep, peer, &found);

	if (err != 0)
		return err;

	const struct conn *conn = &found->conn;
	const struct recovery *recovery = &conn->recovery;
	const struct window *window = &conn->window;
	struct sluice_peer_stats ours = {
		.datagram_bytes = conn->frame_bytes + ep->gate.trailer_bytes,
		.rtt_ns = recovery->rtt.smoothed_ns,
		.min_rtt_ns = min_u64(recovery->rtt.min_ns, recovery->rtt.smoothed_ns),
		.window_bytes = recovery->congestion.window_bytes,
		.in_flight_bytes = recovery->in_flight_bytes,
		.max_message_bytes = conn->tag_in != 0 ? conn->max_message_bytes : 0,
		.granted = cost_of(allowance_granted(&conn->allowance)),
		.window = cost_of(credit_sub(window->limit, window->freed)),
		.unconsumed = cost_of(credit_sub(window->used, window->freed)),
	};

	traffic_add_peer(&ours.traffic, found);
	return sized_write(stats, &ours, sizeof(ours), FIRST_PEER_STATS_BYTES);
}

void endpoint_usage(const struct sluice_endpoint *ep, struct endpoint_usage *usage)
{
	const struct commons *commons = &ep->commons;

	*usage = (struct endpoint_usage){
		.peer_slots = ep->peers.taken_count,
		.blocks = commons->parcels.blocks + commons->arrivals.blocks +
			  commons->receipts.blocks + commons->bulk.blocks,
		.flights = commons->flights.blocks,
		.bulk_bytes = commons->bulk_used_bytes,
		.send_pool = cost_of(credit_sub(commons->send_pool.size, commons->send_pool.free)),
		.receive_pool =
			cost_of(credit_sub(commons->receive_pool.size, commons->receive_pool.free)),
		.backlog = cost_of(commons->backlog_used),
		.touched_bytes = commons->parcels.carved_bytes + commons->arrivals.carved_bytes +
				 commons->receipts.carved_bytes + commons->flights.carved_bytes +
				 commons->bulk.carved_bytes,
		/* There are at most two buckets for each slot. */
		.peer_state_bytes = sizeof(struct peer) + sizeof(struct peer_counters) +
				    2 * sizeof(struct peer_bucket) + sizeof(struct timer *),
		.peer_visits = ep->peer_visits,
	};
}

/* SPDX-License-Identifier: BSD-3-Clause */
/* Hands each datagram to its connection, or drops it and counts why. */
#include "core/endpoint.h"

static struct net_addr datagram_source(struct sluice_endpoint *ep, const struct datagram *dgram,
				       bool looped)
{
	struct driver *drv = ep->link.driver;
	struct net_addr from = drv->addr;

	if (!looped)
		drv->ops->rx_source(drv, dgram, &from);
	return from;
}

/* A handshake, or a frame of a connection that we do not have. */
OUT_OF_LINE static void receive_unknown_cid(struct sluice_endpoint *ep,
					    const struct datagram *dgram, size_t len, uint64_t tag,
					    bool looped)
{
	const struct net_addr from = datagram_source(ep, dgram, looped);
	const struct peer *peer = peers_by_index(&ep->peers, tag);
	const uint64_t index_mask = (UINT64_C(1) << WIRE_INDEX_BITS) - 1;

	if (tag == 0) {
		endpoint_on_handshake(ep, dgram->data, len, &from);
		return;
	}
	if (len < WIRE_HEADER_BYTES) {
		ep->counters->stats.drop_malformed++;
		return;
	}
	ep->counters->stats.drop_unknown_peer++;

	/* A frame may overtake the WELCOME that would let us recognise it. */
	if (peer == NULL || !peer->in_use || peer->conn.state != CONN_CONNECTING ||
	    ((peer->conn.opening.id ^ tag) & index_mask) != 0)
		endpoint_send_reset(ep, &from, tag);
}

OUT_OF_LINE static void receive_verdict(struct sluice_endpoint *ep, struct peer *peer,
					enum verdict verdict, bool was_ended)
{
	struct sluice_stats *stats = &ep->counters->stats;

	stats->drop_duplicate += verdict == VERDICT_DUPLICATE;
	stats->drop_scattered += verdict == VERDICT_SCATTERED;
	stats->drop_malformed += verdict == VERDICT_MALFORMED;
	stats->drop_violation += verdict == VERDICT_VIOLATION;
	if (verdict == VERDICT_CLOSED) {
		stats->drop_unknown_peer += was_ended;
		endpoint_send_reset(ep, &peer->route.addr, peer->conn.cid_in);
	}
}

/* Check and take off the CRC. A datagram that fails is counted, and left with no length. */
static inline struct received receive_unseal(struct sluice_endpoint *ep,
					     const struct datagram *dgram, uint32_t trailer_bytes)
{
	struct received frame = { .data = dgram->data, .congested = dgram->ecn == ECN_CONGESTED };
	const size_t len = dgram->len_bytes - trailer_bytes;

	if (unlikely(dgram->len_bytes < WIRE_CID_BYTES + trailer_bytes))
		ep->counters->stats.drop_malformed++;
	else if (trailer_bytes != 0 &&
		 unlikely(load32(dgram->data + len) != link_crc(dgram->data, len)))
		ep->counters->stats.drop_checksum++;
	else
		frame.len_bytes = (uint16_t)len;
	return frame;
}

/* Take in the first of @count frames, which came in @dgram, and maybe more. Returns how many. */
static inline unsigned int receive_frames(struct sluice_endpoint *ep, const struct datagram *dgram,
					  const struct received *frames, unsigned int count,
					  bool looped, uint64_t now_ns)
{
	if (unlikely(frames->len_bytes == 0))
		return 1;

	const uint64_t tag = load64(frames->data);
	struct peer *peer = peers_by_index(&ep->peers, tag);

	if (unlikely(peer == NULL || peer->conn.cid_in != tag || tag == 0)) {
		receive_unknown_cid(ep, dgram, frames->len_bytes, tag, looped);
		return 1;
	}

	const bool was_ended = peer->conn.state == CONN_ENDED;
	unsigned int used;
	const enum verdict verdict = conn_receive(&peer->conn, frames, count, &used, now_ns);

	if (unlikely(verdict != VERDICT_TAKEN))
		receive_verdict(ep, peer, verdict, was_ended);
	return used;
}

OUT_OF_LINE FLATTEN static void receive_burst(struct sluice_endpoint *ep,
					      const struct datagram *dgrams, unsigned int count,
					      bool looped, uint64_t now_ns)
{
	const uint32_t trailer_bytes = ep->link.trailer_bytes;
	struct received frames[DRIVER_BURST];

	for (unsigned int i = 0; i < count; i++)
		frames[i] = receive_unseal(ep, &dgrams[i], trailer_bytes);
	for (unsigned int i = 0; i < count;)
		i += receive_frames(ep, &dgrams[i], &frames[i], count - i, looped, now_ns);
}

OUT_OF_LINE static unsigned int receive_looped(struct sluice_endpoint *ep, uint64_t now_ns)
{
	struct driver *drv = ep->link.driver;
	struct datagram dgrams[DRIVER_BURST];
	const unsigned int count = link_take_loop(&ep->link, dgrams);

	receive_burst(ep, dgrams, count, true, now_ns);
	drv->ops->tx_free(drv, dgrams, count);
	return count;
}

/*
 * What we find may have waited since we last looked, unless we slept until it came. That holds
 * until the ring has been emptied, or has turned over once.
 */
static inline void receive_time(struct sluice_endpoint *ep, unsigned int count, uint64_t now_ns)
{
	const bool was_woken = ep->link.driver->wait_fd >= 0 || ep->clock.virtual_ns != NULL;
	const uint64_t gap_ns =
		excess(now_ns, max_u64(ep->received_ns, was_woken ? ep->listening_ns : 0));

	if (ep->stalled_frames == 0 || gap_ns > ep->engine.rx_wait_ns) {
		ep->engine.rx_wait_ns = gap_ns;
		ep->stalled_frames = ep->link.driver->rx_slots;
	}
	ep->stalled_frames = count < DRIVER_BURST ? 0 : (uint32_t)excess(ep->stalled_frames, count);
	ep->received_ns = now_ns;
}

unsigned int endpoint_receive(struct sluice_endpoint *ep, uint64_t now_ns)
{
	struct driver *drv = ep->link.driver;
	struct datagram dgrams[DRIVER_BURST];
	const unsigned int count = drv->ops->rx_burst(drv, dgrams);

	if (!drv->memory_link)
		receive_time(ep, count, now_ns);
	ep->listening_ns = 0;

	if (count > 0) {
		ep->active_ns = now_ns;
		if (unlikely(tap_is_open(ep->link.tap)))
			link_tap_received(&ep->link, dgrams, count);
		receive_burst(ep, dgrams, count, false, now_ns);
	}
	return unlikely(ep->link.loop_count > 0) ? count + receive_looped(ep, now_ns) : count;
}

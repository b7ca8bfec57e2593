/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/path/path.h"

#define MAX_PROBE_DOUBLINGS 16

/*
 * Some paths drop ECN-capable packets. So probes go without ECN from the second on. If silence
 * comes back as soon as ECN does, we go without it until so many packets have been delivered.
 */
#define ECN_PROBES	2
#define ECN_OFF_PACKETS (1U << 22)

/* However a path reorders, a loss shows within a round trip and this much. */
#define MAX_EXTRA_REORDER_NS (100 * US_NS)

/* Longer bursts would save little, and split into more when one packet is lost. */
#define MAX_BURST_PACKETS 32

/* A path with more in flight is a flow, whose acks are few enough and steer its window. */
#define LAZY_BYTES (4 * KIB)

/* Numbers start above this, so that no sum on a window below them wraps. */
#define NUMBER_BASE (UINT64_C(1) << 32)

static_assert(sizeof(struct sent_packet) <= SLAB_MIN_PAYLOAD_BYTES, "one smallest block");
static_assert(PROTECT_SEAL == AES_TAG_BYTES, "the tag is the whole trailer");

/* ---- The round trip, after RFC 9002, section 5 ---- */

static uint32_t rtt_bound_ns(uint64_t elapsed_ns)
{
	return (uint32_t)min_u64(max_u64(elapsed_ns, 1), RTT_MAX_NS);
}

void rtt_init(struct rtt *rtt, uint64_t handshake_ns)
{
	const uint32_t guess_ns = (uint32_t)min_u64(handshake_ns, 10 * MS_NS);

	*rtt = (struct rtt){ .smoothed_ns = guess_ns,
			     .variation_ns = guess_ns / 4,
			     .period_min_ns = rtt_bound_ns(handshake_ns),
			     .min_ns = rtt_bound_ns(handshake_ns) };
}

void rtt_sample(struct rtt *rtt, uint64_t elapsed_ns, uint64_t ack_delay_ns, uint64_t now_ns)
{
	const bool first = rtt->period_end_ns == 0;
	const uint32_t raw_ns = rtt_bound_ns(elapsed_ns);

	if (unlikely(now_ns >= rtt->period_end_ns)) {
		rtt->min_ns = rtt->period_min_ns;
		rtt->period_min_ns = UINT32_MAX;
		rtt->period_end_ns = now_ns + RTT_MIN_PERIOD_NS;
	}
	if (unlikely(raw_ns < rtt->period_min_ns)) {
		rtt->period_min_ns = raw_ns;
		rtt->min_ns = min_u32(rtt->min_ns, raw_ns);
	}

	const uint64_t sample_ns = max_u64(excess(raw_ns, ack_delay_ns), rtt->min_ns);
	const uint64_t smoothed_ns = rtt->smoothed_ns;
	const uint64_t error_ns =
		sample_ns > smoothed_ns ? sample_ns - smoothed_ns : smoothed_ns - sample_ns;

	rtt->variation_ns = (uint32_t)((UINT64_C(3) * rtt->variation_ns + error_ns) / 4);
	rtt->smoothed_ns = (uint32_t)((7 * smoothed_ns + sample_ns) / 8);
	if (unlikely(first)) {
		rtt->variation_ns = (uint32_t)(sample_ns / 2);
		rtt->smoothed_ns = (uint32_t)sample_ns;
	}
}

static uint64_t rtt_backed_off_ns(const struct rtt *rtt, unsigned int doublings)
{
	const uint64_t wait_ns =
		rtt->smoothed_ns + UINT64_C(4) * rtt->variation_ns + 2 * WIRE_MAX_ACK_DELAY_NS;

	return min_u64(wait_ns << doublings, RTT_MAX_PROBE_WAIT_NS);
}

uint64_t rtt_probe_wait_ns(const struct rtt *rtt)
{
	return rtt_backed_off_ns(rtt, 0);
}

uint64_t rtt_reorder_wait_ns(const struct rtt *rtt)
{
	return US_NS + (rtt->smoothed_ns + min_u64(rtt->min_ns, rtt->smoothed_ns)) / 8;
}

/* ---- Its life ---- */

/* What is in flight to a silent peer stops counting at the first probe, and so delays no other. */
static bool path_is_short(const struct path *path)
{
	return !path->congestion.fixed && path->probe_count == 0 &&
	       path->rtt.smoothed_ns < ENDPOINT_WINDOW_MAX_RTT_NS;
}

/* What waits for a lazy ack has long left the network, so the window has a ration for that. */
static void path_update_share(struct path *path)
{
	const uint32_t shared_bytes =
		path_is_short(path) && !path->is_lazy ? path->capacity.in_flight_bytes : 0;

	path->pool->window.in_flight_bytes += (uint64_t)shared_bytes - path->shared_bytes;
	path->pool->window.path_count += (shared_bytes != 0) - (path->shared_bytes != 0);
	path->shared_bytes = shared_bytes;
}

static void path_update_room(struct path *path)
{
	if (!path->congestion.fixed)
		path_update_share(path);
	path->capacity.room_bytes = path->in_flight_packets < path->congestion.window_packets
					    ? (uint32_t)excess(path->congestion.window_bytes,
							       path->capacity.in_flight_bytes)
					    : 0;
}

/* @count packets, which is not zero, are in flight no more. */
static void path_land(struct path *path, uint32_t count)
{
	path->in_flight_packets -= count;
	path->pool->busy_count -= path->in_flight_packets == 0;
}

OUT_OF_LINE static void path_update_mtu(struct path *path)
{
	struct pmtud *pmtud = &path->pmtud;

	pmtud->route_bytes = (uint16_t)min_u32(
		min_u32(path->route_bytes, path->link->datagram_bytes), path->peer_datagram_bytes);
	path->capacity.packet_bytes = min_u32(pmtud->route_bytes, pmtud->datagram_bytes) -
				      wire_trailer_bytes(path->protection);
}

void path_init(struct path *path, struct sent_pool *pool, uint32_t first_number)
{
	*path = (struct path){
		.pool = pool,
		.next_number = NUMBER_BASE + first_number,
		.largest_acked = NUMBER_BASE + first_number - 1,
		.route_bytes = WIRE_MIN_DATAGRAM_BYTES,
		.peer_datagram_bytes = WIRE_MIN_DATAGRAM_BYTES,
		.peer_without_ecn = true,
		.ecn_delivered = UINT32_MAX,
		.loss_ns = NEVER,
	};
	STAILQ_INIT(&path->sent);
	STAILQ_INIT(&path->lost);
	pmtud_init(&path->pmtud);
}

void path_bind(struct path *path, struct path_link *link)
{
	path->link = link;
	path->protection = link->protection;
	path_update_mtu(path);
}

void path_establish(struct path *path, const struct path_params *params)
{
	const struct congestion_ends ends = {
		.packet_bytes = min_u32(path->link->datagram_bytes, params->datagram_bytes),
		.jitter_ns = path->link->jitter_ns + min_u32(params->jitter_ns, WIRE_MAX_JITTER_NS),
		.rx_slots = params->rx_slots,
		.first_number = (uint32_t)path->next_number,
		.memory_link = path->link->memory_link,
	};

	path->cid_in = params->cid_in;
	path->cid_out = params->cid_out;
	path->peer_datagram_bytes = params->datagram_bytes;
	acks_init(&path->acks, NUMBER_BASE + params->first_number);
	path->cipher = params->cipher;
	if (path->cipher != NULL) {
		path->protection = PROTECT_SEAL;
		cipher_init(path->cipher, path->next_number, path->acks.next);
	}
	rtt_init(&path->rtt, params->handshake_ns);
	congestion_init(&path->congestion, &ends);
	path->capacity.rtt_ns = path->rtt.smoothed_ns;
	path_update_room(path);
	path_update_mtu(path);
}

void path_excuse_losses(struct path *path, uint64_t until_ns)
{
	path->excused_below = path->next_number;
	path->loss_ns = max_u64(path->loss_ns, until_ns);
}

void path_move(struct path *path, struct path_link *link, uint64_t round_trip_ns)
{
	const struct congestion_ends ends = {
		.packet_bytes = min_u32(link->datagram_bytes, path->peer_datagram_bytes),
		.jitter_ns = path->congestion.jitter_ns - path->link->jitter_ns + link->jitter_ns,
		.rx_slots = path->congestion.rx_slots,
		.first_number = (uint32_t)path->next_number,
	};

	path->link = link;
	path_excuse_losses(path, 0);
	path->probe_count = 0;
	path->ecn_off = false;
	path->reordering = (struct reordering){ 0 };
	rtt_init(&path->rtt, round_trip_ns);
	congestion_init(&path->congestion, &ends);
	pmtud_init(&path->pmtud);
	path_update_room(path);
	path_update_mtu(path);
}

void path_set_route(struct path *path, uint16_t datagram_bytes)
{
	if (likely(datagram_bytes == path->route_bytes))
		return;
	path->route_bytes = datagram_bytes;
	path_update_mtu(path);
}

static void sent_packet_free(struct path *path, struct sent_packet *sent)
{
	path->pool->packet_count -= sent->count;
	slab_free(&path->pool->slab, sent, sizeof(*sent));
}

void path_end(struct path *path, void (*abandoned)(struct tx_desc *desc, uint64_t offset))
{
	struct sent_packet *sent;

	STAILQ_CONCAT(&path->sent, &path->lost);
	while ((sent = STAILQ_FIRST(&path->sent)) != NULL) {
		STAILQ_REMOVE_HEAD(&path->sent, link);
		abandoned(sent->desc, sent->offset);
		sent_packet_free(path, sent);
	}
	path->capacity.in_flight_bytes = 0;
	if (path->in_flight_packets > 0)
		path_land(path, path->in_flight_packets);
	path_update_room(path);
	path->controls_in_flight = false;
	path->probe_due = false;
	pmtud_init(&path->pmtud);
}

/* ---- Sending ---- */

bool path_may_send(const struct path *path, uint64_t now_ns)
{
	return path->capacity.room_bytes > 0 && now_ns >= path->congestion.resume_ns;
}

/* A side with no data cannot see its packets vanish. It follows the peer, and asks without ECN. */
bool path_uses_ecn(const struct path *path, bool has_chunks)
{
	if (unlikely(path->probe_count >= ECN_PROBES) ||
	    (unlikely(path->ecn_off) &&
	     path->delivered_packets - path->ecn_delivered < ECN_OFF_PACKETS))
		return false;
	return has_chunks || path->in_flight_packets > 0 ||
	       !(path->peer_without_ecn || (path->probe_due && !path->controls_in_flight));
}

bool sent_pool_is_full(const struct sent_pool *pool)
{
	return pool->window.path_count >= ENDPOINT_WINDOW_PATHS &&
	       pool->window.in_flight_bytes >= pool->window.bytes;
}

bool path_shares_window(const struct path *path)
{
	return unlikely(path->pool->window.path_count >= ENDPOINT_WINDOW_PATHS) &&
	       path_is_short(path);
}

/* Whether that window is so nearly full that a burst, or a delayed ack, would hold others up. */
static bool path_is_crowded(const struct path *path)
{
	return path_shares_window(path) &&
	       2 * path->pool->window.in_flight_bytes >= path->pool->window.bytes;
}

bool path_takes_bulk(const struct path *path)
{
	return path->pool->packet_count < SHARED_SENT_PACKETS || path->in_flight_packets == 0;
}

uint32_t path_admit(const struct path *path, uint32_t len_bytes, uint64_t now_ns)
{
	const struct congestion *cc = &path->congestion;
	const uint32_t each_bytes = len_bytes + PACKET_OVERHEAD_BYTES;
	const uint32_t by_window = min_u32(1 + (path->capacity.room_bytes - 1) / each_bytes,
					   cc->window_packets - path->in_flight_packets);
	const uint64_t by_pool =
		path_is_crowded(path)
			? 1
			: max_u64(excess(SHARED_SENT_PACKETS, path->pool->packet_count), 1);

	return min_u32(min_u32(by_window, congestion_paced_packets(cc, each_bytes, now_ns)),
		       (uint32_t)min_u64(by_pool, MAX_BURST_PACKETS));
}

bool path_needs_acks(const struct path *path, uint32_t count, uint32_t len_bytes)
{
	return 2 * (path->capacity.in_flight_bytes + len_bytes) >= path->congestion.window_bytes ||
	       2 * (path->in_flight_packets + count - 1) >= path->congestion.window_packets ||
	       path_is_crowded(path);
}

bool sent_pool_is_busy(const struct sent_pool *pool)
{
	return pool->busy_count >= LAZY_PATHS;
}

bool path_may_be_lazy(const struct path *path, uint32_t len_bytes, uint64_t now_ns)
{
	return path->capacity.in_flight_bytes + len_bytes <= LAZY_BYTES &&
	       (path->probe_count | path->congestion.cwnd_low) == 0 &&
	       (!path_is_short(path) || endpoint_window_takes_lazy(&path->pool->window, now_ns));
}

OUT_OF_LINE FLATTEN static size_t path_protect(struct path *path, uint8_t *data, size_t len)
{
	return path->cipher != NULL ? cipher_seal(path->cipher, path->next_number - 1, data, len)
				    : wire_add_crc(path->protection, data, len);
}

size_t path_seal(struct path *path, uint8_t *data, size_t len)
{
	path->next_number++;
	return path->protection == PROTECT_NONE ? len : path_protect(path, data, len);
}

void path_skip_burst(struct path *path)
{
	if (path->cipher != NULL)
		path->next_number += MAX_BURST_PACKETS;
}

static uint32_t sent_packet_bytes(const struct sent_packet *sent)
{
	return sent->len_bytes + sent->count * PACKET_OVERHEAD_BYTES;
}

static uint64_t path_laziness_ns(const struct path *path)
{
	return path->is_lazy ? WIRE_LAZY_ACK_DELAY_NS : 0;
}

uint64_t path_probe_wait_ns(const struct path *path)
{
	return rtt_probe_wait_ns(&path->rtt) + path_laziness_ns(path);
}

uint64_t path_probe_ns(const struct path *path)
{
	return path->capacity.sent_ns + rtt_backed_off_ns(&path->rtt, path->probe_count) +
	       path_laziness_ns(path);
}

void path_on_sent(struct path *path, const struct departure *departure, uint64_t now_ns)
{
	struct sent_packet *sent = slab_alloc(&path->pool->slab, sizeof(*sent));
	const uint32_t count = departure->count;

	sent->desc = departure->desc;
	sent->offset = departure->offset;
	sent->sent_ns = now_ns;
	sent->number = path->next_number - count;
	sent->len_bytes = departure->len_bytes;
	sent->count = count;
	sent->is_lazy = departure->is_lazy;

	const uint32_t bytes = sent_packet_bytes(sent);

	STAILQ_INSERT_TAIL(&path->sent, sent, link);
	path->pool->packet_count += count;
	path->pool->busy_count += path->in_flight_packets == 0;
	path->in_flight_packets += count;
	path->capacity.in_flight_bytes += bytes;
	path->capacity.sent_ns = now_ns;
	path->is_lazy = departure->is_lazy;
	if (!path->congestion.fixed) {
		congestion_on_sent(&path->congestion, bytes, path->capacity.in_flight_bytes,
				   now_ns);
		if (unlikely(path->is_lazy) && path_is_short(path))
			endpoint_window_on_lazy(&path->pool->window, bytes, path->rtt.smoothed_ns,
						now_ns);
	}
	path_update_room(path);
}

void path_on_ping_sent(struct path *path, bool new_controls, uint64_t now_ns)
{
	path->controls_last = path->next_number - 1;
	if (new_controls) {
		path->controls_in_flight = true;
		path->controls_first = path->controls_last;
		path->controls_ns = now_ns;
	}
	path->probe_due = false;
	path->is_lazy = false;
	path->capacity.sent_ns = now_ns;
}

uint32_t path_start_mtu_probe(struct path *path, uint64_t now_ns)
{
	return pmtud_on_probe_sent(&path->pmtud, path->next_number,
				   now_ns + 2 * rtt_probe_wait_ns(&path->rtt)) -
	       wire_trailer_bytes(path->protection);
}

void path_on_resent(struct path *path, uint32_t len_bytes)
{
	struct sent_packet *lost = STAILQ_FIRST(&path->lost);

	lost->offset += len_bytes;
	lost->len_bytes -= len_bytes;
	if (lost->len_bytes == 0) {
		STAILQ_REMOVE_HEAD(&path->lost, link);
		sent_packet_free(path, lost);
	}
}

/* ---- Receiving ---- */

OUT_OF_LINE FLATTEN static size_t path_check(const struct path *path, uint8_t *data, size_t len)
{
	if (path->cipher == NULL)
		return wire_check_crc(path->protection, data, len);
	return cipher_open(path->cipher, acks_widen(&path->acks, load32(data + WIRE_CID_BYTES)),
			   data, len);
}

size_t path_open(const struct path *path, uint8_t *data, size_t len)
{
	return path->protection == PROTECT_NONE ? len : path_check(path, data, len);
}

bool path_ack_is_valid(const struct path *path, const struct packet_header *header)
{
	return seq_before(header->ack, (uint32_t)path->next_number);
}

bool path_ack_is_new(const struct path *path, const struct packet_header *header)
{
	return seq_before((uint32_t)path->largest_acked, header->ack);
}

/* The whole number of the packet of ours whose low half is @number. */
static uint64_t path_widen(const struct path *path, uint32_t number)
{
	return path->next_number - ((uint32_t)path->next_number - number);
}

bool path_awaits_no_ack(const struct path *path)
{
	return path->in_flight_packets == 0 &&
	       (path->reordering.watched | path->controls_in_flight | path->pmtud.probe_bytes) == 0;
}

void path_on_idle_ack(struct path *path, const struct packet_header *header)
{
	path->largest_acked = max_u64(path->largest_acked, path_widen(path, header->ack));
}

/* The acks of one packet, in whole numbers. */
struct ack {
	const struct packet *packet;
	uint64_t largest;
	uint64_t run_start;
	uint64_t now_ns;
	uint32_t waited_ns;
};

static bool ack_covers(const struct ack *ack, uint64_t number)
{
	const struct packet *packet = ack->packet;
	uint64_t start = ack->run_start;

	if (likely(number >= start))
		return number <= ack->largest;
	if (!(packet->records & RECORD_BIT(RECORD_ACK)))
		return false;
	for (uint32_t i = 0; i < packet->range_count; i++) {
		start -= packet->ranges[i].gap + packet->ranges[i].len;
		if (number >= start)
			return number - start < packet->ranges[i].len;
	}
	return false;
}

static uint64_t ack_delay_ns(const struct ack *ack)
{
	return (uint64_t)ack->packet->header.ack_delay << WIRE_ACK_DELAY_SHIFT;
}

/* The most that a packet which was stamped at @sent_ns may have waited to leave this host. */
static uint64_t path_tx_wait_ns(const struct path_link *link, uint64_t sent_ns)
{
	uint64_t wait_ns = 0;

	if (likely(sent_ns > link->stalls[link->last_stall].until_ns))
		return 0;
	for (const struct tx_stall *stall = link->stalls; stall < link->stalls + PATH_LINK_STALLS;
	     stall++) {
		if (sent_ns >= stall->from_ns && sent_ns <= stall->until_ns)
			wait_ns = max_u64(wait_ns, stall->wait_ns);
	}
	return wait_ns;
}

/* Time the largest packet that @ack covers, since the ack delay is that one's. False if unknown. */
static bool path_sample(struct path *path, const struct ack *ack, uint64_t sent_ns, bool is_lazy)
{
	/* Longer delays are the peer's habit of polling, which the next ack must be given too. */
	const uint64_t allowed_ns = is_lazy ? WIRE_LAZY_ACK_DELAY_NS : WIRE_MAX_ACK_DELAY_NS;

	/* A peer that was away so long tells us nothing against the network. */
	if (ack->packet->header.ack_delay == WIRE_ACK_DELAY_UNKNOWN)
		return false;
	rtt_sample(&path->rtt, ack->now_ns - sent_ns, min_u64(ack_delay_ns(ack), allowed_ns),
		   ack->now_ns);
	path->capacity.rtt_ns = path->rtt.smoothed_ns;
	return true;
}

static uint32_t path_count_marks(struct path *path, const struct packet *packet)
{
	const uint32_t before = path->congested_count;

	if (unlikely(packet->records & RECORD_BIT(RECORD_ACK)) &&
	    seq_before(before, packet->congested_count))
		path->congested_count = packet->congested_count;
	return path->congested_count - before;
}

/* Tell the windows that @ack covers @count packets, the newest from @sent_ns and maybe @timed. */
static unsigned int path_signal(struct path *path, const struct ack *ack, uint32_t count,
				uint64_t sent_ns, bool timed)
{
	const uint32_t window_bytes = path->congestion.window_bytes;
	const uint64_t elapsed_ns = ack->now_ns - sent_ns;
	const uint64_t hosts_ns =
		ack_delay_ns(ack) + ack->waited_ns + path_tx_wait_ns(path->link, sent_ns);
	const struct congestion_signal signal = {
		.sent_ns = sent_ns,
		.number = (uint32_t)ack->largest,
		.acked_packets = count,
		.marked_packets = path_count_marks(path, ack->packet),
		/* No wait in a host is counted beyond RTT_MAX_NS. */
		.delay_ns = timed && elapsed_ns < RTT_MAX_NS ? excess(elapsed_ns, hosts_ns) : NEVER,
		.min_rtt_ns = path->rtt.min_ns,
		.wall_offset_ns = path->link->wall_offset_ns,
	};

	congestion_on_ack(&path->congestion, &signal, ack->now_ns);
	if (path_shares_window(path)) {
		if (signal.marked_packets > 0)
			endpoint_window_on_congestion(&path->pool->window, path);
		endpoint_window_on_ack(&path->pool->window, path->rtt.min_ns, ack->now_ns);
	}
	return path->congestion.window_bytes < window_bytes ? PATH_CWND_CUT : 0;
}

/* Cut @sent down to the packets at its start that @ack says the same of. */
static void path_split(struct path *path, struct sent_packet *sent, const struct ack *ack)
{
	const uint64_t count = sent->number >= ack->run_start ? ack->largest + 1 - sent->number : 1;

	if (count >= sent->count)
		return;

	struct sent_packet *rest = slab_alloc(&path->pool->slab, sizeof(*rest));

	*rest = *sent;
	sent->len_bytes = sent->len_bytes / sent->count * (uint32_t)count;
	sent->count = (uint32_t)count;
	rest->offset += sent->len_bytes;
	rest->number += count;
	rest->len_bytes -= sent->len_bytes;
	rest->count -= sent->count;
	STAILQ_INSERT_AFTER(&path->sent, sent, rest, link);
}

static unsigned int path_ack_chunks(struct path *path, const struct ack *ack,
				    void (*delivered)(struct tx_desc *desc, uint32_t len_bytes))
{
	struct sent_queue missing = STAILQ_HEAD_INITIALIZER(missing);
	struct sent_pool *pool = path->pool;
	struct sent_packet newest = { 0 };
	struct sent_packet *sent;
	uint32_t len_bytes = 0;
	uint32_t count = 0;

	while ((sent = STAILQ_FIRST(&path->sent)) != NULL && sent->number <= ack->largest) {
		if (sent->count > 1)
			path_split(path, sent, ack);
		STAILQ_REMOVE_HEAD(&path->sent, link);
		if (unlikely(!ack_covers(ack, sent->number))) {
			STAILQ_INSERT_TAIL(&missing, sent, link);
			continue;
		}
		newest = *sent;
		count += newest.count;
		len_bytes += newest.len_bytes;
		if (unlikely(path->pmtud.strikes > 0))
			pmtud_on_delivery(&path->pmtud, newest.len_bytes / newest.count);
		delivered(newest.desc, newest.len_bytes);
		slab_free(&pool->slab, sent, sizeof(*sent));
	}
	if (unlikely(!STAILQ_EMPTY(&missing))) {
		STAILQ_CONCAT(&missing, &path->sent);
		STAILQ_CONCAT(&path->sent, &missing);
	}
	if (count == 0)
		return 0;
	pool->packet_count -= count;
	path->capacity.in_flight_bytes -= len_bytes + count * PACKET_OVERHEAD_BYTES;
	path_land(path, count);
	path->delivered_packets += count;

	const bool timed = newest.number + newest.count - 1 == ack->largest &&
			   path_sample(path, ack, newest.sent_ns, newest.is_lazy);
	const unsigned int news =
		path->congestion.fixed ? 0 : path_signal(path, ack, count, newest.sent_ns, timed);

	path_update_room(path);
	return PATH_DELIVERED | news;
}

static void path_end_silence(struct path *path)
{
	if (path->probe_count >= ECN_PROBES && !path->ecn_off)
		path->ecn_delivered = path->delivered_packets;
	path->probe_count = 0;
	path_update_room(path);
}

static unsigned int path_ack_controls(struct path *path, const struct ack *ack)
{
	if (!ack_covers(ack, path->controls_first) && !ack_covers(ack, path->controls_last))
		return path->controls_last < ack->largest ? PATH_CONTROLS_LOST : 0;
	if (ack->largest == path->controls_first)
		path_sample(path, ack, path->controls_ns, false);
	path->controls_in_flight = false;
	return PATH_CONTROLS_DELIVERED;
}

/* Look for packets that were taken for lost, and have arrived after all. */
OUT_OF_LINE static void path_ack_losses(struct path *path, struct ack ack)
{
	struct reordering *reordering = &path->reordering;

	reordering_expire(reordering, ack.now_ns);
	for (uint64_t left = reordering->watched; left != 0; left &= left - 1) {
		const uint32_t number = reordering->first + (uint32_t)__builtin_ctzll(left);

		if (ack_covers(&ack, path_widen(path, number))) {
			reordering_on_arrival(reordering, number);
			congestion_on_false_loss(&path->congestion);
			path_update_room(path);
		}
	}
}

static uint64_t path_reorder_wait_ns(const struct path *path)
{
	return min_u64(rtt_reorder_wait_ns(&path->rtt) << path->reordering.doublings,
		       path->rtt.smoothed_ns + MAX_EXTRA_REORDER_NS);
}

/* If the first packet in flight has been overtaken, start the wait that ends in its loss. */
static unsigned int path_suspect(struct path *path, uint64_t now_ns)
{
	const struct sent_packet *first = STAILQ_FIRST(&path->sent);

	if (likely(first == NULL || first->number >= path->largest_acked)) {
		path->loss_ns = NEVER;
	} else if (path->loss_ns == NEVER) {
		path->suspect_below = path->largest_acked;
		path->loss_ns = now_ns + path_reorder_wait_ns(path);
		return PATH_TIMER;
	}
	return 0;
}

unsigned int path_on_ack(struct path *path, const struct packet *packet, uint32_t waited_ns,
			 uint64_t now_ns,
			 void (*delivered)(struct tx_desc *desc, uint32_t len_bytes))
{
	const uint64_t largest = path_widen(path, packet->header.ack);
	const struct ack ack = { packet, largest, largest + 1 - packet->header.ack_run, now_ns,
				 waited_ns };

	path->largest_acked = max_u64(path->largest_acked, largest);

	unsigned int news = path_ack_chunks(path, &ack, delivered);

	if (unlikely(path->reordering.watched != 0))
		path_ack_losses(path, ack);
	if (unlikely(path->controls_in_flight))
		news |= path_ack_controls(path, &ack);
	if (unlikely(path->probe_count > 0) &&
	    (news & (PATH_DELIVERED | PATH_CONTROLS_DELIVERED))) {
		path_end_silence(path);
		news |= PATH_TIMER;
	}
	if (unlikely(path->pmtud.probe_bytes != 0) && largest >= path->pmtud.probe_number) {
		pmtud_on_probe_result(&path->pmtud, ack_covers(&ack, path->pmtud.probe_number),
				      now_ns);
		path_update_mtu(path);
		news |= PATH_TIMER;
	}
	return news | path_suspect(path, now_ns);
}

/* ---- Time ---- */

static unsigned int path_declare_losses(struct path *path, uint64_t now_ns)
{
	const uint64_t watch_ns = 4 * (path->rtt.smoothed_ns + path_reorder_wait_ns(path));
	const uint32_t window_bytes = path->congestion.window_bytes;
	uint32_t lost_packets = 0;
	uint32_t largest_bytes = 0;
	struct sent_packet *sent;

	while ((sent = STAILQ_FIRST(&path->sent)) != NULL && sent->number < path->suspect_below) {
		STAILQ_REMOVE_HEAD(&path->sent, link);
		STAILQ_INSERT_TAIL(&path->lost, sent, link);
		path->capacity.in_flight_bytes -= sent_packet_bytes(sent);
		lost_packets++;
		if (sent->number < path->excused_below)
			continue;
		largest_bytes = max_u32(largest_bytes, sent->len_bytes);
		reordering_on_loss(&path->reordering, (uint32_t)sent->number, now_ns + watch_ns);
		if (!path->congestion.fixed)
			congestion_on_loss(&path->congestion, (uint32_t)sent->number,
					   (uint32_t)path->next_number);
	}
	path->loss_ns = NEVER;
	path_suspect(path, now_ns);
	if (lost_packets == 0)
		return 0;
	path_land(path, lost_packets);
	path_end_silence(path);
	if (path_shares_window(path))
		endpoint_window_on_congestion(&path->pool->window, path);
	pmtud_on_loss(&path->pmtud, largest_bytes);
	path_update_room(path);
	path_update_mtu(path);
	return PATH_LOST | (path->congestion.window_bytes < window_bytes ? PATH_CWND_CUT : 0);
}

/* While a probe is due, it is sending it that sets the timer. */
uint64_t path_silence_ns(const struct path *path)
{
	if (path->probe_due || (STAILQ_EMPTY(&path->sent) && !path->controls_in_flight))
		return NEVER;
	return path_probe_ns(path);
}

/* Silence has lasted. If it came with the first use of ECN since the last, go without that. */
static void path_doubt_ecn(struct path *path)
{
	const uint32_t delivered = path->delivered_packets - path->ecn_delivered;

	path->ecn_off = delivered == 0 || (path->ecn_off && delivered < ECN_OFF_PACKETS);
}

unsigned int path_expire(struct path *path, uint64_t now_ns)
{
	const unsigned int news = now_ns >= path->loss_ns ? path_declare_losses(path, now_ns) : 0;

	if (now_ns >= path->pmtud.probe_ns)
		pmtud_expire(&path->pmtud, now_ns);
	if (now_ns >= path_silence_ns(path)) {
		path->probe_due = true;
		path->probe_count += path->probe_count < MAX_PROBE_DOUBLINGS;
		if (path->probe_count == ECN_PROBES)
			path_doubt_ecn(path);
		path_update_room(path);
	}
	return news | PATH_TIMER;
}

uint64_t path_deadline_ns(const struct path *path)
{
	return min_u64(path->loss_ns, path->pmtud.probe_ns);
}

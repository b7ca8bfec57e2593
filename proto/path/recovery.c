/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

#define MAX_PROBE_DOUBLINGS 16

static_assert(sizeof(struct sent_packet) <= SLAB_MIN_PAYLOAD_BYTES, "one smallest block");

/* The packet numbers that a frame acknowledges: runs, from the highest down. */
struct ack_runs {
	uint32_t count;
	struct ack_run {
		uint32_t first;
		uint32_t len;
	} runs[1 + WIRE_MAX_ACK_RANGES];
};

void recovery_init(struct recovery *recovery, uint32_t first_number)
{
	*recovery = (struct recovery){
		.next_number = first_number,
		.largest_acked = first_number - 1,
		.loss_ns = NEVER,
	};
	STAILQ_INIT(&recovery->sent);
	STAILQ_INIT(&recovery->lost);
	pmtud_init(&recovery->path);
}

static uint32_t flight_bytes(const struct sent_packet *flight)
{
	return flight->len_bytes + flight->packet_count * PACKET_OVERHEAD_BYTES;
}

static void flight_free(struct conn *conn, struct sent_packet *flight)
{
	conn->engine->bundled_count -= flight->packet_count - 1;
	slab_free(&conn->engine->flights, flight, sizeof(*flight));
}

static uint64_t recovery_probe_ns(const struct recovery *recovery)
{
	const uint64_t wait_ns = rtt_probe_wait_ns(&recovery->rtt) << recovery->probe_count;

	return recovery->sent_ns + min_u64(wait_ns, RTT_MAX_PROBE_WAIT_NS);
}

static void recovery_expect_ack(struct conn *conn, uint64_t now_ns)
{
	conn->recovery.sent_ns = now_ns;
	conn_wake_by(conn, recovery_probe_ns(&conn->recovery));
}

void recovery_on_loads_sent(struct conn *conn, struct tx_desc *parcel, uint64_t offset,
			    uint32_t len_bytes, uint32_t packet_count, uint64_t now_ns)
{
	struct recovery *recovery = &conn->recovery;
	struct sent_packet *flight = slab_alloc(&conn->engine->flights, sizeof(*flight));

	flight->parcel = parcel;
	flight->offset = offset;
	flight->sent_ns = now_ns;
	flight->number = recovery->next_number;
	flight->len_bytes = len_bytes;
	flight->packet_count = packet_count;
	conn->engine->bundled_count += packet_count - 1;
	if (recovery->sent_ns != now_ns || STAILQ_EMPTY(&recovery->sent))
		recovery_expect_ack(conn, now_ns);
	STAILQ_INSERT_TAIL(&recovery->sent, flight, link);
	recovery->in_flight_bytes += flight_bytes(flight);
	recovery->in_flight_packets += packet_count;
	congestion_on_sent(&recovery->congestion, flight_bytes(flight), recovery->in_flight_bytes,
			   now_ns);
}

void recovery_on_control_sent(struct conn *conn, uint64_t now_ns)
{
	struct recovery *recovery = &conn->recovery;
	struct controls *controls = &recovery->controls;

	if (controls->due != 0) {
		controls->first_number = recovery->next_number;
		controls->first_ns = now_ns;
	}
	controls->last_number = recovery->next_number;
	controls->unacked |= controls->due;
	controls->due = 0;
	conn->counters->probes_sent += recovery->probe_due;
	recovery->probe_due = false;
	recovery_expect_ack(conn, now_ns);
}

void recovery_on_resent(struct conn *conn, uint32_t len_bytes)
{
	struct sent_packet *flight = STAILQ_FIRST(&conn->recovery.lost);

	flight->offset += len_bytes;
	flight->len_bytes -= len_bytes;
	if (flight->len_bytes == 0) {
		STAILQ_REMOVE_HEAD(&conn->recovery.lost, link);
		flight_free(conn, flight);
	}
}

static void ack_runs_read(struct ack_runs *acked, const struct packet *frame)
{
	uint32_t first = frame->header.ack + 1 - frame->header.ack_run;

	acked->runs[0] = (struct ack_run){ first, frame->header.ack_run };
	acked->count = 1;
	if (likely(!(frame->records & RECORD_BIT(RECORD_ACK))))
		return;
	for (const uint8_t *at = frame->ranges; acked->count <= frame->range_count;
	     at += RECORD_ACK_RANGE_BYTES) {
		const uint32_t len = load16(at + 2);

		first -= load16(at) + len;
		acked->runs[acked->count++] = (struct ack_run){ first, len };
	}
}

static bool ack_runs_contain(const struct ack_runs *acked, uint32_t number)
{
	const struct ack_run *run = acked->runs;

	while (unlikely(number - run->first >= run->len)) {
		if (++run == acked->runs + acked->count)
			return false;
	}
	return true;
}

/*
 * Time the largest packet that @frame acknowledges; the ack delay is that one's. Returns the round
 * trip less all the time that it may have spent in either host.
 */
static uint64_t recovery_sample(struct conn *conn, const struct packet *frame, uint64_t sent_ns,
				uint64_t now_ns)
{
	const struct engine *engine = conn->engine;
	const uint64_t peer_ns = (uint64_t)frame->header.ack_delay << WIRE_ACK_DELAY_SHIFT;

	/* A peer that was away so long tells us nothing against the network. */
	if (frame->header.ack_delay == WIRE_ACK_DELAY_UNKNOWN)
		return 0;
	rtt_sample(&conn->recovery.rtt, now_ns - sent_ns, peer_ns);
	return excess(now_ns - sent_ns, peer_ns + engine->rx_wait_ns + engine->tx_wait_ns);
}

static uint32_t recovery_new_marks(struct recovery *recovery, const struct packet *frame)
{
	const uint32_t before = recovery->congested_count;

	if (unlikely(frame->records & RECORD_BIT(RECORD_ACK)) &&
	    seq_before(before, frame->congested_count))
		recovery->congested_count = frame->congested_count;
	return recovery->congested_count - before;
}

/* Cut @bundle down to the frames at its start that @acked tells the same of. */
static void bundle_narrow(struct conn *conn, struct sent_packet *bundle,
			  const struct ack_runs *acked)
{
	const uint32_t into_run = bundle->number - acked->runs[0].first;
	const uint32_t count = into_run < acked->runs[0].len ? acked->runs[0].len - into_run : 1;

	if (count >= bundle->packet_count)
		return;

	struct sent_packet *rest = slab_alloc(&conn->engine->flights, sizeof(*rest));

	*rest = *bundle;
	bundle->len_bytes = bundle->len_bytes / bundle->packet_count * count;
	bundle->packet_count = count;
	rest->offset += bundle->len_bytes;
	rest->number += count;
	rest->len_bytes -= bundle->len_bytes;
	rest->packet_count -= count;
	conn->engine->bundled_count--;
	STAILQ_INSERT_AFTER(&conn->recovery.sent, bundle, rest, link);
}

static void recovery_ack_flights(struct conn *conn, const struct packet *frame,
				 const struct ack_runs *acked, uint64_t now_ns)
{
	struct recovery *recovery = &conn->recovery;
	struct congestion_signal signal = { .delay_ns = NEVER };
	struct sent_packet **at = &STAILQ_FIRST(&recovery->sent);

	while (*at != NULL && !seq_before(frame->header.ack, (*at)->number)) {
		struct sent_packet *flight = *at;

		if (flight->packet_count > 1)
			bundle_narrow(conn, flight, acked);
		if (unlikely(!ack_runs_contain(acked, flight->number))) {
			at = &STAILQ_NEXT(flight, link);
			continue;
		}
		if (flight->number + flight->packet_count - 1 == frame->header.ack)
			signal.delay_ns = recovery_sample(conn, frame, flight->sent_ns, now_ns);
		signal.sent_ns = flight->sent_ns;
		signal.acked_packets += flight->packet_count;
		flight->parcel->acked_bytes += max_u32(flight->len_bytes, 1);
		recovery->in_flight_bytes -= flight_bytes(flight);
		pmtud_on_delivery(&recovery->path, flight->len_bytes / flight->packet_count);
		*at = STAILQ_NEXT(flight, link);
		flight_free(conn, flight);
	}
	if (*at == NULL)
		recovery->sent.stqh_last = at;
	if (signal.acked_packets == 0)
		return;

	const uint32_t window_bytes = recovery->congestion.window_bytes;

	recovery->in_flight_packets -= signal.acked_packets;
	recovery->probe_count = 0;
	signal.marked_packets = recovery_new_marks(recovery, frame);
	signal.base_ns = recovery->rtt.min_ns;
	congestion_on_ack(&recovery->congestion, &signal, now_ns);
	if (unlikely(recovery->congestion.window_bytes < window_bytes))
		tx_credit_on_congestion(conn);
	sendq_retire(conn);
	if (conn_has_loads(conn))
		conn_send_soon(conn);
}

/* The path's state has changed: send its next probe, or wait for the time of that. */
static void recovery_follow_path(struct conn *conn)
{
	if (conn->recovery.path.probe_due)
		conn_send_soon(conn);
	conn_wake_by(conn, conn->recovery.path.probe_ns);
}

static void recovery_ack_path(struct conn *conn, const struct packet *frame,
			      const struct ack_runs *acked, uint64_t now_ns)
{
	struct pmtud *path = &conn->recovery.path;

	if (seq_before(frame->header.ack, path->probe_number))
		return;
	pmtud_on_probe_result(path, ack_runs_contain(acked, path->probe_number), now_ns);
	recovery_follow_path(conn);
}

static void recovery_ack_controls(struct conn *conn, const struct packet *frame,
				  const struct ack_runs *acked, uint64_t now_ns)
{
	struct recovery *recovery = &conn->recovery;
	struct controls *controls = &recovery->controls;

	if (ack_runs_contain(acked, controls->first_number) ||
	    ack_runs_contain(acked, controls->last_number)) {
		if (frame->header.ack == controls->first_number)
			recovery_sample(conn, frame, controls->first_ns, now_ns);
		controls->unacked = 0;
		recovery->probe_count = 0;
	} else if (seq_before(controls->last_number, frame->header.ack)) {
		controls->due |= controls->unacked;
		conn_send_soon(conn);
	}
}

/* If the first flight has been overtaken, start the wait that ends in its loss. */
static void recovery_suspect(struct conn *conn, uint64_t now_ns)
{
	struct recovery *recovery = &conn->recovery;
	const struct sent_packet *first = STAILQ_FIRST(&recovery->sent);

	if (likely(first == NULL || !seq_before(first->number, recovery->largest_acked))) {
		recovery->loss_ns = NEVER;
	} else if (recovery->loss_ns == NEVER) {
		recovery->suspect_below = recovery->largest_acked;
		recovery->loss_ns = now_ns + rtt_reorder_wait_ns(&recovery->rtt);
		conn_wake_by(conn, recovery->loss_ns);
	}
}

bool recovery_on_ack(struct conn *conn, const struct packet *frame, uint64_t now_ns)
{
	struct recovery *recovery = &conn->recovery;
	struct ack_runs acked;

	if (unlikely(!seq_before(frame->header.ack, recovery->next_number)))
		return false;
	if (seq_before(recovery->largest_acked, frame->header.ack))
		recovery->largest_acked = frame->header.ack;
	else if (likely(!(frame->records & RECORD_BIT(RECORD_ACK))))
		return true;

	const bool backed_off = recovery->probe_count > 0;

	ack_runs_read(&acked, frame);
	recovery_ack_flights(conn, frame, &acked, now_ns);
	if (unlikely(recovery->controls.unacked != 0))
		recovery_ack_controls(conn, frame, &acked, now_ns);
	if (unlikely(recovery->path.probe_bytes != 0))
		recovery_ack_path(conn, frame, &acked, now_ns);
	recovery_suspect(conn, now_ns);
	if (unlikely(backed_off))
		conn_wake_by(conn, recovery_probe_ns(recovery));
	return true;
}

OUT_OF_LINE FLATTEN static void recovery_read_header(struct conn *conn, uint64_t acks,
						     uint64_t now_ns)
{
	const struct packet frame = { .header = wire_parse_header(
					      &(struct header_words){ .acks = acks }) };
	recovery_on_ack(conn, &frame, now_ns);
}

/* Whether all that an ack could do is to free one message, for which nobody waits. */
static inline bool recovery_can_wait(const struct conn *conn)
{
	const struct tx_desc *first = STAILQ_FIRST(&conn->sendq.parcels);

	return conn->recovery.in_flight_packets == 1 && first != NULL &&
	       STAILQ_NEXT(first, link) == NULL && first->kind == DESC_COPIED &&
	       STAILQ_EMPTY(&first->completions) && !conn_has_loads(conn) &&
	       !conn->tx_credit.watched && !conn->recovery.congestion.cwnd_low &&
	       recovery_room_bytes(&conn->recovery) > 0;
}

bool recovery_on_header(struct conn *conn, uint64_t acks, bool may_wait, uint64_t now_ns)
{
	const uint32_t ack = (uint32_t)acks;

	if (unlikely(!seq_before(ack, conn->recovery.next_number)))
		return false;
	if (!seq_before(conn->recovery.largest_acked, ack))
		return true;
	if (may_wait && recovery_can_wait(conn))
		conn->engine->unread_ack = (struct unread_ack){ conn, acks, now_ns };
	else
		recovery_read_header(conn, acks, now_ns);
	return true;
}

void recovery_catch_up(struct engine *engine)
{
	struct unread_ack *unread = &engine->unread_ack;
	struct conn *conn = unread->conn;

	if (conn == NULL)
		return;
	unread->conn = NULL;
	recovery_read_header(conn, unread->acks, unread->at_ns);
}

static void recovery_declare_losses(struct conn *conn, uint64_t now_ns)
{
	struct recovery *recovery = &conn->recovery;
	uint32_t lost_packets = 0;
	uint32_t largest_bytes = 0;
	struct sent_packet *flight;

	while ((flight = STAILQ_FIRST(&recovery->sent)) != NULL &&
	       seq_before(flight->number, recovery->suspect_below)) {
		STAILQ_REMOVE_HEAD(&recovery->sent, link);
		STAILQ_INSERT_TAIL(&recovery->lost, flight, link);
		recovery->in_flight_bytes -= flight_bytes(flight);
		largest_bytes = max_u32(largest_bytes, flight->len_bytes);
		lost_packets++;
	}
	recovery->loss_ns = NEVER;
	recovery_suspect(conn, now_ns);
	if (lost_packets == 0)
		return;
	recovery->in_flight_packets -= lost_packets;
	recovery->probe_count = 0;
	congestion_on_loss(&recovery->congestion, lost_packets);
	pmtud_on_loss(&recovery->path, largest_bytes);
	conn_credit_changed(conn);
	conn_send_soon(conn);
}

uint64_t recovery_expire(struct conn *conn, uint64_t now_ns)
{
	struct recovery *recovery = &conn->recovery;

	if (now_ns >= recovery->loss_ns)
		recovery_declare_losses(conn, now_ns);
	if (now_ns >= recovery->path.probe_ns)
		pmtud_expire(&recovery->path, now_ns);
	recovery_follow_path(conn);
	/* Pacing may have held a load back until now. Its turn sets the timer again if need be. */
	if (conn_has_loads(conn) && recovery->congestion.resume_ns != 0)
		conn_send_soon(conn);

	if (recovery->probe_due ||
	    (STAILQ_EMPTY(&recovery->sent) && recovery->controls.unacked == 0))
		return recovery->loss_ns;
	if (now_ns < recovery_probe_ns(recovery))
		return min_u64(recovery->loss_ns, recovery_probe_ns(recovery));

	/* Sending the probe sets the next timer. */
	recovery->probe_due = true;
	recovery->probe_count += recovery->probe_count < MAX_PROBE_DOUBLINGS;
	conn_send_soon(conn);
	return recovery->loss_ns;
}

void recovery_end(struct conn *conn)
{
	struct recovery *recovery = &conn->recovery;

	STAILQ_CONCAT(&recovery->sent, &recovery->lost);
	while (!STAILQ_EMPTY(&recovery->sent)) {
		struct sent_packet *flight = STAILQ_FIRST(&recovery->sent);

		STAILQ_REMOVE_HEAD(&recovery->sent, link);
		flight_free(conn, flight);
	}
	recovery->in_flight_bytes = 0;
	recovery->in_flight_packets = 0;
	pmtud_init(&recovery->path);
	recovery->controls = (struct controls){ 0 };
	recovery->probe_due = false;
}

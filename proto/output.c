/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses and builds a connection's next frame, of whatever kind. */
#include "proto/framing.h"

/* How many frames of new parcels may pass a long stream before it has one. */
#define LONG_STREAM_PASSES 3

/* The next piece of a parcel to send. */
struct piece {
	struct tx_desc *parcel;
	uint64_t offset;
	uint64_t len_bytes; /* zero for an announcement */
	bool resend;
};

COLD static size_t conn_build_handshake(struct conn *conn, uint8_t *data)
{
	const struct engine_config *config = &conn->engine->config;
	const struct opening *opening = &conn->opening;
	struct handshake hs = {
		.kind = conn->handshake_due,
		.version = WIRE_VERSION,
		.from_id = opening->id,
		.to_id = opening->peer_id,
	};

	if (hs.kind == HANDSHAKE_REFUSE) {
		hs.cause = conn->ending.cause;
		hs.reason = conn->ending.reason;
	} else {
		hs.datagram_bytes = (uint16_t)config->datagram_bytes;
		hs.first_number = opening->first_number;
		hs.max_message_bytes = config->max_message_bytes;
		hs.credit = conn->window.opening;
		hs.jitter_ns = config->jitter_ns;
		hs.rx_slots = (uint16_t)config->rx_slots;
		hs.data_len = opening->own.len;
		memcpy(hs.data, opening->own.data, opening->own.len);
	}
	if (hs.kind == HANDSHAKE_HELLO)
		hs.cookie = opening->cookie;
	conn->handshake_due = 0;
	return handshake_write(data, &hs);
}

/* Write the header and any news of holes. */
static inline uint8_t *conn_begin_frame(struct conn *conn, uint8_t *data, uint64_t now_ns)
{
	const struct packet_header header = conn_next_header(conn, now_ns);
	uint8_t *at = wire_put_header(data, conn->cid_out, &header);

	return unlikely(conn->acks.repeats > 0) ? acks_put_record(&conn->acks, at) : at;
}

static inline size_t conn_end_frame(struct conn *conn, const uint8_t *data, const uint8_t *end)
{
	conn_count_frames(conn, 1, (size_t)(end - data));
	return (size_t)(end - data);
}

static size_t conn_build_ack(struct conn *conn, uint8_t *data, uint64_t now_ns)
{
	uint8_t *at = conn_begin_frame(conn, data, now_ns);

	if (unlikely(now_ns < conn->engine->incast_until_ns))
		at = store8(at, RECORD_CROWD);
	conn->counters->bare_acks_sent++;
	return conn_end_frame(conn, data, at);
}

static uint8_t *conn_put_close(const struct conn *conn, uint8_t *at, enum close_cause cause)
{
	return store32(store8(store8(at, RECORD_CLOSE), (uint8_t)cause), conn->ending.reason);
}

OUT_OF_LINE static size_t conn_build_controls(struct conn *conn, uint8_t *data, uint64_t now_ns)
{
	uint8_t *at = store8(conn_begin_frame(conn, data, now_ns), RECORD_PING);

	if (conn_control_pending(conn, RECORD_RETURN)) {
		at = wire_put_credit(store8(at, RECORD_RETURN), conn->tx_credit.returned);
		at = wire_put_credit(at, conn->tx_credit.cap);
	}
	if (conn_control_pending(conn, RECORD_REQUEST))
		at = store8(at, RECORD_REQUEST);
	if (conn_control_pending(conn, RECORD_RECALL))
		at = wire_put_credit(store8(at, RECORD_RECALL), conn->window.recall);
	if (conn_control_pending(conn, RECORD_GRANT))
		at = bulk_put_grants(conn, at);
	if (conn_control_pending(conn, RECORD_CLOSE))
		at = conn_put_close(conn, at, CLOSE_DRAINED);
	recovery_on_control_sent(conn, now_ns);
	return conn_end_frame(conn, data, at);
}

COLD static size_t conn_build_path_probe(struct conn *conn, uint8_t *data, uint64_t now_ns)
{
	struct recovery *recovery = &conn->recovery;
	const size_t len = pmtud_on_probe_sent(&recovery->path, recovery->next_number,
					       now_ns + 2 * rtt_probe_wait_ns(&recovery->rtt)) -
			   conn->engine->config.trailer_bytes;
	/* It may well be lost, so it pays no ack that we owe. */
	const struct packet_header header = conn_peek_header(conn, now_ns);
	uint8_t *at = store8(wire_put_header(data, conn->cid_out, &header), RECORD_PING);

	memset(at, RECORD_PAD, len - (size_t)(at - data));
	conn_wake_by(conn, recovery->path.probe_ns);
	conn->counters->probes_sent++;
	return conn_end_frame(conn, data, data + len);
}

/* What a connection says while it is not open, or to finish opening. */
COLD static size_t conn_build_unopen(struct conn *conn, uint8_t *data, uint64_t now_ns)
{
	if (conn->state == CONN_OFFERED && conn_answered(conn))
		conn_accept(conn);
	if (conn->handshake_due != 0)
		return conn_build_handshake(conn, data);
	if (conn->state != CONN_ENDED || !conn->ack_due)
		return 0;

	uint8_t *at = conn_begin_frame(conn, data, now_ns);

	return conn_end_frame(conn, data, conn_put_close(conn, at, conn->ending.cause));
}

/* Whether a load may leave now. An ack ends a wait for the window, and a timer one for the pace. */
static inline bool conn_may_send(struct conn *conn, uint64_t now_ns)
{
	const struct congestion *cc = &conn->recovery.congestion;

	if (likely(recovery_may_send(&conn->recovery, now_ns)))
		return true;
	if (cc->resume_ns > now_ns)
		conn_wake_by(conn, cc->resume_ns);
	return false;
}

/* New bulk data makes flights that no credit pays for, so it alone can run out of them. */
static bool conn_may_stream(const struct conn *conn)
{
	return !STAILQ_EMPTY(&conn->sendq.streaming) && STAILQ_EMPTY(&conn->recovery.lost) &&
	       (engine_flights(conn->engine) < SHARED_SENT_PACKETS ||
		conn->recovery.in_flight_bytes == 0);
}

/* A poll turns to it until this is false, so it must be false whenever no load can be built. */
bool conn_has_bulk_work(struct conn *conn, uint64_t now_ns)
{
	return (!STAILQ_EMPTY(&conn->recovery.lost) || conn_may_stream(conn)) &&
	       conn->state == CONN_OPEN && conn_may_send(conn, now_ns);
}

/* Whether the first stream goes now. Against new parcels it gets a share, so neither starves. */
static inline bool conn_streams_next(const struct conn *conn, const struct tx_ctx *turn)
{
	const bool its_turn =
		conn->sendq.unsent != NULL
			? conn->streams_passed >= (conn->has_short_stream ? 1 : LONG_STREAM_PASSES)
			: conn->has_short_stream || (turn->bulk && turn->budget > 0);

	return its_turn && conn_may_stream(conn);
}

/* Resends go first. */
static inline bool conn_choose_piece(struct conn *conn, const struct tx_ctx *turn,
				     struct piece *piece)
{
	const struct sent_packet *lost = STAILQ_FIRST(&conn->recovery.lost);
	struct tx_desc *parcel = conn->sendq.unsent;

	if (!conn_has_loads(conn) || !conn_may_send(conn, turn->now_ns))
		return false;
	if (unlikely(lost != NULL) && turn->budget > 0) {
		*piece = (struct piece){ lost->parcel, lost->offset, lost->len_bytes, true };
		return true;
	}
	if (conn_streams_next(conn, turn)) {
		parcel = STAILQ_FIRST(&conn->sendq.streaming);
	} else if (parcel == NULL) {
		return false;
	} else if (tx_desc_is_rndv(parcel)) {
		*piece = (struct piece){ .parcel = parcel };
		return true;
	}
	*piece = (struct piece){ parcel, parcel->cut_bytes, parcel->total_bytes - parcel->cut_bytes,
				 false };
	return true;
}

/* Describe as much of @piece as fits in @room_bytes. */
static inline struct chunk piece_cut(const struct piece *piece, uint32_t room_bytes)
{
	const struct tx_desc *parcel = piece->parcel;
	struct chunk chunk = {
		.type = RECORD_PARCEL,
		.opcode = parcel->opcode,
		.count = parcel->count,
		.seq = parcel->seq,
		.total_bytes = parcel->total_bytes,
		.offset = piece->offset,
		.len_bytes = (uint32_t)piece->len_bytes,
	};

	if (tx_desc_is_rndv(parcel) && piece->len_bytes == 0) {
		chunk.type = RECORD_ANNOUNCE;
		chunk.total_bytes = parcel->message_bytes;
		chunk.imm = parcel->imm;
	} else if (tx_desc_is_rndv(parcel)) {
		chunk.type = RECORD_BULK;
		chunk.opcode = parcel_stream_form(parcel);
		chunk.len_bytes =
			(uint32_t)min_u64(piece->len_bytes, room_bytes - RECORD_BULK_BYTES);
	} else if (parcel->kind == DESC_RUN) {
		chunk.count = 1;
		chunk.seq += (uint32_t)(piece->offset / parcel->entry_bytes);
		chunk.len_bytes = parcel->entry_bytes;
	} else if (unlikely(piece->len_bytes != parcel->total_bytes ||
			    piece->len_bytes + RECORD_PARCEL_BYTES > room_bytes)) {
		chunk.type = RECORD_FRAGMENT;
		chunk.len_bytes = min_u32(chunk.len_bytes, room_bytes - RECORD_FRAGMENT_BYTES);
	}
	return chunk;
}

/* The packet numbered recovery.next_number covers @len_bytes of @piece. */
static inline void conn_book_piece(struct conn *conn, struct tx_ctx *turn,
				   const struct piece *piece, uint32_t len_bytes)
{
	recovery_on_loads_sent(conn, piece->parcel, piece->offset, len_bytes, 1, turn->now_ns);
	if (unlikely(piece->resend)) {
		turn->budget--;
		recovery_on_resent(conn, len_bytes);
		conn->counters->retransmits++;
		return;
	}
	if (tx_desc_is_rndv(piece->parcel) && len_bytes > 0) {
		turn->budget -= turn->budget > 0 && !conn->has_short_stream;
		conn->streams_passed = 0;
	} else if (!STAILQ_EMPTY(&conn->sendq.streaming)) {
		conn->streams_passed += conn->streams_passed < LONG_STREAM_PASSES;
	}
	sendq_on_departure(conn, piece->parcel, len_bytes);
	conn->counters->data_frames_sent++;
}

/* A result stands in for the whole of a lost piece of a reply, or else for its one last byte. */
OUT_OF_LINE static size_t conn_build_result(struct conn *conn, uint8_t *data, struct tx_ctx *turn,
					    struct piece piece, bool refused)
{
	const struct chunk chunk = {
		.type = RECORD_RESULT,
		.urgent = conn_needs_acks(conn, 1, 1),
		.seq = piece.parcel->seq,
		.refused = refused,
	};
	const uint8_t *end = wire_put_chunk(conn_begin_frame(conn, data, turn->now_ns), &chunk);

	conn_book_piece(conn, turn, &piece, piece.resend ? (uint32_t)piece.len_bytes : 1);
	return conn_end_frame(conn, data, end);
}

static inline size_t conn_build_load(struct conn *conn, uint8_t *data, struct tx_ctx *turn,
				     const struct piece *piece)
{
	const enum reply_content content =
		piece->parcel->kind == DESC_REPLY ? reply_content(piece->parcel) : REPLY_DATA;

	if (unlikely(content != REPLY_DATA))
		return conn_build_result(conn, data, turn, *piece, content == REPLY_REFUSED);

	const uint32_t room_bytes = conn->packet_bytes - WIRE_HEADER_BYTES;
	const uint32_t ack_bytes = acks_record_bytes(&conn->acks);
	struct chunk chunk = piece_cut(piece, room_bytes - ack_bytes);

	/* Rather than cut one frame's worth in two, send the news of holes ahead of it. */
	if (unlikely(ack_bytes > 0) && chunk.len_bytes < piece->len_bytes &&
	    piece_cut(piece, room_bytes).len_bytes == piece->len_bytes)
		return conn_build_ack(conn, data, turn->now_ns);
	chunk.cwnd_low = conn->recovery.congestion.cwnd_low;
	chunk.urgent = piece->resend || conn_needs_acks(conn, 1, chunk.len_bytes) ||
		       (chunk.offset + chunk.len_bytes == chunk.total_bytes &&
			parcel_is_awaited(piece->parcel));

	uint8_t *at = wire_put_chunk(conn_begin_frame(conn, data, turn->now_ns), &chunk);

	if (chunk.type == RECORD_ANNOUNCE)
		at = op_hdr_put(at, chunk.opcode, &piece->parcel->op_hdr);
	else
		tx_desc_read(piece->parcel, at, chunk.offset, chunk.len_bytes);
	conn_book_piece(conn, turn, piece, chunk.len_bytes);
	return conn_end_frame(conn, data, at + chunk.len_bytes);
}

/* Whether its turn for bulk data comes next, so that an ack can ride on that. */
static bool conn_streams_soon(struct conn *conn, const struct tx_ctx *turn)
{
	return !turn->bulk && turn->budget > 0 && list_empty(&conn->engine->bulk_ready) &&
	       conn_has_bulk_work(conn, turn->now_ns);
}

OUT_OF_LINE size_t conn_build(struct conn *conn, uint8_t *data, struct tx_ctx *turn)
{
	struct piece piece;

	if (unlikely(conn->state != CONN_OPEN || conn->handshake_due != 0))
		return conn_build_unopen(conn, data, turn->now_ns);
	if (unlikely(conn->recovery.controls.due != 0 || conn->recovery.probe_due))
		return conn_build_controls(conn, data, turn->now_ns);
	if (unlikely(conn->recovery.path.probe_due))
		return conn_build_path_probe(conn, data, turn->now_ns);
	if (conn_choose_piece(conn, turn, &piece))
		return conn_build_load(conn, data, turn, &piece);
	return conn->ack_due && !conn_streams_soon(conn, turn)
		       ? conn_build_ack(conn, data, turn->now_ns)
		       : 0;
}

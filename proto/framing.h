/* SPDX-License-Identifier: BSD-3-Clause */
/* What all the ways of building a frame share. Every frame carries acks and credit. */
#ifndef SLUICE_PROTO_FRAMING_H
#define SLUICE_PROTO_FRAMING_H

#include "proto/conn.h"

static inline struct packet_header conn_peek_header(const struct conn *conn, uint64_t now_ns)
{
	struct packet_header header = {
		.number = conn->recovery.next_number,
		.signals = conn->engine->signals,
		.limit = conn->window.limit,
	};

	acks_fill_header(&conn->acks, &header, now_ns);
	return header;
}

/* The next frame's header, which pays whatever ack we owe. */
static inline struct packet_header conn_next_header(struct conn *conn, uint64_t now_ns)
{
	conn->window.told = conn->window.limit;
	conn->ack_due = false;
	conn->ack_by_ns = NEVER;
	conn->unacked_packets = 0;
	return conn_peek_header(conn, now_ns);
}

/* @count frames have been built, of @len_bytes in all. */
static inline void conn_count_frames(struct conn *conn, uint32_t count, size_t len_bytes)
{
	conn->recovery.next_number += count;
	conn->counters->frames_sent += count;
	conn->counters->bytes_sent +=
		len_bytes + (size_t)count * conn->engine->config.trailer_bytes;
}

/*
 * An offer's or a put's data finds its transfer by number alone. A get's is numbered by the peer.
 */
static inline uint8_t parcel_stream_form(const struct tx_desc *parcel)
{
	return parcel->kind == DESC_REPLY ? OP_GET : OP_PLAIN;
}

/* Whether, with @count more frames of @len_bytes in all in flight, a delayed ack could stall us. */
static inline bool conn_needs_acks(const struct conn *conn, uint32_t count, uint32_t len_bytes)
{
	const struct recovery *recovery = &conn->recovery;

	return 2 * (recovery->in_flight_bytes + len_bytes) >= recovery->congestion.window_bytes ||
	       2 * (recovery->in_flight_packets + count - 1) >=
		       recovery->congestion.window_packets ||
	       tx_credit_tight(conn);
}

/* Whether the application waits for the ack of the end of @parcel. A reply acknowledges too. */
static inline bool parcel_is_awaited(const struct tx_desc *parcel)
{
	return parcel->kind == DESC_RNDV_TAGGED ||
	       (!STAILQ_EMPTY(&parcel->completions) && !opcode_is_rma(parcel->opcode));
}

/* Whether a frame now would need no record beside its load. */
static inline bool conn_is_usual(const struct conn *conn)
{
	const struct recovery *recovery = &conn->recovery;

	static_assert(CONN_OPEN == 0, "the usual values test as one");
	return (conn->state | conn->handshake_due | recovery->controls.due | recovery->probe_due |
		recovery->path.probe_due | conn->acks.repeats | conn->has_short_stream) == 0 &&
	       STAILQ_EMPTY(&recovery->lost);
}

#endif

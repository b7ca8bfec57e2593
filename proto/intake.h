/* SPDX-License-Identifier: BSD-3-Clause */
/* What both ways of taking in a frame share: alone, in input.c, and in a row, in run.c. */
#ifndef SLUICE_PROTO_INTAKE_H
#define SLUICE_PROTO_INTAKE_H

#include "proto/conn.h"

/* A stream is acknowledged at least this often. On a link made of memory, no window needs news. */
#define ACK_EVERY_FRAMES       16
#define ACK_EVERY_FRAMES_FIXED 128

static inline enum verdict conn_route_load(struct conn *conn, const struct chunk *chunk,
					   uint64_t now_ns)
{
	if (chunk->type == RECORD_RESULT || (chunk->type == RECORD_BULK && chunk->opcode == OP_GET))
		return access_on_answer(conn, chunk);
	return chunk->type == RECORD_BULK ? bulk_on_data(conn, chunk)
					  : recvq_on_load(conn, chunk, now_ns);
}

/* The signals come with the limit, so no credit is ever spent under an older one. */
static inline void conn_on_limit(struct conn *conn, const struct packet_header *header)
{
	if (credit_equal(conn->tx_credit.limit, header->limit) &&
	    conn->peer_signals == header->signals)
		return;
	conn->tx_credit.limit = credit_latest(conn->tx_credit.limit, header->limit);
	conn->peer_signals = header->signals;
	conn_credit_changed(conn);
}

/* @count more loads have come. */
static inline void conn_owe_ack(struct conn *conn, uint32_t count, bool urgent)
{
	conn->unacked_packets += (uint16_t)count;
	if (urgent ||
	    conn->unacked_packets >=
		    (conn->recovery.congestion.fixed ? ACK_EVERY_FRAMES_FIXED : ACK_EVERY_FRAMES))
		conn_send_ack(conn);
	else
		conn_delay_ack(conn);
}

static inline void conn_count_received(struct conn *conn, uint32_t count, size_t len_bytes)
{
	conn->heard_ns = conn->engine->polled_ns;
	conn->counters->frames_received += count;
	conn->counters->bytes_received +=
		len_bytes + (size_t)count * conn->engine->config.trailer_bytes;
}

/* Take in one frame of whatever kind. */
enum verdict conn_receive_any(struct conn *conn, const struct received *received, uint64_t now_ns);

#endif

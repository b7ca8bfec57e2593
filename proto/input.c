/* SPDX-License-Identifier: BSD-3-Clause */
/* What a connection does with a frame. */
#include "proto/intake.h"

#define RECORDS_NEEDING_ACK                                                                        \
	(~(RECORD_BIT(RECORD_ACK) | RECORD_BIT(RECORD_PAD) | RECORD_BIT(RECORD_CROWD)))

#define CROWD_MEMORY_NS MS_NS

static bool frame_has(const struct packet *frame, enum record type)
{
	return frame->records & RECORD_BIT(type);
}

static bool frame_is_final(const struct packet *frame)
{
	return frame_has(frame, RECORD_CLOSE) && frame->close_cause != CLOSE_DRAINED;
}

OUT_OF_LINE static enum verdict conn_on_controls(struct conn *conn, const struct packet *frame)
{
	if (frame_is_final(frame)) {
		conn_on_close(conn, frame->close_cause, frame->close_reason);
		return VERDICT_CLOSED;
	}
	if (frame_has(frame, RECORD_RETURN) && !rx_credit_on_return(conn, frame))
		return VERDICT_VIOLATION;
	if (frame_has(frame, RECORD_REQUEST))
		rx_credit_on_request(conn);
	if (frame_has(frame, RECORD_RECALL)) {
		conn->tx_credit.recalled = credit_latest(conn->tx_credit.recalled, frame->recall);
		conn_review_soon(conn);
	}
	if (frame_has(frame, RECORD_GRANT)) {
		for (size_t i = 0; i < frame->grant_count; i++)
			sendq_on_grant(conn, load32(frame->grants + i * sizeof(uint32_t)));
	}
	if (frame_has(frame, RECORD_CLOSE)) {
		if (!conn->draining)
			conn->ending.reason = frame->close_reason;
		conn->ending.peer_drained = true;
		conn_review_soon(conn);
	}
	conn_send_ack(conn);
	return VERDICT_TAKEN;
}

static enum verdict conn_on_load(struct conn *conn, const struct chunk *chunk, enum packet_age age,
				 uint64_t now_ns)
{
	const enum verdict verdict = conn_route_load(conn, chunk, now_ns);

	if (unlikely(chunk->cwnd_low) && conn->engine->last_cwnd_low != conn) {
		if (conn->engine->last_cwnd_low != NULL)
			conn->engine->incast_until_ns = now_ns + CROWD_MEMORY_NS;
		conn->engine->last_cwnd_low = conn;
	}
	conn_owe_ack(conn, 1, chunk->urgent || age != PACKET_NEXT);
	return verdict;
}

static enum verdict conn_on_frame(struct conn *conn, const struct packet *frame,
				  enum packet_age age, uint64_t now_ns)
{
	if (unlikely(frame_has(frame, RECORD_CROWD)))
		congestion_on_incast(&conn->recovery.congestion);
	if (unlikely(!recovery_on_ack(conn, frame, now_ns)))
		return VERDICT_VIOLATION;
	if (likely(age != PACKET_LATE))
		conn_on_limit(conn, &frame->header);
	if (unlikely(frame->records & RECORDS_NEEDING_ACK)) {
		const enum verdict verdict = conn_on_controls(conn, frame);

		if (verdict != VERDICT_TAKEN)
			return verdict;
	}
	if (frame->chunk.type == RECORD_PAD)
		return VERDICT_TAKEN;
	return conn_on_load(conn, &frame->chunk, age, now_ns);
}

/* The peer has not heard our last word, or has had one of its own. */
COLD static enum verdict conn_receive_ended(struct conn *conn, const struct packet *frame)
{
	if (conn_lingering(conn) && !frame_is_final(frame)) {
		conn->ack_due = true;
		conn_send_soon(conn);
		return VERDICT_DUPLICATE;
	}
	conn_on_close(conn, CLOSE_DONE, 0);
	return VERDICT_CLOSED;
}

OUT_OF_LINE enum verdict conn_receive_any(struct conn *conn, const struct received *received,
					  uint64_t now_ns)
{
	struct packet frame;

	if (unlikely(!wire_parse(received->data, received->len_bytes, &frame)))
		return VERDICT_MALFORMED;
	if (unlikely(conn->state == CONN_ENDED))
		return conn_receive_ended(conn, &frame);

	const enum packet_age age = acks_classify(&conn->acks, frame.header.number);

	if (unlikely(age == PACKET_DUPLICATE))
		return VERDICT_DUPLICATE;
	if (unlikely(received->congested))
		acks_record_congested(&conn->acks);
	conn_count_received(conn, 1, received->len_bytes);

	const enum verdict verdict = conn_on_frame(conn, &frame, age, now_ns);

	if (likely(verdict == VERDICT_TAKEN || verdict == VERDICT_DUPLICATE))
		acks_record(&conn->acks, frame.header.number, now_ns - conn->engine->rx_wait_ns);
	return verdict;
}

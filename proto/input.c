/* SPDX-License-Identifier: BSD-3-Clause */
/* What a connection does with a frame. */
#include "proto/intake.h"

#define RECORDS_NEEDING_ACK                                                                        \
	(~(RECORD_BIT(RECORD_ACK) | RECORD_BIT(RECORD_PAD) | RECORD_BIT(RECORD_CROWD)))

#define CROWD_MEMORY_NS MS_NS

static bool frame_has(const struct frame *frame, enum record type)
{
	return frame->records & RECORD_BIT(type);
}

static bool frame_is_final(const struct frame *frame)
{
	return frame_has(frame, RECORD_CLOSE) && frame->close_cause != CLOSE_DRAINED;
}

OUT_OF_LINE static enum verdict conn_on_controls(struct conn *conn, const struct frame *frame)
{
	if (frame_is_final(frame)) {
		conn_on_close(conn, frame->close_cause, frame->close_reason);
		return VERDICT_CLOSED;
	}
	if (frame_has(frame, RECORD_RETURN) && !window_on_return(conn, frame))
		return VERDICT_VIOLATION;
	if (frame_has(frame, RECORD_REQUEST))
		window_on_request(conn);
	if (frame_has(frame, RECORD_RECALL)) {
		conn->allowance.recalled = credit_latest(conn->allowance.recalled, frame->recall);
		conn_review_soon(conn);
	}
	if (frame_has(frame, RECORD_GRANT)) {
		for (size_t i = 0; i < frame->grant_count; i++)
			outbox_on_grant(conn, load32(frame->grants + i * sizeof(uint32_t)));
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

static enum verdict conn_on_load(struct conn *conn, const struct load *load, enum packet_age age,
				 uint64_t now_ns)
{
	const enum verdict verdict = conn_route_load(conn, load, now_ns);

	if (unlikely(load->squeezed) && conn->commons->last_squeezed != conn) {
		if (conn->commons->last_squeezed != NULL)
			conn->commons->crowded_until_ns = now_ns + CROWD_MEMORY_NS;
		conn->commons->last_squeezed = conn;
	}
	conn_owe_ack(conn, 1, load->urgent || age != PACKET_NEXT);
	return verdict;
}

static enum verdict conn_on_frame(struct conn *conn, const struct frame *frame, enum packet_age age,
				  uint64_t now_ns)
{
	if (unlikely(frame_has(frame, RECORD_CROWD)))
		congestion_on_crowd(&conn->recovery.congestion);
	if (unlikely(!recovery_on_ack(conn, frame, now_ns)))
		return VERDICT_VIOLATION;
	if (likely(age != PACKET_LATE))
		conn_on_limit(conn, &frame->header);
	if (unlikely(frame->records & RECORDS_NEEDING_ACK)) {
		const enum verdict verdict = conn_on_controls(conn, frame);

		if (verdict != VERDICT_TAKEN)
			return verdict;
	}
	if (frame->load.type == RECORD_PAD)
		return VERDICT_TAKEN;
	return conn_on_load(conn, &frame->load, age, now_ns);
}

/* The peer has not heard our last word, or has had one of its own. */
COLD static enum verdict conn_receive_ended(struct conn *conn, const struct frame *frame)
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
	struct frame frame;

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
		acks_record(&conn->acks, frame.header.number, now_ns - conn->commons->rx_wait_ns);
	return verdict;
}

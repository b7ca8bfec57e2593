/* SPDX-License-Identifier: BSD-3-Clause */
/* What a connection does with a frame. */
#include "proto/conn.h"

/* A stream is acknowledged at least this often. */
#define ACK_EVERY_FRAMES 16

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

static inline enum verdict conn_route_load(struct conn *conn, const struct load *load,
					   uint64_t now_ns)
{
	if (load->type == RECORD_RESULT || (load->type == RECORD_BULK && load->form == FORM_GET))
		return access_on_answer(conn, load);
	return load->type == RECORD_BULK ? bulk_on_data(conn, load)
					 : inbox_on_load(conn, load, now_ns);
}

/* The signals come with the limit, so no credit is ever spent under an older one. */
static inline void conn_on_limit(struct conn *conn, const struct frame_header *header)
{
	if (credit_equal(conn->allowance.limit, header->limit) &&
	    conn->peer_signals == header->signals)
		return;
	conn->allowance.limit = credit_latest(conn->allowance.limit, header->limit);
	conn->peer_signals = header->signals;
	conn_credit_changed(conn);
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
	if (load->urgent || age != PACKET_NEXT || ++conn->unacked_frames >= ACK_EVERY_FRAMES)
		conn_send_ack(conn);
	else
		conn_delay_ack(conn);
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

static inline enum verdict conn_take_frame(struct conn *conn, const struct frame *frame, size_t len,
					   enum packet_age age, uint64_t now_ns)
{
	conn->heard_ns = conn->commons->attended_ns;
	conn->counters->frames_received++;
	conn->counters->bytes_received += len + conn->commons->config.trailer_bytes;

	const enum verdict verdict = conn_on_frame(conn, frame, age, now_ns);

	if (likely(verdict == VERDICT_TAKEN || verdict == VERDICT_DUPLICATE))
		acks_record(&conn->acks, frame->header.number, now_ns - conn->commons->rx_wait_ns);
	else if (verdict == VERDICT_VIOLATION)
		conn_on_violation(conn);
	return verdict;
}

OUT_OF_LINE static enum verdict conn_receive_any(struct conn *conn, const uint8_t *data, size_t len,
						 bool congested, uint64_t now_ns)
{
	struct frame frame;

	if (unlikely(!wire_parse(data, len, &frame)))
		return VERDICT_MALFORMED;
	if (unlikely(conn->state == CONN_ENDED))
		return conn_receive_ended(conn, &frame);

	const enum packet_age age = acks_classify(&conn->acks, frame.header.number);

	if (unlikely(age == PACKET_DUPLICATE))
		return VERDICT_DUPLICATE;
	if (unlikely(congested))
		acks_record_congested(&conn->acks);
	return conn_take_frame(conn, &frame, len, age, now_ns);
}

/* Both branches run the same code. In the first, the compiler drops what the usual frame lacks. */
enum verdict conn_receive(struct conn *conn, const uint8_t *data, size_t len, bool congested,
			  uint64_t now_ns)
{
	struct frame frame;

	if (likely(conn->state == CONN_OPEN && !congested && wire_parse_usual(data, len, &frame) &&
		   acks_is_next(&conn->acks, frame.header.number)))
		return conn_take_frame(conn, &frame, len, PACKET_NEXT, now_ns);
	return conn_receive_any(conn, data, len, congested, now_ns);
}

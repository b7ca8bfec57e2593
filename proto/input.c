/* SPDX-License-Identifier: BSD-3-Clause */
/* What a connection does with a frame. */
#include "proto/conn.h"

/* A stream is acknowledged at least this often. On a link made of memory, no window needs news. */
#define ACK_EVERY_FRAMES       16
#define ACK_EVERY_FRAMES_FIXED 128

#define RECORDS_NEEDING_ACK                                                                        \
	(~(RECORD_BIT(RECORD_ACK) | RECORD_BIT(RECORD_PAD) | RECORD_BIT(RECORD_CROWD)))

#define CROWD_MEMORY_NS MS_NS

/* A held message keeps the bytes of all that was merged with it. */
#define RUN_MAX_BODY_BYTES 1400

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

/* @count more loads have come. */
static inline void conn_owe_ack(struct conn *conn, uint32_t count, bool urgent)
{
	conn->unacked_frames += count;
	if (urgent ||
	    conn->unacked_frames >=
		    (conn->recovery.congestion.fixed ? ACK_EVERY_FRAMES_FIXED : ACK_EVERY_FRAMES))
		conn_send_ack(conn);
	else
		conn_delay_ack(conn);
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

static inline void conn_count_received(struct conn *conn, uint32_t count, size_t len_bytes)
{
	conn->heard_ns = conn->commons->attended_ns;
	conn->counters->frames_received += count;
	conn->counters->bytes_received +=
		len_bytes + (size_t)count * conn->commons->config.trailer_bytes;
}

OUT_OF_LINE static enum verdict conn_receive_any(struct conn *conn, const struct received *received,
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

/*
 * A run is what a convoy becomes: frames in order, with one type of load and no other record, whose
 * headers differ only in their numbers. The header is acted on once, and they are booked together.
 */
struct run {
	const struct received *frames;
	struct header_words header; /* the first's */
	uint32_t max_count;
	uint32_t count;
	size_t len_bytes;
	uint8_t type;
};

/* Whether the next frame belongs to @run. */
static inline bool run_continues(const struct run *run)
{
	const struct received *next = &run->frames[run->count];

	if (run->count == run->max_count || next->len_bytes <= USUAL_HEAD_BYTES || next->congested)
		return false;

	const struct header_words header = wire_load_words(next->data);

	return header.tag == run->header.tag && header.number == run->header.number + run->count &&
	       header.acks == run->header.acks && header.limit == run->header.limit &&
	       next->data[WIRE_HEADER_BYTES] == run->type;
}

static inline void run_extend(struct run *run)
{
	run->len_bytes += run->frames[run->count++].len_bytes;
}

/* Plain parcels in order are merged, up to about what one frame could have brought. */
static inline enum verdict run_take_parcels(struct conn *conn, struct run *run,
					    const struct load *first, uint64_t now_ns)
{
	uint32_t message_count = first->count;
	uint32_t body_bytes = first->len_bytes;

	run_extend(run);
	while (run_continues(run)) {
		const struct received *next = &run->frames[run->count];
		const uint8_t *record = next->data + WIRE_HEADER_BYTES;
		const uint32_t merged_bytes = (uint32_t)align_up(body_bytes, ENTRY_ALIGN) +
					      next->len_bytes - USUAL_HEAD_BYTES;

		if (record[1] != first->count || load32(record + 2) != first->seq + run->count ||
		    message_count + first->count > WIRE_MAX_ENTRIES ||
		    merged_bytes > RUN_MAX_BODY_BYTES)
			break;
		message_count += first->count;
		body_bytes = merged_bytes;
		run_extend(run);
	}
	return inbox_on_run(conn, run->frames, run->count, message_count, body_bytes, now_ns);
}

static inline bool run_parse(const struct run *run, struct load *load)
{
	const struct received *frame = &run->frames[run->count];

	return wire_parse_load(run->type, frame->data + WIRE_HEADER_BYTES,
			       frame->len_bytes - WIRE_HEADER_BYTES, load);
}

/* The load of the first is good. One that is not taken ends the run. */
static inline enum verdict run_take_loads(struct conn *conn, struct run *run, struct load *load,
					  uint64_t now_ns)
{
	enum verdict verdict;

	do {
		verdict = conn_route_load(conn, load, now_ns);
		run_extend(run);
	} while (verdict == VERDICT_TAKEN && run_continues(run) && run_parse(run, load));
	return verdict;
}

/* Take in a run whose loads are of @type, apart from their urgency. */
static inline enum verdict conn_receive_run(struct conn *conn, struct run *run, uint8_t type,
					    uint64_t now_ns)
{
	struct load load;

	if (unlikely(!wire_parse_load(type, run->frames->data + WIRE_HEADER_BYTES,
				      run->frames->len_bytes - WIRE_HEADER_BYTES, &load))) {
		run->count = 1;
		return VERDICT_MALFORMED;
	}
	run->header = wire_load_words(run->frames->data);
	/* These two have been checked, and the memory may have changed since. */
	run->header.tag = conn->tag_in;
	run->header.number = (uint32_t)conn->acks.next;
	if (unlikely(!recovery_on_header(conn, run->header.acks,
					 run->max_count == 1 && load.type == RECORD_PARCEL,
					 now_ns))) {
		run->count = 1;
		return VERDICT_VIOLATION;
	}

	const struct frame_header header = wire_parse_header(&run->header);

	conn_on_limit(conn, &header);

	const enum verdict verdict = type == RECORD_PARCEL && inbox_expects(&conn->inbox, load.seq)
					     ? run_take_parcels(conn, run, &load, now_ns)
					     : run_take_loads(conn, run, &load, now_ns);
	const uint32_t taken =
		run->count - (verdict != VERDICT_TAKEN && verdict != VERDICT_DUPLICATE);

	conn_count_received(conn, run->count, run->len_bytes);
	conn_owe_ack(conn, run->count, run->type & RECORD_URGENT);
	if (likely(taken > 0))
		acks_record_run(&conn->acks, taken, now_ns - conn->commons->rx_wait_ns);
	return verdict;
}

/* The same code, compiled apart from the plain parcels' so that neither crowds the other. */
OUT_OF_LINE FLATTEN static enum verdict conn_receive_other_run(struct conn *conn,
							       const struct received *frames,
							       unsigned int *count,
							       uint8_t first_type, uint64_t now_ns)
{
	struct run run = { .frames = frames, .max_count = *count, .type = first_type };
	const uint8_t tagged = wire_load_type(RECORD_PARCEL, FORM_TAGGED);
	const uint8_t type = run.type & (uint8_t)~RECORD_URGENT;
	const enum verdict verdict = type == tagged ? conn_receive_run(conn, &run, tagged, now_ns)
						    : conn_receive_run(conn, &run, type, now_ns);

	*count = run.count;
	return verdict;
}

enum verdict conn_receive(struct conn *conn, const struct received *frames, unsigned int count,
			  unsigned int *used, uint64_t now_ns)
{
	const bool in_order = conn->state == CONN_OPEN && frames->len_bytes > USUAL_HEAD_BYTES &&
			      !frames->congested &&
			      acks_is_next(&conn->acks, load32(frames->data + WIRE_TAG_BYTES));
	struct run run = { .frames = frames,
			   .max_count = count,
			   .type = in_order ? load8(frames->data + WIRE_HEADER_BYTES)
					    : RECORD_PAD };
	enum verdict verdict;

	recovery_catch_up(conn->commons);
	if (likely((run.type & ~RECORD_URGENT) == RECORD_PARCEL)) {
		verdict = conn_receive_run(conn, &run, RECORD_PARCEL, now_ns);
		*used = run.count;
	} else if (run.type > RECORD_CROWD && !(run.type & RECORD_SQUEEZED)) {
		unsigned int other_count = count;

		verdict = conn_receive_other_run(conn, frames, &other_count, run.type, now_ns);
		*used = other_count;
	} else {
		verdict = conn_receive_any(conn, frames, now_ns);
		*used = 1;
	}
	if (unlikely(verdict == VERDICT_VIOLATION))
		conn_on_violation(conn);
	return verdict;
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A run is what a tx_burst becomes: frames in order, with one type of load and no other record,
 * whose headers differ only in their numbers. The header is acted on once, and they are booked
 * together.
 */
#include "proto/intake.h"

/* A held message keeps the bytes of all that was merged with it. */
#define RUN_MAX_BODY_BYTES 1400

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
					    const struct chunk *first, uint64_t now_ns)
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
	return recvq_on_run(conn, run->frames, run->count, message_count, body_bytes, now_ns);
}

static inline bool run_parse(const struct run *run, uint8_t type, struct chunk *chunk)
{
	const struct received *frame = &run->frames[run->count];

	return wire_parse_chunk(type, frame->data + WIRE_HEADER_BYTES,
				frame->len_bytes - WIRE_HEADER_BYTES, chunk);
}

/* The load of the first is good. One that is not taken ends the run. */
static inline enum verdict run_take_loads(struct conn *conn, struct run *run, uint8_t type,
					  struct chunk *chunk, uint64_t now_ns)
{
	const bool tagged = type == wire_chunk_type(RECORD_PARCEL, OP_TAGGED);
	enum verdict verdict;

	do {
		if (tagged && likely(recvq_expects(&conn->recvq, chunk->seq))) {
			verdict = recvq_on_labelled(conn, chunk, now_ns);
		} else {
			/* A copy may go out of line, so that the usual load stays in registers. */
			const struct chunk copy = *chunk;

			verdict = conn_route_load(conn, tagged ? &copy : chunk, now_ns);
		}
		run_extend(run);
	} while (verdict == VERDICT_TAKEN && run_continues(run) && run_parse(run, type, chunk));
	return verdict;
}

/* Take in a run whose loads are of @type, apart from their urgency. */
static inline enum verdict conn_receive_run(struct conn *conn, struct run *run, uint8_t type,
					    uint64_t now_ns)
{
	struct chunk chunk;

	if (unlikely(!run_parse(run, type, &chunk))) {
		run->count = 1;
		return VERDICT_MALFORMED;
	}
	run->header = wire_load_words(run->frames->data);
	/* These two have been checked, and the memory may have changed since. */
	run->header.tag = conn->cid_in;
	run->header.number = (uint32_t)conn->acks.next;
	if (unlikely(!recovery_on_header(conn, run->header.acks,
					 run->max_count == 1 && chunk.type == RECORD_PARCEL,
					 now_ns))) {
		run->count = 1;
		return VERDICT_VIOLATION;
	}

	const struct packet_header header = wire_parse_header(&run->header);

	conn_on_limit(conn, &header);

	const enum verdict verdict = type == RECORD_PARCEL && recvq_expects(&conn->recvq, chunk.seq)
					     ? run_take_parcels(conn, run, &chunk, now_ns)
					     : run_take_loads(conn, run, type, &chunk, now_ns);
	const uint32_t taken =
		run->count - (verdict != VERDICT_TAKEN && verdict != VERDICT_DUPLICATE);

	conn_count_received(conn, run->count, run->len_bytes);
	conn_owe_ack(conn, run->count, run->type & RECORD_URGENT);
	if (likely(taken > 0))
		acks_record_run(&conn->acks, taken, now_ns - conn->engine->rx_wait_ns);
	return verdict;
}

/* The same code, compiled apart from the plain parcels' so that neither crowds the other. */
OUT_OF_LINE FLATTEN static enum verdict conn_receive_other_run(struct conn *conn,
							       const struct received *frames,
							       unsigned int *count,
							       uint8_t first_type, uint64_t now_ns)
{
	struct run run = { .frames = frames, .max_count = *count, .type = first_type };
	const uint8_t tagged = wire_chunk_type(RECORD_PARCEL, OP_TAGGED);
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
			      acks_is_next(&conn->acks, load32(frames->data + WIRE_CID_BYTES));
	struct run run = { .frames = frames,
			   .max_count = count,
			   .type = in_order ? load8(frames->data + WIRE_HEADER_BYTES)
					    : RECORD_PAD };
	enum verdict verdict;

	recovery_catch_up(conn->engine);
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

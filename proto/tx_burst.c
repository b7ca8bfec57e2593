/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/tx_burst.h"

#include "proto/framing.h"

/* Longer bundles would save little, and split into more when one frame is lost. */
#define MAX_BUNDLE_FRAMES 32

/* Take the whole of a parcel that fits a frame, or what is left of a string. */
static inline bool tx_burst_take_parcel(const struct conn *conn, struct tx_burst *tx_burst,
					struct tx_desc *parcel)
{
	const bool string = parcel->kind == DESC_RUN;
	const uint32_t len_bytes = string ? parcel->entry_bytes : (uint32_t)parcel->total_bytes;
	const uint32_t gone = string ? (uint32_t)parcel->cut_bytes / len_bytes : 0;

	if (!string && (parcel->kind != DESC_COPIED || parcel->cut_bytes != 0 ||
			USUAL_HEAD_BYTES + len_bytes > conn->packet_bytes))
		return false;
	tx_burst->type = wire_chunk_type(RECORD_PARCEL, parcel->opcode) |
			 (parcel_is_awaited(parcel) ? RECORD_URGENT : 0);
	tx_burst->message_count = string ? 1 : parcel->count;
	tx_burst->seq = parcel->seq + gone;
	tx_burst->len_bytes = len_bytes;
	tx_burst->data = tx_desc_payload(parcel) + parcel->body_offset + parcel->cut_bytes;
	tx_burst->max_count = string ? parcel->count - gone : 1;
	return true;
}

/* Take full frames of a long stream, but not its end, which may need a prompt ack. */
static inline bool tx_burst_take_stream(const struct conn *conn, struct tx_burst *tx_burst,
					struct tx_desc *parcel, uint32_t budget)
{
	const uint32_t len_bytes = conn->packet_bytes - WIRE_HEADER_BYTES - RECORD_BULK_BYTES;
	const uint64_t full_frames = (parcel->total_bytes - parcel->cut_bytes - 1) / len_bytes;
	const uint64_t free_flights = excess(SHARED_SENT_PACKETS, engine_flights(conn->engine));

	if (parcel->kind == DESC_REPLY && reply_content(parcel) != REPLY_DATA)
		return false;
	tx_burst->type = wire_chunk_type(RECORD_BULK, parcel_stream_form(parcel));
	tx_burst->message_count = 0;
	tx_burst->seq = parcel->seq;
	tx_burst->len_bytes = len_bytes;
	tx_burst->offset = parcel->cut_bytes;
	tx_burst->max_count = (uint32_t)min_u64(min_u64(full_frames, free_flights),
						min_u32(budget, MAX_BUNDLE_FRAMES));
	return tx_burst->max_count > 0;
}

bool tx_burst_advance(struct conn *conn, struct tx_burst *tx_burst, const struct tx_ctx *turn)
{
	struct tx_desc *stream = STAILQ_FIRST(&conn->sendq.streaming);
	struct tx_desc *parcel = conn->sendq.unsent;

	/* With both kinds waiting, conn_build() shares the frames out. */
	if ((parcel != NULL) == (stream != NULL) || (stream != NULL && !turn->bulk) ||
	    !recovery_may_send(&conn->recovery, tx_burst->now_ns))
		return false;
	tx_burst->parcel = parcel != NULL ? parcel : stream;
	tx_burst->count = 0;
	if (parcel != NULL ? !tx_burst_take_parcel(conn, tx_burst, parcel)
			   : !tx_burst_take_stream(conn, tx_burst, stream, turn->budget))
		return false;
	if (tx_burst->max_count > 1)
		tx_burst->max_count =
			min_u32(tx_burst->max_count,
				recovery_room_frames(&conn->recovery, tx_burst->len_bytes,
						     tx_burst->now_ns));
	if (conn_needs_acks(conn, tx_burst->max_count, tx_burst->max_count * tx_burst->len_bytes))
		tx_burst->type |= RECORD_URGENT;
	if (conn->recovery.congestion.cwnd_low)
		tx_burst->type |= RECORD_SQUEEZED;
	return true;
}

bool tx_burst_start(struct conn *conn, struct tx_burst *tx_burst, const struct tx_ctx *turn)
{
	tx_burst->now_ns = turn->now_ns;
	if (!conn_is_usual(conn) || !tx_burst_advance(conn, tx_burst, turn))
		return false;

	const struct packet_header header = conn_next_header(conn, turn->now_ns);

	tx_burst->header = wire_header_words(conn->cid_out, &header);
	return true;
}

size_t tx_burst_build(struct tx_burst *tx_burst, uint8_t *data)
{
	uint8_t *at = store8(wire_put_words(data, &tx_burst->header), tx_burst->type);

	tx_burst->header.number++;
	tx_burst->count++;
	if (tx_burst->message_count == 0) {
		at = store64(store32(at, tx_burst->seq), tx_burst->offset);
		iov_gather(at, tx_desc_iov(tx_burst->parcel), tx_burst->offset,
			   tx_burst->len_bytes);
		tx_burst->offset += tx_burst->len_bytes;
		return WIRE_HEADER_BYTES + RECORD_BULK_BYTES + tx_burst->len_bytes;
	}
	at = store32(store8(at, tx_burst->message_count), tx_burst->seq++);
	copy_bytes(at, tx_burst->data, tx_burst->len_bytes);
	tx_burst->data += tx_burst->len_bytes;
	return USUAL_HEAD_BYTES + tx_burst->len_bytes;
}

void tx_burst_book(struct conn *conn, struct tx_burst *tx_burst, struct tx_ctx *turn)
{
	const uint32_t count = tx_burst->count;
	const uint32_t len_bytes = count * tx_burst->len_bytes;
	const bool bulk = tx_burst->message_count == 0;
	const uint32_t head_bytes =
		WIRE_HEADER_BYTES + (bulk ? RECORD_BULK_BYTES : RECORD_PARCEL_BYTES);

	recovery_on_loads_sent(conn, tx_burst->parcel, tx_burst->parcel->cut_bytes, len_bytes,
			       count, tx_burst->now_ns);
	sendq_on_departure(conn, tx_burst->parcel, len_bytes);
	conn->counters->data_frames_sent += count;
	conn_count_frames(conn, count, count * head_bytes + len_bytes);
	turn->budget -= bulk ? count : 0;
}

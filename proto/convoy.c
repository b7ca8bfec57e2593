/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/convoy.h"

#include "proto/framing.h"

/* Longer bundles would save little, and split into more when one frame is lost. */
#define MAX_BUNDLE_FRAMES 32

/* Take the whole of a parcel that fits a frame, or what is left of a string. */
static inline bool convoy_take_parcel(const struct conn *conn, struct convoy *convoy,
				      struct parcel *parcel)
{
	const bool string = parcel->kind == PARCEL_STRING;
	const uint32_t len_bytes = string ? parcel->entry_bytes : (uint32_t)parcel->total_bytes;
	const uint32_t gone = string ? (uint32_t)parcel->cut_bytes / len_bytes : 0;

	if (!string && (parcel->kind != PARCEL_COPIED || parcel->cut_bytes != 0 ||
			USUAL_HEAD_BYTES + len_bytes > conn->frame_bytes))
		return false;
	convoy->type = wire_load_type(RECORD_PARCEL, parcel->form) |
		       (parcel_is_awaited(parcel) ? RECORD_URGENT : 0);
	convoy->message_count = string ? 1 : parcel->count;
	convoy->seq = parcel->seq + gone;
	convoy->len_bytes = len_bytes;
	convoy->data = parcel_payload(parcel) + parcel->body_offset + parcel->cut_bytes;
	convoy->max_count = string ? parcel->count - gone : 1;
	return true;
}

/* Take full frames of a long stream, but not its end, which may need a prompt ack. */
static inline bool convoy_take_stream(const struct conn *conn, struct convoy *convoy,
				      struct parcel *parcel, uint32_t ration)
{
	const uint32_t len_bytes = conn->frame_bytes - WIRE_HEADER_BYTES - RECORD_BULK_BYTES;
	const uint64_t full_frames = (parcel->total_bytes - parcel->cut_bytes - 1) / len_bytes;
	const uint64_t free_flights = excess(SHARED_FLIGHTS, commons_flights(conn->commons));

	if (parcel->kind == PARCEL_REPLY && reply_content(parcel) != REPLY_DATA)
		return false;
	convoy->type = wire_load_type(RECORD_BULK, parcel_stream_form(parcel));
	convoy->message_count = 0;
	convoy->seq = parcel->seq;
	convoy->len_bytes = len_bytes;
	convoy->offset = parcel->cut_bytes;
	convoy->max_count = (uint32_t)min_u64(min_u64(full_frames, free_flights),
					      min_u32(ration, MAX_BUNDLE_FRAMES));
	return convoy->max_count > 0;
}

bool convoy_advance(struct conn *conn, struct convoy *convoy, const struct turn *turn)
{
	struct parcel *stream = STAILQ_FIRST(&conn->outbox.streaming);
	struct parcel *parcel = conn->outbox.unsent;

	/* With both kinds waiting, conn_build() shares the frames out. */
	if ((parcel != NULL) == (stream != NULL) || (stream != NULL && !turn->bulk) ||
	    !recovery_may_send(&conn->recovery, convoy->now_ns))
		return false;
	convoy->parcel = parcel != NULL ? parcel : stream;
	convoy->count = 0;
	if (parcel != NULL ? !convoy_take_parcel(conn, convoy, parcel)
			   : !convoy_take_stream(conn, convoy, stream, turn->ration))
		return false;
	if (convoy->max_count > 1)
		convoy->max_count = min_u32(
			convoy->max_count,
			recovery_room_frames(&conn->recovery, convoy->len_bytes, convoy->now_ns));
	if (conn_needs_acks(conn, convoy->max_count, convoy->max_count * convoy->len_bytes))
		convoy->type |= RECORD_URGENT;
	if (conn->recovery.congestion.squeezed)
		convoy->type |= RECORD_SQUEEZED;
	return true;
}

bool convoy_start(struct conn *conn, struct convoy *convoy, const struct turn *turn)
{
	convoy->now_ns = turn->now_ns;
	if (!conn_is_usual(conn) || !convoy_advance(conn, convoy, turn))
		return false;

	const struct frame_header header = conn_next_header(conn, turn->now_ns);

	convoy->header = wire_header_words(conn->tag_out, &header);
	return true;
}

size_t convoy_build(struct convoy *convoy, uint8_t *data)
{
	uint8_t *at = store8(wire_put_words(data, &convoy->header), convoy->type);

	convoy->header.number++;
	convoy->count++;
	if (convoy->message_count == 0) {
		at = store64(store32(at, convoy->seq), convoy->offset);
		iov_gather(at, parcel_iov(convoy->parcel), convoy->offset, convoy->len_bytes);
		convoy->offset += convoy->len_bytes;
		return WIRE_HEADER_BYTES + RECORD_BULK_BYTES + convoy->len_bytes;
	}
	at = store32(store8(at, convoy->message_count), convoy->seq++);
	copy_bytes(at, convoy->data, convoy->len_bytes);
	convoy->data += convoy->len_bytes;
	return USUAL_HEAD_BYTES + convoy->len_bytes;
}

void convoy_book(struct conn *conn, struct convoy *convoy, struct turn *turn)
{
	const uint32_t count = convoy->count;
	const uint32_t len_bytes = count * convoy->len_bytes;
	const bool bulk = convoy->message_count == 0;
	const uint32_t head_bytes =
		WIRE_HEADER_BYTES + (bulk ? RECORD_BULK_BYTES : RECORD_PARCEL_BYTES);

	recovery_on_loads_sent(conn, convoy->parcel, convoy->parcel->cut_bytes, len_bytes, count,
			       convoy->now_ns);
	outbox_on_departure(conn, convoy->parcel, len_bytes);
	conn->counters->data_frames_sent += count;
	conn_count_frames(conn, count, count * head_bytes + len_bytes);
	turn->ration -= bulk ? count : 0;
}

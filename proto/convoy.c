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
	convoy->load = (struct load){
		.type = RECORD_PARCEL,
		.form = parcel->form,
		.urgent = parcel_is_awaited(parcel),
		.count = string ? 1 : parcel->count,
		.seq = parcel->seq + gone,
		.len_bytes = len_bytes,
	};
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
	convoy->load = (struct load){
		.type = RECORD_BULK,
		.form = parcel_stream_form(parcel),
		.seq = parcel->seq,
		.offset = parcel->cut_bytes,
		.len_bytes = len_bytes,
	};
	convoy->max_count = (uint32_t)min_u64(min_u64(full_frames, free_flights),
					      min_u32(ration, MAX_BUNDLE_FRAMES));
	return convoy->max_count > 0;
}

bool convoy_advance(struct conn *conn, struct convoy *convoy, const struct turn *turn)
{
	struct parcel *stream = turn->bulk ? STAILQ_FIRST(&conn->outbox.streaming) : NULL;
	struct parcel *parcel = conn->outbox.unsent;

	if ((parcel == NULL && stream == NULL) ||
	    !recovery_may_send(&conn->recovery, convoy->now_ns))
		return false;
	convoy->parcel = parcel != NULL ? parcel : stream;
	convoy->count = 0;
	if (parcel != NULL ? !convoy_take_parcel(conn, convoy, parcel)
			   : !convoy_take_stream(conn, convoy, stream, turn->ration))
		return false;
	convoy->load.squeezed = conn->recovery.congestion.squeezed;
	return true;
}

bool convoy_start(struct conn *conn, struct convoy *convoy, const struct turn *turn)
{
	convoy->now_ns = turn->now_ns;
	if (!conn_is_usual(conn) || !convoy_advance(conn, convoy, turn))
		return false;
	convoy->header = conn_next_header(conn, turn->now_ns);
	return true;
}

bool convoy_has_more(const struct conn *conn, const struct convoy *convoy)
{
	return convoy->count < convoy->max_count &&
	       recovery_may_send(&conn->recovery, convoy->now_ns);
}

size_t convoy_build(struct conn *conn, struct convoy *convoy, uint8_t *data)
{
	struct load *load = &convoy->load;

	load->urgent |= conn_needs_acks(conn, load->len_bytes);

	uint8_t *at = wire_put_load(wire_put_header(data, conn->tag_out, &convoy->header), load);

	if (load->type == RECORD_PARCEL) {
		copy_bytes(at, convoy->data, load->len_bytes);
		convoy->data += load->len_bytes;
		load->seq++;
	} else {
		iov_gather(at, parcel_iov(convoy->parcel), load->offset, load->len_bytes);
		load->offset += load->len_bytes;
	}
	convoy->header.number++;
	convoy->count++;
	recovery_count_load(conn, load->len_bytes, convoy->now_ns);
	return (size_t)(at - data) + load->len_bytes;
}

void convoy_book(struct conn *conn, struct convoy *convoy, struct turn *turn)
{
	const uint32_t count = convoy->count;
	const uint32_t len_bytes = count * convoy->load.len_bytes;
	const bool bulk = convoy->load.type == RECORD_BULK;
	const uint32_t head_bytes =
		WIRE_HEADER_BYTES + (bulk ? RECORD_BULK_BYTES : RECORD_PARCEL_BYTES);

	recovery_add_flight(conn, convoy->parcel, convoy->parcel->cut_bytes, len_bytes, count,
			    convoy->now_ns);
	outbox_on_departure(conn, convoy->parcel, len_bytes);
	conn->counters->data_frames_sent += count;
	conn_count_frames(conn, count, count * head_bytes + len_bytes);
	turn->ration -= bulk ? count : 0;
}

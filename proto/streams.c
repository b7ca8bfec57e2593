/* SPDX-License-Identifier: BSD-3-Clause */
/* The queue of data that leaves apart from the order: granted transfers, and replies. */
#include "proto/conn.h"

void outbox_stream(struct conn *conn, struct parcel *parcel)
{
	struct parcel_queue *streaming = &conn->outbox.streaming;

	conn_send_soon(conn);
	if (parcel->total_bytes > WIRE_EAGER_BYTES) {
		STAILQ_INSERT_TAIL(streaming, parcel, stream_link);
		return;
	}
	if (conn->has_short_stream)
		STAILQ_INSERT_AFTER(streaming, conn->dealings->last_short, parcel, stream_link);
	else
		STAILQ_INSERT_HEAD(streaming, parcel, stream_link);
	conn->has_short_stream = true;
	conn->dealings->last_short = parcel;
}

void outbox_end_stream(struct conn *conn, struct parcel *parcel)
{
	STAILQ_REMOVE_HEAD(&conn->outbox.streaming, stream_link);
	if (parcel->kind == PARCEL_BULK)
		return;
	if (parcel == conn->dealings->last_short)
		conn->has_short_stream = false;
	STAILQ_INSERT_TAIL(&conn->dealings->settling, parcel, stream_link);
}

/* Grants are repeated until their data arrives, so one that matches nothing is no fault. */
void outbox_on_grant(struct conn *conn, uint32_t seq)
{
	struct outbox *outbox = &conn->outbox;
	struct parcel *parcel = STAILQ_FIRST(&outbox->announced);

	/* All but offers are granted in order, so a peer cannot make us search. */
	if (parcel != NULL && parcel->seq == seq)
		STAILQ_REMOVE_HEAD(&outbox->announced, stream_link);
	else
		parcel = offer_on_grant(conn, seq);
	if (parcel != NULL)
		outbox_stream(conn, parcel);
}

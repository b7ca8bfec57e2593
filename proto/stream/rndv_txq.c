/* SPDX-License-Identifier: BSD-3-Clause */
/* The queue of data that leaves apart from the order: granted transfers, and replies. */
#include "proto/conn.h"

void sendq_stream(struct conn *conn, struct tx_desc *parcel)
{
	struct tx_desc_queue *streaming = &conn->sendq.streaming;

	conn_send_soon(conn);
	if (parcel->total_bytes > WIRE_EAGER_BYTES) {
		STAILQ_INSERT_TAIL(streaming, parcel, stream_link);
		return;
	}
	if (conn->has_short_stream)
		STAILQ_INSERT_AFTER(streaming, conn->conn_ext->last_short, parcel, stream_link);
	else
		STAILQ_INSERT_HEAD(streaming, parcel, stream_link);
	conn->has_short_stream = true;
	conn->conn_ext->last_short = parcel;
}

void sendq_end_stream(struct conn *conn, struct tx_desc *parcel)
{
	STAILQ_REMOVE_HEAD(&conn->sendq.streaming, stream_link);
	if (parcel->kind == DESC_RNDV)
		return;
	if (parcel == conn->conn_ext->last_short)
		conn->has_short_stream = false;
	STAILQ_INSERT_TAIL(&conn->conn_ext->settling, parcel, stream_link);
}

/* Grants are repeated until their data arrives, so one that matches nothing is no fault. */
void sendq_on_grant(struct conn *conn, uint32_t seq)
{
	struct sendq *sendq = &conn->sendq;
	struct tx_desc *parcel = STAILQ_FIRST(&sendq->announced);

	/* All but offers are granted in order, so a peer cannot make us search. */
	if (parcel != NULL && parcel->seq == seq)
		STAILQ_REMOVE_HEAD(&sendq->announced, stream_link);
	else
		parcel = offer_on_grant(conn, seq);
	if (parcel != NULL)
		sendq_stream(conn, parcel);
}

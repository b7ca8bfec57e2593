/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages that the application builds in place. */
#include "proto/conn.h"

struct tx_desc *sendq_reserve(struct conn *conn, uint32_t len)
{
	struct tx_credit *tx_credit = &conn->tx_credit;
	struct tx_desc *parcel = tx_desc_alloc(conn, DESC_RESERVED, TX_DESC_DATA_OFFSET + len);

	parcel->total_bytes = len;
	parcel->conn = conn;
	parcel->serial = engine_next_serial(conn->engine);
	tx_credit->accepted = credit_add(tx_credit->accepted, message_cost(len, true));
	tx_credit->reserved = credit_add(tx_credit->reserved, message_cost(len, true));
	conn->sendq.reservation_count++;
	conn_ref(conn);
	return parcel;
}

/* Undo what sendq_reserve() charged. The block stays the caller's. */
static void sendq_unreserve(struct conn *conn, struct tx_desc *parcel)
{
	const struct credit cost = message_cost(parcel->total_bytes, true);

	parcel->serial = 0;
	conn->tx_credit.reserved = credit_sub(conn->tx_credit.reserved, cost);
	tx_credit_refund(conn, cost);
	conn->sendq.reservation_count--;
	conn_unref(conn);
}

void sendq_abandon(struct tx_desc *reservation)
{
	struct conn *conn = reservation->conn;

	sendq_unreserve(conn, reservation);
	tx_desc_free(conn, reservation);
}

void sendq_commit(struct tx_desc *reservation, uint32_t len, uint64_t imm, uint32_t flags)
{
	struct conn *conn = reservation->conn;
	const struct credit cost = message_cost(len, imm != 0);
	const uint32_t lead_bytes = entry_lead_bytes(imm != 0);
	uint8_t *data = tx_desc_payload(reservation) + TX_DESC_DATA_OFFSET;

	sendq_unreserve(conn, reservation);
	if (unlikely(!backlog_empty(&conn->backlog))) {
		backlog_park(conn, reservation, len, imm, flags);
		return;
	}
	conn->tx_credit.promised = credit_add(conn->tx_credit.promised, cost);

	/* The block itself becomes the parcel, unless the message no longer pays for all of it. */
	if (sendq_packs(conn, cost.bytes, flags) ||
	    slab_class(TX_DESC_DATA_OFFSET + len) != slab_class(reservation->payload_bytes)) {
		sendq_inject(conn, data, len, imm, flags);
		tx_desc_free(conn, reservation);
		return;
	}
	entry_put_lead(data - lead_bytes, len, imm);
	reservation->kind = DESC_COPIED;
	reservation->body_offset = (uint16_t)(TX_DESC_DATA_OFFSET - lead_bytes);
	reservation->total_bytes = lead_bytes + len;
	reservation->count = 1;
	conn->tx_credit.accepted = credit_add(conn->tx_credit.accepted, cost);
	sendq_append(conn, reservation);
}

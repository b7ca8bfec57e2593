/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages that the application builds in place. */
#include "proto/conn.h"

struct parcel *outbox_reserve(struct conn *conn, uint32_t len)
{
	struct allowance *allowance = &conn->allowance;
	struct parcel *parcel = parcel_alloc(conn, PARCEL_RESERVED, PARCEL_DATA_OFFSET + len);

	parcel->total_bytes = len;
	parcel->conn = conn;
	parcel->serial = commons_next_serial(conn->commons);
	allowance->accepted = credit_add(allowance->accepted, message_cost(len, true));
	allowance->reserved = credit_add(allowance->reserved, message_cost(len, true));
	conn->outbox.reservation_count++;
	conn_ref(conn);
	return parcel;
}

/* Undo what outbox_reserve() charged. The block stays the caller's. */
static void outbox_unreserve(struct conn *conn, struct parcel *parcel)
{
	const struct credit cost = message_cost(parcel->total_bytes, true);

	parcel->serial = 0;
	conn->allowance.reserved = credit_sub(conn->allowance.reserved, cost);
	allowance_refund(conn, cost);
	conn->outbox.reservation_count--;
	conn_unref(conn);
}

void outbox_abandon(struct parcel *reservation)
{
	struct conn *conn = reservation->conn;

	outbox_unreserve(conn, reservation);
	parcel_free(conn, reservation);
}

void outbox_commit(struct parcel *reservation, uint32_t len, uint64_t imm, uint32_t flags)
{
	struct conn *conn = reservation->conn;
	const struct credit cost = message_cost(len, imm != 0);
	const uint32_t lead_bytes = entry_lead_bytes(imm != 0);
	uint8_t *data = parcel_payload(reservation) + PARCEL_DATA_OFFSET;

	outbox_unreserve(conn, reservation);
	if (unlikely(!backlog_empty(&conn->backlog))) {
		backlog_park(conn, reservation, len, imm, flags);
		return;
	}
	conn->allowance.promised = credit_add(conn->allowance.promised, cost);

	/* The block itself becomes the parcel, unless the message no longer pays for all of it. */
	if (outbox_packs(conn, cost.bytes, flags) ||
	    slab_class(PARCEL_DATA_OFFSET + len) != slab_class(reservation->payload_bytes)) {
		outbox_inject(conn, data, len, imm, flags);
		parcel_free(conn, reservation);
		return;
	}
	entry_put_lead(data - lead_bytes, len, imm);
	reservation->kind = PARCEL_COPIED;
	reservation->body_offset = (uint16_t)(PARCEL_DATA_OFFSET - lead_bytes);
	reservation->total_bytes = lead_bytes + len;
	reservation->count = 1;
	conn->allowance.accepted = credit_add(conn->allowance.accepted, cost);
	outbox_append(conn, reservation);
}

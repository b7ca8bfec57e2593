/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

struct credit labelled_take(struct conn *conn, const struct msg_hdr *msg_hdr, struct credit price)
{
	conn->counters->messages_received++;
	switch (msg_hdr->opcode) {
	case OP_TAGGED:
		return conn->engine->matcher->on_message(conn, msg_hdr, price) ? price
									       : CREDIT_NONE;
	case OP_PUT:
		reply_to_put(conn, msg_hdr);
		return REPLY_CREDIT;
	default:
		reply_to_get(conn, msg_hdr);
		return REPLY_CREDIT;
	}
}

bool labelled_take_parcel(struct conn *conn, const struct chunk *parcel, struct credit *kept)
{
	struct msg_hdr msg_hdr;
	uint32_t at = 0;

	msg_hdr.seq = parcel->seq;

	/* A reply names a parcel, so a put has one to itself. */
	if (parcel->opcode == OP_PUT && parcel->count != 1)
		return false;
	for (uint32_t left = parcel->count; left > 0; left--) {
		/* Set each time, so that the compiler still knows it after the matcher's call. */
		msg_hdr.opcode = parcel->opcode;

		const uint32_t size = at < parcel->len_bytes
					      ? wire_parse_entry(parcel->data + at,
								 parcel->len_bytes - at, &msg_hdr)
					      : 0;
		const struct credit price = wire_parcel_cost(1, size);

		if (size == 0 || (left == 1 && at + size != parcel->len_bytes))
			return false;
		*kept = credit_add(*kept, labelled_take(conn, &msg_hdr, price));
		at += price.bytes;
	}
	return true;
}

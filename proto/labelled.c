/* SPDX-License-Identifier: BSD-3-Clause */
#include "proto/conn.h"

struct credit labelled_take(struct conn *conn, const struct envelope *envelope, struct credit price)
{
	conn->counters->messages_received++;
	switch (envelope->form) {
	case FORM_TAGGED:
		return conn->commons->matcher->on_message(conn, envelope, price) ? price
										 : CREDIT_NONE;
	case FORM_PUT:
		reply_to_put(conn, envelope);
		return REPLY_CREDIT;
	default:
		reply_to_get(conn, envelope);
		return REPLY_CREDIT;
	}
}

bool labelled_take_parcel(struct conn *conn, const struct load *parcel, struct credit *kept)
{
	struct envelope envelope;
	uint32_t at = 0;

	envelope.seq = parcel->seq;

	/* A reply names a parcel, so a put has one to itself. */
	if (parcel->form == FORM_PUT && parcel->count != 1)
		return false;
	for (uint32_t left = parcel->count; left > 0; left--) {
		/* Set each time, so that the compiler still knows it after the matcher's call. */
		envelope.form = parcel->form;

		const uint32_t size = at < parcel->len_bytes
					      ? wire_parse_entry(parcel->data + at,
								 parcel->len_bytes - at, &envelope)
					      : 0;
		const struct credit price = wire_parcel_cost(1, size);

		if (size == 0 || (left == 1 && at + size != parcel->len_bytes))
			return false;
		*kept = credit_add(*kept, labelled_take(conn, &envelope, price));
		at += price.bytes;
	}
	return true;
}

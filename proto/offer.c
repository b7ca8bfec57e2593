/* SPDX-License-Identifier: BSD-3-Clause */
#include <errno.h>

#include "proto/conn.h"

/* The announcement, and the step out of the order. */
#define OFFER_AWAITS 2

static struct offer *parcel_offer(struct parcel *parcel)
{
	return container_of(parcel, struct offer, parcel);
}

static struct table_key offer_key(const struct conn *conn, uint32_t seq)
{
	return (struct table_key){ seq, conn->opening.id };
}

OUT_OF_LINE struct parcel *offer_make(struct conn *conn, const struct message *message)
{
	const bool borrows =
		(message->flags & MESSAGE_COMPLETION) && message->len_bytes > MESSAGE_MAX_IOV_BYTES;
	const size_t payload_bytes = borrows ? message->iov_count * sizeof(struct iovec)
					     : sizeof(struct iovec) + message->len_bytes;
	struct offer *offer = slab_alloc(&conn->commons->offers, payload_bytes);
	struct parcel *parcel = &offer->parcel;

	memset(offer, 0, offsetof(struct offer, parcel));
	receipt_init(&offer->receipt, conn, message);
	offer->receipt.account = ACCOUNT_OFFER;
	offer->lodger.conn = conn;
	offer->lodger.price = message_price(message);
	/* What takes no more room than a gather list comes with the header. */
	offer->lodger.bytes = !borrows && message->len_bytes > MESSAGE_MAX_IOV_BYTES
				      ? (uint32_t)message->len_bytes
				      : 0;
	list_join(&conn_dealings(conn)->offers, &offer->link);

	parcel_init(parcel, PARCEL_OFFER, payload_bytes);
	parcel_describe(parcel, message);
	parcel_await(parcel, OFFER_AWAITS);
	if (borrows) {
		memcpy(parcel_iov(parcel), message->iov, payload_bytes);
	} else {
		struct iovec *copy = parcel_iov(parcel);

		*copy = (struct iovec){ copy + 1, message->len_bytes };
		message_read(message, copy->iov_base);
	}
	return parcel;
}

void offer_on_departure(struct parcel *parcel)
{
	struct offer *offer = parcel_offer(parcel);
	struct conn *conn = offer->lodger.conn;

	offer->departed = true;
	offer->listed = true;
	table_add(&conn->commons->ungranted, &offer->node, offer_key(conn, parcel->seq));
}

static void offer_unlist(struct offer *offer)
{
	if (offer->listed)
		table_remove(&offer->lodger.conn->commons->ungranted, &offer->node);
	offer->listed = false;
}

bool offer_keeps_number(const struct conn *conn, uint32_t seq)
{
	return conn->dealings != NULL &&
	       table_first(&conn->commons->ungranted, offer_key(conn, seq)) != NULL;
}

struct parcel *offer_on_grant(struct conn *conn, uint32_t seq)
{
	struct table_node *node = table_first(&conn->commons->ungranted, offer_key(conn, seq));

	if (node == NULL)
		return NULL;

	struct offer *offer = container_of(node, struct offer, node);

	offer_unlist(offer);
	return &offer->parcel;
}

bool offer_is_known(const struct parcel *parcel)
{
	return parcel->acked_bytes + OFFER_AWAITS != 0;
}

void offer_lodge(struct parcel *parcel)
{
	struct offer *offer = parcel_offer(parcel);
	struct conn *conn = offer->lodger.conn;

	offer->lodged = true;
	parcel->acked_bytes++;
	if (lodge_enter(&conn->commons->offered, &offer->lodger))
		allowance_release(conn, offer->lodger.price);
}

void offer_free(struct receipt *receipt)
{
	struct offer *offer = container_of(receipt, struct offer, receipt);
	struct conn *conn = offer->lodger.conn;

	if (offer->lodged)
		lodge_leave(&conn->commons->offered, &offer->lodger);
	else
		allowance_release(conn, offer->lodger.price);
	slab_free(&conn->commons->offers, offer, offer->parcel.payload_bytes);
}

void offer_complete(struct parcel *parcel)
{
	struct offer *offer = parcel_offer(parcel);

	list_leave(&offer->link);
	if (parcel->flags & MESSAGE_COMPLETION)
		conn_notify(offer->lodger.conn, &offer->receipt.notice);
	else
		offer_free(&offer->receipt);
}

void offers_end(struct conn *conn)
{
	struct list *offers = &conn->dealings->offers;

	while (!list_empty(offers)) {
		struct offer *offer = list_first(offers, struct offer, link);

		conn->ending.cut_short = true;
		conn->ending.unacked += !(offer->parcel.flags & MESSAGE_COMPLETION);
		offer->receipt.status = offer->departed ? -ECONNABORTED : -ECANCELED;
		offer_unlist(offer);
		offer_complete(&offer->parcel);
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
#include <errno.h>

#include "proto/conn.h"

/* The announcement, and the step out of the order. */
#define OFFER_AWAITS 2

static struct offer *parcel_offer(struct tx_desc *parcel)
{
	return container_of(parcel, struct offer, parcel);
}

static struct table_key offer_key(const struct conn *conn, uint32_t seq)
{
	return (struct table_key){ seq, conn->opening.id };
}

OUT_OF_LINE struct tx_desc *offer_make(struct conn *conn, const struct message *message)
{
	const bool borrows =
		(message->flags & MESSAGE_COMPLETION) && message->len_bytes > MESSAGE_MAX_IOV_BYTES;
	const size_t payload_bytes = borrows ? message->iov_count * sizeof(struct iovec)
					     : sizeof(struct iovec) + message->len_bytes;
	struct offer *offer = slab_alloc(&conn->engine->offers, payload_bytes);
	struct tx_desc *parcel = &offer->parcel;

	memset(offer, 0, offsetof(struct offer, parcel));
	completion_init(&offer->completion, conn, message);
	offer->completion.account = ACCOUNT_OFFER;
	offer->unexp_charge.conn = conn;
	offer->unexp_charge.price = message_price(message);
	/* What takes no more room than a gather list comes with the header. */
	offer->unexp_charge.bytes = !borrows && message->len_bytes > MESSAGE_MAX_IOV_BYTES
					    ? (uint32_t)message->len_bytes
					    : 0;
	list_join(&conn_ext_of(conn)->offers, &offer->link);

	tx_desc_init(parcel, DESC_RNDV_TAGGED, payload_bytes);
	tx_desc_describe(parcel, message);
	tx_desc_await(parcel, OFFER_AWAITS);
	if (borrows) {
		memcpy(tx_desc_iov(parcel), message->iov, payload_bytes);
	} else {
		struct iovec *copy = tx_desc_iov(parcel);

		*copy = (struct iovec){ copy + 1, message->len_bytes };
		message_read(message, copy->iov_base);
	}
	return parcel;
}

void offer_on_departure(struct tx_desc *parcel)
{
	struct offer *offer = parcel_offer(parcel);
	struct conn *conn = offer->unexp_charge.conn;

	offer->departed = true;
	offer->listed = true;
	table_add(&conn->engine->ungranted, &offer->node, offer_key(conn, parcel->seq));
}

static void offer_unlist(struct offer *offer)
{
	if (offer->listed)
		table_remove(&offer->unexp_charge.conn->engine->ungranted, &offer->node);
	offer->listed = false;
}

bool offer_keeps_number(const struct conn *conn, uint32_t seq)
{
	return conn->conn_ext != NULL &&
	       table_first(&conn->engine->ungranted, offer_key(conn, seq)) != NULL;
}

struct tx_desc *offer_on_grant(struct conn *conn, uint32_t seq)
{
	struct table_node *node = table_first(&conn->engine->ungranted, offer_key(conn, seq));

	if (node == NULL)
		return NULL;

	struct offer *offer = container_of(node, struct offer, node);

	offer_unlist(offer);
	return &offer->parcel;
}

bool offer_is_known(const struct tx_desc *parcel)
{
	return parcel->acked_bytes + OFFER_AWAITS != 0;
}

void offer_unexp_budget(struct tx_desc *parcel)
{
	struct offer *offer = parcel_offer(parcel);
	struct conn *conn = offer->unexp_charge.conn;

	offer->lodged = true;
	parcel->acked_bytes++;
	if (unexp_budget_charge(&conn->engine->offered, &offer->unexp_charge))
		tx_credit_release(conn, offer->unexp_charge.price);
}

void offer_free(struct completion *completion)
{
	struct offer *offer = container_of(completion, struct offer, completion);
	struct conn *conn = offer->unexp_charge.conn;

	if (offer->lodged)
		unexp_budget_refund(&conn->engine->offered, &offer->unexp_charge);
	else
		tx_credit_release(conn, offer->unexp_charge.price);
	slab_free(&conn->engine->offers, offer, offer->parcel.payload_bytes);
}

void offer_complete(struct tx_desc *parcel)
{
	struct offer *offer = parcel_offer(parcel);

	list_leave(&offer->link);
	if (parcel->flags & MESSAGE_COMPLETION)
		conn_notify(offer->unexp_charge.conn, &offer->completion.notice);
	else
		offer_free(&offer->completion);
}

void offers_end(struct conn *conn)
{
	struct list *offers = &conn->conn_ext->offers;

	while (!list_empty(offers)) {
		struct offer *offer = list_first(offers, struct offer, link);

		conn->ending.cut_short = true;
		conn->ending.unacked += !(offer->parcel.flags & MESSAGE_COMPLETION);
		offer->completion.status = offer->departed ? -ECONNABORTED : -ECANCELED;
		offer_unlist(offer);
		offer_complete(&offer->parcel);
	}
}

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A tagged message that waits at its sender. Once its announcement is acknowledged it steps out of
 * the sendq's order, and its credit goes back, so that it holds up nothing while it waits.
 */
#ifndef SLUICE_PROTO_STREAM_RNDV_SEND_H
#define SLUICE_PROTO_STREAM_RNDV_SEND_H

#include <stdalign.h>

#include "proto/base/table.h"
#include "proto/stream/tx_desc.h"
#include "proto/stream/unexp_budget.h"

struct offer {
	struct completion completion;
	struct list link;	/* in conn_ext->offers */
	struct table_node node; /* by connection and number, from departure to grant */
	struct unexp_charge unexp_charge;
	bool departed; /* so a probe or a receive may have seen it */
	bool listed;   /* in the table */
	bool lodged;   /* out of the order */
	/* Its payload is a gather list, which may point at a copy of the data behind it. */
	alignas(CACHE_LINE_BYTES) struct tx_desc parcel;
};

#define OFFER_HEADER_BYTES (offsetof(struct offer, parcel) + TX_DESC_HEADER_BYTES)

/* The parcel, for the sendq to append. */
struct tx_desc *offer_make(struct conn *conn, const struct message *message);

void offer_on_departure(struct tx_desc *parcel);

/* Whether an offer has waited while the numbers came round to its own, @seq, again. */
bool offer_keeps_number(const struct conn *conn, uint32_t seq);

/* The offer numbered @seq, if it was waiting for this grant. */
struct tx_desc *offer_on_grant(struct conn *conn, uint32_t seq);

/* Whether anything shows that the peer has the announcement. */
bool offer_is_known(const struct tx_desc *parcel);

/* It has left the sendq's order. */
void offer_unexp_budget(struct tx_desc *parcel);

/* All of it is acknowledged. */
void offer_complete(struct tx_desc *parcel);

/* The application has had its completion. */
void offer_free(struct completion *completion);

/* Fail them all. None is in the sendq any more. */
void offers_end(struct conn *conn);

#endif

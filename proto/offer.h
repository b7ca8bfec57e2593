/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A tagged message that waits at its sender. Once its announcement is acknowledged it steps out of
 * the outbox's order, and its credit goes back, so that it holds up nothing while it waits.
 */
#ifndef SLUICE_PROTO_OFFER_H
#define SLUICE_PROTO_OFFER_H

#include <stdalign.h>

#include "proto/lodge.h"
#include "proto/parcel.h"
#include "proto/table.h"

struct offer {
	struct receipt receipt;
	struct list link;	/* in dealings->offers */
	struct table_node node; /* by connection and number, from departure to grant */
	struct lodger lodger;
	bool departed; /* so a probe or a receive may have seen it */
	bool listed;   /* in the table */
	bool lodged;   /* out of the order */
	/* Its payload is a gather list, which may point at a copy of the data behind it. */
	alignas(CACHE_LINE_BYTES) struct parcel parcel;
};

#define OFFER_HEADER_BYTES (offsetof(struct offer, parcel) + PARCEL_HEADER_BYTES)

/* The parcel, for the outbox to append. */
struct parcel *offer_make(struct conn *conn, const struct message *message);

void offer_on_departure(struct parcel *parcel);

/* Whether an offer has waited while the numbers came round to its own, @seq, again. */
bool offer_keeps_number(const struct conn *conn, uint32_t seq);

/* The offer numbered @seq, if it was waiting for this grant. */
struct parcel *offer_on_grant(struct conn *conn, uint32_t seq);

/* Whether anything shows that the peer has the announcement. */
bool offer_is_known(const struct parcel *parcel);

/* It has left the outbox's order. */
void offer_lodge(struct parcel *parcel);

/* All of it is acknowledged. */
void offer_complete(struct parcel *parcel);

/* The application has had its receipt. */
void offer_free(struct receipt *receipt);

/* Fail them all. None is in the outbox any more. */
void offers_end(struct conn *conn);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The target's side of a put or a get. Each draws one reply: the data, or a result. A reply needs
 * no credit of ours. It keeps the send that its request spent, until it is acknowledged and
 * reported.
 */
#ifndef SLUICE_PROTO_OPS_RMA_TARGET_H
#define SLUICE_PROTO_OPS_RMA_TARGET_H

#include <stdalign.h>

#include "proto/stream/tx_desc.h"

#define REPLY_CREDIT ((struct credit){ 1, 0 })

struct reply {
	struct event notice;
	void *context; /* the region's */
	uint8_t refs;
	bool refused;
	/* It has the request's number, form and label, and in its payload one iovec. */
	alignas(CACHE_LINE_BYTES) struct tx_desc parcel;
};

#define REPLY_HEADER_BYTES (offsetof(struct reply, parcel) + TX_DESC_HEADER_BYTES)

/* Carry out a put. Its data is null if it has landed already. */
void reply_to_put(struct conn *conn, const struct msg_hdr *put);
void reply_to_get(struct conn *conn, const struct msg_hdr *get);

enum reply_content {
	REPLY_DATA,
	REPLY_DONE,
	REPLY_REFUSED,
};

/* What the next piece of @parcel is to say. If it is a result, one more piece ends the reply. */
enum reply_content reply_content(struct tx_desc *parcel);

void reply_complete(struct tx_desc *parcel, bool acknowledged);

/* The application has had its notice. */
void reply_unref(struct reply *reply);

#endif

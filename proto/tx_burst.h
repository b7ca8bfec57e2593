/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The quick way to send what is queued. While a connection has nothing to say beside its loads, its
 * frames share one header. Equal pieces of one parcel also share one flight, and are booked
 * together.
 */
#ifndef SLUICE_PROTO_TX_BURST_H
#define SLUICE_PROTO_TX_BURST_H

#include "proto/stream/tx_desc.h"

struct tx_ctx;

struct tx_burst {
	struct header_words header; /* of the next frame */
	uint64_t now_ns;

	/* The pieces of one parcel that may leave now. */
	struct tx_desc *parcel;
	uint32_t max_count;
	uint32_t count;	    /* built so far */
	uint32_t len_bytes; /* of each */
	uint32_t seq;
	uint8_t type;	       /* as on the wire */
	uint8_t message_count; /* in each; zero for bulk data */
	const uint8_t *data;
	uint64_t offset;
};

/* False if conn_build() is needed. Otherwise at least one frame must be built, and booked. */
bool tx_burst_start(struct conn *conn, struct tx_burst *tx_burst, const struct tx_ctx *turn);

static inline bool tx_burst_has_more(const struct tx_burst *tx_burst)
{
	return tx_burst->count < tx_burst->max_count;
}

/* Build the next frame at @data, and return its length. */
size_t tx_burst_build(struct tx_burst *tx_burst, uint8_t *data);

/* Book what has been built of the present parcel. */
void tx_burst_book(struct conn *conn, struct tx_burst *tx_burst, struct tx_ctx *turn);

/* Move on to the next parcel. False, and the tx_burst is over, if that cannot join it. */
bool tx_burst_advance(struct conn *conn, struct tx_burst *tx_burst, const struct tx_ctx *turn);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The quick way to send what is queued. While a connection has nothing to say beside its loads, its
 * frames share one header. Equal pieces of one parcel also share one flight, and are booked
 * together.
 */
#ifndef SLUICE_PROTO_CONVOY_H
#define SLUICE_PROTO_CONVOY_H

#include "proto/parcel.h"

struct turn;

struct convoy {
	struct header_words header; /* of the next frame */
	uint64_t now_ns;

	/* The pieces of one parcel that may leave now. */
	struct parcel *parcel;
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
bool convoy_start(struct conn *conn, struct convoy *convoy, const struct turn *turn);

static inline bool convoy_has_more(const struct convoy *convoy)
{
	return convoy->count < convoy->max_count;
}

/* Build the next frame at @data, and return its length. */
size_t convoy_build(struct convoy *convoy, uint8_t *data);

/* Book what has been built of the present parcel. */
void convoy_book(struct conn *conn, struct convoy *convoy, struct turn *turn);

/* Move on to the next parcel. False, and the convoy is over, if that cannot join it. */
bool convoy_advance(struct conn *conn, struct convoy *convoy, const struct turn *turn);

#endif

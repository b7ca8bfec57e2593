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
	struct frame_header header; /* of the next frame */
	uint64_t now_ns;

	/* The pieces of one parcel. */
	struct parcel *parcel;
	struct load load; /* of the next */
	const uint8_t *data;
	uint32_t count;
	uint32_t max_count;
};

/* False if conn_build() is needed. Otherwise at least one frame must be built, and booked. */
bool convoy_start(struct conn *conn, struct convoy *convoy, const struct turn *turn);

/* Whether the present parcel has another piece that may leave now. */
bool convoy_has_more(const struct conn *conn, const struct convoy *convoy);

/* Build that at @data, and return its length. */
size_t convoy_build(struct conn *conn, struct convoy *convoy, uint8_t *data);

/* Book what has been built of the present parcel. */
void convoy_book(struct conn *conn, struct convoy *convoy, struct turn *turn);

/* Move on to the next parcel. False, and the convoy is over, if that cannot join it. */
bool convoy_advance(struct conn *conn, struct convoy *convoy, const struct turn *turn);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Large messages and puts on the receiving side. Each message gets all of its space at once, first
 * come first served, so those that have started can always finish. A put needs none.
 */
#ifndef SLUICE_PROTO_STREAM_RNDV_RECV_H
#define SLUICE_PROTO_STREAM_RNDV_RECV_H

#include "proto/stream/reasm.h"
#include "proto/stream/recvq.h"

struct transfer {
	struct msg_hdr msg_hdr;
	struct list link; /* waiting to start, then filling */
	uint8_t *data;	  /* a message's space, once it has any */
	struct reasm reasm;
};

static_assert(sizeof(struct transfer) <= WIRE_ANNOUNCE_COST_BYTES, "its announcement pays for it");

struct bulk {
	struct list waiting;
	struct list filling;
	struct list turn; /* in engine->granting, while only the lack of space stops the first */
	uint32_t filling_count;
	uint64_t filling_bytes;
	uint64_t used_bytes;
};

static inline struct transfer *rx_desc_transfer(struct rx_desc *rx_desc)
{
	return (struct transfer *)(void *)rx_desc_payload(rx_desc);
}

void bulk_init(struct bulk *bulk);
void transfer_init(struct transfer *transfer);

/* Queue @transfer. It starts in a later bulk_serve(). */
void bulk_request(struct conn *conn, struct transfer *transfer);

/* Something changed for @conn: start whatever can start now, of its transfers and of others. */
void bulk_serve(struct conn *conn);

/* Take in a piece of a transfer or a pull. */
enum verdict bulk_on_data(struct conn *conn, const struct chunk *chunk);

/* Write a GRANT record for the transfers and pulls of which nothing has arrived. */
uint8_t *bulk_put_grants(struct conn *conn, uint8_t *at);

void bulk_free(struct conn *conn, struct transfer *transfer);

#endif

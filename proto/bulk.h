/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Announced messages on the receiving side. Each gets all of its space at once, first come first
 * served, so those that have started can always finish.
 */
#ifndef SLUICE_PROTO_BULK_H
#define SLUICE_PROTO_BULK_H

#include "proto/inbox.h"

#define TRANSFER_RANGES 60

struct transfer {
	struct list link; /* waiting for space, then filling it */
	uint8_t *data;	  /* null until it has space */
	uint64_t len_bytes;
	uint64_t imm;
	struct ranges received;
	struct range storage[TRANSFER_RANGES];
};

static_assert(sizeof(struct transfer) <= WIRE_ANNOUNCE_COST_BYTES, "its announcement pays for it");

struct bulk {
	struct list waiting;
	struct list filling;
	struct list turn; /* in commons->granting, while only the lack of space stops the first */
	uint32_t filling_count;
	uint64_t filling_bytes;
	uint64_t used_bytes;
};

static inline struct transfer *arrival_transfer(struct arrival *arrival)
{
	return (struct transfer *)(void *)arrival_payload(arrival);
}

void bulk_init(struct bulk *bulk);
void transfer_init(struct transfer *transfer, const struct load *announce);

/* Queue @transfer for space. */
void bulk_request(struct conn *conn, struct transfer *transfer);

enum verdict bulk_on_data(struct conn *conn, const struct load *load);

/* Write a GRANT record for the transfers of which nothing has arrived. */
uint8_t *bulk_put_grants(struct conn *conn, uint8_t *at);

void bulk_free(struct conn *conn, struct transfer *transfer);

#endif

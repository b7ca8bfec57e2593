/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a connection keeps for tagged messages and remote memory. It is made on first need, so a
 * peer that uses neither does not pay for it.
 */
#ifndef SLUICE_PROTO_DEALINGS_H
#define SLUICE_PROTO_DEALINGS_H

#include "proto/pull.h"

struct dealings {
	/* Ours. */
	struct list offers;
	struct parcel_queue settling; /* offers and replies that have all left, and await acks */
	struct parcel *last_short;    /* in outbox.streaming, where the short ones go first */
	uint32_t reply_count;

	/* The peer's offers, once matched. */
	struct list pulling;
	struct pull_lane lanes[PULL_LANES];

	/* The matcher's. */
	struct list postings;
	struct list unmatched_offers;
	uint64_t whole_count; /* messages with their data that have had to wait for a receive */
};

void dealings_open(struct conn *conn);

/* Complete and free the offers and replies that are wholly acknowledged. */
void dealings_settle(struct conn *conn);

/*
 * Fail all but the offers, which go with the outbox after this. A peer closes in good order only
 * once it has every reply, so that stands for their acks.
 */
void dealings_end(struct conn *conn, bool in_good_order);

void dealings_destroy(struct conn *conn);

#endif

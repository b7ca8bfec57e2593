/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What a connection keeps for tagged messages and remote memory. It is made on first need, so a
 * peer that uses neither does not pay for it.
 */
#ifndef SLUICE_PROTO_CONN_EXT_H
#define SLUICE_PROTO_CONN_EXT_H

#include "proto/stream/pull.h"

struct conn_ext {
	/* Ours. */
	struct list offers;
	struct tx_desc_queue settling; /* offers and replies that have all left, and await acks */
	struct tx_desc *last_short;    /* in sendq.streaming, where the short ones go first */
	uint32_t reply_count;

	/* The peer's offers, once matched. */
	struct list pulling;
	struct pull_lane lanes[PULL_LANES];

	/* The matcher's. */
	struct list posted_queue;
	struct list unexp_rts;
	uint64_t whole_count; /* messages with their data that have had to wait for a receive */
};

void conn_ext_open(struct conn *conn);

/* Complete and free the offers and replies that are wholly acknowledged. */
void conn_ext_settle(struct conn *conn);

/*
 * Fail all but the offers, which go with the sendq after this. A peer closes in good order only
 * once it has every reply, so that stands for their acks.
 */
void conn_ext_end(struct conn *conn, bool in_good_order);

void conn_ext_destroy(struct conn *conn);

#endif

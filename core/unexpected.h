/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tagged messages that wait for a receive. They are hashed under one mask, both with their peer and
 * without. That serves each receive which ignores no more. Any other has to search, and once
 * searches have cost as much as hashing everything again, the index moves to the searcher's mask.
 */
#ifndef SLUICE_CORE_UNEXPECTED_H
#define SLUICE_CORE_UNEXPECTED_H

#include "core/posted.h"
#include "proto/engine.h"

/* One such message. The payload is its data, unless that waits at the sender. */
struct unexp_msg {
	struct list link; /* in the order of arrival, until it is claimed */
	struct table_node by_peer;
	struct table_node by_tag;
	struct list rts_link; /* an offer's, among those of its connection, while that lasts */
	struct unexp_charge unexp_charge;
	sluice_peer_t peer;
	uint64_t tag;
	uint64_t imm;
	uint64_t len_bytes;
	uint64_t whole_before; /* an offer's: conn_ext->whole_count when it came */
	uint32_t seq;
	uint32_t serial; /* not zero while it is claimed */
	bool offered;
};

#define UNEXP_MSG_HEADER_BYTES (4 * CACHE_LINE_BYTES)

static_assert(sizeof(struct unexp_msg) <= UNEXP_MSG_HEADER_BYTES, "the payload follows");

static inline uint8_t *unexp_msg_data(struct unexp_msg *unexp_msg)
{
	return (uint8_t *)unexp_msg + UNEXP_MSG_HEADER_BYTES;
}

struct unexp_queue {
	struct list messages;
	uint64_t ignore;       /* the index's mask */
	uint64_t wasted_steps; /* since it last moved */
	uint64_t steps;
	uint64_t bytes;
	struct table table;
	struct unexp_budget unexp_budget;
	struct slab slab;
	struct engine *engine;
};

size_t unexp_queue_span(const struct engine_config *config);
void unexp_queue_init(struct unexp_queue *unmatched, struct engine *engine, uint64_t seed,
		      uint8_t *memory);

/*
 * Keep @message, from @peer on @conn. True if it found no room in the budget, and so keeps @price.
 */
bool unexp_queue_add(struct unexp_queue *unmatched, struct conn *conn, sluice_peer_t peer,
		     const struct msg_hdr *message, struct credit price);

/* The oldest that @key matches, or null. */
struct unexp_msg *unexp_queue_find(struct unexp_queue *unmatched, const struct match_key *key);

/* Take @unexp_msg out of matching, and return its handle. */
sluice_message_t unexp_queue_claim(struct unexp_queue *unmatched, struct unexp_msg *unexp_msg);

/* The reverse, or null. */
struct unexp_msg *unexp_queue_by_claim(struct unexp_queue *unmatched, sluice_message_t claim);

void unexp_queue_remove(struct unexp_queue *unmatched, struct unexp_msg *unexp_msg);

/*
 * @conn has ended. Its last offers are dropped. One that is claimed stays, with no rts_link, and
 * so does one that a whole message follows: a receive must fail on it, and not take that in its
 * place.
 */
void unexp_queue_end(struct unexp_queue *unmatched, struct conn *conn);

#endif

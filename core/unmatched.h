/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tagged messages that wait for a receive. They are hashed under one mask, both with their peer and
 * without. That serves each receive which ignores no more. Any other has to search, and once
 * searches have cost as much as hashing everything again, the index moves to the searcher's mask.
 */
#ifndef SLUICE_CORE_UNMATCHED_H
#define SLUICE_CORE_UNMATCHED_H

#include "core/postings.h"
#include "proto/commons.h"

/* One such message. The payload is its data, unless that waits at the sender. */
struct letter {
	struct list link; /* in the order of arrival, until it is claimed */
	struct table_node by_peer;
	struct table_node by_tag;
	struct list offer_link; /* an offer's, among those of its connection, while that lasts */
	struct lodger lodger;
	sluice_peer_t peer;
	uint64_t tag;
	uint64_t imm;
	uint64_t len_bytes;
	uint64_t whole_before; /* an offer's: dealings->whole_count when it came */
	uint32_t seq;
	uint32_t serial; /* not zero while it is claimed */
	bool offered;
};

#define LETTER_HEADER_BYTES (4 * CACHE_LINE_BYTES)

static_assert(sizeof(struct letter) <= LETTER_HEADER_BYTES, "the payload follows");

static inline uint8_t *letter_data(struct letter *letter)
{
	return (uint8_t *)letter + LETTER_HEADER_BYTES;
}

struct unmatched {
	struct list letters;
	uint64_t ignore;       /* the index's mask */
	uint64_t wasted_steps; /* since it last moved */
	uint64_t steps;
	uint64_t bytes;
	struct table table;
	struct lodge lodge;
	struct slab slab;
	struct commons *commons;
};

size_t unmatched_span(const struct commons_config *config);
void unmatched_init(struct unmatched *unmatched, struct commons *commons, uint64_t seed,
		    uint8_t *memory);

/*
 * Keep @message, from @peer on @conn. True if it found no room in the budget, and so keeps @price.
 */
bool unmatched_add(struct unmatched *unmatched, struct conn *conn, sluice_peer_t peer,
		   const struct envelope *message, struct credit price);

/* The oldest that @wish matches, or null. */
struct letter *unmatched_find(struct unmatched *unmatched, const struct wish *wish);

/* Take @letter out of matching, and return its handle. */
sluice_message_t unmatched_claim(struct unmatched *unmatched, struct letter *letter);

/* The reverse, or null. */
struct letter *unmatched_by_claim(struct unmatched *unmatched, sluice_message_t claim);

void unmatched_free(struct unmatched *unmatched, struct letter *letter);

/*
 * @conn has ended. Its last offers are dropped. One that is claimed stays, with no offer_link, and
 * so does one that a whole message follows: a receive must fail on it, and not take that in its
 * place.
 */
void unmatched_end(struct unmatched *unmatched, struct conn *conn);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Tagged messages that wait for a receive. They are hashed under one mask, both with their peer and
 * without. That serves each receive which ignores no more. Any other has to search, and once
 * searches have cost as much as hashing everything again, the index moves to the searcher's mask.
 */
#ifndef SLUICE_PROTO_OPS_UNEXPECTED_H
#define SLUICE_PROTO_OPS_UNEXPECTED_H

#include "proto/ops/posted.h"
#include "proto/stream/stream.h"

struct unexp_msg {
	struct list link; /* in the order of arrival, until it is claimed */
	struct table_node by_peer;
	struct table_node by_tag;
	struct list rts_link; /* while its data is still to come: among those of its stream */
	struct unexp_charge charge;
	struct stream *stream; /* good while it is on that list, or overdrawn */
	uint64_t peer;
	uint64_t tag;
	uint64_t imm;
	uint64_t len_bytes;
	uint64_t whole_before;	/* if announced: its stream's whole_count when it came */
	struct unexp_msg *more; /* the next of its segments, which has only a charge and data */
	struct unexp_msg *last;
	uint32_t seq;
	uint32_t serial; /* not zero while it is claimed */
	bool announced;	 /* so its data waits at the sender */
	alignas(CACHE_LINE_BYTES) uint8_t data[];
};

struct unexp_queue {
	struct list messages;
	uint64_t ignore;       /* the index's mask */
	uint64_t wasted_steps; /* since it last moved */
	uint64_t steps;
	struct table table;
	struct unexp_budget budget;
	struct slab slab;
	struct streams *streams;
};

void unexp_queue_init(struct unexp_queue *queue, struct streams *streams, struct arena *arena,
		      uint64_t seed);

/* Keep the message @hdr. If it finds no room in the budget, it keeps @price. */
enum intake unexp_queue_add(struct unexp_queue *queue, struct stream *stream,
			    const struct msg_hdr *hdr, struct credit price);

/* The same for the first segment of a message, and then for each further one. */
enum intake unexp_queue_begin(struct unexp_queue *queue, struct stream *stream,
			      const struct msg_hdr *hdr, struct credit price);
enum intake unexp_queue_extend(struct unexp_queue *queue, struct stream *stream,
			       const struct msg_hdr *hdr, struct credit price);

/* The oldest that @key matches, or null. */
struct unexp_msg *unexp_queue_find(struct unexp_queue *queue, const struct match_key *key);

/* Take @msg out of matching, and return its handle. */
uint64_t unexp_queue_claim(struct unexp_queue *queue, struct unexp_msg *msg);

/* The reverse, or null. */
struct unexp_msg *unexp_queue_by_claim(struct unexp_queue *queue, uint64_t claim);

void unexp_queue_remove(struct unexp_queue *queue, struct unexp_msg *msg);

/*
 * @stream has ended, so its last messages whose data is still to come are dropped. One that is
 * claimed stays, with no rts_link. So does one that a whole message follows: a receive must fail on
 * it, and not take that in its place.
 */
void unexp_queue_end(struct unexp_queue *queue, struct stream *stream);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receives that wait for a message. Those of one shape (a mask, and one peer or any) are hashed, so
 * a message costs one look-up for each shape in use, however many wait.
 */
#ifndef SLUICE_CORE_POSTINGS_H
#define SLUICE_CORE_POSTINGS_H

#include "core/sluice.h"
#include "proto/pull.h"
#include "proto/slab.h"
#include "proto/table.h"

#define POSTING_SHAPES 8

/* What a receive or a probe asks for. */
struct wish {
	sluice_peer_t peer; /* or SLUICE_ANY_PEER */
	uint64_t tag;
	uint64_t ignore;
};

static inline bool wish_matches(const struct wish *wish, sluice_peer_t peer, uint64_t tag)
{
	return ((wish->tag ^ tag) & ~wish->ignore) == 0 &&
	       (wish->peer == SLUICE_ANY_PEER || wish->peer == peer);
}

/* The payload is its scatter list. */
struct posting {
	struct pull pull; /* whose link, until a match, is among the receives for the same peer */
	struct table_node node; /* or, by its ring's link, among the strays */
	struct wish wish;	/* once matched, the message's peer and tag */
	uint64_t imm;
	void *context;
	uint64_t order;
	uint16_t iov_bytes;
	uint8_t shape; /* POSTING_SHAPES for a stray */
};

#define POSTING_HEADER_BYTES (3 * CACHE_LINE_BYTES)

static_assert(sizeof(struct posting) <= POSTING_HEADER_BYTES, "the payload follows");

struct postings {
	struct slab slab;
	struct table table;
	uint64_t next_order;
	uint64_t steps;
	uint32_t max_count;
	uint32_t shape_count; /* none above this is in use */
	struct shape {
		uint64_t ignore;
		uint32_t count;
		bool any_peer;
	} shapes[POSTING_SHAPES];
	struct list strays; /* of further shapes, oldest first */
	struct list any_peer;
};

size_t postings_span(uint32_t max_count);
void postings_init(struct postings *postings, uint32_t max_count, uint64_t seed, uint8_t *memory);

static inline bool postings_full(const struct postings *postings)
{
	return postings->slab.blocks == postings->max_count;
}

/* A receive into @iov, which holds @room_bytes. It waits for nothing yet. */
struct posting *posting_make(struct postings *postings, const struct iovec *iov, size_t iov_count,
			     uint64_t room_bytes, void *context);
void posting_free(struct postings *postings, struct posting *posting);

/* Let it wait for posting->wish, as the last on @list. */
void postings_add(struct postings *postings, struct posting *posting, struct list *list);
void postings_remove(struct postings *postings, struct posting *posting);

/* The oldest that a message from @peer with @tag matches, or null. */
struct posting *postings_find(struct postings *postings, sluice_peer_t peer, uint64_t tag);

#endif

/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receives that wait for a message. Those of one shape (a mask, and one peer or any) are hashed, so
 * a message costs one look-up for each shape in use, however many wait.
 */
#ifndef SLUICE_CORE_POSTED_H
#define SLUICE_CORE_POSTED_H

#include "core/sluice.h"
#include "proto/base/slab.h"
#include "proto/base/table.h"
#include "proto/stream/pull.h"

#define MASK_CLASSES 8

/* What a receive or a probe asks for. */
struct match_key {
	sluice_peer_t peer; /* or SLUICE_ANY_PEER */
	uint64_t tag;
	uint64_t ignore;
};

static inline bool match_key_matches(const struct match_key *key, sluice_peer_t peer, uint64_t tag)
{
	return ((key->tag ^ tag) & ~key->ignore) == 0 &&
	       (key->peer == SLUICE_ANY_PEER || key->peer == peer);
}

/* The payload is its scatter list. */
struct posted_recv {
	struct pull pull; /* whose link, until a match, is among the receives for the same peer */
	struct table_node node; /* or, by its ring's link, among the overflow */
	struct match_key key;	/* once matched, the message's peer and tag */
	uint64_t imm;
	void *context;
	uint64_t order;
	uint16_t iov_bytes;
	uint8_t mask_class; /* MASK_CLASSES for a stray */
};

#define POSTED_RECV_HEADER_BYTES (3 * CACHE_LINE_BYTES)

static_assert(sizeof(struct posted_recv) <= POSTED_RECV_HEADER_BYTES, "the payload follows");

struct posted_queue {
	struct slab slab;
	struct table table;
	uint64_t next_order;
	uint64_t steps;
	uint32_t max_count;
	uint32_t class_count; /* none above this is in use */
	struct mask_class {
		uint64_t ignore;
		uint32_t count;
		bool any_peer;
	} classes[MASK_CLASSES];
	struct list overflow; /* of further classes, oldest first */
	struct list any_peer;
};

size_t posted_queue_span(uint32_t max_count);
void posted_queue_init(struct posted_queue *posted_queue, uint32_t max_count, uint64_t seed,
		       uint8_t *memory);

static inline bool posted_queue_full(const struct posted_queue *posted_queue)
{
	return posted_queue->slab.blocks == posted_queue->max_count;
}

/* A receive into @iov, which holds @room_bytes. It waits for nothing yet. */
struct posted_recv *posted_recv_make(struct posted_queue *posted_queue, const struct iovec *iov,
				     size_t iov_count, uint64_t room_bytes, void *context);
void posted_recv_free(struct posted_queue *posted_queue, struct posted_recv *posted_recv);

/* Let it wait for posted_recv->wish, as the last on @list. */
void posted_queue_add(struct posted_queue *posted_queue, struct posted_recv *posted_recv,
		      struct list *list);
void posted_queue_remove(struct posted_queue *posted_queue, struct posted_recv *posted_recv);

/* The oldest that a message from @peer with @tag matches, or null. */
struct posted_recv *posted_queue_find(struct posted_queue *posted_queue, sluice_peer_t peer,
				      uint64_t tag);

#endif
